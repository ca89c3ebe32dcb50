"""A regression model's scores and labels, and inputs that were taken for the wrong task."""

from collections.abc import Iterable, Mapping

from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection, first_row
from fairmon.errors import InputError
from fairmon.ingest.numbers import plain_number
from fairmon.ingest.source import Column, Source
from fairmon.ingest.value_rules import ValueRule
from fairmon.sql import literal

USE_REGRESSION = 'If they are amounts, such as prices, say so with --task regression (task = "regression").'
_USE_BINARY = (
    "For a yes-or-no outcome leave --task out, and add --raw-score (raw_score = true) if the scores are not "
    "probabilities."
)
# SQL, for both engines, that tells the labels 0 and 1 from other amounts.
LABEL_KIND = "CASE WHEN label::DOUBLE = 0 THEN 0 WHEN label::DOUBLE = 1 THEN 1 WHEN label IS NOT NULL THEN 2 END"
# The fourth power of a larger number could overflow.
_LARGEST_AMOUNT = 1e30
_FEWEST_AMOUNTS = 10
_NEGATIVE_CODES = (-1, -9, -99, -999, -9999, -99999)
# Where no amount is as large as this, as on a scale of ratings, -1 and -9 may well be real.
_LARGE_AMOUNT = 100


def amount_advice(role: str) -> str:
    """For a cell that is not a number."""
    return "Write amounts as numbers, such as -1234.5 or $1,234.50." + (f" {_USE_BINARY}" if role == "label" else "")


def size_rule(column: Column, value: str) -> ValueRule:
    return ValueRule(column, f"abs({value}) > {_LARGEST_AMOUNT}", f"infinite, or beyond {_LARGEST_AMOUNT:g}")


def negative_code_rules(
    connection: Connection, source: Source, column: Column, value: str, spec: ReadSpec, role: str
) -> list[ValueRule]:
    """Against a code such as -999 among amounts that are otherwise never negative."""
    is_code = f"{value} IN ({', '.join(map(str, _NEGATIVE_CODES))})"
    if not source.has_row(connection, is_code) or source.has_row(connection, f"{value} < 0 AND NOT {is_code}"):
        return []
    has_large = source.has_row(connection, f"{value} >= {_LARGE_AMOUNT}")
    codes = [code for code in _NEGATIVE_CODES if code not in spec.known_numbers and (has_large or code < -9)]
    if not codes or not source.has_row(connection, f"{value} > 0"):
        return []
    advice = f"Make those cells blank, or say that it is a real {role} with --known (known)."
    fault = f'below 0 where no other {role} is, like a code for "no {role}"'
    return [ValueRule(column, f"{value} IN ({', '.join(map(str, codes))})", fault, advice)]


def currency_rules(connection: Connection, source: Source, column: Column, value: str) -> list[ValueRule]:
    """Against amounts whose currency sign is not the column's usual one."""
    sign = f"regexp_extract({column.text}, '\\p{{Sc}}')"
    if value == plain_number(column):
        return []
    signs = f"(SELECT nullif({sign}, '') AS sign FROM {source.relation})"
    n_signs, usual = first_row(connection, f"SELECT count(DISTINCT sign), mode(sign ORDER BY sign) FROM {signs}")
    if n_signs < 2:
        return []
    source.needs_one_file()
    fault = f"in another currency than the usual {usual}"
    return [ValueRule(column, f"{sign} NOT IN ('', {literal(usual)})", fault, "Convert the amounts to one currency.")]


def refuse_flag_as_amount(spec: ReadSpec, label_kinds: Mapping[str | None, int]) -> None:
    """`label_kinds` counts the values of LABEL_KIND. Labels that are all 0 may be amounts that are seldom more."""
    if label_kinds.get("1") and not label_kinds.get("2"):
        raise InputError(
            f"The label column {spec.label!r} holds only 0 and 1, but a regression model's label is the true amount. "
            f"Name that column, or leave the label out to compare the scores alone. {_USE_BINARY}"
        )


def look_like_amounts(texts: Iterable[str]) -> bool:
    """Of a column's distinct values: whether they are many, and all are numbers."""
    digits = [text.strip("$€£ +-()").translate(str.maketrans("", "", "., ")) for text in texts]
    return len(digits) >= _FEWEST_AMOUNTS and all(each[:1].isdigit() for each in digits)
