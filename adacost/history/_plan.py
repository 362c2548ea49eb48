"""Fitting a history to a log that is too large to hold, from a survey of it."""

from typing import NamedTuple

from adacost._input.table import Table, as_table
from adacost._utils.typing import Data
from adacost.history._history import History
from adacost.history._memory import Contents
from adacost.history._settings import Settings, Survey


class Plan(NamedTuple):
    """A history's settings and its features' names, for workers to share."""

    settings: Settings
    names: list[str]


def make_plan(
    history: History, row: Data, survey: Survey, sources: dict[str, Table]
) -> Plan:
    """Resolve a history's settings, given a row of its log and the log's survey."""
    as_table(row).checked(history, reset=True)
    return Plan(history._resolve(survey, sources), history._names_)


def fit_to(
    history: History,
    row: Data,
    survey: Survey,
    sources: dict[str, Table],
    contents: dict[str, Contents],
) -> None:
    """Fit a history, given the state after its log's last stretch."""
    with history._fitting():
        make_plan(history, row, survey, sources)
        history._keep(contents)
