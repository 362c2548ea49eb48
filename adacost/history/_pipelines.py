"""Finding a History in a model, and taking it off the front of a pipeline."""

from sklearn.pipeline import Pipeline

from adacost._utils.typing import Estimator
from adacost.history._history import History


def split_history(model: Estimator) -> tuple[History | None, Estimator]:
    """Return any History that a pipeline starts with, and the model after it."""
    if not (
        isinstance(model, Pipeline) and isinstance(model[0], History) and len(model) > 1
    ):
        return None, model
    return model[0], model[1] if len(model) == 2 else model[1:]


def holds_history(model: Estimator) -> bool:
    """Tell whether a model has a History anywhere in it."""
    parts = model.get_params(deep=True).values() if hasattr(model, "get_params") else []
    return any(isinstance(part, History) for part in parts)
