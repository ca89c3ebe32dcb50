"""Prefect stores the text and the traceback of every error that leaves a task or a flow. Either can quote a row."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.faults import cause_of


@contextmanager
def redacted_errors(settings: object = None) -> Iterator[None]:
    """Replace an error by one in the words that an alert may have. Its attribute `unredacted` is the original."""
    try:
        yield
    except Exception as error:
        if unredacted(error) is not error:
            raise
        redacted = (InputError if isinstance(error, InputError) else OperationalError)(cause_of(error, settings))
        vars(redacted)["unredacted"] = error
        raise redacted.with_traceback(error.__traceback__) from None


def unredacted(error: Exception) -> Exception:
    """For the terminal."""
    original: Exception = getattr(error, "unredacted", error)
    return original
