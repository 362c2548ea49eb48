"""Limits in money or slots, counts and shares, and what rows would use of them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Context, Decimal
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from adacost._decision.cells import Cell, read_cell, read_column, reads_x
from adacost._decision.costs import find_action
from adacost._input.periods import Calendar, read_calendar
from adacost._input.table import Table, as_table
from adacost._input.times import Clock, read_time_column
from adacost._saving.records import SavedAsBuiltins, saved_as
from adacost._utils.typing import Array, Data, Floats, Indices, Label
from adacost._utils.validation import check_number

_DECIMALS = Context(prec=34)


def with_tolerance(amount: Any) -> Any:
    """Return the largest total use that fits in an amount.

    Three uses of 0.1 exceed 0.3 as floats. The tolerance for that is a part in 1e12,
    and never more than a hundredth of a cent, so that large amounts hold to the cent.
    A plain sum of many floats can be off by more: use `add_use` or `sum_by_group`.
    """
    return amount + np.minimum(1e-12 * amount, 1e-4)


def add_use(total: float, use: float) -> float:
    """Add to a running total in decimal, so that sums of money do not drift."""
    return float(_DECIMALS.add(Decimal(str(total)), Decimal(str(use))))


def sum_by_group(groups: Indices, uses: Floats, n_groups: int = 0) -> Floats:
    """Do as ``np.bincount``, without its rounding error in each addition."""
    # Rounded to the precision of twice their total, the uses add up exactly.
    shift = 2 * np.bincount(groups, uses)[groups]
    rounded = uses + shift - shift
    sums = np.bincount(groups, rounded, n_groups)
    return sums + np.bincount(groups, uses - rounded, n_groups)


def _as_decimals(values: Floats) -> Floats:
    """Undo the rounding of decimals to float32, which makes 0.0500000007 of 0.05.

    It is told from the values, as a frame's rows lose their dtype in a dict. A float32
    leaves a float's last 29 bits empty. Binary fractions such as 3/1024 leave more.
    """
    bits = values.view(np.int64) & (2**37 - 1)
    if not np.count_nonzero(is_single := (bits & (2**29 - 1) == 0) & (bits != 0)):
        return values
    # Whole numbers and sixteenths are exact amounts, however many bits they fill.
    rows = np.flatnonzero(is_single & (values % 0.0625 != 0))
    singles, values = values[rows], values.copy()
    for n_digits in (7, 6):
        scale = 10 ** (n_digits - np.ceil(np.log10(np.abs(singles))))
        rounded = np.round(singles * scale) / scale
        values[rows] = np.where(np.float32(rounded) == singles, rounded, values[rows])
    return values


@dataclass(frozen=True)
class Limit(SavedAsBuiltins):
    """How much of something there is, and what each action takes from it.

    Give limits by name to :class:`DecisionPolicy`, or to its ``allocate``. What an
    action uses is not charged as a cost: state that in the costs too. See
    :ref:`limits`.

    Parameters
    ----------
    amount : float
        How much there is, in money or in slots. Uses add up as decimals do, so 0.3 buys
        three at 0.1: a total may pass it by a part in 1e12, and by 0.0001 at most. A
        float32 counts as the short decimal that it was rounded from.
    uses : dict
        What each action takes, at least 0: a number, the name of a column of X, a
        formula made with :func:`column`, or a function of X. Others take nothing.
    per : str, timedelta or number, default=None
        The period after which the amount is there again, such as ``"1D"`` or ``"1MS"``,
        on the clock of the policy's ``time``. None is one batch.
    once_per : str or int, default=None
        An id column. Only an id's first use in a period is charged, and a row without
        an id always is.

    Examples
    --------
    >>> from adacost import Limit, column
    >>> Limit(5000, {"call": 4, "bonus": 6 + 0.002 * column("balance")})
    Limit(5000, {'call': 4, 'bonus': 6 + 0.002 * column('balance')})
    >>> Limit(100, {"review": 1}, per="1D", once_per="card")
    Limit(100, {'review': 1}, per='1D', once_per='card')
    """

    amount: float
    uses: Mapping[Label, Cell]
    _: KW_ONLY
    per: Any = None
    once_per: str | int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "amount", _as_printed(self.amount))
        check_number("A limit's amount", self.amount, 0)
        if not (isinstance(self.uses, Mapping) and self.uses):
            raise ValueError(
                f"A limit's uses must be a dict of what each action takes, as in "
                f"{{'review': 1}}; got {self.uses!r:.80}."
            )
        # A copy, so that editing the dict later leaves fitted policies as they are.
        uses = {action: _as_printed(cell) for action, cell in self.uses.items()}
        object.__setattr__(self, "uses", uses)
        for action, cell in self.uses.items():
            if not reads_x(cell):
                check_number(f"The use of {action!r}", cell, 0)
        if not isinstance(self.once_per, str | Integral | None):
            raise ValueError(
                f"once_per must name one id column of X, or give its position; got "
                f"{self.once_per!r:.60}."
            )

    def __repr__(self) -> str:
        options = {"per": self.per, "once_per": self.once_per}
        shown = "".join(f", {k}={v!r}" for k, v in options.items() if v is not None)
        return f"Limit({self.amount!r}, {self.uses!r}{shown})"


def _as_printed(cell: Any) -> Any:
    return float(str(cell)) if isinstance(cell, np.float32 | Decimal) else cell


def check_limits(limits: Any) -> dict[str, Limit]:
    """Return limits by name; None is no limit."""
    limits = {} if limits is None else limits
    if not isinstance(limits, Mapping) or not all(
        isinstance(name, str) and isinstance(each, Limit)
        for name, each in limits.items()
    ):
        raise ValueError(
            f"limits must be a dict of Limit by name, as in {{'desk': Limit(100, "
            f"{{'review': 1}}, per='1D')}}; got {limits!r:.80}."
        )
    if len(names := [n for n, each in limits.items() if each.once_per is not None]) > 1:
        raise ValueError(
            f"At most one limit may have once_per; got {names}. Let the others charge "
            f"every row."
        )
    return dict(limits)


def read_uses(name: str, limit: Limit, actions: Array, X: Data, n_rows: int) -> Floats:
    """Return what each action takes, as ``[row, action]``; one row if all are alike."""
    n_rows = n_rows if any(map(reads_x, limit.uses.values())) else 1
    uses = np.zeros((n_rows, len(actions)), order="F")
    for action, cell in limit.uses.items():
        place = find_action(action, actions, f"The limit {name!r}")
        try:
            own = read_cell(f"the {action!r}", cell, X, _read_decimals)
        except ValueError as error:
            raise ValueError(
                f"The limit {name!r} cannot tell what {action!r} uses. {error}"
            ) from error
        if reads_x(cell) and own.min(initial=0) < 0:
            raise ValueError(
                f"A use must be at least 0; {action!r} takes {own.min():g} of the "
                f"limit {name!r} in row {own.argmin()}. Write column(name).clip(0)."
            )
        uses[:, place] = _as_decimals(own) if reads_x(cell) else own
    return uses


def _read_decimals(X: Table, key: str | int) -> Floats:
    return _as_decimals(read_column(X, key))


@saved_as("limit use")
class LimitUse(NamedTuple):
    """What some decided rows have taken from one limit."""

    amount: float
    periods: Indices
    charged: Floats
    prices: Floats  # of a unit, when each row was decided; NaN if it played no part
    left: Floats  # of the amount, before each row; NaN unless a pacer priced the row

    def take(self, rows: Indices) -> "LimitUse":
        """Return some of the rows."""
        return LimitUse(self.amount, *(np.take(each, rows) for each in self[1:]))

    def summary(self, weights: Floats | float = 1) -> dict[str, float]:
        """Add up the rows' charges, against the amount of each of their periods."""
        places = np.unique(self.periods, return_inverse=True)[1]
        sums = sum_by_group(places, self.charged * weights)
        return {
            "amount": self.amount,
            "periods": len(sums),
            "used": float(sums.sum()),
            "peak": float(sums.max()),
            "periods_over": int(np.count_nonzero(sums > with_tolerance(self.amount))),
        }


class Usage(NamedTuple):
    """What some rows would take from one limit."""

    limit: Limit
    uses: Floats  # [row, action]
    periods: Indices  # each row's, by its number in the calendar
    # With once_per, the rows of one id in one period are a unit. These number them.
    units: Indices | None = None
    times: Floats | None = None
    calendar: Calendar | None = None

    def charged(self, taken: Indices) -> Floats:
        """Return what each row is charged under the given actions."""
        charged = self.uses[np.arange(len(taken)), taken]
        if self.units is None:
            return charged
        users = np.flatnonzero(charged)
        if self.times is not None:
            users = users[self.times[users].argsort(kind="stable")]
        firsts = users[np.unique(self.units[users], return_index=True)[1]]
        return np.bincount(firsts, charged[firsts], len(taken))

    def use(self, taken: Indices, price: float = np.nan) -> LimitUse:
        """Return what the given actions take, at a fixed price."""
        amount, prices = float(self.limit.amount), np.full(len(taken), price)
        left = np.full(len(taken), np.nan)
        return LimitUse(amount, self.periods, self.charged(taken), prices, left)

    def largest_shares(self, weights: Floats, n_periods: float) -> Floats:
        """Return, by action, about what share of these rows the limit lets it take."""
        everywhere = (np.full(len(weights), a) for a in range(self.uses.shape[1]))
        totals = np.array(
            [(weights * self.charged(taken)).sum() for taken in everywhere]
        )
        room = self.limit.amount * n_periods
        is_over = totals > with_tolerance(room)
        return np.divide(room, totals, out=np.ones(len(totals)), where=is_over)


def read_usages(
    limits: dict[str, Limit],
    actions: Array,
    X: Data,
    n_rows: int,
    time: Any,
    clock: Clock | None = None,
) -> dict[str, Usage]:
    """Read each limit's uses, periods and ids. A given clock sets the times' zone."""
    usages, times, shape = {}, None, (n_rows, len(actions))
    if timed := [name for name, limit in limits.items() if limit.per is not None]:
        if time is None:
            raise ValueError(
                f"The limit {timed[0]!r} is per={limits[timed[0]].per!r}, so each row "
                f"needs a time; got time=None. Name the time column as time=..."
            )
        times, clock = read_time_column(X, time, clock)
    for name, limit in limits.items():
        uses = np.broadcast_to(read_uses(name, limit, actions, X, n_rows), shape)
        uses = np.asfortranarray(uses)  # Column order makes each row's sum faster.
        periods, units, calendar = np.zeros(n_rows, np.int64), None, None
        if times is not None and clock is not None and limit.per is not None:
            calendar = read_calendar(f"per of {name!r}", limit.per, clock)
            periods = calendar.numbers(times)
        if limit.once_per is not None:
            ids = as_table(X).ids(limit.once_per, "once_per").places
            ids = np.where(ids < 0, n_rows + np.arange(n_rows), ids)
            places = np.unique(periods, return_inverse=True)[1]
            units = np.unique(places * (2 * n_rows) + ids, return_inverse=True)[1]
        usages[name] = Usage(limit, uses, periods, units, times, calendar)
    return usages


class Constraints(NamedTuple):
    """All that limits the actions on some rows, whichever way it was stated."""

    most_rows: Floats  # by action, from ``counts`` or ``capacity``; inf for no limit
    usages: dict[str, Usage]

    def cheapest_free(self, costs: Floats) -> Indices:
        """Return each row's cheapest action that no constraint limits."""
        is_limited = self.most_rows < np.inf
        for usage in self.usages.values():
            is_limited = is_limited | (usage.uses > 0)
        if len(stuck := np.flatnonzero(is_limited.all(axis=-1))):
            raise ValueError(
                f"Every row needs an action that it can always take, but in row "
                f"{stuck[0]} each one has a count or a capacity, or draws on one of "
                f"the limits {list(self.usages)}. Add an action that uses none, such "
                f"as doing nothing."
            )
        return np.where(is_limited, np.inf, costs).argmin(axis=1)


def read_capacity(capacity: Any, actions: Array, total: float) -> Floats:
    """Check each action's largest share; return its most rows, of so many in total."""
    shares = _read_by_action("capacity", capacity, actions, 1, is_share=True)
    return np.where(shares < 1, shares * total, np.inf)


def read_counts(
    counts: Any, capacity: dict[Label, float], actions: Array, n_rows: int
) -> Floats:
    """Return each action's most rows in a batch. Without counts, the capacity holds."""
    if counts is None:
        counts = {a: int(with_tolerance(s * n_rows)) for a, s in capacity.items()}
    return _read_by_action("counts", counts, actions, n_rows, is_share=False)


def _read_by_action(
    name: str, given: Any, actions: Array, total: int, *, is_share: bool
) -> Floats:
    if not isinstance(given, Mapping):
        example = {actions.tolist()[-1]: 0.02 if is_share else 200}
        raise ValueError(
            f"{name} must be a dict of limits by action, as in {example}; got "
            f"{given!r:.80}."
        )
    limits, most = np.full(len(actions), np.inf), 1 if is_share else np.inf
    for action, limit in given.items():
        check_number(f"{name}[{action!r}]", limit, 0, most, integer=not is_share)
        limits[find_action(action, actions, name)] = limit
    if with_tolerance(limits.sum()) < total:
        raise ValueError(
            f"Every row needs an action, but {name} limits them all, to a total of "
            f"{limits.sum():g} out of {total:,}. Raise a limit, or leave one action "
            f"without."
        )
    return limits
