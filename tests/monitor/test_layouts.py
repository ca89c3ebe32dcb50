"""Monitors of nested, batched and served logs publish what a monitor of the flat rows does."""

import json
import os
import sqlite3
from unittest.mock import Mock

import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.ingest import reading
from fairmon.monitor.loading import additions
from tests import layouts
from tests.layouts import FLAT, as_served, batched, nested, write_lines
from tests.monitor.test_continued_reading import assert_as_if_read_at_once, run_whole
from tests.support import Project, assert_same

SERVED = {"id": "request_id", "time": "request_time", "score": "predictions"}
NAMES = {"names": {"race": "instances.race"}}
BATCHES = {"path": "logs/*", "explode": ["instances", "predictions"], **NAMES}


def by_position(project, rows=FLAT):
    project.write("../labels.csv", as_served(rows)[["request", "position", "label"]])
    return {"path": "labels.csv", "id": "request", "position": "position"}


def write_nested(project, rows):
    write_lines(project.folder / "logs/log.jsonl", nested(rows.assign(ts=as_served(rows).ts)))
    names = {"race": "request.applicant.race"}
    return {"predictions": {"path": "logs/*", "names": names}, "score": "response.probs[1]"}


def write_batches(project, rows):
    for k, record in enumerate(batched(rows)):
        write_lines(project.folder / f"logs/{rows.id.iloc[0]}-{k // 20}.jsonl", [record])
    return {"predictions": BATCHES, "score": "predictions", "labels": by_position(project)}


def write_sagemaker(project, rows):
    layouts.write_sagemaker(project.folder, rows, hours=4)
    sources = {"predictions": {"path": "logs", "format": "sagemaker", **NAMES}}
    return SERVED | sources | {"labels": {"path": "truth", "format": "sagemaker"}, "score": "predictions.score"}


def write_kserve(project, rows):
    layouts.write_kserve(project.folder, rows)
    return SERVED | {"predictions": {"path": "logs", "format": "kserve", **NAMES}, "labels": by_position(project)}


def write_databricks(project, rows):
    project.write(f"{rows.id.iloc[0]}.parquet", layouts.inference_table(rows))
    return SERVED | {"predictions": {"path": "logs", "format": "databricks", **NAMES}, "labels": by_position(project)}


# How each is written, and how many requests fail in each delivery.
LAYOUTS = {write_nested: 0, write_batches: 0, write_sagemaker: 0, write_kserve: 1, write_databricks: 2}
# The second delivery starts where a batch does.
CUT = next(b.id.iloc[0] for _, _, b in layouts.batches() if b.id.iloc[0] > 300)


def deliver(project, write, **keys):
    for rows in (FLAT[:CUT], FLAT[CUT:]):
        project.configure(**write(project, rows), window="day", **keys)
        assert project.refresh().faults == []


@pytest.mark.parametrize(
    "write", [pytest.param(write, marks=() if write is write_databricks else pytest.mark.slow) for write in LAYOUTS]
)
@pytest.mark.slow
def test_two_deliveries_give_the_tables_of_the_flat_rows(project, tmp_path, write):
    deliver(project, write)
    flat = Project(tmp_path / "flat", window="day")
    flat.write("log.parquet", as_served())
    flat.refresh()
    for table in ("group_metrics", "check_results"):
        assert_same(*(each.in_order(table) for each in (project, flat)))
    assert project.fates() == {"used": len(FLAT)} | ({"failed": 2 * LAYOUTS[write]} if LAYOUTS[write] else {})


@pytest.mark.slow
def test_uneven_batches_go_to_quarantine_and_a_growing_log_counts_each_line_once(project):
    good = batched()
    uneven, empty = good[1] | {"id": "u", "predictions": [0.5]}, good[0] | {"instances": [], "predictions": []}
    project.configure(predictions=BATCHES, score="predictions", label=None)
    for records in ([*good[:100], empty, uneven], [*good[100:], good[0]]):
        write_lines(project.folder / "logs/log.jsonl", records)
        assert project.refresh().faults == []
    assert project.fates() == {"used": len(FLAT), "repeat": 1, "rejected": 3, "empty": 1}
    assert set(project.sql("FROM quarantine").reason) == {"instances and predictions differ in length"}


def odd_capture():
    """SageMaker's lines, with a failed request and an uneven one after every 40."""
    for k, (key, ts, batch) in enumerate(layouts.batches()):
        request = json.dumps(layouts.instances(batch)), "JSON"
        answers = {key: list(batch.score)}
        answers |= {f"{key}u": {"predictions": [0.5] * 5}, f"{key}f": {"error": "down"}} if k % 40 == 39 else {}
        yield from (layouts.capture(name, ts, request, (json.dumps(body), "JSON")) for name, body in answers.items())


@pytest.mark.slow
@pytest.mark.parametrize("is_appended", [False, True])
def test_batches_are_read_together_or_from_where_they_were_left(project, tmp_path, monkeypatch, is_appended):
    monkeypatch.setattr(additions, "SHORTEST_LOG", 0)
    keys = SERVED | {"predictions": {"path": "logs", "format": "sagemaker", **NAMES}}
    project.configure(**keys)
    lines, opened = list(odd_capture()), Mock(wraps=reading.open_file)
    with monkeypatch.context() as patch:
        patch.setattr(reading, "open_file", opened)
        if is_appended:
            for some in (lines[:42], lines[42:]):
                write_lines(project.folder / "logs/log.jsonl", some)
                n_read = sum(file.n_read for file in project.refresh().loaded.files)
            assert n_read < len(FLAT)
        else:
            for k in range(0, len(lines), 42):
                write_lines(project.folder / f"logs/{k}.jsonl", lines[k : k + 42])
            project.refresh()
            assert opened.call_count == 1
    n_odd = len(list(layouts.batches())) // 40
    assert project.fates() == {"used": len(FLAT), "rejected": 5 * n_odd, "failed": n_odd}
    monkeypatch.setattr(reading, "_FEWEST_TO_JOIN", 100)
    assert_as_if_read_at_once(project, tmp_path)


@pytest.mark.slow
def test_monitors_that_share_a_parse_both_count_its_failed_requests(project, tmp_path):
    lines = [line for line in odd_capture() if not line["eventMetadata"]["inferenceId"].endswith("u")]
    write_lines(project.folder / "logs/log.jsonl", lines)
    project.configure(**SERVED, predictions={"path": "logs", "format": "sagemaker"}, groups=["instances.race"])
    other = project.config.read_text().replace("monitors.m", "monitors.other").replace(".race", ".sex")
    project.config.write_text(project.config.read_text() + other)
    for name in ("m", "other"):
        run_whole(project, name, tmp_path)
        assert project.fates(monitor=name) == {"used": len(FLAT), "failed": len(lines) // 41}
    assert len(list(tmp_path.glob("*.aside"))) == 1


@pytest.mark.slow
def test_a_response_that_kserve_writes_later_ends_its_requests_failure(project):
    project.configure(**write_kserve(project, FLAT))
    late = project.folder / "logs/r1-response.json"
    record, next_hour = json.loads(late.read_text()), late.stat().st_mtime + 3600
    late.unlink()
    project.refresh()
    assert project.fates() == {"used": len(FLAT) - 3, "failed": 2}
    os.utime(write_lines(late, [record]), (next_hour, next_hour))
    project.refresh()
    assert project.fates() == {"used": len(FLAT), "failed": 1}


@pytest.mark.slow
def test_a_kserve_pair_counts_once_while_its_files_come_and_go(project):
    project.configure(**SERVED, predictions={"path": "logs", "format": "kserve", **NAMES}, label=None)
    bodies = {"request": {"instances": [{"race": "A"}]}, "response": {"predictions": [0.7]}}

    def write(key, kind, hour):
        ts = pd.Timestamp("2025-01-06") + pd.Timedelta(hours=hour)
        path = write_lines(
            project.folder / f"logs/{key}-{kind}.json", [layouts.kserve_record(key, ts, kind, bodies[kind])]
        )
        os.utime(path, (ts.timestamp(), ts.timestamp()))
        return path

    first = write("a", "request", 0.1)
    write("a", "response", 0.2)
    write("b", "request", 2.9)
    project.refresh()
    assert project.fates() == {"used": 1, "failed": 1}
    write("b", "response", 3.1)
    first.unlink()
    project.refresh()
    assert project.fates() == {"used": 2}


@pytest.mark.slow
def test_a_request_is_erased_with_all_its_rows(project, capsys):
    stored, other, later, *_, unread = (line for line in batched() if len(line["labels"]) == 3)
    project.configure(**write_batches(project, FLAT[:CUT]))
    project.refresh()
    assert dispatch(["erase", stored["id"], unread["id"], f"{other['id']}#1", "-c", str(project.config)]) == 0
    assert project.fates()["erased"] == 4
    assert stored["id"] not in capsys.readouterr().out
    write_batches(project, FLAT[CUT:])
    project.refresh()
    assert project.fates() == project.fates("labels") == {"used": len(FLAT) - 7, "erased": 7}
    project.config.write_text(project.config.read_text().replace("monitors.m", "monitors.successor"))
    assert dispatch(["erase", later["id"], "-c", str(project.config)]) == 0
    assert project.fates()["erased"] == 10


@pytest.mark.slow
def test_a_change_of_layout_reads_the_files_again(project):
    project.configure(**write_nested(project, FLAT))
    project.refresh()
    project.configure(predictions={"path": "logs/*", "names": {"race": "request.applicant.sex"}})
    project.refresh()
    assert {"F", "M"} == {values[0] for values in project.sql("FROM group_metrics").group_values if len(values)}


@pytest.mark.slow
def test_small_files_take_their_times_from_their_folders(project, monkeypatch):
    monkeypatch.setattr(reading, "open_file", opened := Mock(wraps=reading.open_file))
    for hour, rows in FLAT.groupby(FLAT.ts.dt.floor("6h")):
        project.write(f"{hour:year=%Y/month=%m/day=%d/hour=%H}/a.csv", rows.drop(columns="ts"))
        project.write(f"{hour:%Y/%m/%d/%H}/a.csv", rows.drop(columns="ts").assign(id=rows.id + 1000))
    project.configure(predictions="logs", time="folder_time", window="hour")
    assert project.refresh().faults == []
    assert all(call.args[3].endswith(reading._JOINED) for call in opened.call_args_list)
    windows = project.sql("SELECT window_start, n_rows FROM windows WHERE n_rows > 0")
    assert dict(windows.itertuples(index=False)) == (2 * FLAT.groupby(FLAT.ts.dt.floor("6h")).size()).to_dict()


@pytest.mark.slow
def test_paths_in_a_query(project):
    rows = pd.DataFrame(nested())
    rows = rows.assign(request=rows.request.map(json.dumps), response=rows.response.map(json.dumps))
    with sqlite3.connect(project.folder / "log.db") as database:
        rows.to_sql("log", database)
    database.close()
    source = {"url": "sqlite:///log.db", "query": "SELECT * FROM log", "cursor": "id"}
    keys = {"groups": ["request.applicant.race"], "where": "request.applicant.sex = 'F'", "keep": ["request.x[1]"]}
    project.configure(predictions=source, score="response.probs[1]", **keys)
    assert project.refresh().faults == []
    assert project.fates() == {"used": (FLAT.sex == "F").sum(), "outside where": (FLAT.sex == "M").sum()}
