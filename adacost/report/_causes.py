"""The sections on what the decisions rest on: costs, columns and blanks."""

from typing import Any

import numpy as np

from adacost._input.rows import take_rows
from adacost._input.table import as_table
from adacost._model.record import read_records
from adacost._utils.formatting import format_share
from adacost._utils.typing import Array
from adacost.explain import contributions, reasons
from adacost.explain._contributions import toward_class
from adacost.explain._reasons import in_words
from adacost.explain._what_if import count_blank_changes, vary_costs
from adacost.history._history import split_history
from adacost.report._blocks import (
    MOST_LINES,
    Blocks,
    Cell,
    Table,
    by_columns,
    counted,
    listing,
    quoted,
)
from adacost.report._case import Case

_ROWS_EXPLAINED, _ROWS_WITH_REASONS = 500, 4
# A blank draws a warning if it frees so many of the stopped rows, and this share.
_FEWEST_FREED, _SHARE_FREED = 10, 0.25
# Blanking takes time with the rows times the square of the columns.
_MOST_ROWS_BLANKED, _MOST_CELLS_READ, _MOST_COLUMNS = 10_000, 10_000_000, 300


def costs_section(case: Case) -> Blocks:
    """Show what halving or doubling each cost would do."""
    source, (rows, decisions, account) = case.source, case.labelled()
    can_redecide, usages = case.record.is_least_cost and not source.is_log, {}
    if can_redecide and source.features is not None:
        usages = case.record.usages(case.record.received(source.features.take(rows)))
    found = vary_costs(decisions, account, usages, can_redecide)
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
    if can_redecide:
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
    if (X := case.source.features) is None:
        return
    rows, which_rows = case.sample(_ROWS_EXPLAINED)
    model = split_history(case.source.model)[1]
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
    names = found.index if hasattr(X, "iloc") else case.source.positions[rows].tolist()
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
    source, costs = case.source, case.source.sample_cost
    if source.X is None:
        return
    if source.X.is_sparse or (n_columns := source.X.n_columns) > _MOST_COLUMNS:
        yield f"Left out: this needs a dense table of at most {_MOST_COLUMNS} columns."
        return
    most = _MOST_CELLS_READ // (n_columns * (source.features or source.X).n_columns)
    rows, which_rows = case.sample(min(_MOST_ROWS_BLANKED, max(most, 1)))
    X = as_table(source.X.take(rows).native)
    costs = None if costs is None else take_rows(costs, rows)
    found, before = count_blank_changes(source.model, X, costs, source.derived)
    _warn_of_kinder_blanks(case, found, before)
    yield (
        f"Each column was blanked in turn, on {which_rows}. Where that leads to a "
        f"kinder decision, someone may gain by leaving it out, and a broken feed may "
        f"go unnoticed."
    )
    if source.derived:
        yield "The History's features stay as served, so a blank id may matter more."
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
