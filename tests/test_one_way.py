"""One call reads each column once, scores each row once, and has one positive class."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    Limit,
    ThresholdTunedClassifier,
)
from adacost._input import dates, table
from adacost._input.columns import find_distinct
from adacost._model.booster import Booster
from adacost.history import History
from adacost.metrics import best_f_score, cost_report, monitor
from adacost.model_selection import backtest

random = np.random.RandomState(0)
N = 1200
X = pd.DataFrame(
    {
        "at": pd.date_range("2025-01-06", periods=N, freq="30min").map(str),
        "card": random.choice([*"abcdefgh"], N),
        "amount": random.rand(N) * 100,
        "risk": random.randn(N),
    }
)
y = (X["risk"] + random.randn(N) / 2 > 1.2).to_numpy().astype(int)
POLICY = DecisionPolicy(
    AdaCostClassifier(n_estimators=5, cv=2, random_state=0),
    cost_matrix=ActionCosts({"approve": {1: "amount"}, "review": 4}),
    limits={"desk": Limit(5, {"review": 1}, per="1D")},
    time="at",
    cv=2,
)


@pytest.fixture
def calls(monkeypatch):
    """Count the columns read, the columns of dates parsed, and the rows scored."""
    calls = Counter()

    def count(owner, name, key):
        original = getattr(owner, name)

        def counted(*args):
            calls.update(key(*args))
            return original(*args)

        monkeypatch.setattr(owner, name, counted)

    count(table, "as_column", lambda name, _: [name])
    count(dates, "_parse_timestamps", lambda *_: ["dates"])
    count(Booster, "margins", lambda _, rows, __: {"scored": len(rows)})
    return calls


@pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")
def test_a_backtest_reads_each_column_once(calls):
    model = make_pipeline(History("at", ["card"], ["amount"], label_delay=0), POLICY)
    backtest(model, X, y, time="at", period="7D", progress=False)
    del calls["scored"]
    assert set(calls) > {*X.columns, "dates"}
    assert set(calls.values()) == {1}


@pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")
def test_the_backtest_and_the_monitor_score_each_row_once(calls):
    options = {"time": "at", "period": "7D", "progress": False, "keep_models": True}
    result = backtest(POLICY.estimator, X, y, **options)
    assert calls["scored"] == len(result.rows)
    calls.clear()
    monitor(result.models[0], X, y)
    assert calls == dict.fromkeys([*X.columns, "dates"], 1) | {"scored": N}


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("seed", range(5))
def test_taken_rows_read_as_they_would_alone(container, seed):
    random = np.random.RandomState(seed)
    offsets = random.choice(["+01:00", "+02:00"], N)
    frame = X.assign(at=X["at"] + offsets).mask(random.rand(*X.shape) < 0.2)
    rows = random.randint(N, size=random.randint(1, 400))
    part = table.as_table(container(frame)).take(rows)
    alone = table.as_table(container(frame.iloc[rows]))
    for read in (
        lambda each: find_distinct(each.column("card", "")),
        lambda each: dates.read_dates(each.column("at", "")),
        lambda each: np.array([*(ids := each.ids("card", "")).values, ""])[ids.places],
    ):
        np.testing.assert_equal(read(part), read(alone))


@pytest.mark.filterwarnings("ignore:pos_label is not set")
@pytest.mark.parametrize(
    ("usual", "rare", "positive"),
    [("ok", "fraud", "fraud"), ("bad", "good", "good"), (1, 0, 1), (-1, 1, 1)],
)
def test_every_part_has_the_same_default_positive_class(usual, rare, positive):
    labels, numbers = np.array([usual, rare])[y], X[["risk"]].assign(day=np.arange(N))
    tuner = ThresholdTunedClassifier(LogisticRegression()).fit(X[["risk"]], labels)
    assert tuner.pos_label_ == cost_report(labels, labels).pos_label == positive
    result = backtest(LogisticRegression(), numbers, labels, time="day", period=300)
    assert result.pos_label == positive
    assert best_f_score(labels, labels == positive) == 1
    missed = np.where(labels == positive, usual if rare == positive else rare, labels)
    assert cost_report(labels, missed, BinaryCosts(fp=0, fn=1)).total_cost == sum(
        labels == positive
    )
    history = History("at", ["card"], label_delay=0)
    default = history.fit_transform(X, labels)
    assert default.equals(history.fit_transform(X, labels == positive))


def test_even_text_labels_need_pos_label_where_it_matters():
    labels, risk = np.where(X["risk"] > 0, "left", "stayed"), X[["risk"]]
    tuner = ThresholdTunedClassifier(LogisticRegression())
    for call in (
        lambda: tuner.fit(risk, labels),
        lambda: best_f_score(labels, X["risk"]),
        lambda: cost_report(labels, labels, BinaryCosts(fn=5)),
        lambda: History("at", ["card"], label_delay=0).fit(X, labels),
    ):
        with pytest.raises(ValueError, match="pos_label is needed"):
            call()
    assert cost_report(labels, labels).total_cost == 0
    assert tuner.set_params(scoring="accuracy").fit(risk, labels).best_score_ > 0.99
