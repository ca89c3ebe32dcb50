"""Options as Python callers write them, such as `groups="race"` and `score=0`."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from fairmon.config.declaration import Option
from fairmon.errors import InputError, suggestion


def as_declared(declared: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options, each in its declared type.

    None stands for the default, and one name for a list of one. A column's label need not be text. A list of names
    stands for a table of them, where its values can be "auto".
    """
    for key in given:
        if key not in declared:
            raise InputError(f"There is no option {key!r}. {suggestion(key, declared)}")
    given = with_written_numbers(declared, given)
    return {key: _as_type(key, declared[key].type, value) for key, value in given.items() if value is not None}


def with_written_numbers(declared: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """A number may be given in any form that its flag takes, such as "10%". A class may be written as a number."""
    found = dict(given)
    for key, option in declared.items():
        if option.parse and isinstance(given.get(key), str) and _alternatives(option.type) == (float,):
            try:
                found[key] = option.parse([given[key]])
            except InputError as error:
                raise InputError(f"{key} {error}") from None
        elif option.metavar == "LABEL..." and isinstance(given.get(key), list):
            found[key] = [str(name) if type(name) in (int, float) else name for name in given[key]]
    return found


def as_names(names: Any) -> tuple[str, ...]:
    """None, one column's label or several, as distinct names."""
    return () if names is None else tuple(dict.fromkeys(map(str, _items(names))))


def _items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _alternatives(kind: Any) -> tuple[Any, ...]:
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return tuple(each for each in kinds if each is not NoneType)


def _as_type(key: str, kind: Any, value: Any) -> Any:
    kinds = _alternatives(kind)
    if get_origin(kinds[0]) is tuple:
        return tuple(_as_type(key, get_args(kinds[0])[0], item) for item in _items(value))
    if get_origin(kinds[0]) is dict:
        return _as_table(key, get_args(kinds[0])[1], value)
    if kinds == (str,):
        return _as_text(key, value)
    # NumPy's numbers become Python's.
    value = value.item() if getattr(value, "shape", None) == () and hasattr(value, "dtype") else value
    if kinds == (bool,) and value not in (True, False):
        raise InputError(f"{key} should be True or False, not {value!r}.")
    if kinds in ((int,), (float,)) and not isinstance(value, Real | Decimal):
        raise InputError(f"{key} should be a number, not {value!r}.")
    return float(value) if isinstance(value, Decimal) else value


def _as_table(key: str, value_kind: Any, table: Any) -> dict[str, Any]:
    if hasattr(table, "items"):
        return {str(name): _as_type(key, value_kind, value) for name, value in table.items()}
    if Literal["auto"] in _alternatives(value_kind):
        return dict.fromkeys(as_names(table), "auto")
    example = '{"age": [25, 60]}' if get_origin(value_kind) is tuple else '{"race": "White"}'
    if key == "group_probabilities":
        example = '{"race": {"White": "p_white", "Black": "p_black"}}'
    raise InputError(f"{key} maps a column to a value, as in {example}.")


def _as_text(key: str, value: Any) -> str:
    """A tuple is one label, of a frame whose columns have several levels."""
    if isinstance(value, Iterable) and not isinstance(value, str | tuple | PathLike):
        raise InputError(f"{key} takes a name, not a {type(value).__name__}. Put values in the table, and name them.")
    return str(value)
