"""Saving a tuner's held-out rows and its curve in little space, with nothing lost."""

from io import BytesIO
from typing import Any

import numpy as np

from adacost._decision.sweep import ScoredRows, sweep
from adacost._fit.threshold.objectives import OBJECTIVES
from adacost._fit.threshold.user_objective import is_exact


def pack(state: dict[str, Any]) -> dict[str, Any]:
    """Compress the arrays of a fitted state, without the columns that the rows give."""
    tuning, curve = state["_tuning_"], state["curve_"]
    arrays = {n: v for n, v in tuning.rows._asdict().items() if v is not None}
    arrays["unit steps"] = np.diff(tuning.units, prepend=0)  # Without groups, all 1.
    swept = _sweep(tuning.rows, tuning.scoring)
    for name, column in curve.items():
        if not np.array_equal(column, swept.get(name, []), equal_nan=True):
            arrays[name] = column
    np.savez_compressed(file := BytesIO(), **arrays)
    packed = tuning._replace(rows=np.frombuffer(file.getvalue(), np.uint8), units=None)
    return state | {"_tuning_": packed, "curve_": list(curve)}


def unpack(tuning: Any, names: Any) -> tuple[Any, dict[str, Any]]:
    """Return the tuning and the curve that :func:`pack` compressed."""
    arrays: Any = dict(np.load(BytesIO(tuning.rows.tobytes())))
    rows = ScoredRows(**{name: arrays.get(name) for name in ScoredRows._fields})
    columns = _sweep(rows, tuning.scoring) | arrays
    tuning = tuning._replace(rows=rows, units=arrays["unit steps"].cumsum())
    return tuning, {name: columns[name] for name in names}


def _sweep(rows: ScoredRows, scoring: Any) -> dict[str, Any]:
    curve = sweep(rows)
    return curve | (
        {"objective": OBJECTIVES[scoring](curve)} if is_exact(scoring) else {}
    )
