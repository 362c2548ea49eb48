"""Warning of rows unlike those of fit: with more *gaps*, or from a later time.

Gaps are missing values and unseen levels.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from adacost._features.codecs import Categories, Codec, Dates, Rates
from adacost._features.levels import MISSING, UNSEEN
from adacost._input.columns import Column
from adacost._saving.records import saved_as
from adacost._utils import warn
from adacost._utils.typing import Array, Floats

FEWEST_ROWS_TO_WARN = 5
# A share is far above the expected one if its odds are this many times as high,
_ODDS_RATIO = 10
# it is this much higher,
_LEAST_RISE = 0.1
# and chance alone would give it less often than this.
_RISK = 1e-6


@saved_as("gaps")
class Gaps(NamedTuple):
    """For each column, a share of missing values and a share of unseen levels."""

    missing: Floats
    unseen: Floats

    def of_column(self, position: int) -> tuple[float, float]:
        """Return one column's two shares."""
        return self.missing.item(position), self.unseen.item(position)


def find_gaps(codec: Codec, values: Array) -> tuple[Array, Array]:
    """Mark the missing values and the unseen ones in what a codec read."""
    if not isinstance(codec, Categories | Rates):
        return values != values, np.zeros(len(values), bool)
    return values == MISSING, values == UNSEEN


def expected_share(share: Any, n_rows: int) -> Any:
    """Keep a training share off 0 and 1, which no number of rows can prove."""
    return (share * n_rows + 0.5) / (n_rows + 1)


def warn_of_gaps(
    column: Column, codec: Codec, values: Array, expected: tuple[float, float]
) -> None:
    """Warn of a column that a changed or broken feed has probably filled."""
    missing, unseen = (np.count_nonzero(g) / len(g) for g in find_gaps(codec, values))
    if _is_far_above(missing, expected[0], len(values)):
        warn.of_drift(
            f"{column.title} is missing in {missing:.0%} of these rows, against "
            f"{expected[0]:.0%} in fit. The model reads meaning into a missing value, "
            f"so its decisions may shift. Check the source of this column."
        )
    if _is_far_above(unseen, expected[1], len(values)):
        counts = Counter(column.values[values == UNSEEN].tolist())
        shown = ", ".join(f"{value!r:.40}" for value, _ in counts.most_common(3))
        warn.of_drift(
            f"{column.title} has levels unseen in fit, such as {shown}, in "
            f"{unseen:.0%} of these rows; about {expected[1]:.0%} were expected. Check "
            f"their spelling and case, or fit again on newer rows."
        )


def warn_of_later_rows(column: Column, codec: Codec, seconds: Array) -> bool:
    """Warn if most dates lie after all those that were validated on, and tell if so."""
    if not isinstance(codec, Dates) or codec.latest is None:
        return False
    if np.count_nonzero(seconds > codec.latest) <= np.count_nonzero(
        seconds <= codec.latest
    ):
        return False
    warn.of_time(
        f"{column.title} puts these rows after all training rows, but the model was "
        f"validated on shuffled ones, which says little about the future. If it tells "
        f"when each row happened, fit with time={column.name!r}."
    )
    return True


def _is_far_above(share: float, expected: float, n_rows: int) -> bool:
    if share < expected + _LEAST_RISE:
        return False
    if share * (1 - expected) < _ODDS_RATIO * expected * (1 - share):
        return False
    return bool(bdtrc(round(share * n_rows) - 1, n_rows, expected) < _RISK)
