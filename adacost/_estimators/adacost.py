"""Cost-sensitive boosting as a scikit-learn classifier."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state, get_tags

from adacost._boosting.estimator_learner import check_learner
from adacost._boosting.forest import HistogramTree
from adacost._boosting.tree_options import TreeOptions
from adacost._boosting.updates import (
    ALGORITHMS,
    ALGORITHMS_WITH_BETA,
    VARIANTS,
    UpdateRule,
    is_own_beta,
    resolve_beta,
)
from adacost._estimators.base import BaseCostEstimator, LeastCostMixin
from adacost._features.roles import ColumnRoles, read_roles
from adacost._fit.booster import BoostingSettings, fit_booster
from adacost._fit.training_data import read_training_data
from adacost._input.fingerprint import remember_rows
from adacost._input.labels import require_two_classes
from adacost._input.table import as_table
from adacost._model.booster import Classifiers, check_loaded_booster
from adacost._model.margins import calibrate, to_probabilities
from adacost._saving.migration import State
from adacost._utils import validation as checks
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Self
from adacost.metrics._cost_scorer import relative_score


class AdaCostClassifier(LeastCostMixin, BaseCostEstimator):
    """Boosting that knows what mistakes cost, and predicts the cheapest class.

    By default it boosts small trees on each of several folds, stops when the held-out
    rows gain no more, blends in a linear model, calibrates, and decides row by row by
    least expected cost. With ``calibration=None`` it is the textbook algorithm. It
    takes arrays, sparse matrices, and pandas, Polars or Arrow tables with text, dates
    and missing values.

    Read more in :ref:`how_it_works` and :ref:`tables`.

    Parameters
    ----------
    estimator : classifier, default=None
        The weak learner; its ``fit`` must take ``sample_weight``. None is the built-in
        histogram tree, which is far faster.
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, callable or "balanced", \
default=None
        What each outcome costs, indexed ``[true, predicted]``: see :ref:`costs`. None
        makes every mistake cost 1.
    beta : "auto", array-like, dict, callable or None, default="auto"
        Multiplies the exponent of a row's weight update. It is a mild dial, never the
        cost ratio: 1.25 is a lot.

        - ``"auto"``: 1 for right answers and the cheapest mistake, and up to 1.1 for
          dearer ones. With ``algorithm="Fan"``, that paper's function.
        - None: 1 everywhere.
        - A K by K array, or ``{(true, predicted): value}`` with 1 elsewhere.
        - ``beta(y_true, y_pred, cost)``, which returns one value per row. It gets your
          own labels, and each row's cost of a mistake scaled to [0, 1].
    algorithm : str, default="SAMME.R"
        ``"SAMME.R"`` votes with probabilities and ``"SAMME"`` with labels. The
        published variants ``"Fan"``, ``"AdaC1"``, ``"AdaC2"``, ``"AdaC3"``, ``"CSB2"``
        and ``"AsymBoost"`` are baselines for two classes.
    n_estimators : int, default=500
        The number of rounds; with calibration, the most that may be kept.
    learning_rate : float or "auto", default="auto"
        Shrinks each vote and each weight update. The papers use 1. ``"auto"`` is from
        0.04 to 0.3 in the default model, and otherwise 0.1.
    calibration : {"auto", "sigmoid"} or None, default="auto"
        With ``"sigmoid"``, ``predict_proba`` is a true probability and ``predict`` is
        the class of least expected cost. With None, one ensemble is boosted on all
        rows, ``predict`` is its vote, and ``predict_proba`` leans toward the costly
        class. Calibration undoes a beta's lean, so ``"auto"`` calibrates unless you
        give a beta of your own or choose a published variant.
    cv : int, "auto", splitter or list of (train, test) pairs, default="auto"
        With calibration, one ensemble is boosted per split. An integer gives blocks of
        ``time``, or else shuffled, stratified folds, and keeps ``groups`` together.
        ``"auto"`` is 5, or 3 on over 50,000 rows.
    max_depth : int, "auto" or None, default="auto"
        The depth of the built-in tree, at most 1,000, which None stands for. ``"auto"``
        is from 6 to 14 with calibration, where every second tree has random cuts.
        Without, it is 1, as in AdaBoost: deeper trees soon fit every
        training row, and then costs and beta have no mistakes to act on.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.7
        How many features, or what share of them, each built-in tree draws. None is all.
    max_bins : int, default=255
        The most bins per numeric feature, from 2 to 255.
    smoothing : float or "auto", default="auto"
        The weight, counted in rows, that each leaf is given beyond its own. It keeps
        the vote of a small or pure leaf modest. ``"auto"`` is 30 in the default model,
        or 5 for more than two classes, and otherwise 20.
    subsample : float or "auto", default="auto"
        The share of rows, at most, from which each built-in tree chooses its splits.
        Rows are drawn by weight, and leaves are weighed on all rows. ``"auto"`` is 1
        without calibration; with it, about a third, or less on large data.
    n_jobs : int, default=None
        Threads for ``fit`` and ``predict``: None is 1, and -1 is all cores. Results do
        not depend on it.
    verbose : int, default=0
        Above 0, show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the draws of rows and features, and the weak learner.
    categorical_features : "from_dtype", list, mask or None, default="from_dtype"
        The columns whose numbers are codes with no order, by name, by position or as a
        boolean mask. ``"from_dtype"`` takes those with a categorical dtype, and None
        takes none. Text is categorical unless ``text_features`` takes it.
    exclude_features : list, mask or None, default=None
        Columns that the costs may read and the model does not learn from, by name, by
        position or as a boolean mask. The ids whose labels a History has summed
        are left out too, unless ``categorical_features`` names them.
    monotonic_cst : dict, array-like of shape (n_features,) or None, default=None
        For two classes: 1 if the probability of ``classes_[1]`` may never fall as a
        column rises, -1 if it may never rise, and 0 for no constraint. The keys of a
        dict are names or positions. It holds for any input that is not missing, and
        with ``missing_as`` for a blank too.
    refit : bool or "auto", default="auto"
        With calibration, whether to boost one final ensemble on all rows, for the
        rounds that the splits chose. ``"auto"`` does so if some rows are in no training
        split, as the newest are under ``TimeSeriesSplit``.
    time : str or int, default=None
        The column that says when each row happened, as dates or numbers, by name or
        position. Folds are then blocks of time, and the column gives only features that
        hold for later rows, such as the local hour. See :ref:`time`.
    missing_as : dict, default=None
        For some columns, by name or position, the number or level that a blank counts
        as, in ``fit`` and after it. ``inf`` is the column's largest value in ``fit``,
        and ``-inf`` its smallest. In other columns the trees learn what a blank means.
    keep_out_of_fold : bool, default=False
        Whether to keep ``out_of_fold_proba_``. A saved model then holds a number for
        each training row and class. It needs calibration.
    text_features : "auto", list, mask or None, default="auto"
        The columns to read as free text, by their words. ``"auto"`` takes those whose
        values have several words and seldom recur, or whose words predict clearly
        better than their levels, unless ``categorical_features`` names them. The first
        10,000 characters of a text are read. See :ref:`text`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
        Their number.
    cost_matrix_ : ndarray of shape (n_classes, n_classes)
        The costs; where they differ by row, each line's mean over its class.
    n_estimators_ : int
        The rounds kept. If that is ``n_estimators``, more rounds may help.
    estimator_weights_ : ndarray of shape (n_learners,)
        Each learner's alpha, in the order of ``estimators_``. For SAMME.R it is the
        learning rate.
    estimator_errors_ : ndarray of shape (n_learners,)
        Each learner's weighted training error.
    calibration_ : ndarray of shape (n_classes,) or None
        The slope, then the intercept of each class after the first.
    out_of_fold_proba_ : ndarray of shape (n_samples, n_classes)
        With ``keep_out_of_fold``, each training row's probabilities from the trees that
        did not see it; NaN if no split holds it out. Judge the fit by these, as
        ``predict_proba`` on training rows is far too good.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they were all text.
    format_version_ : int
        The format in which this model is saved.

    See Also
    --------
    MinimumCostClassifier : The same decisions around any classifier or pipeline.
    ThresholdTunedClassifier : One cut-off, tuned for a metric or under a limit.

    Examples
    --------
    Where a miss costs 20 false alarms, the model raises more alerts:

    >>> from sklearn.datasets import make_classification
    >>> from adacost import AdaCostClassifier
    >>> X, y = make_classification(2000, weights=[0.95], flip_y=0.05, random_state=0)
    >>> plain = AdaCostClassifier(random_state=0).fit(X[:1000], y[:1000])
    >>> wary = AdaCostClassifier(cost_matrix=[[0, 1], [20, 0]], random_state=0)
    >>> wary = wary.fit(X[:1000], y[:1000])
    >>> print(wary.predict(X[1000:]).sum() > 2 * plain.predict(X[1000:]).sum())
    True
    """

    __metadata_request__fit = dict.fromkeys(["sample_cost", "groups"], True)

    def __init__(
        self,
        estimator: Estimator = None,
        *,
        cost_matrix: CostSpec = None,
        beta: Any = "auto",
        algorithm: str = "SAMME.R",
        n_estimators: int = 500,
        learning_rate: float | str = "auto",
        calibration: str | None = "auto",
        cv: Any = "auto",
        max_depth: int | str | None = "auto",
        max_features: float | str | None = 0.7,
        max_bins: int = 255,
        smoothing: float | str = "auto",
        subsample: float | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        categorical_features: Any = "from_dtype",
        exclude_features: Any = None,
        monotonic_cst: Any = None,
        refit: bool | str = "auto",
        time: str | int | None = None,
        missing_as: dict[str | int, Any] | None = None,
        keep_out_of_fold: bool = False,
        text_features: Any = "auto",
    ) -> None:
        self.estimator = estimator
        self.cost_matrix = cost_matrix
        self.beta = beta
        self.algorithm = algorithm
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.calibration = calibration
        self.cv = cv
        self.max_depth = max_depth
        self.max_features = max_features
        self.max_bins = max_bins
        self.smoothing = smoothing
        self.subsample = subsample
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state
        self.categorical_features = categorical_features
        self.exclude_features = exclude_features
        self.monotonic_cst = monotonic_cst
        self.refit = refit
        self.time = time
        self.missing_as = missing_as
        self.keep_out_of_fold = keep_out_of_fold
        self.text_features = text_features

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        sample_cost: Data = None,
        groups: Data = None,
    ) -> Self:
        """Boost an ensemble, or one per fold.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels. With ``time``, None or NaN is one not known yet.
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each one stands for. Do not put costs here.
        sample_cost : array-like of shape (n_samples, n_classes, n_classes), optional
            Each row's costs, in place of ``cost_matrix``.
        groups : array-like of shape (n_samples,), optional
            Rows of one group, such as one customer, stay in one fold.
        """
        with self._fitting():
            self._check_parameters()
            self._warn_if_unused(groups)
            table = (X := as_table(X)).checked(self, reset=True)
            data = read_training_data(table, y, sample_weight, groups, self.time)
            data = data._replace(weights=checks.as_row_counts(data.weights))
            costs = self._fit_costs(X, data, sample_cost)
            table.sampled_from = population = X.sampled_from
            settings = self._settings(population.n_rows if population else 0)
            fitted = fit_booster(data, costs, self.cost_matrix_, settings)
            self._booster_, self.calibration_ = fitted.booster, fitted.calibration
            self.estimator_weights_ = fitted.alphas
            self.estimator_errors_ = fitted.errors
            if fitted.held_out is not None:
                self.out_of_fold_proba_ = fitted.held_out.by_row(len(data.y))
            self.n_estimators_ = len(fitted.booster.round_sizes)
            self.n_classes_ = len(self.classes_)
            self._time_, self._clock_ = self.time, data.clock
            self._n_rows_ = max(len(data.y), settings.n_population)
            remember_rows(self, table, data.weights)
        return self

    def _check_parameters(self) -> None:
        checks.check_choice("algorithm", self.algorithm, ALGORITHMS)
        checks.check_choice("calibration", self.calibration, ("auto", "sigmoid", None))
        checks.check_number("n_estimators", self.n_estimators, 1, integer=True)
        if self.learning_rate != "auto":  # A larger one would overflow the margins.
            checks.check_number(
                "learning_rate", self.learning_rate, 0, 1e100, above_low=True
            )
        if not isinstance(self.refit, bool | np.bool_):
            checks.check_choice("refit, if not True or False,", self.refit, ("auto",))
        checks.check_n_jobs(self.n_jobs)
        if self.keep_out_of_fold and not self._is_calibrated():
            raise ValueError(
                "keep_out_of_fold needs folds, and without calibration no rows are "
                "held out. Set calibration='sigmoid', or use cross_val_predict."
            )
        if is_own_beta(self.beta) and self.algorithm not in ALGORITHMS_WITH_BETA:
            raise ValueError(
                f"algorithm={self.algorithm!r} has no beta: it puts the cost itself in "
                f"the update. Leave beta as 'auto', or use one of "
                f"{list(ALGORITHMS_WITH_BETA)}."
            )
        if self.estimator is None:
            self._tree_options().check()
        else:
            check_learner(self.estimator, self.algorithm)
            self._tree_options().check_unset()

    def _warn_if_unused(self, groups: Data) -> None:
        has_cv = not (isinstance(self.cv, str) and self.cv == "auto")
        unused = ["cv"] * has_cv + ["groups"] * (groups is not None)
        if unused and not self._is_calibrated():
            warn.of_input(
                f"Without calibration no rows are held out, so this fit ignores "
                f"{' and '.join(unused)}. Set calibration='sigmoid', or leave that out."
            )

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(*(getattr(self, name) for name in TreeOptions._fields))

    def _roles(self) -> ColumnRoles:
        roles = read_roles(self)
        is_monotonic = roles.directions.any()
        if self.estimator is not None and (is_monotonic or roles.needs_columns):
            raise ValueError(
                "missing_as, text_features, categorical_features and monotonic_cst are "
                "options of the built-in tree; got one beside an estimator. Set it on "
                "the estimator, or leave estimator=None."
            )
        if is_monotonic:
            remedy = "Fit one class against the rest."
            require_two_classes(self.classes_, "monotonic_cst", remedy)
            if self.algorithm in VARIANTS:
                raise ValueError(
                    f"monotonic_cst needs votes that are never negative; those of "
                    f"algorithm={self.algorithm!r} can be. Use 'SAMME.R' or 'SAMME'."
                )
        return roles

    def _settings(self, n_population: int) -> BoostingSettings:
        if self.algorithm in VARIANTS:
            subject = f"algorithm={self.algorithm!r}"
            require_two_classes(self.classes_, subject, "Use 'SAMME.R'.")
        is_fan = self.algorithm == "Fan"
        beta = resolve_beta(self.beta, self.classes_, self.cost_matrix_, is_fan)
        rate = np.nan if self.learning_rate == "auto" else float(self.learning_rate)
        n_classes, n_rounds = len(self.classes_), int(self.n_estimators)
        uniform_share = 1 - 2 / n_classes if self._is_calibrated() else 0.0
        return BoostingSettings(
            learner=self._tree_options() if self.estimator is None else self.estimator,
            rule=UpdateRule(
                self.algorithm, beta, rate, n_classes, n_rounds, uniform_share
            ),
            roles=self._roles(),
            has_beta_function=callable(self.beta),
            is_calibrated=self._is_calibrated(),
            keeps_held_out=self.keep_out_of_fold,
            cv=self.cv,
            refit=self.refit,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            random=check_random_state(self.random_state),
            n_population=n_population,
        )

    def _is_calibrated(self) -> bool:
        if hasattr(self, "calibration_"):
            return self.calibration_ is not None
        if self.calibration == "auto":
            return not is_own_beta(self.beta) and self.algorithm not in VARIANTS
        return self.calibration is not None

    def _margins(self, X: Data) -> Floats:
        self._check_is_fitted()
        margins = self._booster_.margins(as_table(X).checked(self), self.n_jobs)
        return calibrate(margins, self.calibration_)

    def _staged_margins(self, X: Data) -> Iterator[Floats]:
        self._check_is_fitted()
        for margins in self._booster_.staged_margins(as_table(X).checked(self)):
            yield calibrate(margins, self.calibration_)

    @property
    def estimators_(self) -> list[Estimator]:
        """The fitted learners; with folds, all folds' learners, round by round.

        A built-in tree is a view with ``predict``, ``predict_proba``, ``get_depth``,
        ``get_n_leaves`` and ``feature_importances_``. The linear model is not listed.
        """
        self._check_is_fitted()
        if isinstance(learners := self._booster_.learners, Classifiers):
            return learners.classifiers
        model = copy(self)  # so that a later fit leaves the views as they are
        return [HistogramTree(model, t) for t in range(len(self.estimator_weights_))]

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits, weighed by the votes.

        This says how often the trees needed a column, and not how far it moves the
        predictions. Every round counts alike, though late ones change little and prefer
        columns with many values, and the linear model is left out. To rank columns by
        their effect, average the size of :func:`~adacost.explain.contributions`.

        With an ``estimator``, it is the weighted mean of the learners' own importances.
        """
        self._check_is_fitted()
        return self._booster_.importances(self.estimator_weights_)

    def staged_predict(self, X: Data, sample_cost: Data = None) -> Iterator[Array]:
        """Yield :meth:`predict` after each round, for the same arguments.

        With folds, a stage is their mean score through the final calibration.
        """
        for margins in self._staged_margins(X := as_table(X)):
            yield self._decide(margins, X, sample_cost)

    def staged_predict_proba(self, X: Data) -> Iterator[Floats]:
        """Yield :meth:`predict_proba` after each round, for the same X."""
        yield from map(to_probabilities, self._staged_margins(X))

    def staged_decision_function(self, X: Data) -> Iterator[Floats]:
        """Yield :meth:`decision_function` after each round, for the same X."""
        yield from map(self._decision_scores, self._staged_margins(X))

    def staged_score(
        self, X: Data, y: Data, sample_weight: Data = None, sample_cost: Data = None
    ) -> Iterator[float]:
        """Yield :meth:`score` after each round, for the same arguments."""
        for predicted in self.staged_predict(X := as_table(X), sample_cost):
            yield relative_score(
                self._rule(), X, y, predicted, sample_weight, sample_cost
            )

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            check_loaded_booster(
                self._booster_, len(self.classes_), self.n_features_in_
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_variant = isinstance(self.algorithm, str) and self.algorithm in VARIANTS
        tags.classifier_tags.multi_class = not is_variant
        inputs = tags.input_tags
        if self.estimator is None:
            inputs.allow_nan = inputs.sparse = inputs.string = True
        elif isinstance(self.estimator, BaseEstimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags
