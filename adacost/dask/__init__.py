"""Fitting, predicting and reporting on Dask collections that no one machine holds."""

from adacost._saving.records import publish
from adacost._utils.validation import import_extra

import_extra("dask.dataframe", "adacost.dask", "dask")
import_extra("distributed", "adacost.dask", "dask")

from adacost.dask._fit import fit  # noqa: E402
from adacost.dask._history import history  # noqa: E402
from adacost.dask._scoring import cost_report, predict  # noqa: E402

__all__ = ["cost_report", "fit", "history", "predict"]
publish(globals())
