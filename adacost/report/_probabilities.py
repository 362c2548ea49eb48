"""The sections on the probabilities: their calibration, ranking and net benefit.

Each gap that they show is tested, and one beyond chance becomes a warning.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtri
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from adacost._decision.costs import regrets
from adacost._utils.formatting import format_period, format_share, format_total
from adacost._utils.typing import Array, Floats, Indices
from adacost.metrics import net_benefit
from adacost.metrics._monitor.checks import weighted_share
from adacost.metrics._segments import wilson_interval
from adacost.plot import DecisionCurveDisplay
from adacost.plot._drawing import literal
from adacost.report._blocks import (
    MOST_LINES,
    Blocks,
    Cell,
    Table,
    draw,
    quoted,
    with_interval,
)
from adacost.report._case import Case

_BAND_EDGES = np.array([0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1])
_FEWEST_ROWS_IN_BAND = 20
_Z = ndtri(0.975)
# The chance of a false warning from each kind of test, at most.
_COST_RISK, _COUNT_RISK, _BAND_RISK, _SLOPE_RISK = 0.02, 0.01, 0.02, 0.01
# Enough rows show any model to be off, so a gap must also be this large a share.
_LEAST_GAP = 0.05
_DRAWS, _ROWS_SIMULATED = 2000, 500


def _complete_rows(case: Case) -> tuple[Indices, str]:
    """Return the rows in which no class is labelled more fully, and words for them."""
    own = case.decisions
    is_kept = own.known_weights > 0
    n_labelled, is_waiting = is_kept.sum(), own.true < 0
    if own.hidden is not None:
        is_kept &= ~np.isin(own.taken, own.taken[own.hidden])
        is_waiting &= ~own.hidden
    if own.times and is_waiting.any():  # One class's labels arrive first.
        is_early = is_kept & (own.times.values < own.times.values[is_waiting].min())
        if own.hidden is not None or is_early.sum() > n_labelled / 2:
            is_kept = is_early
    words = (
        f" This is on {is_kept.sum():,} rows: it leaves out any decision that hides "
        f"outcomes, and any recent stretch that still waits for labels."
    )
    return np.flatnonzero(is_kept), words * bool(not is_kept.all())


def expectations_section(case: Case) -> Blocks:
    """Compare the model's own expectations with what happened."""
    kept, which_rows = _complete_rows(case)
    own = case.decisions.take(kept)
    if own.proba is None or not len(own):
        reason = "it gives no true probabilities" if len(own) else "labels are awaited"
        yield f"Left out for this model: {reason}."
        return
    yield (
        f"Before any label is known, the probabilities say what to expect. If they are "
        f"sound, the two columns are close.{which_rows}"
    )
    outcomes = own.row_costs[np.arange(len(own)), :, own.taken] * own.weights[:, None]
    expected, paid = np.sum(own.proba * outcomes), own.paid().sum()
    is_off = abs(paid - expected) > _LEAST_GAP * abs(expected)
    is_off = is_off and _chance_of_total(own.proba, outcomes, paid) < _COST_RISK
    costs = case.spelled(expected), case.spelled(paid)
    rows = [_compared(case, "Total cost", *costs, is_off)]
    labels = own.rule.classes.tolist()
    for code, label in enumerate(labels[:MOST_LINES]):
        risks, hits = own.proba[:, code], own.true == code
        counts = f"{own.weights @ risks:,.1f}", format_total(own.weights @ hits)
        # Of two classes, one's count settles the other's.
        risk = _COUNT_RISK * (1 / len(labels) if labels[2:] else code == case.positive)
        is_off = _chance_of_share(risks, hits, own.weights) < risk
        rows.append(_compared(case, f"Rows of class {quoted(label)}", *counts, is_off))
    yield Table(["", "Expected", "Realised"], rows)

    risks, hits = own.proba[:, case.positive], own.true == case.positive
    if case.logs and case.periods:
        _flag_periods(
            case, case.periods[0], case.periods[1][kept], risks, hits, own.weights
        )
    bands = np.digitize(risks, _BAND_EDGES[1:-1])
    flagged = _flag_bands(case, bands, risks, hits, own.weights)
    points = [
        (*_shares(risks[rows], hits[rows], own.weights[rows]), band in flagged)
        for band in np.unique(bands)
        if (rows := bands == band).sum() >= _FEWEST_ROWS_IN_BAND or band in flagged
    ]
    yield draw(
        lambda ax: _paint_calibration(ax, case.pos_label, points),
        f"Rows are grouped by their probability of {quoted(case.pos_label)}. A sound "
        f"model's points lie on the diagonal. The bars are 95% intervals, so one in "
        f"twenty misses it by chance. An orange square marks a gap beyond chance.",
    )


def _compared(case: Case, name: str, expected: str, found: str, is_off: Any) -> Any:
    if is_off:
        _flag(case, f"{name}: the model expected {expected}, and it came to {found}.")
    return [name, expected, Cell(found, "beyond chance" if is_off else "")]


def _flag(case: Case, finding: str) -> None:
    case.notes.append(f"{finding} That gap is beyond chance.")


def _chance_of_total(proba: Floats, outcomes: Floats, total: float) -> float:
    """Return the two-sided p-value of a total, if labels follow the probabilities.

    The rows with the most variance are simulated, as a few rare and large losses are
    far from normal. The others add up to a normal term.
    """
    means = (proba * outcomes).sum(axis=1)
    variances = (proba * (outcomes - means[:, None]) ** 2).sum(axis=1)
    top, rest = np.split(np.argsort(-variances), [_ROWS_SIMULATED])
    random = np.random.default_rng(0)
    draws = random.random((_DRAWS, len(top)))
    labels = sum(draws > edge for edge in proba[top].cumsum(axis=1).T[:-1])
    totals = outcomes[top, labels].sum(axis=1)
    totals += random.normal(means[rest].sum(), np.sqrt(variances[rest].sum()), _DRAWS)
    is_tied = np.isclose(totals, total, rtol=1e-9)
    tails = totals < total, totals > total
    return float(2 * min(np.mean(is_tied | tail) for tail in tails))


def _shares(risks: Floats, hits: Array, weights: Floats) -> tuple[float, float, int]:
    """Return the expected share, the realised one, and the effective number of rows."""
    return weighted_share(risks, weights)[0], *weighted_share(hits, weights)


def _chance_of_share(risks: Floats, hits: Array, weights: Floats) -> float:
    """Return the two-sided p-value of a share of hits; 1 if its gap is slight."""
    expected, realised, size = _shares(risks, hits, weights)
    if abs(realised - expected) <= _LEAST_GAP * min(expected, 1 - expected):
        return 1
    # Unequal risks vary less than a binomial of their mean does, so this errs safely.
    count = round(realised * size)
    return float(
        2 * min(binom.cdf(count, size, expected), binom.sf(count - 1, size, expected))
    )


def _flag_bands(
    case: Case, bands: Array, risks: Floats, hits: Array, weights: Floats
) -> set[int]:
    """Test each band and each two neighbours, and warn of the clearest gaps."""
    used = np.unique(bands).tolist()
    tests = []
    for span in [*zip(used), *pairwise(used)]:
        rows = np.isin(bands, span)
        own = risks[rows], hits[rows], weights[rows]
        tests.append((_chance_of_share(*own), span, _shares(*own)))
    flagged: set[int] = set()
    for chance, span, (expected, realised, _) in sorted(tests):
        if chance * len(tests) < _BAND_RISK and flagged.isdisjoint(span):
            flagged.update(span)
            low, high = 100 * _BAND_EDGES[[span[0], span[-1] + 1]]
            _flag(
                case,
                f"Rows scored {low:g}% to {high:g}% were expected to be "
                f"{format_share(expected)} {quoted(case.pos_label)}, and were "
                f"{format_share(realised)}.",
            )
    return flagged


def _flag_periods(
    case: Case, starts: Array, period: Indices, *rows: Floats | Array
) -> None:
    """Warn of the clearest gap among the periods, given risks, hits and weights."""
    parts = {p: [each[period == p] for each in rows] for p in np.unique(period)}
    chances = {p: _chance_of_share(*own) * len(parts) for p, own in parts.items()}
    off = sorted(
        (p for p in parts if chances[p] < _COUNT_RISK), key=chances.__getitem__
    )
    if off and len(parts) > 1:
        expected, realised = map(format_share, _shares(*parts[off[0]])[:2])
        _flag(
            case,
            f"The probabilities are off in {len(off):,} of {len(parts):,} periods. The "
            f"rows of the period from {format_period(starts[off[0]])} were expected to "
            f"be {expected} {quoted(case.pos_label)}, and were {realised}.",
        )


def _paint_calibration(ax: Any, label: Any, points: list[Any]) -> None:
    ax.plot([0, 1], [0, 1], color="#999999", linestyle=":")
    for expected, realised, size, is_flagged in points:
        _, low, high = wilson_interval(np.array(realised * size), size, _Z)
        color, marker = ("C1", "s") if is_flagged else ("C0", "o")
        ax.vlines(expected, low, high, color, linewidth=1)
        ax.plot(expected, realised, marker, color=color, markersize=4, clip_on=False)
    # The root spreads out the small probabilities, where a rare class has most rows.
    ticks = [0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1]
    for scale, axis in ((ax.set_xscale, ax.xaxis), (ax.set_yscale, ax.yaxis)):
        scale("function", functions=(lambda v: np.sqrt(np.abs(v)), np.square))
        axis.set_ticks(ticks, [f"{tick:.0%}" for tick in ticks])
    ax.set(xlim=(0, 1), xlabel=f"Expected share of {literal(quoted(label))}")
    ax.set(ylim=(0, 1), ylabel="Realised share")


def benefit_section(case: Case) -> Blocks:
    """Give the AUC, the calibration slope and the decision curve of two classes."""
    kept, which_rows = _complete_rows(case)
    own = case.decisions.take(kept)
    hits, weights = own.true == case.positive, own.weights
    scores = own.scores if own.proba is None else own.proba
    if len(own.rule.classes) > 2 or scores is None:
        return
    if min(hits.sum(), (~hits).sum()) < 2:
        yield "Left out: this needs two rows of each class at least."
        return
    risks = scores[:, case.positive]
    yield (
        f"The AUC is the chance that a row of class {quoted(case.pos_label)} has a "
        f"higher risk than another row: 0.5 is guessing, and 1 is perfect. The "
        f"calibration slope should be 1: under it the risks are too extreme, and over "
        f"it too cautious. Small figures are 95% intervals.{which_rows}"
    )
    cells = {"AUC": with_interval("{:.3f}".format, *auc_interval(hits, risks, weights))}
    if own.proba is not None:
        slope, error = calibration_slope(hits, risks, weights)
        bounds = slope - _Z * error, slope + _Z * error
        cells["Calibration slope"] = with_interval("{:.2f}".format, slope, *bounds)
        if abs(slope - 1) > max(ndtri(1 - _SLOPE_RISK / 2) * error, _LEAST_GAP):
            fault = "too cautious" if slope > 1 else "too extreme"
            fault = "no guide to the outcome" if bounds[0] <= 0 else fault
            found = f"The calibration slope is {slope:.2f}, where it should be 1"
            _flag(case, f"{found}: the risks are {fault}.")
    yield Table([*cells], [[*cells.values()]], n_labels=2)
    if own.proba is not None:
        yield _decision_curve(case, hits, risks, weights)


def _decision_curve(case: Case, hits: Array, risks: Floats, weights: Floats) -> Any:
    description = (
        f"The decision curve. Net benefit counts the true {quoted(case.pos_label)} "
        f"found per row, less the false alarms at the odds of the threshold. The model "
        f"is useful where it is above both treating all and treating none."
    )
    costs, positive, cut = case.decisions.costs, case.positive, 0.0
    if costs.ndim == 2 and case.money.labels.tolist() == case.money.actions.tolist():
        extra = regrets(costs)[[1 - positive, positive], [positive, 1 - positive]]
        cut = extra[0] / extra.sum() if extra.min() > 0 else 0
    if cut:
        own, everyone = (
            net_benefit(hits, each, cut, sample_weight=weights, pos_label=True)
            for each in (risks, np.ones(len(risks)))
        )
        description += (
            f" The upright line is the threshold that the costs imply, "
            f"{format_share(cut)}. There the model has {own:.3g}, and treating all "
            f"{everyone:.3g}."
        )

    def paint(ax: Any) -> None:
        top = np.clip(max(np.quantile(risks, 0.995), 2 * cut), 0.05, 0.99)
        options = {"pos_label": True, "sample_weight": weights, "ax": ax}
        DecisionCurveDisplay.from_predictions(
            hits, risks, thresholds=np.linspace(0, top, 100), **options
        )
        if cut:
            ax.axvline(cut, color="black", linewidth=0.6)

    return draw(paint, description)


def auc_interval(hits: Array, risks: Floats, weights: Floats) -> Floats:
    """Return the AUC and its 95% interval: DeLong's variance, on the logit scale."""
    levels, variance = np.unique(risks, return_inverse=True)[1], 0.0
    for side in (hits, ~hits):
        others = np.bincount(levels, weights * ~side) / weights[~side].sum()
        beaten = (others.cumsum() - others / 2)[levels[side]]
        shares = weights[side] / weights[side].sum()
        mean = shares @ beaten
        variance += shares**2 @ (beaten - mean) ** 2 / (1 - shares @ shares)
    if (auc := 1 - mean) * mean < 1e-12:
        return np.full(3, auc)
    margin = _Z * np.sqrt(variance) / (auc * (1 - auc))
    return expit(logit(auc) + np.array([0, -margin, margin]))


def calibration_slope(
    hits: Array, risks: Floats, weights: Floats
) -> tuple[float, float]:
    """Regress the labels on the log-odds; return the slope and its standard error."""
    x = logit(risks.clip(1e-9, 1 - 1e-9))
    # Classes that the risks separate have no finite slope.
    if x[hits].min() >= x[~hits].max() or x[~hits].min() >= x[hits].max():
        return np.nan, np.nan
    x = x[:, None] - x.mean()
    model = LogisticRegression(C=1e12, tol=1e-8, max_iter=1000)
    fitted = model.fit(x / x.std(), hits, weights).predict_proba(x / x.std())[:, 1]
    design = np.c_[x, np.ones(len(x))]
    curvature = design.T * (weights * fitted * (1 - fitted))
    # The sandwich form, which is Wald's variance for weights of 1.
    inverse = np.linalg.pinv(curvature @ design)
    variance = (inverse @ (curvature * weights) @ design @ inverse)[0, 0]
    return float(model.coef_.item() / x.std()), float(np.sqrt(variance))
