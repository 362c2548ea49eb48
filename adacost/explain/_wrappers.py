"""What the estimators around a model do to its margins, and which class is risky."""

from itertools import pairwise

import numpy as np

from adacost._decision.costs import BinaryCosts
from adacost._input.labels import find_positive
from adacost._model.margins import calibrate, to_margins, to_probabilities
from adacost._model.record import DecisionRecord
from adacost._utils.typing import Floats, Label
from adacost.explain._cores import refuse

# A class that is likelier than this at the base value is never taken for the risk.
_USUAL_SHARE = 2 / 3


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
