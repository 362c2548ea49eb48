"""Decisions priced against one baseline and named in the reader's words."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from adacost._decision.costs import find_action
from adacost._decision.rule import Rule
from adacost._evaluation.decisions import (
    Account,
    Decisions,
    read_actions,
    take_baseline,
)
from adacost._input.labels import find_label
from adacost._model.record import DecisionRecord
from adacost._utils.formatting import format_total
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost._utils.validation import describe_labels
from adacost.metrics import CostReport
from adacost.metrics._groups import read_groups, read_periods, read_segments
from adacost.metrics._segments import MAX_SEGMENTS
from adacost.model_selection._result import resampled_units
from adacost.report._blocks import quoted
from adacost.report._sources import Source

_MOST_PERIODS = 1000


class Case(NamedTuple):
    """What every section starts from."""

    source: Source  # in the model's own labels
    decisions: Decisions  # of all rows, with the reader's names for the classes
    account: Account
    money: CostReport
    segments: tuple[Array, Indices] | None
    units: tuple[Indices | None, str]  # what the intervals resample, and its name
    unit: str
    notes: list[str]

    @property
    def record(self) -> DecisionRecord:
        return self.source.record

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
    def baseline(self) -> Data:
        """The baseline's one action, or each row's."""
        label, actions = self.account.baseline.label, self.decisions.rule.actions
        return actions[self.account.baseline_taken] if label is None else label

    @property
    def baseline_name(self) -> str:
        """The baseline, as the object of a sentence."""
        if (action := self.account.baseline.label) is None:
            return "the decisions given as the baseline"
        return f"giving every row {quoted(action)}"

    def labelled(self) -> tuple[Indices, Decisions, Account]:
        """Return the rows that have a label, their decisions and their account."""
        rows = np.flatnonzero(self.decisions.true >= 0)
        account = self.account._replace(
            baseline_taken=self.account.baseline_taken[rows]
        )
        return rows, self.decisions.take(rows), account

    def periods(self) -> tuple[Array, Indices]:
        """Return the days, weeks or months that the rows span, and each row's."""
        if not (times := self.decisions.times):
            return np.array(["all"]), np.zeros(len(self.decisions), np.intp)
        column = times.clock.as_array(times.values)[:, None]
        return read_periods(column, 0, None, _MOST_PERIODS)

    def sample(self, n_rows: int) -> tuple[Indices, str]:
        """Return at most so many rows, the same each time, and words for them."""
        n_all = len(self.decisions)
        rows = np.sort(np.random.RandomState(0).permutation(n_all)[:n_rows])
        return (
            rows,
            "all rows" if n_all <= n_rows else f"{n_rows:,} rows drawn at random",
        )

    def amount(self, value: float, show: Any = format_total) -> str:
        """Show a cost in a table: with a currency's symbol, but with no longer unit."""
        return "-" * bool(value < 0) + self.unit * self._is_symbol + show(abs(value))

    def spelled(self, value: float) -> str:
        """Show a cost in a sentence, with its unit."""
        return f"{self.amount(value)} {self.unit * (not self._is_symbol)}".strip()

    @property
    def _is_symbol(self) -> bool:
        return 0 < len(self.unit) <= 3 and unicodedata.category(self.unit[-1]) == "Sc"


def open_case(
    source: Source, X: Data, by: Data, groups: Data, baseline: Data, **words: Any
) -> Case:
    """Price the decisions. ``by``, ``groups`` and ``baseline`` cover the rows given."""
    decisions, rows, n_given = source.decisions, source.positions, source.n_given
    if not decisions.known_weights.any():
        raise ValueError("A report needs rows with labels; got none. See monitor.")
    segments = None
    units: tuple[Indices | None, str] = None, "rows"
    if by is not None:
        if (decisions.weights != 1).any():
            raise ValueError(
                "The intervals by segment need whole rows, and this backtest had "
                "sample_weight. Leave by as None."
            )
        names, places = read_segments(by, X, n_given, MAX_SEGMENTS)
        present, places = np.unique(places[rows][decisions.true >= 0], False, True)
        segments = names[present], places
    if groups is not None:
        units = read_groups(groups, X, n_given, "groups")[1][rows], "groups"
    elif source.is_log and decisions.times:
        units = resampled_units(decisions.times)

    rule, label = decisions.rule, words["pos_label"]
    label = decisions.pos_label if label is None else label
    named = _renamed(rule, label, words["class_names"])
    baseline = (
        source.baseline if baseline is None else take_baseline(baseline, rows, n_given)
    )
    if np.isscalar(baseline):
        baseline = named.actions.item(find_action(baseline, rule.actions, "baseline"))
    elif baseline is not None:
        baseline = named.actions[read_actions(baseline, rule, len(rows), "baseline")]
    decisions = replace(decisions, rule=named)
    account, unit = decisions.account(baseline), str(words["unit"] or "").strip()
    found = account, account.report(), segments, units, unit, [*source.notes]
    return Case(source, decisions, *found)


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
        capacity={of_actions.get(a, a): share for a, share in rule.capacity.items()},
    )
