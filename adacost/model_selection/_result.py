"""Counting the money of a backtest's decisions, and printing it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adacost._decision.cells import cell_as_text, reads_x
from adacost._decision.costs import ActionCosts, depends_on_x, mean_costs, stated_cell
from adacost._decision.rule import Rule
from adacost._evaluation.cost_report import share_fault
from adacost._evaluation.decisions import Decisions
from adacost._input.dates import SECONDS_PER_DAY
from adacost._input.times import Times
from adacost._saving.records import SavedAsBuiltins, saved_as
from adacost._utils.formatting import (
    Tabular,
    blocks_of,
    format_period,
    format_share,
    format_total,
)
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost._utils.validation import import_extra
from adacost.metrics import CostReport, SavingsComparison
from adacost.metrics._comparison import compare_rules

_HEADINGS = {
    "rows": "rows",
    "waiting": "waiting",
    "positives": "positives",
    "expected_positives": "expected",
    "total_cost": "cost",
    "baseline_cost": "baseline",
    "money_saved": "saved",
    "savings": "savings",
}

# From this many tested days on, intervals resample whole days, as rows share luck.
_ENOUGH_DAYS = 20


@saved_as("backtest decisions")
class Decided(NamedTuple):
    """What a report needs of a backtest. It holds no function, so that it pickles."""

    by_name: dict[Label, Decisions]
    period: Indices  # of each tested row
    baseline: Data  # one action, or one for each tested row
    n_rows: int  # in the log


@dataclass(frozen=True, eq=False, repr=False)
class BacktestResult(Tabular, SavedAsBuiltins):
    """The decisions and the money of a :func:`backtest`. Print it for a table.

    For a dict of candidates, ``rows``, ``predictions``, ``probabilities`` and
    ``models`` are dicts by name. ``figures`` and ``reports`` always are, and call a
    single candidate ``"model"``.

    Attributes
    ----------
    periods : ndarray of shape (n_periods,)
        When each period begins, on the clock of the time column.
    rows : ndarray of shape (n_tested,)
        The positions in X of the tested rows, in ascending order.
    predictions : ndarray of shape (n_tested,)
        Their decisions.
    probabilities : ndarray of shape (n_tested, n_classes) or None
        Their probabilities; None for a model without ``predict_proba``.
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    pos_label : int, float, bool or str
        The class whose rows count as positives: the stated one, or else the greatest
        number or the rarest text.
    figures : dict of dict of ndarray of shape (n_periods,)
        The columns of :meth:`to_frame`.
    reports : dict of CostReport
        Each candidate's money by class and action, with a segment for each period.
    comparison : SavingsComparison or None
        The savings with 95% intervals; None if no tested row has a label. They resample
        whole days if 20 or more were tested, and otherwise rows.
    warnings : list of str
        This package's warnings on the way, each once.
    models : list of estimators or None
        With ``keep_models``, one for each fit.
    decided : object
        The decisions with their costs, for :func:`~adacost.report.model_report`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.dummy import DummyClassifier
    >>> from adacost.model_selection import backtest
    >>> X, y = np.arange(8)[:, None], [0, 0, 0, 1, 0, 1, 0, None]
    >>> result = backtest(DummyClassifier(), X, y, time=0, period=2, start=4)
    >>> result.to_frame()[["rows", "waiting", "total_cost"]]
            rows  waiting  total_cost
    period
    4.0      2.0      0.0         1.0
    6.0      2.0      1.0         0.0
    """

    periods: Array
    rows: Any
    predictions: Any
    probabilities: Any
    classes: Array
    pos_label: Label
    figures: dict[Label, dict[str, Floats]]
    reports: dict[Label, CostReport]
    comparison: SavingsComparison | None
    warnings: list[str]
    models: Any = None
    decided: Decided | None = None

    def to_frame(self) -> Any:
        """Return the figures as a pandas frame, by any candidate and by period.

        Returns
        -------
        pandas.DataFrame
            ``rows`` and those of them ``waiting`` for a label; of the others, the
            ``positives`` and ``expected_positives``, ``total_cost``, ``baseline_cost``,
            ``money_saved`` and ``savings``; ``count_`` before each action; and
            ``used_`` before each of a policy's limits.
        """
        pandas = import_extra("pandas", "to_frame")
        index = pandas.Index(self.periods, name="period")
        frames = {n: pandas.DataFrame(own, index) for n, own in self.figures.items()}
        if not isinstance(self.rows, dict):
            return next(iter(frames.values()))
        return pandas.concat(frames, names=["candidate"])

    def summary(self) -> Any:
        """Return the totals as a pandas frame, with a row for each candidate.

        Returns
        -------
        pandas.DataFrame
            The columns of :meth:`to_frame`. ``savings``, ``money_saved`` and, for
            several candidates, ``money_difference`` from the first have their 95%
            interval in columns that end in ``_low`` and ``_high``.
        """
        totals = [self._totals(name) for name in self.figures]
        frame = import_extra("pandas", "summary").DataFrame(totals, list(self.figures))
        return frame.rename_axis("candidate")

    def _totals(self, name: Label) -> dict[str, float]:
        totals = {key: float(each.sum()) for key, each in self.figures[name].items()}
        if (found := self.comparison) is None:
            return totals
        intervals = {
            "savings": (found.savings, found.interval),
            "money_saved": (found.money_saved, found.money_saved_interval),
        }
        if len(self.figures) > 1:
            intervals["money_difference"] = (
                found.money_difference,
                found.money_difference_interval,
            )
        for key, (values, bounds) in intervals.items():
            low, high = bounds[name]
            totals |= {key: values[name], f"{key}_low": low, f"{key}_high": high}
        return totals

    def _blocks(self) -> list[Any]:
        blocks: list[Any] = []
        for name, figures in self.figures.items():
            keys = [
                key for key in figures if key in _HEADINGS or key.startswith("used_")
            ]
            if not np.any(figures["waiting"]):
                keys.remove("waiting")
            table = [["period", *(_HEADINGS.get(key, key) for key in keys)]]
            lines = [
                {key: figures[key][p] for key in keys} for p in range(len(self.periods))
            ]
            periods = [*map(format_period, self.periods), "all"]
            for period, line in zip(periods, [*lines, self._totals(name)], strict=True):
                cells = (
                    (format_share if key == "savings" else format_total)(line[key])
                    for key in keys
                )
                table.append([period, *cells])
            blocks += [f"{name}:", table] if isinstance(self.rows, dict) else [table]
        return blocks + (blocks_of(self.comparison) if self.comparison else [])


def without_functions(decisions: Decisions, last: Rule) -> Decisions:
    """Replace functions by text, so that the result pickles; take ``last``'s limits."""
    rule, known = decisions.rule, decisions.known_weights
    weights = known if known.any() else decisions.weights
    means = mean_costs(decisions.costs, np.maximum(decisions.true, 0), weights)
    actions, spec = rule.actions.tolist(), rule.cost_spec
    if depends_on_x(spec):
        cells: dict[Label, Any] = {action: {} for action in actions}
        for (true, place), mean in np.ndenumerate(means):
            cell = stated_cell(spec, rule.classes, true, actions[place])
            text = cell_as_text(spec if cell is None else cell)
            is_fixed = cell is not None and not reads_x(cell)
            cells[actions[place]][rule.classes.item(true)] = mean if is_fixed else text
        spec = ActionCosts(cells)
    if last.actions.tolist() == actions:
        limits = {}
        for name, priced in last.constraints.items():
            uses = {action: cell_as_text(u) for action, u in priced.limit.uses.items()}
            limits[name] = priced._replace(limit=replace(priced.limit, uses=uses))
        rule = last._replace(
            classes=rule.classes, pos_label=rule.pos_label, constraints=limits
        )
    return replace(decisions, rule=rule._replace(cost_spec=spec, mean_costs=means))


def price_periods(
    decided: dict[Label, Decisions], baseline: Data, periods: Array, period: Indices
) -> dict[str, Any]:
    """Price each candidate's decisions on the same rows, as fields of a result."""
    first = next(iter(decided.values()))
    assert first.times
    account, n_periods = first.account(baseline, period), len(periods)
    against = account.baseline.costs
    positive = first.rule.classes.tolist().index(account.pos_label)

    def by_period(amounts: Floats) -> Floats:
        return np.bincount(period, amounts, n_periods)

    figures, reports = {}, {}
    for name, each in decided.items():
        ledger = each.ledger(period)
        reports[name] = account._replace(ledger=ledger).report(periods)
        paid = ledger.paid.sum(axis=(1, 2))
        figures[name] = own = {
            "rows": by_period(each.weights),
            "waiting": by_period(each.weights - each.known_weights),
            "positives": ledger.counts[:, positive].sum(axis=1),
        }
        if each.scores is not None:
            expected = each.known_weights * each.scores[:, positive]
            own["expected_positives"] = by_period(expected)
        own |= {
            "total_cost": paid,
            "baseline_cost": against,
            "money_saved": against - paid,
        }
        own["savings"] = np.array(
            [
                np.nan if share_fault(cost, cells) else 1 - cells.sum() / cost
                for cost, cells in zip(against, ledger.paid, strict=True)
            ]
        )
        for place, action in enumerate(each.rule.actions.tolist()):
            own[f"count_{action}"] = by_period(each.weights * (each.taken == place))
        own |= {f"used_{n}": by_period(use.charged) for n, use in each.limits.items()}

    comparison = None
    if first.known_weights.any():
        taken = {name: each.taken for name, each in decided.items()}
        comparison = compare_rules(first, taken, account, *resampled_units(first.times))
    return {
        "periods": periods,
        "classes": first.rule.classes,
        "pos_label": account.pos_label,
        "figures": figures,
        "reports": reports,
        "comparison": comparison,
    }


def resampled_units(times: Times) -> tuple[Indices | None, str]:
    """Return each row's day if there are enough days to resample, and their name."""
    if times.clock.is_date:
        local = times.clock.local(times.values)
        days, places = np.unique(local // SECONDS_PER_DAY, return_inverse=True)
        if len(days) >= _ENOUGH_DAYS:
            return places, "days"
    return None, "rows"
