"""The README sends new users to this script, so it must run and mean what it says."""

import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

SCRIPT = str(Path(__file__).parents[1] / "examples" / "boosting" / "plot_fraud.py")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.slow
def test_the_figures_bear_out_the_conclusion(monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.setattr(sys, "argv", [SCRIPT])
    means = (
        runpy.run_path(SCRIPT, run_name="__main__")["results"].groupby("model").mean()
    )
    plt.close("all")
    names = ["AdaBoost", "The blog's beta", "Default with costs"]
    plain, beta, default = (means.loc[name] for name in names)

    assert beta["false alarms"] < plain["false alarms"]
    assert plain["caught"] > beta["caught"] > default["caught"]
    # Flagging nothing saves 0, and flagging at random loses money.
    assert default["savings"] > max(plain["savings"], beta["savings"]) > 0.4
    output = capsys.readouterr().out
    assert "The bundled sample: 10,492 payments, 492 frauds" in output
    assert f"{default['savings']:.3f}" in output


def test_a_given_file_is_the_one_read(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [SCRIPT, str(tmp_path / "absent.csv")])
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        runpy.run_path(SCRIPT, run_name="__main__")
