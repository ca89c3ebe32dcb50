import re
import shlex
from pathlib import Path

from fairmon.cli.main import dispatch
from fairmon.interventions import METHODS
from tests.support import simulated_log

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"rows": simulated_log(1000, shift=1.0)}
    for example in blocks("interventions.md", "python") + blocks("study.md", "python"):
        exec(example, names)
    names["rows"].rename(columns={"label": "repaid"}).to_csv("loans.csv")
    (command,) = blocks("study.md", "sh")
    assert dispatch([*shlex.split(command)[1:], "--budget", "0s"]) == 0
    assert "Recommended" in capsys.readouterr().out
    text = (DOCS / "interventions.md").read_text() + (DOCS / "study.md").read_text()
    assert [name for name in (*METHODS, *names["result"].methods) if f"`{name}`" not in text] == []
