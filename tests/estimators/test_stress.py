"""Threads, forks, interrupts, and installs that are not a developer's."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification

import adacost
from adacost import AdaCostClassifier

X, Y = make_classification(10_000, 25, weights=[0.9], random_state=0)
PRELUDE = """
import numpy as np
from sklearn.datasets import make_classification
from adacost import AdaCostClassifier
X, y = make_classification(10_000, 25, weights=[0.9], random_state=0)
model = AdaCostClassifier(n_estimators=5, n_jobs=2, random_state=0)
"""
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(script, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def fit(seed):
    calibration = "sigmoid" if seed % 2 else None
    return AdaCostClassifier(
        n_estimators=10, calibration=calibration, n_jobs=2, random_state=seed
    ).fit(X, Y)


def test_concurrent_fits_and_predictions_equal_serial_ones():
    shared = fit(1)
    expected = [fit(seed).predict_proba(X) for seed in range(4)]
    with ThreadPoolExecutor(8) as pool:
        fits = pool.map(lambda seed: fit(seed).predict_proba(X), range(4))
        predictions = pool.map(shared.predict_proba, [X] * 8)
        assert_array_equal(list(fits), expected)
        assert_array_equal(list(predictions), [expected[1]] * 8)


def test_read_only_input():
    arrays = [
        X.copy(),
        Y.copy(),
        np.ones(len(Y)),
        np.tile(1 - np.eye(2), (len(Y), 1, 1)),
    ]
    for array in arrays:
        array.flags.writeable = False
    model = AdaCostClassifier(n_estimators=10, random_state=1).fit(*arrays)
    assert_array_equal(model.predict(arrays[0], arrays[3]), fit(1).predict(X))


@needs_posix
@pytest.mark.slow
def test_use_after_a_fork():
    script = """
import multiprocessing
def refit(_):
    return model.fit(X, y).predict_proba(X)
expected = refit(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print([np.array_equal(found, expected) for found in pool.map(refit, [0, 1])])
"""
    assert run(script).strip() == "[True, True]"


@needs_posix
@pytest.mark.slow
def test_ctrl_c_stops_an_endless_fit_and_leaves_no_model():
    script = """
import functools, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def beta(calls, true, predicted, cost):
    if next(calls) == 0:
        os.kill(os.getpid(), signal.SIGINT)
    return np.ones(len(true))
for calibration in ("sigmoid", None):
    calls = iter(range(10**9))
    model.set_params(beta="auto", n_estimators=5).fit(X, y)
    model.set_params(beta=functools.partial(beta, calls), calibration=calibration)
    model.set_params(n_estimators=10**9, learning_rate=1e-4)
    try:
        model.fit(X, y)
    except KeyboardInterrupt:
        print("stopped soon:", next(calls) < 200, "fitted:", hasattr(model, "classes_"))
"""
    assert run(script).splitlines() == 2 * ["stopped soon: True fitted: False"]


@pytest.mark.slow
def test_kernels_stay_in_bounds_in_an_install_with_no_writable_cache(tmp_path):
    """One test for both, as each needs every kernel compiled anew."""
    package = tmp_path / "adacost"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(adacost.__file__).parent, package, ignore=caches)
    # A file in a folder's place stops even root from writing there.
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    script = """
import adacost, pandas, scipy.sparse
X, y = X[:2100], y[:2100] + (X[:2100, 0] > 1)
X[np.abs(X) < 0.7] = 0
X[X > 2] = np.nan
frame = pandas.DataFrame({"a": X[:, 1], "b": np.arange(2100) % 255, "c": np.nan})
for table in (X, scipy.sparse.csr_array(X), frame.astype({"b": "category"})):
    for depth in (1, 3, None):
        for subsample in (1, 0.3, 1e-9):
            model.set_params(max_depth=depth, subsample=subsample, smoothing=0.01)
            model.fit(table, y).predict(table[:1])
            list(model.staged_predict(table))
            assert np.isfinite(model.predict_proba(table)).all()
from adacost import ActionCosts, DecisionPolicy, explain, _utils
for table in (X, frame.astype({"b": "category"})):
    model = AdaCostClassifier(n_estimators=6, cv=2, monotonic_cst={0: 1})
    model.fit(table, y > 0)
    for background in (None, table[:9]):
        explain.contributions(model, table[:60], background)
    for depth in (1, 14):
        textbook = AdaCostClassifier(n_estimators=3, calibration=None, max_depth=depth)
        textbook.set_params(max_features=None, smoothing=1e-3)
        textbook.fit(table, np.arange(2100) % 2).predict(table)
many = np.random.default_rng(0).normal(size=(70_000, 2))
AdaCostClassifier(n_estimators=2).fit(many, many[:, 0] > 1, np.abs(many[:, 1]))
AdaCostClassifier(n_estimators=3, calibration=None).fit(many, many[:, 0] > 1)
costs = ActionCosts({"a": {1: 9}, "b": 1, "c": {0: 3}})
DecisionPolicy(cost_matrix=costs, capacity={"b": 0.01, "c": 0.01}, cv=2).fit(X, y > 0)
from adacost.history import History
log = frame.assign(at=np.arange(2100) // 3, b=frame["b"].where(frame["a"] != 0))
history = History("at", ["b"], ["a"], label_delay=5).fit(log[:2000], y[:2000] > 0)
history.add_labels(history.update(log[2000:]), y[2000:] > 0)
policy = DecisionPolicy(cost_matrix=costs, cv=2, time="at").fit(log, y > 0)
limits = {"b": adacost.Limit(7.5, {"b": 1}, per=90, once_per="b")}
policy.allocate(log, {"c": 5}, limits=limits)
uses = {"b": 1 + 0.01 * adacost.column("at"), "c": 2}
limits = {"all": adacost.Limit(60.5, uses), "b": adacost.Limit(7.5, {"b": 1})}
policy.allocate(log, limits=limits)
notes = [f"a note on {'bad' if c else 'good'} case {n % 70}" for n, c in enumerate(y)]
AdaCostClassifier(n_estimators=2, text_features=["t"]).fit(log.assign(t=notes), y > 0)
idle = [k.__name__ for k in _utils.jit._NOTICE.kernels if not k.signatures]
assert not idle, idle
print(adacost.__file__)
"""
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    output = run(script, cwd=tmp_path, NUMBA_BOUNDSCHECK="1", **places)
    assert Path(output.strip()).parent == package
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
def test_a_numba_without_its_private_option_gives_the_same_model(tmp_path):
    script = "print(model.fit(X, y).predict_proba(X)[:, 1].sum().hex())"
    without = """
import numba.core.cpu
del numba.core.cpu._options_mixin._nrt
from adacost._utils import jit
assert not jit._BARE
"""
    command = [sys.executable, "-c", without + PRELUDE + script]
    cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output(command, env=cache, text=True) == run(script)
