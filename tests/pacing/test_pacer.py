"""A pacer never exceeds a limit, and spends it nearly as well as hindsight."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import redis
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from adacost import Limit, Pacer, column
from adacost._evaluation.decisions import decide
from adacost._model.record import read_record
from adacost._pacing.counters import Counters, MemoryCounters
from adacost._pacing.pace import Pacing
from adacost._saving.records import from_builtins, to_builtins
from adacost.exceptions import InputWarning
from adacost.history import History

NOON = "2025-03-21 12:00"
ZONES = ["UTC", "Pacific/Auckland", "Asia/Kolkata", "America/Los_Angeles"]


def gain(policy, X, taken):
    costs = policy.predict_cost(X)
    chosen = costs[taken[:, None] == policy.actions_]
    return (costs[:, [0, 2]].min(axis=1) - chosen).sum()


def reviews_by_day(X, taken):
    return pd.Series(taken == "review", X.index).groupby(X["at"].dt.date).sum()


@pytest.fixture(scope="module")
def two_limits(make_policy, make_days):
    limits = {
        "cards": Limit(20, {"review": 1}, per="1D", once_per="card"),
        "fees": Limit(4, {"review": 0.002 * column("amount"), "decline": 1}, per="12h"),
    }
    return make_policy(limits=limits).fit(*make_days(0, 8))


@pytest.mark.parametrize("per_day", [500, 1000, 2000])
def test_it_gains_nearly_the_best_in_hindsight(per_day, policy, make_days):
    X, _ = make_days(20, 10, per_day, seed=1)
    taken = Pacer(policy).decide(X)
    assert reviews_by_day(X, taken).between(18, 20).all()
    assert gain(policy, X, taken) > 0.95 * gain(policy, X, policy.allocate(X))


def test_a_start_in_mid_period_is_not_read_as_a_quiet_period(store, policy, make_days):
    X, _ = make_days(20, 10, seed=1)
    X = X[X["at"].dt.hour >= 13]
    pacer = Pacer(policy, store)
    taken = np.concatenate(
        [pacer.decide(X[i : i + 150]) for i in range(0, len(X), 150)]
    )
    assert_array_equal(taken, Pacer(policy).decide(X))
    assert gain(policy, X, taken) > 0.95 * gain(policy, X, policy.allocate(X))


def test_dates_without_hours_are_paced_by_count(make_policy, make_days):
    (X, y), (new, _) = make_days(0, 12), make_days(20, 5, seed=1)
    X, new = (each.assign(at=each["at"].dt.floor("D")) for each in (X, new))
    policy = make_policy().fit(X, y)
    assert gain(policy, new, Pacer(policy).decide(new)) > 0.93 * gain(
        policy, new, policy.allocate(new)
    )


def test_any_cut_into_calls_and_any_restart_give_the_same(store, two_limits, make_days):
    X, _ = make_days(20, 5, per_day=300)
    expected = Pacer(two_limits).decide(X)
    pacer, taken, start = Pacer(two_limits, store), [], 0
    for size in [1] * 30 + [7, 0, 400, 2, 90, 1000]:
        taken += pacer.decide(X[start : start + size]).tolist()
        pacer, start = pickle.loads(pickle.dumps(pacer)), start + size
    assert_array_equal(taken, expected)
    reviewed = X[expected == "review"]
    assert reviewed.groupby(reviewed["at"].dt.day)["card"].nunique().max() <= 20
    fees = (expected == "review") * 0.002 * X["amount"] + (expected == "decline")
    assert 3 < fees.groupby(X["at"].dt.floor("12h")).sum().max() <= 4


def test_replayed_decisions_leave_the_same_counters(two_limits, make_days):
    record, (X, _) = read_record(two_limits), make_days(20, 5, per_day=300)
    table, (own, other) = record.received(X), (MemoryCounters({}) for _ in range(2))
    made = decide(record, table, pacing=Pacing(record.rule, own))
    Pacing(record.rule, other).replay(made.taken, table, made.times)
    assert from_builtins(to_builtins(other.contents())) == own.contents()


def test_an_audit_gives_every_row_its_price_and_what_was_left(policy, make_days):
    record, (X, _) = read_record(policy), make_days(20, 1, per_day=200)
    pacing, pacer = Pacing(record.rule, MemoryCounters({}), audits=True), Pacer(policy)
    made = decide(record, record.received(X), pacing=pacing)
    use = made.limits["desk"]
    for row in range(0, 200, 40):
        status = pacer.status(X["at"][row])["desk"]
        assert (status["price"], status["left"]) == (use.prices[row], use.left[row])
        assert_array_equal(pacer.decide(X[row : row + 40]), made.actions[row:][:40])


def keen(cards, at=NOON):
    """Return rows that all want a review."""
    return [{"at": at, "card": card, "risk": 0.5, "amount": 600.0} for card in cards]


def test_an_id_pays_once_a_period(store, make_policy, make_days):
    limits = {"desk": Limit(2, {"review": 1}, per="1D", once_per="card")}
    pacer = Pacer(make_policy(limits=limits).fit(*make_days(0, 5)), store)
    late = "2025-03-21 23:59"
    taken = [
        pacer.decide(keen([card], late))[0] for card in (1, "1", 1.0, None, None, 2, 1)
    ]
    assert [each == "review" for each in taken] == [
        True,
        True,
        True,
        True,
        False,
        False,
        True,
    ]
    assert pacer.decide(keen([1], "2025-03-22 23:59"))[0] == "review"
    assert [pacer.status(at)["desk"]["used"] for at in (late, "2025-03-22")] == [2, 1]


def test_a_capacity_is_priced_beside_the_limits(make_policy, make_days):
    X, y = make_days(0, 4, 300)
    limits = {"desk": Limit(10**6, {"review": 1}, per="1D")}
    for share in (0, 0.01):
        policy = make_policy(limits=limits, capacity={"review": share}).fit(X, y)
        assert_array_equal(taken := Pacer(policy).decide(X), policy.predict(X))
        assert np.mean(taken == "review") == pytest.approx(share, rel=0.3)


def count_reviews(pacer):
    return sum((pacer.decide(keen(range(2))) == "review").sum() for _ in range(12))


def test_threads_share_a_limit(store, policy):
    pacer = Pacer(policy, store)
    with ThreadPoolExecutor(4) as pool:
        n_reviews = sum(pool.map(count_reviews, [pacer] * 4))
    status = pacer.status(NOON)["desk"]
    assert (n_reviews, status["used"], status["rows"]) == (20, 20, 96)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_share_a_limit(redis_store, policy):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        assert sum(pool.map(count_reviews, [Pacer(policy, redis_store)] * 4, 1)) == 20
    assert Pacer(policy, redis_store).status(NOON)["desk"]["rows"] == 96


def test_a_day_follows_the_clock_of_the_training_rows(make_policy, make_days):
    X, y = make_days(0, 5)
    policy = make_policy().fit(X.assign(at=X["at"].dt.tz_localize("Asia/Tokyo")), y)
    pacer = Pacer(policy)
    for at in ("2025-03-21T14:59:00+00:00", "2025-03-21T15:00:00+00:00"):
        pacer.decide(keen([1], at))
    assert [
        pacer.status(day)["desk"]["rows"] for day in ("2025-03-21", "2025-03-22")
    ] == [1, 1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"at": "2025-03-18 12:00"}, "which is closed"),
        ({"at": None}, "Every row needs a time"),
        ({"amount": None}, "must be finite"),
    ],
)
def test_a_refused_call_uses_nothing(bad, message, store, policy):
    pacer = Pacer(policy, store)
    pacer.decide(keen(range(12)))
    before = pacer.status(NOON)
    with pytest.raises(ValueError, match=message):
        pacer.decide([*keen([1]), keen([2])[0] | bad])
    assert pacer.status(NOON) == before
    assert before["desk"]["left"] == 8


def test_a_late_event_and_a_stray_date_take_from_their_own_day(store, policy):
    pacer = Pacer(policy, store)
    pacer.decide(
        keen([1], "2099-01-01 12:00") + keen(range(12)) + keen([1], "2025-03-20 12:00")
    )
    assert [pacer.status(day)["desk"]["used"] for day in (NOON, "2025-03-20")] == [
        12,
        1,
    ]


def test_closed_periods_are_forgotten(server, redis_store, two_limits, make_days):
    X, _ = make_days(20, 40, per_day=50)
    in_memory, shared = Pacer(two_limits), Pacer(two_limits, redis_store)
    empty = len(pickle.dumps(in_memory))
    for pacer in (in_memory, shared):
        for start in range(0, 2000, 500):
            pacer.decide(X[start : start + 500])
    client = redis.Redis.from_url(server.url)
    assert len(pickle.dumps(in_memory)) < empty + 1500
    assert (
        sum(len(client.dump(key)) for key in client.keys(f"{redis_store.prefix}*"))
        < 2000
    )


def test_a_server_that_lost_its_data_is_an_error(redis_store, policy):
    pacer = Pacer(policy, redis_store)
    pacer.decide(keen([1]))
    redis_store.clear()
    with pytest.raises(ValueError, match="has lost what"):
        pacer.decide(keen([1]))


def test_it_needs_limits_and_warns_of_shuffled_rows(policy, make_policy, make_days):
    X, y = make_days(0, 1)
    with pytest.raises(ValueError, match="needs a DecisionPolicy with limits"):
        Pacer(make_policy(limits=None).fit(X, y))
    with pytest.warns(InputWarning, match="not in time order"):
        Pacer(policy).decide(X.sample(frac=1, random_state=0))


def test_days_that_have_not_begun_close_no_period(store, policy):
    pacer = Pacer(policy, store)
    pacer.decide(keen(range(30), NOON.replace("2025", "2099")))
    assert (pacer.decide(keen(range(30))) == "review").any()


def test_a_long_call_is_not_starved_by_short_ones(redis_store, make_policy, make_days):
    limits = {"desk": Limit(10**6, {"review": 1}, per="1D")}
    pacer = Pacer(make_policy(limits=limits).fit(*make_days(0, 4, 200)), redis_store)
    with ThreadPoolExecutor(1) as pool:
        long, n_short = pool.submit(pacer.decide, keen(range(10_000))), 0
        while not long.done() and n_short < 20_000:
            n_short += len(pacer.decide(keen([0])))
        assert long.done()
    assert pacer.status(NOON)["desk"]["rows"] == 10_000 + n_short


def test_a_pipeline_with_a_history_is_refused(make_policy, make_days):
    history = History("at", ["card"], label_delay=0)
    model = make_pipeline(history, make_policy()).fit(*make_days(0, 4, 200))
    with pytest.raises(ValueError, match=r"history.update\(rows\)"):
        Pacer(model)


def five_per(per):
    return {"desk": Limit(5, {"review": 1}, per=per)}


def as_text(at):
    return at.map(pd.Timestamp.isoformat)


@pytest.fixture(scope="module")
def five_in(policy, make_policy, make_days):
    """Return a maker of policies with five reviews a period, fitted in March."""
    X, y = make_days(0, 5, 100)

    @cache
    def five_in(zone, per, is_text=False):
        at = X["at"].dt.tz_localize(zone)
        own = make_policy(limits=five_per(per))
        own.set_params(estimator=FrozenEstimator(policy.estimator_))
        return own.fit(X.assign(at=as_text(at) if is_text else at), y)

    return five_in


def count_by(groups, pacer, at, one_by_one=False):
    """Return the reviews in each group, of rows that all want one."""
    rows = [keen([0], each)[0] for each in at]
    calls = [[row] for row in rows] if one_by_one else [rows]
    taken = np.concatenate([pacer.decide(call) for call in calls])
    return pd.Series(taken == "review").groupby(np.asarray(groups)).sum()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London"])
@pytest.mark.parametrize("midnight", ["2025-04-01", "2025-11-01"])
def test_text_with_offsets_keeps_its_own_days(midnight, zone, store, five_in):
    policy = five_in(zone, "1D", is_text=True)
    # Five days before the change of offset, and then only the hours around midnight.
    at = pd.date_range(midnight, periods=24, freq="5min", tz=zone) - pd.Timedelta("1h")
    at = (at - pd.Timedelta("5D")).append(at + pd.Timedelta("2D"))
    found = count_by(at.date, Pacer(policy, store), as_text(at), one_by_one=True)
    assert found.max() == 5
    assert found.equals(count_by(at.date, Pacer(policy), as_text(at)))


@pytest.mark.parametrize("per", ["1h", "2h", "1D", "1W"])
def test_another_zone_starts_no_new_count(per, store, five_in):
    policies = [five_in(zone, per) for zone in ZONES]
    policies += [five_in(offset, per, is_text=True) for offset in ("+01:00", "+02:00")]
    pacer, at = Pacer(policies[0], store), ["2025-03-23T23:59:00Z"] * 9
    found = []
    for pacer.policy in policies:
        found.append(count_by([0] * 9, pacer, at).item())
        assert pacer.status(at[0])["desk"]["left"] == 0
    assert found == [5, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("per", "step"), [("1D", "20min"), ("5h", "5min"), ("90min", "2min")]
)
def test_a_limit_holds_in_the_old_zone_and_the_new(per, step, five_in):
    policies = {zone: five_in(zone, per) for zone in ZONES}
    at = pd.date_range(NOON, periods=600, freq=step, tz="UTC")
    rows = pd.DataFrame(keen([0] * 600)).assign(at=at)
    for (old, new), cut in zip(permutations(ZONES, 2), range(80, 200, 7), strict=False):
        pacer = Pacer(policies[old])
        before = pacer.decide(rows[cut - 8 : cut])
        pacer.policy = policies[new]
        taken = pd.Series(np.r_[before, pacer.decide(rows[cut:])] == "review")
        by_old, by_new = (
            taken.groupby(at[cut - 8 :].tz_convert(zone).tz_localize(None).floor(per))
            for zone in (old, new)
        )
        # The old zone's running period, and every period of the new zone.
        assert by_old.transform("sum")[7] <= 5
        assert by_new.cumsum()[8:][taken].max() == 5
        assert (by_new.sum().iloc[3:-1] == 5).all()


@pytest.mark.parametrize("first", ["2025-03-28", "2025-10-24"])
def test_summer_time_costs_no_day_its_slots(first, five_in):
    pacer = Pacer(five_in("Europe/Berlin", "1D", is_text=True))
    days = pd.date_range(first, periods=5).repeat(8)
    hours = pd.to_timedelta(np.tile([0.5] * 3 + [23.5] * 5, 5), "h")
    at = (days + hours).tz_localize("Europe/Berlin")
    assert count_by(days, pacer, as_text(at), True).tolist() == [5] * 5


def test_an_hour_in_singapore_begins_on_the_hour(five_in):
    pacer = Pacer(five_in("Asia/Singapore", "1h"))
    at = pd.date_range(NOON, periods=180, freq="1min", tz="Asia/Singapore")
    assert count_by(at.hour, pacer, at).tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("amount", "use", "n"), [(Decimal("1.00"), Decimal("0.05"), 20), (0.3, 0.1, 3)]
)
def test_a_budget_is_spent_to_the_cent(amount, use, n, store, make_policy, make_days):
    limits = {"fees": Limit(amount, {"review": use}, per="1D")}
    pacer = Pacer(make_policy(limits=limits).fit(*make_days(0, 5, 300)), store)
    assert count_by([0] * 30, pacer, ["2025-03-21 23:59"] * 30, True).item() == n


def test_times_in_another_unit_are_refused(store, make_policy, make_days):
    X, y = make_days(0, 5, 200)
    X["at"] = (X["at"] - pd.Timestamp(0)).dt.total_seconds()
    pacer = Pacer(make_policy(limits=five_per(86_400)).fit(X, y), store)
    now = X["at"].max()
    for _ in range(2):  # A new pacer, and one that has run.
        for wrong in (now * 1000, now * 10, now / 1000):
            with pytest.raises(ValueError, match="out of all proportion"):
                pacer.decide(keen(range(5), now) + keen(range(5), wrong))
        pacer.decide(keen(range(5), now))
    assert pacer.status(now)["desk"]["rows"] == 10
    assert "review" in pacer.decide(keen(range(5), now + 3650 * 86_400))


@pytest.mark.parametrize(("per", "length"), [("1h", 3600), ("3D", 259_200)])
def test_the_counters_of_release_0_3_go_on(per, length, store, make_policy, make_days):
    X, y = make_days(0, 7, 100)
    X["at"] = X["at"].dt.tz_localize("Asia/Singapore")
    limits = {"desk": Limit(5, {"review": 1}, per=per, once_per="card")}
    pacer, at = Pacer(make_policy(limits=limits).fit(X, y), store), f"{NOON}+08:00"
    origin = 4 * 86_400 - 7.5 * 3600
    period = int((pd.Timestamp(at).timestamp() - origin) // length)
    key = f'["desk", {length}.0, false, {origin}]'
    if store is None:
        old = Counters(period - 2, {period: 5.0}, {period: 9}, {period: 0.1})
        old.paid[f"{period}:7"] = period
        pacer._counters._stored[key] = old
    else:
        fields = {f"used:{period}": 5.0, f"rows:{period}": 9, f"from:{period}": 0.1}
        store._client.hset(f"{store.prefix}:pacer:book:{key}", mapping=fields)
        store._client.zadd(f"{store.prefix}:pacer:paid:{key}", {f"{period}:7": period})
        store._client.set(f"{store.prefix}:pacer:settings", 1)
    assert (pacer.decide(keen([6, 7], at)) == "review").tolist() == [False, True]
    assert pacer.status(at)["desk"]["rows"] == 11
