"""A program written against a release keeps working.

``saved/signatures.txt`` lists the released functions, classes and methods. Running
this file rewrites it from the code: do that at a release, with these tests passing.
The attributes of instances are pinned with the pickles, in ``test_saved_models.py``.
"""

import importlib
import inspect
from inspect import Parameter
from pathlib import Path
from pkgutil import iter_modules, resolve_name

import pytest

import adacost

SIGNATURES = Path(__file__).parent / "saved" / "signatures.txt"
# A release may find better defaults for these parameters of AdaCostClassifier.
TUNING = {
    "n_estimators",
    "learning_rate",
    "cv",
    "max_depth",
    "max_features",
    "max_bins",
    "smoothing",
    "subsample",
}


def public_callables():
    """Yield the dotted name of every public function, class and method of ours."""
    submodules = [m.name for m in iter_modules(adacost.__path__) if m.name[0] != "_"]
    for module in ["adacost", *(f"adacost.{name}" for name in submodules)]:
        for name in importlib.import_module(module).__all__:
            yield f"{module}.{name}"
            public = resolve_name(f"{module}.{name}")
            for method, value in inspect.getmembers(public, inspect.isroutine):
                is_ours = (getattr(value, "__module__", "") or "").startswith("adacost")
                if is_ours and (method[0] != "_" or method == "__call__"):
                    yield f"{module}.{name}.{method}"


def parameters_of(name):
    public = resolve_name(name)
    if isinstance(public, type) and issubclass(public, Warning):
        return []  # Python has no signature for these, so only the name is pinned.
    parameters = inspect.signature(public).parameters.values()
    # The default that a dataclass gets from a factory cannot be written down.
    return [
        p.replace(annotation=Parameter.empty, default=None)
        if repr(p.default) == "<factory>"
        else p.replace(annotation=Parameter.empty)
        for p in parameters
    ]


def read_signatures():
    lines = SIGNATURES.read_text().splitlines() if SIGNATURES.exists() else []
    return dict(line.removesuffix(")").split("(", 1) for line in lines)


RELEASED = read_signatures()


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_call_means_the_same(name):
    released = inspect.signature(eval(f"lambda {RELEASED[name]}: None")).parameters
    current = parameters_of(name)
    kept = [parameter for parameter in current if parameter.name in released]
    assert [(p.name, p.kind) for p in kept] == [
        (p.name, p.kind) for p in released.values()
    ]
    for parameter in kept:
        if name == "adacost.AdaCostClassifier" and parameter.name in TUNING:
            assert parameter.default is not Parameter.empty
        else:
            assert parameter.default == released[parameter.name].default, parameter

    positional = [p for p in kept if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    assert current[: len(positional)] == positional
    for added in (parameter for parameter in current if parameter not in kept):
        is_optional = added.default is not Parameter.empty
        assert is_optional or added.kind is Parameter.VAR_KEYWORD, added


def test_every_released_name_is_still_exported():
    assert RELEASED
    assert set(public_callables()) >= set(RELEASED)


if __name__ == "__main__":
    SIGNATURES.write_text(
        "".join(
            f"{name}{inspect.Signature(parameters_of(name))}\n"
            for name in public_callables()
        )
    )
