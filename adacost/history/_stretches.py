"""Fitting a history to a log that is too large to hold, one time range at once."""

from typing import NamedTuple

from sklearn.base import clone

from adacost._input.table import as_table
from adacost._utils.threads import Threads
from adacost._utils.typing import Data, Floats
from adacost.history._events import read_events
from adacost.history._history import History
from adacost.history._memory import Contents, empty_contents, extend
from adacost.history._pass import read_as_settled, read_labels
from adacost.history._settings import (
    Settings,
    Survey,
    read_columns_named,
    survey_events,
)


class Plan(NamedTuple):
    """A history's settings and its features' names, for workers to share."""

    settings: Settings
    names: list[str]

    def follow(
        self, before: Contents | None, X: Data, y: Data, label_time: Data
    ) -> tuple[Floats, Contents]:
        """Return a stretch's features and the state after it, from that before it."""
        settings = self.settings
        events = read_as_settled(settings, X, settings.amounts)
        labels = read_labels(settings, events, X, y, label_time)
        return extend(
            settings, before or empty_contents(settings), events, labels, Threads()
        )


def survey_part(history: History, X: Data, y: Data) -> tuple[Survey, Floats]:
    """Return the survey of a part of a log, and its rows' times."""
    events = read_events(as_table(X), **read_columns_named(history))
    return survey_events(events, y), events.times.values


def make_plan(history: History, row: Data, survey: Survey) -> Plan:
    """Settle a history's parameters, given a row of its log and the log's survey."""
    own = clone(history)
    as_table(row).checked(own, reset=True)
    return Plan(own._settle(survey), own._names_)


def fit_to(history: History, row: Data, survey: Survey, contents: Contents) -> None:
    """Fit a history, given the state after its log's last stretch."""
    with history._fitting():
        as_table(row).checked(history, reset=True)
        history._settle(survey)
        history._keep(contents)
