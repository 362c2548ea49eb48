"""Fitting a wrapped estimator with its metadata, and scoring rows it has not seen."""

import re
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from adacost._fit.folds import make_splits, split_requests
from adacost._fit.training_data import TrainingData
from adacost._input.rows import HeldOut, Split, take_metadata, take_rows
from adacost._model.wrapped import (
    class_scores,
    find_response_method,
    is_routing,
    is_search,
    readable_by,
    walk,
)
from adacost._utils import warn
from adacost._utils.typing import Data, Estimator, Floats, Indices
from adacost.exceptions import DriftWarning, TimeWarning

_SEARCH_SCORES_WITH_WEIGHTS = not sklearn.__version__.startswith("1.6.")


class CrossFitter(NamedTuple):
    """Fits clones of an estimator; a ``FrozenEstimator`` is used as it is."""

    estimator: Estimator
    data: TrainingData
    fit_params: dict[str, Any]
    split_params: dict[str, Any]
    score_params: dict[str, Any]
    cv: Any
    n_jobs: int | None
    time: Any  # the time column's name or position
    is_default: bool  # the booster, whose own folds can give held-out scores
    response_method: str = "auto"

    @property
    def is_frozen(self) -> bool:
        """Tell whether the estimator is already fitted, on other rows."""
        return isinstance(self.estimator, FrozenEstimator)

    def splits(self, seed: int = 0) -> list[Split]:
        """Draw the splits of ``cv``."""
        return make_splits(self.cv, self.data, seed, self.split_params)

    def fit_all_rows(self) -> Estimator:
        """Return the estimator fitted with no rows held out."""
        if self.is_frozen:
            return self.estimator
        # A kernel for new rows will have a column for every row, even a weightless one.
        return self._fit(np.flatnonzero((self.data.weights > 0) | self._is_pairwise))

    def fit_with_held_out(self) -> tuple[Estimator, HeldOut]:
        """Return the estimator fitted on all rows, and the out-of-fold scores."""
        if self.is_frozen:
            rows = np.flatnonzero(self.data.weights)
            scores = self._score(self.estimator, self.data.X.take(rows))
            return self.estimator, HeldOut(rows, scores)
        if self.is_default and self.response_method != "decision_function":
            return self._fit_default()
        splits = self.splits()
        model, *folds = Parallel(n_jobs=self.n_jobs)(
            [delayed(self.fit_all_rows)()]
            + [delayed(self._score_fold)(split) for split in splits]
        )
        if {method for method, _ in folds} != {self._method(model)}:
            raise ValueError(
                "The folds' scores must be on one scale, but the estimator has "
                "predict_proba after some fits and only decision_function after "
                "others. Let it choose among models of one kind."
            )
        held_out = np.concatenate([split.test for split in splits])
        order = np.argsort(held_out, kind="stable")
        pooled = np.concatenate([scores for _, scores in folds])
        return model, HeldOut(held_out[order], pooled[order])

    def fit_in_place(self, **params: Any) -> Estimator:
        """Fit one of our own models on X as it is, since its cv may list positions."""
        model, data = clone(self.estimator).set_params(**params), self.data
        y = data.classes[data.y]
        has_weights = "sample_weight" in self.fit_params
        if not (has_weights or data.times is None or data.weights.all()):
            y = y.astype(object)
            y[data.weights == 0] = None  # Their labels are not known yet.
        return model.fit(readable_by(model, data.X), y, **self.fit_params)

    def _fit_default(self) -> tuple[Estimator, HeldOut]:
        # The booster would not route metadata to the splitter.
        cv = self.splits() if self.split_params else self.cv
        model = self.fit_in_place(cv=cv, n_jobs=self.n_jobs, keep_out_of_fold=True)
        proba = model.out_of_fold_proba_
        del model.out_of_fold_proba_
        rows = np.flatnonzero(~np.isnan(proba[:, 0]))
        return model.set_params(keep_out_of_fold=False), HeldOut(rows, proba[rows])

    def fit_on_split(self, split: Split) -> tuple[Estimator, HeldOut]:
        """Fit the estimator on one side of a split, and score the other."""
        if self._is_pairwise:
            raise ValueError(
                "A model of a precomputed kernel cannot be fitted on part of the rows, "
                "and then predict from a kernel over all. Fit it first, and pass it as "
                "a FrozenEstimator with the held-out rows' kernel."
            )
        model, rows = self._fit(split.train), np.sort(split.test)
        return model, HeldOut(rows, self._score(model, self.data.X.take(rows)))

    @property
    def _is_pairwise(self) -> bool:
        return bool(get_tags(self.estimator).input_tags.pairwise)

    def _take(self, rows: Indices, train: Indices) -> Data:
        """Take rows of X; a precomputed kernel keeps the training columns only."""
        taken = self.data.X.take(rows)
        return take_rows(taken.native.T, train).T if self._is_pairwise else taken

    def _fit(self, rows: Indices) -> Estimator:
        model, data = clone(self.estimator), self.data
        if data.times is not None:  # For models whose own folds go by position.
            rows = rows[np.argsort(data.times[rows], kind="stable")]
        params = take_metadata(self.fit_params, rows, len(data.y))
        try:
            X = readable_by(model, self._take(rows, rows))
            model.fit(X, data.classes[data.y[rows]], **params)
        except (TypeError, ValueError) as error:
            if self.time is None or not re.search("(?i)datetime|timestamp", str(error)):
                raise
            raise ValueError(
                f"{type(model).__name__} gets the time column {self.time!r} with the "
                f"others, and cannot read dates. Put make_column_transformer(('drop', "
                f"[{self.time!r}]), remainder='passthrough') before it in a pipeline."
            ) from error
        return model

    def _method(self, model: Estimator) -> str:
        return find_response_method(model, self.response_method)

    def _score(self, model: Estimator, X: Data) -> Floats:
        # Scoring later rows is the validation, and blocks of time differ by design.
        is_block = self.time is not None and not self.is_frozen
        with warn.held_back(DriftWarning if is_block else TimeWarning):
            return class_scores(model, X, self._method(model), self.data.classes)

    def _score_fold(self, split: Split) -> tuple[str, Floats]:
        model, X = self._fit(split.train), self._take(split.test, split.train)
        return self._method(model), self._score(model, X)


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


def weight_params(model: Estimator, weights: Floats) -> dict[str, Any]:
    """Return the arguments of ``fit`` that carry weights to a model."""
    if is_routing():
        return {"sample_weight": weights}
    return unrouted_fit_params(model, weights, None, {})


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
