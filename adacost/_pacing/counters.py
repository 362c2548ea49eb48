"""What each limit has used so far, in this process or in a Redis server."""

import json
import os
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any, TypeVar

from adacost._decision.limits import add_use
from adacost._redis import RedisStore, Seen, key_of, run_script
from adacost._saving.records import saved_as

STORE_FORMAT = 2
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
    # When each period starts and ends, on the clock of the first row that used it.
    spans: dict[int, list[float]] = field(default_factory=dict)

    def pending(self) -> "Counters":
        """Return a copy for one call to update, whose ``paid`` holds only new ids."""
        used, n_rows, joined = dict(self.used), dict(self.n_rows), dict(self.joined)
        return Counters(self.first_open, used, n_rows, joined, {}, dict(self.spans))

    def used_at(self, period: int, time: float) -> float:
        """Return the use that counts against a row.

        That is its own period's, and that of any other which is still running by the
        clock that it began on. So a change of zone or offset starts no new count.
        """
        used = self.used.get(period, 0.0)
        for other, (start, end) in self.spans.items():
            if start <= time < end and other != period:
                used = add_use(used, self.used[other])
        return used

    def drop_closed(self) -> None:
        """Forget the periods before the first open one."""
        for by_period in (self.used, self.n_rows, self.joined, self.spans):
            for period in [each for each in by_period if each < self.first_open]:
                del by_period[period]
        self.paid = {k: v for k, v in self.paid.items() if v >= self.first_open}


# For each limit, the ids whose payment a call looks up, or None for all of them.
Ids = Sequence[list[str] | None]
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

    def transact(self, keys: list[str], ids: Ids, write: Write[_Result]) -> _Result:
        """Keep what ``write`` puts in the pending copies, unless it raises."""
        with self._lock:
            stored = [self._stored.get(key) or Counters() for key in keys]
            pending = [old.pending() for old in stored]
            result = write(stored, pending)
            for key, old, new in zip(keys, stored, pending, strict=True):
                old.paid.update(new.paid)
                new.paid = old.paid
                if new.first_open > old.first_open:
                    new.drop_closed()
                if new.n_rows:
                    self._stored[key] = new
            return result


# A call that others have overtaken so often locks the counters, or it might never end.
_TRIES_BEFORE_LEASE = 2
_LEAST_LEASE_SECONDS, _PAUSE_SECONDS = 0.1, 0.001

# A hash's field for a period is one of these names, a colon and the period's number.
_FIELDS = {"used": "used", "rows": "n_rows", "from": "joined", "span": "spans"}

# KEYS: the format, for each limit a hash of its counters and a sorted set of the ids
# that have paid, and the lease. One JSON reply is parsed faster than nested arrays.
_READ = """
if ARGV[3] ~= '0' then redis.call('SET', KEYS[#KEYS], ARGV[2], 'NX', 'PX', ARGV[3]) end
local stored = {}
for i, ids in ipairs(cjson.decode(ARGV[1])) do
    local paid = {}
    if ids == cjson.null then
        ids, paid = {}, redis.call('ZRANGE', KEYS[2 * i + 1], 0, -1)
    end
    for _, id in ipairs(ids) do
        if redis.call('ZSCORE', KEYS[2 * i + 1], id) then paid[#paid + 1] = id end
    end
    stored[i] = {redis.call('HGETALL', KEYS[2 * i]), paid}
end
return cjson.encode({redis.call('GET', KEYS[1]) or '1', stored})
"""
# Counts of rows just add up. Spending succeeds only if the field `turn` is as it was
# read: it goes up whenever someone spends, or closes a period.
_WRITE = """
local changes, holder = cjson.decode(ARGV[1]), redis.call('GET', KEYS[#KEYS])
for i, new in ipairs(changes) do
    local is_overtaken = (redis.call('HGET', KEYS[2 * i], 'turn') or '') ~= new.turn
    if #new.spent > 0 and (is_overtaken or holder and holder ~= ARGV[3]) then
        return 0
    end
end
redis.call('SET', KEYS[1], ARGV[2])
if holder == ARGV[3] then redis.call('DEL', KEYS[#KEYS]) end
for i, new in ipairs(changes) do
    local hash, paid = KEYS[2 * i], KEYS[2 * i + 1]
    for _, spent in ipairs(new.spent) do redis.call('HSET', hash, unpack(spent)) end
    for _, seen in ipairs(new.seen) do
        redis.call('HINCRBY', hash, 'rows:' .. seen[1], seen[2])
        local joined = redis.call('HGET', hash, 'from:' .. seen[1])
        if not joined or tonumber(seen[3]) < tonumber(joined) then
            redis.call('HSET', hash, 'from:' .. seen[1], seen[3])
        end
    end
    for _, id in ipairs(new.paid) do redis.call('ZADD', paid, id[1], id[2]) end
    local first = tonumber(new.first)
    local closes = first > tonumber(redis.call('HGET', hash, 'first') or '-inf')
    if closes or #new.spent > 0 then redis.call('HINCRBY', hash, 'turn', 1) end
    if closes then
        redis.call('HSET', hash, 'first', new.first)
        redis.call('ZREMRANGEBYSCORE', paid, '-inf', '(' .. new.first)
        for _, name in ipairs(redis.call('HKEYS', hash)) do
            if (tonumber(name:sub(6)) or first) < first then
                redis.call('HDEL', hash, name)
            end
        end
    end
end
return 1, true
"""


class ServerCounters:
    """Does what ``MemoryCounters`` does, for many processes."""

    def __init__(self, store: RedisStore, seen: Seen) -> None:
        self._store, self.seen = store, seen
        self._run = partial(run_script, store, "pacer", seen)

    def transact(self, keys: list[str], ids: Ids, write: Write[_Result]) -> _Result:
        """Keep what ``write`` puts in the pending copies, unless it raises."""
        name = partial(key_of, self._store, "pacer")
        names = [name(kind, key) for key in keys for kind in ("book", "paid")]
        names = [name("settings"), *names, name("lease")]
        holder, lease, n_tries = os.urandom(8).hex(), 0, 0
        while True:
            start = time.monotonic()
            reply = self._run(_READ, names, [json.dumps(ids), holder, lease])
            version, read = json.loads(reply)
            if int(version) > STORE_FORMAT:
                raise ValueError(
                    f"{self._store!r} holds a pacer in format {int(version)}, and this "
                    f"release reads formats up to {STORE_FORMAT}. Upgrade adacost."
                )
            stored, turns = zip(*(_parse(*each) for each in read), strict=True)
            pending = [old.pending() for old in stored]
            result = write(list(stored), pending)
            changes = list(map(_changes, stored, pending, turns))
            if not any(each["seen"] for each in changes) or self._run(
                _WRITE, names, [json.dumps(changes), STORE_FORMAT, holder]
            ):
                return result
            if (n_tries := n_tries + 1) >= _TRIES_BEFORE_LEASE:
                seconds = _LEAST_LEASE_SECONDS + 3 * (time.monotonic() - start)
                lease = int(1000 * seconds)
                time.sleep(_PAUSE_SECONDS)


CounterStore = MemoryCounters | ServerCounters


def _parse(fields: list[str], paid: list[str]) -> tuple[Counters, str]:
    """Return a limit's counters, and the hash's field ``turn``."""
    fields = list(fields)  # Lua spells an empty list as {}.
    values = dict(zip(fields[::2], fields[1::2], strict=True))
    old = Counters(float(values.pop("first", "-inf")))
    old.paid, turn = dict.fromkeys(paid, 0), values.pop("turn", "")
    for name, value in values.items():
        getattr(old, _FIELDS[name[:4]])[int(name[5:])] = json.loads(value)
    return old, turn


def _changes(old: Counters, new: Counters, turn: str) -> dict[str, Any]:
    """Spell numbers as text, which Lua passes on without rounding."""
    return {
        "turn": turn,
        "first": repr(new.first_open),
        "spent": [
            [f"used:{period}", repr(used), f"span:{period}", repr(new.spans[period])]
            for period, used in new.used.items()
            if used != old.used.get(period, 0.0)
        ],
        "seen": [
            [str(period), str(n_new), repr(new.joined[period])]
            for period, count in new.n_rows.items()
            if (n_new := count - old.n_rows.get(period, 0))
        ],
        "paid": [[str(period), name] for name, period in new.paid.items()],
    }
