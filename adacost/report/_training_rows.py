"""Refusing to judge a model on the rows that it was fitted on."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import logit
from sklearn.base import clone
from sklearn.preprocessing import TargetEncoder

from adacost._evaluation.decisions import Decisions
from adacost._input.columns import find_distinct
from adacost._input.fingerprint import are_alike, share_seen
from adacost._input.table import Table, as_table
from adacost._model.margins import EPSILON
from adacost._model.record import DecisionRecord, read_record, read_records
from adacost._model.wrapped import readable_by, transform
from adacost._utils import warn
from adacost._utils.typing import Array, Estimator, Floats

# From this share of training rows on, a report is refused. Fewer get a warning.
_MOST_SEEN = 0.05
# A column leaks the labels if it has this correlation with the model's residuals, and
# that is a few standard errors from 0. The bar is higher for an encoded input than for
# the model's own log-odds, as a ridge penalty may leave some of an input unused.
_OF_LOG_ODDS, _OF_ENCODING, _LEAST_ERRORS = 0.2, 0.3, 4
# With fewer levels, or more rows in each, a target encoding leaks no row's label.
_FEWEST_LEVELS, _MOST_ROWS_PER_LEVEL = 10, 20
_REFUSAL = (
    "A report must judge rows that the model was not fitted on. {}, so every figure "
    "would be too hopeful. Pass held-out rows, or judge all rows out of fold with "
    "model_report(model, X, y, cv=5). For a log with a time, report on a backtest."
)
_TOO_GOOD = (
    _REFUSAL.format("These are as many, and are predicted far better than it expects")
    + " If these rows are new, leave one out, so that their number differs."
)
_SAME_SIZE = (
    "There are as many rows here as in training. If they are the same rows, every "
    "figure is too hopeful: judge the model on rows that it has not seen."
)
_ENCODED = (
    "Behind its TargetEncoder, the model cannot tell whether some of these rows were "
    "training rows. If they were, every figure is too hopeful. With cv, none is."
)


def shares_seen(model: Estimator, X: Table) -> list[float]:
    """Return the share of X that each nested model was fitted on; NaN if unknown."""
    records = (record for record in read_records(model) if not record.is_foreign)
    return [
        share_seen(own.model, own.received(X), any(map(_encodes_target, own.steps)))
        for own in records
    ]


def check_shares(shares: list[float]) -> list[str]:
    """Refuse rows of which many match the training rows, and note a few."""
    share = np.nan_to_num(shares).max()
    found = f"About {max(share, 0.01):.0%} of these rows match its training rows"
    if share >= _MOST_SEEN:
        raise ValueError(_REFUSAL.format(found))
    return [f"The figures flatter the model. {found}."] * bool(share)


def check_new_rows(model: Estimator, X: Table, decisions: Decisions) -> list[str]:
    """Check the hashes and, where those may miss the training rows, the labels.

    They miss rows whose columns are all target-encoded, and a table that was rounded or
    altered since the fit, which still has its size.
    """
    notes = check_shares(shares := shares_seen(model, X))
    record, is_unknown = read_record(model), np.isnan(shares[0])
    is_same_size = record.n_rows == len(X)
    for step, rows in _encoders(record, X):
        if is_same_size and _was_fitted_on(step, rows, decisions):
            check_shares([1])
        may_leak = is_unknown and _has_small_levels(as_table(rows), record.n_rows or 0)
        encodings = _shares_in(transform((step,), rows)) if may_leak else []
        if _foretell(encodings, decisions, _OF_ENCODING):
            raise ValueError(_REFUSAL.format("Its TargetEncoder holds these labels"))
        notes += [_ENCODED] * bool(is_unknown)
    log_odds = () if (p := decisions.proba) is None else logit(p.clip(1e-9, 1 - 1e-9)).T
    is_too_good = is_same_size and _foretell(log_odds, decisions, _OF_LOG_ODDS)
    if is_too_good and _is_calibrated(model):
        raise ValueError(_TOO_GOOD)
    is_unsure = is_too_good or record.steps or is_unknown
    if is_same_size and is_unsure and _ENCODED not in notes:
        notes.append(_SAME_SIZE)
    return notes


def _is_calibrated(model: Estimator) -> bool:
    """Tell whether held-out rows set the probabilities. Others may be too cautious."""
    return read_record(model).cut_off is not None or any(
        record.is_least_cost and getattr(record.model, "calibration", None)
        for record in read_records(model)
    )


def _encodes_target(step: Estimator) -> bool:
    parts = step.get_params().values() if hasattr(step, "get_params") else ()
    return any(isinstance(part, TargetEncoder) for part in (step, *parts))


def _encoders(record: DecisionRecord, X: Table) -> Iterator[tuple[Estimator, Array]]:
    """Yield each step that holds a target encoder, with the rows as it gets them."""
    for place, step in enumerate(record.steps):
        if _encodes_target(step):
            yield step, readable_by(step, transform(record.steps[:place], X))


def _was_fitted_on(encoder: Estimator, rows: Array, decisions: Decisions) -> bool:
    """Tell whether a fit on exactly these rows gives the same encodings."""
    if (decisions.true < 0).any():
        return False
    with warn.ignored(Warning):
        twin = clone(encoder)
        in_fit = twin.fit_transform(rows, decisions.rule.classes[decisions.true])
    later = twin.transform(rows)
    # An encoder that is frozen or gets no column is alike on any rows.
    return are_alike(later, encoder.transform(rows)) and not are_alike(later, in_fit)


def _has_small_levels(table: Table, n_fitted: int) -> bool:
    """Tell whether a column has so few rows per level that encoding leaks labels."""
    fewest = min(n_fitted / _MOST_ROWS_PER_LEVEL, len(table) / 2)
    return any(len(find_distinct(each).values) > fewest for each in table.columns())


def _shares_in(table: Table) -> list[Floats]:
    """List the columns that may be class shares by level."""
    columns = [] if table.is_sparse else [each.values for each in table.columns()]
    floats = (each for each in columns if each.dtype.kind == "f")
    shares = (x for x in floats if 0 <= x.min() <= x.max() <= 1)
    return [x for x in shares if len(np.unique(x)) >= _FEWEST_LEVELS]


def _foretell(
    columns: Iterable[Floats], decisions: Decisions, correlation: float
) -> bool:
    """Tell whether a column rises with a class far beyond the model's probabilities.

    This is the score test of adding the column to the model. Held-out rows gave those
    probabilities, so on new rows the model's own inputs and outputs add little.
    """
    is_known, classes = decisions.true >= 0, np.arange(len(decisions.rule.classes))
    if decisions.proba is None or not is_known.any():
        return False
    proba = decisions.proba[is_known] + EPSILON
    hits = decisions.true[is_known, None] == classes
    for _ in range(30):  # New rows may have other class shares, so match those first.
        proba *= (hits.sum(axis=0) + EPSILON) / proba.sum(axis=0)
        proba /= proba.sum(axis=1, keepdims=True)
    residuals = hits - proba
    # The model's variance, or the observed one where the model is overconfident.
    variances = np.maximum(proba * (1 - proba), residuals**2)
    least = max(_LEAST_ERRORS, correlation * np.sqrt(len(proba)))
    centred = (x[is_known] - x[is_known].mean() for x in columns)
    return any(
        (x @ residuals > least * np.sqrt(x**2 @ variances)).any() for x in centred
    )
