"""What a set of decisions has used of some limits."""

from dataclasses import replace

import numpy as np

from adacost._decision.limits import Usage
from adacost._utils.typing import Array, Floats, Indices, Label
from adacost.metrics._groups import rows_by_group
from adacost.metrics._report import CostReport


def feasible_shares(
    usages: dict[str, Usage], actions: Array, weights: Floats
) -> dict[Label, float]:
    """Return about what share of these rows the limits leave each action."""
    shares = [
        each.largest_shares(weights, len(np.unique(each.periods)))
        for each in usages.values()
    ]
    least = np.min([np.ones(len(actions)), *shares], axis=0)
    return dict(zip(actions.tolist(), least.tolist(), strict=True))


def with_limit_use(
    report: CostReport,
    usages: dict[str, Usage],
    taken: Indices,
    weights: Floats,
    segment: Indices | None,
) -> CostReport:
    """Add each limit's use to a report, and to its segments."""
    charged = {name: each.charged(taken) * weights for name, each in usages.items()}

    def with_use(part: CostReport, rows: Indices) -> CostReport:
        return replace(
            part,
            limits={n: each.summary(charged[n], rows) for n, each in usages.items()},
        )

    groups = [] if segment is None else rows_by_group(segment)
    groups = [rows for rows in groups if weights[rows].any()]
    parts = zip(report.segments.items(), groups, strict=True)
    segments = {name: with_use(part, rows) for (name, part), rows in parts}
    return replace(with_use(report, np.arange(len(taken))), segments=segments)
