"""The sections on the model: its rule, what its decisions rest on, and its fit."""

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
from adacost._features.ids import history_ids
from adacost._input.rows import take_rows
from adacost._input.table import as_table
from adacost._model.record import read_records
from adacost._model.wrapped import is_linear, walk
from adacost._utils.formatting import format_amount, format_share
from adacost._utils.typing import Array, Estimator
from adacost.explain import contributions, reasons
from adacost.explain._contributions import format_value, toward_class
from adacost.explain._reasons import in_words
from adacost.explain._what_if import count_blank_changes, vary_costs
from adacost.history._history import split_history
from adacost.metrics import MonitorReport
from adacost.report._blocks import (
    MOST_LINES,
    Blocks,
    Cell,
    Folded,
    Table,
    by_columns,
    counted,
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
_ROWS_EXPLAINED, _ROWS_WITH_REASONS = 500, 4
# A blank draws a warning if it frees so many of the stopped rows, and this share.
_FEWEST_FREED, _SHARE_FREED = 10, 0.25
# Blanking takes time with the rows times the square of the columns.
_MOST_ROWS_BLANKED, _MOST_CELLS_READ, _MOST_COLUMNS = 10_000, 10_000_000, 300


def rule_section(case: Case, watched: MonitorReport) -> Blocks:
    """State the costs, the limits and the constraints."""
    rule = case.record.rule
    yield _how_it_decides(case)
    yield _cost_table(case)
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
        mean = case.amount(means[true, place], format_amount)
        action = rule.actions.item(place)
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
    for name, priced in rule.constraints.items():
        if np.isnan(priced.price):  # A tuner's limits have sentences of their own.
            continue
        if priced.demand is None:
            place, share = priced.largest_shares.argmin(), priced.limit.amount
            used = format_share(np.average(own.taken == place, weights=own.weights))
            price = case.amount(priced.price, format_amount) if share else "n/a"
            allowed = f"{format_share(share)} of the rows"
            yield [f"Share of {quoted(rule.actions.item(place))}", allowed, used, price]
            continue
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
    if case.model is None:
        return []
    *_, core = read_records(case.model)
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
    unused, ids = np.delete(names, encoder.sources).tolist(), history_ids(names)
    if stood_for := [name for name in unused if name in ids]:
        found.append(listing("The History's features stand in for {}.", stood_for))
    if unused := [name for name in unused if name not in ids]:
        found.append(listing("The probabilities do not use {}.", unused))
    steps = ["History"] * bool(case.derived)
    steps += [type(step).__name__ for step in core.steps]
    if found and (before := ", ".join(steps)):
        found.append(
            f"What is said here of a column holds after {before}, which may derive "
            f"features from it, change its values and fill its blanks."
        )
    return found


def costs_section(case: Case) -> Blocks:
    """Show what halving or doubling each cost would do."""
    rows, decisions, account = case.labelled()
    usages = None
    if case.record.is_least_cost and case.features is not None and not case.logs:
        usages = case.record.usages(case.record.received(case.features.take(rows)))
    found = vary_costs(decisions, account, usages)
    names = [
        f"Deciding {quoted(action)}" + f" on a true {quoted(true)}" * (true is not None)
        for true, action in zip(found["true"], found["action"], strict=True)
    ]
    columns: dict[str, Any] = {
        "The cost of": [name * (line % 2 == 0) for line, name in enumerate(names)],
        "If it is": ["half" if factor < 1 else "twice" for factor in found["factor"]],
        "Saving": map(case.amount, found["money_saved"]),
    }
    ending = ". Changed decisions are left out: they need a new fit or replay."
    if usages is not None:
        changed = [counted(n, len(rows)) for n in found["n_changed"]]
        columns["Decisions that would change"] = changed
        columns["Gain from changing them"] = map(case.amount, found["gain"])
        ending = (
            ", and what correcting the rule would add. A small gain means that the "
            "estimate matters little to the decisions."
        )
    yield (
        f"Costs are estimates. As stated, the saving is "
        f"{case.spelled(case.money.money_saved)}. Each line shows what the same "
        f"decisions would save if one cost were different{ending}"
    )
    yield by_columns(columns, "", 2)


def drivers_section(case: Case, wording: Any) -> Blocks:
    """Rank the columns by their effect, and give the reasons for a few rows."""
    if (X := case.features) is None:
        return
    rows, which_rows = case.sample(_ROWS_EXPLAINED)
    model = split_history(case.model)[1]
    label = case.record.classes.item(case.positive)
    try:
        parts = contributions(model, X.take(rows).native)
    except ValueError:
        *_, core = read_records(model)
        yield (
            f"Left out: exact reasons need the built-in trees or a logistic "
            f"regression, behind steps that keep the columns apart. This model ends "
            f"in a {type(core.model).__name__}."
        )
        return
    sizes = np.abs(toward_class(parts, label)[1]).mean(axis=0)
    shares = sizes / (sizes.sum() or 1)
    yield (
        f"How far each column moves the risk of {quoted(case.pos_label)}, as a share "
        f"of all movement, on {which_rows}. This describes the model, and not causes "
        f"in the world."
    )
    order = [c for c in np.argsort(-sizes, kind="stable")[:MOST_LINES] if sizes[c]]
    bars = [Cell(format_share(shares[c]), bar=shares[c] / shares.max()) for c in order]
    names = [parts.feature_names[c] for c in order]
    yield by_columns({"Column": names, "Share of the effect": bars})

    # Rows from across the riskiest hundredth, and not only the most extreme.
    risks, n = case.risks, _ROWS_WITH_REASONS
    step = max(len(risks) // 100 // (n - 1), 1)
    rows = np.argsort(-risks, kind="stable")[: n * step : step]
    found = reasons(
        model, X := X.take(rows).native, 3, pos_label=label, wording=wording
    )
    names = found.index if hasattr(X, "iloc") else case.positions[rows].tolist()
    lines = []
    for name, row, own in zip(names, rows, found, strict=True):
        first = [name, format_share(risks[row]), case.decisions.actions[row]]
        for reason in own:
            lines.append([*first, in_words(reason)[:200], format_share(reason.share)])
            first = ["", "", ""]
    header = ["Row", "Risk", "Decided", "What raised the risk", "Its share"]
    yield Table(header, lines, "Reasons for some of the riskiest rows", 4)


def blanks_section(case: Case) -> Blocks:
    """Count the decisions that a blank in each column would change."""
    if case.X is None:
        return
    if case.X.is_sparse or (n_columns := case.X.n_columns) > _MOST_COLUMNS:
        yield f"Left out: this needs a dense table of at most {_MOST_COLUMNS} columns."
        return
    most = _MOST_CELLS_READ // (n_columns * (case.features or case.X).n_columns)
    rows, which_rows = case.sample(min(_MOST_ROWS_BLANKED, max(most, 1)))
    X = as_table(case.X.take(rows).native)
    costs = None if case.sample_cost is None else take_rows(case.sample_cost, rows)
    found, before = count_blank_changes(case.model, X, costs, case.derived)
    _warn_of_kinder_blanks(case, found, before)
    yield (
        f"Each column was blanked in turn, on {which_rows}. Where that leads to a "
        f"kinder decision, someone may gain by leaving it out, and a broken feed may "
        f"go unnoticed."
    )
    if case.derived:
        yield "The History's features stay as they are, so a blank id may matter more."
    if case.record.rule.limits:
        yield "These decisions are at the usual prices, without pacing."
    names, changed = np.array(found["column"], object), np.array(found["n_changed"])
    order = np.argsort(-changed, kind="stable")[: np.count_nonzero(changed > 0)]
    if len(top := order[:MOST_LINES]):
        counts = [counted(n, len(rows)) for n in changed[top]]
        columns: dict[str, Any] = {"Column": names[top], "Decisions changed": counts}
        actions = zip(case.record.actions.tolist(), case.money.actions, strict=True)
        for a, name in actions if len(case.record.actions) <= 4 else ():
            columns[f"Now {quoted(name)}"] = [f"{found[f'to_{a}'][c]:,}" for c in top]
        yield by_columns(columns)
    for start, listed in (
        ("Fewer decisions change for", names[order[MOST_LINES:]]),
        ("No decision changes for", names[changed == 0]),
        ("The model refuses a blank in", names[np.isnan(changed)]),
    ):
        if len(listed):
            yield listing(start + " {}.", listed)


def _warn_of_kinder_blanks(case: Case, found: dict[str, Any], before: Array) -> None:
    record = case.record
    if len(record.classes) > 2:
        return
    negative_costs = np.asarray(record.rule.mean_costs)[1 - case.positive]
    kindest = record.actions.item(negative_costs.argmin())
    n_stopped = np.count_nonzero(before != kindest)
    freed = np.nan_to_num(found[f"to_{kindest}"])
    freed[[name == record.time for name in found["column"]]] = 0  # Nobody withholds it.
    if freed.max() >= max(_FEWEST_FREED, _SHARE_FREED * n_stopped):
        case.notes.append(
            f"Leaving {quoted(found['column'][freed.argmax()])} blank turns "
            f"{freed.max():,.0f} of {n_stopped:,} other decisions into "
            f"{quoted(case.money.actions[negative_costs.argmin()])}. If people can "
            f"withhold that value, require it, or state what a blank counts as."
        )


def fit_notes(case: Case) -> Iterator[str]:
    """Yield the warnings that the model and its parts have kept of their fits."""
    for part in _parts(case.model):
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
    record, model = case.record, case.model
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
