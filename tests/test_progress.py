import logging
import sys
from threading import Event

from fairmon import progress
from fairmon.progress import Progress
from tests.pages import Screen


def test_a_terminal_gets_one_line_that_is_erased(monkeypatch):
    shown = Event()

    class WatchedScreen(Screen):
        def write(self, text):
            if "3 of 5 files" in text:
                shown.set()
            return super().write(text)

    monkeypatch.setattr(progress, "_SECONDS_BEFORE_DISPLAY", 0)
    monkeypatch.setattr(sys, "stderr", screen := WatchedScreen(monkeypatch))
    with Progress("Reading [bold]\x1b[2J", 5, "files") as reading:
        reading.reach(3)
        assert shown.wait(60)
    assert "Reading [bold]\\x1b[2J, 3 of 5 files" in screen.text
    assert screen.getvalue().endswith("\x1b[2K") and sys.stderr is screen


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
