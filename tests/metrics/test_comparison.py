import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from adacost import ActionCosts, BinaryCosts
from adacost.metrics import compare_savings, cost_report, savings_score

RATE, SIGMA, CUT, FEE = 0.02, 1.2, 2.5, 5
SEPARATION = {"old": 2.4, "new": 3.0}
COSTS = BinaryCosts(fp=FEE, fn=lambda amounts: amounts, tp=FEE)


def draw(rng, n_groups, size=1):
    """Draw payments in groups that share their label, scale and most of their score."""
    y = np.repeat(rng.random(n_groups) < RATE, size)
    amounts = np.repeat(rng.lognormal(4, SIGMA, n_groups), size)
    shared = 0.8 * np.repeat(rng.normal(size=n_groups), size)
    rules = {
        name: shared + 0.6 * rng.normal(size=len(y)) + shift * y > CUT
        for name, shift in SEPARATION.items()
    }
    return y, rules, amounts


def true_savings(name):
    recall, baseline = norm.sf(CUT - SEPARATION[name]), RATE * np.exp(4 + SIGMA**2 / 2)
    alerts = RATE * recall + (1 - RATE) * norm.sf(CUT)
    return recall - FEE * alerts / baseline


@pytest.mark.filterwarnings("ignore:The intervals cannot be trusted")
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.slow
def test_intervals_cover_a_rare_class_with_heavy_tailed_amounts(size):
    rng, hits = np.random.default_rng(0), []
    old, new = map(true_savings, SEPARATION)
    groups = np.arange(8000 * size) // size if size > 1 else None
    for seed in range(300):
        y, rules, amounts = draw(rng, 8000, size)
        result = compare_savings(
            y, rules, COSTS, X=amounts, groups=groups, random_state=seed
        )
        intervals = *result.interval.values(), result.difference_interval["new"]
        low, high = np.transpose(intervals)
        hits.append((low <= [old, new, new - old]) & ([old, new, new - old] <= high))
    assert 0.93 <= np.mean(hits) <= 0.97


def test_estimates_are_the_metrics_own_and_a_seed_repeats_them():
    y, rules, amounts = draw(np.random.default_rng(0), 30_000)
    rules["same"] = rules["old"]
    options = {"X": amounts, "sample_weight": np.arange(len(y)) % 3}
    result = compare_savings(y, rules, COSTS, random_state=0, **options)
    old, new, _ = (savings_score(y, rule, COSTS, **options) for rule in rules.values())
    assert_allclose(list(result.savings.values()), [old, new, old])
    assert_allclose(list(result.difference.values()), [0, new - old, 0])
    assert result.difference_interval["same"] == (0, 0)
    report = cost_report(y, rules["new"], COSTS, baseline=rules["old"], **options)
    assert_allclose(result.money_difference["new"], report.money_saved)
    again = compare_savings(y, rules, COSTS, random_state=0, **options)
    assert pickle.loads(pickle.dumps(result)).interval == again.interval
    assert str(result).splitlines()[2].split()[:2] == ["new", f"{new:.1%}"]


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_a_share_of_many_rows_gets_the_binomial_interval(confidence):
    y, missed = np.arange(40_000) % 4 == 0, np.arange(40_000) < 12_000
    options = {"confidence": confidence, "random_state": 0}
    low, high = compare_savings(y, {"a": y & ~missed}, **options).interval["a"]
    margin = norm.ppf(0.5 + confidence / 2) * np.sqrt(0.3 * 0.7 / 10_000)
    assert_allclose([0.7 - low, high - 0.7], margin, rtol=0.1)


def test_it_says_when_a_few_rows_carry_most_of_the_cost():
    y, rules, amounts = draw(np.random.default_rng(0), 30_000)
    amounts[y.argmax()] = 1e5
    with pytest.warns(UserWarning, match="cannot be trusted: five rows or fewer"):
        result = compare_savings(y, rules, COSTS, X=amounts)
    assert result.caveat in str(result)
    with pytest.warns(UserWarning, match="five groups or fewer"):
        result = compare_savings(y, rules, COSTS, X=amounts, groups=np.zeros(len(y)))
    assert result.interval["new"] == (-np.inf, np.inf)


def test_gains_are_compared_in_money():
    y, rules, _ = draw(np.random.default_rng(0), 30_000)
    costs = ActionCosts({"lend": {False: -2, True: 50}, "refuse": 0})
    rules = {name: np.where(rule, "refuse", "lend") for name, rule in rules.items()}
    result = compare_savings(y, rules, costs, random_state=0)
    assert np.isnan(result.savings["new"])
    low, high = result.money_difference_interval["new"]
    assert 0 < low < result.money_difference["new"] < high
    assert "money saved" in str(result)


@pytest.mark.parametrize(
    ("rules", "options", "message"),
    [
        ([0, 1], {}, "dict of each rule's decisions"),
        ({"a": [0]}, {}, r"predictions\['a'\] must have the same length"),
        ({"a": [0, 1]}, {"confidence": 95}, "confidence must be"),
        ({"a": [0, 1]}, {"groups": [1]}, "groups must hold one value per row"),
    ],
)
def test_bad_input(rules, options, message):
    with pytest.raises(ValueError, match=message):
        compare_savings([0, 1], rules, **options)


def test_groups_may_name_a_column():
    y, rules, _ = draw(np.random.default_rng(0), 2000, size=2)
    cards = np.arange(4000) // 2
    X = [{"card": card} for card in cards.tolist()]
    by_name, by_value = (
        compare_savings(y, rules, X=X, groups=groups, random_state=0)
        for groups in ("card", cards)
    )
    assert by_name.difference_interval == by_value.difference_interval
