"""Fitting a booster, from checked arguments to the values that prediction needs."""

from dataclasses import dataclass
from itertools import zip_longest
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._boosting import loop
from adacost._boosting.estimator_learner import EstimatorTraining
from adacost._boosting.linear import LinearModel, fit_linear_model, make_bases
from adacost._boosting.loop import Ensemble
from adacost._boosting.tree_learner import TreeTraining
from adacost._boosting.tree_options import LARGE_DATA, TreeOptions, count_folds
from adacost._boosting.updates import VARIANTS, UpdateRule
from adacost._features.codec import Training
from adacost._features.encoder import ColumnSelector
from adacost._features.fitting import TrainingFeatures
from adacost._features.rates import N_INNER_FOLDS, RateCounter, draw_inner_folds
from adacost._features.roles import ColumnRoles
from adacost._fit.calibration import Calibrator, sharpen_for_mean
from adacost._fit.folds import make_splits, time_blocks
from adacost._fit.training_data import TrainingData
from adacost._input.rows import HeldOut, Split, are_forward, held_out_weights
from adacost._model.booster import Booster
from adacost._model.forest import Forest
from adacost._model.margins import calibrate, to_probabilities
from adacost._tree.binning import as_dense
from adacost._tree.records import Binned
from adacost._utils import warn
from adacost._utils.threads import Threads, start_threads
from adacost._utils.typing import Estimator, Floats, Indices

_LINEAR_SHARES = np.arange(1, 10) / 10
# A relative gain in loss under this does not count as better.
_LEAST_GAIN = 1e-3
# Short turns end the threads together; longer ones keep a fold's rows in the cache.
_ROUNDS_PER_TURN = 2


class BoostingSettings(NamedTuple):
    """The checked parameters of ``AdaCostClassifier``."""

    learner: Estimator | TreeOptions
    roles: ColumnRoles
    rule: UpdateRule  # its learning rate is NaN for "auto"
    has_beta_function: bool
    is_calibrated: bool
    keeps_held_out: bool
    cv: Any
    refit: bool | str
    n_jobs: int | None
    verbose: int
    random: np.random.RandomState
    n_population: int  # the rows that the training rows were sampled from, or 0


class BoosterFit(NamedTuple):
    """A fitted booster, with each learner's alpha and weighted training error."""

    booster: Booster
    calibration: Floats | None
    alphas: Floats
    errors: Floats
    held_out: HeldOut | None = None  # calibrated probabilities, if they are kept


def fit_booster(
    data: TrainingData, costs: Floats, mean_costs: Floats, settings: BoostingSettings
) -> BoosterFit:
    """Boost one ensemble on all rows or, with calibration, one on each fold."""
    rule, is_calibrated = settings.rule, settings.is_calibrated
    rows = loop.start_rows(data.y, data.weights, costs, mean_costs, rule, is_calibrated)
    splits = _draw_splits(data, settings) if is_calibrated else []
    is_per_row = settings.has_beta_function or (
        rule.algorithm in VARIANTS and costs.ndim == 3
    )
    with start_threads(settings.n_jobs) as threads:
        training: TreeTraining | EstimatorTraining
        if isinstance(learner := settings.learner, TreeOptions):
            table, splits = _fit_features(data, splits, settings)
            options = is_calibrated, is_per_row, settings.n_population
            training = TreeTraining(table, rows, rule, learner, threads, *options)
        else:
            is_kept = ~settings.roles.without_time().excluded
            kept = ColumnSelector(len(is_kept), np.flatnonzero(is_kept))
            training = EstimatorTraining(
                learner, data.X, rows, rule, data.classes, kept
            )
        if np.isnan(rule.learning_rate):
            first, growth, top = training.recipe.learning_rates
            rule = rule._replace(learning_rate=first, rate_growth=growth, top_rate=top)
        boosting = _Boosting(training, data, rule, settings, threads)
        return boosting.calibrated(splits) if is_calibrated else boosting.textbook()


def _draw_splits(data: TrainingData, settings: BoostingSettings) -> list[Split]:
    cv = settings.cv
    if isinstance(cv, str) and cv == "auto":
        # A class with few rows gets fewer folds; under three, make_splits warns.
        counts = np.bincount(data.y[data.weights > 0])
        most = count_folds(max(counts.sum(), settings.n_population))
        cv = int(np.clip(counts[counts > 0].min(), 3, most))
        if data.groups is not None:
            cv = min(cv, max(len(np.unique(data.groups)), 2))
    return make_splits(cv, data, seed=settings.random.randint(2**31 - 1))


def _fit_features(
    data: TrainingData, splits: list[Split], settings: BoostingSettings
) -> tuple[TrainingFeatures, list[Split]]:
    """Fit the codecs. If they find copies of rows, draw the splits again."""
    group_ids, folds = data.units, None
    seed = settings.random.randint(2**31 - 1) if splits else 0
    if splits and are_forward(splits, data.order):
        group_ids = np.arange(len(group_ids))  # A group's past may inform its future.
    elif data.times is None:
        folds = draw_inner_folds(group_ids, seed)
    elif splits:
        folds = time_blocks(data, N_INNER_FOLDS)
    ranked = np.argsort(-data.class_weights, kind="stable")
    labels = RateCounter(data.y, data.weights, ranked, folds, times=data.times)
    has_time = settings.roles.time is not None
    is_own = bool(splits) and not isinstance(settings.cv, str | Integral)
    training = Training(data.weights, group_ids, splits, labels, has_time, is_own)
    table = TrainingFeatures(data.X, settings.roles, training)
    is_shuffled = bool(splits) and not (is_own or has_time) and data.groups is None
    if table.copy_ids is None or not is_shuffled:
        return table, splits
    # Held-out copies of training rows would reward learning those by heart.
    data = data._replace(groups=table.copy_ids)
    with warn.held_back():  # They have just been given.
        return _fit_features(data, _draw_splits(data, settings), settings)


@dataclass
class _Boosting:
    """Boosts ensembles on encoded training rows."""

    training: TreeTraining | EstimatorTraining
    data: TrainingData
    rule: UpdateRule
    settings: BoostingSettings
    threads: Threads

    def textbook(self) -> BoosterFit:
        """Boost one ensemble on all rows."""
        rule, data = self.rule, self.data
        ensembles = [self._on_all_rows(rule.n_rounds)]
        has_warned = loop.warn_of_breakdowns(ensembles, rule.n_rounds, rule)
        fitted = self._pack(ensembles, rule.n_rounds)
        if has_warned or loop.warn_of_dominant_row(data.weights):
            return fitted
        learners = fitted.booster.learners
        if isinstance(learners, Forest) and not len(learners.features):
            loop.warn_of_nothing_learnt("no column of X tells the classes apart")
        elif rule.algorithm in VARIANTS:
            margins = fitted.booster.margins(data.X, self.settings.n_jobs)
            loop.warn_of_one_answer(rule.algorithm, margins[0, data.weights > 0])
        return fitted

    def calibrated(self, splits: list[Split]) -> BoosterFit:
        """Boost an ensemble on each split, blend in a linear model, and calibrate."""
        training, data, rule = self.training, self.data, self.rule
        held_out = np.concatenate([split.test for split in splits])
        weights = held_out_weights(data.weights, held_out)
        calibrator = Calibrator(data.y[held_out], weights, rule.n_classes, self.threads)

        folds = [(s, training.learner(s, self.settings.random)) for s in splits]
        ensembles = [Ensemble(learner, rule, len(s.test)) for s, learner in folds]
        n_rounds, margins, rough = self._while_folds_gain(ensembles, calibrator)
        has_warned = loop.warn_of_breakdowns(ensembles, n_rounds, rule)
        if is_refitted := _wants_refit(self.settings.refit, splits, data.weights):
            ensembles = [self._on_all_rows(n_rounds)]
        linear = None
        if isinstance(training, TreeTraining) and training.recipe.has_linear_model:
            linear, margins = _blend_with_linear_model(
                training, data, folds, margins, calibrator, is_refitted
            )

        fitted = self._pack(ensembles, n_rounds, linear)
        calibration, loss = calibrator.fit(margins, None if linear else rough)
        has_warned = has_warned or loop.warn_of_dominant_row(data.weights)
        if not has_warned and calibrator.is_like_chance(loss):
            loop.warn_of_nothing_learnt(
                "its held-out predictions are no better than chance"
            )
        if self.settings.keeps_held_out:
            proba = to_probabilities(calibrate(margins, calibration))
            fitted = fitted._replace(held_out=HeldOut(held_out, proba))
        # Sharpening was tuned only for two classes, and the recipe for small tables.
        if (
            training.recipe.has_linear_model
            and len(ensembles) > 1
            and len(margins) == 1
        ):
            calibration = sharpen_for_mean(calibration, margins, weights, n_rounds)
        if linear:
            calibration[1:] += calibration[0] * linear.intercepts
        return fitted._replace(calibration=calibration)

    def _advance(self, ensembles: list[Ensemble], n_rounds: int) -> None:
        """Run the built-in tree's folds on threads, unless joblib uses processes."""

        def take_turn(ensemble: Ensemble) -> bool:
            stop = min(len(ensemble.rounds) + _ROUNDS_PER_TURN, n_rounds)
            return not ensemble.boost(stop, Threads()).is_done and stop < n_rounds

        backend = get_active_backend(prefer="threads")[0]
        is_built_in = isinstance(self.training, TreeTraining)
        if is_built_in and getattr(backend, "uses_threads", False):
            return self.threads.take_turns(take_turn, ensembles)
        run = Parallel(self.settings.n_jobs, prefer="threads", max_nbytes=None)
        ensembles[:] = run(delayed(e.boost)(n_rounds, Threads()) for e in ensembles)

    def _while_folds_gain(
        self, ensembles: list[Ensemble], calibrator: Calibrator
    ) -> tuple[int, Floats, Floats]:
        """Boost the folds in step, and find the rounds of least calibrated log loss.

        Return their number, the held-out margins after them, and a rough calibration.
        """
        # Few held-out rows cannot tell close losses apart, and too few rounds do more
        # harm than too many. So later rounds are kept if their summed loss is within 1.
        weight, patience = calibrator.total_weight, self.training.recipe.patience
        noise = 1 / weight if weight <= LARGE_DATA else 0
        n_rounds, max_rounds, rough = 0, self.rule.n_rounds, None
        best_loss, best_rounds = np.inf, 0
        with self._progress(max_rounds) as progress:
            while n_rounds < min(max_rounds, best_rounds + patience):
                # Checking takes as long as a few rounds, so check less often later on.
                step = 5 if n_rounds < 10 else 10 if n_rounds < 40 else 20
                self._advance(ensembles, n_rounds := min(max_rounds, n_rounds + step))
                margins = np.hstack([each.held_out_margins for each in ensembles])
                rough, loss = calibrator.fit(margins, rough, _LEAST_GAIN / 50)
                if loss < best_loss * (1 - _LEAST_GAIN) + noise:
                    kept = max(len(each.rounds) for each in ensembles), margins, rough
                if loss < best_loss * (1 - _LEAST_GAIN):
                    best_loss, best_rounds = loss, n_rounds
                progress.set_postfix(log_loss=loss, refresh=False)
                progress.update(n_rounds - progress.n)
                if all(ensemble.is_done for ensemble in ensembles):
                    break
        return kept

    def _on_all_rows(self, n_rounds: int) -> Ensemble:
        train = np.flatnonzero(self.data.weights).astype(np.int32)
        learner = self.training.learner(Split(train, train[:0]), self.settings.random)
        ensemble = Ensemble(learner, self.rule, n_held_out=0)
        with self._progress(n_rounds) as progress:
            while len(ensemble.rounds) < n_rounds and not ensemble.is_done:
                ensemble.boost(len(ensemble.rounds) + 1, self.threads)
                progress.update()
        return ensemble

    def _progress(self, n_rounds: int) -> tqdm:
        return tqdm(total=n_rounds, unit="round", disable=not self.settings.verbose)

    def _pack(
        self,
        ensembles: list[Ensemble],
        n_rounds: int,
        linear: LinearModel | None = None,
    ) -> BoosterFit:
        """Join the ensembles' first rounds into one booster, round by round."""
        rounds = zip_longest(*(each.rounds[:n_rounds] for each in ensembles))
        members = [[member for member in each if member] for each in rounds]
        kept = [member for each in members for member in each]
        alphas = np.array([member.alpha for member in kept])
        errors = np.array([member.error for member in kept])
        classifiers = [member.classifier for member in kept]
        tables = linear.tables * len(ensembles) if linear else None
        booster = Booster(
            self.training.encoder,
            self.training.pack(classifiers, alphas * self.rule.vote_scale, tables),
            round_sizes=np.array(list(map(len, members)), dtype=np.int64),
            n_folds=len(ensembles),
        )
        return BoosterFit(booster, None, alphas, errors)


def _wants_refit(refit: bool | str, splits: list[Split], weights: Floats) -> bool:
    if refit != "auto":
        return bool(refit)
    is_left_out = weights > 0
    for split in splits:
        is_left_out[split.train] = False
    return bool(is_left_out.any())


def _blend_with_linear_model(
    training: TreeTraining,
    data: TrainingData,
    folds: list[tuple[Split, Any]],
    tree_margins: Floats,
    calibrator: Calibrator,
    is_refitted: bool,
) -> tuple[LinearModel | None, Floats]:
    """Fit a linear model on each fold, and give it the share of least held-out loss.

    Return it, and the held-out margins with it added.
    """
    bases = make_bases(training.binned, data.weights, training.table.directions)

    def fit(binned: Binned, rows: Indices) -> LinearModel:
        by_feature = as_dense(binned).take(rows, axis=1)
        y, weights = data.y[rows], data.weights[rows]
        return fit_linear_model(by_feature, y, weights, len(data.classes), bases)

    models, margins = [], []
    for (train, test), learner in folds:
        models.append(fit(learner.binned, train))
        margins.append(models[-1].margins(as_dense(learner.binned).take(test, axis=1)))
    linear_margins = np.hstack(margins)
    ratio = _best_ratio(tree_margins, linear_margins, calibrator)
    if ratio == 0:
        return None, tree_margins
    if is_refitted:
        models = [fit(training.binned, np.flatnonzero(data.weights))]
    intercepts, tables = (ratio * np.mean(f, axis=0) for f in zip(*models, strict=True))
    return LinearModel(intercepts, tables), tree_margins + ratio * linear_margins


def _best_ratio(trees: Floats, linear: Floats, calibrator: Calibrator) -> float:
    """Return the linear model's weight, where that of the trees is 1."""
    best_ratio, best_loss = 0.0, calibrator.fit(trees, tolerance=1e-9).loss
    for ratio in _LINEAR_SHARES / (1 - _LINEAR_SHARES):
        loss = calibrator.fit(trees + ratio * linear, tolerance=1e-9).loss
        if loss > best_loss * (1 - 1e-6):
            break
        best_ratio, best_loss = float(ratio), loss
    return best_ratio
