"""The few columns that raised each row's risk the most."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from adacost._input.labels import find_label
from adacost._utils.formatting import Tabular
from adacost._utils.typing import Data, Estimator, Label
from adacost._utils.validation import check_number, describe_labels, import_extra
from adacost.explain._contributions import (
    contributions,
    format_value,
    plain_value,
    toward_class,
)
from adacost.explain._pipelines import find_codecs
from adacost.history._history import split_history

# A contribution under this is rounding, not a reason.
_LEAST_CONTRIBUTION = 1e-12
_MOST_ROWS_SHOWN = 20
_FIELD = re.compile(r"\{value(?::([^{}]*))?\}")


class _ReasonFields(NamedTuple):
    column: str
    value: Any
    contribution: float
    share: float


class Reason(_ReasonFields):
    """A column that raised one row's risk.

    Attributes
    ----------
    column : str
        The column's name.
    value : object
        The row's raw value in it; None if that is missing.
    contribution : float
        What it adds to the log-odds of the risky class.
    share : float
        Its part of all that raised this row's risk, from 0 to 1.
    pos_label : int, float, bool or str
        The class whose risk it raised. It is no part of the tuple.
    words : list of str
        For free text, up to three words or phrases of it that raised the risk, the
        strongest first. It is no part of the tuple.
    text : str or None
        The reason in the wording given for its column, or else with its ``words``. It
        is no part of the tuple.

    Examples
    --------
    >>> from adacost.explain import Reason
    >>> reason = Reason("late payments", 3, contribution=1.2, share=0.6)
    >>> f"{reason.column}: {reason.value}"
    'late payments: 3'
    """

    pos_label: Label = None
    words: Sequence[str] = ()
    text: str | None = None

    def __repr__(self) -> str:
        label = "" if self.pos_label is None else f", pos_label={self.pos_label!r}"
        words = f", words={self.words!r}" if self.words else ""
        return f"{super().__repr__()[:-1]}{label}{words})"


@dataclass(frozen=True, repr=False)
class Reasons(Tabular):
    """What :func:`reasons` returns. Print it for a table, or index it by row.

    Attributes
    ----------
    rows : list of list of Reason
        For each row of X, its reasons from the strongest down.
    pos_label : int, float, bool or str
        The class whose risk they raise.
    index : list
        The rows' names: the index of a pandas frame, or else their positions.

    Examples
    --------
    >>> from adacost.explain import Reason, Reasons
    >>> Reasons([[Reason("late payments", 3, 1.2, 0.6)]], "default", ["A-17"])
    What raised the risk of 'default':
     row  rank         column  value  share
    A-17     1  late payments      3    60%
    """

    rows: list[list[Reason]]
    pos_label: Label
    index: list[Any]

    def __post_init__(self) -> None:
        for reason in (reason for row in self.rows for reason in row):
            reason.pos_label = self.pos_label

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[list[Reason]]:
        return iter(self.rows)

    def __getitem__(self, position: int) -> list[Reason]:
        return self.rows[position]

    def to_frame(self) -> Any:
        """Return a pandas frame with a line for each reason.

        Returns
        -------
        pandas.DataFrame
            Its columns are ``row`` (from ``index``), ``rank`` (from 1), ``column``,
            ``value``, ``contribution``, ``share`` and ``pos_label``. With any wording,
            ``text`` has that, or else the column and its value.
        """
        pandas, found = import_extra("pandas", "to_frame"), list(self._lines(len(self)))
        lines = [(row, rank, *reason) for row, rank, reason in found]
        frame = pandas.DataFrame(lines, columns=["row", "rank", *Reason._fields])
        # As objects, so that whole numbers do not turn into floats beside others.
        values = pandas.Series([reason.value for *_, reason in found], dtype=object)
        frame = frame.assign(value=values, pos_label=self.pos_label)
        texts = [in_words(reason) for *_, reason in found]
        return frame.assign(text=texts) if self._is_worded else frame

    @property
    def _is_worded(self) -> bool:
        return any(reason.text is not None for row in self.rows for reason in row)

    def _lines(self, n_rows: int) -> Iterator[tuple[Any, int, Reason]]:
        for name, found in zip(self.index[:n_rows], self.rows, strict=False):
            for rank, reason in enumerate(found, 1):
                yield name, rank, reason

    def _blocks(self) -> list[Any]:
        is_worded = self._is_worded
        headings = ["reason"] if is_worded else ["column", "value"]
        table: list[list[Any]] = [["row", "rank", *headings, "share"]]
        for row, rank, reason in self._lines(_MOST_ROWS_SHOWN):
            plain = [reason.column, format_value(reason.value)]
            about = [in_words(reason)] if is_worded else plain
            share = f"{reason.share:.0%}" if reason.share > 0.005 else "<1%"
            table.append([row, rank, *about, share])
        blocks = [f"What raised the risk of {self.pos_label!r}:", table]
        if len(self) > _MOST_ROWS_SHOWN:
            blocks.append(f"and {len(self) - _MOST_ROWS_SHOWN:,} more row(s)")
        return blocks


def in_words(reason: Reason) -> str:
    """Return a reason's wording, or else its column and value."""
    plain = f"{reason.column}: {format_value(reason.value)}"
    return plain if reason.text is None else reason.text


def reasons(
    model: Estimator,
    X: Data,
    n: int = 4,
    *,
    background: Data = None,
    pos_label: Label = None,
    wording: Mapping[str, str | Callable[[Any], str]] | None = None,
    exclude: Iterable[str] = (),
    min_share: float = 0,
) -> Reasons:
    """List, for each row, the columns that raised its risk the most.

    A column that lowered the risk is never a reason, so a row can have fewer than
    ``n``. For free text, the reason names the words that raised it.
    See :ref:`explaining`.

    Parameters
    ----------
    model, X, background
        As for :func:`contributions`; such as refused applications, and approved ones.
    n : int, default=4
        The most reasons for one row.
    pos_label : int, float, bool or str, default=None
        The class whose risk is explained. None means the model's positive class, or
        else the clearly rarer of two, or else the one whose mistakes cost the most, or
        else the greater of two numbers.
    wording : dict, default=None
        For some columns, the words for a reason: text, in which ``{value}`` or a format
        such as ``{value:.0%}`` stands for the row's value, or a function of that value.
        For a blank, the function gets None, and text with the value is not used.
    exclude : list of str, default=()
        Columns that are never given as a reason. The model still uses them, and they
        still count in the total that the shares are taken of.
    min_share : float, default=0
        The least share, from 0 to 1, that makes a column a reason.

    Returns
    -------
    Reasons
        For each row, a list of :class:`Reason`. It prints as a table and has
        ``to_frame()``.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from adacost import AdaCostClassifier
    >>> from adacost.explain import reasons
    >>> random = np.random.RandomState(0)
    >>> X = pd.DataFrame(random.randint(5, size=(400, 2)), columns=["late", "cards"])
    >>> y = np.where(X["late"] + random.normal(size=400) > 3.5, "default", "repaid")
    >>> model = AdaCostClassifier(n_estimators=10, cv=2, random_state=0).fit(X, y)
    >>> strongest = reasons(model, pd.DataFrame({"late": [4], "cards": [1]}))[0][0]
    >>> strongest.column, strongest.value
    ('late', 4)
    """
    check_number("n", n, 1, integer=True)
    check_number("min_share", min_share, 0, 1)
    wording = {} if wording is None else wording
    if not isinstance(wording, Mapping) or not all(
        isinstance(w, str) or callable(w) for w in wording.values()
    ):
        raise ValueError(
            f"wording must be a dict of text or a function by column, as in "
            f"{{'late': '{{value}} late payments'}}; got {wording!r:.60}."
        )
    exclude = [exclude] if isinstance(exclude, str) else list(exclude)
    parts = contributions(model, X, background)
    names = parts.feature_names
    if unknown := [name for name in [*wording, *exclude] if name not in names]:
        raise ValueError(
            f"wording and exclude must name columns of X, "
            f"{describe_labels(np.array(names, object))}; got {unknown[0]!r:.60}."
        )
    label, values, _ = toward_class(parts, pos_label)
    values = np.where(values > _LEAST_CONTRIBUTION, values, 0)
    totals = values.sum(axis=1)
    values[values < min_share * totals[:, None]] = 0
    values[:, [name in exclude for name in names]] = 0

    codecs = find_codecs(split_history(model)[1])
    code = find_label(label, parts.classes, "pos_label")

    def reason(row: int, column: int) -> Reason:
        value, added = plain_value(parts.data[row, column]), values.item(row, column)
        found = Reason(names[column], value, added, added / totals.item(row))
        if column in codecs and (named := codecs[column].reason_words(value, code)):
            found.words = named
            found.text = f"{found.column}: " + ", ".join(f'"{w}"' for w in named)
        words = wording.get(found.column)
        if callable(words):
            found.text = str(words(value))
        elif words is not None and (value is not None or not _FIELD.search(words)):
            found.text = _FIELD.sub(lambda field: _fill(field, value), words)
        return found

    rows = [
        [reason(row, column) for column in strongest if values[row, column]]
        for row, strongest in enumerate(np.argsort(-values, kind="stable")[:, :n])
    ]
    index = X.index.tolist() if hasattr(X, "iloc") else list(range(len(rows)))
    return Reasons(rows, label, index)


def _fill(field: re.Match[str], value: Any) -> str:
    try:
        is_whole = field[1] or isinstance(value, str)
        return format(value, field[1] or "") if is_whole else format_value(value)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"A format in wording must suit its column; {field[0]} cannot show "
            f"{value!r:.60}. Write {{value}}, or a function."
        ) from error
