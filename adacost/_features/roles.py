"""Reading the parameters that name columns, and say how the model reads them."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from adacost._features.ids import history_ids
from adacost._utils.typing import Array, Estimator, Indices
from adacost._utils.validation import describe_labels


class ColumnRoles(NamedTuple):
    """What the user has said about each column."""

    categorical: Array | None  # a mask; None leaves it to the dtypes
    excluded: Array  # a mask
    directions: Indices  # 1 or -1 where the probability may only rise or only fall
    time: int | None = None  # the position of the time column
    fills: Mapping[int, Any] = MappingProxyType({})  # what a blank counts as
    text: Array | None = None  # a mask; None leaves it to the values
    ids: Sequence[int] = ()  # the positions of those that a History stands in for

    def without_time(self) -> "ColumnRoles":
        """Return the roles with any time column excluded."""
        is_time = np.arange(len(self.excluded)) == self.time
        return self._replace(excluded=self.excluded | is_time)

    def is_text(self, position: int) -> bool | None:
        """Tell whether a column is free text; None leaves that to its values."""
        if self.text is not None:
            return bool(self.text[position])
        is_named = self.categorical is not None and self.categorical[position]
        return False if is_named else None

    def is_asked_for(self, position: int) -> bool:
        """Tell whether a parameter says how to read a column, which is then read."""
        marks = self.categorical, self.text, self.directions
        return position in self.fills or any(
            m is not None and m[position] for m in marks
        )

    @property
    def needs_columns(self) -> str | None:
        """Name a parameter in use that only the built-in tree on dense data serves."""
        masks = {"categorical_features": self.categorical, "text_features": self.text}
        used = (name for name, mask in masks.items() if mask is not None and mask.any())
        return "missing_as" if self.fills else next(used, None)


def read_roles(model: Estimator) -> ColumnRoles:
    """Check a booster's parameters against the columns that its ``fit`` got."""
    names, n_columns = getattr(model, "feature_names_in_", None), model.n_features_in_

    def mask(parameter: str, automatic: str | None = None) -> Any:
        chosen = getattr(model, parameter)
        if isinstance(chosen, str) and chosen == automatic:
            return None
        return _mask(parameter, chosen, names, n_columns)

    categorical = mask("categorical_features", "from_dtype")
    text, excluded = mask("text_features", "auto"), mask("exclude_features")
    if text is not None and categorical is not None and (text & categorical).any():
        position = int((text & categorical).argmax())
        raise ValueError(
            f"A column is free text or categorical; text_features and "
            f"categorical_features both name column "
            f"{position if names is None else names[position]!r}. Keep it in one."
        )
    if excluded.all():
        raise ValueError(
            f"exclude_features must leave a column to learn from; it names all "
            f"{n_columns}. Name only those that the costs alone may read."
        )
    directions = _directions(model.monotonic_cst, names, n_columns)
    time = (
        None if model.time is None else _position("time", model.time, names, n_columns)
    )
    fills = _fills(model.missing_as, names, n_columns)
    roles = ColumnRoles(categorical, excluded, directions, time, fills, text)
    listed = [] if names is None else names.tolist()
    found = history_ids(listed)
    ids = [p for p, n in enumerate(listed) if n in found and not roles.is_asked_for(p)]
    return roles._replace(excluded=excluded | np.isin(range(n_columns), ids), ids=ids)


def _fills(missing_as: Any, names: Array | None, n_columns: int) -> dict[int, Any]:
    if missing_as is None:
        return {}
    if not isinstance(missing_as, Mapping) or not all(
        isinstance(value, str | Real | np.bool_) and value == value and value != ""
        for value in missing_as.values()
    ):
        raise ValueError(
            f"missing_as must be a dict of a number or a level by column, as in "
            f"{{'late_payments': 0}}; got {missing_as!r:.60}."
        )
    return {
        _position("missing_as", key, names, n_columns): value.item()
        if isinstance(value, np.generic)
        else value
        for key, value in missing_as.items()
    }


def _mask(parameter: str, chosen: Any, names: Array | None, n_columns: int) -> Array:
    mask = np.zeros(n_columns, bool)
    if chosen is None:
        return mask
    if _is_named_series(chosen) and chosen.dtype == bool:
        chosen = chosen.index[chosen]
    if isinstance(chosen, str | Mapping) or not isinstance(chosen, Iterable):
        raise ValueError(
            f"{parameter} must list column names or positions, or be a boolean mask; "
            f"got {chosen!r:.60}. For one column, write [{chosen!r:.60}]."
        )
    keys = list(chosen)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != n_columns:
            raise ValueError(
                f"A mask as {parameter} needs one value for each of the {n_columns} "
                f"columns; got {len(keys)}. List names or positions instead."
            )
        return np.array(keys)
    mask[[_position(parameter, key, names, n_columns) for key in keys]] = True
    return mask


def _is_named_series(value: Any) -> bool:
    is_series = nw.dependencies.is_pandas_series(value)
    return is_series and all(isinstance(key, str) for key in value.index)


def _position(parameter: str, key: Any, names: Array | None, n_columns: int) -> int:
    if isinstance(key, Integral) and 0 <= int(key) < n_columns:
        return int(key)
    if isinstance(key, str) and names is not None and key in names:
        return int(np.flatnonzero(names == key)[0])
    known = "no names" if names is None else f"the names {describe_labels(names)}"
    raise ValueError(
        f"{parameter} names the column {key!r:.60}, which X lacks: its columns have "
        f"{known}. Use a name, or a position from 0 to {n_columns - 1}."
    )


def _directions(constraints: Any, names: Array | None, n_columns: int) -> Indices:
    directions = np.zeros(n_columns, np.int8)
    if constraints is None:
        return directions
    if not (isinstance(constraints, Mapping) or _is_named_series(constraints)):
        if np.shape(constraints) != (n_columns,):
            raise ValueError(
                f"monotonic_cst must be a dict by column, or have one value for each "
                f"of the {n_columns} columns; got {constraints!r:.60}."
            )
        constraints = dict(enumerate(constraints))
    for key, direction in constraints.items():
        if not (isinstance(direction, Real) and direction in (-1, 0, 1)):
            raise ValueError(
                f"monotonic_cst must be 1 (the second class's probability never "
                f"falls), -1 (it never rises) or 0; got {direction!r:.60} for {key!r}."
            )
        directions[_position("monotonic_cst", key, names, n_columns)] = float(direction)
    return directions
