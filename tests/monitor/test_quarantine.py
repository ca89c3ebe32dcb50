import pandas as pd
import pytest

from tests.support import Project, assert_same, simulated_log

ROWS = simulated_log(1000)[["id", "ts", "race", "score", "label"]].assign(w=1.5, product="loan")
GOOD = {"id": 5000, "ts": "2025-01-06 12:00:00", "race": "A", "score": 0.5, "label": 1, "w": 1, "product": "loan"}
BAD_ROWS = {
    "score is outside 0 to 1": {"score": "inf"},
    "score is not a number": {"score": "high"},
    "score is missing": {"score": "NaN"},
    "w is negative or infinite, which a weight cannot be": {"w": -1},
    "ts is missing or not a time from 1971 to now": {"ts": "1970-01-01"},
    "label is neither of its two values": {"label": "maybe"},
}
BAD_LINES = {
    "a.csv": {
        "the line has more cells than the header": "5001,2025-01-06,A,0,5,1,1,loan,,more",
        "a quote is not closed where its cell ends": '5002,2025-01-06,"A,0.5,1,1,loan',
    },
    "a.jsonl": {"the line is not a JSON object": '{"id": 5001, "score": '},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BAD_LINES)
def test_bad_rows_are_listed_and_counted_and_never_averaged_in(project, tmp_path, name):
    keys = {"weight": "w", "where": "product = 'loan'"}
    clean = Project(tmp_path / "clean", **keys)
    clean.write(name, ROWS)
    clean.refresh()
    project.configure(**keys)
    bad = pd.DataFrame([GOOD | fault | {"id": 6000 + k} for k, fault in enumerate(BAD_ROWS.values())])
    path = project.write(name, pd.concat([ROWS[:500], bad, ROWS[500:]]))
    lines = path.read_text().splitlines(keepends=True)
    lines[-100:-100] = [line + "\n" for line in BAD_LINES[name].values()]
    path.write_text("".join(lines))
    project.write(f"copy of {name}", ROWS).write_text("".join(lines))
    run = project.refresh()

    reasons = [*BAD_ROWS, *BAD_LINES[name]]
    assert run.faults == [] and f"In quarantine: {len(reasons)} rows" in " ".join(run.lines)
    assert "'maybe'" in " ".join(run.lines)
    listed = project.sql("FROM quarantine ORDER BY row_number")
    assert [found[: len(reason)] for found, reason in zip(listed.reason, reasons, strict=True)] == reasons
    assert listed.row_number.tolist() == [*range(501, 507), *range(907, 907 + len(BAD_LINES[name]))]
    assert (project.count(), project.count("n_rejected")) == (1000, len(reasons))
    assert_same(*(each.in_order("group_metrics") for each in (project, clean)))


@pytest.mark.parametrize(
    ("lost", "keys", "passing"),
    [
        ("race == 'C' and id % 40 == 0", {}, {"A", "B"}),
        ("race == 'C' and id % 10 == 0", {}, set()),
        ("race == 'C' and id % 10 == 0", {"max_rejected_share": 0.2}, {"A", "B", "C"}),
    ],
)
def test_a_group_or_window_that_loses_too_many_rows_cannot_pass(project, lost, keys, passing):
    rows = simulated_log(30_000)
    project.configure(checks={"calibration": 0.05}, **keys)
    project.write("a.parquet", rows.assign(score=rows.score.mask(rows.eval(lost), 1.5)))
    project.refresh()
    passed = project.sql("SELECT group_values[1] AS race FROM check_results WHERE status = 'pass' AND attributes != []")
    assert set(passed.race) == passing


def test_a_corrected_row_takes_the_place_of_a_bad_one(project):
    project.write("b.csv", ROWS.assign(score=ROWS.score.mask(ROWS.index < 3, 7)))
    project.refresh()
    project.write("a-fix.csv", ROWS[:3])
    project.refresh()
    assert (project.count(), project.count("n_rejected")) == (1000, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("b.parquet", lambda content: content[:-100], "cannot be read"),
        ("b.parquet", lambda content: content[:200] + b"\xff" * 4000 + content[4200:], "cannot be read"),
        ("b.csv.gz", lambda content: content[:-100], "cannot be read"),
        ("b.csv", lambda content: content.replace(b"score", b"prob"), "no column 'score'"),
    ],
)
def test_one_unreadable_file_blocks_no_other_and_is_reported_until_it_is_mended(project, name, spoil, message):
    project.write("a.csv", ROWS)
    whole = (path := project.write(name, simulated_log(500, day=1))).read_bytes()
    path.write_bytes(spoil(whole))
    for _ in range(2):
        (fault,) = project.refresh().faults
        assert f"logs/{name}" in str(fault) and message in str(fault) and fault.exit_status == 2
        assert project.count() == 1000
    assert project.sql("FROM input_files WHERE status = 'unreadable'").path.tolist() == [f"logs/{name}"]
    path.write_bytes(whole)
    assert (project.refresh().faults, project.count()) == ([], 1500)
    path.write_bytes(spoil(whole))
    assert (len(project.refresh().faults), project.count()) == (1, 1500)


def test_a_field_that_no_record_of_one_file_has_is_empty(project):
    project.write("a.jsonl", ROWS)
    project.write("b.jsonl", simulated_log(50, day=1).drop(columns="label"))
    (project.folder / "logs" / "c.jsonl").touch()
    assert project.refresh().faults == []
    assert (project.count(), project.count("n_labelled")) == (1050, 1000)


@pytest.mark.parametrize("n_rows", [5, 1000])
@pytest.mark.parametrize("stray", [pd.Timestamp("2000-01-01"), pd.Timestamp.now() + pd.Timedelta(days=9)])
@pytest.mark.slow
def test_a_time_far_from_the_others_costs_its_own_row(project, stray, n_rows):
    project.configure(window="hour")
    project.write("a.csv", ROWS.assign(ts=ROWS.ts.mask(ROWS.index == 3, stray))[:n_rows])
    assert project.refresh().faults == []
    assert (project.count(), project.count("n_rejected")) == (n_rows - 1, 1)
    assert len(project.sql("FROM windows")) <= 24


@pytest.mark.parametrize(("n_old", "date"), [(1, "2021-06-01"), (50, "2005-06-01")])
def test_real_history_is_kept_however_thin_or_old(project, n_old, date):
    project.configure(window="quarter")
    project.write("a.csv", ROWS.assign(ts=ROWS.ts.mask(ROWS.index < n_old, pd.Timestamp(date))))
    project.refresh()
    assert (project.count(), project.count("n_rejected")) == (1000, 0)


def test_versions_stay_as_they_are_written(project):
    project.configure(model_version="v")
    project.write("a.csv", ROWS.assign(v=["2.0", "1.10", "2", "1.1"] * 250))
    project.refresh()
    assert set(project.sql("FROM windows").model_version) == {"2.0", "1.10", "2", "1.1"}


def test_a_code_for_no_score_is_rejected_until_it_is_known(project):
    project.configure(raw_score=True, threshold=660)
    project.write("a.csv", ROWS.assign(score=(300 + 550 * ROWS.score).round().mask(ROWS.id < 50, 9999)))
    project.refresh()
    assert project.fates() == {"used": 950, "rejected": 50}
    project.configure(known=["9999"])
    project.refresh()
    assert project.fates() == {"used": 1000}
