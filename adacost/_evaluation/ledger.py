"""The one account of what decisions cost, which every report prints."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from adacost._decision.actions import find_action
from adacost._evaluation.cost_report import CostReport
from adacost._input.labels import reported_label
from adacost._utils import warn
from adacost._utils.formatting import format_share
from adacost._utils.typing import Array, Floats, Label

# A baseline breaks a limit if chance would give its share less often than this.
_RISK = 0.001


class Baseline(NamedTuple):
    """The rule that savings are measured against."""

    label: Label  # its one action; None where it decides row by row
    costs: Floats  # by period
    counts: Floats  # by action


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

    def __add__(self, other: "Ledger") -> "Ledger":
        sums = "counts", "paid", "always", "always_extra"
        return replace(self, **{n: getattr(self, n) + getattr(other, n) for n in sums})

    def repriced(self, matrix: Floats) -> "Ledger":
        """Return the ledger of the same decisions under one cost matrix."""
        totals = self.counts.sum(axis=2)
        always, extra = totals @ matrix, totals @ (matrix - matrix[:, :1])
        paid = self.counts * matrix
        return replace(self, paid=paid, always=always, always_extra=extra)

    def baseline(
        self,
        given: "Ledger | Label",
        largest_shares: Mapping[Label, float] | None = None,
        *,
        keeps_limits: bool = False,
    ) -> Baseline:
        """Read another rule's ledger, an action, or None for the cheapest action.

        ``largest_shares`` are a model's limits. The cheapest action ``keeps_limits`` if
        asked to, and any baseline that breaks one draws a warning.
        """
        actions, limits = self.actions.tolist(), largest_shares or {}
        shares = np.array([limits.get(action, 1) for action in actions])
        allowed = np.lexsort([self.always_extra.sum(axis=0), shares < 1])[0]
        if isinstance(given, Ledger):
            found = Baseline(None, given.paid.sum((1, 2)), given.counts.sum((0, 1)))
        else:
            place = allowed if keeps_limits else self.always_extra.sum(axis=0).argmin()
            if given is not None:
                place = find_action(given, self.actions, "baseline")
            counts = self.counts.sum() * (np.arange(len(actions)) == place)
            found = Baseline(actions[place], self.always[:, place], counts)
        self._warn_if_over(found, shares, actions[allowed])
        return found

    def _warn_if_over(self, baseline: Baseline, shares: Floats, remedy: Label) -> None:
        total, actions = baseline.counts.sum(), self.actions.tolist()
        for action, count, share in zip(actions, baseline.counts, shares, strict=True):
            is_over = count > share * total and share < 1
            if is_over and (
                count == total or bdtrc(int(count), int(total), share) < _RISK
            ):
                name = self.report(baseline, None).baseline_name
                warn.of_costs(
                    f"The model may give {action!r} to {format_share(share)} of the "
                    f"rows, but is compared with {name}, which gives it to "
                    f"{format_share(count / total)}. Pass a baseline that could be "
                    f"run, such as baseline={remedy!r}."
                )

    def report(
        self, baseline: Baseline, pos_label: Label, periods: Array | None = None
    ) -> CostReport:
        """Return the totals and, given their names, the periods that have rows."""
        if len(self.classes) == 2:
            totals = self.counts.sum(axis=(0, 2))
            pos_label = reported_label(pos_label, self.classes, totals)

        def part(rows: slice) -> CostReport:
            sums = self.counts[rows].sum(axis=0), self.paid[rows].sum(axis=0)
            against = baseline.label, float(baseline.costs[rows].sum())
            return CostReport(self.classes, *sums, *against, self.actions, pos_label)

        if periods is not None and periods.dtype.kind == "M":
            # As Python objects, nanoseconds would be integers.
            periods = np.datetime_as_string(periods, unit="auto")
        names = enumerate([] if periods is None else periods.tolist())
        segments = {n: part(slice(p, p + 1)) for p, n in names if self.counts[p].any()}
        return replace(part(slice(None)), segments=segments)
