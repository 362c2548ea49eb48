import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from adacost import BinaryCosts, MinimumCostClassifier
from adacost.plot import CostCurveDisplay


@pytest.mark.parametrize("pos_label", [0, 1])
def test_the_line_is_the_envelope_of_all_roc_points(model, data, pos_label):
    X, y = data
    options = {"pos_label": pos_label, "sample_weight": 1 + np.arange(len(y)) % 3}
    display = CostCurveDisplay.from_estimator(model, X, y, **options)
    fpr, tpr, _ = roc_curve(y, model.predict_proba(X)[:, pos_label], **options)
    x = np.linspace(0, 1, 101)
    envelope = (np.outer(x, 1 - tpr) + np.outer(1 - x, fpr)).min(axis=1)
    assert_allclose(np.interp(x, *display.line_.get_data()), envelope, atol=1e-12)


@pytest.mark.parametrize("share", [0.0017, 0.2, 0.5])
def test_the_top_axis_gives_cost_ratios(share):
    display = CostCurveDisplay.from_predictions(
        [0, 1], [0, 1], sample_weight=[1 - share, share]
    )
    (top,) = display.ax_.child_axes
    x = top.get_xticks()
    ratios = [float(t.get_text().replace(",", "")) for t in top.get_xticklabels()]
    assert len(ratios) >= 4
    assert_allclose(ratios, x * (1 - share) / ((1 - x) * share))


def test_models_share_one_baseline_and_stay_in_view(model, data, legend):
    X, y = data
    first = CostCurveDisplay.from_predictions(y, X[:, 0], name="_noise", ls="--")
    second = CostCurveDisplay.from_estimator(model, X, y, ax=first.ax_)
    assert second.baseline_ is first.baseline_
    assert len(first.ax_.child_axes) == 1
    assert legend(first.ax_)[1:] == [" _noise", "LogisticRegression"]
    assert first.line_.get_linestyle() == "--"
    assert first.ax_.get_ylim()[1] > first.line_.get_ydata().max()


def test_the_top_axis_goes_where_the_shares_of_positives_differ():
    ax = CostCurveDisplay.from_predictions([0, 1], [0, 1]).ax_
    CostCurveDisplay.from_predictions([0, 0, 1], [0, 1, 2], ax=ax)
    assert not ax.child_axes


def test_the_models_positive_class_is_the_default(data):
    X, y = data
    labels = np.where(y, "fraud", "ok")
    model = MinimumCostClassifier(
        LogisticRegression(), cost_matrix=BinaryCosts(fn=5, pos_label="fraud")
    )
    display = CostCurveDisplay.from_estimator(model.fit(X, labels), X, labels)
    assert display.positive_share == pytest.approx(y.mean())


def test_a_share_in_percent_is_refused():
    with pytest.raises(ValueError, match=r"positive_share must be .* below 1; got 20"):
        CostCurveDisplay({}, positive_share=20).plot()
