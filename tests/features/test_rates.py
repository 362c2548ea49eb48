"""Wide columns: their class rates, and that no label leaks through them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit

from adacost import AdaCostClassifier
from adacost._features.rates import RateCounter


def named(codes):
    return np.char.add("m", codes.astype(str))


def quick(**parameters):
    return AdaCostClassifier(**{"n_estimators": 40, "random_state": 0} | parameters)


@pytest.mark.parametrize("is_in_time", [False, True])
def test_rates_equal_a_loop_over_the_allowed_rows(is_in_time):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(-1, 6, 100), rng.integers(2, size=100)
    weights, parts = rng.uniform(1, 3, 100), rng.integers(5, size=100)
    train = np.arange(80)
    counter = RateCounter(y, weights, np.arange(2), None if is_in_time else parts)
    rates, counts = counter.cross_fit(codes, 6, train)
    prior = (weights[train] @ y[train] + 0.5) / (weights[train].sum() + 1)
    for row in range(100):
        if row >= 80:
            sources = train
        else:  # In time order there are 20 blocks, of 4 rows.
            is_source = train < row // 4 * 4 if is_in_time else parts[:80] != parts[row]
            sources = train[is_source]
        same = sources[codes[sources] == codes[row]]
        rate = (weights[same] @ y[same] + 10 * prior) / (weights[same].sum() + 10)
        assert rates[row] == pytest.approx(logit(rate) - logit(prior), abs=1e-12)
        share = weights[same].sum() / (weights[sources].sum() or 1)
        assert counts[row] == pytest.approx(share * weights.sum())


def test_with_a_time_rates_skip_neighbouring_blocks_and_new_rows_get_milder_ones():
    rng, rows = np.random.default_rng(0), np.arange(200)
    codes, y, blocks = rng.integers(4, size=200), rng.random(200) < 0.3, rows // 40
    counter = RateCounter(y * 1, np.ones(200), np.arange(2), blocks, times=rows * 1.0)

    def by_hand(is_source, weight):
        prior = (y.sum() + 0.5) / 201
        n_positive, n_rows = weight * y[is_source].sum(), weight * is_source.sum()
        return logit((n_positive + 10 * prior) / (n_rows + 10)) - logit(prior)

    assert_allclose(
        counter.cross_fit(codes, 4, rows)[0],
        [by_hand((codes == codes[r]) & (abs(blocks - blocks[r]) > 1), 1) for r in rows],
    )
    new = [by_hand(codes == level, 0.4) for level in range(4)]
    assert_allclose(counter.table(codes, 4)[0, :4], new)


def test_a_level_that_lacks_a_class_has_one_rate_for_it_in_folds_and_in_predict():
    rows = np.arange(300)
    codes, y = rows // 150, np.where(rows >= 290, 2, rows % 2)
    counter = RateCounter(y, np.ones(300), np.arange(3), rows % 5)
    in_folds = counter.cross_fit(codes, 2, train=rows[rows % 3 > 0])
    smoothed_over_share = 10 / (150 + 10)
    assert counter.table(codes, 2)[2, 0] == pytest.approx(np.log(smoothed_over_share))
    assert_allclose(in_folds[2, :150], np.log(smoothed_over_share))


@pytest.mark.parametrize("cv", ["auto", TimeSeriesSplit(3)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_thousand_levels_are_told_apart(n_classes, cv):
    rng = np.random.default_rng(0)
    merchant = rng.integers(1000, size=16_000)
    y = np.where(rng.random(16_000) < 0.8, merchant % n_classes, 0)
    table = pd.DataFrame({"merchant": named(merchant)})
    model = quick(cv=cv).fit(table[:12_000], y[:12_000])
    assert (
        np.mean(model.predict(table[12_000:]) == merchant[12_000:] % n_classes) > 0.93
    )


@pytest.mark.parametrize("n_levels", [30, 600, 5000])
def test_random_levels_teach_nothing(n_levels):
    rng = np.random.default_rng(n_levels)
    table = pd.DataFrame({"noise": named(rng.integers(n_levels, size=8000))})
    y = rng.random(8000) < 0.1
    with pytest.warns(UserWarning, match="learnt nothing"):
        model = quick().fit(table[:4000], y[:4000])
    risk = model.predict_proba(table[4000:])[:, 1]
    assert log_loss(y[4000:], risk) < log_loss(y[4000:], np.full(4000, 0.1)) + 0.002


def test_unique_ids_change_nothing_and_are_not_saved():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("abc"))
    y = rng.random(1000) < expit(2 * table["a"] - 2)
    with_ids = table.assign(id=[f"payment-{row}" for row in range(1000)])
    with pytest.warns(UserWarning, match="'id' looks like an identifier"):
        model = quick().fit(with_ids, y)
    expected = quick().fit(table, y).predict_proba(table)
    assert_array_equal(model.predict_proba(with_ids), expected)
    assert b"payment-" not in pickle.dumps(model)


def test_repeated_customers_under_groups_leave_new_ones_calibrated():
    rng = np.random.default_rng(0)
    customer = np.arange(2000).repeat(4)
    score = rng.normal(size=2000)
    y = (rng.random(2000) < expit(1.5 * score - 1.5))[customer]
    table = pd.DataFrame({"customer": named(customer), "score": score[customer]})
    model = quick().fit(table[:4000], y[:4000], groups=customer[:4000])
    risk = model.predict_proba(table[4000:])[:, 1]
    assert np.abs(risk - expit(1.5 * table["score"][4000:] - 1.5)).mean() < 0.04
    assert model.feature_importances_[0] == 0


def test_a_busy_day_gets_a_rate_of_its_own():
    rng = np.random.default_rng(0)
    day = rng.integers(700, size=20_000)
    y = rng.random(20_000) < np.where(rng.random(700) < 0.2, 0.7, 0.02)[day]
    table = pd.DataFrame({"day": day.astype("datetime64[D]")})
    model = quick(n_estimators=10).fit(table[:15_000], y[:15_000])
    assert roc_auc_score(y[15_000:], model.predict_proba(table[15_000:])[:, 1]) > 0.9


def test_rates_do_not_depend_on_which_label_sorts_first():
    rng = np.random.default_rng(0)
    merchant = rng.integers(40, size=1000)
    table, y = pd.DataFrame({"m": named(merchant)}), rng.random(1000) < merchant / 80
    cv = [(np.arange(1000) % 2 == fold, np.arange(1000) % 2 != fold) for fold in (0, 1)]
    one, other = (quick(cv=cv).fit(table, t).predict_proba(table) for t in (y, ~y))
    assert_allclose(one, other[:, ::-1], atol=1e-8)


def test_copies_that_share_an_id_are_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": named(np.arange(600)), "x": rng.normal(size=600)})
    y = (table["x"] + rng.normal(size=600) > 1).to_numpy()
    rows = np.r_[np.arange(600), np.flatnonzero(y)]
    with pytest.warns(UserWarning, match="'id' has .* small levels that recur"):
        quick(n_estimators=5).fit(table.iloc[rows], y[rows])


@pytest.mark.filterwarnings("ignore:.*groups.*ignored")
def test_in_time_order_a_customer_s_past_informs_their_future():
    rng = np.random.default_rng(0)
    customer = rng.integers(100, size=3000)
    table, y = pd.DataFrame({"c": named(customer)}), rng.random(3000) < customer / 150
    model = quick(cv=TimeSeriesSplit(2), n_estimators=10)
    model.fit(table[:2000], y[:2000], groups=customer[:2000])
    assert roc_auc_score(y[2000:], model.predict_proba(table[2000:])[:, 1]) > 0.68
