"""A scorer that judges how a model ranks rows, whatever its cut-off."""

from collections.abc import Callable
from typing import Any

from adacost._utils.typing import Data, Estimator, Label
from adacost._utils.validation import check_choice
from adacost.metrics._ranking import (
    best_f_score,
    h_measure,
    precision_at_recall,
    recall_at_precision,
)
from adacost.metrics._scored_rows import positive_scores
from adacost.metrics._scorer import Scorer

RANKING_METRICS: dict[str, Callable[..., float]] = {
    "best_f_score": best_f_score,
    "h_measure": h_measure,
    "precision_at_recall": precision_at_recall,
    "recall_at_precision": recall_at_precision,
}


class RankingScorer(Scorer):
    """The scorer that :func:`make_ranking_scorer` returns.

    Call it as ``scorer(estimator, X, y, sample_weight=None)``.

    Parameters
    ----------
    metric, pos_label, **options
        As for :func:`make_ranking_scorer`.

    Examples
    --------
    >>> from adacost.metrics import make_ranking_scorer
    >>> make_ranking_scorer("best_f_score", beta=2).options
    {'beta': 2}
    """

    def __init__(self, metric: str, *, pos_label: Label = None, **options: Any) -> None:
        check_choice("metric", metric, RANKING_METRICS)
        # Try the options now: a search would turn their error into NaN scores.
        RANKING_METRICS[metric]([0, 1], [0, 1], sample_weight=None, **options)
        super().__init__("sample_weight")
        self.metric = metric
        self.pos_label = pos_label
        self.options = options

    def __repr__(self) -> str:
        stated = {} if self.pos_label is None else {"pos_label": self.pos_label}
        keywords = "".join(f", {k}={v!r}" for k, v in (stated | self.options).items())
        return f"make_ranking_scorer({self.metric!r}{keywords})"

    def __call__(
        self, estimator: Estimator, X: Data, y_true: Data, *, sample_weight: Data = None
    ) -> float:
        """Score a fitted classifier's ranking of X; higher is better."""
        scores, pos_label = positive_scores(
            estimator, X, y_true, sample_weight, self.pos_label, name="y_true"
        )
        options = self.options | {"pos_label": pos_label}
        metric = RANKING_METRICS[self.metric]
        return metric(y_true, scores, sample_weight=sample_weight, **options)


def make_ranking_scorer(
    metric: str, *, pos_label: Label = None, **options: Any
) -> RankingScorer:
    """Make a scorer from a ranking metric, for ``scoring=`` in a search.

    It reads ``predict_proba`` where the model has it, and else ``decision_function``.

    Parameters
    ----------
    metric : {"best_f_score", "recall_at_precision", "precision_at_recall", \
"h_measure"}
        The name of a function of :mod:`adacost.metrics`.
    pos_label : int, float, bool or str, default=None
        The positive class. None means the greater number or the rarer text.
    **options
        The metric's own arguments, such as ``beta`` or ``min_precision``.

    Returns
    -------
    RankingScorer
        A picklable scorer that requests ``sample_weight``.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from adacost.metrics import make_ranking_scorer
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    >>> scorer = make_ranking_scorer("recall_at_precision", min_precision=0.9)
    >>> scorer(LogisticRegression().fit(X, y), X, y)
    0.5
    """
    return RankingScorer(metric, pos_label=pos_label, **options)
