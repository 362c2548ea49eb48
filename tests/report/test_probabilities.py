"""Gaps beyond chance are flagged, and the AUC and the slope have honest intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import binom

from adacost._decision.rule import Rule
from adacost._evaluation.decisions import Decisions
from adacost.report import _probabilities as probabilities
from adacost.report._case import Case


@pytest.fixture
def flags(monkeypatch):
    """Return a function that gives the warnings about some risks and their labels."""
    monkeypatch.setattr(probabilities, "draw", lambda *_: None)

    def find(risks, hits, amounts):
        costs, classes = np.zeros((len(risks), 2, 2)), np.arange(2)
        costs[:, 0, 1], costs[:, 1, 0] = 1, amounts
        taken, proba = (
            (risks * amounts > 1 - risks).astype(int),
            np.c_[1 - risks, risks],
        )
        decisions = Decisions(Rule(classes, classes), taken, costs, proba, proba)
        decisions, rows = decisions.with_labels(hits.astype(int)), np.arange(len(risks))
        case = Case("", None, decisions, rows, len(rows), unit="$")
        case.logs, case.periods = {0: decisions}, (np.arange(5), rows % 5)
        case.price(None, 1, ["ok", "fraud"])
        assert [*probabilities.expectations_section(case)]
        assert [*probabilities.benefit_section(case)]
        return " ".join(case.notes)

    return find


def draw_rows(n_rows, seed, centre=-3):
    random = np.random.default_rng(seed)
    risks = expit(random.normal(centre, 1.5, n_rows))
    return risks, random.random(n_rows), random.lognormal(1.5, 1.2, n_rows)


def test_each_kind_of_gap_is_flagged(flags):
    risks, luck, amounts = draw_rows(3000, 0)
    assert not flags(risks, luck < risks, amounts)
    is_middle = (risks > 0.2) & (risks < 0.5)
    notes = flags(risks, luck < np.where(is_middle, 0.08, risks), amounts)
    assert "Rows scored 20% to 50% were expected to be 3" in notes
    for factor in (0.5, 1.8):
        notes = flags(risks, luck < factor * risks, amounts)
        assert "Total cost: the model expected $" in notes
        assert "Rows of class \u201cfraud\u201d" in notes
    notes = flags(risks, luck < risks * np.tile([1, 1, 0.2, 1.4, 1.4], 600), amounts)
    assert "of 5 periods. The rows of the period from 2 were expected to be " in notes
    assert "no guide" in flags(risks, luck < 0.1, amounts)
    assert "too extreme" in flags(risks, luck < expit(0.6 * logit(risks) - 1), amounts)


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "centre"), [(200, -1), (3000, -3), (3000, -6)])
def test_sound_probabilities_are_rarely_flagged(flags, n_rows, centre):
    draws = (draw_rows(n_rows, seed, centre) for seed in range(150))
    rate = np.mean(
        [bool(flags(risks, luck < risks, cost)) for risks, luck, cost in draws]
    )
    assert rate <= 0.08


def test_the_chance_of_a_total_is_that_of_a_binomial():
    proba, outcomes = np.tile([0.9, 0.1], (800, 1)), np.tile([0.0, 3.0], (800, 1))
    found = probabilities._chance_of_total(proba, outcomes, 3 * 66.5)
    assert found == pytest.approx(2 * binom.cdf(66, 800, 0.1), abs=0.03)


def test_the_auc_has_delongs_variance_and_the_slope_walds():
    risks, luck, _ = draw_rows(300, 1, centre=-1)
    risks, hits, weights = risks.round(1).clip(0.05, 0.95), luck < risks, np.ones(300)
    wins = (np.sign(risks[hits, None] - risks[~hits]) + 1) / 2
    variance = sum(
        wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)
    )
    auc, *bounds = probabilities.auc_interval(hits, risks, weights)
    assert auc == pytest.approx(wins.mean())
    error = np.ptp(logit(bounds)) / 2 / 1.959964 * auc * (1 - auc)
    assert error == pytest.approx(np.sqrt(variance))

    design = np.c_[logit(risks), weights]
    best = minimize(
        lambda b: np.logaddexp(0, (1 - 2 * hits) * (design @ b)).sum(), [1, 0]
    ).x
    fitted = expit(design @ best)
    covariance = np.linalg.inv(design.T * fitted * (1 - fitted) @ design)
    found = probabilities.calibration_slope(hits, risks, weights)
    assert_allclose(found, [best[0], np.sqrt(covariance[0, 0])], rtol=1e-4)
    assert np.isnan(probabilities.calibration_slope(risks > 0.3, risks, weights)).all()
