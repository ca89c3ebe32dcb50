"""Options as the command line writes them, such as `--band age=25,60`."""

from collections.abc import Sequence
from typing import Literal

from fairmon.errors import InputError

# Joins the words that follow one flag, since no argument can hold it.
WORD_SEPARATOR = "\0"


def words(given: Sequence[str]) -> list[str]:
    return [word for text in given for word in text.split(WORD_SEPARATOR)]


def comma_separated(given: Sequence[str]) -> list[str]:
    return [part.strip() for text in given for part in text.split(",")]


def word_lists(given: Sequence[str]) -> list[list[str]]:
    return [text.split(WORD_SEPARATOR) for text in given]


def column_values(given: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in words(given):
        column, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{text}: write the column too, as COL=VALUE, such as race=White.")
        found[column.strip()] = value
    return found


def class_columns(given: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in words(given):
        # A label such as <=50K holds an equals sign more often than a column's name does.
        label, equals, column = text.rpartition("=")
        if not equals:
            raise InputError(f"{text}: write the class too, as LABEL=COL, such as urgent=p_urgent.")
        if label.strip() in found:
            raise InputError(f"names the class {label!r} twice.")
        found[label.strip()] = column.strip()
    return found


def tolerances(given: Sequence[str]) -> dict[str, float | Literal["auto"]]:
    found: dict[str, float | Literal["auto"]] = {}
    for text in words(given):
        name, _, tolerance = text.partition("=")
        try:
            found[name.replace("-", "_")] = float(tolerance) if tolerance else "auto"
        except ValueError as error:
            raise InputError(f"{text}: the tolerance must be a number, as in calibration=0.03.") from error
    return found


def band_edges(given: Sequence[str]) -> dict[str, list[float]]:
    found = {}
    for text in given:
        column, _, edges = text.rpartition("=")
        try:
            found[column.strip()] = [float(edge) for edge in edges.split(",")]
        except ValueError as error:
            raise InputError(f"{text}: write the column and the edges, as in age=25,60.") from error
    return found
