"""A ridge logistic model on the TF-IDF of texts' terms."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from adacost._features.words import Terms
from adacost._utils.jit import kernel
from adacost._utils.typing import Array, Floats, Indices

MAX_TERMS = 100_000
# A term is kept if this many rows have it. Copies of a text count as one row.
LEAST_ROWS = 5
# The penalty is chosen on about this many rows, among these values of C.
_TUNING_ROWS, _STRENGTHS = 3000, 3.0 ** np.arange(-3, 4)
# More passes gain nothing on held-out rows, and a fixed number keeps the time linear.
_N_PASSES = 4
_INTERCEPT_VARIANCE = 0.01


def tf_idf(found: list[Terms], n_rows: Indices) -> tuple[Array, Floats, Any]:
    """Return the commonest terms, their IDF, and a sparse unit vector for each text."""
    keys = np.frombuffer(b"".join(text.keys for text in found), np.uint64)
    owners = np.arange(len(found)).repeat([len(text.keys) for text in found])
    terms, places = np.unique(keys, return_inverse=True)
    counts = np.bincount(places, n_rows[owners])
    kept = np.flatnonzero(counts >= LEAST_ROWS)
    kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MAX_TERMS]])
    idf = (1 + np.log(n_rows.sum() / counts[kept])).astype(np.float32)
    columns = np.full(len(terms), -1)
    columns[kept] = np.arange(len(kept))
    is_kept = columns[places] >= 0
    owners, places = owners[is_kept], columns[places[is_kept]]
    values = idf[places] / np.sqrt(np.bincount(owners, idf[places] ** 2))[owners]
    X = sparse.csr_matrix((values, (owners, places)), (len(found), len(kept)), float)
    return terms[kept], idf, X


class TextRows(NamedTuple):
    """The training rows of a text column."""

    places: Indices  # each row's text among the distinct ones
    may_be_copy: Array  # by text: whether its rows must not learn from each other
    targets: Array  # shape (n_margins, n_rows): whether the row is of that class
    weights: Floats

    @property
    def shares(self) -> Floats:
        """Each margin's class's share of the weight, as a column."""
        return (self.targets @ self.weights / self.weights.sum())[:, None]

    def gains(self, margins: Floats, rows: Indices) -> Floats:
        """Return what margins add to some rows' log-likelihoods, with their weights."""
        each = self.targets[:, rows] * margins - np.log1p(
            self.shares * np.expm1(margins)
        )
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
    log-odds of y. L-BFGS needs about ten times as many passes over the rows.
    """
    counts, totals = np.zeros((2, len(coefficients))), np.full(2, 0.5)
    for i, text in enumerate(texts):
        totals[y[i]] += weights[i]
        for j in range(starts[text], starts[text + 1]):
            counts[y[i], terms[j]] += weights[i]
    # Terms whose class rates differ get a lighter penalty (Wang and Manning 2012).
    smoothing = 2 / totals.min()
    variances, total, count = np.empty(len(coefficients)), 1e-9, 1e-9
    for term in range(len(coefficients)):
        own, others = counts[1, term], counts[0, term]
        ratio = (own / totals[1] + smoothing) / (others / totals[0] + smoothing)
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


class Ridge(NamedTuple):
    """Fits each class against the rest, on some training rows."""

    X: Any  # sparse: the TF-IDF of the distinct texts
    rows: TextRows
    strength: float = 1.0

    def fit(self, sources: Indices) -> Floats:
        """Return the weights of the terms, then the intercept, for each margin."""
        X, rows = self.X, self.rows
        each_pass = np.tile(np.arange(len(sources)), (_N_PASSES, 1))
        orders = np.random.default_rng(0).permuted(each_pass, axis=1)
        terms = X.indices.view(f"u{X.indices.itemsize}")  # Unsigned ones index faster.
        layout = X.indptr, terms, X.data, rows.places[sources], orders
        found = np.zeros((len(rows.targets), X.shape[1] + 1))
        for y, own in zip(rows.targets[:, sources].view("u1"), found, strict=True):
            _fit_log_odds(*layout, y.copy(), rows.weights[sources], self.strength, own)
        return found

    def margins(self, rows: Indices, sources: Indices) -> Floats:
        """Score rows by a model of the sources, without any copies of those rows."""
        weights = self.fit(sources[~self.rows.is_copy_in(sources, rows)]).T
        return (self.X[self.rows.places[rows]] @ weights[:-1] + weights[-1]).T

    def tune_and_cross_fit(
        self, parts: list[tuple[Indices, Indices]]
    ) -> tuple["Ridge", Floats]:
        """Choose the penalty on the last parts, and score each part by its sources."""

        @cache
        def score(step: int, part: int) -> Floats:
            return self._replace(strength=_STRENGTHS[step]).margins(*parts[part])

        def gain(step: int) -> float:
            return sum(
                self.rows.gains(score(step, p), parts[p][0]).sum() for p in tried
            )

        sizes = np.cumsum([len(rows) for rows, _ in parts[::-1]])
        tried = range(len(parts))[::-1][: sizes.searchsorted(_TUNING_ROWS) + 1]
        step = int(_STRENGTHS.searchsorted(3))
        for way in (1, -1):
            while 0 <= step + way < len(_STRENGTHS) and gain(step + way) > gain(step):
                step += way
        margins = np.zeros(self.rows.targets.shape)
        for part, (rows, _) in enumerate(parts):
            margins[:, rows] = score(step, part)
        return self._replace(strength=_STRENGTHS[step]), margins
