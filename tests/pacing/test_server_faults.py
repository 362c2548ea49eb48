"""A pacer and a history on a real server that crashes, fills up or loses replies."""

import itertools
import pickle
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from adacost import Pacer
from adacost._pacing import counters
from adacost.history import History, RedisStore, _server

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.DriftWarning")

NOON = pd.Timestamp("2025-03-21 12:00")


def rows(first, n=1):
    at = [NOON + pd.Timedelta(seconds=second) for second in range(first, first + n)]
    return [{"at": t, "card": "a", "risk": 0.5, "amount": 600.0} for t in at]


class PacerWorker:
    def __init__(self, policy, store):
        self.model = Pacer(policy, store)

    def send(self, rows):
        return self.model.decide(rows).tolist()

    def count(self):
        return self.model.status(NOON)["desk"]["rows"]


class HistoryWorker:
    def __init__(self, _, store):
        self.model = History("at", ["card"], half_lives=["9999999D"], store=store)

    def send(self, rows):
        return self.model.update(rows)

    def count(self):
        return round(self.model.transform(rows(9999))[0]["card_count_9999999D"])


@pytest.fixture(params=[PacerWorker, HistoryWorker])
def start(request, policy):
    """Return a maker of workers, each with a store object of its own."""

    def start(client_or_url, prefix="cards"):
        return request.param(
            policy, client_or_url and RedisStore(client_or_url, prefix)
        )

    return start


@pytest.fixture
def admin(own_server):
    with redis.Redis.from_url(own_server.url) as client:
        yield client


@pytest.mark.parametrize("own_client", [False, True])
def test_a_lost_reply_changes_nothing(own_client, start, own_server, monkeypatch):
    client = redis.Redis.from_url(
        own_server.url,
        retry=Retry(NoBackoff(), 3),
        retry_on_error=[redis.ConnectionError],
    )
    parse, scripts = redis.Redis.parse_response, []

    def lose_every_first_reply(self, connection, command, **options):
        reply = parse(self, connection, command, **options)
        scripts.append(command)
        if len(scripts) % 2:
            raise redis.ConnectionError("The reply was lost.")
        return reply

    worker, in_memory = start(client if own_client else own_server.url), start(None)
    monkeypatch.setattr(redis.Redis, "parse_response", lose_every_first_reply)
    for second in range(40):
        assert worker.send(rows(second)) == in_memory.send(rows(second))
    assert worker.count() == 40
    assert len(scripts) > 80


@pytest.mark.parametrize("n_saved", [0, 3])
def test_a_loss_is_noticed_whatever_others_write(n_saved, start, own_server, admin):
    writer, reader = start(own_server.url), start(own_server.url)
    for second in range(n_saved):
        writer.send(rows(second))
    snapshot = {key: admin.dump(key) for key in admin.scan_iter()}
    writer.send(rows(5))
    reader.count()
    admin.flushall()
    for key, value in snapshot.items():
        admin.restore(key, 0, value)
    fresh = start(own_server.url)
    for second in range(10, 20):
        fresh.send(rows(second))
    for worker in (writer, reader):
        with pytest.raises(ValueError, match=r"has lost what.*appendonly"):
            worker.send(rows(30))
    assert fresh.count() == n_saved + 10


@pytest.mark.slow
@pytest.mark.parametrize("appendonly", ["no", "yes"])
def test_a_crash_is_noticed_or_loses_nothing(appendonly, start, own_server, admin):
    folder = admin.config_get("dir")["dir"]
    command = [*own_server.process.args, "--appendonly", appendonly]

    def restart():
        own_server.__exit__()
        own_server.process = subprocess.Popen(command, cwd=folder, stdout=-1)
        assert any(b"eady to accept" in line for line in own_server.process.stdout)

    restart()
    (worker := start(own_server.url)).send(rows(0))
    admin.save()
    worker.send(rows(1))
    restart()
    if appendonly == "yes":
        assert worker.count() == 2
    else:
        with pytest.raises(ValueError, match="has lost what"):
            worker.count()


def test_a_saved_worker_remembers_what_it_has_seen(start, server, redis_store):
    (worker := start(server.url, redis_store.prefix)).send(rows(0))
    saved = pickle.dumps(worker.model)
    redis_store.clear()
    start(server.url, redis_store.prefix).send(rows(1))
    worker.model = pickle.loads(saved)
    with pytest.raises(ValueError, match="has lost what"):
        worker.send(rows(2))


def test_workers_go_on_once_a_history_is_loaded_again(server, redis_store):
    worker = HistoryWorker(None, RedisStore(server.url, redis_store.prefix))
    worker.send(rows(0))
    redis_store.clear()
    HistoryWorker(None, None).model.fit(rows(0, 7)).move_to(redis_store)
    assert worker.count() == 7


def test_a_server_that_may_evict_our_keys_is_refused(
    start, own_server, admin, monkeypatch
):
    admin.config_set("maxmemory-policy", "volatile-lru")
    (worker := start(own_server.url)).send(rows(0))
    assert {admin.ttl(key) for key in admin.scan_iter()} == {-1}
    admin.config_set("maxmemory-policy", "allkeys-lfu")
    with pytest.raises(ValueError, match=r"is allkeys-lfu\. Set that to noeviction"):
        start(own_server.url).send(rows(1))
    later = time.monotonic() + 2
    monkeypatch.setattr("adacost._redis.time.monotonic", lambda: later)
    with pytest.raises(ValueError, match="noeviction"):
        worker.send(rows(1))


def test_a_lease_cannot_be_evicted_and_runs_out(policy, own_server, admin, monkeypatch):
    first, other = (PacerWorker(policy, RedisStore(own_server.url, "a")) for _ in "12")
    parse, n_reads = counters._parse, itertools.count()

    def overtake_twice_then_die(*args):
        monkeypatch.setattr(counters, "_parse", parse)
        if next(n_reads) == 2:
            raise KeyboardInterrupt
        other.send(rows(0))
        monkeypatch.setattr(counters, "_parse", overtake_twice_then_die)
        return parse(*args)

    first.send(rows(0))
    monkeypatch.setattr(counters, "_parse", overtake_twice_then_die)
    with pytest.raises(KeyboardInterrupt):
        first.send(rows(1))
    assert admin.hexists("a:pacer:lock", "holder")
    assert {admin.ttl(key) for key in admin.scan_iter()} == {-1}
    assert (other.send(rows(2)), other.count()) == (["review"], 4)


@pytest.mark.parametrize(
    "command", ["CONFIG SET maxmemory 1", "ACL SETUSER default -@write"]
)
def test_a_refused_call_stores_nothing(command, start, own_server, admin):
    (worker := start(own_server.url)).send(rows(0))
    admin.execute_command(*command.split())
    for n_rows in (1, 2500):
        with pytest.raises(ConnectionError, match="has stored none of it"):
            worker.send(rows(1, n_rows))
    assert worker.count() == 1


def test_a_late_event_that_stands_twice_in_a_call_stores_nothing(store):
    log = [{"at": at, "card": "a", "id": at} for at in range(300)]
    history = History("at", ["card"], half_lives=[99], event_id="id", store=store)
    history.fit(log[:200])
    before, late = history.transform(log[290:]), log[5] | {"id": -1}
    with pytest.raises(ValueError, match="sent again"):
        history.update([late, late, log[200]])
    assert history.transform(log[290:]) == before


def test_a_call_that_fills_the_server_is_stored_whole(own_server, admin, monkeypatch):
    (worker := HistoryWorker(None, RedisStore(own_server.url, "a"))).send(rows(0))
    run = _server.run_script

    def fill_after_a_write(store, part, seen, *args):
        before, reply = seen.newest_write, run(store, part, seen, *args)
        is_full[0] |= seen.newest_write != before
        admin.config_set("maxmemory", int(is_full[0]))
        return reply

    monkeypatch.setattr(_server, "run_script", fill_after_a_write)
    for first, n_rows in ((1, 60), (61, 4500)):
        is_full = [False]
        admin.config_set("maxmemory", 0)
        worker.send(rows(first, n_rows))
        assert is_full[0]
        assert worker.count() == first + n_rows


def test_a_load_that_fails_leaves_nothing(own_server, admin):
    log = pd.DataFrame({"at": np.arange(9000), "card": np.arange(9000)})
    history = History("at", ["card"], half_lives=[1e6]).fit(log)
    admin.config_set("maxmemory", admin.info()["used_memory"] + 1_500_000)
    with pytest.raises(ConnectionError, match="maxmemory"):
        history.move_to(RedisStore(own_server.url, "cards"))
    assert (admin.keys(), history.store) == ([], None)


def test_threads_wait_for_a_full_pool(start, own_server):
    worker = start(redis.Redis.from_url(own_server.url, max_connections=2))
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(worker.send, map(rows, range(48))))
    assert worker.count() == 48


@pytest.mark.parametrize("client", [redis.asyncio.Redis(), redis.Redis().pipeline()])
def test_a_client_that_would_not_send_is_refused(client):
    with pytest.raises(TypeError, match="no asyncio client"):
        RedisStore(client, "cards")


@pytest.mark.parametrize("password", ["se/same", "/sesame", "1/s@m#e?x=[", "sesa%2Fme"])
def test_no_part_of_a_password_is_shown(password, start, own_server, admin):
    admin.config_set("requirepass", password.replace("%2F", "/"))
    worker = start(own_server.url.replace("open-sesame", password))
    worker.send(rows(0))
    assert worker.model.store.__getstate__()["url"] == (
        f"redis://127.0.0.1:{own_server.port}/0"
    )


def test_an_option_may_hold_an_at_sign(own_server, admin):
    admin.config_set("requirepass", "se@same")
    url = f"redis://127.0.0.1:{own_server.port}/0"
    (store := RedisStore(f"{url}?password=se@same", "a")).clear()
    assert repr(store) == f"RedisStore({url!r}, 'a')"


@pytest.mark.slow
def test_a_saved_store_asks_the_sentinels_again(start, server, redis_store, tmp_path):
    with type(server)(tmp_path) as watcher:  # It only finds a free port.
        program, port = watcher.process.args[0], watcher.port
    (config := tmp_path / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {port}\nsentinel monitor m 127.0.0.1 {server.port} 1\n"
    )
    with watcher:
        watcher.process = subprocess.Popen([program, config, "--sentinel"], stdout=-1)
        assert any(b"+monitor" in line for line in watcher.process.stdout)
        client = redis.Sentinel([("127.0.0.1", port)]).master_for("m", db=3)
        (worker := start(client, redis_store.prefix)).send(rows(0))
        worker.model = pickle.loads(pickle.dumps(worker.model))
        assert f"127.0.0.1:{port}?service_name=m&db=3" in repr(worker.model.store)
        assert worker.count() == 1


def test_scripts_touch_only_the_keys_that_they_are_given(server, redis_store):
    class Strict(redis.Redis):
        def eval(self, script, *args):
            strict = """
            local given, real = {}, redis
            for _, key in ipairs(KEYS) do given[key] = true end
            local redis = {pcall = real.pcall, call = function(name, key, ...)
                if not key then return real.call(name) end
                assert(given[key], key)
                return real.call(name, key, ...)
            end}
            """
            return super().eval(strict + script, *args)

    client = Strict.from_url(server.url)
    store = RedisStore(client, redis_store.prefix)
    history = History("at", ["visit"], half_lives=[1], store=store)
    for at in range(200):
        history.update([{"at": at, "visit": at}])
    assert len(client.keys(f"{store.prefix}:history:id:*")) < 100


def test_a_history_of_format_1_loses_its_wall_clock_expiry(server, redis_store):
    (worker := HistoryWorker(None, redis_store)).send(rows(0, 3))
    client, name = redis.Redis.from_url(server.url), f"{redis_store.prefix}:history:"
    client.set(f"{name}settings", b"[1" + client.get(f"{name}settings")[2:])
    for key in (keys := client.keys(f"{name}id:*")):
        client.expire(key, 100)
    assert worker.count() == 3
    assert [client.ttl(key) for key in keys] == [-1, -1]
    assert client.get(f"{name}settings").startswith(b"[%d," % _server.STORE_FORMAT)
