"""The sections that state the model: how it decides, and how to reproduce the page."""

import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from adacost._decision.cells import cell_as_text, reads_x
from adacost._decision.costs import depends_on_x, stated_cell
from adacost._decision.rule import Rule
from adacost._model.record import read_records
from adacost._model.wrapped import is_linear, walk
from adacost._utils.formatting import format_amount, format_share
from adacost._utils.typing import Estimator
from adacost.explain._contributions import format_value
from adacost.metrics import MonitorReport
from adacost.report._blocks import (
    MOST_LINES,
    Blocks,
    Cell,
    Folded,
    Table,
    by_columns,
    listing,
    quoted,
)
from adacost.report._case import Case

_MOST_ACTIONS_ACROSS = 6
_PERIODS = {"1h": "hour", "1D": "day", "1W": "week", "1MS": "month", "1YS": "year"}
_LIBRARIES = ("scikit-learn", "numpy", "scipy", "numba")
_GOALS = {
    "min_precision": "at least {} of the flagged rows are truly positive",
    "min_recall": "at least {} of the positives are flagged",
    "max_fpr": "at most {} of the negatives are flagged",
    "max_alert_rate": "at most {} of all rows are flagged",
}


def rule_section(case: Case, watched: MonitorReport) -> Blocks:
    """State the costs, the limits and the constraints."""
    rule = case.record.rule
    yield _how_it_decides(case)
    yield _cost_table(case)
    if rule.cost_spec is None and not rule.needs_sample_cost:
        yield "No costs were stated, so every mistake counts as 1."
    if rows := list(_limit_rows(case)):
        header = ["Limit", "Allows", "Used here", "One more is worth"]
        yield Table(header, rows, "Limits")
    if rule.limits and case.decisions.hidden is None:
        yield (
            "These rows were decided in time order, each without sight of later ones, "
            "and no limit per period was exceeded."
        )
    if texts := [*_constraints(case, watched), *_column_constraints(case)]:
        yield Table(["Constraint"], [[text] for text in texts])


def _how_it_decides(case: Case) -> str:
    if (record := case.record).model is None:
        return "These costs price the decisions. Any limits are those of the last fit."
    if record.cut_off:
        flagged = case.money.labels[record.classes == record.rule.pos_label][0]
        return (
            f"A row is flagged as {quoted(flagged)} if its score is "
            f"above {record.cut_off.threshold:.4g}, a cut-off that was tuned on "
            f"held-out rows. The costs below price those decisions."
        )
    if not record.is_least_cost:
        return "A row gets the class that the trees vote for. The costs below price it."
    return (
        "The model gives each row a probability for each class. The row then gets the "
        "decision that is expected to cost the least, under these costs."
    )


def _cost_table(case: Case) -> Table:
    rule, means = case.record.rule, np.asarray(case.record.rule.mean_costs)
    varies = rule.needs_sample_cost or depends_on_x(rule.cost_spec)
    on_average = "on average" + " in training" * (case.record.model is not None)

    def cell(true: int, place: int) -> Cell:
        mean, action = (
            case.amount(means[true, place], format_amount),
            rule.actions.item(place),
        )
        if reads_x(stated := stated_cell(rule.cost_spec, rule.classes, true, action)):
            return Cell(cell_as_text(stated), f"{mean} {on_average}")
        return Cell(mean, on_average if varies and stated is None else "")

    caption = "What one decision costs"
    return by_class_and_action(case.decisions.rule, cell, np.abs(means), caption)


def by_class_and_action(rule: Rule, cell: Any, sizes: Any, caption: str) -> Table:
    """Lay cells out as a matrix or, if that is too large, list the largest."""
    classes, actions = rule.classes.tolist(), rule.actions.tolist()
    if len(actions) <= _MOST_ACTIONS_ACROSS and len(classes) <= MOST_LINES:
        columns: dict[str, Any] = {"True class": classes}
        for a, name in enumerate(actions):
            columns[f"Decided {quoted(name)}"] = [cell(t, a) for t in range(len(sizes))]
        return by_columns(columns, caption)
    largest = np.argsort(-sizes, axis=None, kind="stable")[:MOST_LINES]
    pairs = zip(*np.unravel_index(largest, sizes.shape), strict=True)
    rows = [[classes[t], actions[a], cell(t, a)] for t, a in pairs]
    caption += f": the {len(rows)} costliest of {sizes.size:,} combinations"
    return Table(["True class", "Decided", ""], rows, caption, 2)


def _limit_rows(case: Case) -> Iterator[list[Any]]:
    rule, own = case.decisions.rule, case.decisions
    if rule.surcharges is not None:
        for action, share in rule.capacity.items():
            allowed, place = (
                f"{format_share(share)} of the rows",
                rule.actions.tolist().index(action),
            )
            used = format_share(np.average(own.taken == place, weights=own.weights))
            price = (
                case.amount(rule.surcharges[place], format_amount) if share else "n/a"
            )
            yield [f"Share of {quoted(action)}", allowed, used, price]
    for name, priced in rule.limits.items():
        limit, use = priced.limit, own.limits[name].summary()
        takes = "; ".join(
            f"{a}: {cell_as_text(cell)}" for a, cell in limit.uses.items()
        )
        once = "" if limit.once_per is None else f", once per {limit.once_per}"
        mean = format_amount(use["used"] / use["periods"])
        yield [
            Cell(name, takes + once),
            f"{format_amount(limit.amount)} per {_PERIODS.get(limit.per, limit.per)}",
            Cell(f"{mean} on average", f"at most {format_amount(use['peak'])}"),
            case.amount(priced.price, format_amount),
        ]


def _constraints(case: Case, watched: MonitorReport) -> Iterator[str]:
    record = case.record
    for name, bound in (record.cut_off.limits if record.cut_off else {}).items():
        goal = _GOALS[name].format(format_share(bound))
        reached = format_share(watched.total[name.partition("_")[2]])
        yield f"The cut-off was tuned so that {goal}. On these rows, it is {reached}."
    if prior := getattr(record.model, "class_prior", None):
        names = dict(zip(record.classes.tolist(), case.money.labels, strict=True))
        shares = ", ".join(f"{names[k]}: {format_share(v)}" for k, v in prior.items())
        yield f"Probabilities are corrected to the true class shares ({shares})."


def _column_constraints(case: Case) -> list[str | Folded]:
    if case.source.model is None:
        return []
    *_, core = read_records(case.source.model)
    if core.booster is None:
        return []
    encoder, directions = core.booster.encoder, core.model.monotonic_cst
    unnamed = [f"x{position}" for position in range(encoder.n_columns)]
    names = getattr(core.model, "feature_names_in_", unnamed)
    if not hasattr(directions, "items"):
        directions = {} if directions is None else dict(enumerate(directions))
    found: list[str | Folded] = [
        f"The probability of {quoted(case.money.labels[1])} never "
        f"{'falls' if direction > 0 else 'rises'} as "
        f"{quoted(key if isinstance(key, str) else names[key])} rises."
        for key, direction in directions.items()
        if direction
    ]
    for position, value in getattr(encoder, "fills", {}).items():
        name = quoted(names[position])
        found.append(f"A blank in {name} counts as {format_value(value)}.")
    if unused := np.delete(names, encoder.sources).tolist():
        found.append(listing("The probabilities do not use {}.", unused))
    steps = ["History"] * bool(case.source.derived)
    steps += [type(step).__name__ for step in core.steps]
    if found and (before := ", ".join(steps)):
        found.append(
            f"What is said here of a column holds after {before}, which may derive "
            f"features from it, change its values and fill its blanks."
        )
    return found


def fit_notes(case: Case) -> Iterator[str]:
    """Yield the warnings that the model and its parts have kept of their fits."""
    for part in _parts(case.source.model):
        yield from (f"In the fit: {t}" for t in getattr(part, "fit_warnings_", []))
        # Another library's warnings are not kept, but this one shows in the model.
        is_iterated = is_linear(part) and hasattr(part, "n_iter_")
        if is_iterated and np.max(part.n_iter_) >= getattr(part, "max_iter", np.inf):
            yield (
                f"In the fit: {type(part).__name__} reached max_iter before it "
                f"converged. Scale its inputs, or raise max_iter."
            )


def _parts(model: Estimator) -> list[Estimator]:
    """List the estimators inside a model, each transformer before what it feeds."""
    found = {id(e): e for inner, steps in walk(model) for e in (*steps, inner)}
    return [e for e in found.values() if not isinstance(e, Pipeline | FrozenEstimator)]


def provenance(case: Case) -> Table:
    """List the sizes of the data, the settings and the versions."""
    record, model = case.record, case.source.model
    counts = zip(case.money.labels, case.money.counts.sum(axis=1), strict=True)
    classes = ", ".join([f"{label}: {n:,.0f}" for label, n in counts][:MOST_LINES])
    rows: list[Any] = [
        ["Rows judged", Cell(f"{case.money.counts.sum():,.0f}", classes)]
    ]
    n_columns = getattr(model, "n_features_in_", None)
    sizes = {"Rows in training": record.n_rows, "Columns": n_columns}
    rows += [[name, f"{size:,}"] for name, size in sizes.items() if size]
    parts = _parts(model)
    found = {"Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
    for library in ["adacost", *(type(e).__module__.split(".")[0] for e in parts)]:
        own = getattr(sys.modules.get(library), "__version__", None)
        found |= {library: own} if own and library != "sklearn" else {}
    rows.append(["Versions", ", ".join(f"{name} {own}" for name, own in found.items())])
    for each in parts:
        params = each.get_params(deep=False) if hasattr(each, "get_params") else {}
        shown = (f"{k}={v!r:.400}" for k, v in params.items() if k != "estimator")
        rows.append(["Settings", Folded(type(each).__name__, ", ".join(shown))])
    return Table([], rows, n_labels=2)
