import re

import numpy as np
import pytest
from scipy.stats import norm

from adacost._decision.sweep import ScoredRows
from adacost._fit.threshold.limits import NoCutOffError, most_events
from adacost._fit.threshold.search import Constraints, find_best_cut

N_RUNS = 400
SHARE = 0.1


def draw(rng, n_rows, separation):
    """Draw normal scores, whose rates at any cut-off are known exactly."""
    is_positive = rng.random(n_rows) < SHARE
    return ScoredRows(
        rng.normal(separation * is_positive), is_positive, np.ones(n_rows)
    )


def true_rates(cut, separation):
    recall, fpr = norm.sf(cut - separation), norm.sf(cut)
    alert_rate = SHARE * recall + (1 - SHARE) * fpr
    return {
        "min_precision": SHARE * recall / alert_rate,
        "min_recall": recall,
        "max_fpr": fpr,
        "max_alert_rate": alert_rate,
    }


def simulate(objective, limits, confidence, separation=3, n_rows=4000, n_runs=N_RUNS):
    """Return the cut-off of each run, or NaN where it was refused."""
    rng = np.random.default_rng(0)
    cuts = np.full(n_runs, np.nan)
    for run in range(n_runs):
        rows = draw(rng, n_rows, separation)
        try:
            curve, best = find_best_cut(
                rows, objective, Constraints(None, limits, confidence)
            )
        except NoCutOffError:
            continue
        cuts[run] = curve["threshold"][best]
    return cuts


def miss_rate(cuts, limits, separation=3):
    rates = true_rates(cuts, separation)
    missed = [
        rates[name] < limit if name.startswith("min") else rates[name] > limit
        for name, limit in limits.items()
    ]
    return np.any(missed, axis=0).mean()


@pytest.mark.parametrize(
    ("objective", "limits"),
    [
        ("recall", {"min_precision": 0.85}),
        ("precision", {"min_recall": 0.9}),
        ("recall", {"max_fpr": 0.02}),
        ("recall", {"max_alert_rate": 0.08}),
        ("recall", {"min_precision": 0.85, "max_fpr": 0.018}),
    ],
)
@pytest.mark.slow
def test_limits_are_missed_about_as_rarely_as_confidence_says(objective, limits):
    cuts = simulate(objective, limits, confidence=0.9)
    assert np.isfinite(cuts).all()
    # 0.13 is the risk of 0.1 plus two standard errors of the simulation.
    assert 0.03 < miss_rate(cuts, limits) < 0.13
    assert miss_rate(simulate(objective, limits, None, n_runs=60), limits) > 0.3


def test_a_certified_precision_keeps_most_of_the_recall():
    cuts = simulate("recall", {"min_precision": 0.85}, confidence=0.95, n_runs=100)
    rates = true_rates(np.linspace(0, 5, 5001), 3)
    best = rates["min_recall"][rates["min_precision"] >= 0.85].max()
    assert np.isfinite(cuts).all()
    assert np.quantile(true_rates(cuts, 3)["min_recall"], 0.05) > 0.85 * best


def test_a_precision_just_under_the_limit_is_rarely_certified():
    # Every cut-off is then a false claim, and each start has its chance to make one.
    rng = np.random.default_rng(0)
    rules, certified = Constraints(None, {"min_precision": 0.501}, 0.9), 0
    for _ in range(N_RUNS):
        rows = ScoredRows(np.arange(1500.0), rng.random(1500) < 0.5, np.ones(1500))
        try:
            find_best_cut(rows, "recall", rules)
        except NoCutOffError:
            continue
        certified += 1
    assert certified / N_RUNS < 0.13


@pytest.mark.parametrize(
    ("n_rows", "n_flagged", "precision"), [(2000, 50, 1), (20_000, 10_000, 0.88)]
)
def test_precision_is_certified_with_few_positives_or_a_thin_margin(
    n_rows, n_flagged, precision
):
    ranks = np.arange(n_rows)
    is_wrong = np.diff(np.floor(np.arange(n_rows + 1) * (1 - precision))) > 0
    rows = ScoredRows(-1.0 * ranks, (ranks < n_flagged) & ~is_wrong, np.ones(n_rows))
    curve, best = find_best_cut(
        rows, "recall", Constraints(None, {"min_precision": 0.85}, 0.95)
    )
    assert curve["recall"][best] == 1


@pytest.mark.parametrize(
    ("n_rows", "order"), [(58, 59), (59, 59), (100, 99), (200, 196), (1000, 962)]
)
def test_order_statistics_of_tong_feng_and_li(n_rows, order):
    assert n_rows - most_events(n_rows, 0.05, 0.05) == order


def test_too_few_rows_to_certify_says_how_many_it_takes():
    def tune(n_negatives):
        ranks = np.arange(n_negatives + 5.0)
        rows = ScoredRows(ranks, ranks >= n_negatives, np.ones(len(ranks)))
        return find_best_cut(rows, "recall", Constraints(None, {"max_fpr": 0.05}, 0.95))

    with pytest.raises(ValueError, match=r"Too little data.*takes 59 negatives"):
        tune(58)
    curve, best = tune(59)
    assert curve["threshold"][best] == 58.5


@pytest.mark.parametrize(
    ("limits", "attainable"),
    [
        ({"min_precision": 0.9}, 2 / 3),
        ({"min_precision": 0.6, "min_recall": 0.9}, 2 / 3),
        ({"min_recall": 1, "max_fpr": 0.1}, 3 / 4),
        ({"max_alert_rate": 0.1}, 1 / 7),
    ],
)
def test_an_unmet_limit_gives_the_best_value_that_works(limits, attainable):
    is_positive = np.array([0, 1, 0, 0, 1, 1, 0], dtype=bool)
    rows = ScoredRows(np.arange(7.0), is_positive, np.ones(7))
    with pytest.raises(ValueError, match="best attainable") as error:
        find_best_cut(rows, "f1", Constraints(None, limits, None))
    shown = float(re.search(r"rows is ([\d.]+)\.", str(error.value))[1])
    assert shown == pytest.approx(attainable, abs=1e-6)
    curve, _ = find_best_cut(
        rows, "f1", Constraints(None, limits | {[*limits][-1]: shown}, None)
    )
    assert curve["alert_rate"][curve["allowed"]].max() > 0
