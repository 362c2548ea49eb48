"""Gathering a report's sections, and writing them out as one page."""

import datetime
import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from threading import Lock
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from adacost._utils import warn
from adacost._utils.typing import Data, Estimator
from adacost.model_selection import BacktestResult
from adacost.report import _causes as causes
from adacost.report import _results as results
from adacost.report._case import open_case
from adacost.report._rule import provenance, rule_section

# Matplotlib's style belongs to the whole process.
_STYLE_LOCK = Lock()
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
    X: Data,
    y: Data,
    *,
    by: Data = None,
    baseline: Data = None,
    backtest: BacktestResult | None = None,
    title: str | None = None,
    wording: dict[str, Any] | None = None,
    sample_cost: Data = None,
) -> ModelReport:
    """Make one page on what a model saves, how it decides, and what to be wary of.

    A policy with ``limits`` is paced. Warnings go on the page, and are not raised. The
    page quotes values from a few rows of X. See :ref:`report`.

    Parameters
    ----------
    model : estimator
        A fitted estimator of this package, alone or in a pipeline or search.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        Rows that the model has not seen: all those of some time, and not an extract
        with other class shares.
    y : array-like of shape (n_rows,)
        Their true labels. Rows whose label is missing are left out of the figures.
    by : str, list of str or array-like of shape (n_rows,), default=None
        Each row's segment, of at most 100, or the columns of X that hold it. The model
        need not have been fitted with those.
    baseline : label or array-like of shape (n_rows,), default=None
        The action, or each row's, that savings are measured against. None means the
        cheapest action that the model's limits allow on every row.
    backtest : BacktestResult, default=None
        A result of :func:`~adacost.model_selection.backtest` to include.
    title : str, default=None
        The page's heading.
    wording : dict, default=None
        Words for the reasons, as for :func:`~adacost.explain.reasons`.
    sample_cost : array-like of shape (n_rows, n_classes, n_classes), default=None
        Each row's costs, for a model that was fitted with them.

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
    >>> print(model_report(model, X[1::2], y[1::2]).summary)
    On these 1,000 rows, the model saves ...
    """
    if not isinstance(backtest, BacktestResult | None):
        raise TypeError(
            f"backtest must be what adacost.model_selection.backtest returns; got a "
            f"{type(backtest).__name__}."
        )
    with _STYLE_LOCK, warn.recorded() as raised:
        case = open_case(model, X, y, by, baseline, sample_cost)
        answer, watched = results.answer(case), results.monitored(case)
        sections = {
            "The rule": rule_section(case, watched),
            "What it decided": results.decisions_section(case),
            "Expected against realised": results.expectations_section(case, watched),
            "By segment": results.segments_section(case),
            "If a cost is wrong": causes.costs_section(case),
            "What drives it": causes.drivers_section(case, wording),
            "If a value is left blank": causes.blanks_section(case),
            "The backtest": results.backtest_section(backtest) if backtest else [],
        }
        page: dict[str, Any] = {
            "sections": {heading: list(own) for heading, own in sections.items()},
            "facts": provenance(case, model),
        }
    notes = [*results.alarm_notes(watched), *case.notes, *raised]
    if backtest:
        texts = [*backtest.warnings, backtest.comparison and backtest.comparison.caveat]
        notes += [f"In the backtest: {text}" for text in texts if text]
    notes = list(dict.fromkeys(notes))
    title = "Model report" if title is None else str(title)
    html = _TEMPLATES.get_template("page.html").render(
        page, title=title, date=datetime.date.today(), answer=answer, notes=notes
    )
    return ModelReport(title, f"{answer.sentence} {answer.verdict}", notes, html)
