"""The cells of group probabilities and places, as a monitor stores them."""

from collections.abc import Mapping

from fairmon.config.read_spec import ReadSpec
from fairmon.errors import InputError
from fairmon.ingest.source import Column, Source
from fairmon.ingest.typed import covariate_value
from fairmon.ingest.value_rules import ValueRule
from fairmon.metrics.membership.rows import most_total
from fairmon.text import listing

_OVERLAP_ADVICE = "The groups must not overlap, as Hispanic and White can, and probabilities need two decimals or more."


def stored_probabilities(
    source: Source, found: Mapping[str, Column], spec: ReadSpec
) -> tuple[dict[str, str], list[ValueRule]]:
    """SQL for the probabilities and the place that are in `found`, by name, and the rules for their values.

    A row's probabilities stay together. If one is bad it has none, and if it has any, its blanks are written as nan,
    so that no other row about the same person fills them.
    """
    assert spec.estimated
    values, rules = {}, []
    for name, column in found.items():
        values[name], its_rules = covariate_value(spec.covariates[name], column)
        rules += its_rules
    names = [name for name in spec.estimated.columns.values() if name in found]
    if not names:
        return values, rules
    if not source.is_sparse and (absent := [name for name in spec.estimated.columns.values() if name not in found]):
        raise InputError(f"{source.name}: it has {listing(names)}, but not {listing(absent)}. Keep them in one file.")
    total = " + ".join(f"coalesce({values[name]}, 0)" for name in names)
    fault = "part of probabilities that add up to more than 1"
    most = most_total(len(spec.estimated.columns))
    rules.append(ValueRule(found[names[0]], f"{total} > {most}", fault, _OVERLAP_ADVICE))
    is_bad = " OR ".join(
        f"coalesce({rule.broken}, false)" for rule in rules if rule.column is not found.get(spec.place or "")
    )
    has_none = f"{is_bad} OR coalesce({', '.join(values[name] for name in names)}) IS NULL"
    for name in spec.estimated.columns.values():
        values[name] = f"if({has_none}, NULL, coalesce(({values.get(name, 'NULL')})::VARCHAR, 'nan'))"
    return values, rules
