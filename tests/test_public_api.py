"""A program written against a release keeps working.

``saved/signatures.txt`` lists the released functions, classes and methods, with the
parameters of all that the manual shows users calling. Results and warnings are listed
by name alone: only the package constructs them. Running this file rewrites the list
from the code: do that at a release, with these tests passing.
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


def is_called_by_users(name):
    """Tell functions, and classes that document their parameters, from results."""
    public = resolve_name(name)
    return not isinstance(public, type) or "Parameters\n" in public.__doc__


def signature_of(name):
    parameters = inspect.signature(resolve_name(name)).parameters.values()
    bare = [parameter.replace(annotation=Parameter.empty) for parameter in parameters]
    return inspect.Signature(bare)


def parse(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def broken_parameters(released, current, free_defaults=()):
    """List the parameters by which a released call would fail or change its meaning."""
    old, new = released.parameters, current.parameters
    broken = []
    for position, (name, was) in enumerate(old.items()):
        now = new.get(name)
        if was.kind is Parameter.KEYWORD_ONLY:
            is_kept = now and now.kind in (was.kind, Parameter.POSITIONAL_OR_KEYWORD)
        else:
            is_kept = now and now.kind is was.kind
        if is_kept and was.kind < Parameter.KEYWORD_ONLY:
            is_kept = list(new).index(name) == position
        if not is_kept:
            broken.append(name)
    for name, now in new.items():
        default = old[name].default if name in old else Parameter.empty
        if name not in old or name in free_defaults:
            is_variadic = now.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
            if now.default is Parameter.empty and not is_variadic:
                broken.append(name)
        elif default is not Parameter.empty and now.default != default:
            broken.append(name)
    return broken


LINES = [line.partition("(") for line in SIGNATURES.read_text().splitlines()]
CALLS = {name: rest.removesuffix(")") for name, is_call, rest in LINES if is_call}


@pytest.mark.parametrize("name", CALLS)
def test_a_released_call_means_the_same(name):
    free_defaults = TUNING if name == "adacost.AdaCostClassifier" else ()
    assert not broken_parameters(parse(CALLS[name]), signature_of(name), free_defaults)


@pytest.mark.parametrize(
    ("current", "broken"),
    [
        ("X, y=None, z=0, *, new=1, b=2, a=1, **more", []),
        ("X=None, y=None, a=1, *, b=2", []),
        ("X, z=0, y=None, *, a=1, b=2", ["y"]),
        ("X, *, y=None, a=1, b=2", ["y"]),
        ("X, y=None, *, a=1", ["b"]),
        ("X, y=None, *, a=1, b=3", ["b"]),
        ("X, y, *, a=1, b=2", ["y"]),
        ("X, y=None, *, a=1, b=2, new", ["new"]),
    ],
)
def test_additions_pass_and_breaks_do_not(current, broken):
    released = parse("X, y=None, *, a=1, b=2")
    assert broken_parameters(released, parse(current)) == broken


def test_every_released_name_is_still_exported():
    assert CALLS
    assert set(public_callables()) >= {name for name, _, _ in LINES}


if __name__ == "__main__":
    SIGNATURES.write_text(
        "".join(
            f"{name}{signature_of(name) if is_called_by_users(name) else ''}\n"
            for name in public_callables()
        )
    )
