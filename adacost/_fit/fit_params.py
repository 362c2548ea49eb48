"""Getting weights and groups to a wrapped estimator while metadata routing is off."""

import warnings
from typing import Any

from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from adacost._utils.typing import Data, Estimator


def unrouted_fit_params(
    estimator: Estimator, sample_weight: Data, groups: Data, params: dict[str, Any]
) -> dict[str, Any]:
    """Add weights and groups to ``params``, under the names that reach the model."""
    found = {}
    if groups is not None and (keyword := _keyword(estimator, "groups")):
        found[keyword] = groups
    if sample_weight is not None:
        if keyword := _keyword(estimator, "sample_weight"):
            found[keyword] = sample_weight
        elif not any(name.endswith("__sample_weight") for name in params):
            warnings.warn(
                f"sample_weight cannot reach the fit of {type(estimator).__name__}, "
                f"which names no such argument, holds a model without one, or "
                f"resamples its rows. The model is fitted unweighted; the weights "
                f"still apply to the held-out rows. If a model inside it takes "
                f"weights, switch metadata routing on and request them there.",
                UserWarning,
                stacklevel=2,
            )
    return found | params


def _keyword(estimator: Estimator, name: str) -> str | None:
    """Return the argument of ``fit`` that carries ``name`` to the final model."""
    if isinstance(estimator, Pipeline):
        # A sampler changes the rows, and leaves their metadata behind.
        if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
            return None
        step_name, model = estimator.steps[-1]
        keyword = _keyword(model, name)
        return keyword and f"{step_name}__{keyword}"
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        # They hand weights to all their members, under that very name.
        members = [model for _, model in estimator.estimators]
        members.append(getattr(estimator, "final_estimator", None))
        keywords = {_keyword(m, name) for m in members if hasattr(m, "fit")}
        return name if keywords == {name} == {"sample_weight"} else None
    if has_fit_parameter(estimator, name):
        return name
    is_search = all(hasattr(estimator, part) for part in ("estimator", "cv", "refit"))
    if not is_search:
        return None
    if name == "groups":
        splitter = get_routing_for_object(estimator.cv)
        return name if splitter.consumes("split", [name]) else None
    return _keyword(estimator.estimator, name)
