"""The manual's HTTP endpoint and SQL query, as they are printed."""

import json
import os
import re
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.FitWarning")
PAGE = (Path(__file__).parents[2] / "doc" / "service.rst").read_text(encoding="utf-8")


def code_block(language):
    found = re.search(rf"code-block:: {language}\n\n((?:   .*\n|\n)+)", PAGE)
    return textwrap.dedent(found[1])


def test_the_query_adds_up_the_amounts_by_action(create, log):
    service = create()
    service.decide(log.live)
    with sa.create_engine(service.url, poolclass=sa.NullPool).connect() as connection:
        found = connection.exec_driver_sql(code_block("sql")).all()
    expected = service.to_frame().groupby("action")["amount"].sum()
    assert {row[0]: row[2] for row in found} == pytest.approx(dict(expected), rel=1e-4)


@pytest.mark.slow
def test_two_workers_behind_one_port_decide_as_one(create, log, tmp_path):
    service, twin = create(), create()
    expected = [[each.action] for each in twin.decide(log.live[:120])]
    events = json.loads(log.live[:120].to_json(orient="records", date_format="iso"))
    (tmp_path / "endpoint.py").write_text(code_block("python"))
    # uvicorn reports its start-up before it listens, so it gets a listening socket.
    listener = socket.create_server(("127.0.0.1", 0))
    port, descriptor = listener.getsockname()[1], listener.fileno()

    def post(event):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/decide", json.dumps([event]), headers)
        response = connection.getresponse()
        answer = json.load(response)
        connection.close()
        return answer if response.status == 200 else response.status

    command = [sys.executable, "-m", "uvicorn", "endpoint:app", "--workers", "2"]
    command += ["--fd", str(descriptor), "--no-access-log"]
    command += ["--timeout-worker-healthcheck", "120"]  # Or a busy worker is killed.
    options = {"cwd": tmp_path, "env": os.environ | {"DECISIONS_URL": service.url}}
    options |= {"pass_fds": [descriptor], "stderr": subprocess.PIPE}
    with listener, subprocess.Popen(command, **options) as server:
        try:
            for _ in range(2):
                assert any(b"startup complete" in line for line in server.stderr)
            with ThreadPoolExecutor(4) as pool:
                answers = list(pool.map(lambda _: list(map(post, events)), range(4)))
            assert post(events[0] | {"amount": 1}) == 422
        finally:
            server.terminate()
    assert answers == [expected] * 4
    pd.testing.assert_frame_equal(service.to_frame(), twin.to_frame(), rtol=1e-12)
