import logging
import sys
from threading import Event

import fairmon
from fairmon import progress
from fairmon.auditing.verdicts.judge import judge
from fairmon.progress import Progress
from tests.pages import Screen
from tests.support import COLUMNS, simulated_log


def watched_screen(monkeypatch, awaited):
    """A terminal in place of standard error, and an event for when it shows this text."""
    shown = Event()

    class WatchedScreen(Screen):
        def write(self, text):
            if awaited in text:
                shown.set()
            return super().write(text)

    monkeypatch.setattr(progress, "_SECONDS_BEFORE_DISPLAY", 0)
    monkeypatch.setattr(sys, "stderr", screen := WatchedScreen(monkeypatch))
    return screen, shown


def test_a_terminal_gets_one_line_that_is_erased(monkeypatch):
    screen, shown = watched_screen(monkeypatch, "3 of 5 files")
    with Progress("Reading [bold]\x1b[2J", 5, "files") as reading:
        reading.reach(3)
        assert shown.wait(60)
    assert "Reading [bold]\\x1b[2J, 3 of 5 files" in screen.text
    assert screen.getvalue().endswith("\x1b[2K") and sys.stderr is screen


def test_a_long_audit_says_what_it_is_doing(monkeypatch):
    screen, shown = watched_screen(monkeypatch, "Measuring")

    def slow_judge(*arguments, **options):
        assert shown.wait(60)
        return judge(*arguments, **options)

    monkeypatch.setattr("fairmon.auditing.api.judge", slow_judge)
    fairmon.audit(simulated_log(), groups="race", **COLUMNS)
    assert "Measuring 3,000 rows (" in screen.text


def test_quick_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_DISPLAY", 600)
    monkeypatch.setattr(sys, "stderr", screen := Screen(monkeypatch))
    with Progress("Reading", 5, "files") as reading:
        reading.reach(3)
    assert screen.getvalue() == ""


def test_without_a_terminal_long_work_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LOG_LINES", -1)
    monkeypatch.setattr(progress.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(progress.logger, "propagate", False)
    with caplog.at_level(logging.INFO, "fairmon"), Progress("Reading", 2000, "files") as reading:
        reading.reach(1000)
        reading.reach(2000)
    assert caplog.messages == ["Reading, 1,000 of 2,000 files."]
