"""The sections on what the decisions rest on: costs, columns and blanks."""

import math
from typing import Any

import numpy as np

from adacost._input.rows import take_rows
from adacost._input.table import as_table
from adacost._model.record import read_records
from adacost._utils.formatting import format_share, format_total
from adacost._utils.typing import Array, Indices
from adacost.explain import blank_sensitivity, contributions, reasons
from adacost.explain._contributions import toward_class
from adacost.explain._reasons import in_words
from adacost.explain._what_if import vary_costs
from adacost.report._blocks import Cell, Section, Table, quoted
from adacost.report._case import Case
from adacost.report._rule import MOST_LINES

_ROWS_EXPLAINED, _ROWS_WITH_REASONS = 500, 4
# A blank draws a warning if it frees so many of the stopped rows, and this share.
_FEWEST_FREED, _SHARE_FREED = 10, 0.25
# Blanking takes time with the rows times the square of the columns.
_MOST_ROWS_BLANKED, _MOST_CELLS_READ, _MOST_COLUMNS = 10_000, 10_000_000, 300


def costs_section(case: Case) -> Section:
    """Show what halving or doubling each cost would do."""
    found = vary_costs(
        case.decisions,
        case.account,
        case.record.usages(case.received),
        case.record.is_least_cost,
    )
    header = [
        "The cost of",
        "If it is",
        "Money saved",
        "Decisions that would change",
        "Gain from changing them",
    ]
    rows = []
    for true, action, factor, saved, n_changed, gain in zip(
        *found.values(), strict=True
    ):
        cost = f"Deciding {quoted(action)}" + (
            "" if true is None else f" on a true {quoted(true)}"
        )
        row: list[Any] = [
            cost if factor < 1 else "",
            "half" if factor < 1 else "twice",
            format_total(saved),
        ]
        if case.record.is_least_cost:
            row += [
                Cell(f"{n_changed:,} ({format_share(n_changed / len(case.X))})"),
                format_total(gain),
            ]
        rows.append(row)
    text = (
        f"Costs are estimates. As stated, the model saves "
        f"{format_total(case.money.money_saved)}. Each line shows what the same "
        f"decisions would save if one cost were different"
    )
    if case.record.is_least_cost:
        text += (
            ", and what correcting the rule would add. A small gain means that the "
            "estimate matters little to the decisions."
        )
    else:
        text += ". Changed decisions are left out: for this model, they need a new fit."
    return Section(
        "If a cost is wrong",
        [
            text,
            Table(header[: 5 if case.record.is_least_cost else 3], rows, n_labels=2),
        ],
    )


def drivers_section(case: Case, wording: Any) -> Section:
    """Rank the columns by their effect, and give the reasons for a few rows."""
    title, rows = "What drives it", case.sample(_ROWS_EXPLAINED)
    try:
        parts = contributions(case.model, case.X.take(rows).native)
    except ValueError:
        *_, core = read_records(case.model)
        text = (
            f"Left out: exact reasons need the built-in trees, behind steps that keep "
            f"the columns apart. This model ends in a {type(core.model).__name__}."
        )
        return Section(title, [text])
    _, values, _ = toward_class(parts, case.pos_label)
    sizes = np.abs(values).mean(axis=0)
    shares = sizes / (sizes.sum() or 1)
    ranked = [
        [
            parts.feature_names[column],
            Cell(format_share(shares[column]), bar=shares[column] / shares.max()),
        ]
        for column in np.argsort(-sizes, kind="stable")[:MOST_LINES]
        if sizes[column]
    ]
    text = (
        f"How far each column moves the risk of {quoted(case.pos_label)}, as a share "
        f"of all movement, on {_of_all(rows, case)}. This describes the model, and "
        f"not causes in the world."
    )
    return Section(
        title,
        [
            text,
            Table(["Column", "Share of the effect"], ranked),
            _reasons_table(case, wording),
        ],
    )


def _reasons_table(case: Case, wording: Any) -> Table:
    """Explain rows from across the riskiest hundredth, not only the most extreme."""
    risks, is_probability = case.risks()
    show = format_share if is_probability else "{:.3g}".format
    ranks = np.linspace(
        0, max(len(risks) // 100, _ROWS_WITH_REASONS - 1), _ROWS_WITH_REASONS
    )
    rows = np.argsort(-risks, kind="stable")[
        np.unique(ranks.astype(int).clip(max=len(risks) - 1))
    ]
    found = reasons(
        case.model,
        case.X.take(rows).native,
        3,
        pos_label=case.pos_label,
        wording=wording,
    )
    names = (
        found.index if hasattr(case.X.native, "iloc") else case.positions[rows].tolist()
    )
    lines = []
    for name, row, own in zip(names, rows, found, strict=True):
        first = [name, show(risks[row]), case.decisions.actions[row]]
        for reason in own:
            lines.append([*first, in_words(reason)[:200], format_share(reason.share)])
            first = ["", "", ""]
    header = [
        "Row",
        "Risk" if is_probability else "Score",
        "Decided",
        "What raised the risk",
        "Its share",
    ]
    return Table(header, lines, "Reasons for some of the riskiest rows", 4)


def blanks_section(case: Case) -> Section:
    """Count the decisions that a blank in each column would change."""
    title, X = "If a value is left blank", case.X
    n_columns = X.n_columns
    if X.is_sparse or n_columns > _MOST_COLUMNS:
        return Section(
            title,
            [f"Left out: this needs a dense table of at most {_MOST_COLUMNS} columns."],
        )
    rows = case.sample(min(_MOST_ROWS_BLANKED, _MOST_CELLS_READ // n_columns**2))
    sample_cost = (
        None if case.sample_cost is None else take_rows(case.sample_cost, rows)
    )
    X = as_table(X.take(rows).native)
    found = blank_sensitivity(case.model, X, sample_cost=sample_cost)
    actions = case.record.actions.tolist() if len(case.record.actions) <= 4 else []
    changed = dict(enumerate(found["n_changed"]))
    order = sorted((c for c, n in changed.items() if n > 0), key=lambda c: -changed[c])
    lines = [
        [
            found["column"][c],
            f"{changed[c]:,} ({format_share(changed[c] / len(rows))})",
            *(f"{found[f'to_{a}'][c]:,}" for a in actions),
        ]
        for c in order[:MOST_LINES]
    ]
    _warn_of_kinder_blanks(case, found, case.record.predict(case.model, X, sample_cost))
    blocks: list[Any] = [
        f"Each column was blanked in turn, on {_of_all(rows, case)}. Where that leads "
        f"to a kinder decision, someone may gain by leaving it out, and a broken feed "
        f"may go unnoticed."
    ]
    if case.record.rule.limits:
        blocks.append("These decisions are at the usual prices, without pacing.")
    if lines:
        blocks.append(
            Table(
                ["Column", "Decisions changed", *(f"Now {quoted(a)}" for a in actions)],
                lines,
            )
        )
    if rest := [
        f"{quoted(found['column'][c])} {changed[c]:,}" for c in order[MOST_LINES:]
    ]:
        blocks.append(f"Fewer decisions change for the others: {', '.join(rest)}.")
    unmoved = [found["column"][c] for c, n in changed.items() if n == 0]
    refused = [found["column"][c] for c, n in changed.items() if math.isnan(n)]
    for start, names in (
        ("No decision changes for", unmoved),
        ("The model refuses a blank in", refused),
    ):
        if names:
            blocks.append(f"{start} {', '.join(map(quoted, names))}.")
    return Section(title, blocks)


def _warn_of_kinder_blanks(case: Case, found: dict[str, Any], before: Array) -> None:
    record = case.record
    if len(record.classes) > 2:
        return
    negative = 1 - record.classes.tolist().index(case.pos_label)
    kindest = record.actions.item(np.asarray(record.rule.mean_costs)[negative].argmin())
    n_stopped = np.count_nonzero(before != kindest)
    freed = np.nan_to_num(found[f"to_{kindest}"])
    freed[[name == record.time for name in found["column"]]] = 0  # Nobody withholds it.
    if freed.max() >= max(_FEWEST_FREED, _SHARE_FREED * n_stopped):
        case.notes.append(
            f"Leaving {quoted(found['column'][freed.argmax()])} blank turns "
            f"{freed.max():,.0f} of {n_stopped:,} other decisions into "
            f"{quoted(kindest)}. If people can withhold that value, require it, or "
            f"state what a blank counts as."
        )


def _of_all(rows: Indices, case: Case) -> str:
    return (
        "all rows"
        if len(rows) == len(case.X)
        else f"{len(rows):,} rows drawn at random"
    )
