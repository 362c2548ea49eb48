"""Showing amounts, shares and tables as plain text, or in a notebook."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np


def format_total(amount: float) -> str:
    """Show a sum of money, without the cents of a large one."""
    return format_amount(round(amount) if abs(amount) >= 100 else amount)


def format_amount(amount: float) -> str:
    """Show money or a weighted count without needless digits."""
    return f"{amount:.3g}" if abs(amount) < 1 else f"{amount:,.2f}".removesuffix(".00")


def format_share(share: float) -> str:
    """Show a share as a percentage, with two digits of a small one."""
    if math.isnan(share):
        return "n/a"
    return f"{100 * share:.2g}%" if 0 < abs(share) < 0.01 else f"{share:.1%}"


def format_table(table: Sequence[Sequence[Any]]) -> list[str]:
    """Right-align the columns, and keep each row on one line."""
    rows = [[" ".join(str(cell).split()) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def format_period(period: Any) -> str:
    """Show a period's name; a time without the zeros that end it."""
    if isinstance(period, np.datetime64):
        text = str(period.astype("datetime64[s]")).replace("T", " ")
        return text.removesuffix(":00").removesuffix(" 00:00")
    if isinstance(period, tuple):
        return ", ".join(map(format_period, period))
    if isinstance(period, float):
        return f"{period:.15g}"
    return str(period).removesuffix(" 00:00:00")


class Tabular:
    """A result that shows as text in a terminal, and as tables in a notebook."""

    def _blocks(self) -> list[Any]:
        """List the lines of text and the tables, each a header and then rows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        parts = ([b] if isinstance(b, str) else format_table(b) for b in self._blocks())
        return "\n".join(line for lines in parts for line in lines)

    def _repr_html_(self) -> str:
        return "\n".join(map(_as_html, self._blocks()))


def blocks_of(result: Tabular) -> list[Any]:
    """Return what a result shows, to make it part of another."""
    return result._blocks()


def _as_html(block: Any) -> str:
    def row(cells: Sequence[Any], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(c))}</{tag}>' for c in cells)}</tr>"

    # The class keeps a notebook from reading text between dollar signs as a formula.
    plain = 'class="tex2jax_ignore mathjax_ignore"'
    if isinstance(block, str):
        return f"<div {plain}>{escape(block)}</div>"
    head, body = row(block[0], "th"), "".join(row(cells, "td") for cells in block[1:])
    return f"<table {plain}><thead>{head}</thead><tbody>{body}</tbody></table>"
