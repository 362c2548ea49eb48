"""Time tuning a fitted model's cut-off for F1, against scikit-learn's tuner.

Run it as ``python examples/benchmarks/bench_threshold.py``. Both tuners get the same
frozen model and validation rows, and both times include scoring those rows.
"""

import argparse
from functools import partial

from common import median_seconds, print_versions
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import TunedThresholdClassifierCV

from adacost import ThresholdTunedClassifier

N_TRAINING_ROWS = 20_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="validation rows")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    X, y = make_classification(
        N_TRAINING_ROWS + options.rows, weights=[0.98], random_state=0
    )
    model = LogisticRegression().fit(X[:N_TRAINING_ROWS], y[:N_TRAINING_ROWS])
    X, y = X[N_TRAINING_ROWS:], y[N_TRAINING_ROWS:]
    theirs = TunedThresholdClassifierCV(model, scoring="f1", cv="prefit", refit=False)
    ours = ThresholdTunedClassifier(FrozenEstimator(model), scoring="f1")

    print_versions()
    print(f"{f'{len(y):,} rows':28}{'seconds':>9}{'cut-offs':>10}{'F1':>9}")
    tuners = theirs, ours
    seconds = median_seconds([partial(t.fit, X, y) for t in tuners], options.repeats)
    for tuner, time in zip(tuners, seconds, strict=True):
        n_cuts = len(ours.curve_["threshold"]) if tuner is ours else theirs.thresholds
        f1 = f1_score(y, tuner.predict(X))
        print(f"{type(tuner).__name__:28}{time:9.3f}{n_cuts:10,}{f1:9.5f}")
    print(f"{seconds[0] / seconds[1]:.0f} times faster")


if __name__ == "__main__":
    main()
