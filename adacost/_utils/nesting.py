"""The one walk inward through pipelines, searches and wrappers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from adacost._utils.classifiers import readable_by
from adacost._utils.typing import Data, Estimator

_INNER_MODELS = ("best_estimator_", "final_estimator_", "estimator_", "estimator")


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


def transform(steps: tuple[Estimator, ...], X: Data) -> Data:
    """Pass X through fitted transformers in turn."""
    for step in steps:
        X = step.transform(readable_by(step, X))
    return X
