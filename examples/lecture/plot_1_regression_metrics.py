"""
What does one outlier do to MSE and to MAE?
===========================================

A metric is a statement of what errors cost. The mean squared error (MSE) says that an
error twice as large is four times as bad; the mean absolute error (MAE), twice as bad.

*After Bogdan Melnik's lecture. Only the heading of this figure survives, so it is
redrawn, on simulated data.*
"""

# %%
# The two losses, and the line that each prefers
# ----------------------------------------------
# Thirty points lie near the line :math:`y = 2x`. We spoil one of them, and fit a line
# under each loss.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression, QuantileRegressor

rng = np.random.default_rng(0)
X = np.linspace(0, 10, 30)[:, None]
y = 2 * X[:, 0] + rng.normal(size=30)
y_spoiled = y.copy()
y_spoiled[-2] -= 60

fits = {"MSE": LinearRegression(), "MAE": QuantileRegressor(alpha=0)}
errors = np.linspace(-3, 3, 201)

fig, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
left.plot(errors, errors**2, label="Squared error")
left.plot(errors, abs(errors), label="Absolute error")
left.set(xlabel="Error", ylabel="Loss", title="What an error costs")
left.legend()
right.scatter(X, y_spoiled, color="gray", s=15, label="Data")
for loss, model in fits.items():
    clean_slope = model.fit(X, y).coef_[0]
    model.fit(X, y_spoiled)
    print(f"{loss}: slope {clean_slope:.2f}, and {model.coef_[0]:.2f} with the outlier")
    right.plot(X, model.predict(X), label=f"Least {loss}")
right.set(xlabel="x", ylabel="y", title="What one outlier does")
right.legend(loc="lower left")
plt.show()

# %%
# Is an MSE of 10 good?
# ---------------------
# That depends on the unit of the target. :math:`R^2` divides the MSE by that of always
# predicting the mean: 1 is perfect, 0 is no better than the mean, and a worse model
# goes below 0.
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

predicted = LinearRegression().fit(X, y).predict(X)
for unit, scale in [("metres", 1), ("centimetres", 100)]:
    pair = scale * y, scale * predicted
    print(
        f"in {unit:<11}  MSE {mean_squared_error(*pair):8.2f}"
        f"  MAE {mean_absolute_error(*pair):5.2f}  R2 {r2_score(*pair):.3f}"
    )

# %%
# Conclusion
# ----------
# One outlier drags the MSE's line and hardly moves the MAE's, so choose the loss that
# matches what errors really cost. Then judge it against a constant prediction, as
# :math:`R^2` does. For classifiers, :func:`~adacost.metrics.cost_loss` and
# :func:`~adacost.metrics.savings_score` are the same two steps.
