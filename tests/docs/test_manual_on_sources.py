"""The examples of the pages on sources, tables and the store."""

import re
import shlex
import tomllib
from pathlib import Path

from fairmon.cli.main import dispatch
from fairmon.config.project import project_from
from tests.support import refresh, simulated_log

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lender, *others = blocks("sources.md", "toml") + blocks("spark.md", "toml")
    assert all(project_from(tmp_path, tomllib.loads(text)).monitors for text in others)
    Path("fairmon.toml").write_text(lender.replace('"age"]', '"age", "sex"]') + 'model_version = "version"\n')
    rows = simulated_log(20_000, days=2, shift=2).replace({"sex": {"F": "Female"}})
    rows = rows.assign(
        loan_id="L-" + rows.id.astype(str), customer_id="C-" + rows.id.astype(str), age=18 + rows.id % 60
    )
    rows = rows.assign(version=["v1", "v2"] * 10_000).rename(columns={"ts": "decided_at", "label": "repaid"})
    Path("logs").mkdir()
    Path("labels").mkdir()
    rows[["loan_id", "customer_id", "decided_at", "score", "version"]].to_parquet("logs/a.parquet")
    rows[rows.score > 0.5][["loan_id", "repaid"]].to_csv("labels/a.csv")
    rows[["customer_id", "race", "age", "sex"]].to_csv("people.csv")
    refresh("fairmon.toml", name="loans")

    for query in blocks("tables.md", "sql"):
        assert dispatch(["sql", "--format", "csv", "--", query]) == 0
        assert capsys.readouterr().out.count("\n") > 1, query
    for line in "".join(blocks("store.md", "sh")).splitlines():
        assert dispatch(shlex.split(line)[1:]) == 0
        assert "loans: erased" in capsys.readouterr().out
