"""A cost function gives the same costs on every container, or says why it cannot."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from adacost import ActionCosts, BinaryCosts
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
@pytest.mark.parametrize("kind", [float, str, Decimal])
def test_arithmetic_is_on_numbers_however_they_are_stored(container, kind):
    X = container(
        {"a": [kind(250), kind(20)], "b": [kind(10), kind(1)], "c": ["x", "y"]}
    )
    assert missed(lambda X: X["a"] + X["b"], X) == [260, 21]
    assert missed(lambda X: 2 * X["a"], X) == [500, 40]
    assert missed(lambda X: 0.3 * X["a"], X) == pytest.approx([75, 6])
    assert missed(lambda X: X["a"], X) == missed("a", X) == [250, 20]


def test_a_record_does_not_depend_on_its_batch():
    X = [{"a": 250, "b": 10}, {"a": "20", "b": "1"}]
    assert missed(lambda X: X["a"] + X["b"], X) == [260, 21]
    X = [{"note": None}, {"note": "seen"}]
    assert missed(lambda X: np.where(pd.isna(X["note"]), 100, 1), X) == [100, 1]


@pytest.mark.parametrize("container", CONTAINERS)
def test_codes_stay_text_beside_amounts_that_do_not(container):
    X = container(
        {"code": ["5411", "7"], "land": ["840", "840"], "amount": ["60", "5"]}
    )

    def loss(X):
        is_risky = (X["code"] == "5411") & (X["land"] == "840")
        return np.where(is_risky, 0.5, 1) * np.asarray(X["amount"] * 1)

    def matrices(X):
        costs = np.zeros((len(X), 2, 2))
        costs[:, 1, 0] = 2 * X["amount"]
        return costs

    assert missed(loss, X) == [30, 5]
    assert cost_report([1, 0], [0, 0], matrices, X=X).total_cost == 120
    with pytest.raises(ValueError, match=r"'amount', which must then hold only.*'n/a'"):
        missed(lambda X: 2 * X["amount"], container({"amount": ["n/a", "60"]}))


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
@pytest.mark.parametrize("factor", [3, 0.5])
def test_a_branch_that_the_first_row_does_not_take(container, factor):
    def loss(X):
        pairs = zip(X["code"], X["amount"], strict=True)
        return [amount * factor if code == "7" else 5 for code, amount in pairs]

    X = container({"code": ["1", "7"], "amount": ["20", "60"]})
    assert missed(loss, X) == [5, 60 * factor]
