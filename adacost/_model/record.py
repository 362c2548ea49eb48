"""How a fitted model decides. The outer layers read this and nothing private."""

import inspect
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from adacost._decision.least_cost import LeastCostRule
from adacost._decision.limits import Limit, Usage, read_times_for, read_usages
from adacost._decision.pricing import PricedLimit
from adacost._decision.sweep import ScoredRows
from adacost._decision.sweep_inputs import pos_label_of
from adacost._features.times import Clock
from adacost._model.booster import Booster
from adacost._model.margins import ScoreCalibration
from adacost._utils.classifiers import stated_costs
from adacost._utils.nesting import answering_layers, transform
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Label


class CutOff(NamedTuple):
    """A tuner's threshold, with the rows and the limits that it was tuned on."""

    threshold: float
    held_out: ScoredRows
    limits: dict[str, float]


class DecisionRecord(NamedTuple):
    """What one model decides by. It is derived from the fitted state, and not saved.

    A model from another library has only the fields up to ``pos_label``.
    """

    model: Estimator
    classes: Array
    actions: Array
    cost_spec: CostSpec = None
    pos_label: Label = None  # only if the costs or the tuning name one
    mean_costs: Floats | None = None  # [class, action], over the training rows
    needs_sample_cost: bool = False
    largest_shares: Mapping[Label, float] = MappingProxyType({})  # by limited action
    rule: LeastCostRule | None = None  # None for a cut-off, and for a textbook vote
    cut_off: CutOff | None = None
    booster: Booster | None = None
    score_calibration: ScoreCalibration | None = None
    time: Any = None  # the time column's name or position
    clock: Clock | None = None  # of that column in fit
    n_rows: int | None = None  # in fit; unknown before format 3
    steps: tuple[Estimator, ...] = ()  # the transformers in front of the model

    @property
    def is_foreign(self) -> bool:
        """Tell whether the model is from another library."""
        return self.mean_costs is None

    @property
    def limits(self) -> dict[str, PricedLimit]:
        """A policy's own limits, by name."""
        return (self.rule.limits if self.rule else None) or {}

    @property
    def feasible_shares(self) -> dict[Label, float]:
        """About the largest share of the rows that all limits leave each action."""
        shares = dict(self.largest_shares)
        for priced in self.limits.values():
            for action, share in zip(
                self.actions.tolist(), priced.largest_shares.tolist(), strict=True
            ):
                shares[action] = min(shares.get(action, 1), share)
        return shares

    @property
    def stated_limits(self) -> dict[str, Limit]:
        """The same limits, as the user gave them."""
        return {name: priced.limit for name, priced in self.limits.items()}

    def usages(self, received: Data, n_rows: int) -> dict[str, Usage]:
        """Return what these rows would take from a policy's own limits."""
        limits = self.stated_limits
        times = read_times_for(limits, received, self.time, self.clock)
        return read_usages(limits, self.actions, received, n_rows, times)

    def received(self, X: Data) -> Data:
        """Return X as it arrives at the model."""
        return None if X is None else transform(self.steps, X)

    def costs(self, received: Data, n_rows: int, sample_cost: Data = None) -> Floats:
        """Return the model's own costs: one matrix, or one for each row."""
        assert self.mean_costs is not None
        prices = self.cost_spec, self.mean_costs, self.needs_sample_cost
        rule = LeastCostRule(self.classes, self.actions, *prices)
        return rule.costs(received, n_rows, sample_cost)

    def predict(self, outer: Estimator, X: Data, sample_cost: Data) -> Array:
        """Call ``outer``, or hand ``sample_cost`` to a model that decides by it."""
        if sample_cost is None or not _decides_by_sample_cost(self.model):
            return outer.predict(X)
        return self.model.predict(self.received(X), sample_cost=sample_cost)

    def lacks_costs(self, cost_matrix: CostSpec, sample_cost: Data) -> bool:
        """Tell whether a model fitted with ``sample_cost`` has none to be priced by."""
        return self.needs_sample_cost and cost_matrix is None and sample_cost is None


def read_records(model: Estimator) -> Iterator[DecisionRecord]:
    """Yield the records of this package's wrappers, then of the model that scores."""
    for inner, steps in answering_layers(model):
        if hasattr(inner, "_decision_record"):
            check_is_fitted(inner)
            yield inner._decision_record()._replace(
                time=inner._time_,
                clock=inner._clock_,
                n_rows=inner._n_rows_,
                steps=steps,
            )
        else:
            classes = np.asarray(getattr(inner, "classes_", []))
            costs = stated_costs(inner)
            fields = inner, classes, classes, costs, pos_label_of(costs)
            yield DecisionRecord(*fields, steps=steps)
        if not hasattr(inner, "response_method_"):
            return


def read_record(model: Estimator) -> DecisionRecord:
    """Return the record of the model that decides, inside any pipeline or search."""
    return next(read_records(model))


def _decides_by_sample_cost(model: Estimator) -> bool:
    if getattr(model, "cost_matrix", None) is not None:
        return False
    if get_config()["enable_metadata_routing"]:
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
