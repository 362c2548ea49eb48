"""The strongest peer: LightGBM as an experienced practitioner would set it up."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import TargetEncoder

MAX_ONE_HOT_LEVELS = 12
MAX_ROUNDS = 2000
PATIENCE = 50
PARAMETERS = {
    "objective": "binary",
    "max_depth": 6,
    "num_leaves": 40,
    "learning_rate": 0.05,
    "lambda_l2": 5,
    "min_data_in_leaf": 5,
    "feature_fraction_bynode": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "num_threads": 1,
    "verbose": -1,
}


class LightGBMRecipe:
    """Five fold models, stopped together, with a sigmoid on their out-of-fold margins.

    A categorical column with many levels becomes its cross-fitted class rate and its
    count; the others are one-hot encoded. For two classes only.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "LightGBMRecipe":
        self.counts_ = {
            name: X[name].cat.codes.value_counts()
            for name in X.select_dtypes("category")
            if len(X[name].cat.categories) > MAX_ONE_HOT_LEVELS
        }
        self.encoders_ = {
            name: TargetEncoder(cv=self._folds(1)) for name in self.counts_
        }
        rates = {
            name: encoder.fit_transform(X[[name]], y)[:, 0]
            for name, encoder in self.encoders_.items()
        }
        X = self._features(X, rates)
        folds = list(self._folds(0).split(X, y))
        self.boosters_ = lightgbm.cv(
            PARAMETERS | {"seed": self.seed},
            lightgbm.Dataset(X, y),
            MAX_ROUNDS,
            folds=folds,
            callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
            return_cvbooster=True,
        )["cvbooster"]
        margins = np.empty((len(y), 1))
        for booster, (_, rows) in zip(self.boosters_.boosters, folds, strict=True):
            margins[rows, 0] = booster.predict(
                X.iloc[rows],
                num_iteration=self.boosters_.best_iteration,
                raw_score=True,
            )
        self.sigmoid_ = LogisticRegression(C=1e4).fit(margins, y)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        rates = {
            name: encoder.transform(X[[name]])[:, 0]
            for name, encoder in self.encoders_.items()
        }
        margins = self.boosters_.predict(
            self._features(X, rates),
            num_iteration=self.boosters_.best_iteration,
            raw_score=True,
        )
        return self.sigmoid_.predict_proba(np.mean(margins, axis=0)[:, None])

    def _folds(self, offset: int) -> StratifiedKFold:
        return StratifiedKFold(5, shuffle=True, random_state=self.seed + offset)

    def _features(self, X: pd.DataFrame, rates: dict[str, np.ndarray]) -> pd.DataFrame:
        counts = {
            f"{name}_count": X[name].cat.codes.map(level_counts).fillna(0)
            for name, level_counts in self.counts_.items()
        }
        return pd.get_dummies(X.assign(**rates, **counts), dtype=float)
