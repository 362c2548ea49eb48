"""What the displays share: axes, users' text, and reading a fitted model."""

from typing import Any, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import regrets
from adacost._input.labels import find_positive
from adacost._model.record import DecisionRecord, read_record
from adacost._utils.typing import CostSpec, Data, Estimator, Label, Self
from adacost._utils.validation import import_extra

Axes: TypeAlias = Any  # matplotlib is optional, so its types cannot be named


class Display:
    """The base of the displays."""

    def _use_axes(self, ax: Axes) -> Axes:
        """Keep the user's axes, or those of a new figure, as ``ax_``."""
        if ax is None:
            pyplot = import_extra("matplotlib.pyplot", "Plotting")
            ax = pyplot.subplots(layout="constrained")[1]
        if not hasattr(ax, "plot"):
            raise TypeError(
                f"ax must be one matplotlib Axes, or None for a new figure; got "
                f"{type(ax).__name__}. From plt.subplots(1, 2), pass one of the axes."
            )
        self.ax_, self.figure_ = ax, ax.figure
        return ax


class CurveDisplay(Display):
    """A display whose only options are the properties of its lines."""

    def plot(self, ax: Axes = None, **kwargs: Any) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's ``plot``, such as ``color``. Where there is an
            expected and a realised curve, they are for the realised one.
        """
        self._check()
        self._draw(self._use_axes(ax), line_style({}, kwargs))
        return self

    def _check(self) -> None:
        """Refuse what cannot be drawn, before a figure is opened for it."""

    def _draw(self, ax: Axes, style: dict[str, Any]) -> None:
        raise NotImplementedError


def literal(label: object) -> str:
    """Return a user's label in the form that matplotlib shows unchanged."""
    text = str(label)
    if import_extra("matplotlib", "Plotting").rcParams["text.parse_math"]:
        text = text.replace("$", r"\$")
    # Legends leave out the labels that start with an underscore.
    return f" {text}" if text.startswith("_") else text


def line_style(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Merge line properties, of which the user's may go by aliases such as ``ls``."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    return defaults | normalize_kwargs(given, Line2D)


def once(line: Any) -> Any:
    """Keep a new line, unless an earlier display drew the same on those axes."""
    for earlier in line.axes.lines[:-1]:
        is_alike = earlier.get_label() == line.get_label()
        if is_alike and np.array_equal(earlier.get_xydata(), line.get_xydata()):
            line.remove()
            return earlier
    return line


def fitted_record(estimator: Estimator) -> DecisionRecord:
    """Return the record of the model inside any searches and pipelines."""
    check_is_fitted(estimator)
    return read_record(estimator)


def costs_to_show(
    record: DecisionRecord, X: Data, cost_matrix: CostSpec, sample_cost: Data
) -> tuple[CostSpec, Data]:
    """Return the given costs, or else the model's own, and the X to read them from."""
    own = record.rule.cost_spec
    if own is None or cost_matrix is not None or sample_cost is not None:
        return cost_matrix, X
    return own, None if X is None else record.received(X)


def mistake_regrets(record: DecisionRecord, pos_label: Label) -> tuple[float, float]:
    """Return what a false alarm and a miss cost beyond the right answer, on average."""
    assert record.rule.mean_costs is not None
    extra = regrets(record.rule.mean_costs)
    positive = find_positive(pos_label, record.classes)
    return float(extra[1 - positive, positive]), float(extra[positive, 1 - positive])
