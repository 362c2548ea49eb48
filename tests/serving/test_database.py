"""Several workers, crashes, databases that fail, and what must stay secret."""

import json
import os
import pickle
import socket
import sqlite3
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import sqlalchemy as sa
from sklearn.model_selection import KFold
from sklearn.preprocessing import FunctionTransformer

from adacost.exceptions import DatabaseError
from adacost.serving import Service
from adacost.serving._settings import dump

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.FitWarning")


def connect(url):
    return sa.create_engine(url, poolclass=sa.NullPool).connect()


def assert_same_log(service, twin):
    pd.testing.assert_frame_equal(service.to_frame(), twin.to_frame(), rtol=1e-12)


@pytest.mark.slow
def test_threads_that_send_the_same_events_leave_the_log_of_one(create, log):
    service, twin = create(), create()
    events, expected = log.live[:90].to_dict("records"), twin.decide(log.live[:90])
    with Service(service.url) as other, ThreadPoolExecutor(4) as pool:
        workers = [service, service, other, other]
        answers = pool.map(
            lambda w: [w.decide([event])[0] for event in events], workers
        )
        assert list(answers) == [expected] * 4
    assert_same_log(service, twin)


WORKER = """
import json, sys, time
from adacost.exceptions import DatabaseError
from adacost.serving import Service

def insist(call):
    while True:
        try:
            return call()
        except DatabaseError:
            time.sleep(0.05)

url, path, size = sys.argv[1:3] + [int(sys.argv[3])]
service, events = insist(lambda: Service(url)), json.load(open(path))
print("[]", flush=True)
sys.stdin.readline()
for start in range(0, len(events), size):
    answers = insist(lambda: service.decide(events[max(start - 2, 0) : start + size]))
    print(json.dumps([[each.event_id, each.action] for each in answers]), flush=True)
"""


@pytest.mark.slow
def test_processes_that_are_killed_and_a_restart_leave_the_log_of_one(
    create, log, tmp_path, request
):
    service, twin = create(), create()
    expected = {each.event_id: each.action for each in twin.decide(log.live)}
    log.live.to_json(
        path := tmp_path / "events.json", orient="records", date_format="iso"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", WORKER, service.url, str(path)]
    workers = [subprocess.Popen([*command, size], **pipes) for size in "1237"]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)

    lines = []
    for worker in workers[2:]:
        lines += [worker.stdout.readline() for _ in range(30)]
        worker.kill()
        if service.url.startswith("postgresql"):
            request.getfixturevalue("postgres").crash()
            request.getfixturevalue("postgres").start()
    for worker in workers:
        with worker:
            lines += [line for line in worker.stdout if line.endswith("\n")]
    assert [worker.returncode for worker in workers[:2]] == [0, 0]
    assert all(
        expected[event_id] == a for line in lines for event_id, a in json.loads(line)
    )
    assert_same_log(service, twin)


def test_a_locked_database_gives_a_quick_error_and_changes_nothing(
    create, log, expected
):
    service = create(timeout=0.2)
    service.decide(log.live[:50])
    with connect(service.url) as other:
        other.execute(sa.text("UPDATE adacost_service SET epoch = epoch"))
        with pytest.raises(DatabaseError, match=r"lock.*call again"):
            service.decide(log.live[50:100])
        assert len(service.to_frame()) == len(log.past) + 50
    assert service.decide(log.live[:300]) == expected[:300]


@pytest.mark.parametrize("error", [DatabaseError, KeyboardInterrupt])
def test_a_commit_that_fails_leaves_the_memory_equal_to_the_log(
    create, log, expected, monkeypatch, error
):
    service = create()

    def fail(_):
        raise (
            sa.exc.OperationalError("", None, OSError("disk is full"))
            if error is DatabaseError
            else error
        )

    with monkeypatch.context() as patch:
        patch.setattr(sa.Connection, "commit", fail)
        for call in (
            lambda: service.decide(log.live[:100]),
            lambda: service.add_labels(log.past["payment"][-50:], [1] * 50),
        ):
            with pytest.raises(error):
                call()
    assert service.decide(log.live[:300]) == expected[:300]


def test_a_full_file_gives_a_clear_error(create, log, expected, tmp_path):
    service = create(url=f"sqlite:///{tmp_path}/full.db")
    service.decide(log.live[:1])
    service._database._writer.exec_driver_sql("PRAGMA max_page_count = 1")
    with pytest.raises(DatabaseError, match="full"):
        service.decide(log.live[:300])
    service.close()
    assert service.decide(log.live[:300]) == expected[:300]


@pytest.mark.slow
def test_a_server_that_is_down_gives_an_error_without_the_password(
    create, log, expected, postgres
):
    service = create(url=postgres.new_url())
    service.decide(log.live[:50])
    postgres.crash()
    try:
        for call in (
            lambda: service.decide(log.live[50:60]),
            lambda: Service(service.url),
        ):
            with pytest.raises(DatabaseError, match="is running") as caught:
                call()
            assert postgres.password not in "".join(
                traceback.format_exception(caught.value)
            )
    finally:
        postgres.start()
    assert service.decide(log.live[:300]) == expected[:300]
    assert postgres.password not in repr(service)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql+psycopg://desk:{0}@127.0.0.1:{1}/name",
        "postgresql+psycopg://desk:a/{0}@127.0.0.1:{1}/name",
        "postgresql+psycopg://desk:a@{0}@127.0.0.1:{1}/name",
        "postgresql+psycopg://desk:a@127.0.0.1:{1}/{0}@127.0.0.1:{1}/name",
        "postgresql://desk:{0}@127.0.0.1:{1}/name",
        "postgresql+psycopg://desk@127.0.0.1:{1}/name?password={0}",
        "postgresql+psycopg://desk:{0}",
        "desk:{0}",
        "sqlite://",
    ],
)
def test_no_error_shows_a_password(form):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = form.format("open-" + "sesame", closed.getsockname()[1])
        with pytest.raises((DatabaseError, ValueError)) as caught:
            Service(url)
    assert "open-sesame" not in "".join(traceback.format_exception(caught.value))


def test_a_service_is_never_saved_overwritten_or_read_in_a_newer_format(
    create, tmp_path
):
    with pytest.raises(ValueError, match="holds no service"):
        Service(f"sqlite:///{tmp_path}/typo.db")
    assert not (tmp_path / "typo.db").exists()
    service = create()
    with pytest.raises(TypeError, match="cannot be saved"):
        pickle.dumps(service)
    with pytest.raises(ValueError, match="already holds a service"):
        create(url=service.url)
    with connect(service.url) as connection:
        connection.execute(sa.text("UPDATE adacost_service SET format = 99"))
        connection.commit()
    with pytest.raises(ValueError, match="format 99"):
        Service(service.url)


def test_only_types_that_are_trusted_by_name_are_loaded(create, make_policy):
    model, name = (
        make_policy(desk=None).set_params(cv=KFold(2)),
        "sklearn.model_selection._split.KFold",
    )
    with pytest.raises(TypeError, match=rf"trusted=\['{name}'\]"):
        create(model)
    service = create(model, trusted=[name])
    with pytest.raises(TypeError, match=name):
        Service(service.url)
    with connect(service.url) as connection:
        query = sa.text("UPDATE adacost_snapshot SET state = :state")
        connection.execute(query, {"state": dump({"call": json.loads})})
        connection.commit()
    with pytest.raises(TypeError, match=r"json\.loads"):
        Service(service.url, trusted=[name])


def test_a_worker_notices_a_log_that_was_restored_or_cut(create, log, tmp_path):
    service = create(url=f"sqlite:///{tmp_path}/live.db")
    live, backup = sqlite3.connect(tmp_path / "live.db"), sqlite3.connect(":memory:")
    live.backup(backup)
    expected = service.decide(log.live[:200])
    backup.backup(live)
    assert service.decide(log.live[:200]) == expected
    with live:
        live.execute(
            "DELETE FROM adacost_events WHERE event_id = ?", [str(expected[9].event_id)]
        )
    live.close()
    backup.close()
    with pytest.raises(DatabaseError, match="lacks entries"):
        Service(service.url)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_service_works_on_both_sides_of_a_fork(create, log, expected):
    service = create()
    service.decide(log.live[:50])
    if not (child := os.fork()):
        try:
            service.decide(log.live[50:100])
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert len(service.to_frame()) == len(log.past) + 100
    assert service.decide(log.live[:300]) == expected[:300]


FIRST_EVENT = """
import json, sys
from adacost._utils.jit import _NOTICE
from adacost.serving import Service

service = Service(sys.argv[1])
compiled = [len(kernel.signatures) for kernel in _NOTICE.kernels]
events = json.loads(sys.argv[2])
for call in (events[:1], events[1:2], events[2:]):
    service.add_labels([service.decide(call)[0].event_id], [1])
assert compiled == [len(kernel.signatures) for kernel in _NOTICE.kernels]
"""


@pytest.mark.slow
@pytest.mark.parametrize("has_foreign_step", [False, True])
def test_opening_loads_every_kernel_that_events_need(
    create, log, make_model, has_foreign_step
):
    model = make_model()
    model.steps[1:1] = [("same", FunctionTransformer())] * has_foreign_step
    events = log.live[:200].to_json(orient="records", date_format="iso")
    url = create(model).url
    result = subprocess.run([sys.executable, "-c", FIRST_EVENT, url, events])
    assert result.returncode == 0
