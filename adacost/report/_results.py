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
from adacost.metrics._monitor.monitor import read_monitored_periods, watch
from adacost.metrics._monitor.rows import usual_actions, watch_columns
from adacost.metrics._segments import segment_figures, wilson_interval
from adacost.model_selection import BacktestResult
from adacost.plot import BacktestDisplay
from adacost.plot._drawing import literal
from adacost.report._blocks import Cell, Section, Table, draw, quoted, with_interval
from adacost.report._case import Case
from adacost.report._rule import MOST_LINES, by_class_and_action

_BAND_EDGES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9]
_SCORE_QUANTILES = [0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]
_FEWEST_ROWS_IN_BAND = 20
_MOST_ACTIONS_BY_SEGMENT, _MOST_PERIODS = 3, 30


class Answer(NamedTuple):
    """The top of the page."""

    sentence: str
    verdict: str
    figures: list[tuple[str, Cell]]


def answer(case: Case) -> Answer:
    """Say how much money is saved, and how sure that is."""
    found = compare_rules(
        case.decisions, {"the model": case.decisions.taken}, case.account
    )
    (saved,), ((low, high),) = (
        found.money_saved.values(),
        found.money_saved_interval.values(),
    )
    verb = "saves" if saved >= 0 else "loses"
    sentence = (
        f"On these {len(case.X):,} rows, the model {verb} "
        f"{format_total(abs(saved))} against {case.baseline_name}."
    )
    verdict = "That is too little evidence to say that it beats the baseline."
    if found.caveat:
        case.notes.append(found.caveat)
        verdict = (
            "A few rows carry most of the money, so that interval is not reliable."
        )
    elif low > 0:
        verdict = "So the saving is more than the luck of these rows."
    elif high < 0:
        verdict = "So the model does worse than the baseline, by more than luck."
    if math.isfinite(high - low):
        verdict = (
            f"With 95% confidence, the saving on as many such rows is between "
            f"{format_total(low)} and {format_total(high)}. {verdict}"
        )
    figures = [("Money saved", with_interval(format_total, saved, low, high))]
    if not math.isnan(share := found.savings["the model"]):
        figures.append(
            (
                "Share of the cost saved",
                with_interval(format_share, share, *found.interval["the model"]),
            )
        )
    figures.append(("Cost with the model", Cell(format_total(case.money.total_cost))))
    figures.append(
        ("Cost of the baseline", Cell(format_total(case.money.baseline_cost)))
    )
    return Answer(sentence, verdict, figures)


def decisions_section(case: Case) -> Section:
    """Show the rows and the money by true class and decision."""
    money = case.money

    def cell(true: int, action: int) -> Cell:
        count, of_class = money.counts[true, action], money.counts[true].sum()
        share = format_share(count / of_class if of_class else math.nan)
        return Cell(
            f"{count:,.0f}",
            f"{share} of the class, costing {format_total(money.costs[true, action])}",
        )

    table = by_class_and_action(
        case.record,
        cell,
        np.abs(money.costs),
        "Rows by their true class and the decision",
    )
    if table.n_labels == 1:
        totals = zip(
            money.counts.sum(axis=0), money.action_shares.values(), strict=True
        )
        table.rows.append(
            [
                "All",
                *(
                    Cell(f"{n:,.0f}", f"{format_share(s)} of the rows")
                    for n, s in totals
                ),
            ]
        )
    return Section("What it decided", [table])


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
        when = (
            ""
            if first.period is None
            else f" That is in the period from {format_period(first.period)}."
        )
        more = f" {len(others):,} later period(s) show the same." * bool(others)
        notes.append(first.message + when + more)
    if fuller:
        columns = ", ".join(map(quoted, dict.fromkeys(fuller)))
        notes.append(
            f"Fewer values are missing than in training in {columns}. "
            f"That is usual for features from a log's history, which starts empty. "
            f"Otherwise, check whether blanks are now filled in before the model."
        )
    return notes


def expectations_section(case: Case, watched: MonitorReport) -> Section:
    """Compare the model's own expectations with what happened."""
    title, total = "Expected against realised", watched.total
    if "expected_cost" not in total:
        return Section(
            title, ["Left out: this model's vote is not a true probability."]
        )
    rows = [
        [
            "Total cost",
            format_total(total["expected_cost"]),
            format_total(total["realised_cost"]),
        ]
    ]
    for label in case.record.classes.tolist()[:MOST_LINES]:
        counts = total[f"expected_count_{label}"], total[f"count_{label}"]
        rows.append([f"Rows of class {quoted(label)}", *map(format_total, counts)])
    blocks: list[Any] = [
        "Before any label is known, the probabilities say what to expect. If they are "
        "sound, the two columns are close.",
        Table(["", "Expected", "Realised"], rows),
    ]
    risks, is_probability = case.risks()
    bands = np.digitize(
        risks, _BAND_EDGES if is_probability else np.quantile(risks, _SCORE_QUANTILES)
    )
    positive, decisions = (
        case.record.classes.tolist().index(case.pos_label),
        case.decisions,
    )
    sums = None, np.asarray(decisions.proba)[:, positive], decisions.true == positive
    is_shown = np.bincount(bands) >= _FEWEST_ROWS_IN_BAND
    points = [np.bincount(bands, each)[is_shown] for each in sums]
    description = (
        f"Rows are grouped by their probability of {quoted(case.pos_label)}. A sound "
        f"model's points lie on the diagonal. The bars are 95% intervals."
    )
    return Section(
        title,
        [
            *blocks,
            draw(
                lambda ax: _paint_calibration(ax, case.pos_label, *points), description
            ),
        ],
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
    ax.set(
        xlim=(0, 1),
        ylim=(0, 1),
        xlabel=f"Expected share of {literal(quoted(label))}",
        ylabel="Realised share",
    )


def segments_section(case: Case) -> Section:
    """Compare the segments' decisions and money."""
    assert case.segments is not None
    segments, places = case.segments
    found = segment_figures(case.decisions, case.account, places)
    names, lenient = (
        [format_period(name) for name in segments],
        found["let_through"].item(0),
    )

    def cells(key: str, show: Any) -> list[Cell]:
        lines = zip(found[key], found[f"{key}_low"], found[f"{key}_high"], strict=True)
        return [with_interval(show, *line) for line in lines]

    def table(columns: dict[str, list[Any]], caption: str) -> Table:
        return Table(
            ["Segment", *columns],
            [list(line) for line in zip(names, *columns.values(), strict=True)],
            caption,
        )

    positive = (
        quoted(case.pos_label) if len(case.record.classes) == 2 else "Other classes"
    )
    outcomes: dict[str, list[Any]] = {
        "Rows": [f"{n:,}" for n in found["rows"]],
        f"{positive} among those decided {quoted(lenient)}": cells(
            "positive_rate", format_share
        ),
        "Money saved": cells("money_saved", format_total),
    }
    largest, shares = names[found["rows"].argmax()], case.money.action_shares
    blocks: list[Any] = [
        f"A ratio compares a segment's share with that of the largest, "
        f"{quoted(largest)}. Small figures are 95% intervals, which money lacks "
        f"where a few rows carry most of it. Segments can differ "
        f"because their risk does; the last table shows that risk among the rows that "
        f"were let through."
    ]
    shown = sorted(shares, key=lambda action: -shares[action])[
        : 3 * _MOST_ACTIONS_BY_SEGMENT
    ]
    for start in range(0, len(shown), _MOST_ACTIONS_BY_SEGMENT):
        columns = {}
        for action in shown[start : start + _MOST_ACTIONS_BY_SEGMENT]:
            columns[f"Share of {quoted(action)}"] = cells(
                f"share_{action}", format_share
            )
            columns[f"Ratio of {quoted(action)}"] = cells(
                f"ratio_{action}", "{:.2f}".format
            )
        blocks.append(table(columns, "Decisions"))
    if len(shown) < len(shares):
        blocks.append(
            f"The {len(shares) - len(shown):,} rarest decisions are left out."
        )
    return Section("By segment", [*blocks, table(outcomes, "Outcomes")])


def backtest_section(result: BacktestResult) -> Section:
    """Show what each candidate would have saved, period by period."""
    blocks: list[Any] = [
        f"A replay of {len(result.periods):,} periods. Each was decided by a model "
        f"that knew only the labels which had arrived before it began."
    ]
    if found := result.comparison:
        rows = [
            [
                name,
                with_interval(format_total, saved, *found.money_saved_interval[name]),
                with_interval(format_share, found.savings[name], *found.interval[name]),
            ]
            for name, saved in found.money_saved.items()
        ]
        blocks.append(
            Table(
                ["Candidate", "Money saved", "Share of the cost saved"],
                rows,
                f"Against {found.baseline}",
            )
        )
    blocks.append(
        draw(
            BacktestDisplay(result).plot, "The money saved, added up over the periods."
        )
    )
    name, figures = next(iter(result.figures.items()))
    headings = {
        "rows": "Rows",
        "expected_positives": "Expected positives",
        "positives": "Positives",
        "money_saved": "Money saved",
    }
    headings |= {key: f"Use of {key[5:]}" for key in figures if key.startswith("used_")}
    keys = [key for key in headings if key in figures]
    lines = [
        [format_period(period), *(format_total(figures[key][place]) for key in keys)]
        for place, period in enumerate(result.periods)
    ]
    caption = "The last periods" if len(lines) > _MOST_PERIODS else "Each period"
    caption += f" of {quoted(name)}" * (len(result.figures) > 1)
    blocks.append(
        Table(["From", *map(headings.get, keys)], lines[-_MOST_PERIODS:], caption)
    )
    return Section("The backtest", blocks)
