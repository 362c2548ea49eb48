"""Fitting a booster, from checked arguments to the values that prediction needs."""

from typing import Any, NamedTuple

import numpy as np

from adacost._boosting.breakdowns import warn_of_breakdowns, warn_of_one_answer
from adacost._boosting.estimator_learner import EstimatorTraining
from adacost._boosting.loop import Ensemble
from adacost._boosting.start_weights import start_rows
from adacost._boosting.tree_options import TreeOptions
from adacost._boosting.tree_training import TreeTraining
from adacost._boosting.updates import VARIANTS, UpdateRule
from adacost._fit.early_stopping import (
    Stopped,
    boost_all_rounds,
    boost_while_folds_gain,
)
from adacost._fit.folds import make_splits
from adacost._fit.training_data import TrainingData
from adacost._model.booster import Booster
from adacost._utils.rows import Split
from adacost._utils.threads import start_threads
from adacost._utils.typing import Estimator, Floats


class BoostingSettings(NamedTuple):
    """The checked parameters of ``AdaCostClassifier``."""

    learner: Estimator | TreeOptions
    rule: UpdateRule
    has_beta_function: bool
    is_calibrated: bool
    cv: Any
    n_jobs: int | None
    verbose: int
    random: np.random.RandomState


class BoosterFit(NamedTuple):
    """A fitted booster, with each learner's alpha and weighted training error."""

    booster: Booster
    calibration: Floats | None
    alphas: Floats
    errors: Floats


def fit_booster(
    data: TrainingData, costs: Floats, mean_costs: Floats, settings: BoostingSettings
) -> BoosterFit:
    """Boost one ensemble on all rows or, with calibration, one on each fold."""
    learner, rule, has_beta_function, is_calibrated, cv, n_jobs, verbose, random = (
        settings
    )
    rows = start_rows(data.y, data.weights, costs, mean_costs, rule, is_calibrated)
    if is_calibrated:
        splits = make_splits(cv, data, seed=random.randint(2**31 - 1))
    else:
        train = np.flatnonzero(data.weights).astype(np.int32)
        splits = [Split(train, train[:0])]
    is_per_row = has_beta_function or (rule.algorithm in VARIANTS and costs.ndim == 3)
    with start_threads(n_jobs) as threads:
        training: TreeTraining | EstimatorTraining
        if isinstance(learner, TreeOptions):
            training = TreeTraining(
                data.X, rows, rule, learner, threads, is_calibrated, is_per_row
            )
        else:
            training = EstimatorTraining(learner, data.X, rows, rule, data.classes)
        ensembles = [
            Ensemble(training.learner(split, random), rule, len(split.test))
            for split in splits
        ]
        if is_calibrated:
            stopped = boost_while_folds_gain(
                ensembles, splits, rows, rule.n_rounds, n_jobs, verbose
            )
        else:
            stopped = boost_all_rounds(ensembles[0], rule.n_rounds, threads, verbose)
    warn_of_breakdowns(stopped.ensembles, stopped.n_rounds, rule)

    fitted = _pack(stopped, training, rule)
    # Negative votes have a warning of their own, which names the cause.
    if rule.algorithm in VARIANTS and not is_calibrated and all(fitted.alphas >= 0):
        margins = fitted.booster.margins(data.X, n_jobs)
        warn_of_one_answer(rule.algorithm, margins[0, data.weights > 0])
    return fitted


def _pack(
    stopped: Stopped, training: TreeTraining | EstimatorTraining, rule: UpdateRule
) -> BoosterFit:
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
    return BoosterFit(booster, stopped.calibration, alphas, errors)
