import csv
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from adacost.datasets import load_creditcard, load_nursery

LOADERS = [load_nursery, load_creditcard]


@pytest.fixture(scope="module")
def payments():
    """Three genuine payments and two frauds, with the published file's header."""
    frame = load_creditcard(as_frame=True).frame.rename(columns={"target": "Class"})
    genuine, frauds = (rows for _, rows in frame.groupby("Class"))
    return pd.concat([genuine[:3], frauds[:2]], ignore_index=True)


def test_nursery_enumerates_every_combination_once():
    X, y = load_nursery(return_X_y=True, as_frame=True)
    assert X.nunique().tolist() == [3, 5, 4, 4, 3, 2, 3, 3]
    assert len(X.drop_duplicates()) == len(X) == X.nunique().prod()
    assert (X.dtypes == "category").all()
    assert X.loc[0, "children"] == "1"
    assert 1 - y.mean() == pytest.approx(0.974691358025, abs=1e-12)


def test_sample_weights_restore_the_full_file():
    sample = load_creditcard(as_frame=True)
    assert np.bincount(sample.target).tolist() == [10_000, 492]
    assert_allclose(np.bincount(sample.target, sample.sample_weight), [284_315, 492])
    assert sample.data["Time"].is_monotonic_increasing
    assert sample.data["Amount"][sample.target == 1].sum() == pytest.approx(60_127.97)


@pytest.mark.parametrize("load", LOADERS)
def test_arrays_frames_and_pairs_agree(load):
    arrays, frames = load(), load(as_frame=True)
    assert arrays.frame is None
    assert list(frames.frame) == [*arrays.feature_names, "target"]
    assert list(frames.data) == arrays.feature_names
    for X, y in [
        load(return_X_y=True),
        load(return_X_y=True, as_frame=True),
        (frames.frame.iloc[:, :-1], frames.frame["target"]),
    ]:
        assert_array_equal(X, arrays.data)
        assert_array_equal(y, arrays.target)
        assert y.dtype == np.int64


@pytest.mark.parametrize(
    ("load", "credit", "licence"),
    [(load_nursery, "Rajkovic", "CC BY 4.0"), (load_creditcard, "Worldline", "ODbL")],
)
def test_description_has_credit_and_licence(load, credit, licence):
    description = load().DESCR
    assert credit in description
    assert licence in description


@pytest.mark.parametrize("load", LOADERS)
def test_only_frames_need_pandas(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert isinstance(load().data, np.ndarray)
    with pytest.raises(ImportError, match=r"as_frame=True needs pandas.*\[examples\]"):
        load(as_frame=True)


@pytest.mark.parametrize("label", ["Class", "target"])
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "csv.bz2", "zip"])
def test_reads_a_file_compressed_or_not(payments, tmp_path, label, suffix):
    path = tmp_path / f"creditcard.{suffix}"
    payments.rename(columns={"Class": label}).to_csv(path, index=False)
    loaded = load_creditcard(str(path))
    assert_allclose(loaded.data, payments.iloc[:, :-1])
    assert loaded.target.tolist() == [0, 0, 0, 1, 1]
    assert loaded.sample_weight.tolist() == [1] * 5


@pytest.mark.parametrize(
    "options",
    [
        {"index": False, "quoting": csv.QUOTE_ALL},
        {"index": False, "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"index": True},
    ],
)
def test_columns_are_found_by_name(payments, tmp_path, options):
    path = tmp_path / "creditcard.csv"
    payments.iloc[:, ::-1].to_csv(path, **options)
    assert_allclose(load_creditcard(path, as_frame=True).frame, payments)


def test_a_spreadsheets_empty_rows_are_skipped(payments, tmp_path):
    path = tmp_path / "creditcard.csv"
    payments.reindex([0, 1, -1, 2, 3, 4, -1]).to_csv(path, index=False)
    assert_allclose(load_creditcard(path, as_frame=True).frame, payments)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("Amount", "1,200.50", "Amount must be a finite number; payment 3 .*1,200.50"),
        ("V7", "", "V7 must be a finite number; payment 3 "),
        ("V7", "inf", "V7 must be a finite number; payment 3 .*inf"),
        ("Class", "-1", "Class must be 0 or 1; payment 3 .*-1"),
    ],
)
def test_a_bad_cell_is_named(payments, tmp_path, column, value, message):
    table = payments.astype(object)
    table.loc[2, column] = value
    table.to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(ValueError, match=message):
        load_creditcard(tmp_path / "bad.csv")


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda table: table.drop(columns="Amount"), {}, r"lacks \['Amount'\]"),
        (lambda table: table.drop(columns="Class"), {}, "Class or target"),
        (lambda table: table[:0], {}, "only a header"),
        (lambda table: table, {"sep": ";"}, "between commas.*starts with 'Time;V1"),
        (lambda table: table, {"encoding": "utf-16"}, "UTF-8"),
    ],
)
def test_another_table_is_refused(payments, tmp_path, spoil, options, message):
    spoil(payments).to_csv(tmp_path / "bad.csv", index=False, **options)
    with pytest.raises(ValueError, match=message):
        load_creditcard(tmp_path / "bad.csv")


def test_an_interrupted_download_is_refused(payments, tmp_path):
    path = tmp_path / "creditcard.csv.gz"
    payments.to_csv(path, index=False)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="cannot be read"):
        load_creditcard(path)


def test_path_must_be_an_existing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load_creditcard(tmp_path / "absent.csv")
    with pytest.raises(TypeError, match=r"path must be .* got True"):
        load_creditcard(True)


def write_lines(payments, path, header=str, row=str):
    first, *rows = payments.to_csv(index=False).splitlines()
    path.write_text("\n".join([header(first), *map(row, rows)]))
    return path


@pytest.mark.parametrize(
    "changes",
    [
        {"row": lambda line: line + ","},
        {"row": lambda line: line + ",,"},
        {"row": lambda line: f"{line[:-1]}'{line[-1]}'"},
        {"header": str.lower},
        {"header": lambda line: line.upper().replace(",", ", ")},
    ],
)
def test_other_spellings_give_the_same_table(payments, tmp_path, changes):
    path = write_lines(payments, tmp_path / "creditcard.csv", **changes)
    assert_allclose(load_creditcard(path, as_frame=True).frame, payments)


def test_row_numbers_need_no_heading(payments, tmp_path):
    payments.to_csv(tmp_path / "creditcard.csv", index_label=False)
    loaded = load_creditcard(tmp_path / "creditcard.csv", as_frame=True)
    assert_allclose(loaded.frame, payments)


@pytest.mark.parametrize("time", [range(5), [0, 0, 1, 1, 2]])
def test_an_unnamed_last_field_never_shifts_the_columns(payments, tmp_path, time):
    table = payments.assign(Time=time)
    path = write_lines(table, tmp_path / "bad.csv", row=lambda line: line + ",0")
    with pytest.raises(ValueError, match="as its header, 31; the first has 32"):
        load_creditcard(path)


@pytest.mark.parametrize("name", ["Amount", "amount"])
def test_a_repeated_column_is_refused(payments, tmp_path, name):
    path = write_lines(
        payments, tmp_path / "bad.csv", lambda s: f"{s},{name}", lambda s: f"{s},1"
    )
    with pytest.raises(ValueError, match="repeats 'Amount'"):
        load_creditcard(path)
