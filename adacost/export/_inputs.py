"""What the inputs of an exported model hold, and filling them from a table."""

import json
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx

from adacost._features.encoder import Encoder
from adacost._features.levels import Levels
from adacost._input.columns import Column, find_distinct, read_numbers
from adacost._input.dates import read_dates, read_durations
from adacost._input.table import as_table
from adacost._model.record import read_records
from adacost._utils.typing import Array, Data, Estimator
from adacost.explain._pipelines import find_codecs
from adacost.export._decisions import cost_columns
from adacost.export._graph import spell
from adacost.export._third_party import flat_steps

ARRAY_INPUT = "X"
COLUMNS_KEY, LEVELS_KEY = "columns", "levels"

# The kinds of column, each with the description that its input carries.
KINDS = {
    "number": "A number, or 0 and 1 for false and true. NaN is missing.",
    "text": "Text, spelled as in training. Empty text is missing.",
    "date": "Seconds since 1970 in UTC. NaN is missing.",
    "duration": "Seconds. NaN is missing.",
    "unused": "Never read: any number will do.",
}


class Schema(NamedTuple):
    """The kind of each column, and their names if the model was fitted on a frame."""

    names: list[str] | None
    kinds: list[str]


def find_schema(model: Estimator, X: Data) -> Schema:
    """Describe a model's columns. Only built-in trees know their kinds without X."""
    core = list(read_records(model))[-1]
    reader = flat_steps([*core.steps, core.model][0])[0]  # It gets X as it was given.
    if not hasattr(reader, "n_features_in_"):
        raise ValueError(
            f"An exported model must read a table; {type(reader).__name__} has no "
            f"n_features_in_. Put it in a ColumnTransformer, and fit on a data frame."
        )
    positions = range(reader.n_features_in_)
    names = list(getattr(reader, "feature_names_in_", [])) or None
    booster = core.booster if reader is core.model else None
    if booster and isinstance(encoder := booster.encoder, Encoder):
        kinds = [encoder.codec(position).onnx_input for position in positions]
    elif X is None:
        kinds = ["number" for _ in positions]
    else:
        kinds = list(map(_kind_of_column, find_columns(X, names, len(positions))))
    steps = flat_steps(model)
    if names is None or len(steps) > 1:  # Any costs are read after the transformers.
        return Schema(names, kinds)
    by_name = dict(zip(names, kinds, strict=True))
    for name in cost_columns(steps[0]):
        if by_name.get(name, "unused") == "unused":
            by_name[name] = "number"
    return Schema(list(by_name), list(by_name.values()))


def find_levels(model: Estimator) -> dict[int, list[Any]]:
    """Return, by position, the levels that the model looks text up in."""
    try:
        codecs = find_codecs(model)
    except ValueError:  # A step mixes columns, so the model does not read X's text.
        return {}
    return {p: v for p, c in codecs.items() if (v := c.onnx_levels)}


@lru_cache(maxsize=4)
def _parse_levels(stored: str) -> dict[int, Levels]:
    return {int(place): Levels(values) for place, values in json.loads(stored).items()}


def _kind_of_column(column: Column) -> str:
    if column.values.dtype.kind in "OU" and find_distinct(column).of_type(str):
        return "text"
    return {"M": "date", "m": "duration"}.get(column.values.dtype.kind, "number")


def onnx_inputs(onnx_model: onnx.ModelProto, X: Data) -> dict[str, Array]:
    """Turn a table into the inputs of a model from :func:`to_onnx`.

    Read more in :ref:`onnx`, which says how to do the same in another language.

    Parameters
    ----------
    onnx_model : onnx.ModelProto
        What :func:`to_onnx` returned, or ``onnx.load`` of its file.
    X : array-like, data frame or list of dicts
        The rows. Columns and keys are found by name, and others are ignored.

    Returns
    -------
    dict of ndarray
        The ``input_feed`` of onnxruntime's ``InferenceSession.run``.

    Examples
    --------
    >>> import pandas as pd
    >>> from adacost import AdaCostClassifier
    >>> from adacost.export import onnx_inputs, to_onnx
    >>> X = pd.DataFrame({"channel": ["web", None] * 20, "amount": range(40)})
    >>> model = AdaCostClassifier(n_estimators=10, cv=2).fit(X, [1, 0] * 20)
    >>> inputs = onnx_inputs(to_onnx(model), X.head(2))
    >>> {name: values.tolist() for name, values in inputs.items()}
    {'channel': [['web'], ['']], 'amount': [[0.0], [1.0]]}
    """
    stored = {
        each.key: each.value for each in getattr(onnx_model, "metadata_props", [])
    }
    if COLUMNS_KEY not in stored:
        raise ValueError(
            f"onnx_model must come from adacost.export.to_onnx; this "
            f"{type(onnx_model).__name__} does not describe its columns. Pass what "
            f"to_onnx returned, or onnx.load of its file."
        )
    names, kinds = Schema(**json.loads(stored[COLUMNS_KEY]))
    levels = _parse_levels(stored.get(LEVELS_KEY, "{}"))
    unused = {position for position, kind in enumerate(kinds) if kind == "unused"}
    columns = find_columns(X, names, len(kinds), unused)
    values = [_read(c, kinds[p], levels.get(p))[:, None] for p, c in enumerate(columns)]
    if names is not None:
        return dict(zip(names, values, strict=True))
    if "text" in kinds:
        values = [each.astype(str).astype(object) for each in values]
    return {ARRAY_INPUT: np.hstack(values)}


def find_columns(
    X: Data, names: list[str] | None, n_columns: int, unused: Collection[int] = ()
) -> list[Column]:
    table = as_table(X)
    if names is not None and table.names is not None:
        zeros = np.zeros(len(table))
        return [
            Column(name, zeros) if p in unused else table.column(name, "The model")
            for p, name in enumerate(names)
        ]
    if table.is_sparse or np.ndim(X) != 2 or table.n_columns != n_columns:
        raise ValueError(
            f"X must be a dense array or a data frame with {n_columns} columns; got "
            f"shape {np.shape(X)}. Pass the same kind of table as in fit, made dense. "
            f"A model that was fitted on a frame also takes [record], a list of dicts."
        )
    return table.columns(unused)


def _read(column: Column, kind: str, levels: Levels | None) -> Array:
    if kind == "text":
        values, places = find_distinct(column.declared(True))
        if levels:  # As the model does, take 742 for the level "0742".
            codes = (levels.code(column, value) for value in values)
            pairs = zip(codes, values, strict=True)
            values = [levels.values[code] if code >= 0 else v for code, v in pairs]
        return np.array(list(map(spell, values)), object)[places]
    if kind == "date":
        return read_dates(column)[0]
    if kind == "duration":
        return read_durations(column)
    if kind == "unused":
        return np.zeros(len(column.values))
    return read_numbers(column).astype(np.float64)
