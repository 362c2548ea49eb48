"""Precision among the riskiest rows or cards."""

import numpy as np
import pandas as pd
import pytest

from adacost.metrics import precision_at_k


@pytest.mark.parametrize("skip_caught", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_card_precision_equals_a_loop_in_pandas(seed, skip_caught):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"day": random.integers(5, size=600), "card": random.integers(60, size=600)}
    )
    y = random.random(600) < 0.1
    score = y + random.normal(size=600)
    caught, precisions = set(), []
    for _, day in X.assign(y=y, score=score).groupby("day"):
        top = day[~day["card"].isin(caught)].groupby("card").max().nlargest(8, "score")
        precisions.append(top["y"].mean())
        caught |= set(top.index[top["y"] & skip_caught])
    labels = np.where(y, "fraud", "ok")
    options = {"pos_label": "fraud", "skip_caught": skip_caught}
    found = precision_at_k(labels, score, 8, by="day", groups="card", X=X, **options)
    assert found == pytest.approx(np.mean(precisions))


def test_ties_share_the_last_places_and_short_periods_count_whole():
    assert precision_at_k([1, 1, 0, 0, 0], [9, 1, 1, 1, 1], 3) == pytest.approx(1.5 / 3)
    assert precision_at_k([1, 0, 0], [1, 2, 3], 50) == pytest.approx(1 / 3)
    assert precision_at_k([0, 0], [1, 2], 1) == 0
