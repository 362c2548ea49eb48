"""The time to score one row, from an array and from a dict, against XGBoost."""

from functools import partial

import numpy as np
import pandas as pd
from common import fraud_data_from_arguments, median_seconds, print_versions
from methods import make_reference

from adacost import AdaCostClassifier

CALLS = 20


def show(job, ours, theirs):
    """Time both in turns, some calls at a time, as in a busy service."""

    def repeat(call):
        for _ in range(CALLS):
            call()

    jobs = [partial(repeat, ours), partial(repeat, theirs)]
    mine, peer = median_seconds(jobs, repeats=51) / CALLS * 1e6
    print(f"{job}: {mine:.0f} us against {peer:.0f} us, {peer / mine:.1f} times faster")


def time_array(X, y, new):
    ours = AdaCostClassifier(random_state=0).fit(X, y)
    theirs = make_reference(1).fit(X, y)
    row = new[:1].copy()
    show("One NumPy row", *(partial(m.predict_proba, row) for m in (ours, theirs)))


def time_dict(X, y):
    """Use eight of the payments' columns, with two of text and a date."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X[:, [4, 10, 11, 12, 14, 16, 17, 29]]).add_prefix("V")
    table["channel"] = rng.choice(["web", "till", "phone"], len(y))
    table["merchant"] = [f"M{code}" for code in rng.integers(100 + 400 * (y == 0))]
    table["when"] = pd.Timestamp("2013-09-01") + pd.to_timedelta(X[:, 0], unit="s")
    levels = {
        name: pd.CategoricalDtype(table[name].unique()) for name in table.columns[8:10]
    }

    def for_xgboost(frame):
        seconds = (frame["when"] - pd.Timestamp(0)).dt.total_seconds()
        return frame.astype(levels).assign(when=seconds)

    ours = AdaCostClassifier(random_state=0).fit(table, y)
    theirs = make_reference(1).fit(for_xgboost(table), y)
    records = table[:1].to_dict("records")
    show(
        "One dict",
        partial(ours.predict_proba, records),
        lambda: theirs.predict_proba(for_xgboost(pd.DataFrame(records))),
    )


if __name__ == "__main__":
    X, new, y, _ = fraud_data_from_arguments(__doc__)
    print_versions("xgboost", "pandas")
    time_array(X, y, new)
    time_dict(X, y)
