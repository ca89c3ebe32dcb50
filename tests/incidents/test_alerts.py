"""The outbox, against real HTTP and SMTP servers."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairmon.config import load_project
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.text import inert
from fairmon.monitor.alarms import clear_spare_outbox, raise_alarm
from fairmon.monitor.alerting import send_model_alerts
from fairmon.monitor.contacts import Contact
from tests.receivers import mail_server, webhook
from tests.support import simulated_log

HOSTILE = "<!channel> @here [x](https://example.com) <b>C</b>\r\nBcc: eve@example.com"


def alert_id(message):
    return re.search(r"Alert id: (\w+)$", message["message"])[1]


@pytest.mark.slow
def test_an_incident_alerts_once_when_it_opens_and_once_when_it_resolves(watched, hook):
    watched.log(3)
    assert watched.run().faults == [] and hook.take() == []
    key = watched.open_incident()
    (opened,) = hook.take()
    assert opened["title"] == "fairmon m: incident opened: calibration for race=C" and opened["type"] == "failure"
    assert key in opened["message"] and "Next: " in opened["message"] and re.search(r"0\.1\d", opened["message"])
    watched.log(shift=1.0)
    watched.run()
    assert hook.take() == []
    watched.log(25)
    watched.run(), watched.run()
    (resolved,) = hook.take()
    assert resolved["type"] == "success" and f"{key} resolved" in resolved["message"]
    assert list(watched.project.sql("FROM alerts")["alert_id"]) == [alert_id(opened), alert_id(resolved)]


@pytest.mark.slow
def test_each_url_is_retried_until_it_accepts_and_never_after(watched, hook):
    with webhook() as down:
        down.status = 503
        watched.project.configure(alerts={"urls": [down.url, hook.url]})
        watched.log(2, shift=1.0)
        for _ in range(2):
            (fault,) = watched.run().faults
            assert fault.exit_status == 3 and "1 alert did not get to URL 1 (json://)" in str(fault)
        assert "HTTP status 503" in str(fault) and "1 alert not delivered" in watched.command("status")[1]
        assert "URL 1 (json://): waiting" in watched.command("alerts")[1]
        down.status = 200
        assert watched.run().faults == watched.run().faults == []
    assert down.refused == down.accepted * 2 and down.accepted == hook.accepted and len(hook.accepted) == 1
    deliveries = watched.project.sql("SELECT status, attempts FROM deliveries ORDER BY receiver")
    assert deliveries.values.tolist() == [["delivered", 3], ["delivered", 1]]


@pytest.mark.slow
def test_a_crash_loses_no_alert_and_a_repeat_keeps_its_id(watched, hook, monkeypatch):
    def crash(*_):
        raise KeyboardInterrupt

    watched.log(2, shift=1.0)
    with pytest.raises(KeyboardInterrupt):
        watched.run(before_alerts=crash)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Outbox, "note_attempt", crash)
        watched.run()
    watched.run(), watched.run()
    first, again = hook.take()
    assert first == again


@pytest.mark.slow
def test_a_withdrawal_is_told_once_and_never_overtakes_its_alarm(watched, hook):
    hook.status = 500
    watched.open_incident()
    watched.project.write("0.parquet", simulated_log(6000, days=2))
    assert "2 alerts did not get" in str(watched.run().faults[0])
    assert {message["type"] for message in hook.refused} == {"failure"}
    hook.status = 200
    watched.run(), watched.run()
    assert [title.split(": ")[1] for title in hook.titles()] == ["incident opened", "incident withdrawn"]


@pytest.mark.slow
def test_a_backfill_sends_one_summary_that_names_each_open_incident(watched, hook):
    def spoil_b(rows):
        return rows.assign(score=rows["score"].where(rows["race"] != "B", rows["score"] ** 0.5))

    watched.log(2, shift=1.0)
    watched.log(25)
    watched.log(3, shift=1.0, edit=spoil_b)
    standings = watched.run().standings
    still_open = [standing.incident for standing in standings if standing.is_alarming]
    assert len(still_open) >= 2 and len(standings) > len(still_open)
    watched.run()
    (summary,) = hook.take()
    assert summary["title"] == f"fairmon m: summary: {len(still_open)} open incidents"
    assert all(i.incident_id in summary["message"] and i.group in summary["message"] for i in still_open)
    assert "opened and resolved in the history" in summary["message"]


@pytest.mark.slow
@pytest.mark.parametrize("notes_ids", [True, False], ids=["now", "the first release"])
def test_a_new_url_gets_one_summary_of_several_incidents(watched, hook, notes_ids):
    def forget_ids(run):
        run.store.update("alerts", "causes = NULL", f"NOT {notes_ids}")

    watched.project.configure(alerts=None)
    watched.log(2, shift=1.0, edit=lambda rows: rows.assign(score=rows["score"].mask(rows["race"] == "B", 0.9)))
    n_open = len(watched.run().standings)
    watched.project.configure(alerts={"urls": [hook.url]})
    watched.run(before_alerts=forget_ids), watched.run()
    assert n_open > 1 and hook.titles() == [f"fairmon m: summary: {n_open} open incidents"]


@pytest.mark.slow
def test_a_corrected_url_hears_of_the_open_incident(watched, hook):
    watched.project.configure(alerts={"urls": ["nosuchservice://hunter22"]})
    watched.log(2, shift=1.0)
    (fault,) = watched.run().faults
    assert fault.exit_status == 2 and "hunter22" not in str(fault)
    watched.project.configure(alerts={"urls": [hook.url]})
    assert watched.run().faults == watched.run().faults == []
    assert hook.titles() == ["fairmon m: incident opened: calibration for race=C"]
    assert sorted(watched.project.sql("FROM deliveries")["status"]) == ["URL removed", "delivered"]


@pytest.mark.slow
def test_secrets_reach_no_file_message_or_log(watched, hook, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    literal = hook.url.replace("//", "//user:hunter22@")
    watched.project.configure(alerts={"urls": ["${HOOK}", literal]})
    watched.log(2, shift=1.0)
    hook.status = 500
    faults = watched.run().faults
    assert "HOOK is not set" in str(faults[0])
    monkeypatch.setenv("HOOK", f"{hook.url}/token4711")
    said = f"{faults} {watched.run().faults} {watched.command('alerts')} {watched.command('alerts', 'test')}"
    stored = b"".join(path.read_bytes() for path in watched.project.store.rglob("*") if path.is_file())
    ours = " ".join(record.getMessage() for record in caplog.records if not record.name.startswith("urllib3"))
    for secret in ("hunter22", "token4711"):
        assert secret not in said + ours and secret.encode() not in stored


@pytest.mark.needs(module="aiosmtpd")
def test_a_group_name_cannot_mention_link_or_add_a_header(watched, hook):
    with mail_server() as (url, inbox):
        watched.project.configure(alerts={"urls": [url, hook.url]})
        watched.log(2, shift=1.0, edit=lambda rows: rows.replace({"race": {"C": HOSTILE}}))
        assert watched.run().faults == []
    ((recipients, mail),), (message,) = inbox, hook.take()
    assert recipients == ["oncall@example.com"] and mail["Bcc"] is None
    assert "incident opened" in mail["Subject"] and alert_id(message) in mail.get_body().get_content()
    for text in (mail["Subject"], mail.get_body().get_content(), message["title"], message["message"]):
        assert "channel" in text
        assert not re.search(r"<!|@here|\]\(|https://|<b>|\nBcc", text)


@given(st.text("<>@!&#;[]()`:/=?\r\n\x1bhtps 5", max_size=30))
def test_inert_text_is_one_line_without_mentions_tags_or_links(text):
    assert not re.search(r"[@`\r\n\x1b]|<[!#/a-z]|\]\(|https?:|&#?\w+;", inert(text))


def test_ordinary_names_are_left_alone():
    for name in ("age=<25", "age=>=65", "team=R&D, race=Black or African American", "race=?", "name=São Tomé"):
        assert inert(name) == name


def test_an_alert_has_no_figure_for_fewer_than_min_cell_people(watched, hook):
    watched.project.configure(min_cell=5000)
    watched.open_incident()
    (message,) = hook.take()
    assert "race=C" in message["message"] and not re.search(r"0\.(?!02\b)\d\d", message["message"])


@pytest.mark.slow
def test_a_fault_alerts_once_without_values_from_rows_and_then_clears(watched, hook):
    watched.log()
    for count in (41, 42):
        watched.run(faults=[InputError(f"a.csv: 'label' has {count} odd values, such as 'Jane Roe'.")])
    (partial,) = hook.take()
    assert "a.csv: 'label' has 41" in partial["message"] and "Jane" not in partial["message"]
    assert watched.command("status", "--exit-code")[0] == 3
    watched.run(), watched.run()
    assert hook.titles() == ["fairmon m: run works again"]


@pytest.mark.slow
@pytest.mark.parametrize("store", ["whole", "damaged", "gone"])
def test_a_failed_run_alerts_once_whatever_is_left_of_the_store(watched, hook, tmp_path, store):
    watched.log()
    watched.run()
    project, saved = load_project(watched.project.config), tmp_path / "saved"
    shutil.copytree(project.store, saved)
    if store == "damaged":
        watched.project.store_file.write_bytes(b"not a database")
    elif store == "gone":
        shutil.rmtree(project.store)
    for _ in range(2):
        raise_alarm(project, "m", KeyError("Jane Roe"))
    (failed,) = hook.take()
    assert failed["title"] == "fairmon m: run failed" and "Jane" not in failed["message"]
    assert project.store.exists() == (store != "gone")
    if store != "gone":
        code, text = watched.command("status", "--exit-code")
        assert code == 3 and text.startswith("m: the last run failed.")
    if store != "whole":
        shutil.copytree(saved, project.store, dirs_exist_ok=True)
    for _ in range(2):
        watched.run(), clear_spare_outbox(Contact.of(project, "m"))
    assert hook.titles() == ["fairmon m: run works again"] and watched.command("status", "--exit-code")[0] == 0


def test_with_nowhere_to_write_the_alarm_repeats_under_one_id(watched, hook, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(watched.project.config))
    project = load_project(watched.project.config)
    for _ in range(2):
        raise_alarm(project, "m", OperationalError("The disk is full."))
    first, second = hook.take()
    assert alert_id(first) == alert_id(second)


@pytest.mark.slow
def test_each_model_event_alerts_once(watched, hook):
    def record(run):
        for version, kind in ((1, "rejected"), (2, "promoted")):
            run.store.execute(
                "INSERT INTO model_events (monitor, event_id, occurred_at, version, kind, text) "
                f"VALUES ('m', 'e{version}', '2025-01-0{version}', {version}, '{kind}', 'Because.')"
            )

    watched.log()
    watched.run(before_alerts=record)
    assert send_model_alerts(load_project(watched.project.config), "m") == []
    assert hook.titles() == ["fairmon m: retrained model 1 rejected", "fairmon m: retrained model 2 promoted"]


def test_the_test_alert_needs_no_store_and_reports_each_url(watched, hook):
    with webhook() as down:
        down.status = 404
        watched.project.configure(alerts={"urls": [f"{down.url}?optional=yes", hook.url]})
        status, text = watched.command("alerts", "test")
    assert status == 3 and "URL 2 (json://) accepted" in text and "URL 1 (json://). It answered with HTTP" in text
    assert hook.titles() == ["fairmon m: test alert"] and not watched.project.store.exists()
    watched.project.configure(alerts=None)
    assert watched.command("alerts", "test")[0] == 2
