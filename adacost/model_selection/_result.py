"""What a backtest found, and how it prints."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adacost._utils.extras import import_extra
from adacost._utils.formatting import (
    Tabular,
    blocks_of,
    format_period,
    format_share,
    format_total,
)
from adacost._utils.typing import Array, Floats, Label
from adacost.metrics import CostReport, SavingsComparison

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


@dataclass(frozen=True, eq=False, repr=False)
class BacktestResult(Tabular):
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
        The class whose rows count as positives: the stated one, or else the rarest.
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
