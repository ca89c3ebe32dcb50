"""The watch `input_shift`, on features and feeds that are easily misjudged."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from fairmon.errors import InputError
from fairmon.metrics.input_counts import MOST_WORDS_AT_ONCE, BinKind, InputCounts
from fairmon.monitor.inputs.summing import MOST_CELLS, pooled_cells
from tests.monitor.test_inputs import faults, log, monitor, spots


def test_cells_and_words_are_bounded_and_nobody_is_lost():
    sizes = Counter({(str(k), "F"): 5 + k for k in range(MOST_CELLS + 500)})
    pooled = pooled_cells(sizes)
    assert len(set(pooled.values())) <= MOST_CELLS + 2  # each attribute may leave a pool
    assert all(pooled[cell] == cell for cell, _ in sizes.most_common(MOST_CELLS - 2))
    words = InputCounts.of(np.full(500, BinKind.WORD), np.arange(500.0), np.zeros(500, int), np.full(500, 5), 1)
    stacked = InputCounts.stacked([(0, np.array([0]), words)], 1, 1)
    assert (len(stacked.kinds), stacked.people.sum()) == (MOST_WORDS_AT_ONCE + 2, 2500)


@pytest.mark.slow
def test_many_zeros_ages_rare_flags_and_dates(tmp_path):
    rows, day = log(20, rows_a_day=1000)
    random, n, hit = np.random.default_rng(0), len(rows), (rows.sex == "F") & (day >= 14)
    features = {
        "gain": random.lognormal(8, 1, n) * (random.random(n) < 0.08) * np.where(hit, 100, 1),
        "flag": np.where(hit, -999, (day != day.shift()) & (day % 7 < 4)),
        "joined": (rows.ts - pd.to_timedelta(random.exponential(5, n).round(), unit="D")).dt.strftime("%d.%m.%Y"),
    }
    project = monitor(tmp_path / "days", *features)
    project.write("log.parquet", rows.assign(**features))
    project.refresh()
    found = project.sql(
        "SELECT column_name, metric, group_values[1], day(onset_window) FROM incidents WHERE kind = 'input'"
    )
    assert set(found.itertuples(index=False)) == {("gain", "unit", "F", 18), ("flag", "stuck", "F", 18)}
    project = monitor(tmp_path / "weeks", "age", window="week")
    project.write("log.parquet", rows.assign(age=random.integers(18, 60, n) * np.where(hit, 12, 1)))
    assert faults(project.refresh()) == {("age", "unit", "sex=F", 14, None)}


@pytest.mark.slow
def test_features_that_were_always_on_time_are_awaited_for_one_day(tmp_path):
    rows, day = log(11, "PAY_0", rows_a_day=100)
    project = monitor(tmp_path, "PAY_0", features="features/*", groups=["sex"])
    for today in range(2, 11):
        new = rows[day <= 2 if today == 2 else day == today]
        project.write(f"{today}.parquet", new.drop(columns="PAY_0"))
        if today < 9:
            project.write(f"../features/{today}.parquet", new[["id", "PAY_0"]])
        run = project.refresh()
        if today == 9:
            assert not faults(run) and "waits 1 day for" in spots(project, run)
    assert faults(run) == {("PAY_0", "missing", "everyone", 9, None)}


@pytest.mark.slow
def test_a_group_that_is_added_after_retention_is_refused(tmp_path):
    project = monitor(tmp_path, "PAY_0", groups=["sex"], retention="1d")
    project.write("log.parquet", (rows := log(5, "PAY_0", rows_a_day=50)[0]))
    project.refresh(rows.ts.max().to_pydatetime())
    project.configure(groups=["sex", "race"])
    with pytest.raises(InputError, match="groups changed, but retention"):
        project.refresh(rows.ts.max().to_pydatetime())
