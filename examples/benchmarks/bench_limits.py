"""Limits on the Handbook's card payments: pacing against hindsight, and speed."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tasks
from common import THREADS, median_seconds, print_versions, timed
from methods import history_features
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from adacost import ActionCosts, DecisionPolicy, Limit, Pacer, column
from adacost.report import model_report

COSTS = ActionCosts({"approve": {1: "amount"}, "review": 5})
CALLS = 20


def fit_desk(X, y, n_reviews, once_per=None):
    desk = Limit(n_reviews, {"review": 1}, per="1D", once_per=once_per)
    return DecisionPolicy(
        cost_matrix=COSTS, n_jobs=THREADS, time="at", limits={"desk": desk}
    ).fit(X, y)


def volumes(X):
    """Yield the rows as they are, with each two days laid into one, and halved."""
    day = (X["at"] - X["at"].min().floor("D")).dt.days
    doubled = X.assign(at=X["at"] - pd.to_timedelta(day % 2, "D"))[
        day < day.max() // 2 * 2
    ]
    yield "As in training", X
    yield "Doubled", doubled.sort_values("at")
    yield "Halved", X.sample(frac=0.5, random_state=0).sort_index()


def pacing(policy, new):
    """Print shares of the best expected gain in hindsight."""
    desk = policy.limits["desk"]
    for name, X in volumes(new):
        gains = -np.diff(policy.predict_cost(X))[:, 0]
        best = gains @ (policy.allocate(X) == "review")
        paced = gains @ (Pacer(policy).decide(X) == "review")
        line = f"{desk}, {name}: paced {paced / best:.3f}"
        if desk.once_per is None:
            wanted = pd.Series(policy.predict(X) == "review", X.index)
            stopped = wanted & (wanted.groupby(X["at"].dt.date).cumsum() <= desk.amount)
            line += f", fixed price {gains @ stopped / best:.3f}"
        print(line, flush=True)


def latency(policy, new):
    pacer, records = Pacer(policy), new[:9000].astype({"at": str}).to_dict("records")

    def job(decide):
        own = iter(records)
        return lambda: [decide([next(own)]) for _ in range(CALLS)]

    paced, plain = median_seconds([job(pacer.decide), job(policy.predict)], 201) / CALLS
    print(f"One decision: {paced * 1e6:.0f} us, {paced / plain:.2f} times a predict")


def allocation(policy, X, y):
    """Share a budget among three offers, of which a million rows all want one."""
    offers = {
        "letter": (0.3, 0.01),
        "call": (0.6, 0.05),
        "bonus": (0.9, 0.1 + 0.002 * column("amount")),
    }
    costs = {
        name: {0: -0.01 * share * column("amount"), 1: 1}
        for name, (share, _) in offers.items()
    }
    campaign = DecisionPolicy(
        FrozenEstimator(policy.estimator_), cost_matrix=ActionCosts({"none": 0} | costs)
    )
    campaign.fit(X[-50_000:], y[-50_000:])
    budget = {"budget": Limit(5000, {name: use for name, (_, use) in offers.items()})}
    rows = X[:1_000_000]
    whole, scoring = median_seconds(
        [
            partial(campaign.allocate, rows, limits=budget),
            partial(campaign.predict, rows),
        ],
        3,
    )
    print(f"A million rows: allocate {whole:.2f} s, of which predict {scoring:.2f} s")


def counts_and_a_limit(n_rows=20_000, n_offers=10):
    """Time ``allocate`` with a count for each offer, without and with a budget."""
    random = np.random.default_rng(0)
    names = [f"offer_{place}" for place in range(n_offers)]
    X = pd.DataFrame(random.normal(2, 4, (n_rows, n_offers)).round(4), columns=names)
    X["size"], X["day"] = random.uniform(1, 9, n_rows), random.uniform(0, 30, n_rows)
    y = np.arange(n_rows) % 2
    uses = {name: (0.5 + i / 10) * column("size") for i, name in enumerate(names)}
    counts = dict.fromkeys(names, n_rows // (4 * n_offers))
    budgets = [Limit(0.6 * n_rows, uses), Limit(0.02 * n_rows, uses, per=1)]
    first = column(names[0])
    gains = {
        "unrelated": {name: column(name) for name in names},
        "similar": {
            name: (1 + i) ** 0.5 * first - i / 2 for i, name in enumerate(names)
        },
    }
    for kind, own in gains.items():
        costs = ActionCosts({"none": 0} | {name: -gain for name, gain in own.items()})
        model = FrozenEstimator(DummyClassifier().fit(X, y))
        policy = DecisionPolicy(model, cost_matrix=costs, time="day").fit(X, y)
        alone, whole, daily = median_seconds(
            [
                partial(policy.allocate, X, counts, limits=limits)
                for limits in [{}, *({"budget": budget} for budget in budgets)]
            ],
            5,
        )
        print(
            f"Counts for {n_offers} {kind} offers: {alone:.3f} s; {whole / alone:.1f} "
            f"times that with a budget, {daily / alone:.1f} with 30 daily ones"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds handbook_cards.parquet")
    task = tasks.load("cards", parser.parse_args().data)
    warnings.simplefilter("ignore", UserWarning)
    print_versions("scipy")
    X, y, train = history_features(task), task.y, task.splits[0][0]
    later = np.concatenate([test for _, test in task.splits])
    for n_reviews, once_per in [
        (20, None),
        (40, None),
        (20, "customer"),
        (40, "customer"),
    ]:
        pacing(
            policy := fit_desk(X.iloc[train], y[train], n_reviews, once_per),
            X.iloc[later],
        )
    latency(policy, X.iloc[later])
    allocation(policy, X, y)
    counts_and_a_limit()
    rows = later[:100_000]
    report, seconds = timed(
        partial(
            model_report,
            policy,
            X.iloc[rows],
            y[rows],
            by=X["at"].dt.day_of_week.iloc[rows],
        )
    )
    print(f"A report on 100,000 rows: {seconds:.1f} s, {len(report.to_html()):,} bytes")
