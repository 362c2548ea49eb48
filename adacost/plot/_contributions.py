"""A waterfall plot of one row's contributions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from adacost._input.rows import take_rows
from adacost._utils.formatting import format_share
from adacost._utils.typing import Data, Estimator, Label, Self
from adacost._utils.validation import check_number, count_rows
from adacost.explain._contributions import (
    Contributions,
    contributions,
    format_value,
    toward_class,
)
from adacost.plot._drawing import Axes, Display, literal

_LONGEST_VALUE = 30


@dataclass(eq=False, repr=False)
class ContributionDisplay(Display):
    """A waterfall of what each column adds to one row's log-odds.

    It starts at the base value, at the top, and ends at the row's own score. Red bars
    raise the risk and blue ones lower it. Create it with :meth:`from_estimator`, or
    from contributions that are already computed.

    Parameters
    ----------
    contributions : Contributions
        What :func:`~adacost.explain.contributions` returns.
    row : int, default=0
        The position of the row to draw.
    pos_label : int, float, bool or str, default=None
        The class whose risk is drawn, chosen as in :func:`~adacost.explain.reasons`.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, from the top down.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from adacost import AdaCostClassifier
    >>> from adacost.plot import ContributionDisplay
    >>> X, y = make_classification(300, n_features=5, random_state=0)
    >>> model = AdaCostClassifier(n_estimators=10, cv=2).fit(X, y)
    >>> display = ContributionDisplay.from_estimator(model, X, row=3, pos_label=1)
    >>> display.ax_.get_xlabel()
    'Log-odds of 1'
    """

    contributions: Contributions
    _: KW_ONLY
    row: int = 0
    pos_label: Label = None

    def plot(self, ax: Axes = None, *, max_columns: int = 10, **kwargs: Any) -> Self:
        """Draw the waterfall.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_columns : int, default=10
            How many columns get a bar of their own. The others share one.
        **kwargs : dict
            Passed to matplotlib's ``barh``.
        """
        parts, row = self.contributions, self.row
        check_number("row", row, 0, len(parts.values) - 1, integer=True)
        check_number("max_columns", max_columns, 1, integer=True)
        label, all_values, bases = toward_class(parts, self.pos_label)
        values, base = all_values[row], bases[row]
        order = np.argsort(-np.abs(values), kind="stable")
        shown, others = order[:max_columns], order[max_columns:]
        names, widths = [self._name(column) for column in shown], values[shown]
        if len(others):
            names.append(f"{len(others):,} other column{'s' * (len(others) > 1)}")
            widths = np.r_[widths, values[others].sum()]
        edges = base + np.r_[0, widths.cumsum()]

        ax = self._use_axes(ax)
        style = {"color": np.where(widths > 0, "tab:red", "tab:blue")} | kwargs
        self.bars_ = ax.barh(range(len(widths)), widths, left=edges[:-1], **style)
        ax.bar_label(self.bars_, [f"{width:+.2f}" for width in widths], padding=3)
        ax.axvline(base, color="grey", linestyle=":", zorder=0, label="Base value")
        ax.axvline(edges[-1], color="grey", linewidth=1, zorder=0, label="This row")
        ax.set_yticks(range(len(names)), names)
        ax.yaxis.set_inverted(True)
        ax.use_sticky_edges = False
        ax.margins(x=0.15)
        ax.legend()
        if len(parts.classes) == 2:
            scale, proba = "Log-odds", expit(edges[-1])
        else:
            scores = parts.base_values[row] + parts.values[row].sum(axis=0)
            place = parts.classes.tolist().index(label)
            scale, proba = "Centred log-probability", softmax(scores)[place]
        ax.set_xlabel(f"{scale} of {literal(label)}")
        ax.set_title(f"Probability of {literal(label)}: {format_share(proba)}")
        return self

    def _name(self, column: int) -> str:
        value = format_value(self.contributions.data[self.row, column])
        if len(value) > _LONGEST_VALUE:
            value = f"{value[: _LONGEST_VALUE - 3]}..."
        return literal(f"{self.contributions.feature_names[column]} = {value}")

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        *,
        row: int = 0,
        background: Data = None,
        pos_label: Label = None,
        max_columns: int = 10,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Explain one row of X, and draw it.

        Parameters
        ----------
        estimator, X, background
            As for :func:`~adacost.explain.contributions`.
        row : int, default=0
            The position in X of the one row to explain.
        pos_label, max_columns, ax, **kwargs
            As for the class, and for :meth:`plot`.
        """
        check_number("row", row, 0, count_rows(X) - 1, integer=True)
        parts = contributions(estimator, take_rows(X, np.array([row])), background)
        display = cls(parts, pos_label=pos_label)
        return display.plot(ax, max_columns=max_columns, **kwargs)
