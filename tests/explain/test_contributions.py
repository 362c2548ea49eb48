"""Contributions against Shapley's formula, summed over every coalition."""

import gzip
import pickle
from copy import copy
from functools import cache
from itertools import product
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost._input.table import as_table
from adacost._tree.traversal import left_bins
from adacost.explain import Reason, Reasons, contributions, reasons

# The helper sets cv for every model, also for those that hold no rows out.
pytestmark = pytest.mark.filterwarnings("ignore:Without calibration no rows are held")

EXACT = {"atol": 1e-9, "rtol": 0}
MATRIX = {("bad", "good"): 5}


def make_table(n_rows=600):
    random = np.random.RandomState(0)
    shop, days = random.randint(30, size=n_rows), random.randint(60, size=n_rows)
    X = pd.DataFrame(
        {
            "debt": random.normal(size=n_rows),
            "late": random.poisson(1, n_rows),
            "home": random.choice(["own", "rent", "other"], n_rows),
            "shop": [f"shop {each}" for each in shop],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
        },
        index=np.arange(n_rows) + 1000,
    )
    risk = X["debt"] * (1 + (X["home"] == "rent")) + X["late"] + 2 * (shop % 3 == 0)
    risk += 2 * (X["day"].dt.day_of_week > 4) + random.normal(size=n_rows)
    X.loc[::7, "debt"] = np.nan
    X.loc[::11, "home"] = None
    return X, np.where(risk > 3.8, "bad", "good"), np.digitize(risk, [1, 3])


X, Y, GRADES = make_table()
NUMBERS = X[["debt", "late"]].fillna(0).assign(weekday=X["day"].dt.day_of_week)


def booster(**params):
    settings = {"n_estimators": 10, "cv": 2, "max_depth": 4, "random_state": 0}
    return AdaCostClassifier(**settings | params)


@cache
def fitted(kind):
    if kind == "three classes":
        return booster().fit(X, GRADES)
    if kind == "deep, textbook":
        return booster(calibration=None, max_depth=None, n_estimators=2).fit(X, Y)
    if kind == "SAMME":
        return booster(algorithm="SAMME", n_estimators=4).fit(X, Y)
    return booster(max_depth=4 if kind == "two classes" else "auto").fit(X, Y)


KINDS = ["two classes", "three classes", "deep, textbook", "SAMME", "default depth"]


def log_odds(proba):
    logs = np.log(proba)
    if logs.shape[1] == 2:
        return logs[:, 1] - logs[:, 0]
    return logs - logs.mean(axis=1, keepdims=True)


def shapley(worth, n_players):
    """Return the values, and the worth of the empty coalition."""
    worths = {
        known: worth(np.array(known)) for known in product([0, 1], repeat=n_players)
    }
    values = [
        sum(
            (worths[(*known[:i], 1, *known[i + 1 :])] - worths[known])
            / (n_players * comb(n_players - 1, sum(known)))
            for known in worths
            if not known[i]
        )
        for i in range(n_players)
    ]
    return np.array(values), worths[(0,) * n_players]


def assert_interventional(model, rows, background, atol=1e-9):
    parts = contributions(model, rows, background)
    for row in range(len(rows)):

        def worth(known, row=row):
            own = rows.iloc[[row] * len(background)].set_axis(background.index)
            mixed = background.assign(**own.loc[:, known == 1])
            return log_odds(model.predict_proba(mixed)).mean(axis=0)

        values, base = shapley(worth, rows.shape[1])
        assert_allclose(parts.values[row], values, atol=atol, rtol=0)
        assert_allclose(parts.base_values[row], base, atol=atol, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_background_values_equal_brute_force_on_the_raw_table(kind):
    assert_interventional(fitted(kind), X.iloc[[0, 5]], X.iloc[20:24])


@pytest.mark.parametrize("kind", KINDS)
def test_default_values_equal_brute_force_over_the_covers(kind):
    model = fitted(kind)
    encoder, forest, _, n_folds = model._booster_
    columns = encoder.sources[forest.features]
    assert len(encoder.sources) > X.shape[1]  # Some columns have several features.
    rows = X.iloc[[0, 5]]
    parts = contributions(model, rows)
    for row, bins in enumerate(
        forest.bin(encoder.encode(as_table(rows)), slice(None)).T
    ):
        goes_left = [
            node["left"] and left_bins(node)[bins[node["feature"]]]
            for node in forest.nodes
        ]

        def mean_vote(root, at, known, goes_left=goes_left):
            node = forest.nodes[at]
            if not node["left"]:
                return forest.votes[:, at]
            children = root + node["left"] + np.arange(2)
            if known[columns[node["feature"]]]:
                return mean_vote(root, children[int(not goes_left[at])], known)
            votes = [mean_vote(root, child, known) for child in children]
            return np.average(votes, axis=0, weights=forest.covers[children])

        def worth(known, bins=bins, mean_vote=mean_vote):
            votes = sum(mean_vote(root, root, known) for root in forest.roots[:-1])
            for feature in range(forest.tables.shape[1]):
                votes += (
                    known[columns[feature]] * forest.tables[:, feature, bins[feature]]
                )
            margins = votes / n_folds
            if model.calibration_ is not None:
                margins = model.calibration_[0] * margins + model.calibration_[1:]
            return log_odds(np.exp(np.r_[0, margins])[None])[0]

        values, base = shapley(worth, X.shape[1])
        assert_allclose(parts.values[row], values, **EXACT)
        assert_allclose(parts.base_values[row], base, **EXACT)


def test_the_brute_force_tests_cover_a_linear_part():
    assert any(fitted(kind)._booster_.learners.tables.size for kind in KINDS)


def test_the_base_value_is_the_mean_over_the_weighted_training_rows():
    weights = 1 + np.arange(len(Y)) % 3
    model = booster(calibration=None, cost_matrix=MATRIX).fit(NUMBERS, Y, weights)
    mean = np.average(log_odds(model.predict_proba(NUMBERS)), weights=weights)
    assert_allclose(contributions(model, NUMBERS).base_values, mean, **EXACT)


def wrappers():
    frozen, prior = FrozenEstimator(fitted("two classes")), {"bad": 0.01, "good": 0.99}
    costs = ActionCosts({"lend": {"bad": 9}, "refuse": {"good": 1}})
    recalibrated = MinimumCostClassifier(frozen, cost_matrix=MATRIX)
    return [
        frozen,
        recalibrated,
        MinimumCostClassifier(frozen, cost_matrix=MATRIX, calibration=None),
        ThresholdTunedClassifier(frozen, pos_label="bad", probability=True),
        DecisionPolicy(frozen, cost_matrix=costs, class_prior=prior),
        DecisionPolicy(recalibrated, cost_matrix=costs, class_prior=prior),
        GridSearchCV(booster(), {"max_depth": [2]}, cv=2),
    ]


@pytest.mark.filterwarnings("ignore:.*calibrated")
@pytest.mark.parametrize("which", range(7))
def test_the_sum_is_the_log_odds_through_wrappers(which):
    model = wrappers()[which].fit(X, Y)
    expected = log_odds(model.predict_proba(X))
    for background in (None, X[:3]):
        parts = contributions(model, X, background)
        assert_allclose(parts.base_values + parts.values.sum(1), expected, **EXACT)
        assert np.ptp(parts.base_values) < 1e-9
    assert parts.feature_names == list(X.columns)
    assert parts.risky_label == "bad"


def test_three_classes_are_exact_through_a_recalibration_and_a_prior():
    inner = MinimumCostClassifier(FrozenEstimator(fitted("three classes")))
    policy = DecisionPolicy(inner, class_prior={0: 0.7, 1: 0.2, 2: 0.1}).fit(X, GRADES)
    assert_interventional(policy, X[:1], X[20:23])


def test_the_floor_under_a_recalibrated_probability_is_reported():
    inner = booster(calibration=None, learning_rate=3, n_estimators=20)
    model = MinimumCostClassifier(inner, cv=2).fit(NUMBERS, Y)
    with pytest.warns(UserWarning, match="belongs to no column"):
        parts = contributions(model, NUMBERS)
    expected = log_odds(model.predict_proba(NUMBERS))
    assert_allclose(parts.base_values + parts.values.sum(1), expected, **EXACT)


def logistic(sparse_threshold=0):
    columns = make_column_transformer(
        (OneHotEncoder(), ["home"]),
        (CountVectorizer(), "shop"),
        (make_pipeline(SimpleImputer(), SplineTransformer(3)), ["debt", "late"]),
        sparse_threshold=sparse_threshold,
    )
    return make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MinimumCostClassifier(logistic(), cost_matrix=MATRIX, cv=2), Y),
        (MinimumCostClassifier(logistic(1), cv=2), GRADES),
        (ThresholdTunedClassifier(logistic(), probability=True, cv=2), Y),
        (DecisionPolicy(logistic(), class_prior={"bad": 0.1, "good": 0.9}, cv=2), Y),
    ],
)
def test_a_logistic_regression_is_explained_in_the_users_columns(model, y):
    model.fit(table := X.drop(columns="day"), y)
    assert_interventional(model, table[:1], table[20:23])
    own, given = contributions(model, table[:9]), contributions(model, table[:9], table)
    assert_allclose(own.values, given.values, **EXACT)
    assert_allclose(own.base_values, given.base_values, **EXACT)
    assert own.risky_label == ("bad" if y is Y else None)
    assert reasons(model, table[1:2].assign(late=4), pos_label=own.risky_label or 2)[0]


@pytest.mark.slow
@pytest.mark.parametrize("is_inside", [True, False])
def test_a_logistic_regression_behind_skrub(is_inside):
    steps = pytest.importorskip("skrub").tabular_pipeline(LogisticRegression())
    model = MinimumCostClassifier(steps if is_inside else steps[-1], cv=2)
    if not is_inside:
        model = make_pipeline(*(step for _, step in steps.steps[:-1]), model)
    assert_interventional(model.fit(X, Y), X[1:2], X[20:23], 1e-4)  # In float32.
    worst = X[1:2].assign(late=9)
    assert reasons(model, worst)[0][0][:2] == ("late", 9)


def test_a_bare_logistic_regression_needs_a_background():
    model = LogisticRegression().fit(NUMBERS, Y)
    with pytest.raises(ValueError, match="Pass typical rows as background"):
        contributions(model, NUMBERS)
    expected = (NUMBERS - NUMBERS[:50].mean()) * model.coef_[0]
    assert_allclose(
        contributions(model, NUMBERS, NUMBERS[:50]).values, expected, **EXACT
    )


def test_a_pipeline_is_explained_in_the_users_columns():
    table = X.drop(columns="day")
    columns = make_column_transformer(
        (OneHotEncoder(drop="first", max_categories=3), ["home"]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), [0]),
        ("drop", "shop"),
        remainder="passthrough",
        sparse_threshold=0,
    )
    model = make_pipeline(columns, SelectKBest(k=4), booster()).fit(table, Y)
    assert_interventional(model, table[:2], table[20:23])
    parts = contributions(model, table.iloc[1:3, ::-1])
    assert parts.feature_names == list(table.columns)
    assert parts.data.tolist() == table[1:3].to_numpy().tolist()


def clinical_steps(skrub):
    numbers = ["debt", "late"]
    one_hot = OneHotEncoder(feature_name_combiner=lambda _, level: f"is {level}")
    return {
        "bins": [
            make_column_transformer(
                (KBinsDiscretizer(3, strategy="uniform"), numbers),
                (MissingIndicator(), ["late", "dose"]),
                (one_hot, ["ward", "weekday"]),
            )
        ],
        "cleaned": [
            skrub.Cleaner(),
            skrub.DropCols(["dose"]),
            skrub.ApplyToCols(StandardScaler(), cols=numbers),
            skrub.ApplyToCols(OneHotEncoder(sparse_output=False), cols=["ward"]),
            skrub.TableVectorizer(),
        ],
    }


@pytest.mark.parametrize("name", ["bins", "cleaned"])
def test_a_linear_column_adds_what_swapping_it_changes(name):
    steps = clinical_steps(pytest.importorskip("skrub"))[name]
    row = np.arange(len(NUMBERS))
    table = NUMBERS.fillna(0).assign(
        ward=np.array(["<1>", "b", "c"])[row % 3], dose=np.where(row % 2, 1, np.nan)
    )
    model = make_pipeline(*steps, LogisticRegression()).fit(table, Y)
    parts = contributions(model, table[:1], table[1:2])
    assert {"debt", "late", "ward", "weekday"} <= set(parts.feature_names)
    for column, value in zip(parts.feature_names, parts.values[0], strict=True):
        pair = table.iloc[[0, 0]].assign(**{column: table[column][:2].to_numpy()})
        assert value == pytest.approx(
            -np.diff(model.decision_function(pair))[0], abs=1e-6
        )


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        MinimumCostClassifier(SGDClassifier("modified_huber", random_state=0), cv=2),
        AdaCostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=3, cv=2),
        make_pipeline(PCA(), booster()),
        make_pipeline(Normalizer(), booster()),
        MinimumCostClassifier(
            ThresholdTunedClassifier(booster(), pos_label="bad", cv=2), cv=2
        ),
    ],
)
def test_other_models_are_sent_to_shap(model):
    with pytest.raises(ValueError, match=r"shap\.Explainer"):
        contributions(model.fit(NUMBERS, Y), NUMBERS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_format_1_needs_a_background():
    path = Path(__file__).parents[1] / "saved" / "format_1.pickle.gz"
    pickles = pickle.loads(gzip.decompress(path.read_bytes()))[0]
    model = pickle.loads(pickles)[0]["default"]
    rows = pd.DataFrame(
        {"score": [2, np.nan, -1], "amount": [3, 9, 20], "shop": ["web", "till", "web"]}
    )
    with pytest.raises(ValueError, match=r"format 1.*background"):
        contributions(model, rows)
    assert_interventional(model, rows[:1], rows[1:])


def test_containers_batches_and_threads_change_nothing():
    model = fitted("two classes")
    values = contributions(model, X).values
    assert_array_equal(contributions(model, pl.from_pandas(X)).values, values)
    assert_array_equal(contributions(model, X[300:301]).values, values[300:301])
    assert_array_equal(
        contributions(copy(model).set_params(n_jobs=2), X).values, values
    )

    array = NUMBERS.to_numpy()
    model = booster().fit(array, Y)
    dense, thin = (contributions(model, x) for x in (array, sparse.csr_array(array)))
    assert_array_equal(thin.values, dense.values)
    assert_array_equal(thin.data, array)
    assert dense.feature_names == ["x0", "x1", "x2"]


def test_records_give_the_reasons_of_the_frame():
    model, rows = fitted("two classes"), X[:12]
    records = rows.iloc[:, ::-1].assign(id=7).to_dict("records")
    found, expected = reasons(model, records).rows, reasons(model, rows).rows
    assert found == expected
    assert repr(found) == repr(expected)  # The values have the same types.


def test_an_excluded_column_contributes_nothing_and_keeps_its_values():
    parts = contributions(booster(exclude_features=["late"]).fit(X, Y), X)
    assert not parts.values[:, 1].any()
    assert parts.data[:, 1].tolist() == X["late"].tolist()


def test_bad_input_is_refused():
    model = fitted("two classes")
    with pytest.raises(NotFittedError):
        contributions(booster(), X)
    with pytest.raises(ValueError, match="background must be a table like X"):
        contributions(model, X, X[:0])
    with pytest.raises(ValueError, match="n must be an integer"):
        reasons(model, X, n=0)
    with pytest.raises(ValueError, match="Set pos_label"):
        reasons(fitted("three classes"), X)


def test_reasons_are_the_largest_pushes_toward_the_risk_with_raw_values():
    model, rows = fitted("two classes"), X[:40]
    pushes = pd.DataFrame(-contributions(model, rows).values, rows.index, X.columns)
    found = pickle.loads(pickle.dumps(reasons(model, rows, n=2)))
    assert (found.pos_label, len(found)) == ("bad", 40)
    for name, listed in zip(rows.index, found, strict=True):
        raising = pushes.loc[name][lambda push: push > 0]
        assert [reason.column for reason in listed] == list(raising.nlargest(2).index)
        for column, value, contribution, share in listed:
            raw = rows.loc[name, column]
            assert value is None if pd.isna(raw) else value == raw
            assert contribution == raising[column]
            assert share == pytest.approx(contribution / raising.sum())
    frame = found.to_frame()
    assert len(frame) == sum(map(len, found))
    assert set(frame["row"]) <= set(rows.index)
    assert {type(v) for v in frame.query("column == 'late'")["value"]} == {int}
    assert repr(found).endswith("and 20 more row(s)")


@pytest.mark.parametrize(("bad", "good"), [("a", "b"), ("b", "a"), (-1, 1)])
def test_reasons_are_about_the_costly_class_however_it_sorts(bad, good):
    risk = NUMBERS["late"] + np.sin(np.arange(len(NUMBERS)))
    y = np.where(risk > risk.quantile(0.45), bad, good)  # Neither class is rare.
    worst = pd.DataFrame({"debt": [0.0], "late": [4], "weekday": [2]})
    plain = FrozenEstimator(booster().fit(NUMBERS, y))
    for model in [
        booster(cost_matrix={(bad, good): 5}),
        booster(cost_matrix=BinaryCosts(fn=0.5, pos_label=bad)),
        ThresholdTunedClassifier(plain, pos_label=bad),
        DecisionPolicy(plain, cost_matrix=ActionCosts({"go": {bad: 9}, "stop": 1})),
    ]:
        found = reasons(model.fit(NUMBERS, y), worst)
        assert (found.pos_label, found[0][0][:2]) == (bad, ("late", 4))
    assert "late" not in [r.column for r in reasons(model, worst, pos_label=good)[0]]


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::PendingDeprecationWarning"
)
def test_shap_takes_the_result():
    import shap  # slow to import

    parts = contributions(fitted("two classes"), X[:5])
    explanation = shap.Explanation(
        parts.values, parts.base_values, parts.data, feature_names=parts.feature_names
    )
    assert_array_equal(explanation[:, "late"].values, parts.values[:, 1])
    assert explanation[2].base_values == parts.base_values[2]


def test_dicts_pass_through_a_pipeline():
    X = pd.DataFrame(np.random.RandomState(0).normal(size=(200, 2)), columns=[*"ab"])
    booster = AdaCostClassifier(n_estimators=10, cv=2, random_state=0)
    model = make_pipeline(StandardScaler(), booster).fit(X, X["a"] > X["b"])
    records = X[["b", "a"]].assign(id=1).to_dict("records")
    found = contributions(model, records, records[:5])
    expected = contributions(model, X, X[:5])
    assert_allclose(found.values, expected.values, **EXACT)
    assert_array_equal(found.data, expected.data)


def test_a_tiny_reason_does_not_print_as_nothing():
    assert repr(Reasons([[Reason("age", 30, 0.001, 0.002)]], 1, [0])).endswith(" <1%")


@pytest.mark.parametrize("price", [1, 1000])
def test_no_price_makes_the_usual_class_the_risk_and_every_form_names_it(price):
    y = np.where(NUMBERS["late"] + np.sin(np.arange(len(NUMBERS))) > 4, "fraud", "ok")
    costs = ActionCosts({"approve": {"fraud": 50}, "block": {"ok": price}})
    policy = DecisionPolicy(booster(), cost_matrix=costs).fit(NUMBERS, y)
    found = reasons(policy, pd.DataFrame({"debt": [0.0], "late": [4], "weekday": [2]}))
    assert found[0][0].column == "late"
    assert (
        found.pos_label
        == found[0][0].pos_label
        == found.to_frame()["pos_label"][0]
        == "fraud"
    )
    assert "'fraud'" in repr(found[0])
