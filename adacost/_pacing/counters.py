"""What each limit has used so far, in this process or in a Redis server."""

import json
import os
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

from adacost._redis import RedisStore, as_text, key_of, run_script
from adacost._saving.records import saved_as

STORE_FORMAT = 1
_Result = TypeVar("_Result")


@saved_as("limit book")
@dataclass
class Counters:
    """One limit's usage counters, by the number of each open period."""

    first_open: float = -float("inf")
    used: dict[int, float] = field(default_factory=dict)
    n_rows: dict[int, int] = field(default_factory=dict)
    # How far into each period its earliest row came, from 0 to 1.
    joined: dict[int, float] = field(default_factory=dict)
    # The ids that have paid, each after its period's number and a colon.
    paid: dict[str, int] = field(default_factory=dict)

    def pending(self) -> "Counters":
        """Return a copy for one call to update, whose ``paid`` holds only new ids."""
        return Counters(
            self.first_open, dict(self.used), dict(self.n_rows), dict(self.joined)
        )


# It gets the stored counters, and their pending copies to update. It is called again
# if another worker wrote in between.
Write = Callable[[list[Counters], list[Counters]], _Result]


class MemoryCounters:
    """The counters of all limits, in one process."""

    def __init__(self, stored: dict[str, Counters]) -> None:
        self._stored, self._lock = stored, Lock()

    def contents(self) -> dict[str, Counters]:
        """Return a copy of all counters."""
        with self._lock:
            return deepcopy(self._stored)

    def transact(
        self, keys: list[str], ids: list[list[str]], write: Write[_Result]
    ) -> _Result:
        """Keep what ``write`` puts in the pending copies, unless it raises."""
        with self._lock:
            stored = [self._stored.get(key) or Counters() for key in keys]
            pending = [old.pending() for old in stored]
            result = write(stored, pending)
            for key, old, new in zip(keys, stored, pending, strict=True):
                old.paid.update(new.paid)
                new.paid = old.paid
                is_moved = new.first_open > old.first_open
                self._stored[key] = _without_closed(new) if is_moved else new
            return result


def _without_closed(old: Counters) -> Counters:
    first = old.first_open
    return Counters(
        first,
        {period: used for period, used in old.used.items() if period >= first},
        {period: count for period, count in old.n_rows.items() if period >= first},
        {period: phase for period, phase in old.joined.items() if period >= first},
        {name: period for name, period in old.paid.items() if period >= first},
    )


# A call that others have overtaken so often locks the counters, or it might never end.
_TRIES_BEFORE_LEASE = 2
_LEAST_LEASE_SECONDS, _PAUSE_SECONDS = 0.1, 0.001

# KEYS: the format, for each limit a hash of its figures and a sorted set of ids, and
# the lease.
_READ = """
if ARGV[3] ~= '0' then redis.call('SET', KEYS[#KEYS], ARGV[2], 'NX', 'PX', ARGV[3]) end
local stored = {}
for i, ids in ipairs(cjson.decode(ARGV[1])) do
    local paid = {}
    for _, id in ipairs(ids) do
        if redis.call('ZSCORE', KEYS[2 * i + 1], id) then paid[#paid + 1] = id end
    end
    stored[i] = {redis.call('HGETALL', KEYS[2 * i]), paid}
end
return {redis.call('GET', KEYS[1]) or '', stored}
"""
# Counts of rows just add up. Spending succeeds only if nobody has spent since the read.
_WRITE = """
local pending, holder = cjson.decode(ARGV[1]), redis.call('GET', KEYS[#KEYS])
if holder == ARGV[3] then redis.call('DEL', KEYS[#KEYS]) end
for i, new in ipairs(pending) do
    local first = tonumber(redis.call('HGET', KEYS[2 * i], 'first') or '-inf')
    for _, spent in ipairs(new.spent) do
        if holder and holder ~= ARGV[3] then return 0 end
        local used = redis.call('HGET', KEYS[2 * i], 'used:' .. spent[1]) or '0.0'
        if used ~= spent[2] or tonumber(spent[1]) < first then return 0 end
    end
end
redis.call('SET', KEYS[1], ARGV[2])
for i, new in ipairs(pending) do
    local old, paid = KEYS[2 * i], KEYS[2 * i + 1]
    for _, spent in ipairs(new.spent) do
        redis.call('HSET', old, 'used:' .. spent[1], spent[3])
    end
    for _, seen in ipairs(new.seen) do
        redis.call('HINCRBY', old, 'rows:' .. seen[1], seen[2])
        local joined = redis.call('HGET', old, 'from:' .. seen[1])
        if not joined or tonumber(seen[3]) < tonumber(joined) then
            redis.call('HSET', old, 'from:' .. seen[1], seen[3])
        end
    end
    for _, id in ipairs(new.paid) do redis.call('ZADD', paid, id[1], id[2]) end
    local first = tonumber(new.first)
    if first > tonumber(redis.call('HGET', old, 'first') or '-inf') then
        redis.call('HSET', old, 'first', new.first)
        redis.call('ZREMRANGEBYSCORE', paid, '-inf', '(' .. new.first)
        for _, name in ipairs(redis.call('HKEYS', old)) do
            if (tonumber(name:sub(6)) or first) < first then
                redis.call('HDEL', old, name)
            end
        end
    end
end
return 1
"""


class ServerCounters:
    """Does what ``MemoryCounters`` does, for many processes."""

    def __init__(self, store: RedisStore, has_written: bool = False) -> None:
        self._store, self.has_written = store, has_written

    def transact(
        self, keys: list[str], ids: list[list[str]], write: Write[_Result]
    ) -> _Result:
        """Keep what ``write`` updates; ``ids`` are those that it may look up."""
        names = [key_of(self._store, "pacer", "settings")]
        names += [
            key_of(self._store, "pacer", kind, key)
            for key in keys
            for kind in ("book", "paid")
        ]
        names.append(key_of(self._store, "pacer", "lease"))
        caller, lease, n_tries = os.urandom(8).hex(), 0, 0
        while True:
            expects_data, start = self.has_written, time.monotonic()
            version, read = run_script(
                self._store, _READ, names, [json.dumps(ids), caller, lease]
            )
            self._check(as_text(version), expects_data)
            stored = [_parse(*each) for each in read]
            pending = [old.pending() for old in stored]
            result = write(stored, pending)
            changes = [_changes(*pair) for pair in zip(stored, pending, strict=True)]
            if not any(each["seen"] for each in changes):
                return result
            if run_script(
                self._store, _WRITE, names, [json.dumps(changes), STORE_FORMAT, caller]
            ):
                self.has_written = True
                return result
            if (n_tries := n_tries + 1) >= _TRIES_BEFORE_LEASE:
                seconds = _LEAST_LEASE_SECONDS + 3 * (time.monotonic() - start)
                lease = int(1000 * seconds)
                time.sleep(_PAUSE_SECONDS)

    def _check(self, version: str, expects_data: bool) -> None:
        if not version and expects_data:
            raise ValueError(
                f"{self._store!r} has lost what this Pacer had used, so a limit could "
                f"be exceeded. To start the period afresh, make a new Pacer."
            )
        if version and version != str(STORE_FORMAT):
            raise ValueError(
                f"{self._store!r} holds a pacer in format {version}, and this release "
                f"of adacost reads format {STORE_FORMAT}. Upgrade adacost to use it."
            )


def _parse(fields: list[Any], paid: list[Any]) -> Counters:
    old = Counters(paid=dict.fromkeys(map(as_text, paid), 0))
    for name, value in zip(map(as_text, fields[::2]), fields[1::2], strict=True):
        kind, _, period = name.partition(":")
        if kind == "first":
            old.first_open = float(value)
        elif kind == "used":
            old.used[int(period)] = float(value)
        elif kind == "from":
            old.joined[int(period)] = float(value)
        else:
            old.n_rows[int(period)] = int(value)
    return old


def _changes(old: Counters, new: Counters) -> dict[str, Any]:
    """Spell numbers as text, which Lua passes on without rounding."""
    return {
        "first": repr(new.first_open),
        "spent": [
            [str(period), repr(old.used.get(period, 0.0)), repr(used)]
            for period, used in new.used.items()
            if used != old.used.get(period, 0.0)
        ],
        "seen": [
            [
                str(period),
                str(count - old.n_rows.get(period, 0)),
                repr(new.joined[period]),
            ]
            for period, count in new.n_rows.items()
            if count != old.n_rows.get(period, 0)
        ],
        "paid": [[str(period), name] for name, period in new.paid.items()],
    }
