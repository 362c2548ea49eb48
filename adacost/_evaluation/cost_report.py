"""The record of what decisions cost, and how it prints."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adacost._utils.formatting import (
    Tabular,
    format_amount,
    format_period,
    format_share,
)
from adacost._utils.typing import Array, Floats, Label
from adacost._utils.validation import import_extra


@dataclass(frozen=True, eq=False, repr=False)
class CostReport(Tabular):
    """Where the money went, as :func:`cost_report` returns it. Print it for a table.

    Attributes
    ----------
    labels : ndarray of shape (n_classes,)
        The classes, in the order of the matrices.
    counts : ndarray of shape (n_classes, n_actions)
        The weighted confusion matrix, indexed ``[true, predicted]``.
    costs : ndarray of shape (n_classes, n_actions)
        The summed cost of the rows in each cell.
    baseline_label : int, float, bool, str or None
        The baseline's constant prediction; None where it decides row by row.
    baseline_cost : float
        The baseline's total cost.
    actions : ndarray of shape (n_actions,)
        What can be predicted: the actions that the costs name, or else the classes.
    pos_label : int, float, bool, str or None
        Of two classes, the one that ``BinaryCosts`` name, or else the greater number or
        the rarer text.
    segments : dict
        A report for each value of ``by``, all against the same baseline rule.
    limits : dict of dict
        For each limit: its ``amount``, the number of ``periods`` with rows, the total
        ``used``, the ``peak`` use in one period, and the count of ``periods_over``.

    Examples
    --------
    >>> from adacost.metrics import cost_report
    >>> report = cost_report([0, 0, 1, 1], [0, 1, 1, 0], [[0, 1], [5, 0]])
    >>> report.total_cost, report.baseline_cost, report.money_saved, report.savings
    (6.0, 2.0, -4.0, -2.0)
    """

    labels: Array
    counts: Floats
    costs: Floats
    baseline_label: Label
    baseline_cost: float
    actions: Array
    pos_label: Label = None
    segments: dict[Label, CostReport] = field(default_factory=dict)
    limits: dict[str, dict[str, float]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Through __init__, which fills the fields that an older pickle lacks.
        CostReport.__init__(self, **{"actions": state["labels"]} | state)

    @property
    def baseline_name(self) -> str:
        """The rule that savings are measured against, in words."""
        if self.baseline_label is None:
            return "baseline"
        verb = "predicting " if predicts_classes(self) else ""
        return f"always {verb}{self.baseline_label!r}"

    @property
    def total_cost(self) -> float:
        """The cost of all predictions."""
        return float(self.costs.sum())

    @property
    def mean_cost(self) -> float:
        """The cost per row, as :func:`cost_loss` gives it."""
        return self.total_cost / float(self.counts.sum())

    @property
    def money_saved(self) -> float:
        """The baseline's cost less the total cost. It holds with gains too."""
        return self.baseline_cost - self.total_cost

    @property
    def savings(self) -> float:
        """The share of the baseline's cost saved; NaN if that is not positive."""
        if self.baseline_cost <= 0:
            return math.nan
        return 1 - self.total_cost / self.baseline_cost

    @property
    def action_shares(self) -> dict[Label, float]:
        """The share of the rows that each action takes."""
        return self._by_action(self.counts.sum(axis=0), self.counts.sum())

    @property
    def precision(self) -> dict[Label, float]:
        """For each action, the share of its rows that have the class it aims at.

        A predicted class aims at itself, and any other action at ``pos_label``. With
        such actions and over two classes the dict is empty. An unused action has NaN.
        """
        if (aims := self._aims()) is None:
            return {}
        return self._by_action(self.counts[aims].diagonal(), self.counts.sum(axis=0))

    @property
    def recall(self) -> dict[Label, float]:
        """For each action, the share that it takes of the class it aims at."""
        if (aims := self._aims()) is None:
            return {}
        aimed_at = self.counts[aims]
        return self._by_action(aimed_at.diagonal(), aimed_at.sum(axis=1))

    def _aims(self) -> list[int] | None:
        labels = self.labels.tolist()
        if predicts_classes(self):
            return [labels.index(action) for action in self.actions.tolist()]
        if self.pos_label is None:
            return None
        return [labels.index(self.pos_label)] * len(self.actions)

    def _by_action(self, parts: Floats, wholes: Any) -> dict[Label, float]:
        with np.errstate(invalid="ignore"):
            shares = parts / wholes
        return dict(zip(self.actions.tolist(), shares.tolist(), strict=True))

    def to_frame(self) -> Any:
        """Return the figures as a pandas frame, with a row for each segment.

        Returns
        -------
        pandas.DataFrame
            Its columns are ``rows``, ``total_cost``, ``baseline_cost``,
            ``money_saved``, ``savings`` (NaN where gains make it meaningless), and
            ``share_``, ``precision_`` and ``recall_`` before each action, and ``used_``
            before each limit. Without ``by``, its one row is ``"all"``.
        """
        reports = self.segments or {"all": self}
        figures = [report._figures() for report in reports.values()]
        return import_extra("pandas", "to_frame").DataFrame(figures, list(reports))

    def _figures(self) -> dict[str, float]:
        rates = {
            "share": self.action_shares,
            "precision": self.precision,
            "recall": self.recall,
        }
        return (
            {
                "rows": float(self.counts.sum()),
                "total_cost": self.total_cost,
                "baseline_cost": self.baseline_cost,
                "money_saved": self.money_saved,
                "savings": math.nan if savings_fault(self) else self.savings,
            }
            | {f"{n}_{a}": rate for n in rates for a, rate in rates[n].items()}
            | {f"used_{name}": own["used"] for name, own in self.limits.items()}
        )

    def _blocks(self) -> list[Any]:
        fault = savings_fault(self)
        savings = f"undefined, as {fault}" if fault else f"{self.savings:.1%}"
        limits = [["limit", "amount", "periods", "used", "peak", "periods over"]]
        limits += [[n, *map(format_amount, v.values())] for n, v in self.limits.items()]
        segments = [["by", "rows", "cost", "baseline", "saved", "savings"]]
        for name, report in self.segments.items():
            *amounts, share = list(report._figures().values())[:5]
            name = format_period(name) if isinstance(name, tuple) else name
            segments.append([name, *map(format_amount, amounts), format_share(share)])
        return [
            self._cells(),
            *self._action_lines(),
            f"total cost: {format_amount(self.total_cost)}",
            f"{self.baseline_name}: {format_amount(self.baseline_cost)}",
            f"money saved: {format_amount(self.money_saved)}",
            f"savings: {savings}",
            *(table for table in (limits, segments) if len(table) > 1),
        ]

    def _cells(self) -> list[Any]:
        heading = "predicted" if predicts_classes(self) else "action"
        table = [["true", heading, "rows", "cost"]]
        for true, action in np.ndindex(self.counts.shape):
            amounts = self.counts.item(true, action), self.costs.item(true, action)
            names = [self.labels.item(true), self.actions.item(action)]
            table.append([*names, *map(format_amount, amounts)])
        return table

    def _action_lines(self) -> list[str]:
        shares, precision, recall = self.action_shares, self.precision, self.recall
        if predicts_classes(self) and self.pos_label is not None:
            shares = {self.pos_label: shares[self.pos_label]}
        lines = []
        for action, share in shares.items():
            verb = "predicted " if predicts_classes(self) else ""
            line = f"{verb}{action!r}: {format_share(share)} of the rows"
            if precision:
                line += f", precision {format_share(precision[action])}"
                line += f", recall {format_share(recall[action])}"
            lines.append(line)
        return lines


def predicts_classes(report: CostReport) -> bool:
    """Tell whether a report's actions are its classes."""
    return set(report.actions.tolist()) == set(report.labels.tolist())


def savings_fault(report: CostReport) -> str | None:
    """Say why the savings mean nothing as a share, or return None if they do."""
    return share_fault(report.baseline_cost, report.costs)


def share_fault(baseline_cost: float, costs: Floats) -> str | None:
    """Do as :func:`savings_fault`, for a rule's costs by cell or by row."""
    if baseline_cost <= 0:
        return "the baseline's cost is not positive"
    # Gains can cancel the baseline's losses, and leave a tiny number to divide by.
    if costs.sum() < 0 or -costs[costs < 0].sum() > baseline_cost:
        return "the costs include large gains"
    return None
