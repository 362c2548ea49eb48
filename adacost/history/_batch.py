"""Features for a whole log, or for one stretch of time of a log too large to hold."""

from typing import Any, TypeVar

import numpy as np

from adacost._input.table import Table
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats
from adacost.history._calls import Call, Labels, make_call
from adacost.history._events import ONE_THREAD, Events
from adacost.history._layout import LOG
from adacost.history._memory import Contents, empty_contents, pack, remember
from adacost.history._pass import Stored, nothing_stored, run_pass
from adacost.history._sources import for_source

_Keyed = TypeVar("_Keyed", Call, Events)


def follow(
    layouts: dict[str, Any],
    before: dict[str, Contents],
    X: Table,
    events: Events,
    labels: Labels,
    sources: dict[str, Call],
    threads: Threads = ONE_THREAD,
) -> tuple[Floats, dict[str, Contents]]:
    """Return a stretch's features and the state after it, given that before it."""
    ends = np.cumsum([layout.feature_ends[-1] for layout in layouts.values()])
    features, after = np.empty((ends[-1], len(X))), dict[str, Contents]()
    for (name, layout), out in zip(
        layouts.items(), np.split(features, ends[:-1]), strict=True
    ):
        contents = before.get(name) or empty_contents(layout)
        old, (tokens, records) = contents.ids, contents.as_dicts()
        if name == LOG:
            rows = _with_keys_first(events, old.keys)
            call = make_call(layout, rows, labels, records)
        else:
            call = _with_keys_first(sources[name], old.keys)
            call = call._replace(open_from=after[LOG].ids.log_time())
            rows = _with_keys_first(for_source(layout, X, events), call.keys)
        new = nothing_stored(rows.keys[len(old.keys) :], layout)
        states = np.concatenate([old.states, new.states])
        starts = np.concatenate([old.starts, old.starts[-1] + new.starts[1:]])
        stored = Stored(rows.keys, states, old.items, starts)
        is_new = call.first_copies(tokens, layout.settings.retry_window)
        outcome = run_pass(layout, call, stored, is_new, rows, threads, out)
        remember(call, is_new, -np.inf, tokens, records)
        after[name] = pack(layout, outcome.after, tokens, records)
    return features, after


def _with_keys_first(own: _Keyed, keys: list[str]) -> _Keyed:
    """Renumber the slots, so that some given keys come first."""
    if own.keys[: len(keys)] == keys:
        return own
    places = {key: place for place, key in enumerate(keys)}
    codes: list[int] = [places.setdefault(key, len(places)) for key in own.keys]
    slots = np.array([*codes, -1], np.int32)[own.slots]
    return own._replace(keys=list(places), slots=slots)
