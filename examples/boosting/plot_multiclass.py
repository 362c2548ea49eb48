"""
How do costs work with more than two classes?
=============================================

A machine is fine, worn or failing, and we can leave it, service it or stop it. The
mistakes are far from equal: leaving a failing machine costs a hundred times as much as
a needless service.
"""

# %%
# The costs, by label
# -------------------
# In a data frame, the index is the true class and the columns are the predicted one, in
# any order. The sensor readings are simulated.
import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs
from sklearn.model_selection import train_test_split

from adacost import AdaCostClassifier

states = ["fine", "worn", "failing"]
costs = pd.DataFrame([[0, 1, 10], [5, 0, 8], [100, 20, 0]], states, states)
print(costs)

X, y = make_blobs(
    [6400, 1200, 400], centers=[[0, 0], [2, 0.5], [2, 2.5]], random_state=0
)
y = np.array(states)[y]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

models = {
    "Likeliest class": AdaCostClassifier(random_state=0),
    "Cheapest class": AdaCostClassifier(cost_matrix=costs, random_state=0),
}
for model in models.values():
    model.fit(X_train, y_train)

# %%
# The decisions
# -------------
import matplotlib.pyplot as plt
from matplotlib.colors import ListedColormap

colors = ["C0", "C1", "C3"]
axis = np.linspace(-3, 5, 150)
grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

fig, axes = plt.subplots(1, 2, figsize=(9, 4.4), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    regions = pd.Index(states).get_indexer(model.predict(grid)).reshape(150, 150)
    ax.pcolormesh(axis, axis, regions, cmap=ListedColormap(colors), alpha=0.2)
    for state, color in zip(states, colors, strict=True):
        ax.scatter(*X_test[y_test == state].T, s=5, color=color, lw=0, label=state)
    ax.set(title=name, xlabel="Vibration", xlim=(-3, 5), ylim=(-3, 5))
axes[0].set_ylabel("Temperature")
axes[0].legend(title="True state", loc="upper left", markerscale=3)
plt.show()

# %%
# What they cost on held-out machines
# -----------------------------------
from adacost.plot import CostMatrixDisplay

fig, axes = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    CostMatrixDisplay.from_predictions(
        y_test,
        model.predict(X_test),
        costs,
        labels=states,
        name=f"{name}: accuracy {np.mean(model.predict(X_test) == y_test):.0%}",
        ax=ax,
        colorbar=False,
        vmax=5000,
    )
plt.show()

# %%
# Conclusion
# ----------
# The model that knows the costs is less accurate and much cheaper. It makes many cheap
# mistakes to avoid a few dear ones, and it answers "worn" as a hedge even where "worn"
# is not the likeliest state. No cut-off on a single score could express that.
