"""From a table to margins and probabilities, for any model that can be exported."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from adacost._estimators.base import LeastCostMixin
from adacost._estimators.threshold_tuned import ThresholdTunedClassifier
from adacost._features.encoder import Encoder
from adacost._input.labels import find_label
from adacost._model.booster import Booster, Classifiers
from adacost._model.forest import Forest
from adacost._model.margins import EPSILON
from adacost._model.record import read_record
from adacost._utils.typing import Array, Estimator, Floats
from adacost.export._graph import Graph, GraphColumns, Tensor
from adacost.export._third_party import third_party_scores, through_transformers
from adacost.export._trees import add_up, forest_votes, scikit_learn_tree_votes


def class_scores(
    model: Estimator, table: GraphColumns, method: str, classes: Array
) -> Tensor:
    """Return what ``method`` gives, with a column for each of ``classes``."""
    graph = table.graph
    model, table = through_transformers(model, table)
    if isinstance(model, LeastCostMixin):
        scores = logits(model, table)
        if method == "predict_proba":
            scores = graph.op("Softmax", scores)
        else:
            scores = _decision_scores(graph, model, scores)
    elif isinstance(model, ThresholdTunedClassifier):
        inner = class_scores(model.estimator_, table, model.response_method_, classes)
        if method != "predict_proba":
            return _both_signs(graph, past_threshold(graph, model, inner))
        if method == model.response_method_:
            return inner
        return class_scores(model.estimator_, table, method, classes)
    else:
        scores = third_party_scores(model, table, method)
    return _align(graph, scores, method, np.asarray(model.classes_), classes)


def _align(
    graph: Graph, scores: Tensor, method: str, known: Array, classes: Array
) -> Tensor:
    """Put the columns in the order of ``classes``; an unknown class ranks last."""
    if known.tolist() == classes.tolist():
        return scores
    places = np.full(len(classes), len(known))
    for place, label in enumerate(known.tolist()):
        places[find_label(label, classes, method)] = place
    least = graph.least(scores)
    last = graph.op("Sub", least, least if method == "predict_proba" else 1.0)
    return graph.columns(graph.hstack([scores, last]), places)


def logits(model: Estimator, table: GraphColumns) -> Tensor:
    """Return a least-cost classifier's margins, after a zero for the first class."""
    graph, op, record = table.graph, table.graph.op, read_record(model)
    if (fitted := record.score_calibration) is None:
        assert record.booster
        margins = _booster_margins(record.booster, table.as_seen_by(model))
        calibration = model.calibration_
    else:
        method = model.response_method_
        scores = class_scores(model.estimator_, table, method, model.classes_)
        if fitted.proba_offset is not None:
            # A vector, as onnxruntime drops the addition of one number this small.
            offsets = np.full(len(model.classes_), fitted.proba_offset)
            scores = op("Log", op("Add", scores, offsets))
        elif fitted.class_sigmoids is not None:
            slopes, intercepts = fitted.class_sigmoids.T
            flipped = op("Sub", -intercepts, op("Mul", scores, slopes))
            scores = op("Neg", graph.softplus(flipped))
        margins = _to_margins(graph, scores, len(model.classes_))
        calibration = fitted.calibration
    if calibration is not None:
        margins = op("Add", op("Mul", margins, calibration[0]), calibration[1:])
    return graph.hstack([table.zeros(), margins])


def _to_margins(graph: Graph, scores: Tensor, n_classes: int) -> Tensor:
    others = graph.columns(scores, np.arange(1, n_classes))
    return graph.op("Sub", others, graph.columns(scores, [0]))


def _booster_margins(booster: Booster, table: GraphColumns) -> Tensor:
    learners, encoder = booster.learners, booster.encoder
    if isinstance(learners, Forest):
        assert isinstance(encoder, Encoder)
        votes = forest_votes(learners, encoder, table)
    else:
        votes = _classifier_votes(learners, table.select(encoder.sources.tolist()))
    return table.graph.op("Div", votes, float(booster.n_folds))


def _classifier_votes(learners: Classifiers, table: GraphColumns) -> Tensor:
    graph, op, classes = table.graph, table.graph.op, learners.classes
    if not learners.classifiers:
        return op("Add", table.zeros(), np.zeros(len(classes) - 1))
    if type(learners.classifiers[0]) in (DecisionTreeClassifier, ExtraTreeClassifier):
        return scikit_learn_tree_votes(learners, table)
    votes, share = [], float(learners.uniform_share)
    for classifier, vote in zip(learners.classifiers, learners.votes, strict=True):
        if learners.is_real:
            proba = class_scores(classifier, table, "predict_proba", classes)
            mixed = op("Add", op("Mul", proba, 1 - share), share / len(classes))
            scores = op("Log", op("Max", mixed, EPSILON))
        else:
            has_scores = hasattr(classifier, "decision_function")
            method = "decision_function" if has_scores else "predict_proba"
            best = graph.argmax(class_scores(classifier, table, method, classes))
            scores = op("Gather", np.eye(len(classes)), best)
        votes.append(op("Mul", scores, float(vote)))
    return _to_margins(graph, add_up(graph, votes), len(classes))


def _decision_scores(graph: Graph, model: Estimator, scores: Tensor) -> Tensor:
    """Turn logits into the model's ``decision_function``."""
    is_calibrated = read_record(model).is_least_cost
    if len(model.classes_) == 2:
        log_odds = graph.columns(scores, [1])
        if is_calibrated:
            log_odds = _shift_log_odds(graph, log_odds, model.cost_matrix_)
        return _both_signs(graph, log_odds)
    if not is_calibrated:
        return graph.op("LogSoftmax", scores)
    gains = graph.constant(-model.cost_matrix_)
    return expected_costs(graph, graph.op("Softmax", scores), gains)


def _shift_log_odds(graph: Graph, log_odds: Tensor, matrix: Floats) -> Tensor:
    false_alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
    if false_alarm > 0 and miss > 0:
        return graph.op("Sub", log_odds, np.log(false_alarm / miss))
    side = 1.0 if miss > 0 else -1.0
    return graph.op("Mul", graph.softplus(graph.op("Mul", log_odds, side)), side)


def _both_signs(graph: Graph, column: Tensor) -> Tensor:
    return graph.op("Mul", column, [-1.0, 1.0])


def past_threshold(graph: Graph, tuner: Estimator, scores: Tensor) -> Tensor:
    """Turn class scores into a tuner's ``decision_function``, as one column."""
    record = read_record(tuner)
    assert record.cut_off
    positive = record.classes.tolist().index(record.rule.pos_label)
    excess = graph.op(
        "Sub", graph.columns(scores, [positive]), record.cut_off.threshold
    )
    if positive == 1:
        return excess
    is_on_it, tiny = graph.op("Equal", excess, 0.0), np.finfo(np.float64).tiny
    return graph.op("Where", is_on_it, tiny, graph.op("Neg", excess))


def expected_costs(graph: Graph, proba: Tensor, costs: Tensor) -> Tensor:
    """Weigh one cost matrix, or one for each row, by the rows' probabilities."""
    return graph.sum(graph.op("Mul", graph.op("Unsqueeze", proba, [2]), costs))
