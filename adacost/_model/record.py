"""How a fitted model decides. The outer layers read this and nothing private."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import pos_label_of
from adacost._decision.limits import Usage, read_usages
from adacost._decision.rule import Rule
from adacost._decision.sweep import ScoredRows
from adacost._input.table import Table
from adacost._input.times import Clock
from adacost._model.booster import Booster
from adacost._model.margins import ScoreCalibration
from adacost._model.wrapped import (
    answering_layers,
    is_routing,
    readable_by,
    stated_costs,
    transform,
)
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices


class CutOff(NamedTuple):
    """A tuner's threshold, with the rows and the limits that it was tuned on."""

    threshold: float
    held_out: ScoredRows
    limits: dict[str, float]


class Scored(NamedTuple):
    """What a model makes of some rows, before any costs."""

    scores: Floats  # [row, class]: probabilities, or a tuner's decision values
    taken: Indices | None = None  # from a cut-off or a vote; None is by least cost


class DecisionRecord(NamedTuple):
    """What one model decides by. It is derived from the fitted state, and not saved."""

    model: Estimator
    rule: Rule
    is_least_cost: bool = False  # False for a cut-off, a vote or another library
    score: Callable[[Table], Scored] | None = None  # None for another library
    cut_off: CutOff | None = None
    booster: Booster | None = None
    score_calibration: ScoreCalibration | None = None
    time: Any = None  # the time column's name or position
    clock: Clock | None = None  # of that column in fit
    n_rows: int | None = None  # in fit; unknown before format 3
    input_means: Floats | None = None  # of a wrapped linear model, in fit
    steps: tuple[Estimator, ...] = ()  # the transformers in front of the model

    @property
    def classes(self) -> Array:
        return self.rule.classes

    @property
    def actions(self) -> Array:
        return self.rule.actions

    @property
    def is_foreign(self) -> bool:
        """Tell whether the model is from another library."""
        return self.score is None

    def usages(self, received: Table) -> dict[str, Usage]:
        """Return what these rows would take from a policy's own limits."""
        limits, X = self.rule.stated_limits, received
        return read_usages(limits, self.actions, X, len(X), self.time, self.clock)

    def received(self, X: Data) -> Table:
        """Return X as it arrives at the model."""
        return transform(self.steps, X)

    def predict(self, outer: Estimator, X: Data, sample_cost: Data) -> Array:
        """Call ``outer``, or hand ``sample_cost`` to a model that decides by it."""
        if sample_cost is None or not _decides_by_sample_cost(self.model):
            return outer.predict(readable_by(outer, X))
        X = readable_by(self.model, self.received(X))
        return self.model.predict(X, sample_cost=sample_cost)


def read_records(model: Estimator) -> Iterator[DecisionRecord]:
    """Yield the records of this package's wrappers, then of the model that scores."""
    for inner, steps in answering_layers(model):
        if hasattr(inner, "_decision_record"):
            check_is_fitted(inner)
            yield inner._decision_record()._replace(
                time=inner._time_,
                clock=inner._clock_,
                n_rows=inner._n_rows_,
                input_means=getattr(inner, "_input_means_", None),
                steps=steps,
            )
        else:
            classes = np.asarray(getattr(inner, "classes_", []))
            costs = stated_costs(inner)
            rule = Rule(classes, classes, costs, pos_label=pos_label_of(costs))
            yield DecisionRecord(inner, rule, steps=steps)
        if not hasattr(inner, "response_method_"):
            return


def read_record(model: Estimator) -> DecisionRecord:
    """Return the record of the model that decides, inside any pipeline or search."""
    return next(read_records(model))


def _decides_by_sample_cost(model: Estimator) -> bool:
    if getattr(model, "cost_matrix", None) is not None:
        return False
    if is_routing():
        return bool(get_routing_for_object(model).consumes("predict", ["sample_cost"]))
    return "sample_cost" in inspect.signature(model.predict).parameters


def read_own_record(model: Estimator, caller: str) -> DecisionRecord:
    """Do as :func:`read_record`, and refuse a model from another library."""
    check_is_fitted(model)
    if (record := read_record(model)).is_foreign:
        raise ValueError(
            f"{caller} needs a model that knows its costs or limits, as this package's "
            f"estimators do; got a {type(record.model).__name__}. Wrap it in "
            f"MinimumCostClassifier(FrozenEstimator(model), cost_matrix=...), and fit "
            f"that on held-out rows."
        )
    return record
