"""Which metrics to draw against the cut-off, and what to call them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from adacost._decision.sweep_inputs import agreed_pos_label
from adacost._model.record import DecisionRecord
from adacost._utils.typing import Array, Estimator, Label
from adacost.metrics import CostScorer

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
    tuner, stated = record.model, record.pos_label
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
