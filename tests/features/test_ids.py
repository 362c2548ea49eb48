"""History's ids, and the columns that restate them."""

import numpy as np
import pandas as pd
import pytest

from adacost import AdaCostClassifier
from adacost._features.ids import _z_within_ids
from adacost.history import History

pytestmark = pytest.mark.filterwarnings("ignore::adacost.exceptions.AdaCostWarning")


def spelled(codes):
    return ["".join(chr(97 + int(digit)) for digit in f"{code:05}") for code in codes]


def shop_log(n_shops=30, till_effect=0.0):
    """Return 3,000 rows in which every third shop is risky, and each row's till."""
    rng = np.random.default_rng(0)
    shop, till = rng.integers(n_shops, size=3000), rng.integers(2, size=3000)
    y = rng.random(3000) < 0.05 + 0.4 * (shop % 3 == 0) + till_effect * till
    return pd.DataFrame({"at": np.arange(3000.0), "shop": shop}), y, till


def is_read(X, y, values, **parameters):
    table = History("at", ["shop"], label_delay=0).fit_transform(
        X.assign(extra=values), y
    )
    model = AdaCostClassifier(n_estimators=1, time="at", random_state=0, **parameters)
    encoder = model.fit(table, y)._booster_.encoder
    return table.columns.get_loc("extra") in encoder.sources


def descriptors(X, till):
    names = zip(spelled(X.shop), till, strict=True)
    return [f"{'SQ' if t else 'PP'} *{n} #{row}" for row, (n, t) in enumerate(names)]


def test_a_name_or_a_descriptor_of_an_id_is_left_out_unless_asked_for():
    X, y, till = shop_log()
    assert not is_read(X, y, spelled(X.shop))
    assert not is_read(X, y, descriptors(X, till))
    assert is_read(X, y, spelled(X.shop), categorical_features=["extra"])
    assert is_read(X, y, descriptors(X, till), text_features=["extra"])


def test_an_id_is_read_where_history_has_no_labels_to_stand_in_for_it():
    X, y, _ = shop_log()
    table = History("at", ["shop"]).fit_transform(X)
    model = AdaCostClassifier(n_estimators=1, time="at", random_state=0).fit(table, y)
    assert table.columns.get_loc("shop") in model._booster_.encoder.sources


def test_a_running_number_is_left_out_and_a_rank_is_read():
    X, y, _ = shop_log()
    assert not is_read(X, y, np.arange(len(X)))
    assert is_read(X, y, np.random.default_rng(0).permutation(len(X)))


def test_a_column_that_says_more_than_its_id_is_read():
    X, y, till = shop_log(till_effect=0.2)
    assert is_read(X, y, spelled(2 * X.shop + till))
    assert is_read(X, y, descriptors(X, till))


def test_coarser_and_much_finer_columns_are_read():
    X, y, _ = shop_log()
    assert is_read(X, y, spelled(X.shop % 15))
    assert is_read(X.assign(shop=X.shop % 3), y, spelled(X.shop))


def test_the_titles_of_ids_with_few_rows_are_read():
    X, y, _ = shop_log(n_shops=1000)
    kinds = np.where(X.shop % 3, " corner bakery", " gift cards")
    assert is_read(X, y, np.char.add(spelled(X.shop), kinds))


def test_chance_differences_within_ids_score_about_zero_for_a_rare_class():
    rng, owners = np.random.default_rng(0), np.arange(600) // 3
    scores = [
        _z_within_ids(
            rng.integers(600, size=20_000), owners, rng.binomial(1, 0.02, 20_000)
        )
        for _ in range(30)
    ]
    assert abs(np.mean(scores)) < 0.4
    assert np.std(scores) < 1.2


@pytest.mark.parametrize("half_lives", ["auto", [10]])
def test_a_column_named_like_a_source_is_no_id(half_lives):
    X, y, _ = shop_log()
    history = History("at", ["shop"], half_lives=half_lives, label_delay=0)
    table = history.fit_transform(X.assign(visits=y * 1.0), y, sources={"visits": X})
    model = AdaCostClassifier(n_estimators=5, time="at", random_state=0).fit(table, y)
    assert (model.predict(table) == y).all()
