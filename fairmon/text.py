"""Counts and users' text inside sentences."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any
from unicodedata import category


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(repr(char)[1:-1] if category(char) in ("Cc", "Cf", "Zl", "Zp") else char for char in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def listing(items: Iterable[Any], most: int = 12, show: Callable[[Any], str] = repr, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    everything = list(items)
    rest = f" and {len(everything) - most:,} more" if len(everything) > most else ""
    return separator.join(map(show, everything[:most])) + rest
