"""A model's decisions on the report's rows, which every section starts from."""

from typing import Any, NamedTuple

import numpy as np

from adacost._decision.costs import costs_by_prediction
from adacost._features.labels import read_known_labels
from adacost._features.times import read_time_column
from adacost._model.record import DecisionRecord, read_own_record
from adacost._pacing.pacer import Pacer
from adacost._utils.classifiers import class_scores
from adacost._utils.rows import take_rows, warn_if_misaligned
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices, Label
from adacost._utils.validation import count_rows, find_risky
from adacost.history._pipelines import split_history
from adacost.metrics import CostReport, cost_report
from adacost.metrics._groups import read_segments, without_segments
from adacost.metrics._labels import find_places
from adacost.metrics._ledger import PricedRows
from adacost.metrics._segments import MAX_SEGMENTS
from adacost.report._blocks import quoted

_WAITING = (
    "{:,} rows have no label yet. They are decided, and count only toward limits."
)
_SAME_SIZE = (
    "There are as many rows here as in training. If they are the same rows, every "
    "figure is too hopeful: judge the model on rows that it has not seen."
)
_HISTORY = (
    "The History gave these rows their features without any label from after its fit. "
    "A live service would have had those; a backtest replays them."
)


class Case(NamedTuple):
    """The rows that have a label, and what was decided on them."""

    model: Estimator  # without any History
    record: DecisionRecord
    X: Data
    y: Array
    actions: Array
    baseline: Data  # one action, or one for each row
    sample_cost: Data
    segments: tuple[Array, Indices] | None
    prices: dict[str, Any]  # the arguments with which metrics price these rows
    money: CostReport
    limit_use: dict[str, dict[str, float]]  # by all rows, labelled or not
    positions: Indices  # of these rows among those given
    pos_label: Label
    notes: list[str]

    def sample(self, n_rows: int) -> Indices:
        """Return the positions of at most so many rows, the same each time."""
        return np.sort(np.random.RandomState(0).permutation(len(self.y))[:n_rows])

    def risks(self) -> tuple[Floats, bool]:
        """Return each row's score for ``pos_label``, and if it is a probability."""
        model, classes, method = self.record.model, self.record.classes, "predict_proba"
        if self.record.cut_off:
            model, method = model.estimator_, model.response_method_
        scores = class_scores(model, self.prices["X"], method, classes)
        return scores[
            :, classes.tolist().index(self.pos_label)
        ], method == "predict_proba"

    @property
    def baseline_name(self) -> str:
        """The baseline, as the object of a sentence."""
        if np.isscalar(self.baseline):
            return f"giving every row {quoted(self.baseline)}"
        return "the decisions given as the baseline"


def open_case(
    model: Estimator, X: Data, y: Data, by: Data, baseline: Data, sample_cost: Data
) -> Case:
    """Check the arguments, and decide the rows as the model would in service."""
    read_own_record(model, "model_report")
    warn_if_misaligned(X=X, y=y, by=by, baseline=baseline)
    is_known, labels = read_known_labels(y, count_rows(X))
    if not len(labels):
        raise ValueError("A report needs rows with labels; got none. See monitor.")
    rows, notes, segments = np.flatnonzero(is_known), [], None
    if by is not None:
        names, places = read_segments(by, X, len(is_known), MAX_SEGMENTS)
        present, places = np.unique(places[rows], return_inverse=True)
        segments, X = (names[present], places), without_segments(model, X, by)
    history, model = split_history(model)
    if history is not None:
        X, notes = history.transform(X), [_HISTORY]
    if len(rows) < len(is_known):
        notes.append(_WAITING.format(len(is_known) - len(rows)))
    record = read_own_record(model, "model_report")
    actions = _decide(model, record, X, sample_cost)
    limit_use, actions = _limit_use(record, X, actions), actions[rows]
    if record.n_rows == len(is_known):
        notes.append(_SAME_SIZE)
    X, baseline, sample_cost = (
        _of_rows(each, name, rows, len(is_known))
        for name, each in [
            ("X", X),
            ("baseline", baseline),
            ("sample_cost", sample_cost),
        ]
    )
    received, true = record.received(X), find_places(labels, record.classes, "y")
    totals = np.bincount(true, minlength=len(record.classes))
    pos_label = record.classes.item(
        find_risky(record.pos_label, record.classes, totals)
    )
    # "balanced" is the matrix that the training rows gave.
    spec = record.mean_costs if isinstance(record.cost_spec, str) else record.cost_spec
    prices = {
        "cost_matrix": spec,
        "X": received,
        "sample_cost": sample_cost,
        "labels": record.classes,
    }
    if baseline is None:
        costs = record.costs(received, len(true), sample_cost)
        priced = PricedRows(
            record.classes,
            record.actions,
            true,
            np.ones(len(true)),
            costs_by_prediction(costs, true),
        )
        baseline = (
            priced.ledger(np.zeros_like(true))
            .baseline(None, record.feasible_shares, keeps_limits=True)
            .label
        )
    money = cost_report(
        labels,
        actions,
        **prices,
        baseline=baseline,
    )
    return Case(
        model,
        record,
        X,
        labels,
        actions,
        baseline,
        sample_cost,
        segments,
        prices,
        money,
        limit_use,
        rows,
        pos_label,
        notes,
    )


def _of_rows(values: Data, name: str, rows: Indices, n_rows: int) -> Data:
    if values is None or np.isscalar(values):
        return values
    if count_rows(values) != n_rows:
        raise ValueError(
            f"{name} must have one entry for each of the {n_rows:,} rows of X; got "
            f"{count_rows(values):,}."
        )
    return take_rows(values, rows)


def _decide(
    model: Estimator, record: DecisionRecord, X: Data, sample_cost: Data
) -> Array:
    if not record.limits:
        return np.asarray(record.predict(model, X, sample_cost))
    order = read_time_column(record.received(X), record.time).values.argsort(
        kind="stable"
    )
    return Pacer(model).decide(take_rows(X, order))[order.argsort()]


def _limit_use(
    record: DecisionRecord, X: Data, actions: Array
) -> dict[str, dict[str, float]]:
    if not record.limits:
        return {}
    taken = find_places(actions, record.actions, "predict")
    return {
        name: usage.summary(usage.charged(taken), np.arange(len(taken)))
        for name, usage in record.usages(record.received(X), len(taken)).items()
    }
