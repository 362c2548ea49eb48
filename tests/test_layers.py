"""Imports point only down the layers, and outer layers read only decision records."""

import ast
from pathlib import Path

import adacost

PACKAGE = Path(adacost.__file__).parent
PRIVATE = ["_utils", "_saving", "_input", "_tree", "_features", "_decision", "_model"]
PRIVATE += ["_boosting", "_fit", "_redis"]
PUBLIC = ["datasets", "explain", "export", "dask", "model_selection", "plot", "report"]
LAYERS = [
    "exceptions",
    *PRIVATE,
    "history",
    "_pacing",
    "_evaluation",
    "metrics",
    "_estimators",
    *PUBLIC,
    "serving",
]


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


# What a decision record holds, under the names that the estimators give it.
RECORDED = {"actions_", "best_threshold_", "capacity", "pos_label_", "shadow_prices_"}
OWN_OBJECTS = {"self", "cls", "display", "report", "rule"}
NAMED_TUPLE = {"_asdict", "_fields", "_replace"}
# A service lies above the report and the monitor, and hands them its log through this.
SERVICE_HOOK = {"_decided"}


def attributes_read_from_others(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            if ast.unparse(node.value).split(".")[-1] not in OWN_OBJECTS:
                yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("attr"):
            yield from (arg.value for arg in node.args[1:2] if hasattr(arg, "value"))


def trespasses(source):
    names = {n for n in attributes_read_from_others(source) if isinstance(n, str)}
    private = {name for name in names if name[0] == "_" and name[-2:] != "__"}
    return private - NAMED_TUPLE - SERVICE_HOOK | names & RECORDED


def test_the_guard_sees_attributes_however_they_are_read():
    source = "a._rule(); hasattr(a, '_tuning_'); a.b.capacity; self._own; a.classes_"
    assert trespasses(source) == {"_rule", "_tuning_", "capacity"}


def test_outer_layers_read_a_model_only_through_its_record():
    for layer in ["_evaluation", "metrics", *PUBLIC]:
        for path in (PACKAGE / layer).rglob("*.py"):
            assert not trespasses(path.read_text(encoding="utf-8")), path


def test_no_module_swaps_the_filters_of_the_whole_process():
    for path in PACKAGE.rglob("*.py"):
        names = set(attributes_read_from_others(path.read_text(encoding="utf-8")))
        assert not names & {"catch_warnings", "simplefilter"}, path
