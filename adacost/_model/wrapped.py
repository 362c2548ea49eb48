"""Any library's classifier: its scores, the models inside it, and a linear core."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from adacost._input.labels import find_label
from adacost._input.rows import sample_rows
from adacost._input.table import Table, as_table
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats
from adacost._utils.validation import check_choice

RESPONSE_METHODS = ("predict_proba", "decision_function")

_INNER_MODELS = ("best_estimator_", "final_estimator_", "estimator_", "estimator")

_MOST_ROWS_AVERAGED = 20_000


def is_classifier_instance(estimator: Any) -> bool:
    """Like scikit-learn's ``is_classifier``, but False for a class or any object."""
    is_instance = not isinstance(estimator, type)
    has_tags = is_instance and hasattr(estimator, "__sklearn_tags__")
    return has_tags and is_classifier(estimator)


def check_classifier(estimator: Any) -> None:
    """Refuse an ``estimator`` parameter that is not a classifier."""
    if not is_classifier_instance(estimator):
        raise ValueError(
            f"estimator must be a scikit-learn classifier, or None for the default; "
            f"got {estimator!r:.80}."
        )


def find_response_method(estimator: Estimator, wanted: str = "auto") -> str:
    """Name the method that scores rows; ``"auto"`` prefers probabilities."""
    check_choice("response_method", wanted, ("auto", *RESPONSE_METHODS))
    names = RESPONSE_METHODS if wanted == "auto" else (wanted,)
    for name in names:
        if hasattr(estimator, name):
            return name
    raise ValueError(
        f"This needs a classifier with {' or '.join(names)}, which "
        f"{type(estimator).__name__} lacks. Use one that has it, or wrap this one in "
        f"sklearn.calibration.CalibratedClassifierCV."
    )


def reads_tables(estimator: Estimator) -> bool:
    """Tell this package's own classifiers from others, and from users' subclasses."""
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return type(estimator).__module__ == "adacost"


def readable_by(estimator: Estimator, X: Data) -> Data:
    """Return the ``Table`` for our own classifiers, and the caller's X for others."""
    table = as_table(X)
    if reads_tables(estimator):
        return table
    if hasattr(estimator, "_reads_records"):
        return table.native
    return table.for_estimator(getattr(estimator, "feature_names_in_", None))


def class_scores(estimator: Estimator, X: Data, method: str, classes: Array) -> Floats:
    """Return what ``method`` gives for X, with a column for each of ``classes``."""
    source = f"{type(estimator).__name__}.{method}"
    scores = np.asarray(
        getattr(estimator, method)(readable_by(estimator, X)), np.float64
    )
    known = np.asarray(estimator.classes_).tolist()
    if method == "decision_function" and scores.shape[1:] in ((), (1,)):
        scores = np.column_stack([-scores, scores])
    if scores.shape[1:] != (len(known),):
        raise ValueError(
            f"{source} must give one column for each of its {len(known)} classes; got "
            f"shape {scores.shape}. Set it to score each class against the rest."
        )
    if not np.isfinite(scores).all():
        row = np.argwhere(~np.isfinite(scores))[0, 0]
        raise ValueError(
            f"{source} must give finite scores; got {scores[row].tolist()}. Check that "
            f"its fit converged, and X for extreme values."
        )
    if known == classes.tolist():
        return scores
    # A class that a fold's model never saw ranks last.
    aligned = np.zeros((len(scores), len(classes)))
    if method == "decision_function":
        aligned += scores.min(axis=1, keepdims=True) - 1
    aligned[:, [find_label(label, classes, source) for label in known]] = scores
    return aligned


def stated_costs(model: Estimator) -> CostSpec:
    """Return a model's ``cost_matrix``, which a tuner can have from its scorer."""
    costs = getattr(model, "cost_matrix", None)
    if costs is None:
        return getattr(getattr(model, "scoring", None), "cost_matrix", None)
    return costs


class Layer(NamedTuple):
    """A model, and the transformers that X passes on its way there."""

    model: Estimator
    steps: tuple[Estimator, ...]


def walk(model: Estimator) -> Iterator[Layer]:
    """Yield a model, then the model that it holds, and so on inward."""
    steps: tuple[Estimator, ...] = ()
    while model is not None:
        yield Layer(model, steps)
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif isinstance(model, Pipeline):
            *before, model = ("passthrough" if s is None else s for _, s in model.steps)
            steps += tuple(filter(_transforms, before))
        else:
            inner = (getattr(model, name, None) for name in _INNER_MODELS)
            model = next((each for each in inner if each is not None), None)


def _transforms(step: Any) -> bool:
    return hasattr(step, "transform") and not hasattr(step, "fit_resample")


def is_search(model: Estimator) -> bool:
    """Tell a search over parameters, fitted or not, from other models."""
    return all(hasattr(model, part) for part in ("estimator", "cv", "refit", "scoring"))


def answering_layers(model: Estimator) -> Iterator[Layer]:
    """Walk, but skip pipelines, searches and frozen models, which only pass on."""
    for layer in walk(model):
        is_holder = isinstance(layer.model, FrozenEstimator | Pipeline)
        has_best = hasattr(layer.model, "best_estimator_")
        # TunedThresholdClassifierCV searches too, but changes the answers.
        is_plain_search = is_search(layer.model) and hasattr(layer.model, "error_score")
        if not (is_holder or has_best or is_plain_search):
            yield layer


def unwrap(model: Estimator) -> Layer:
    """Return the model that decides.

    A search's ``predict`` takes no metadata, so routing alone cannot reach that model.
    """
    return next(answering_layers(model))


def transform(steps: tuple[Estimator, ...], X: Data) -> Table:
    """Pass X through fitted transformers in turn."""
    for step in steps:
        X = step.transform(readable_by(step, X))
    return as_table(X)


def is_routing() -> bool:
    """Tell whether scikit-learn's metadata routing is switched on."""
    return bool(get_config()["enable_metadata_routing"])


def is_linear(model: Estimator) -> bool:
    """Tell whether a fitted classifier has probabilities and coefficients."""
    return all(hasattr(model, n) for n in ("predict_proba", "intercept_", "coef_"))


def linear_inputs(model: Estimator, received: Table) -> Data:
    """Return the matrix that a linear model multiplies by its coefficients."""
    X = readable_by(model, received)
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X, np.float64)


def mean_linear_inputs(model: Estimator, X: Table, weights: Floats) -> Floats | None:
    """Average the inputs of the linear model that ``model`` ends in, if it does."""
    core, steps = next(answering_layers(model))
    if not is_linear(core):
        return None
    rows = sample_rows(weights, _MOST_ROWS_AVERAGED)
    with warn.ignored(Warning):  # The fit has raised them already.
        inputs = linear_inputs(core, transform(steps, X.take(rows)))
    return inputs.T @ (weights[rows] / weights[rows].sum())
