"""
How do precision and recall move with the cut-off?
==================================================

A classifier flags the rows whose score is above a cut-off. *Precision* is the share of
flagged rows that are positive, and *recall* is the share of positives that are flagged.
F1 is their harmonic mean, which is high only when both are.

*After Bogdan Melnik's lecture, which states this in words and prints no numbers for it.
The figure is drawn from its text.*
"""

# %%
# Every cut-off at once
# ---------------------
# We score each nursery application with a model that was fitted without it.
import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from adacost.datasets import load_nursery
from adacost.plot import ThresholdCurveDisplay

X, y = load_nursery(return_X_y=True)
model = make_pipeline(OneHotEncoder(), LogisticRegression(solver="liblinear"))
cv = StratifiedKFold(5, shuffle=True, random_state=0)
proba = cross_val_predict(model, X, y, cv=cv, method="predict_proba")[:, 1]

ThresholdCurveDisplay.from_predictions(y, proba)
plt.show()

# %%
# The same as a table
# -------------------
import pandas as pd

from adacost.metrics import threshold_curve

curve = pd.DataFrame(threshold_curve(y, proba, thresholds=[0.05, 0.2, 0.35, 0.5, 0.8]))
columns = ["threshold", "tp", "fp", "fn", "precision", "recall", "f1"]
print(curve[columns].round(2).to_string(index=False))

# %%
# Conclusion
# ----------
# Raising the cut-off never raises recall, and usually raises precision. One model thus
# offers many trade-offs, and the default of 0.5 is only one of them: a precision or a
# recall means little until you know the other, and the cut-off.
