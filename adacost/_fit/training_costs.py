"""Reading the training rows' costs, and refusing cost columns that were scaled.

An estimator cannot see the steps of a pipeline before it, so it detects scaling from
the values: an exact statistic such as a standard deviation of 1, or absurd costs.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.stats import iqr, kurtosis, norm, skew

from adacost._decision.cells import WRAP_THE_PIPELINE, call_on, read_column
from adacost._decision.costs import (
    costs_by_prediction,
    mean_costs,
    pos_label_of,
    regrets,
    resolve_costs,
    row_cells,
    stated_actions,
    with_default_positive,
)
from adacost._decision.formulas import Formula, columns_of, evaluate
from adacost._decision.rule import Rule, above_cheapest
from adacost._fit.training_data import TrainingData
from adacost._input.table import Table, is_records
from adacost._utils.typing import CostSpec, Data, Floats

_FEWEST_ROWS, _SAMPLE_ROWS = 20, 2000
# They undo logarithms, log1p among them, and roots.
_INVERSES = np.exp, np.exp2, lambda x: 10**x, np.square, lambda x: x**3
# A column that a cost multiplies by more than this is a share or a count, not money.
_LARGEST_FACTOR = 30
# Small, unrounded, bell-shaped numbers are far more often logarithms than amounts.
_ODDS_OF_LOGARITHMS = 30


class _CostColumn(NamedTuple):
    """An unrounded column, and the costs that one cell computes from it."""

    key: Any
    values: Floats
    amounts: Floats


def read_training_costs(
    spec: CostSpec, X: Table, data: TrainingData, **resolving: Data
) -> tuple[Rule, Floats]:
    """Return the rule and the rows' costs; ``resolving`` goes to ``resolve_costs``."""
    resolving = {"class_weights": data.class_weights} | resolving
    classes, actions = data.classes, stated_actions(spec)
    spec = with_default_positive(spec, classes, resolving["class_weights"])
    columns = refuse_scaled_columns(cells := row_cells(spec), X)
    costs = resolve_costs(spec, classes, n_rows=len(data.y), X=X, **resolving)
    means = mean_costs(costs, data.y, data.weights)
    if actions is None and not regrets(means).any():
        raise ValueError(
            f"Some mistake must cost more than the right answer; the (mean) cost "
            f"matrix is {means.tolist()}, indexed [true, predicted]. If these are "
            f"gains, negate them."
        )
    for column in columns:
        if _is_likely_logarithm(column.values, costs, data):
            _refuse(column, "it is small, unrounded and bell-shaped, like a logarithm")
    if cells:
        is_suspect = any(np.abs(column.values).max() <= 1 for column in columns)
        options = costs_by_prediction(costs, data.y)
        _refuse_nothing_to_save(options, data, actions is not None, is_suspect)
    actions = classes if actions is None else actions
    return Rule(classes, actions, spec, means, pos_label_of(spec)), costs


def refuse_scaled_columns(cells: Iterable[Any], X: Table) -> list[_CostColumn]:
    """Refuse cells that read a scaled column; list the unrounded ones that pass."""
    passed = []
    with np.errstate(all="ignore"):
        for copies in (each for cell in cells for each in _columns_read(cell, X)):
            if not copies or any(_is_rounded(column.values) for column in copies):
                continue
            if all(signs := [_sign_of_scaling(column, X) for column in copies]):
                _refuse(copies[0], signs[0])
            passed.append(copies[signs.index("")])
    return passed


def _refuse(column: _CostColumn, sign: str) -> NoReturn:
    raise ValueError(
        f"Amounts must be in their own unit, but the column {column.key!r} looks "
        f"scaled: {sign}. {WRAP_THE_PIPELINE} If these are the real amounts, round "
        f"them to four decimals."
    )


def _columns_read(cell: Any, X: Table) -> Iterator[list[_CostColumn]]:
    """For each column that a cell reads, list the columns of X that it could be.

    A formula names its columns. A function may read any that its result is linear in.
    """
    if not callable(cell):
        formula = cell if isinstance(cell, Formula) else Formula(("column", cell))
        amounts = evaluate(formula, lambda key: read_column(X, key))
        for key in columns_of(formula):
            yield [_CostColumn(key, read_column(X, key), amounts)]
        return
    result = np.asarray(call_on(cell, X))
    if result.shape[:1] == (len(X),) and result.dtype.kind == "f" and len(X) > 2:
        numbers = _numeric_columns(X)
        for amounts in result.reshape(len(X), -1).T:
            yield [
                _CostColumn(key, values, amounts)
                for key, values in numbers.items()
                if abs(np.corrcoef(_sample(values), _sample(amounts))[0, 1]) > 1 - 1e-6
            ]


def _numeric_columns(X: Table) -> dict[Any, Floats]:
    is_dense = X.matrix is not None and X.matrix.ndim == 2 and not X.is_sparse
    if is_records(X.native) or not (is_dense or X.names):
        return {}
    return {c.name: c.values for c in X.columns() if c.values.dtype.kind in "fiu"}


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLE_ROWS + 1]


def _slopes(values: Floats, amounts: Floats) -> Floats:
    """Regress each row's amount, or its matrix of them, on a column."""
    centred = values - values.mean()
    return np.tensordot(centred, amounts, 1) / (centred @ centred)


def _is_rounded(values: Floats) -> bool:
    """Tell real amounts, however small, by their few decimals. Few rows pass too."""
    sample = _sample(values)
    if len(sample) < _FEWEST_ROWS or not np.ptp(values):
        return True
    # RobustScaler divides round amounts by a round number.
    is_centred = values.min() < 0 and np.median(values) == 0 and iqr(values) == 1
    is_scaled = is_centred and len(np.unique(sample)) > _FEWEST_ROWS
    return not is_scaled and not len(_unrounded(sample))


def _unrounded(values: Floats) -> Floats:
    return values[~np.isclose(values, values.round(4), 2e-7, 0)]


def _sign_of_scaling(column: _CostColumn, X: Table) -> str:
    """Describe what a scaler or a logarithm has left in a column, if anything."""
    _, values, amounts = column
    sample, largest = _sample(values), np.abs(values).max()
    is_single = np.allclose(sample, sample.astype(np.float32), 0, 0)
    error = 3e-7 if is_single else 1e-12
    if abs(largest - 1) < error and not _is_share(column, X):
        return "its largest value is exactly 1"
    if abs(largest - norm.isf(1e-7)) < 1e-6:  # QuantileTransformer's bound
        return "it holds the quantiles of a normal distribution"
    has_gains = 0.1 < np.mean(amounts < 0) < 0.9
    for name, centre, spread in (
        ("standard deviation", values.mean(), values.std()),
        ("interquartile range", np.median(values), iqr(values)),
    ):
        if abs(spread - 1) < 30 * error:
            return f"its {name} is exactly 1"
        # A scaler that was fitted on other rows leaves no exact statistic.
        if has_gains and abs(centre) < 0.1 and 0.7 < spread < 1.3:
            return f"it is centred on 0, and its {name} is about 1"
    sample = _unrounded(sample)  # The square of a whole amount is round too.
    for undone in (inverse(sample) for inverse in _INVERSES):
        is_converted = _is_on_grid(undone) and not _is_on_grid(sample)
        if is_converted or _are_round(undone, is_single):
            return "it is the logarithm or the root of round amounts"
    return ""


def _is_share(column: _CostColumn, X: Table) -> bool:
    """Tell a share, such as that of a loan which is lost, from amounts scaled to 1."""
    _, values, amounts = column
    if abs(_slopes(values, amounts)) > _LARGEST_FACTOR:
        return True
    # A share is often exactly 1. So are capped amounts after scaling, but those lie on
    # a fine grid, or the other columns are scaled too.
    peaks = [np.fmax.reduce(np.abs(v)) for v in _numeric_columns(X).values()]
    are_all_scaled = len(peaks) > 1 and np.isclose(peaks, np.sign(peaks)).all()
    has_fine_grid = _is_on_grid(values) and len(np.unique(values)) > 100
    is_often_one = np.isclose(np.abs(values), 1).sum() > 3 + len(values) / 1000
    return is_often_one and not (are_all_scaled or has_fine_grid)


def _are_round(amounts: Floats, is_single: bool) -> bool:
    """Tell whether most amounts are whole thousandths, or in single precision cents."""
    unit, most, gap = (0.01, 1e5, 0.05) if is_single else (0.001, 1e11, 0.001)
    units = amounts / unit
    units = units[(units > 0) & (units < most)]
    whole = units.round()[np.abs(units - units.round()) < gap]
    # In double precision, a few different amounts rule out chance.
    fewest = _FEWEST_ROWS if is_single else 3
    return len(np.unique(whole)) >= fewest and len(whole) > 0.9 * len(units)


def _is_on_grid(amounts: Floats) -> bool:
    """Tell whether amounts differ by multiples of one step, as converted cents do."""
    distinct = np.unique(amounts)
    gaps = np.diff(distinct)
    gaps = np.sort(gaps[gaps > 1e-9 * np.abs(distinct[1:])])[:_FEWEST_ROWS]
    if len(gaps) < _FEWEST_ROWS:
        return False
    steps = np.outer(np.arange(1, 101), gaps / gaps[0])
    is_whole = (np.abs(steps - steps.round()) < 1e-4) & (steps < 1e6)
    return bool(is_whole.all(axis=1).any())


def _is_likely_logarithm(values: Floats, costs: Floats, data: TrainingData) -> bool:
    """Tell whether a column is shaped like logarithms, and the costs bear that out.

    Real amounts have a long right tail. A bell-shaped column passes as amounts only if
    exponentiating it would make the classes' total costs far more unequal.
    """
    is_small = values.min() >= 0 and values.max() < 25 and values.mean() > 2
    if not (is_small and values.std() > 0.3 and len(values) >= 5 * _FEWEST_ROWS):
        return False
    if len(np.unique(values)) < _FEWEST_ROWS or _is_on_grid(values):
        return False  # A few prices, or cents, in another currency.
    doubt = 2 / np.sqrt(len(values))  # A flat shape has a kurtosis of -1.2.
    is_bell = skew(values) < 0.5 - doubt and kurtosis(values) > doubt - 0.9
    if not is_bell or np.abs(slopes := _slopes(values, costs)).max() > _LARGEST_FACTOR:
        return False
    means = mean_costs(costs, data.y, data.weights)
    undone = means + slopes * np.mean(np.expm1(values) - values)
    stakes = np.ptp([means, undone], axis=2) * data.class_weights
    stakes = stakes[:, stakes[0] > 0]
    imbalance, if_undone = stakes.max(axis=1, initial=0) / stakes.min(1, initial=np.inf)
    return bool(if_undone < _ODDS_OF_LOGARITHMS * imbalance)


def _refuse_nothing_to_save(
    options: Floats, data: TrainingData, has_actions: bool, is_suspect: bool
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
    if has_actions and spread > 0.1 * usual_mistake:
        return
    # Only a row that is over 95% likely to be of the rare class would be worth acting
    # on. If that still saves a good share of the cost, the bar is 99%, unless a column
    # is suspect: unrounded, and under 1.
    least = 0.05 if is_suspect or saved < 0.05 * abs(baseline) else 0.01
    if saved / totals[rare] < least * usual_mistake:
        raise ValueError(
            f"With these costs even perfect predictions would save next to nothing: "
            f"{saved / totals[rare]:.3g} for each row of class "
            f"{data.classes.item(rare)!r}, where a usual mistake costs "
            f"{usual_mistake:.3g}. Check that all costs are in one unit. "
            f"{WRAP_THE_PIPELINE}"
        )
