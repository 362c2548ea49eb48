"""Every kind of ``scoring``, on a frozen model whose scores are the first column."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, fbeta_score, make_scorer

from adacost import BinaryCosts, ThresholdTunedClassifier
from adacost.metrics import (
    best_f_score,
    cost_loss,
    make_cost_scorer,
    make_ranking_scorer,
    savings_score,
)

MATRIX = [[0, 2], [7, 1]]
REFERENCES = {
    "f1": f1_score,
    "precision": partial(metrics.precision_score, zero_division=0),
    "recall": metrics.recall_score,
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "matthews_corrcoef": metrics.matthews_corrcoef,
    "g_mean": geometric_mean_score,
    "savings": partial(savings_score, cost_matrix=MATRIX),
    "neg_cost": lambda *pair, **weights: -cost_loss(*pair, MATRIX, **weights),
}


def draw(n_rows=60, seed=0, decimals=1):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.25).astype(int)
    return rng.normal(1.5 * y).round(decimals)[:, None], y


def tune(X, y, fit=None, **settings):
    model = FrozenEstimator(LogisticRegression().fit(X, y))
    return ThresholdTunedClassifier(model, **settings).fit(X, y, **fit or {})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("seed", range(3))
def test_named_objectives_equal_brute_force(name, seed):
    X, y = draw(seed=seed, decimals=seed % 2)
    weights = np.random.default_rng(seed).choice([0, 0.4, 1, 5], len(y))
    tuner = tune(X, y, {"sample_weight": weights}, scoring=name, cost_matrix=MATRIX)
    proba = tuner.estimator_.predict_proba(X)[:, 1]
    score = partial(REFERENCES[name], y, sample_weight=weights)
    best = max(score((proba > cut).astype(int)) for cut in [-1, *np.unique(proba)])
    assert tuner.best_score_ == pytest.approx(best)
    assert score(tuner.predict(X)) == pytest.approx(best)


@pytest.mark.parametrize(
    "scoring",
    [
        f1_score,
        make_scorer(f1_score),
        make_scorer(partial(fbeta_score, beta=1)),
        "jaccard",  # it rises and falls with F1
        lambda y, flags: 2 * int(y @ flags) / int(y.sum() + flags.sum()),
        lambda model, X, y: f1_score(y, model.predict(X)),
    ],
)
def test_other_scorers_find_the_exact_cut_off(scoring):
    X, y = draw()
    assert tune(X, y, scoring=scoring).best_threshold_ == tune(X, y).best_threshold_


@pytest.mark.parametrize("limits", [{}, {"min_recall": 0.95}])
def test_a_function_is_called_a_bounded_number_of_times(limits):
    calls = []

    def f1(y, flags):
        calls.append(1)
        return 2 * (y @ flags) / (y.sum() + flags.sum())

    X, y = draw(20_000, decimals=9)
    tuner, exact = tune(X, y, scoring=f1, **limits), tune(X, y, **limits)
    assert len(calls) < 500
    assert exact.best_score_ - 1e-3 < tuner.best_score_ <= exact.best_score_ + 1e-12
    assert tuner.curve_["objective"] == pytest.approx(tuner.curve_["f1"])


def test_a_function_gets_weights_or_is_refused():
    X, y = draw()
    fit = {"sample_weight": np.linspace(0.1, 9, len(y))}
    expected = pytest.approx(tune(X, y, fit).best_score_)
    assert tune(X, y, fit, scoring=f1_score).best_score_ == expected
    assert tune(X, y, fit, scoring=make_scorer(f1_score)).best_score_ == expected
    with pytest.raises(ValueError, match="sample_weight, which <lambda> does not take"):
        tune(X, y, fit, scoring=lambda y, flags: 0.0)


def test_a_function_may_divide_by_zero_where_nothing_is_flagged():
    X, y = draw()
    tuner = tune(X, y, scoring=lambda y, flags: int(y @ flags) / int(flags.sum()))
    assert tuner.best_threshold_ == tune(X, y, scoring="precision").best_threshold_


@pytest.mark.parametrize("labels", [("ok", "fraud"), (1, -1)])
def test_the_rare_class_is_tuned_whoever_names_it(labels):
    X, y = draw()
    expected = np.array(labels)[tune(X, y).predict(X)]
    named, rare = np.array(labels)[y], labels[1]
    for settings in (
        {"pos_label": rare},
        {"pos_label": rare, "scoring": f1_score},
        {"pos_label": rare, "scoring": "jaccard"},
        {"scoring": make_scorer(fbeta_score, pos_label=rare, beta=1)},
        {"scoring": partial(f1_score, pos_label=rare)},
        {"scoring": "f1", "cost_matrix": BinaryCosts(pos_label=rare)},
    ):
        tuner = tune(X, named, **settings)
        assert tuner.pos_label_ == rare
        assert (tuner.predict(X) == expected).all()
    if isinstance(rare, str):
        assert (tune(X, named).predict(X) == expected).all()
    else:
        with pytest.warns(UserWarning, match=f"Set pos_label={rare!r}"):
            tune(X, named)


@pytest.mark.parametrize(
    "other",
    [
        {"cost_matrix": BinaryCosts(pos_label=1)},
        {"scoring": make_cost_scorer(BinaryCosts(pos_label=1))},
        {"scoring": make_scorer(f1_score, pos_label=1)},
        {"scoring": make_scorer(f1_score)},
        {"scoring": partial(f1_score, pos_label=1)},
    ],
)
def test_pos_labels_that_disagree_are_refused(other):
    X, y = draw()
    with pytest.raises(ValueError, match="only one positive class"):
        tune(X, 1 - 2 * y, pos_label=-1, **other)


@pytest.mark.parametrize("wrap", [partial, make_scorer])
def test_a_metric_of_both_classes_names_no_positive(wrap):
    X, y = draw()
    tuner = tune(X, 1 - 2 * y, pos_label=-1, scoring=wrap(f1_score, average="macro"))
    assert tuner.best_score_ == pytest.approx(
        tune(X, y, scoring="f1_macro").best_score_
    )


def test_every_way_to_state_costs_gives_one_cut_off():
    X, y = draw(300, decimals=3)
    amounts = np.random.default_rng(0).lognormal(2, 1.5, len(y))
    X = pd.DataFrame({"x": X[:, 0], "Amount": amounts}, index=np.arange(len(y))[::-1])
    costs = BinaryCosts(fp=10, fn="Amount", tp=10)
    by_row = {"sample_cost": [[[0, 10], [amount, 10]] for amount in amounts]}
    tuner = tune(X, y, cost_matrix=costs)
    assert -tuner.best_score_ == pytest.approx(
        cost_loss(y, tuner.predict(X), costs, X=X)
    )
    for other in (
        tune(X, y, by_row),
        tune(X, y, by_row, scoring=make_cost_scorer()),
        tune(X, y, scoring=make_cost_scorer(costs)),
        tune(X, y, scoring=make_cost_scorer(costs), cost_matrix=costs),
        tune(X, y, scoring=savings_score, cost_matrix=costs),
        tune(X, y, {"sample_cost": 100 * np.array(by_row["sample_cost"])}),
    ):
        assert other.best_threshold_ == tuner.best_threshold_


def test_dearer_misses_give_more_alerts():
    X, y = draw(2000, decimals=3)
    alerts = [
        tune(X, y, cost_matrix=BinaryCosts(fn=ratio)).predict(X).sum()
        for ratio in (1, 5, 30, 1e9)
    ]
    assert (np.diff(alerts) > 0).all()


@pytest.mark.parametrize(
    "scoring",
    [
        "roc_auc",
        "average_precision",
        "neg_log_loss",
        "h_measure",
        metrics.get_scorer("roc_auc"),
        metrics.roc_auc_score,
        make_scorer(metrics.average_precision_score),
        make_scorer(best_f_score),
        best_f_score,
        make_ranking_scorer("best_f_score"),
    ],
)
def test_a_ranking_metric_is_refused_with_the_reason(scoring):
    with pytest.raises(ValueError, match="which no cut-off changes"):
        tune(*draw(), scoring=scoring)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scoring": "F1"}, "scoring must be one of"),
        ({"scoring": ["f1", "recall"]}, "scoring must be one of"),
        ({"scoring": metrics.zero_one_loss}, "greater_is_better=False"),
        ({"scoring": cost_loss}, "scoring='neg_cost'"),
        ({"scoring": metrics.confusion_matrix}, "must return one number"),
        ({"scoring": lambda y, flags: np.nan}, "undefined"),
        ({"scoring": "savings", "cost_matrix": BinaryCosts(1, 1, tp=-9)}, "'neg_cost'"),
        ({"cost_matrix": [[1, 0], [0, 5]]}, "negate them"),
        (
            {"scoring": make_cost_scorer(MATRIX), "cost_matrix": "balanced"},
            "different costs",
        ),
    ],
)
def test_what_cannot_be_maximised_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        tune(*draw(), **settings)


def test_a_constant_scorer_warns():
    with pytest.warns(UserWarning, match="is 0.5 at every cut-off"):
        tune(*draw(), scoring=lambda y, flags: 0.5)


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("pos_label", [0, 0.0, False])
def test_a_scorer_s_pos_label_is_read_in_any_numeric_type(dtype, pos_label):
    X, y = draw()
    scoring = make_scorer(f1_score, pos_label=pos_label)
    tuner = tune(X, (1 - y).astype(dtype), scoring=scoring, thresholds=[0.1, 0.5])
    assert tuner.pos_label_ == 0


def test_a_scorer_s_pos_label_is_read_whatever_its_metric_makes_of_few_rows():
    def recall_if_precise(y, taken, pos_label):
        hits = np.sum((y == pos_label) & (taken == pos_label))
        return hits * (hits >= 0.7 * np.sum(taken == pos_label))

    X, y = draw()
    scoring = make_scorer(recall_if_precise, pos_label="fraud")
    assert tune(X, np.where(y, "fraud", "ok"), scoring=scoring).pos_label_ == "fraud"
