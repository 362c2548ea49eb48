"""What the displays share of matplotlib: getting axes, and showing users' text."""

from typing import Any, TypeAlias

import numpy as np

from adacost._utils.typing import Array
from adacost._utils.validation import import_extra

Axes: TypeAlias = Any  # matplotlib is optional, so its types cannot be named

_MOST_TICKS = 8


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


def find_artist(artists: Any, gid: str) -> Any:
    """Return what an earlier display drew under ``gid`` on the same axes, or None."""
    return next((artist for artist in artists if artist.get_gid() == gid), None)


def place_periods(ax: Axes, periods: Array) -> Array:
    """Place numbers and dates at their values, and other periods under labels."""
    if periods.dtype.kind in "iuf":
        ax.locator_params(axis="x", integer=periods.dtype.kind != "f")
        return periods
    if periods.dtype.kind == "M":
        ax.tick_params(axis="x", labelrotation=30)
        return periods
    places, step = np.arange(len(periods)), -(-len(periods) // _MOST_TICKS)
    labels = [literal(period) for period in periods[::step]]
    ax.set_xticks(places[::step], labels, rotation=30, ha="right")
    return places
