"""The warning for pandas inputs whose rows are out of step."""

import numpy as np
import pandas as pd
import pytest

from adacost._input.rows import warn_if_misaligned

INDEXES = [
    pd.RangeIndex(4),
    pd.Index([7, 7, 3, 5]),
    pd.Index(["a", 1, None, 2.5]),
    pd.date_range("2020-01-01", periods=4),
    pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
]


@pytest.mark.parametrize("index", INDEXES)
def test_only_the_same_index_in_another_order_warns(index):
    X = pd.DataFrame({"a": range(4)}, index=index)
    y = X["a"]
    with pytest.warns(UserWarning, match=r"X and y have the same index.*y\.loc\[X"):
        warn_if_misaligned(weights=np.ones(4), X=X, groups=None, y=y.iloc[::-1])
    warn_if_misaligned(X=X, y=y.copy())
    warn_if_misaligned(X=X, y=y.iloc[:0:-1])
    warn_if_misaligned(X=X, y=y.set_axis([13, 12, 11, 10]))
    warn_if_misaligned(X=X, y=y.to_numpy()[::-1])
