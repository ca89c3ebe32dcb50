import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support import Project, simulated_log

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("trouble", "n_files", "statuses"), [("kill", 40, {"-9", "0"}), ("disk", 10, {"0", "3"}), ("race", 3, {"0"})]
)
def test_the_next_run_completes_to_the_clean_result(project, tmp_path, trouble, n_files, statuses):
    clean = Project(tmp_path / "clean")
    rows = simulated_log(0)
    for k in range(n_files + 1):
        # Each file also corrects some rows of the one before.
        new = simulated_log(500, day=k // 4, seed=k, shift=2).assign(id=range(500 * k, 500 * k + 500))
        rows = pd.concat([rows[-100:].assign(score=0.5), new])
        clean.write(f"{k:02}.parquet", rows)
        project.write(f"../waiting/{k:02}.parquet" if k else "00.parquet", rows)
    arguments = [sys.executable, "-m", "tests.crashing", project.folder, trouble]
    done = subprocess.run(arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert statuses - {"0"} <= set(done.stdout.split()) <= statuses, done.stderr
    for each in (project, clean):
        assert each.refresh().faults == []
    project.assert_publishes_the_same_as(clean)
