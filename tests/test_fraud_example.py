"""The README sends new users to this script, so it must run as one."""

import os
import subprocess
import sys
from pathlib import Path

from adacost.datasets import load_creditcard

SCRIPT = Path(__file__).parents[1] / "examples" / "boosting" / "plot_fraud.py"


def test_runs_on_a_given_file(tmp_path):
    payments = load_creditcard(as_frame=True).frame[::5]
    payments.rename(columns={"target": "Class"}).to_csv(tmp_path / "a.csv", index=False)
    output = subprocess.check_output(
        [sys.executable, SCRIPT, "a.csv"],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        text=True,
    )
    assert f"a.csv: 2,099 payments, {payments['target'].sum()} frauds" in output
    assert output.count("The blog's beta") == 4
    assert output.count("Default with costs") == 2
