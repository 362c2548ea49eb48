"""Live decisions equal the backtest's, however the events arrive."""

import datetime
import decimal
import uuid
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from adacost import (
    AdaCostClassifier,
    BinaryCosts,
    MinimumCostClassifier,
    ThresholdTunedClassifier,
    column,
)
from adacost._input.table import as_table
from adacost.history import History
from adacost.model_selection import backtest
from adacost.serving import Service
from adacost.serving._entries import read_events
from adacost.serving._settings import read_settings

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.FitWarning")

COSTS = BinaryCosts(fp=5, fn="amount", tp=5)
DELAY = pd.Timedelta("3D")
BARE = {"unreported": {0: 0, 1: 0}}


def booster(**options):
    usual = {"n_estimators": 15, "cv": 2, "random_state": 0, "time": "at"}
    return AdaCostClassifier(**{"cost_matrix": COSTS} | usual | options)


def backtested(model, X, y, n_past, **options):
    start = X["at"].iloc[n_past - 1] + pd.Timedelta("1ms")
    options |= {"period": "30D", "label_delay": DELAY, "progress": False}
    return backtest(
        model, X.drop(columns="payment"), y, time="at", start=start, **options
    )


def replayed(service, X, y, size, positive=1):
    """Send events in calls, and report each fraud as of its label delay's end."""
    decisions = []
    for start in range(0, len(X), size):
        decisions += service.decide(part := X[start : start + size])
        frauds = part[y[part.index] == positive]
        service.add_labels(frauds["payment"], y[frauds.index], frauds["at"] + DELAY)
    return decisions


def assert_as_tested(decisions, result):
    assert_array_equal([each.action for each in decisions], result.predictions)
    served = [list(each.probabilities.values()) for each in decisions]
    assert_allclose(served, result.probabilities, rtol=1e-9)
    assert len(set(result.predictions)) > 1


def test_a_policy_after_a_history_decides_as_its_backtest(create, log, make_model):
    service = create(unreported={"approve": 0, "review": 0, "decline": 0})
    decisions = replayed(service, log.live, log.target, 37)
    assert_as_tested(
        decisions, backtested(make_model(), log.data, log.target, len(log.past))
    )
    reviews = service.to_frame().query("action == 'review'")
    assert reviews.groupby(reviews["at"].dt.date).size().max() == 4


def linear():
    columns = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore"),
            make_column_selector(dtype_include="category"),
        ),
        (StandardScaler(), ["amount"]),
    )
    model = make_pipeline(columns, LogisticRegression())
    return MinimumCostClassifier(model, cost_matrix=COSTS, time="at", cv=2)


@pytest.mark.parametrize(
    ("model", "trusted"),
    [
        (booster(), []),
        (booster(calibration=None, cv=AdaCostClassifier().cv), []),
        (
            linear(),
            ["numpy.dtype", "sklearn.compose._column_transformer.make_column_selector"],
        ),
    ],
    ids=["booster", "vote", "linear"],
)
def test_a_bare_model_decides_as_its_backtest_on_every_dtype(
    create, log, model, trusted
):
    X, random = log.data.copy(), np.random.default_rng(0)
    y = log.target.map({0: "ok", 1: "fraud"})
    noisy = log.target + random.normal(0, 0.7, len(X))
    X["at"] = X["at"].dt.tz_localize("Asia/Kolkata")
    X["channel"] = X["channel"].astype("category")
    X["kind"] = pd.Categorical((noisy > 0.5) * 7)
    X["opened"] = X["at"].dt.floor("D") + pd.to_timedelta(
        noisy * 3 + 12, unit="h"
    ).dt.round("s")
    X["is_new"] = (noisy > 0).where(X.index % 5 > 0)
    X["score"] = noisy.astype(np.float32).where(X.index % 7 > 0)
    if not trusted and model.calibration is None:
        X["waited"] = pd.to_timedelta(noisy.round(2), unit="min")
    n, costs = len(log.past), BinaryCosts(fp=5, fn="amount", tp=5, pos_label="fraud")
    model = model.set_params(cost_matrix=costs)
    service = create(model, X[:n], y[:n], unreported={"ok": "ok"}, trusted=trusted)
    assert_as_tested(service.decide(X[n:]), backtested(model, X, y, n))


def channel_codes(X):
    return X["channel"].cat.codes.to_frame()


def test_categories_keep_their_codes_for_another_librarys_estimator(create, log):
    is_web = (log.target == 1) | (log.data.index % 3 == 0)
    channel = pd.Categorical(np.where(is_web, "web", "shop"))
    X, n = log.data.assign(channel=channel), len(log.past)
    inner = make_pipeline(FunctionTransformer(channel_codes), LogisticRegression())
    model = MinimumCostClassifier(inner, cost_matrix=COSTS, time="at", cv=2)
    trusted = [f"{channel_codes.__module__}.channel_codes"]
    service, events = create(model, X[:n], trusted=trusted, **BARE), X[n:][:8]
    served = [
        service.decide([e])[0].probabilities[1] for e in events.to_dict("records")
    ]
    assert_allclose(served, backtested(model, X, log.target, n).probabilities[:8, 1])
    assert np.ptp(served) > 0


def test_ids_may_be_uuids_and_an_empty_column_may_fill_with_text(create, log):
    X, n = log.data.assign(promotion=np.nan), len(log.past)
    X["payment"] = [uuid.UUID(int=row) for row in X.index]
    service, key = create(booster(), X[:n], **BARE), X["payment"][n]
    (decision,) = service.decide(X[n:][:1].assign(promotion="spring"))
    assert (decision.event_id, decision.features["promotion"]) == (str(key), "spring")
    assert service.add_labels([key], [1]).to_frame()["label"].iloc[-1] == 1


def test_a_tuner_is_served_by_its_cut_off(create, log):
    tuner = ThresholdTunedClassifier(booster(cost_matrix=None), time="at", cv=2)
    decisions = create(tuner, **BARE).decide(log.live)
    tested = backtested(tuner, log.data, log.target, len(log.past))
    assert_array_equal([each.action for each in decisions], tested.predictions)
    assert tested.predictions.any()


def test_sources_and_text_are_served_as_they_were_tested(create, log):
    X, y, random = log.data.copy(), log.target, np.random.default_rng(0)
    words = np.where(
        y ^ (random.random(len(y)) < 0.1), "gift card rush", "weekly food shop"
    )
    X["note"] = [f"{text} order {i % 50} thanks a lot" for i, text in enumerate(words)]
    logins = X[(y == 1) | (X.index % 9 == 0)][["at", "card"]]
    logins = logins.assign(at=logins["at"] - pd.Timedelta("1h"), tries=logins.index % 4)
    owners = pd.DataFrame({"card": X["card"].unique()}).assign(
        age=lambda t: t.index % 60
    )
    model, n = (
        make_pipeline(History("at", ["card"], half_lives=["1D"]), booster()),
        len(log.past),
    )
    is_past = logins["at"] <= log.past["at"].max()
    sources = {"logins": logins[is_past], "owners": owners}
    service = create(model, X[:n], sources=sources, **BARE)
    service.add_events("logins", logins[~is_past])
    with pytest.raises(ValueError, match=r"created with, \['logins', 'owners'\]"):
        service.add_events("orders", owners[:1])
    with Service(service.url) as other:
        decisions = replayed(other, X[n:], y, 100)
    sources["logins"] = logins
    assert_as_tested(decisions, backtested(model, X, y, n, sources=sources))
    assert any(name.startswith("logins_") for name in decisions[0].features)


def test_calls_of_any_size_in_any_container_give_one_log(create, log):
    whole, cut = create(explore=0.3), create(explore=0.3)
    expected = whole.decide(log.live.sort_values("at", ascending=False, kind="stable"))
    containers = [
        lambda X: X[X.columns[::-1]].assign(unknown=1),
        pl.from_pandas,
        lambda X: pa.Table.from_pandas(X, preserve_index=False),
        lambda X: X.astype(str).to_dict("records"),
    ]
    edges = [0, *np.random.default_rng(0).integers(1, 40, 100).cumsum()]
    with Service(cut.url) as other:
        for call, (start, end) in enumerate(pairwise(edges)):
            if len(part := log.live[start:end]):
                worker = other if call % 3 else cut
                worker.decide(containers[call % 4](part))
    assert [each.event_id for each in expected] != list(log.live["payment"])
    frames = (s.to_frame().drop(columns=["event_id", "payment"]) for s in (whole, cut))
    pd.testing.assert_frame_equal(*frames, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::adacost.exceptions.DriftWarning")
def test_workers_agree_on_events_and_reports_that_come_out_of_order(create, log):
    service, twin, random = create(), create(), np.random.default_rng(0)
    order = np.argsort(np.arange(200) + random.normal(0, 25, 200))
    events = log.live.iloc[order].to_dict("records")
    with Service(service.url) as other:
        for call, event in enumerate(events):
            pair = (service, other)[call // 30 % 2], twin
            own, alone = (each.decide([event])[0] for each in pair)
            assert own.features == pytest.approx(alone.features)
            assert (own.action, own.left) == (alone.action, alone.left)
            reported = events[random.integers(call + 1)]["payment"]
            for each in pair:
                each.add_labels([reported], [call % 2])


def test_an_event_that_is_sent_again_changes_nothing(create, log, expected):
    service, events, expected = create(), log.live[:150], expected[:150]
    for (_, event), first in zip(events.iterrows(), expected, strict=True):
        if first.action == "review":
            assert service.decide([dict(event)] * 12) == [first] * 12
        resent = dict(event) | {
            "at": event["at"].isoformat(),
            "amount": decimal.Decimal(str(event["amount"])),
        }
        assert service.decide([resent]) == [first]
    assert service.decide(events.astype({"payment": str})) == expected
    assert "review" in [each.action for each in expected]
    assert len(service.to_frame()) == len(log.past) + 150


def test_a_refused_call_changes_nothing(create, log, expected):
    service = create()
    first, second, third = log.live[:3].to_dict("records")
    service.decide([first])
    zoned = third["at"].tz_localize("UTC")
    for event, message in [
        (first | {"amount": 1.5}, "first sent with amount=.*now with 1.5"),
        (first | {"at": third["at"]}, "first sent with at="),
        (second | {"card": "other"}, "first sent with card="),
        (dict(log.past.iloc[-1]), "part of the past log"),
        (third | {"payment": None}, "needs an id"),
        (third | {"payment": "a\0b"}, "printable"),
        (third | {"amount": "much"}, "held numbers"),
        (third | {"amount": None}, "amount"),
        (third | {"at": None}, "needs a time"),
        (third | {"at": zoned}, "time zone"),
        (third | {"at": datetime.datetime(1970, 1, 21)}, "out of all proportion"),
        ({"payment": 10**6, "at": third["at"]}, "must have the key 'card'"),
    ]:
        with pytest.raises(ValueError, match=message):
            service.decide([second, event])
    with pytest.raises(TypeError, match=r"pass \[record\]"):
        service.decide(third)
    assert service.decide([]) == service.decide(log.live[:0]) == []
    assert len(service.to_frame()) == len(log.past) + 1
    assert service.decide(log.live[:200]) == expected[:200]


def test_times_may_be_numbers_and_labels_known_at_once(create, log):
    X = log.data.assign(at=(log.data["at"] - log.data["at"][0]).dt.days)
    model = make_pipeline(History("at", ["card"], half_lives=[2]), booster())
    y, n = log.target.where(X["at"] < 20, 0), (X["at"] < 20).sum()
    service = create(model, X[:n], y[:n], label_delay=0, **BARE)
    options = {"period": 30, "start": 20, "label_delay": 0, "progress": False}
    tested = backtest(model, X.drop(columns="payment"), y, time="at", **options)
    assert_as_tested(service.decide(X[n:]), tested)


def test_the_id_is_no_feature_unless_the_model_names_it(create, log):
    plain = create(booster(), **BARE)
    assert "payment" not in [
        r.column
        for r in plain.explain(plain.decide(log.live[:1])[0].event_id, 9).reasons[0]
    ]
    history = History("at", ["card"], event_id="payment", label_delay="3D")
    model = make_pipeline(history, booster(exclude_features=["payment"]))
    service = create(model, event_id=None, label_delay=None, **BARE)
    assert service.decide(log.live[:1])[0].event_id == log.live["payment"].iloc[0]


@pytest.mark.parametrize(
    "options",
    [
        {"cost_matrix": BinaryCosts(fp=5, fn=column(4), tp=5)},
        {"exclude_features": [0, 2, 3]},
        {"monotonic_cst": {4: -1}},
        {"categorical_features": np.arange(6) % 3 == 2},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.filterwarnings("ignore:Column .payment. looks like an identifier")
def test_positions_count_the_id_column_as_they_do_in_fit(create, log, options):
    model = booster().set_params(**options)
    decisions = create(model, label_delay=0, **BARE).decide(log.live[:200])
    model.fit(log.past, log.target[log.is_past])
    assert_array_equal([d.action for d in decisions], model.predict(log.live[:200]))
    proba = [list(each.probabilities.values()) for each in decisions]
    assert_allclose(proba, model.predict_proba(log.live[:200]))


def test_an_analyst_can_query_the_decisions_and_text_stays_text(create, log):
    service, odd = create(), "x'); DROP TABLE adacost_events; -- %s :name 卡"
    decisions = service.decide(log.live[:200])
    service.decide([dict(log.live.iloc[200]) | {"payment": odd, "channel": odd}])
    assert service.explain(odd).features["channel"] == odd
    query = """
        SELECT action, count(*) FROM adacost_events
        WHERE version = 1 AND event_id <> :odd GROUP BY action
    """
    with sa.create_engine(service.url, poolclass=sa.NullPool).connect() as connection:
        counts = dict(connection.execute(sa.text(query), {"odd": odd}).all())
    assert counts == pd.Series([d.action for d in decisions]).value_counts().to_dict()


def test_broken_text_stops_neither_training_nor_queries(create, log):
    service, events = create(), log.live[:3].to_dict("records")
    events = [event | {"channel": "a\ud83d b\0"} for event in events]
    decisions = service.decide(events[:1]) + service.decide(events[1:])
    assert service.decide(events) == decisions
    assert set(service.to_frame()["channel"][-3:]) == {"a\ufffd b\ufffd"}
    query = sa.text("SELECT count(data ->> 'card') FROM adacost_events")
    with sa.create_engine(service.url, poolclass=sa.NullPool).connect() as connection:
        assert connection.scalar(query) == len(log.past) + 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_id": None}, "event_id must name"),
        ({"event_id": "card"}, "stands twice"),
        ({"label_delay": None}, "label_delay must be"),
        ({"label_delay": "60D"}, "older than label_delay"),
        ({"unreported": {"accept": 0}}, "names the action 'accept'"),
        ({"unreported": {"approve": "ok"}}, "names the label 'ok'"),
        ({"unreported": {}, "explore": 0.1}, "shows the outcome"),
        ({"model": booster(), "sources": {"a": [{"card": 1}]}, **BARE}, "has none"),
        ({"sources": {"a": pd.DataFrame({"card": [1]}).rename_axis("at")}}, "index"),
        ({"sources": {"a": [{"card": 1}, {"card": 2, "age": 3}]}}, "'age'"),
        ({"model": booster(time=None)}, "names the log's time column"),
        ({"model": booster(cost_matrix=lambda X: 1), **BARE}, "importable by its name"),
    ],
)
def test_create_refuses_what_it_cannot_serve_and_leaves_no_trace(
    create, url, options, message
):
    with pytest.raises((TypeError, ValueError), match=message):
        create(url=url, **options)
    with pytest.raises(ValueError, match="holds no service"):
        Service(url)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_one_dict_is_read_as_it_would_be_beside_another(log, zone):
    X = log.past.assign(
        at=log.past["at"].dt.tz_localize(zone), opened=lambda t: t["at"]
    )
    arguments = "payment", "1D", None, 0
    settings = read_settings(
        booster(), as_table(X), log.target[: len(X)], {}, *arguments
    )
    event, offset = X[:1].to_dict("records")[0], "+02:00" if zone else ""
    dates = [f"2025-01-02 03:04{rest}{offset}" for rest in ("", ":05.25")]
    cells = {
        "payment": [7, 7.0, "a", True],
        "at": [event["at"], *dates],
        "opened": [None, "", *dates],
        "card": [None, "", 7, "c"],
        "amount": [None, 3, 2.5, "2.5", np.nan, np.inf, True],
    }
    for name, values in cells.items():
        for record in ([event | {name: value}] for value in values):
            alone, twice = (read_events(as_table(record * n), settings) for n in (1, 2))
            assert alone == twice[:1]


@pytest.mark.parametrize(("own", "other"), [("", "Z"), ("Z", ""), ("+02:00", "")])
def test_no_event_mixes_a_column_so_that_retraining_fails(create, log, own, other):
    opened = log.data["at"].dt.strftime("%Y-%m-%dT%H:%M")
    X = log.data.assign(opened=opened + own, tag=None)
    service = create(booster(), X[log.is_past], label_delay=0, **BARE)
    events = X[~log.is_past][:4].assign(tag=[5, "a", 5, None]).to_dict("records")
    wrong = events[0] | {"opened": f"2025-01-02T03:04{other}"}
    as_dates = pd.DataFrame([wrong]).assign(opened=pd.Timestamp(wrong["opened"]))
    for call in [wrong], [events[1], wrong], as_dates:
        with pytest.raises(ValueError, match=r"'opened' held dates with.* a time zone"):
            service.decide(call)
    service.decide(events)
    stored = service.to_frame()[-4:]
    assert list(stored["opened"]) == [event["opened"] for event in events]
    assert list(stored["tag"][:3]) == ["5", "a", "5"]
    assert service.retrain() == 2
