"""A small model that tells which rows are worth keeping."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adacost._decision.costs import costs_by_prediction, resolve_costs
from adacost._decision.least_cost import above_cheapest
from adacost._estimators.adacost import AdaCostClassifier
from adacost._utils import warn
from adacost._utils.classifiers import class_scores
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Indices
from adacost.dask._census import Census, Rows
from adacost.exceptions import DriftWarning

PILOT_ROWS = 30_000
# A row's interest is at least this, so that no weight is far above its class's mean,
FLOOR = 0.6
# and at most this, so that most rows can be passed over without being scored.
CEILING = 8.0
# A class with fewer rows than this gives them all to the pilot's fit.
_ENOUGH_TO_HOLD_OUT = 30


@dataclass(frozen=True)
class Pilot:
    """Rates each row's interest, which is about 1 on average in each class."""

    model: Estimator  # None finds all rows alike
    cost_spec: CostSpec
    time: Any
    classes: Array
    totals: Floats
    mean_stakes: Floats  # by class

    def interest(self, X: Data, y: Indices) -> Floats:
        """Return a number from ``FLOOR`` to ``CEILING`` for each row."""
        if self.model is None or not len(y):
            return np.ones(len(y))
        relative = self.stakes(X, y) / self.mean_stakes[y]
        return np.minimum(FLOOR + (1 - FLOOR) * relative, CEILING)

    def costs(self, X: Data) -> Floats:
        """Return the costs of some rows."""
        options: Any = {"class_weights": self.totals, "allow_actions": True}
        return resolve_costs(
            self.cost_spec, self.classes, n_rows=X.shape[0], X=X, **options
        )

    def stakes(self, X: Data, y: Indices) -> Floats:
        """Return the surprise at each label, times the root of a mistake's cost."""
        # A partition of sorted data is unlike the pilot's rows, which is no fault.
        with warn.held_back(DriftWarning):
            proba = class_scores(self.model, X, "predict_proba", self.classes)
        costs = self.costs(X)
        regret = above_cheapest(costs_by_prediction(costs, y)).mean(axis=1)
        return (1 - proba[np.arange(len(y)), y]) * np.sqrt(regret)


def fit_pilot(
    census: Census,
    cost_spec: CostSpec,
    time: Any,
    options: dict[str, Any] | None,
    seed: int,
) -> tuple[Pilot, Rows]:
    """Return the pilot, and rows of each class that show how it rates new ones.

    ``options`` are parameters of the pilot's model; None fits no model.
    """
    rows, n_classes = census.rows, len(census.classes)
    pilot = Pilot(
        None, cost_spec, time, census.classes, census.totals, np.ones(n_classes)
    )
    counts = np.bincount(rows.y, minlength=n_classes)
    if options is None or np.count_nonzero(counts) < 2:
        return pilot, rows
    is_scarce = counts[rows.y] < _ENOUGH_TO_HOLD_OUT
    is_held_out = np.random.default_rng(seed).random(len(rows.y)) < 1 / 3
    train = rows.take(np.flatnonzero(is_scarce | ~is_held_out))
    test = rows.take(np.flatnonzero(is_scarce | is_held_out))
    model = AdaCostClassifier(
        n_estimators=15, learning_rate=0.4, max_depth=4, cv=2, random_state=seed
    )
    with warn.held_back():  # The final fit repeats those that matter.
        model.set_params(time=time, **options).fit(train.X, census.classes[train.y])
    pilot = replace(pilot, model=model)
    sums = np.bincount(test.y, test.weights * pilot.stakes(test.X, test.y), n_classes)
    weights = np.bincount(test.y, test.weights, n_classes)
    means = np.divide(sums, weights, out=np.ones(n_classes), where=sums > 0)
    return replace(pilot, mean_stakes=means), test
