"""Fitting, predicting and reporting on Dask collections that no one machine holds."""

from adacost._utils.extras import import_extra
from adacost._utils.pickling import publish

import_extra("dask.dataframe", "adacost.dask", "dask")
import_extra("distributed", "adacost.dask", "dask")

from adacost.dask._fit import fit  # noqa: E402
from adacost.dask._history import history  # noqa: E402
from adacost.dask._scoring import cost_report, predict  # noqa: E402

__all__ = ["cost_report", "fit", "history", "predict"]
publish(globals())
