"""Noticing probabilities that are plainly not calibrated."""

import numpy as np
from scipy.special import expit

from adacost._utils import warn
from adacost._utils.typing import Array, Floats, Indices

_EDGES = expit(np.arange(-7.0, 8.0))
# A band of probabilities is off if its odds are wrong by this factor, and by this many
# standard errors. The bands that are off must misplace this share of a class.
_FACTOR, _STANDARD_ERRORS, _SHARE = 2, 4, 0.1


def warn_if_miscalibrated(
    name: str, proba: Floats, y: Indices, weights: Floats, classes: Array
) -> None:
    """Compare held-out probabilities with the labels, overall and in bands."""
    weights = weights / weights.max()
    for code in np.argsort(np.bincount(y, weights, len(classes))):
        column, is_class = proba[:, code], y == code
        for band in (np.zeros(len(y), np.intp), np.searchsorted(_EDGES, column)):
            if (worst := _worst_band(band, column, is_class, weights)) is None:
                continue
            warn.of_fit(
                f"The probabilities of {name} are not calibrated, so decisions by "
                f"expected cost will be poor: on held-out rows where it gives "
                f"{classes.tolist()[code]!r} {worst[0]:.2%} on average, {worst[1]:.2%} "
                f"have that label. Wrap it as MinimumCostClassifier(estimator), which "
                f"calibrates it. Resampling, class weights and overfitting are the "
                f"usual causes."
            )
            return


def _worst_band(
    band: Indices, proba: Floats, is_class: Array, weights: Floats
) -> tuple[float, float] | None:
    """Return the predicted and the observed share where they plainly differ most."""
    total = np.bincount(band, weights)
    expected, observed = (np.bincount(band, weights * v) for v in (proba, is_class))
    # The larger of two estimates, as a model that predicts 0 claims no variance at all.
    variance = np.maximum(
        np.bincount(band, weights**2 * proba * (1 - proba)),
        np.bincount(band, (weights * (is_class - proba)) ** 2),
    )
    gap = np.abs(observed - expected)
    low, high = np.minimum(expected, observed), np.maximum(expected, observed)
    gap *= high * (total - low) > _FACTOR * low * (total - high)
    gap *= gap > _STANDARD_ERRORS * np.sqrt(variance)
    if gap.sum() <= _SHARE * min(observed.sum(), total.sum() - observed.sum()):
        return None
    worst = gap.argmax()
    return expected[worst] / total[worst], observed[worst] / total[worst]
