"""A blog post's fraud experiment in full, on the built-in stump and scikit-learn's.

doc/benchmarks.rst describes the post.
"""

from functools import partial

import numpy as np
from common import fraud_data_from_arguments, print_versions, timed
from sklearn.metrics import confusion_matrix
from sklearn.tree import DecisionTreeClassifier

from adacost import AdaCostClassifier

LEARNERS = {
    "built-in stump": {"max_depth": 1, "max_features": None},
    "scikit-learn stump": {"estimator": DecisionTreeClassifier(max_depth=1)},
}

if __name__ == "__main__":
    X, new, y, new_y = fraud_data_from_arguments(__doc__)
    print_versions()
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
            _, seconds = timed(partial(model.fit, X, y))
            (caught, missed), (alarms, _) = confusion_matrix(new_y, model.predict(new))
            print(
                f"{name}, beta={beta}: {caught} caught, {missed} missed, "
                f"{alarms} false alarms, {seconds:.1f} s",
                flush=True,
            )
