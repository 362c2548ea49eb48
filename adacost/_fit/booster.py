"""Fitting a booster, from checked arguments to the values that prediction needs."""

from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from adacost._boosting.estimator_learner import EstimatorTraining
from adacost._boosting.linear import LinearModel, fit_linear_model, make_bases
from adacost._boosting.loop import (
    Ensemble,
    Round,
    start_rows,
    warn_of_breakdowns,
    warn_of_dominant_row,
    warn_of_nothing_learnt,
    warn_of_one_answer,
)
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

_Training: TypeAlias = TreeTraining | EstimatorTraining

_LINEAR_SHARES = np.arange(1, 10) / 10
# A relative gain in loss under this does not count as better.
_LEAST_GAIN = 1e-3
# Short turns end the threads together; longer ones keep a fold's rows in the cache.
_ROUNDS_PER_TURN = 2


class BoostingSettings(NamedTuple):
    """The checked parameters of ``AdaCostClassifier``."""

    learner: Estimator | TreeOptions
    roles: ColumnRoles
    rule: UpdateRule
    has_auto_rate: bool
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


class Stopped(NamedTuple):
    """Finished ensembles, and how many of their rounds to keep."""

    ensembles: list[Ensemble]
    n_rounds: int
    held_out_margins: Floats  # after those rounds, one split after another
    calibration: Floats | None = None  # a rough one, for those margins

    def kept_rounds(self) -> list[list[Round]]:
        """List what each kept round added, over the ensembles that reached it."""
        return [
            [each.rounds[t] for each in self.ensembles if t < len(each.rounds)]
            for t in range(self.n_rounds)
        ]


def fit_booster(
    data: TrainingData, costs: Floats, mean_costs: Floats, settings: BoostingSettings
) -> BoosterFit:
    """Boost one ensemble on all rows or, with calibration, one on each fold."""
    rule, is_calibrated = settings.rule, settings.is_calibrated
    rows = start_rows(data.y, data.weights, costs, mean_costs, rule, is_calibrated)
    splits = _draw_splits(data, settings) if is_calibrated else []
    is_per_row = settings.has_beta_function or (
        rule.algorithm in VARIANTS and costs.ndim == 3
    )
    with start_threads(settings.n_jobs) as threads:
        training: _Training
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
        if settings.has_auto_rate:
            first, growth, top = training.recipe.learning_rates
            rule = rule._replace(learning_rate=first, rate_growth=growth, top_rate=top)
            settings = settings._replace(rule=rule)
        if is_calibrated:
            return _fit_calibrated(training, data, splits, settings, threads)
        return _fit_textbook(training, data, settings, threads)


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


def _fit_textbook(
    training: _Training,
    data: TrainingData,
    settings: BoostingSettings,
    threads: Threads,
) -> BoosterFit:
    rule = settings.rule
    stopped = _boost_on_all_rows(training, data, rule.n_rounds, settings, threads)
    has_warned = warn_of_breakdowns(stopped.ensembles, stopped.n_rounds, rule)
    fitted = _pack(stopped, training, rule)
    if has_warned or warn_of_dominant_row(data.weights):
        return fitted
    learners = fitted.booster.learners
    if isinstance(learners, Forest) and not len(learners.features):
        warn_of_nothing_learnt("no column of X tells the classes apart")
    elif rule.algorithm in VARIANTS:
        margins = fitted.booster.margins(data.X, settings.n_jobs)
        warn_of_one_answer(rule.algorithm, margins[0, data.weights > 0])
    return fitted


def _fit_calibrated(
    training: _Training,
    data: TrainingData,
    splits: list[Split],
    settings: BoostingSettings,
    threads: Threads,
) -> BoosterFit:
    rule, recipe = settings.rule, training.recipe
    held_out = np.concatenate([split.test for split in splits])
    weights = held_out_weights(data.weights, held_out)
    calibrator = Calibrator(data.y[held_out], weights, rule.n_classes, threads)

    learners: list[Any] = [training.learner(s, settings.random) for s in splits]
    ensembles = [
        Ensemble(learner, rule, len(split.test))
        for learner, split in zip(learners, splits, strict=True)
    ]
    stopped = _boost_while_folds_gain(
        ensembles, calibrator, recipe.patience, settings, threads
    )
    has_warned = warn_of_breakdowns(stopped.ensembles, stopped.n_rounds, rule)
    linear, margins, rough = None, stopped.held_out_margins, stopped.calibration

    is_refitted = _wants_refit(settings.refit, splits, data.weights)
    if is_refitted:
        stopped = _boost_on_all_rows(
            training, data, stopped.n_rounds, settings, threads
        )
    if isinstance(training, TreeTraining) and recipe.has_linear_model:
        folds = [(s, each.binned) for s, each in zip(splits, learners, strict=True)]
        linear, margins = _blend_with_linear_model(
            training, data, folds, margins, calibrator, is_refitted
        )

    calibration, loss = calibrator.fit(margins, None if linear else rough)
    has_warned = has_warned or warn_of_dominant_row(data.weights)
    if not has_warned and calibrator.is_like_chance(loss):
        warn_of_nothing_learnt("its held-out predictions are no better than chance")
    fitted = _pack(stopped, training, rule)
    if settings.keeps_held_out:
        proba = to_probabilities(calibrate(margins, calibration))
        fitted = fitted._replace(held_out=HeldOut(held_out, proba))
    # Only for the default recipe of tables that are not large, where it was measured.
    if recipe.has_linear_model and len(stopped.ensembles) > 1 and rule.n_classes == 2:
        calibration = sharpen_for_mean(calibration, margins, weights, stopped.n_rounds)
    if isinstance(training, TreeTraining) and linear:
        calibration[1:] += calibration[0] * linear.intercepts
        booster = fitted.booster.with_tables(linear.tables, training.bins)
        fitted = fitted._replace(booster=booster)
    return fitted._replace(calibration=calibration)


def _boost_folds(
    ensembles: list[Ensemble],
    n_rounds: int,
    settings: BoostingSettings,
    threads: Threads,
) -> list[Ensemble]:
    """Run the built-in tree's folds on threads, unless joblib is set to processes."""

    def take_turn(ensemble: Ensemble) -> bool:
        stop = min(len(ensemble.rounds) + _ROUNDS_PER_TURN, n_rounds)
        return not ensemble.boost(stop, Threads()).is_done and stop < n_rounds

    uses_threads = getattr(
        get_active_backend(prefer="threads")[0], "uses_threads", False
    )
    if uses_threads and isinstance(settings.learner, TreeOptions):
        threads.take_turns(take_turn, ensembles)
        return ensembles
    return Parallel(settings.n_jobs, prefer="threads", max_nbytes=None)(
        delayed(Ensemble.boost)(ensemble, n_rounds, Threads()) for ensemble in ensembles
    )


def _boost_while_folds_gain(
    ensembles: list[Ensemble],
    calibrator: Calibrator,
    patience: int,
    settings: BoostingSettings,
    threads: Threads,
) -> Stopped:
    """Boost the folds in step, and keep the rounds of least calibrated log loss."""
    # Few held-out rows cannot tell close losses apart, and too few rounds do more harm
    # than too many. So later rounds are kept if their summed loss is within 1.
    noise = 1 / calibrator.total_weight if calibrator.total_weight <= LARGE_DATA else 0
    n_rounds, max_rounds, calibration = 0, settings.rule.n_rounds, None
    best_loss, best_rounds = np.inf, 0
    with tqdm(total=max_rounds, unit="round", disable=not settings.verbose) as progress:
        while n_rounds < min(max_rounds, best_rounds + patience):
            # A check costs as much as a few rounds, so do fewer as the loss flattens.
            step = 5 if n_rounds < 10 else 10 if n_rounds < 40 else 20
            n_rounds = min(max_rounds, n_rounds + step)
            ensembles = _boost_folds(ensembles, n_rounds, settings, threads)
            margins = np.hstack([ensemble.held_out_margins for ensemble in ensembles])
            calibration, loss = calibrator.fit(margins, calibration, _LEAST_GAIN / 50)
            if loss < best_loss * (1 - _LEAST_GAIN) + noise:
                kept_rounds, kept = n_rounds, (margins, calibration)
            if loss < best_loss * (1 - _LEAST_GAIN):
                best_loss, best_rounds = loss, n_rounds
            progress.set_postfix(log_loss=loss, refresh=False)
            progress.update(n_rounds - progress.n)
            if all(ensemble.is_done for ensemble in ensembles):
                break
    most_rounds = max(len(ensemble.rounds) for ensemble in ensembles)
    return Stopped(ensembles, min(kept_rounds, most_rounds), *kept)


def _wants_refit(refit: bool | str, splits: list[Split], weights: Floats) -> bool:
    if refit != "auto":
        return bool(refit)
    is_left_out = weights > 0
    for split in splits:
        is_left_out[split.train] = False
    return bool(is_left_out.any())


def _boost_on_all_rows(
    training: _Training,
    data: TrainingData,
    n_rounds: int,
    settings: BoostingSettings,
    threads: Threads,
) -> Stopped:
    train = np.flatnonzero(data.weights).astype(np.int32)
    learner = training.learner(Split(train, train[:0]), settings.random)
    ensemble = Ensemble(learner, settings.rule, n_held_out=0)
    for stop in tqdm(
        range(1, n_rounds + 1), unit="round", disable=not settings.verbose
    ):
        if ensemble.boost(stop, threads).is_done:
            break
    return Stopped([ensemble], len(ensemble.rounds), ensemble.held_out_margins)


def _pack(stopped: Stopped, training: _Training, rule: UpdateRule) -> BoosterFit:
    rounds = stopped.kept_rounds()
    kept = [member for members in rounds for member in members]
    alphas = np.array([member.alpha for member in kept])
    errors = np.array([member.error for member in kept])
    classifiers = [member.classifier for member in kept]
    booster = Booster(
        training.encoder,
        training.pack(classifiers, alphas * rule.vote_scale),
        round_sizes=np.array(list(map(len, rounds)), dtype=np.int64),
        n_folds=len(stopped.ensembles),
    )
    return BoosterFit(booster, None, alphas, errors)


def _blend_with_linear_model(
    training: TreeTraining,
    data: TrainingData,
    folds: list[tuple[Split, Binned]],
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
    for split, binned in folds:
        models.append(fit(binned, split.train))
        margins.append(models[-1].margins(as_dense(binned).take(split.test, axis=1)))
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
