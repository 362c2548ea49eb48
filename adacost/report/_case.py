"""A model's decisions on the report's rows, which every section starts from."""

from typing import NamedTuple

import numpy as np

from adacost._evaluation.decisions import Account, Decisions, decide, take_baseline
from adacost._input.labels import find_places, read_known_labels
from adacost._input.rows import take_rows, warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._model.record import DecisionRecord, read_own_record
from adacost._pacing.counters import MemoryCounters
from adacost._pacing.pace import Pacing
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices, Label
from adacost.history._history import split_history
from adacost.metrics import CostReport
from adacost.metrics._groups import read_segments, without_segments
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
    X: Table
    received: Table
    sample_cost: Data
    decisions: Decisions
    account: Account
    money: CostReport
    segments: tuple[Array, Indices] | None
    limit_use: dict[str, dict[str, float]]  # by all rows, labelled or not
    positions: Indices  # of these rows among those given
    notes: list[str]

    @property
    def pos_label(self) -> Label:
        return self.account.pos_label

    @property
    def positive(self) -> int:
        return int(self.record.classes.tolist().index(self.pos_label))

    @property
    def risks(self) -> Floats:
        """Each row's probability of ``pos_label``, or a vote's share for it."""
        proba, scores = self.decisions.proba, self.decisions.scores
        return np.asarray(scores if proba is None else proba)[:, self.positive]

    def sample(self, n_rows: int) -> tuple[Indices, str]:
        """Return at most so many rows, the same each time, and words for them."""
        rows = np.sort(np.random.RandomState(0).permutation(len(self.X))[:n_rows])
        is_all = len(rows) == len(self.X)
        return rows, "all rows" if is_all else f"{n_rows:,} rows drawn at random"

    @property
    def baseline_name(self) -> str:
        """The baseline, as the object of a sentence."""
        if (action := self.account.baseline.label) is None:
            return "the decisions given as the baseline"
        return f"giving every row {quoted(action)}"


def open_case(
    model: Estimator, X: Data, y: Data, by: Data, baseline: Data, sample_cost: Data
) -> Case:
    """Check the arguments, and decide the rows as the model would in service."""
    read_own_record(model, "model_report")
    warn_if_misaligned(X=X, y=y, by=by, baseline=baseline)
    is_known, labels = read_known_labels(y, len(X := as_table(X)))
    if not len(labels):
        raise ValueError("A report needs rows with labels; got none. See monitor.")
    rows, notes, segments = np.flatnonzero(is_known), [], None
    if by is not None:
        names, places = read_segments(by, X, len(X), MAX_SEGMENTS)
        present, places = np.unique(places[rows], return_inverse=True)
        segments, X = (names[present], places), without_segments(model, X, by)
    history, model = split_history(model)
    if history is not None:
        X, notes = X.with_same_rows(history.transform(X)), [_HISTORY]
    if len(rows) < len(X):
        notes.append(_WAITING.format(len(X) - len(rows)))
    record = read_own_record(model, "model_report")
    if record.n_rows == len(X):
        notes.append(_SAME_SIZE)

    received = record.received(X)
    pacing = Pacing(record.rule, MemoryCounters({}), sorts=True)
    decisions = decide(record, received, sample_cost, pacing=pacing)
    limit_use = {name: use.summary() for name, use in decisions.limits.items()}
    true = find_places(labels, record.classes, "y")
    decisions = decisions.take(rows).with_labels(true)
    account = decisions.account(take_baseline(baseline, rows, len(X)))
    return Case(
        model,
        record,
        X.take(rows),
        received.take(rows),
        None if sample_cost is None else take_rows(sample_cost, rows),
        decisions,
        account,
        account.report(),
        segments,
        limit_use,
        rows,
        notes,
    )
