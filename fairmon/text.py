"""Counts and users' text inside sentences."""

from unicodedata import category


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(repr(char)[1:-1] if category(char) in ("Cc", "Cf", "Zl", "Zp") else char for char in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
