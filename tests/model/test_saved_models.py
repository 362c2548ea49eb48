"""Whatever a release could pickle must load, and answer alike, in every later one.

Running this file with the URL of an empty Redis server saves the current format's
fixtures, unless they exist. Do so with the oldest supported dependencies: NumPy 1
cannot read NumPy 2's pickles. A fixture holds no pandas object or figure, as those do
not load across versions.
"""

import gzip
import inspect
import io
import pickle
import re
import subprocess
import sys
from copy import copy, deepcopy
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import redis
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
    datasets,
    metrics,
    plot,
)
from adacost.history import History, RedisStore
from adacost.model_selection import BacktestResult, PeriodSplit, backtest

FOLDER = Path(__file__).parents[1] / "saved"
COSTS = BinaryCosts(fp=2, fn="amount", pos_label="bad")
MATRIX = {("bad", "good"): 1.2, ("good", "bad"): 1}
FEE = (1 + 0.1 * column("amount")).clip(upper=3)
DESK = Limit(9, {"ask": FEE}, per="2D", once_per="merchant")
TREE_OPTIONS = {"max_depth", "max_features", "max_bins", "smoothing", "subsample"}
# Fixtures hold scikit-learn estimators, which warn on any other version of it.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


def make_data():
    random = np.random.RandomState(0)  # Its stream is frozen, unlike default_rng's.
    score, shop = random.normal(size=200), random.choice(["web", "till", "post"], 200)
    is_bad = score + (shop == "web") + random.normal(size=200) > 1
    X = pd.DataFrame(
        {"score": score, "amount": random.exponential(9, 200), "shop": shop}
    )
    X.loc[::9, "score"] = np.nan
    return X, np.where(is_bad, "bad", "good")


X, Y = make_data()
NUMBERS = X[["score", "amount"]].fillna(0)
RISK = NUMBERS["score"].to_numpy()
GRADES = np.digitize(RISK + np.sin(np.arange(200)), [-0.5, 0.5])
ROW_COSTS = np.array([[[0, amount], [2, 0]] for amount in X["amount"]])
RAW = X.assign(
    merchant=[f"m{row % 10}{label}" for row, label in enumerate(Y)],
    when=(np.arange(200) * 6000).astype("datetime64[s]"),
    wait=np.arange(200).astype("timedelta64[s]") % np.timedelta64(7, "s"),
)
NOTES = [
    f"{'arrived broken and late' if risk > 0.5 else 'works as it should'}, order {row}"
    for row, risk in enumerate(RISK + (Y == "bad"))
]
# The arguments of ``fit``, by a name that a fixture can hold.
TASKS = {
    "table": {"X": X, "y": Y},
    "raw": {"X": RAW, "y": Y},
    "text": {"X": X.assign(note=NOTES), "y": Y},
    "log": {"X": RAW.drop(columns="wait"), "y": Y},
    "numbers": {"X": NUMBERS, "y": Y},
    "array": {"X": NUMBERS.to_numpy(), "y": (Y == "bad").astype(int)},
    "grades": {"X": NUMBERS, "y": GRADES},
    "row costs": {"X": NUMBERS, "y": Y, "sample_cost": ROW_COSTS},
}


def small(*estimator, **parameters):
    return AdaCostClassifier(*estimator, n_estimators=5, random_state=0, **parameters)


def textbook(algorithm, **parameters):
    """Return a booster with every setting spelled out, whose fit may never change."""
    return small(
        algorithm=algorithm,
        calibration=None,
        learning_rate=0.5,
        max_depth=2,
        max_features=1.0,
        max_bins=255,
        smoothing=1.0,
        subsample=1.0,
        **parameters,
    )


@cache
def current_format():
    return small().fit(X, Y).format_version_


def make_estimators():
    """Return unfitted estimators, each with the name of its task."""
    tuner, minimum = ThresholdTunedClassifier, MinimumCostClassifier
    frozen = FrozenEstimator(small().fit(X, Y))
    by_function = BinaryCosts(fp=2, fn=itemgetter("amount"), pos_label="bad")
    loss = partial(metrics.savings_score, cost_matrix=[[0, 1], [2, 0]])
    scorer = metrics.make_cost_scorer(COSTS)
    search = GridSearchCV(
        small(cost_matrix=COSTS), {"max_depth": [1, 2]}, scoring=scorer, cv=2
    )
    variants = {
        f"textbook {name}": (textbook(name, cost_matrix=MATRIX), "table")
        for name in ("SAMME", "SAMME.R", "AdaC1", "AdaC2", "AdaC3", "CSB2", "AsymBoost")
    }
    return variants | {
        "textbook Fan": (textbook("Fan", beta={("bad", "good"): 1.25}), "table"),
        "defaults": (AdaCostClassifier(random_state=0), "array"),
        "raw table": (
            small(exclude_features=["amount"], monotonic_cst={"score": -1}, refit=True),
            "raw",
        ),
        "policy": (
            DecisionPolicy(
                small(),
                cost_matrix=ActionCosts({"pass": {"bad": "amount"}, "ask": 2}),
                capacity={"ask": 0.2},
                class_prior={"bad": 0.3, "good": 0.7},
                cv=2,
            ),
            "table",
        ),
        "time and blanks": (
            small(time="when", missing_as={"score": np.inf}, keep_out_of_fold=True),
            "raw",
        ),
        "policy with limits": (
            DecisionPolicy(
                small(),
                cost_matrix=ActionCosts({"pass": {"bad": "amount"}, "ask": FEE}),
                time="when",
                limits={"desk": DESK},
                cv=2,
            ),
            "log",
        ),
        "text": (small(text_features=["note"]), "text"),
        "costs in a column": (small(cost_matrix=COSTS), "table"),
        "costs by function": (small(cost_matrix=by_function), "table"),
        "costs per row": (small(), "row costs"),
        "own beta": (small(beta={("bad", "good"): 1.25}), "table"),
        "three classes": (small(cost_matrix="balanced"), "grades"),
        "textbook three classes": (textbook("SAMME"), "grades"),
        "outside": (small(GaussianNB(), cost_matrix=COSTS), "numbers"),
        "outside votes": (
            small(LinearSVC(dual=False), algorithm="SAMME", calibration=None),
            "grades",
        ),
        "minimum cost": (minimum(cost_matrix=COSTS), "numbers"),
        "minimum cost per row": (minimum(GaussianNB()), "row costs"),
        "minimum cost of scores": (minimum(LinearSVC(dual=False)), "grades"),
        "minimum cost uncalibrated": (
            minimum(small(), cost_matrix=COSTS, calibration=None),
            "table",
        ),
        "minimum cost frozen": (minimum(frozen, cost_matrix=COSTS), "table"),
        "tuner": (tuner(), "array"),
        "tuner of costs": (tuner(small(), scoring=scorer, min_recall=0.5), "table"),
        "tuner of a name": (
            tuner(GaussianNB(), scoring="jaccard", thresholds=[0.2, 0.4]),
            "array",
        ),
        "tuner of a function": (
            tuner(GaussianNB(), scoring=loss, thresholds=[0.3, 0.5], probability=True),
            "array",
        ),
        "tuner frozen": (
            tuner(frozen, pos_label="bad", max_fpr=0.3, confidence=0.9),
            "table",
        ),
        "pipeline": (
            make_pipeline(StandardScaler(), small(cost_matrix=MATRIX)),
            "numbers",
        ),
        "wrapped pipeline": (
            minimum(make_pipeline(StandardScaler(), GaussianNB()), cost_matrix=COSTS),
            "numbers",
        ),
        "search": (search, "table"),
    }


def make_history():
    entities = ["shop", ("shop", "merchant")]
    return History("when", entities, ["amount"], label_delay="1D", event_id="amount")


@cache
def make_objects():
    """Return all that a user can pickle, each with the name of its task."""
    objects = {}
    for name, (estimator, task) in make_estimators().items():
        objects[f"unfitted {name}"] = estimator, task
        objects[name] = clone(estimator).fit(**TASKS[task]), task
    for name in ("costs in a column", "textbook three classes", "outside"):
        model, task = objects[name]
        objects[f"learner of {name}"] = model.estimators_[-1], task
    report = metrics.cost_report(Y, np.where(RISK > 0, "bad", "good"), COSTS, X=X)
    cuts = metrics.threshold_curve(Y, RISK, COSTS, X=X)
    hull = metrics.cost_curve(Y, RISK, pos_label="bad")
    others = {
        "costs": BinaryCosts(fp=2, fn="amount", tp=1, tn=-0.5, pos_label="bad"),
        "cost scorer": metrics.make_cost_scorer(COSTS, metric="neg_cost"),
        "ranking scorer": metrics.make_ranking_scorer(
            "best_f_score", pos_label="bad", beta=2
        ),
        "report": report,
        "threshold curve": cuts,
        "cost curve": hull,
        "cost matrix display": plot.CostMatrixDisplay(report, name="rule"),
        "cost curve display": plot.CostCurveDisplay(hull, positive_share=0.3),
        "threshold display": plot.ThresholdCurveDisplay(cuts, best_threshold=0.1),
    }
    log, policy = TASKS["log"]["X"], objects["policy with limits"][0]
    others["pacer"] = Pacer(policy)
    others["pacer"].decide(log[:180])
    others["history"] = make_history().fit(log[:180], Y[:180])
    sources = {"visits": RAW[["when", "shop", "score", "merchant"]][::2]}
    others["history with a source"] = make_history().fit(
        log[:180], Y[:180], None, sources
    )
    others["splitter"] = PeriodSplit("when", "3D", label_delay="1h")
    others["backtest"] = backtest(
        small(time="when"),
        log,
        Y,
        time="when",
        period="4D",
        label_delay=0,
        progress=False,
    )
    for module in (metrics, datasets):
        public = {name: getattr(module, name) for name in module.__all__}
        others |= {name: f for name, f in public.items() if inspect.isfunction(f)}
    return objects | {name: (other, "table") for name, other in others.items()}


class FixedModel:
    """A stand-in for scorers to score, whose answers no release can change."""

    classes_ = np.array(["bad", "good"])

    def decision_function(self, X):
        return -RISK

    def predict(self, X):
        return np.where(RISK > 0, "bad", "good")


def predictions(model, task, method="predict"):
    costs = {}
    if "sample_cost" in TASKS[task] and method in ("predict", "predict_cost"):
        costs = {"sample_cost": ROW_COSTS}
    return getattr(model, method)(TASKS[task]["X"], **costs)


def answers(saved, task):
    """Return all that an object can be asked, as builtins."""
    found = {}
    if isinstance(saved, dict):
        found = saved
    elif inspect.isfunction(saved):
        found["name"] = saved.__name__
    elif isinstance(saved, BinaryCosts):
        found["loss"] = metrics.cost_loss(Y, FixedModel().predict(X), saved, X=X)
    elif isinstance(saved, metrics.CostScorer | metrics.RankingScorer):
        found["score"] = saved(FixedModel(), X, Y)
    elif isinstance(saved, Pacer):
        found["next"] = deepcopy(saved).decide(TASKS["log"]["X"][180:])
        found["status"] = list(saved.status("1970-01-13")["desk"].values())
    elif isinstance(saved, History):
        found["next"] = saved.transform(TASKS["log"]["X"][179:]).iloc[:, 5:]
    elif isinstance(saved, PeriodSplit):
        found["sizes"] = [list(map(len, split)) for split in saved.split(RAW)]
    elif isinstance(saved, BacktestResult):
        found = saved.figures["model"] | {"predictions": saved.predictions}
    elif isinstance(saved, metrics.CostReport):
        found = {name: getattr(saved, name) for name in public_names(saved)}
        found = {name: value for name, value in found.items() if not callable(value)}
    elif hasattr(saved, "plot"):
        ax = pickle.loads(pickle.dumps(saved)).plot(Figure().subplots()).ax_
        found = {f"line {i}": line.get_xydata() for i, line in enumerate(ax.lines)}
        found["cells"] = [text.get_text() for text in ax.texts]
    elif hasattr(saved, "classes_"):
        found = model_answers(saved, task)
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def model_answers(model, task):
    methods = ("predict", "decision_function", "predict_proba", "predict_cost")
    found = {m: predictions(model, task, m)[:20] for m in methods if hasattr(model, m)}
    if isinstance(model, AdaCostClassifier):
        table = TASKS[task]["X"][:20]
        found["first stage"] = next(model.staged_predict_proba(table))
        found["last learner"] = model.estimators_[-1].predict(table)
    for name in public_names(model):
        value = getattr(model, name)
        is_plain = isinstance(value, np.ndarray | tuple | str | float | int)
        if is_plain and name.endswith("_") and name != "format_version_":
            found[name] = value
    return found | getattr(model, "curve_", {})


def public_names(saved):
    """Return the attributes and methods that one of our own objects offers."""
    if not type(saved).__module__.startswith("adacost"):
        return []
    names = {*dir(saved), "threshold_interval_"}  # Left out of dir until computed.
    return sorted(name for name in names if name[0] != "_" and hasattr(saved, name))


def plain_parameters(estimator):
    plain = str | int | float | None
    return {k: v for k, v in estimator.get_params().items() if isinstance(v, plain)}


def record(saved, task):
    entry = {"task": task, "pickle": pickle.dumps(saved, protocol=4)}
    entry |= {"answers": answers(saved, task), "names": public_names(saved)}
    if isinstance(saved, BaseEstimator) and public_names(saved):
        parameters = plain_parameters(saved).items()
        entry["parameters"] = {k: v for k, v in parameters if "__" not in k}
    return entry


def save_fixture():
    entries = {name: record(*made) for name, made in make_objects().items()}
    with gzip.open(FOLDER / f"format_{current_format()}_objects.pickle.gz", "xb") as f:
        pickle.dump(entries, f, protocol=4)


def save_server_fixture(url):
    """Save what a history and a pacer leave in an empty server, and their answers."""
    store, log, client = (
        RedisStore(url, "saved"),
        TASKS["log"]["X"],
        redis.Redis.from_url(url),
    )
    history = make_history().set_params(store=store).fit(log[:150], Y[:150])
    for row in range(150, 180):
        history.update(log[row : row + 1])
    pacer = Pacer(make_objects()["policy with limits"][0], store)
    pacer.decide(log[:180])
    read = {
        b"string": lambda key: ["SET", key, client.get(key)],
        b"hash": lambda key: ["HSET", key, *chain(*client.hgetall(key).items())],
        b"zset": lambda key: [
            "ZADD",
            key,
            *chain(*(p[::-1] for p in client.zrange(key, 0, -1, withscores=True))),
        ],
    }
    commands = [read[client.type(key)](key) for key in client.keys("saved:*")]
    saved = (
        commands,
        pickle.dumps((history, pacer.policy), 4),
        [
            answers(history, None),
            pacer.status("1970-01-13"),
            pacer.decide(log[180:]).tolist(),
        ],
    )
    with gzip.open(FOLDER / f"format_{current_format()}_server.pickle.gz", "xb") as f:
        pickle.dump(saved, f, protocol=4)


def read_fixture(path):
    with gzip.open(path) as file:
        return pickle.load(file)


FIXTURES = {
    int(path.name.split("_")[1]): read_fixture(path)
    for path in sorted(FOLDER.glob("format_*_objects.pickle.gz"))
}
ENTRIES = [(version, name) for version in FIXTURES for name in FIXTURES[version]]
ESTIMATORS = [(v, name) for v, name in ENTRIES if f"unfitted {name}" in FIXTURES[v]]
# Functions, dicts and scikit-learn's objects have no attributes of ours to keep.
OURS = [
    (version, name) for version, name in ENTRIES if FIXTURES[version][name]["names"]
]


def assert_same_answers(found, expected):
    for question, answer in expected.items():
        if np.asarray(answer).dtype.kind == "f":
            assert_allclose(found[question], answer, atol=1e-12, err_msg=question)
        else:
            assert_array_equal(found[question], answer, err_msg=question)


def test_every_earlier_format_has_a_fixture():
    assert set(FIXTURES) >= {1, *range(1, current_format())}


@pytest.mark.parametrize(("version", "name"), ENTRIES)
def test_a_saved_object_loads_whole_and_saves_again(version, name):
    entry = FIXTURES[version][name]
    loaded = pickle.loads(entry["pickle"])
    for saved in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert repr(saved)
        assert_same_answers(answers(saved, entry["task"]), entry["answers"])
        assert type(saved) is type(make_objects()[name][0])
        assert set(public_names(saved)) >= set(entry["names"])


@pytest.mark.parametrize(("version", "name"), OURS)
def test_a_new_object_offers_all_that_a_released_one_did(version, name):
    released = FIXTURES[version][name]["names"]
    assert set(public_names(make_objects()[name][0])) >= set(released)


# Format 1 had cv=3 by default, also where it is of no use.
@pytest.mark.filterwarnings("ignore:Without calibration no rows are held out")
@pytest.mark.parametrize(("version", "name"), ESTIMATORS)
def test_a_saved_estimator_clones_and_fits_again(version, name):
    entry = FIXTURES[version][name]
    task = entry["task"]
    fitted = pickle.loads(entry["pickle"])
    unfitted = pickle.loads(FIXTURES[version][f"unfitted {name}"]["pickle"])
    parameters = entry.get("parameters", {}).copy()
    if name.startswith("outside"):
        # The tree's options are unused beside an estimator, so loading may reset them.
        parameters = {k: v for k, v in parameters.items() if k not in TREE_OPTIONS}
    for estimator in (fitted, unfitted):
        assert plain_parameters(clone(estimator)).items() >= parameters.items()
    if version < max(FIXTURES) and not name.startswith("textbook"):
        return  # From here on, only the parameters matter, and they were just compared.

    before = predictions(fitted, task)
    after = predictions(fitted.fit(**TASKS[task]), task)
    assert_array_equal(predictions(unfitted.fit(**TASKS[task]), task), after)
    if name.startswith("textbook"):
        assert_same_answers(answers(fitted, task), entry["answers"])
    else:
        # A later release may find a better model. A constant answer scores 0 here.
        assert matthews_corrcoef(before, after) > 0.5


def test_the_models_saved_together_in_format_1_load_whole():
    saved, expected, scores = read_fixture(FOLDER / "format_1.pickle.gz")
    models, scorers = pickle.loads(saved)
    for name, model in models.items():
        task = "table" if "shop" in model.feature_names_in_ else "numbers"
        found = model_answers(model, task)
        found["flagged"] = found["predict"] == model.classes_[0]
        if "last learner" in found:
            learner = model.estimators_[-1]
            found["last learner"] = predictions(learner, task, "predict_proba")[:20]
        assert_same_answers(found, expected[name])
    assert_allclose([scorer(models["default"], X, Y) for scorer in scorers], scores)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*_server.pickle.gz")), ids=lambda path: path.name
)
def test_the_state_that_a_release_left_in_a_server_goes_on(path, own_server):
    commands, saved, (features, status, decisions) = read_fixture(path)
    for command in commands:
        redis.Redis.from_url(own_server.url).execute_command(*command)
    (history, policy), store = pickle.loads(saved), RedisStore(own_server.url, "saved")
    assert_same_answers(answers(history.set_params(store=store), None), features)
    pacer = Pacer(policy, store)
    assert pacer.status("1970-01-13")["desk"] == pytest.approx(status["desk"])
    assert pacer.decide(TASKS["log"]["X"][180:]).tolist() == decisions


def test_a_saved_history_goes_on_taking_events_and_keeps_its_features_in_a_refit():
    log, new = TASKS["log"]["X"], TASKS["log"]["X"][180:]
    history = pickle.loads(FIXTURES[3]["history"]["pickle"])
    expected = history.pinned().fit_transform(log, [*Y[:180], *[None] * 20])[180:]
    found = pd.concat([history.update(new[row : row + 1]) for row in range(20)])
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


def private_modules(saved):
    """Return the private modules of ours that an object's pickle names."""
    return set(re.findall(rb"adacost(?:\.\w+)*\._[\w.]+", pickle.dumps(saved, 4)))


def test_the_guard_finds_a_private_module_at_any_depth():
    names = {b"adacost._tree.binning", b"adacost.metrics._cost"}
    assert private_modules([*names, b"adacost.metrics"]) == names


def test_no_pickle_names_a_private_module():
    for name, (made, _) in make_objects().items():
        is_tree = type(made).__name__ == "HistogramTree"
        allowed = {b"adacost._boosting.forest"} if is_tree else set()
        assert private_modules(made) <= allowed, name


@pytest.mark.parametrize("name", ["cost matrix", "cost curve", "threshold"])
def test_a_drawn_display_pickles(name):
    display = copy(make_objects()[f"{name} display"][0]).plot(Figure().subplots())
    assert not private_modules(display)
    loaded = pickle.loads(pickle.dumps(display))
    pictures = []
    for each in (display, loaded):
        each.figure_.savefig(picture := io.BytesIO(), format="rgba")
        pictures.append(picture.getvalue())
    assert loaded.ax_.figure is loaded.figure_
    assert pictures[0] == pictures[1]


def test_a_saved_model_holds_no_training_rows():
    features = np.random.default_rng(0).normal(size=(50_000, 2))
    saved = pickle.dumps(small(max_depth=3).fit(features, features[:, 0] > 1))
    assert len(saved) < len(features)
    assert not any(value.tobytes() in saved for value in features[:500].ravel())


@pytest.mark.parametrize("name", ["minimum cost", "tuner of costs", "tuner of a name"])
def test_a_saved_wrapper_holds_no_training_rows(name):
    saved = pickle.dumps(make_objects()[name][0])
    assert not any(value.tobytes() in saved for value in X["score"].dropna().to_numpy())


@pytest.mark.slow
def test_pickle_and_memory_mapped_joblib_load_in_a_new_process(tmp_path):
    names = [
        name for name, (_, task) in make_estimators().items() if task != "row costs"
    ]
    made = [make_objects()[name] for name in names]
    jobs = [(model, TASKS[task]["X"]) for model, task in made]
    joblib.dump((jobs, pickle.dumps(jobs)), tmp_path / "models")
    script = """
import joblib, pickle
jobs, saved = joblib.load("models", mmap_mode="r")
list(jobs[0][0].staged_predict(jobs[0][1]))
jobs += pickle.loads(saved)
found = [(m.predict(X), getattr(m, "threshold_interval_", None)) for m, X in jobs]
joblib.dump(found, "results")
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    results = joblib.load(tmp_path / "results")
    for (model, table), (labels, interval) in zip(2 * jobs, results, strict=True):
        assert_array_equal(labels, model.predict(table))
        assert interval == getattr(model, "threshold_interval_", None)


@pytest.mark.parametrize("name", ["defaults", "minimum cost", "tuner"])
def test_a_newer_format_is_refused(name):
    model = copy(make_objects()[name][0])
    model.format_version_ += 1
    with pytest.raises(ValueError, match=rf"format {current_format() + 1}.*Upgrade"):
        pickle.loads(pickle.dumps(model))


if __name__ == "__main__":
    save_fixture()
    save_server_fixture(sys.argv[1])
