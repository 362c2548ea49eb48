"""One limit's price, from what is left of it and how many rows are still to come."""

import json
from bisect import bisect_left, bisect_right

import numpy as np

from adacost._decision.pricing import PricedLimit
from adacost._pacing.books import Book
from adacost._utils.typing import Floats

# So many periods before the newest one still take late events.
_OPEN_PERIODS = 2
# A period closes older ones once it has begun, and has this share of the usual rows and
# two at least. So stray times in the future do not stop the service.
_SHARE_TO_CLOSE = 0.01
# The usual volume weighs as much as this many rows, plus this share of a period's.
_PRIOR_ROWS, _PRIOR_SHARE = 20, 0.02


class Pace:
    """A priced limit, in the form that is fastest for one event at a time."""

    def __init__(self, name: str, priced: PricedLimit) -> None:
        self.name, self.limit, self.calendar = name, priced.limit, priced.calendar
        self.amount = float(priced.limit.amount)
        # A new amount or a new model goes on with the same book; new periods do not.
        self.key = json.dumps([name, *self.calendar[1:]])
        self._usual, self._rhythm = priced.usual_rows, priced.rhythm.tolist()
        self._prices, self._demand = priced.prices.tolist(), priced.demand.tolist()
        self._prior = _PRIOR_ROWS + _PRIOR_SHARE * self._usual
        self._rows_to_close = max(2, _SHARE_TO_CLOSE * self._usual)
        self._last_period = 0, 0.0, 0.0

    def locate(self, times: list[float]) -> tuple[list[int], list[float]]:
        """Return each time's period, and the share of that which has passed."""
        number, start, end = self._last_period
        if start <= min(times) and max(times) < end:
            return [number] * len(times), [(t - start) / (end - start) for t in times]
        given: Floats = np.array(times)
        numbers = self.calendar.numbers(given)
        starts, ends = self.calendar.starts(numbers), self.calendar.starts(numbers + 1)
        self._last_period = numbers.item(-1), starts.item(-1), ends.item(-1)
        return numbers.tolist(), ((given - starts) / (ends - starts)).tolist()

    def price(self, book: Book, period: int, phase: float) -> float:
        """Return the price at which the rows still to come would use what is left."""
        n_seen, usual, rhythm = book.n_rows.get(period, 0), self._usual, self._rhythm
        # Only the time since the period's first row shows the volume, as the pacer may
        # not have been running before.
        joined = min(book.joined.get(period, 1), phase)
        missed = bisect_left(rhythm, joined) / len(rhythm)
        # Where many rows share a time, only their count tells how far along they are.
        least = bisect_left(rhythm, phase) / len(rhythm)
        most = bisect_right(rhythm, phase) / len(rhythm)
        done = min(max(missed + n_seen / usual, least), most)
        volume = (n_seen + self._prior) / (usual * (done - missed) + self._prior)
        left = max(self.amount - book.used.get(period, 0.0), 0)
        rate = left / max(usual * (1 - done) * volume, 1)
        place = bisect_right(self._demand, rate)
        if place in (0, len(self._demand)):
            return self._prices[-1 if place else 0]
        (low, high), (dear, cheap) = (
            self._demand[place - 1 : place + 1],
            self._prices[place - 1 : place + 1],
        )
        return dear + (cheap - dear) * (rate - low) / (high - low)

    def check_open(self, book: Book, period: int) -> None:
        """Refuse a period of which the book no longer knows the use."""
        if period < book.first_open:
            starts = self.calendar.starts(np.array([period, int(book.first_open)]))
            own, first = map(self.calendar.clock.show, starts.tolist())
            raise ValueError(
                f"The limit {self.name!r} takes events from {first} on; got one of the "
                f"period from {own}, which is closed. Send rows in time order, and "
                f"replay old ones with a new Pacer."
            )

    def count(self, book: Book, period: int, phase: float) -> None:
        """Note one more row in a period."""
        book.n_rows[period] = n_rows = book.n_rows.get(period, 0) + 1
        book.joined[period] = min(book.joined.get(period, 1), phase)
        if (
            n_rows >= self._rows_to_close
            and period - _OPEN_PERIODS > book.first_open
            and self.calendar.starts(np.array([period]))[0]
            <= self.calendar.clock.today()
        ):
            book.first_open = period - _OPEN_PERIODS
