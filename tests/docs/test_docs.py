import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from fairmon.cli.main import dispatch
from fairmon.config import Monitor
from fairmon.metrics.estimates import METRICS
from tests.support import simulated_log

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def shell(prefect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("shell")
def test_the_examples_run(monkeypatch, capsys):
    rows = simulated_log(days=10)
    log = rows.rename(columns={"id": "loan_id", "ts": "decided_at", "label": "repaid", "x": "income"})
    log.to_csv("scores.csv")
    Path("logs").mkdir()
    log.assign(debt_ratio=0.3).to_parquet("logs/all.parquet")

    commands = [shlex.split(line)[1:] for line in "".join(blocks("README.md", "sh")).splitlines() if "fairmon " in line]
    commands += [["sql", query] for query in blocks("docs/reference.md", "sql")]
    assert [dispatch(command) for command in commands] == [0] * max(len(commands), 6)
    with Path("fairmon.toml").open("a") as config:
        config.write(*blocks("README.md", "toml"))
    monkeypatch.setenv("SLACK_URL", "json://127.0.0.1:9/never-sent")
    assert dispatch(["check"]) == 0
    for example in blocks("README.md", "python") + blocks("docs/python.md", "python"):
        exec(example, {"rows": rows})
    assert capsys.readouterr().out.splitlines()[-1].endswith(("pass", "inconclusive"))


@pytest.mark.usefixtures("shell")
def test_the_way_from_files_to_a_monitor(capsys):
    rows = simulated_log(days=3)
    Path("logs").mkdir()
    for day, logged in rows.groupby(rows.ts.dt.date):
        logged[["id", "ts", "score"]].to_csv(f"logs/{day}.csv", index=False)
    rows[["id", "label"]].to_csv("outcomes.csv", index=False)
    rows[["id", "race"]].to_csv("people.csv", index=False)
    for line in blocks("docs/start.md", "sh")[0].splitlines():
        words = [str(path) for word in line.split()[1:] for path in sorted(Path().glob(word)) or [word]]
        assert dispatch(words) == 0
    assert "Labels match 3,000 of 3,000" in capsys.readouterr().out


def test_every_link_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, heading in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if heading and target.exists() else []
            anchors = ["", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)]
            broken += [] if target.exists() and heading in anchors else [f"{page.name}: {path}#{heading}"]
    assert broken == []


def test_every_key_and_metric_is_documented():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    names = [*(key.name for key in fields(Monitor)), *METRICS]
    assert [name for name in names if not re.search(rf"`{name}[`.]", text)] == []
