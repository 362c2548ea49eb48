"""What ``"auto"`` stands for. The figures were chosen on the tuning benchmark."""

import math
from typing import NamedTuple

from adacost._boosting.linear import MAX_LINEAR_CLASSES

# Past this many distinct rows, use fewer folds and smaller samples: more gains little.
LARGE_DATA = 50_000
# The trees see the time column as this many stretches of equal weight, and later rows
# count as the last. Finer ones would let the last few days stand for all the future.
N_ERAS = 12


class Recipe(NamedTuple):
    """The automatic settings for one kind of task."""

    max_depth: int
    smoothing: float = 20.0
    subsample: float = 0.35  # the share of the rows that a tree sees, and
    most_rows: float = 15_000  # their number at most
    # Every second tree has this depth, and random cuts. They smooth the model.
    random_depth: int | None = None
    # The first learning rate, its growth per round, and its cap.
    # Small first steps serve noisy tasks, which stop early; large ones, the others.
    learning_rates: tuple[float, float, float] = (0.1, 0.0, 0.1)
    patience: int = 40  # rounds without a better held-out loss
    has_linear_model: bool = False


def choose_recipe(
    is_calibrated: bool, is_real: bool, n_classes: int, n_distinct_rows: int
) -> Recipe:
    """Return the settings for the built-in tree."""
    if not is_calibrated:
        return Recipe(max_depth=1, subsample=1, most_rows=math.inf)
    if not is_real:
        return Recipe(max_depth=6 if n_classes == 2 else 8)
    is_binary = n_classes == 2
    smoothing, pace = (30, 1) if is_binary else (5, 2)
    if n_distinct_rows > LARGE_DATA:
        depth = 6 if is_binary else 8
        rates = (0.15 * pace, 0.0, 0.15 * pace)
        return Recipe(
            depth,
            smoothing,
            most_rows=8000,
            random_depth=depth,
            learning_rates=rates,
            patience=20,
        )
    return Recipe(
        max_depth=6 if is_binary else 8,
        smoothing=smoothing,
        random_depth=9 if is_binary else 14,
        learning_rates=(0.04 * pace, 0.0006 * pace, 0.15 * pace),
        has_linear_model=n_classes <= MAX_LINEAR_CLASSES,
    )


def count_folds(n_rows: int) -> int:
    """Return what ``cv="auto"`` stands for."""
    return 3 if n_rows > LARGE_DATA else 5
