"""The ids whose labels a History has summed, and the columns that restate them.

The model learns from neither. An id's own class rate outlasts its spell of risk, where
History's sums follow it. A shop's name beside its id would teach the same stale rate.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.special import entr

from adacost._input.columns import Column, find_distinct
from adacost._utils.typing import Floats, Indices

_SINCE_EVENT = re.compile(r"(.+)_(hours|time)_since_event")
# The names of History's features end in a half-life, or speak of the latest event.
_FEATURE_END = re.compile(r"_\d[\w.]*$|_since_|_last(_label_positive)?$")
# This share of the rows must repeat a value and its id. Where values are often new,
# their words say what History cannot yet know.
_SHARE_REPEATED = 0.95
# A column that is much finer than an id, as a flight is than its airline, is not it.
_SHARE_OF_ENTROPY = 0.75
# In standard deviations of chi-squared.
_LEAST_Z = 3.0


def history_ids(names: Collection[Any]) -> set[str]:
    """Pick out the ids whose labels a History has summed, by its features' names."""
    known = set(names)
    return {name for name in known if f"{name}_last_label_positive" in known}


def history_features(names: Collection[Any]) -> set[Any]:
    """Pick out the features that a History added to a table, by their names."""
    named = [name for name in names if isinstance(name, str)]
    found = filter(None, map(_SINCE_EVENT.fullmatch, named))
    starts = ("overall_positive_rate_", *(f"{each[1]}_" for each in found))
    return {n for n in named if n.startswith(starts) and _FEATURE_END.search(n)}


def restates(values: Indices, id_: Column, y: Indices, weights: Floats) -> bool:
    """Tell whether the values recur, name the id, and say no more of the classes."""
    rows = np.flatnonzero(weights)
    _, first, values = np.unique(values[rows], return_index=True, return_inverse=True)
    ids, least = find_distinct(id_).places[rows], _SHARE_REPEATED * len(rows)
    owners = ids[first]
    if np.count_nonzero(owners[values] == ids) - len(first) < least:
        return False
    if _entropy(ids) <= _SHARE_OF_ENTROPY * _entropy(values):
        return False
    return _z_within_ids(values, owners, y[rows]) < _LEAST_Z


def _entropy(codes: Indices) -> float:
    return float(entr(np.bincount(codes) / len(codes)).sum())


def _z_within_ids(values: Indices, owners: Indices, y: Indices) -> float:
    """Test by chi-squared whether the values of one id differ in their classes."""
    observed = np.zeros((len(owners), y.max() + 1))
    np.add.at(observed, (values, y), 1)
    by_id = np.zeros((owners.max() + 1, y.max() + 1))
    np.add.at(by_id, owners, observed)
    id_sizes = by_id[owners].sum(axis=1, keepdims=True)
    rates, parts = by_id[owners] / id_sizes, observed.sum(axis=1)[:, None] / id_sizes
    is_free = (rates > 0) & (rates < 1) & (parts < 1)
    expected = (rates * parts * id_sizes)[is_free]
    by_chance = ((1 - rates) * (1 - parts))[is_free]
    excess = (observed[is_free] - expected) ** 2 / expected - by_chance
    # A small expected count raises a term's variance, from 2.
    return float(excess.sum() / np.sqrt((2 + 1 / expected).sum() or 1))
