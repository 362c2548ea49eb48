"""The connection to a Redis or Valkey server."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from adacost._utils.typing import Self
from adacost._utils.validation import import_extra

_PASSWORD_VARIABLE = "ADACOST_REDIS_PASSWORD"
_CONNECT_SECONDS, _REPLY_SECONDS = 1, 5


class RedisStore:
    """Keeps the state of a :class:`History` or a :class:`~adacost.Pacer` in a server.

    Many processes can share it. It needs the ``redis`` extra, and one Redis 6.2 or
    Valkey server, not a cluster. See :ref:`stores`.

    A saved store holds the server's address and no password. Once loaded, it takes the
    password from the environment variable ``ADACOST_REDIS_PASSWORD``.

    Parameters
    ----------
    client_or_url : redis.Redis or str
        A client, or a URL such as ``"redis://localhost:6379/0"``. A URL's client waits
        1 second to connect and 5 for a reply, and never sends a call twice.
    prefix : str
        What the keys start with. A history and a pacer may share one.

    Examples
    --------
    >>> from adacost.history import RedisStore
    >>> RedisStore("redis://service:secret@localhost:6379/0", "cards")
    RedisStore('redis://service@localhost:6379/0', 'cards')
    """

    def __init__(self, client_or_url: Any, prefix: str) -> None:
        is_url = isinstance(client_or_url, str)
        if not (is_url or hasattr(client_or_url, "connection_pool")):
            raise TypeError(
                f"client_or_url must be a redis.Redis client or a URL such as "
                f"'redis://localhost:6379/0'; got a {type(client_or_url).__name__}."
            )
        if not (isinstance(prefix, str) and prefix):
            raise ValueError(
                f"prefix must be text, such as 'cards'; got {prefix!r:.60}."
            )
        self.prefix = prefix
        self._client = _connect(client_or_url) if is_url else client_or_url
        self._url = (
            _without_password(client_or_url) if is_url else _url_of(client_or_url)
        )

    def __repr__(self) -> str:
        return f"RedisStore({self._url!r}, {self.prefix!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self._url, "prefix": self.prefix}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._url, self.prefix, self._client = state["url"], state["prefix"], None

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # A clone keeps the connection, and so its password.

    def clear(self) -> None:
        """Delete all that a history and a pacer have stored under the prefix."""
        for part in ("history", "pacer"):
            pattern = re.sub(r"[][*?\\]", r"\\\g<0>", f"{self.prefix}:{part}:") + "*"
            with connected(self) as client:
                # First, so that workers stop before they see a part of the state.
                client.unlink(key_of(self, part, "settings"))
                keys = list(client.scan_iter(pattern, 1000))
                for start in range(0, len(keys), 1000):
                    client.unlink(*keys[start : start + 1000])


def key_of(store: RedisStore, *parts: str) -> bytes:
    """Return the name of a key under the store's prefix."""
    return ":".join([store.prefix, *parts]).encode(errors="backslashreplace")


@contextmanager
def connected(store: RedisStore) -> Iterator[Any]:
    """Yield the store's client, and turn its failures into one clear error."""
    redis = import_extra("redis", "RedisStore", "redis")
    if store._client is None:
        store._client = _connect(store._url)
    try:
        yield store._client
    except (redis.AuthenticationError, redis.ResponseError) as error:
        # Before a login, the server takes a long command for an error of protocol.
        if isinstance(error, redis.ResponseError) and "unauthenticated" not in str(
            error
        ):
            raise
        raise ConnectionError(
            f"The server of {store!r} refused the login: {error} A saved store holds "
            f"no password: set {_PASSWORD_VARIABLE}, or give a new RedisStore."
        ) from error
    except (redis.ConnectionError, redis.TimeoutError) as error:
        raise ConnectionError(
            f"The server of {store!r} does not answer: {error} The call has stored all "
            f"of its rows or none. Send it again once the server is up."
        ) from error


def run_script(
    store: RedisStore, script: str, keys: Sequence[bytes], values: Sequence[Any]
) -> Any:
    """Run Lua on the server, as one atomic step and one round trip."""
    with connected(store) as client:
        return client.eval(script, len(keys), *keys, *values)


def as_text(reply: bytes | str) -> str:
    """Return a reply as text, whether or not the client decodes it."""
    return reply.decode() if isinstance(reply, bytes) else reply


def _connect(url: str) -> Any:
    redis = import_extra("redis", "RedisStore", "redis")
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    # What the URL states wins over these.
    return redis.Redis.from_url(
        url,
        password=os.environ.get(_PASSWORD_VARIABLE),
        socket_connect_timeout=_CONNECT_SECONDS,
        socket_timeout=_REPLY_SECONDS,
        retry=Retry(NoBackoff(), 0),
    )


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    user = f"{parts.username}@" if parts.username else ""
    options = [pair for pair in parse_qsl(parts.query) if "password" not in pair[0]]
    query = f"?{urlencode(options)}" if options else ""
    return (
        f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}{query}"
    )


def _url_of(client: Any) -> str:
    pool = client.connection_pool
    options = pool.connection_kwargs
    user = f"{quote(options['username'], '')}@" if options.get("username") else ""
    if "path" in options:
        return f"unix://{user}{quote(options['path'])}?db={options.get('db', 0)}"
    scheme = "rediss" if "SSL" in pool.connection_class.__name__ else "redis"
    host = options.get("host", "localhost")
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{user}{host}:{options.get('port', 6379)}/{options.get('db', 0)}"
