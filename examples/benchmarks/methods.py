"""The methods that are compared: AdaCost and its peers, each on one thread.

A peer's library is imported when it is fitted, so a run needs only those that it uses.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from adacost import AdaCostClassifier, MinimumCostClassifier
from adacost.history import History


def least_cost(proba: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return each row's decision of least expected cost."""
    return np.einsum("ik,ikj->ij", proba, costs).argmin(axis=1)


def by_least_cost(model: Any, X: pd.DataFrame, costs: np.ndarray) -> np.ndarray:
    return least_cost(model.predict_proba(X), costs)


def by_own_rule(model: Any, X: pd.DataFrame, costs: np.ndarray) -> np.ndarray:
    return model.predict(X)


def by_sample_cost(model: Any, X: pd.DataFrame, costs: np.ndarray) -> np.ndarray:
    return model.predict(X, sample_cost=costs)


class Method(NamedTuple):
    """How to go from a raw table to decisions.

    ``prepare(X)`` converts the whole table and sees no labels. ``fit(X, y, costs,
    seed)`` returns a model with ``predict_proba``, and is the only step that is timed.
    ``decide(model, X, costs)`` returns the decisions for new rows. ``adapt(task)``
    returns the method for one task, if it reads the task's time or its log.
    """

    fit: Callable[[pd.DataFrame, np.ndarray, np.ndarray, int], Any] | None
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame
    decide: Callable[[Any, pd.DataFrame, np.ndarray], np.ndarray] = by_least_cost
    binary_only: bool = False
    adapt: Callable[[Any], "Method"] | None = None

    def for_task(self, task: Any) -> "Method":
        return self.adapt(task) if self.adapt else self


def adacost(prepare: Any = pd.DataFrame, **parameters: Any) -> Method:
    """Return AdaCost with its defaults and the task's time, but for the parameters."""

    def adapt(task):
        def fit(X, y, costs, seed):
            time = task.time
            if time is not None and time not in X:  # The columns were renamed.
                time = f"x{task.X.columns.get_loc(time)}"
            model = AdaCostClassifier(**{"time": time} | parameters, random_state=seed)
            return model.fit(X, y, sample_cost=costs)

        return Method(fit, prepare, by_sample_cost)

    return Method(None, adapt=adapt)


def history_features(task: Any) -> pd.DataFrame:
    entities, amount, known = task.log
    history = History(task.time, entities, [amount] if amount else None)
    return history.fit_transform(task.X, task.y, known, task.sources)


def adacost_with_history() -> Method:
    def adapt(task):
        return adacost(lambda _: history_features(task)).for_task(task)

    return Method(None, adapt=adapt)


def hand_made(*windows: str) -> Method:
    """Return the peer that computes rolling windows of the given lengths."""

    def adapt(task):
        from windows import ForwardLightGBM, window_features

        return Method(
            lambda X, y, costs, seed: ForwardLightGBM(seed).fit(X, y),
            lambda _: numbers_and_categories(window_features(task, windows)),
        )

    return Method(None, binary_only=True, adapt=adapt)


def numbers_and_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Turn dates into days, and text into categories with one for a missing value."""

    def convert(column):
        if pd.api.types.is_datetime64_any_dtype(column):
            return (column - column.min()) / pd.Timedelta(days=1)
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float)
        return pd.Categorical(pd.factorize(column, sort=True)[0] + 1)

    # New names, because LightGBM and XGBoost refuse some characters in them.
    return pd.DataFrame({f"x{i}": convert(X[name]) for i, name in enumerate(X)})


def one_hot(X: pd.DataFrame, max_levels: int = 255) -> pd.DataFrame:
    """Give each of a text column's most frequent levels a column of its own."""
    X = numbers_and_categories(X)
    for name in X.select_dtypes("category"):
        rare = X[name].value_counts().index[max_levels:]
        X[name] = X[name].cat.remove_categories(rare)
    return pd.get_dummies(X, dtype=float)


def make_reference(n_jobs: int) -> Any:
    """Return the usual gradient boosting set-up, which the docs call the reference."""
    from xgboost import XGBClassifier

    return XGBClassifier(
        max_depth=3,
        n_estimators=200,
        learning_rate=0.1,
        enable_categorical=True,
        n_jobs=n_jobs,
    )


def fit_reference(X, y, costs, seed):
    return make_reference(1).fit(X, y)


def fit_catboost(X, y, costs, seed):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(
        thread_count=1, random_seed=seed, verbose=False, allow_writing_files=False
    )
    return model.fit(X, y, cat_features=list(X.select_dtypes("category")))


def fit_recipe(X, y, costs, seed):
    from recipe import LightGBMRecipe

    return LightGBMRecipe(seed).fit(X, y)


def fit_calibrated_lightgbm(X, y, costs, seed):
    from lightgbm import LGBMClassifier

    # With its default of no penalty, LightGBM diverges on the rarest classes.
    model = LGBMClassifier(reg_lambda=1, n_jobs=1, verbose=-1, random_state=seed)
    # Some files are in time order, where unshuffled folds would calibrate badly.
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    return CalibratedClassifierCV(model, cv=folds).fit(X, y)


def after_imputation(*steps):
    imputer = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    return make_pipeline(imputer, *steps)


def fit_weighted_adaboost(X, y, costs, seed):
    """Fit AdaBoost at its best: each row weighs what a mistake on it costs."""
    rows = np.arange(len(y))
    regrets = np.maximum(costs[rows, y] - costs[rows, y, y, None], 0).sum(axis=1)
    model = after_imputation(AdaBoostClassifier(random_state=seed))
    with np.errstate(divide="ignore"):  # It takes the log of weights that are zero.
        return model.fit(X, y, adaboostclassifier__sample_weight=regrets)


def fit_with_cells(pipeline, X, y, costs):
    """Fit a pipeline that ends in a model of empulse, which takes a vector per cell."""
    step = pipeline.steps[-1][0]
    cells = zip(("tn", "fp", "fn", "tp"), costs.reshape(-1, 4).T.copy(), strict=True)
    return pipeline.fit(X, y, **{f"{step}__{cell}_cost": cost for cell, cost in cells})


def fit_csboost(X, y, costs, seed):
    from empulse.models import CSBoostClassifier

    return fit_with_cells(after_imputation(CSBoostClassifier()), X, y, costs)


def fit_cslogit(X, y, costs, seed):
    from empulse.models import CSLogitClassifier

    model = after_imputation(StandardScaler(), CSLogitClassifier())
    return fit_with_cells(model, X, y, costs)


def fit_minimum_cost(X, y, costs, seed):
    """Fit our linear counterpart of CSLogit, on the same columns."""
    model = after_imputation(
        StandardScaler(), MinimumCostClassifier(LogisticRegression())
    )
    return model.fit(X, y, minimumcostclassifier__sample_cost=costs)


def fit_skrub(X, y, costs, seed):
    from skrub import tabular_pipeline

    pipeline = tabular_pipeline("classifier")
    pipeline[-1].set_params(random_state=seed)
    return pipeline.fit(X, y)


PEERS = {
    "skrub": Method(fit_skrub),
    "CatBoost": Method(fit_catboost, numbers_and_categories),
    "Recipe": Method(fit_recipe, numbers_and_categories, binary_only=True),
    "LightGBM": Method(fit_calibrated_lightgbm, numbers_and_categories),
    "Reference": Method(fit_reference, numbers_and_categories),
    "Windows": hand_made("1D", "7D", "30D"),
    "Hourly": hand_made("1h", "1D", "7D", "30D"),
    "Yearly": hand_made("7D", "30D", "90D", "365D"),
    "AdaBoost": Method(fit_weighted_adaboost, one_hot, by_own_rule),
    "CSBoost": Method(fit_csboost, one_hot, by_own_rule, binary_only=True),
    "CSLogit": Method(fit_cslogit, one_hot, by_own_rule, binary_only=True),
    "MinimumCost": Method(fit_minimum_cost, one_hot, by_sample_cost),
}
