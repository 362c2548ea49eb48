"""What the estimators that wrap another share: its parameters, routing and tags."""

from copy import copy
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from adacost._fit.cross_fitting import CrossFitter
from adacost._fit.fit_params import unrouted_fit_params
from adacost._fit.training_data import read_training_data
from adacost._utils.classifiers import (
    check_classifier,
    find_response_method,
    is_classifier_instance,
)
from adacost._utils.typing import Data, Estimator, Floats
from adacost._utils.validation import check_n_jobs, find_label


def wrapped_estimator(wrapper: Estimator) -> Estimator:
    """Return the wrapper's ``estimator``, or the default that None stands for."""
    return LogisticRegression() if wrapper.estimator is None else wrapper.estimator


def make_fitter(
    wrapper: Estimator, X: Data, y: Data, metadata: dict[str, Any], response_method: str
) -> CrossFitter:
    """Check the arguments of a wrapper's ``fit``."""
    estimator = wrapped_estimator(wrapper)
    check_n_jobs(wrapper.n_jobs)
    check_classifier(estimator)
    data = read_training_data(X, y, metadata["sample_weight"], metadata["groups"])
    if isinstance(estimator, FrozenEstimator):
        # A validation set may lack a class that the model knows.
        check_is_fitted(estimator)
        known = np.unique(estimator.classes_)
        places = [find_label(label, known, "y") for label in data.classes.tolist()]
        data = data._replace(classes=known, y=np.array(places)[data.y])
    fit_params = _fit_params(wrapper, metadata, data.weights)
    return CrossFitter(estimator, data, fit_params, response_method)


def _fit_params(
    wrapper: Estimator, metadata: dict[str, Any], weights: Floats
) -> dict[str, Any]:
    """Pick from the metadata of ``fit`` what the wrapped estimator's fit gets."""
    estimator, params = wrapped_estimator(wrapper), dict(metadata)
    sample_weight = None if params.pop("sample_weight") is None else weights
    groups = params.pop("groups")
    del params["sample_cost"]
    if is_routing():
        routed = route(wrapper, metadata, weights)
        if "estimator" in routed:
            return dict(routed["estimator"]["fit"])
        params = {}
    if not isinstance(estimator, FrozenEstimator):
        return unrouted_fit_params(estimator, sample_weight, groups, params)
    if params:
        raise TypeError(
            f"A FrozenEstimator is never fitted, so it has no use for "
            f"{sorted(params)}. Leave them out of fit."
        )
    return {}


def keep_fitted(wrapper: Estimator, model: Estimator, fitter: CrossFitter) -> None:
    """Set the fitted attributes that describe the wrapped model."""
    wrapper.estimator_, wrapper.classes_ = model, fitter.data.classes
    wrapper.response_method_ = find_response_method(model, fitter.response_method)
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(model, name):
            setattr(wrapper, name, getattr(model, name))


def is_routing() -> bool:
    """Tell whether scikit-learn's metadata routing is switched on."""
    return bool(get_config()["enable_metadata_routing"])


def route(wrapper: Estimator, metadata: dict[str, Any], weights: Floats) -> Any:
    """Share out the metadata of ``fit`` among the objects that request it."""
    given = {name: value for name, value in metadata.items() if value is not None}
    if "sample_weight" in given:
        given["sample_weight"] = weights
    return process_routing(wrapper, "fit", **given) if given else {}


def make_router(wrapper: Estimator) -> MetadataRouter:
    """Return the wrapper's own requests, and those of the estimator that it fits."""
    router = MetadataRouter(owner=type(wrapper).__name__).add_self_request(wrapper)
    if not isinstance(wrapper.estimator, FrozenEstimator | None):
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router.add(estimator=wrapper.estimator, method_mapping=mapping)
    return router


def with_wrapped_tags(tags: Tags, wrapper: Estimator) -> Tags:
    """Copy into ``tags`` what depends on the wrapped estimator."""
    if is_classifier_instance(estimator := wrapped_estimator(wrapper)):
        wrapped = get_tags(estimator)
        tags.input_tags = copy(wrapped.input_tags)
        tags.no_validation = wrapped.no_validation
        tags.non_deterministic = wrapped.non_deterministic
        if wrapped.classifier_tags is not None:
            tags.classifier_tags.multi_class = wrapped.classifier_tags.multi_class
            tags.classifier_tags.poor_score = wrapped.classifier_tags.poor_score
    return tags
