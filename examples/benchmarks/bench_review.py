"""Savings with reviews for 0.1% of the card payments: a policy, and the top scores."""

import warnings

import numpy as np
from common import fraud_data_from_arguments, print_versions
from sklearn.model_selection import StratifiedKFold

from adacost import ActionCosts, DecisionPolicy
from adacost.metrics import compare_savings

SHARE = 0.001
# A review finds the truth. The amount is the last column.
COSTS = ActionCosts({"approve": {1: lambda X: X[:, -1]}, "review": 4})


def decide(policy: DecisionPolicy, X: np.ndarray) -> dict[str, np.ndarray]:
    """Return each rule's actions; all use the same probabilities."""
    count = int(SHARE * len(X))
    highest = np.full(len(X), "approve")
    highest[np.argsort(-policy.predict_proba(X)[:, 1])[:count]] = "review"
    return {
        "highest probabilities": highest,
        "allocate": policy.allocate(X, {"review": count}),
        "predict": policy.predict(X),
    }


def main() -> None:
    parts = fraud_data_from_arguments(__doc__)
    print_versions()
    # Frauds are too few for one test set, so every row is decided out of fold.
    X, y = np.concatenate(parts[:2]), np.concatenate(parts[2:])
    policy = DecisionPolicy(cost_matrix=COSTS, capacity={"review": SHARE})
    rules: dict[str, np.ndarray] = {}
    for train, test in StratifiedKFold(3).split(X, y):
        for name, taken in decide(policy.fit(X[train], y[train]), X[test]).items():
            rules.setdefault(name, np.full(len(y), "approve"))[test] = taken
    warnings.filterwarnings("ignore", "The intervals")  # The table says so too.
    print(compare_savings(y, rules, COSTS, X=X, baseline="approve", random_state=0))
    for name, taken in rules.items():
        print(f"{name}: {(taken == 'review').sum()} reviews of {len(y):,} payments")


if __name__ == "__main__":
    main()
