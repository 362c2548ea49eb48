"""Fitting a wrapped estimator, and scoring rows that it has not seen."""

import re
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from adacost._fit.folds import make_splits
from adacost._fit.training_data import TrainingData
from adacost._utils import warn
from adacost._utils.classifiers import class_scores, find_response_method
from adacost._utils.rows import HeldOut, Split, take_metadata, take_rows
from adacost._utils.typing import Data, Estimator, Floats, Indices
from adacost.exceptions import DriftWarning, TimeWarning


class CrossFitter(NamedTuple):
    """Fits clones of an estimator; a ``FrozenEstimator`` is used as it is."""

    estimator: Estimator
    data: TrainingData
    fit_params: dict[str, Any]
    response_method: str = "auto"
    split_params: dict[str, Any] | None = None
    time: Any = None  # the time column's name or position

    @property
    def is_frozen(self) -> bool:
        """Tell whether the estimator is already fitted, on other rows."""
        return isinstance(self.estimator, FrozenEstimator)

    def fit_all_rows(self) -> Estimator:
        """Return the estimator fitted with no rows held out."""
        if self.is_frozen:
            return self.estimator
        # A kernel for new rows will have a column for every row, even a weightless one.
        return self._fit(np.flatnonzero((self.data.weights > 0) | self._is_pairwise))

    def fit_with_held_out(
        self, cv: Any, n_jobs: int | None
    ) -> tuple[Estimator, HeldOut]:
        """Return the estimator fitted on all rows, and the out-of-fold scores."""
        if self.is_frozen:
            rows = np.flatnonzero(self.data.weights)
            scores = self._score(self.estimator, take_rows(self.data.X, rows))
            return self.estimator, HeldOut(rows, scores)
        splits = make_splits(cv, self.data, split_params=self.split_params)
        model, *folds = Parallel(n_jobs=n_jobs)(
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

    def fit_on_split(self, split: Split) -> tuple[Estimator, HeldOut]:
        """Fit the estimator on one side of a split, and score the other."""
        if self._is_pairwise:
            raise ValueError(
                "A model of a precomputed kernel cannot be fitted on part of the rows, "
                "and then predict from a kernel over all. Fit it first, and pass it as "
                "a FrozenEstimator with the held-out rows' kernel."
            )
        model, rows = self._fit(split.train), np.sort(split.test)
        return model, HeldOut(rows, self._score(model, take_rows(self.data.X, rows)))

    @property
    def _is_pairwise(self) -> bool:
        return bool(get_tags(self.estimator).input_tags.pairwise)

    def _take(self, rows: Indices, train: Indices) -> Data:
        """Take rows of X; a precomputed kernel keeps the training columns only."""
        taken = take_rows(self.data.X, rows)
        return take_rows(taken.T, train).T if self._is_pairwise else taken

    def _fit(self, rows: Indices) -> Estimator:
        model, data = clone(self.estimator), self.data
        if data.times is not None:  # For models whose own folds go by position.
            rows = rows[np.argsort(data.times[rows], kind="stable")]
        params = take_metadata(self.fit_params, rows, len(data.y))
        try:
            model.fit(self._take(rows, rows), data.classes[data.y[rows]], **params)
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
        model = self._fit(split.train)
        X = self._take(split.test, split.train)
        return self._method(model), self._score(model, X)
