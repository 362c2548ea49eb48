"""A history's state in a Redis server.

Each id is a sorted set of its items, scored by time, with its state at minus infinity.
A call adds its items and reads its ids in one script, so none is ever lost. Features
are computed here, by the same pass as in memory. Once an id has gathered enough items,
a second script swaps them for a new state, unless another worker has done so first.
That script also drops the ids that the log's time has passed. No key has a TTL.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

import numpy as np

from adacost._redis import RedisStore, Seen, as_text, delete_part, key_of, run_script
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices
from adacost.history._events import entity_numbers
from adacost.history._kernels import EVENTS, TIME
from adacost.history._labels import Record
from adacost.history._layout import LOG, Layout
from adacost.history._memory import Compute, Contents, unpack_tokens
from adacost.history._pass import Call, Outcome, Stored, join_ids, run_pass
from adacost.history._settings import Settings

STORE_FORMAT = 2
_LOADING = "loading"
# A script holds up all other workers, so it takes at most this many items or ids.
_PART_SIZE = 2000
# A member is its numbers in hexadecimal, then this many random bytes to make it unique.
_TAG_BYTES = 8
_FEWEST_ITEMS_TO_SWAP = 4

_FIXED_KEYS = "settings", "ids", "tokens", "now", "latest", "labelled", "labels"

# KEYS: the settings, ids by expiry, tokens by time, the time of the whole log's state,
# that of the latest call with events, event ids by their label's time, those labels,
# and then the ids. A source has keys of its own, but for the settings.
_ADD = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return {} end
local call, members, fresh = cjson.decode(ARGV[2]), {}, {}
-- Labels can be folded into a state only if the events after them are read too.
local latest = not call.has_events and redis.call('GET', KEYS[5]) or call.limit
if tonumber(latest) < tonumber(call.limit) then latest = call.limit end
for i = 8, #KEYS do
    local due = redis.call('ZRANGEBYSCORE', KEYS[i], '-inf', latest)
    members[i - 7] = table.concat(due, ' ')
end
-- A full server refuses only a script's first write, and never a removal. So this lets
-- a long call finish, once its first part is stored.
if call.continues then redis.call('ZREM', KEYS[2], '') end
-- Tokens last from the call's newest row on, so that a long call can be sent again.
local reached = redis.call('GET', KEYS[4])
local now, stamps = reached or call.limit, {}
if tonumber(now) < tonumber(call.limit) then now = call.limit end
for i, item in ipairs(call.items) do
    local token, since = unpack(item, 4)
    local last = token ~= '' and redis.call('ZSCORE', KEYS[3], token)
    local is_repeat = last and tonumber(since) <= tonumber(last) + tonumber(call.window)
    fresh[i] = is_repeat and 0 or 1
    if is_repeat and call.stops_at_repeats then call.writes = false end
end
if not call.writes then return {members, fresh, {}} end
for i, item in ipairs(call.items) do
    local member, time, slots, token, since, event_id, label = unpack(item)
    if fresh[i] == 1 then
        for _, slot in ipairs(slots) do
            redis.call('ZADD', KEYS[8 + slot], time, member)
        end
        if token ~= '' then stamps[#stamps + 1] = {token, since} end
        if label then
            redis.call('ZADD', KEYS[6], time, event_id)
            redis.call('HSET', KEYS[7], event_id, label)
        end
    end
end
for _, stamp in ipairs(stamps) do
    local token, since = unpack(stamp)
    if tonumber(now) > tonumber(since) then since = now end
    redis.call('ZADD', KEYS[3], 'GT', since, token)
end
for i, expiry in ipairs(call.expiries) do
    redis.call('ZADD', KEYS[2], 'GT', expiry, KEYS[7 + i])
end
if call.has_events then redis.call('SET', KEYS[5], call.limit) end
local expired = redis.call(
    'ZRANGEBYSCORE', KEYS[2], '-inf', '(' .. (reached or '-inf'), 'LIMIT', 0, 99 + #KEYS
)
return {members, fresh, expired}, true
"""
# The ids are those to swap, and then those that had expired.
_SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
local call = cjson.decode(ARGV[2])
for i, id in ipairs(call.ids) do
    local key, n_states, old, new = KEYS[7 + i], unpack(id)
    local is_as_read = redis.call('ZCOUNT', key, '-inf', '-inf') == n_states
    for _, member in ipairs(old) do
        is_as_read = is_as_read and redis.call('ZSCORE', key, member)
    end
    if is_as_read then
        for _, member in ipairs(old) do redis.call('ZREM', key, member) end
        for _, pair in ipairs(new) do redis.call('ZADD', key, unpack(pair)) end
    end
end
local reached = tonumber(redis.call('GET', KEYS[4]) or '-inf')
for i = 8 + #call.ids, #KEYS do
    if tonumber(redis.call('ZSCORE', KEYS[2], KEYS[i]) or reached) < reached then
        redis.call('UNLINK', KEYS[i])
        redis.call('ZREM', KEYS[2], KEYS[i])
    end
end
if tonumber(call.now) > reached then
    redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', '(' .. call.oldest_token)
    local before = '(' .. call.oldest_label
    local old = redis.call('ZRANGEBYSCORE', KEYS[6], '-inf', before, 'LIMIT', 0, 4000)
    if #old > 0 then
        redis.call('ZREM', KEYS[6], unpack(old))
        redis.call('HDEL', KEYS[7], unpack(old))
    end
    redis.call('SET', KEYS[4], call.now)
end
return 1
"""
# ARGV: what the settings must be ('' for none), and what they become.
_SET_SETTINGS = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1, true
"""
# ARGV: a command and its two arguments for each of the KEYS.
_UPLOAD = """
for i, key in ipairs(KEYS) do
    redis.call(ARGV[3 * i - 2], key, unpack(ARGV, 3 * i - 1, 3 * i))
end
return 1, true
"""
# A loaded history replaces all that workers have seen before: see `_redis._GUARDS`.
_END_UPLOAD = """
redis.call('MSET', KEYS[1], ARGV[1], KEYS[5], ARGV[2])
redis.call('HSET', calls, 'floor', write_time)
return 1, true
"""
_READ_LABELS = "return redis.call('HMGET', KEYS[7], unpack(ARGV))"
_SCAN_IDS = "return redis.call('ZSCAN', KEYS[2], ARGV[1], 'COUNT', 1000)"
_PERSIST = "for _, key in ipairs(KEYS) do redis.call('PERSIST', key) end return 1"


def read_settings(store: RedisStore) -> Settings | None:
    """Return the settings that a store was written under, or None if it is empty.

    A store of format 1 is upgraded. Its ids had a TTL, which is taken off.
    """
    keys = [key_of(store, "history", name) for name in _FIXED_KEYS]
    run = partial(run_script, store, "history", Seen())
    stored = as_text(run("return redis.call('GET', KEYS[1]) or ''", keys, []))
    if not stored:
        return None
    if stored == _LOADING:
        raise ValueError(
            f"{store!r} is being loaded, or its loading was cut short. Wait for it, or "
            f"call store.clear() and load it again."
        )
    version, fields = json.loads(stored)
    if version > STORE_FORMAT:
        raise ValueError(
            f"{store!r} holds state in format {version}, and this release of adacost "
            f"reads formats up to {STORE_FORMAT}. Upgrade adacost to use it."
        )
    settings, cursor = Settings(**fields), None
    if version == 1:
        while cursor is None or int(cursor):
            cursor, names_and_scores = run(_SCAN_IDS, keys, [cursor or 0])
            run(_PERSIST, names_and_scores[::2], [])
        run(_SET_SETTINGS, keys, [stored, _signature(settings)])
    return settings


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
    """Does what ``MemoryStore`` does for one table, for many processes."""

    def __init__(self, store: RedisStore, layout: Layout) -> None:
        self.store, self._layout, self._settings = store, layout, layout.settings
        self._signature = _signature(layout.settings)
        own = () if layout.source == LOG else ("source", quote(layout.source, ""))
        self._key = partial(key_of, store, "history", *own)
        self._keys = [key_of(store, "history", "settings")]
        self._keys += map(self._key, _FIXED_KEYS[1:])
        self._run = partial(run_script, store, "history", store._seen_by_history)

    def start(self) -> None:
        """Begin an empty history, unless another worker has."""
        self._run(_SET_SETTINGS, self._keys, ["", self._signature])

    def load(self, tables: list[tuple[Layout, Contents]]) -> None:
        """Fill an empty store, the log first. Workers refuse it until all is there."""
        contents, settings = tables[0][1], self._settings
        run = partial(run_script, self.store, "history", seen := Seen())
        if not run(_SET_SETTINGS, self._keys, ["", _LOADING]):
            if stored := read_settings(self.store):
                refuse_other_settings(self.store, stored, settings)
            raise ValueError(
                f"{self.store!r} already holds a history, which may be live. Use "
                f"another prefix, or call store.clear() first. Folds and searches "
                f"need store=None."
            )
        entries = chain.from_iterable(
            ServerStore(self.store, layout)._entries(own) for layout, own in tables
        )
        latest = contents.ids.event_times()[0].max(initial=contents.now)
        try:
            while part := list(islice(entries, _PART_SIZE)):
                values = [value for entry in part for value in entry[1:]]
                run(_UPLOAD, [entry[0] for entry in part], values)
            run(_END_UPLOAD, self._keys, [self._signature, float(latest)])
        except BaseException:
            with suppress(ConnectionError):
                delete_part(self.store, "history")
            raise
        self.store._seen_by_history = seen

    def _entries(self, contents: Contents) -> Iterator[tuple[bytes, str, Any, Any]]:
        """Yield the key, the command and the arguments that store each part."""
        ids, (tokens, records) = contents.ids, unpack_tokens(contents)
        expiries = ids.expiries(self._layout).tolist()
        for place, key in enumerate(self._names(ids.keys)):
            yield self._keys[1], "ZADD", expiries[place], key
            yield from ((key, "ZADD", *pair) for pair in _members_of(ids, place))
        for token, time in tokens.items():
            yield self._keys[2], "ZADD", time, _ascii(token)
        for event_id, record in records.items():
            yield self._keys[5], "ZADD", record[1], _ascii(event_id)
            yield self._keys[6], "HSET", _ascii(event_id), json.dumps(record)

    def labels_of(self, event_ids: Iterable[str]) -> dict[str, Record]:
        """Return the current labels of those events that have one."""
        found, remaining = dict[str, Record](), iter(event_ids)
        while part := list(islice(remaining, _PART_SIZE)):
            labels = self._run(_READ_LABELS, self._keys, list(map(_ascii, part)))
            found |= {i: json.loads(r) for i, r in zip(part, labels, strict=True) if r}
        return found

    def apply(self, call: Call, compute: Compute, writes: bool) -> Outcome:
        """Add the call's items if it ``writes``, and compute from its ids' state."""
        is_new = call.first_copies({}, self._settings.retry_window)
        if max(len(call.items), len(call.keys)) <= _PART_SIZE:
            return self._apply(call, is_new, compute, writes)
        read, sent = [], np.flatnonzero(is_new)
        for start in range(0, max(len(sent), len(call.keys)), _PART_SIZE):
            part = slice(start, start + _PART_SIZE)
            keys, own = call.keys[part], sent[part]
            members, is_new[own], _ = self._add(call._replace(keys=keys), own)
            read += members
        outcome = compute(self._parse(call.keys, read), is_new)
        if writes:
            self._store_in_parts(call, np.flatnonzero(is_new))
        return outcome

    def _store_in_parts(self, call: Call, new: Indices) -> None:
        """Store a long call's new items in order of time, as if in short calls."""
        new = new[call.items[new, TIME].argsort(kind="stable")]
        if call.tokens:  # A token that counts twice in the call must not stop itself.
            last = {call.tokens[item]: item for item in new.tolist()}
            tokens = [
                t if last.get(t) == i else None for i, t in enumerate(call.tokens)
            ]
            call = call._replace(tokens=tokens)
        if self._layout.source == LOG:  # Each part would read all parts before it.
            call = call._replace(open_from=np.inf)
        for start in range(0, len(new), _PART_SIZE):
            part = _take(call, new[start : start + _PART_SIZE])

            def fold(stored: Stored, is_new: Array, part: Call = part) -> Outcome:
                return run_pass(self._layout, stored, part, is_new, None, Threads())

            try:
                self._apply(part, np.ones(len(part.items), bool), fold, True, start)
            except ConnectionError as error:
                if not start:
                    raise
                raise ConnectionError(
                    f"A long call is stored in parts, and this one broke off after its "
                    f"{start:,} earliest rows. Send the rest. {error.__cause__}"
                ) from error

    def _apply(
        self,
        call: Call,
        is_new: Array,
        compute: Compute,
        writes: bool,
        start: int | None = None,
    ) -> Outcome:
        """Do as :meth:`apply` in one script; a part of a long call has a ``start``."""
        is_part, continues = start is not None, bool(start)
        sent = np.flatnonzero(is_new)
        # Events that are sent again may be refused, so those beside them must wait.
        stops = not is_part and _has_events(call)
        waits = stops and len(sent) < len(is_new)
        members = _as_members(call.items[sent]) if writes and not waits else None
        read, is_new[sent], expired = self._add(call, sent, members, continues, stops)
        outcome = compute(self._parse(call.keys, read), is_new)
        if writes and stops and not is_new.all():
            self._store_in_parts(call, np.flatnonzero(is_new))
        elif members is not None:
            for item, member in zip(sent.tolist(), members, strict=True):
                for slot in call.slots[item].tolist() if is_new[item] else []:
                    if slot >= 0:
                        read[slot].append(member)
            # The items are stored, so the call must not fail. A later one will swap.
            with suppress(ConnectionError, ValueError):
                self._swap(call.keys, read, outcome.after, expired)
        return outcome

    def _add(
        self,
        call: Call,
        sent: Indices,
        members: list[str] | None = None,
        continues: bool = False,
        stops_at_repeats: bool = False,
    ) -> tuple[list[list[str]], list[int], list[bytes]]:
        """Return the ids' members, which ``sent`` items are new, and some expired ids.

        Given the items as ``members``, it stores the new ones.
        """
        items, writes = call.items[sent], members is not None
        since = call.token_times[sent] if call.tokens else items[:, TIME]
        fields = (
            members or [""] * len(sent),
            map(repr, items[:, TIME].tolist()),
            [[slot for slot in own if slot >= 0] for own in call.slots[sent].tolist()],
            [
                _ascii(call.tokens[i] or "") if call.tokens else ""
                for i in sent.tolist()
            ],
            map(repr, since.tolist()),
        )
        request = {
            "limit": repr(call.until),
            "window": repr(self._settings.retry_window),
            "writes": writes,
            "continues": continues,
            "stops_at_repeats": stops_at_repeats,
            "has_events": _has_events(call),
            "items": [
                (*own, *_label_of(call, item))
                for item, *own in zip(sent.tolist(), *fields, strict=True)
            ],
            "expiries": self._expiries(call) if writes else [],
        }
        keys = self._keys + self._names(call.keys)
        values = self._signature, json.dumps(request)
        if not (reply := self._run(_ADD, keys, values)):
            if stored := read_settings(self.store):  # This upgrades an older format.
                refuse_other_settings(self.store, stored, self._settings)
            reply = self._run(_ADD, keys, values)
        if not reply:
            raise ValueError(
                f"{self.store!r} holds no history: it was never loaded, or was "
                f"cleared. Fit a History in memory, and call its move_to(store)."
            )
        return [as_text(each).split() for each in reply[0]], reply[1], reply[2]

    def _expiries(self, call: Call) -> list[str]:
        newest = np.full(len(call.keys) + 1, -np.inf)
        np.maximum.at(newest, call.slots, call.items[:, :1])
        expiries = newest[:-1] + self._layout.horizons[entity_numbers(call.keys)]
        return list(map(repr, expiries.tolist()))

    def _swap(
        self,
        keys: list[str],
        read: list[list[str]],
        after: Stored,
        expired: list[bytes],
    ) -> None:
        swapped, ids = [], []
        for place, old in enumerate(read):
            n_kept = len(after.items_of(place))
            if len(old) - n_kept > max(_FEWEST_ITEMS_TO_SWAP, n_kept // 2):
                new = [
                    [repr(time), member] for time, member in _members_of(after, place)
                ]
                swapped.append(keys[place])
                ids.append([int(self._is_state(old[0])), old, new])
        if ids or expired:
            now = after.states.item(0, TIME)
            request = {"ids": ids, "now": repr(now)}
            request["oldest_token"] = repr(now - self._settings.retry_window)
            request["oldest_label"] = repr(now - self._layout.label_window)
            names = self._keys + self._names(swapped) + expired
            self._run(_SWAP, names, [self._signature, json.dumps(request)])

    def _parse(self, keys: list[str], read: list[list[str]]) -> Stored:
        states, items = [], []
        for members in read:
            n_states = int(bool(members) and self._is_state(members[0]))
            states.append(
                _from_members(members[:1]) if n_states else self._layout.empty_state
            )
            items.append(
                _from_members(members[n_states:]).reshape(-1, self._layout.item_width)
            )
        return join_ids(keys, states, items)

    def _is_state(self, member: str) -> bool:
        return len(member) > 2 * (8 * self._layout.item_width + _TAG_BYTES)

    def _names(self, keys: list[str]) -> list[bytes]:
        return [self._key("id", _ascii(key)) for key in keys]


def _signature(settings: Settings) -> str:
    return f"[{STORE_FORMAT}, {settings.as_json}]"


def _has_events(call: Call) -> bool:
    return bool(np.count_nonzero(call.items[:, EVENTS] > 0))


def _label_of(call: Call, item: int) -> tuple[str, ...]:
    """Return the event id and the label that an item leaves on record, if any."""
    found = call.records.get(item)
    return (_ascii(found[0]), json.dumps(found[1])) if found else ()


def _take(call: Call, items: Indices) -> Call:
    """Return some of a call's items, with only their own ids."""
    used = np.setdiff1d(slots := call.slots[items], -1)
    slots = np.where(slots < 0, -1, used.searchsorted(slots)).astype(slots.dtype)
    keys = [call.keys[slot] for slot in used.tolist()]
    call = call._replace(keys=keys, items=call.items[items], slots=slots)
    if not call.tokens:
        return call
    tokens = [call.tokens[item] for item in items.tolist()]
    places = enumerate(items.tolist())
    records = {new: call.records[old] for new, old in places if old in call.records}
    times = call.token_times[items]
    return call._replace(tokens=tokens, token_times=times, records=records)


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
