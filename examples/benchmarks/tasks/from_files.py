"""Tasks whose data is a file that the user supplies; doc/benchmarks.rst lists them."""

from pathlib import Path

import numpy as np
import pandas as pd

from .task import Task, balanced_costs, binary_costs, distance_costs, make_task

PRICED_PER_ROW = (
    "creditcard",
    "give_me_some_credit",
    "pakdd_credit",
    "taiwan_default",
    "bank_marketing",
    "churn_tv",
    "iranian_churn",
)
# The cost of a miss where a false alarm costs 1. Only German credit's is published;
# the others are round figures near the class ratio.
MISS_COSTS = {
    "german_credit": 5,
    "hmeq": 5,
    "satimage": 10,
    "hypothyroid": 20,
    "oil_spill": 20,
    "yeast_me2": 30,
    "mammography": 40,
}
BINARY = (*PRICED_PER_ROW, *MISS_COSTS)
MULTICLASS = ("kdd99", "thyroid_ann", "wine_quality_white")

# The contest's matrix, for the classes dos, normal, probe, r2l and u2r.
KDD99_COSTS = [
    [0, 2, 1, 2, 2],
    [2, 0, 1, 2, 2],
    [2, 1, 0, 2, 2],
    [2, 4, 2, 0, 2],
    [2, 3, 2, 2, 0],
]
LOSS_GIVEN_DEFAULT = 0.75


def load(name: str, path: Path) -> Task:
    """Read a task. Text columns stay text and missing values stay missing."""
    table = _published_rows(name, pd.read_csv(path))
    labels = table.pop("target").to_numpy()
    features = table.loc[:, ~table.columns.str.startswith("cost_")]
    time = "Time" if name == "creditcard" else None
    return make_task(features, labels, _costs(name, table, labels), time=time)


def _published_rows(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows for which the published cost formulas are defined."""
    match name:
        case "give_me_some_credit":
            return table.dropna().query("MonthlyIncome > 0 and DebtRatio < 1")
        case "pakdd_credit":
            return table.query("100 < PERSONAL_NET_INCOME < 10000")
        case "bank_marketing":
            return table.query("balance > 0")
    return table


def _costs(name: str, table: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    match name:
        case "creditcard":
            return binary_costs(fp=10, fn=table["Amount"], tp=10)
        case "bank_marketing":
            interest = 0.25 * 0.02463333 * table["balance"]
            return binary_costs(fn=np.maximum(1, interest), tp=1)
        case "churn_tv" | "iranian_churn":
            return binary_costs(
                fp=table["cost_fp"], fn=table["cost_fn"], tp=table.get("cost_tp", 0)
            )
        case "taiwan_default":
            return _credit_costs(table["LIMIT_BAL"], labels.mean(), 0.0479, 0.0294)
        case "pakdd_credit":
            line = np.minimum(3 * 0.33 * table["PERSONAL_NET_INCOME"], 8250)
            return _credit_costs(line, labels.mean(), 0.63, 0.165)
        case "give_me_some_credit":
            income = table["MonthlyIncome"]
            affordable = income * (1 - table["DebtRatio"]) * _annuity(0.0479)
            line = np.minimum(np.minimum(3 * income, 25000), affordable)
            return _credit_costs(line, labels.mean(), 0.0479, 0.0294)
        case "kdd99":
            return np.array(KDD99_COSTS)
        case "thyroid_ann":
            return balanced_costs(labels)
        case "wine_quality_white":
            return distance_costs(labels)
    return binary_costs(fn=MISS_COSTS[name])


def _credit_costs(
    line: pd.Series, default_rate: float, interest: float, cost_of_funds: float
) -> np.ndarray:
    """Price credit lines as Correa Bahnsen, Aouada and Ottersten (2014) do.

    Refusing a good customer loses the loan's profit, less what an average customer
    would bring instead.
    """
    margin = _annuity(cost_of_funds) / _annuity(interest) - 1
    average_loss = line.mean() * (
        LOSS_GIVEN_DEFAULT * default_rate - (1 - default_rate) * margin
    )
    return binary_costs(
        fp=np.maximum(0, margin * line + average_loss), fn=LOSS_GIVEN_DEFAULT * line
    )


def _annuity(annual_rate: float) -> float:
    """Return the present value of 24 monthly payments of 1."""
    rate = annual_rate / 12
    return (1 - (1 + rate) ** -24) / rate
