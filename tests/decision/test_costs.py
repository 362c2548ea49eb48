import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.class_weight import compute_class_weight

from adacost import BinaryCosts
from adacost._decision.costs import (
    costs_by_prediction,
    depends_on_x,
    mean_costs,
    mistake_costs,
    regrets,
    resolve_costs,
)

BINARY = np.array([0, 1])
TEXT = np.array(["fraud", "ok"])
THREE = np.array(["a", "b", "c"])
AMOUNTS = [25.0, 0.0, 300.0]
TABLE = pd.DataFrame({"Amount": AMOUNTS, "shop": ["x", "y", "x"]}, index=[7, 3, 5])
PER_ROW = np.array([[[0, 10], [amount, 10]] for amount in AMOUNTS])


def resolve(cost_matrix, classes=BINARY, **options):
    return resolve_costs(cost_matrix, classes, n_rows=len(AMOUNTS), **options)


def frame(values, index, columns):
    return pd.DataFrame(values, index=list(index), columns=list(columns))


@pytest.mark.parametrize(
    ("cost_matrix", "classes", "expected"),
    [
        (None, THREE, [[0, 1, 1], [1, 0, 1], [1, 1, 0]]),
        ([[0, 1], [5, 0]], BINARY, [[0, 1], [5, 0]]),
        (np.array([[-1, 1], [5, 2]]), TEXT, [[-1, 1], [5, 2]]),
        ({}, BINARY, [[0, 1], [1, 0]]),
        ({("fraud", "ok"): 5}, TEXT, [[0, 5], [1, 0]]),
        ({("c", "a"): 7, ("b", "b"): 0.5}, THREE, [[0, 1, 1], [1, 0.5, 1], [7, 1, 0]]),
        ({(1, -1): 1.25}, np.array([-1, 1]), [[0, 1], [1.25, 0]]),
        ({(True, False): 5}, np.array([False, True]), [[0, 1], [5, 0]]),
        ({(np.int8(1), 0): 5}, np.array([0.0, 1.0]), [[0, 1], [5, 0]]),
        (
            frame([[22, 20, 21], [32, 30, 31], [12, 10, 11]], "bca", "cab"),
            THREE,
            [[10, 11, 12], [20, 21, 22], [30, 31, 32]],
        ),
        (BinaryCosts(), BINARY, [[0, 1], [1, 0]]),
        (BinaryCosts(fp=2, fn=3, tp=4, tn=5), BINARY, [[5, 2], [3, 4]]),
        (BinaryCosts(2, 3, 4, 5, pos_label=0), BINARY, [[4, 3], [2, 5]]),
        (BinaryCosts(2, 3, 4, 5, pos_label="fraud"), TEXT, [[4, 3], [2, 5]]),
        (BinaryCosts(2, 3, 4, 5), np.array([1, 0]), [[4, 3], [2, 5]]),
    ],
)
def test_fixed_costs(cost_matrix, classes, expected):
    costs = resolve(cost_matrix, classes)
    assert_array_equal(costs, expected)
    assert costs.dtype == np.float64
    assert not depends_on_x(cost_matrix)


def test_balanced_costs_are_proportional_to_balanced_class_weights():
    y = np.repeat(THREE, [70, 25, 5])
    weights = compute_class_weight("balanced", classes=THREE, y=y)
    costs = resolve("balanced", THREE, class_weights=np.array([70.0, 25, 5]))
    assert_allclose(costs, 3 * weights[:, None] * (1 - np.eye(3)))


def test_balanced_prices_an_absent_class_like_the_rarest():
    costs = resolve("balanced", THREE, class_weights=np.array([8.0, 0, 2]))
    assert_allclose(costs[:, 0], [0, 5, 5])


@pytest.mark.parametrize(
    ("fn", "X"),
    [
        ("Amount", TABLE),
        ("Amount", TABLE.convert_dtypes()),
        ("Amount", TABLE.astype("category")),
        ("Amount", TABLE.rename(columns={"shop": 0})),
        ("Amount", pl.DataFrame({"Amount": AMOUNTS})),
        ("Amount", pl.DataFrame({"Amount": AMOUNTS}).cast(pl.Decimal(9, 2))),
        (lambda X: X["Amount"], TABLE),
        (lambda X: X[:, 0], np.c_[AMOUNTS]),
        (lambda X: [row[0] for row in X], np.c_[AMOUNTS].tolist()),
        (lambda X: X.toarray()[:, 0], sparse.csr_array(np.c_[AMOUNTS])),
    ],
)
def test_costs_read_from_x(fn, X):
    cost_matrix = BinaryCosts(fp=10, fn=fn, tp=10)
    assert_array_equal(resolve(cost_matrix, X=X), PER_ROW)
    assert depends_on_x(cost_matrix)


def test_per_row_costs_follow_pos_label():
    cost_matrix = BinaryCosts(fp=10, fn="Amount", tp=10, pos_label="fraud")
    assert_array_equal(resolve(cost_matrix, TEXT, X=TABLE)[0], [[10, 25], [10, 0]])


def test_a_function_of_x_gets_the_table_untouched():
    def cost_matrix(X):
        assert X is TABLE
        return PER_ROW.tolist()

    assert_array_equal(resolve(cost_matrix, X=TABLE), PER_ROW)
    assert depends_on_x(cost_matrix)


def test_sample_cost():
    assert_array_equal(resolve(None, sample_cost=PER_ROW), PER_ROW)


@pytest.mark.parametrize(
    ("cost_matrix", "classes", "message"),
    [
        ([1, 5], BINARY, r"shape \(2, 2\), indexed \[true, predicted\].*shape \(2,\)"),
        (5, BINARY, r"shape \(2, 2\).*got shape \(\).*names each cell"),
        ([[0, 1], [5, 0]], THREE, r"shape \(3, 3\).*\['a', 'b', 'c'\]"),
        (PER_ROW, BINARY, r"got shape \(3, 2, 2\).*as sample_cost"),
        ([[0, 1], [5]], BINARY, "only numbers"),
        ([[0, 1], ["Amount", 0]], BINARY, "only numbers.*Amount"),
        ([[0, 1], [np.nan, 0]], BINARY, r"finite.*nan at position \[1, 0\]"),
        ([[0, np.inf], [1, 0]], BINARY, r"finite.*inf at position \[0, 1\]"),
        ({(1, 0): None}, BINARY, r"finite.*position \[1, 0\]"),
        ({(1, 0): [1, 2, 3]}, BINARY, "only numbers"),
        ({1: 5}, BINARY, r"\(true, predicted\) pairs.*got the key 1"),
        ({("Fraud", "ok"): 5}, TEXT, r"'Fraud'.*\['fraud', 'ok'\]"),
        ({("1", "0"): 5}, BINARY, r"'1'.*\[0, 1\].*in type"),
        (frame(np.ones((2, 3)), "ab", "abc"), THREE, "index.*each of the classes"),
        (frame(np.ones((3, 3)), "abc", "abb"), THREE, "header.*each of the classes"),
        (pd.DataFrame([[0, 1], [5, 0]]), TEXT, "index of cost_matrix.*label 0"),
        (pl.DataFrame({"fraud": [0, 1], "ok": [5, 0]}), TEXT, "pandas frame, or"),
        ("Amount", BINARY, r"'balanced'.*BinaryCosts\(fp=..., fn='Amount'\)"),
        (BinaryCosts(), THREE, "Only binary classification.*K by K"),
        (BinaryCosts(), TEXT, "pos_label is needed"),
        (BinaryCosts(pos_label=2), BINARY, "pos_label names the label 2"),
    ],
)
def test_bad_fixed_costs(cost_matrix, classes, message):
    with pytest.raises(ValueError, match=message):
        resolve(cost_matrix, classes, class_weights=np.ones(len(classes)))


@pytest.mark.parametrize(
    ("fn", "X", "message"),
    [
        ("Amount", None, "X is None"),
        ("Amount", TABLE[:2], "got 2 rows for 3 labels"),
        ("amount", TABLE, r"'amount'.*\['Amount', 'shop'\].*MinimumCostClassifier"),
        ("Amount", np.c_[AMOUNTS], "no column names.*MinimumCostClassifier"),
        ("shop", TABLE, "column 'shop' must hold only numbers"),
        ("a", pd.DataFrame({"a": [1, None, 3]}), r"missing value.*position \[1\]"),
        ("a", pd.DataFrame({"a": [1, None, 3]}, dtype="Int64"), r"position \[1\]"),
        ("a", pl.DataFrame({"a": [1, None, 3]}), r"missing value.*position \[1\]"),
        ("a", pd.DataFrame({"a": pd.date_range("2020", periods=3)}), "only numbers"),
        (lambda X: X, pd.Series(pd.to_timedelta([1, 2, 3], "D")), "only numbers"),
        (lambda X: X["Amount"], np.c_[AMOUNTS], "not find.*MinimumCostClassifier"),
        (lambda X: X.Amount, np.c_[AMOUNTS], "not find.*MinimumCostClassifier"),
        (lambda X: X[:, 0], TABLE, r"failed on X \(DataFrame\)"),
        (lambda X: X["amount"], TABLE, "not find.*'amount'"),
        (lambda X: X[["Amount"]], TABLE, r"fn function.*one number per row.*\(3, 1\)"),
        (lambda X: 5, TABLE, "one number per row"),
    ],
)
def test_bad_costs_in_x(fn, X, message):
    with pytest.raises(ValueError, match=message):
        resolve(BinaryCosts(1, fn), X=X)


def test_a_function_must_return_a_matrix_per_row():
    with pytest.raises(ValueError, match=r"function must have shape \(3, 2, 2\)"):
        resolve(lambda X: X["Amount"], X=TABLE)


@pytest.mark.parametrize(
    ("cost_matrix", "sample_cost", "message"),
    [
        ("balanced", PER_ROW, "not both"),
        (None, AMOUNTS, r"shape \(3, 2, 2\), indexed \[row, true, predicted\]"),
        (None, np.ones((3, 4)), r"got shape \(3, 4\).*fill each cell"),
        (None, PER_ROW[:2], r"got shape \(2, 2, 2\).*SMOTE.*read the costs from X"),
        (None, np.where(PER_ROW == 300, np.nan, PER_ROW), r"position \[2, 1, 0\]"),
    ],
)
def test_bad_sample_cost(cost_matrix, sample_cost, message):
    with pytest.raises(ValueError, match=message):
        resolve(cost_matrix, sample_cost=sample_cost)


@pytest.mark.parametrize("cell", [np.nan, np.inf, None, [1, 2], np.ones(3)])
def test_binary_costs_refuse_a_bad_cell_at_once(cell):
    with pytest.raises(ValueError, match="tp must be a finite number, a column name"):
        BinaryCosts(tp=cell)


@pytest.mark.parametrize("cell", ["Amount", lambda X: X["Amount"]])
def test_scaled_amounts_warn_but_gains_for_right_answers_do_not(cell):
    scaled = pd.DataFrame({"Amount": [-0.6, -0.8, 1.4]})
    with pytest.warns(UserWarning, match="down to -0.8.*MinimumCostClassifier"):
        resolve(BinaryCosts(1, cell), X=scaled)
    assert resolve(BinaryCosts(1, 1, tp=cell), X=scaled)[1, 1, 1] == -0.8


def test_a_positive_majority_warns_unless_confirmed():
    options = {"classes": np.array([-1, 1]), "class_weights": np.array([1.0, 99])}
    with pytest.warns(UserWarning, match="99% of the rows. Set pos_label=-1"):
        guessed = resolve(BinaryCosts(fn=5), **options)
    assert_array_equal(guessed, resolve(BinaryCosts(fn=5, pos_label=1), **options))


def test_costs_by_prediction_picks_each_rows_true_line():
    y = np.array([1, 0, 1])
    assert_array_equal(costs_by_prediction(PER_ROW, y), [[25, 10], [0, 10], [300, 10]])
    assert_array_equal(costs_by_prediction(PER_ROW[0], y)[:, 0], [25, 0, 25])


@pytest.mark.parametrize(
    ("y", "miss"), [([1, 0, 1], (3 * 25 + 300) / 4), ([0, 0, 0], (3 * 25 + 300) / 6)]
)
def test_mean_costs_average_over_the_true_class_if_it_has_rows(y, miss):
    mean = mean_costs(PER_ROW, np.array(y), np.array([3.0, 2, 1]))
    assert_allclose(mean, [[0, 10], [miss, 10]])


def test_regrets_subtract_the_right_answer_and_floor_at_zero():
    assert_array_equal(regrets(np.array([[-2, 10], [4, 10]])), [[0, 12], [0, 0]])


def test_mistake_costs_are_scaled_regrets_and_leave_their_input_alone():
    costs = PER_ROW.copy()
    scaled = mistake_costs(costs, np.array([0, 1, 1]), np.ones(3))
    assert_allclose(scaled, [10 / 290, 0, 1])
    assert_array_equal(costs, PER_ROW)
