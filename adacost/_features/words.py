"""Splitting text of any script into words, and hashing those into terms."""

import html
import re
import unicodedata
from array import array
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

# Only this many characters of a text are read.
MAX_CHARACTERS = 10_000
# Scripts without spaces, in which each character counts as a word: Thai, Lao, Tibetan,
# Burmese, Khmer, Chinese and Japanese, with the half-width kana of bank statements.
UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff]"
)
_ENTITY = re.compile(r"&#?\w{1,8};")
_TAG = re.compile(r"</?[a-zA-Z][\w:-]*(?:\s[^<>]*|/)?>")  # not <name@host>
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


def plain(text: str) -> str:
    """Return the part of a text that is read, without markup."""
    text = unicodedata.normalize("NFC", text[:MAX_CHARACTERS])
    if "&" in text or "<" in text:
        text = _TAG.sub(" ", _ENTITY.sub(lambda found: html.unescape(found[0]), text))
    return text


def space_words(text: str) -> str:
    """Put spaces around words, and make all reference numbers alike."""
    return _REFERENCE.sub(" 0000 ", plain(text)).translate(_SPACING)


def fold(text: str) -> str:
    """Remove case and accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold()


def word_term(word: str) -> int:
    """Hash a folded word."""
    return crc32(word.encode())


def stem_terms(words: Iterable[str]) -> list[int]:
    """Hash the starts of folded words, which their inflections share."""
    return [_STEM | crc32(word[:_STEM_LETTERS].encode()) for word in words]


def pair_terms(hashes: list[int]) -> list[int]:
    """Combine the hashes of neighbouring words."""
    return [first << 32 | second for first, second in pairwise(hashes)]


class Terms(NamedTuple):
    """What is read of one text."""

    keys: "array[int]"  # its distinct terms, packed as uint64
    n_words: int  # the distinct ones
    length: int  # the number of all words, in steps of a factor 1.4
    whole: int  # the hash of all words


def find_terms(text: object) -> Terms:
    """List a cell's words, their stems and pairs, its length, and the whole of it."""
    words = [] if text is None else fold(space_words(str(text))).split()
    hashes = list(map(crc32, map(str.encode, words)))
    length, whole = (len(words) ** 2).bit_length(), word_term(" ".join(words))
    n_words = len(terms := set(hashes))
    stems = stem_terms([word for word in words if len(word) >= _STEM_LETTERS])
    terms.update(stems, pair_terms(hashes), (_WHOLE | whole, _LENGTH | length))
    return Terms(array("Q", terms), n_words, length, whole)
