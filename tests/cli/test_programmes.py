"""`top` and `treated` in the commands that do not audit."""

import tomllib

import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.config.options import spec_from
from fairmon.errors import InputError
from tests.simulation.programme import PROGRAMME, simulated_window

pytestmark = pytest.mark.slow
ROWS = simulated_window(1000).drop(columns=["selected", "untouched"]).rename(columns={"label": "readmitted"})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("log.csv", index=False)


@pytest.mark.parametrize("flags", ["--top 0.1", "--treated treated", "--top 0.1 --treated treated"])
def test_init_takes_a_place_as_wanted_whatever_the_outcome_is_called(tmp_path, flags):
    assert dispatch(["init", "log.csv", "--name", "m", *flags.split()]) == 0
    keys = tomllib.loads((tmp_path / "fairmon.toml").read_text())["monitors"]["m"]
    assert (keys["favorable"], keys["label"], keys.get("decision")) == (1, "readmitted", None)


@pytest.mark.parametrize("goal", ["calibration", "parity"])
@pytest.mark.parametrize("key", PROGRAMME)
def test_a_study_refuses_each_option_with_the_reason(capsys, goal, key):
    from fairmon.study import run_study

    assert (
        dispatch(f"study log.csv --label readmitted --group race --goal {goal} --{key} {PROGRAMME[key]}".split()) == 2
    )
    assert f"study cannot go with {key}" in capsys.readouterr().err
    with pytest.raises(InputError, match=f"study cannot go with {key}"):
        run_study(ROWS, goal=goal, label="readmitted", groups="race", **{key: PROGRAMME[key]})


@pytest.mark.parametrize("favorable", ["0", "1"])
def test_compliance_tables_give_the_rule_for_ties_and_say_when_it_selects_nobody(capsys, favorable):
    def printed(rows):
        rows.to_csv("log.csv", index=False)
        dispatch(f"compliance log.csv --score score --group race --top 0.1 --favorable {favorable}".split())
        return " ".join(capsys.readouterr().out.split())

    usual = printed(ROWS)
    assert "Equal scores are selected together" in usual and "was selected" not in usual
    assert "Nobody was selected" in printed(ROWS.assign(score=ROWS.score.mask(ROWS.race == "A", 0.99)))


@pytest.mark.parametrize("written", ["12.5%", "12,5 %", "0.125"])
def test_top_may_be_a_percentage_in_a_flag_in_toml_and_in_python(tmp_path, written):
    assert dispatch(["init", "log.csv", "--name", "m", "--top", written]) == 0
    config = tmp_path / "fairmon.toml"
    text = config.read_text()
    assert "top = 0.125" in text
    config.write_text(text.replace("top = 0.125", f'top = "{written}"'))
    assert load_project(config).monitor("m").top == spec_from(groups="race", score="score", top=written).top == 0.125
    config.write_text(text.replace("top = 0.125", 'top = "a tenth"'))
    with pytest.raises(InputError, match=r"top takes a share such as 0\.1 or 10%"):
        load_project(config).monitor("m")
