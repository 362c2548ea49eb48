"""The hand-made peer for logs: rolling windows by id, and LightGBM stopped forward."""

import lightgbm
import numpy as np
import pandas as pd
from recipe import PARAMETERS, PATIENCE
from sklearn.linear_model import LogisticRegression


def window_sums(ids, times, values, asked, length, asking=None):
    """Add up each id's values in the ``length`` of time before ``asked``."""
    asking = ids if asking is None else asking
    span = 2 * (max(times.max(), asked.max()) + length + 1)
    order = np.argsort(keys := ids * span + times, kind="stable")
    totals = np.r_[0, values[order].cumsum()]
    start, end = (
        keys[order].searchsorted(asking * span + asked - back) for back in (length, 0)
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
    for name, source in (task.sources or {}).items():
        own = source_features(task, source, windows)
        found |= {f"{name} {key}": values for key, values in own.items()}
    own = task.X.drop(columns=[*entities, task.time])
    return pd.concat([own, pd.DataFrame(found)], axis=1)


def source_features(task, source, windows):
    """Give each row its id's recency, and counts, sums and means of a source."""
    (entity,) = source.columns.intersection(task.log.entities)
    rows, source = task.X[[task.time, entity]], source.sort_values(task.time)
    both = pd.concat([source[list(rows)], rows])
    ids, asking = np.split(pd.factorize(both[entity])[0], [len(source)])
    seconds = (both[task.time] - both[task.time].min()).dt.total_seconds().to_numpy()
    times, now = np.split(seconds, [len(source)])
    last = pd.merge_asof(
        pd.DataFrame({"at": now, "id": asking}),
        pd.DataFrame({"at": times, "id": ids, "last": times}),
        on="at",
        by="id",
        allow_exact_matches=False,
    )["last"]
    found, values = {"recency": now - last.to_numpy()}, source.drop(columns=list(rows))
    numbers = list(values.select_dtypes("number"))
    values = pd.get_dummies(values, dtype=float).fillna(0).assign(count=1)
    for window in windows:
        length = pd.Timedelta(window).total_seconds()
        own = {
            key: window_sums(ids, times, values[key].to_numpy(), now, length, asking)
            for key in values
        }
        with np.errstate(invalid="ignore"):
            own |= {f"mean {key}": own[key] / own["count"] for key in numbers}
        found |= {f"{key} {window}": each for key, each in own.items()}
    return found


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
