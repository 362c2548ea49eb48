"""Free text: which columns count as it, what is learnt, and what must not leak."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from adacost import AdaCostClassifier, MinimumCostClassifier, trusted_types
from adacost._features import ridge, text, words
from adacost._features.codec import Training
from adacost._features.rates import RateCounter
from adacost._input.columns import Column
from adacost.exceptions import DriftWarning, InputWarning
from adacost.explain import contributions, reasons
from adacost.export import to_onnx
from adacost.metrics import monitor

LETTERS = list("abcdefghilmnoprstuvw")
WORDS = ["".join(w) for w in np.random.default_rng(0).choice(LETTERS, (150, 6))]


def make_table(seed, n=800, cue="refund", filler=WORDS, joiner=" ", length=8, effect=4):
    random = np.random.default_rng(seed)
    has_cue, amount = random.random(n) < 0.3, random.normal(size=n)
    notes = random.choice(filler, (n, length)).astype(object)
    notes[has_cue, random.integers(length, size=has_cue.sum())] = cue
    X = pd.DataFrame({"note": list(map(joiner.join, notes)), "amount": amount})
    return X, (random.random(n) < expit(effect * has_cue + amount / 2 - 2)).astype(int)


def booster(**options):
    return AdaCostClassifier(
        **{"n_estimators": 15, "cv": 3, "random_state": 0} | options
    )


def auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


@pytest.fixture(scope="module")
def model():
    return booster().fit(*make_table(0))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Défectueux, CASSÉ!", "defectueux casse !"),
        ("<p>not&nbsp;<b>good</b></p> a<b", "not good a b"),
        ("SQ *GIFTCARD #48213 size 12", "sq giftcard 0000 size 12"),
        ("要退款ok", "要 退 款 ok"),
        ("bad😡\u2764\ufe0f", "bad 😡 \u2764"),
        ("बहुत खराब", "बहुत खराब"),
        ("\uff22\uff21\uff24 Straße \ud800", "bad strasse"),
        ("x" * 9998 + " yes", "x" * 9998 + " y"),
        ('<o:p><a href="x">Al</a><br/><al@b.io> <http://c>', "al al b io http c"),
    ],
    ids=range(9),
)
def test_words(given, expected):
    assert words.fold(words.space_words(given)).split() == expected.split()


def test_the_solver_agrees_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(ridge, "_N_PASSES", 100)
    random = np.random.default_rng(0)
    X = (random.random((300, 20)) < 0.2) * 0.5
    y = random.random(300) < expit(X @ random.normal(size=20) * 2)
    y[:150], y[150:], X = True, False, X[np.argsort(~y)]  # so that the offset is 0
    rows = ridge.TextRows(np.arange(300), np.zeros(300, bool), y[None], np.ones(300))
    (found,) = ridge.Ridge(sparse.csr_matrix(X), rows, 2.0).fit(np.arange(300))

    counts = np.array([(X[y] > 0).sum(axis=0), (X[~y] > 0).sum(axis=0)])
    spread = np.abs(np.log((counts[0] + 2) / (counts[1] + 2))) + 0.05
    scales = np.sqrt(
        np.r_[2 * spread / np.average(spread, weights=counts.sum(0)), 0.01]
    )
    twin = LogisticRegression(fit_intercept=False, tol=1e-10)
    twin.fit(np.c_[X, np.ones(300)] * scales, y)
    assert_allclose(found, twin.coef_[0] * scales, atol=1e-4)


@pytest.mark.parametrize(
    "style",
    [
        {"length": 2},
        {"cue": "😡"},
        {"cue": "👎", "filler": [chr(0x1F600 + k) for k in range(60)], "joiner": ""},
        {"joiner": ","},
        {"joiner": "<br/>"},
        {"joiner": "\u1361"},
        {"cue": "ｶｰﾄ", "filler": list("ｱｲｳｴｵｷｸｹｺｻｼｽ"), "joiner": ""},
        {"cue": "退款", "filler": [chr(0x4E00 + k) for k in range(200)], "joiner": ""},
    ],
)
def test_a_word_is_learnt_and_named(style):
    model, (X, y) = booster().fit(*make_table(0, **style)), make_table(1, **style)
    assert auc(model, X, y) > 0.82
    cue = style.get("cue", "refund")
    for first, *_ in reasons(model, X[X["note"].str.contains(cue)].head(5)):
        assert cue in first.words[0]
        assert first.text.startswith(f'note: "{first.words[0]}"')


def test_a_named_word_keeps_its_marks_with_their_letters():
    X, y = make_table(0, cue="คืน", filler=list("กขคงจฉชน"), joiner="")
    found = reasons(booster().fit(X, y), X[X["note"].str.contains("คืน")].head(5))
    assert all(row[0].words[0].startswith("คื") for row in found)


def test_reasons_show_empty_text_as_missing_and_long_text_cut(model):
    rows = [{"note": note, "amount": 0} for note in ("", "zzzz\n" * 300)]
    found = reasons(model, rows, pos_label=0)
    assert [row[0].value for row in found] == [None, rows[1]["note"]]
    assert "missing" in str(found)
    assert "zzzz " * 11 + "zz... " in str(found)
    worded = reasons(model, rows, pos_label=0, wording={"note": "{value}"})
    assert worded[1][0].text == rows[1]["note"]


def test_a_descriptor_counts_by_its_word_and_not_by_its_number():
    random = np.random.default_rng(0)
    shops = random.choice(["GIFTCARD", "COFFEE", "BOOKS", "FUEL"], 600)
    X = pd.DataFrame({"d": [f"SQ *{s} #{random.integers(10**5)}" for s in shops]})
    model = booster().fit(
        X, random.random(600) < np.where(shops == "GIFTCARD", 0.8, 0.1)
    )
    new = [{"d": d} for d in ["SQ *GIFTCARD #1", "sq *giftcard #48213", "SQ *FUEL #1"]]
    first, second, third = model.predict_proba(new)[:, 1]
    assert first == second > 0.6 > 0.2 > third
    assert reasons(model, new)[0][0].words[0].endswith("GIFTCARD")


def test_placeholders_and_blanks_do_not_hide_the_text():
    def table(seed):
        X, y = make_table(seed, 2000)
        return X.assign(note=X["note"].where(X.index % 4 == 0, "no comment")), y

    X, y = table(0)
    X.loc[1::40, "note"], X.loc[2::40, "note"] = None, ""
    new, truth = table(1)
    with pytest.warns(DriftWarning, match="'note' is missing"):
        booster().fit(X[::4], y[::4]).predict(new)
    assert auc(booster().fit(X, y), new[::4], truth[::4]) > 0.8


@pytest.mark.parametrize("options", [{}, {"calibration": None, "cv": "auto"}])
def test_several_classes(options):
    def table(seed):
        X, _ = make_table(seed, 600)
        y = np.random.default_rng(seed).choice(["bill", "late", "lost"], 600)
        return X.assign(note=X["note"] + " " + y + "ish"), y

    model, (X, y) = booster(**options).fit(*table(0)), table(1)
    assert model.score(X, y) > 0.95
    assert "lateish" in reasons(model, X[y == "late"], pos_label="late")[0][0].words[0]


def test_names_of_shops_stay_levels():
    random = np.random.default_rng(0)
    shop = np.minimum(random.zipf(1.3, 1500), 899)
    X = pd.DataFrame({"shop": [f"{WORDS[s % 30]} {WORDS[30 + s // 30]}" for s in shop]})
    y = random.random(1500) < expit(random.normal(size=900)[shop])
    found, plain = (booster(text_features=t).fit(X, y) for t in ("auto", None))
    assert_array_equal(found.predict_proba(X), plain.predict_proba(X))


def test_a_text_that_recurs_gets_its_class_rate_too():
    X, y = make_table(0, 300, length=2)
    counts = np.r_[[4] * 20, [5] * 20, [1] * 260]
    rows = np.arange(300).repeat(counts)
    X, y = X.iloc[rows], y[rows] ^ (np.arange(len(rows)) % 7 == 0)
    model = booster(text_features=["note"]).fit(X, y)
    codec, notes = model._booster_.encoder.codecs[0], X["note"].to_numpy(object)
    assert set(codec.levels) == set(map(words.word_term, notes[counts[rows] == 5]))
    assert not any(word.encode() in pickle.dumps(model) for word in WORDS)

    share, n_positive = (y.sum() + 0.5) / (len(y) + 1), y[rows == 20].sum()
    odds = (n_positive + 10 * share) / (5 - n_positive + 10 * (1 - share))
    *_, rate, count = codec.expand(codec.read(Column("note", notes[rows == 20])))
    assert_allclose(rate, np.log(odds * (1 - share) / share))
    assert_allclose(count, 5)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=trusted_types())
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_names_with_one_label_each_are_not_taken_for_copies():
    X, y = make_table(0, 300, length=2, effect=2)
    rows = np.arange(300).repeat(4)
    X, y = X.iloc[rows].assign(amount=np.arange(1200.0) % 7), y[rows]
    found, plain = (booster(text_features=t).fit(X, y) for t in ("auto", None))
    assert_array_equal(found.predict_proba(X), plain.predict_proba(X))


def test_random_words_are_left_out_and_an_identifier_is_named():
    X, y = make_table(0, effect=0)
    without = booster().fit(X[["amount"]], y).predict_proba(X[["amount"]])
    assert booster().fit(X, y).feature_importances_[0] == 0
    assert log_loss(y, booster().fit(X, y).predict_proba(X)) < 1.01 * log_loss(
        y, without
    )
    for ids in (
        lambda k: f"order {k}",
        lambda k: f"GB29 {WORDS[k % 7]} 60 16 13 {k:05}",
    ):
        with pytest.warns(InputWarning, match="'note' looks like an identifier"):
            booster().fit(X.assign(note=list(map(ids, X.index))), y)


@pytest.mark.parametrize("parts", ["shuffled", "groups", "blocks", "forward"])
def test_no_label_reaches_its_own_row_or_a_copy(parts, monkeypatch):
    monkeypatch.setattr(ridge, "_STRENGTHS", np.array([3.0]))
    X, y = make_table(0, 400)
    rows = np.arange(400).repeat(2)
    column, order = Column("note", X["note"].to_numpy(object)[rows]), np.arange(800)
    groups = order // 4 if parts == "groups" else order
    folds = {"blocks": order // 160, "forward": None}.get(parts, groups % 5)
    times = order * 1.0 if parts == "blocks" else None

    def margins(labels):
        counter = RateCounter(labels, np.ones(800), np.arange(2), folds, times=times)
        fitted = text.fit_text(
            column, Training(np.ones(800), groups, [], counter, False, True)
        )
        return np.array(
            [
                fitted.cross_fit(t)[0]
                for t in (
                    order,
                    order[: 404 if parts == "groups" else 401],
                    order[:200],
                )
            ]
        )

    is_flipped = groups == groups[400] if parts == "groups" else rows == 200
    before, after = margins(y[rows]), margins(y[rows] ^ is_flipped)
    assert_array_equal(before[:, is_flipped], after[:, is_flipped])
    assert not np.array_equal(before, after)


@pytest.mark.parametrize(
    "case", ["copies", "respelled", "oversampled", "groups", "time", "forward"]
)
def test_probabilities_hold_on_new_rows(case):
    (X, y), (new, truth) = make_table(0, 600, effect=3), make_table(1, 2000, effect=3)
    X, new = (each[["note"]].assign(day=each.index * 0) for each in (X, new))
    counts = {"oversampled": np.where(y, 15, 1), "time": 1, "forward": 1}.get(case, 4)
    rows = np.arange(600).repeat(counts)
    X, options, metadata = X.iloc[rows], {}, {}
    if case == "oversampled":
        metadata["sample_weight"] = np.where(y[rows], 1, 15)
    elif case == "groups":
        X, metadata["groups"] = (
            X.assign(note=X["note"] + ["", " a", " b", " c"] * 600),
            rows,
        )
    elif case == "time":
        X, options["time"] = X.assign(day=rows), "day"
    elif case == "copies":
        options["n_estimators"] = 100  # enough to learn rows by heart
    elif case == "respelled":
        X = X.assign(note=[f"{n} #{row:04}" for row, n in enumerate(X["note"])])
        X.iloc[::2, 0], options["n_estimators"] = X["note"][::2].str.upper().array, 100
    elif case == "forward":
        options["cv"] = TimeSeriesSplit(3)
    proba = booster(**options).fit(X, y[rows], **metadata).predict_proba(new)[:, 1]
    best = expit(3 * new["note"].str.contains("refund") - 2)
    assert log_loss(truth, proba) < 1.15 * log_loss(truth, best)


def test_containers_single_rows_and_saved_copies_agree(model):
    X, y = make_table(0)
    expected, columns = model.predict_proba(X), X.to_dict("list")
    records = X.to_dict("records")
    for table in (
        pl.DataFrame(columns),
        pa.table(columns),
        records,
        X.astype({"note": "category"}),
    ):
        assert_array_equal(booster().fit(table, y).predict_proba(table), expected)
    assert_allclose(model.predict_proba(records[3:4]), expected[3:4], rtol=1e-12)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=trusted_types())
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(X), expected)
    odd = [{"note": cell, "amount": 0} for cell in (None, "", " - ", np.nan)]
    assert np.ptp(model.predict_proba(odd)[:, 1]) == 0
    assert np.isfinite(model.predict_proba([{"note": 5, "amount": 0}])).all()


def test_a_saved_model_has_no_text_no_rare_term_and_a_bounded_size(monkeypatch):
    X, y = make_table(0)
    X.loc[:3, "note"] += " zebulon"
    X.loc[:4, "note"] += " quixote"
    model = booster().fit(X, y)
    assert not any(word.encode() in pickle.dumps(model) for word in [*WORDS, "refund"])
    terms = model._booster_.encoder.codecs[0].terms.tolist()
    assert words.word_term("quixote") in terms
    assert words.word_term("zebulon") not in terms
    monkeypatch.setattr(ridge, "MAX_TERMS", 20)
    assert booster().fit(X, y)._booster_.encoder.codecs[0].weights.shape == (1, 21)


def test_sentences_that_mostly_recur_are_not_saved_either():
    X, y = make_table(0, 60)
    rows = np.arange(60).repeat(15)
    X, y = X.iloc[rows].copy(), y[rows] ^ (np.random.default_rng(1).random(900) < 0.2)
    X.iloc[0, 0] += " for Zebulon"
    model = booster().fit(X, y)
    assert b"Zebulon" not in pickle.dumps(model)
    assert auc(model, X, y) > 0.75


def test_the_column_has_one_contribution(model):
    parts = contributions(model, X := make_table(1, 20)[0])
    assert parts.values.shape == (20, 2)
    log_odds = parts.base_values + parts.values.sum(axis=1)
    assert_allclose(expit(log_odds), model.predict_proba(X)[:, 1])


def test_reasons_find_the_text_behind_a_pipeline_and_yield_to_wording():
    X, y = make_table(0)
    swap = make_column_transformer(("passthrough", ["amount", "note"]))
    model = MinimumCostClassifier(make_pipeline(swap, booster()), cv=2).fit(X, y)
    row = X[X["note"].str.contains("refund")].head(1)
    found = reasons(model, row, wording={"note": "The note"})[0][0]
    assert (found.text, "refund" in found.words[0]) == ("The note", True)


def test_the_export_names_the_column_and_the_remedy(model):
    with pytest.raises(ValueError, match=r"'note' is read as free text.*exclude_feat"):
        to_onnx(model)


@pytest.mark.parametrize(
    ("note", "kind"),
    [
        (None, "is missing"),
        ("N/A", "is missing"),
        ("ce n'est pas bon", "has unseen words"),
    ],
)
def test_the_monitor_notices_blank_or_foreign_text(model, note, kind):
    X = make_table(1, 300)[0]
    assert not monitor(model, X).alarms
    alarms = monitor(model, X.assign(note=note)).alarms
    assert any("'note' " + kind in a.message for a in alarms)


def test_the_parameter():
    X, y = make_table(0, 300, length=2, joiner="_")
    new, truth = make_table(1, length=2, joiner="_")
    assert auc(booster(text_features=["note"]).fit(X, y), new, truth) > 0.8
    for options, message in [
        (
            {"text_features": [0, "amount"]},
            "must name columns of text; Column 'amount'",
        ),
        ({"text_features": "note"}, r"write \['note'\]"),
        (
            {"text_features": [0], "categorical_features": [0]},
            "both name column 'note'",
        ),
        ({"text_features": [0], "estimator": LogisticRegression()}, "built-in tree"),
    ]:
        with pytest.raises(ValueError, match=message):
            booster(**options).fit(X, y)
