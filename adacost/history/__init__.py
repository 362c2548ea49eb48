"""Features from an event log, the same in training and in a live service."""

from adacost._redis import RedisStore
from adacost._saving.records import publish
from adacost.history._history import History

__all__ = ["History", "RedisStore"]
publish(globals())
