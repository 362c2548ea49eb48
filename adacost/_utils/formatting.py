"""Showing amounts, shares and tables as plain text."""

import math
from collections.abc import Sequence
from typing import Any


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
