"""Text that is no category, and settings that do nothing, get a word at fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

from adacost import AdaCostClassifier, MinimumCostClassifier
from adacost._input.dates import _spelled_in_full
from adacost.exceptions import FitWarning, InputWarning

NUMBERS = np.arange(400) % 20 + 1
Y = NUMBERS > 14


def fit(spelling, **parameters):
    X = pd.DataFrame({"x": [spelling.format(number) for number in NUMBERS]})
    return AdaCostClassifier(n_estimators=3, cv=2, **parameters).fit(X, Y)


@pytest.mark.parametrize(
    "spelling",
    [
        "{:02}-07-24",
        " 2024-07-{:02}",
        "22:{:02}",
        "-0,{} €",
        "(0.{})",
        "{} EUR",
        "{}' 5",
        "Mar {}th",
        "USD {}.50",
        "Thu, {} Jul 2024",
    ],
)
def test_digits_that_look_like_dates_or_amounts(spelling):
    with pytest.warns(InputWarning, match="'x' holds numbers or dates as text"):
        fit(spelling)
    assert fit(spelling, categorical_features=["x"]).n_features_in_ == 1


@pytest.mark.parametrize(
    "spelling", ["shop {}", "market_{}", "SKU-{}", "N{}28", "{0}f{0:x}a"]
)
def test_names_with_digits_are_plain_categories(spelling):
    assert fit(spelling).n_features_in_ == 1


@pytest.mark.parametrize("twin", ["WEB", "web "])
def test_levels_that_differ_by_case_or_padding(twin):
    X = pd.DataFrame({"x": np.where(Y, "till", np.where(NUMBERS % 2, "web", twin))})
    with pytest.warns(InputWarning, match="differ only by case or padding"):
        AdaCostClassifier(n_estimators=3).fit(X, Y)


@pytest.mark.parametrize(
    ("ending", "full"),
    [
        ("+0200", "+02:00"),
        ("-05", "-05:00"),
        ("Z", "+00:00"),
        (".5+01:00", ".500000+01:00"),
        (".123456789", ".123456"),
    ],
)
def test_iso_text_is_spelled_as_python_3_10_reads_it(ending, full):
    assert (
        _spelled_in_full(f"2024-07-18T22:05:00{ending}") == f"2024-07-18T22:05:00{full}"
    )


def test_the_textbook_model_says_what_it_ignores():
    X, textbook = NUMBERS[:, None], AdaCostClassifier(n_estimators=3, calibration=None)
    with pytest.warns(InputWarning, match="ignores groups"):
        textbook.fit(X, Y, groups=NUMBERS)
    MinimumCostClassifier(textbook, cv=GroupKFold(2)).fit(X, Y, groups=NUMBERS)
    with pytest.warns(InputWarning, match="ignores cv"):
        textbook.set_params(cv=3).fit(X, Y)


@pytest.mark.parametrize("estimator", [AdaCostClassifier, MinimumCostClassifier])
def test_a_split_that_holds_out_its_training_rows(estimator):
    rows = np.arange(len(Y))
    with pytest.warns(FitWarning, match="trains on 100 of the 200 rows"):
        estimator(cv=[(rows[:300], rows[200:])]).fit(NUMBERS[:, None], Y)
