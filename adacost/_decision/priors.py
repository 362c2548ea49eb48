"""Correcting for rows whose class shares are not those of the population."""

import math
from typing import Any

import numpy as np

from adacost._utils.typing import Array, Floats
from adacost._utils.validation import check_number, describe_labels, find_label


def prior_factors(class_prior: Any, classes: Array, class_weights: Floats) -> Floats:
    """Return each class's true share, divided by its share of the given rows."""
    if not hasattr(class_prior, "items"):
        raise ValueError(
            f"class_prior must be a dict of true shares by label, as in "
            f"{{'fraud': 0.002, 'ok': 0.998}}; got {class_prior!r:.80}."
        )
    prior = np.zeros(len(classes))
    for label, share in class_prior.items():
        check_number(f"class_prior[{label!r}]", share, 0, 1, above_low=True)
        prior[find_label(label, classes, "class_prior")] = share
    if not (prior.all() and math.isclose(prior.sum(), 1, abs_tol=1e-6)):
        raise ValueError(
            f"class_prior must give each of the classes {describe_labels(classes)} a "
            f"share, and the shares must sum to 1; got {dict(class_prior)!r:.200}, "
            f"which sums to {prior.sum():.7g}."
        )
    if not class_weights.all():
        raise ValueError(
            f"class_prior is compared with the shares of the rows given to fit, which "
            f"lack {describe_labels(classes[class_weights == 0])}. Pass rows that were "
            f"sampled as the model's training rows were."
        )
    return prior / (class_weights / class_weights.sum())
