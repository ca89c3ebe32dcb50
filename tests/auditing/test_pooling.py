"""Stored totals, added up over windows, against an audit of the same rows."""

from datetime import datetime

import numpy as np
import pytest

import fairmon
from fairmon.auditing.pooling.periods import pool_windows
from fairmon.auditing.pooling.reading import read_totals
from fairmon.config import load_project
from fairmon.store.private import open_store
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from tests.support import simulated_log


@pytest.fixture
def log(project):
    # Each score bin then holds one score, so that binned ECCE is exact.
    rows = simulated_log(3000, days=10).assign(score=lambda rows: rows.score.round(1), model=["b", "a"] * 1500)
    rows.loc[:99, "race"] = None
    project.configure(model_version="model", groups=["race", "sex"])
    project.write("a.parquet", rows)
    project.refresh()
    return rows


def test_pooled_figures_are_those_of_an_audit_of_the_period(project, log):
    monitor, start = load_project(project.config).monitor("m"), datetime(2025, 1, 6)
    with open_published(project.store) as published:
        pooled = pool_windows(MonitorTables.published(published, "m"), monitor, start=start, by="week")
    assert [(p.model_version, p.first_window.day, p.last_window.day) for p in pooled.periods] == [
        (version, *days) for version in "ab" for days in ((6, 12), (13, 15))
    ]
    rows = log[(log.model == "b") & (log.ts < "2025-01-13")]
    audited = fairmon.audit(rows, score="score", label="label", groups=["race", "sex"]).judgement
    inside = pooled.judgement.groups.part == 2
    assert list(np.array(pooled.judgement.groups.names)[inside]) == audited.groups.names
    for metric in ("selection_rate", "tpr", "fpr", "brier", "mean_score", "ecce"):
        np.testing.assert_allclose(pooled.judgement.metrics[metric].value[inside], audited.metrics[metric].value)


def test_totals_are_read_by_window_or_summed_and_only_as_far_as_asked(project, log):
    with open_store(project.store, "m") as store:
        windows, summed = (
            read_totals(store, "attributes = []", by=by, lists=["state_rows"]) for by in ("window", None)
        )
        nothing = read_totals(store, "false")
    assert (len(windows), len(summed), len(nothing)) == (20, 2, 0)
    assert windows.totals.n_rows.sum() == summed.totals.n_labelled.sum() == len(log)
    assert windows.totals.bin_weight.size == 0
