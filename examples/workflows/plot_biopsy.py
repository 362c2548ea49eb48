"""
Would a model spare patients a biopsy?
======================================

A clinic has 569 breast masses, and none to set aside for a test. We compare two models
by their decision curves, explain one patient's risk, and write
`the page that the clinic signs off <biopsy_report.html>`__.
"""

# %%
# State what a mistake costs
# --------------------------
# The data are the Wisconsin diagnostic images, of which we take four measurements.
# Suppose that the clinic would do nine needless biopsies to find one cancer. That is a
# threshold of 10% risk.
import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adacost import BinaryCosts, MinimumCostClassifier

table, diagnosis = load_breast_cancer(return_X_y=True, as_frame=True)
X = table[["mean radius", "mean texture", "mean smoothness", "mean symmetry"]]
y = diagnosis == 0  # True is malignant.
model = MinimumCostClassifier(
    make_pipeline(StandardScaler(), LogisticRegression()),
    cost_matrix=BinaryCosts(fn=9, fp=1),
)

# %%
# Compare decision curves
# -----------------------
# Each risk comes from a model that did not see the patient. Treating all means a biopsy
# for everyone.
import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from adacost.plot import DecisionCurveDisplay

folds = StratifiedKFold(10, shuffle=True, random_state=0)
_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, rows in {"Four measurements": X, "Radius alone": X[["mean radius"]]}.items():
    risks = cross_val_predict(model, rows, y, cv=folds, method="predict_proba")[:, 1]
    DecisionCurveDisplay.from_predictions(
        y, risks, thresholds=np.linspace(0, 0.5, 51), name=name, ax=ax
    )
plt.show()

# %%
# Explain one patient
# -------------------
from adacost.explain import reasons

print(reasons(model.fit(X, y), X.iloc[[10]]))

# %%
# Write the page
# --------------
# With ``cv``, every patient counts. Without it, the report would refuse these rows,
# because the model was fitted on them.
from adacost.report import model_report

report = model_report(
    model,
    X,
    y,
    cv=folds,
    unit="needless biopsies",
    class_names={False: "benign", True: "malignant"},
    title="Breast masses: who needs a biopsy?",
)
report.to_html("biopsy_report.html")
print(report.summary)

# %%
# Conclusion
# ----------
# At 10%, four measurements do clearly better than a biopsy for everyone, and the radius
# alone gains about half as much. These patients come from one centre, so the next step
# is a report on another's. `Open the report <biopsy_report.html>`__.
