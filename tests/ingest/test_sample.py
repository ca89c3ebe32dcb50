import numpy as np
import pandas as pd
import pytest

import fairmon
from fairmon.config.options import spec_from
from fairmon.config.read_spec import ReadSpec
from fairmon.ingest.sample import read_rows
from tests.support import pick, simulated_log


def test_rows_with_no_score_are_narrowed_as_an_audit_narrows_them(tmp_path):
    rows = simulated_log(600, days=40)
    rows.assign(ts=rows.ts.dt.strftime("%d/%m/%Y")).to_csv(path := tmp_path / "a.csv", index=False)
    where, n = "ts >= '2025-02-01'", (rows.ts >= "2025-02-01").sum()
    read = read_rows(path, ReadSpec(groups=("race",), label="label", where=where), all_others=True, exclude=["id"])
    assert list(read.sample.features) == ["ts", "sex", "x", "segment", "score"]
    assert read.sample.features.x.tolist() == rows.x[rows.ts >= "2025-02-01"].tolist()
    audited = fairmon.audit(path, groups="race", score="score", where=where)
    for counts in (read.rows, audited.rows):
        assert [(count.fate, count.n) for count in counts] == [("used", n), ("outside where", 600 - n)]


@pytest.mark.parametrize("seed", [None, 3])
def test_a_sample_has_the_account_and_the_words_of_all_the_rows(seed):
    rows = simulated_log(4000)
    rows = rows.assign(label=rows.label.mask(rows.index < 70), race=rows.race.mask(rows.index == 99, "Declined"))
    spec = spec_from(groups="race", score="score", label="label")
    read = read_rows(rows, spec, ["x"], time="ts", needs_label=True, most=900, seed=seed)
    assert [(count.fate, count.n) for count in read.rows] == [("used", 3930), ("rejected", 70)]
    assert "'Declined' in race" in " ".join(read.notes)
    assert 780 < len(read.sample) < 1000
    assert read.sample.logged.weight.sum() == pytest.approx(3930 if seed is None else len(read.sample), rel=0.1)
    drawn = rows.set_index("x").loc[read.sample.features.x]
    for name, column in (("time", "ts"), ("label", "label"), ("score", "score")):
        assert read.sample.logged[name].tolist() == drawn[column].tolist()


def test_decisions_and_selective_labels_are_those_of_an_audit():
    rows = simulated_log(500).assign(d=np.resize(["Hired", None, None], 500))
    options = {"groups": "race", "label": "label", "decision": "d", "missing_decision": 0, "labels_for_decision": 1}
    logged = read_rows(rows, spec_from(**options)).sample.logged
    assert logged.decision.tolist() == pd.notna(rows.d).tolist()
    base_rate = pick(fairmon.audit(rows, **options).metrics, [], metric="base_rate")
    assert (logged.label.mean(), logged.label.count()) == (pytest.approx(base_rate.value), base_rate.n)
