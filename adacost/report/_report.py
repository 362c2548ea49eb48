"""Gathering a report's sections, and writing them out as one page."""

import datetime
import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from threading import Lock
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from adacost._features.ids import history_features
from adacost._input.rows import warn_if_misaligned
from adacost._input.table import as_table
from adacost._utils import warn
from adacost._utils.typing import Data, Estimator, Label
from adacost.metrics._groups import read_groups, without_segments
from adacost.model_selection import BacktestResult
from adacost.report import _model as about
from adacost.report import _results as results
from adacost.report import _sources as sources
from adacost.report._probabilities import benefit_section, expectations_section

# Matplotlib's style belongs to the whole process.
_STYLE_LOCK = Lock()
_ARGUMENTS = {
    "an estimator": {"X", "y", "cv", "sample_cost", "backtest"},
    "a backtest": {"candidate"},
    "a service": {"start", "end"},
}
_TEMPLATES = Environment(
    loader=PackageLoader("adacost.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True, eq=False, repr=False)
class ModelReport:
    """The page that :func:`model_report` makes. It shows itself in a notebook.

    Attributes
    ----------
    title : str
        Its heading.
    summary : str
        The answer with which it opens.
    warnings : list of str
        All that it says to be wary of.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from adacost import MinimumCostClassifier
    >>> from adacost.report import model_report
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = MinimumCostClassifier(cost_matrix=[[0, 1], [5, 0]]).fit(X[::2], y[::2])
    >>> model_report(model, X[1::2], y[1::2], title="Churn").to_html()[:15]
    '<!DOCTYPE html>'
    """

    title: str
    summary: str
    warnings: list[str]
    _html: str

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the page, and write it to a file if given one.

        Parameters
        ----------
        path : str or path, default=None
            The file to write, in UTF-8.

        Returns
        -------
        str
            HTML that needs no other file, no script and no network.
        """
        if path is not None:
            Path(path).write_text(self._html, encoding="utf-8")
        return self._html

    def __repr__(self) -> str:
        return f"<ModelReport {self.title!r}: {self.summary}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and the notebook's apart.
        style = "width: 100%; height: 48em; border: 1px solid #ccc"
        content = f'title="{escape(self.title)}" srcdoc="{escape(self._html)}"'
        return f'<iframe sandbox style="{style}" {content}></iframe>'


def model_report(
    model: Estimator,
    X: Data = None,
    y: Data = None,
    *,
    cv: Any = None,
    groups: Data = None,
    unit: str | None = None,
    class_names: Any = None,
    pos_label: Label = None,
    by: Data = None,
    baseline: Data = None,
    backtest: BacktestResult | None = None,
    title: str | None = None,
    wording: dict[str, Any] | None = None,
    sample_cost: Data = None,
    candidate: Label = None,
    start: Any = None,
    end: Any = None,
) -> ModelReport:
    """Make one page on what a model saves, how it decides, and what to be wary of.

    It judges a fitted model on new rows, any model out of fold, or what a backtest or a
    service decided. Warnings go on the page, and are not raised. The page quotes values
    from a few rows of X. See :ref:`report`.

    Parameters
    ----------
    model : estimator, BacktestResult or Service
        An estimator of this package, alone or in a pipeline or search, and fitted
        unless there is ``cv``. A policy with ``limits`` is paced. The decisions of a
        backtest or a service are shown as they were made, and need no X and y.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns), optional
        All the rows of some time, and not an extract with other class shares. Without
        ``cv``, they are refused if 5% or more are the model's training rows, as far as
        the model can tell; see :ref:`report`.
    y : array-like of shape (n_rows,), optional
        Their true labels. Rows whose label is missing are left out of the figures and,
        for a model with ``time``, so is the newest stretch in which most are missing.
    cv : int, splitter or iterable of splits, default=None
        Judge each row by a clone that is fitted on the other folds. A number gives
        shuffled, stratified folds, or blocks of the model's ``time``. No row may be
        held out twice. An unfitted model gets all columns of X, so give ``groups`` or
        ``by`` as an array if it is no feature.
    groups : str or array-like of shape (n_rows,), default=None
        Rows of one group, such as one patient's, stay in one fold, and are resampled
        together for the saving's interval. Text names a column of X.
    unit : str, default=None
        What the costs are in: a symbol such as ``"€"``, or words like ``"bed days"``.
    class_names : dict or list, default=None
        The page's name for each class, by label or in the sorted labels' order.
    pos_label : int, float, bool or str, default=None
        The class whose risk is shown. None means that of the costs, or else the
        greatest number or the rarest text.
    by : str, list of str or array-like of shape (n_rows,), default=None
        Each row's segment, of at most 100, or the columns of X that hold it. The model
        need not have been fitted with those. For a backtest, give a value for each row
        of its X; for a service, name columns of the events.
    baseline : label or array-like of shape (n_rows,), default=None
        The action, or each row's, that savings are measured against. None means the
        cheapest action that the model's limits allow on every row, or a backtest's own.
    backtest : BacktestResult, default=None
        A result of :func:`~adacost.model_selection.backtest` to add to the page of a
        fitted model, as a section of its own.
    title : str, default=None
        The page's heading.
    wording : dict, default=None
        Words for the reasons, as for :func:`~adacost.explain.reasons`.
    sample_cost : array-like of shape (n_rows, n_classes, n_classes), default=None
        Each row's costs, for a model that was fitted with them.
    candidate : str, default=None
        Which of a backtest's candidates the page is about. None means the first.
    start, end : date or number, default=None
        For a service, take only the events from ``start`` and before ``end``.

    Returns
    -------
    ModelReport
        Its ``to_html(path)`` writes the page.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from adacost import MinimumCostClassifier
    >>> from adacost.report import model_report
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = MinimumCostClassifier(cost_matrix=[[0, 1], [5, 0]]).fit(X[::2], y[::2])
    >>> print(model_report(model, X[1::2], y[1::2], unit="€").summary)
    On these 1,000 rows, the model saves €...
    >>> print(model_report(model, X, y, cv=3, unit="bed days").summary)
    On these 2,000 rows, the model saves ... bed days against ...
    """
    if not isinstance(backtest, BacktestResult | None):
        raise TypeError(
            f"backtest must be what adacost.model_selection.backtest returns; got a "
            f"{type(backtest).__name__}."
        )
    result = model if isinstance(model, BacktestResult) else None
    is_service = hasattr(model, "_decided")
    kind = "a backtest" if result else "a service" if is_service else "an estimator"
    _check_given(kind, {name for name, value in locals().items() if value is not None})
    with _STYLE_LOCK, warn.recorded() as raised:
        warn_if_misaligned(X=X, y=y, by=by, baseline=baseline, groups=groups)
        if result and (isinstance(by, str) or isinstance(groups, str)):
            raise ValueError(
                "A backtest does not keep X, so by and groups cannot name a column. "
                "Give its values, as in by=X['region']."
            )
        if result:
            case = sources.from_backtest(result, candidate)
        elif is_service:
            X = (case := sources.from_service(model, start, end)).X
        else:
            table = as_table(X)
            if cv is None or hasattr(model, "feature_names_in_"):
                table = without_segments(model, without_segments(model, X, by), groups)
            if cv is None:
                case = sources.from_new_rows(model, table, y, sample_cost)
            else:
                if groups is not None:
                    groups = read_groups(groups, X, len(table), "groups")[1]
                case = sources.from_folds(model, table, y, sample_cost, cv, groups)
            case.derived = history_features(table.names or [])
        case.unit = str(unit or "").strip()
        case.price(baseline, pos_label, class_names)
        case.group(X, by, groups)
        with warn.held_back():  # Deciding and pricing rows again would repeat them.
            (answer, figures), watched = results.answer(case), results.monitored(case)
            sections = {
                "The rule": about.rule_section(case, watched),
                "What it decided": results.decisions_section(case),
                "Period by period": results.periods_section(case),
                "Expected against realised": expectations_section(case),
                "Ranking and net benefit": benefit_section(case),
                "By segment": results.segments_section(case),
                "If a cost is wrong": about.costs_section(case),
                "What drives it": about.drivers_section(case, wording),
                "If a value is left blank": about.blanks_section(case),
                "The backtest": results.backtest_section(case, backtest),
            }
            blocks = {heading: list(own) for heading, own in sections.items()}
    notes = [
        *case.notes,
        *about.fit_notes(case),
        *results.alarm_notes(watched),
        *raised,
    ]
    if shown := result or backtest:
        notes += [f"In the backtest: {text}" for text in shown.warnings]
    if backtest and backtest.comparison and backtest.comparison.caveat:
        notes.append(f"In the backtest: {backtest.comparison.caveat}")
    notes = list(dict.fromkeys(notes))
    title = "Model report" if title is None else str(title)
    html = _TEMPLATES.get_template("page.html").render(
        title=title,
        scope=f"{datetime.date.today()}. {results.scope(case)}",
        answer=answer,
        figures=figures,
        sections=blocks,
        notes=notes,
        resampled=case.resampled[1],
        facts=about.provenance(case),
    )
    return ModelReport(title, " ".join(answer), list(map(str, notes)), html)


def _check_given(kind: str, given: set[str]) -> None:
    if unused := sorted(given & set().union(*_ARGUMENTS.values()) - _ARGUMENTS[kind]):
        raise ValueError(
            f"A report on {kind} has no use for {' or '.join(unused)}. Leave that out."
        )
    if kind == "an estimator" and not {"X", "y"} <= given:
        raise TypeError("A report on an estimator needs rows and labels. Pass X and y.")
