"""When two spellings of a name or a value are the same."""

import re
from functools import lru_cache
from unicodedata import normalize

from fairmon.config.list_values import list_items

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))
_BOOLEANS = {"true": "1", "false": "0"}


def fold(text: object) -> str:
    """The form in which names and values are compared: letter case and spacing do not count."""
    return " ".join(normalize("NFKC", str(text)).translate(_INVISIBLE).casefold().split())


def loose(name: str) -> str:
    """A column name without letter case, spaces, dashes or underscores."""
    return re.sub(r"[\s_-]+", "", fold(name))


def value_key(text: object) -> str:
    """What spellings of one value share. Only an empty cell gives the empty key."""
    return "" if text is None else _key_of(str(text))


def class_key(text: object) -> str:
    """As `value_key`, with whole numbers in any notation. NumPy writes 1.000e+00, and a Decimal 0E-10."""
    return re.sub(r"^(-?\d+)(?:[.,]0+)?(?:e[+-]?0+)?$|^(0)e-\d+$", r"\1\2", value_key(text))


@lru_cache(1 << 15)
def _key_of(text: str) -> str:
    key = fold(text)
    if (items := list_items(key)) is not None:
        keys = sorted(set(map(value_key, items)))
        return f"[{', '.join(keys)}]" if len(keys) > 1 else "".join(keys)
    without_full_stop = re.sub(r"(?<=\w)\.$", "", key)
    return _BOOLEANS.get(without_full_stop) or re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", without_full_stop)
