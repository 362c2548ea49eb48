"""Keeping private names out of pickles, so that private code is free to move."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

_Object = TypeVar("_Object")

_KIND_KEY = "adacost record"
_RECORDS: dict[str, Any] = {"timedelta": timedelta}
_KINDS: dict[Any, str] = {}


def publish(namespace: dict[str, Any]) -> None:
    """Make pickles name all that a public module exports by that module."""
    for name in namespace["__all__"]:
        namespace[name].__module__ = namespace["__name__"]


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
    """Turn registered records into tagged dicts, also inside records and dicts."""
    if type(value) in _KINDS:
        # Both kinds of record list their fields in __match_args__.
        fields = {name: getattr(value, name) for name in value.__match_args__}
        return tagged(_KINDS[type(value)], **to_builtins(fields))
    if isinstance(value, timedelta):  # skops cannot load pandas' subclass.
        return tagged("timedelta", microseconds=value // timedelta(microseconds=1))
    if type(value) is not dict:
        return value
    items = {key: to_builtins(item) for key, item in value.items()}
    if all(isinstance(key, str) for key in items):
        return items
    # skops saves keys as JSON text: it refuses a tuple, and reads False back as True.
    return tagged("dict", keys=list(items), values=list(items.values()))


def from_builtins(value: Any) -> Any:
    """Undo :func:`to_builtins`."""
    if type(value) is not dict:
        return value
    if value.get(_KIND_KEY) == "dict":
        items = zip(value["keys"], value["values"], strict=True)
        return {key: from_builtins(item) for key, item in items}
    fields = {name: from_builtins(field) for name, field in value.items()}
    return _RECORDS[fields.pop(_KIND_KEY)](**fields) if _KIND_KEY in fields else fields


class SavedAsBuiltins:
    """Gives a plain class a state that both pickle and skops keep whole."""

    def __getstate__(self) -> Any:
        return to_builtins(vars(self))

    def __setstate__(self, state: Any) -> None:
        vars(self).update(from_builtins(state))


def trusted_types() -> list[str]:
    """List this package's types that ``skops.io`` must trust to load a saved model.

    Returns
    -------
    list of str
        Their names. ``skops.io.get_untrusted_types`` lists what else a file holds.

    Examples
    --------
    >>> import skops.io
    >>> from adacost import AdaCostClassifier, trusted_types
    >>> saved = skops.io.dumps(AdaCostClassifier(max_depth=3))
    >>> skops.io.loads(saved, trusted=trusted_types())
    AdaCostClassifier(max_depth=3)
    """
    return [
        "adacost.ActionCosts",
        "adacost.AdaCostClassifier",
        "adacost.BinaryCosts",
        "adacost.DecisionPolicy",
        "adacost.Formula",
        "adacost.Limit",
        "adacost.MinimumCostClassifier",
        "adacost.Pacer",
        "adacost.ThresholdTunedClassifier",
        "adacost.history.History",
        "adacost.history.RedisStore",
        "adacost.metrics.CostScorer",
        "adacost.model_selection.PeriodSplit",
    ]
