from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression


@pytest.fixture(autouse=True)
def _headless_figures():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    return make_classification(400, weights=[0.8], flip_y=0.1, random_state=0)


@pytest.fixture(scope="module")
def model(data):
    return LogisticRegression().fit(*data)


@pytest.fixture
def rendered_text(tmp_path):
    """Return a function that lists a figure's texts as a reader would see them."""

    def read(figure):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(tmp_path / "figure.svg")
        texts = ElementTree.parse(tmp_path / "figure.svg").iterfind(".//{*}text")
        # Text that was taken for a formula comes in child elements, and so is left out.
        return [(text.text or "").strip() for text in texts]

    return read


@pytest.fixture
def legend():
    return lambda ax: [text.get_text() for text in ax.get_legend().get_texts()]
