"""Splitting the innermost model's margins, and following them through its wrappers."""

from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from adacost._decision.costs import BinaryCosts
from adacost._input.labels import find_positive
from adacost._input.table import Table
from adacost._model.forest import Forest
from adacost._model.margins import calibrate, to_margins, to_probabilities
from adacost._model.record import DecisionRecord
from adacost._model.wrapped import class_scores, linear_inputs
from adacost._utils.typing import Floats, Indices, Label
from adacost.explain._kernels import mean_training_votes, shapley_values

# A class that is likelier than this at the base value is never taken for the risk.
_USUAL_SHARE = 2 / 3


class Parts(NamedTuple):
    """The innermost model's margins, split among the columns."""

    values: Floats  # [row, column, margin]
    margins: Floats  # [margin, row]
    base: Floats  # [margin, 1]: the mean over the background, or else in training
    usual: Floats | None  # the mean in training, if that was recorded


def refuse(found: str) -> NoReturn:
    """Say which models have exact contributions."""
    raise ValueError(
        f"Exact contributions need the built-in trees of an AdaCostClassifier, or a "
        f"logistic regression; got {found}. Explain it with the shap package: "
        f"shap.Explainer(model.predict_proba, background)."
    )


def tree_parts(
    core: DecisionRecord,
    owners: Indices,
    n_columns: int,
    X: Table,
    others: Table | None,
) -> Parts:
    """Split a booster's margins; ``owners`` has the user's column for each of X's."""
    model, booster = core.model, core.booster
    if booster is None or not isinstance(forest := booster.learners, Forest):
        refuse(f"one with estimator={model.estimator!r:.60}")

    def margins(votes: Floats) -> Floats:
        return calibrate(votes / booster.n_folds, model.calibration_)

    usual = background = None
    if forest.covers is not None:
        base = usual = margins(mean_training_votes(forest)[:, None])
    elif others is None:
        raise ValueError(
            "This model was saved in format 1, whose trees do not record the training "
            "rows' weights. Pass about a hundred typical rows as background, or fit it "
            "again."
        )
    if others is not None:
        background = booster.encoder.encode(others)
        votes = forest.sum_votes(background, len(others), model.n_jobs)
        base = margins(votes.mean(axis=1, keepdims=True))
    features, owners = booster.encoder.encode(X), owners[booster.encoder.sources]
    values = shapley_values(
        forest, owners, n_columns, features, background, model.n_jobs
    )
    slope = 1 if model.calibration_ is None else model.calibration_[0]
    votes = forest.sum_votes(features, len(X), model.n_jobs)
    return Parts(values * (slope / booster.n_folds), margins(votes), base, usual)


def linear_parts(
    core: DecisionRecord,
    owners: Indices,
    n_columns: int,
    X: Table,
    others: Table | None,
    training_means: Floats | None,
) -> Parts:
    """Give each input its coefficient times its distance from the mean."""
    model, inputs = core.model, linear_inputs(core.model, X)
    slopes = sparse.csr_array(model.coef_, dtype=np.float64).toarray()
    intercepts = np.broadcast_to(model.intercept_, len(slopes))[:, None]
    if len(slopes) > 1:
        slopes, intercepts = to_margins(slopes.T), to_margins(intercepts.T)
    margins = (inputs @ slopes.T).T + intercepts
    proba = class_scores(model, X, "predict_proba", core.classes)
    own = to_probabilities(margins)
    if own.shape != proba.shape or not np.allclose(own, proba, atol=1e-4):
        refuse(f"a {type(model).__name__} whose log-odds are not linear")
    means = training_means if others is None else linear_inputs(model, others).mean(0)
    if means is None:
        raise ValueError(
            f"This {type(model).__name__} has no record of its training rows' means, "
            f"which only this package's wrappers keep, since version 0.4. Pass typical "
            f"rows as background, or fit it inside a MinimumCostClassifier."
        )
    values, cells = [], (np.arange(len(owners)), owners)
    for row in slopes:
        by_column = sparse.csr_array((row, cells), shape=(len(owners), n_columns))
        values.append(inputs @ by_column - means @ by_column)
    base, usual = slopes @ means[:, None] + intercepts, None
    if training_means is not None:
        usual = slopes @ training_means[:, None] + intercepts
    return Parts(np.stack(values, axis=-1), margins, base, usual)


def check_wrappers(records: list[DecisionRecord]) -> None:
    """Refuse wrappers whose log-odds are no affine function of those inside."""
    for outer, inner in pairwise(records):
        name = type(outer.model).__name__
        if not np.array_equal(outer.classes, inner.classes):
            refuse(f"a {name} with a class that its estimator never saw")
        if outer.score_calibration and outer.model.response_method_ != "predict_proba":
            refuse(f"a {name} that recalibrates decision values, not probabilities")


def through_wrappers(
    records: list[DecisionRecord], margins: Floats, base: Floats
) -> tuple[float, Floats, Floats]:
    """Follow the innermost model's margins, and their base, out to the final ones.

    Return the slope of that affine map, the base's margins, and how far each row's
    margins are from the map's. Only ``MinimumCostClassifier`` departs from it, by the
    small offset that it adds to a probability before the logarithm.
    """
    slope, affine = 1.0, np.c_[base, margins]
    actual = affine
    for record in records[-2::-1]:
        if recalibration := record.score_calibration:
            affine = calibrate(affine, recalibration.calibration)
            actual = recalibration.margins(to_probabilities(actual))
            slope *= recalibration.calibration[0]
        if (factors := record.rule.prior_factors) is not None:
            shift = to_margins(np.log(factors)[None])
            affine, actual = affine + shift, actual + shift
    return slope, affine[:, :1], (actual - affine)[:, 1:]


def find_risky_label(records: list[DecisionRecord], usual: Floats | None) -> Label:
    """Return the class that reasons are about, or None if nothing singles one out."""
    labels = records[0].classes.tolist()
    for record in records:
        is_stated = getattr(record.model, "pos_label", None) is not None
        if is_stated or isinstance(record.rule.cost_spec, BinaryCosts):
            return labels[find_positive(record.rule.pos_label, record.classes)]
    # Rarity comes before the costs, so that no price makes the usual class the risk.
    is_candidate = np.ones(len(labels), bool)
    if usual is not None:
        shares = to_probabilities(through_wrappers(records, usual, usual)[1])[0]
        is_candidate = shares <= _USUAL_SHARE
    if is_candidate.sum() == 1:
        return labels[is_candidate.argmax()]
    if labels == [0, 1]:
        return labels[1]
    for record in (record for record in records if not record.is_foreign):
        stakes = np.ptp(np.asarray(record.rule.mean_costs), axis=1) * is_candidate
        if np.isclose(stakes, stakes.max(), rtol=1e-9, atol=0).sum() == 1:
            return labels[stakes.argmax()]
        if record.cut_off:
            return record.rule.pos_label
    return None if len(labels) > 2 or isinstance(labels[1], str) else labels[1]
