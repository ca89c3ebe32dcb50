"""JSON records whose fields vary."""

import json

import pytest

from fairmon import InputError
from tests.ingest.reading import read


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.jsonl"


def lines(*records):
    return "".join((record if isinstance(record, str) else json.dumps(record)) + "\n" for record in records)


GOOD = {"out": {"score": 0.5}, "user": {"race": "A"}}
DEEP = "[" * 2000 + "]" * 2000


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (GOOD | {"out": "timeout"}, "out is not an object"),
        (GOOD | {"user": ["denied"]}, "user is not an object"),
        (GOOD | {"user": {"race": {"error": 503}}}, "user.race holds nested JSON in place of a value"),
        (f'{{"user": {{"race": {DEEP}}}}}', "user.race holds nested JSON in place of a value"),
        (DEEP, "the line is not a JSON object"),
        ('[{"error": 503}]', "the line is not a JSON object"),
        ('"upstream error"', "the line is not a JSON object"),
        ("Traceback (most recent call last):", "the line is not a JSON object"),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("place", [0, 250])
def test_a_bad_record_costs_one_row(path, bad, fault, place):
    text = lines(*[GOOD] * place, bad, GOOD, GOOD)
    expected = [*[("0.5", "A")] * place, fault, ("0.5", "A"), ("0.5", "A")]
    assert read(path, text, "out.score", "user.race", lenient=True)[0] == expected
    with pytest.raises(InputError, match=f"in row {place + 1}, {fault}"):
        read(path, text, "out.score", "user.race")


def test_deep_nesting_elsewhere_in_a_record_costs_nothing(path):
    deep = '{"score": 1, "trace": ' + '{"a":' * 2000 + "1" + "}" * 2001
    assert read(path, lines(deep, {"score": 0}), "score")[0] == [("1",), ("0",)]


def test_a_cut_letter_costs_its_own_row(path):
    line = '{"race": "Européen"}\n'.encode()
    found, _ = read(path, line + line[:16] + b"\n" + line + line[:16], "race", lenient=True)
    assert found == [("Européen",), "the line is not a JSON object"] * 2


@pytest.mark.parametrize("renamed", [lambda race: {"ethnicity": race}, lambda race: {"user": {"group": race}}])
@pytest.mark.parametrize("is_new", [lambda k: k >= 300, lambda k: k < 300, lambda k: k % 3 == 0])
def test_rows_with_a_renamed_field_are_not_taken_to_have_no_value(path, renamed, is_new):
    text = lines(*({"id": k, **(renamed("AB"[k % 2]) if is_new(k) else {"race": "AB"[k % 2]})} for k in range(400)))
    found, _ = read(path, text, "id", "race", lenient=True)
    assert ["race seems to be renamed" in row for row in found] == [is_new(k) for k in range(400)]
    with pytest.raises(InputError, match=r"race seems to be renamed (ethnicity|user\.group)"):
        read(path, text, "id", "race")


def test_a_field_that_is_only_left_out_is_empty_and_counted(path):
    records = [{"decision": k % 2, **({"label": k // 2 % 2} if k < 60 else {"pending": True})} for k in range(100)]
    found, notes = read(path, lines(*records), "decision", "label")
    assert [label for _, label in found[58:62]] == ["1", "1", None, None]
    assert "'label' is left out of 40 records" in notes


def test_spellings_that_vary_between_records_are_one_field(path):
    text = lines(*[{"user": {"race": "A"}}] * 300, {"User": {"RACE": "B"}}, {"user.race": "C"}, {"user": None})
    assert read(path, text, "user.race")[0][299:] == [("A",), ("B",), ("C",), (None,)]


def test_values_are_read_as_written(path):
    values = ['"a\\"b\\u00e9"', "12345678901234567890123", "2.0", "true", "null", '"null"', '["A", "B"]', "NaN"]
    found, _ = read(path, lines(*(f'{{"a/b~": {value}, "": 1}}' for value in values)), "a/b~")
    assert [cell for (cell,) in found] == ['a"bé', values[1], "2.0", "true", None, "null", '["A","B"]', "NaN"]


def test_a_key_that_a_record_has_twice_is_refused_unless_its_values_agree(path):
    assert read(path, '{"score": 1, "score": 1}', "score")[0] == [("1",)]
    with pytest.raises(InputError, match="'score' twice"):
        read(path, '{"score": 1, "score": 0}', "score")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "field"), [("v", '"v": {}'), ("model.v (new)", '"model": {{"v (new)":{} }}')])
def test_a_version_that_is_a_number_keeps_its_final_zeros(project, name, field):
    start = '{"ts": "2025-01-06", "race": "A", "score": 0.50, "label": 1, "other": {"v": 7.70}, '
    versions = ["1.1", "1.10", '"1.10"', "1.100", "2.0", "3"]
    (project.folder / "logs/a.jsonl").write_text(lines(*(start + field.format(each) + "}" for each in versions)))
    project.configure(id=None, model_version=name)
    project.refresh()
    found = project.sql("SELECT model_version, n_rows FROM windows").itertuples(index=False)
    assert dict(found) == {"1.1": 1, "1.10": 2, "1.100": 1, "2.0": 1, "3": 1}
