"""The page shows what the public functions give, for every kind of model."""

import pickle
import re
import warnings
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

from adacost import (
    ActionCosts,
    AdaCostClassifier,
    BinaryCosts,
    DecisionPolicy,
    Limit,
    MinimumCostClassifier,
    Pacer,
    ThresholdTunedClassifier,
    column,
)
from adacost.datasets import make_payments
from adacost.exceptions import AdaCostWarning
from adacost.explain import blank_sensitivity, contributions, cost_sensitivity, reasons
from adacost.history import History
from adacost.metrics import (
    compare_savings,
    compare_segments,
    cost_report,
    monitor,
    net_benefit,
)
from adacost.model_selection import backtest
from adacost.report import _probabilities, _results, model_report
from adacost.report._blocks import Picture

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RNG.normal(size=4000),
        "late": RNG.poisson(1, 4000),
        "loan": RNG.uniform(50, 900, 4000),
    }
)
RISK = X["debt"] + 0.6 * X["late"] + RNG.normal(size=4000)
Y = np.where(RISK > 2.2, "default", "repaid")
REGION = RNG.choice(["north", "south", None], 4000, p=[0.6, 0.3, 0.1])
COSTS = BinaryCosts(fp=0.2 * column("loan"), fn="loan", pos_label="default")
OLD, NEW = slice(3500), slice(3500, None)


def booster(**params):
    return AdaCostClassifier(n_estimators=15, cv=2, random_state=0, **params)


def linear(**params):
    return MinimumCostClassifier(
        LogisticRegression(), **{"cost_matrix": MATRIX, "cv": 2} | params
    )


@pytest.fixture(autouse=True)
def _without_pictures(request, monkeypatch):
    """Pictures are slow. Each kind of page paints them, and one test renders them."""
    if "users_text" in request.node.name:
        return
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    if not re.search("each_kind|is_shown", request.node.name):
        for module in (_probabilities, _results):
            monkeypatch.setattr(module, "draw", lambda _, text: Picture("data:", text))


class Page(HTMLParser):
    """The text of each section, and of its tables' rows."""

    def __init__(self, report):
        super().__init__()
        self.text, self.rows, self.tags, self.sources = {"top": ""}, {}, set(), []
        self.section, self.open = "top", []
        self.feed(report.to_html())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]
        self.open += [tag] * (tag not in ("meta", "img"))
        if tag == "tr":
            self.rows.setdefault(self.section, []).append([])
        if tag in ("td", "th"):
            self.rows[self.section][-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if self.open[-1:] == ["h2"]:
            self.section, self.text[data] = data, ""
        elif "style" not in self.open:
            self.text[self.section] += data
        if {"td", "th"} & set(self.open):
            row = self.rows[self.section][-1]
            row[-1] = " ".join(f"{row[-1]} {data}".split())

    def numbers(self, section, *start):
        """Return the numbers of the last row that starts with the given cells."""
        *_, row = (r for r in self.rows[section] if r[: len(start)] == list(start))
        return read_numbers(" ".join(row[len(start) :]))


def read_numbers(text):
    found = re.findall(r"(-?\d[\d,]*\.?\d*)(%?)", text)
    return [float(n.replace(",", "")) / (100 if percent else 1) for n, percent in found]


def shown(*values):
    """Allow for the rounding of the page."""
    return [pytest.approx(v, abs=0.51 if abs(v) >= 100 else 0.0051) for v in values]


def test_every_number_is_that_of_a_public_function():
    model = booster(
        cost_matrix=COSTS, monotonic_cst={"late": -1}, missing_as={"late": np.inf}
    )
    model, new, y = model.fit(X[:2000], Y[:2000]), X[2000:], Y[2000:]
    page = Page(model_report(model, new.assign(region=REGION[2000:]), y, by="region"))
    decided, prices = model.predict(new), {"cost_matrix": COSTS, "X": new}

    money = cost_report(y, decided, **prices)
    found = compare_savings(y, {0: decided}, **prices, random_state=0)
    saved = [found.money_saved[0], *found.money_saved_interval[0]]
    top = read_numbers(page.text["top"].partition("Saving")[2])
    assert top == shown(
        *saved,
        found.savings[0],
        *found.interval[0],
        money.total_cost,
        money.baseline_cost,
    )
    assert page.numbers("The rule", "default") == shown(0, model.cost_matrix_[0, 1])
    counts, costs = money.counts[0], money.costs[0]
    assert page.numbers("What it decided", "default") == shown(
        *np.c_[counts, counts / counts.sum(), costs].ravel()
    )
    total = monitor(model, new, y).total
    assert page.numbers("Expected against realised", "Total cost") == shown(
        total["expected_cost"], total["realised_cost"]
    )

    segments = pd.DataFrame(
        compare_segments(y, decided, **prices, by=REGION[2000:], random_state=0)
    )
    for _, own in segments.iterrows():
        decisions, outcomes = (
            read_numbers(" ".join(row[1:]))
            for row in page.rows["By segment"]
            if row[0] == own["segment"]
        )
        expected = pd.concat([own.filter(like="_repaid"), own.filter(like="_default")])
        if (
            own["segment"] == "north"
        ):  # The largest: its ratios are 1, with no interval.
            expected = expected[~expected.index.str.match("ratio_.*_(low|high)")]
        assert decisions == shown(*expected)
        assert outcomes == shown(
            own["rows"],
            *own.filter(like="positive_rate"),
            *own.filter(like="money_saved"),
        )

    moved = pd.DataFrame(cost_sensitivity(model, new, y))
    lines = [
        read_numbers(" ".join(row[2:])) for row in page.rows["If a cost is wrong"][1:]
    ]
    assert lines == [
        shown(r.money_saved, r.n_changed, r.n_changed / 2000, r.gain)
        for r in moved.itertuples()
    ]
    blanks = pd.DataFrame(blank_sensitivity(model, new)).set_index("column").loc["late"]
    assert page.numbers("If a value is left blank", "late") == shown(
        blanks.iloc[0], blanks.iloc[0] / 2000, *blanks.iloc[1:]
    )
    assert "refuses a blank in “loan”" in page.text["If a value is left blank"]
    assert f"counts as {X['late'][:2000].max()}" in page.text["The rule"]


def test_the_drivers_and_reasons_are_those_of_explain():
    model, wording = (
        booster(cost_matrix=COSTS).fit(X[OLD], Y[OLD]),
        {"debt": "Debt of {value}"},
    )
    page = Page(model_report(model, X[NEW], Y[NEW], wording=wording))
    sizes = np.abs(contributions(model, X[NEW]).values).mean(axis=0)
    assert page.numbers("What drives it", "debt") == shown(sizes[0] / sizes.sum())
    riskiest = X[NEW].iloc[[model.predict_proba(X[NEW])[:, 0].argmax()]]
    first = reasons(model, riskiest, wording=wording).to_frame().iloc[0]
    (row,) = (
        row for row in page.rows["What drives it"] if row[0] == str(riskiest.index[0])
    )
    assert (row[3], read_numbers(row[4])) == (first["text"], shown(first["share"]))


MATRIX = [[0, 5], [1, 0]]
GRADES = np.digitize(RISK, [-1, 0, 0.5, 1, 1.5, 2, 2.5])
ACTIONS = ActionCosts(
    {"lend": {"default": "loan"}, "check": 30, "refuse": {"repaid": 150}}
)


@pytest.mark.parametrize(
    ("model", "convert", "y", "says"),
    [
        (booster(), pl.from_pandas, GRADES, "costliest of 64"),
        (booster(cost_matrix="balanced"), sparse.csr_array, Y, "needs a dense table"),
        (
            AdaCostClassifier(calibration=None, n_estimators=5),
            np.asarray,
            Y,
            "no true probabilities",
        ),
        (
            MinimumCostClassifier(RandomForestClassifier(5), cost_matrix=MATRIX),
            np.asarray,
            Y,
            "ends in a RandomForest",
        ),
        (
            ThresholdTunedClassifier(LinearSVC(), min_recall=0.8, pos_label="default"),
            pd.DataFrame,
            Y,
            "tuned so that at least 80.0% of the positives",
        ),
        (
            ThresholdTunedClassifier(booster(), cost_matrix=COSTS, cv=2),
            pd.DataFrame,
            Y,
            "need a new fit",
        ),
        (
            DecisionPolicy(
                booster(), cost_matrix=ACTIONS, capacity={"check": 0.05}, cv=2
            ),
            lambda X: X.to_dict("records"),
            Y,
            "5.0% of the rows",
        ),
    ],
)
def test_each_kind_of_model_gets_a_page(model, convert, y, says):
    model.fit(convert(X[OLD]), y[OLD])
    page = Page(model_report(model, convert(X[NEW]), y[NEW], by=REGION[NEW]))
    text = " ".join(page.text.values())
    assert says in text
    assert not re.search(r"\bnan\b", text.partition("Versions")[0])
    assert len(page.text) == 10 + (y is Y)
    assert "money" not in text.lower()


def test_a_model_of_sample_cost_and_a_baseline_for_each_row():
    costs = np.array(MATRIX) * X["loan"].to_numpy()[:, None, None]
    model, today = (
        booster().fit(X[OLD], Y[OLD], sample_cost=costs[OLD]),
        np.where(X["late"] > 2, "default", "repaid"),
    )
    y = np.where(np.arange(500) < 50, None, Y[NEW])
    report = model_report(model, X[NEW], y, baseline=today[NEW], sample_cost=costs[NEW])
    known = slice(3550, None)
    money = cost_report(
        Y[known],
        model.predict(X[known], costs[known]),
        sample_cost=costs[known],
        baseline=today[known],
    )
    saved = f"{money.money_saved:,.0f}"
    assert f"450 rows, the model saves {saved} against the decisions" in report.summary
    assert "No costs were stated" not in report.summary
    assert "50 rows have no label yet" in " ".join(report.warnings)


@pytest.mark.slow
def test_a_log_is_paced_and_its_backtest_is_shown():
    log = make_payments(70, n_cards=200, n_terminals=200, random_state=0)
    X, y = log.data.drop(columns="payment"), log.target
    costs, limits = (
        ActionCosts({"approve": {1: "amount"}, "review": 1}),
        {"desk": Limit(4, {"review": 1}, per="1D")},
    )
    policy = DecisionPolicy(
        booster(), cost_matrix=costs, time="at", limits=limits, cv=2
    )
    model = make_pipeline(History("at", ["card"], ["amount"], label_delay="7D"), policy)
    with warnings.catch_warnings():  # So short a log draws some.
        warnings.simplefilter("ignore", AdaCostWarning)
        result = backtest(
            model, X, y, time="at", period="14D", start="2025-02-12", label_delay="7D"
        )
        model.fit(X[:15_000], y[:15_000])
        money = cost_report(
            y[15_000:],
            Pacer(policy).decide(model[0].transform(X[15_000:])),
            costs,
            X=X[15_000:],
            limits=limits,
            time="at",
        )
    page = Page(model_report(model, X[15_000:], y[15_000:], backtest=result))
    use = money.limits["desk"]
    assert page.numbers("The rule", "desk review: 1") == shown(
        4, use["used"] / use["periods"], use["peak"], policy.limit_prices_["desk"]
    )
    assert f"saves {money.money_saved:,.0f} " in page.text["top"]
    first = result.to_frame().iloc[0][
        ["rows", "expected_positives", "positives", "money_saved", "used_desk"]
    ]
    assert page.numbers("The backtest", "2025-02-12") == shown(*first)
    assert all(text in page.text["What to be wary of"] for text in result.warnings)
    assert "is missing in" not in page.text["What to be wary of"]
    blanks = page.text["If a value is left blank"]
    assert "without pacing" in blanks
    assert "card" in blanks
    assert "card_" not in blanks
    with pytest.raises(ValueError, match="report on a backtest"):
        model_report(model, X[9000:9500], y[9000:9500])


def test_users_text_stays_text_and_the_page_needs_nothing_else(tmp_path):
    nasty = "<script>{{ 7 * 7 }} $a_b$ 東京 & </td>"
    table, y = X.rename(columns={"debt": nasty}), np.where(Y == "default", nasty, "ok")
    model = booster().fit(table[OLD], y[OLD])
    report = model_report(model, table[NEW], y[NEW], by=y[NEW], title=nasty)
    page = Page(report)
    assert all(
        nasty in page.text[name]
        for name in ("top", "The rule", "By segment", "What drives it")
    )
    assert not page.tags & {"script", "link"}
    assert all(source.startswith(("data:", "#")) for source in page.sources)
    drawing = b64decode(next(s for s in page.sources if s[0] == "d").partition(",")[2])
    assert nasty in "".join(ElementTree.fromstring(drawing).itertext())
    assert report.to_html(tmp_path / "page.html") == (tmp_path / "page.html").read_text(
        "utf-8"
    )
    assert "<script>" not in report._repr_html_()


def test_any_librarys_warnings_go_on_the_page():
    model = linear().fit(X[OLD], Y[OLD])
    report = model_report(model, X[NEW].to_numpy(), Y[NEW])
    assert any("does not have valid feature names" in text for text in report.warnings)
    assert "valid feature names" in Page(report).text["What to be wary of"]


def test_bad_input_is_refused():
    model = linear().fit(X + 1, Y)
    with pytest.raises(ValueError, match="Wrap it in MinimumCostClassifier"):
        model_report(LogisticRegression().fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="at most 100 different values"):
        model_report(model, X, Y, by="loan")
    with pytest.raises(
        ValueError, match="baseline must be one action, or one for each"
    ):
        model_report(model, X, Y, baseline=Y[:9])
    with pytest.raises(TypeError, match="backtest must be"):
        model_report(model, X, Y, backtest={})


def test_results_show_as_tables_in_a_notebook():
    y, day = np.where(Y == "default", "<b>", "ok"), np.arange(4000) // 1000
    model = linear().fit(table := X.assign(day=day), y)
    results = [
        cost_report(y, decided := model.predict(table), by=y),
        compare_savings(y, {"<b>": decided}, MATRIX),
        monitor(model, table, y, by="day"),
        backtest(
            {"<b>": model}, table, y, time="day", period=1, start=2, label_delay=0
        ),
    ]
    for result in results:
        root = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
        assert root.find("table/thead") is not None
        assert " ".join(root.itertext()).split() == repr(result).split()


def test_a_kinder_blank_is_noted():
    model = booster(cost_matrix=MATRIX, missing_as={"debt": -3}).fit(X[OLD], Y[OLD])
    notes = " ".join(model_report(model, X[NEW], Y[NEW]).warnings)
    assert "Leaving \u201cdebt\u201d blank turns" in notes


def test_many_alarms_about_columns_are_one_folded_note():
    table = pd.DataFrame(np.c_[X, X]).add_prefix("x")
    model = booster().fit(table[OLD], Y[OLD])
    broken = table[NEW].mask(np.random.default_rng(0).random((500, 6)) < 0.5)
    (note,) = (n for n in model_report(model, broken, Y[NEW]).warnings if "'x0'" in n)
    assert note.startswith("6 shares of blank or unseen values have changed.")


def test_a_tuners_goal_is_shown_beside_what_it_reached():
    model = ThresholdTunedClassifier(LinearSVC(), min_recall=0.8, pos_label="default")
    flagged = model.fit(X[OLD], Y[OLD]).predict(X[NEW]) == "default"
    report = model_report(model, X[NEW], Y[NEW])
    assert "No costs were stated" in report.summary
    text = Page(report).text["The rule"]
    assert f"it is {flagged[Y[NEW] == 'default'].mean():.1%}" in text


DAYS = X.assign(day=np.arange(4000) // 100)


@pytest.fixture(scope="module")
def policy():
    return DecisionPolicy(
        booster(missing_as={"debt": -3}),
        cost_matrix=ACTIONS,
        time="day",
        limits={"desk": Limit(5, {"check": 1}, per=1)},
        cv=2,
    ).fit(DAYS[OLD], Y[OLD])


def test_rows_that_wait_for_a_label_count_toward_limits(policy):
    whole, half = (
        Page(model_report(policy, DAYS[NEW], y)).numbers("The rule", "desk check: 1")
        for y in (Y[NEW], np.where(np.arange(500) % 2, Y[NEW], None))
    )
    assert whole == half


def test_a_kinder_blank_is_counted_among_the_unpaced_decisions(policy):
    decided = policy.predict(table := DAYS[NEW].assign(day=40))
    kindest = pd.Series(decided).mode()[0]
    notes = " ".join(model_report(policy, table, Y[NEW]).warnings)
    assert f" of {np.sum(decided != kindest)} other decisions" in notes


@pytest.mark.parametrize(
    "model",
    [
        booster(),
        ThresholdTunedClassifier(LinearSVC(), cv=2),
        make_pipeline(PCA(), MinimumCostClassifier(LogisticRegression(), cv=2)),
    ],
)
def test_training_rows_are_refused(model):
    model.fit(X[OLD], Y[OLD])
    for rows in (np.arange(3500), np.arange(900, 800, -1), np.arange(3400, 4000)):
        with pytest.raises(ValueError, match=r"not fitted on.*cv=5"):
            model_report(model, pl.from_pandas(X.iloc[rows]), Y[rows])


SHOPS = X.assign(shop=np.random.default_rng(1).integers(150, size=4000).astype(str))


@pytest.mark.parametrize(
    ("encoded", "rest", "seen"),
    [
        (["shop"], "passthrough", [slice(600), slice(100, 200), slice(500, 1200)]),
        (["shop", "late"], "drop", [slice(599, None, -1)]),
        ([], "passthrough", [slice(600)]),
    ],
)
def test_training_rows_are_refused_behind_a_target_encoder(encoded, rest, seen):
    table = SHOPS if encoded else X
    step = make_column_transformer((TargetEncoder(), encoded), remainder=rest)
    model = make_pipeline(step, linear().set_params(estimator__max_iter=1000))
    model = pickle.loads(pickle.dumps(model.fit(table[:600], Y[:600])))
    for rows in seen:
        with pytest.raises(ValueError, match="not fitted on"):
            model_report(model, table[rows], Y[rows])
    notes = " ".join(model_report(model, table[-600:], Y[-600:]).warnings)
    assert ("cannot tell whether" in notes) == (encoded != ["shop"])


@pytest.mark.parametrize("effect", [0, 1.5])
def test_a_part_of_the_training_rows_is_refused_where_all_columns_are_encoded(effect):
    random = np.random.default_rng(0)
    ids = random.integers(400, size=(2000, 2))
    y = effect * random.normal(size=400)[ids[:, 0]] + random.logistic(size=2000) > 1.5
    np.random.seed(0)  # noqa: NPY002  The encoder shuffles its folds.
    model = make_pipeline(TargetEncoder(), linear()).fit(ids[:1000], y[:1000])
    for rows in (slice(500), slice(1100)):
        with pytest.raises(ValueError, match="TargetEncoder holds these labels"):
            model_report(model, ids[rows], y[rows])
    assert model_report(model, ids[1000:], y[1000:]).summary


def test_a_table_that_was_rounded_or_repeated_since_the_fit_is_refused():
    random = np.random.default_rng(0)
    table = random.normal(size=(1200, 6))
    y = table[:, 0] + random.logistic(size=1200) > 1
    forest = RandomForestClassifier(10, random_state=0)
    model = MinimumCostClassifier(forest, cv=2).fit(table[:600], y[:600])
    for rows, digits in ((np.arange(600), 2), (np.arange(1200) % 600, 9)):
        with pytest.raises(ValueError, match="not fitted on"):
            model_report(model, table[rows].round(digits), y[rows])
    assert model_report(model, table[600:], y[600:]).summary


def test_new_rows_are_not_refused_because_the_model_is_cautious_or_weak():
    random = np.random.default_rng(0)
    table = random.normal(size=(1200, 2))
    y, model = table[:, 0] > 0, linear(calibration=None).set_params(estimator__C=0.001)
    report = model_report(model.fit(table[:600], y[:600]), table[600:], y[600:])
    assert "as many rows here as in training" in " ".join(report.warnings)
    ids = random.integers(15, size=(1200, 3))
    y = np.sin(ids).sum(axis=1) > 0
    model = make_pipeline(TargetEncoder(), model).fit(ids[:800], y[:800])
    assert model_report(model, ids[800:], y[800:]).summary


def test_labels_that_arrived_early_are_not_judged_alone():
    model = booster(cost_matrix=COSTS, time="day").fit(DAYS[:2000], Y[:2000])
    y = np.where((DAYS["day"] >= 35) & (Y == "repaid"), None, Y)
    found = model_report(model, DAYS[2000:], y[2000:]).summary
    mature = model_report(model, DAYS[2000:3500], Y[2000:3500]).summary
    assert found.partition(".")[0] == mature.partition(".")[0]


def test_training_rows_are_refused_behind_a_history():
    log = SHOPS.assign(at=np.arange(4000))[:900]
    model = make_pipeline(History("at", ["shop"], label_delay=5), booster())
    with warnings.catch_warnings():  # So short a log draws some.
        warnings.simplefilter("ignore", AdaCostWarning)
        model.fit(log[:600], Y[:600])
    with pytest.raises(ValueError, match="report on a backtest"):
        model_report(model, log[500:], Y[500:900])


def test_a_table_of_history_features_has_only_the_users_columns_blanked():
    log = SHOPS.assign(at=np.arange(4000), shop_type=X["late"] % 2)[:1500]
    table = History("at", ["shop"], ["loan"], label_delay=5).fit_transform(
        log, Y[:1500]
    )
    model = booster(time="at").fit(table[:1000], Y[:1000])
    page = Page(model_report(model, table[1000:], Y[1000:1500]))
    blanked = re.findall(
        r"\b(?:shop|overall)_[a-z]+", page.text["If a value is left blank"]
    )
    assert blanked == ["shop_type"]
    assert "features stand in for \u201cshop\u201d" in page.text["The rule"]


def test_folds_of_a_fitted_model_do_not_learn_from_its_segments():
    model, table = linear().fit(X[:300], Y[:300]), X[:300].assign(sex=Y[:300])
    found = model_report(model, table, Y[:300], cv=2, by="sex")
    assert found.summary == model_report(model, X[:300], Y[:300], cv=2).summary


def test_a_fitted_model_need_not_know_the_column_of_groups():
    model, patient = linear().fit(X[OLD], Y[OLD]), np.arange(500) // 5
    named = model_report(model, X[NEW].assign(id=patient), Y[NEW], groups="id")
    assert named.summary == model_report(model, X[NEW], Y[NEW], groups=patient).summary


def test_the_training_rows_of_a_frozen_model_are_refused_and_a_few_are_noted():
    model = MinimumCostClassifier(FrozenEstimator(booster().fit(X[:1000], Y[:1000])))
    model.fit(X[1000:2000], Y[1000:2000])
    for options in ({}, {"cv": 2}):
        with pytest.raises(ValueError, match="not fitted on"):
            model_report(model, X[:1000], Y[:1000], **options)
    notes = model_report(model, X[1960:], Y[1960:]).warnings
    assert any("About 2% of these rows" in n for n in notes)


def test_with_cv_every_row_is_judged_out_of_fold_in_the_readers_words():
    table, y, group = X[:600], (Y[:600] == "repaid").astype(int), np.arange(600) // 3
    model, cv = make_pipeline(StandardScaler(), linear()), GroupKFold(3)
    words = {"unit": "bed days", "class_names": ["ill", "well"], "pos_label": 0}
    report = model_report(model, table, y, cv=cv, groups=group, baseline=1, **words)
    assert not hasattr(model[-1], "classes_")

    proba = np.empty(600)
    for train, test in cv.split(table, y, group):
        fitted = clone(model).fit(
            table.iloc[train], y[train], minimumcostclassifier__groups=group[train]
        )
        proba[test] = fitted.predict_proba(table.iloc[test])[:, 0]
    decided, page = (proba < 1 / 6).astype(int), Page(report)
    found = compare_savings(
        y, {0: decided}, MATRIX, baseline=1, groups=group, random_state=0
    )
    saved = [found.money_saved[0], *found.money_saved_interval[0]]
    assert read_numbers(page.text["top"].partition("Saving")[2])[:3] == shown(*saved)
    assert "bed days against treating every row as \u201cwell\u201d" in report.summary
    assert page.numbers("What it decided", "ill")[0] == np.sum(y + decided == 0)
    section = "Ranking and net benefit"
    assert page.numbers(section)[0] == pytest.approx(
        roc_auc_score(y == 0, proba), abs=6e-4
    )
    assert (
        f"the model has {net_benefit(y == 0, proba, 1 / 6):.3g}" in page.text[section]
    )
    assert page.rows["What drives it"][1][0] == "debt"
    assert not re.search("(?i)money|\u201c[01]\u201d", " ".join(page.text.values()))


def test_cv_takes_sample_costs_missing_labels_and_forward_splits():
    costs = np.array(MATRIX) * X["loan"].to_numpy()[:900, None, None]
    model = make_pipeline(StandardScaler(), linear(cost_matrix=None))
    y, cv = (
        np.where(np.arange(900) % 3, Y[:900], None),
        [*TimeSeriesSplit(2).split(X[:900])],
    )
    report = model_report(model, X[:900], y, cv=cv, sample_cost=costs, by=REGION[:900])
    assert report.summary.startswith("On these 400 rows, the model saves")
    assert "500 rows have no label, or are in no fold." in report.warnings


@pytest.mark.parametrize(
    ("model", "options", "says"),
    [
        (linear(), {}, "or pass cv=5"),
        (LogisticRegression(), {"cv": 2}, "Wrap it in MinimumCostClassifier"),
        (make_pipeline(History(0, [1]), linear()), {"cv": 2}, "time order"),
        (linear(), {"cv": RepeatedKFold(n_splits=2)}, "at most once"),
        (linear(), {"cv": 2, "class_names": {"bad": "x"}}, "class_names names the"),
        (linear(), {"cv": 2, "class_names": ["x", "x"]}, "different names"),
        (linear(), {"cv": 2, "class_names": "ab"}, "different names"),
        (linear(), {"start": 3}, "no use for start"),
    ],
)
def test_what_cannot_be_judged_is_refused(model, options, says):
    with pytest.raises(ValueError, match=says):
        model_report(model, X[:200], Y[:200], **options)


def test_the_warnings_of_a_fit_are_shown_and_long_lists_are_folded():
    table = pd.DataFrame(RNG.normal(size=(400, 9))).add_prefix("noise ")
    model = MinimumCostClassifier(LogisticRegression(max_iter=1), cost_matrix=MATRIX)
    model.set_params(cv=KFold(2, shuffle=True, random_state=0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(table[:200], pd.Series(Y[:200], np.arange(200)[::-1]))
    report = model_report(model, table[200:], Y[200:400])
    notes = Page(report).text["What to be wary of"]
    assert "In the fit: X and y have the same index in a different order" in notes
    assert "In the fit: LogisticRegression reached max_iter" in notes
    assert (
        "<summary>The model refuses a blank in 9 columns.</summary>" in report.to_html()
    )


LOG = X.assign(
    at=pd.Timestamp("2025-03-01") + pd.to_timedelta(np.arange(4000) * 15, "min")
)


def test_a_backtest_is_shown_as_it_was_decided_even_after_pickling():
    costs = ActionCosts({"lend": {"default": lambda X: X["loan"]}, "check": 30})
    limits = {"desk": Limit(9, {"check": lambda X: 1 + 0 * X["loan"]}, per="1D")}
    policy = DecisionPolicy(booster(), cost_matrix=costs, time="at", cv=2)
    models = {"free": policy, "limited": clone(policy).set_params(limits=limits)}
    result = backtest(
        models,
        LOG,
        Y,
        time="at",
        period="7D",
        start="2025-03-15",
        retrain_every=None,
        label_delay=0,
    )
    result = pickle.loads(saved := pickle.dumps(result))
    assert b"adacost._" not in saved
    page = Page(model_report(result, candidate="limited", unit="$", by=REGION))
    found, top = result.comparison, page.text["top"]
    money = [found.money_saved["limited"], *found.money_saved_interval["limited"]]
    assert read_numbers(top.partition("Saving")[2])[:3] == shown(*money)
    assert page.numbers("Period by period", "limited")[:3] == shown(*money)
    assert "from 2025-03-15 to 2025-04-11 15:45:00" in top
    assert "9 per day" in page.text["The rule"]
    wary = page.text["What to be wary of"]
    assert set(re.findall(r"period from (\S+)\.", wary)) <= {
        row[0] for row in page.rows["Period by period"]
    }

    today = np.where(X["late"] > 2, "check", "lend")
    rows, decided = result.rows["free"], result.predictions["free"]
    saving = cost_report(Y[rows], decided, costs, X=X.iloc[rows], baseline=today[rows])
    page = Page(model_report(result, baseline=today))
    assert f"saves {saving.money_saved:,.0f} against the decisions" in page.text["top"]
    assert page.numbers("Period by period", "free")[:1] == shown(saving.money_saved)
    with pytest.raises(ValueError, match="no use for X or y"):
        model_report(result, X, Y)
    with pytest.raises(ValueError, match="does not keep X"):
        model_report(result, by="late")
    with pytest.raises(ValueError, match="candidate must be one of"):
        model_report(result, candidate="best")


def test_a_service_is_shown_as_it_served_without_its_hidden_outcomes(tmp_path):
    pytest.importorskip("sqlalchemy")
    from adacost.serving import Service

    log = LOG.assign(id=np.arange(4000))
    costs = ActionCosts({"lend": {"default": "loan"}, "refuse": {"repaid": 150}})
    policy = DecisionPolicy(
        booster(exclude_features=["id"]), cost_matrix=costs, time="at", cv=2
    )
    options = {"event_id": "id", "label_delay": "3D", "unreported": {"lend": "repaid"}}
    url, live, y = f"sqlite:///{tmp_path / 'log.db'}", log[2000:], Y[2000:]
    with Service.create(url, policy, log[:2000], Y[:2000], **options) as service:
        is_lent = np.array([each.action for each in service.decide(live)]) == "lend"
        is_lost = is_lent & (y == "default")
        service.add_labels(live["id"][is_lost], y[is_lost])
        report = model_report(service, baseline="refuse", by="late")
        assert (
            "from 2025-04-01 to"
            in Page(model_report(service, start="2025-04-01")).text["top"]
        )
        with pytest.raises(ValueError, match="labels have mostly arrived"):
            model_report(service, start="2025-04-09")
    is_young = live["at"] > live["at"].max() - pd.Timedelta("3D")
    is_early = live["at"] < live["at"][is_lent & is_young & ~is_lost].min()
    assert (is_lost & ~is_early).any()
    lost, n_known = live["loan"][is_lost & is_early].sum(), np.sum(is_lent & is_early)
    saved = 150 * np.sum(is_lent & is_early & ~is_lost) - lost
    assert f"{n_known:,} rows, the service saves {saved:,.0f} " in report.summary
    assert f"hid the outcome of {np.sum(~is_lent):,} more rows" in report.summary
    realised = Page(report).numbers("Expected against realised", "Total cost")[1]
    assert [realised] == shown(lost)
