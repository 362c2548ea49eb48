"""The confusion matrix, in counts and in money."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from adacost._decision.costs import with_pos_label
from adacost._evaluation.cost_report import CostReport, predicts_classes, savings_fault
from adacost._input.rows import warn_if_misaligned
from adacost._utils.formatting import format_total
from adacost._utils.typing import CostSpec, Data, Estimator, Self
from adacost.metrics._decisions import price_predictions, read_decisions
from adacost.plot._drawing import Axes, Display, costs_to_show, fitted_record, literal


@dataclass(eq=False, repr=False)
class CostMatrixDisplay(Display):
    """The confusion matrix in counts and in money, coloured by the money.

    Its rows are the true classes, and its columns the predicted ones or the actions.
    Create it with :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    report : CostReport
        What :func:`~adacost.metrics.cost_report` returns.
    display_labels : array-like of shape (n_classes,), default=None
        The classes' names, in the order of ``report.labels``; by default, those.
    name : str, default=None
        The model's name, for the title.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The coloured cells.
    text_ : ndarray of matplotlib Text of shape (n_classes, n_actions), or None
        The text in each cell; None without ``include_values``.
    ax_, figure_ : matplotlib Axes, Figure
        The axes drawn on, and their figure.

    Examples
    --------
    >>> from adacost.plot import CostMatrixDisplay
    >>> y_true, y_pred = [0, 0, 0, 0, 1], [0, 0, 0, 1, 1]
    >>> display = CostMatrixDisplay.from_predictions(y_true, y_pred, [[0, 1], [5, 0]])
    >>> display.ax_.get_title()
    'Total cost 1, savings 75.0%'
    """

    report: CostReport
    _: KW_ONLY
    display_labels: Data = None
    name: str | None = None

    def plot(
        self,
        ax: Axes = None,
        *,
        include_values: bool = True,
        colorbar: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        include_values : bool, default=True
            Whether to write the count and the cost in each cell.
        colorbar : bool, default=True
            Whether to add a colour bar.
        **kwargs : dict
            Passed to matplotlib's ``imshow``, such as ``cmap`` or ``vmax``.
        """
        labels = self.report.labels
        given = labels if self.display_labels is None else self.display_labels
        if np.shape(given) != labels.shape:
            raise ValueError(
                f"display_labels must give one name to each of the {len(labels)} "
                f"classes; got {given!r:.80}."
            )
        ax = self._use_axes(ax)
        self.im_ = ax.imshow(self.report.costs, **self._colour_scale(kwargs))
        self.text_ = self._write_cells() if include_values else None
        if colorbar:
            self.figure_.colorbar(self.im_, ax=ax, label="Cost")
        names, xlabel = [literal(name) for name in given], "Predicted label"
        shown = dict(zip(labels.tolist(), names, strict=True))
        if not predicts_classes(self.report):
            shown, xlabel = {}, "Action"
        actions = [shown.get(a, literal(a)) for a in self.report.actions.tolist()]
        ax.set_xticks(range(len(actions)), actions)
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel=xlabel, ylabel="True label", title=self._title())
        ax.grid(False)
        return self

    def _colour_scale(self, given: dict[str, Any]) -> dict[str, Any]:
        """Keep zero white, so that losses and gains are told apart by their hue."""
        costs = self.report.costs
        largest = np.abs(costs).max() or 1.0
        cmap, lowest = ("RdBu_r", -largest) if costs.min() < 0 else ("Reds", 0)
        limits = {} if "norm" in given else {"vmin": lowest, "vmax": largest}
        return {"cmap": cmap} | limits | given

    def _write_cells(self) -> Any:
        counts, costs = self.report.counts, self.report.costs
        luminance = self.im_.to_rgba(costs)[..., :3] @ [0.3, 0.59, 0.11]
        texts = np.empty(costs.shape, dtype=object)
        for true, predicted in np.ndindex(costs.shape):
            count, cost = counts.item(true, predicted), costs.item(true, predicted)
            rows = f"{format_total(count)} row{'' if count == 1 else 's'}"
            texts[true, predicted] = self.ax_.text(
                predicted,
                true,
                f"{rows}\ncost {format_total(cost)}",
                color="black" if luminance[true, predicted] > 0.5 else "white",
                fontsize="medium" if max(costs.shape) <= 4 else "x-small",
                ha="center",
                va="center",
            )
        return texts

    def _title(self) -> str:
        title = f"Total cost {format_total(self.report.total_cost)}"
        if not savings_fault(self.report):
            title += f", savings {self.report.savings:.1%}"
        elif self.report.money_saved:
            title += f", money saved {format_total(self.report.money_saved)}"
        return title if self.name is None else f"{literal(self.name)}\n{title}"

    @classmethod
    def from_estimator(
        cls,
        estimator: Estimator,
        X: Data,
        y: Data,
        cost_matrix: CostSpec = None,
        *,
        sample_cost: Data = None,
        sample_weight: Data = None,
        display_labels: Data = None,
        name: str | None = None,
        ax: Axes = None,
        baseline: Data = None,
        **kwargs: Any,
    ) -> Self:
        """Draw what a fitted classifier's predictions cost.

        Parameters
        ----------
        estimator : classifier
            A fitted classifier, policy, pipeline or search.
        X, y : array-like
            Held-out rows, and their true labels.
        cost_matrix : costs, default=None
            In any form of :ref:`costs`. None means the model's own, or else that every
            mistake costs 1. ``BinaryCosts`` without a ``pos_label`` take the model's.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Each row's costs, in place of ``cost_matrix``. They are handed on to a
            ``predict`` that decides by them. A model that was fitted with them needs
            them, or ``cost_matrix``, here.
        sample_weight, display_labels, name, ax, **kwargs
            As for :meth:`from_predictions`.
        baseline : label or array-like of shape (n_samples,), default=None
            What the savings in the title are measured against. None means the cheapest
            action that the model's limits allow on every row.
        """
        record = fitted_record(estimator)
        if record.rule.lacks_costs(cost_matrix, sample_cost):
            raise ValueError(
                "This model was fitted with sample_cost, so its price "
                "needs the costs of these rows too; got none. Pass sample_cost."
            )
        warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
        y_pred = record.predict(estimator, X, sample_cost)
        cost_matrix, X = costs_to_show(record, X, cost_matrix, sample_cost)
        cost_matrix = with_pos_label(cost_matrix, record.rule.pos_label)
        pricing = cost_matrix, X, sample_cost, estimator.classes_, sample_weight
        decisions = price_predictions(y, y_pred, *pricing)
        decisions = replace(decisions, feasible_shares=record.rule.feasible_shares)
        report = decisions.account(baseline).report()
        return cls(report, display_labels=display_labels, name=name).plot(ax, **kwargs)

    @classmethod
    def from_predictions(
        cls,
        y_true: Data,
        y_pred: Data,
        cost_matrix: CostSpec = None,
        *,
        X: Data = None,
        sample_cost: Data = None,
        labels: Data = None,
        sample_weight: Data = None,
        display_labels: Data = None,
        name: str | None = None,
        ax: Axes = None,
        **kwargs: Any,
    ) -> Self:
        """Draw what predictions cost.

        Parameters
        ----------
        y_true, y_pred, cost_matrix, X, sample_cost, labels, sample_weight
            As for :func:`~adacost.metrics.cost_loss`.
        display_labels, name, ax, **kwargs
            As for the class, and for :meth:`plot`.
        """
        pricing = cost_matrix, X, sample_cost, labels, sample_weight
        decisions, _ = read_decisions(y_true, {"y_pred": y_pred}, *pricing)
        report = decisions.account(None).report()
        return cls(report, display_labels=display_labels, name=name).plot(ax, **kwargs)
