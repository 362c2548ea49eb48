"""Keeping private names out of pickles, so that private code is free to move."""

from collections.abc import Callable
from typing import Any, TypeVar

_Object = TypeVar("_Object")

_KIND_KEY = "adacost record"
_RECORDS: dict[str, Any] = {}
_KINDS: dict[Any, str] = {}


def exported_from(module: str) -> Callable[[_Object], _Object]:
    """Make pickles name a public class or function by its public module."""

    def rename(public: _Object) -> _Object:
        public.__module__ = module
        return public

    return rename


def saved_as(kind: str) -> Callable[[_Object], _Object]:
    """Register a NamedTuple or dataclass, to be saved as a tagged dict of its fields.

    The kind and the field names are part of the saved format.
    """

    def register(record: _Object) -> _Object:
        _RECORDS[kind], _KINDS[record] = record, kind
        return record

    return register


def tagged(kind: str, /, **fields: Any) -> dict[str, Any]:
    """Return the saved form of a record."""
    return {_KIND_KEY: kind} | fields


def to_builtins(value: Any) -> Any:
    """Turn a registered record, and the records in its fields, into tagged dicts."""
    if type(value) not in _KINDS:
        return value
    # Both kinds of record list their fields in __match_args__.
    fields = {name: getattr(value, name) for name in value.__match_args__}
    return tagged(_KINDS[type(value)], **_convert(fields, to_builtins))


def from_builtins(value: Any) -> Any:
    """Undo :func:`to_builtins`."""
    if not (isinstance(value, dict) and _KIND_KEY in value):
        return value
    fields = _convert(value, from_builtins)
    return _RECORDS[fields.pop(_KIND_KEY)](**fields)


def _convert(fields: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Convert each field, or the values of a field that is a plain dict."""
    return {
        name: {key: convert(item) for key, item in field.items()}
        if isinstance(field, dict) and _KIND_KEY not in field
        else convert(field)
        for name, field in fields.items()
    }
