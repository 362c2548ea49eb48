"""Serving from Python: dicts in, files without pickle, and damaged files."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
)
from adacost.metrics import make_cost_scorer

# The helper sets cv for every model, also for those that hold no rows out.
pytestmark = pytest.mark.filterwarnings("ignore:Without calibration no rows are held")

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "amount": RNG.integers(1, 400, 600) / 4,
        "age": RNG.integers(18, 80, 600),
        "debt": np.where(RNG.random(600) < 0.2, np.nan, RNG.random(600)),
        "channel": RNG.choice(["web", "till", None], 600),
        "merchant": np.char.add("m", RNG.integers(30, size=600).astype(str)),
        "when": pd.to_datetime(RNG.integers(0, 10**7, 600) + 1_700_000_000, unit="s"),
    }
)
Y = ((TABLE["merchant"] < "m15") | (TABLE["age"] < 30)).to_numpy()
Y = Y ^ (RNG.random(600) < 0.1)
NUMBERS = TABLE[["amount", "age"]]
COSTS = BinaryCosts(fp=20, fn="amount")
ACTIONS = ActionCosts({"pass": {True: "amount"}, "ask": 8, "block": {False: 20}})
TRUSTED = {
    "adacost.ActionCosts",
    "adacost.AdaCostClassifier",
    "adacost.BinaryCosts",
    "adacost.DecisionPolicy",
    "adacost.Limit",
    "adacost.MinimumCostClassifier",
    "adacost.ThresholdTunedClassifier",
    "adacost.metrics.CostScorer",
}


def booster(*learner, **parameters):
    return AdaCostClassifier(
        *learner, n_estimators=10, cv=2, random_state=0, **parameters
    )


MODELS = {
    "booster": (booster(cost_matrix=COSTS, monotonic_cst={1: -1}), TABLE),
    "textbook": (booster(beta={(True, False): 1.1}), TABLE),
    "own learner": (booster(DecisionTreeClassifier(max_depth=2)), NUMBERS),
    "minimum cost": (
        MinimumCostClassifier(LogisticRegression(), cost_matrix=COSTS),
        NUMBERS,
    ),
    "tuner": (
        ThresholdTunedClassifier(
            booster(), scoring=make_cost_scorer({(True, False): 3}), cv=2
        ),
        TABLE,
    ),
    "policy": (
        DecisionPolicy(
            booster(),
            cost_matrix=ACTIONS,
            capacity={"ask": 0.1},
            class_prior={False: 0.8, True: 0.2},
            cv=2,
        ),
        TABLE,
    ),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    model, table = MODELS[request.param]
    return model.fit(table, Y), table


def answers(model, X):
    names = ("predict", "predict_proba", "predict_cost", "decision_function")
    return [getattr(model, name)(X) for name in names if hasattr(model, name)]


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        if one.dtype.kind == "f":
            assert one == pytest.approx(other, rel=1e-12, abs=1e-12)
        else:
            assert_array_equal(one, other)


def test_records_in_any_order_equal_the_frame(fitted):
    model, table = fitted
    from_json = json.loads(
        table[:40].to_json(orient="records", date_format="iso", double_precision=15)
    )
    for records in (table[:40].to_dict("records"), from_json):
        records = [{"id": 7} | dict(reversed(record.items())) for record in records]
        assert_same(answers(model, records), answers(model, table[:40]))
        for row in range(8):
            alone = answers(model, records[row : row + 1])
            assert_same(alone, answers(model, table[row : row + 1]))


def test_an_absent_key_is_named(fitted):
    model, table = fitted
    records = table[:2].to_dict("records")
    del records[1]["age"]
    with pytest.raises(ValueError, match="the key 'age'; record 1 has only"):
        model.predict(records)


def test_records_can_be_fitted_on_too():
    records = TABLE.to_dict("records")
    expected = booster().fit(TABLE, Y).predict_proba(TABLE)
    assert_array_equal(booster().fit(records, Y).predict_proba(TABLE), expected)
    pipeline = make_pipeline(DictVectorizer(), LogisticRegression())
    records = NUMBERS.to_dict("records")
    assert MinimumCostClassifier(pipeline).fit(records, Y).score(records, Y) > 0.6


def test_records_need_names_and_a_list():
    with pytest.raises(ValueError, match="this model has no names"):
        booster().fit(NUMBERS.to_numpy(), Y).predict([{"amount": 1, "age": 2}])
    with pytest.raises(ValueError, match=r"pass \[record\]"):
        booster().fit(NUMBERS, Y).predict({"amount": 1, "age": 2})


def test_skops_round_trip_needs_only_the_documented_types(fitted):
    model, table = fitted
    saved = skops.io.dumps(model)
    untrusted = skops.io.get_untrusted_types(data=saved)
    assert {name for name in untrusted if not name.startswith("sklearn.")} <= TRUSTED
    loaded = skops.io.loads(saved, trusted=untrusted)
    assert_same(answers(loaded, table), answers(model, table))
    assert repr(loaded) == repr(model)


def test_skops_keeps_a_frozen_model():
    frozen = FrozenEstimator(booster().fit(TABLE, Y))
    model = MinimumCostClassifier(frozen, cost_matrix=COSTS).fit(TABLE, Y)
    saved = skops.io.dumps(model)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert_same(answers(loaded, TABLE), answers(model, TABLE))


def load(state):
    model = AdaCostClassifier.__new__(AdaCostClassifier)
    model.__setstate__(state)
    return model


def test_damaged_trees_are_refused():
    intact = booster().fit(TABLE, Y).__getstate__()
    assert_array_equal(load(intact).classes_, [False, True])
    damages = [
        (name, lambda values: values[..., :-1])
        for name in ("features", "edges", "edge_starts", "roots", "nodes", "votes")
    ]
    for name in ("features", "edge_starts", "roots"):
        damages += [(name, np.negative), (name, lambda values: values + 10**6)]
    damages += [
        ("tables", lambda _: np.ones((1, 1, 256))),
        ("votes", lambda v: v * np.nan),
    ]

    def with_field(field, value):
        def damage(nodes):
            nodes[field][np.flatnonzero(nodes["left"])[1]] = value
            return nodes

        return "nodes", damage

    damages += [with_field("left", value) for value in (-1, 1, 10**6)]
    damages += [with_field("feature", value) for value in (-1, 10**6)]
    for name, damage in damages:
        state = copy.deepcopy(intact)
        forest = state["_booster_"]["learners"]
        forest[name] = damage(forest[name])
        with pytest.raises(ValueError, match="saved model is damaged"):
            load(state)
