import pandas as pd

import fairmon
from fairmon.auditing.verdicts.ranking import worst_first
from tests.support import Project, simulated_log

OPTIONS = {
    "groups": ["race", "sex"],
    "checks": ["calibration", "independence", "separation", "four_fifths", "fpr_ratio", "unfavorable_ratio"],
    "min_cell": 1,
}


def test_the_view_names_the_group_that_an_audit_ranks_worst(tmp_path):
    sizes_and_shifts = [(150, 0), (400, -0.5), (3000, 0), (3000, -1), (1000, 1), (3000, 0)]
    days = [simulated_log(n, day=day, shift=shift) for day, (n, shift) in enumerate(sizes_and_shifts)]
    # Nobody else is refused, so a ratio of refusals is infinite.
    days[-1].loc[days[-1].race != "C", "score"] = 0.9
    project = Project(tmp_path / "project", **OPTIONS)
    project.write("all.parquet", pd.concat(days))
    project.refresh()

    expected = {}
    for rows in days:
        judgement = fairmon.audit(rows, score="score", label="label", threshold=0.5, favorable=1, **OPTIONS).judgement
        for check, verdicts in judgement.checks.items():
            k = worst_first(judgement.groups, verdicts)[0]
            expected[rows.ts.min().date(), check] = judgement.groups.names[verdicts.group[k]], verdicts.status[k]
    worst = project.sql("FROM worst_groups")
    assert {
        (row.window_start.date(), row.check_name): (row.group_name, row.status) for row in worst.itertuples()
    } == expected
    assert expected[days[-1].ts.min().date(), "unfavorable_ratio"] == ("race=C", "fail")
