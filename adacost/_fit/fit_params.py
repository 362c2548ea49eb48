"""Getting weights and groups to a wrapped estimator while metadata routing is off."""

from typing import Any

import sklearn
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from adacost._fit.folds import split_requests
from adacost._utils import warn
from adacost._utils.nesting import is_search, walk
from adacost._utils.typing import Data, Estimator

_SEARCH_SCORES_WITH_WEIGHTS = not sklearn.__version__.startswith("1.6.")


def unrouted_fit_params(
    estimator: Estimator, sample_weight: Data, groups: Data, params: dict[str, Any]
) -> dict[str, Any]:
    """Add weights and groups to ``params``, under the names that reach the model."""
    found = {} if groups is None else dict.fromkeys(_group_keywords(estimator), groups)
    if sample_weight is not None:
        if keyword := weight_keyword(estimator):
            found[keyword] = sample_weight
            _warn_if_scored_unweighted(estimator)
        elif not any(name.endswith("__sample_weight") for name in params):
            warn.of_input(
                f"sample_weight cannot reach the fit of {type(estimator).__name__}, "
                f"which names no such argument, holds a model without one, or "
                f"resamples its rows. The model is fitted unweighted; the weights "
                f"still apply to the held-out rows. If a model inside it takes "
                f"weights, switch metadata routing on and request them there."
            )
    return found | params


def weight_keyword(estimator: Estimator) -> str | None:
    """Return the argument of ``fit`` that carries weights to the final model."""
    from sklearn.ensemble import StackingClassifier, VotingClassifier  # slow to import

    if isinstance(estimator, Pipeline):
        # A sampler changes the rows, and leaves their metadata behind.
        if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
            return None
        step_name, model = estimator.steps[-1]
        keyword = weight_keyword(model)
        return keyword and f"{step_name}__{keyword}"
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        # They hand weights to all their members, under that very name.
        members = [model for _, model in estimator.estimators]
        members.append(getattr(estimator, "final_estimator", None))
        keywords = {weight_keyword(m) for m in members if hasattr(m, "fit")}
        return "sample_weight" if keywords == {"sample_weight"} else None
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    return weight_keyword(estimator.estimator) if is_search(estimator) else None


def _warn_if_scored_unweighted(estimator: Estimator) -> None:
    """A search scores with weights only if they are named plain ``sample_weight``."""
    for search in filter(is_search, (layer.model for layer in walk(estimator))):
        is_plain = weight_keyword(search) == "sample_weight"
        if not (is_plain and _SEARCH_SCORES_WITH_WEIGHTS):
            warn.of_input(
                f"{type(search).__name__} fits its candidates with sample_weight but "
                f"scores them without, so it may pick the wrong one. Call "
                f"sklearn.set_config(enable_metadata_routing=True), then "
                f"set_fit_request(sample_weight=True) on the model, the same with "
                f"False on steps that take weights, and "
                f"set_score_request(sample_weight=True) on the search's scorer."
            )
            return


def _group_keywords(estimator: Estimator) -> list[str]:
    """List the arguments of ``fit`` that carry groups to each part that takes them."""
    from sklearn.feature_selection import RFECV  # slow to import

    if isinstance(estimator, Pipeline):
        keywords: list[str] = []
        for name, step in estimator.steps:
            if hasattr(step, "fit_resample"):
                break
            if hasattr(step, "fit"):
                keywords += [f"{name}__{keyword}" for keyword in _group_keywords(step)]
        return keywords
    if has_fit_parameter(estimator, "groups"):
        # A booster without calibration holds no rows out, and would warn of groups.
        is_textbook = not getattr(estimator, "_is_calibrated", lambda: True)()
        return [] if is_textbook else ["groups"]
    if not (is_search(estimator) or isinstance(estimator, RFECV)):
        return []
    own = ["groups"] if "groups" in split_requests(estimator.cv) else []
    # A search keeps plain "groups" for its splitter, and hands on only the others.
    inner = _group_keywords(estimator.estimator) if is_search(estimator) else []
    return own + [keyword for keyword in inner if keyword != "groups"]
