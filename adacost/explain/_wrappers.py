"""What the estimators around a forest do to its margins, and which class is risky."""

from itertools import pairwise
from typing import NoReturn

import numpy as np

from adacost._decision.costs import BinaryCosts
from adacost._estimators.adacost import AdaCostClassifier
from adacost._estimators.minimum_cost import MinimumCostClassifier
from adacost._estimators.policy import DecisionPolicy
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier
from adacost._model.forest import Forest
from adacost._model.margins import calibrate, to_margins, to_probabilities
from adacost._utils.classifiers import stated_costs
from adacost._utils.typing import Estimator, Floats, Label
from adacost._utils.validation import find_positive
from adacost.explain._shapley import mean_training_votes

# Without costs, a class is taken for the risky one if its odds are under this.
_RARE_ODDS = 1 / 2


def check_explainable(models: list[Estimator]) -> None:
    """Refuse nested models whose log-odds are no affine function of built-in trees."""
    core = models[-1]
    if not isinstance(core, AdaCostClassifier):
        _refuse(f"a {type(core).__name__}")
    if not isinstance(core._booster_.learners, Forest):
        _refuse(f"one with estimator={core.estimator!r:.60}")
    for outer, inner in pairwise(models):
        name = type(outer).__name__
        if not np.array_equal(outer.classes_, inner.classes_):
            _refuse(f"a {name} with a class that its estimator never saw")
        is_recalibrated = isinstance(outer, MinimumCostClassifier)
        if is_recalibrated and outer.response_method_ != "predict_proba":
            _refuse(f"a {name} that recalibrates decision values, not probabilities")


def _refuse(found: str) -> NoReturn:
    raise ValueError(
        f"Exact contributions need log-odds that are a sum over the built-in trees of "
        f"an AdaCostClassifier; got {found}. Explain it with the shap package: "
        f"shap.Explainer(model.predict_proba, background)."
    )


def through_wrappers(
    models: list[Estimator], votes: Floats, base: Floats
) -> tuple[float, Floats, Floats]:
    """Follow the rows' summed votes, and their base, out to the final margins.

    Return the slope of that affine map, the base's margins, and how far each row's
    margins are from the map's. Only ``MinimumCostClassifier`` departs from it, by the
    small offset that it adds to a probability before the logarithm.
    """
    core, slope = models[-1], 1 / models[-1]._booster_.n_folds
    affine = actual = calibrate(slope * np.c_[base, votes], core.calibration_)
    slope *= 1 if core.calibration_ is None else core.calibration_[0]
    for model in models[-2::-1]:
        if isinstance(model, MinimumCostClassifier):
            affine = calibrate(affine, model._calibration_.calibration)
            actual = model._calibration_.margins(to_probabilities(actual))
            slope *= model._calibration_.calibration[0]
        is_policy = isinstance(model, DecisionPolicy)
        if is_policy and (factors := model._rule().prior_factors) is not None:
            shift = to_margins(np.log(factors)[None])
            affine, actual = affine + shift, actual + shift
    return slope, affine[:, :1], (actual - affine)[:, 1:]


def find_risky_label(models: list[Estimator]) -> Label:
    """Return the class that reasons are about, or None if nothing singles one out."""
    classes = models[0].classes_
    labels = classes.tolist()
    for model in models:
        costs, is_tuner = stated_costs(model), hasattr(model, "pos_label_")
        if is_tuner and (model.pos_label is not None or isinstance(costs, BinaryCosts)):
            return model.pos_label_
        if isinstance(costs, BinaryCosts):
            return labels[find_positive(costs.pos_label, classes)]
        stakes = _stakes(model)
        if np.isclose(stakes, stakes.max(), rtol=1e-9, atol=0).sum() == 1:
            return labels[stakes.argmax()]
        if is_tuner:
            return model.pos_label_
    if len(labels) > 2:
        return None
    if (forest := models[-1]._booster_.learners).covers is not None:
        base = mean_training_votes(forest)
        log_odds = through_wrappers(models, base[:, None], base)[1].item()
        if abs(log_odds) > -np.log(_RARE_ODDS):
            return labels[int(log_odds < 0)]
    return None if isinstance(labels[1], str) else labels[1]


def _stakes(model: Estimator) -> Floats:
    """Return, for each true class, what the worst decision costs beyond the best."""
    if not isinstance(model, ThresholdTunedClassifier):
        return np.ptp(model._rule().mean_costs, axis=1)
    rows = model._tuning_.rows
    if rows.costs is None:
        return np.zeros(2)
    masks = (rows.is_positive == (c == model.pos_label_) for c in model.classes_)
    return np.ptp([np.average(rows.costs, 0, rows.weights * m) for m in masks], axis=1)
