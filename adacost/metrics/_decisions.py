"""Reading the arguments that all metrics of decisions share."""

from collections.abc import Mapping

import numpy as np

from adacost._decision.costs import (
    ActionCosts,
    BinaryCosts,
    find_action,
    is_labelled_frame,
    labels_of,
    pos_label_of,
    resolve_costs,
    stated_actions,
)
from adacost._decision.rule import Rule
from adacost._evaluation.decisions import Decisions
from adacost._input.labels import (
    MAX_CLASSES,
    check_labels,
    find_label,
    find_places,
    read_known_labels,
)
from adacost._input.rows import warn_if_misaligned
from adacost._utils import warn
from adacost._utils.typing import Array, CostSpec, Data, Indices, Label
from adacost._utils.validation import check_weights, describe_labels


def read_decisions(
    y_true: Data,
    decisions: dict[str, Data],
    cost_matrix: CostSpec,
    X: Data,
    sample_cost: Data,
    labels: Data,
    sample_weight: Data,
    baseline: Data = None,
    **other_inputs: Data,
) -> tuple[Decisions, dict[str, Indices]]:
    """Return the first rule's decisions, and the positions of each rule's actions.

    A ``baseline`` is among those rules. ``other_inputs`` are checked for their order.
    """
    if np.isscalar(baseline):
        baseline = [baseline] * len(check_labels(y_true, "y_true"))
    if baseline is not None:
        decisions = decisions | {"baseline": baseline}
    warn_if_misaligned(
        y_true=y_true, **decisions, X=X, sample_weight=sample_weight, **other_inputs
    )
    y_true = check_labels(y_true, "y_true")
    decisions = {name: check_labels(taken, name) for name, taken in decisions.items()}
    n_rows = len(y_true)
    for name, decided in decisions.items():
        if n_rows != len(decided) or n_rows == 0:
            raise ValueError(
                f"y_true and {name} must have the same length, of at least 1; got "
                f"{n_rows} and {len(decided)}."
            )
    weights = check_weights(sample_weight, n_rows)
    stated = cost_matrix if sample_cost is None else sample_cost
    classes, actions, true, taken = _encode(y_true, decisions, labels, stated)
    costs = resolve_costs(
        cost_matrix,
        classes,
        n_rows=n_rows,
        X=X,
        sample_cost=sample_cost,
        class_weights=np.bincount(true, weights, minlength=len(classes)),
        allow_actions=True,
    )
    rule = Rule(classes, actions, cost_matrix, pos_label=pos_label_of(cost_matrix))
    first = next(iter(taken.values()))
    return Decisions(rule, first, costs, true=true, weights=weights), taken


def read_true(y: Data, classes: Array, n_rows: int) -> Indices:
    """Return each row's position among a model's classes, or -1 if it has no label."""
    true = np.full(n_rows, -1)
    if y is not None:
        is_known, labels = read_known_labels(y, n_rows)
        true[is_known] = find_places(labels, classes, "y")
    return true


def _encode(
    y_true: Array, decisions: dict[str, Array], labels: Data, costs: CostSpec
) -> tuple[Array, Array, Indices, dict[str, Indices]]:
    """Return the classes, the actions, and the positions of labels and decisions."""
    actions = stated_actions(costs)
    predictions = decisions if actions is None else {}
    for name, y_pred in predictions.items():
        if isinstance(y_true[0], str) != isinstance(y_pred[0], str):
            raise ValueError(
                f"y_true and {name} must use the same labels; got "
                f"{describe_labels(np.unique(y_true))} and "
                f"{describe_labels(np.unique(y_pred))}. Convert one to the other's "
                f"type, or price actions with ActionCosts."
            )
    seen = np.unique(np.concatenate([y_true, *predictions.values()]))
    if len(seen) > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES:,} classes are supported; y_true and y_pred have "
            f"{len(seen):,}. Check that both hold class labels."
        )
    if labels is None:
        classes = _infer_classes(seen, costs)
        if costs is None:
            _warn_if_unrelated(y_true, predictions)
    else:
        classes = check_labels(labels, "labels")
        if len(np.unique(classes)) < len(classes):
            raise ValueError(
                f"labels must name each class once; got {describe_labels(classes)}."
            )
    actions, find = (classes, find_label) if actions is None else (actions, find_action)
    taken = {name: find_places(y, actions, name, find) for name, y in decisions.items()}
    return classes, actions, find_places(y_true, classes, "y_true"), taken


def _warn_if_unrelated(y_true: Array, predictions: dict[str, Array]) -> None:
    """Warn of predictions that look like actions, which would all count as mistakes."""
    true = np.unique(y_true)
    for name, y_pred in predictions.items():
        if len(true) > 1 and not np.isin(predicted := np.unique(y_pred), true).any():
            warn.of_costs(
                f"y_true and {name} have no label in common, {describe_labels(true)} "
                f"and {describe_labels(predicted)}, so every row counts as a mistake. "
                f"Price actions with ActionCosts, or pass all classes as labels=[...]."
            )


def _infer_classes(seen: Array, costs: CostSpec) -> Array:
    if is_labelled_frame(costs):
        return np.unique(check_labels(costs.index, "The index of cost_matrix"))
    if isinstance(costs, ActionCosts | Mapping):
        return _with_named_labels(seen, labels_of(costs))
    if len(seen) > 1:
        return seen
    label = seen.tolist()[0]
    if isinstance(costs, BinaryCosts) and costs.pos_label is not None:
        if isinstance(label, str) != isinstance(costs.pos_label, str):
            find_label(costs.pos_label, seen, "pos_label")
        other = "other" if label == costs.pos_label else costs.pos_label
        return np.array([label, other], dtype=object)
    if label in (0, 1, -1):
        return np.array([0 if label == 1 else label, 1], dtype=seen.dtype)
    if costs is None or isinstance(costs, str):  # The order of classes is irrelevant.
        return np.array([label, "other"], dtype=object)
    raise ValueError(
        f"y_true and y_pred hold only the label {label!r}, which does not say where it "
        f"stands in the cost matrix. Pass all classes as labels=[...]."
    )


def _with_named_labels(seen: Array, named: list[Label]) -> Array:
    present = seen.tolist()
    if len(present) == 1:
        return np.unique(check_labels([*present, *named], "cost_matrix"))
    # Among two labels or more, an unknown one is likelier a typo than an absent class.
    if unknown := [label for label in named if label not in present]:
        raise ValueError(
            f"cost_matrix names the label {unknown[0]!r}, but the rows hold "
            f"only {describe_labels(seen)}. Check its spelling and type; if these rows "
            f"lack that class, pass all classes as labels=[...]."
        )
    return seen


def price_predictions(
    y: Data,
    y_pred: Array,
    costs: CostSpec,
    X: Data,
    sample_cost: Data,
    classes: Data,
    weights: Data,
) -> Decisions:
    """Price a model's predictions; the rows and the model may each lack a class."""
    y, labels = check_labels(y, "y_true"), None
    if classes is not None:
        if isinstance(costs, ActionCosts):
            # A label that is left out costs 0, so a misspelt one would go unnoticed.
            for label in set(y.tolist()).difference(labels_of(costs)):
                find_label(label, np.asarray(classes), "y_true")
        labels = np.union1d(classes, y)
    return read_decisions(
        y, {"y_pred": y_pred}, costs, X, sample_cost, labels, weights
    )[0]
