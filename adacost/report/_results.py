"""The sections on what the decisions came to: overall, by segment and over time."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from adacost._utils.formatting import format_period, format_share, format_total
from adacost._utils.typing import Floats
from adacost.metrics import MonitorReport
from adacost.metrics._comparison import compare_rules
from adacost.metrics._monitor.checks import usual_actions, watch_columns
from adacost.metrics._monitor.monitor import read_monitored_periods, watch
from adacost.metrics._segments import segment_figures, wilson_interval
from adacost.model_selection import BacktestResult
from adacost.plot import BacktestDisplay
from adacost.plot._drawing import literal
from adacost.report._blocks import (
    MOST_LINES,
    Blocks,
    Cell,
    Table,
    by_columns,
    draw,
    quoted,
    with_interval,
)
from adacost.report._case import Case
from adacost.report._rule import by_class_and_action

_BAND_EDGES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9]
_FEWEST_ROWS_IN_BAND = 20
_ACTIONS_PER_TABLE, _MOST_PERIODS = 3, 30
_RATIO = "{:.2f}".format
_PERIOD_HEADINGS = {
    "rows": "Rows",
    "expected_positives": "Expected positives",
    "positives": "Positives",
    "money_saved": "Money saved",
}


class Answer(NamedTuple):
    """The top of the page."""

    sentence: str
    verdict: str
    figures: dict[str, Cell]


def answer(case: Case) -> Answer:
    """Say how much money is saved, and how sure that is."""
    name, money = "the model", case.money
    found = compare_rules(case.decisions, {name: case.decisions.taken}, case.account)
    saved, (low, high) = found.money_saved[name], found.money_saved_interval[name]
    verb = "saves" if saved >= 0 else "loses"
    sentence = (
        f"On these {len(case.X):,} rows, the model {verb} "
        f"{format_total(abs(saved))} against {case.baseline_name}."
    )
    verdict = "That is too little evidence to say that it beats the baseline."
    if found.caveat:
        case.notes.append(found.caveat)
        verdict = "A few rows carry most of the cost, so that interval is not reliable."
    elif low > 0:
        verdict = "So the saving is more than the luck of these rows."
    elif high < 0:
        verdict = "So the model does worse than the baseline, by more than luck."
    if math.isfinite(high - low):
        verdict = (
            f"With 95% confidence, the saving on as many such rows is between "
            f"{format_total(low)} and {format_total(high)}. {verdict}"
        )
    figures = {"Money saved": with_interval(format_total, saved, low, high)}
    if not math.isnan(share := found.savings[name]):
        cell = with_interval(format_share, share, *found.interval[name])
        figures["Share of the cost saved"] = cell
    figures["Cost with the model"] = Cell(format_total(money.total_cost))
    figures["Cost of the baseline"] = Cell(format_total(money.baseline_cost))
    return Answer(sentence, verdict, figures)


def decisions_section(case: Case) -> Blocks:
    """Show the rows and the money by true class and decision."""
    counts, costs = case.money.counts, case.money.costs

    def cell(true: int, action: int) -> Cell:
        count, cost = counts[true, action], format_total(costs[true, action])
        share = format_share(count / (counts[true].sum() or math.nan))
        return Cell(f"{count:,.0f}", f"{share} of the class, costing {cost}")

    caption = "Rows by their true class and the decision"
    table = by_class_and_action(case.record.rule, cell, np.abs(costs), caption)
    if table.n_labels == 1:
        totals = [
            Cell(f"{n:,.0f}", f"{format_share(n / counts.sum())} of the rows")
            for n in counts.sum(axis=0)
        ]
        table.rows.append(["All", *totals])
    yield table


def monitored(case: Case) -> MonitorReport:
    """Run the monitor's checks on the report's decisions."""
    record, decisions, account = case.record, case.decisions, case.account
    periods = read_monitored_periods(record, case.X, case.received, None, None)
    baseline = account.baseline.label
    if baseline is None:
        baseline = record.actions[account.baseline_taken]
    usual, columns = usual_actions(record, None), watch_columns(record, case.received)
    by_period = decisions.account(baseline, periods[1])
    return watch(record, decisions, by_period, periods, usual, columns)


def alarm_notes(watched: MonitorReport) -> list[str]:
    """Give each of the monitor's findings once, with the periods that have it."""
    alike, fuller, notes = defaultdict(list), [], []
    for alarm in watched.alarms:
        if alarm.kind == "missing" and alarm.observed < alarm.expected:
            fuller.append(alarm.subject)
        else:
            alike[alarm.kind, alarm.subject].append(alarm)
    for first, *others in alike.values():
        note = first.message
        if first.period is not None:
            note += f" That is in the period from {format_period(first.period)}."
        if others:
            note += f" {len(others):,} later period(s) show the same."
        notes.append(note)
    if fuller:
        columns = ", ".join(map(quoted, dict.fromkeys(fuller)))
        notes.append(
            f"Fewer values are missing than in training in {columns}. "
            f"That is usual for features from a log's history, which starts empty. "
            f"Otherwise, check whether blanks are now filled in before the model."
        )
    return notes


def expectations_section(case: Case, watched: MonitorReport) -> Blocks:
    """Compare the model's own expectations with what happened."""
    decisions, total = case.decisions, watched.total
    if decisions.proba is None:
        yield "Left out: this model's vote is not a true probability."
        return
    yield (
        "Before any label is known, the probabilities say what to expect. If they are "
        "sound, the two columns are close."
    )
    pairs = {"Total cost": (total["expected_cost"], total["realised_cost"])}
    for label in case.record.classes.tolist()[:MOST_LINES]:
        counts = total[f"expected_count_{label}"], total[f"count_{label}"]
        pairs[f"Rows of class {quoted(label)}"] = counts
    rows = [[name, *map(format_total, pair)] for name, pair in pairs.items()]
    yield Table(["", "Expected", "Realised"], rows)

    risks = decisions.proba[:, case.positive]
    bands = np.digitize(risks, _BAND_EDGES)
    is_shown = np.bincount(bands) >= _FEWEST_ROWS_IN_BAND
    sums = None, risks, decisions.true == case.positive
    points = [np.bincount(bands, each)[is_shown] for each in sums]
    yield draw(
        lambda ax: _paint_calibration(ax, case.pos_label, *points),
        f"Rows are grouped by their probability of {quoted(case.pos_label)}. A sound "
        f"model's points lie on the diagonal. The bars are 95% intervals.",
    )


def _paint_calibration(
    ax: Any, label: Any, sizes: Floats, expected: Floats, counts: Floats
) -> None:
    _, lows, highs = wilson_interval(counts, sizes, ndtri(0.975))
    ax.plot([0, 1], [0, 1], color="#999999", linestyle=":")
    ax.vlines(expected / sizes, lows, highs, linewidth=1)
    ax.plot(expected / sizes, counts / sizes, "o", markersize=4, clip_on=False)
    # The root spreads out the small probabilities, where a rare class has most rows.
    ticks = [0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1]
    for scale, axis in ((ax.set_xscale, ax.xaxis), (ax.set_yscale, ax.yaxis)):
        scale("function", functions=(lambda v: np.sqrt(np.abs(v)), np.square))
        axis.set_ticks(ticks, [f"{tick:.0%}" for tick in ticks])
    ax.set(xlim=(0, 1), xlabel=f"Expected share of {literal(quoted(label))}")
    ax.set(ylim=(0, 1), ylabel="Realised share")


def segments_section(case: Case) -> Blocks:
    """Compare the segments' decisions and money."""
    if case.segments is None:
        return
    found = segment_figures(case.decisions, case.account, case.segments[1])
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
            columns[f"Share of {quoted(each)}"] = cells(f"share_{each}")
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
        "Money saved": cells("money_saved", format_total),
    }
    yield by_columns(columns, "Outcomes")


def backtest_section(result: BacktestResult) -> Blocks:
    """Show what each candidate would have saved, period by period."""
    yield (
        f"A replay of {len(result.periods):,} periods. Each was decided by a model "
        f"that knew only the labels which had arrived before it began."
    )
    if found := result.comparison:
        rows = [
            [
                name,
                with_interval(format_total, saved, *found.money_saved_interval[name]),
                with_interval(format_share, found.savings[name], *found.interval[name]),
            ]
            for name, saved in found.money_saved.items()
        ]
        header = ["Candidate", "Money saved", "Share of the cost saved"]
        yield Table(header, rows, f"Against {found.baseline}")
    yield draw(BacktestDisplay(result).plot, "The saving, added up over the periods.")
    name, figures = next(iter(result.figures.items()))
    uses = {key: f"Use of {key[5:]}" for key in figures if key.startswith("used_")}
    columns = {"From": map(format_period, result.periods[-_MOST_PERIODS:])} | {
        heading: map(format_total, figures[key][-_MOST_PERIODS:])
        for key, heading in (_PERIOD_HEADINGS | uses).items()
        if key in figures
    }
    which = "The last periods" if len(result.periods) > _MOST_PERIODS else "Each period"
    yield by_columns(columns, which + f" of {quoted(name)}" * (len(result.figures) > 1))
