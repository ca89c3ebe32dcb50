"""The watch `early_calibration`: its incidents in plain words. This module is light on imports."""

from fairmon.config import Monitor
from fairmon.incidents.incident import Incident


def harm(incident: Incident, monitor: Monitor, *, figures: bool, past: bool) -> str:
    raise NotImplementedError


def details(incident: Incident, monitor: Monitor, *, figures: bool, interval: bool) -> str:
    raise NotImplementedError


def next_step(incident: Incident, monitor: Monitor) -> str:
    raise NotImplementedError
