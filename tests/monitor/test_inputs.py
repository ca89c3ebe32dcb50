"""The watch `input_shift`, through whole monitors."""

from datetime import datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config.watch import Watch
from fairmon.errors import InputError
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.wording import describe, finding
from fairmon.metrics.input_counts import FEWEST_TO_STORE, BinKind, InputCounts, band_of, middle_of
from fairmon.monitor.inputs.blind_spots import input_blind_spots
from fairmon.store.private import open_store
from tests.simulation.inputs import FEATURES, START, InputLog
from tests.support import Project, assert_same

slow = pytest.mark.slow


def log(n_days, *names, rows_a_day=400):
    rows = InputLog(rows_a_day=rows_a_day).days(0, n_days)
    return rows[["id", "ts", "person", "score", "label", "sex", "race", *names]], (rows.ts - START).dt.days


def monitor(folder, *names, **keys):
    return Project(folder, **{"groups": ["sex", "race"], "keep": names} | keys)


def faults(run):
    """Each with the days of its onset and its end. Faults that began together are parts of one story."""
    with open_store(run.project.folder / "store", "m") as store:
        parts = stored_incidents(store)
    return {
        (i.column_name, i.metric, i.group, *(t and (t - START).days for t in (i.onset_window, i.resolved_window)))
        for i in parts
        if i.kind == "input"
    }


def spots(project, run):
    with open_store(project.store, "m") as store:
        return " ".join(spot.text for spot in input_blind_spots(store, run.monitor))


def stored_totals(project):
    with duckdb.connect(project.store_file, read_only=True) as store:
        found = store.sql("SELECT window_start, feature, n_bins, counts FROM input_totals ORDER BY ALL").fetchall()
    return {(start, name): InputCounts.unpacked(packed, n_bins) for start, name, n_bins, packed in found}


def test_a_feature_that_goes_null_for_women_is_named_on_its_first_day(tmp_path):
    rows, day = log(10, "PAY_0")
    rows.loc[(rows.sex == "F") & (day == 9), "PAY_0"] = np.nan
    project = monitor(tmp_path, "PAY_0", groups=["sex"])
    project.write("log.parquet", rows)
    run = project.refresh()
    (incident,) = (i for i in run.incidents.current if i.kind == "input")
    assert finding(incident, run.monitor).startswith("Since about 2021-01-13, PAY_0 is missing for 100% of women.")
    assert "missing" not in describe(incident, run.monitor, figures=False)
    published = project.sql("SELECT sum(n_people) AS n, sum(n_missing['PAY_0']) AS gone FROM input_cells")
    assert (published.n[0], published.gone[0]) == (len(rows), rows.PAY_0.isna().sum())


def test_the_tolerance_is_a_share():
    with pytest.raises(InputError, match="input_shift is a share"):
        Watch(input_shift=10.0)


@pytest.mark.parametrize("seed", range(20))
def test_joined_bands_keep_everyone_and_single_nobody_out(seed):
    random = np.random.default_rng(seed)
    values = random.standard_t(2, n := random.integers(1, 200))
    bands, cells = middle_of(band_of(values)), random.integers(0, 3, n)
    assert np.all(np.abs(np.log2(bands / values)) <= 1 / 8 + 1e-9)
    counts = InputCounts.of(np.full(n, BinKind.BAND), bands, cells, np.ones(n), 3).without_rare_bands()
    counts = InputCounts.unpacked(counts.packed(), len(counts.kinds))
    assert counts.people.sum(axis=1).tolist() == np.bincount(cells, minlength=3).tolist()
    assert np.all(counts.people.sum(axis=0)[counts.is_number] >= FEWEST_TO_STORE)
    assert set(counts.values[counts.is_number]) <= set(bands)


@slow
def test_each_fault_is_one_incident_and_the_other_features_raise_none(tmp_path):
    rows, day = log(52, *FEATURES, rows_a_day=700)
    women, since = rows.sex == "F", day >= 16
    rows.loc[since & (rows.race == "B"), "amount_1"] *= 100
    rows.loc[since & (day < 20), "amount_2"] /= 12
    rows.loc[since & (rows.race == "C"), "bureau_score"] = -999
    rows.loc[since & women & (rows.race == "A"), "category_0"] += " (new)"
    rows.loc[since, "index_0"] += 1.2
    rows.loc[since & (rows.race == "B"), "reference"] = None
    rows["height"] = (166 + 3 * rows.index_1) / np.where(since & women, 100, 1)
    rows.loc[since & (rows.race == "A"), "channel"] = rows.id.astype(str) + "x"
    # It lasts for longer than any baseline, and then breaks in two more ways.
    rows.loc[since, "amount_0"] *= 1000
    rows.loc[(day >= 30) & women, "amount_0"] = 0
    rows.loc[(day >= 44) & (rows.race == "B"), "amount_0"] = np.nan
    project = monitor(tmp_path, *FEATURES, "height", person="person")
    project.write("log.parquet", rows)
    assert faults(run := project.refresh()) == {
        ("amount_1", "unit", "race=B", 16, None),
        ("amount_2", "unit", "everyone", 16, 22),
        ("bureau_score", "stuck", "race=C", 16, None),
        ("category_0", "new_code", "sex=F, race=A", 16, None),
        ("height", "range", "sex=F", 16, None),
        ("channel", "new_code", "race=A", 16, None),
        ("index_0", "shifted", "everyone", 16, None),
        ("reference", "missing", "race=B", 16, None),
        ("amount_0", "unit", "everyone", 16, None),
        ("amount_0", "stuck", "sex=F", 30, None),
        ("amount_0", "missing", "race=B", 44, None),
    }
    assert "only missing values of serial, month, weekday, date" in spots(project, run)
    assert dispatch(["report", "-c", str(project.config), "-o", str(tmp_path / "report.html")]) in (0, 1)
    assert "reference: share missing, by day" in (tmp_path / "report.html").read_text()


@slow
def test_any_order_of_arrival_gives_the_same_incidents(tmp_path):
    names = ("amount_0", "PAY_0")
    rows, day = log(36, *names)
    rows.loc[rows.ts.between("2021-01-16 18:00", "2021-01-22 09:00") & (rows.sex == "F"), "amount_0"] *= 100
    rows.loc[(day >= 29) & (rows.race == "A"), "amount_0"] = 0
    rows.loc[(day >= 20) & (rows.id % 2 == 0), "PAY_0"] = np.nan
    whole, pieces = (monitor(tmp_path / name, *names) for name in ("whole", "pieces"))
    whole.write("log.parquet", rows)
    assert {fault[:3] for fault in faults(whole.refresh())} == {
        ("amount_0", "unit", "sex=F"),
        ("amount_0", "stuck", "race=A"),
        ("PAY_0", "missing", "everyone"),
    }
    for first, stop in ((3, 13), (25, 30), (0, 3), (13, 25), (30, 36)):
        pieces.write(f"{first}.parquet", rows[day.between(first, stop - 1)])
        pieces.refresh()
    query = "SELECT * EXCLUDE (incident_id) FROM incidents WHERE kind = 'input' ORDER BY opened_window"
    assert_same(whole.sql(query), pieces.sql(query))


@slow
@pytest.mark.parametrize(
    "engine",
    [
        "duckdb",
        pytest.param(
            "spark", marks=[pytest.mark.needs(program="java", module="pyspark"), pytest.mark.xdist_group("spark")]
        ),
    ],
)
def test_neither_format_nor_engine_changes_a_total_and_nothing_rare_is_stored(tmp_path, engine):
    names = ("PAY_0", "category_0", "flag_0", "income", "index_0", "date")
    rows, _ = log(2, *names)
    rows.loc[0, ["income", "category_0"]] = 9e9, "hers alone"
    rows.loc[1, "race"] = "Z"
    odd = rows.id % 2 == 1
    written = rows.assign(
        PAY_0=rows.PAY_0.astype(int),
        category_0=rows.category_0.mask(odd, rows.category_0.str.upper()),
        flag_0=rows.flag_0 == 1,
        income=rows.income.astype(object).fillna(pd.Series(np.resize(["NA", "null", " ", "NaN", "\\N"], len(rows)))),
    )
    totals = []
    for name, saved, its_engine in (("log.parquet", rows, "duckdb"), ("log.csv", written, engine)):
        project = monitor(tmp_path / name, *names, person="person", engine=its_engine, master="local[1]")
        project.write(name, saved)
        assert "too little history" in spots(project, project.refresh())
        totals.append(stored_totals(project))
    assert [each.packed() for each in totals[0].values()] == [each.packed() for each in totals[1].values()]
    for counts in totals[0].values():
        assert counts.people.sum(axis=1).min() >= FEWEST_TO_STORE <= counts.people.sum(axis=0)[2:].min(initial=99)
        assert counts.values[counts.is_number].max(initial=0) < 1e7
    assert "Z" not in set(project.sql("SELECT unnest(group_values) AS value FROM input_cells").value)


@slow
def test_late_features_are_awaited_and_features_that_stop_are_missing(tmp_path):
    rows, day = log(26, "PAY_0")
    project = monitor(tmp_path, "PAY_0", features="features/*", labels="labels/*")
    predictions = rows.drop(columns=["PAY_0", "label"])
    project.write("0.parquet", predictions[day < 16])
    project.write("../features/0.parquet", rows.loc[day < 14, ["id", "PAY_0"]])
    project.write("../labels/0.parquet", rows.loc[day < 2, ["id", "label"]])
    assert not faults(run := project.refresh())
    assert "lacks rows from 2021-01-18 on" in spots(project, run)
    project.write("../features/1.parquet", rows.loc[day.between(14, 15), ["id", "PAY_0"]])
    assert not faults(run := project.refresh()) and not spots(project, run)
    project.write("../labels/1.parquet", rows.loc[day >= 2, ["id", "label"]])
    project.write("1.parquet", predictions[day >= 16])
    assert faults(run := project.refresh()) == {("PAY_0", "missing", "everyone", 16, None)}
    assert min(part.window_start for part in run.loaded.stale_windows) == START + timedelta(16)


@slow
def test_model_versions_may_start_and_stop_logging_a_feature_and_neither_is_an_all_clear(tmp_path):
    rows, day = log(30, "amount_0", "amount_1", "PAY_0")
    rows["model"] = np.where(day + rows.id % 3 >= 18, "2", "1")
    rows.loc[rows.model == "1", "amount_0"] = np.nan
    rows.loc[rows.model == "2", ["amount_1", "PAY_0"]] = np.nan
    rows.loc[(day >= 12) & (rows.sex == "F"), "PAY_0"] = np.nan
    project = monitor(tmp_path, "amount_0", "amount_1", "PAY_0", model_version="model")
    project.write("log.parquet", rows)
    assert faults(run := project.refresh()) == {("PAY_0", "missing", "sex=F", 12, None)}
    assert "cannot watch amount_1 and PAY_0" in spots(project, run)
    state = "SELECT awaiting_evidence, resolution FROM incidents WHERE kind = 'input'"
    assert project.sql(state).awaiting_evidence[0] == "no rows"
    project.configure(watch={"input_shift": False})
    project.refresh()
    assert project.sql(state).resolution[0] == "no longer watched"
    assert not stored_totals(project)


@slow
@pytest.mark.parametrize(
    "keys",
    [
        {"window": "hour", "task": "regression"},
        {"window": "week", "segments": ["race"]},
        {"task": "multiclass", "classes": ["0", "1", "2"], "score": None, "decision": "guess", "favorable": None},
    ],
)
def test_other_kinds_of_monitor(tmp_path, keys):
    rows, day = log(21 if keys.get("window") == "week" else 15, "amount_0")
    rows.loc[(day >= 14) & (rows.sex == "F"), "amount_0"] *= 100
    project = monitor(tmp_path, "amount_0", groups=["sex"], **keys)
    amounts = {"label": rows.score + rows.label} if keys.get("task") == "regression" else {}
    project.write("log.parquet", rows.assign(guess=rows.id % 3, **amounts))
    assert faults(project.refresh()) == {("amount_0", "unit", "sex=F", 14, None)}
    assert dispatch(["report", "-c", str(project.config), "-o", str(tmp_path / "report.html")]) in (0, 1)
    assert "amount_0 has changed its unit for women" in (tmp_path / "report.html").read_text()


@slow
def test_totals_outlast_retention_and_a_day_is_judged_once_it_is_over(tmp_path):
    rows, day = log(16, "PAY_0")
    rows.loc[day == 15, "PAY_0"] = np.nan
    project = monitor(tmp_path, "PAY_0", retention="3d")
    project.write("0.parquet", rows[day < 15])
    project.refresh(datetime(2021, 1, 19))
    project.write("1.parquet", rows[day == 15])
    assert not faults(project.refresh(datetime(2021, 1, 19, 23, 59)))
    assert faults(project.refresh(datetime(2021, 1, 20))) == {("PAY_0", "missing", "everyone", 15, None)}


@slow
def test_a_weekend_habit_raises_nothing_even_for_a_group_that_never_came_at_weekends(tmp_path):
    rows, day = log(28, "branch")
    rows = rows[(rows.race != "B") | (day % 7 < 5) | (day >= 21)]
    rows.loc[(day >= 22) & (rows.race == "C"), "branch"] = None
    project = monitor(tmp_path, "branch")
    project.write("log.parquet", rows)
    assert [fault[:3] for fault in faults(project.refresh())] == [("branch", "missing", "race=C")]
