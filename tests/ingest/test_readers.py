import gzip
import json
from datetime import datetime

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import fairmon
from fairmon.database import connect
from fairmon.ingest.formats.frames import open_frame
from fairmon.ingest.source import Wanted
from fairmon.ingest.times import time
from tests.support import COLUMNS, assert_same, pick, simulated_log

ROWS = simulated_log(300).round({"score": 3}).replace({"race": {"A": "Métis, other", "B": 'O\'Brien "B"'}})
ROWS = ROWS.assign(w=(ROWS.x.abs() * 2000).round(2))[["race", "score", "label", "w", "segment"]]
CLEAN = ROWS.to_csv(index=False)


def metrics(data, **options):
    return fairmon.audit(data, **{"groups": "race", "weight": "w", **COLUMNS, **options}).metrics


def with_column(**columns):
    return ROWS.assign(**columns).to_csv(index=False)


MESSY = {
    "semicolons and decimal commas": ROWS.to_csv(index=False, sep=";", decimal=","),
    "tabs": ROWS.to_csv(index=False, sep="\t"),
    "pipes": ROWS.to_csv(index=False, sep="|"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "titles": 'Loan audit,,,,\n"Made on\nMonday"\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n", 5),
    "footer": CLEAN + "\nTotal,150.2,148,,\nExported by the loan system\n",
    "repeated header": CLEAN + CLEAN.partition("\n")[0],
    "header case and spaces": CLEAN.replace("race,score,label", " RACE , Score,LABEL ", 1),
    "value case and spaces": with_column(race=ROWS.race.where(ROWS.index % 5 > 0, " " + ROWS.race.str.swapcase())),
    "yes and no": with_column(label=ROWS.label.map({1: "Yes", 0: "no "})),
    "true and false": with_column(label=ROWS.label == 1),
    "labels as floats": with_column(label=ROWS.label * 1.0),
    "percentages": with_column(score=ROWS.score.map("{:.1%}".format)),
    "thousands": with_column(w=ROWS.w.map("{:,.2f}".format)),
    "european thousands": with_column(w=ROWS.w.map("{:,.2f}".format).str.translate(str.maketrans(",.", ".,"))),
    "line break in a cell": with_column(segment="two\nlines"),
    "trailing separators": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
}


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_file_gives_the_clean_result(tmp_path, name):
    content = MESSY[name]
    (path := tmp_path / "it's [a] log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_same(metrics(path), metrics(ROWS))


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    ("name", "encoding"), [("≥65", "utf-8"), ("Ж", "utf-8"), ("€5", "utf-8"), ("é", "cp1252"), ("ÄÖÜ", "cp1252")]
)
def test_rare_letters_are_read_as_written(tmp_path, name, encoding, rows):
    (path := tmp_path / "rows.csv").write_text("race,score,label\nA,0.5,0\n" + f"{name},0.3,1\n" * rows, encoding)
    assert pick(metrics(path, weight=None), [name], metric="base_rate").n == rows


def test_every_format_gives_the_same_result(tmp_path):
    ROWS.to_parquet(tmp_path / "rows[1].parquet")
    ROWS.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    ROWS.to_json(tmp_path / "rows.json", orient="records")
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with pd.ExcelWriter(tmp_path / "rows.xlsx") as book:
        pd.DataFrame({"About": ["this book"]}).to_excel(book, sheet_name="Notes")
        ROWS.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
    in_memory = [pa.table(ROWS), duckdb.from_df(ROWS), ROWS.to_dict("list"), ROWS.astype({"race": "category"})]
    for data in [*tmp_path.iterdir(), *in_memory, ROWS.astype(object), ROWS.convert_dtypes()]:
        assert_same(metrics(data), metrics(ROWS))


def test_files_of_different_formats_are_audited_together(tmp_path):
    ROWS[:100].to_parquet(tmp_path / "a.parquet")
    ROWS[100:].assign(label=ROWS.label == 1).rename(columns=str.upper).to_csv(tmp_path / "b.csv")
    (tmp_path / "_SUCCESS").touch()
    for data in (tmp_path, tmp_path / "*.*", [tmp_path / "a.parquet", tmp_path / "b.csv", tmp_path / "a.parquet"]):
        assert_same(metrics(data), metrics(ROWS))


def test_nested_fields_have_dotted_names(tmp_path):
    records = [{"model": {"score": row.score}, **row._asdict(), "score": None} for row in ROWS.itertuples()]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    pd.DataFrame(records).to_parquet(tmp_path / "rows.parquet")
    for data in [*tmp_path.iterdir(), pa.Table.from_pylist(records)]:
        assert_same(metrics(data, score="model.score"), metrics(ROWS))


def test_types_are_never_guessed_from_the_first_rows(tmp_path):
    (path := tmp_path / "rows.csv").write_text("race,score,label\n" + "7,0,0\n" * 40_000 + "007,0.7,1\nF,1,1\n")
    found = metrics(path, weight=None)
    assert pick(found, ["007"], metric="mean_score").value == 0.7
    assert pick(found, ["F"], metric="mean_score").n == 1


def test_blank_groups_are_one_missing_group_in_every_input(tmp_path):
    frame = ROWS.assign(race=[None, "", " ", "NA", "A"] * 60)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_same(metrics(path), metrics(frame))
    assert [pick(metrics(path), [value], metric="base_rate").n for value in (None, "NA")] == [180, 60]


def test_numeric_groups_with_gaps_keep_their_plain_spelling():
    assert pick(metrics(ROWS.assign(race=[1, 2, None] * 100)), ["2"], metric="base_rate").n == 100


def test_where_sees_numbers_as_numbers(tmp_path):
    (path := tmp_path / "rows.csv").write_text(CLEAN)
    for data in (path, ROWS):
        assert_same(
            metrics(data, where="W > 900 AND segment = 'old'"), metrics(ROWS.query("w > 900 and segment == 'old'"))
        )


def test_where_sees_dates_as_dates():
    frame = ROWS.assign(day=["12/31/2023", "1/15/2024", "2/1/2024"] * 100)
    for where in ("day >= '2024-01-02'", "year(day) = 2024"):
        assert_same(metrics(frame, where=where), metrics(frame[frame.day != "12/31/2023"]))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_score_at_the_threshold_is_not_above_it_in_any_precision(dtype):
    frame = ROWS.assign(score=[0.29, 0.3, 0.31] * 100).astype({"score": dtype})
    assert pick(metrics(frame, weight=None, threshold=0.3), [], metric="selection_rate").value == pytest.approx(1 / 3)


def test_periods_are_groups_under_their_own_names():
    frame = ROWS.assign(race=pd.Period("2024-01"))
    assert pick(metrics(frame), ["2024-01"], metric="base_rate").n == 300


def test_text_labels_and_decisions_need_their_positive_value():
    words = ROWS.assign(
        label=ROWS.label.map({1: "Repaid", 0: "defaulted"}),
        outcome=ROWS.score.gt(0.5).map({True: "hired", False: "no"}),
    )
    assert_same(metrics(words, positive="repaid", decision="outcome", selected="Hired"), metrics(ROWS))
    with pytest.raises(fairmon.InputError, match="Say which counts as 1 with --positive"):
        metrics(words)
    with pytest.raises(fairmon.InputError, match="Did you mean 'Repaid'"):
        metrics(words, positive="repayd")


def test_an_ambiguous_comma_is_refused_until_the_mark_is_named():
    frame = ROWS.assign(w=["1,500", "2"] * 150)
    with pytest.raises(fairmon.InputError, match=r"'1,500'.*--decimal"):
        metrics(frame)
    assert_same(metrics(frame, decimal=","), metrics(ROWS.assign(w=[1.5, 2] * 150)))
    assert_same(metrics(frame, decimal="."), metrics(ROWS.assign(w=[1500, 2] * 150)))


@pytest.mark.parametrize(
    "options",
    [{}, {"weight": None, "where": "w > 1000"}, {"weight": None, "groups": ["w"], "bands": {"w": [1000]}}],
    ids=["weight", "where", "bands"],
)
def test_a_point_that_may_mark_thousands_is_refused_until_the_mark_is_named(options):
    def audit(values, **more):
        return fairmon.audit(
            ROWS.assign(w=values * 150), **{"score": "score", "groups": "race", "weight": "w"} | options | more
        )

    with pytest.raises(fairmon.InputError, match=r"point in '1\.500'.*--decimal"):
        audit(["1.500", "900"])
    assert_same(audit(["1.500", "900"], decimal=",").metrics, audit([1500, 900]).metrics)


@pytest.mark.parametrize(
    "values", [["1.125", "2"], ["512.345", "600"], ["1.125", "900", "0.125"], ["1.125", "900", "2.5"]]
)
def test_three_decimals_alone_raise_no_doubt(values):
    written = values * (300 // len(values))
    assert_same(metrics(ROWS.assign(w=written)), metrics(ROWS.assign(w=[*map(float, written)])))


def read_times(values, date_order=None):
    with connect() as connection:
        source = open_frame(connection, pd.DataFrame({"ts": values}), Wanted(["ts"]))
        moment = time(connection, source, source.column("ts", "time"), date_order)
        return connection.sql(f"SELECT {moment.value}, {moment.is_utc} FROM {source.relation}").fetchall()


@pytest.mark.parametrize(
    ("value", "is_utc"),
    [
        ("2024-04-23 15:30:00", False),
        ("2024-04-23T15:30", False),
        ("2024/04/23 15:30:00", False),
        ("2024-04-23T15:30:00.000Z", True),
        ("2024-04-23T17:30:00+02:00", True),
        ("2024-04-23 10:00:00-0530", True),
        ("2024-04-23 15:30:00 UTC", True),
        ("23/04/2024 15:30", False),
        ("4/23/2024 3:30 PM", False),
        ("4/23/24 3:30:00 pm", False),
        ("23.04.2024 15:30:00", False),
        ("23-Apr-2024 15:30", False),
        ("April 23, 2024 3:30 PM", False),
        ("Tue, 23 Apr 2024 15:30:00 GMT", True),
        (1713886200, True),
        ("1713886200000", True),
        (1713886200000000000, True),
        (45405.645833333, False),
        (pd.Timestamp("2024-04-23 11:30", tz="America/New_York"), True),
    ],
)
def test_spellings_of_one_time(value, is_utc):
    assert read_times([value]) == [(datetime(2024, 4, 23, 15, 30), is_utc)]


@pytest.mark.parametrize("value", ["2024-04", "Apr 2024", 202404, 20240401, "1 April 2024", "01.04.2024"])
def test_spellings_of_one_date(value):
    assert read_times([value]) == [(datetime(2024, 4, 1), False)]


def test_day_and_month_are_never_guessed():
    for value in ("01/02/2024", "23/04/24"):
        with pytest.raises(fairmon.InputError, match="date_order"):
            read_times([value])
    assert read_times(["01/02/2024"], "mdy")[0][0] == datetime(2024, 1, 2)
    assert read_times(["01/02/2024", "13/02/2024"])[0][0] == datetime(2024, 2, 1)


def test_one_odd_time_does_not_change_how_the_others_are_read():
    moment = datetime(2024, 4, 23, 15, 30)
    assert [row[0] for row in read_times(["1713886200", "soon", "2024-04-23 15:30"])] == [moment, None, moment]


def test_a_number_is_cut_into_bands(tmp_path):
    frame = ROWS.assign(race=["24,5", "25", "59", "60", "Declined", None] * 50)
    found = metrics(frame, bands={"race": [25, 60]})
    names = ["under 25", "25 to under 60", "60 or more", "Declined", None]
    assert [pick(found, [name], metric="base_rate").n for name in names] == [50, 100, 50, 50, 50]


def test_partition_folders_are_columns_and_unfinished_files_are_not_read(tmp_path):
    ROWS.to_parquet(tmp_path / "log", partition_cols=["race"])
    for junk in ("_temporary/0/part.parquet", "part.parquet.tmp", ".part.parquet.crc"):
        (path := tmp_path / "log" / junk).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("half")
    assert_same(metrics(tmp_path / "log"), metrics(ROWS))


@pytest.mark.parametrize(
    ("text", "moment", "is_utc"),
    [
        ("2026030223", "23:00:00", False),
        ("202603022341", "23:41:00", False),
        ("20260302234127", "23:41:27", False),
        ("20260302T234127Z", "23:41:27", True),
        ("2026-03-02 23:41:27,500", "23:41:27.5", False),
        ("02Mar2026:23:41:27", "23:41:27", False),
        ("02/Mar/2026:23:41:27 +0100", "22:41:27", True),
        ("2026-03-02 11:41:27 PM", "23:41:27", False),
        ("2026/03/02 12:30AM", "00:30:00", False),
        ("2026-03-02 11:00:00 EST", "16:00:00", True),
        ("2026-03-02 11:00:00 America/New_York", "16:00:00", True),
        ("2026-03-02 11:00:00 IST", None, False),
    ],
)
def test_times_as_other_systems_write_them(text, moment, is_utc):
    assert read_times([text]) == [(moment and pd.Timestamp(f"2026-03-02 {moment}"), is_utc)]
