"""The hand-made peer for logs: rolling windows by id, and LightGBM stopped forward."""

import lightgbm
import numpy as np
import pandas as pd
from recipe import PARAMETERS, PATIENCE
from sklearn.linear_model import LogisticRegression


def window_sums(ids, times, values, asked, length):
    """Add up each id's values in the ``length`` of time before ``asked``."""
    span = 2 * (max(times.max(), asked.max()) + length + 1)
    order = np.argsort(keys := ids * span + times, kind="stable")
    totals = np.r_[0, values[order].cumsum()]
    start, end = (
        keys[order].searchsorted(ids * span + asked - back) for back in (length, 0)
    )
    return totals[end] - totals[start]


def window_features(task, windows):
    """Give each row its ids' counts, mean amounts and known label rates."""
    (entities, amount, known), at = task.log, task.X[task.time]
    now, labelled = ((t - at.min()).dt.total_seconds().to_numpy() for t in (at, known))
    found, ones = {"hour": at.dt.hour, "weekday": at.dt.day_of_week}, np.ones(len(now))
    for entity in entities:
        ids = pd.factorize(task.X[entity])[0]
        for window in windows:
            length = pd.Timedelta(window).total_seconds()
            sums = [(now, ones), (labelled, ones), (labelled, task.y)]
            sums += [(now, task.X[amount].to_numpy())] if amount else []
            count, n_known, positives, *total = (
                window_sums(ids, *pair, now, length) for pair in sums
            )
            with np.errstate(invalid="ignore"):
                own = {"count": count, "rate": positives / n_known}
                own |= {"mean": total[0] / count} if amount else {}
            found |= {
                f"{entity} {name} {window}": np.where(ids < 0, np.nan, values)
                for name, values in own.items()
            }
    return task.X.drop(columns=[*entities, task.time]).assign(**found)


class ForwardLightGBM:
    """Stopped and calibrated on the newest fifth of the rows, then fitted on all."""

    def __init__(self, seed):
        self.parameters = PARAMETERS | {"seed": seed}

    def fit(self, X, y):
        cut = len(y) * 4 // 5
        trial = lightgbm.train(
            self.parameters,
            lightgbm.Dataset(X[:cut], y[:cut]),
            2000,
            [lightgbm.Dataset(X[cut:], y[cut:])],
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
        )
        margins = trial.predict(X[cut:], raw_score=True)[:, None]
        self.sigmoid_ = LogisticRegression(C=1e4).fit(margins, y[cut:])
        self.booster_ = lightgbm.train(
            self.parameters, lightgbm.Dataset(X, y), trial.best_iteration
        )
        return self

    def predict_proba(self, X):
        return self.sigmoid_.predict_proba(
            self.booster_.predict(X, raw_score=True)[:, None]
        )
