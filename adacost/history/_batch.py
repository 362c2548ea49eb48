"""Features for a whole log, or for one stretch of time of a log too large to hold."""

from typing import Any, NamedTuple

import numpy as np

from adacost._input.table import Table
from adacost._utils.threads import Threads
from adacost._utils.typing import Floats
from adacost.history._events import Events
from adacost.history._labels import Labels, replace_earlier
from adacost.history._layout import LOG, Layout
from adacost.history._memory import (
    Contents,
    empty_contents,
    pack,
    remember,
    unpack_tokens,
)
from adacost.history._pass import (
    Stored,
    for_source,
    make_call,
    nothing_stored,
    run_pass,
)


class Stretch(NamedTuple):
    """The log's rows of a stretch of time, their labels, and each source's rows."""

    X: Table
    events: Events
    labels: Labels | None
    sources: dict[str, Events]


def follow(
    layouts: dict[str, Any],
    before: dict[str, Contents],
    stretch: Stretch,
    threads: Threads,
) -> tuple[Floats, dict[str, Contents]]:
    """Return a stretch's features and the state after it, given that before it."""
    X, events, labels, sources = stretch
    ends = np.cumsum([layout.feature_ends[-1] for layout in layouts.values()])
    features, after = np.empty((ends[-1], len(X))), dict[str, Contents]()
    for (name, layout), out in zip(
        layouts.items(), np.split(features, ends[:-1]), strict=True
    ):
        old = before.get(name) or empty_contents(layout)
        if name == LOG:
            after[name] = _extend(layout, old, events, labels, threads, out)
        else:
            asked = for_source(layout, X, events), after[LOG].ids.log_time()
            after[name] = _extend(
                layout, old, sources[name], None, threads, out, *asked
            )
    return features, after


def _extend(
    layout: Layout,
    before: Contents,
    events: Events,
    labels: Labels | None,
    threads: Threads,
    features: Floats,
    rows: Events | None = None,
    open_from: float = np.inf,
) -> Contents:
    """Write the features of ``rows``, or else of the events; return the new state."""
    old, settings = before.ids, layout.settings
    if len(old.keys) > 1:
        events = events.with_keys_first(old.keys)
    rows = events if rows is None else rows.with_keys_first(events.keys)
    new = nothing_stored(rows.keys[len(old.keys) :], layout)
    stored = Stored(
        rows.keys,
        np.concatenate([old.states, new.states]),
        old.items,
        np.concatenate([old.starts, old.starts[-1] + new.starts[1:]]),
    )
    tokens, records = unpack_tokens(before)
    if labels and events.event_ids:
        labels = replace_earlier(labels, events, records, settings)
    call = make_call(events, layout, labels)._replace(open_from=open_from)
    is_new = call.first_copies(tokens, settings.retry_window)
    after = run_pass(layout, stored, call, is_new, rows, threads, features).after
    remember(call, is_new, -np.inf, tokens, records)
    return pack(layout, after, tokens, records)
