"""Scoring a model by what its predictions cost."""

from adacost._decision.costs import (
    depends_on_x,
    pos_label_of,
    stated_actions,
    with_pos_label,
)
from adacost._decision.rule import Rule
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import Table
from adacost._model.record import DecisionRecord, read_record
from adacost._model.wrapped import stated_costs, transform, walk
from adacost._utils.typing import Array, CostSpec, Data, Estimator
from adacost._utils.validation import check_choice, check_weights, describe_labels
from adacost.metrics._cost import checked_savings
from adacost.metrics._decisions import price_predictions
from adacost.metrics._scorer import Scorer


class CostScorer(Scorer):
    """The scorer that :func:`make_cost_scorer` returns.

    Call it as ``scorer(estimator, X, y, sample_weight=None, sample_cost=None)``.

    Parameters
    ----------
    cost_matrix, metric
        As for :func:`make_cost_scorer`.

    Examples
    --------
    >>> from adacost.metrics import make_cost_scorer
    >>> make_cost_scorer("balanced").metric
    'savings'
    """

    def __init__(
        self, cost_matrix: CostSpec = None, *, metric: str = "savings"
    ) -> None:
        check_choice("metric", metric, ("savings", "neg_cost"))
        # Refuse it now: a search would turn the error into NaN scores.
        if isinstance(cost_matrix, str) and cost_matrix != "balanced":
            raise ValueError(
                f"The only text that cost_matrix takes is 'balanced'; got "
                f"{cost_matrix!r}. Name a metric as metric=..., and a column of costs "
                f"as BinaryCosts(fp=..., fn=...)."
            )
        super().__init__("sample_weight", "sample_cost")
        self.cost_matrix = cost_matrix
        self.metric = metric

    def __repr__(self) -> str:
        return f"make_cost_scorer({self.cost_matrix!r}, metric={self.metric!r})"

    def __call__(
        self,
        estimator: Estimator,
        X: Data,
        y_true: Data,
        *,
        sample_weight: Data = None,
        sample_cost: Data = None,
    ) -> float:
        """Score a fitted model's predictions for X; higher is better."""
        record = read_record(estimator)
        _check_has_costs(record.rule, self.cost_matrix, sample_cost)
        costs, priced = self.cost_matrix, X
        if costs is None and sample_cost is None:
            costs, priced = _own_costs(estimator, record, X)
        if isinstance(label := pos_label_of(record.rule.cost_spec), str):
            costs = with_pos_label(costs, label)  # These rows' rarer text may differ.
        _check_prices_actions(record, costs)
        warn_if_misaligned(X=X, y_true=y_true, sample_weight=sample_weight)
        classes = getattr(estimator, "classes_", None)
        y_pred = record.predict(estimator, X, sample_cost)
        weights = check_weights(sample_weight, len(y_pred), reports_totals=False)
        pricing = costs, priced, sample_cost, classes, weights
        report = price_predictions(y_true, y_pred, *pricing).account(None).report()
        if self.metric == "neg_cost":
            return -report.mean_cost
        return checked_savings(
            report,
            "A search cannot rank models by such scores, and on NaN keeps its first "
            "candidate. Score with make_cost_scorer(costs, metric='neg_cost').",
        )


def make_cost_scorer(
    cost_matrix: CostSpec = None, *, metric: str = "savings"
) -> CostScorer:
    """Make a scorer that prices a model's predictions, for ``scoring=``.

    It scores what ``predict`` gives. Costs come from ``cost_matrix``, read from the X
    that the scorer is given, or from a routed ``sample_cost``. The latter is handed on
    to a ``predict`` that takes it, also inside a pipeline or a nested search.

    Parameters
    ----------
    cost_matrix : array-like, dict, DataFrame, BinaryCosts, ActionCosts, callable or \
"balanced", default=None
        The costs; see :ref:`costs`. None means ``sample_cost`` where there is one, and
        otherwise the model's own costs; if it has none, every mistake costs 1. State
        them here if the candidates of a search differ in their costs, or if only a
        part of the model has any, such as one member of a vote.
    metric : {"savings", "neg_cost"}, default="savings"
        :func:`savings_score`, or the negative of :func:`cost_loss`. Use the latter
        where the costs include gains, of which savings cannot be a share.

    Returns
    -------
    CostScorer
        A picklable scorer that requests ``sample_weight`` and ``sample_cost``.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from adacost.metrics import make_cost_scorer
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 0, 1]
    >>> scorer = make_cost_scorer([[0, 1], [5, 0]], metric="neg_cost")
    >>> scorer(DummyClassifier().fit(X, y), X, y)
    -1.25
    """
    return CostScorer(cost_matrix, metric=metric)


def relative_score(
    rule: Rule, X: Table, y: Data, y_pred: Array, sample_weight: Data, sample_cost: Data
) -> float:
    """Return ``(worst cost - cost) / (worst cost - best cost)``."""
    _check_has_costs(rule, None, sample_cost)
    warn_if_misaligned(X=X, y=y, sample_weight=sample_weight)
    weights = check_weights(sample_weight, len(y_pred), reports_totals=False)
    pricing = rule.cost_spec, X, sample_cost, rule.classes, weights
    decisions = price_predictions(y, y_pred, *pricing)
    worst, best = decisions.options.max(axis=1), decisions.options.min(axis=1)
    at_stake = (worst - best).sum()
    return float((worst - decisions.paid()).sum() / at_stake) if at_stake else 1.0


def _own_costs(
    estimator: Estimator, record: DecisionRecord, X: Data
) -> tuple[CostSpec, Data]:
    """Return the costs of the model or of one inside it, and the X that they read."""
    inner = [(stated_costs(model), steps) for model, steps in walk(estimator)]
    for costs, steps in [(record.rule.cost_spec, record.steps), *inner]:
        if costs is not None:
            return costs, transform(steps, X) if depends_on_x(costs) else X
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    stated = (name for name, value in params.items() if value is not None)
    if held := [name for name in stated if name.endswith("__cost_matrix")]:
        raise ValueError(
            f"This {type(estimator).__name__} has no costs, but a part of it has: "
            f"{held[0]}. State them, as in make_cost_scorer(costs)."
        )
    return None, X


def _check_has_costs(rule: Rule, cost_matrix: CostSpec, sample_cost: Data) -> None:
    if rule.lacks_costs(cost_matrix, sample_cost):
        raise ValueError(
            "The model was fitted with sample_cost, but its scorer got no costs. "
            "Pass sample_cost to the scorer; in a search or in cross-validation, "
            "switch routing on: sklearn.set_config(enable_metadata_routing=True)."
        )


def _check_prices_actions(record: DecisionRecord, cost_matrix: CostSpec) -> None:
    are_classes = set(record.actions.tolist()) <= set(record.classes.tolist())
    if not are_classes and stated_actions(cost_matrix) is None:
        raise ValueError(
            f"This policy takes the actions {describe_labels(record.actions)}, which "
            f"the scorer's cost_matrix={cost_matrix!r:.80} does not price. Give "
            f"make_cost_scorer the ActionCosts, or use the policy's own score."
        )
