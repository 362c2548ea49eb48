"""What the monitor reads from a model: its decisions, beliefs, costs and limits.

The estimators import the metrics, so this module cannot import them in turn. It tells
them apart by their attributes.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from adacost._decision.costs import BinaryCosts, costs_by_prediction, resolve_costs
from adacost._features.codecs import Unused
from adacost._features.gaps import gap_shares
from adacost._features.tables import check_table, read_columns
from adacost._fit.calibration import Calibrator
from adacost._model.margins import EPSILON, calibrate, to_probabilities
from adacost._utils.classifiers import class_scores, stated_costs, unwrap
from adacost._utils.nesting import take_apart, transform
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices, Label
from adacost._utils.validation import count_rows
from adacost.metrics._cost_scorer import predict_with_costs


class Limit(NamedTuple):
    """A bound on the share of some rows that are of some kind."""

    name: str  # of the parameter that sets it
    figure: str  # the report's column that it bounds
    bound: float
    n_known: float  # the rows that it was met on; infinite where that is not recorded
    counted: Array  # masks of the new rows: the rate's denominator, and its numerator
    hits: Array
    action: Label = None  # the one whose share of all rows it bounds, if any


class Decisions(NamedTuple):
    """A model's view of new rows."""

    classes: Array
    actions: Array
    taken: Indices
    proba: Floats | None  # None where the model has no true probabilities
    costs: Floats  # [row, true class, action]


class WatchedColumn(NamedTuple):
    """A column as the model reads it, with its shares of gaps in training."""

    name: Any
    codec: Any
    values: Array
    usual: tuple[float, float]  # missing, and unseen

    def gaps(self, rows: Indices) -> tuple[float, float]:
        """Return the shares of missing and of unseen values in some rows."""
        return gap_shares(self.codec, self.values[rows])


def find_decider(model: Estimator) -> Estimator:
    """Return the estimator of this package that takes a model's decisions."""
    decider = take_apart(model).models[0]
    if not (hasattr(decider, "_rule") or is_tuner(decider)):
        raise ValueError(
            f"monitor needs a model that knows its costs or limits, as this package's "
            f"estimators do; got a {type(decider).__name__}. Wrap it in "
            f"MinimumCostClassifier(FrozenEstimator(model), cost_matrix=...), and fit "
            f"that on held-out rows."
        )
    return decider


def is_tuner(decider: Estimator) -> bool:
    """Tell whether a model decides by a tuned cut-off."""
    return hasattr(decider, "_tuning_")


def places_of(values: Array, known: Array) -> Indices:
    """Return the position in ``known`` of each value, all of which are in it."""
    order = np.argsort(known)
    return order[np.searchsorted(known[order], values)]


def read_decisions(model: Estimator, X: Data, sample_cost: Data) -> Decisions:
    """Run a model on new rows."""
    decider, transformers = unwrap(model)
    X = transform(transformers, X)
    classes = decider.classes_
    actions = getattr(decider, "actions_", classes)
    taken = places_of(predict_with_costs(decider, X, sample_cost), actions)
    proba: Floats | None
    if is_tuner(decider):
        proba, costs = _tuner_proba(decider, X), _tuner_costs(decider, X, sample_cost)
    else:
        proba = decider.predict_proba(X) if hasattr(decider, "predict_cost") else None
        costs = decider._rule().costs(X, len(taken), sample_cost)
    costs = np.broadcast_to(costs, (len(taken), len(classes), len(actions)))
    return Decisions(classes, actions, taken, proba, costs)


def _tuner_proba(tuner: Estimator, X: Data) -> Floats:
    """Return true probabilities; a tuner's scores need only rank the rows."""
    model, classes, method = tuner.estimator_, tuner.classes_, tuner.response_method_
    if hasattr(unwrap(model)[0], "predict_cost"):
        return class_scores(model, X, "predict_proba", classes)
    positive, known = classes.tolist().index(tuner.pos_label_), tuner._tuning_.rows
    old, new = known.scores, class_scores(model, X, method, classes)[:, positive]
    if method == "predict_proba":
        # A random forest can score 0 or 1, whose logit is infinite. Clip those to half
        # the distance of the nearest other score.
        steps = np.minimum(old, 1 - old)
        least = max(steps[steps > 0].min(initial=0.5) / 2, EPSILON)
        old, new = (logit(scores.clip(least, 1 - least)) for scores in (old, new))
    calibrator = Calibrator(known.is_positive.astype(np.intp), known.weights, 2)
    margins = calibrate(new[None], calibrator.fit(old[None]).calibration)
    return to_probabilities(margins if positive else -margins)


def _tuner_costs(tuner: Estimator, X: Data, sample_cost: Data) -> Floats:
    if tuner._used_sample_cost_ and sample_cost is None:
        raise ValueError(
            "This model was fitted with sample_cost, so pricing its decisions needs "
            "the sample_cost of these rows too; got None."
        )
    spec, known = stated_costs(tuner), tuner._tuning_.rows
    if isinstance(spec, BinaryCosts):
        spec = replace(spec, pos_label=tuner.pos_label_)
    is_second = known.is_positive == (tuner.classes_[1] == tuner.pos_label_)
    return resolve_costs(
        spec,
        tuner.classes_,
        n_rows=count_rows(X),
        X=X,
        sample_cost=sample_cost,
        class_weights=np.bincount(is_second, known.weights, 2),
    )


def held_out_actions(tuner: Estimator) -> Floats:
    """Count the held-out rows that a tuner's cut-off gave to each class."""
    known = tuner._tuning_.rows
    share = np.average(known.scores > tuner.best_threshold_, weights=known.weights)
    shares = np.where(tuner.classes_ == tuner.pos_label_, share, 1 - share)
    return shares * len(known.scores)


def read_limits(
    decider: Estimator, decisions: Decisions, true: Indices | None
) -> list[Limit]:
    """List the limits of a tuner or a policy that these rows can test."""
    actions, everyone = decisions.actions.tolist(), np.ones(len(decisions.taken), bool)

    def takes(action: Label) -> Array:
        return decisions.taken == actions.index(action)

    if not is_tuner(decider):
        return [
            Limit("capacity", f"share_{a}", share, np.inf, everyone, takes(a), a)
            for a, share in (getattr(decider, "capacity", None) or {}).items()
        ]
    known, flagged = decider._tuning_.rows, takes(decider.pos_label_)
    rates: dict[str, tuple[Any, ...]] = {
        "max_alert_rate": (len(known.scores), everyone, flagged, decider.pos_label_)
    }
    if true is not None:
        positive = true == actions.index(decider.pos_label_)
        n_flagged = int(np.count_nonzero(known.scores > decider.best_threshold_))
        rates["min_precision"] = n_flagged, flagged, positive & flagged
        rates["min_recall"] = known.is_positive.sum(), positive, positive & flagged
        rates["max_fpr"] = (~known.is_positive).sum(), ~positive, ~positive & flagged
    return [
        Limit(name, name.partition("_")[2], bound, *rates[name])
        for name, bound in decider._tuning_.constraints.limits.items()
        if name in rates
    ]


def find_baseline(decisions: Decisions, true: Indices, limits: list[Limit]) -> int:
    """Return the cheapest action of those that the limits would allow on every row."""
    totals = costs_by_prediction(decisions.costs, true).sum(axis=0)
    limited = [limit.action for limit in limits if limit.bound < 1]
    is_limited = [action in limited for action in decisions.actions.tolist()]
    return int(np.lexsort([totals, is_limited])[0])


def watch_columns(model: Estimator, X: Data) -> list[WatchedColumn] | None:
    """Read the columns in use; None if the model has no record of their gaps."""
    (*_, core), transformers = take_apart(model)
    encoder = getattr(getattr(core, "_booster_", None), "encoder", None)
    if encoder is None or getattr(encoder, "expected_gaps", None) is None:
        return None
    if sparse.issparse(table := check_table(core, transform(transformers, X))):
        return None
    usual = encoder.expected_gaps.of_column
    return [
        WatchedColumn(column.name, codec, codec.read(column), usual(position))
        for position, column in enumerate(read_columns(table, encoder.unused))
        if not isinstance(codec := encoder.codec(position), Unused)
    ]
