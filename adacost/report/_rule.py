"""The sections that state the model: how it decides, and how to reproduce the page."""

import platform
import sys
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from adacost._decision.cells import reads_x
from adacost._decision.costs import depends_on_x, stated_cell
from adacost._decision.formulas import Formula, spell
from adacost._input.times import read_time_column
from adacost._model.record import DecisionRecord, read_records
from adacost._model.wrapped import walk
from adacost._utils.formatting import format_amount, format_share
from adacost._utils.typing import Estimator
from adacost.explain._contributions import format_value
from adacost.report._blocks import Cell, Section, Table, quoted
from adacost.report._case import Case

MOST_ACTIONS_ACROSS, MOST_LINES = 6, 15
_PERIODS = {"1h": "hour", "1D": "day", "1W": "week", "1MS": "month", "1YS": "year"}
_GOALS = {
    "min_precision": "at least {} of the flagged rows are truly positive",
    "min_recall": "at least {} of the positives are flagged",
    "max_fpr": "at most {} of the negatives are flagged",
    "max_alert_rate": "at most {} of all rows are flagged",
}


def rule_section(case: Case) -> Section:
    """State the costs, the limits and the constraints."""
    record = case.record
    blocks: list[Any] = [_how_it_decides(record), _cost_table(record)]
    if record.rule.cost_spec is None and not record.rule.needs_sample_cost:
        blocks.append("No costs were stated, so every mistake counts as 1.")
    blocks += _limit_blocks(case)
    if constraints := _constraints(case):
        blocks.append(Table(["Constraint"], [[text] for text in constraints]))
    return Section("The rule", blocks)


def _how_it_decides(record: DecisionRecord) -> str:
    if record.cut_off:
        return (
            f"A row is flagged as {quoted(record.rule.pos_label)} if its score is "
            f"above {record.cut_off.threshold:.4g}, a cut-off that was tuned on "
            f"held-out rows. The costs below price those decisions."
        )
    if not record.is_least_cost:
        return "A row gets the class that the trees vote for. The costs below price it."
    return (
        "The model gives each row a probability for each class. The row then gets the "
        "decision that is expected to cost the least, under these costs."
    )


def _describe(cell: Any) -> str:
    if isinstance(cell, Formula):
        return spell(cell, "{}")
    if callable(cell):
        return "a function of the row"
    return cell if isinstance(cell, str) else format_amount(cell)


def _cost_table(record: DecisionRecord) -> Table:
    means, actions = np.asarray(record.rule.mean_costs), record.actions.tolist()

    def cell(true: int, action: int) -> Cell:
        mean = format_amount(means[true, action])
        stated = stated_cell(
            record.rule.cost_spec, record.classes, true, actions[action]
        )
        if reads_x(stated):
            return Cell(_describe(stated), f"{mean} on average in training")
        varies = record.rule.needs_sample_cost or depends_on_x(record.rule.cost_spec)
        return Cell(mean, "on average in training" if varies and stated is None else "")

    return by_class_and_action(record, cell, np.abs(means), "What one decision costs")


def by_class_and_action(
    record: DecisionRecord, cell: Any, sizes: Any, caption: str
) -> Table:
    """Lay cells out as a matrix or, if that is too large, list the largest."""
    classes, actions = record.classes.tolist(), record.actions.tolist()
    if len(actions) <= MOST_ACTIONS_ACROSS and len(classes) <= MOST_LINES:
        rows = [
            [label, *(cell(t, a) for a in range(len(actions)))]
            for t, label in enumerate(classes)
        ]
        return Table(
            ["True class", *(f"Decided {quoted(a)}" for a in actions)], rows, caption
        )
    largest = np.argsort(-sizes, axis=None, kind="stable")[:MOST_LINES]
    pairs = zip(*np.unravel_index(largest, sizes.shape), strict=True)
    rows = [[classes[t], actions[a], cell(t, a)] for t, a in pairs]
    caption += f": the {len(rows)} costliest of {sizes.size:,} combinations"
    return Table(["True class", "Decided", ""], rows, caption, 2)


def _limit_blocks(case: Case) -> list[Any]:
    record, rule = case.record, case.record.rule
    rows: list[list[Any]] = []
    if rule.surcharges is not None:
        prices = dict(
            zip(record.actions.tolist(), rule.surcharges.tolist(), strict=True)
        )
        for action, share in record.rule.capacity.items():
            used = format_share(case.money.action_shares[action])
            price = format_amount(prices[action]) if share else "n/a"
            rows.append(
                [
                    f"Share of {quoted(action)}",
                    f"{format_share(share)} of the rows",
                    used,
                    price,
                ]
            )
    for name, priced in record.rule.limits.items():
        limit, use = priced.limit, case.limit_use[name]
        takes = "; ".join(f"{a}: {_describe(cell)}" for a, cell in limit.uses.items())
        once = "" if limit.once_per is None else f", once per {limit.once_per}"
        per = _PERIODS.get(limit.per, limit.per)
        mean = format_amount(use["used"] / use["periods"])
        rows.append(
            [
                Cell(name, takes + once),
                f"{format_amount(limit.amount)} per {per}",
                Cell(f"{mean} on average", f"at most {format_amount(use['peak'])}"),
                format_amount(priced.price),
            ]
        )
    blocks: list[Any] = [
        Table(["Limit", "Allows", "Used here", "One more is worth"], rows, "Limits")
    ] * bool(rows)
    if record.rule.limits:
        blocks.append(
            "These rows were decided in time order, each without sight of later ones, "
            "and no limit per period was exceeded."
        )
    return blocks


def _constraints(case: Case) -> list[str]:
    record, found = case.record, []
    for name, bound in (record.cut_off.limits if record.cut_off else {}).items():
        found.append(
            f"The cut-off was tuned so that {_GOALS[name].format(format_share(bound))}"
            f". On these rows, it is {format_share(_reached(case)[name])}."
        )
    if prior := getattr(record.model, "class_prior", None):
        shares = ", ".join(f"{k}: {format_share(v)}" for k, v in prior.items())
        found.append(
            f"Probabilities are corrected to the true class shares ({shares})."
        )
    *_, core = read_records(case.model)
    if core.booster is None:
        return found
    n_outer, names = len(found), list(getattr(core.model, "feature_names_in_", []))

    def named(key: Any) -> str:
        return quoted(
            key if isinstance(key, str) else names[key] if names else f"x{key}"
        )

    directions = core.model.monotonic_cst
    if directions is not None:
        pairs = (
            directions.items()
            if hasattr(directions, "items")
            else enumerate(directions)
        )
        for key, direction in pairs:
            if direction:
                found.append(
                    f"The probability of {quoted(core.classes[1])} never "
                    f"{'falls' if direction > 0 else 'rises'} as {named(key)} rises."
                )
    for position, value in getattr(core.booster.encoder, "fills", {}).items():
        found.append(f"A blank in {named(position)} counts as {format_value(value)}.")
    used = set(core.booster.encoder.sources.tolist())
    if unused := [p for p in range(core.booster.encoder.n_columns) if p not in used]:
        more = f" and {len(unused) - MOST_LINES:,} more" * (len(unused) > MOST_LINES)
        listed = ", ".join(map(named, unused[:MOST_LINES]))
        found.append(f"The probabilities do not use {listed}{more}.")
    *_, (_, steps) = walk(case.model)
    if steps and len(found) > n_outer:
        before = ", ".join(type(step).__name__ for step in steps)
        found.append(
            f"What is said here of a column holds after {before}, which may change "
            f"its values and fill its blanks."
        )
    return found


def _reached(case: Case) -> dict[str, float]:
    """Return the rates that a tuner's goals bound."""
    positive = case.record.classes.tolist().index(case.pos_label)
    is_positive = case.decisions.true == positive
    is_flagged = case.decisions.taken == positive
    shares = {
        "min_precision": is_positive[is_flagged],
        "min_recall": is_flagged[is_positive],
        "max_fpr": is_flagged[~is_positive],
        "max_alert_rate": is_flagged,
    }
    return {name: own.mean() if len(own) else np.nan for name, own in shares.items()}


def provenance(case: Case, model: Estimator) -> Table:
    """List the sizes of the data, the settings and the versions."""
    record, counts = case.record, case.money.counts.sum(axis=1)
    classes = [
        f"{k}: {n:,.0f}" for k, n in zip(record.classes.tolist(), counts, strict=True)
    ]
    rows: list[list[Any]] = [
        ["Rows judged", Cell(f"{len(case.X):,}", ", ".join(classes[:MOST_LINES]))],
        [
            "Rows in training",
            "not recorded" if record.n_rows is None else f"{record.n_rows:,}",
        ],
    ]
    if n_columns := getattr(model, "n_features_in_", None):
        rows.append(["Columns", f"{n_columns:,}"])
    if record.time is not None:
        times, clock = read_time_column(case.received, record.time)
        rows.insert(
            1,
            ["Their times", f"{clock.show(times.min())} to {clock.show(times.max())}"],
        )
    found = {"Python": platform.python_version()}
    found |= {
        name: version(name) for name in ("scikit-learn", "numpy", "scipy", "numba")
    }
    for each, _ in walk(model):
        library = type(each).__module__.partition(".")[0]
        if library != "sklearn" and (
            own := getattr(sys.modules.get(library), "__version__", None)
        ):
            found[library] = own
    rows.append(["Versions", ", ".join(f"{name} {own}" for name, own in found.items())])
    rows += [
        ["Settings", Cell(type(each).__name__, _settings(each))]
        for each in _parts(model)
    ]
    return Table([], rows, n_labels=2)


def _parts(model: Estimator) -> list[Estimator]:
    """List the estimators inside a model, each transformer before what it feeds."""
    found = {id(e): e for inner, steps in walk(model) for e in (*steps, inner)}
    return [
        each
        for each in found.values()
        if not isinstance(each, Pipeline | FrozenEstimator)
    ]


def _settings(estimator: Estimator) -> str:
    params = (
        estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    )
    return ", ".join(
        f"{name}={value!r:.400}"
        for name, value in params.items()
        if name != "estimator"
    )
