"""The loaders, in scikit-learn's convention."""

import gzip
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from adacost._utils.typing import Array, Floats
from adacost._utils.validation import describe_labels, import_extra

_DATA = files("adacost.datasets") / "data"
_PAYMENT_FEATURES = ("Time", *(f"V{number}" for number in range(1, 29)), "Amount")
_GENUINE_IN_FULL_FILE = 284_315
_REMEDY = "Use the file as published, or path=None for the bundled sample."


def load_nursery(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load applications to a nursery school, 2.5% of which are very recommended.

    There are 12,960 rows of eight text features. The rows enumerate every combination
    of values in order, so shuffle them before splitting.

    The data is by Rajkovic (1989), from the UCI Machine Learning Repository, under
    CC BY 4.0. ``DESCR`` describes the columns.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return only ``(data, target)``.
    as_frame : bool, default=False
        Whether to return pandas objects, with categorical columns, instead of arrays.

    Returns
    -------
    Bunch or tuple
        As from :func:`load_creditcard`, without ``sample_weight``. ``target`` is 1 for
        a very recommended application, else 0.

    Examples
    --------
    >>> from adacost.datasets import load_nursery
    >>> X, y = load_nursery(return_X_y=True)
    >>> X.shape, int(y.sum())
    ((12960, 8), 328)
    """
    feature_names, table = _read_bundled("nursery", object)
    bunch = _make_bunch("nursery", table, feature_names, ["other", "very_recom"])
    if as_frame:
        _convert_to_frames(bunch, "category")
    return (bunch.data, bunch.target) if return_X_y else bunch


def load_creditcard(
    path: str | os.PathLike[str] | None = None,
    *,
    return_X_y: bool = False,
    as_frame: bool = False,
) -> Any:
    """Load card payments, 0.17% of which are frauds.

    The bundled sample has all 492 frauds and 10,000 of the 284,315 genuine payments,
    drawn at random and kept in time order. Its fraud rate is thus 27 times too high:
    **fit and score with its** ``sample_weight``, which restores the true rate.

    The data is by Worldline and the Machine Learning Group of ULB (Dal Pozzolo, Caelen,
    Johnson and Bontempi 2015), under the Open Database License 1.0. ``DESCR`` describes
    the columns and the sampling.

    Parameters
    ----------
    path : str or path-like, default=None
        The full ``creditcard.csv`` of Kaggle's ``mlg-ulb/creditcardfraud``, compressed
        or not, with its labels in a column named ``Class`` or ``target``. Columns are
        found by name, in any case. Reading it needs pandas. None loads the bundled
        sample.
    return_X_y : bool, default=False
        Whether to return only ``(data, target)``, without the weights.
    as_frame : bool, default=False
        Whether to return pandas objects instead of arrays. Costs that name the
        ``"Amount"`` column need them.

    Returns
    -------
    Bunch or tuple
        ``(data, target)`` if ``return_X_y``. Otherwise a Bunch with:

        data : ndarray or DataFrame of shape (n_samples, 30)
            ``Time``, the anonymous ``V1`` to ``V28``, and ``Amount``.
        target : ndarray or Series of shape (n_samples,)
            1 for a fraud, else 0.
        sample_weight : ndarray of shape (n_samples,)
            How many payments each row stands for; all 1 if ``path`` is given.
        frame : DataFrame or None
            ``data`` and ``target`` in one table, if ``as_frame``.
        feature_names, target_names : list of str
            The names of the columns, and of the classes 0 and 1.
        DESCR : str
            The description, credit and licence.

    Examples
    --------
    >>> import numpy as np
    >>> from adacost.datasets import load_creditcard
    >>> payments = load_creditcard(as_frame=True)
    >>> payments.data.shape
    (10492, 30)
    >>> print(f"{np.average(payments.target, weights=payments.sample_weight):.3%}")
    0.173%
    """
    table = _read_bundled("creditcard", float)[1] if path is None else _read_file(path)
    names = list(_PAYMENT_FEATURES)
    bunch = _make_bunch("creditcard", table, names, ["genuine", "fraud"])
    bunch.sample_weight = np.ones(len(table))
    if path is None:
        is_genuine = bunch.target == 0
        bunch.sample_weight[is_genuine] = _GENUINE_IN_FULL_FILE / is_genuine.sum()
    if as_frame:
        _convert_to_frames(bunch, "float64")
    return (bunch.data, bunch.target) if return_X_y else bunch


def _read_bundled(name: str, dtype: type) -> tuple[list[str], Array]:
    """Return the features' names, and the table with the target as its last column."""
    text = gzip.decompress((_DATA / f"{name}.csv.gz").read_bytes()).decode("utf-8")
    header, *lines = text.splitlines()
    return header.split(",")[:-1], np.loadtxt(lines, dtype=dtype, delimiter=",")


def _make_bunch(
    name: str, table: Array, feature_names: list[str], target_names: list[str]
) -> Bunch:
    return Bunch(
        data=np.ascontiguousarray(table[:, :-1]),
        target=table[:, -1].astype(np.int64),
        frame=None,
        feature_names=feature_names,
        target_names=target_names,
        DESCR=(_DATA / f"{name}.txt").read_text(encoding="utf-8"),
    )


def _convert_to_frames(bunch: Bunch, dtype: str) -> None:
    pd = import_extra("pandas", "as_frame=True")
    bunch.data = pd.DataFrame(bunch.data, columns=bunch.feature_names).astype(dtype)
    bunch.target = pd.Series(bunch.target, name="target")
    bunch.frame = bunch.data.assign(target=bunch.target)


def _read_file(path: str | os.PathLike[str]) -> Floats:
    """Read a user's copy of the full file, with the label as the last column."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"path must be the path of creditcard.csv, or None for the bundled sample; "
            f"got {path!r:.60}."
        )
    pd = import_extra("pandas", "Reading the full creditcard.csv")
    try:
        # As a Path it cannot be taken for a URL.
        cells = pd.read_csv(Path(path), low_memory=False)
        # pandas makes an index of the first fields of rows longer than the header.
        first = pd.read_csv(Path(path), nrows=1, dtype=str)
    except (ValueError, EOFError) as error:
        raise ValueError(
            f"{path} cannot be read as comma-separated UTF-8 text: "
            f"{str(error).strip()}. {_REMEDY}"
        ) from error
    cells = _with_published_names(cells, path)
    label = "Class" if "Class" in cells else "target"
    columns = [*_PAYMENT_FEATURES, label]
    if not set(columns) <= set(cells):
        missing = np.array([name for name in columns if name not in cells])
        raise ValueError(
            f"The first line of {path} must name the columns Time, V1 to V28, Amount, "
            f"and Class or target, between commas. It lacks {describe_labels(missing)} "
            f"and starts with {cells.columns[0]!r:.40}. {_REMEDY}"
        )
    if len(first) and not isinstance(first.index, pd.RangeIndex):
        cells = _without_extra_fields(cells, path)
    cells = cells[columns].dropna(how="all")
    if cells.empty:
        raise ValueError(f"{path} must hold payments; got only a header. {_REMEDY}")
    # OpenML's copy has its labels in single quotes.
    cells[label] = cells[label].replace({"'0'": "0", "'1'": "1"})
    table = cells.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=np.float64)
    is_valid = np.isfinite(table)
    is_valid[:, -1] = np.isin(table[:, -1], (0, 1))
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0]
        rule = "0 or 1" if columns[column] == label else "a finite number"
        raise ValueError(
            f"{columns[column]} must be {rule}; payment {row + 1} of {path} has "
            f"{str(cells.iat[row, column])!r}. {_REMEDY}"
        )
    return table


def _without_extra_fields(cells: Any, path: Any) -> Any:
    """Drop trailing commas, or the row numbers that R writes without a heading."""
    n_named, n_extra = cells.shape[1], cells.index.nlevels
    if cells.iloc[:, -n_extra:].isna().all(axis=None):
        fields = cells.reset_index(allow_duplicates=True)
        return fields.iloc[:, :n_named].set_axis(cells.columns, axis=1)
    numbers = cells.index.tolist()
    is_numbered = any(numbers == list(range(n, n + len(cells))) for n in (0, 1))
    # Were the extra field the last, the labels would be in the column before it.
    if is_numbered and not cells.iloc[:, -2].isin((0, 1)).all():
        return cells
    raise ValueError(
        f"Each row of {path} must have as many fields as its header, {n_named}; the "
        f"first has {n_named + n_extra}, so the columns cannot be told apart. Name the "
        f"extra column in the header. {_REMEDY}"
    )


def _with_published_names(cells: Any, path: Any) -> Any:
    """Spell the header as published, whatever its case and spacing."""
    known = {name.lower(): name for name in (*_PAYMENT_FEATURES, "Class", "target")}
    cells = cells.rename(columns=lambda name: known.get(name.strip().lower(), name))
    names = list(cells)
    for name in known.values():
        # pandas renames a second "Amount" to "Amount.1".
        if names.count(name) > 1 or f"{name}.1" in names:
            raise ValueError(
                f"The header of {path} must name each column once; it repeats "
                f"{name!r}. {_REMEDY}"
            )
    return cells
