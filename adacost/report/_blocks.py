"""What a page is made of. All text in it is plain, and the template escapes it."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from io import BytesIO
from typing import Any, NamedTuple, TypeAlias

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from adacost._utils import warn
from adacost._utils.formatting import format_share

MOST_LINES = 15
_MOST_NAMES = 6

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "adacost",
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(
        color=["#1f5a8a", "#c2571a", "#3d7f56", "#7a4f9a", "#777777"]
    ),
    "legend.frameon": False,
}


class Cell(NamedTuple):
    """A table's cell, with a remark in small type or a bar from 0 to 1."""

    text: str
    remark: str = ""
    bar: float | None = None


class Table(NamedTuple):
    """Rows of text or cells. The first ``n_labels`` columns are words, not figures."""

    header: list[Any]
    rows: list[Any]
    caption: str = ""
    n_labels: int = 1


class Picture(NamedTuple):
    """A drawing, as the text of a data URL."""

    source: str
    description: str


class Folded(NamedTuple):
    """Text, and more of it that the reader can unfold."""

    summary: str
    details: str

    def __str__(self) -> str:
        return f"{self.summary} {self.details}"


# A section is a function that yields its paragraphs, tables and pictures.
Blocks: TypeAlias = Iterator[str | Folded | Table | Picture]


def by_columns(columns: Mapping[str, Iterable[Any]], *options: Any) -> Table:
    """Make a table of columns by heading, with the further fields of a ``Table``."""
    return Table(list(columns), list(zip(*columns.values(), strict=True)), *options)


def draw(paint: Callable[[Any], Any], description: str) -> Picture:
    """Have a function draw on new axes, whatever the user's own style and backend."""
    # The browser sets the text, so letters that Matplotlib's font lacks do no harm.
    with matplotlib.style.context(["default", _STYLE]), warn.ignored(UserWarning):
        figure, drawn = Figure((6.4, 3), layout="constrained"), BytesIO()
        paint(figure.subplots())
        figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    source = b64encode(drawn.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{source}", description)


def quoted(label: Any) -> str:
    """Set a user's label or name off from the sentence around it."""
    return f"\u201c{label}\u201d"


def listing(sentence: str, names: Iterable[Any]) -> str | Folded:
    """Put columns' names at the ``{}`` of a sentence, or fold many of them away."""
    shown = [quoted(name) for name in names]
    if len(shown) <= _MOST_NAMES:
        return sentence.replace("{}", ", ".join(shown))
    return Folded(sentence.replace("{}", f"{len(shown):,} columns"), ", ".join(shown))


def counted(count: float, total: float) -> str:
    """Show a number of rows with its share."""
    return f"{count:,.0f} ({format_share(count / total)})"


def with_interval(show: Any, value: float, low: float, high: float) -> Cell:
    """Show a figure, and under it the interval if it has one."""
    if math.isnan(value):
        return Cell("n/a")
    is_known = math.isfinite(high - low) and high > low
    return Cell(show(value), f"{show(low)} to {show(high)}" if is_known else "")
