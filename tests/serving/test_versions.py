"""Retraining, activating, explaining and purging."""

import threading

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    Limit,
    MinimumCostClassifier,
)
from adacost.explain import reasons
from adacost.history import History
from adacost.serving import Service, _log, _worker

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.FitWarning")


def features(decisions):
    return pd.DataFrame([each.features for each in decisions])


def serve(service, log, events):
    decisions = service.decide(events)
    shown = [d.event_id for d in decisions if d.action != "decline"]
    frauds = [event_id for event_id in shown if log.target[event_id]]
    service.add_labels(frauds, [1] * len(frauds))
    return decisions


COSTS = BinaryCosts(fp=5, fn="amount", tp=5)
BOOSTER = AdaCostClassifier(
    cost_matrix=COSTS, n_estimators=10, cv=2, time="at", random_state=0
)
TEXTBOOK = clone(BOOSTER).set_params(calibration=None, cv="auto")
FOREIGN = MinimumCostClassifier(
    make_pipeline(make_column_transformer(("passthrough", ["amount"])), GaussianNB()),
    cost_matrix=COSTS,
    time="at",
)


@pytest.mark.parametrize(
    ("served", "model", "counts_hidden"),
    [(BOOSTER, BOOSTER, True), (TEXTBOOK, BOOSTER, False), (BOOSTER, FOREIGN, False)],
    ids=["weighed", "not calibrated", "foreign"],
)
def test_retraining_takes_the_old_events_and_weighs_the_hidden_ones(
    create, log, served, model, counts_hidden
):
    # In scikit-learn 1.6, a fitted ColumnTransformer holds this type.
    trusted = ["sklearn.compose._column_transformer._RemainderColsList"]
    service = create(served, unreported={0: 0}, trusted=trusted)
    X = log.data.drop(columns="payment")
    shown = [d.event_id for d in service.decide(log.live[:-9]) if d.action == 0]
    service.add_labels(shown, log.target[shown].replace(0, np.nan))
    assert (service.retrain(model, window="12D"), service.version) == (2, 1)

    frame = service.to_frame()
    age = frame["at"].max() - frame["at"]
    frame = frame[age.between(pd.Timedelta("3D"), pd.Timedelta("12D"))]
    hidden = frame[frame["hidden"]]
    assert len(hidden)
    parts = [frame.dropna(subset="label").assign(weight=1)]
    parts += [
        hidden.assign(label=label, weight=hidden[f"probability_{label}"])
        for label in (0, 1)
        if counts_hidden
    ]
    rows = pd.concat(parts).sort_index(kind="stable")
    weights = {"sample_weight": rows["weight"]} if counts_hidden else {}
    twin = clone(model).fit(X.loc[rows.index], rows["label"].astype(int), **weights)
    decisions = service.activate(2).decide(log.live[-9:])
    assert_allclose(
        [list(each.probabilities.values()) for each in decisions],
        twin.predict_proba(X[-9:]),
    )
    with sa.create_engine(service.url, poolclass=sa.NullPool).connect() as connection:
        query = sa.text("SELECT n_rows FROM adacost_versions WHERE version = 2")
        assert connection.scalar(query) == rows.index.nunique()


def test_a_hidden_event_pays_a_limit_of_once_per_id_in_its_likeliest_class(
    create, log, make_policy, monkeypatch
):
    policy = make_policy().set_params(
        cost_matrix=ActionCosts({"approve": {1: "amount"}, "call": 2}),
        limits={"desk": Limit(6, {"call": 1}, per="1D", once_per="card")},
    )
    service, fits, fit = create(policy, unreported={"approve": 0}), [], type(policy).fit
    service.decide(log.live)

    def spy(self, X, y, sample_weight):
        fits.append(pd.Series(sample_weight, X.index))
        return fit(self, X, y, sample_weight=sample_weight)

    monkeypatch.setattr(DecisionPolicy, "fit", spy)
    service.retrain()
    by_event = fits[0].groupby(level=0)
    assert_allclose(by_event.sum(), 1)
    assert 0.5 <= by_event.first().min() < 1


def test_workers_take_up_a_version_with_the_history_and_the_days_use(
    create, log, expected
):
    service, decisions = create(), []
    version = service.retrain(window="10D")
    with Service(service.url) as worker:
        for turn, start in enumerate(range(0, 600, 100)):
            service.activate(version if turn % 2 else 1)
            decisions += (own := worker.decide(log.live[start:][:100]))
            assert {each.version for each in own} == {version if turn % 2 else 1}
    counts = features(decisions).filter(like="count")
    assert_allclose(counts, features(expected[:600])[counts.columns])
    assert_left_follows_the_reviews(decisions)


def assert_left_follows_the_reviews(decisions, desk=4):
    reviews = pd.Series([each.action == "review" for each in decisions])
    before = reviews.groupby(features(decisions)["at"].str[:10]).cumsum() - reviews
    paced = [
        (d.left["desk"], n) for d, n in zip(decisions, before, strict=True) if d.left
    ]
    assert all(left == max(desk - n, 0) for left, n in paced)
    assert any(n for _, n in paced)


def test_a_version_with_another_history_or_limit_starts_from_the_log(
    create, log, make_model
):
    service = create()
    decisions = service.decide(log.live[:150])
    service.activate(service.retrain(make_model(half_lives=["2D"], desk=None)))
    decisions += (others := service.decide(log.live[150:300]))
    decisions += (back := service.activate(1).decide(log.live[300:450]))
    X = log.data.drop(columns="payment")
    for own, half_life in [(others, "2D"), (back, "8D")]:
        expected = History("at", ["card"], half_lives=[half_life]).fit_transform(X)
        name, rows = f"card_count_{half_life}", [each.event_id for each in own]
        assert_allclose(features(own)[name], expected[name][rows])
    assert_left_follows_the_reviews(decisions)


@pytest.mark.slow
def test_retraining_keeps_the_names_of_automatic_features(create, log, make_model):
    model = make_model(half_lives="auto")
    service = create(model, log.past[::4], log.target[: len(log.past) : 4])
    first = service.decide(log.live[:-1])[0]
    longer = clone(model[0]).fit_transform(service.to_frame()[list(log.data)])
    assert not set(longer) <= set(first.features)
    service.activate(service.retrain(model.set_params(decisionpolicy__cv=3)))
    assert list(service.decide(log.live[-1:])[0].features) == list(first.features)


def test_an_update_of_an_undated_source_reaches_only_later_events(
    create, log, make_model, monkeypatch
):
    owners = pd.DataFrame({"card": log.data["card"].unique(), "age": 30})
    owners.loc[::2, "age"] = 31
    service, tables, fit = (
        create(sources={"owners": owners[1:]}),
        [],
        DecisionPolicy.fit,
    )
    for age in (40, 50):
        service.add_events("owners", owners.assign(age=age))
    monkeypatch.setattr(
        DecisionPolicy, "fit", lambda self, X, y: fit(self, tables.append(X) or X, y)
    )
    service.activate(service.retrain(make_model(half_lives=["2D"])))
    ages = tables[0]["card"].map(owners.set_index("card")["age"])
    is_new = tables[0]["card"] == owners["card"][0]
    assert_allclose(tables[0]["owners_age"], np.where(is_new, 40, ages))
    assert set(features(service.decide(log.live[:50]))["owners_age"]) == {50}


def test_workers_go_on_during_retraining(create, log, monkeypatch):
    service, is_fitting, may_end = create(), threading.Event(), threading.Event()
    fit = AdaCostClassifier.fit

    def slow_fit(*arguments, **options):
        is_fitting.set()
        assert may_end.wait(60)
        return fit(*arguments, **options)

    monkeypatch.setattr(AdaCostClassifier, "fit", slow_fit)
    (
        job := threading.Thread(target=lambda: service.activate(service.retrain()))
    ).start()
    assert is_fitting.wait(60)
    assert service.decide(log.live[:1])[0].version == 1
    may_end.set()
    job.join()
    assert service.decide(log.live[1:2])[0].version == 2


def test_a_version_that_cannot_replay_a_new_event_is_not_activated(
    create, log, make_policy, monkeypatch
):
    past, dump = log.past.assign(minutes=1.0), _worker.dump
    service = create(make_policy(desk=None), past)
    limits = {"desk": Limit(4, {"review": "minutes"}, per="1D")}
    version = service.retrain(make_policy().set_params(limits=limits))

    def dump_while_an_event_arrives(snapshot):
        service.decide(log.live[:1].assign(minutes=np.nan))
        return dump(snapshot)

    monkeypatch.setattr(_worker, "dump", dump_while_an_event_arrives)
    with pytest.raises(ValueError, match="minutes"):
        service.activate(version)
    assert service.decide(log.live[1:2].assign(minutes=1.0))[0].version == 1


def test_a_reader_sees_no_event_without_its_reports_during_a_purge(
    create, log, monkeypatch
):
    service, fetch = create(), _log.fetch
    service.add_labels([0], [1 - log.target[0]])
    before = service.to_frame()

    def fetch_and_purge(*arguments):
        rows = fetch(*arguments)
        monkeypatch.undo()
        assert service.purge("2025-01-10")
        return rows

    monkeypatch.setattr(_log, "fetch", fetch_and_purge)
    pd.testing.assert_frame_equal(service.to_frame(), before)


def test_versions_that_do_not_fit_the_log_are_refused(create, make_policy):
    service = create()
    with pytest.raises(ValueError, match="from 1 to 1; got 2"):
        service.activate(2)
    with pytest.raises(ValueError, match="needs the log's actions"):
        service.retrain(AdaCostClassifier(n_estimators=2, time="at"))
    history = History("at", ["card"], label_delay="9D")
    with pytest.raises(ValueError, match="longer than the service's"):
        service.retrain(make_pipeline(history, make_policy()))


def test_an_explanation_is_that_of_the_version_that_decided(create, log, make_model):
    service = create()
    decisions = service.decide(log.live[:400])
    service.activate(service.retrain(make_model(half_lives=["2D"], desk=40)))
    for each in decisions:
        totals = {
            action: cost + (np.inf if (s := each.surcharges[action]) is None else s)
            for action, cost in each.expected_costs.items()
        }
        assert each.action == min(totals, key=totals.get)
        assert each.surcharges["review"] == (
            each.prices["desk"] if each.left["desk"] else None
        )

    priced_out = next(
        d
        for d in decisions
        if d.action == "decline" and d.expected_costs["decline"] > 4
    )
    told = service.explain(priced_out.event_id, wording={"amount": "{value} euros"})
    assert vars(told).items() >= vars(priced_out).items()
    assert told.why.startswith("'decline' was the cheapest action with room")
    assert f"The limit 'desk' had {priced_out.left['desk']:g} left" in told.why
    assert told.why in str(told)

    model, n = make_model(), len(log.past)
    X = log.past.drop(columns="payment")
    table = model[0].set_params(label_delay="3D").fit_transform(X, log.target[:n])
    is_old = X["at"] + pd.Timedelta("3D") <= X["at"].max()
    model[1].fit(table[is_old], log.target[:n][is_old])
    expected = reasons(model[1], [priced_out.features])[0]
    assert [(r.column, r.share) for r in told.reasons[0]] == [
        (r.column, pytest.approx(r.share)) for r in expected
    ]
    for event_id, message in [
        ("nobody", "not in the log"),
        (0, "part of the past log"),
    ]:
        with pytest.raises(ValueError, match=message):
            service.explain(event_id)


def test_after_a_purge_training_takes_the_features_as_served(create, log, monkeypatch):
    service, tables, fit = create(), [], DecisionPolicy.fit
    served = features(serve(service, log, log.live)).set_index("payment")
    service.purge("2025-01-21")
    monkeypatch.setattr(
        DecisionPolicy, "fit", lambda self, X, y: fit(self, tables.append(X) or X, y)
    )
    service.retrain()
    counts = tables[0]["card_count_8D"]
    assert_allclose(counts, served["card_count_8D"].iloc[counts.index])
    assert counts.iloc[:20].min() > 0


def test_a_purge_and_snapshots_change_no_later_decision(create, log, monkeypatch):
    service, twin = create(), create()
    with Service(service.url) as idle:
        serve(twin, log, log.live[:500])
        monkeypatch.setattr(_worker, "_ENTRIES_PER_SNAPSHOT", 64)
        monkeypatch.setattr(_worker, "_BYTES_PER_ENTRY", 10**9)
        serve(service, log, log.live[:500])
        before = log.live["at"].iloc[490]
        assert service.purge(before) == (log.data["at"] < before).sum()
        assert len(service.to_frame()) == 10
        with Service(service.url) as new:
            for turn, worker in enumerate([idle, new, service, new]):
                events = log.live[500 + 100 * turn :][:100]
                own, expected = serve(worker, log, events), serve(twin, log, events)
                assert [d.action for d in own] == [d.action for d in expected]
                pd.testing.assert_frame_equal(
                    features(own), features(expected), rtol=1e-12
                )
    with pytest.raises(ValueError, match="were purged"):
        service.decide(log.live[:1])
    with pytest.raises(ValueError, match="were purged"):
        service.add_labels(log.live["payment"][:1], [1])
    with pytest.raises(ValueError, match="keeps the newest event"):
        service.purge("2030-01-01")
