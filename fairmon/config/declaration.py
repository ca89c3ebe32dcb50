"""How an option is declared. The command line, Python, TOML, the schema and the reference all read one declaration."""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from enum import Flag, auto
from typing import Any, Literal, get_args, get_origin

from fairmon.errors import InputError

# Pydantic's names for limits, which it enforces on fairmon.toml and writes into the schema.
_LIMITS = {
    "gt": (operator.gt, "greater than"),
    "ge": (operator.ge, "greater than or equal to"),
    "lt": (operator.lt, "less than"),
    "le": (operator.le, "less than or equal to"),
}


class Invalidates(Flag):
    """What a monitor has stored that a change to an option makes untrue."""

    NOTHING = 0
    PREDICTION_ROWS = auto()
    LABEL_ROWS = auto()
    OTHER_ROWS = auto()
    ROWS = PREDICTION_ROWS | LABEL_ROWS | OTHER_ROWS  # so the sources are read again
    TOTALS = auto()  # what was counted for each group and window
    VERDICTS = auto()
    DETECTORS = auto()  # their saved state
    HISTORY = auto()  # windows whose rows have expired cannot stand beside new ones
    JUDGEMENTS = VERDICTS | DETECTORS
    RESULTS = TOTALS | JUDGEMENTS


@dataclass(frozen=True)
class Option:
    key: str
    type: Any
    default: Any  # MISSING if it is required
    help: str
    flag: str
    metavar: str | None
    parse: Callable[[Sequence[str]], Any] | None  # from what the flag was given, each time that it was
    invalidates: Invalidates
    limits: dict[str, float]

    @property
    def choices(self) -> tuple[Any, ...]:
        literals = [kind for kind in (self.type, *get_args(self.type)) if get_origin(kind) is Literal]
        return tuple(value for kind in literals for value in get_args(kind))


def option(
    default: Any,
    help: str,
    *,
    flag: str | None = None,
    metavar: str | None = None,
    parse: Callable[[Sequence[str]], Any] | None = None,
    invalidates: Invalidates = Invalidates.NOTHING,
    schema: dict[str, Any] | None = None,
    is_secret: bool = False,
    **limits: float,
) -> Any:
    """A dataclass field. `schema` adds to its JSON Schema what a check of fairmon's own enforces."""
    metadata: dict[str, Any] = {"description": help, "json_schema_extra": schema, **limits}
    metadata |= {"flag": flag, "metavar": metavar, "parse": parse, "invalidates": invalidates}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata, repr=not is_secret)
    return field(default=default, metadata=metadata, repr=not is_secret)


def options_of(table: Any) -> dict[str, Option]:
    """The options of a class such as Monitor, in the order in which they are declared."""
    return {
        declared.name: Option(
            key=declared.name,
            type=declared.type,
            default=declared.default if declared.default_factory is MISSING else declared.default_factory(),
            help=declared.metadata["description"],
            flag=declared.metadata["flag"] or f"--{declared.name.replace('_', '-')}",
            metavar=declared.metadata["metavar"],
            parse=declared.metadata["parse"],
            invalidates=declared.metadata["invalidates"],
            limits={name: declared.metadata[name] for name in _LIMITS if name in declared.metadata},
        )
        for declared in fields(table)
        if declared.metadata
    }


def settings_behind(stored: Invalidates, settings: Any) -> dict[str, Any]:
    """The values that `stored` depends on. A key of an inner table is written as in `watch.baseline`."""
    found = {}
    for key, declared in options_of(settings).items():
        value = getattr(settings, key)
        if declared.invalidates & stored:
            found[key] = value
        elif is_dataclass(value):
            found |= {f"{key}.{inner}": setting for inner, setting in settings_behind(stored, value).items()}
    return found


def check_limits(settings: Any, keys: Collection[str]) -> None:
    """Enforce declared limits and choices without Pydantic, whose start-up would double a small audit's time."""
    for key, declared in options_of(settings).items():
        if key not in keys or (value := getattr(settings, key)) is None:
            continue
        if declared.choices and value not in declared.choices:
            raise InputError(f"{key} should be {' or '.join(map(repr, declared.choices))}, not {value!r}.")
        for name, limit in declared.limits.items():
            holds, words = _LIMITS[name]
            if not holds(value, limit):
                raise InputError(f"{key} should be {words} {limit}, not {value!r}.")
