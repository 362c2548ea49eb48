"""A time in the wrong unit is refused, and a long gap is not."""

import numpy as np
import pytest

from adacost._input.times import Clock, Times, check_in_proportion

DAY, NOW = 86_400, 1.75e9


@pytest.mark.parametrize("is_date", [False, True])
@pytest.mark.parametrize(
    ("first", "last", "unit", "wrong", "sound"),
    [
        (NOW - 30 * DAY, NOW, DAY, [NOW * 1e3, NOW / 1e3, 0], [NOW + 9999 * DAY, 1e9]),
        (NOW - 30 * DAY, NOW, DAY, [NOW * 10], []),
        (2e8, 2e8, 1e7, [NOW * 1e3], [4e9]),
        (NOW * 1e3, NOW * 1e3, DAY * 1e3, [NOW], [NOW * 2e3]),
        (0, 2 * DAY, 3600, [2e3 * DAY], [0, -DAY, 700 * DAY]),
        (200, 300, 1, [300_000], [0, 20_000]),
        (0, 0, 2, [NOW], [900]),
        (np.nan, np.nan, 1, [], [0, NOW * 1e3]),
        (np.inf, -np.inf, 1, [], [0, NOW * 1e3]),
    ],
)
def test_times_are_in_proportion_to_the_log(first, last, unit, wrong, sound, is_date):
    check_in_proportion(Times(np.array(sound), Clock(is_date)), first, last, unit)
    for time in wrong:
        times = Times(np.array([last, time]), Clock(is_date))
        with pytest.raises(ValueError, match=r"row 1 is at .* out of all proportion"):
            check_in_proportion(times, first, last, unit)
