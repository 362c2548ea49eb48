"""Tracing a pipeline's outputs back to the user's columns.

A contribution can be credited to a column only if each output of each step depends on
one input. No tag says so (``Normalizer`` keeps its columns' names, yet mixes them), so
the steps that do are listed here.
"""

import re
from collections.abc import Iterable
from copy import copy
from itertools import dropwhile
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline

from adacost._features.codec import Codec
from adacost._model.record import DecisionRecord, read_records
from adacost._utils import warn
from adacost._utils.typing import Estimator, Indices

# These name each output after the one input that it depends on.
_COLUMNWISE = (
    MissingIndicator,
    SimpleImputer,
    preprocessing.Binarizer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    preprocessing.TargetEncoder,
)
# These steps of skrub keep the columns' names, by which the next step then reads X.
_NAME_KEEPING = ("Cleaner", "DropCols", "SelectCols")


def trace_columns(core: DecisionRecord) -> tuple[Estimator, Indices]:
    """Return the step that reads X, and the column behind each input of the model."""
    steps = list(dropwhile(lambda step: _skrub_name(step) in _NAME_KEEPING, core.steps))
    first = [*steps, core.model][0]
    return first, _trace_all(steps, np.arange(getattr(first, "n_features_in_", 0)))


def find_codecs(model: Estimator) -> dict[int, Codec]:
    """Return the booster's codecs, by the position of the column that each reads."""
    *_, core = read_records(model)
    codecs = getattr(core.booster.encoder, "codecs", {}) if core.booster else {}
    owners = trace_columns(core)[1]
    return {int(owners[position]): codec for position, codec in codecs.items()}


def _trace_all(steps: Iterable[Estimator], columns: Indices) -> Indices:
    """Return, for each output of the last step, the one of ``columns`` behind it."""
    for step in steps:
        columns = _trace(step, columns)
    return columns


def _trace(step: Estimator, columns: Indices) -> Indices:
    if step is None or step == "passthrough" or _is_elementwise(step):
        return columns
    is_columnwise = type(step) in _COLUMNWISE or isinstance(step, SelectorMixin)
    if is_columnwise or _skrub_name(step) == "SquashingScaler":
        return columns[_named_inputs(step, len(columns))]
    if _skrub_name(step) in ("TableVectorizer", "ApplyToCols"):
        sources = dict(zip(step.feature_names_in_, columns, strict=True))
        if hasattr(step, "output_to_input_"):
            sources |= {new: sources[old] for new, old in step.output_to_input_.items()}
        elif used := [sources[name] for name in step.used_inputs_]:
            made = _trace(step.transformer_, np.array(used))
            sources.update(zip(step.created_outputs_, made, strict=True))
        return np.array([sources[name] for name in step.all_outputs_])
    if isinstance(step, Pipeline):
        return _trace_all([each for _, each in step.steps], columns)
    if type(step) is ColumnTransformer:
        parts = []
        for name, part, selection in step.transformers_:
            outputs = step.output_indices_[name]
            if width := outputs.stop - outputs.start:
                own = columns[_positions(step, selection)]
                parts.append(own.repeat(width) if len(own) == 1 else _trace(part, own))
        return np.concatenate(parts)
    raise ValueError(
        f"Contributions can be credited to the columns of X only through steps that "
        f"are known to treat each column on its own; the pipeline has a "
        f"{type(step).__name__}. Explain its outputs with "
        f"contributions(pipeline[-1], pipeline[:-1].transform(X)), or the whole model "
        f"with the shap package: shap.Explainer(model.predict_proba, background)."
    )


def _is_elementwise(step: Estimator) -> bool:
    if type(step) is not preprocessing.FunctionTransformer:
        return False
    is_ufunc = isinstance(step.func, np.ufunc) and step.func.signature is None
    return step.func is None or is_ufunc


def _skrub_name(step: Estimator) -> str:
    return type(step).__name__ if type(step).__module__.startswith("skrub.") else ""


def _named_inputs(step: Estimator, n_inputs: int) -> list[int]:
    """Have a step name its outputs from numbered inputs, and read the numbers back."""
    step = copy(step)
    step.__dict__.pop("feature_names_in_", None)  # It would refuse other names.
    step.feature_name_combiner = "concat"  # A user's own may leave out the input.
    names = step.get_feature_names_out([f"<{place}>" for place in range(n_inputs)])
    return [int(re.findall(r"<(\d+)>", name)[0]) for name in names]


def _positions(transformer: Estimator, selection: Any) -> Indices:
    """Read a ColumnTransformer's selection: names, positions, a mask or a slice."""
    names = list(getattr(transformer, "feature_names_in_", []))
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return np.arange(transformer.n_features_in_)[start : stop : selection.step]
    with warn.ignored(FutureWarning):  # scikit-learn 1.6 warns of the remainder's form.
        keys = np.atleast_1d(selection).tolist()
    return np.array([names.index(key) if isinstance(key, str) else key for key in keys])
