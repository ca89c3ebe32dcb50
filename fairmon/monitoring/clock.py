"""A monitor's windows, on its own clock."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from fairmon.config import Monitor
from fairmon.sql import literal


class Part(NamedTuple):
    """One window of one model version: the unit that is audited."""

    window_start: datetime
    model_version: str


def local_now(monitor: Monitor) -> datetime:
    return datetime.now(ZoneInfo(monitor.timezone)).replace(tzinfo=None)


def window_step(monitor: Monitor) -> str:
    return f"INTERVAL '1 {monitor.window}'"


def local_time(monitor: Monitor) -> str:
    if monitor.timezone == "UTC":
        return "time"
    return f"if(time_is_utc, timezone({literal(monitor.timezone)}, timezone('UTC', time)), time)"


def window_start(monitor: Monitor) -> str:
    return f"date_trunc('{monitor.window}', {local_time(monitor)})::TIMESTAMP"


def show_window(start: datetime, monitor: Monitor) -> str:
    return f"{start:%Y-%m-%d %H:%M}" if monitor.window == "hour" else f"{start:%Y-%m-%d}"
