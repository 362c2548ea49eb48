"""Recognising a model's training rows, without keeping them.

A model keeps 32-bit hashes of a sample of its rows. A hash holds no value and no label,
and is the same in every container.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from scipy import sparse
from scipy.special import bdtrc, gammaln, xlogy

from adacost._input.columns import find_distinct
from adacost._input.dates import parse_seconds
from adacost._input.rows import sample_rows
from adacost._input.table import Table, as_table
from adacost._saving.records import saved_as
from adacost._utils.typing import Array, Data, Estimator, Floats

_MOST_ROWS_KEPT, _MOST_ROWS_CHECKED = 5000, 200_000
# New rows are taken for training rows with at most this probability.
_RISK = 1e-5
_LARGEST = float(np.finfo(np.float32).max)


@saved_as("fingerprint")
class Fingerprint(NamedTuple):
    """The distinct hashes of some training rows, and how many rows have each."""

    hashes: Array
    counts: Array
    sampled_share: float
    skipped: Sequence[int] = ()  # the columns that are left out of the hashes
    # A second one, without the columns that a target encoder may have made.
    partial: "Fingerprint | None" = None


def remember_rows(
    model: Estimator, table: Table, weights: Floats | None = None
) -> None:
    """Give a fitted model the fingerprint of its training rows."""
    weights = np.ones(len(table)) if weights is None else weights
    rows = sample_rows(weights, _MOST_ROWS_KEPT)
    sample = table.take(rows)
    if len(table) > 20 * len(rows):  # Its columns would be parsed in full otherwise.
        sample = as_table(sample.native)
    # In a table of distinct rows with their frequencies, the weights count the repeats.
    are_counts = weights[rows].min() == 1 and not (weights[rows] % 1).any()
    share = len(rows) / int(np.count_nonzero(weights))
    cells = _read_cells(model, sample)

    def without(skipped: Sequence[int]) -> Fingerprint:
        hashes, places = np.unique(_hash_cells(cells, skipped), return_inverse=True)
        counts = np.bincount(places, weights[rows] if are_counts else None)
        counts = counts.astype(np.min_scalar_type(int(counts.max())))
        return Fingerprint(hashes, counts, share, skipped)

    columns = () if sample.is_sparse else cells
    encoded = [place for place, own in enumerate(columns) if _may_be_encoded(own)]
    model._fingerprint_ = without([])._replace(
        partial=without(encoded) if encoded else None
    )


def _may_be_encoded(values: Array) -> bool:
    """Tell whether a column holds shares that repeat, as a target encoding does."""
    is_shares = values.dtype.kind == "f" and 0 <= values.min() <= values.max() <= 1
    return is_shares and 2 < len(np.unique(values)) < 0.9 * len(values)


def share_seen(model: Estimator, table: Table, is_encoded: bool = False) -> float:
    """Estimate the share of these rows that a model was fitted on; NaN if unknown.

    New rows repeat common values too, so a match alone proves nothing. Take the values
    that occur exactly twice in the two tables together. If the rows are new, chance
    decides in which table each of the two lies, so the number of pairs with one row in
    each table is binomial. Training rows give far more such pairs.

    A target encoder gives the training rows other values in ``fit`` than later. So if
    the table ``is_encoded`` by one, only its other columns are compared.
    """
    if (known := getattr(model, "_fingerprint_", None)) is None:
        return np.nan
    if_none_found = np.nan if is_encoded else 0.0
    if is_encoded and known.partial:
        known = known.partial
        if len(known.hashes) > known.counts.sum() / 2:  # They tell the rows apart.
            if_none_found = 0.0
    rows = sample_rows(np.ones(len(table)), _MOST_ROWS_CHECKED)
    hashes = _hash_cells(_read_cells(model, table.take(rows)), known.skipped)
    hashes, counts = np.unique(hashes, return_counts=True)
    pooled = np.union1d(known.hashes, hashes)
    old, new = np.zeros((2, len(pooled)))
    old[pooled.searchsorted(known.hashes)] = known.counts
    new[pooled.searchsorted(hashes)] = counts
    # A table of few distinct rows has no pairs, but new rows rarely give the very same
    # counts. A balanced design does, and is let through.
    if (old == new).all() and np.ptp(old) > 1 and _chance_of_counts(old) < _RISK:
        return 1.0
    new /= np.gcd.reduce(counts)  # Count a table that is repeated whole only once.
    is_pair, share_new = old + new == 2, new.sum() / (new.sum() + old.sum())
    n_split = np.count_nonzero(is_pair & (old == 1))
    chance = 2 * share_new * (1 - share_new)
    if not n_split or bdtrc(n_split - 1, is_pair.sum(), chance) > _RISK:
        return if_none_found
    by_chance = (is_pair.sum() - n_split) * chance / (1 - chance)
    if_all_seen = new.sum() * known.sampled_share * np.sum(old == 1) / old.sum()
    return float(min((n_split - by_chance) / if_all_seen, 1))


def _chance_of_counts(counts: Floats) -> float:
    """Return the multinomial probability of some counts, under their own shares."""
    terms = xlogy(counts, counts / counts.sum()) - gammaln(counts + 1)
    return float(np.exp(gammaln(counts.sum() + 1) + terms.sum()))


def are_alike(first: Data, second: Data) -> bool:
    """Tell whether two tables of one shape agree in most rows, up to rounding."""
    one, other = (_hash_cells(_read_cells(None, as_table(X))) for X in (first, second))
    return bool(np.mean(one == other) > 0.9)


def _hash_cells(cells: Data, skipped: Sequence[int] = ()) -> Array:
    """Sum each row's cells, each times a random odd number for its column."""
    if sparse.issparse(cells):
        cells = sparse.csr_array(cells, copy=True)
        cells.data = _bits(cells.data)
        sums = cells @ _multipliers(cells.shape[1])
    else:
        multipliers = _multipliers(len(cells))
        multipliers[list(skipped)] = 0
        sums = sum(_bits(own) * m for own, m in zip(cells, multipliers, strict=True))
    return (sums >> np.uint64(32)).astype(np.uint32)


def _read_cells(model: Estimator, table: Table) -> Data:
    """Return a sparse matrix, or else a list of numeric columns in the fit's order."""
    if table.is_sparse:
        return table.native
    if table.names is None and np.ndim(table._array) != 2:  # Texts or images.
        table = Table(np.reshape(np.asarray(table._array), (len(table), -1)))
    names = table.names or range(table.n_columns)
    places = {name: place for place, name in enumerate(names)}
    fitted = list(getattr(model, "feature_names_in_", []))
    columns = []
    for place in [places[n] for n in fitted if n in places] or places.values():
        try:
            columns.append(_as_numbers(table, place))
        except (TypeError, ValueError):  # Nested values, or dicts that lack keys.
            columns.append(np.zeros(len(table)))
    return columns or [np.zeros(len(table))]


def _multipliers(n_columns: int) -> Array:
    # NumPy never changes the stream of RandomState, so saved hashes stay valid.
    drawn = np.random.RandomState(0).randint(2**64, size=n_columns, dtype=np.uint64)
    return drawn | np.uint64(1)


def _bits(numbers: Array) -> Array:
    """Round to about five digits, which text files and float32 arithmetic keep."""
    # fmin gives NaN one value. Adding zero turns -0.0 into a sparse matrix's 0.0.
    finite = np.fmin(numbers.astype(np.float64), _LARGEST).clip(min=-_LARGEST)
    bits = (finite.astype(np.float32) + np.float32(0)).view(np.uint32)
    return ((bits + 64) >> 7).astype(np.uint64)


def _as_numbers(table: Table, place: int) -> Array:
    column = table.columns_at([place])[place]
    values, kind = column.values, column.values.dtype.kind
    if kind in "fiub":
        return values
    if kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    distinct, places = find_distinct(column.declared(True))
    return np.array([_as_number(value) for value in distinct], np.float64)[places]


def _as_number(value: Any) -> float | None:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    if text[0] in "+-.0123456789":
        if (seconds := parse_seconds(text)) is not None:
            return seconds
        with suppress(ValueError):
            return float(text)
    return crc32(text.encode(errors="replace"))
