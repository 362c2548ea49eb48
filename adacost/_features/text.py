"""Columns of free text: the margins of a ridge logistic model of their terms."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from adacost._features import words
from adacost._features.codec import (
    ENOUGH_TO_JUDGE,
    Codec,
    Fitted,
    Training,
    refuse_fill,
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
from adacost._input.columns import Column, Distinct, find_distinct
from adacost._saving.records import saved_as
from adacost._utils.jit import kernel
from adacost._utils.typing import Array, Floats, Indices

MAX_TERMS = 100_000
# A term is kept if this many rows have it. Copies of a text count as one row.
_LEAST_ROWS = 5
# A text in this many rows is a level, and one in this share of them a placeholder.
_ROWS_OF_LEVEL, _SHARE_OF_PLACEHOLDER = 10, 0.02
# The penalty is chosen on about this many rows, among these values of C.
_TUNING_ROWS, _STRENGTHS = 4000, 3.0 ** np.arange(-3, 4)
# A fixed number of passes keeps the time linear, and free of the effects of rounding.
_N_PASSES = 5
_INTERCEPT_VARIANCE = 0.01
_SAMPLED_TEXTS = 500
_WORDS_OF_SENTENCE = 6
_SEPARATOR = re.compile(r"(?<=\S)[\s*#]+(?=\S)")
_BLANKS = ["", "n a", "na", "nan", "no comment", "none", "null", "unknown"]


@saved_as("text")
@dataclass(frozen=True)
class Text(Codec):
    """Free text: its margins for the classes, then its length.

    It holds only hashes of terms, so a saved model has no readable word.
    """

    terms: Array  # sorted
    idf: Floats  # by term
    classes: list[int]  # the codes of those with a margin; of two, only the rarer
    weights: Floats  # shape (n_margins, n_terms + 1); the last is the intercept
    blanks: list[int]  # the hashes of the placeholders that count as missing
    onnx_input = "text"

    @property
    def n_features(self) -> int:
        return len(self.weights) + 1

    def read(self, column: Column) -> Floats:
        texts, places = find_distinct(column.declared(True))
        found = words.find_terms(texts)
        return self.score(found, *_tf_idf(found, self.terms, self.idf))[:, places]

    def score(
        self, found: words.Terms, owners: Indices, places: Indices, values: Floats
    ) -> Floats:
        """Return a row for each feature, then one that marks MISSING and UNSEEN."""
        n_texts = len(found.lengths)
        sums = [np.bincount(owners, values * w[places], n_texts) for w in self.weights]
        margins = np.array(sums) + self.weights[:, -1:]
        # A text is unseen if most of its words are, as in another language.
        n_words = np.bincount(found.owners, found.keys <= words.LAST_WORD, n_texts)
        n_known = np.bincount(owners, self.terms[places] <= words.LAST_WORD, n_texts)
        gaps = np.where(2 * n_known < n_words, UNSEEN, 0)
        gaps[[whole in self.blanks for whole in found.wholes]] = MISSING
        return np.array([*margins, found.lengths, gaps])

    def expand(self, values: Floats) -> list[Floats]:
        return list(values[:-1])

    def find_gaps(self, values: Floats) -> tuple[Array, Array]:
        return values[-1] == MISSING, values[-1] == UNSEEN

    unseen_name = "words"

    def check_fill(self, column: Column, value: Any) -> None:
        if not isinstance(value, str):
            refuse_fill(column, value)

    def reason_words(self, value: Any, class_code: int) -> list[str]:
        if class_code in self.classes:
            toward = self.weights[self.classes.index(class_code)]
        else:
            toward = -self.weights.sum(axis=0)
        text = "" if value is None else str(value)
        spelled = words.space_words(text).split()
        folded = list(map(words.fold, spelled))

        def weigh(keys: list[int]) -> Floats:
            places, is_known = _find(np.array(keys, np.uint64), self.terms)
            return toward[places] * self.idf[places] * is_known

        hashes = list(map(words.word_term, folded))
        scores = weigh(hashes) + weigh(list(map(words.stem_term, folded)))
        halves = weigh(words.pair_terms(hashes)) / 2
        scores[1:] += halves
        scores[:-1] += halves
        scores[[word == "0000" for word in spelled]] = 0
        # Strong words that stand together are named as one phrase.
        is_strong = scores > max(0.4 * scores.max(initial=0), 0)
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


def _find(keys: Array, terms: Array) -> tuple[Indices, Array]:
    """Return each key's place among sorted terms, and whether it is there."""
    places = np.minimum(terms.searchsorted(keys), len(terms) - 1)
    return places, terms[places] == keys


def _tf_idf(
    found: words.Terms, terms: Array, idf: Floats
) -> tuple[Indices, Indices, Floats]:
    """Return the text, place and value of each known term. A text has length 1."""
    places, is_known = _find(found.keys, terms)
    owners, places = found.owners[is_known], places[is_known]
    values = idf[places].astype(np.float64)
    return owners, places, values / np.sqrt(np.bincount(owners, values**2))[owners]


class _Rows(NamedTuple):
    """The training rows of a text column."""

    places: Indices  # each row's text among the distinct ones
    may_be_copy: Array  # by text: whether its rows must not learn from each other
    targets: Array  # shape (n_margins, n_rows): whether the row is of that class
    weights: Floats

    def gains(self, margins: Floats, rows: Indices) -> Floats:
        """Return what margins add to some rows' log-likelihoods, with their weights."""
        shares = (self.targets @ self.weights / self.weights.sum())[:, None]
        each = self.targets[:, rows] * margins - np.log1p(shares * np.expm1(margins))
        return self.weights[rows] * each.sum(axis=0)

    def is_copy_in(self, rows: Indices, others: Indices) -> Array:
        """Mark the rows that may be copies of one of the others."""
        is_there = np.bincount(self.places[others], minlength=len(self.may_be_copy)) > 0
        return (is_there & self.may_be_copy)[self.places[rows]]


@kernel
def _fit_log_odds(
    starts: Indices,
    terms: Indices,
    values: Floats,
    texts: Indices,
    orders: Indices,
    y: Array,
    weights: Floats,
    strength: float,
    coefficients: Floats,
) -> None:
    """Fit a ridge logistic model by dual coordinate ascent (Yu, Huang and Lin 2011).

    Row i is the row ``texts[i]`` of a CSR matrix. The margins are relative to the
    log-odds of y. On such sparse rows, L-BFGS takes ten times as long.
    """
    counts, totals = np.zeros((2, len(coefficients))), np.full(2, 0.5)
    for i, text in enumerate(texts):
        totals[y[i]] += weights[i]
        for j in range(starts[text], starts[text + 1]):
            counts[y[i], terms[j]] += weights[i]
    # Terms whose class rates differ get a lighter penalty (Wang and Manning 2012).
    variances, total, count = np.empty(len(coefficients)), 1e-9, 1e-9
    for term in range(len(coefficients)):
        own, others = counts[1, term], counts[0, term]
        ratio = (own / totals[1] + 2 / totals.min()) / (
            others / totals[0] + 2 / totals.min()
        )
        variances[term] = abs(np.log(ratio)) + 0.05
        total, count = total + variances[term] * (own + others), count + own + others
    variances *= strength * count / total
    variances[-1] = _INTERCEPT_VARIANCE
    offset, residuals = np.log(totals[1] / totals[0]), np.zeros(len(texts))
    for order in orders:
        for i in order:
            text = texts[i]
            margin, reach = offset + coefficients[-1], variances[-1]
            for j in range(starts[text], starts[text + 1]):
                margin += coefficients[terms[j]] * values[j]
                reach += variances[terms[j]] * values[j] ** 2
            # Newton's method for the row's new margin. From 0 it cannot overshoot.
            reach, new = reach * weights[i], 0.0
            for _ in range(5):
                p = 1 / (1 + np.exp(-new))
                excess = new - margin - reach * (y[i] - p - residuals[i])
                new -= excess / (1 + reach * p * (1 - p))
            change = (new - margin) / reach
            residuals[i] += change
            change *= weights[i]
            coefficients[-1] += change * variances[-1]
            for j in range(starts[text], starts[text + 1]):
                coefficients[terms[j]] += change * variances[terms[j]] * values[j]


class _Ridge(NamedTuple):
    """Fits each class against the rest, on some training rows."""

    X: Any  # sparse: the TF-IDF of the distinct texts
    rows: _Rows
    strength: float = 1.0

    def fit(self, sources: Indices) -> Floats:
        """Return the weights of the terms, then the intercept, for each margin."""
        X, rows = self.X, self.rows
        each_pass = np.tile(np.arange(len(sources)), (_N_PASSES, 1))
        orders = np.random.default_rng(0).permuted(each_pass, axis=1)
        layout = (
            X.indptr,
            X.indices.view(f"u{X.indices.itemsize}"),
            X.data,
            rows.places[sources],
        )
        found = np.zeros((len(rows.targets), X.shape[1] + 1))
        for y, own in zip(rows.targets[:, sources].view("u1"), found, strict=True):
            _fit_log_odds(
                *layout, orders, y.copy(), rows.weights[sources], self.strength, own
            )
        return found

    def margins(self, rows: Indices, sources: Indices) -> Floats:
        """Score rows by a model of the sources, without any copies of those rows."""
        weights = self.fit(sources[~self.rows.is_copy_in(sources, rows)]).T
        return (self.X[self.rows.places[rows]] @ weights[:-1] + weights[-1]).T

    def tuned(self, parts: list[tuple[Indices, Indices]]) -> "_Ridge":
        """Move the penalty from the usual value while the last parts' rows gain."""
        sizes = np.cumsum([len(rows) for rows, _ in parts[::-1]])
        parts = parts[::-1][: sizes.searchsorted(_TUNING_ROWS) + 1]

        @cache
        def gain(step: int) -> float:
            ridge = self._replace(strength=_STRENGTHS[step])
            return sum(self.rows.gains(ridge.margins(*p), p[0]).sum() for p in parts)

        step = int(_STRENGTHS.searchsorted(3))
        for way in (-1, 1):
            while 0 <= step + way < len(_STRENGTHS) and gain(step + way) > gain(step):
                step += way
        return self._replace(strength=_STRENGTHS[step])


def fit_text(column: Column, training: Training) -> Fitted | None:
    """Fit the codec of free text, or return None for a column of categories."""
    if training.is_text is False:
        return None
    distinct, train = find_distinct(column), np.flatnonzero(training.weights)
    texts, places = distinct
    counts = np.bincount(places[train], minlength=len(texts))
    n_words = _words_per_phrase(distinct, counts)
    if not (training.is_text or n_words):
        return None
    is_long, is_copied = n_words >= _WORDS_OF_SENTENCE, _is_copied(places, training)
    is_filler = counts >= max(_SHARE_OF_PLACEHOLDER * len(train), _ROWS_OF_LEVEL)
    is_filler |= [text is None for text in texts]
    may_be_copy = ~is_filler & (is_copied | (counts < _ROWS_OF_LEVEL))
    is_single = ~is_filler & ((counts == 1) | (is_copied and is_long))
    if training.left_out:
        elsewhere = set(training.left_out.values)
        is_single &= [text not in elsewhere for text in texts]
    n_rows = int(counts @ ~is_filler) or 1
    # Values that seldom recur are useless as levels. Others are text only if that pays.
    is_text = training.is_text or counts @ is_single / n_rows >= (
        0.5 if is_long else 0.8
    )
    if not (is_text or is_long or counts @ may_be_copy / n_rows >= 0.2):
        return None

    rows = _read_rows(places, may_be_copy, counts, training)
    found = words.find_terms(texts)
    terms, idf = _choose_terms(found, np.where(may_be_copy, counts > 0, counts))
    gains = np.zeros(len(train))
    if len(terms):
        owners, columns, values = _tf_idf(found, terms, idf)
        X = sparse.csr_matrix((values, (owners, columns)), (len(texts), len(terms)))
        parts = _inner_parts(rows, training)
        ridge = _Ridge(X, rows).tuned(parts)
        margins = np.zeros(rows.targets.shape)
        for part in parts:
            margins[:, part[0]] = ridge.margins(*part)
        gains = rows.gains(margins[:, train], train)
    is_useful = _z_score(gains, rows, train) > 1
    if not is_text and not (
        is_useful and _beats_levels(gains, rows, is_copied, training)
    ):
        return None
    if not is_useful:
        n_texts = len(distinct.of_type(str))
        is_unique = n_texts >= ENOUGH_TO_JUDGE and counts @ is_single > 0.9 * len(train)
        if is_unique and n_words < 4 and not training.is_text:
            warn_of_identifier(column, n_texts)
        return Fitted(Unused(), np.zeros(len(places)))

    def cross_fit(sources: Indices) -> dict[int, Floats]:
        own, counter = margins.copy(), training.labels
        if counter.times is None or counter.is_time_ordered:
            others = np.setdiff1d(train, sources, assume_unique=True)
            if len(others := others[~rows.is_copy_in(others, sources)]):
                own[:, others] = ridge.margins(others, sources)
        return dict(enumerate(own))

    weights = ridge.fit(train).astype(np.float32)
    blanks = list(map(words.word_term, _BLANKS))
    blanks += [found.wholes[counts.argmax()]] * bool(counts.max() > 0.1 * len(train))
    codec = Text(terms, idf, _rated_classes(training), weights, blanks)
    values = codec.score(found, owners, columns, values)[:, places]
    return Fitted(codec, values, codec.find_gaps(values)[1], cross_fit)


def _words_per_phrase(distinct: Distinct, counts: Indices) -> float:
    """Return the mean words of the values, or 0 if they are codes or quantities."""
    used = np.flatnonzero(counts)
    if len(used) <= MAX_LEVELS_WITHOUT_RATES + 1:
        return 0
    sample = [distinct.values[p] for p in used[:: len(used) // _SAMPLED_TEXTS + 1]]
    texts = [t[: words.MAX_CHARACTERS] for t in sample if isinstance(t, str)]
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
    forms = {re.sub(r"\w*\d\w*| ", "", words.space_words(text)) for text in texts}
    return float(np.mean(sizes)) if len(forms) > 1 else 0


def _is_copied(places: Indices, training: Training) -> bool:
    """Tell whether recurring texts each have one label, as oversampled rows do."""
    train = np.flatnonzero(training.weights)
    places, ranks = (
        places[train],
        training.labels.ranked.argsort()[training.labels.y[train]],
    )
    counts, sums, squares = (np.bincount(places, ranks**power) for power in range(3))
    # A text of the commonest class alone proves nothing, where other classes are rare.
    is_pure = (counts * squares == sums**2)[(counts > 1) & (sums > 0)]
    return bool(len(is_pure) >= 10 and is_pure.mean() > 0.95)


def _rated_classes(training: Training) -> list[int]:
    """List the classes that get a margin: those that would get a rate."""
    ranked = training.labels.ranked.tolist()
    return ranked[1:] if len(ranked) == 2 else ranked[:MAX_RATES]


def _read_rows(
    places: Indices, may_be_copy: Array, counts: Indices, training: Training
) -> _Rows:
    """Weigh the rows so that those of each class average 1, and copies count once."""
    y, weights = training.labels.y, training.weights
    sizes, totals = np.bincount(y, weights > 0), np.bincount(y, weights)
    weights = weights * (sizes / np.where(totals, totals, 1))[y]
    copies = np.where(may_be_copy, np.maximum(counts, 1), 1)
    targets = np.equal.outer(_rated_classes(training), y)
    return _Rows(places, may_be_copy, targets, weights / copies[places])


def _choose_terms(found: words.Terms, n_rows: Indices) -> tuple[Array, Floats]:
    """Return the commonest terms in order, and their inverse document frequencies."""
    terms, inverse = np.unique(found.keys, return_inverse=True)
    counts = np.bincount(inverse, n_rows[found.owners])
    kept = np.flatnonzero(counts >= _LEAST_ROWS)
    kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MAX_TERMS]])
    return terms[kept], (1 + np.log(n_rows.sum() / counts[kept])).astype(np.float32)


def _inner_parts(rows: _Rows, training: Training) -> list[tuple[Indices, Indices]]:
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


def _z_score(gains: Floats, rows: _Rows, train: Indices) -> float:
    """Return a total gain in standard errors. Copies are one observation."""
    by_text = np.bincount(rows.places[train], gains, len(rows.may_be_copy))
    others = gains[~rows.may_be_copy[rows.places[train]]]
    error = np.linalg.norm(np.r_[by_text[rows.may_be_copy], others])
    return float(gains.sum() / error) if error else 0


def _beats_levels(
    gains: Floats, rows: _Rows, is_copied: bool, training: Training
) -> bool:
    """Tell whether the terms predict clearly better than the values' class rates."""
    train = np.flatnonzero(training.weights)
    rates = training.labels.cross_fit(rows.places, len(rows.may_be_copy), train)[:-1]
    if is_copied:  # The rates of copies come from their own labels.
        rates *= ~rows.may_be_copy[rows.places]
    # Trees would make up for rates that are too timid or too bold.
    scaled = (rows.gains(scale * rates[:, train], train) for scale in (0, 0.5, 1, 2))
    return _z_score(gains - max(scaled, key=np.sum), rows, train) > 3
