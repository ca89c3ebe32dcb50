import csv
import io
import json
import subprocess
import sys

import pytest

from fairmon.cli.main import dispatch
from tests.support import OPTIONS, command, simulated_log

GOOD = "race,score,label\nA,0.2,0\nA,0.7,1\nB,0.6,0\n"


@pytest.fixture
def audit(tmp_path, capsys):
    def run(content, *options):
        path = tmp_path / "rows.csv"
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        status = dispatch(["audit", str(path), *(options or OPTIONS)])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (GOOD, ["--score", "scroe", "--group", "race"], "no column 'scroe' (score). Did you mean 'score'?"),
        (GOOD + "B,1.5,1\n", OPTIONS, "1 value in column 'score' ('1.5' in row 4) is outside 0 to 1"),
        (GOOD + "B,inf,1\n", OPTIONS, "outside 0 to 1"),
        (GOOD + "B,high,1\n", OPTIONS, "('high' in row 4) is not a number"),
        (GOOD + "B,0.5,2\n", OPTIONS, "it has '2' in 1 row"),
        (GOOD + "B,0,5,1\n", OPTIONS, "line 5 cannot be read, as the line has more cells than the header"),
        (GOOD + "B,0,5,1,1,1\n", OPTIONS, "line 5 cannot be read, as the line has more cells than the header"),
        (GOOD + '"B,0.5,1\nB,0.5,1\n', OPTIONS, "quote"),
        ("", OPTIONS, "the file is empty"),
        ("\n\n", OPTIONS, "the file is empty"),
        ("race,score,label\n", OPTIONS, "there are no rows"),
        ("race,score,label\nA,,1\n", OPTIONS, "no row has a value in 'score'"),
        ("race,score,label\n,0.5,1\n", OPTIONS, "'race' is empty in every row"),
        ("race,score,label\nA,0.5,0\n", [*OPTIONS, "--weight", "label"], "every weight in 'label' is zero"),
        ("race,score,label,score\nA,0.1,1,0.2\n", OPTIONS, "2 columns could be 'score'"),
        (GOOD + "".join(f"id{k},0.5,1\n" for k in range(10_001)), OPTIONS, "more than 10,000 groups"),
        (GOOD, [*OPTIONS, "--check", "calibraton"], "Did you mean 'calibration'?"),
        (GOOD, [*OPTIONS, "--check", "calibration=-1"], "must lie from 0 to 1"),
        (GOOD, [*OPTIONS, "--threshold", "4"], "--raw-score"),
        (GOOD, [*OPTIONS, "--where", "rcae = 'A'"], "Did you mean 'race'?"),
        (GOOD, [*OPTIONS, "--where", "true); SELECT (1"], "cannot be applied"),
        (GOOD, [*OPTIONS, "--where", "race = 'Z'"], "there are no rows where"),
        (GOOD, [*OPTIONS, "--reference", "White"], "race=White"),
        (GOOD, ["--score", "score", "--group", "race", "--check", "separation"], "needs a label column"),
        (GOOD, ["--score", "score"], "--group"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_exit_2(audit, content, options, message):
    status, out, err = audit(content, *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("name", ["gone.csv", "broken.parquet", "broken.xlsx", "broken.jsonl", "broken.csv.gz"])
def test_an_unreadable_file_is_named(tmp_path, capsys, name):
    if name.startswith("broken"):
        (tmp_path / name).write_text("{not what the name says")
    assert dispatch(["audit", str(tmp_path / name), *OPTIONS]) == 2
    assert name in capsys.readouterr().err


def test_json_has_the_published_columns_and_nulls(audit):
    status, out, err = audit(GOOD, *OPTIONS, "--format", "json")
    document = json.loads(out, parse_constant=pytest.fail)
    assert (status, list(document)) == (0, ["metrics", "checks", "rows"])
    assert list(document["metrics"][0]) == [
        "attributes",
        "group_values",
        "metric",
        "value",
        "ci_low",
        "ci_high",
        "n",
        "segment",
        "class_name",
    ]
    assert {"check_name", "attributes", "group_values", "observed", "tolerance", "status", "reason"} < set(
        document["checks"][0]
    )
    assert [row["value"] for row in document["metrics"] if row["metric"] == "tpr"] == [1, 1, None]
    assert "The decision is 1 when score > 0.5. Decision 1 is taken as favourable." in err


def test_a_score_at_the_threshold_is_decision_0(audit):
    out = audit(GOOD, *OPTIONS, "--threshold", "0.6", "--format", "json")[1]
    assert json.loads(out)["metrics"][0]["value"] == pytest.approx(1 / 3)


def test_group_names_stay_text_in_spreadsheets_and_terminals(audit):
    frame = simulated_log(200).replace({"race": {"A": "=cmd()", "B": "\x1b[2Jwipe"}}).rename(columns={"race": "@x"})
    options = ["--score", "score", "--group", "@x"]
    assert "\x1b" not in audit(frame, *options)[1]
    rows = list(csv.DictReader(io.StringIO(audit(frame, *options, "--format", "csv")[1])))
    assert '["=cmd()"]' in {row["group_values"] for row in rows}
    assert not any(row[column].startswith(("=", "@")) for row in rows for column in ("reference", "reason"))


def test_seventy_groups_stay_readable_and_the_failure_leads(audit):
    frame = simulated_log(60_000, shift=1.0)
    frame = frame.assign(site=frame.id % 16)
    status, out, _ = audit(frame, *OPTIONS, "--group", "site")
    lines = out.splitlines()
    assert status == 1
    assert lines[0].startswith("FAILED: calibration")
    assert lines[2] == "1. Scores are too low for people with race=C." and "\n2. " not in out
    assert len(lines) < 125 and max(map(len, lines)) <= 110


def test_strict_sets_the_exit_status(audit):
    assert audit(GOOD, *OPTIONS, "--strict")[0] == 1


def test_audit_and_import_load_no_heavy_library(tmp_path):
    (tmp_path / "rows.csv").write_text(GOOD)
    program = (
        "import sys, fairmon; assert 'numpy' not in sys.modules\n"
        "from fairmon.cli.main import dispatch; import fairmon.cli.commands.sql\n"
        f"dispatch(['audit', 'rows.csv', *{OPTIONS}])\n"
        "print({'prefect', 'great_expectations', 'xgboost', 'torch', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


def test_the_installed_command_has_help_and_a_version():
    assert "audit" in command("--help").stdout
    assert command("--version").stdout.startswith("fairmon 0.")
