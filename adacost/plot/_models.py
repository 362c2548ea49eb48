"""What the displays read from a fitted model: its costs, cut-off and metrics."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import depends_on_x, regrets
from adacost._input.labels import agreed_pos_label, find_positive
from adacost._model.record import DecisionRecord, read_record
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Label
from adacost.metrics import CostScorer

DEFAULT_THRESHOLDS = {"predict_proba": 0.5, "decision_function": 0.0}

Metrics: TypeAlias = str | Sequence[str] | None

TITLES = {
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "fpr": "False-positive rate",
    "alert_rate": "Alert rate",
    "savings": "Savings",
    "cost": "Mean cost",
}


def fitted_record(estimator: Estimator) -> DecisionRecord:
    """Return the record of the model inside any searches and pipelines."""
    check_is_fitted(estimator)
    return read_record(estimator)


def costs_to_show(
    record: DecisionRecord, X: Data, cost_matrix: CostSpec, sample_cost: Data
) -> tuple[CostSpec, Data]:
    """Return the given costs, or else the model's own, and the X to read them from."""
    if (
        cost_matrix is not None
        or sample_cost is not None
        or record.rule.cost_spec is None
    ):
        return cost_matrix, X
    return record.rule.cost_spec, None if X is None else record.received(X)


def own_cost_ratio(record: DecisionRecord, pos_label: Label) -> float | None:
    """Return a model's mean cost of a miss over that of a false alarm, or else None."""
    has_costs = record.rule.cost_spec is not None or record.rule.needs_sample_cost
    if not (has_costs and is_classifier(record.model)) or record.is_foreign:
        return None
    false_alarm, miss = _mistakes(record, pos_label)
    return miss / false_alarm if min(false_alarm, miss) > 0 else None


def _mistakes(record: DecisionRecord, pos_label: Label) -> tuple[float, float]:
    """Return what a false alarm and a miss cost beyond the right answer."""
    assert record.rule.mean_costs is not None
    extra, positive = (
        regrets(record.rule.mean_costs),
        find_positive(pos_label, record.classes),
    )
    return float(extra[1 - positive, positive]), float(extra[positive, 1 - positive])


def own_threshold(
    record: DecisionRecord, pos_label: Label, method: str
) -> float | None:
    """Return the cut-off that a model should be deciding by; None if it has none."""
    if not record.is_least_cost or not is_classifier(record.model):
        return DEFAULT_THRESHOLDS[method]
    if record.rule.needs_sample_cost or depends_on_x(record.rule.cost_spec):
        return None
    if method == "decision_function":  # It has the costs in it.
        return DEFAULT_THRESHOLDS[method]
    false_alarm, miss = _mistakes(record, pos_label)
    return false_alarm / (false_alarm + miss)


def read_metrics(metrics: Metrics, curve: Mapping[str, Array]) -> list[str]:
    """Return the columns to draw."""
    known = [
        name
        for name in (*TITLES, "objective")
        if name in curve and not np.isnan(curve[name]).all()
    ]
    if metrics is None:
        money = [name for name in known if name in ("savings", "cost")]
        return money[:1] or [n for n in known if n in ("f1", "precision", "recall")]
    names: list[Any] = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
    if not names or not all(isinstance(name, str) and name in known for name in names):
        raise ValueError(
            f"metrics must name some of {known}; got {metrics!r}. 'cost' needs "
            f"cost_matrix or sample_cost, and 'savings' also needs the cheapest "
            f"constant prediction to cost more than nothing."
        )
    if "cost" in names and len(names) > 1:
        raise ValueError(
            f"'cost' is in money and cannot share an axis with rates; got "
            f"metrics={metrics!r}. Use 'savings', or draw it on another ax."
        )
    return names


def tuners_method(
    record: DecisionRecord, pos_label: Label, response_method: str
) -> str:
    """Return what scores the tuner's rows; its cut-off fits no other scores."""
    tuner, stated = record.model, record.rule.pos_label
    agreed_pos_label(
        record.classes, {"the tuner's": stated, "the one given": pos_label}
    )
    if response_method not in ("auto", tuner.response_method_):
        raise ValueError(
            f"This tuner's cut-off is on its estimator's {tuner.response_method_}; got "
            f"response_method={response_method!r}. Leave it as 'auto'."
        )
    return str(tuner.response_method_)


def objective_name(tuner: Estimator) -> str:
    scoring = tuner.scoring
    if isinstance(scoring, CostScorer):
        return scoring.metric
    if scoring == "auto":
        return "neg_cost" if "cost" in tuner.curve_ else "f1"
    return (
        scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "Score")
    )


def tuners_metrics(tuner: Estimator, limits: Mapping[str, float]) -> list[str]:
    """List what the tuner maximised, and then what it was limited by."""
    objective = objective_name(tuner)
    if objective in ("neg_cost", "savings"):
        shown = read_metrics(None, tuner.curve_)
    else:
        is_column = isinstance(tuner.scoring, str) and objective in TITLES
        shown = [objective if is_column else "objective"]
    if shown == ["cost"]:
        return shown
    shown += map(limited_metric, limits)
    if shown == ["f1"]:
        shown += ["precision", "recall"]
    return list(dict.fromkeys(shown))


def limited_metric(limit: str) -> str:
    """Return the metric that a limit is on: ``"precision"`` for ``"min_precision"``."""
    return limit.partition("_")[2]
