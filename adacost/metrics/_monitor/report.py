"""What the monitor found, and how it prints."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from adacost._utils.formatting import Tabular, format_period, format_share, format_total
from adacost._utils.typing import Array, Floats
from adacost._utils.validation import import_extra

_MOST_ALARMS_SHOWN = 20
_HEADINGS = {
    "rows": "rows",
    "waiting": "waiting",
    "hidden": "hidden",
    "expected_cost": "expected",
    "cost_high": "at most",
    "realised_cost": "realised",
    "money_saved": "saved",
}
_LIMITED_RATES = ("precision", "recall", "fpr")


class Alarm(NamedTuple):
    """Something in new rows that chance and the tolerance do not account for.

    Attributes
    ----------
    period : object
        The value of ``by``, or None for all rows together.
    kind : {"cost", "class", "action", "limit", "missing", "unseen"}
        The check that raised it.
    subject : object
        The class, action, rate, limit or column in question; None for the cost.
    observed : float
        The cost, count or share in the new rows.
    expected : float
        What the model expected, or the limit.
    message : str
        The same in a sentence.

    Examples
    --------
    >>> from adacost.metrics import Alarm
    >>> Alarm("May", "missing", "income", 0.4, 0.01, "Income is missing.").subject
    'income'
    """

    period: Any
    kind: str
    subject: Any
    observed: float
    expected: float
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class MonitorReport(Tabular):
    """New rows against what a model expects, as :func:`monitor` returns them.

    Attributes
    ----------
    periods : ndarray of shape (n_periods,)
        The values of ``by``, or the starts of the periods of the model's ``time``, in
        order. With neither, the one period is ``"all"``.
    figures : dict of ndarray of shape (n_periods,)
        The columns of :meth:`to_frame`. :ref:`monitoring` lists them.
    total : dict of float
        The same figures for all rows together.
    alarms : list of Alarm
        Period by period, and then those that only all rows together show.
    notes : list of str
        What could not be checked, and why.
    baseline : str or None
        The rule that the money saved is measured against, in words; None without y.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from adacost import MinimumCostClassifier
    >>> from adacost.metrics import monitor
    >>> X, y = make_classification(2000, flip_y=0.2, random_state=0)
    >>> model = MinimumCostClassifier().fit(X[:1000], y[:1000])
    >>> report = monitor(model, X[1000:], y[1000:])
    >>> report.alarms, report.total["realised_cost"] < report.total["cost_high"]
    ([], True)
    """

    periods: Array
    figures: dict[str, Floats]
    total: dict[str, float]
    alarms: list[Alarm]
    notes: list[str]
    baseline: str | None = None

    def to_frame(self) -> Any:
        """Return the figures as a pandas frame, with a row for each period.

        Returns
        -------
        pandas.DataFrame
            :ref:`monitoring` lists its columns.
        """
        frame = import_extra("pandas", "to_frame").DataFrame(self.figures, self.periods)
        return frame.rename_axis("period")

    def _blocks(self) -> list[Any]:
        lines: list[Any] = [self._table()]
        if self.baseline:
            lines.append(f"Compared with: {self.baseline}")
        if not self.alarms:
            lines.append("No alarms.")
        for alarm in self.alarms[:_MOST_ALARMS_SHOWN]:
            period = "all" if alarm.period is None else format_period(alarm.period)
            lines.append(f"Alarm ({period}): {alarm.message}")
        if len(self.alarms) > _MOST_ALARMS_SHOWN:
            lines.append(f"{len(self.alarms) - _MOST_ALARMS_SHOWN:,} more in alarms.")
        return [*lines, *self.notes]

    def _table(self) -> list[Any]:
        amounts = [name for name in _HEADINGS if name in self.total]
        amounts += [n for n in self.total if n.startswith(("used_", "allowed_"))]
        if self.total.get("waiting") == 0:
            amounts.remove("waiting")
        shares = [
            n for n in self.total if n.startswith("share_") or n in _LIMITED_RATES
        ]
        formats: dict[str, Any] = dict.fromkeys(amounts, format_total)
        formats |= dict.fromkeys(shares, format_share)
        formats["alarms"] = lambda count: count or "-"
        columns = [["period", *map(format_period, self.periods), "all"]]
        for name, show in formats.items():
            values = [*self.figures[name].tolist(), self.total[name]]
            columns.append([_HEADINGS.get(name, name), *map(show, values)])
        table = list(zip(*columns, strict=True))
        return table if len(self.periods) > 1 else table[:-1]
