"""Errors, split by what the caller can do about them."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from fairmon.text import listing


class FairmonError(Exception):
    """The root of every error that fairmon raises on purpose."""

    exit_status = 3
    # For each file name in the message that may hold an id: the form in which it may travel.
    shown_names: Mapping[str, str] = {}


class InputError(FairmonError, ValueError):
    """The data or the configuration is wrong. Trying again will not help."""

    exit_status = 2


class OperationalError(FairmonError):
    """The machine or a service failed. The same input may work later."""


def nearest(name: str, choices: Iterable[str]) -> str | None:
    by_lowercase = {choice.lower(): choice for choice in choices}
    return next((by_lowercase[match] for match in get_close_matches(name.lower(), by_lowercase, cutoff=0.7)), None)


def suggestion(name: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest choice, or lists them when none is near."""
    choices = list(choices)
    if (match := nearest(name, choices)) is not None:
        return f"Did you mean {match!r}?"
    return otherwise or f"Choose from {listing(choices, most=30)}."
