"""What a wrapper records of a linear model inside it, to explain that later."""

import numpy as np
from scipy import sparse

from adacost._input.rows import sample_rows
from adacost._input.table import Table
from adacost._model.wrapped import answering_layers, readable_by, transform
from adacost._utils import warn
from adacost._utils.typing import Data, Estimator, Floats

_MOST_ROWS_AVERAGED = 20_000


def is_linear(model: Estimator) -> bool:
    """Tell whether a fitted classifier has probabilities and coefficients."""
    return all(hasattr(model, n) for n in ("predict_proba", "intercept_", "coef_"))


def linear_inputs(model: Estimator, received: Table) -> Data:
    """Return the matrix that a linear model multiplies by its coefficients."""
    X = readable_by(model, received)
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X, np.float64)


def mean_linear_inputs(model: Estimator, X: Table, weights: Floats) -> Floats | None:
    """Average the inputs of the linear model that ``model`` ends in, if it does."""
    core, steps = next(answering_layers(model))
    if not is_linear(core):
        return None
    rows = sample_rows(weights, _MOST_ROWS_AVERAGED)
    with warn.ignored(Warning):  # The fit has raised them already.
        inputs = linear_inputs(core, transform(steps, X.take(rows)))
    return inputs.T @ (weights[rows] / weights[rows].sum())
