"""The sections on what the decisions came to: overall, by segment and over time."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from adacost._utils.formatting import format_period, format_share, format_total
from adacost._utils.typing import Label
from adacost.metrics import MonitorReport
from adacost.metrics._comparison import compare_rules
from adacost.metrics._monitor.monitor import row_savings, watch
from adacost.metrics._segments import segment_figures
from adacost.model_selection import BacktestResult
from adacost.model_selection._result import price_periods
from adacost.plot import BacktestDisplay
from adacost.plot._drawing import literal
from adacost.report._blocks import (
    Blocks,
    Cell,
    Folded,
    by_columns,
    draw,
    quoted,
    with_interval,
)
from adacost.report._case import Case
from adacost.report._model import by_class_and_action

_ACTIONS_PER_TABLE, _MOST_PERIODS, _MOST_COLUMN_NOTES = 3, 30, 3
_RATIO = "{:.2f}".format


def answer(case: Case) -> tuple[list[str], dict[str, Cell]]:
    """Say how much is saved and how sure that is, in paragraphs and in figures."""
    name, money, own = "the model", case.money, case.decisions
    group, units = case.resampled
    found = compare_rules(own, {name: own.taken}, case.account, group, units)
    saved, (low, high) = money.money_saved, found.money_saved_interval[name]
    sentence = (
        f"On these {money.counts.sum():,.0f} rows, {case.subject} "
        f"{'saves' if saved >= 0 else 'loses'} {case.spelled(abs(saved))} against "
        f"{case.baseline_name}."
    )
    if own.rule.cost_spec is None and own.costs.ndim == 2:
        sentence += " No costs were stated, so every mistake counts as 1."
    verdict = "That is too little evidence to say that it beats the baseline."
    if found.caveat:
        case.notes.append(found.caveat)
        verdict = f"A few {units} carry most of the cost, so that is not reliable."
    elif low > 0:
        verdict = "So the saving is more than the luck of these rows."
    elif high < 0:
        verdict = "So the model does worse than the baseline, by more than luck."
    if math.isfinite(high - low):
        verdict = (
            f"With 95% confidence, the saving on as many such rows is between "
            f"{case.amount(low)} and {case.spelled(high)}. {verdict}"
        )
    figures = {"Saving": with_interval(case.amount, saved, low, high)}
    if not math.isnan(share := found.savings[name]):
        cell = with_interval(format_share, share, *found.interval[name])
        figures["Share of the cost saved"] = cell
    figures["Cost with the model"] = Cell(case.amount(money.total_cost))
    figures["Cost of the baseline"] = Cell(case.amount(money.baseline_cost))
    return [*filter(None, [sentence, verdict, _left_out(case)])], figures


def scope(case: Case) -> str:
    """Say how the rows were decided, from when they are, and the unit of the costs."""
    text = case.method
    if times := case.decisions.times:
        first, last = map(times.clock.show, (times.values.min(), times.values.max()))
        text += f" The rows are from {first} to {last}."
    if case.amount(0) == "0":
        text += f" Costs are in {case.unit or 'the unit in which they were stated'}."
    return text


def _left_out(case: Case) -> str:
    """Say which rows have no label, and what the hidden ones are thought to save."""
    own, text = case.decisions, ""
    hidden = np.flatnonzero([] if own.hidden is None else own.hidden)
    if len(hidden):
        text = (
            f"The decision hid the outcome of {len(hidden):,} more rows, and the "
            f"figures leave them out. "
        )
    if len(hidden) and own.proba is not None:
        saving = case.spelled(row_savings(own, case.account)[hidden].sum())
        text += f"The model expected those to save {saving}, which nobody saw. "
    if n_waiting := np.count_nonzero(own.true < 0) - len(hidden):
        case.notes.append(
            f"{n_waiting:,} rows have no label yet, or are among the newest, where "
            f"most have none. They count only toward limits. If one class is reported "
            f"sooner, the saving can lean toward that class."
        )
        text += f"{n_waiting:,} rows that wait for their label are left out."
    return text.strip()


def decisions_section(case: Case) -> Blocks:
    """Show the rows and the money by true class and decision."""
    counts, costs = case.money.counts, case.money.costs

    def cell(true: int, action: int) -> Cell:
        count, cost = counts[true, action], case.amount(costs[true, action])
        share = format_share(count / (counts[true].sum() or math.nan))
        return Cell(f"{count:,.0f}", f"{share} of the class, costing {cost}")

    caption = "Rows by their true class and the decision"
    table = by_class_and_action(case.decisions.rule, cell, np.abs(costs), caption)
    if table.n_labels == 1:
        own = case.decisions
        totals = np.bincount(own.taken, own.weights, counts.shape[1])
        if (own.true < 0).any():
            unknown = totals - counts.sum(axis=0)
            table.rows.append(["Not known", *map("{:,.0f}".format, unknown.clip(0))])
        shares = [f"{format_share(n / totals.sum())} of the rows" for n in totals]
        table.rows.append(["All", *map(Cell, map("{:,.0f}".format, totals), shares)])
    yield table


def monitored(case: Case) -> MonitorReport:
    """Run the monitor's checks on the report's decisions."""
    periods = case.periods or (np.array(["all"]), np.zeros_like(case.positions))
    received = None if case.features is None else case.record.received(case.features)
    return watch(case.record, case.decisions, periods, received, case.baseline)


def alarm_notes(watched: MonitorReport) -> Iterator[str | Folded]:
    """Give each of the monitor's findings once, with the periods that have it."""
    alike, of_columns = defaultdict(list), []
    for alarm in watched.alarms:
        where = ""
        if alarm.period is not None and len(watched.periods) > 1:
            where = f" That is in the period from {format_period(alarm.period)}."
        # The section on expectations has a stricter test of the totals over all rows.
        if where or alarm.kind not in ("cost", "class"):
            alike[alarm.kind, alarm.subject].append(alarm.message + where)
    for (kind, _), (note, *others) in alike.items():
        if others:
            note += f" {len(others):,} later period(s) show the same."
        if kind in ("missing", "unseen"):
            of_columns.append(note)
        else:
            yield note
    if len(of_columns) <= _MOST_COLUMN_NOTES:
        yield from of_columns
    else:
        summary = f"{len(of_columns):,} shares of blank or unseen values have changed."
        yield Folded(summary, " ".join(of_columns))


def segments_section(case: Case) -> Blocks:
    """Compare the segments' decisions and money."""
    if case.segments is None:
        return
    found = segment_figures(*case.labelled()[1:], case.segments[1])
    names = [format_period(name) for name in case.segments[0]]

    def cells(key: str, show: Any = format_share) -> list[Cell]:
        lines = zip(found[key], found[f"{key}_low"], found[f"{key}_high"], strict=True)
        return [with_interval(show, *line) for line in lines]

    yield (
        f"A ratio compares a segment's share with that of the largest, "
        f"{quoted(names[found['rows'].argmax()])}. Small figures are 95% intervals, "
        f"which a saving lacks where a few rows carry most of it. Segments can differ "
        f"because their risk does; the last table shows that risk among the rows that "
        f"were let through."
    )
    shares = case.money.action_shares
    shown = sorted(shares, key=lambda action: -shares[action])[: 3 * _ACTIONS_PER_TABLE]
    for start in range(0, len(shown), _ACTIONS_PER_TABLE):
        columns: dict[str, Any] = {"Segment": names}
        for each in shown[start : start + _ACTIONS_PER_TABLE]:
            columns[f"Decided {quoted(each)}"] = cells(f"share_{each}")
            columns[f"Ratio of {quoted(each)}"] = cells(f"ratio_{each}", _RATIO)
        yield by_columns(columns, "Decisions")
    if len(shown) < len(shares):
        yield f"The {len(shares) - len(shown):,} rarest decisions are left out."
    risky = quoted(case.pos_label) if len(case.money.labels) == 2 else "Other classes"
    lenient = quoted(found["let_through"].item(0))
    columns = {
        "Segment": names,
        "Rows": map("{:,}".format, found["rows"]),
        f"{risky} among those decided {lenient}": cells("positive_rate"),
        "Saving": cells("money_saved", case.amount),
    }
    yield by_columns(columns, "Outcomes")


def periods_section(case: Case) -> Blocks:
    """Show a backtest's or a service's saving over time."""
    if case.logs and case.periods:
        fields = price_periods(case.logs, case.baseline, *case.periods)
        priced = BacktestResult(
            rows=None, predictions=None, probabilities=None, warnings=[], **fields
        )
        yield from _period_blocks(case, priced, case.baseline_name, case.candidate)


def backtest_section(case: Case, result: BacktestResult | None) -> Blocks:
    """Show a backtest of other rows, against the page's baseline where possible."""
    if result is None:
        return
    yield (
        f"A separate replay of {len(result.periods):,} periods, whose figures are no "
        f"part of those above. Each was decided by a model that knew only the labels "
        f"which had arrived before it began."
    )
    first, against = next(iter(result.figures)), case.baseline_name
    action = case.record.actions.item(case.account.baseline_taken[0])
    is_shared = action in result.reports[first].actions.tolist()
    if (kept := result.decided) and is_shared and np.isscalar(case.baseline):
        fields = price_periods(kept.by_name, action, result.periods, kept.period)
        result = replace(result, **fields)
    else:
        against = f"its own baseline, {result.reports[first].baseline_name}"
    yield from _period_blocks(case, result, against, first)


def _period_blocks(
    case: Case, result: BacktestResult, against: str, name: Label
) -> Blocks:
    found, n_candidates = result.comparison, len(result.figures)
    if found and (n_candidates > 1 or not case.logs):

        def cells(show: Any, values: dict[Any, float], bounds: Any) -> list[Cell]:
            return [with_interval(show, v, *bounds[n]) for n, v in values.items()]

        columns = {
            "Candidate": found.savings,
            "Saving": cells(case.amount, found.money_saved, found.money_saved_interval),
            "Share of the cost saved": cells(
                format_share, found.savings, found.interval
            ),
        }
        if n_candidates > 1:
            gains = found.money_difference, found.money_difference_interval
            columns["Gain over the first"] = cells(case.amount, *gains)
        yield by_columns(columns, f"Against {against}")

    def paint(ax: Any) -> None:
        lines = BacktestDisplay(result).plot(ax).lines_
        ax.legend(handles=lines.values()).set_visible(n_candidates > 1)
        ax.set_ylabel("Saving so far" + f" ({literal(case.unit)})" * bool(case.unit))

    yield draw(paint, f"The saving against {against}, added up over the periods.")
    figures, positives = result.figures[name], quoted(case.pos_label)
    headings = {
        "rows": "Rows",
        "waiting": "No label" if figures["waiting"].any() else "",
        "expected_positives": f"Expected {positives}",
        "positives": f"Found {positives}",
        "money_saved": "Saving",
    } | {key: f"Use of {key[5:]}" for key in figures if key.startswith("used_")}
    table = {"From": map(format_period, result.periods[-_MOST_PERIODS:])}
    for key in (key for key in headings if headings[key] and key in figures):
        show: Any = case.amount if key == "money_saved" else format_total
        table[headings[key]] = map(show, figures[key][-_MOST_PERIODS:])
    which = "The last periods" if len(result.periods) > _MOST_PERIODS else "Each period"
    yield by_columns(table, which + f" of {quoted(name)}" * (n_candidates > 1))
