"""Looking through every wrapper around a fitted model."""

from typing import NamedTuple

from sklearn.utils.validation import check_is_fitted

from adacost._utils.classifiers import readable_by, unwrap
from adacost._utils.typing import Data, Estimator


class Nesting(NamedTuple):
    """A fitted model, taken apart. Both lists run from the outside inward."""

    models: list[Estimator]  # this package's wrappers, then the model that scores
    transformers: list[Estimator]  # what X passes on its way to the last of them


def take_apart(model: Estimator) -> Nesting:
    """Enter searches, pipelines, frozen models and this package's wrappers."""
    check_is_fitted(model)
    nesting = Nesting([], [])
    while True:
        model, transformers = unwrap(model)
        nesting.models.append(model)
        nesting.transformers.extend(transformers)
        if not hasattr(model, "response_method_"):
            return nesting
        model = model.estimator_


def transform(transformers: list[Estimator], X: Data) -> Data:
    """Pass X through fitted transformers in turn."""
    for transformer in transformers:
        X = transformer.transform(readable_by(transformer, X))
    return X
