"""What the watch `input_shift` looks at, and in which steps of time."""

from datetime import datetime, timedelta

from fairmon.config.monitor import Monitor, Window


def watched_inputs(monitor: Monitor) -> tuple[str, ...]:
    if not monitor.watch.input_tolerance:
        return ()
    return tuple(name for name in monitor.feature_names if name not in monitor.estimating)


def input_step(monitor: Monitor) -> Window:
    """An hour has too few people to hide among, and its own habits."""
    return "day" if monitor.window == "hour" else monitor.window


def step_length(monitor: Monitor) -> timedelta:
    return max(monitor.window_length, timedelta(days=1))


def step_start(window_start: datetime) -> datetime:
    return window_start.replace(hour=0)
