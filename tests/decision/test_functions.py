"""A cost function gives the same costs on every container, or says why it cannot."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from adacost import ActionCosts, BinaryCosts, column
from adacost.exceptions import CostWarning
from adacost.metrics import cost_report


def missed(function, X):
    """Return each row's cost of a miss."""
    rows = np.arange(len(X))
    report = cost_report(
        rows >= 0, rows < 0, BinaryCosts(0, function, pos_label=True), X=X, by=rows
    )
    return [part.total_cost for part in report.segments.values()]


def records(columns):
    return pd.DataFrame(columns, dtype=object).to_dict("records")


CONTAINERS = [records, pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", [float, Decimal])
def test_arithmetic_is_on_numbers_however_they_are_stored(container, kind):
    X = container(
        {"a": [kind(250), kind(20)], "b": [kind(10), kind(1)], "c": ["x", "y"]}
    )
    assert missed(lambda X: X["a"] + X["b"], X) == [260, 21]
    assert missed(lambda X: 2 * X["a"], X) == [500, 40]
    assert missed(lambda X: 0.3 * X["a"], X) == pytest.approx([75, 6])
    assert missed(lambda X: X["a"], X) == missed("a", X) == [250, 20]


def test_a_record_does_not_depend_on_its_batch():
    X = [{"a": 250, "b": 10}, {"a": Decimal(20), "b": 1.0}]
    assert missed(lambda X: X["a"] + X["b"], X) == [260, 21]
    X = [{"note": None}, {"note": "seen"}]
    assert missed(lambda X: np.where(pd.isna(X["note"]), 100, 1), X) == [100, 1]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_function_gets_text_as_it_is_and_is_called_once(container):
    X, seen = container({"code": ["5411", "7"], "amount": ["60", "5"]}), []

    def loss(X):
        seen.append(list(X["amount"]))
        return np.where(X["code"] == "5411", 0.5, 1) * np.asarray(X["amount"], float)

    assert missed(loss, X) == [30, 5]
    assert seen == [["60", "5"]]
    assert missed("amount", X) == missed(1 * column("amount"), X) == [60, 5]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_failure_blames_a_missing_column_only_if_there_is_one(container):
    X = container({"a": [1.0, 2.0]})
    with pytest.raises(ValueError, match="did not find its column"):
        missed(lambda X: X["b"], X)
    with pytest.raises(ValueError, match=r"\): ZeroDivisionError"):
        missed(lambda X: 1 / 0, X)


def test_one_long_cell_takes_no_room_in_the_other_records():
    X = [{"note": "x" * 10_000}] + [{"note": "y"}] * 20_000
    costs = BinaryCosts(
        fp=0, fn=lambda X: np.where(X["note"] == "y", 1, 2), pos_label=1
    )
    tracemalloc.start()
    cost_report(np.ones(len(X)), np.zeros(len(X)), costs, X=X, by="note")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("slip", ["Fraud", "fraud ", "fraudd", "OK"])
def test_a_label_that_looks_like_a_slip_is_named(slip):
    costs = ActionCosts({"approve": {"fraud": 100}, "review": 4, "decline": {"ok": 20}})
    with pytest.warns(CostWarning, match=f"do not name the label '{slip}'"):
        cost_report(["ok", "fraud", slip], ["approve"] * 3, costs)
    with pytest.warns(CostWarning, match="looks like"):
        cost_report(["ok", "fraud", slip], ["ok"] * 3, {("fraud", "ok"): 5})
    assert (
        cost_report(["ok", "fraud", "refund"], ["approve"] * 3, costs).total_cost == 100
    )


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "loss",
    [
        lambda X: X["amount"],
        lambda X: X["amount"] + X["amount"],
        lambda X: 2 * X["amount"],
        lambda X: 0.5 * X["amount"],
        lambda X: [5 if amount == "20" else 3 * amount for amount in X["amount"]],
    ],
)
def test_arithmetic_on_text_is_refused_with_the_remedy(container, loss):
    with pytest.raises(ValueError, match=r"astype\(float\).*column\(name\)"):
        missed(loss, container({"amount": ["20", "60"]}))
