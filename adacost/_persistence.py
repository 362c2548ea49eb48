"""What keeps a saved model loadable: public class paths and a format number."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from sklearn.base import BaseEstimator, ClassifierMixin

# Raise it when a fitted attribute changes its name or meaning, and migrate the older
# state in ``SavedClassifier.__setstate__``.
FORMAT_VERSION = 1

_Class = TypeVar("_Class", bound=type)


def exported_from(module: str) -> Callable[[_Class], _Class]:
    """Make pickles name a class by its public module, so private ones can move."""

    def rename(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return rename


class SavedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that is fitted wholly or not at all, and knows its format."""

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Wrap the body of ``fit``; after any failure the estimator is unfitted."""
        self._forget_fit()
        try:
            yield
        except BaseException:
            self._forget_fit()
            raise
        self.format_version_ = FORMAT_VERSION

    def _forget_fit(self) -> None:
        # Private fitted attributes end in an underscore too, so that this finds them.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "format_version_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get("format_version_", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this "
                f"release of adacost reads formats up to {FORMAT_VERSION}. Upgrade "
                f"adacost to load it."
            )
        super().__setstate__(state)
