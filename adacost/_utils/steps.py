"""Running a pipeline's steps on any table that this package's estimators take."""

from adacost._utils.nesting import transform
from adacost._utils.records import Records, is_records
from adacost._utils.typing import Data, Estimator


def transform_table(transformers: list[Estimator], X: Data) -> Data:
    """Transform X; a first step that was fitted on a frame gets dicts as a frame."""
    if transformers and is_records(X):
        names = getattr(transformers[0], "feature_names_in_", None)
        X = X if names is None else Records(X, names).to_frame()
    return transform(transformers, X)
