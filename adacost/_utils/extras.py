"""Importing the libraries that only some features need."""

from importlib import import_module
from typing import Any


def import_extra(module: str, purpose: str, extra: str = "examples") -> Any:
    """Import a module of one of the package's extras, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported. "
            f"Install it, or install adacost with its {extra!r} extra: "
            f"pip install '.[{extra}]' in the checkout."
        ) from error
