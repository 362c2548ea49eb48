"""An upgrade must not leave old kernels running from numba's cache."""

import subprocess
import sys
from pathlib import Path

import pytest

from adacost._utils import jit

CALLEE = """
from jit import inner_kernel
@inner_kernel
def inner():
    return {}
"""
CALLER = """
from callee import inner
from jit import kernel
@kernel
def outer():
    return inner()
@kernel
def other():
    return 0
import numba
numba.njit(lambda: 0)()  # The user's own, which is not announced.
print(outer() + other(), sum(outer.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_changed_callee_is_compiled_again_and_then_cached(tmp_path):
    (tmp_path / "jit.py").write_bytes(Path(jit.__file__).read_bytes())
    (tmp_path / "caller.py").write_text(CALLER)

    def result_hits_and_notices(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-W", "error", "-c", "import caller"]
        run = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
        return [*run.stdout.split(), run.stderr.count("adacost is compiling")]

    assert result_hits_and_notices(1) == ["1", "0", 1]
    assert result_hits_and_notices(22) == ["22", "0", 1]
    assert result_hits_and_notices(22) == ["22", "1", 0]
