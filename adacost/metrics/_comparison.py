"""How sure it is that one rule saves more than another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy.special import stdtrit
from sklearn.utils import check_random_state

from adacost._evaluation.cost_report import share_fault
from adacost._evaluation.decisions import Account, Decisions
from adacost._utils import warn
from adacost._utils.formatting import Tabular, format_amount
from adacost._utils.typing import CostSpec, Data, Floats, Indices, Label
from adacost._utils.validation import check_number
from adacost.metrics._decisions import read_decisions
from adacost.metrics._groups import read_groups

Intervals: TypeAlias = dict[Label, tuple[float, float]]

_RESAMPLES = 2000
# Units are assigned at random to at most this many blocks, which are resampled whole.
# The blocks are independent as the units are, and their number bounds the time.
_BLOCKS = 500
_FEW = 5
# The field of each figure, and that of its interval.
_FIGURES = {
    "savings": "interval",
    "difference": "difference_interval",
    "money_difference": "money_difference_interval",
    "money_saved": "money_saved_interval",
}


@dataclass(frozen=True, eq=False, repr=False)
class SavingsComparison(Tabular):
    """What :func:`compare_savings` returns. Print it for a table.

    Each dict is keyed by the rules' names. The savings and their differences are NaN
    where gains among the costs make a share meaningless; the money always holds.

    Attributes
    ----------
    savings : dict of float
        The share of the baseline's cost that each rule saves.
    difference : dict of float
        Each rule's savings less the first rule's.
    money_saved : dict of float
        The baseline's total cost less each rule's.
    money_difference : dict of float
        The first rule's total cost less each rule's.
    interval, difference_interval : dict of (float, float)
        The confidence intervals of the savings and of their paired differences.
    money_saved_interval, money_difference_interval : dict of (float, float)
        Those of the money, for as many rows as these.
    confidence : float
        The intervals' level.
    caveat : str or None
        Why the intervals cannot be trusted, if they cannot.
    baseline : str
        The rule that savings are measured against, in words.

    Examples
    --------
    >>> from adacost.metrics import compare_savings
    >>> y = [0, 0, 0, 1] * 50
    >>> rules = {"nobody": [0] * 200, "most": [0, 0, 1, 1] * 25 + [0, 0, 0, 1] * 25}
    >>> compare_savings(y, rules, [[0, 1], [2, 0]]).difference
    {'nobody': 0.0, 'most': 0.75}
    """

    savings: dict[Label, float]
    interval: Intervals
    difference: dict[Label, float]
    difference_interval: Intervals
    money_difference: dict[Label, float]
    money_difference_interval: Intervals
    confidence: float
    caveat: str | None
    money_saved: dict[Label, float] = field(default_factory=dict)
    money_saved_interval: Intervals = field(default_factory=dict)
    baseline: str = "baseline"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Through __init__, which fills the fields that an older pickle lacks.
        SavingsComparison.__init__(self, **state)

    def _blocks(self) -> list[Any]:
        level = f"{100 * self.confidence:g}% interval"
        first, *others = self.savings
        formats: dict[str, Any]
        formats = {"savings": "{:.1%}".format, "difference": "{:+.1%}".format}
        if math.isnan(self.savings[first]):
            formats = dict.fromkeys(["money_saved", "money_difference"], format_amount)
        table = [["rule"], *([name] for name in self.savings)]
        for figure, show in list(formats.items())[: 2 if others else 1]:
            values, intervals = getattr(self, figure), getattr(self, _FIGURES[figure])
            is_paired = figure.endswith("difference")
            table[0] += ["difference" if is_paired else figure.replace("_", " "), level]
            for line, name in zip(table[1:], self.savings, strict=True):
                if name not in values or (is_paired and name == first):
                    line += ["-", "-"]
                else:
                    low, high = map(show, intervals[name])
                    line += [show(values[name]), f"{low} to {high}"]
        notes = [f"Compared with: {self.baseline}", *filter(None, [self.caveat])]
        return [table, *notes]


def compare_savings(
    y_true: Data,
    predictions: Mapping[Label, Data],
    cost_matrix: CostSpec = None,
    *,
    X: Data = None,
    sample_cost: Data = None,
    labels: Data = None,
    sample_weight: Data = None,
    baseline: Data = None,
    groups: Data = None,
    confidence: float = 0.95,
    random_state: Any = None,
) -> SavingsComparison:
    """Give each rule's savings an interval, and its paired difference from the first.

    The intervals come from a symmetric studentized bootstrap, which keeps its level
    under a rare class and skewed amounts. They cover the sampling of the test rows,
    not that of training, nor drift. Where five rows or groups carry most of a cost or
    a difference, no method can tell how rare such rows are, and it warns.

    Parameters
    ----------
    y_true, cost_matrix, X, sample_cost, labels, baseline
        As for :func:`cost_report`, on held-out rows.
    predictions : dict of array-like of shape (n_samples,)
        Each rule's predictions or actions, by its name.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each one stands for. A row is one observation whatever its
        weight, as in a sample, so larger weights do not narrow the intervals.
    groups : str or array-like of shape (n_samples,), default=None
        Rows that are not independent, such as one customer's, are resampled together.
        Text names the column of X that holds the groups.
    confidence : float, default=0.95
        The intervals' level, from 0.5 to 0.995.
    random_state : int, RandomState instance or None, default=None
        Seeds the resampling.

    Returns
    -------
    SavingsComparison
        The savings and the differences, with their intervals.

    Examples
    --------
    >>> import numpy as np
    >>> from adacost.metrics import compare_savings
    >>> random = np.random.RandomState(0)
    >>> y = random.rand(5000) < 0.1
    >>> old, new = (y ^ (random.rand(5000) < noise) for noise in (0.1, 0.05))
    >>> result = compare_savings(y, {"old": old, "new": new}, [[0, 1], [5, 0]])
    >>> low, high = result.difference_interval["new"]
    >>> low > 0
    True
    """
    check_number("confidence", confidence, 0.5, 0.995)
    if not (isinstance(predictions, Mapping) and predictions):
        raise ValueError(
            f"predictions must be a dict of each rule's decisions by name, as in "
            f"{{'old': y_old, 'new': y_new}}; got {predictions!r:.60}."
        )
    named = {f"predictions[{name!r}]": taken for name, taken in predictions.items()}
    pricing = cost_matrix, X, sample_cost, labels, sample_weight, baseline
    decisions, taken = read_decisions(y_true, named, *pricing, groups=groups)
    taken.pop("baseline", None)
    group, unit = None, "rows"
    if groups is not None:
        group, unit = read_groups(groups, X, len(decisions), "groups")[1], "groups"
    rules = dict(zip(predictions, taken.values(), strict=True))
    account = decisions.account(baseline)
    result = compare_rules(
        decisions, rules, account, group, unit, confidence, random_state
    )
    if result.caveat:
        warn.of_fit(result.caveat)
    return result


def compare_rules(
    decisions: Decisions,
    predictions: dict[Label, Indices],
    account: Account,
    group: Indices | None = None,
    unit: str = "rows",
    confidence: float = 0.95,
    random_state: Any = 0,
) -> SavingsComparison:
    """Do the work of :func:`compare_savings`; ``unit`` says what a ``group`` is."""
    rules = [account.baseline_taken, *predictions.values()]
    units = np.array(
        [decisions.known_weights, *map(decisions.paid, rules), *decisions.options.T]
    )
    if group is not None:
        units = np.array([np.bincount(group, amounts) for amounts in units])
    (weights, baseline), paid, constants = np.split(
        units[:, units[0] > 0], [2, len(rules) + 1]
    )

    # Each figure is a ratio of two sums over the units.
    saved, gained = baseline - paid, paid[0] - paid
    has_shares = not any(share_fault(baseline.sum(), costs) for costs in paid)
    shares = np.broadcast_to(baseline if has_shares else np.nan, paid.shape)
    per_row = np.broadcast_to(weights / weights.sum(), paid.shape)
    figures = ratio_intervals(
        np.vstack([saved, gained, gained, saved]),
        np.vstack([shares, shares, per_row, per_row]),
        confidence,
        check_random_state(random_state),
    )
    fields: dict[str, Any] = {}
    for name, part in zip(_FIGURES, np.split(figures, 4), strict=True):
        by_rule = list(zip(predictions, part.tolist(), strict=True))
        fields[name] = {rule: value for rule, (value, _, _) in by_rule}
        fields[_FIGURES[name]] = {rule: tuple(ends) for rule, (_, *ends) in by_rule}
    fields["caveat"] = _caveat(list(predictions), paid, [baseline, *constants], unit)
    fields["baseline"] = account.report().baseline_name
    return SavingsComparison(**fields, confidence=confidence)


def _caveat(
    names: list[Label], paid: Floats, baselines: list[Floats], unit: str
) -> str | None:
    # A few rows can also decide which constant action is the cheapest.
    amounts = [("a baseline's cost", costs) for costs in baselines if costs.any()]
    for name, costs in zip(names, paid, strict=True):
        amounts.append((f"the cost of {name!r}", costs))
        if (gap := costs - paid[0]).any():
            amounts.append((f"the gap between {names[0]!r} and {name!r}", gap))
    for subject, values in amounts:
        if few_carry_most(values):
            return (
                f"The intervals cannot be trusted: five {unit} or fewer carry most of "
                f"{subject}. Compare on more {unit}."
            )
    return None


def ratio_intervals(
    numerators: Floats,
    divisors: Floats,
    confidence: float,
    random: np.random.RandomState,
) -> Floats:
    """Return ``(estimate, low, high)`` for the ratio of each pair of rows' sums.

    The columns are independent units. The interval is the symmetric one of Hall (1988):
    the standard error times a quantile of the resamples' absolute t statistics.
    """
    rng = np.random.default_rng(random.randint(2**31 - 1))
    estimates = numerators.sum(axis=1) / divisors.sum(axis=1)
    n_blocks = min(numerators.shape[1], _BLOCKS)
    block = rng.permutation(numerators.shape[1]) % n_blocks
    residuals, divisors = (
        np.array([np.bincount(block, line) for line in lines])
        for lines in (numerators - estimates[:, None] * divisors, divisors)
    )
    draws = rng.integers(n_blocks, size=(_RESAMPLES, n_blocks))
    draws += n_blocks * np.arange(_RESAMPLES)[:, None]
    counts = np.bincount(draws.ravel(), minlength=draws.size).astype(np.float64)
    counts = counts.reshape(draws.shape).T

    # A resample's error is shift / divisor, and its standard error spread / divisor.
    shift, divisor = residuals @ counts, divisors @ counts
    error = np.divide(shift, divisor, out=np.zeros_like(shift), where=divisor != 0)
    squared_spread = (
        residuals**2 @ counts
        - 2 * error * ((residuals * divisors) @ counts)
        + error**2 * (divisors**2 @ counts)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(shift == 0, 0, abs(shift) / np.sqrt(squared_spread.clip(0)))
        quantile = np.quantile(t, confidence, axis=1, method="higher")
        spread = np.linalg.norm(residuals, axis=1)
        # The bootstrap understates heavy tails, as it never draws beyond the sample.
        # So Student's t is a floor, with Satterthwaite's degrees of freedom.
        freedom = 1 / ((residuals / spread[:, None]) ** 4).sum(axis=1)
        quantile = np.maximum(quantile, stdtrit(freedom, (1 + confidence) / 2))
        margin = quantile * spread / divisors.sum(axis=1)
    margin[spread == 0] = 0
    if n_blocks == 1:
        margin[:] = np.inf
    return np.column_stack([estimates, estimates - margin, estimates + margin])


def few_carry_most(amounts: Floats) -> bool:
    """Tell whether five units hold half of all the amounts, or there are none."""
    sizes = np.abs(amounts)
    few = min(_FEW, len(sizes))
    return bool(np.partition(sizes, -few)[-few:].sum() >= sizes.sum() / 2)
