"""One window's stored cells as typed columns. Types follow from the cells, and never from their files' format."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config.suite import NUMBER, TEXT, TIME, TRUTH, WHOLE
from fairmon.ingest.numbers import MISSING_WORDS

_MISSING = pa.array(MISSING_WORDS)
_KINDS = {"integer": (WHOLE, NUMBER), "floating": (NUMBER,), "boolean": (TRUTH,), "datetime64": (TIME,)}
_LARGEST_EXACT = 2**53


def as_text(cells: pa.ChunkedArray) -> pd.Series:
    return pd.Series(pc.if_else(pc.equal(cells, ""), None, cells).to_numpy(zero_copy_only=False), dtype=object)


def as_typed(cells: pa.ChunkedArray, *, may_be_text: bool) -> pd.Series:
    """Numbers, truth values or times if every cell is one or says that it is missing, and otherwise text."""
    distinct = pc.unique(cells).drop_null()
    words = pc.utf8_lower(pc.utf8_trim_whitespace(distinct))
    is_value = pc.invert(pc.is_in(words, _MISSING))
    distinct, words = distinct.filter(is_value), words.filter(is_value)
    values = _parsed(words) if len(words) or not may_be_text else None
    if values is None:
        return as_text(cells)
    return values.take(pc.index_in(cells, distinct)).to_pandas()


def kinds_of(typed: pd.Series) -> set[str]:
    """What a column may be. A file of text does not say whether 7 is a code or a number, or of which width."""
    values = typed.dropna()
    is_whole = values.dtype.kind == "f" and (values % 1 == 0).all()
    return {TEXT, *_KINDS.get("integer" if is_whole else pd.api.types.infer_dtype(values), ())}


def _parsed(words: pa.Array) -> Any:
    """None if they are text. Codes such as 007 are."""
    if pc.any(pc.match_substring_regex(words, r"^0[\dx]")).as_py():
        return None
    with suppress(pa.ArrowInvalid):
        return words.cast(pa.int64())
    with suppress(pa.ArrowInvalid):
        numbers = words.cast(pa.float64()).to_numpy()
        are_whole = (np.abs(numbers) < _LARGEST_EXACT).all() and (numbers % 1 == 0).all()
        if pc.any(pc.match_substring_regex(words, r"^\d{17,}$")).as_py():
            return None  # Ids would be rounded.
        return pa.array(numbers.astype(np.int64) if are_whole else numbers)
    if pc.all(pc.is_in(words, pa.array(["true", "false"]))).as_py():
        return pc.equal(words, "true")
    if pc.all(pc.match_substring_regex(words, r"^\d{4}-\d\d-\d\d")).as_py():
        with suppress(ValueError):
            times = pd.to_datetime(pc.utf8_upper(words).to_pandas(), format="ISO8601", utc=True)
            return pa.array(times.dt.tz_localize(None).dt.as_unit("us"))
    return None
