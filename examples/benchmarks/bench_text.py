"""How a text column's fit grows with the rows, and what it adds to one decision."""

import tracemalloc
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
from common import print_versions, timed
from scipy.special import expit
from sklearn.metrics import log_loss

from adacost import AdaCostClassifier

VOCABULARY = np.array(
    list(
        map(
            "".join,
            np.random.default_rng(0).choice(list("aeioubdklmnprst"), (50_000, 6)),
        )
    )
)


def make_table(n_rows: int, n_words: int, effect: float, seed: int = 0) -> tuple:
    """Draw eight numbers, and a note whose words follow Zipf's law."""
    random = np.random.default_rng(seed)
    words = random.zipf(1.2, (n_rows, n_words)) % len(VOCABULARY)
    X = pd.DataFrame(random.normal(size=(n_rows, 8))).add_prefix("x")
    risk = X.x0 + X.x1 * X.x2 + effect * (words % 100 == 50).any(axis=1) - 2
    X["note"] = list(map(" ".join, VOCABULARY[words].tolist()))
    return X, random.random(n_rows) < expit(risk)


def fit(X: pd.DataFrame, y: np.ndarray) -> AdaCostClassifier:
    return AdaCostClassifier(random_state=0).fit(X, y)


def main() -> None:
    print_versions()
    X, y = make_table(5000, 8, 3)
    models = fit(X, y), fit(X.drop(columns="note"), y)
    records = X.head(200).to_dict("records")
    times = [
        [
            timed(lambda m=m: [m.predict([r]) for r in records], process_time)[1]
            for m in models
        ]
        for _ in range(9)
    ]
    with_text, without = np.median(times, axis=0) / len(records) * 1e6
    print(f"One record: {with_text:.0f} µs with 8 words, {without:.0f} µs without")

    X, y = make_table(10_000, 12, 0)
    losses = [
        log_loss(y[5000:], fit(table[:5000], y[:5000]).predict_proba(table[5000:]))
        for table in (X, X.drop(columns="note"))
    ]
    print(f"Log loss with random words, over that without: {losses[0] / losses[1]:.4f}")

    for n_rows in (10_000, 100_000):
        job = partial(fit, *make_table(n_rows, 30, 3))
        _, seconds = timed(job, process_time)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{n_rows:,} texts of 30 words: {seconds:.1f} CPU seconds, a peak of "
            f"{peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
