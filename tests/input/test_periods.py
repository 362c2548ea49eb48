"""A length of time cuts as pandas does."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from adacost._input.periods import read_calendar
from adacost._input.times import read_time_column
from adacost.model_selection import PeriodSplit

ZONES = [
    None,
    "UTC",
    "Asia/Singapore",
    "Asia/Kathmandu",
    "Asia/Kolkata",
    "Africa/Monrovia",
    "America/Caracas",
    "America/Havana",
    "America/New_York",
    "America/St_Johns",
    "Australia/Lord_Howe",
    "Europe/London",
    "Pacific/Kiritimati",
]


def make_times(zone, n=4000):
    """Return times through 2025, and close together where the offset changes."""
    hours = pd.date_range("2025", "2026", freq="h", tz=zone)
    changes = np.flatnonzero(np.diff(hours.hour) % 24 != 1) if zone else []
    rng = np.random.default_rng(0)
    minutes = [rng.integers(365 * 1440, size=n)]
    minutes += [60 * hour + np.arange(-1500, 1500, 5) for hour in changes[:2]]
    return pd.Series(hours[0] + pd.to_timedelta(np.unique(np.hstack(minutes)), "min"))


def cut(at, length):
    times = read_time_column(pd.DataFrame({"at": at}), "at")
    calendar = read_calendar("period", length, times.clock)
    numbers = calendar.numbers(times.values)
    return numbers, times.clock.as_array(calendar.starts(numbers))


def assert_same_groups(found, expected):
    assert_array_equal(pd.factorize(found)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize("zone", ZONES)
def test_periods_are_those_of_pandas(zone):
    local = (at := make_times(zone)).dt.tz_localize(None)
    days = ["1D", "2D", "3D", "7D", pd.Timedelta(weeks=2)]
    for length in ["7min", "45min", "90min", "2h", "5h", "6h", "36h", *days]:
        assert_same_groups(cut(at, length)[0], local.dt.floor(length))
    for length, name in {"1W": "W", "MS": "M", "QS": "Q", "YS": "Y"}.items():
        assert_array_equal(cut(at, length)[1], local.dt.to_period(name).dt.start_time)
    for length in ["30s", "15min", "30min", "1h"]:
        numbers, starts = cut(at, length)
        # Lord Howe's summer time is half an hour, so its hours follow the clock.
        if (zone, length) == ("Australia/Lord_Howe", "1h"):
            assert_same_groups(numbers, local.dt.floor(length))
        else:
            assert_same_groups(numbers, at - (local - local.dt.floor(length)))
            assert_array_equal(starts, local.dt.floor(length))


def with_offsets(at):
    """Return the times as text, and as objects that know only their offset."""
    text = [each.isoformat() for each in at]
    return text, pd.Series(map(datetime.datetime.fromisoformat, text), dtype=object)


@pytest.mark.parametrize(
    "zone",
    ["America/New_York", "Europe/London", "Atlantic/Azores", "Africa/Casablanca"],
)
def test_times_with_offsets_are_cut_as_their_zone_is(zone):
    at = make_times(zone, 1000).sample(frac=1, random_state=0)
    for given in with_offsets(at):
        for length in ["1h", "6h", "1D", "2D", "1W", "1MS"]:
            assert_same_groups(cut(given, length)[0], cut(at, length)[0])


@pytest.mark.parametrize(
    ("zone", "month", "sent_in", "later"),
    [
        ("Europe/London", "2025-01", "Europe/London", "2025-07"),
        ("Europe/London", "2025-07", "Europe/London", "2025-12"),
        ("Atlantic/Azores", "2025-01", "Atlantic/Azores", "2025-07"),
        ("Atlantic/Azores", "2025-07", "Atlantic/Azores", "2025-12"),
        ("Europe/Berlin", "2025-01", "UTC", "2025-02"),
        ("UTC", "2025-07", "Europe/Berlin", "2025-12"),
    ],
)
def test_an_offset_of_zero_is_told_from_utc_by_the_season(zone, month, sent_in, later):
    old, new = (pd.date_range(m, periods=48, freq="h", tz=zone) for m in (month, later))
    forms = zip(with_offsets(old), with_offsets(new.tz_convert(sent_in)), strict=True)
    for fitted, sent in forms:
        clock = read_time_column(pd.DataFrame({"at": fitted}), "at").clock
        at, clock = read_time_column(pd.DataFrame({"at": sent}), "at", clock)
        assert_array_equal(clock.as_array(at), new.tz_localize(None))


def test_text_from_several_places_is_cut_at_the_commonest_offset():
    at = make_times("Etc/GMT-1", 1000)
    zones = np.resize(["Etc/GMT-1", "Etc/GMT-2", "Etc/GMT-1", "Asia/Tokyo"], len(at))
    text = [t.tz_convert(zone).isoformat() for t, zone in zip(at, zones, strict=True)]
    assert_array_equal(cut(text, "1D")[0], cut(at, "1D")[0])


def test_a_split_by_hours_in_singapore_begins_on_the_hour():
    at = pd.date_range("2025-03-01", periods=48, freq="10min", tz="Asia/Singapore")
    tests = [
        test for _, test in PeriodSplit("at", "1h").split(pd.DataFrame({"at": at}))
    ]
    assert [at[test].minute.tolist() for test in tests] == [[*range(0, 60, 10)]] * 4
