"""Real HTTP and SMTP servers on loopback, and a monitor that reports to them without Prefect."""

import json
import socket
import threading
from contextlib import contextmanager
from datetime import datetime, timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

from fairmon.cli.main import dispatch
from fairmon.config import load_project
from fairmon.incidents.alerts.actions import stored_standings
from fairmon.incidents.update import update_incidents
from fairmon.monitor.alerting import AuditAlerts
from fairmon.monitor.assessment import store_assessment
from fairmon.monitor.contacts import remember_contacts
from fairmon.monitor.run import open_run
from fairmon.monitor.takeover import take_over_history
from tests.support import simulated_log

FIRST_DAY = datetime(2025, 1, 6)


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.accepted, self.refused = 200, [], []
        self.paths, self.status_for = [], lambda message: self.status
        self.url = f"json://127.0.0.1:{self.server_port}/hook"

    def take(self):
        taken, self.accepted = self.accepted, []
        return taken

    def titles(self):
        return [message["title"] for message in self.take()]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status_for(message)
        (self.server.accepted if status < 300 else self.server.refused).append(message)
        self.server.paths.append(self.path)
        self.send_response(status)
        self.send_header("Location", "/sign-in")
        self.end_headers()
        self.wfile.write(b'{"requestId": "1"}')

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def mail_server():
    """The URL, and the list that mail arrives in."""
    from aiosmtpd.controller import Controller

    class Handler:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("dead"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            inbox.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
            return "250 OK"

    inbox = []
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=60)
    server.start()
    try:
        yield f"mailto://127.0.0.1:{port}?from=fairmon@example.com&to=oncall@example.com", inbox
    finally:
        server.stop()


def recent_log(n, **options):
    """A simulated log that ends now, for runs on the real clock."""
    rows = simulated_log(n, **options)
    return rows.assign(ts=rows["ts"] + (pd.Timestamp.now("UTC").tz_localize(None) - rows["ts"].max()))


class Watched:
    """A project with a webhook, whose clock stands just after its newest day of logs."""

    def __init__(self, project, hook, capsys):
        self.project, self.hook, self.capsys = project, hook, capsys
        self.days, self.now = 0, FIRST_DAY
        project.configure(checks={"calibration": 0.02}, alerts={"urls": [hook.url]})

    def log(self, days=1, *, shift=0.0, n=3000, edit=lambda rows: rows):
        rows = simulated_log(n * days, day=self.days, days=days, shift=shift)
        self.project.write(f"{self.days}.parquet", edit(rows))
        self.days += days
        self.now = max(self.now, FIRST_DAY + timedelta(days=self.days))

    def run(self, faults=(), before_alerts=lambda run: None, name="m"):
        project = load_project(self.project.config)
        remember_contacts(project)
        with open_run(project, name) as run:
            take_over_history(run.store, project)
            alerts = AuditAlerts(run)
            with run.store.transaction():
                run.load_logs()
                run.compute_windows()
                update_incidents(run.store, run.monitor, run.now, run.changed_from)
                store_assessment(run.store, run.monitor, run.now)
                run.faults += faults
                alerts.queue()
            before_alerts(run)
            alerts.deliver()
            run.publish()
            alerts.conclude()
            standings = stored_standings(run.store, run.now)
            sent = alerts.delivery
            return SimpleNamespace(standings=standings, news=alerts.news, faults=sent.faults, notes=sent.notes)

    def open_incident(self, shift=1.0):
        self.log(2, shift=shift)
        (standing,) = self.run().standings
        return standing.incident.incident_id

    def command(self, *arguments):
        """The exit status, and all that was printed."""
        self.capsys.readouterr()
        status = dispatch([*arguments, "-c", str(self.project.config)])
        return status, "".join(self.capsys.readouterr())


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def stand_in(monkeypatch):
    """A server on loopback that gets every request that is made through `requests`, whatever its address."""
    from requests.adapters import HTTPAdapter

    def send(adapter, request, original=HTTPAdapter.send, **options):
        request.url = f"http://127.0.0.1:{server.server_port}{request.path_url}"
        return original(adapter, request, **options | {"proxies": {}})

    with webhook() as server:
        monkeypatch.setattr(HTTPAdapter, "send", send)
        monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)
        yield server


@pytest.fixture
def watched(project, hook, capsys, monkeypatch):
    found = Watched(project, hook, capsys)

    class Clock(datetime):
        @classmethod
        def now(cls, zone=None):
            found.now += timedelta(seconds=1)
            return found.now

    monkeypatch.setattr("fairmon.config.clock.datetime", Clock)
    return found
