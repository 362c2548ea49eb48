"""A simulated log of card payments."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state

from adacost._utils.typing import Floats, Indices
from adacost._utils.validation import check_number, import_extra

_START = np.datetime64("2025-01-01T00:00:00")
_SECONDS_PER_DAY = 86_400
_TERMINALS_NEAR_A_CARD = 20
# Chances per day that a card is stolen, and that a terminal is tampered with.
_THEFT_RATE, _TAMPERING_RATE = 0.0012, 0.0004
_MEAN_DAYS_TO_REPORT, _DAYS_TO_CLEAR = 2.0, 7


def make_payments(
    n_days: int = 90,
    *,
    n_cards: int = 1000,
    n_terminals: int = 1000,
    random_state: Any = None,
) -> Bunch:
    """Simulate card payments, with stolen cards, bad terminals and late reports.

    Each card pays about 1.5 times a day, mostly by day, at a few terminals and around
    its own usual amount. A thief makes about eight payments of triple that size, at any
    terminals, within a few days. A bad terminal makes most payments frauds for two to
    four weeks. About 1.3% of the rows are frauds. It needs pandas.

    Parameters
    ----------
    n_days : int, default=90
        The length of the log, which starts on 1 January 2025.
    n_cards, n_terminals : int, default=1000
        The numbers of cards and of terminals.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    Bunch
        ``data`` is a pandas frame in time order, with ``payment`` (an id), ``at``,
        ``card``, ``terminal`` and ``amount``. ``target`` is 1 for a fraud.
        ``label_time`` says when that became known: a fraud is reported after about two
        days, and any other payment counts as honest after seven.

    Examples
    --------
    >>> from adacost.datasets import make_payments
    >>> payments = make_payments(30, random_state=0)
    >>> list(payments.data)
    ['payment', 'at', 'card', 'terminal', 'amount']
    """
    pd = import_extra("pandas", "make_payments")
    sizes = {"n_days": n_days, "n_cards": n_cards, "n_terminals": n_terminals}
    for name, size in sizes.items():
        check_number(name, size, 1, integer=True)
    rng = check_random_state(random_state)
    usual_amounts = rng.lognormal(3.5, 0.7, n_cards)

    cards = np.arange(n_cards).repeat(rng.poisson(rng.gamma(3, 0.5, n_cards) * n_days))
    days = rng.randint(n_days, size=len(cards)) + rng.normal(0.6, 0.17, len(cards)) % 1
    homes = rng.randint(n_terminals, size=n_cards)
    nearby = rng.randint(_TERMINALS_NEAR_A_CARD, size=len(cards))
    terminals = (homes[cards] + nearby) % n_terminals
    is_fraud = _at_bad_terminals(rng, terminals, days, n_terminals)

    stolen, theft_days = _thefts(rng, n_cards, n_days)
    factors = np.r_[np.ones(len(cards)), np.full(len(stolen), 3.0)]
    cards, days = np.r_[cards, stolen], np.r_[days, theft_days]
    terminals = np.r_[terminals, rng.randint(n_terminals, size=len(stolen))]
    is_fraud = np.r_[is_fraud, np.ones(len(stolen), bool)]
    amounts = factors * usual_amounts[cards] * rng.lognormal(0, 0.45, len(cards))
    to_report = rng.exponential(_MEAN_DAYS_TO_REPORT, len(cards))
    delays = np.where(is_fraud, to_report, np.inf).clip(max=_DAYS_TO_CLEAR)

    order = days.argsort()
    at = _START + _as_seconds(days[order])
    data = {
        "payment": np.arange(len(order)),
        "at": at,
        "card": np.char.add("c", cards[order].astype(str)),
        "terminal": np.char.add("t", terminals[order].astype(str)),
        "amount": amounts[order].round(2),
    }
    return Bunch(
        data=pd.DataFrame(data),
        target=pd.Series(is_fraud[order].astype(int), name="fraud"),
        label_time=pd.Series(at + _as_seconds(delays[order]), name="label_time"),
    )


def _at_bad_terminals(
    rng: Any, terminals: Indices, days: Floats, n_terminals: int
) -> Any:
    # Some turn bad before the log starts, so that its rate is steady.
    starts = rng.exponential(1 / _TAMPERING_RATE, n_terminals) - 28
    ends = starts + rng.uniform(14, 28, n_terminals)
    is_bad = (starts[terminals] <= days) & (days < ends[terminals])
    return is_bad & (rng.uniform(size=len(days)) < 0.8)


def _thefts(rng: Any, n_cards: int, n_days: int) -> tuple[Indices, Floats]:
    """Return the card and the time of each payment that a thief makes."""
    n_thefts = rng.poisson(_THEFT_RATE * n_cards * n_days)
    sizes = 1 + rng.poisson(7, n_thefts)
    cards = rng.randint(n_cards, size=n_thefts).repeat(sizes)
    days = rng.uniform(0, n_days, n_thefts).repeat(sizes)
    days += rng.exponential(1, len(cards))
    return cards[days < n_days], days[days < n_days]


def _as_seconds(days: Floats) -> Any:
    return (days * _SECONDS_PER_DAY).astype(np.int64).astype("timedelta64[s]")
