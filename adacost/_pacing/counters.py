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
    # For each period with a use: its calendar's name, start, end and time of last use.
    spans: dict[int, list[Any]] = field(default_factory=dict)

    def pending(self, ids: list[str] | None) -> "Counters":
        """Return a copy for one call to update, with only these of the paid ids."""
        ids = list(self.paid) if ids is None else ids
        paid = {name: self.paid[name] for name in ids if name in self.paid}
        by_period = self.used.copy(), self.n_rows.copy(), self.joined.copy()
        return Counters(self.first_open, *by_period, paid, self.spans.copy())

    def drop_closed(self) -> None:
        """Forget the periods before the first open one."""
        for by_period in (self.used, self.n_rows, self.joined, self.spans):
            for period in [each for each in by_period if each < self.first_open]:
                del by_period[period]
        self.paid = {k: v for k, v in self.paid.items() if v >= self.first_open}


# For each limit, the ids whose payment a call looks up, or None for all of them.
Ids = Sequence[list[str] | None]
# It updates the pending counters, and is called again if another worker was faster.
Write = Callable[[list[Counters]], _Result]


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
            result = write(pending := list(map(Counters.pending, stored, ids)))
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

# KEYS: the format, the lock, and for each limit a hash of its counters and a sorted set
# of the ids that have paid. The lock's lease has no TTL, which would let it be evicted.
# One JSON reply is parsed faster than nested arrays.
_READ = """
local asked, holder, lease = unpack(cjson.decode(ARGV[1]))
local turn, ends = unpack(redis.call('HMGET', KEYS[2], 'turn', 'ends'))
if lease > 0 and tonumber(ends or 0) < write_time then
    redis.call('HSET', KEYS[2], 'holder', holder, 'ends', write_time + 1e6 * lease)
end
local stored = {}
for i, ids in ipairs(asked) do
    local paid = {}
    if ids == cjson.null then
        ids, paid = {}, redis.call('ZRANGE', KEYS[2 * i + 2], 0, -1)
    end
    for _, id in ipairs(ids) do
        if redis.call('ZSCORE', KEYS[2 * i + 2], id) then paid[#paid + 1] = id end
    end
    stored[i] = {redis.call('HGETALL', KEYS[2 * i + 1]), paid}
end
return cjson.encode({redis.call('GET', KEYS[1]) or '1', turn or '0', stored})
"""
# Counts of rows just add up. A call that changes anything else gives the `turn` that it
# has read, and fails if another such call came in between, or holds the lease.
_WRITE = """
local format, own_turn, own, commands = unpack(cjson.decode(ARGV[1]))
local lock = redis.call('HMGET', KEYS[2], 'turn', 'holder', 'ends')
local turn, holder, ends = unpack(lock)
local is_locked = holder ~= own and tonumber(ends or 0) >= write_time
if own_turn and (is_locked or own_turn ~= (turn or '0')) then return 0 end
redis.call('SET', KEYS[1], format)
if own_turn then redis.call('HINCRBY', KEYS[2], 'turn', 1) end
if holder == own then redis.call('HDEL', KEYS[2], 'holder', 'ends') end
for i, of_limit in ipairs(commands) do
    for _, command in ipairs(of_limit) do
        local key = KEYS[command[1]:sub(1, 1) == 'H' and 2 * i + 1 or 2 * i + 2]
        redis.call(command[1], key, unpack(command, 2))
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
        names = [name("settings"), name("lock"), *names]
        holder, lease, n_tries = os.urandom(8).hex(), 0.0, 0
        while True:
            start = time.monotonic()
            reply = self._run(_READ, names, [json.dumps([ids, holder, lease])])
            version, turn, read = json.loads(reply)
            if int(version) > STORE_FORMAT:
                raise ValueError(
                    f"{self._store!r} holds a pacer in format {int(version)}, and this "
                    f"release reads formats up to {STORE_FORMAT}. Upgrade adacost."
                )
            stored = [_parse(*each) for each in read]
            result = write(pending := [old.pending(None) for old in stored])
            commands = list(map(_commands, stored, pending))
            only_counts = all(each[0] == "HINCRBY" for own in commands for each in own)
            request = [STORE_FORMAT, not only_counts and turn, holder, commands]
            if not any(commands) or self._run(_WRITE, names, [json.dumps(request)]):
                return result
            if (n_tries := n_tries + 1) >= _TRIES_BEFORE_LEASE:
                lease = _LEAST_LEASE_SECONDS + 3 * (time.monotonic() - start)
                time.sleep(_PAUSE_SECONDS)


CounterStore = MemoryCounters | ServerCounters


def _parse(fields: list[str], paid: list[str]) -> Counters:
    fields = list(fields)  # Lua spells an empty list as {}.
    values = dict(zip(fields[::2], fields[1::2], strict=True))
    values.pop("turn", None)  # of format 1
    old = Counters(float(values.pop("first", "-inf")), paid=dict.fromkeys(paid, 0))
    for name, value in values.items():
        getattr(old, _FIELDS[name[:4]])[int(name[5:])] = json.loads(value)
    return old


def _commands(old: Counters, new: Counters) -> list[list[str]]:
    """List the Redis commands that turn ``old`` into ``new``, without their keys."""
    commands = [["ZADD", str(n), i] for i, n in new.paid.items() if i not in old.paid]
    if new.first_open > old.first_open:
        new.drop_closed()
        commands.append(["HSET", "first", str(new.first_open)])
        commands.append(["ZREMRANGEBYSCORE", "-inf", f"({new.first_open}"])
    for kind, attribute in _FIELDS.items():
        before, after = getattr(old, attribute), getattr(new, attribute)
        commands += [["HDEL", f"{kind}:{n}"] for n in before if n not in after]
        commands += [
            ["HINCRBY", f"rows:{n}", str(value - before.get(n, 0))]
            if kind == "rows"
            else ["HSET", f"{kind}:{n}", json.dumps(value)]
            for n, value in after.items()
            if value != before.get(n)
        ]
    return commands
