"""Whatever arrives, each row has one fate. The expected fates are counted from what was written."""

from collections import Counter
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from tests.support import refresh, simulated_log, snapshot

NOW = datetime(2025, 1, 20)
EVENTS = ["new", "grow", "copy", "correct", "rewrite", "rotate", "compact", "erase"]


def day_of_rows(day, n=120):
    rows = simulated_log(n, day=day)
    return rows.assign(score=rows.score.mask(rows.index == 50, 7), person=[f"P{day}x{k // 2}" for k in range(n)])


def play_arrivals(project, seed, id_column, run_every=2):
    """Every kind of event, in a seeded order, and then a retention."""
    random = np.random.default_rng(seed)
    project.configure(predictions="logs/*.csv", id=id_column, person="person", where="sex = 'F' OR x > -1")
    files, rotated, erased = {}, [], set()

    def write(name, rows):
        files[name] = rows
        project.write(name, rows)

    def delete(name):
        (project.folder / "logs" / name).unlink()
        return files.pop(name)

    def expected(expired_before=None):
        rows = pd.concat([*rotated, *(files[name] for name in sorted(files))], ignore_index=True)
        winner = rows.groupby("id").label.transform("last")
        is_loser = rows.duplicated("id", keep="last")
        conditions = {
            "outside where": (rows.sex != "F") & (rows.x <= -1),
            "erased": rows.person.isin(erased),
            "expired": rows.ts < (expired_before or datetime.min),
            "repeat": is_loser & (rows.label == winner),
            "superseded": is_loser,
            "rejected": rows.score > 1,
        }
        return dict(Counter(np.select(list(conditions.values()), list(conditions), "used").tolist()))

    log = day_of_rows(0)
    for name, rows in {"app.csv": log[:40], **{f"{day}.csv": day_of_rows(day) for day in range(1, 7)}}.items():
        write(name, rows)
    project.refresh(NOW)
    for k, event in enumerate(random.permutation(EVENTS), 1):
        if event == "new":
            write("7.csv", day_of_rows(7))
        elif event == "grow":
            write("app.csv", log[files["app.csv"].index[0] : files["app.csv"].index[-1] + 21])
        elif event == "copy":
            write("copy.csv", files["1.csv"])
        elif event == "correct" and id_column:
            write("fix.csv", files["2.csv"][:30].assign(label=1 - files["2.csv"].label))
        elif event == "rewrite":
            write("3.csv", files["3.csv"].assign(label=0)[::-1])
        elif event == "rotate":
            end = files["app.csv"].index[-1] + 11
            rotated.append(log[:end])
            project.write("app.csv.1", rotated[0])
            write("app.csv", log[end : end + 20])
        elif event == "compact":
            write("45.csv", pd.concat([delete("5.csv"), delete("4.csv")]))
        elif event == "erase":
            erased.add(f"P6x{random.integers(20)}")
            assert dispatch(["erase", "--person", *erased, "-c", str(project.config)]) == 0
        if k % run_every == 0:
            assert project.refresh(NOW).faults == []
            assert project.fates() == expected(), event
    project.configure(retention="11d")
    project.refresh(NOW)
    assert project.fates() == expected(datetime(2025, 1, 9))


@pytest.mark.parametrize(("seed", "id_column"), [(0, "id"), (1, "id"), (2, None)])
def test_the_fates_are_those_of_the_rows_in_the_source(project, seed, id_column):
    play_arrivals(project, seed, id_column)


def test_a_row_that_is_corrected_to_be_outside_where_stops_counting(project):
    rows = simulated_log(100).assign(product="loan")
    project.configure(where="product = 'loan'")
    for product in ("loan", "card"):
        project.write("a.csv", rows.assign(product=rows["product"].mask(rows.id < 10, product)))
        project.refresh()
    assert (project.count(), project.fates()) == (90, {"used": 90, "outside where": 10})


def test_a_bad_label_rejects_its_prediction_too(project):
    rows = simulated_log(200)
    project.configure(labels="labels.csv")
    project.write("a.csv", rows)
    project.write("../labels.csv", rows[["id"]].assign(label=["maybe", *rows.label[1:]]))
    project.refresh()
    assert project.fates() == project.fates("labels") == {"used": project.count(), "rejected": 1}


def test_an_erased_person_is_in_no_monitor_source_or_file_name(project):
    def rows_of(day):
        rows = simulated_log(50, day=day)
        theirs = rows.index < 5
        ids = [f"{'Zq9' if is_theirs else 'L'}{day}x{k}" for k, is_theirs in enumerate(theirs)]
        return rows.assign(id=ids, person=np.where(theirs, "Zq9Person", "other"))

    def add_monitor(name, table):
        project.config.write_text(project.config.read_text() + table.replace("monitors.m", f"monitors.{name}"))

    project.configure(person="person", labels="labels/*")
    with_person = project.config.read_text()
    add_monitor("ids", with_person.replace('person = "person"\n', ""))
    project.write("Zq9Person.csv", rows_of(0)[:5])
    project.write("rest.csv", rows_of(0)[5:])
    # The second day's labels come before the person returns.
    project.write("../labels/a.csv", pd.concat([rows_of(0), rows_of(1)])[["id", "label"]])
    project.refresh()
    assert set(project.sql("FROM input_files").path) == {"logs/<id>.csv", "logs/rest.csv", "labels/a.csv"}
    refresh(project.config, name="ids")
    assert dispatch(["erase", "--person", "Zq9Person", "-c", str(project.config)]) == 0
    assert project.fates(monitor="ids") == {"used": 45, "erased": 5}

    add_monitor("new", with_person)
    project.write("next.csv", rows_of(1))
    for name in ("m", "ids", "new"):
        refresh(project.config, name=name)
        assert project.fates(monitor=name) == project.fates("labels", name) == {"used": 90, "erased": 10}
    assert [path for path, content in snapshot(project.store).items() if b"Zq9" in content] == []


def test_expired_rows_leave_no_byte_in_the_store_or_its_backups(project):
    rows = simulated_log(60, days=2)
    project.write("a.csv", rows.assign(id=rows.id.astype(str).mask(rows.index == 0, "Zq9XwLoanId")))
    project.refresh()
    (project.store / "store.v5.backup").write_bytes((project.store / "store.duckdb").read_bytes())
    assert any(b"Zq9XwLoanId" in content for content in snapshot(project.store).values())
    project.configure(retention="1d")
    project.refresh(datetime(2025, 1, 8))
    assert not any(b"Zq9XwLoanId" in content for content in snapshot(project.store).values())
