"""Small logs with all that is awkward, and a slow twin of the features."""

import numpy as np
import pandas as pd
import pytest

from adacost.history import History

HALF_LIVES = [2, 5, 30]


@pytest.fixture
def make_log():
    """Return a maker of logs with ties, gaps, refunds, silences and late labels."""

    def make_log(seed, n=150):
        rng = np.random.default_rng(seed)
        at = rng.choice(
            [0, 0, 0.5, 1, 3, 200], n, p=[0.2, 0.2, 0.2, 0.2, 0.18, 0.02]
        ).cumsum()
        X = pd.DataFrame(
            {
                "at": at,
                "card": rng.choice(
                    ["a", "b", "c", "rare", None], n, p=[0.4, 0.3, 0.2, 0.04, 0.06]
                ),
                "shop": rng.integers(3, size=n),
                "amount": rng.choice([np.nan, 0, -20, 5, 7.5, 100], n),
            }
        )
        y = rng.choice([0, 1, np.nan], n, p=[0.6, 0.25, 0.15])
        return X, y, at + rng.choice([0, 1, 4, 25], n)

    return make_log


@pytest.fixture
def make_history():
    """Return a maker of histories for those logs."""

    def make_history(**params):
        params = {"half_lives": HALF_LIVES, "label_delay": 4} | params
        return History("at", ["card", ("card", "shop")], ["amount"], **params)

    return make_history


@pytest.fixture
def slow_features():
    """Return the twin: every feature of every row, straight from the manual."""

    def slow_features(X, y, known):
        ids = {"card": ["card"], "card_shop": ["card", "shop"]}
        rows = []
        for _, row in X.iterrows():
            overall = _seen(X, y, known, np.ones(len(X), bool), row["at"])
            own = {
                f"overall_positive_rate_{h}": _rate(overall, h, 0, 0)
                for h in HALF_LIVES
            }
            if not len(overall["negative"]):
                own = dict.fromkeys(own, np.nan)
            prior = own["overall_positive_rate_30"]
            for name, columns in ids.items():
                is_same = np.all(
                    [X[c].notna() & (X[c] == row[c]) for c in columns], axis=0
                )
                seen = _seen(X, y, known, is_same, row["at"])
                found = _of_one_id(seen, row["amount"], prior)
                own |= {f"{name}_{key}": value for key, value in found.items()}
            rows.append(own)
        return pd.DataFrame(rows)

    return slow_features


def _seen(X, y, known, is_same, now):
    """Return the ages of an id's events and labels, since its last long silence."""
    at, labelled = X["at"].to_numpy(), is_same & ~np.isnan(y) & (known < now)
    earlier = is_same & (at < now)
    moments = np.sort(np.r_[-np.inf, at[earlier], known[labelled], now])
    start = moments[1:][np.diff(moments) > 16 * HALF_LIVES[-1]][-1]
    earlier, labelled = earlier & (at >= start), labelled & (known >= start)
    return {
        "event": now - at[earlier],
        "sizes": X["amount"].abs().to_numpy()[earlier],
        "positive": now - known[labelled & (y == 1)],
        "negative": now - known[labelled & (y == 0)],
    }


def _weights(ages, half_life):
    return 0.5 ** (ages / half_life)


def _ratio(a, b):
    return a / b if b > 0 else np.nan


def _rate(seen, h, prior, strength):
    positives, negatives = (
        _weights(seen[k], h).sum() for k in ("positive", "negative")
    )
    return _ratio(positives + strength * prior, positives + negatives + strength)


def _of_one_id(seen, amount, prior):
    def mean(h, usual=0, strength=0):
        is_present = ~np.isnan(seen["sizes"])
        weights = _weights(seen["event"], h)[is_present]
        return _ratio(
            weights @ seen["sizes"][is_present] + strength * usual,
            weights.sum() + strength,
        )

    def count(kind, h):
        return _weights(seen[kind], h).sum()

    since = {k: seen[k].min(initial=np.inf) for k in ("event", "positive", "negative")}
    usual = mean(30)
    found = {f"time_since_{k}": v if v < np.inf else np.nan for k, v in since.items()}
    found["mean_amount_30"] = usual
    found["last_label_positive"] = np.nan
    if min(since["positive"], since["negative"]) < np.inf:
        found["last_label_positive"] = float(since["positive"] <= since["negative"])
    for h in HALF_LIVES:
        found[f"count_{h}"] = count("event", h)
        found[f"amount_over_mean_{h}"] = _ratio(amount, mean(h, usual, 0.01))
        found[f"positive_rate_{h}"] = _rate(seen, h, prior, 3)
    for h in HALF_LIVES[:2]:
        found[f"mean_amount_{h}_over_30"] = _ratio(mean(h, usual, 0.01), usual)
        found[f"events_less_labels_{h}"] = (
            count("event", h) - count("positive", h) - count("negative", h)
        )
    return found
