import shlex
from pathlib import Path

from fairmon.auditing.compliance.rules import ADVERSE_IMPACT, COLUMNS
from fairmon.cli.main import dispatch
from tests.docs.test_docs import ROOT, blocks
from tests.support import simulated_log

PAGES = ("docs/report.md", "docs/compliance.md")


def test_the_examples_run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    rows = simulated_log(days=5)
    rows.to_csv("scores.csv")
    rows.assign(hired=rows.score > 0.6, points=rows.x * 100).to_csv("applicants.csv")
    project.write("all.parquet", rows)
    project.refresh()
    for page in PAGES:
        for line in "".join(blocks(page, "sh")).splitlines():
            assert dispatch(shlex.split(line.replace("loans", "m"))[1:]) == 0
        for example in blocks(page, "python"):
            exec(example.replace("loans", "m"), {})
    written = {"report", "january", "audit", "q1", "regions", "tables", "bias-audit"}
    assert {path.stem for path in Path().glob("*.html")} == written


def test_every_column_is_documented():
    text = (ROOT / "docs/compliance.md").read_text()
    assert [column for column in COLUMNS[ADVERSE_IMPACT] if f"`{column}`" not in text] == []
