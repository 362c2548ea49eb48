"""A history's state in a Redis server.

Each id is a sorted set of its items, scored by time, with its state at minus infinity.
A call adds its items and reads its ids in one script, so none is ever lost. Features
are computed here, by the same pass as in memory. Once an id has gathered enough items,
a second script swaps them for a new state, unless another worker has done so first.
"""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from adacost._input.zones import SECONDS_PER_DAY
from adacost._redis import RedisStore, as_text, connected, key_of, run_script
from adacost._utils.typing import Floats
from adacost.history._events import entity_numbers
from adacost.history._kernels import TIME
from adacost.history._memory import Compute, Contents
from adacost.history._pass import Call, Outcome, Stored, join_ids
from adacost.history._settings import Settings

STORE_FORMAT = 1
_LOADING = "loading"
_IDS_PER_UPLOAD = 2000
# A member is its numbers in hexadecimal, then this many random bytes to make it unique.
_TAG_BYTES = 8
_FEWEST_ITEMS_TO_SWAP = 4

# KEYS: the settings, ids by expiry, tokens by time, the log's time, and then the ids.
_ADD = """
local stored = redis.call('GET', KEYS[1])
if stored ~= ARGV[1] then return {0, stored} end
local call, members, fresh = cjson.decode(ARGV[2]), {}, {}
for i = 5, #KEYS do
    local due = redis.call('ZRANGEBYSCORE', KEYS[i], '-inf', call.limit)
    members[i - 4] = table.concat(due, ' ')
end
-- Tokens last from the call's newest row on, so that a long call can be sent again.
local now, stamps = redis.call('GET', KEYS[4]) or call.limit, {}
if tonumber(now) < tonumber(call.limit) then now = call.limit end
for i, item in ipairs(call.items) do
    local member, time, slots, token, since = unpack(item)
    local last = token ~= '' and redis.call('ZSCORE', KEYS[3], token)
    local is_repeat = last and tonumber(since) <= tonumber(last) + tonumber(call.window)
    fresh[i] = is_repeat and 0 or 1
    if fresh[i] == 1 and call.writes then
        for _, slot in ipairs(slots) do
            redis.call('ZADD', KEYS[5 + slot], time, member)
        end
        if token ~= '' then stamps[#stamps + 1] = {token, since} end
    end
end
for _, stamp in ipairs(stamps) do
    local token, since = unpack(stamp)
    if tonumber(now) > tonumber(since) then since = now end
    redis.call('ZADD', KEYS[3], 'GT', since, token)
end
for i, id in ipairs(call.writes and call.ids or {}) do
    local expiry, seconds = unpack(id)
    redis.call('ZADD', KEYS[2], 'GT', expiry, KEYS[4 + i])
    if seconds ~= '' and redis.call('TTL', KEYS[4 + i]) < tonumber(seconds) then
        redis.call('EXPIRE', KEYS[4 + i], seconds)
    end
end
return {1, members, fresh}
"""
_SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return end
local call = cjson.decode(ARGV[2])
for i, id in ipairs(call.ids) do
    local key, n_states, old, new = KEYS[4 + i], unpack(id)
    local is_as_read = redis.call('ZCOUNT', key, '-inf', '-inf') == n_states
    for _, member in ipairs(old) do
        is_as_read = is_as_read and redis.call('ZSCORE', key, member)
    end
    if is_as_read then
        for _, pair in ipairs(new) do redis.call('ZADD', key, unpack(pair)) end
        for _, member in ipairs(old) do redis.call('ZREM', key, member) end
    end
end
if call.now ~= '-inf' then
    redis.call('SET', KEYS[4], call.now)
    redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', '(' .. call.oldest_token)
    local expired = redis.call(
        'ZRANGEBYSCORE', KEYS[2], '-inf', '(' .. call.now, 'LIMIT', 0, call.most_expired
    )
    for _, key in ipairs(expired) do
        redis.call('UNLINK', key)
        redis.call('ZREM', KEYS[2], key)
    end
end
"""


def read_settings(store: RedisStore) -> Settings | None:
    """Return the settings that a store was written under, or None if it is empty."""
    with connected(store) as client:
        stored = client.get(key_of(store, "history", "settings"))
    if stored is None:
        return None
    if as_text(stored) == _LOADING:
        raise ValueError(
            f"{store!r} is being loaded, or its loading was cut short. Wait for it, or "
            f"call store.clear() and load it again."
        )
    version, fields = json.loads(stored)
    if version != STORE_FORMAT:
        raise ValueError(
            f"{store!r} holds state in format {version}, and this release of adacost "
            f"reads format {STORE_FORMAT}. Upgrade adacost to use it."
        )
    return Settings(**fields)


def refuse_other_settings(store: RedisStore, stored: Settings, own: Settings) -> None:
    """Name the first setting in which a history differs from its store."""
    for name in own.__match_args__:
        if (theirs := getattr(stored, name)) != (ours := getattr(own, name)):
            raise ValueError(
                f"{store!r} was written under other settings: {name} is {theirs!r:.80} "
                f"there, and {ours!r:.80} here. Use the History that wrote it, or "
                f"another prefix."
            )


class ServerStore:
    """Does what ``MemoryStore`` does, for many processes."""

    def __init__(self, store: RedisStore, settings: Settings) -> None:
        self.store, self._settings = store, settings
        self._signature = f"[{STORE_FORMAT}, {settings.as_json}]"
        self._keys = [
            key_of(store, "history", n) for n in ("settings", "ids", "tokens", "now")
        ]

    def start(self) -> None:
        """Begin an empty history, unless another worker has."""
        with connected(self.store) as client:
            client.set(self._keys[0], self._signature, nx=True)

    def load(self, contents: Contents) -> None:
        """Fill an empty store. Workers refuse it until all is there."""
        ids, settings = contents.ids, self._settings
        with connected(self.store) as client:
            if not client.set(self._keys[0], _LOADING, nx=True):
                if stored := read_settings(self.store):
                    refuse_other_settings(self.store, stored, settings)
                raise ValueError(
                    f"{self.store!r} already holds a history, which may be live. Use "
                    f"another prefix, or call store.clear() first. Folds and searches "
                    f"need store=None."
                )
            now = max(contents.now, ids.items[:, TIME].min(initial=np.inf))
            expiries, pipe = ids.expiries(settings).tolist(), client.pipeline(False)
            for place, key in enumerate(self._names(ids.keys)):
                pipe.zadd(
                    key, {member: time for time, member in _members_of(ids, place)}
                )
                pipe.zadd(self._keys[1], {key: expiries[place]})
                if seconds := self._lifetime(expiries[place], now):
                    pipe.expire(key, seconds)
                if place % _IDS_PER_UPLOAD == 0:
                    pipe.execute()
            for token, time in zip(
                contents.tokens, contents.token_times.tolist(), strict=True
            ):
                pipe.zadd(self._keys[2], {_ascii(token): time})
            pipe.set(self._keys[0], self._signature).execute()

    def apply(self, call: Call, compute: Compute, writes: bool) -> Outcome:
        """Add the call's items if it ``writes``, and compute from its ids' state."""
        is_new = call.first_copies({}, self._settings.retry_window)
        members = _as_members(call.items)
        tokens = call.tokens or [None] * len(members)
        since = call.token_times if call.tokens else call.items[:, TIME]
        slots = [[slot for slot in own if slot >= 0] for own in call.slots.tolist()]
        sent = np.flatnonzero(is_new).tolist()
        request = {
            "limit": repr(call.until),
            "window": repr(self._settings.retry_window),
            "writes": writes,
            "items": [
                [
                    members[i],
                    repr(call.items.item(i, TIME)),
                    slots[i],
                    _ascii(tokens[i] or ""),
                    repr(since.item(i)),
                ]
                for i in sent
            ],
            "ids": self._expiries(call),
        }
        names = self._names(call.keys)
        is_ours, read, *fresh = self._run(_ADD, names, request)
        if not is_ours:
            self._refuse()
        is_new[sent] = fresh[0]
        read = [as_text(each).split() for each in read]
        outcome = compute(self._parse(call.keys, read), is_new)
        if writes:
            for item in np.flatnonzero(is_new).tolist():
                for slot in slots[item]:
                    read[slot].append(members[item])
            self._swap(names, read, outcome.after)
        return outcome

    def _expiries(self, call: Call) -> list[list[str]]:
        newest = np.full(len(call.keys) + 1, -np.inf)
        np.maximum.at(newest, call.slots, call.items[:, :1])
        expiries = newest[:-1] + self._settings.horizons[entity_numbers(call.keys)]
        now = call.items[:, TIME].min(initial=call.until)
        return [[repr(e), self._lifetime(e, now)] for e in expiries.tolist()]

    def _lifetime(self, expiry: float, now: float) -> str:
        """Return the seconds for which the server keeps an id, if times are dates.

        Ids are dropped as the log moves on; this also clears a log that has stopped.
        """
        seconds = min(max(expiry - now, 0) + SECONDS_PER_DAY, 2**40)
        return str(int(seconds)) if self._settings.is_date else ""

    def _swap(self, names: list[bytes], read: list[list[str]], after: Stored) -> None:
        keys, ids = [], []
        for place, old in enumerate(read):
            n_kept = len(after.items_of(place))
            if len(old) - n_kept > max(_FEWEST_ITEMS_TO_SWAP, n_kept // 2):
                new = [
                    [repr(time), member] for time, member in _members_of(after, place)
                ]
                keys.append(names[place])
                ids.append([int(self._is_state(old[0])), old, new])
        if ids:
            now = after.states.item(0, TIME)
            request = {"ids": ids, "now": repr(now), "most_expired": 1000 + len(names)}
            request["oldest_token"] = repr(now - self._settings.retry_window)
            self._run(_SWAP, keys, request)

    def _parse(self, keys: list[str], read: list[list[str]]) -> Stored:
        states, items = [], []
        for members in read:
            n_states = int(bool(members) and self._is_state(members[0]))
            states.append(
                _from_members(members[:1]) if n_states else self._settings.empty_state
            )
            items.append(
                _from_members(members[n_states:]).reshape(-1, self._settings.item_width)
            )
        return join_ids(keys, states, items)

    def _is_state(self, member: str) -> bool:
        return len(member) > 2 * (8 * self._settings.item_width + _TAG_BYTES)

    def _names(self, keys: list[str]) -> list[bytes]:
        return [key_of(self.store, "history", "id", _ascii(key)) for key in keys]

    def _run(self, script: str, names: list[bytes], request: dict[str, Any]) -> Any:
        values = self._signature, json.dumps(request)
        return run_script(self.store, script, [*self._keys, *names], values)

    def _refuse(self) -> None:
        if stored := read_settings(self.store):
            refuse_other_settings(self.store, stored, self._settings)
        raise ValueError(
            f"{self.store!r} holds no history: it was never loaded, or the server has "
            f"lost its data. Fit a History in memory, and call its move_to(store)."
        )


def _members_of(ids: Stored, place: int) -> list[tuple[float, str]]:
    """Return an id's state and items as members, each with its score."""
    items = ids.items_of(place)
    members = _as_members(ids.states[place][None]) + _as_members(items)
    return list(zip([-np.inf, *items[:, TIME].tolist()], members, strict=True))


def _as_members(rows: Floats) -> list[str]:
    return [
        (row.tobytes() + os.urandom(_TAG_BYTES)).hex() for row in rows.astype("<f8")
    ]


def _from_members(members: Iterable[str]) -> Floats:
    digits = "".join(member[: -2 * _TAG_BYTES] for member in members)
    return np.frombuffer(bytes.fromhex(digits), "<f8")


def _ascii(text: str) -> str:
    """Escape an id, so that any text has a name of its own."""
    return text.encode("unicode_escape").decode()
