"""Whether a control holds numbers or categories, and its values as the kernel takes them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairmon.config.spelling import value_key
from fairmon.engines.arrow import as_arrow
from fairmon.errors import InputError
from fairmon.ingest.controls import NOT_ARRIVED
from fairmon.metrics.arrays import Bools, Floats, Ints, as_numpy, nulls_as_nan
from fairmon.metrics.controls.sample import FEW_VALUES

MAX_CATEGORIES = 1000
_NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?|inf)$"
_TIME = r"^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?$"
_WITH_UNIT = r"^\s*[-+]?\d[\d.,]*\s*\pL+\s*$"
_CODE = r"^0\d[\d.]*$"
# With fewer distinct numbers than these for each word, or for each code such as 007, the numbers are codes too.
_NUMBERS_PER_WORD, _NUMBERS_PER_CODE = 10, 100


class ControlValues(NamedTuple):
    values: NDArray[Any]  # floats for numbers and times, and otherwise numbered categories
    read_as: str


def without_absent(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Bools]:
    """The column in one piece, as numbers or times if it is nothing else, and the rows whose value has not arrived."""
    is_absent = np.zeros(len(column), bool)
    if _is_text(column):
        if pc.any(found := pc.starts_with(column, NOT_ARRIVED)).as_py():
            column, is_absent = _only(column, pc.invert(found)), _flags(pc.and_kleene(found, column.is_valid()))
        column = _parsed(column)
    return pa.chunked_array([column.combine_chunks()]), is_absent


def read_control(name: str, column: pa.ChunkedArray, index: Ints | slice) -> ControlValues:
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        raise InputError(f"controls: {name!r} holds neither numbers nor categories. Name one field of it.")
    column = column[index] if isinstance(index, slice) else column.take(as_arrow(index))
    if column.null_count == len(column):
        return ControlValues(np.zeros(len(column), np.int64), "blank in every row")
    if (numbers := _numbers(_parsed(column) if _is_text(column) else column)) is not None:
        return ControlValues(numbers, "a number")
    encoded = column.cast(pa.string()).combine_chunks().dictionary_encode("encode")
    texts, place = pa.chunked_array([encoded.dictionary]), as_numpy(pa.chunked_array([encoded.indices]), np.int32)
    found = _among_words(texts) or _categories(name, texts)
    return found._replace(values=found.values.take(place))


def _numbers(column: pa.ChunkedArray) -> Floats | None:
    kind = column.type
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        column = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        return None
    return nulls_as_nan(column.cast(pa.float64(), safe=False), np.float64)


def _parsed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Stores, Spark and files of differing types hand numbers and times over as text. Codes such as 007 stay text."""
    for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            column[:100].cast(kind)  # a whole column of words is slow to fail
            parsed = column.cast(kind)
            return column if _count(column, _CODE) else parsed
    return column


def _among_words(texts: pa.ChunkedArray) -> ControlValues | None:
    """From distinct texts, if many are numbers or times and few are anything else. Those few count as blanks."""
    if len(texts) <= FEW_VALUES or _count(texts, _CODE) * _NUMBERS_PER_CODE > len(texts):
        return None
    texts = pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC"))
    n_filled = _count(texts, r"\S")
    for pattern in (_NUMBER, _TIME):
        fitting = _only(texts, pc.match_substring_regex(texts, pattern))
        if pattern == _TIME:
            # A date such as 2024-02-30 is a word too.
            fitting = _only(fitting, _is_real_day(fitting))
        n_words = n_filled - (n_fitting := len(fitting) - fitting.null_count)
        is_mostly = n_fitting > FEW_VALUES and n_words * _NUMBERS_PER_WORD <= n_fitting
        if is_mostly and (numbers := _numbers(_parsed(fitting))) is not None:
            return ControlValues(numbers, "a number, whose words count as blanks" if n_words else "a number")
    return None


def _is_real_day(times: pa.ChunkedArray) -> pa.ChunkedArray:
    day = pc.utf8_slice_codeunits(times, 0, 10)
    return pc.equal(pc.strptime(day, "%Y-%m-%d", "s", error_is_null=True).cast(pa.date32()).cast(pa.string()), day)


def _categories(name: str, texts: pa.ChunkedArray) -> ControlValues:
    # Any more spellings than these are past the limit, and slow to read.
    keys = [key if key != "-0" else "0" for key in map(value_key, texts[: 100 * MAX_CATEGORIES].to_pylist())]
    distinct = sorted({*keys} - {""})
    if len(distinct) > MAX_CATEGORIES or len(keys) < len(texts):
        raise InputError(
            f"controls: {name!r} has over {MAX_CATEGORIES:,} categories, the limit. Merge them into broader ones, or "
            "if they are amounts, write them without units."
        )
    code = {key: k for k, key in enumerate(["", *distinct])}
    has_units = len(distinct) > FEW_VALUES and _count(texts, _WITH_UNIT) > len(texts) / 2
    read_as = "a category, since its numbers have units" if has_units else "a category"
    return ControlValues(np.array([code[key] for key in keys], np.int64), read_as)


def _count(texts: pa.ChunkedArray, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(texts, pattern)).as_py() or 0)


def _is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _only(column: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    """With every other cell blank."""
    return pc.if_else(where, column, pa.nulls(len(column), column.type))


def _flags(column: pa.ChunkedArray) -> Bools:
    return np.asarray(as_numpy(column.cast(pa.int8()), np.int8) == 1)
