import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, zero_one_loss

from adacost import BinaryCosts
from adacost.metrics import cost_loss, cost_report, savings_score

FIVE_TO_ONE = [[0, 1], [5, 0]]
ORDINAL = [[0, 1, 2], [10, 0, 1], [20, 10, 0]]


def random_case(n_classes, seed=0, n_rows=60):
    rng = np.random.default_rng(seed)
    y_true, y_pred = rng.integers(n_classes, size=(2, n_rows))
    costs = rng.uniform(-1, 9, size=(n_rows, n_classes, n_classes))
    return y_true, y_pred, costs, rng.integers(4, size=n_rows)


def test_worked_example_of_savings():
    X = pd.DataFrame({"fp": [4, 1, 2, 2], "fn": [1, 3, 3, 1]})
    arguments = [0, 1, 1, 0], [0, 1, 0, 0], BinaryCosts(fp="fp", fn="fn")
    assert cost_report(*arguments, X=X).total_cost == 3
    assert cost_loss(*arguments, X=X) == 0.75
    assert savings_score(*arguments, X=X) == 0.5


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_equal_to_a_loop_over_rows(n_classes):
    y_true, y_pred, costs, weights = random_case(n_classes)
    paid, constant = np.zeros((n_classes, n_classes)), np.zeros(n_classes)
    for matrix, true, predicted, weight in zip(
        costs, y_true, y_pred, weights, strict=True
    ):
        paid[true, predicted] += weight * matrix[true, predicted]
        constant += weight * matrix[true]

    options = {"sample_cost": costs, "sample_weight": weights}
    report = cost_report(y_true, y_pred, **options)
    assert_allclose(report.costs, paid)
    assert_allclose(
        report.counts, confusion_matrix(y_true, y_pred, sample_weight=weights)
    )
    assert report.baseline_label == constant.argmin()
    assert_allclose(cost_loss(y_true, y_pred, **options), paid.sum() / weights.sum())
    assert_allclose(
        savings_score(y_true, y_pred, **options), 1 - paid.sum() / constant.min()
    )


def test_default_and_balanced_costs_are_scikit_learns_error_rates():
    y_true, y_pred, _, weights = random_case(3)
    assert_allclose(
        cost_loss(y_true, y_pred, sample_weight=weights),
        zero_one_loss(y_true, y_pred, sample_weight=weights),
    )
    assert_allclose(
        cost_loss(y_true, y_pred, "balanced", sample_weight=weights) / 3,
        1 - balanced_accuracy_score(y_true, y_pred, sample_weight=weights),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"cost_matrix": [[0, 5], [1, 0]]},
        {"cost_matrix": FIVE_TO_ONE, "labels": ["ok", "fraud"]},
        {"cost_matrix": {("fraud", "ok"): 5}},
        {"cost_matrix": {("fraud", "ok"): 5}, "labels": ["ok", "fraud"]},
        {"cost_matrix": pd.DataFrame(FIVE_TO_ONE, ["ok", "fraud"], ["ok", "fraud"])},
        {"cost_matrix": BinaryCosts(fn=5, pos_label="fraud")},
        {
            "cost_matrix": BinaryCosts(fn=5, pos_label="fraud"),
            "labels": ["ok", "fraud"],
        },
        {"cost_matrix": lambda X: [[[0, 5], [1, 0]]] * len(X), "X": np.zeros((5, 1))},
        {"sample_cost": [[[0, 5], [1, 0]]] * 5},
    ],
)
def test_every_form_of_one_cost_agrees(options):
    y_true = ["fraud", "fraud", "ok", "ok", "ok"]
    y_pred = ["ok", "fraud", "fraud", "fraud", "ok"]
    assert cost_loss(y_true, y_pred, **options) == 7 / 5


@pytest.mark.parametrize(
    ("negative", "positive"),
    [(0, 1), (1, -1), (False, True), ("ok", "fraud"), (2.0, 1.0)],
)
@pytest.mark.parametrize(
    "container",
    [list, np.array, pd.Series, pl.Series, lambda y: pd.Series(y, dtype="category")],
)
def test_labels_and_containers_change_nothing(negative, positive, container):
    y_true = container([negative] * 8 + [positive] * 2)
    y_pred = container([negative] * 7 + [positive] * 3)
    costs = BinaryCosts(fn=5, pos_label=positive)
    assert savings_score(y_true, y_pred, costs) == 1 - 1 / 8


def test_a_rare_class_labelled_minus_one_warns_without_pos_label():
    y = [1] * 9 + [-1]
    with pytest.warns(UserWarning, match="pos_label=-1"):
        cost_loss(y, y, BinaryCosts(fn=5))


def test_savings_are_the_same_in_cents_and_in_dollars():
    y_true, y_pred, costs, _ = random_case(3)
    assert_allclose(
        savings_score(y_true, y_pred, sample_cost=100 * costs),
        savings_score(y_true, y_pred, sample_cost=costs),
    )


def test_amounts_of_zero_or_below_the_fee_are_priced():
    X = pd.DataFrame({"Amount": [0.0, 4.0, 50.0]})
    costs = BinaryCosts(fp=10, fn="Amount", tp=10, pos_label=1)
    assert cost_report([1, 1, 1], [0, 0, 1], costs, X=X).total_cost == 14


def test_inputs_are_left_alone():
    y_true, y_pred, costs, weights = case = random_case(2)
    for array in case:
        array.flags.writeable = False
    report = cost_report(y_true, y_pred, sample_cost=costs, sample_weight=weights)
    assert report.counts.sum() == weights.sum()


@pytest.mark.parametrize(
    ("label", "options", "expected"),
    [
        (0, {"cost_matrix": [[2, 1], [5, 3]]}, 2),
        (1, {"cost_matrix": [[2, 1], [5, 3]]}, 3),
        (-1, {"cost_matrix": [[2, 1], [5, 3]]}, 2),
        (True, {"cost_matrix": [[2, 1], [5, 3]]}, 3),
        (0, {"sample_cost": [[[2, 1], [5, 3]]] * 2}, 2),
        ("ok", {}, 0),
        ("ok", {"cost_matrix": "balanced"}, 0),
        (
            "ok",
            {"cost_matrix": {("fraud", "ok"): 5, ("ok", "ok"): 2, ("ok", "fraud"): 3}},
            2,
        ),
        ("ok", {"cost_matrix": BinaryCosts(1, 1, tn=2, tp=3, pos_label="fraud")}, 2),
        ("fraud", {"cost_matrix": BinaryCosts(1, 1, tn=2, tp=3, pos_label="fraud")}, 3),
        ("b", {"cost_matrix": pd.DataFrame(np.diag([3, 2]), [*"ba"], [*"ba"])}, 3),
        ("b", {"cost_matrix": [[2, 1], [5, 3]], "labels": ["a", "b"]}, 3),
    ],
)
def test_a_fold_with_one_class_has_a_cost(label, options, expected):
    assert cost_loss([label] * 2, [label] * 2, **options) == expected


@pytest.mark.parametrize(
    ("y_true", "cost_matrix", "cost"),
    [([0, 0], FIVE_TO_ONE, 0.5), ([0, 1], [[0, 1], [0, -9]], -4.5)],
)
def test_savings_say_why_they_are_undefined(y_true, cost_matrix, cost):
    with pytest.warns(UndefinedMetricWarning, match="one class, or.*gains.*cost_loss"):
        assert np.isnan(savings_score(y_true, [0, 1], cost_matrix))
    assert cost_loss(y_true, [0, 1], cost_matrix) == cost
    assert "savings: undefined" in str(cost_report(y_true, [0, 1], cost_matrix))


@pytest.mark.parametrize(
    "options",
    [
        {"cost_matrix": ORDINAL},
        {"sample_cost": [ORDINAL] * 2},
        {"cost_matrix": {(2, 0): 20, (1, 0): 10}},
    ],
)
def test_an_absent_class_among_three_asks_for_labels(options):
    with pytest.raises(ValueError, match=r"labels=\[\.\.\.\]"):
        cost_loss([0, 2], [0, 0], **options)
    assert cost_loss([0, 2], [0, 0], labels=[0, 1, 2], **options) == 10


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([0, 1], [0], {}, "same length.*got 2 and 1"),
        ([], [], {}, "at least 1"),
        (None, [0], {}, "y_true to be passed"),
        ([0, 1], [0.2, 0.9], {}, "y_pred must hold class labels; got 0.2"),
        ([0, np.nan], [0, 1], {}, "y_true contains NaN.*row 1"),
        (["a", None], ["a", "b"], {}, "no missing value"),
        (["a", np.nan], ["a", "b"], {}, "no missing value"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], {}, "1d array"),
        ([0, 1], ["0", "1"], {}, r"same labels; got \[0, 1\] and \['0', '1'\]"),
        (range(1001), range(1001), {}, "At most 1,000 classes"),
        ([0, 1], [0, 2], {"labels": [0, 1]}, r"label 2.*\[0, 1\]"),
        ([0, 1], [0, 1], {"labels": [0, 1, 1]}, "each class once"),
        (["a"], ["a"], {"cost_matrix": FIVE_TO_ONE}, r"only the label 'a'.*labels="),
        (["a", "b"], ["a", "b"], {"cost_matrix": {("A", "b"): 5}}, "label 'A'"),
        ([0, 1], [0, 1], {"sample_weight": [1]}, "one number per row"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "not negative; row 1"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "zero for every row"),
        ([0, 1], [0, 1], {"cost_matrix": BinaryCosts(1, "Amount")}, "Pass X="),
    ],
)
def test_bad_input(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        cost_loss(y_true, y_pred, **options)


def test_report_prints_large_and_small_amounts():
    costs = {(1, 0): 1234567.5, (0, 1): 0.00125}
    assert [
        line.split()
        for line in str(cost_report([0, 1], [1, 0], costs)).splitlines()[:5]
    ] == [
        ["true", "predicted", "rows", "cost"],
        ["0", "0", "0", "0"],
        ["0", "1", "1", "0.00125"],
        ["1", "0", "1", "1,234,567.50"],
        ["1", "1", "0", "0"],
    ]


@pytest.mark.parametrize(("label", "pos_label"), [(1, "1"), ("ok", 1)])
def test_a_pos_label_of_another_type_is_not_taken_for_an_absent_class(label, pos_label):
    with pytest.raises(ValueError, match="in spelling and in type"):
        cost_loss([label], [label], BinaryCosts(1, 1, tp=10, pos_label=pos_label))
