"""Tracing a pipeline's outputs back to the user's columns.

A contribution can be credited to a column only if each output of each step depends on
one input. No tag says so (``Normalizer`` keeps its columns' names, yet mixes them), so
the steps that do are listed here.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from adacost._features.codec import Codec
from adacost._model.record import DecisionRecord, read_records
from adacost._utils import warn
from adacost._utils.typing import Estimator, Indices

# These turn every input into the same number of outputs, in order.
_COLUMNWISE = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    preprocessing.TargetEncoder,
)


def trace_columns(core: DecisionRecord) -> tuple[Estimator, Indices]:
    """Return the step that reads X, and the column behind each input of the model."""
    first = [*core.steps, core.model][0]
    columns = np.arange(getattr(first, "n_features_in_", 0))
    return first, _trace_all(core.steps, columns)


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
    skrub_name = type(step).__module__.startswith("skrub.") and type(step).__name__
    if skrub_name == "TableVectorizer":
        sources = dict(zip(step.feature_names_in_, columns, strict=True))
        return np.array([sources[step.output_to_input_[n]] for n in step.all_outputs_])
    if type(step) in _COLUMNWISE or skrub_name == "SquashingScaler":
        return columns.repeat(len(step.get_feature_names_out()) // len(columns))
    if isinstance(step, SelectorMixin):
        return columns[step.get_support()]
    if isinstance(step, Pipeline):
        return _trace_all([each for _, each in step.steps], columns)
    if type(step) is preprocessing.OneHotEncoder:
        return columns.repeat(_one_hot_widths(step))
    if type(step) is SimpleImputer:  # It drops the columns that were empty in fit.
        unnamed = [f"x{position}" for position in range(len(columns))]
        names = getattr(step, "feature_names_in_", unnamed)
        kept = columns[np.isin(names, step.get_feature_names_out())]
        flagged = step.indicator_.features_ if step.add_indicator else []
        return np.r_[kept, columns[flagged]]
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


def _one_hot_widths(encoder: Estimator) -> list[int]:
    widths = [len(levels) for levels in encoder.categories_]
    for position, merged in enumerate(getattr(encoder, "infrequent_categories_", [])):
        widths[position] -= 0 if merged is None else len(merged) - 1
    if encoder.drop_idx_ is not None:
        for position, dropped in enumerate(encoder.drop_idx_):
            widths[position] -= dropped is not None
    return widths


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
