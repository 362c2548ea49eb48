"""The costs of the rows given to ``fit``, refused where they cannot be money."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import iqr, kurtosis, skew

from adacost._decision.cells import WRAP_THE_PIPELINE, call_on, read_column
from adacost._decision.costs import (
    costs_by_prediction,
    depends_on_x,
    mean_costs,
    regrets,
    resolve_costs,
    row_cells,
    stated_actions,
)
from adacost._decision.formulas import Formula, columns_of
from adacost._decision.rule import above_cheapest
from adacost._fit.training_data import TrainingData
from adacost._input.table import Table, is_records
from adacost._utils import warn
from adacost._utils.typing import CostSpec, Data, Floats

_FEWEST_ROWS, _SAMPLE_ROWS = 20, 1000
# They undo logarithms, log1p among them, and roots.
_INVERSES = np.exp, np.exp2, lambda x: 10**x, np.square, lambda x: x**3


def read_training_costs(
    spec: CostSpec, X: Table, data: TrainingData, **options: Data
) -> tuple[Floats, Floats]:
    """Return the costs and their mean matrix; ``options`` go to ``resolve_costs``."""
    options = {"class_weights": data.class_weights} | options
    refuse_scaled_columns(row_cells(spec), X)
    costs = resolve_costs(spec, data.classes, n_rows=len(data.y), X=X, **options)
    means = mean_costs(costs, data.y, data.weights)
    if stated_actions(spec) is None and not regrets(means).any():
        raise ValueError(
            f"Some mistake must cost more than the right answer; the (mean) cost "
            f"matrix is {means.tolist()}, indexed [true, predicted]. If these are "
            f"gains, negate them."
        )
    if depends_on_x(spec):
        _refuse_nothing_to_save(costs_by_prediction(costs, data.y), data, spec)
    return costs, means


def refuse_scaled_columns(cells: Iterable[Any], X: Table) -> None:
    """Refuse cells that read a column which has been through a scaler."""
    for copies in (each for cell in cells for each in _columns_read(cell, X)):
        columns = [read_column(X, key) for key in copies]
        if not columns or any(map(_is_rounded, columns)):
            continue
        remedy = (
            f"{WRAP_THE_PIPELINE} If these are the real amounts, round them to four "
            f"decimals."
        )
        if all(signs := list(map(_sign_of_scaling, columns))):
            raise ValueError(
                f"Amounts must be in their own unit, but the column {copies[0]!r} "
                f"looks scaled: {signs[0]}. {remedy}"
            )
        if all(map(_is_shaped_like_logarithms, columns)):
            warn.of_costs(
                f"The cost column {copies[0]!r} may hold the logarithms of amounts: "
                f"its values are small, unrounded and bell-shaped. {remedy}"
            )


def _columns_read(cell: Any, X: Table) -> list[list[Any]]:
    """For each amount that a cell reads, list the columns that may hold it.

    A function is taken to read the columns that its results are linear in.
    """
    if not callable(cell):
        keys = columns_of(cell) if isinstance(cell, Formula) else [cell]
        return [[key] for key in keys]
    is_dense = X.matrix is not None and X.matrix.ndim == 2 and not X.is_sparse
    if is_records(X.native) or not (is_dense or X.names):
        return []
    result = np.asarray(call_on(cell, X))
    if result.shape[:1] != (len(X),) or result.dtype.kind != "f":
        return []
    numbers = [each for each in X.columns() if each.values.dtype.kind in "fiu"]
    with np.errstate(all="ignore"):
        return [
            [c.name for c in numbers if _are_collinear(_sample(c.values), amounts)]
            for amounts in _sample(result.reshape(len(X), -1)).T
        ]


def _are_collinear(a: Floats, b: Floats) -> bool:
    return len(a) > 2 and bool(abs(np.corrcoef(a, b)[0, 1]) > 1 - 1e-6)


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLE_ROWS + 1]


def _is_rounded(values: Floats) -> bool:
    """Tell real amounts, however small, by their few decimals. Few rows pass too."""
    sample = _sample(values)
    return len(sample) < _FEWEST_ROWS or np.allclose(sample, sample.round(4), 2e-7, 0)


def _is_shaped_like_logarithms(values: Floats) -> bool:
    """Amounts have a long right tail; their logarithms are bell-shaped and under 25."""
    if values.min() < 0 or values.max() > 25 or values.mean() < 2 or values.std() < 0.3:
        return False
    return bool(skew(values) < 0.5 and kurtosis(values) > -0.7)


def _sign_of_scaling(values: Floats) -> str:
    """Describe what a scaler or a logarithm has left in a column, if anything."""
    sample = _sample(values)
    is_single = np.allclose(sample, sample.clip(-1e38, 1e38).astype(np.float32), 0, 0)
    error, spread = 3e-7 if is_single else 1e-12, values.std()
    # Many rows at 1 are a share, such as that of a loan which is lost.
    n_ones = np.count_nonzero(np.abs(values) > 1 - error)
    if np.abs(values).max() < 1 + error and 0 < n_ones <= 3 + len(values) / 1000:
        return "its largest value is exactly 1"
    if abs(values.mean()) < 0.1 and 0.7 < spread < 1.3:
        return "its mean is about 0, and its standard deviation about 1"
    if min(abs(size - 1) for size in (spread, iqr(values))) < 30 * error:
        return "its standard deviation or its interquartile range is exactly 1"
    # In double precision, a few different amounts rule out chance.
    unit, most, gap = (0.01, 1e5, 0.05) if is_single else (0.001, 1e11, 0.001)
    fewest = _FEWEST_ROWS if is_single else 3
    for inverse in _INVERSES:
        with np.errstate(over="ignore"):
            units = inverse(sample) / unit
        units = units[(units > 0) & (units < most)]
        whole = units.round()[np.abs(units - units.round()) < gap]
        if len(np.unique(whole)) >= fewest and len(whole) > 0.9 * len(units):
            return "it is the logarithm or the root of round amounts"
    return ""


def _refuse_nothing_to_save(
    options: Floats, data: TrainingData, spec: CostSpec
) -> None:
    """Refuse amounts that are dwarfed by the fixed costs, as scaled ones are."""
    weights, totals = data.weights, data.class_weights
    rare = np.where(totals > 0, totals, np.inf).argmin()
    of_rare = options[(data.y == rare) & (weights > 0)]
    if len(of_rare) < _FEWEST_ROWS / 2 or not np.ptp(of_rare, axis=0).any():
        return
    extra = above_cheapest(options)
    constant = (weights @ extra).argmin()
    saved, baseline = weights @ extra[:, constant], weights @ options[:, constant]
    mistakes = np.sort(extra, axis=1)[:, 1]
    usual_mistake = np.median(mistakes[weights > 0])
    # An action that nearly always wins, by varying amounts, is for limits to ration.
    spread = iqr(mistakes[data.y == totals.argmax()])
    if stated_actions(spec) is not None and spread > 0.1 * usual_mistake:
        return
    # Only a row that is over 95% likely to be of the rare class would be worth acting
    # on. If that still saves a good share of the cost, the bar is 99%.
    least = 0.05 if saved < 0.05 * abs(baseline) else 0.01
    if saved / totals[rare] < least * usual_mistake:
        raise ValueError(
            f"With these costs even perfect predictions would save next to nothing: "
            f"{saved / totals[rare]:.3g} for each row of class "
            f"{data.classes.item(rare)!r}, where a usual mistake costs "
            f"{usual_mistake:.3g}. Check that all costs are in one unit. "
            f"{WRAP_THE_PIPELINE}"
        )
