"""Importing the libraries that only plots and data frames need."""

from importlib import import_module
from typing import Any


def import_extra(module: str, purpose: str) -> Any:
    """Import a module of the ``examples`` extra, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported. "
            f"Install it, or install adacost with its 'examples' extra: "
            f"pip install '.[examples]' in the checkout."
        ) from error
