"""Savings with reviews for 0.1% of the card payments: a policy, and the top scores."""

import numpy as np
from common import fraud_data_from_arguments, print_versions

from adacost import ActionCosts, DecisionPolicy
from adacost.metrics import compare_savings

SHARE = 0.001
# A review finds the truth. The amount is the last column.
COSTS = ActionCosts({"approve": {1: lambda X: X[:, -1]}, "review": 4})


def main() -> None:
    X, X_test, y, y_test = fraud_data_from_arguments(__doc__)
    print_versions()
    policy = DecisionPolicy(cost_matrix=COSTS, capacity={"review": SHARE}).fit(X, y)
    count = int(SHARE * len(y_test))
    highest = np.full(len(y_test), "approve")
    highest[np.argsort(-policy.predict_proba(X_test)[:, 1])[:count]] = "review"
    rules = {
        "highest probabilities": highest,
        "allocate": policy.allocate(X_test, {"review": count}),
        "predict": policy.predict(X_test),
    }
    print(
        compare_savings(
            y_test, rules, COSTS, X=X_test, baseline="approve", random_state=0
        )
    )
    for name, taken in rules.items():
        print(f"{name}: {(taken == 'review').sum()} reviews of {len(y_test):,} rows")
    print(f"Shadow price: {policy.shadow_prices_['review']:.2f}")


if __name__ == "__main__":
    main()
