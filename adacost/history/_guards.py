"""Refusing rows whose features would be wrong."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from adacost._input.dates import SECONDS_PER_DAY
from adacost._input.times import LEAST_EPOCH_TIME, Times, check_in_proportion
from adacost._utils.typing import Floats
from adacost.history._pass import OPEN_INSTANTS_OF_LOG, Outcome, Stored
from adacost.history._settings import Settings

# A few late rows get a warning. This many from well inside the stored log are a leak.
_MOST_ROWS_OF_THE_PAST = 32
# A state has stopped following the log after this many calls for ever later rows,
_MOST_UNSTORED_CALLS = 50
# or after a silence this many times as long as its newest instants took.
_LONGEST_SILENCE = 100


def refuse_repeated_names(names: list[str]) -> None:
    """Refuse an output in which two columns would have one name."""
    if len(set(names)) < len(names):
        raise ValueError(
            f"Each column of the output needs a name of its own; "
            f"{Counter(names).most_common(1)[0][0]!r} would stand twice. Pass the raw "
            f"log, without earlier features, and name each entity and amount once."
        )


def check_log(settings: Settings, times: Times) -> None:
    """Refuse a log in which some times are in another unit than most."""
    sample = times.values[:: 1 + len(times.values) // 1000]
    first, last = np.quantile(sample, [0.25, 0.75], method="nearest")
    # A date such as 1970-01-01 is a common placeholder, and harms no other row.
    first = np.nan if settings.is_date else first
    # Wrong times stretch the half-lives of "auto", and times since 1970 need no scale.
    is_unsure = settings.bursts and first > LEAST_EPOCH_TIME
    unit = 0 if is_unsure else settings.longest_half_life
    check_in_proportion(times, first, last, unit)


def refuse_the_past(settings: Settings, times: Floats, outcome: Outcome) -> None:
    """Refuse to transform many rows from well inside the stored log."""
    if outcome.is_late is None:
        return
    slack = min(settings.retry_window, min(settings.half_lives)[0])
    reached = outcome.before.states[:, 0].max()
    n_past = np.count_nonzero(outcome.is_late & (times < reached - slack))
    if n_past > _MOST_ROWS_OF_THE_PAST:
        raise ValueError(
            f"A History gives features only to rows after those that it has stored; "
            f"{n_past:,} of these are before {settings.clock.show(reached)}, and would "
            f"see later events and labels. Split by time with PeriodSplit or backtest, "
            f"never by shuffled folds. For the rows of the log itself, keep the table "
            f"that fit_transform returns, and give it to the model alone."
        )


def refuse_late_repeats(outcome: Outcome) -> None:
    """Refuse rows that are sent again, and would see themselves."""
    is_late = outcome.is_late
    if is_late is not None and (is_repeat := is_late & ~outcome.is_new).any():
        raise ValueError(
            f"An event that is sent again gets its features only until later calls "
            f"have moved its ids on; row {is_repeat.argmax()} is stored already, and "
            f"would now see itself. Use the answer to the first call, or serve through "
            f"adacost.serving.Service, which keeps every answer."
        )


@dataclass
class UnstoredCalls:
    """Counts the calls of ``transform`` for ever later rows while nothing is stored."""

    stored_until: float = -np.inf
    asked_until: float = -np.inf
    count: int = 0

    def check(self, settings: Settings, stored: Stored, times: Floats) -> None:
        """Refuse to score rows against a state that no longer follows the log."""
        instants = np.unique(stored.event_times()[0])
        if not len(instants) or (first := times.min()) <= (newest := instants[-1]):
            return
        if newest != self.stored_until:
            self.stored_until, self.asked_until, self.count = newest, newest, 0
        self.count = max(self.count + int(np.sign(first - self.asked_until)), 0)
        self.asked_until = first
        longest = max(
            _LONGEST_SILENCE * (newest - instants[0]),
            max(settings.half_lives)[0],
            7 * SECONDS_PER_DAY * settings.is_date,
        )
        is_silent = len(instants) >= OPEN_INSTANTS_OF_LOG and first - newest > longest
        if self.count > _MOST_UNSTORED_CALLS or (is_silent and len(times) == 1):
            raise ValueError(
                f"A History must store the events that it scores; its newest is from "
                f"{settings.clock.show(newest)}, and the rows have moved on to "
                f"{settings.clock.show(first)}. transform, and so a pipeline's "
                f"predict, stores nothing. Call model.predict(history.update(rows)), "
                f"or serve the pipeline through adacost.serving.Service."
            )
