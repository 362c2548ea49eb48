"""How often the monitor raises an alarm, on sound batches and on three kinds of fault.

Each model is fitted on its own draw, so its errors count toward the false alarms.
"""

import numpy as np
import pandas as pd
from common import print_versions
from scipy.special import expit

from adacost import AdaCostClassifier, BinaryCosts
from adacost.metrics import monitor

N_MODELS, N_BATCHES, BATCH_ROWS, N_PERIODS = 10, 10, 10_000, 4
CASES = ["no change", "doubled fraud", "broken feed", "new kind"]


def payments(random, n_rows, case="no change"):
    """Draw payments, of which about 2% are frauds unless the case says otherwise."""
    if case == "doubled fraud":
        X, y = payments(random, 2 * n_rows)
        kept = np.flatnonzero(y | (random.random(len(y)) < 0.49))[:n_rows]
        return X.iloc[kept], y[kept]
    X = pd.DataFrame(random.normal(size=(n_rows, 4))).add_prefix("signal ")
    X["amount"] = random.lognormal(4, 1, n_rows)
    X["channel"] = random.choice(["web", "shop", "app"], n_rows)
    first, second = X["signal 0"].to_numpy(), X["signal 1"].to_numpy()
    risk = 1.3 * first + np.abs(second) * (X["channel"] == "web").to_numpy() - 5.1
    y = random.random(n_rows) < expit(risk)
    if case == "new kind":  # One in ten large payments that look safe: 0.5% of all.
        y |= (
            (risk < -5) & (X["amount"].to_numpy() > 180) & (random.random(n_rows) < 0.1)
        )
    if case == "broken feed":
        X.loc[random.random(n_rows) < 0.1, "signal 0"] = np.nan
    return X, y


def alarm_rates(random, n_training_rows):
    costs = BinaryCosts(fp=5, tp=5, fn="amount")
    model = AdaCostClassifier(cost_matrix=costs, cv=3, n_estimators=50, random_state=0)
    model.fit(*payments(random, n_training_rows))
    reference = payments(random, 5000)[0]

    def has_alarm(case):
        X, y = payments(random, BATCH_ROWS, case)
        by = np.arange(len(y)) % N_PERIODS
        return bool(monitor(model, X, y, by=by, reference=reference).alarms)

    return [np.mean([has_alarm(case) for _ in range(N_BATCHES)]) for case in CASES]


if __name__ == "__main__":
    print_versions()
    random = np.random.default_rng(0)
    for n_rows in (5000, 20_000):
        rates = np.mean([alarm_rates(random, n_rows) for _ in range(N_MODELS)], axis=0)
        shown = (f"{case} {rate:.0%}" for case, rate in zip(CASES, rates, strict=True))
        print(f"{n_rows:,} training rows:", ", ".join(shown), flush=True)
