"""Blanks, worded reasons, out-of-fold probabilities, and what the decisions rest on."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy
from adacost.explain import blank_sensitivity, contributions, cost_sensitivity, reasons
from adacost.export import onnx_inputs, to_onnx
from adacost.metrics import cost_report, monitor

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "late": RNG.poisson(1, 1500).astype(float),
        "job": RNG.choice(["a", "b", "c"], 1500),
        "debt": RNG.normal(size=1500),
    }
)
Y = (X["late"] + X["debt"] + (X["job"] == "c") + RNG.normal(size=1500) > 3).astype(int)
# Honest applicants leave fields blank more often, which the trees would learn.
GAPPED = X.mask((RNG.random(X.shape) < 0.2) & (Y == 0).to_numpy()[:, None])
FILLS = {"late": np.inf, "job": "c", "debt": 0.5}


def booster(**params):
    return AdaCostClassifier(
        **{"n_estimators": 20, "cv": 2, "random_state": 0} | params
    )


@pytest.fixture(scope="module")
def model():
    return booster(missing_as=FILLS, monotonic_cst={"late": 1}).fit(GAPPED, Y)


def test_missing_as_equals_filling_the_table(model):
    filled = GAPPED.fillna(FILLS | {"late": GAPPED["late"].max()})
    expected = booster(monotonic_cst={"late": 1}).fit(filled, Y).predict_proba(filled)
    for table in (GAPPED, pl.from_pandas(GAPPED), GAPPED.to_dict("records")):
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_proba(table), expected
        )
    blank = dict.fromkeys(X)
    assert_array_equal(*model.predict_proba([blank, FILLS | {"late": 99}]))
    assert_array_equal(
        contributions(model, GAPPED[:50]).values,
        contributions(model, filled[:50]).values,
    )
    assert reasons(model, [blank])[0][0][:2] == ("late", None)
    exported = to_onnx(model)
    session = InferenceSession(exported.SerializeToString())
    assert_allclose(
        session.run(["probabilities"], onnx_inputs(exported, GAPPED))[0], expected
    )
    assert not monitor(model, GAPPED).alarms


def test_missing_as_on_an_array():
    table = GAPPED[["late", "debt"]].to_numpy()
    model = booster(missing_as={0: -np.inf}).fit(table, Y)
    assert_array_equal(*model.predict_proba(np.array([[np.nan, 1], [0, 1]])))


@pytest.mark.parametrize(
    ("fills", "table", "message"),
    [
        ({"late": "none"}, X, "missing_as needs a number"),
        ({"job": "z"}, X, "'job' has neither 'z' nor blanks"),
        ({"job": np.inf}, X, "missing_as needs a number"),
        ({"at": 0}, X.assign(at=pd.Timestamp("2025-01-01")), "Fill dates"),
        ({"late": None}, X, "missing_as must be a dict"),
        ({"lat": 0}, X, "missing_as names the column 'lat'"),
        ({0: 0}, sparse.csr_array(X[["late"]]), "missing_as needs dense data"),
    ],
)
def test_bad_fills_are_refused(fills, table, message):
    with pytest.raises(ValueError, match=message):
        booster(missing_as=fills).fit(table, Y)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.to_dict("records"),
    ],
)
def test_blank_sensitivity_counts_what_a_blank_changes(convert, model):
    found = pd.DataFrame(blank_sensitivity(model, convert(X))).set_index("column")
    before, after = model.predict(X), model.predict(X.assign(job="c"))
    assert found.loc["job"].tolist() == [
        (before != after).sum(),
        (before > after).sum(),
        (before < after).sum(),
    ]
    assert found.loc["late", "to_0"] == 0 < found.loc["late", "to_1"]


@pytest.mark.parametrize("capacity", [None, {"check": 0.05}])
def test_cost_sensitivity_equals_a_policy_with_that_cost(capacity, model):
    def decide(lend=40, check=3, refuse=8):
        costs = ActionCosts({"lend": {1: lend}, "check": check, "refuse": {0: refuse}})
        policy = DecisionPolicy(
            FrozenEstimator(model), cost_matrix=costs, capacity=capacity
        ).fit(GAPPED, Y)
        return policy, policy.predict(GAPPED)

    policy, before = decide()
    found = pd.DataFrame(cost_sensitivity(policy, GAPPED, Y, baseline="lend"))
    assert len(found) == 6
    assert found["true"].isna().tolist() == (found["action"] == "check").tolist()
    for line in found.itertuples():
        stated = {"lend": 40, "check": 3, "refuse": 8}[line.action]
        other, after = decide(**{line.action: stated * line.factor})
        kept, changed = (
            cost_report(Y, each, other.cost_matrix, baseline="lend").money_saved
            for each in (before, after)
        )
        assert_allclose(
            [line.money_saved, line.n_changed, line.gain],
            [kept, (before != after).sum(), changed - kept],
        )


def test_reasons_take_wording_exclusions_and_a_least_share(model):
    row = [{"late": 4, "job": "c", "debt": 1.5}]
    plain = {reason.column: reason for reason in reasons(model, row)[0]}
    assert len(plain) == 3
    found = reasons(
        model,
        row,
        wording={"late": "{value} late {payments}", "debt": "{:.0%}".format},
        exclude=["job"],
    )
    assert found[0] == [plain["debt"], plain["late"]]
    assert found.to_frame()["text"].tolist() == ["150%", "4 late {payments}"]
    assert "4 late {payments}" in repr(found)
    assert reasons(model, row, min_share=plain["late"].share + 0.01)[0] == [
        plain["debt"]
    ]
    assert reasons(model, row, wording={"debt": "{value:.0%}"})[0][0].text == "150%"
    with pytest.raises(ValueError, match="cannot show 'c'"):
        reasons(model, row, wording={"job": "{value:.0%}"})
    with pytest.raises(ValueError, match="must name columns of X"):
        reasons(model, row, exclude=["sex"])


def test_out_of_fold_probabilities_are_honest_and_kept_only_if_asked():
    noise = RNG.normal(size=(1500, 10))
    table = np.c_[X["debt"], noise]
    kept = booster(keep_out_of_fold=True, n_estimators=60, cv=3).fit(
        table[:1000], Y[:1000]
    )
    proba = kept.out_of_fold_proba_[:, 1]
    fresh = roc_auc_score(Y[1000:], kept.predict_proba(table[1000:])[:, 1])
    assert roc_auc_score(Y[:1000], proba) == pytest.approx(fresh, abs=0.06)
    assert proba.mean() == pytest.approx(Y[:1000].mean(), abs=0.005)
    plain = booster(n_estimators=60, cv=3).fit(table[:1000], Y[:1000])
    assert not hasattr(plain, "out_of_fold_proba_")
    assert_array_equal(plain.predict_proba(table), kept.predict_proba(table))
    forward = booster(keep_out_of_fold=True, cv=TimeSeriesSplit(2)).fit(table, Y)
    assert_array_equal(
        np.isnan(forward.out_of_fold_proba_[:, 0]), np.arange(1500) < 500
    )
    with pytest.raises(ValueError, match="keep_out_of_fold needs folds"):
        AdaCostClassifier(calibration=None, keep_out_of_fold=True).fit(table, Y)


def test_a_blank_is_not_put_into_words_for_a_value():
    table = pd.DataFrame({"debt": np.where(np.arange(200) % 4, 1.0, np.nan)})
    model, blank = booster().fit(table, table["debt"].isna()), table[:1]
    texts = [
        reasons(model, blank, wording={"debt": words})[0][0].text
        for words in ("{value} is too high", "Debt", repr)
    ]
    assert texts == [None, "Debt", "None"]
