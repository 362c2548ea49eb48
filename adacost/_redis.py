"""The connection to a Redis or Valkey server, and the guards around every script."""

import itertools
import json
import math
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from adacost._utils.typing import Self
from adacost._utils.validation import import_extra

_PASSWORD_VARIABLE = "ADACOST_REDIS_PASSWORD"
_CONNECT_SECONDS, _REPLY_SECONDS, _PAUSE_SECONDS = 1, 5, 0.01
# A URL's password runs to the last "@" that is not in the value of an option.
_LOGIN = re.compile(r"^(\w+://[^:/]*:)((?:(?![?&](?:\w*name|\w*password|ssl\w+)=).)*)@")
_CALL_NUMBERS = itertools.count(1)

# This wraps each script, whose second result says whether it has stored something.
# `writers` scores each caller by the time of its last write. A server that has lost
# that write shows an older time, whatever others have written since. All writes up to
# the time `floor` count as present. `calls` holds each caller's last number and reply,
# so that a call which a client sends again gets the same reply and stores nothing.
_GUARDS = """
local calls, writers = table.remove(KEYS), table.remove(KEYS)
local guard = cjson.decode(table.remove(ARGV))
local caller, number, seen_time, seen_writer, checks_policy = unpack(guard)
local memory = checks_policy and redis.pcall('INFO', 'memory')
local policy = type(memory) == 'string' and memory:match('maxmemory_policy:(all%%S+)')
if policy then return policy end
local floor, last = unpack(redis.call('HMGET', calls, 'floor', caller))
local kept = tonumber(redis.call('ZSCORE', writers, seen_writer) or 0)
if math.max(kept, tonumber(floor or 0)) < tonumber(seen_time) then return 'lost' end
local writer, time = unpack(redis.call('ZRANGE', writers, -1, -1, 'WITHSCORES'))
if last and tonumber(last) >= number then
    return {cmsgpack.unpack(redis.call('HGET', calls, caller .. ':')), time, writer}
end
local clock = redis.call('TIME')
local write_time = math.max(1e6 * clock[1] + clock[2], (time or 0) + 1)
local reply, has_stored = (function() %s end)()
if not has_stored then return {reply, time, writer} end
redis.call('HSET', calls, caller, number, caller .. ':', cmsgpack.pack(reply))
if redis.call('ZADD', writers, write_time, caller) == 1 then
    if redis.call('ZCARD', writers) > 4096 then
        local oldest, since = unpack(redis.call('ZPOPMIN', writers))
        redis.call('HDEL', calls, oldest, oldest .. ':')
        redis.call('HSET', calls, 'floor', math.max(since, floor or 0))
    end
end
return {reply, string.format('%%.0f', write_time), caller}
"""


@dataclass(eq=False)
class Seen:
    """What one worker remembers of a store, to notice that the server has lost it."""

    newest_write: tuple[int, str] = (0, "")  # its time and its caller
    policy_checked: float = -math.inf  # Asking is slow, so it is done once a second.
    # The answers to a history's long calls that broke off, by each call's digest.
    answers: dict[str, Any] = field(default_factory=dict)


class RedisStore:
    """Keeps the state of a :class:`History` or a :class:`~adacost.Pacer` in a server.

    Many processes can share it. It needs the ``redis`` extra, and one Redis 6.2 or
    Valkey server, not a cluster. See :ref:`redis`.

    A saved store holds the server's address and no password. Once loaded, it takes the
    password from the environment variable ``ADACOST_REDIS_PASSWORD``.

    Parameters
    ----------
    client_or_url : redis.Redis or str
        A client, such as that of ``Sentinel.master_for``, or a URL such as
        ``"redis://localhost:6379/0"``. A URL's client waits 1 second to connect and 5
        for a reply, and tries once more if the connection breaks.
    prefix : str
        What the keys start with. A history and a pacer may share one.

    Examples
    --------
    >>> from adacost.history import RedisStore
    >>> RedisStore("redis://service:secret@localhost:6379/0", "cards")
    RedisStore('redis://service@localhost:6379/0', 'cards')
    """

    def __init__(self, client_or_url: Any, prefix: str) -> None:
        redis = import_extra("redis", "RedisStore", "redis")
        if not (isinstance(prefix, str) and prefix):
            raise ValueError(
                f"prefix must be text, such as 'cards'; got {prefix!r:.60}."
            )
        self.prefix, self._seen_by_history = prefix, Seen()
        if isinstance(given := client_or_url, str):
            url = _LOGIN.sub(lambda login: f"{login[1]}{quote(login[2], '%')}@", given)
            self._client, self._url = _connect(url), _without_password(url)
        elif isinstance(given, redis.Redis) and not hasattr(given, "command_stack"):
            self._client, self._url = given, _url_of(given.connection_pool)
        else:
            raise TypeError(
                f"client_or_url must be a redis.Redis client or a URL such as "
                f"'redis://localhost:6379/0', and no asyncio client, cluster or "
                f"pipeline; got a {type(given).__module__}.{type(given).__name__}."
            )

    def __repr__(self) -> str:
        return f"RedisStore({self._url!r}, {self.prefix!r})"

    def __getstate__(self) -> dict[str, Any]:
        seen = self._seen_by_history.newest_write
        return {"url": self._url, "prefix": self.prefix, "seen": seen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._url, self.prefix, self._client = state["url"], state["prefix"], None
        self._seen_by_history = Seen(state["seen"]) if "seen" in state else Seen()

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # A clone keeps the connection, and so its password.

    def clear(self) -> None:
        """Delete all that a history and a pacer have stored under the prefix."""
        delete_part(self, "history")
        delete_part(self, "pacer")
        self._seen_by_history = Seen()


def key_of(store: RedisStore, *parts: str) -> bytes:
    """Return the name of a key under the store's prefix."""
    return ":".join([store.prefix, *parts]).encode(errors="backslashreplace")


def delete_part(store: RedisStore, part: str) -> None:
    """Delete the keys of the "history" or of the "pacer"."""
    pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", key_of(store, part, "")) + b"*"
    with connected(store) as client:
        # First, so that workers stop before they see a part of the state.
        client.unlink(key_of(store, part, "settings"))
        keys = list(client.scan_iter(pattern, 1000))
        for start in range(0, len(keys), 1000):
            client.unlink(*keys[start : start + 1000])


@contextmanager
def connected(store: RedisStore) -> Iterator[Any]:
    """Yield the store's client, and turn each of its errors into a ConnectionError."""
    redis = import_extra("redis", "RedisStore", "redis")
    if store._client is None:
        store._client = _connect(store._url)
    try:
        yield store._client
    except redis.RedisError as error:
        # Before a login, the server takes a long command for an error of protocol.
        if isinstance(error, redis.AuthenticationError) or "unauthent" in str(error):
            problem = (
                f"refused the login: {error} A saved store holds no password: set "
                f"{_PASSWORD_VARIABLE}, or give a new RedisStore."
            )
        elif isinstance(error, redis.ResponseError):
            problem = f"refused the call, and has stored none of it: {error}"
        else:
            problem = (
                f"does not answer: {error} If only the reply was lost, the call is "
                f"stored. Send it again once the server is up."
            )
        raise ConnectionError(f"The server of {store!r} {problem}") from error


def run_script(
    store: RedisStore,
    part: str,
    seen: Seen,
    script: str,
    keys: Sequence[bytes],
    values: Sequence[Any],
) -> Any:
    """Run Lua under the guards, as one atomic step and one round trip."""
    caller = _name_caller(seen, os.getpid(), threading.get_ident())
    seen_time, seen_writer = seen.newest_write
    checks = (now := time.monotonic()) > seen.policy_checked + 1
    call = json.dumps(
        [caller, next(_CALL_NUMBERS), str(seen_time), seen_writer, checks]
    )
    keys = [*keys, key_of(store, part, "writers"), key_of(store, part, "calls")]
    deadline = now + _REPLY_SECONDS
    with connected(store) as client:
        while True:
            try:
                reply = client.eval(_GUARDS % script, len(keys), *keys, *values, call)
                break
            except Exception as error:  # A full pool raises, and does not wait.
                if str(error) != "Too many connections" or time.monotonic() > deadline:
                    raise
                time.sleep(_PAUSE_SECONDS)
    if isinstance(reply, list):
        if checks:
            seen.policy_checked = now
        if len(reply) > 1:
            newest = int(float(reply[1])), as_text(reply[2])
            seen.newest_write = max(seen.newest_write, newest)
        return reply[0]
    if as_text(reply) == "lost":
        raise ValueError(
            f"{store!r} has lost what this worker had seen of its {part}, as after a "
            f"crash, a failover or clear(). Run the server with 'appendonly yes'. To "
            f"go on from what is left, make a new RedisStore and a new Pacer. A "
            f"history can also be cleared and loaded again."
        )
    raise ValueError(
        f"The server of {store!r} may delete any key when its memory is full, as its "
        f"maxmemory-policy is {as_text(reply)}. Set that to noeviction."
    )


def as_text(reply: bytes | str) -> str:
    """Return a reply as text, whether or not the client decodes it."""
    return reply.decode() if isinstance(reply, bytes) else reply


@lru_cache(4096)
def _name_caller(worker: Seen, process: int, thread: int) -> str:
    """Give a worker's thread, whose calls never overlap, a name of its own."""
    return os.urandom(8).hex()


def _connect(url: str) -> Any:
    redis = import_extra("redis", "RedisStore", "redis")
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    # What the URL states wins over these.
    options = {
        "password": os.environ.get(_PASSWORD_VARIABLE),
        "socket_connect_timeout": _CONNECT_SECONDS,
        "socket_timeout": _REPLY_SECONDS,
        "retry": Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        "retry_on_error": [redis.ConnectionError],  # redis-py 5 needs both.
        "max_connections": 2**31,
    }
    if (parts := urlsplit(url)).scheme != "sentinel":
        return redis.Redis.from_url(url, **options)
    addresses = [each.rsplit(":", 1) for each in parts.netloc.split(",")]
    sentinel = redis.Sentinel(addresses, **options)
    return sentinel.master_for(**dict(parse_qsl(parts.query)))


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.username else ""
    options = [pair for pair in parse_qsl(parts.query) if "password" not in pair[0]]
    query = f"?{urlencode(options)}" if options else ""
    return (
        f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}{query}"
    )


def _url_of(pool: Any) -> str:
    options, is_secure = pool.connection_kwargs, "SSL" in pool.connection_class.__name__
    db, name = options.get("db", 0), options.get("username")
    if hasattr(pool, "sentinel_manager"):
        sentinels = pool.sentinel_manager.sentinels
        owns = [each.connection_pool.connection_kwargs for each in sentinels]
        addresses = ",".join(f"{own['host']}:{own['port']}" for own in owns)
        kept = {"service_name": pool.service_name, "db": db, "username": name}
        query = [pair for pair in (*kept.items(), ("ssl", is_secure)) if pair[1]]
        return f"sentinel://{addresses}?{urlencode(query)}"
    user = f"{quote(name, '')}@" if name else ""
    if "path" in options:
        return f"unix://{user}{quote(options['path'])}?db={db}"
    host = options.get("host", "localhost")
    host = f"[{host}]" if ":" in host else host
    return f"redis{'s' * is_secure}://{user}{host}:{options.get('port', 6379)}/{db}"
