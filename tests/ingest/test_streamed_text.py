"""Text files that span many of the chunks that they are read in."""

import json
import re

import pytest

import fairmon
from tests.ingest.reading import read
from tests.support import COLUMNS, assert_same, simulated_log


@pytest.mark.parametrize(
    ("encoding", "last_race"),
    [("utf-8", "two\nlines"), ("utf-8", 'a "quote"'), ("utf-16", "Métis"), ("utf-32", "Métis"), ("cp1252", "Métis")],
)
def test_what_only_the_last_row_holds_is_read_rightly(tmp_path, encoding, last_race):
    rows = simulated_log(5000).assign(race=lambda rows: rows.race + ", non-Hispanic")
    rows.loc[4999, "race"] = last_race
    rows.to_csv(tmp_path / "log.csv", encoding=encoding)
    found, expected = (fairmon.audit(data, groups="race", **COLUMNS) for data in (tmp_path / "log.csv", rows))
    assert_same(found.metrics, expected.metrics)


def test_a_nested_field_that_one_record_holds_is_found(tmp_path):
    records = [{"score": 0.3, "label": k % 2, "user": {"id": k} if k % 3 else None} for k in range(5000)]
    records[4000]["user"] = {"id": 4000, "race": "A"}
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    metrics = fairmon.audit(tmp_path / "log.jsonl", groups="user.race", **COLUMNS).metrics
    assert metrics.query("metric == 'base_rate'").n.tolist() == [5000, 1, 4999]


def table_of(values, name="group"):
    return f"{name},n\n" + "".join(f"{value},1\n" for value in values.split() * 5)


@pytest.mark.parametrize(
    ("encoding", "values"),
    [
        ("shift_jis", "女性 男性"),
        ("shift_jis", "女 男"),
        ("shift_jis", "アジア系 Other"),
        ("gbk", "女性 男性"),
        ("gbk", "女 男"),
        ("euc_kr", "여성 남성"),
        ("koi8_r", "жен муж"),
        ("cp1251", "Ж Б"),
        ("cp1251", "White Black Asian Другое"),
    ],
)
def test_another_encoding_is_never_garbled_in_silence_and_can_be_named(tmp_path, encoding, values):
    path = tmp_path / "a.csv"
    assert re.search("in 'group', bytes.*--encoding", read(path, table_of(values).encode(encoding), "group")[1])
    assert read(path, None, "n") == ([("1",)] * 5 * len(values.split()), "")
    result = fairmon.audit(path, groups="group", decision="n", encoding=encoding)
    assert not result.notes
    assert {found[0] for found in result.metrics.group_values if len(found)} == set(values.split())


def test_a_header_in_another_encoding_names_the_setting(tmp_path):
    with pytest.raises(fairmon.InputError, match=r"no column '性別'.*in the header, bytes.*--encoding"):
        read(tmp_path / "a.csv", table_of("F M", "性別").encode("shift_jis"), "性別", "n")
    with pytest.raises(fairmon.InputError, match="no encoding 'base64'"):
        fairmon.audit(tmp_path / "a.csv", groups="性別", decision="n", encoding="base64")


@pytest.mark.parametrize("content", [table_of("é F").encode("utf-16-le"), table_of("é F").encode("utf-16-be")])
def test_utf_16_needs_no_byte_order_mark(tmp_path, content):
    assert read(tmp_path / "a.csv", content, "group") == ([("é",), ("F",)] * 5, "")


def test_a_log_that_was_truncated_under_its_writer_is_read(tmp_path):
    assert read(tmp_path / "a.jsonl", bytes(99) + b'{"a": "x"}\n', "a")[0] == [("x",)]


@pytest.mark.parametrize(
    "values", ["Sí No", "été hiver", "Ö V", "€ €€ €€€", "18\u201325 \u2013", "Þórshöfn Hyvää", "½ 1"]
)
def test_windows_1252_is_read_however_many_its_accents(tmp_path, values):
    found, _ = read(tmp_path / "a.csv", table_of(values).encode("cp1252"), "group")
    assert [cell for (cell,) in found] == values.split() * 5


def test_cut_letters_cost_their_own_cells(tmp_path):
    content = table_of("女性 男性").encode() + ("女性".encode()[:-1] + b",1\n") * 3
    assert read(tmp_path / "a.csv", content, "group")[0][:10] == [("女性",), ("男性",)] * 5


def test_a_monitors_sources_can_differ_in_their_encoding(project):
    rows = simulated_log(200).replace({"race": {"A": "女"}})
    project.write("a.csv", rows).write_bytes(rows.drop(columns="label").to_csv(index=False).encode("shift_jis"))
    (project.config.parent / "labels.csv").write_bytes(rows[["id", "label"]].to_csv(index=False).encode("utf-32-be"))
    project.configure(encoding="shift_jis", labels={"path": "labels.csv", "encoding": "utf-32-be"})
    project.refresh()
    assert project.fates("labels") == {"used": 200}
    assert len(project.sql("FROM group_metrics WHERE group_values = ['女']"))
