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
class Book:
    """One limit's open periods, by number."""

    first_open: float = -float("inf")
    used: dict[int, float] = field(default_factory=dict)
    n_rows: dict[int, int] = field(default_factory=dict)
    # How far into each period its earliest row came, from 0 to 1.
    joined: dict[int, float] = field(default_factory=dict)
    # The ids that have paid, each after its period's number and a colon.
    paid: dict[str, int] = field(default_factory=dict)

    def draft(self) -> "Book":
        """Return a copy for one call to write in; it lists only the newly paid."""
        return Book(
            self.first_open, dict(self.used), dict(self.n_rows), dict(self.joined)
        )


# It gets the books and their drafts. It may be called again, if another worker wrote.
Write = Callable[[list[Book], list[Book]], _Result]


class MemoryBooks:
    """The books of one process."""

    def __init__(self, books: dict[str, Book]) -> None:
        self._books, self._lock = books, Lock()

    def contents(self) -> dict[str, Book]:
        """Return a copy of all books."""
        with self._lock:
            return deepcopy(self._books)

    def transact(
        self, keys: list[str], ids: list[list[str]], write: Write[_Result]
    ) -> _Result:
        """Keep what ``write`` puts in the drafts, unless it raises."""
        with self._lock:
            books = [self._books.get(key) or Book() for key in keys]
            drafts = [book.draft() for book in books]
            result = write(books, drafts)
            for key, book, draft in zip(keys, books, drafts, strict=True):
                book.paid.update(draft.paid)
                draft.paid = book.paid
                is_moved = draft.first_open > book.first_open
                self._books[key] = _without_closed(draft) if is_moved else draft
            return result


def _without_closed(book: Book) -> Book:
    first = book.first_open
    return Book(
        first,
        {period: used for period, used in book.used.items() if period >= first},
        {period: count for period, count in book.n_rows.items() if period >= first},
        {period: phase for period, phase in book.joined.items() if period >= first},
        {name: period for name, period in book.paid.items() if period >= first},
    )


# A call that others have overtaken so often reserves the books, or it might never end.
_TRIES_BEFORE_LEASE = 2
_LEAST_LEASE_SECONDS, _PAUSE_SECONDS = 0.1, 0.001

# KEYS: the format, for each limit a hash of its figures and a sorted set of ids, and
# the lease.
_READ = """
if ARGV[3] ~= '0' then redis.call('SET', KEYS[#KEYS], ARGV[2], 'NX', 'PX', ARGV[3]) end
local books = {}
for i, ids in ipairs(cjson.decode(ARGV[1])) do
    local paid = {}
    for _, id in ipairs(ids) do
        if redis.call('ZSCORE', KEYS[2 * i + 1], id) then paid[#paid + 1] = id end
    end
    books[i] = {redis.call('HGETALL', KEYS[2 * i]), paid}
end
return {redis.call('GET', KEYS[1]) or '', books}
"""
# Counts of rows just add up. Spending succeeds only if nobody has spent since the read.
_WRITE = """
local drafts, holder = cjson.decode(ARGV[1]), redis.call('GET', KEYS[#KEYS])
if holder == ARGV[3] then redis.call('DEL', KEYS[#KEYS]) end
for i, draft in ipairs(drafts) do
    local first = tonumber(redis.call('HGET', KEYS[2 * i], 'first') or '-inf')
    for _, spent in ipairs(draft.spent) do
        if holder and holder ~= ARGV[3] then return 0 end
        local used = redis.call('HGET', KEYS[2 * i], 'used:' .. spent[1]) or '0.0'
        if used ~= spent[2] or tonumber(spent[1]) < first then return 0 end
    end
end
redis.call('SET', KEYS[1], ARGV[2])
for i, draft in ipairs(drafts) do
    local book, paid = KEYS[2 * i], KEYS[2 * i + 1]
    for _, spent in ipairs(draft.spent) do
        redis.call('HSET', book, 'used:' .. spent[1], spent[3])
    end
    for _, seen in ipairs(draft.seen) do
        redis.call('HINCRBY', book, 'rows:' .. seen[1], seen[2])
        local joined = redis.call('HGET', book, 'from:' .. seen[1])
        if not joined or tonumber(seen[3]) < tonumber(joined) then
            redis.call('HSET', book, 'from:' .. seen[1], seen[3])
        end
    end
    for _, id in ipairs(draft.paid) do redis.call('ZADD', paid, id[1], id[2]) end
    local first = tonumber(draft.first)
    if first > tonumber(redis.call('HGET', book, 'first') or '-inf') then
        redis.call('HSET', book, 'first', draft.first)
        redis.call('ZREMRANGEBYSCORE', paid, '-inf', '(' .. draft.first)
        for _, name in ipairs(redis.call('HKEYS', book)) do
            if (tonumber(name:sub(6)) or first) < first then
                redis.call('HDEL', book, name)
            end
        end
    end
end
return 1
"""


class ServerBooks:
    """Does what ``MemoryBooks`` does, for many processes."""

    def __init__(self, store: RedisStore, has_written: bool = False) -> None:
        self._store, self.has_written = store, has_written

    def transact(
        self, keys: list[str], ids: list[list[str]], write: Write[_Result]
    ) -> _Result:
        """Keep what ``write`` puts in the drafts; ``ids`` are those it may look up."""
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
            books = [_parse(*each) for each in read]
            drafts = [book.draft() for book in books]
            result = write(books, drafts)
            changes = [_changes(*pair) for pair in zip(books, drafts, strict=True)]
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


def _parse(fields: list[Any], paid: list[Any]) -> Book:
    book = Book(paid=dict.fromkeys(map(as_text, paid), 0))
    for name, value in zip(map(as_text, fields[::2]), fields[1::2], strict=True):
        kind, _, period = name.partition(":")
        if kind == "first":
            book.first_open = float(value)
        elif kind == "used":
            book.used[int(period)] = float(value)
        elif kind == "from":
            book.joined[int(period)] = float(value)
        else:
            book.n_rows[int(period)] = int(value)
    return book


def _changes(book: Book, draft: Book) -> dict[str, Any]:
    """Spell numbers as text, which Lua passes on without rounding."""
    return {
        "first": repr(draft.first_open),
        "spent": [
            [str(period), repr(book.used.get(period, 0.0)), repr(used)]
            for period, used in draft.used.items()
            if used != book.used.get(period, 0.0)
        ],
        "seen": [
            [
                str(period),
                str(count - book.n_rows.get(period, 0)),
                repr(draft.joined[period]),
            ]
            for period, count in draft.n_rows.items()
            if count != book.n_rows.get(period, 0)
        ],
        "paid": [[str(period), name] for name, period in draft.paid.items()],
    }
