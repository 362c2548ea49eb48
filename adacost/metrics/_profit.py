"""The profit of a ranking where the costs are uncertain."""

import math

import numpy as np

from adacost._decision.costs import depends_on_x, pos_label_of
from adacost._decision.sweep import decision_costs, sweep
from adacost._input.labels import agreed_pos_label, check_labels
from adacost._input.rows import warn_if_misaligned
from adacost._utils.typing import Array, CostSpec, Data, Estimator, Floats, Label
from adacost._utils.validation import check_weights
from adacost.metrics._curves import roc_hull_edges
from adacost.metrics._scored_rows import positive_scores, read_or_warn
from adacost.metrics._scorer import Scorer


def expected_maximum_profit(
    y_true: Data,
    y_score: Data,
    cost_matrices: Data,
    probabilities: Data = None,
    *,
    X: Data = None,
    pos_label: Label = None,
    sample_weight: Data = None,
) -> float:
    """Return the profit per row of the best cut-off, on average over scenarios.

    Each scenario is one way that the costs may turn out. Its profit is what its own
    best cut-off saves over flagging nobody. See :ref:`uncertain_costs` for the
    scenarios of churn (Verbraken, Verbeke and Baesens 2013) and of credit scoring
    (Verbraken, Bravo, Weber and Baesens 2014).

    Parameters
    ----------
    y_true, y_score, X, pos_label, sample_weight
        As for :func:`threshold_curve`.
    cost_matrices : list of length n_scenarios
        Each scenario's costs, in any form in :ref:`costs`.
    probabilities : array-like of shape (n_scenarios,), default=None
        The scenarios' probabilities, which sum to 1. None makes them equal.

    Returns
    -------
    float
        At least 0, in the costs' unit; NaN, with a warning, for rows of one class.

    Examples
    --------
    An alert costs 1, and a miss is as likely to cost 2 as 10:

    >>> from adacost import BinaryCosts
    >>> from adacost.metrics import expected_maximum_profit
    >>> scenarios = [BinaryCosts(fp=1, fn=loss, tp=1) for loss in (2, 10)]
    >>> expected_maximum_profit([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], scenarios)
    2.25
    """
    scenarios, chances = _read_scenarios(cost_matrices, probabilities)
    warn_if_misaligned(y_true=y_true, y_score=y_score, X=X, sample_weight=sample_weight)
    labels = check_labels(y_true, "y_true")
    classes, y = np.unique(labels, return_inverse=True)
    weights = check_weights(sample_weight, len(labels), reports_totals=False)
    if len(classes) == 2:
        pos_label = _agreed_label(classes, scenarios, pos_label)
    if (
        rows := read_or_warn(labels, np.asanyarray(y_score), pos_label, weights)
    ) is None:
        return math.nan

    # With the same costs on every row, the best cut-off is a corner of the ROC hull.
    edges = np.array(roc_hull_edges(rows))[:, ::-1]
    positive = y[weights > 0][rows.is_positive.argmax()]
    pair = np.array([positive, 1 - positive])
    profits = []
    for costs in scenarios:
        if depends_on_x(costs):
            by_row = decision_costs(costs, classes, y, weights, positive, X)
            # Counted from the cost of letting a row pass, flagging nobody costs 0.
            extra = (by_row - by_row[:, :1])[weights > 0]
            profits.append(-sweep(rows._replace(costs=extra))["cost"].min())
        else:
            passed, flagged = decision_costs(
                costs, classes, pair, edges.sum(axis=1), positive, X
            ).T
            best = ((passed - flagged) @ edges).cumsum().max(initial=0)
            profits.append(best / edges.sum())
    return float(chances @ profits)


def _read_scenarios(
    cost_matrices: Data, probabilities: Data
) -> tuple[list[CostSpec], Floats]:
    listed = list | tuple | np.ndarray
    # A lone matrix is a list too, but of vectors.
    if not (isinstance(cost_matrices, listed) and len(cost_matrices)) or (
        isinstance(first := cost_matrices[0], listed) and np.ndim(first) == 1
    ):
        raise ValueError(
            f"cost_matrices must be a list with the costs of each scenario; got "
            f"{cost_matrices!r:.80}. For one scenario, pass [costs]."
        )
    n_scenarios = len(cost_matrices)
    if probabilities is None:
        return list(cost_matrices), np.full(n_scenarios, 1 / n_scenarios)
    chances = np.asarray(probabilities, dtype=np.float64)
    if not (
        chances.shape == (n_scenarios,)
        and (chances >= 0).all()
        and math.isclose(chances.sum(), 1, abs_tol=1e-6)
    ):
        raise ValueError(
            f"probabilities must give each of the {n_scenarios} scenarios a number of "
            f"at least 0, and sum to 1; got {probabilities!r:.60}, which sum to "
            f"{chances.sum():.7g}."
        )
    return list(cost_matrices), chances


def _agreed_label(classes: Array, scenarios: Data, pos_label: Label) -> Label:
    first = {pos_label: "pos_label"}  # where each label is first stated
    for place, costs in enumerate(scenarios):
        first.setdefault(pos_label_of(costs), f"the pos_label of scenario {place}")
    return agreed_pos_label(classes, {source: label for label, source in first.items()})


class ProfitScorer(Scorer):
    """The scorer that :func:`make_profit_scorer` returns.

    Call it as ``scorer(estimator, X, y, sample_weight=None)``.

    Parameters
    ----------
    cost_matrices, probabilities, pos_label
        As for :func:`expected_maximum_profit`.

    Examples
    --------
    >>> from adacost.metrics import make_profit_scorer
    >>> make_profit_scorer([[[0, 1], [5, 0]], [[0, 1], [9, 0]]])
    make_profit_scorer(<2 scenarios>)
    """

    def __init__(
        self,
        cost_matrices: Data,
        probabilities: Data = None,
        *,
        pos_label: Label = None,
    ) -> None:
        # Refuse them now: a search would turn the error into NaN scores.
        _read_scenarios(cost_matrices, probabilities)
        super().__init__("sample_weight")
        self.cost_matrices = cost_matrices
        self.probabilities = probabilities
        self.pos_label = pos_label

    def __repr__(self) -> str:
        return f"make_profit_scorer(<{len(self.cost_matrices)} scenarios>)"

    def __call__(
        self, estimator: Estimator, X: Data, y_true: Data, *, sample_weight: Data = None
    ) -> float:
        """Score a fitted classifier's ranking of X; higher is better."""
        classes = np.asarray(estimator.classes_)
        pos_label = _agreed_label(classes, self.cost_matrices, self.pos_label)
        scores, pos_label = positive_scores(
            estimator, X, y_true, sample_weight, pos_label, name="y_true"
        )
        scenarios = self.cost_matrices, self.probabilities
        options = {"X": X, "pos_label": pos_label, "sample_weight": sample_weight}
        return expected_maximum_profit(y_true, scores, *scenarios, **options)


def make_profit_scorer(
    cost_matrices: Data, probabilities: Data = None, *, pos_label: Label = None
) -> ProfitScorer:
    """Make a scorer of :func:`expected_maximum_profit`, for ``scoring=`` in a search.

    It reads ``predict_proba`` where the model has it, and else ``decision_function``.

    Parameters
    ----------
    cost_matrices, probabilities, pos_label
        As for :func:`expected_maximum_profit`.

    Returns
    -------
    ProfitScorer
        A picklable scorer that requests ``sample_weight``.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from adacost.metrics import make_profit_scorer
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    >>> scorer = make_profit_scorer([[[0, 1], [5, 0]], [[0, 1], [9, 0]]])
    >>> scorer(LogisticRegression().fit(X, y), X, y)
    3.25
    """
    return ProfitScorer(cost_matrices, probabilities, pos_label=pos_label)
