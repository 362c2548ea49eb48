"""The parameters of the built-in tree, and what "auto" stands for.

The automatic values were chosen on the tuning benchmark.
"""

import math
from numbers import Integral
from typing import Any, NamedTuple

from adacost._boosting.linear import MAX_LINEAR_CLASSES
from adacost._tree.records import MAX_BINS, MAX_DEPTH
from adacost._utils.validation import check_choice, check_number

# Past this many distinct rows, use fewer folds and smaller samples: more gains little.
LARGE_DATA = 50_000
# The time column gets this many bins of equal weight, and later rows fall in the last.
# With finer bins, all predictions would rest on the last few days of training.
N_TIME_BINS = 12

# Every default that a release has had. Beside a user's own estimator these count as
# not set, so that a saved model can be refitted after a default has changed.
_RELEASED_DEFAULTS: dict[str, list[Any]] = {
    "max_depth": ["auto"],
    "max_features": [0.7],
    "max_bins": [255],
    "smoothing": [20.0, "auto"],
    "subsample": ["auto"],
}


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
    is_calibrated: bool,
    is_real: bool,
    n_classes: int,
    n_distinct_rows: int,
    has_time: bool,
) -> Recipe:
    """Return the settings for the built-in tree."""
    if not is_calibrated:
        return Recipe(max_depth=1, subsample=1, most_rows=math.inf)
    is_binary = n_classes == 2
    depth, smoothing, rate_factor = (6, 30.0, 1) if is_binary else (8, 5.0, 2)
    if not is_real:
        return Recipe(depth)
    top_rate = 0.15 * rate_factor
    if n_distinct_rows > LARGE_DATA:
        # A log's positives come in bursts, so its fits stop early and need small steps.
        rates = (0.05, 0.001) if has_time and is_binary else (top_rate, 0.0)
        recipe = Recipe(depth, smoothing, learning_rates=(*rates, top_rate))
        return recipe._replace(most_rows=8000, random_depth=depth, patience=20)
    return Recipe(
        depth,
        smoothing,
        random_depth=9 if is_binary else 14,
        learning_rates=(0.04 * rate_factor, 0.0006 * rate_factor, top_rate),
        has_linear_model=n_classes <= MAX_LINEAR_CLASSES,
    )


def count_folds(n_rows: int) -> int:
    """Return what ``cv="auto"`` stands for."""
    return 3 if n_rows > LARGE_DATA else 5


class TreeOptions(NamedTuple):
    """The parameters of the built-in tree, as the user gave them."""

    max_depth: Any
    max_features: Any
    max_bins: Any
    smoothing: Any
    subsample: Any

    def check(self) -> None:
        """Refuse values that mean nothing, or that are past the engine's limits."""
        depth, features, max_bins, smoothing, subsample = self
        if isinstance(depth, str | None):
            check_choice("max_depth, if not a number,", depth, ("auto", None))
        else:
            check_number("max_depth", depth, 1, MAX_DEPTH, integer=True)
        if isinstance(features, str | None):
            check_choice("max_features", features, ("sqrt", "log2", None))
        elif isinstance(features, Integral):
            check_number("max_features", features, 1, integer=True)
        else:
            check_number("A share as max_features", features, 0, 1, above_low=True)
        check_number("max_bins", max_bins, 2, MAX_BINS, integer=True)
        if smoothing != "auto":
            check_number("smoothing", smoothing, 0, above_low=True)
        if subsample != "auto":
            check_number("subsample, if not 'auto',", subsample, 0, 1, above_low=True)

    def check_unset(self) -> None:
        """Refuse options that would be ignored, as there is an ``estimator``."""
        for name, value in self._asdict().items():
            if value not in _RELEASED_DEFAULTS[name]:
                raise ValueError(
                    f"{name} is an option of the built-in tree; got {name}={value!r} "
                    f"beside an estimator. Set it on the estimator, or leave "
                    f"estimator=None."
                )

    def override(self, recipe: Recipe) -> Recipe:
        """Put the options that are not ``"auto"`` into a recipe."""
        if self.max_depth != "auto":
            depth = int(self.max_depth or MAX_DEPTH)
            recipe = recipe._replace(max_depth=depth, random_depth=None)
        if self.smoothing != "auto":
            recipe = recipe._replace(smoothing=float(self.smoothing))
        if self.subsample != "auto":
            recipe = recipe._replace(subsample=self.subsample, most_rows=math.inf)
        return recipe

    def count_features(self, n_features: int, n_columns: int) -> int:
        """Return how many features each tree draws."""
        match self.max_features:
            case None:
                return n_features
            case "sqrt":
                count = math.sqrt(n_features)
            case "log2":
                count = math.log2(n_features)
            case Integral() if int(self.max_features) > n_columns:
                raise ValueError(
                    f"max_features must be at most the {n_columns} features of X; got "
                    f"{self.max_features}. Use None for all of them."
                )
            case Integral():
                count = min(int(self.max_features), n_features)
            case share:
                count = share * n_features
        return max(math.ceil(count - 1e-9), 1)
