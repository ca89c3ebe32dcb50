"""Follow the tutorial as a reader would, and then each guide in a copy of its folder."""

import io
import json
import runpy
import shlex
import shutil
import sys
import threading
from contextlib import chdir, redirect_stdout
from http.server import HTTPServer
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.registry.retraining.retrain import retrain
from fairmon.store.published import ask
from tests.docs.manual import DOCS, ROOT, blocks, examples
from tests.simulation.classes import triage
from tests.support import refresh, simulated_log

# The tutorial is followed once, so one process takes all of these.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("guides")]


class Reader:
    """Runs a page's examples in the working folder."""

    def __init__(self):
        self.statuses, self.names, self.output = [], {}, io.StringIO()

    def follow(self, page, *, n_settings=0, edit=lambda text: text):
        """Of its TOML examples, the first `n_settings` are added to the configuration."""
        with redirect_stdout(self.output):
            for language, text in examples(page):
                if language == "sh":
                    for line in edit(text).replace("\\\n", "").splitlines():
                        self._type(*shlex.split(line, comments=True))
                elif language == "python":
                    exec(text, self.names)
                elif language == "sql":
                    assert ask(Path("store"), text)[1], text
                elif language == "toml" and n_settings:
                    add_settings(edit(text))
                    n_settings -= 1
                elif language == "text":
                    assert [line for line in text.splitlines() if line not in self.printed] == []
        return self

    @property
    def printed(self):
        return " ".join(self.output.getvalue().split())

    def _type(self, program, *arguments):
        if program == "fairmon":
            self.statuses.append(dispatch(arguments))
        elif program == "python" and arguments[-1] != "&":
            with patch.object(sys, "argv", list(arguments)):
                runpy.run_path(arguments[0], run_name="__main__")
        else:
            # The tests have installed fairmon, made the folder and started the webhook.
            assert program in ("pip", "make", "mkdir", "cd", "python")


def add_settings(text):
    with Path("fairmon.toml").open("a") as config:
        config.write(text)


@pytest.fixture(scope="module")
def webhook_port():
    printer = runpy.run_path(str(ROOT / "examples/print_alerts.py"))["AlertPrinter"]
    with HTTPServer(("127.0.0.1", 0), printer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, prefect, webhook_port):
    folder = tmp_path_factory.mktemp("checkout") / "tutorial"
    folder.mkdir()
    (folder.parent / "examples").symlink_to(ROOT / "examples")
    with chdir(folder):
        reader = Reader().follow("tutorial.md", n_settings=1, edit=lambda text: text.replace("9000", str(webhook_port)))
    return folder, reader


@pytest.fixture
def reader(tutorial, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(tutorial[0], tmp_path / "tutorial"))
    return Reader()


def test_the_tutorial_ends_in_one_alert(tutorial):
    folder, reader = tutorial
    assert reader.statuses == [0, 0, 0, 0, 0, 1, 0, 0] and (folder / "report.html").exists()
    assert ask(folder / "store", "SELECT status FROM deliveries")[1] == [("delivered",)]


def test_the_readme(reader):
    for name in ("logs/week-3.csv", "logs/week-4.csv", "logs/week-5.csv", "logs/week-6.csv", "fairmon.toml"):
        Path(name).unlink()
    shutil.rmtree("store")
    assert reader.follow(ROOT / "README.md").statuses == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("page", "statuses", "printed"),
    [
        ("audit.md", [0, 0, 0], "NOTHING FAILED"),
        ("checks.md", [1, 0], "age=18-29"),
        ("controls.md", [0], "Among comparable people"),
        ("segments.md", [0], "sex in employment=gig"),
        ("sources.md", [0, 0], "predictions used 60000"),
        ("running.md", [0], "1 open incident"),
        ("privacy.md", [0], "loans: erased"),
        ("interventions.md", [0], "Recommended"),
        ("alternatives.md", [0], "approves"),
        ("python.md", [], "released after 13 verdicts"),
    ],
)
def test_a_guide(page, statuses, printed, reader):
    assert reader.follow(f"guides/{page}").statuses == statuses
    assert printed in reader.printed


def test_the_guide_to_reports(reader):
    simulated_log(300).eval("advanced = score > 0.5").to_csv("applicants.csv", index=False)
    assert reader.follow("guides/reports.md").statuses == [0, 0, 0, 0] and "Adverse impact" in reader.printed
    assert "Draft." not in Path("summary.html").read_text(encoding="utf-8")


def test_the_guide_to_several_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    triage(shift=2).rename(columns={"y": "level"}).to_csv("triage.csv", index=False)
    reader = Reader().follow("guides/multiclass.md")
    assert reader.statuses == [1, 1] and "Where errors go" in reader.printed


def test_sending_alerts(reader, hook, monkeypatch):
    config = Path("fairmon.toml")
    config.write_text(config.read_text().rpartition("alerts.urls")[0])
    monkeypatch.setenv("SLACK_URL", hook.url)
    monkeypatch.setenv("PAGERDUTY_URL", hook.url + "2")
    assert reader.follow("guides/alerts.md", n_settings=1).statuses == [0, 0]
    assert len(hook.take()) == 2


def test_answering_an_incident(reader):
    ((incident,),) = ask(Path("store"), "SELECT incident_id FROM incidents")[1]
    assert set(
        reader.follow("guides/incidents.md", edit=lambda text: text.replace(" ID", f" {incident}")).statuses
    ) == {0}
    actions = ask(Path("store"), "SELECT list(action ORDER BY number) FROM incident_actions")[1]
    assert actions == [(["acknowledged", "muted", "accepted", "reopened"],)]


def test_a_monitor_of_untreated_rows_sees_through_a_treatment_that_works(project):
    rows, random = simulated_log(15_000, days=5), np.random.default_rng(0)
    treated = (rows.score > 0.6) & (random.random(len(rows)) < 0.8)
    helped = treated & (random.random(len(rows)) < 0.4)
    project.write("a.parquet", rows.assign(treated=treated, label=rows.label * ~helped))
    assert project.refresh().incidents.open
    project.config.write_text(project.config.read_text() + blocks("guides/incidents.md", "toml")[0])
    assert project.refresh().incidents.open == []


def test_retraining(reader):
    assert reader.follow("guides/retraining.md", n_settings=1).statuses == [1, 0, 0, 0, 0]
    kinds = ask(Path("store"), "SELECT list(kind) FROM model_events")[1]
    assert kinds == [(["passed", "promoted", "rolled back"],)]


@pytest.mark.parametrize("example", [1, 2, pytest.param(3, marks=pytest.mark.needs(module="lightgbm"))])
def test_each_other_kind_of_model_is_trained(example, reader):
    add_settings(blocks("guides/retraining.md", "toml")[example])
    Path("train.py").write_text(blocks("guides/retraining.md", "python")[1])
    (model,) = retrain(load_project("fairmon.toml"), "loans").models
    assert model["incident_ecce_after"] < model["incident_ecce_before"] / 2


def test_joined_sources(tmp_path):
    rows = simulated_log(2000, days=2).rename(columns={"id": "loan_id", "ts": "decided_at", "label": "repaid"})
    rows = rows.assign(customer_id=rows.loan_id + 10**6, age=18 + rows.loan_id % 60)
    for folder in ("logs", "outcomes"):
        (tmp_path / folder).mkdir()
    rows[["loan_id", "customer_id", "decided_at", "score"]].to_parquet(tmp_path / "logs/a.parquet")
    rows[rows.score > 0.5][["loan_id", "repaid"]].to_csv(tmp_path / "outcomes/a.csv")
    rows[["customer_id", "race", "age"]].to_csv(tmp_path / "people.csv")
    (tmp_path / "fairmon.toml").write_text(blocks("guides/sources.md", "toml")[0])
    assert refresh(tmp_path / "fairmon.toml", name="loans").faults == []
    matched = dict(ask(tmp_path / "store", "SELECT source, n_matched FROM joins")[1])
    assert matched == {"labels": (rows.score > 0.5).sum(), "demographics": 2000}


def test_every_published_table_and_column_is_documented(tutorial):
    text = (DOCS / "reference/tables.md").read_text()
    query = "SELECT table_name, column_name FROM information_schema.columns"
    names = pd.Series([name for row in ask(tutorial[0] / "store", query)[1] for name in row]).drop_duplicates()
    stems = names.str.replace("_(before|after)$", "", regex=True)
    missing = [
        name for name, stem in zip(names, stems, strict=True) if f"`{name}`" not in text and f"`{stem}`" not in text
    ]
    assert len(names) > 150 and missing == []


def test_every_key_of_the_status_is_documented(reader, capsys):
    dispatch(["status", "--format", "json"])
    (status,) = json.loads(capsys.readouterr().out)
    assert [key for key in status if f"`{key}`" not in (DOCS / "reference/running.md").read_text()] == []
