"""The one resolver that turns every way of stating costs into numbers."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from adacost._utils.pickling import exported_from
from adacost._utils.typing import Array, CostSpec, Data, Floats, Indices, Label
from adacost._utils.validation import (
    count_rows,
    describe_labels,
    find_label,
    find_positive,
    require_two_classes,
)

Cell: TypeAlias = float | str | Callable[[Any], Any]

_WRAP_THE_PIPELINE = (
    "Costs are read from the X that the estimator itself receives. If earlier steps of "
    "a pipeline scale, rename or drop columns, wrap the whole pipeline in "
    "MinimumCostClassifier and give the costs to that."
)


@exported_from("adacost")
@dataclass(frozen=True)
class BinaryCosts:
    """The cost of each of the four outcomes of a yes-or-no decision.

    Each cell is a number, the name of a column of X, or a function of X that returns
    one number per row. A negative cost is a gain.

    Columns are read from the X that the estimator itself receives, so after a scaler
    they would be scaled. To read them from the raw table, wrap the whole pipeline in
    :class:`MinimumCostClassifier`.

    Parameters
    ----------
    fp : float, str or callable, default=1
        Cost of a false alarm.
    fn : float, str or callable, default=1
        Cost of a missed positive.
    tp : float, str or callable, default=0
        Cost of a caught positive, such as the fee for looking into it.
    tn : float, str or callable, default=0
        Cost of rightly leaving a negative alone.
    pos_label : int, float, bool or str, default=None
        The positive class. None means the greater label; text labels require it.

    Examples
    --------
    Every alert costs 10, and a missed fraud costs its amount:

    >>> import pandas as pd
    >>> from adacost import BinaryCosts
    >>> from adacost.metrics import cost_loss
    >>> costs = BinaryCosts(fp=10, fn="Amount", tp=10)
    >>> X = pd.DataFrame({"Amount": [25.0, 300.0, 80.0, 5.0]})
    >>> cost_loss([0, 1, 1, 0], [0, 1, 0, 1], costs, X=X)
    25.0
    """

    fp: Cell = 1
    fn: Cell = 1
    tp: Cell = 0
    tn: Cell = 0
    pos_label: Label = None

    def __post_init__(self) -> None:
        for name, cell in _cells(self).items():
            if not (_reads_x(cell) or (isinstance(cell, Real) and math.isfinite(cell))):
                raise ValueError(
                    f"BinaryCosts' {name} must be a finite number, a column name or a "
                    f"function of X; got {cell!r:.60}. An array of costs would not "
                    f"follow its rows through folds: put it in a column of X, or pass "
                    f"sample_cost."
                )


def _cells(costs: BinaryCosts) -> dict[str, Any]:
    """List the cells in the reading order of a matrix with the negative class first."""
    return {"tn": costs.tn, "fp": costs.fp, "fn": costs.fn, "tp": costs.tp}


def _reads_x(cell: Any) -> bool:
    return isinstance(cell, str) or callable(cell)


def depends_on_x(cost_matrix: CostSpec) -> bool:
    """Tell whether the costs are read from X, and so differ from row to row."""
    if isinstance(cost_matrix, BinaryCosts):
        return any(map(_reads_x, _cells(cost_matrix).values()))
    return callable(cost_matrix)


def is_labelled_frame(matrix: Any) -> bool:
    """Tell whether a matrix is a pandas frame, whose index and columns are labels."""
    return nw.dependencies.is_pandas_dataframe(matrix)


def resolve_costs(
    cost_matrix: CostSpec,
    classes: Array,
    *,
    n_rows: int,
    X: Data = None,
    sample_cost: Data = None,
    class_weights: Floats | None = None,
) -> Floats:
    """Return ``costs[true, predicted]``, or ``costs[row, true, predicted]``.

    ``class_weights`` is each class's total weight, where the labels are known. The
    result may be the user's own array: never write to it.
    """
    n_classes = len(classes)
    per_row = (n_rows, n_classes, n_classes)
    if sample_cost is not None:
        if cost_matrix is not None:
            raise ValueError(
                f"Give costs as cost_matrix or as sample_cost, not both; got "
                f"sample_cost and cost_matrix={cost_matrix!r:.80}. Leave one as None."
            )
        return _as_numbers(sample_cost, per_row, "sample_cost", classes)
    if depends_on_x(cost_matrix):
        _check_x(X, n_rows)
    if cost_matrix is None:
        return 1 - np.eye(n_classes)
    if isinstance(cost_matrix, str):
        return _balanced_costs(cost_matrix, class_weights)
    if isinstance(cost_matrix, BinaryCosts):
        return _binary_costs(cost_matrix, classes, X, class_weights)
    if callable(cost_matrix):
        source = "The result of the cost_matrix function"
        return _as_numbers(_call(cost_matrix, X), per_row, source, classes)
    return labelled_matrix(cost_matrix, classes, 1 - np.eye(n_classes), "cost_matrix")


def labelled_matrix(matrix: Any, classes: Array, default: Floats, name: str) -> Floats:
    """Read a K by K array, a dict or a frame; a dict's gaps come from ``default``."""
    if isinstance(matrix, Mapping):
        matrix = _fill_from_dict(matrix, classes, default, name)
    elif is_labelled_frame(matrix):
        rows = _frame_order(matrix.index, classes, f"The index of {name}")
        columns = _frame_order(matrix.columns, classes, f"The header of {name}")
        matrix = matrix.iloc[rows, columns]
    elif nw.dependencies.is_into_dataframe(matrix):
        raise ValueError(
            f"A data frame as {name} needs an index of true labels, which "
            f"{type(matrix).__module__} frames lack. Use a pandas frame, or a dict "
            f"{{(true, predicted): value}}."
        )
    return _as_numbers(matrix, default.shape, name, classes)


def check_pair(key: Any, name: str) -> tuple[Label, Label]:
    """Return a dict's key as a (true, predicted) pair."""
    if not (isinstance(key, tuple) and len(key) == 2):
        raise ValueError(
            f"The keys of {name} must be (true, predicted) pairs of labels, as in "
            f"{{('fraud', 'ok'): 5}}; got the key {key!r}."
        )
    return key


def _fill_from_dict(
    entries: Mapping[Any, Any], classes: Array, default: Floats, name: str
) -> Array:
    matrix = default.astype(object)
    for key, value in entries.items():
        cell = [find_label(label, classes, name) for label in check_pair(key, name)]
        matrix[tuple(cell)] = value
    return matrix


def _frame_order(axis: Any, classes: Array, source: str) -> Indices:
    places = [find_label(label, classes, source) for label in axis]
    if sorted(places) != list(range(len(classes))):
        raise ValueError(
            f"{source} must name each of the classes {describe_labels(classes)} once; "
            f"got {list(axis)}."
        )
    return np.argsort(places)


def _balanced_costs(name: str, class_weights: Floats | None) -> Floats:
    if name != "balanced" or class_weights is None:
        raise ValueError(
            f"The only text that cost_matrix takes is 'balanced'; got {name!r}. To "
            f"read costs from a column, use BinaryCosts(fn={name!r})."
        )
    # A class without rows has no share; pricing it like the rarest keeps costs finite.
    rarest = class_weights[class_weights > 0].min()
    inverse_shares = class_weights.sum() / np.maximum(class_weights, rarest)
    return inverse_shares[:, None] * (1 - np.eye(len(class_weights)))


def _binary_costs(
    costs: BinaryCosts, classes: Array, X: Data, class_weights: Floats | None
) -> Floats:
    require_two_classes(
        classes, "BinaryCosts", "Use a K by K matrix, a dict or a function of X."
    )
    if costs.pos_label is None and isinstance(classes[0], str):
        raise ValueError(
            f"BinaryCosts needs pos_label where labels are text. Set it to the one of "
            f"{describe_labels(classes)} that an alert stands for."
        )
    positive = find_positive(costs.pos_label, classes, class_weights)
    cells = [_read_cell(name, cell, X) for name, cell in _cells(costs).items()]
    stacked = np.stack(np.broadcast_arrays(*(cells if positive else cells[::-1])), -1)
    return stacked.reshape(*stacked.shape[:-1], 2, 2)


def _read_cell(name: str, cell: Cell, X: Data) -> Floats:
    if callable(cell):
        source, values = f"The result of BinaryCosts' {name} function", _call(cell, X)
    elif isinstance(cell, str):
        source, values = f"The cost column {cell!r}", _read_column(X, cell)
    else:
        return np.array(cell, dtype=np.float64)
    amounts = _as_numbers(values, (count_rows(X),), source)
    # Gains are usual for right answers, but a mistake that pays suggests a scaler.
    if name in ("fp", "fn") and (amounts < 0).any():
        warnings.warn(
            f"{source} has negative amounts, down to {amounts.min():.3g}, so some "
            f"mistakes count as gains. {_WRAP_THE_PIPELINE}",
            UserWarning,
            stacklevel=2,
        )
    return amounts


def _read_column(X: Data, name: str) -> Array:
    if not nw.dependencies.is_into_dataframe(X):
        found = f"X ({type(X).__name__}) has no column names"
    elif name not in (frame := nw.from_native(X, eager_only=True)).columns:
        found = f"X has only {describe_labels(np.array(frame.columns, dtype=object))}"
    else:
        column = frame.get_column(name)
        values = column.to_numpy()
        if column.null_count():
            return np.where(column.is_null().to_numpy(), np.nan, values.astype(object))
        return values
    raise ValueError(
        f"The costs name the column {name!r}, but {found}. Pass a data frame with that "
        f"column, or state the cost as a function of X. {_WRAP_THE_PIPELINE}"
    )


def _call(function: Callable[[Any], Any], X: Data) -> Any:
    try:
        return function(X)
    except Exception as error:  # each container has its own for a missing column
        raise ValueError(
            f"The cost function failed on X ({type(X).__name__}), perhaps as it did "
            f"not find its column: {error!r:.200}. {_WRAP_THE_PIPELINE}"
        ) from error


def _check_x(X: Data, n_rows: int) -> None:
    if X is None:
        raise ValueError("These costs are read from X, but X is None. Pass X=... too.")
    if count_rows(X) != n_rows:
        raise ValueError(
            f"Costs are read from X, which must have one row per label; got "
            f"{count_rows(X)} rows for {n_rows} labels."
        )


def _as_numbers(
    values: Any, shape: tuple[int, ...], source: str, classes: Array | None = None
) -> Floats:
    try:
        numbers = np.asarray(values)
        # NumPy would read a date or a duration as its count of ticks.
        if numbers.dtype.kind in "mMc":
            raise TypeError(f"got {numbers.dtype}")
        numbers = numbers.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{source} must hold only numbers, in shape {shape}: {error}. Convert or "
            f"fill the other values."
        ) from error
    if numbers.shape != shape:
        layout = "one number per row"
        if classes is not None:
            axes = ", ".join(["row", "true", "predicted"][-len(shape) :])
            layout = f"indexed [{axes}] by the classes {describe_labels(classes)}"
        raise ValueError(
            f"{source} must have shape {shape}, {layout}; got shape {numbers.shape}."
            + _shape_remedy(numbers.shape, shape)
        )
    if not np.isfinite(numbers).all():
        place = np.argwhere(~np.isfinite(numbers))[0].tolist()
        raise ValueError(
            f"{source} must be finite, with no NaN or missing value; got "
            f"{numbers[tuple(place)]} at position {place}. Fill in a number there."
        )
    return numbers


def _shape_remedy(given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    if (len(given), len(wanted)) == (3, 2):
        return " Pass one matrix per row as sample_cost."
    if len(wanted) == 3 and given[1:] == wanted[1:]:
        return (
            " A sampler such as SMOTE changes the rows and leaves their costs behind: "
            "read the costs from X, or wrap the pipeline in MinimumCostClassifier."
        )
    if len(wanted) == 3 and len(given) < 3:
        return (
            " Start from zeros of that shape and fill each cell, as in "
            "costs[:, 1, 0] = amounts, or name columns of X in BinaryCosts."
        )
    if len(wanted) == 2 and len(given) < 2:
        return " A dict {(true, predicted): value} names each cell."
    if len(given) == len(wanted) > 1 and given[-2] == given[-1] > wanted[-1]:
        return " If these rows lack a class, give a metric all as labels=[...]."
    return ""


def costs_by_prediction(costs: Floats, y: Indices) -> Floats:
    """Return what each prediction would cost on each row, given its true class."""
    return costs[y] if costs.ndim == 2 else costs[np.arange(len(y)), y]


def mean_costs(costs: Floats, y: Indices, weights: Floats) -> Floats:
    """Average per-row costs into one matrix, averaging each true class's rows.

    Missing a fraud costs what frauds amount to, not what all payments do.
    """
    if costs.ndim == 2:
        return costs.copy()
    lines = []
    for true in range(costs.shape[1]):
        of_class = weights * (y == true)
        shares = of_class if of_class.any() else weights
        lines.append(np.einsum("i,ij->j", shares / shares.sum(), costs[:, true]))
    return np.array(lines)


def regrets(matrix: Floats) -> Floats:
    """Return what each mistake costs beyond the right answer, floored at zero."""
    return np.maximum(matrix - np.diag(matrix)[:, None], 0)


def mistake_costs(costs: Floats, y: Indices, weights: Floats) -> Floats:
    """Return each row's mean regret over the wrong classes, divided by the largest."""
    if costs.ndim == 2:
        summed = regrets(costs).sum(axis=1).take(y)
    else:
        options = costs_by_prediction(costs, y)
        options -= np.take_along_axis(options, y[:, None], axis=1)
        summed = np.maximum(options, 0, out=options).sum(axis=1)
    return np.minimum(summed / summed[weights > 0].max(), 1)


def check_mistakes_cost_more(mean_matrix: Floats) -> None:
    """Refuse costs under which no mistake is worse than the right answer."""
    if not regrets(mean_matrix).any():
        raise ValueError(
            f"Some mistake must cost more than the right answer; the (mean) cost "
            f"matrix is {mean_matrix.tolist()}, indexed [true, predicted]. If these "
            f"are gains, negate them."
        )
