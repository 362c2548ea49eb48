"""Fitting an estimator on a sample that the cluster draws."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_random_state

from adacost._estimators.adacost import AdaCostClassifier
from adacost._estimators.base import BaseCostEstimator
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier
from adacost._estimators.wrapping import inherited_costs, make_fitter, stated_time
from adacost._features.levels import ENOUGH_TO_ORDER
from adacost._features.rates import Population
from adacost._fit.cross_fitting import weight_keyword
from adacost._fit.folds import split_requests
from adacost._input.table import as_table
from adacost._model.wrapped import answering_layers, is_routing, walk
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Estimator
from adacost._utils.validation import check_number
from adacost.dask._partitions import Partition, Partitions, check_some_weight
from adacost.dask._sampling import (
    PILOT_ROWS,
    Census,
    Rows,
    draw_samples,
    fit_pilot,
    join,
    rated_columns,
    take_census,
)

# With fewer rows than this for each class, a sample could miss one.
_LEAST_ROWS_PER_CLASS = 100
# The most of the data that certifies a limit, as in a plain fit with five folds.
_RESERVED_SHARE = 0.2


def fit(
    estimator: Estimator,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    *,
    max_rows: int = 2_000_000,
    random_state: int | np.random.RandomState | None = None,
    progress: bool = True,
) -> Estimator:
    """Fit on Dask collections, holding at most ``max_rows`` rows in this process.

    The workers read the data twice. They keep the rows that are rare, surprising or
    costly, and weight them to stand for all; this process fits on those. Data of at
    most ``max_rows`` rows gives the same model as a plain ``fit``. See :ref:`dask`.

    Parameters
    ----------
    estimator : AdaCostClassifier, MinimumCostClassifier, ThresholdTunedClassifier or \
DecisionPolicy
        What to fit. It is cloned, and stays as it is.
    X : Dask DataFrame or array of shape (n_samples, n_features)
        The rows.
    y : Dask Series or array of shape (n_samples,)
        Their labels, partitioned as X is.
    sample_weight : Dask Series or array of shape (n_samples,), default=None
        How many rows each one stands for, partitioned as X is.
    max_rows : int, default=2_000_000
        The most rows to fit on.
    random_state : int, RandomState or None, default=None
        Seeds the sample, and any model in ``estimator`` that has no seed. None takes
        the estimator's own seed. The result depends on the seed and on the partitions,
        and not on the workers.
    progress : bool, default=True
        Whether to show a progress bar for each pass.

    Returns
    -------
    estimator
        An ordinary fitted estimator, which needs no Dask to predict.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn.datasets import make_classification
    >>> import adacost.dask
    >>> X, y = make_classification(20_000, weights=[0.98], random_state=0)
    >>> model = adacost.dask.fit(
    ...     adacost.AdaCostClassifier(n_estimators=20, random_state=0),
    ...     da.from_array(X, chunks=5000),
    ...     da.from_array(y, chunks=5000),
    ...     max_rows=2000,
    ... )
    >>> print(f"{model.predict_proba(X)[:, 1].mean():.2f} against {y.mean():.2f}")
    0.02 against 0.02
    """
    if not isinstance(estimator, BaseCostEstimator):
        raise TypeError(
            f"estimator must be one of adacost's estimators; got {estimator!r:.80}. "
            f"Wrap any other classifier or pipeline in MinimumCostClassifier."
        )
    check_number("max_rows", max_rows, 1, integer=True)
    data = Partitions(X, y, sample_weight, progress)
    model = clone(estimator)
    _check_needs_no_groups(model)
    seed = _draw_seed(model, random_state)
    reserved = _RESERVED_SHARE if _certifies(model) else 0
    census = take_census(data, min(max_rows, PILOT_ROWS), reserved, seed)
    check_some_weight(census.totals)
    _warn_of_objects_as_text(census)
    with _parameters(model, **_missing_seeds(model, random_state, seed)):
        if census.counts.sum() - census.n_weightless > max_rows:
            return _fit_on_sample(model, data, census, max_rows, seed)
        keeps_all = census.counts.sum() <= max_rows
        read = partial(_read, classes=census.classes, keeps_all=keeps_all)
        rows = join(data.gather("Reading", read))
        weights = rows.weights if data.has_weights else None
        return model.fit(rows.X, census.classes[rows.y], sample_weight=weights)


def _warn_of_objects_as_text(census: Census) -> None:
    """Warn of labels and amounts that Dask has probably turned into text."""
    X, found = census.rows.X, []
    if set(census.classes.tolist()) == {"False", "True"}:
        found.append("y")
    for name in X.select_dtypes("string") if isinstance(X, pd.DataFrame) else []:
        text = X[name].dropna()
        is_number = text.str.fullmatch(r"-?\d+\.?\d*|\d\d:\d\d:\d\d[.\d]*").all()
        # With more levels, the fit itself warns of whole numbers, and reads times.
        is_few = 0 < text.nunique() < ENOUGH_TO_ORDER
        if is_number and (is_few or text.str.fullmatch(r"-?\d+\.\d*").any()):
            found.append(f"column {name!r}")
    if found:
        warn.of_input(
            f"Dask turns columns of Python objects into text, and seems to have done "
            f"so to {' and '.join(found)}: numbers then count as categories, and "
            f"booleans as 'True' and 'False'. Convert them with astype before Dask "
            f"gets them, to 'category' if they are codes, or build the frame under "
            f"dask.config.set({{'dataframe.convert-string': False}})."
        )


def _read(partition: Partition, classes: Array, keeps_all: bool) -> Rows:
    y, weights = partition.places_in(classes), partition.weights
    rows = Rows(partition.X, y, weights, np.zeros(len(y)))
    return rows if keeps_all else rows.take(np.flatnonzero(weights))


def _fit_on_sample(
    model: Estimator, data: Partitions, census: Census, max_rows: int, seed: int
) -> Estimator:
    _check_can_sample(model, census, max_rows)
    classes, n_rows = census.classes, census.counts.sum() - census.n_weightless
    n_reserved, options = 0, _pilot_options(model)
    if _certifies(model):
        n_reserved = min(max_rows // 2, int(_RESERVED_SHARE * n_rows))
        if isinstance(model.estimator, FrozenEstimator):
            n_reserved, options = max_rows, None
    time = stated_time(model, census.rows.X)
    pilot, examples = fit_pilot(census, inherited_costs(model), time, options, seed)
    is_countable = isinstance(examples.X, pd.DataFrame) and not data.has_weights
    is_counted = is_countable and _reaches_booster(model) and _splits_at_random(model)
    # A block of time would get the counts of its own rows.
    is_counted = is_counted and time is None
    columns = rated_columns(pilot.model) if is_counted and pilot.model else {}
    rows, reserve, level_counts = draw_samples(
        data, census, pilot, examples, max_rows - n_reserved, n_reserved, columns, seed
    )
    # A plain fit scales small weights up to a mean of 1 over all rows, not the sample.
    rows = replace(rows, weights=rows.weights / min(census.totals.sum() / n_rows, 1))
    X, y = rows.X, classes[rows.y]
    if _reaches_booster(model):
        X = as_table(X)
        X.sampled_from = Population(int(n_rows), level_counts)
    if not _certifies(model):
        return model.fit(X, y, sample_weight=rows.weights)

    inner = frozen = model.estimator
    if not isinstance(inner, FrozenEstimator):
        fitter = make_fitter(model, X, y, rows.weights)
        inner = fitter.fit_all_rows()
        frozen = FrozenEstimator(inner)
    with _parameters(model, estimator=frozen):
        weights = reserve.weights if data.has_weights else None
        model.fit(reserve.X, classes[reserve.y], sample_weight=weights)
    model.estimator_ = inner
    return model


def _certifies(model: Estimator) -> bool:
    return isinstance(model, ThresholdTunedClassifier) and model.confidence is not None


def _splitters(model: Estimator) -> Iterator[Any]:
    """Yield the ``cv`` of each model that is yet to be fitted."""
    for each, _ in walk(model):
        if isinstance(each, FrozenEstimator):
            return
        yield getattr(each, "cv", None)


def _check_needs_no_groups(model: Estimator) -> None:
    for cv in _splitters(model):
        if "groups" in split_requests(cv):
            raise ValueError(
                f"cv must need no groups, as adacost.dask.fit takes none; got "
                f"{type(cv).__name__}. Give a number of folds, or fit in memory."
            )


def _check_can_sample(model: Estimator, census: Census, max_rows: int) -> None:
    if max_rows < (least := _LEAST_ROWS_PER_CLASS * len(census.classes)):
        raise ValueError(
            f"max_rows must be at least {least:,} to sample {len(census.classes):,} "
            f"classes; got {max_rows:,}. Raise it."
        )
    if len(census.classes) < 2:
        raise ValueError(
            f"Fitting needs rows of at least two classes; got one class, "
            f"{census.classes.item(0)!r}. Add rows of the other class."
        )
    if not census.totals.all():
        raise ValueError(
            f"Each class needs some weight; sample_weight is zero for all rows of "
            f"{census.classes.item(census.totals.argmin())!r}. Drop those rows."
        )
    for cv in _splitters(model):
        if isinstance(cv, Iterable | PredefinedSplit) and not isinstance(cv, str):
            raise ValueError(
                f"cv must be a number of folds or a splitter, as positions of rows do "
                f"not hold in a sample; got a {type(cv).__name__}."
            )


def _pilot_options(model: Estimator) -> dict[str, Any] | None:
    """Return how the pilot reads the columns, or None if there must be no pilot."""
    for each, steps in answering_layers(model):
        if steps or not isinstance(each, BaseCostEstimator):
            break
        if isinstance(each, AdaCostClassifier):
            names = "categorical_features", "exclude_features"
            options = {name: getattr(each, name) for name in names}
            if not isinstance(each.text_features, str):
                options["text_features"] = each.text_features
            return options
        # Without its weights, a sample of surprising rows would teach the opposite.
        is_fixed = isinstance(each.estimator, FrozenEstimator | None)
        if not (is_fixed or is_routing() or weight_keyword(each.estimator)):
            return None
    return {}


def _reaches_booster(model: Estimator) -> bool:
    """Tell whether the table, with its population, reaches the default model."""
    for each, _ in walk(model):
        is_ours = isinstance(each, BaseCostEstimator)
        if not (is_ours and each.fit.__module__.startswith("adacost.")):
            return False  # Any other fit expects the caller's own X.
        if isinstance(each, AdaCostClassifier):
            return each.estimator is None and hasattr(each, "predict_cost")
    return True  # A wrapper's default estimator is the booster.


def _splits_at_random(model: Estimator) -> bool:
    return all(
        isinstance(cv, Integral | str | None) or getattr(cv, "shuffle", False)
        for cv in _splitters(model)
    )


def _seeds(model: Estimator) -> dict[str, Any]:
    params = model.get_params()
    return {n: v for n, v in params.items() if n.split("__")[-1] == "random_state"}


def _draw_seed(model: Estimator, random_state: Any) -> int:
    stated = [random_state, *_seeds(clone(model)).values()]
    state = next((state for state in stated if state is not None), None)
    if isinstance(state, Integral):
        check_number("random_state", state, 0, 2**32 - 1, integer=True)
        return int(state)
    return int(check_random_state(state).randint(2**31 - 1))


def _missing_seeds(model: Estimator, random_state: Any, seed: int) -> dict[str, int]:
    if random_state is None:
        return {}
    names = {name for name, state in _seeds(model).items() if state is None}
    if isinstance(model, ThresholdTunedClassifier):  # There, None is a fixed seed.
        names.discard("random_state")
    return dict.fromkeys(names, seed)


@contextmanager
def _parameters(model: Estimator, **params: Any) -> Iterator[None]:
    """Set parameters for one fit, and then give the user's own back."""
    own = model.get_params()
    model.set_params(**params)
    yield
    model.set_params(**{name: own[name] for name in params})
