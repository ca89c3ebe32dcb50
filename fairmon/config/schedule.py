"""The monitor key `schedule`: cron, on the monitor's own clock. Nothing else parses it, not even Prefect."""

from datetime import datetime

from cronsim import CronSim, CronSimError

from fairmon.errors import InputError

_NAMED = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def cron(schedule: str) -> str:
    """The schedule as five checked fields."""
    fields = _NAMED.get(schedule.strip().lower(), schedule).split()
    try:
        if len(fields) != 5:
            raise CronSimError("It needs five fields")
        next(CronSim(" ".join(fields), datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        raise InputError(
            f"schedule: {schedule!r} is not a cron schedule. {str(error) or 'It never comes'}. "
            'Write minute, hour, day, month and weekday, as in "0 6 * * *" for 06:00 every day.'
        ) from error
    return " ".join(fields)


def default_schedule(window: str) -> str:
    return "5 * * * *" if window == "hour" else "0 6 * * *"


def next_run(schedule: str, after: datetime) -> datetime:
    return next(CronSim(cron(schedule), after))
