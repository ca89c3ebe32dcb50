"""Whatever arrives, each row has one fate. The expected fates are counted from what was written."""

import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.errors import InputError
from fairmon.incidents.alerts.faults import cause_of, queue_failure
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.store.private import open_store
from tests.support import refresh, simulated_log, snapshot

NOW = datetime(2025, 1, 20)
EVENTS = ["new", "grow", "copy", "correct", "rewrite", "rotate", "compact", "erase"]


def day_of_rows(day, n=120):
    rows = simulated_log(n, day=day)
    return rows.assign(score=rows.score.mask(rows.index == 50, 7), person=[f"P{day}x{k // 2}" for k in range(n)])


def first_that_holds(conditions):
    return dict(Counter(np.select(list(conditions.values()), list(conditions), "used").tolist()))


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
        return first_that_holds(conditions)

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


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "id_column"), [(0, "id"), (1, "id"), (2, None)])
def test_the_fates_are_those_of_the_rows_in_the_source(project, seed, id_column):
    play_arrivals(project, seed, id_column)


def play_exports(project, seed, layout, keys, n_runs=4):
    """Predictions and labels go on coming, in one `layout`, while people are erased and old days expire."""
    random, erased = np.random.default_rng(seed), set()
    log = simulated_log(900, days=9, seed=seed).assign(person=lambda rows: "P" + (rows.id % 200).astype(str))
    log = log.assign(score=log.score.mask(log.id % 97 == 5, 7), is_outside=(log.sex != "F") & (log.x <= 0))
    labels = log[["id", "label"]]
    if layout == "table":
        # Some get a second row, soon or long after the first, which repeats or corrects it.
        again = labels.sample(300, random_state=seed).assign(label=random.integers(0, 2, 300))
        again.index += random.choice([1, 150], 300)
        labels = pd.concat([labels, again]).sort_index(kind="stable")
    sources = {"predictions": log, "labels": labels} if keys.get("id") else {"predictions": log}
    table = {"url": "sqlite:///a.db", "cursor": "seq", "look_back": 60}
    feeds = {
        name: table | {"query": f"SELECT * FROM {name}"} if layout == "table" else f"{name}.csv" for name in sources
    }
    project.configure(where="NOT is_outside::BOOLEAN", retention="2d", **keys, **feeds)

    ends = [0, *(np.arange(1, n_runs + 1) * 225 - random.integers(0, 40, n_runs))]
    for k, end in enumerate(ends[1:]):
        for name, rows in sources.items():
            rows = rows.assign(seq=range(len(rows)))[rows.index < end]
            if layout == "table":
                with closing(sqlite3.connect(project.folder / "a.db")) as database:
                    rows.to_sql(name, database, index=False, if_exists="replace")
            else:
                rows = (
                    rows
                    if layout in ("growing", "whole") and (name == "labels" or seed % 2)
                    else rows[rows.index >= ends[k] - 150]
                )
                project.write(f"../{name}.csv", rows if layout in ("growing", "rolling") else rows[::-1])
        now = log.ts[end - 1].to_pydatetime()
        assert project.refresh(now).faults == []
        is_expired = log.ts < pd.Timestamp(now - timedelta(days=2)).floor("D")
        # One row of these is among the last, which the next delivery holds again, and one is about to slide off.
        kind = "person" if keys.get("person") else "id"
        if k == 0:
            erased = set(log[kind][~log.is_outside & (log.id < end)].iloc[[3, -1]])
            flags = ["--person"] if kind == "person" else []
            assert dispatch(["erase", *flags, *map(str, erased), "-c", str(project.config)]) == 0
        is_erased = log[kind].isin(erased)
        conditions = {"outside where": log.is_outside, "erased": is_erased, "expired": is_expired}
        conditions["rejected"] = log.score > 1
        assert project.fates() == first_that_holds({fate: holds[:end] for fate, holds in conditions.items()}), k
        if "labels" in sources:
            delivered, found = labels[labels.index < end], project.fates("labels")
            assert sum(found.values()) == len(delivered), k
            assert found["erased"] == delivered.id.isin(log.id[is_erased]).sum(), k
            if layout != "table":
                assert found.get("expired", 0) == (is_expired & ~is_erased).sum(), k


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        ("rolling", {"id": "id"}),
        ("rolling", {"id": None, "person": "person"}),
        ("newest first", {"id": "id", "person": "person"}),
        ("whole", {"id": "id", "person": "person"}),
        ("growing", {"id": "id", "person": "person"}),
        ("table", {"id": "id", "person": "person"}),
    ],
)
def test_every_row_that_was_delivered_stays_in_the_account_once(project, layout, keys):
    play_exports(project, 0, layout, keys)


@pytest.mark.slow
@pytest.mark.parametrize("id_column", ["id", None])
def test_a_row_can_be_corrected_to_be_inside_or_outside_where(project, id_column):
    rows = simulated_log(100).assign(product="loan")
    project.configure(where="product = 'loan'", id=id_column)
    for n_outside in (20, 5, 10):
        project.write("a.csv", rows.assign(product=rows["product"].mask(rows.id < n_outside, "card")))
        project.refresh()
        assert project.fates() == {"used": project.count(), "outside where": n_outside}
        assert project.count() == 100 - n_outside


def test_a_file_of_corrections_that_where_leaves_out_is_named(project):
    rows = simulated_log(100).assign(status="live")
    project.configure(where="status = 'live'")
    project.write("a.csv", rows)
    project.write("fix.csv", rows[:30].assign(status="void"))
    assert "fix.csv has 30 rows outside `where`" in " ".join(project.refresh().lines)
    assert project.fates() == {"used": 100, "outside where": 30}


@pytest.mark.slow
def test_another_event_under_a_predictions_id_does_not_displace_it(project):
    rows = simulated_log(100).assign(event="scored")
    project.configure(where="event = 'scored'")
    for export in (rows, pd.concat([rows[50:], rows.assign(event="paid", ts=rows.ts + pd.Timedelta(days=1))])):
        project.write("a.csv", export)
        project.refresh()
    assert project.fates() == {"used": 100, "outside where": 100}


@pytest.mark.slow
def test_erasing_a_person_reaches_the_labels_of_their_predictions_outside_where(project):
    rows = simulated_log(60).assign(person=["Zq9Person"] * 4 + ["other"] * 56, product=["card", "loan"] * 30)
    rows["id"] = [f"Zq9x{k}" if k < 4 else f"L{k}" for k in range(60)]
    project.configure(person="person", labels="labels/*", where="product = 'loan'")
    log = project.write("a.csv", rows.drop(index=2))
    project.write("../labels/a.csv", rows[["id", "label"]][1:])
    project.refresh()
    log.unlink()
    assert dispatch(["erase", "--person", "Zq9Person", "-c", str(project.config)]) == 0
    # The label of one comes only now, and so does the prediction of another.
    project.write("../labels/b.csv", rows[["id", "label"]][:1])
    project.write("b.csv", rows[2:3])
    project.refresh()
    assert project.fates("labels") == {"used": 56, "erased": 4}
    assert project.fates() == {"used": 28, "outside where": 30, "erased": 2}
    assert [path for path, content in snapshot(project.store).items() if b"Zq9" in content] == []


def test_a_bad_label_rejects_its_prediction_too(project):
    rows = simulated_log(200)
    project.configure(labels="labels.csv")
    project.write("a.csv", rows)
    project.write("../labels.csv", rows[["id"]].assign(label=["maybe", *rows.label[1:]]))
    project.refresh()
    assert project.fates() == project.fates("labels") == {"used": project.count(), "rejected": 1}


@pytest.mark.slow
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


@pytest.mark.parametrize("person", ["CUST00007", "ann.lee"])
@pytest.mark.slow
def test_a_name_that_may_be_an_id_does_not_travel_with_its_files_fault(project, person):
    rows = simulated_log(50).assign(person="CUST00001" if person[0] == "C" else "bo.day")
    project.configure(person="person")
    unreadable = rows[:1].assign(person=person).drop(columns="score")
    project.write(f"{person}.csv", unreadable)
    with pytest.raises(InputError) as raised:
        project.refresh()
    assert cause_of(raised.value).startswith("logs/<id>.csv: there is no column")
    project.write("day1.csv", rows)
    project.write("day2.csv", unreadable)
    assert {cause_of(fault).partition(":")[0] for fault in project.refresh().faults} == {
        "logs/<id>.csv",
        "logs/day2.csv",
    }

    with open_store(project.store, "m") as store:
        queue_failure(Outbox(store, (), NOW), "run", "partial", [f"logs/{person}.csv: it is damaged."])
    assert dispatch(["erase", "--person", person, "-c", str(project.config)]) == 0
    assert project.sql("FROM alerts").body.str.contains("logs/<id>.csv: it is damaged").tolist() == [True]
    assert [path for path, content in snapshot(project.store).items() if person.encode() in content] == []


def test_expired_rows_leave_no_byte_in_the_store_or_its_backups(project):
    rows = simulated_log(60, days=2)
    project.write("a.csv", rows.assign(id=rows.id.astype(str).mask(rows.index == 0, "Zq9XwLoanId")))
    project.refresh()
    (project.store / "store.v5.backup").write_bytes(project.store_file.read_bytes())
    assert any(b"Zq9XwLoanId" in content for content in snapshot(project.store).values())
    project.configure(retention="1d")
    project.refresh(datetime(2025, 1, 8))
    assert not any(b"Zq9XwLoanId" in content for content in snapshot(project.store).values())
