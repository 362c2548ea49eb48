"""Running an export beside its model, and refusing one that answers otherwise."""

from collections.abc import Iterator

import numpy as np
import onnx

from adacost._utils import warn
from adacost._utils.extras import import_extra
from adacost._utils.typing import Array, Data, Estimator
from adacost.export._inputs import Schema, find_columns, onnx_inputs
from adacost.export._third_party import open_session

# Probabilities that differ by more than the first draw a warning, and by more than the
# second an error. Between them lies the rounding of single precision.
_NOTABLE_GAP, _LARGEST_GAP = 1e-6, 1e-3
_TRIAL_ROWS = 200
_MOST_TRIALS_WITH_GAPS = 40


def check_export(
    exported: onnx.ModelProto,
    model: Estimator,
    schema: Schema,
    X: Data,
    with_gaps: bool,
) -> None:
    """Compare the two on X and, ``with_gaps``, on those trials that the model takes."""
    session = open_session(exported)
    has_proba = len(exported.graph.output) > 1
    answer = model.predict_proba if has_proba else model.predict

    def compare(rows: Data, expected: Array, where: str) -> float:
        inputs = onnx_inputs(exported, rows)
        try:
            found = session.run(None, inputs)[has_proba]
        except Exception as error:  # onnxruntime has no one class for its errors.
            raise ValueError(_refusal(f"fails on {where}: {error!s:.300}")) from error
        # Equal probabilities give equal decisions, but for exact ties.
        gaps = np.abs(found - expected).max(axis=1) if has_proba else found != expected
        if n_rows := np.count_nonzero(gaps > _LARGEST_GAP):
            size = f", by up to {gaps.max():.2g} in a probability" if has_proba else ""
            finding = f"differs from the model on {n_rows} of {len(gaps)} {where}{size}"
            raise ValueError(_refusal(finding))
        return float(gaps.max())

    gaps = [] if X is None else [compare(X, answer(X), "rows of X")]
    if gaps:
        decided = session.run(["label"], onnx_inputs(exported, X))[0]
        n_changed = np.count_nonzero(decided != model.predict(X))
        if n_changed or gaps[0] > _NOTABLE_GAP:
            warn.of_fit(
                f"The export differs from the model: in {n_changed} of {len(decided)} "
                f"decisions, and by up to {gaps[0]:.1g} in a probability. The cause is "
                f"rounding, where a score ties with a cut-off or a step runs in single "
                f"precision."
            )
    for where, rows in _trials(schema, X) if with_gaps else []:
        try:
            with warn.ignored(Warning):
                model.predict(rows)  # It also reads the costs.
                expected = answer(rows)
        except (ValueError, TypeError):  # The model has no answer to agree with.
            continue
        gaps.append(compare(rows, expected, where))
    if not gaps:
        warn.of_fit(
            "The export could not be checked, as the model refuses made-up rows. Pass "
            "some real ones, as to_onnx(model, X)."
        )


def _refusal(finding: str) -> str:
    return (
        f"The export {finding}. Unless scores tie with a cut-off, skl2onnx has "
        f"converted a step wrongly, or in too low a precision. Replace that step, or "
        f"impute missing values before it. AdaCostClassifier on the raw table needs no "
        f"such step."
    )


def _trials(schema: Schema, X: Data) -> Iterator[tuple[str, Data]]:
    """Yield made-up rows if there is no X, then rows in which a column is missing."""
    random, (names, kinds) = np.random.default_rng(0), schema
    shape = (len(kinds), _TRIAL_ROWS)

    def table(columns: list[Array]) -> Data:
        if names is None:
            return np.column_stack(columns)
        pandas = import_extra("pandas", "Checking an export", "onnx")
        return pandas.DataFrame(dict(zip(names, columns, strict=True)))

    if X is None:
        # Numbers that single precision holds exactly, from large ones down to codes.
        for scale in (4096, 64, 1):
            columns = list((random.normal(size=shape) * 64).round() / 64 * scale)
            yield "made-up rows", table(columns)
        columns = list(random.integers(4, size=shape).astype(np.float64))
        yield "made-up rows", table(columns)
    else:
        columns = [c.values[:_TRIAL_ROWS] for c in find_columns(X, names, len(kinds))]
    for positions in np.array_split(
        np.arange(len(kinds)), min(len(kinds), _MOST_TRIALS_WITH_GAPS)
    ):
        gapped = [_missing(c) if p in positions else c for p, c in enumerate(columns)]
        name = positions[0].item() if names is None else names[positions[0]]
        yield f"rows where column {name!r} is missing", table(gapped)


def _missing(values: Array) -> Array:
    if values.dtype.kind in "mM":
        return np.full_like(values, "NaT")
    return np.full(len(values), np.nan, object if values.dtype.kind in "OU" else float)
