from dataclasses import fields

import pytest

import fairmon
from fairmon.cli.commands.audit import audit
from fairmon.cli.main import dispatch
from fairmon.config import Monitor, load_project
from fairmon.config.declaration import Invalidates, settings_behind
from fairmon.config.options import AUDIT_OPTIONS
from tests.support import simulated_log

BASE = '[monitors.m]\npredictions = "*.csv"\ntime = "ts"\nscore = "s"\nlabel = "y"\ngroups = ["race"]\nfavorable = 1\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "treshold = 0.4", "unknown key monitors.m.treshold. Did you mean 'threshold'?"),
        ("stor = 's'\n" + BASE, "unknown key stor"),
        (BASE + "[defaults]\nwindw = 'day'", "unknown key defaults.windw"),
        (BASE + "retrain = {feature = ['x']}", "unknown key monitors.m.retrain.feature"),
        (BASE + "checks = {calibraton = 0.02}", "Did you mean 'calibration'?"),
        (BASE + "checks = {}", "nothing would be checked"),
        (BASE + "checks = {calibration = 'low'}", "monitors.m.checks.calibration should be a valid number"),
        (BASE + "window = 'daily'", "monitors.m.window should be 'hour', 'day'"),
        (BASE + "timezone = 'Europe/Pari'", "Did you mean 'Europe/Paris'?"),
        (BASE + "schedule = '0 25 * * *'", "is not a cron schedule"),
        (BASE + "label_delay = 'soon'", "label_delay: write hours, days or weeks"),
        (BASE + "retrain = {features = ['Race']}", "'Race' is a group"),
        (BASE.replace("race", "age_group") + "retrain = {features = ['Age group']}", "'Age group' is a group"),
        (BASE.replace('"y"', '"is_bad"') + "retrain = {features = ['IsBad']}", "'IsBad' is the label"),
        (BASE + "retrain = {features = ['y']}", "'y' is the label"),
        (BASE.replace("favorable = 1", ""), "favorable is needed"),
        (BASE.replace('time = "ts"', ""), "monitors.m.time is missing"),
        (BASE.replace("monitors.m", 'monitors."../m"'), "monitor name"),
        ("store = 's'", "there is no monitor"),
        ("[monitors.m", "not valid TOML"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_configuration_gets_one_line_and_makes_no_store(tmp_path, capsys, text, message):
    (config := tmp_path / "fairmon.toml").write_text(text)
    assert dispatch(["run", "-c", str(config)]) == 2
    err = capsys.readouterr().err
    assert message in err and err.count("\n") == 1
    assert list(tmp_path.iterdir()) == [config]


def test_defaults_serve_every_monitor_and_paths_follow_the_file(tmp_path):
    text = (
        BASE.replace("monitors.m", "defaults") + "[monitors.a]\n[monitors.b]\nwindow = 'week'\nchecks = ['separation']"
    )
    (tmp_path / "fairmon.toml").write_text(text, encoding="utf-8-sig")
    project = load_project(tmp_path / "fairmon.toml")
    assert project.store == tmp_path / "store"
    assert list(project.monitor("a").tolerances) == ["calibration", "independence", "separation", "four_fifths"]
    assert (project.monitor("b").window, project.monitor("b").tolerances) == ("week", {"separation": 0.1})
    with pytest.raises(fairmon.InputError, match="no monitor 'c'"):
        project.monitor("c")


def test_every_audit_option_is_a_monitor_key():
    flags = {parameter.name for parameter in audit.params} - {"files", "form", "report"}
    assert flags == set(AUDIT_OPTIONS) <= {field.name for field in fields(Monitor)}


def test_a_change_invalidates_what_its_option_declares():
    monitor = Monitor(predictions="a", time="t", score="s", groups=("race",), favorable=1)
    assert "watch.baseline" in settings_behind(Invalidates.DETECTORS, monitor)
    assert "min_cell" not in settings_behind(~Invalidates.NOTHING, monitor)
    assert set(settings_behind(Invalidates.HISTORY, monitor)) >= {"groups", "window", "timezone"}


@pytest.mark.parametrize("options", [{"min_cell": 0}, {"max_rejected_share": 2}, {"decimal": ";"}, {"favorable": 2}])
def test_python_and_toml_refuse_a_value_past_its_limit_alike(tmp_path, options):
    ((key, value),) = options.items()
    with pytest.raises(fairmon.InputError, match=f"{key} should be") as in_python:
        fairmon.audit(simulated_log(10), score="score", groups="race", **options)
    (tmp_path / "fairmon.toml").write_text(
        BASE.replace("favorable = 1", "purpose = 'risk_score'") + f"{key} = {value!r}"
    )
    with pytest.raises(fairmon.InputError) as in_toml:
        load_project(tmp_path / "fairmon.toml")
    assert str(in_toml.value).endswith(str(in_python.value))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "extra"), [("engine = 'spark'", "spark"), ("retrain = {features = ['x'], model = 'mlp'}", "torch")]
)
def test_a_missing_extra_gives_its_install_command(tmp_path, capsys, monkeypatch, key, extra):
    monkeypatch.setattr("fairmon.config.extras.find_spec", lambda name: None)
    (tmp_path / "fairmon.toml").write_text(BASE + key)
    assert dispatch(["run", "-c", str(tmp_path / "fairmon.toml")]) == 2
    assert f"pip install '.[{extra}]'" in capsys.readouterr().err


@pytest.mark.slow
def test_a_mistake_in_one_monitor_does_not_stop_the_others(project, prefect, capsys, monkeypatch):
    project.write("a.csv", simulated_log(100))
    project.config.write_text(
        BASE.replace("monitors.m", "monitors.typo") + "windw = 'day'\n" + project.config.read_text()
    )
    assert dispatch(["run", "-c", str(project.config)]) == 2
    assert "unknown key monitors.typo.windw" in capsys.readouterr().err
    assert project.count() == 100
