"""What the monitor reads from a model: its decisions, beliefs, costs and limits."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from adacost._decision.actions import find_action
from adacost._decision.sweep import ScoredRows
from adacost._features.codecs import Unused
from adacost._features.encoder import Encoder
from adacost._features.gaps import find_gaps
from adacost._features.tables import check_table, read_columns
from adacost._fit.calibration import Calibrator
from adacost._model.margins import EPSILON, calibrate, to_probabilities
from adacost._model.record import DecisionRecord, read_record, read_records
from adacost._utils.classifiers import class_scores
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost._utils.validation import check_labels
from adacost.metrics._labels import find_places


class RateLimit(NamedTuple):
    """A bound on the share of some rows that are of some kind."""

    name: str  # of the parameter that sets it
    figure: str  # the report's column that it bounds
    bound: float
    n_known: float  # the rows that it was met on; infinite where that is not recorded
    counted: Array  # masks of the new rows: the rate's denominator, and its numerator
    hits: Array
    is_judged: Array | bool = True  # False where the masks rest on an assumed label


class Decisions(NamedTuple):
    """A model's view of new rows."""

    classes: Array
    actions: Array
    taken: Indices
    proba: Floats | None  # None where the model has no true probabilities
    costs: Floats  # [row, true class, action]
    true: Indices  # -1 where the label is not known
    unit: float  # the weight of a row that stands for itself alone
    class_weights: Floats  # in that unit, the usual weight of a row of each class


class WatchedColumn(NamedTuple):
    """A column as the model reads it, with its shares of gaps in training."""

    name: Any
    gaps: tuple[Array, Array]  # masks of the missing values, and of the unseen ones
    usual: tuple[float, float]


def read_decisions(
    model: Estimator,
    X: Data,
    sample_cost: Data,
    true: Indices,
    weights: Floats,
    decided: Data,
) -> Decisions:
    """Run a model on new rows; its decisions count unless others are given."""
    record = read_record(model)
    X, decider, actions = record.received(X), record.model, record.actions
    source = "predict" if decided is None else "actions"
    if decided is None:
        decided = record._replace(steps=()).predict(decider, X, sample_cost)
    elif len(decided := check_labels(decided, source)) != len(true):
        raise ValueError(
            f"actions must hold one action for each of the {len(true):,} rows; got "
            f"{len(decided):,}."
        )
    taken = find_places(decided, actions, source, find_action)
    proba = decider.predict_proba(X) if record.rule else None
    if record.cut_off:
        proba = _tuner_proba(record, record.cut_off.held_out, X)
    costs = record.costs(X, len(taken), sample_cost)
    costs = np.broadcast_to(costs, (len(taken), len(record.classes), len(actions)))
    unit = min(float(weights[weights > 0].min()), 1)
    sums, squares = (
        np.bincount(true + 1, (weights / unit) ** k, costs.shape[1] + 1) for k in (1, 2)
    )
    usual = np.full(len(sums), squares.sum() / sums.sum())
    np.divide(squares, sums, out=usual, where=sums > 0)
    return Decisions(
        record.classes, actions, taken, proba, costs, true, unit, usual[1:]
    )


def _tuner_proba(record: DecisionRecord, known: ScoredRows, X: Data) -> Floats:
    """Return true probabilities; a tuner's scores need only rank the rows."""
    model, classes = record.model.estimator_, record.classes
    if read_record(model).rule:
        return class_scores(model, X, "predict_proba", classes)
    positive = classes.tolist().index(record.pos_label)
    method = record.model.response_method_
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


def usual_actions(model: Estimator, reference: Data) -> Floats | None:
    """Count each action among rows that are like the training rows."""
    record = read_record(model)
    if reference is None:
        if not record.cut_off:
            return None
        threshold, known, _ = record.cut_off
        share = np.average(known.scores > threshold, weights=known.weights)
        shares = np.where(record.classes == record.pos_label, share, 1 - share)
        return shares * len(known.scores)
    if record.rule and record.needs_sample_cost:
        raise ValueError(
            "This model decides by sample_cost, which the reference rows lack. Leave "
            "reference as None, or fit with costs that are read from X."
        )
    decided = model.predict(reference)
    return np.array([np.count_nonzero(decided == each) for each in record.actions])


def read_limits(
    record: DecisionRecord, taken: Indices, true: Indices | None
) -> list[RateLimit]:
    """List the limits of a tuner or a policy that these rows can test."""
    actions, everyone = record.actions.tolist(), np.ones(len(taken), bool)
    if not record.cut_off:
        return [
            RateLimit(
                "capacity",
                f"share_{a}",
                share,
                np.inf,
                everyone,
                taken == actions.index(a),
            )
            for a, share in record.largest_shares.items()
        ]
    threshold, known, limits = record.cut_off
    flagged = taken == actions.index(record.pos_label)
    rates: dict[str, Any] = {"max_alert_rate": (len(known.scores), everyone, flagged)}
    if true is not None:
        # Labels arrive by class, so the rows that wait count as rightly decided.
        is_known = true >= 0
        positive = np.where(is_known, true == actions.index(record.pos_label), flagged)
        n_flagged = int(np.count_nonzero(known.scores > threshold))
        for name, size, counted in [
            ("min_precision", n_flagged, flagged),
            ("min_recall", known.is_positive.sum(), positive),
            ("max_fpr", (~known.is_positive).sum(), ~positive),
        ]:
            hits = flagged & (~positive if name == "max_fpr" else positive)
            rates[name] = size, counted, hits, is_known
    return [
        RateLimit(name, name.partition("_")[2], bound, *rates[name])
        for name, bound in limits.items()
        if name in rates
    ]


def watch_columns(model: Estimator, X: Data) -> list[WatchedColumn] | None:
    """Read the columns in use; None if the model has no record of their gaps."""
    *_, core = read_records(model)
    encoder = core.booster.encoder if core.booster else None
    if not isinstance(encoder, Encoder) or encoder.expected_gaps is None:
        return None
    if sparse.issparse(table := check_table(core.model, core.received(X))):
        return None
    usual = encoder.expected_gaps.of_column
    return [
        WatchedColumn(
            column.name, find_gaps(codec, codec.read(column)), usual(position)
        )
        for position, column in enumerate(read_columns(table, encoder.unused))
        if not isinstance(codec := encoder.codec(position), Unused)
    ]
