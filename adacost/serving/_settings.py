"""What a service is told when it is created, and saving objects without pickle."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import skops.io

from adacost._decision.costs import find_action, stated_actions
from adacost._input.labels import find_label, read_known_labels
from adacost._input.periods import read_duration
from adacost._input.table import Table
from adacost._input.times import Clock, Times, read_time_column
from adacost._model.wrapped import stated_costs, walk
from adacost._saving.records import from_builtins, saved_as, to_builtins, trusted_types
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices, Label
from adacost._utils.validation import check_number
from adacost.history._history import split_history
from adacost.history._sources import refuse_indexed_times
from adacost.serving._columns import Kind, read_kinds, spell_times, to_series

_LONGEST_ID = 255


@saved_as("service settings")
class Settings(NamedTuple):
    """The log's columns, and how its events get their labels."""

    event_id: str
    time: str
    clock: Clock
    columns: dict[str, Kind]
    sources: dict[str, dict[str, Kind]]
    # By the text that the database holds.
    classes: dict[str, Label]
    actions: dict[str, Label]
    unreported: dict[str, str]
    label_delay: float
    explore: float
    seed: bytes

    @property
    def delay(self) -> Any:
        """``label_delay``, in the form of a parameter."""
        is_date = self.clock.is_date
        return timedelta(seconds=self.label_delay) if is_date else self.label_delay

    def read_times(self, table: Table) -> Times:
        """Return the rows' times, which must be of the log's kind."""
        return read_time_column(table, self.time, self.clock)

    def as_series(self, times: Floats) -> pd.Series:
        """Return times as a column on the log's clock."""
        kind = Kind("date", clock=self.clock) if self.clock.is_date else Kind("number")
        return to_series(spell_times(times, self.clock), kind)

    def find_actions(self, texts: list[str], actions: Array) -> Indices:
        """Return the position of each stored action among a rule's."""
        places = {text: actions.tolist().index(a) for text, a in self.actions.items()}
        return np.array([places[text] for text in texts], np.intp)

    def is_drawn(self, event_id: str) -> bool:
        """Draw an event for exploring, alike in all workers and for each resend."""
        digest = hashlib.blake2b(event_id.encode(), digest_size=8, key=self.seed)
        return int.from_bytes(digest.digest(), "big") < self.explore * 2**64


def read_settings(
    model: Estimator,
    X: Table,
    y: Data,
    sources: Mapping[str, Table],
    event_id: Any,
    label_delay: Any,
    unreported: Any,
    explore: float,
) -> Settings:
    """Check the arguments of ``create``, and take from the model what it states."""
    history = split_history(model)[0]
    if history is not None:
        event_id = history.event_id if event_id is None else event_id
        label_delay = history.label_delay if label_delay is None else label_delay
    if not isinstance(event_id, str):
        raise ValueError(
            f"event_id must name the column that identifies each event, so that one "
            f"that is sent again is decided once; got {event_id!r:.60}."
        )
    X.column(event_id, "event_id")
    times = read_time_column(X, time := stated_time(model))
    check_number("explore", explore, 0, 1)
    if sources and history is None:
        raise ValueError(
            "sources are read by a History; this model has none. Write "
            "make_pipeline(History(...), model)."
        )
    for table in sources.values():  # The log keeps no index for History to check.
        if time not in (table.names or ()):
            refuse_indexed_times(table, time)

    classes = np.unique(read_known_labels(y, len(X))[1])
    if classes.dtype.kind == "f":  # Whole numbers, beside missing ones.
        classes = classes.astype(np.int64)
    stated = (stated_actions(stated_costs(layer.model)) for layer in walk(model))
    actions = next((each for each in stated if each is not None), classes)
    if not isinstance(unreported := {} if unreported is None else unreported, Mapping):
        raise ValueError(
            f"unreported must be a dict of the label that each action's events get if "
            f"no report comes, as in {{'approve': 0}}; got {unreported!r:.60}."
        )
    if explore and not unreported:
        raise ValueError(
            "explore needs an action that shows the outcome; unreported lists none. "
            "List those actions, as in unreported={'approve': 0}."
        )
    return Settings(
        event_id,
        time,
        times.clock,
        read_kinds(X, event_id),
        {name: read_kinds(table) for name, table in sources.items()},
        {str(label): label for label in classes.tolist()},
        {str(action): action for action in actions.tolist()},
        {
            str(actions.item(find_action(action, actions, "unreported"))): str(
                classes.item(find_label(label, classes, "unreported"))
            )
            for action, label in unreported.items()
        },
        read_duration("label_delay", label_delay, times.clock),
        float(explore),
        # The same for the same log, and unknown to whoever chooses the ids.
        hashlib.blake2b(np.sort(times.values).tobytes()).digest(),
    )


def stated_time(model: Estimator) -> str:
    """Return the time column that a model, or the History before it, names."""
    parts = [split_history(model)[0], *(layer.model for layer in walk(model))]
    times = (getattr(part, "time", None) for part in parts)
    if not isinstance(time := next((t for t in times if t is not None), None), str):
        raise ValueError(
            f"A service needs a model that names the log's time column, as in "
            f"AdaCostClassifier(time='at'); got time={time!r}."
        )
    return time


def read_event_ids(table: Table, name: str | int) -> list[str]:
    """Return each row's id as text, so that 742, 742.0 and "742" are one id."""
    texts, places = table.ids(name, "event_id")
    return [check_event_id(texts[p] if p >= 0 else "") for p in places.tolist()]


def check_event_id(text: str) -> str:
    """Refuse an id that a database could not hold in an index."""
    if not (0 < len(text) <= _LONGEST_ID and text.isprintable()):
        raise ValueError(
            f"Every event needs an id of at most {_LONGEST_ID} printable characters; "
            f"got {text or None!r:.60}. Give it one."
        )
    return text


def dump(value: Any) -> bytes:
    """Save records and estimators in a form whose loading runs no code."""
    return bytes(skops.io.dumps(to_builtins(value)))


def load(saved: bytes, trusted: Sequence[str] = ()) -> Any:
    """Undo :func:`dump`, building only our types, skops' safe ones and ``trusted``."""
    known = [*trusted_types(), *trusted]
    try:
        return from_builtins(skops.io.loads(saved, trusted=known))
    except skops.io.exceptions.UntrustedTypesFoundException:
        names = [n for n in skops.io.get_untrusted_types(data=saved) if n not in known]
    if unnamed := [name for name in names if "<" in name]:
        raise TypeError(
            f"A function in a served model must be importable by its name; got "
            f"{unnamed[0]}. State it with column(), or define it in a module."
        )
    raise TypeError(
        f"A service loads a model's types only if they are trusted by name. If you "
        f"know these, pass trusted={names!r} to Service.create and to Service."
    )
