"""An upgrade must not leave old kernels running from numba's cache."""

import subprocess
import sys
from pathlib import Path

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
print(outer(), sum(outer.stats.cache_hits.values()))
"""


def test_a_changed_callee_is_compiled_again_and_then_cached(tmp_path):
    (tmp_path / "jit.py").write_bytes(Path(jit.__file__).read_bytes())
    (tmp_path / "caller.py").write_text(CALLER)

    def result_and_cache_hits(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-c", "import caller"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert result_and_cache_hits(1) == ["1", "0"]
    assert result_and_cache_hits(22) == ["22", "0"]
    assert result_and_cache_hits(22) == ["22", "1"]
