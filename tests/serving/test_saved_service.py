"""A database that a release wrote must open, and go on deciding, in every later one.

Running this file saves the current format's fixture, unless it exists. Do so with the
oldest supported dependencies.
"""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from sklearn.pipeline import make_pipeline

from adacost import ActionCosts, AdaCostClassifier, DecisionPolicy, Limit, column
from adacost.history import History
from adacost.serving import Service
from adacost.serving._database import FORMAT, metadata

FOLDER = Path(__file__).parents[1] / "saved"
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore::adacost.exceptions.FitWarning",
)


def make_log():
    random = np.random.RandomState(0)  # Its stream is frozen, unlike default_rng's.
    is_fraud = random.rand(600) < 0.2
    notes = np.where(is_fraud ^ (random.rand(600) < 0.2), "gift card", "weekly shop")
    X = pd.DataFrame(
        {
            "id": [f"p{row}" for row in range(600)],
            "at": pd.date_range(
                "2025-03-20", periods=600, freq="47min", tz="Europe/Rome"
            ),
            "card": random.randint(20, size=600),
            "amount": (random.exponential(30, 600) + 40 * is_fraud).round(2),
            "note": [f"{note} order number {row}" for row, note in enumerate(notes)],
        }
    )
    return X, np.where(is_fraud, "fraud", "ok"), X[["at", "card", "amount"]][::3]


def go_on(service):
    """Send an old event and new ones, to the active version and to the first."""
    X = make_log()[0]
    decisions = service.decide(X[499:550]) + service.activate(1).decide(X[550:])
    return [
        [each.action, each.version, each.probabilities["fraud"], each.prices["desk"]]
        for each in decisions
    ]


def write_service(path):
    X, y, logins = make_log()
    costs = {
        "approve": {"fraud": "amount"},
        "review": 4,
        "decline": {"ok": 0.3 * column("amount")},
    }
    policy = DecisionPolicy(
        AdaCostClassifier(n_estimators=5, cv=2, time="at", random_state=0),
        cost_matrix=ActionCosts(costs),
        limits={"desk": Limit(4, {"review": 1}, per="1D", once_per="card")},
        time="at",
        cv=2,
    )
    model = make_pipeline(History("at", ["card"], ["amount"]), policy)
    options = {"event_id": "id", "label_delay": "2D", "explore": 0.1}
    options["unreported"] = {"approve": "ok", "review": "ok"}
    options["sources"] = {"logins": logins[:134]}
    with Service.create(
        f"sqlite:///{path}", model, X[:400], y[:400], **options
    ) as service:
        service.add_events("logins", logins[134:]).decide(X[400:450])
        service.add_labels(X["id"][300:450], y[300:450]).purge(X["at"][50])
        service.activate(service.retrain()).decide(X[450:500])
        service.add_labels(["p310", "p470"], ["fraud", "fraud"])


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_database_goes_on_as_it_would_have(number, url, tmp_path):
    saved = FOLDER / f"service_format_{number}"
    path = tmp_path / "saved.db"
    path.write_bytes(gzip.decompress(saved.with_suffix(".db.gz").read_bytes()))
    engines = (
        sa.create_engine(u, poolclass=sa.NullPool) for u in (f"sqlite:///{path}", url)
    )
    with next(engines).connect() as old, next(engines).begin() as new:
        metadata.create_all(new)
        for table in metadata.sorted_tables:
            new.execute(table.insert(), old.execute(table.select()).mappings().all())
    with Service(url) as service:
        assert service.to_frame()["version"].value_counts().to_dict() == {1: 50, 2: 50}
        assert service.explain("p420").version == 1
        expected = json.loads(saved.with_suffix(".json").read_text())
        pd.testing.assert_frame_equal(
            *map(pd.DataFrame, (go_on(service), expected)), rtol=1e-9
        )
        assert service.retrain() == 3


if __name__ == "__main__":
    saved = FOLDER / f"service_format_{FORMAT}"
    with (
        tempfile.TemporaryDirectory() as folder,
        saved.with_suffix(".db.gz").open("xb") as file,
    ):
        write_service(path := Path(folder, "saved.db"))
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM")
        file.write(gzip.compress(path.read_bytes(), mtime=0))
        with Service(f"sqlite:///{path}") as service:
            saved.with_suffix(".json").write_text(json.dumps(go_on(service)) + "\n")
