"""Working out which classes a cost metric is about, when a batch shows only some."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from adacost._decision.costs import BinaryCosts, check_pair, is_labelled_frame
from adacost._utils.typing import Array, CostSpec, Data, Indices
from adacost._utils.validation import (
    MAX_CLASSES,
    check_labels,
    describe_labels,
    find_label,
)


def encode_pair(
    y_true: Array, y_pred: Array, labels: Data, costs: CostSpec
) -> tuple[Array, Indices, Indices]:
    """Return the classes, and the place among them of each true and predicted label."""
    if isinstance(y_true[0], str) != isinstance(y_pred[0], str):
        raise ValueError(
            f"y_true and y_pred must use the same labels; got "
            f"{describe_labels(np.unique(y_true))} and "
            f"{describe_labels(np.unique(y_pred))}. Convert one to the other's type."
        )
    seen = np.union1d(y_true, y_pred)
    if len(seen) > MAX_CLASSES:
        raise ValueError(
            f"At most {MAX_CLASSES:,} classes are supported; y_true and y_pred have "
            f"{len(seen):,}. Check that both hold class labels."
        )
    if labels is None:
        classes = _infer_classes(seen, costs)
    else:
        classes = check_labels(labels, "labels")
        if len(np.unique(classes)) < len(classes):
            raise ValueError(
                f"labels must name each class once; got {describe_labels(classes)}."
            )
    source = "y_true or y_pred"
    places = np.array([find_label(label, classes, source) for label in seen.tolist()])
    true, predicted = (places[np.searchsorted(seen, y)] for y in (y_true, y_pred))
    return classes, true, predicted


def _infer_classes(seen: Array, costs: CostSpec) -> Array:
    if is_labelled_frame(costs):
        return np.unique(check_labels(costs.index, "The index of cost_matrix"))
    if isinstance(costs, Mapping):
        return _classes_of_dict(seen, costs)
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
    if _is_blind_to_order(costs):
        return np.array([label, "other"], dtype=object)
    raise ValueError(
        f"y_true and y_pred hold only the label {label!r}, which does not say where it "
        f"stands in the cost matrix. Pass all classes as labels=[...]."
    )


def _classes_of_dict(seen: Array, costs: Mapping[Any, Any]) -> Array:
    named = [part for key in costs for part in check_pair(key, "cost_matrix")]
    present = seen.tolist()
    if len(present) == 1:
        return np.unique(check_labels([*present, *named], "cost_matrix"))
    # Among two labels or more, an unknown one is likelier a typo than an absent class.
    if unknown := [label for label in named if label not in present]:
        raise ValueError(
            f"cost_matrix names the label {unknown[0]!r}, but y_true and y_pred hold "
            f"only {describe_labels(seen)}. Check its spelling and type; if these rows "
            f"lack that class, pass all classes as labels=[...]."
        )
    return seen


def _is_blind_to_order(costs: Any) -> bool:
    return costs is None or isinstance(costs, str)
