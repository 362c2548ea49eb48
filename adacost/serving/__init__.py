"""Deciding live events, recording them in a database, and retraining on that log."""

from adacost._saving.records import publish
from adacost._utils.validation import import_extra

for _module in ("msgspec", "pandas", "skops", "sqlalchemy"):
    import_extra(_module, "adacost.serving", "serving")

from adacost.serving._compare import Comparison  # noqa: E402
from adacost.serving._decision import Decision, Explanation  # noqa: E402
from adacost.serving._service import Service  # noqa: E402

__all__ = ["Comparison", "Decision", "Explanation", "Service"]
publish(globals())
