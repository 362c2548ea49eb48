"""The service's tables.

Events, reports and the rows of sources are one log. Each entry has the next position,
with no gaps, and never changes. Times are seconds since 1970 in UTC, or the time
column's own numbers. Labels and actions are stored as text.
"""

from typing import Any

import sqlalchemy as sa

# Raise it, and add a migration, if a table or a saved record changes its meaning.
FORMAT = 1

metadata = sa.MetaData()
_JSON = sa.JSON(none_as_null=True)
_POSITION = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # There, the row id.


def _position() -> sa.Column[Any]:
    return sa.Column("position", _POSITION, primary_key=True, autoincrement=False)


# One row. Updating it is the write lock.
head = sa.Table(
    "adacost_service",
    metadata,
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("position", sa.BigInteger, nullable=False),  # of the newest entry
    sa.Column("version", sa.Integer, nullable=False),  # the active one
    sa.Column("epoch", sa.Integer, nullable=False),  # workers reload when it changes
    sa.Column("purged_before", sa.Double),
)

# One row: a worker's memory, at some position of the current epoch.
snapshot = sa.Table(
    "adacost_snapshot", metadata, sa.Column("state", sa.LargeBinary, nullable=False)
)

# One row, apart from the head so that each decision does not rewrite it.
settings = sa.Table(
    "adacost_settings", metadata, sa.Column("settings", sa.LargeBinary, nullable=False)
)

versions = sa.Table(
    "adacost_versions",
    metadata,
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("n_rows", sa.BigInteger, nullable=False),
    sa.Column("trained_until", sa.Double, nullable=False),
    sa.Column("model", sa.LargeBinary, nullable=False),
)

events = sa.Table(
    "adacost_events",
    metadata,
    _position(),
    sa.Column("event_id", sa.Text, nullable=False, unique=True),
    sa.Column("time", sa.Double, nullable=False, index=True),
    sa.Column("data", _JSON, nullable=False),
    # The label until a report replaces it: the past log's, or that of ``unreported``.
    sa.Column("default_label", sa.Text),
    sa.Column("default_label_time", sa.Double, index=True),
    # The rest is null for the past log, which the service did not decide.
    sa.Column("version", sa.Integer),
    sa.Column("action", sa.Text),
    sa.Column("instead_of", sa.Text),  # the action that exploring replaced
    sa.Column("chance", sa.Double),  # of an action that shows the outcome
    sa.Column("features", _JSON),  # those of History
    sa.Column("probabilities", _JSON),
    sa.Column("expected_costs", _JSON),
    sa.Column("surcharges", _JSON),
    sa.Column("limits", _JSON),  # by name: the price, what was left, and the charge
)

reports = sa.Table(
    "adacost_reports",
    metadata,
    _position(),
    sa.Column("event_id", sa.Text, nullable=False, index=True),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("label_time", sa.Double, nullable=False),
    sa.Column("is_first", sa.Boolean, nullable=False),  # it replaces the default label
    sa.Column("replaced_label", sa.Text),
    sa.Column("replaced_label_time", sa.Double),
)

sources = sa.Table(
    "adacost_sources",
    metadata,
    _position(),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("time", sa.Double),
    sa.Column("data", _JSON, nullable=False),
)
