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
from hashlib import sha256
from itertools import chain, islice
from typing import Any
from urllib.parse import quote

import numpy as np

from adacost._redis import RedisStore, Seen, as_text, delete_part, key_of, run_script
from adacost._utils.threads import Threads
from adacost._utils.typing import Array, Floats, Indices
from adacost.history._calls import LONG_AGO, Call, Record
from adacost.history._events import ONE_THREAD, Events, entity_numbers
from adacost.history._guards import refuse_late_repeats
from adacost.history._kernels import EVENTS, TIME
from adacost.history._layout import LOG, Layout
from adacost.history._memory import Contents
from adacost.history._pass import Outcome, Stored, join_ids, run_pass
from adacost.history._settings import Settings

STORE_FORMAT = 2
_LOADING = "loading"
# A script holds up all other workers, so it takes at most this many items or ids.
_PART_SIZE = 2000
# A member is its numbers in hexadecimal, then this many random bytes to make it unique.
_TAG_BYTES = 8
_FEWEST_ITEMS_TO_SWAP, _MOST_ANSWERS = 4, 8

# A script's KEYS start with these. A source has its own, but for the settings.
_FIXED_KEYS = (
    "settings",
    "ids",  # by expiry
    "tokens",  # by time
    "now",  # the time of the whole log's state
    "latest",  # that of the latest call with events
    "labelled",  # event ids by their label's time
    "labels",  # by event id
    "unfinished",  # how many items of a long call are stored, by its digest
)
# The further KEYS are ids, which it reads. It stores any items, unless one is a repeat.
_ADD = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return {} end
local call, members, stamps = cjson.decode(ARGV[2]), {}, {}
-- Labels can be folded into a state only if the events after them are read too.
local latest = not call.has_events and redis.call('GET', KEYS[5]) or call.limit
if tonumber(latest) < tonumber(call.limit) then latest = call.limit end
for i = 9, #KEYS do
    local due = redis.call('ZRANGEBYSCORE', KEYS[i], '-inf', latest)
    members[i - 8] = table.concat(due, ' ')
end
for i, token in ipairs(call.tokens) do
    stamps[i] = redis.call('ZSCORE', KEYS[3], token[1]) or '-inf'
    if tonumber(token[2]) <= stamps[i] + call.window then call.items = nil end
end
if not call.items then return {members, stamps} end
if call.progress then
    -- A full server refuses only a script's first write, and never a removal. So a
    -- long call can finish, once its first part is stored.
    local digest, start, stop = unpack(call.progress)
    if start > 0 then redis.call('HDEL', KEYS[8], digest) end
    redis.call('HSET', KEYS[8], digest, stop)
end
for _, item in ipairs(call.items) do
    local member, time, slots = unpack(item)
    for _, slot in ipairs(slots) do redis.call('ZADD', KEYS[9 + slot], time, member) end
end
-- Tokens last from the call's newest row on, so that a long call can be sent again.
local reached = redis.call('GET', KEYS[4]) or '-inf'
local now = tonumber(reached) > tonumber(call.limit) and reached or call.limit
for _, token in ipairs(call.tokens) do
    local name, since, event_id, due, label = unpack(token)
    redis.call('ZADD', KEYS[3], 'GT', since, name, now, name)
    if label then
        redis.call('ZADD', KEYS[6], due, event_id)
        redis.call('HSET', KEYS[7], event_id, label)
    end
end
for i, expiry in ipairs(call.expiries) do
    redis.call('ZADD', KEYS[2], 'GT', expiry, KEYS[8 + i])
end
if call.has_events then redis.call('SET', KEYS[5], call.limit) end
local expired = redis.call(
    'ZRANGEBYSCORE', KEYS[2], '-inf', '(' .. reached, 'LIMIT', 0, 99 + #KEYS
)
return {members, {}, expired}, true
"""
# The ids are those to swap, and then those that had expired.
_SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
local call = cjson.decode(ARGV[2])
for i, id in ipairs(call.ids) do
    local key, n_states, old, new = KEYS[8 + i], unpack(id)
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
for i = 9 + #call.ids, #KEYS do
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
_READ_PROGRESS = "return redis.call('HGET', KEYS[8], ARGV[1]) or 0"
_END_PROGRESS = "return redis.call('HDEL', KEYS[8], ARGV[1])"
_SCAN_IDS = "return redis.call('ZSCAN', KEYS[2], ARGV[1], 'COUNT', 1000)"
_PERSIST = "for _, key in ipairs(KEYS) do redis.call('PERSIST', key) end return 1"


def checked(store: Any) -> RedisStore:
    """Refuse a ``store`` parameter of another type."""
    if not isinstance(store, RedisStore):
        raise TypeError(
            f"store must be a RedisStore or None; got a {type(store).__name__}. Pass "
            f"RedisStore(client_or_url, prefix)."
        )
    return store


def read_settings(store: RedisStore) -> Settings | None:
    """Return the settings that a store was written under, or None if it is empty.

    A store of format 1 is upgraded. Its ids had a TTL, which is taken off.
    """
    keys = [key_of(checked(store), "history", name) for name in _FIXED_KEYS]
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
        self.store, self._layout = checked(store), layout
        self._signature = _signature(layout.settings)
        self._window = layout.settings.retry_window
        own = () if layout.source == LOG else ("source", quote(layout.source, ""))
        self._key = partial(key_of, store, "history", *own)
        self._keys = [key_of(store, "history", "settings")]
        self._keys += map(self._key, _FIXED_KEYS[1:])

    def _run(self, script: str, *values: Any, ids: Iterable[bytes] = ()) -> Any:
        seen, keys = self.store._seen_by_history, [*self._keys, *ids]
        return run_script(self.store, "history", seen, script, keys, values)

    def start(self) -> None:
        """Begin an empty history, unless another worker has."""
        self._run(_SET_SETTINGS, "", self._signature)

    def load(self, layouts: dict[str, Layout], contents: dict[str, Contents]) -> None:
        """Fill an empty store with each table. Workers refuse it until all is there."""
        run = partial(run_script, self.store, "history", seen := Seen())
        if not run(_SET_SETTINGS, self._keys, ["", _LOADING]):
            self._check_settings()
            raise ValueError(
                f"{self.store!r} already holds a history, which may be live. Use "
                f"another prefix, or call store.clear() first. Folds and searches "
                f"need store=None."
            )
        entries = chain.from_iterable(
            ServerStore(self.store, layout)._entries(contents[name])
            for name, layout in layouts.items()
        )
        latest = contents[LOG].ids.newest_event()
        try:
            while part := list(islice(entries, _PART_SIZE)):
                values = [value for entry in part for value in entry[1:]]
                run(_UPLOAD, [entry[0] for entry in part], values)
            run(_END_UPLOAD, self._keys, [self._signature, latest])
        except BaseException:
            with suppress(ConnectionError):
                delete_part(self.store, "history")
            raise
        self.store._seen_by_history = seen

    def _entries(self, contents: Contents) -> Iterator[tuple[bytes, str, Any, Any]]:
        """Yield the key, the command and the arguments that store each part."""
        ids, (tokens, records) = contents.ids, contents.as_dicts()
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
            labels = self._run(_READ_LABELS, *map(_ascii, part))
            found |= {i: json.loads(r) for i, r in zip(part, labels, strict=True) if r}
        return found

    def read(
        self, call: Call, rows: Events | None = None, threads: Threads = ONE_THREAD
    ) -> Outcome:
        """Give features to ``rows``, from the call's ids and its new items."""
        return run_pass(self._layout, call, *self._fetch(call), rows, threads)

    def _fetch(self, call: Call) -> tuple[Stored, Array]:
        read, stamps, tokens = list[Any](), list[Any](), _tokens_of(call)
        for start in range(0, max(len(tokens), len(call.keys)), _PART_SIZE):
            part = slice(start, start + _PART_SIZE)
            reply = self._send(call, call.keys[part], tokens=tokens[part])
            read, stamps = read + reply[0], stamps + reply[1]
        stored = dict(zip(filter(None, call.tokens), map(float, stamps), strict=True))
        is_new = call.first_copies(stored, self._window)
        return self._parse(call.keys, read), is_new

    def apply(
        self, call: Call, rows: Events | None = None, threads: Threads = ONE_THREAD
    ) -> Outcome:
        """Do as :meth:`read`, and store the new items."""
        size = max(len(call.items), len(call.keys) // call.slots.shape[1])
        fits = size <= _PART_SIZE and call.first_copies({}, self._window).all()
        outcome = self._add(call, rows, threads) if fits else None
        return outcome or self._apply_in_parts(call, rows, threads)

    def _apply_in_parts(
        self, call: Call, rows: Events | None, threads: Threads
    ) -> Outcome:
        """Answer a call that is long or has repeats, and then store its new items.

        The server counts what is stored of it. So if it breaks off and is sent again,
        only the rest is stored.
        """
        digest, answers = _digest(call), self.store._seen_by_history.answers
        n_stored = int(self._run(_READ_PROGRESS, digest))
        # Labels that replace others are in order, each after its withdrawal.
        order = np.arange(len(call.items))
        if not call.records:
            order = call.items[:, TIME].argsort(kind="stable")
        stored, is_new = self._fetch(call)
        is_new[order[:n_stored]] = False
        outcome = run_pass(self._layout, call, stored, is_new, rows, threads)
        if n_stored:  # Its rows may now see themselves, so an earlier answer is better.
            self._add_parts(call, order, is_new, digest)
            refuse_late_repeats(outcome := answers.get(digest, outcome))
        else:
            refuse_late_repeats(outcome)
            answers[digest] = outcome
            for oldest in list(answers)[:-_MOST_ANSWERS]:
                answers.pop(oldest, None)
            self._add_parts(call, order, is_new, digest)
        answers.pop(digest, None)
        with suppress(ConnectionError, ValueError):  # All is stored: it must not fail.
            self._run(_END_PROGRESS, digest)
        return outcome

    def _add_parts(
        self, call: Call, order: Indices, is_new: Array, digest: str
    ) -> None:
        if call.tokens:  # A token that counts twice in the call must not stop itself.
            last = {call.tokens[item]: item for item in order[is_new[order]].tolist()}
            own = [t if last.get(t) == i else None for i, t in enumerate(call.tokens)]
            call = call._replace(tokens=own)
        if self._layout.source == LOG and len(order) > _PART_SIZE:
            call = call._replace(open_from=np.inf)  # Or a part would read all before.
        for start in range(0, len(order), _PART_SIZE):
            items = order[start : start + _PART_SIZE]
            part = call.take(items[is_new[items]])
            progress = digest, start, start + len(items)
            try:
                while len(part.items) and not self._add(part, progress=progress):
                    # Another worker has just stored some of these.
                    part = part.take(np.flatnonzero(self._fetch(part)[1]))
            except ConnectionError as error:
                if not start:
                    raise
                raise ConnectionError(
                    f"A long call is stored in parts, and this one broke off after "
                    f"{start:,} rows. Send the same call again, which stores only the "
                    f"rest. {error.__cause__}"
                ) from error

    def _add(
        self,
        call: Call,
        rows: Events | None = None,
        threads: Threads = ONE_THREAD,
        **request: Any,
    ) -> Outcome | None:
        """Store all items in one script; or none and return None, if one repeats."""
        members = _as_members(call.items)
        slots = [[slot for slot in own if slot >= 0] for own in call.slots.tolist()]
        times = map(repr, call.items[:, TIME].tolist())
        newest = np.full(len(call.keys) + 1, -np.inf)
        np.maximum.at(newest, call.slots, call.items[:, :1])
        expiries = newest[:-1] + self._layout.horizons[entity_numbers(call.keys)]
        request["items"] = list(zip(members, times, slots, strict=True))
        request["expiries"] = list(map(repr, expiries.tolist()))
        read, _, *expired = self._send(
            call, call.keys, tokens=_tokens_of(call), **request
        )
        if not expired:
            return None
        stored, is_new = self._parse(call.keys, read), np.ones(len(members), bool)
        outcome = run_pass(self._layout, call, stored, is_new, rows, threads)
        for member, own in zip(members, slots, strict=True):
            for slot in own:
                read[slot].append(member)
        # The items are stored, so the call must not fail. A later one will swap.
        with suppress(ConnectionError, ValueError):
            self._swap(call.keys, read, outcome.after, expired[0])
        return outcome

    def _send(self, call: Call, keys: list[str], **request: Any) -> list[Any]:
        """Run ``_ADD``, and return its reply with each id's members as a list."""
        request["limit"] = repr(call.until)
        request["window"] = repr(self._window)
        request["has_events"] = bool(np.count_nonzero(call.items[:, EVENTS] > 0))
        values, ids = (self._signature, json.dumps(request)), self._names(keys)
        if not (reply := self._run(_ADD, *values, ids=ids)):
            self._check_settings()  # This upgrades an older format.
            reply = self._run(_ADD, *values, ids=ids)
        if not reply:
            raise ValueError(
                f"{self.store!r} holds no history: it was never loaded, or was "
                f"cleared. Fit a History in memory, and call its move_to(store)."
            )
        return [[as_text(each).split() for each in reply[0]], *reply[1:]]

    def _check_settings(self) -> None:
        if stored := read_settings(self.store):
            refuse_other_settings(self.store, stored, self._layout.settings)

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
                new = _members_of(after, place)
                swapped.append(keys[place])
                ids.append([int(self._is_state(old[0])), old, new])
        if ids or expired:
            now = after.states.item(0, TIME)
            request = {"ids": ids, "now": repr(now)}
            request["oldest_token"] = repr(now - self._window)
            request["oldest_label"] = repr(now - self._layout.label_window)
            names = self._names(swapped) + expired
            self._run(_SWAP, self._signature, json.dumps(request), ids=names)

    def _parse(self, keys: list[str], read: list[list[str]]) -> Stored:
        states, items, layout = [], [], self._layout
        for members in read:
            has_state = bool(members) and self._is_state(members[0])
            states.append(_numbers(members[:1]) if has_state else layout.empty_state)
            items.append(_numbers(members[has_state:]).reshape(-1, layout.item_width))
        return join_ids(keys, states, items)

    def _is_state(self, member: str) -> bool:
        return len(member) > 2 * (8 * self._layout.item_width + _TAG_BYTES)

    def _names(self, keys: list[str]) -> list[bytes]:
        return [self._key("id", _ascii(key)) for key in keys]


def _signature(settings: Settings) -> str:
    return f"[{STORE_FORMAT}, {settings.as_json}]"


def _digest(call: Call) -> str:
    """Identify a call. Undated rows are timed by the clock, so that is left out."""
    numbers = call.items.clip(min=LONG_AGO / 2).tobytes() + call.slots.tobytes()
    return sha256(numbers + json.dumps([call.keys, call.tokens]).encode()).hexdigest()


def _tokens_of(call: Call) -> list[list[str]]:
    """Return each token with its time, and with any label that it leaves on record."""
    found = []
    for token, since in zip(call.tokens, call.token_times.tolist(), strict=True):
        if token:
            found.append([name := _ascii(token), repr(since)])
            if record := call.records.get(token):
                found[-1] += name.partition(":")[2], repr(record[1]), json.dumps(record)
    return found


def _members_of(ids: Stored, place: int) -> list[tuple[str, str]]:
    """Return an id's state and items as members, each with its score."""
    items = ids.items_of(place)
    members = _as_members(ids.states[place][None]) + _as_members(items)
    scores = map(repr, [-np.inf, *items[:, TIME].tolist()])
    return list(zip(scores, members, strict=True))


def _as_members(rows: Floats) -> list[str]:
    return [
        (row.tobytes() + os.urandom(_TAG_BYTES)).hex() for row in rows.astype("<f8")
    ]


def _numbers(members: Iterable[str]) -> Floats:
    digits = "".join(member[: -2 * _TAG_BYTES] for member in members)
    return np.frombuffer(bytes.fromhex(digits), "<f8")


def _ascii(text: str) -> str:
    """Escape an id, so that any text has a name of its own."""
    return text.encode("unicode_escape").decode()
