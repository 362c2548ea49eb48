"""Imports point only down the list of layers."""

import ast
from pathlib import Path

import adacost

PACKAGE = Path(adacost.__file__).parent
PRIVATE = ["_utils", "_tree", "_features", "_decision", "_model", "_boosting", "_fit"]
PUBLIC = ["datasets", "explain", "export", "dask", "plot"]
LAYERS = [*PRIVATE, "metrics", "_estimators", *PUBLIC]


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        yield from (n.split(".")[1] for n in names if n.startswith("adacost."))


def test_every_module_is_in_a_layer_and_imports_only_downward():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = LAYERS[: LAYERS.index(layer) + 1]
        assert set(layers_imported_by(path)) <= set(allowed), path


def test_features_know_nothing_of_trees():
    for path in (PACKAGE / "_features").glob("*.py"):
        assert "_tree" not in layers_imported_by(path), path
