"""Excluded columns, monotonic constraints, the refit, and models that learn nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier, BinaryCosts


def make_table(seed, n_rows=1200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["up", "down", "free"])
    table["loss"] = rng.exponential(10, n_rows)
    wavy = table["up"] + np.sin(4 * table["up"]) - table["down"] * (1 + table["free"])
    y = rng.random(n_rows) < expit(wavy + table["loss"] / 10 - 2)
    table.loc[::11, "up"] = np.nan
    return table, y.to_numpy()


TABLE, Y = make_table(0)


def quick(*estimator, **parameters):
    settings = {"n_estimators": 20, "random_state": 0} | parameters
    return AdaCostClassifier(*estimator, **settings)


@pytest.mark.parametrize("learner", [None, DecisionTreeClassifier(max_depth=2)])
def test_an_excluded_column_prices_decisions_and_moves_no_probability(learner):
    costs = BinaryCosts(fp=5, fn="loss")
    model = quick(learner, cost_matrix=costs, exclude_features=["loss"], cv=2)
    model.fit(TABLE, Y)
    cheaper = TABLE.assign(loss=0.6 * TABLE["loss"])
    risk = model.predict_proba(TABLE)[:, 1]
    assert_array_equal(model.predict_proba(cheaper)[:, 1], risk)
    assert_array_equal(model.predict(cheaper), risk * cheaper["loss"] > 5 * (1 - risk))
    assert model.feature_importances_.tolist()[3:] == [0]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_excluding_equals_dropping(container):
    X = TABLE.to_numpy()
    model = quick(exclude_features=[1]).fit(container(X), Y)
    dropped = np.delete(X, 1, axis=1)
    expected = quick().fit(dropped, Y)
    assert_allclose(model.predict_proba(container(X)), expected.predict_proba(dropped))
    importances = np.insert(expected.feature_importances_, 1, 0)
    assert_allclose(model.feature_importances_, importances)


def steps_along(model, column, table):
    grid = np.r_[-np.inf, np.linspace(-4, 4, 120), np.inf]
    rows = table.loc[np.arange(40).repeat(len(grid))]
    risk = model.predict_proba(rows.assign(**{column: np.tile(grid, 40)}))[:, 1]
    return np.diff(risk.reshape(40, -1))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 60},
        {"refit": True, "cost_matrix": {(True, False): 9}},
        {"algorithm": "SAMME"},
        {"calibration": None, "learning_rate": 1},
        {"calibration": None, "max_depth": 5, "smoothing": 0.1, "subsample": 0.3},
    ],
)
def test_monotonic_constraints_hold_on_new_rows(parameters):
    new = make_table(1)[0]
    model = quick(monotonic_cst={"up": 1, "down": -1}, **parameters).fit(TABLE, Y)
    assert steps_along(model, "up", new).min() >= -1e-15
    assert steps_along(model, "down", new).max() <= 1e-15
    assert steps_along(model, "up", new).sum(axis=1).min() > 0.01
    assert steps_along(quick(**parameters).fit(TABLE, Y), "up", new).min() < -1e-4


def test_a_constraint_leaves_missing_values_free_and_orders_dates():
    table = TABLE.assign(when=pd.to_datetime(np.arange(1200), unit="D"))
    y = Y | TABLE["up"].isna() | (table["when"].dt.day_of_week == 6)
    model = quick(monotonic_cst=[1, 0, 0, 0, -1]).fit(table, y)
    assert model.predict_proba(table[::11][:4])[:, 1].min() > 0.8
    same_but_later = table.loc[[1] * 1200].assign(when=table["when"].to_numpy())
    assert np.diff(model.predict_proba(same_but_later)[:, 1]).max() <= 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"exclude_features": ["Loss"]}, "names the column 'Loss', which X lacks"),
        ({"exclude_features": "loss"}, r"write \['loss'\]"),
        ({"exclude_features": range(5)}, "must leave a column"),
        ({"categorical_features": [5]}, "a position from 0 to 4"),
        ({"categorical_features": [True]}, "each of the 5 columns; got 1"),
        ({"monotonic_cst": [1, 0]}, "one value for each of the 5 columns"),
        ({"monotonic_cst": {"up": 2}}, "got 2 for 'up'"),
        ({"monotonic_cst": {"shop": 1}}, "'shop' is categorical"),
        ({"monotonic_cst": {"up": 1}, "algorithm": "AdaC2"}, "never negative"),
        (
            {"monotonic_cst": {"up": 1}, "estimator": DecisionTreeClassifier()},
            "built-in",
        ),
        ({"refit": "yes"}, "refit, if not True or False"),
        ({"learning_rate": 1e308}, r"learning_rate .* at most 1e\+100; got 1e\+308"),
    ],
)
def test_a_bad_parameter_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        quick(**parameters).fit(TABLE.assign(shop=["a", "b"] * 600), Y)


def test_constraints_need_two_classes():
    with pytest.raises(ValueError, match="monotonic_cst needs two classes"):
        quick(monotonic_cst={"up": 1}).fit(TABLE, np.arange(1200) % 3)


def test_the_refit_learns_from_the_newest_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    X[:3000, 1] = 0  # A new kind of fraud starts in the last block.
    y = (X[:, 0] > 1.5) | (X[:, 1] > 1)
    auc = {}
    for refit in ("auto", False):
        model = quick(cv=TimeSeriesSplit(3), refit=refit).fit(X[:4000], y[:4000])
        auc[refit] = roc_auc_score(y[4000:], model.predict_proba(X[4000:])[:, 1])
        assert len(model.estimators_) == (1 if refit else 3) * model.n_estimators_
    assert auc["auto"] > 0.98 > 0.8 > auc[False]


@pytest.mark.filterwarnings("ignore:The splits of cv hold out only")
def test_one_small_split_never_leaves_a_model_near_the_majority_class():
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = X[:, 0] + X[:, 1] + np.random.default_rng(1).logistic(size=900) / 2 > 1.5
    for seed in range(20):
        model = quick(cv=ShuffleSplit(1, random_state=seed), random_state=seed)
        risk = model.fit(X, y).predict_proba(X)[:, 1]
        assert log_loss(y, risk) < 0.7 * log_loss(y, np.full(900, y.mean()))


@pytest.mark.parametrize(
    ("X", "y", "weights", "calibration"),
    [
        (TABLE, np.random.default_rng(1).permutation(Y), None, "auto"),
        (np.ones((1200, 2)), Y, None, "auto"),
        (np.ones((1200, 2)), Y, None, None),
        (TABLE, Y, np.r_[1e12, np.ones(1199)], "auto"),
        (TABLE, Y, np.r_[1e12, np.ones(1199)], None),
    ],
)
def test_a_model_that_has_learnt_nothing_says_so(X, y, weights, calibration):
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        quick(calibration=calibration).fit(X, y, sample_weight=weights)
    assert any("learnt nothing" in str(each.message) for each in caught)


def test_a_series_names_its_columns():
    backwards = TABLE.columns[::-1]
    by_series = quick(
        monotonic_cst=pd.Series([0, 0, 0, 1], backwards),
        exclude_features=pd.Series([True, False, False, False], backwards),
    )
    by_name = quick(monotonic_cst={"up": 1}, exclude_features=["loss"])
    found, expected = (
        m.fit(TABLE, Y).predict_proba(TABLE) for m in (by_series, by_name)
    )
    assert_array_equal(found, expected)


def test_an_undersampled_extract_is_not_taken_for_noise():
    model = quick().fit(TABLE[["down"]], Y, sample_weight=np.where(Y, 1, 100))
    assert roc_auc_score(Y, model.predict_proba(TABLE[["down"]])[:, 1]) > 0.6
