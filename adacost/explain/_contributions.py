"""Each column's part in each row's log-odds."""

from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_is_fitted

from adacost._input.labels import find_label
from adacost._input.table import as_table
from adacost._model.record import read_records
from adacost._model.wrapped import is_linear
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Estimator, Floats, Label
from adacost._utils.validation import describe_labels
from adacost.explain._margins import (
    check_wrappers,
    find_risky_label,
    linear_parts,
    refuse,
    through_wrappers,
    tree_parts,
)
from adacost.explain._pipelines import trace_columns
from adacost.history._history import split_history

# A part of the log-odds that belongs to no column is worth a warning from this size.
_NOTABLE_REMAINDER = 1e-3
_LONGEST_VALUE = 60  # in characters, as shown in a table or a plot


@dataclass(frozen=True, eq=False, repr=False)
class Contributions:
    """Shapley values, as :func:`contributions` returns them.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_classes)
        What each column adds. With two classes, to the log-odds of ``classes[1]``.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_classes)
        What they are added to: the mean over the training or background rows.
    data : ndarray of shape (n_rows, n_columns)
        The rows' raw values.
    feature_names : list of str
        The columns' names; those of an array are ``"x0"``, ``"x1"`` and so on.
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    risky_label : int, float, bool, str or None
        The class that :func:`reasons` and plots are about by default; None where
        nothing singles one out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from adacost import AdaCostClassifier
    >>> from adacost.explain import contributions
    >>> X, y = load_iris(return_X_y=True)
    >>> contributions(AdaCostClassifier(n_estimators=10, cv=2).fit(X, y), X)
    <Contributions: 150 rows, 4 columns, 3 classes>
    """

    values: Floats
    base_values: Floats
    data: Array
    feature_names: list[str]
    classes: Array
    risky_label: Label

    def __repr__(self) -> str:
        n_rows, n_columns = self.data.shape
        about = f"{len(self.classes)} classes"
        if len(self.classes) == 2:
            about = f"toward class {self.classes.tolist()[1]!r}"
        return f"<Contributions: {n_rows:,} rows, {n_columns:,} columns, {about}>"


def contributions(model: Estimator, X: Data, background: Data = None) -> Contributions:
    """Split each row's log-odds among its columns, by exact Shapley values.

    With two classes, ``base_values + values.sum(axis=1)`` is the log-odds of
    ``classes_[1]`` under ``predict_proba``. With more, it is the log-probabilities less
    their mean, so its softmax is ``predict_proba``. Costs and cut-offs play no part.
    All that the model derives from one column is one player. See :ref:`explaining`.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~adacost.AdaCostClassifier` with the built-in trees, or a
        logistic regression. It may be inside this package's estimators, a search, a
        ``FrozenEstimator``, or a pipeline whose steps treat each column on its own:
        scikit-learn's scalers, encoders, bins, splines, selectors, ``SimpleImputer``,
        ``MissingIndicator``, a NumPy ufunc in a ``FunctionTransformer``, a
        ``ColumnTransformer`` of these or of single columns, and skrub's
        ``TableVectorizer``, ``ApplyToCols`` and ``SquashingScaler``, also after its
        ``Cleaner``, ``DropCols`` or ``SelectCols``.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The rows to explain.
    background : array-like, sparse matrix or data frame, default=None
        Rows to compare with, which gives interventional Shapley values. The time grows
        with their number; a hundred usually do. None compares with the training rows,
        through the weights stored in the trees, or the means that a wrapper keeps for
        a linear model (of at most 20,000 rows).

    Returns
    -------
    Contributions
        With ``values``, ``base_values``, ``data`` and ``feature_names``.

    See Also
    --------
    reasons : The few columns that raised each row's risk the most.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import expit
    >>> from sklearn.datasets import make_classification
    >>> from adacost import AdaCostClassifier
    >>> from adacost.explain import contributions
    >>> X, y = make_classification(300, n_features=5, random_state=0)
    >>> model = AdaCostClassifier(n_estimators=10, cv=2).fit(X, y)
    >>> parts = contributions(model, X)
    >>> log_odds = parts.base_values + parts.values.sum(axis=1)
    >>> np.allclose(expit(log_odds), model.predict_proba(X)[:, 1])
    True
    """
    check_is_fitted(model)
    history, model = split_history(model)
    if history is not None:  # Its features are the columns to speak of.
        X = history.transform(X)
        background = None if background is None else history.transform(background)
    records = list(read_records(model))
    *wrappers, core = records
    if not (core.booster or is_linear(core.model)):
        refuse(f"a {type(core.model).__name__}")
    check_wrappers(records)
    first, owners = trace_columns(core)
    n_columns = getattr(first, "n_features_in_", 0)
    rows, others = core.received(X).checked(core.model), None
    if background is not None:
        try:
            others = core.received(background).checked(core.model)
        except ValueError as error:
            raise ValueError(f"background must be a table like X. {error}") from error
    if core.booster:
        parts = tree_parts(core, owners, n_columns, rows, others)
    else:
        means = wrappers[-1].input_means if wrappers else None
        parts = linear_parts(core, owners, n_columns, rows, others, means)
    slope, base, remainders = through_wrappers(records, parts.margins, parts.base)
    _warn_of_remainders(remainders)
    unnamed = [f"x{position}" for position in range(n_columns)]
    return Contributions(
        values=_by_class(parts.values * slope),
        base_values=_by_class((base + remainders).T),
        data=_raw_values(first, X),
        feature_names=list(getattr(first, "feature_names_in_", unnamed)),
        classes=core.classes,
        risky_label=find_risky_label(records, parts.usual),
    )


def toward_class(
    parts: Contributions, pos_label: Label
) -> tuple[Label, Floats, Floats]:
    """Return the class in question, and the values and base values that favour it."""
    label = parts.risky_label if pos_label is None else pos_label
    if label is None:
        raise ValueError(
            f"The model's costs do not say which of the classes "
            f"{describe_labels(parts.classes)} is the risk to explain. Set pos_label."
        )
    place = find_label(label, parts.classes, "pos_label")
    if len(parts.classes) > 2:
        return label, parts.values[..., place], parts.base_values[:, place]
    sign = 1 if place else -1
    return label, sign * parts.values, sign * parts.base_values


def plain_value(value: Any) -> Any:
    """Return a cell of ``data`` as a builtin where it can be, or None if missing."""
    pandas = nw.dependencies.get_pandas()
    is_empty = isinstance(value, str) and not value
    if is_empty or (pandas and value is pandas.NA) or value != value:
        return None
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def format_value(value: Any) -> str:
    """Show a raw value in few characters."""
    if (value := plain_value(value)) is None:
        return "missing"
    if isinstance(value, float):
        is_large = 100 <= abs(value) < 1e15
        return f"{value:,.2f}".removesuffix(".00") if is_large else f"{value:.4g}"
    text = " ".join(str(value).removesuffix(" 00:00:00").split())
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def _by_class(margins: Floats) -> Floats:
    """Turn margins on the last axis into log-odds, or into centred class scores."""
    if margins.shape[-1] == 1:
        return margins[..., 0]
    scores = np.insert(margins, 0, 0, axis=-1)
    return scores - scores.mean(axis=-1, keepdims=True)


def _raw_values(first: Estimator, X: Data) -> Array:
    """Return a copy of the cells of X, in the order of the columns in ``fit``."""
    if not nw.dependencies.is_into_dataframe(X):
        table = as_table(X).checked(first)
        if table.names is None:
            return table.native.toarray() if table.is_sparse else table.native.copy()
        columns = [[record[name] for record in X] for name in table.names]
    else:
        frame = nw.from_native(X, eager_only=True)
        # A ColumnTransformer takes columns in any order, and can do without some.
        names = getattr(first, "feature_names_in_", frame.columns)
        if not set(names) & set(frame.columns):
            names = frame.columns
        absent = [None] * len(frame)
        columns = [
            frame.get_column(name).to_list() if name in frame.columns else absent
            for name in names
        ]
    if all(isinstance(cell, float) for column in columns for cell in column):
        return np.column_stack(columns)
    return np.column_stack([np.fromiter(column, object) for column in columns])


def _warn_of_remainders(remainders: Floats) -> None:
    sizes = np.abs(remainders).max(axis=0)
    if n_rows := np.count_nonzero(sizes > _NOTABLE_REMAINDER):
        warn.of_fit(
            f"In {n_rows:,} row(s) the estimator's probability is so near 0 that "
            f"MinimumCostClassifier's floor under it moves the log-odds, by up to "
            f"{sizes.max():.3g}. That part belongs to no column, and is counted in "
            f"base_values. To avoid it, leave the calibration to the estimator."
        )
