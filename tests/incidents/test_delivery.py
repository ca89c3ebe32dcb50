"""What counts as delivered, and what each paging service is told."""

import json
import threading
from datetime import datetime, timedelta

import duckdb
import pytest

from fairmon.incidents.alerts.delivery import Delivery, send_unrecorded
from fairmon.incidents.alerts.faults import queue_recovery
from fairmon.incidents.alerts.message import compose
from fairmon.incidents.alerts.model_notices import queue_model_alerts
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.pagers import KEY_ATTRIBUTES
from fairmon.incidents.alerts.receivers import NotDelivered, Receiver, receivers_at, url_key
from fairmon.sql import migrations
from fairmon.store.private import open_store
from tests.receivers import mail_server, webhook
from tests.support import simulated_log

NOW = datetime(2025, 1, 1)
TOKEN = "0123456789abcdef0123456789abcdef"
PAGERDUTY = "pagerduty://integration@apikey"
# Each service's URL, and the words of its own API for closing a page.
PAGERS = {
    "pagerduty": (PAGERDUTY, '"event_action": "resolve"'),
    "opsgenie": (f"opsgenie://{TOKEN}/@ann/@bob", "/close?identifierType=alias"),
    "jira": (f"jira://{TOKEN}", "/close?identifierType=alias"),
    "splunk": (f"splunk://routing@{TOKEN}", '"message_type": "RECOVERY"'),
    "firehydrant": (f"firehydrant://{TOKEN}", '"CLOSED"'),
    "goalert": ("goalert://127.0.0.1/01234567-89ab-4def-8123-456789abcdef", '"action": "close"'),
    "ilert": (f"ilert://{TOKEN}", '"eventType": "RESOLVE"'),
    "incidentio": (f"incidentio://01GW2G3V0S59R238FAHPDS1R66/{TOKEN}", '"status": "resolved"'),
    "opsimate": (f"opsimate://{TOKEN}@127.0.0.1", '"status": "resolved"'),
    "pagertree": ("pagertree://int_0123456789", '"event_type": "resolve"'),
    "signl4": (f"signl4://{TOKEN}", '"X-S4-Status": "resolved"'),
    "squadcast": (f"squadcast://{TOKEN}", '"status": "resolve"'),
    "teampager": (f"teampager://1234567890/tpwh_{TOKEN}", '"status": "resolved"'),
}


def alert(subject, kind, minute=0):
    return compose("m", subject, kind, f"{kind} {subject}", ["long " * 400], NOW + timedelta(minutes=minute))


def deliver(store, urls, *alerts):
    outbox = Outbox(store, urls, NOW)
    for each in alerts:
        outbox.add(each)
    delivery = Delivery(outbox)
    delivery.send_waiting()
    return delivery


def pages(stand_in):
    return [(message["event_action"], message["dedup_key"]) for message in stand_in.take()]


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "store", "m") as store:
        yield store


@pytest.mark.parametrize("status", [301, 302, 303, 307])
def test_a_redirect_is_not_delivery(hook, status):
    hook.status = status
    with pytest.raises(NotDelivered, match=f"{status}, a redirect"):
        send_unrecorded(Receiver(1, f"{hook.url}?redirect=yes"), alert("a", "opened"), "")


@pytest.mark.slow
@pytest.mark.needs(module="aiosmtpd")
def test_a_dead_address_neither_repeats_nor_holds_up_the_others_mail(store):
    with mail_server() as (url, inbox):
        urls = [f"{url},dead@example.com&cc=boss@example.com,dead2@example.com"]
        deliver(store, urls, *(alert(subject, "opened") for subject in "abcd"))
        (fault,) = deliver(store, urls, alert("a", "resolved")).faults
    assert "5 alerts did not get" in str(fault) and "one of its addresses failed: dead" in str(fault)
    for address in ("oncall@example.com", "boss@example.com"):
        subjects = [mail["Subject"].removeprefix("fairmon m: ") for to, mail in inbox if to == [address]]
        assert subjects == ["opened a", "opened b", "opened c", "opened d", "resolved a"]


def test_a_dead_address_from_a_variable_is_not_named(store, monkeypatch):
    monkeypatch.setenv("OTHER", "dead@example.com")
    with mail_server() as (url, _):
        (fault,) = deliver(store, [url + ",${OTHER}"], alert("a", "opened")).faults
    assert "one of its addresses failed." in str(fault) and "dead" not in str(fault)


def test_messages_that_are_always_refused_do_not_starve_new_ones(store, hook):
    hook.status_for = lambda message: 200 if message["title"].endswith("new") else 400
    deliver(store, [f"{hook.url}"], *(alert(subject, "opened") for subject in ("a", "b", "c", "new")))
    assert hook.titles() == ["fairmon m: opened new"]


def test_a_receiver_that_hangs_holds_up_neither_the_others_nor_the_run(store, hook, monkeypatch):
    monkeypatch.setattr("fairmon.incidents.alerts.delivery.DELIVERY_SECONDS", 0.2)
    released = threading.Event()
    with webhook() as hung:
        hung.status_for = lambda message: released.wait() and 500
        delivery = deliver(store, [f"{hung.url}?rto=600", hook.url], alert("a", "opened"))
        assert "did not get to URL 1 (json://). It did not answer" in str(delivery.faults[0]) and not hung.refused
        released.set()
    monkeypatch.undo()
    deliver(store, [hook.url])
    assert set(hook.titles()) == {"fairmon m: opened a"}


@pytest.mark.slow
def test_every_paging_service_gets_a_page_for_each_subject_and_its_own_all_clear(store, stand_in):
    assert PAGERS.keys() == KEY_ATTRIBUTES.keys()
    for minute, (service, (url, closing)) in enumerate(PAGERS.items()):
        stand_in.status = 202 if service in ("ilert", "incidentio") else 200
        first, second = f"{service}1", f"{service}2"
        news = [alert(first, "opened"), alert(second, "opened"), alert("model 1", "model promoted", minute)]
        assert deliver(store, [url], *news).faults == [], service
        keys = dict(store.tuples("SELECT subject, page_key FROM own(open_pages)"))
        assert deliver(store, [url], alert(first, "resolved"), alert("never paged", "resolved", minute)).faults == []
        requests = [f"{path} {json.dumps(body)}" for path, body in zip(stand_in.paths, stand_in.take(), strict=True)]
        stand_in.paths.clear()
        told = [(closing in text, keys[first] in text, keys[second] in text) for text in requests]
        assert told == [(False, True, False), (False, False, True), (True, True, False)], service
    assert store.value("SELECT count(*) FROM own(outbox)") == 3 * len(PAGERS)


@pytest.mark.parametrize("service", ["pagerduty", "opsgenie", "jira"])
def test_a_test_alert_opens_a_page_and_closes_it(watched, stand_in, service):
    url, closing = PAGERS[service]
    watched.project.configure(alerts={"urls": [url]})
    assert watched.command("alerts", "test")[0] == 0
    assert len(stand_in.paths) == 2 and closing in f"{stand_in.paths[1]} {json.dumps(stand_in.accepted[1])}"
    stand_in.status = 401
    assert watched.command("alerts", "test")[0] == 3


def test_two_projects_at_one_path_share_no_page(tmp_path, stand_in):
    for _ in range(2):
        with open_store(tmp_path, "m") as store:
            deliver(store, [PAGERDUTY], alert("run", "failed"))
        (tmp_path / "monitors/m/store.duckdb").unlink()
    assert len(set(pages(stand_in))) == 2


@pytest.mark.slow
def test_each_incident_in_a_summary_has_its_own_page(watched, hook, stand_in):
    def spoil_b(rows):
        return rows.assign(score=rows["score"].where(rows["race"] != "B", rows["score"] ** 0.5))

    watched.project.configure(alerts={"urls": [PAGERDUTY]})
    watched.log(3, shift=1.0, edit=spoil_b)
    ids = [standing.incident.incident_id for standing in watched.run().standings]
    opened = pages(stand_in)
    assert len(ids) >= 2 and sorted(key.split("-")[1] for _, key in opened) == sorted(ids)
    watched.log(25)
    watched.run()
    assert sorted(key for action, key in pages(stand_in) if action == "resolve") == sorted(key for _, key in opened)


@pytest.mark.parametrize("end", ["passed", "no longer due"])
def test_a_retraining_failure_has_one_page_that_closes(store, stand_in, end):
    def happen(kind, causes=()):
        outbox = Outbox(store, [PAGERDUTY], NOW)
        if kind == "no longer due":
            queue_recovery(outbox, "retraining", is_moot=True)
        else:
            event = f"SELECT '{kind}' AS event_id, 1 AS version, '{kind}' AS kind, 'Because.' AS text"
            store.append_query("model_events", event)
            queue_model_alerts(outbox, causes)
        Delivery(outbox).send_waiting()
        return pages(stand_in)

    ((action, key),) = happen("failed", ["It broke."])
    assert action == "trigger" and happen("promoted") == [] and happen(end) == [("resolve", key)]


def test_pages_that_the_first_release_opened_are_closed_and_not_opened_again(tmp_path, stand_in):
    urls = [PAGERS[service][0] for service in ("pagerduty", "splunk", "opsgenie")]
    with duckdb.connect(tmp_path / "store.duckdb") as old:
        old.execute(f"{migrations()[5]}; CREATE TABLE migrations AS SELECT 5 AS number")
        rows = [("s", "summary 1", "summary", "Incident a: Incident b:", None), ("c", "c", "opened", "", None)]
        rows += [(key, key, "opened", "", "s") for key in "ab"]
        for number, (key, subject, kind, body, summary) in enumerate(rows, 1):
            row = ["m", number, key, NOW, subject, kind, "", body, None, summary]
            old.execute("INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            for url in [] if summary else urls:
                old.execute(
                    "INSERT INTO outbox VALUES ('m', ?, ?, '', 'delivered', 1, NULL, NULL)", [key, url_key(url)]
                )
    told = []
    with open_store(tmp_path, "m") as store:
        for subject in "acb":
            delivery = deliver(store, urls, alert(subject, "resolved"))
            told.append({message.get("dedup_key") or message["entity_id"] for message in stand_in.take()})
            assert delivery.faults == [] and "Close 1 page at URL 3 (opsgenie://) by hand" in delivery.notes[0]
    assert told == [set(), {"fairmon/m/c"}, {"fairmon/m/summary 1", "fairmon/routing"}]


def test_a_receiver_has_time_for_a_cold_start_unless_its_url_says_otherwise(hook):
    waits = [receiver.service.request_timeout[1] for receiver in receivers_at([hook.url, f"{hook.url}?rto=2"])]
    assert waits == [20, 2]


@pytest.mark.slow
def test_a_pager_added_while_an_incident_is_muted_is_paged_when_it_is_reopened(watched, hook, stand_in):
    watched.project.configure(alerts=None)
    key = watched.open_incident()
    watched.command("incidents", "mute", key, "--until", "9d", "--reason", "Known")
    watched.project.configure(alerts={"urls": [PAGERDUTY]})
    watched.run()
    assert pages(stand_in) == []
    watched.command("incidents", "reopen", key, "--reason", "It matters")
    watched.run(), watched.run()
    assert [(action, page.split("-")[1]) for action, page in pages(stand_in)] == [("trigger", key)]


@pytest.mark.slow
def test_a_url_that_was_away_hears_of_the_end_that_it_missed(watched, hook):
    watched.open_incident()
    watched.project.configure(alerts=None)
    watched.project.write("0.parquet", simulated_log(6000, days=2))
    watched.run()
    watched.project.configure(alerts={"urls": [hook.url]})
    watched.run(), watched.run()
    assert [title.split(": ")[1] for title in hook.titles()] == ["incident opened", "incident withdrawn"]
