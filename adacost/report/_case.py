"""The decisions that a report is about, priced and named in the reader's words."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from adacost._decision.rule import Rule
from adacost._evaluation.cost_report import CostReport, predicts_classes
from adacost._evaluation.decisions import Account, Decisions, take_baseline
from adacost._input.labels import find_label
from adacost._input.table import Table
from adacost._model.record import DecisionRecord
from adacost._utils.formatting import format_total
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices, Label
from adacost._utils.validation import describe_labels
from adacost.metrics._groups import read_groups, read_periods, read_segments
from adacost.metrics._segments import MAX_SEGMENTS
from adacost.model_selection._result import resampled_units
from adacost.report._blocks import quoted

_MOST_PERIODS = 1000


@dataclass
class Case:
    """What every section starts from."""

    method: str  # how the rows were decided, in words
    record: DecisionRecord  # in the model's own labels; a backtest's has no model
    decisions: Decisions
    positions: Indices  # of these rows among those that the user gave
    n_given: int
    notes: list[str] = field(default_factory=list)
    # These are unknown for a backtest.
    model: Estimator = None  # with any History
    X: Table | None = None
    features: Table | None = None  # X with the History's features
    sample_cost: Data = None
    derived: Collection[str] = ()  # the columns of X that a History added
    # A log was decided earlier, by models that changed over time.
    logs: dict[Label, Decisions] = field(default_factory=dict)  # by candidate
    candidate: Label = "served"
    subject: str = "the model"
    periods: tuple[Array, Indices] | None = None  # their starts, and each row's
    # These follow from the reader's options.
    baseline: Data = None  # one action, or each row's
    segments: tuple[Array, Indices] | None = None
    resampled: tuple[Indices | None, str] = None, "rows"  # by the intervals, and a name
    unit: str = ""

    def group(self, X: Data, by: Data, groups: Data) -> None:
        """Find the rows' periods and segments, and what the intervals resample."""
        decisions, rows, times = self.decisions, self.positions, self.decisions.times
        if times and not self.periods:
            column = times.clock.as_array(times.values)[:, None]
            self.periods = read_periods(column, 0, None, _MOST_PERIODS)
        if by is not None:
            if (decisions.weights != 1).any():
                raise ValueError(
                    "The intervals by segment need whole rows, and this backtest had "
                    "sample_weight. Leave by as None."
                )
            names, places = read_segments(by, X, self.n_given, MAX_SEGMENTS)
            self.segments = without_empty(names, places[rows][decisions.true >= 0])
        if groups is not None:
            places = read_groups(groups, X, self.n_given, "groups")[1]
            self.resampled = places[rows], "groups"
        elif self.logs and times:
            self.resampled = resampled_units(times)

    def price(self, baseline: Data, pos_label: Label, class_names: Any) -> None:
        """Settle the baseline, and then give the classes the reader's names."""
        if not self.decisions.known_weights.any():
            raise ValueError(
                "A report needs rows with labels, from a time whose labels have mostly "
                "arrived; got none. Include older rows, or watch these with monitor."
            )
        if baseline is not None:
            self.baseline = take_baseline(baseline, self.positions, self.n_given)
        own = self.decisions.account(self.baseline)
        pos_label = own.pos_label if pos_label is None else pos_label
        rule = _renamed(self.decisions.rule, pos_label, class_names)
        self.decisions = replace(self.decisions, rule=rule)
        self.logs = {name: replace(log, rule=rule) for name, log in self.logs.items()}
        actions = rule.actions[own.baseline_taken]
        self.baseline = actions if own.baseline.label is None else actions.item(0)

    @cached_property
    def account(self) -> Account:
        return self.decisions.account(self.baseline)

    @cached_property
    def money(self) -> CostReport:
        return self.account.report()

    @property
    def pos_label(self) -> Label:
        return self.account.pos_label

    @property
    def positive(self) -> int:
        return int(self.decisions.rule.classes.tolist().index(self.pos_label))

    @property
    def risks(self) -> Floats:
        """Each row's probability of ``pos_label``, or a vote's share for it."""
        proba, scores = self.decisions.proba, self.decisions.scores
        return np.asarray(scores if proba is None else proba)[:, self.positive]

    @property
    def baseline_name(self) -> str:
        """The baseline, as the object of a sentence."""
        if not np.isscalar(self.baseline):
            return "the decisions given as the baseline"
        if predicts_classes(self.money):
            return f"treating every row as {quoted(self.baseline)}"
        return f"giving every row {quoted(self.baseline)}"

    def labelled(self) -> tuple[Indices, Decisions, Account]:
        """Return the rows that have a label, their decisions and their account."""
        rows = np.flatnonzero(self.decisions.true >= 0)
        account = self.account._replace(
            baseline_taken=self.account.baseline_taken[rows]
        )
        return rows, self.decisions.take(rows), account

    def sample(self, n_rows: int) -> tuple[Indices, str]:
        """Return at most so many rows, the same each time, and words for them."""
        n_all = len(self.decisions)
        rows = np.sort(np.random.RandomState(0).permutation(n_all)[:n_rows])
        words = "all rows" if n_all <= n_rows else f"{n_rows:,} rows drawn at random"
        return rows, words

    def amount(self, value: float, show: Any = format_total) -> str:
        """Show a cost in a table: with a currency's symbol, but with no longer unit."""
        value = float(f"{value:.12g}")  # Hide noise from the order of summation.
        return "-" * bool(value < 0) + self.unit * self._is_symbol + show(abs(value))

    def spelled(self, value: float) -> str:
        """Show a cost in a sentence, with its unit."""
        return f"{self.amount(value)} {self.unit * (not self._is_symbol)}".strip()

    @property
    def _is_symbol(self) -> bool:
        return 0 < len(self.unit) <= 3 and unicodedata.category(self.unit[-1]) == "Sc"


def without_empty(names: Array, places: Indices) -> tuple[Array, Indices]:
    """Drop the periods or segments that have no row, and number the others anew."""
    present, places = np.unique(places, return_inverse=True)
    return names[present], places


def _renamed(rule: Rule, pos_label: Label, class_names: Any) -> Rule:
    """Give the classes the reader's names, also where they serve as the actions."""
    labels, given = rule.classes.tolist(), {} if class_names is None else class_names
    if not isinstance(given, Mapping) and np.shape(given) == (len(labels),):
        given = dict(zip(labels, given, strict=True))
    names = {label: label for label in labels}
    for label, name in given.items() if isinstance(given, Mapping) else ():
        names[labels[find_label(label, rule.classes, "class_names")]] = name
    if not isinstance(given, Mapping) or len({*map(str, names.values())}) < len(labels):
        raise ValueError(
            f"class_names must give the classes {describe_labels(rule.classes)} "
            f"different names, as a dict by label or a list in that order; got "
            f"{class_names!r:.80}."
        )
    if given:
        names = {label: str(name) for label, name in names.items()}
    of_actions = names if set(rule.actions.tolist()) == set(labels) else {}
    return rule._replace(
        classes=np.array([*names.values()]),
        actions=np.array([of_actions.get(a, a) for a in rule.actions.tolist()]),
        pos_label=names[labels[find_label(pos_label, rule.classes, "pos_label")]],
    )
