"""Shapley values of the innermost model: built-in trees, or a linear model."""

from typing import NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from adacost._input.table import Table
from adacost._model.forest import Forest
from adacost._model.margins import calibrate, to_margins, to_probabilities
from adacost._model.record import DecisionRecord
from adacost._model.wrapped import class_scores, linear_inputs
from adacost._utils.typing import Floats, Indices
from adacost.explain._kernels import mean_training_votes, shapley_values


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
