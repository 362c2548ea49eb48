"""The one way from a model and a table to decisions, and from those to a ledger."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc, logit

from adacost._decision.costs import costs_by_prediction, find_action
from adacost._decision.limits import LimitUse
from adacost._decision.rule import Rule, expected_costs, expected_regrets
from adacost._decision.sweep import ScoredRows
from adacost._evaluation.cost_report import CostReport
from adacost._fit.calibration import Calibrator
from adacost._input.labels import check_labels, find_places, reported_label
from adacost._input.rows import take_rows
from adacost._input.table import Table
from adacost._input.times import Times, read_time_column
from adacost._model.margins import EPSILON, calibrate, to_probabilities
from adacost._model.record import DecisionRecord, read_record
from adacost._model.wrapped import class_scores, readable_by, reads_tables
from adacost._pacing.pace import Pacing
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.formatting import format_share
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost._utils.validation import count_rows

# A baseline breaks a limit if chance would give its share less often than this.
_RISK = 0.001


@saved_as("decisions")
@dataclass(frozen=True, eq=False)
class Decisions:
    """What was decided on some rows, and what each action would have cost there."""

    rule: Rule
    taken: Indices  # positions among the rule's actions
    costs: Floats  # [class, action] or [row, class, action]
    scores: Floats | None = None  # [row, class], as the model gives them
    proba: Floats | None = None  # None unless the model has true probabilities
    times: Times | None = None
    limits: dict[str, LimitUse] = field(default_factory=dict)
    surcharges: Floats | None = None  # [row, action]: what a pacer's constraints added
    # For a default baseline, where these rows have other constraints than the rule.
    feasible_shares: Mapping[Label, float] | None = None
    # These two come from ``with_labels``. A label that is not known yet is -1.
    true: Indices = None  # type: ignore[assignment]
    weights: Floats = None  # type: ignore[assignment]
    hidden: Array | None = None  # in a served log: the action hid the row's label

    def __len__(self) -> int:
        return len(self.taken)

    @property
    def actions(self) -> Array:
        """Each row's action."""
        return self.rule.actions[self.taken]

    @property
    def row_costs(self) -> Floats:
        """The costs as ``[row, class, action]``, also if all rows share one matrix."""
        return np.broadcast_to(self.costs, (len(self), *self.costs.shape[-2:]))

    @cached_property
    def known_weights(self) -> Floats:
        """The weights, with 0 for the rows that wait for their label."""
        return self.weights * (self.true >= 0)

    @cached_property
    def options(self) -> Floats:
        """Each action's weighted cost on each row, under the row's true label."""
        by_action = costs_by_prediction(self.costs, np.maximum(self.true, 0))
        return by_action * self.known_weights[:, None]

    @property
    def pos_label(self) -> Label:
        """The class that reports call positive."""
        classes = self.rule.classes
        totals = np.bincount(np.maximum(self.true, 0), self.known_weights, len(classes))
        if self.proba is not None and (self.true < 0).any():
            totals = self.weights @ self.proba  # One class's labels arrive first.
        return reported_label(self.rule.pos_label, classes, totals)

    def with_labels(self, true: Indices, weights: Floats | None = None) -> Decisions:
        """Add each row's position among the classes, and its weight."""
        weights = np.ones(len(true)) if weights is None else weights
        return replace(self, true=true, weights=weights)

    def take(self, rows: Indices) -> Decisions:
        """Return some of the rows."""
        by_row = ["taken", "scores", "proba", "surcharges", "true", "weights", "hidden"]
        by_row += ["costs"] * (self.costs.ndim == 3)
        fields: dict[str, Any] = {
            name: own[rows]
            for name in by_row
            if (own := getattr(self, name)) is not None
        }
        times = self.times and Times(self.times.values[rows], self.times.clock)
        limits = {name: use.take(rows) for name, use in self.limits.items()}
        return replace(self, **fields, times=times, limits=limits)

    def paid(self, taken: Indices | None = None) -> Floats:
        """Return each row's weighted cost, or what other actions would have cost."""
        return self.options[
            np.arange(len(self)), self.taken if taken is None else taken
        ]

    def ledger(
        self, period: Indices | None = None, taken: Indices | None = None
    ) -> Ledger:
        """Add up the labelled rows by period, under their actions or under others."""
        classes, actions = self.rule.classes, self.rule.actions
        period = np.zeros_like(self.true) if period is None else period
        taken = self.taken if taken is None else taken
        shape = (period.max() + 1, len(classes), len(actions))
        cells = np.ravel_multi_index((period, np.maximum(self.true, 0), taken), shape)
        counts, paid = (
            np.bincount(cells, amounts, np.prod(shape)).reshape(shape)
            for amounts in (self.known_weights, self.paid(taken))
        )
        always, extra = (
            np.column_stack([np.bincount(period, column) for column in options.T])
            for options in (self.options, self.options - self.options[:, :1])
        )
        return Ledger(classes, actions, counts, paid, always, extra)

    def waiting_options(self, period: Indices | None = None) -> Floats:
        """Estimate each action's weighted cost on the rows that have no label.

        One class's labels often arrive first. So a period's waiting rows are of the
        classes that it still lacks, against the counts that the model expects. Rows
        whose outcome is hidden keep their probabilities.
        """
        period = np.zeros_like(self.true) if period is None else period
        if (proba := self.proba) is None:
            # Take the commonest decision for the commonest class.
            commonest = self.rule.actions[np.bincount(self.taken).argmax()]
            usual = (self.rule.classes == commonest) + 1e-9
            proba = np.tile(usual / usual.sum(), (len(self), 1))
        is_shown = True if self.hidden is None else ~self.hidden
        waiting, shown = self.weights - self.known_weights, self.weights * is_shown
        chances = np.array(proba)
        for code, own in enumerate(proba.T):
            expected = np.bincount(period, own * shown)
            lacking = expected - np.bincount(period, shown * (self.true == code))
            lacking *= lacking > 2 * np.sqrt(expected)  # Less may be chance.
            awaited = np.bincount(period, own * waiting * is_shown)
            scale = lacking / np.maximum(awaited, EPSILON) + EPSILON
            chances[:, code] *= np.where(is_shown, scale[period], 1)
        chances *= (waiting / chances.sum(axis=1))[:, None]
        return expected_costs(chances, self.costs)

    def account(self, baseline: Data, period: Indices | None = None) -> Account:
        """Price the decisions against a baseline.

        That is one action, one for each row, or None for the cheapest action that the
        rule's constraints allow on every row, counting those that wait for a label.
        """
        ledger, taken = self.ledger(period), None
        if not (baseline is None or np.isscalar(baseline)):
            taken = read_actions(baseline, self.rule, len(self), "baseline")
            baseline = self.ledger(period, taken)
        all_rows = ledger
        if baseline is None and (self.true < 0).any():
            waiting = self.waiting_options(period).sum(axis=0)
            extra = ledger.always_extra.sum(axis=0) + waiting - waiting[0]
            all_rows = replace(ledger, always_extra=extra[None])
        shares = self.feasible_shares or self.rule.feasible_shares
        against = all_rows.baseline(baseline, shares, keeps_limits=True)
        if taken is None:
            taken = np.full(len(self), self.rule.actions.tolist().index(against.label))
        return Account(ledger, against, taken, self.pos_label)


class Baseline(NamedTuple):
    """The rule that savings are measured against."""

    label: Label  # its one action; None where it decides row by row
    costs: Floats  # by period


@dataclass(frozen=True)
class Ledger:
    """Rows and money by period, class and action. The ledgers of parts add up."""

    classes: Array
    actions: Array
    counts: Floats  # [period, class, action]
    paid: Floats  # [period, class, action]
    # [period, action]: the cost if every row had taken that action, and the same less
    # that of the first action, which no large cost common to all actions rounds away.
    always: Floats
    always_extra: Floats

    def __add__(self, other: Ledger) -> Ledger:
        sums = "counts", "paid", "always", "always_extra"
        return replace(self, **{n: getattr(self, n) + getattr(other, n) for n in sums})

    def repriced(self, matrix: Floats) -> Ledger:
        """Return the ledger of the same decisions under one cost matrix."""
        totals = self.counts.sum(axis=2)
        always, extra = totals @ matrix, totals @ (matrix - matrix[:, :1])
        paid = self.counts * matrix
        return replace(self, paid=paid, always=always, always_extra=extra)

    def baseline(
        self,
        given: Ledger | Label,
        largest_shares: Mapping[Label, float],
        *,
        keeps_limits: bool = False,
    ) -> Baseline:
        """Read another rule's ledger, an action, or None for the cheapest action.

        ``largest_shares`` are a model's limits. The cheapest action ``keeps_limits`` if
        asked to, and any baseline that breaks one draws a warning.
        """
        actions, total = self.actions.tolist(), self.counts.sum()
        shares = np.array([largest_shares.get(action, 1) for action in actions])
        allowed = np.lexsort([self.always_extra.sum(axis=0), shares < 1])[0]
        if isinstance(given, Ledger):
            found, counts = (
                Baseline(None, given.paid.sum((1, 2))),
                given.counts.sum((0, 1)),
            )
        else:
            place = allowed if keeps_limits else self.always_extra.sum(axis=0).argmin()
            if given is not None:
                place = find_action(given, self.actions, "baseline")
            found = Baseline(actions[place], self.always[:, place])
            counts = total * (np.arange(len(actions)) == place)
        for action, count, share in zip(actions, counts, shares, strict=True):
            if (
                share < 1
                and count > share * total
                and (
                    count == counts.sum()
                    or bdtrc(int(count), int(total), share) < _RISK
                )
            ):
                warn.of_costs(
                    f"The model may give {action!r} to {format_share(share)} of the "
                    f"rows, but is compared with {self.report(found).baseline_name}, "
                    f"which gives it to {format_share(count / total)}. Pass a baseline "
                    f"that could be run, such as baseline={actions[allowed]!r}."
                )
        return found

    def report(
        self, baseline: Baseline, pos_label: Label = None, periods: Array | None = None
    ) -> CostReport:
        """Return the totals and, given their names, the periods that have rows."""
        totals, is_binary = self.counts.sum(axis=(0, 2)), len(self.classes) == 2
        pos_label = (
            reported_label(pos_label, self.classes, totals) if is_binary else None
        )

        def part(rows: slice) -> CostReport:
            sums = self.counts[rows].sum(axis=0), self.paid[rows].sum(axis=0)
            against = baseline.label, float(baseline.costs[rows].sum())
            return CostReport(self.classes, *sums, *against, self.actions, pos_label)

        if periods is not None and periods.dtype.kind == "M":
            # As Python objects, nanoseconds would be integers.
            periods = np.datetime_as_string(periods, unit="auto")
        segments: dict[Label, CostReport] = {}
        for place, name in enumerate([] if periods is None else periods.tolist()):
            if self.counts[place].any():  # An hour repeats when the clocks go back.
                name = f"{name} again" if name in segments else name
                segments[name] = part(slice(place, place + 1))
        return replace(part(slice(None)), segments=segments)


class Account(NamedTuple):
    """The money of some decisions, and of the baseline that they are measured by."""

    ledger: Ledger
    baseline: Baseline
    baseline_taken: Indices
    pos_label: Label

    def report(self, periods: Array | None = None) -> CostReport:
        """Return the totals and, given their names, the periods that have rows."""
        return self.ledger.report(self.baseline, self.pos_label, periods)


def decide(
    record: DecisionRecord,
    table: Table,
    sample_cost: Data = None,
    *,
    pacing: Pacing | None = None,
    avoided: Array | None = None,
    actions: Data = None,
) -> Decisions:
    """Score each row once, and decide it. ``table`` is X as the model receives it.

    With ``pacing``, a policy's limits are kept row by row, and otherwise on average.
    It takes an ``avoided[row, action]`` only if no other action has room.
    Given ``actions`` count in place of the model's own.
    """
    rule, times = record.rule, None
    if record.score is None:
        return _decide_by_predict(record, table)
    scores, taken = record.score(table)
    costs, proba = rule.costs(table, sample_cost), None
    if record.is_least_cost:
        proba = scores
    elif record.cut_off:
        proba = _tuner_proba(record, record.cut_off.held_out, scores, table)
    if record.time is not None:
        times = read_time_column(table, record.time, record.clock)

    if pacing and pacing.limits and times:
        regrets = expected_regrets(scores, costs)
        if avoided is not None:
            regrets = regrets + avoided * (1e9 * (1 + np.abs(costs).max()))
        taken, limits, added = pacing.charge(regrets, table, times)
        return Decisions(rule, taken, costs, scores, proba, times, limits, added)
    if actions is not None:
        taken = read_actions(actions, rule, len(table), "actions")
    elif not reads_tables(record.model):  # A user's subclass may override predict.
        own = record._replace(steps=()).predict(record.model, table, sample_cost)
        taken = read_actions(own, rule, len(table), "predict")
    elif taken is None:
        taken = rule.choose(scores, costs, table).astype(np.intp)
    limits = {
        name: usage.use(taken, rule.limits[name].price)
        for name, usage in record.usages(table).items()
    }
    return Decisions(rule, taken, costs, scores, proba, times, limits)


def join(parts: Sequence[Decisions], rule: Rule, costs: Floats, name: str) -> Decisions:
    """Put several models' decisions end to end, under one rule and its costs."""

    def by_class(kind: str) -> Floats | None:
        blocks = []
        for part in parts:
            if (own := getattr(part, kind)) is None:
                return None
            blocks.append(np.zeros((len(part), len(rule.classes))))
            blocks[-1][:, find_places(part.rule.classes, rule.classes, name)] = own
        return np.concatenate(blocks)

    actions = np.concatenate([part.actions for part in parts])
    limits = {}
    for limit, first in parts[0].limits.items():
        arrays = zip(*(part.limits[limit][1:] for part in parts), strict=True)
        limits[limit] = LimitUse(first.amount, *map(np.concatenate, arrays))
    taken = find_places(actions, rule.actions, name, find_action)
    return Decisions(
        rule, taken, costs, by_class("scores"), by_class("proba"), None, limits
    )


def read_actions(given: Data, rule: Rule, n_rows: int, name: str) -> Indices:
    """Return the position of each row's action among the rule's."""
    if len(actions := check_labels(given, name)) != n_rows:
        raise ValueError(
            f"{name} must hold one action for each of the {n_rows:,} rows; got "
            f"{len(actions):,}."
        )
    return find_places(actions, rule.actions, name, find_action)


def take_baseline(baseline: Data, rows: Indices, n_rows: int) -> Data:
    """Take some rows of a baseline that has an action for each row of X."""
    if baseline is None or np.isscalar(baseline):
        return baseline
    if count_rows(baseline) != n_rows:
        raise ValueError(
            f"baseline must be one action, or one for each of the {n_rows:,} rows of "
            f"X; got {count_rows(baseline):,}."
        )
    return check_labels(take_rows(baseline, rows), "baseline")


def _decide_by_predict(record: DecisionRecord, table: Table) -> Decisions:
    """Ask another library's model, whose decisions have no costs of their own."""
    model, rule, scores = record.model, record.rule, None
    predicted = np.asarray(model.predict(readable_by(model, table)))
    actions, taken = np.unique(predicted, return_inverse=True)
    if hasattr(model, "predict_proba"):
        scores = class_scores(model, table, "predict_proba", rule.classes)
    costs = np.full((len(rule.classes), len(actions)), np.nan)
    return Decisions(rule._replace(actions=actions), taken, costs, scores)


def _tuner_proba(
    record: DecisionRecord, known: ScoredRows, scores: Floats, table: Table
) -> Floats:
    """Return true probabilities; a tuner's scores need only rank the rows."""
    model, classes = record.model.estimator_, record.classes
    is_proba = record.model.response_method_ == "predict_proba"
    if read_record(model).is_least_cost:
        return (
            scores if is_proba else class_scores(model, table, "predict_proba", classes)
        )
    positive = classes.tolist().index(record.rule.pos_label)
    old, new = known.scores, scores[:, positive]
    if is_proba:
        # A random forest can score 0 or 1, whose logit is infinite. Clip those to half
        # the distance of the nearest other score.
        steps = np.minimum(old, 1 - old)
        least = max(steps[steps > 0].min(initial=0.5) / 2, EPSILON)
        old, new = (logit(scores.clip(least, 1 - least)) for scores in (old, new))
    calibrator = Calibrator(known.is_positive.astype(np.intp), known.weights, 2)
    margins = calibrate(new[None], calibrator.fit(old[None]).calibration)
    return to_probabilities(margins if positive else -margins)
