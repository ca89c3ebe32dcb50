"""Lists as group values, as when people may tick several races."""

import re

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]+),?")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|\((\s*['\"].*)\)|frozenset\(\{(.*)\}\)", re.DOTALL)
# Items are read in their turn, so nesting must end well before the stack does.
_MOST_BRACKETS = 50
_NULLS = {"None", "NULL", "null", "nan"}


def list_items(text: str) -> list[str] | None:
    """The distinct items, sorted, of a list as Python, NumPy, JSON, a database or a form writes it. Otherwise None."""
    if sum(map(text.count, "[{(")) > _MOST_BRACKETS:
        return None
    if found := _BRACKETED.fullmatch(text.strip()):
        written = {item.strip() for item in _ITEM.findall("".join(found.groups("")))}
        items = {_unquoted(item).strip() for item in written - _NULLS}
    elif len(items := {item.strip() for item in re.split("[;|]", text)}) == 1:
        return None
    return sorted(items - {""}, key=_order)


def tidy_list(text: str) -> str:
    """One spelling for a list in brackets, whatever its order, such as [Asian, White]. Other text stays as it is."""
    items = list_items(text) if _BRACKETED.fullmatch(text.strip()) else None
    return text if items is None else f"[{', '.join(items)}]"


def _unquoted(item: str) -> str:
    if not re.fullmatch(_QUOTED, item):
        return item
    # Half of a surrogate pair is no character, so it stays an escape.
    letters = re.sub(
        r"\\u(?!d[89a-f])([0-9a-f]{4})", lambda code: chr(int(code[1], 16)), item[1:-1], flags=re.IGNORECASE
    )
    return re.sub(r"\\(['\"\\/])", r"\1", letters)


def _order(item: str) -> tuple[float, str, str]:
    """Numbers go by size, so that the interval [5, 10] keeps its name."""
    return (float(item) if re.fullmatch(r"-?\d+(\.\d+)?", item) else float("inf")), item.casefold(), item
