"""What only a shared server can get wrong."""

import itertools
import multiprocessing
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import redis
import skops.io
from sklearn.base import clone

from adacost.history import History, RedisStore, _server

# Workers run ahead of each other, so some of their events are late.
pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.DriftWarning")

# So long that a count is the number of events.
FOREVER = 1e18


def counter(store, **params):
    return History(
        "at", ["card", "shop"], **{"half_lives": [FOREVER]} | params, store=store
    )


def counts(history, card=0, shop=0):
    row = history.transform([{"at": 1e7, "card": card, "shop": shop}])[0]
    return [round(value, 3) for name, value in row.items() if "_count_" in name]


def send(history, times):
    for at in times:
        history.update([{"at": at, "card": at % 2, "shop": 0}])


def start_worker(history, times):
    worker = multiprocessing.get_context("fork").Process(
        target=send, args=(history, times)
    )
    worker.start()
    return worker


FORKS = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@FORKS
def test_four_processes_lose_nothing(redis_store):
    send(counter(None), [0])  # Compiles the kernels once.
    workers = [start_worker(counter(redis_store), range(k, 1200, 4)) for k in range(4)]
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    send(history := counter(redis_store), [1201])
    assert counts(history) == [600, 1201]


def test_threads_lose_nothing(store):
    history = counter(store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: send(history, range(k, 400, 4)), range(4)))
    assert counts(history) == [200, 400]


@FORKS
def test_a_killed_worker_leaves_whole_events(redis_store):
    send(history := counter(redis_store), [0])
    for attempt in range(1, 7):
        before = counts(history)
        worker = start_worker(history, range(attempt * 100_000, 10**6, 2))
        while counts(history) == before:
            time.sleep(0.002)
        worker.kill()
        worker.join()
    time.sleep(0.05)  # The server may still be running the last script.
    by_card, by_shop = counts(history)
    assert by_card == by_shop > 6


def test_a_server_that_is_down_is_an_error(own_server):
    send(history := counter(RedisStore(own_server.url, "cards")), [0])
    own_server.process.kill()
    own_server.process.wait()
    with pytest.raises(ConnectionError, match="does not answer") as raised:
        counts(history)
    assert "sesame" not in str(raised.value)


def test_a_server_that_lost_its_data_is_an_error(redis_store):
    send(history := counter(redis_store), [0])
    redis_store.clear()
    with pytest.raises(ValueError, match="holds no history"):
        counts(history)


def test_other_settings_are_refused(redis_store):
    send(counter(redis_store), [0])
    with pytest.raises(ValueError, match="other settings: half_lives is"):
        send(counter(redis_store, half_lives=[3]), [1])
    with pytest.raises(ValueError, match="already holds a history"):
        counter(redis_store).fit([{"at": 0, "card": 0, "shop": 0}])
    send(history := counter(redis_store, half_lives="auto"), [2])
    assert counts(history) == [2, 2]


def test_a_history_moves_from_memory_to_the_server(redis_store, make_log, make_history):
    X, y, known = make_log(0)
    history = make_history(half_lives="auto").fit(X[:100], y[:100], known[:100])
    expected = history.transform(X[100:])
    history.move_to(redis_store)
    assert b"rare" not in pickle.dumps(history)
    pd.testing.assert_frame_equal(history.transform(X[100:]), expected)
    pd.testing.assert_frame_equal(clone(history).update(X[100:]), expected)


@pytest.mark.parametrize("decodes", [False, True])
def test_an_event_takes_at_most_two_round_trips(decodes, server, redis_store):
    sent = []

    class Counted(redis.Redis):
        def execute_command(self, *args, **options):
            sent.append(args[0])
            return super().execute_command(*args, **options)

    client = Counted.from_url(server.url, decode_responses=decodes)
    send(history := counter(RedisStore(client, redis_store.prefix)), [0])
    trips = []
    for at in range(1, 100):
        sent.clear()
        send(history, [at])
        trips.append(len(sent))
    assert max(trips) == 2
    assert np.mean(trips) < 1.7
    assert counts(history) == [50, 100]


def test_the_server_drops_what_has_expired(server, redis_store):
    history = History(
        "at", ["visit"], half_lives=[1], event_id="visit", store=redis_store
    )
    for at in range(600):
        history.update([{"at": at, "visit": at}])
    client = redis.Redis.from_url(server.url)
    keys = client.keys(f"{redis_store.prefix}:*")
    assert sum(client.zcard(key) for key in keys if client.type(key) == b"zset") < 300


def test_ids_stay_data(server, redis_store):
    ids = [
        "a b",
        "a\r\nb",
        "*",
        "{x}",
        "']) return 1 --",
        "settings",
        "é",
        "\\xe9",
        "\ud800",
        "0:",
    ]
    history = counter(redis_store)
    for number, card in enumerate(ids):
        history.update([{"at": 0, "card": card, "shop": 0}] * (number + 1))
    assert [counts(history, card)[0] for card in ids] == list(range(1, 11))
    RedisStore(server.url, "*").clear()
    assert counts(history)[1] == 55


@pytest.mark.parametrize("as_client", [False, True])
def test_no_password_is_saved(as_client, own_server, monkeypatch):
    given = redis.Redis.from_url(own_server.url) if as_client else own_server.url
    send(history := counter(RedisStore(given, "cards")), [0])
    saved = pickle.dumps(history)
    assert b"sesame" not in saved + skops.io.dumps(history) + repr(history).encode()
    with pytest.raises(ConnectionError, match="ADACOST_REDIS_PASSWORD"):
        counts(pickle.loads(saved))
    monkeypatch.setenv("ADACOST_REDIS_PASSWORD", "open-sesame")
    assert counts(pickle.loads(saved)) == [1, 1]


@pytest.mark.parametrize("event_id", [None, "id"])
def test_a_long_call_is_sent_in_parts(
    event_id, redis_store, make_log, make_history, monkeypatch
):
    monkeypatch.setattr("adacost.history._server._PART_SIZE", 7)
    X, y, known = make_log(3, n=200)
    X["id"] = np.arange(200)
    found = []
    for store in (None, redis_store):
        history = make_history(store=store, event_id=event_id, retry_window=1e4)
        first = history.update(X[:150].sample(frac=1, random_state=0))
        for _ in range(2):
            history.add_labels(X[:150], y[:150], known[:150])
        found.append(pd.concat([first, history.transform(X[150:])]))
    pd.testing.assert_frame_equal(*found)


def break_script(monkeypatch, number, is_run):
    """Break the connection at one script from now on, before or after it has run."""
    run, calls = _server.run_script, itertools.count()

    def run_or_break(*args):
        if next(calls) != number:
            return run(*args)
        if is_run:
            run(*args)
        raise ConnectionError("The connection broke.")

    monkeypatch.setattr(_server, "run_script", run_or_break)
    return calls


@pytest.mark.parametrize(
    ("method", "event_id"),
    [*itertools.product(["update", "add_labels"], [None, "id"]), ("undated", None)],
)
def test_a_long_call_that_broke_off_can_be_sent_again(
    method, event_id, redis_store, monkeypatch
):
    X = pd.DataFrame({"at": np.arange(120) // 2, "card": np.arange(120) % 3})
    X, y = X.assign(id=X.index), np.zeros(40, int)
    sources = {"undated": X[["card"]][:9]}
    start = History("at", ["card"], label_delay=30, event_id=event_id, retry_window=99)
    start = pickle.dumps(start.fit(X[:40], y, sources=sources))

    def send(history):
        if method == "update":
            return history.update(X[40:110].iloc[::-1])
        if method == "add_labels":
            history.add_labels(X[:40], y + 1, X["at"][:40] + 5)
        else:
            history.add_events(method, X[40:110][list(sources[method])])
        return None

    answer = send(twin := pickle.loads(start))
    expected = pd.concat([answer, twin.transform(X[118:119])])
    monkeypatch.setattr(_server, "_PART_SIZE", 27)
    for step in itertools.count():
        redis_store.clear()
        history = pickle.loads(start).move_to(redis_store)
        with monkeypatch.context() as patch:
            calls = break_script(patch, *divmod(step, 2))
            try:
                answer = send(history)
            except ConnectionError:
                answer = send(history)
        found = pd.concat([answer, history.transform(X[118:119])])
        pd.testing.assert_frame_equal(found, expected)
        if next(calls) <= step // 2:  # It was not reached.
            break
    assert step >= 10


def test_another_worker_completes_a_long_call(server, redis_store, monkeypatch):
    rows = [{"at": at, "card": 0, "shop": 0} for at in range(1, 100)]
    send(first := counter(redis_store), [0])
    monkeypatch.setattr(_server, "_PART_SIZE", 40)
    with monkeypatch.context() as patch:
        break_script(patch, 5, is_run=False)
        with pytest.raises(ConnectionError, match="Send the same call again"):
            first.update(rows)
    other = counter(RedisStore(server.url, redis_store.prefix))
    for _ in range(2):
        with pytest.raises(ValueError, match="is stored already"):
            other.update(rows)
        assert counts(other) == [100, 100]
