"""One page about a fitted model, for those who sign it off."""

from adacost._saving.records import publish
from adacost._utils.validation import import_extra

import_extra("jinja2", "adacost.report", "report")
import_extra("matplotlib", "adacost.report", "report")

from adacost.report._report import ModelReport, model_report  # noqa: E402

__all__ = ["ModelReport", "model_report"]
publish(globals())
