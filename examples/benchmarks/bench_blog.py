"""The blog's fraud experiment in full, on the built-in stump and scikit-learn's."""

from time import perf_counter

import numpy as np
from common import split_fraud_data, start
from sklearn.metrics import confusion_matrix
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier

LEARNERS = {
    "built-in stump": {"max_depth": 1, "max_features": None},
    "scikit-learn stump": {"estimator": DecisionTreeClassifier(max_depth=1)},
}

if __name__ == "__main__":
    X, new, y, new_y = split_fraud_data(start(__doc__))
    y, new_y = (np.where(labels == 1, -1, 1) for labels in (y, new_y))
    for name, learner in LEARNERS.items():
        for beta in (None, {(1, -1): 1.25}):
            model = AdaCostClassifier(
                beta=beta,
                calibration=None,
                n_estimators=100,
                learning_rate=1,
                random_state=0,
                **learner,
            )
            begin = perf_counter()
            model.fit(X, y)
            seconds = perf_counter() - begin
            (caught, missed), (alarms, _) = confusion_matrix(new_y, model.predict(new))
            print(
                f"{name}, beta={beta}: {caught} caught, {missed} missed, "
                f"{alarms} false alarms, {seconds:.1f} s",
                flush=True,
            )
