"""What the estimators that wrap another share: fitting it, and scoring unseen rows."""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from adacost._folds import Split, check_groups, make_splits
from adacost._persistence import SavedClassifier
from adacost._responses import class_scores, find_response_method
from adacost._rows import take_metadata, take_rows
from adacost._typing import Array, Data, Estimator, Floats, Indices
from adacost._unrouted import unrouted_fit_params
from adacost._validation import (
    check_labels,
    check_n_jobs,
    check_weights,
    count_rows,
    encode_classes,
    find_label,
)


class Training(NamedTuple):
    """The checked arguments of ``fit``; ``y`` holds positions in ``classes``."""

    X: Data
    classes: Array
    y: Indices
    weights: Floats
    groups: Array | None
    fit_params: dict[str, Any]


class HeldOut(NamedTuple):
    """Row positions, ascending, and their class scores from a model not fitted on them.

    A row appears once for each split that holds it out.
    """

    rows: Indices
    scores: Floats


class Wrapper(MetaEstimatorMixin, SavedClassifier):
    """A classifier that decides on the scores of ``estimator``, and leaves X to it."""

    __metadata_request__fit = {"groups": True, "sample_cost": True}  # noqa: RUF012

    estimator: Estimator
    cv: Any
    n_jobs: int | None
    classes_: Array

    def _wrapped(self) -> Estimator:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _read_training(self, X: Data, y: Data, metadata: dict[str, Any]) -> Training:
        """Check the arguments of ``fit``, and set ``classes_``."""
        check_n_jobs(self.n_jobs)
        if not _is_classifier(self._wrapped()):
            raise ValueError(
                f"estimator must be a scikit-learn classifier, or a pipeline that ends "
                f"in one; got {self.estimator!r:.80}."
            )
        labels = check_labels(y)
        if count_rows(X) != len(labels) or not len(labels):
            raise ValueError(
                f"X and y must have the same number of rows, of at least 1; got "
                f"{count_rows(X)} and {len(labels)}."
            )
        weights = check_weights(metadata["sample_weight"], len(labels))
        classes, codes = encode_classes(labels, weights)
        if self._is_frozen():
            # A validation set may lack a class that the model knows.
            check_is_fitted(self.estimator)
            known = np.unique(self.estimator.classes_)
            places = [find_label(label, known, "y") for label in classes.tolist()]
            classes, codes = known, np.array(places)[codes]
        self.classes_ = classes
        groups = check_groups(metadata["groups"], len(labels))
        fit_params = self._fit_params(metadata, weights)
        return Training(X, classes, codes, weights, groups, fit_params)

    def _fit_params(self, metadata: dict[str, Any], weights: Floats) -> dict[str, Any]:
        """Pick from the metadata of ``fit`` what the wrapped estimator's fit gets."""
        params = dict(metadata)
        sample_weight = None if params.pop("sample_weight") is None else weights
        groups = params.pop("groups")
        del params["sample_cost"]
        if is_routing():
            routed = self._route(metadata, weights)
            if "estimator" in routed:
                return dict(routed["estimator"]["fit"])
            params = {}
        if not self._is_frozen():
            return unrouted_fit_params(self._wrapped(), sample_weight, groups, params)
        if params:
            raise TypeError(
                f"A FrozenEstimator is never fitted, so it has no use for "
                f"{sorted(params)}. Leave them out of fit."
            )
        return {}

    def _route(self, metadata: dict[str, Any], weights: Floats) -> Any:
        given = {name: value for name, value in metadata.items() if value is not None}
        if "sample_weight" in given:
            given["sample_weight"] = weights
        return process_routing(self, "fit", **given) if given else {}

    def _make_splits(self, data: Training, seed: int | None = None) -> list[Split]:
        return make_splits(
            self.cv, data.X, data.y, data.weights, data.groups, seed=seed
        )

    def _fit_all_rows(self, data: Training, response_method: str) -> None:
        """Fit ``estimator_``, with no rows held out."""
        model = self.estimator
        if not self._is_frozen():
            model = _fit_final(self._wrapped(), data)
        self._keep(model, response_method)

    def _fit_with_held_out(self, data: Training, response_method: str) -> HeldOut:
        """Fit ``estimator_`` on all rows, and score the rows out of fold."""
        if self._is_frozen():
            rows = np.flatnonzero(data.weights)
            self._keep(self.estimator, response_method)
            return HeldOut(rows, self._class_scores(take_rows(data.X, rows)))
        splits = self._make_splits(data)
        estimator = self._wrapped()
        model, *folds = Parallel(n_jobs=self.n_jobs)(
            [delayed(_fit_final)(estimator, data)]
            + [
                delayed(_score_fold)(estimator, data, split, response_method)
                for split in splits
            ]
        )
        self._keep(model, response_method)
        if any(method != self.response_method_ for method, _ in folds):
            raise ValueError(
                "The folds' scores must be on one scale, but the estimator has "
                "predict_proba after some fits and only decision_function after "
                "others. Let it choose among models of one kind."
            )
        held_out = np.concatenate([split.test for split in splits])
        order = np.argsort(held_out, kind="stable")
        pooled = np.concatenate([scores for _, scores in folds])
        return HeldOut(held_out[order], pooled[order])

    def _fit_on_split(
        self, data: Training, split: Split, response_method: str
    ) -> HeldOut:
        """Fit ``estimator_`` on one side of a split, and score the other."""
        if get_tags(self).input_tags.pairwise:
            raise ValueError(
                "A model of a precomputed kernel cannot be fitted on part of the rows, "
                "and then predict from a kernel over all. Fit it first, and pass it as "
                "a FrozenEstimator with the held-out rows' kernel."
            )
        self._keep(_fit_clone(self._wrapped(), data, split.train), response_method)
        rows = np.sort(split.test)
        return HeldOut(rows, self._class_scores(take_rows(data.X, rows)))

    def _keep(self, model: Estimator, response_method: str) -> None:
        self.estimator_ = model
        self.response_method_ = find_response_method(model, response_method)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))

    def _class_scores(self, X: Data) -> Floats:
        return class_scores(self.estimator_, X, self.response_method_, self.classes_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Tell scikit-learn which metadata this estimator uses and passes on.

        Returns
        -------
        MetadataRouter
            Its own requests, and those of the objects that ``fit`` calls.
        """
        return self._router()

    def _router(self) -> MetadataRouter:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self.estimator is not None and not self._is_frozen():
            mapping = MethodMapping().add(caller="fit", callee="fit")
            router.add(estimator=self.estimator, method_mapping=mapping)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if _is_classifier(self._wrapped()):
            wrapped = get_tags(self._wrapped())
            tags.input_tags = copy(wrapped.input_tags)
            tags.no_validation = wrapped.no_validation
            tags.non_deterministic = wrapped.non_deterministic
            if wrapped.classifier_tags is not None:
                tags.classifier_tags.multi_class = wrapped.classifier_tags.multi_class
                tags.classifier_tags.poor_score = wrapped.classifier_tags.poor_score
        return tags


def is_routing() -> bool:
    """Tell whether scikit-learn's metadata routing is switched on."""
    return bool(get_config()["enable_metadata_routing"])


def _is_classifier(estimator: Any) -> bool:
    is_instance = not isinstance(estimator, type)
    has_tags = is_instance and hasattr(estimator, "__sklearn_tags__")
    return has_tags and is_classifier(estimator)


def _features(estimator: Estimator, X: Data, rows: Indices, train: Indices) -> Data:
    """Take rows of X; a precomputed kernel also loses the columns not trained on."""
    taken = take_rows(X, rows)
    if get_tags(estimator).input_tags.pairwise:
        return take_rows(taken.T, train).T
    return taken


def _fit_clone(estimator: Estimator, data: Training, rows: Indices) -> Estimator:
    model = clone(estimator)
    model.fit(
        _features(estimator, data.X, rows, rows),
        data.classes[data.y[rows]],
        **take_metadata(data.fit_params, rows, len(data.y)),
    )
    return model


def _fit_final(estimator: Estimator, data: Training) -> Estimator:
    # A kernel for new rows will have a column for every row, even a weightless one.
    is_kept = (data.weights > 0) | get_tags(estimator).input_tags.pairwise
    return _fit_clone(estimator, data, np.flatnonzero(is_kept))


def _score_fold(
    estimator: Estimator, data: Training, split: Split, response_method: str
) -> tuple[str, Floats]:
    model = _fit_clone(estimator, data, split.train)
    method = find_response_method(model, response_method)
    X = _features(estimator, data.X, split.test, split.train)
    return method, class_scores(model, X, method, data.classes)
