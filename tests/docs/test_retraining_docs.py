import shlex
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.config.retrain import Retrain
from fairmon.registry.retraining.retrain import retrain
from tests.docs.test_docs import ROOT, blocks
from tests.retraining_support import drifted

PAGE = "docs/retraining.md"


def configure(project, table):
    rows = drifted(project, None, n=16_000).rename(columns={"x": "income", "segment": "employment"})
    project.write("a.parquet", rows)
    with project.config.open("a") as config:
        config.write(table.replace("monitors.loans", "monitors.m"))
    project.refresh()
    return rows


def test_the_guide_runs_and_the_reference_is_whole(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    rows = configure(project, blocks(PAGE, "toml")[0])
    retrain(load_project(project.config), "m")
    first, second = ([shlex.split(line, comments=True)[1:] for line in sh.splitlines()] for sh in blocks(PAGE, "sh"))
    assert [dispatch(command) for command in first] == [0, 0, 0]
    names = {"applicants": rows[:100]}
    exec(blocks(PAGE, "python")[0], names)
    assert list(names["decisions"]) == list(names["scores"] > 0.5)
    assert [dispatch(command) for command in [*second, ["sql", *blocks(PAGE, "sql")]]] == [0, 0, 0]

    text = (ROOT / PAGE).read_text()
    tables = [project.sql(f"FROM {name}") for name in ("models", "model_checks", "model_events", "retrainings")]
    columns = pd.Index([column for table in tables for column in table]).str.replace("_(before|after)$", "", regex=True)
    assert [name for name in [*columns, *(key.name for key in fields(Retrain))] if f"`{name}" not in text] == []


@pytest.mark.parametrize("example", [1, 2, pytest.param(3, marks=pytest.mark.needs(module="lightgbm"))])
def test_each_kind_of_model_passes(project, example):
    configure(project, blocks(PAGE, "toml")[example])
    Path(project.folder, "train.py").write_text(blocks(PAGE, "python")[1])
    assert [model["gate"] for model in retrain(load_project(project.config), "m").models] == ["passed"]
