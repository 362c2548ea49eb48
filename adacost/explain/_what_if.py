"""What the decisions rest on: the stated costs, and each column being filled in."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from adacost._decision.allocation import allocate
from adacost._decision.limits import Constraints, Usage, read_capacity, read_counts
from adacost._decision.rule import Rule, above_cheapest, expected_regrets
from adacost._decision.transport import find_surcharges
from adacost._evaluation.decisions import Account, Decisions, decide
from adacost._input.labels import check_labels
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table, as_table
from adacost._model.record import read_own_record
from adacost._utils import warn
from adacost._utils.typing import Array, Data, Estimator, Floats, Indices
from adacost._utils.validation import check_number
from adacost.metrics._decisions import read_true


def cost_sensitivity(
    model: Estimator,
    X: Data,
    y: Data,
    *,
    factors: Sequence[float] = (0.5, 2),
    n_costs: int = 10,
    baseline: Data = None,
    actions: Data = None,
    sample_cost: Data = None,
) -> dict[str, list[Any]]:
    """Tell how decisions and money move if one cost is not what was stated.

    The probabilities stay as they are. Under the stated costs and the changed ones
    alike, a capacity is priced anew on these rows, and limits are kept as by
    ``allocate``.

    Parameters
    ----------
    model, X, y, baseline, actions, sample_cost
        As for :func:`~adacost.metrics.monitor`, on held-out rows that all have a label.
    factors : list of float, default=(0.5, 2)
        What each cost in turn is multiplied by.
    n_costs : int, default=10
        How many costs to vary: those that add up to the most on these rows.

    Returns
    -------
    dict of list
        Columns for a data frame, with a line for each cost and factor. The cost is that
        of an ``action`` on the class ``true``, which is None if it is the same for all.
        Under the changed cost, ``money_saved`` is what today's decisions would save.
        Deciding by it would change ``n_changed`` decisions, and save ``gain`` more.
        Those two are NaN for a cut-off or a vote, which costs move only in ``fit``.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from adacost import MinimumCostClassifier
    >>> from adacost.explain import cost_sensitivity
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = MinimumCostClassifier(cost_matrix=[[0, 1], [20, 0]]).fit(X[::2], y[::2])
    >>> table = cost_sensitivity(model, X[1::2], y[1::2])
    >>> table["true"], table["action"], table["factor"]
    ([1, 1, 0, 0], [0, 0, 1, 1], [0.5, 2, 0.5, 2])
    """
    record = read_own_record(model, "cost_sensitivity")
    check_number("n_costs", n_costs, 1, integer=True)
    factors = list(factors) if np.iterable(factors) else [factors]
    for factor in factors:
        check_number("A factor", factor, 0)
    warn_if_misaligned(X=X, y=y, baseline=baseline, actions=actions)
    received = record.received(X)
    true = read_true(check_labels(y), record.classes, len(received))
    decisions = decide(record, received, sample_cost, actions=actions).with_labels(true)
    usages = record.usages(received) if record.is_least_cost else None
    return vary_costs(decisions, decisions.account(baseline), usages, factors, n_costs)


def vary_costs(
    decisions: Decisions,
    account: Account,
    usages: dict[str, Usage] | None,
    factors: Sequence[float] = (0.5, 2),
    n_costs: int = 10,
) -> dict[str, list[Any]]:
    """Return the columns of :func:`cost_sensitivity`, for labelled decisions.

    With no ``usages`` of limits, not even an empty dict, no row is decided again.
    """
    rule, costs, proba = decisions.rule, decisions.costs, decisions.proba
    rows, lines = np.arange(len(decisions)), []
    if usages is not None and proba is not None:
        expected = expected_regrets(proba, costs)
        before = _reallocate(rule, expected, usages)
    for classes, action in _largest_costs(decisions)[:n_costs]:
        label = rule.classes.item(classes[0]) if len(classes) == 1 else None
        for factor in factors:
            paid = decisions.options.copy()
            paid[np.isin(decisions.true, classes), action] *= factor
            n_changed, gain = np.nan, np.nan
            if usages is not None and proba is not None:
                moved = expected.copy(order="F")
                stake = (proba[:, classes] * costs[..., classes, action]).sum(axis=1)
                moved[:, action] += (factor - 1) * stake
                after = _reallocate(rule, moved, usages)
                n_changed = int(np.count_nonzero(after != before))
                gain = float((paid[rows, before] - paid[rows, after]).sum())
            saved = paid[rows, account.baseline_taken] - paid[rows, decisions.taken]
            cell = label, rule.actions.item(action)
            lines.append([*cell, factor, float(saved.sum()), n_changed, gain])
    names = ["true", "action", "factor", "money_saved", "n_changed", "gain"]
    return {name: [line[place] for line in lines] for place, name in enumerate(names)}


def _largest_costs(decisions: Decisions) -> list[tuple[list[int], int]]:
    """List the costs that are not zero, as classes and an action, the largest first."""
    found, everyone = [], list(range(len(decisions.rule.classes)))
    for action, paid in enumerate(decisions.options.T):
        own = decisions.costs[..., action]
        sizes = np.bincount(decisions.true, np.abs(paid), len(everyone))
        groups = [everyone] if (own == own[..., :1]).all() else [[k] for k in everyone]
        found += [(-sizes[g].sum(), g, action) for g in groups if own[..., g].any()]
    return [(classes, action) for _, classes, action in sorted(found)]


def _reallocate(rule: Rule, costs: Floats, usages: dict[str, Usage]) -> Indices:
    if usages:
        most_rows = read_counts(None, rule.capacity, rule.actions, len(costs))
        return allocate(costs, Constraints(most_rows, usages))
    most_rows = read_capacity(rule.capacity, rule.actions, len(costs))
    surcharges = find_surcharges(costs, np.ones(len(costs)), most_rows)
    return (above_cheapest(costs) + surcharges).argmin(axis=1)


def blank_sensitivity(
    model: Estimator, X: Data, *, sample_cost: Data = None
) -> dict[str, list[Any]]:
    """Count, for each column, the decisions that change when it is left blank.

    Where a blank leads to the kinder decision, an applicant gains by withholding that
    value; ``missing_as`` of :class:`~adacost.AdaCostClassifier` prevents it.

    Parameters
    ----------
    model, X, sample_cost
        As for :func:`~adacost.metrics.monitor`. X must be dense, and is decided once
        for each column.

    Returns
    -------
    dict of list
        Columns for a data frame, with a line for each ``column`` of X: ``n_changed``,
        and ``to_`` before each action for how many of those now get it. They are NaN
        where the model refuses a blank, as it does in a column of costs.

    Examples
    --------
    >>> import numpy as np
    >>> from adacost import AdaCostClassifier
    >>> from adacost.explain import blank_sensitivity
    >>> X = np.c_[np.arange(200) % 5, np.ones(200)]
    >>> model = AdaCostClassifier(n_estimators=20, missing_as={0: 0}, random_state=0)
    >>> blank_sensitivity(model.fit(X, X[:, 0] == 4), X)["n_changed"]
    [40, 0]
    """
    if (X := as_table(X)).is_sparse:
        raise TypeError(
            "Blanks need a dense table; got a sparse matrix. Pass X.toarray()."
        )
    return count_blank_changes(model, X, sample_cost)[0]


def count_blank_changes(
    model: Estimator, X: Table, sample_cost: Data, skipped: Collection[Any] = ()
) -> tuple[dict[str, list[Any]], Array]:
    """Return the columns of :func:`blank_sensitivity`, and the unchanged decisions."""
    record = read_own_record(model, "blank_sensitivity")
    before, lines = record.predict(model, X, sample_cost), []
    for name, blanked in X.with_each_blank():
        if name in skipped:
            continue
        try:
            with warn.ignored(Warning):  # They would all be about the blank.
                after = record.predict(model, blanked, sample_cost)
        except (ValueError, TypeError):
            lines.append([name, *[np.nan] * (len(record.actions) + 1)])
            continue
        moved = after[after != before]
        lines.append(
            [name, len(moved), *(int(np.sum(moved == a)) for a in record.actions)]
        )
    names = ["column", "n_changed", *(f"to_{a}" for a in record.actions.tolist())]
    return {name: [line[p] for line in lines] for p, name in enumerate(names)}, before
