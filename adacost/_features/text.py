"""Columns of free text: their codec, and telling them from columns of names."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression

from adacost._features import words
from adacost._features.codec import (
    ENOUGH_TO_JUDGE,
    Codec,
    Fitted,
    Training,
    warn_of_identifier,
)
from adacost._features.levels import (
    MAX_LEVELS_WITHOUT_RATES,
    MISSING,
    UNSEEN,
    example_if_quantities,
)
from adacost._features.numbers import Unused
from adacost._features.rates import MAX_RATES
from adacost._features.ridge import LEAST_ROWS, MAX_TERMS, Ridge, TextRows, tf_idf
from adacost._input.columns import Column, Distinct, find_distinct
from adacost._saving.records import saved_as
from adacost._utils.typing import Array, Features, Floats, Indices

# A text in this many rows is a level, and one in this share of them a placeholder.
_ROWS_OF_LEVEL, _SHARE_OF_PLACEHOLDER = 10, 0.02
# Where this share of the rows are copies, the booster's folds keep them together.
_SHARE_OF_COPIES = 0.05
_SAMPLED_TEXTS = 500
_WORDS_OF_SENTENCE = 6  # Shorter values may be names.
# What starts a further word: a gap, a list's comma, or an emoji. Codes have none.
_SEPARATOR = re.compile(
    r"(?<=\S)(?:[\s*#\u1361]+(?=\S)|[,;](?=[^\W\d])"  # U+1361 is Ethiopic's space.
    r"|[\u2600-\u27bf\U0001f300-\U0001faff])"
)
_WITH_DIGIT = re.compile(r"\b[^\W\d]*\d\w*")
# For the shares of gaps, these are missing, as is the commonest text over this share.
_SHARE_OF_BLANK = 0.1
_BLANKS = ["", "n a", "na", "nan", "no comment", "none", "null", "unknown"]


@saved_as("text")
@dataclass(frozen=True)
class Text(Codec):
    """Free text: its margins for the classes, its length, and any rates as a level.

    It holds only hashes, so a saved model has no readable word.
    """

    terms: Array  # sorted
    idf: Floats  # by term
    classes: list[int]  # the codes of those with a margin; of two, only the rarer
    weights: Floats  # shape (n_margins, n_terms + 1); the last is the intercept
    blanks: list[int]  # the hashes of the placeholders that count as missing
    levels: list[int]  # the hashes of the whole texts that recur
    rates: Floats  # shape (n_rates, n_levels + 2), indexed by code
    onnx_input, unseen_name, fill_type = "text", "words", str

    @property
    def n_features(self) -> int:
        return len(self.weights) + 1 + len(self.rates)

    def read(self, column: Column) -> Floats:
        if len(column.values) == 1 and type(text := column.values[0]) is str:
            return np.array(self.score(words.find_terms(text)))[:, None]  # One event.
        texts, places = find_distinct(column.declared(True))
        return np.array([self.score(words.find_terms(t)) for t in texts])[places].T

    def score(self, found: words.Terms) -> list[float]:
        """Return one text's features, then MISSING, UNSEEN or 0."""
        places, table, intercepts = self._look_up
        known = table.take(list(filter(None, map(places.get, found.keys))), axis=0)
        *sums, squares, n_known = np.add.reduce(known).tolist()
        norm = squares**0.5 or 1
        margins = [s / norm + b for s, b in zip(sums, intercepts, strict=True)]
        rates = self._rates.get(found.whole) or self._rates[UNSEEN]
        return [*margins, found.length, *rates, self.gap(found, n_known)]

    def gap(self, found: words.Terms, n_known: float) -> int:
        """Tell whether a text is blank, or has mostly unseen words, as foreign text."""
        if found.whole in self.blanks:
            return MISSING
        return UNSEEN if 2 * n_known < found.n_words else 0

    @cached_property
    def _look_up(self) -> tuple[dict[int, int], Floats, list[float]]:
        """Each term's row from 1 on, the table that ``score`` sums, and intercepts."""
        idf, is_word = self.idf.astype(np.float64), self.terms <= words.LAST_WORD
        table = np.column_stack([*self.weights[:, :-1] * idf, idf**2, is_word])
        places = {term: row for row, term in enumerate(self.terms.tolist(), 1)}
        return places, np.insert(table, 0, 0, axis=0), self.weights[:, -1].tolist()

    @cached_property
    def _rates(self) -> dict[int, list[float]]:
        keys = [*self.levels, UNSEEN, MISSING]
        return dict(zip(keys, self.rates.T.tolist(), strict=True))

    def expand(self, values: Floats) -> Features:
        return values[:-1]

    def find_gaps(self, values: Floats) -> tuple[Array, Array]:
        return values[-1] == MISSING, values[-1] == UNSEEN

    def reason_words(self, value: Any, class_code: int) -> list[str]:
        places, table, _ = self._look_up
        if class_code in self.classes:
            toward = table[:, self.classes.index(class_code)]
        else:
            toward = -table[:, : len(self.classes)].mean(axis=1)
        text = "" if value is None else str(value)
        spelled = words.space_words(text).split()
        folded = list(map(words.fold, spelled))

        def weigh(keys: list[int]) -> Floats:
            return toward[[places.get(key, 0) for key in keys]]

        hashes = list(map(words.word_term, folded))
        scores = weigh(hashes) + weigh(words.stem_terms(folded))
        halves = weigh(words.pair_terms(hashes)) / 2
        scores[1:] += halves
        scores[:-1] += halves
        scores[[word == "0000" for word in spelled]] = 0
        # Strong words that stand together are named as one phrase.
        is_strong = scores > max(0.4 * scores.max(initial=0), 0)
        # A vowel or tone mark, as in Thai, cannot be shown without its letter.
        letters = np.cumsum([unicodedata.category(w[0])[0] != "M" for w in spelled])
        is_strong = np.isin(letters, letters[is_strong])
        phrases = {}
        for is_named, group in groupby(range(len(spelled)), is_strong.__getitem__):
            if is_named:
                run = list(group)
                pattern = r"\W*".join(re.escape(spelled[place]) for place in run)
                found = re.search(pattern, text[: words.MAX_CHARACTERS])
                plain = " ".join(spelled[place] for place in run)
                phrases[found[0] if found else plain] = scores[run].sum()
        return sorted(phrases, key=phrases.__getitem__, reverse=True)[:3]

    def to_onnx(self, column: Any, fill: Any) -> NoReturn:
        raise ValueError(
            f"ONNX cannot split text into words as the model does; column "
            f"{column.name!r} is read as free text. Fit again with it in "
            f"exclude_features, or with text_features=None to read it as categories, "
            f"or serve the model from Python."
        )


class _Survey(NamedTuple):
    """How the values of a column recur in the training rows."""

    counts: Indices  # by text: its rows
    may_be_copy: Array  # by text: whether its rows must not learn from each other
    is_level: Array  # by text: whether it recurs enough for class rates of its own
    is_copied: bool  # whether the table seems to hold copies of rows
    least_lead: float | None  # of words over levels, to be text; None if it is anyway
    is_identifier: bool  # whether it is one, should its words say nothing


def fit_text(column: Column, training: Training) -> Fitted | None:
    """Fit the codec of free text, or return None for a column of categories."""
    if training.is_text is False:
        return None
    distinct = find_distinct(column)
    if not (survey := _survey(distinct, training)):
        return None
    found, places, survey = _read_words(distinct, survey, training)
    counts, train = survey.counts, np.flatnonzero(training.weights)
    copies = np.where(survey.may_be_copy, np.maximum(counts, 1), 1)
    wholes = np.array([text.whole for text in found])
    if training.restates_an_id(wholes[places]):
        return Fitted(Unused(), np.zeros(len(places)))
    terms, idf, X = tf_idf(found, counts // copies)

    # The classes that would get a rate get a margin. The weights of each average 1, so
    # that a sample's weights do not change the penalty, and copies then count once.
    y, ranked = training.labels.y, training.labels.ranked.tolist()
    classes = ranked[1:] if len(ranked) == 2 else ranked[:MAX_RATES]
    totals = np.bincount(y, training.weights)
    scales = np.bincount(y, training.weights > 0) / np.where(totals, totals, 1)
    weights = training.weights * scales[y] / copies[places]
    rows = TextRows(places, survey.may_be_copy, np.equal.outer(classes, y), weights)

    ridge, margins = Ridge(X, rows).tune_and_cross_fit(_inner_parts(rows, training))
    least = survey.least_lead
    if least is not None and _lead_over_levels(margins, rows, survey, training) < least:
        return None
    copy_ids = None
    if survey.is_copied and (copies - 1).sum() > _SHARE_OF_COPIES * len(train):
        others = len(found) + np.arange(len(places))
        copy_ids = np.where(survey.may_be_copy[places], places, others)
    gains = rows.gains(margins[:, train], train)
    if not len(terms) or _z_score(gains, rows, train) < 1 + survey.is_identifier:
        if survey.is_identifier:
            warn_of_identifier(column, len(distinct.of_type(str)))
        return Fitted(Unused(), np.zeros(len(places)), copy_ids=copy_ids)

    commonest = np.argsort(-counts, kind="stable")[:MAX_TERMS]
    levels = np.unique(wholes[commonest[survey.is_level[commonest]]])
    if len(levels) <= MAX_LEVELS_WITHOUT_RATES:  # Their terms serve as well.
        levels = levels[:0]
    codes = np.where(np.isin(wholes, levels), levels.searchsorted(wholes), UNSEEN)
    rates, cross_fit_rates = training.labels.fit(
        codes[places], len(levels), len(classes) + 1, has_count=not training.has_time
    )

    def cross_fit(sources: Indices) -> dict[int, Floats]:
        own = margins.copy()
        # A user's splits may keep apart rows that the parts mix, so their held-out rows
        # are scored from their training rows alone.
        if training.has_own_splits:
            others = np.setdiff1d(train, sources, assume_unique=True)
            if len(others := others[~rows.is_copy_in(others, sources)]):
                own[:, others] = ridge.margins(others, sources)
        own_rates = cross_fit_rates(sources) if cross_fit_rates else {}
        return dict(enumerate(own)) | own_rates

    blanks = list(map(words.word_term, _BLANKS))
    if counts.max() > _SHARE_OF_BLANK * len(train):
        blanks.append(found[counts.argmax()].whole)
    # Counting each row less is the same as a heavier penalty.
    for_new = ridge._replace(strength=ridge.strength * training.labels.weight_of_past)
    learnt = for_new.fit(train).astype(np.float32)
    codec = Text(terms, idf, classes, learnt, blanks, levels.tolist(), rates)
    gaps = list(map(codec.gap, found, X[:, terms <= words.LAST_WORD].getnnz(axis=1)))
    others = np.vstack([[text.length for text in found], rates[:, codes], gaps])
    values = np.vstack([margins, others[:, places]])
    return Fitted(codec, values, codec.find_gaps(values)[1], cross_fit, copy_ids)


def _survey(distinct: Distinct, training: Training) -> _Survey | None:
    """Describe a column, or return None if its words are not worth a trial."""
    (texts, places), is_named = distinct, bool(training.is_text)
    counts = np.bincount(places[training.weights > 0], minlength=len(texts))
    if not ((n_words := _words_per_phrase(distinct, counts)) or is_named):
        return None
    is_long = n_words >= _WORDS_OF_SENTENCE
    is_copied = _is_copied(places, is_long, training)
    is_content = counts < max(_SHARE_OF_PLACEHOLDER * counts.sum(), _ROWS_OF_LEVEL)
    is_content &= [text is not None for text in texts]
    may_be_copy = is_content & (is_copied | (counts < _ROWS_OF_LEVEL))
    is_single = is_content & ((counts == 1) | (is_copied and is_long))
    if training.left_out:
        elsewhere = set(training.left_out.values)
        is_single &= [text not in elsewhere for text in texts]
    n_rows, n_single = int(counts @ is_content) or 1, int(counts @ is_single)
    # Values that seldom recur are of no use as levels.
    is_text = is_named or n_single / n_rows >= (0.5 if is_long else 0.8)
    if not (is_text or is_long or counts @ may_be_copy / n_rows >= 0.2):
        return None
    is_unique = n_single >= max(ENOUGH_TO_JUDGE, 0.9 * counts.sum())
    is_identifier = is_unique and not (is_long or is_named)
    # Names stay levels unless words clearly win. Sentences that are not from a fixed
    # list are text unless levels clearly win, as levels are saved as written.
    least_lead = None if is_text else -3 if is_long and n_single else 2
    # A sentence in a few rows is more likely a copy than a name is.
    is_level = (counts >= LEAST_ROWS) & ~(may_be_copy & (is_long or is_copied))
    return _Survey(counts, may_be_copy, is_level, is_copied, least_lead, is_identifier)


def _read_words(
    distinct: Distinct, survey: _Survey, training: Training
) -> tuple[list[words.Terms], Indices, _Survey]:
    """Return the texts' terms, each row's place among them, and their survey.

    Texts that differ only in case, punctuation or reference numbers become one, so that
    they count as copies.
    """
    found = list(map(words.find_terms, distinct.values))
    first: dict[tuple[int, int], int] = {}
    alike = [
        first.setdefault((text.whole, sum(text.keys)), place)
        for place, text in enumerate(found)
    ]
    kept, codes = np.unique(alike, return_inverse=True)
    joined = Distinct([distinct.values[p] for p in kept], codes[distinct.places])
    if len(kept) == len(found) or not (new := _survey(joined, training)):
        return found, distinct.places, survey
    # As levels or ids, the values would still be told apart as they are written.
    new = new._replace(least_lead=survey.least_lead, is_identifier=survey.is_identifier)
    return [found[place] for place in kept], joined.places, new


def _words_per_phrase(distinct: Distinct, counts: Indices) -> float:
    """Return the values' mean words, less numbers; 0 for codes and quantities."""
    used = np.flatnonzero(counts)
    if len(used) <= MAX_LEVELS_WITHOUT_RATES + 1:
        return 0
    sample = [distinct.values[p] for p in used[:: len(used) // _SAMPLED_TEXTS + 1]]
    texts = [words.plain(t) for t in sample if isinstance(t, str)]
    # About three characters of a script without spaces make a word.
    sizes = [
        1 + len(_SEPARATOR.findall(t)) + len(words.UNSPACED.findall(t)) // 3
        for t in texts
    ]
    if 4 * sum(size > 1 for size in sizes) <= len(texts) or example_if_quantities(
        texts
    ):
        return 0
    # Values such as "shop 12" and "shop 13" differ in their numbers alone.
    forms = [_WITH_DIGIT.subn("", words.space_words(text)) for text in texts]
    if len({form.replace(" ", "") for form, _ in forms}) == 1:
        return 0
    return max(float(np.mean(sizes) - np.mean([count for _, count in forms])), 1)


def _is_copied(places: Indices, is_long: bool, training: Training) -> bool:
    """Tell whether the rows of a recurring text are copies, as oversampling makes.

    They then have one label. So may the rows of a name, so short texts must also agree
    in the other columns.
    """
    train, labels = np.flatnonzero(training.weights), training.labels
    places, ranks = places[train], labels.ranked.argsort()[labels.y[train]]
    counts, sums, squares = (np.bincount(places, ranks**power) for power in range(3))
    # A text of the commonest class alone proves nothing, where other classes are rare.
    judged = np.flatnonzero((counts > 1) & (sums > 0))
    if len(judged) < 10 or np.mean((counts * squares == sums**2)[judged]) < 0.95:
        return False
    ends = np.zeros((2, len(counts)), np.intp)  # each text's first row, and its last
    ends[0, places[::-1]], ends[1, places] = train[::-1], train
    pairs = ends[:, judged[:_SAMPLED_TEXTS]].ravel()
    for column in [] if is_long else training.columns:
        cells, found = find_distinct(column.with_values(column.values[pairs]))
        first, last = np.array(cells, object)[found].reshape(2, -1)
        if np.mean(first == last) < 0.5:
            return False
    return True


def _inner_parts(rows: TextRows, training: Training) -> list[tuple[Indices, Indices]]:
    """Cut the rows as class rates do. Without groups or time, copies stay together."""
    counter, n_rows = training.labels, len(rows.places)
    has_groups = training.group_ids.max() + 1 < n_rows
    if counter.inner_folds is not None and counter.times is None and not has_groups:
        first = np.unique(rows.places, return_index=True)[1]
        leaders = np.where(
            rows.may_be_copy[rows.places], first[rows.places], range(n_rows)
        )
        counter = counter._replace(inner_folds=counter.inner_folds[leaders])
    parts = counter.inner_splits(np.flatnonzero(training.weights))
    return [part for part in parts if len(part[0])]


def _z_score(gains: Floats, rows: TextRows, train: Indices) -> float:
    """Return a total gain in standard errors. Copies are one observation."""
    by_text = np.bincount(rows.places[train], gains, len(rows.may_be_copy))
    others = gains[~rows.may_be_copy[rows.places[train]]]
    error = np.linalg.norm(np.r_[by_text[rows.may_be_copy], others])
    return float(gains.sum() / error) if error else 0


def _lead_over_levels(
    margins: Floats, rows: TextRows, survey: _Survey, training: Training
) -> float:
    """Return by how many standard errors the terms beat the values' class rates."""
    train = np.flatnonzero(training.weights)
    rates = training.labels.cross_fit(rows.places, len(survey.counts), train)[:-1]
    if survey.is_copied:  # The rates of copies come from their own labels.
        rates *= ~rows.may_be_copy[rows.places]
    fit = partial(IsotonicRegression().fit_transform, sample_weight=rows.weights[train])

    def gains(scores: Floats) -> Floats:
        """Judge scores after an isotonic fit, as trees use only their order."""
        proba = np.array(list(map(fit, scores[:, train], rows.targets[:, train])))
        return rows.gains(logit(proba.clip(1e-6, 1 - 1e-6)) - logit(rows.shares), train)

    return _z_score(gains(margins) - gains(rates), rows, train)
