"""Splitting text of any script into words, and hashing those into terms."""

import html
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from adacost._utils.typing import Array, Indices

# Only this many characters of a text are read.
MAX_CHARACTERS = 10_000
# Scripts without spaces, in which each character counts as a word: Thai, Lao, Tibetan,
# Burmese, Khmer, Chinese and Japanese.
UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_ENTITY = re.compile(r"&#?\w{1,8};")
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_REFERENCE = re.compile(r"[#*\d](?:(?<!\d)|\d\d)\d+")  # such as #12, or 1234
_ACCENT = re.compile("[\u0300-\u036f]")
_STEM_LETTERS = 4

# A word's term is its 32-bit hash. Other terms have more bits: a pair has its first
# word's hash there, and the rest have these marks.
LAST_WORD = 2**32 - 1
_STEM, _WHOLE, _LENGTH = 1 << 32, 2 << 32, 3 << 32


class _Spacing(dict[int, str]):
    """A table for ``str.translate`` that puts spaces between words."""

    def __missing__(self, code: int) -> str:
        character, category = chr(code), unicodedata.category(chr(code))
        if category == "Cf" or 0xFE00 <= code <= 0xFE0F:  # joiners and emoji styles
            self[code] = ""
        elif category[0] in "LMN":
            self[code] = f" {character} " if UNSPACED.match(character) else character
        elif category in ("So", "Sc") or character in "!?%\uff01\uff1f":
            self[code] = f" {character} "  # Emoji and these signs carry meaning.
        else:
            self[code] = " "
        return self[code]


_SPACING = _Spacing()


def space_words(text: str) -> str:
    """Put spaces around words, drop markup, and make all reference numbers alike."""
    text = unicodedata.normalize("NFC", text[:MAX_CHARACTERS])
    if "&" in text or "<" in text:
        text = _TAG.sub(" ", _ENTITY.sub(lambda found: html.unescape(found[0]), text))
    return _REFERENCE.sub(" 0000 ", text).translate(_SPACING)


def fold(text: str) -> str:
    """Remove case and accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold()


def word_term(word: str) -> int:
    """Hash a folded word."""
    return crc32(word.encode())


def stem_term(word: str) -> int:
    """Hash the start of a folded word, which its inflections share."""
    is_short = len(word) < _STEM_LETTERS
    return word_term(word) if is_short else _STEM | word_term(word[:_STEM_LETTERS])


def pair_terms(hashes: list[int]) -> list[int]:
    """Combine the hashes of neighbouring words."""
    return [first << 32 | second for first, second in pairwise(hashes)]


class Terms(NamedTuple):
    """The distinct terms of some texts, end to end."""

    keys: Array  # of uint64
    owners: Indices  # the text that each is from
    lengths: list[int]  # for each text: its number of words, in steps of a factor 1.4
    wholes: list[int]  # for each text: the hash of all its words


def find_terms(texts: Iterable[object]) -> Terms:
    """List each text's words, stems and pairs, its length, and the whole of it."""
    found, lengths, wholes = [], [], []
    stem_of = cache(stem_term)
    for text in texts:
        words = [] if text is None else fold(space_words(str(text))).split()
        hashes = list(map(crc32, map(str.encode, words)))
        lengths.append((len(words) ** 2).bit_length())
        wholes.append(word_term(" ".join(words)))
        others = _WHOLE | wholes[-1], _LENGTH | lengths[-1]
        terms = {*hashes, *map(stem_of, words), *pair_terms(hashes), *others}
        found.append(np.fromiter(terms, np.uint64, len(terms)))
    owners = np.arange(len(found)).repeat(list(map(len, found)))
    return Terms(np.concatenate(found), owners, lengths, wholes)
