"""What all three displays promise."""

import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from adacost.plot import CostCurveDisplay, CostMatrixDisplay, ThresholdCurveDisplay

for_each_display = pytest.mark.parametrize(
    "kind", [CostCurveDisplay, CostMatrixDisplay, ThresholdCurveDisplay]
)


@pytest.mark.slow
def test_importing_needs_neither_matplotlib_nor_pandas():
    code = (
        "import sys; sys.modules['matplotlib'] = None; "
        "import adacost.plot, adacost.datasets"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@for_each_display
def test_drawing_without_matplotlib_names_the_extra(kind, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        with pytest.raises(ImportError, match=r"needs matplotlib.*\[examples\]"):
            kind.from_predictions([0, 1], [0, 1])


@for_each_display
def test_draws_only_on_the_given_axes(kind, model, data):
    ax = Figure().subplots()
    display = kind.from_estimator(model, *data, ax=ax)
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert not plt.get_fignums()


@for_each_display
def test_plot_draws_the_same_again(kind, model, data, rendered_text):
    display = kind.from_estimator(model, *data)
    first = display.figure_
    assert display.plot() is display
    assert display.figure_ is not first
    assert rendered_text(display.figure_) == rendered_text(first)


@for_each_display
def test_a_subclass_builds_itself(kind, model, data):
    subclass = type("Subclass", (kind,), {})
    assert type(subclass.from_estimator(model, *data)) is subclass


@for_each_display
@pytest.mark.parametrize("parse_math", [True, False])
@pytest.mark.parametrize("name", ["$5 to $10", r"$\oops{$", "_first", r"a\$b", "<&>"])
def test_names_stay_text(kind, name, parse_math, rendered_text):
    with matplotlib.rc_context({"text.parse_math": parse_math}):
        ax = Figure().subplots()  # With a layout engine it would be drawn twice.
        display = kind.from_predictions([0, 1, 0], [0, 1, 1], name=name, ax=ax)
        assert any(text.startswith(name) for text in rendered_text(display.figure_))


@for_each_display
def test_an_unfitted_model_is_refused(kind, data):
    with pytest.raises(NotFittedError):
        kind.from_estimator(LogisticRegression(), *data)
    assert not plt.get_fignums()


@for_each_display
def test_an_array_of_axes_is_refused(kind):
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        kind.from_predictions([0, 1], [0, 1], ax=plt.subplots(1, 2)[1])


@pytest.mark.parametrize("kind", [CostCurveDisplay, ThresholdCurveDisplay])
def test_curves_refuse_other_labels_and_more_classes(kind, model, data):
    X, y = data
    with pytest.raises(ValueError, match="y names the label 2"):
        kind.from_estimator(model, X, y + 1)
    with pytest.raises(ValueError, match="response_method must be one of"):
        kind.from_estimator(model, X, y, response_method="predict")
    y = y + (X[:, 0] > 0)
    with pytest.raises(ValueError, match=r"Only binary.*CostMatrixDisplay"):
        kind.from_estimator(LogisticRegression().fit(X, y), X, y)
