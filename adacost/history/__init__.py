"""Features from an event log, the same in training and in a live service."""

from adacost._utils.pickling import publish
from adacost.history._history import History
from adacost.history._redis import RedisStore

__all__ = ["History", "RedisStore"]
publish(globals())
