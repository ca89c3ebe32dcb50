"""One source's rows under fixed column names, checked."""

from collections.abc import Mapping, Sequence

from fairmon.config.options import ReadSpec
from fairmon.database import Connection
from fairmon.ingest import times
from fairmon.ingest.bands import banded
from fairmon.ingest.confidence import positive_probability
from fairmon.ingest.numbers import is_unread, natural, number, plain_number
from fairmon.ingest.source import Column, Source, Wanted
from fairmon.ingest.value_rules import ValueRule
from fairmon.sql import identifier


def group_column(attribute: str) -> str:
    return identifier(f"group:{attribute}")


def audit_roles(spec: ReadSpec) -> dict[str, str]:
    """For each role that is in use, its column's name."""
    roles = {role: getattr(spec, role) for role in ("score", "label", "decision", "weight", "person")}
    return {role: name for role, name in roles.items() if name}


def required_roles(spec: ReadSpec) -> list[str]:
    """A row with an empty cell in one of these is rejected."""
    required = ("score", "decision", "weight") if spec.missing_decision is None else ("score", "weight")
    return [role for role in required if getattr(spec, role)]


def wanted_columns(spec: ReadSpec, further: Sequence[str] = ()) -> Wanted:
    names = list(dict.fromkeys([*audit_roles(spec).values(), *spec.groups, *further]))
    return Wanted(names, spec.where, encoding=spec.encoding)


def typed_rows(
    connection: Connection, source: Source, spec: ReadSpec, features: Sequence[str] = (), time: str | None = None
) -> str:
    """A SELECT of `row_number`, each role that is in use, the "group:" columns, `time`, and features as f0, f1...

    A bad value is refused. Labels, decisions and group values stay as written: a Vocabulary reads them across all
    sources.
    """
    found = {role: source.column(name, role) for role, name in audit_roles(spec).items()}
    values, rules = role_values(connection, source, found, spec)
    for name in spec.groups:
        values[group_column(name)], its_rules = group_value(
            connection, source, source.column(name, "group"), name, spec
        )
        rules += its_rules
    if rules and source.has_row(connection, " OR ".join(f"({rule.broken})" for rule in rules)):
        raise next(rule for rule in rules if source.has_row(connection, rule.broken)).refusal(connection, source)
    selected = {"row_number": source.row_number, **values}
    if time:
        selected["time"] = times.time(connection, source, source.column(time, "time"), spec.date_order).value
    for k, name in enumerate(features):
        selected[f"f{k}"] = _feature_value(connection, source, source.column(name, "feature"), spec)
    return f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in selected.items())} FROM {source.relation}"


def _feature_value(connection: Connection, source: Source, column: Column, spec: ReadSpec) -> str:
    is_nested = column.type.endswith("]") or column.type.startswith("MAP")
    return column.text if is_nested else natural(connection, source, column, spec.decimal)


def group_value(
    connection: Connection, source: Source, column: Column, attribute: str, spec: ReadSpec
) -> tuple[str, list[ValueRule]]:
    if attribute not in spec.bands:
        return column.text, []
    return banded(connection, source, column, spec.bands[attribute], spec)


def role_values(
    connection: Connection, source: Source, found: Mapping[str, Column], spec: ReadSpec
) -> tuple[dict[str, str], list[ValueRule]]:
    """SQL for the id, score, label, decision, weight and person that are in `found`, and the rules for their values."""
    values = {role: found[role].sql for role in ("label", "decision") if role in found}
    rules = []
    for role in ("id", "person"):
        if column := found.get(role):
            values[role] = column.key
            if column.inexact_key != "false":
                advice = "Two ids may now look alike. Save the column as text or as whole numbers."
                rules.append(
                    ValueRule(column, column.inexact_key, "rounded, as long ids are in floating point", advice)
                )
    for role in ("score", "weight"):
        if column := found.get(role):
            probability = role == "score" and not spec.raw_score
            values[role] = number(connection, source, column, spec.decimal, probability=probability)
            rules += _number_rules(role, column, values[role], probability)
    if spec.score_of == "predicted" and "score" in found:
        values["score"] = positive_probability(connection, source, values["score"], found["decision"], spec)
    return values, rules


def _number_rules(role: str, column: Column, value: str, probability: bool) -> list[ValueRule]:
    if probability:
        advice = (
            "Supply probabilities, write percentages with their % sign, or say that these are neither with "
            "--raw-score (raw_score = true)."
        )
        rules = [ValueRule(column, f"{value} NOT BETWEEN 0 AND 1", "outside 0 to 1", advice)]
    elif role == "weight":
        rules = [ValueRule(column, f"{value} < 0 OR isinf({value})", "negative or infinite, which a weight cannot be")]
    else:
        rules = [ValueRule(column, f"isinf({value})", "infinite")]
    if not column.is_numeric and value != plain_number(column):
        rules.append(ValueRule(column, is_unread(column, value), "not a number"))
    return rules
