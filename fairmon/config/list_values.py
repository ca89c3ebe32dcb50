"""Lists as group values, as when people may tick several races."""

import re

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"\s*({_QUOTED}|[^,]+),?")
_LIST = re.compile(r"\[.*\]|\{.*\}|\(\s*['\"].*\)", re.DOTALL)


def list_items(text: str) -> list[str] | None:
    """The distinct items, sorted, of a list as Python, NumPy, JSON or a database writes it. None for other text."""
    if not _LIST.fullmatch(text := text.strip()):
        return None
    items = {item.strip() for item in _ITEM.findall(text[1:-1])} - {"None", "NULL", "null", "nan"}
    unquoted = {re.sub(r"\\(['\"\\])", r"\1", item[1:-1]) if re.fullmatch(_QUOTED, item) else item for item in items}
    return sorted({item.strip() for item in unquoted} - {""}, key=_order)


def tidy_list(text: str) -> str:
    """One spelling for a list in any order, such as [Asian, White]. Other text stays as it is."""
    items = list_items(text)
    return text if items is None else f"[{', '.join(items)}]"


def _order(item: str) -> tuple[float, str, str]:
    """Numbers go by size, so that the interval [5, 10] keeps its name."""
    return (float(item) if re.fullmatch(r"-?\d+(\.\d+)?", item) else float("inf")), item.casefold(), item
