"""Names and types of columns, in every kind of input."""

import json
import uuid
from datetime import date, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import fairmon
from fairmon.database import connect
from fairmon.ingest.formats.frames import open_frame
from fairmon.ingest.source import Wanted
from tests.support import pick


def audited(data, **options):
    return fairmon.audit(data, **{"score": "score", "groups": ["g"], **options}).metrics


def mean_score(data, **options):
    return pick(audited(data, **options), [], metric="mean_score").value


def in_form(form, folder, names, rows):
    frame, path = pd.DataFrame(rows, columns=names), folder / f"rows.{form}"
    table = pa.table([pa.array(column) for column in zip(*rows, strict=True)], names=names)
    if form == "csv":
        frame.to_csv(path, index=False)
    elif form == "xlsx":
        frame.to_excel(path, index=False)
    elif form == "parquet":
        pq.write_table(table, path)
    elif form == "jsonl":
        pairs = (
            ", ".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in zip(names, row, strict=True)) for row in rows
        )
        path.write_text("".join(f"{{{line}}}\n" for line in pairs))
    return {"pandas": frame, "arrow": table}.get(form, path)


FORMS = ["csv", "xlsx", "parquet", "jsonl", "pandas", "arrow"]


@pytest.mark.parametrize("form", FORMS)
def test_an_exact_name_wins_copies_are_one_column_and_anything_else_is_refused(tmp_path, form):
    differing, copies = [(0.75, 0.25, "A")] * 2, [(0.25, 0.25, "A")] * 2
    data = in_form(form, tmp_path, ["Score", "score", "g"], differing)
    assert (mean_score(data), mean_score(data, score="Score")) == (0.25, 0.75)
    with pytest.raises(fairmon.InputError, match="2 columns could be 'SCORE'"):
        mean_score(data, score="SCORE")
    for names in (["score", "score", "g"], ["Score", "SCORE", "g"]):
        assert mean_score(in_form(form, tmp_path, names, copies)) == 0.25
    with pytest.raises(fairmon.InputError, match="Rename one"):
        mean_score(in_form(form, tmp_path, ["score", "score", "g"], differing))


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "pandas"])
def test_any_name_can_be_used(tmp_path, form):
    names = [
        'it\'s "q"',
        "a.b",
        "a\nb" if form == "csv" else "a\0b",
        "file_row_number",
        "row_number",
        "{x}%s$1",
        "",
        "rowid",
        "c0",
    ]
    data = in_form(form, tmp_path, names, [(0.25, "A", "B", "C", 2, 1, "x", 0, "y")] * 2)
    found = audited(data, score=names[0], groups=names[1:4], weight=names[4], label=names[5], decision="rowid")
    assert pick(found, ["A", "B", "C"], metric="mean_score").value == 0.25


def test_columns_with_several_levels_are_named_by_tuples():
    frame = pd.DataFrame({("model", "p"): [0.25, 0.75], ("who", "g"): ["A", "B"], ("who", 3): [1, 2]})
    assert mean_score(frame, score=("model", "p"), groups=[("who", "g")]) == 0.5


SCORES = [0.25, 0.5, 0.75, None]


@pytest.mark.parametrize(
    "scores",
    [
        pd.Series(SCORES, dtype="float16"),
        pd.Series(SCORES, dtype="category"),
        pd.Series(SCORES, dtype="Sparse[float]"),
        pd.Series(SCORES, dtype="Float32"),
        pd.Series([Decimal("0.25"), "0,5", np.float32(0.75), pd.NA]),
        pa.array(SCORES, pa.float16()),
        pa.array(SCORES).dictionary_encode(),
        pa.array(SCORES).cast(pa.decimal256(60, 3)),
        pa.array(SCORES).cast(pa.decimal32(5, 3)),
        pc.run_end_encode(pa.array(SCORES)),
        pa.array([b"0.25", b"0,5", b"0.75", None]),
        [0.25, "0,5", 0.75, float("nan")],
    ],
    ids=lambda scores: str(getattr(scores, "dtype", getattr(scores, "type", "list"))),
)
def test_a_score_of_any_type(scores):
    assert mean_score({"score": scores, "g": ["A"] * 4}) == 0.5


@pytest.mark.parametrize(
    "pair",
    [
        pd.Series([b"\xff", "é".encode()]),
        pd.Series([10**30, 10**30 + 1]),
        pd.Series([1, "a"], dtype="category"),
        pd.cut(pd.Series([1, 9]), [0, 5, 10]),
        pd.Series([date(2024, 1, 1), timedelta(1)]),
        pd.Series([["A", "B"], ("A",)]),
        pa.table(pd.DataFrame({"g": pd.period_range("2024-01", periods=2, freq="M")}))["g"],
        pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes], pa.uuid()),
        pa.array([[("a", 1)], [("a", 2)]], pa.map_(pa.string(), pa.int8())),
        pa.array(["a", "b"], pa.string_view()),
        pa.array([1, 2], pa.duration("s")),
        pa.array([1, 2], pa.time32("s")),
        pl.Series([1, 2], dtype=pl.Int128),
        pl.Series(["a", "b"], dtype=pl.Enum(["a", "b", "c"])),
        pl.Series(["a", "b"], dtype=pl.Categorical),
    ],
    ids=lambda pair: str(getattr(pair, "dtype", getattr(pair, "type", None)))[:20],
)
def test_groups_of_any_type_stay_apart(pair):
    data = {"score": [0.25, 0.75], "g": pair}
    found = audited(pl.DataFrame(data) if isinstance(pair, pl.Series) else data)
    assert sorted(found.query("metric == 'mean_score'").value) == [0.25, 0.5, 0.75]


def test_a_type_that_cannot_be_read_matters_only_if_its_column_is_used():
    frame = pd.DataFrame({"score": [0.25], "g": ["A"], "z": [1j]})
    assert mean_score(frame) == 0.25
    with pytest.raises(fairmon.InputError, match="column 'z' has a type that cannot be read"):
        mean_score(frame, groups=["z"])
    assert mean_score(duckdb.sql("SELECT 0.25 AS score, 'A' AS g, INTERVAL 1 DAY AS i, '101'::BIT AS b")) == 0.25


def test_nested_names_that_differ_in_case(tmp_path):
    table = pa.table({"out": [{"P": 0.75, "p": 0.25}], "g": ["A"]})
    pq.write_table(table, tmp_path / "a.parquet")
    for data in (table, table.to_pandas(), tmp_path / "a.parquet"):
        assert mean_score(data, score="out.p") == 0.25


@pytest.mark.parametrize("form", ["xlsx", "jsonl", "pandas"])
def test_a_decimal_comma_applies_only_to_what_was_text(tmp_path, form):
    frame = pd.DataFrame({"score": [12.125, "1.000,5", 2], "g": "A"})
    frame.to_excel(tmp_path / "rows.xlsx")
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    data = frame if form == "pandas" else tmp_path / f"rows.{form}"
    assert mean_score(data, raw_score=True, threshold=5, decimal=",") == pytest.approx(1014.625 / 3)


def cells(values, part):
    with connect() as connection:
        source = open_frame(connection, {"c": values}, Wanted(["c"]))
        sql = getattr(source.column("c", "test"), part)
        return [value for (value,) in connection.sql(f"SELECT {sql} FROM {source.relation}").fetchall()]


def test_an_id_that_has_lost_digits_is_known():
    assert cells([2.0**53 - 1, 2.0**53, None], "inexact_key") == [False, True, False]
    assert cells(np.array([2**24 - 1, 2**24], "float32"), "inexact_key") == [False, True]
    assert cells([2**62, 2**62 + 1], "key") == [str(2**62), str(2**62 + 1)]
    assert all(cells(["1.23457E+17", "1,23457E+17", "1e+16", "9007199254740992.0"], "inexact_key"))
    round_numbers = ["1e+05", "1.2e+07", "1,05e+08", "3e+14"]
    assert cells(round_numbers, "key") == ["100000", "12000000", "105000000", "300000000000000"]
    assert not any(cells(round_numbers, "inexact_key")) and all(cells(["1E+11", "1.23457e+11"], "inexact_key"))
    assert not any(cells(["9007199254740993", "12e45", "7.0", "a.b+c", None], "inexact_key"))


def test_a_version_stays_as_it_was_written():
    assert cells(["2.0", " 1.10", "1.1", "2"], "version") == ["2.0", "1.10", "1.1", "2"]
    assert cells([2.0, 2.1, float("nan")], "version") == ["2.0", "2.1", None]
