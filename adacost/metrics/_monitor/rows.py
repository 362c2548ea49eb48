"""What the monitor reads from a model: its usual actions, its limits and its gaps."""

from typing import Any, NamedTuple

import numpy as np

from adacost._features.encoder import Encoder
from adacost._input.table import Table
from adacost._model.record import DecisionRecord, read_records
from adacost._model.wrapped import readable_by
from adacost._utils.typing import Array, Data, Floats, Indices


class RateLimit(NamedTuple):
    """A bound on the share of some rows that are of some kind."""

    name: str  # of the parameter that sets it
    figure: str  # the report's column that it bounds
    bound: float
    n_known: float  # the rows that it was met on; infinite where that is not recorded
    counted: Array  # masks of the new rows: the rate's denominator, and its numerator
    hits: Array
    is_judged: Array | bool = True  # False where the masks rest on an assumed label


class WatchedColumn(NamedTuple):
    """A column as the model reads it, with its shares of gaps in training."""

    name: Any
    gaps: tuple[Array, Array]  # masks of the missing values, and of the unseen ones
    usual: tuple[float, float]


def usual_actions(record: DecisionRecord, reference: Data) -> Floats | None:
    """Count each action among rows that are like the training rows."""
    if reference is None:
        if not record.cut_off:
            return None
        threshold, known, _ = record.cut_off
        share = np.average(known.scores > threshold, weights=known.weights)
        shares = np.where(record.classes == record.rule.pos_label, share, 1 - share)
        return shares * len(known.scores)
    if record.is_least_cost and record.rule.needs_sample_cost:
        raise ValueError(
            "This model decides by sample_cost, which the reference rows lack. Leave "
            "reference as None, or fit with costs that are read from X."
        )
    decided = record.model.predict(
        readable_by(record.model, record.received(reference))
    )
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
            for a, share in record.rule.capacity.items()
        ]
    threshold, known, limits = record.cut_off
    flagged = taken == actions.index(record.rule.pos_label)
    rates: dict[str, Any] = {"max_alert_rate": (len(known.scores), everyone, flagged)}
    if true is not None:
        # Labels arrive by class, so the rows that wait count as rightly decided.
        is_known = true >= 0
        positive = np.where(
            is_known, true == actions.index(record.rule.pos_label), flagged
        )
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


def watch_columns(
    record: DecisionRecord, received: Table
) -> list[WatchedColumn] | None:
    """Read the columns in use; None if the model has no record of their gaps."""
    *_, core = read_records(record.model)
    encoder = core.booster.encoder if core.booster else None
    if not isinstance(encoder, Encoder) or encoder.expected_gaps is None:
        return None
    if (table := core.received(received).checked(core.model)).is_sparse:
        return None
    used = sorted(set(range(encoder.n_columns)) - encoder.unused)
    watched = []
    for position, column in table.columns_at(used).items():
        codec, usual = (
            encoder.codec(position),
            encoder.expected_gaps.of_column(position),
        )
        watched.append(
            WatchedColumn(column.name, codec.find_gaps(codec.read(column)), usual)
        )
    return watched
