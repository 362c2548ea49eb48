"""How far a total or a count can stray by chance, when a model is only nearly right.

No fitted model's probabilities are exact, and enough rows would show it. So each bound
first leans the odds by a ``factor`` toward the side that it guards.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import betabinom, binom

from adacost._utils.typing import Floats

# A probability of exactly 0 would take its outcome out of the bound.
_LEAST_PROBABILITY = 1e-12


def greatest_total(
    proba: Floats,
    outcomes: Floats,
    factor: float,
    risk: float,
    weights: Floats | None = None,
    variance: float = 0.0,
) -> float:
    """Return a total that the rows exceed with a probability of at most ``risk``.

    Row i has ``outcomes[i, k]`` with ``proba[i, k]``. This is Chernoff's bound: the
    least, over t, of ``(log E[exp(t * total)] - log(risk)) / t``. Unlike a normal
    approximation, it holds where a few rare and large losses make up the total.

    A row counts as ``weights`` rows, and drawing such a sample adds ``variance``.
    """
    weights = np.ones(len(proba)) if weights is None else weights
    means = (proba * outcomes).sum(axis=1, keepdims=True)
    leaning = np.maximum(proba, _LEAST_PROBABILITY) * factor ** (outcomes > means)
    leaning /= leaning.sum(axis=1, keepdims=True)
    worst = outcomes.max(axis=1, keepdims=True)
    if (spread := (worst - outcomes).max()) == 0:
        return float(weights @ worst[:, 0])
    below_worst = (outcomes - worst) / spread

    def bound(log_t: float) -> float:
        moments = np.einsum("ik,ik->i", leaning, np.exp(np.exp(log_t) * below_worst))
        noise = variance * (np.exp(log_t) / spread) ** 2 / 2
        return float((weights @ np.log(moments) + noise - np.log(risk)) / np.exp(log_t))

    # Every t gives a valid bound, so the search may be coarse.
    best = minimize_scalar(bound, bounds=(-10, 10), options={"xatol": 0.02})
    return float(weights @ worst[:, 0] + spread * min(best.fun, 0))


def lean(share: float, factor: float) -> float:
    """Multiply a share's odds by a factor."""
    return factor * share / (1 + (factor - 1) * share)


def is_too_many(
    count: int, n_rows: int, share: float, risk: float, n_known: float = np.inf
) -> bool:
    """Tell whether chance gives so high a count less often than ``risk``.

    The share itself is uncertain if it was measured on ``n_known`` rows.
    """
    if count <= share * n_rows:
        return False
    if np.isinf(n_known):
        return bool(binom.sf(count - 1, n_rows, share) < risk)
    # By symmetry: SciPy's own sf is 1 less a long sum, which loses a small tail.
    others, events = n_known * (1 - share), n_known * share + 1
    return bool(betabinom.cdf(n_rows - count, n_rows, others + 1e-9, events) < risk)
