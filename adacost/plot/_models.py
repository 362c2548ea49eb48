"""What the displays read from a fitted model."""

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from adacost._decision.costs import depends_on_x, regrets
from adacost._model.record import DecisionRecord, read_record
from adacost._utils.typing import CostSpec, Data, Estimator, Label
from adacost._utils.validation import find_positive

DEFAULT_THRESHOLDS = {"predict_proba": 0.5, "decision_function": 0.0}


def fitted_record(estimator: Estimator) -> DecisionRecord:
    """Return the record of the model inside any searches and pipelines."""
    check_is_fitted(estimator)
    return read_record(estimator)


def costs_to_show(
    record: DecisionRecord, X: Data, cost_matrix: CostSpec, sample_cost: Data
) -> tuple[CostSpec, Data]:
    """Return the given costs, or else the model's own, and the X to read them from."""
    if cost_matrix is not None or sample_cost is not None or record.cost_spec is None:
        return cost_matrix, X
    return record.cost_spec, record.received(X)


def own_cost_ratio(record: DecisionRecord, pos_label: Label) -> float | None:
    """Return a model's mean cost of a miss over that of a false alarm, or else None."""
    has_costs = record.cost_spec is not None or record.needs_sample_cost
    if not (has_costs and is_classifier(record.model)) or record.is_foreign:
        return None
    false_alarm, miss = _mistakes(record, pos_label)
    return miss / false_alarm if min(false_alarm, miss) > 0 else None


def _mistakes(record: DecisionRecord, pos_label: Label) -> tuple[float, float]:
    """Return what a false alarm and a miss cost beyond the right answer."""
    assert record.mean_costs is not None
    extra, positive = (
        regrets(record.mean_costs),
        find_positive(pos_label, record.classes),
    )
    return float(extra[1 - positive, positive]), float(extra[positive, 1 - positive])


def own_threshold(
    record: DecisionRecord, pos_label: Label, method: str
) -> float | None:
    """Return the cut-off that a model should be deciding by; None if it has none."""
    if record.rule is None or not is_classifier(record.model):
        return DEFAULT_THRESHOLDS[method]
    if record.needs_sample_cost or depends_on_x(record.cost_spec):
        return None
    if method == "decision_function":  # It has the costs in it.
        return DEFAULT_THRESHOLDS[method]
    false_alarm, miss = _mistakes(record, pos_label)
    return false_alarm / (false_alarm + miss)
