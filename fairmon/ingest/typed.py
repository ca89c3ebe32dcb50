"""One source's rows under fixed column names, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import duckdb

from fairmon.database import Connection, first_row, headline
from fairmon.errors import InputError, suggestion
from fairmon.ingest.numbers import is_unread, natural, number
from fairmon.ingest.source import Column, Source, Wanted
from fairmon.ingest.times import holds_dates, time
from fairmon.spec import AuditSpec
from fairmon.sql import identifier


@dataclass(frozen=True)
class LogColumns:
    """What a monitor reads beyond an audit's columns."""

    time: str
    id: str | None = None
    model_version: str | None = None
    features: Sequence[str] = ()


@dataclass(frozen=True)
class _Rule:
    """Rows that match `broken` are refused."""

    column: Column
    broken: str
    fault: str


def group_column(attribute: str) -> str:
    return identifier(f"group:{attribute}")


def feature_column(feature: str) -> str:
    return identifier(f"feature:{feature}")


def wanted_columns(spec: AuditSpec, log: LogColumns | None = None) -> Wanted:
    names = [spec.score, spec.label, spec.decision, spec.weight, spec.person, *spec.groups]
    if log:
        names += [log.time, log.id, log.model_version, *log.features]
    return Wanted([name for name in dict.fromkeys(names) if name], spec.where)


def typed_rows(connection: Connection, source: Source, spec: AuditSpec, log: LogColumns | None = None) -> str:
    """A SELECT of `row_number`, each role that is in use, and the "group:" and "feature:" columns.

    Labels, decisions and group values stay as written: a Vocabulary reads them across all sources.
    """
    if spec.where:
        source = _narrowed(connection, source, wanted_columns(spec, log), spec)
    roles = {"score": spec.score, "label": spec.label, "decision": spec.decision, "weight": spec.weight}
    roles["person"] = spec.person
    if log:
        roles |= {"time": log.time, "id": log.id, "model_version": log.model_version}
    found = {role: source.column(name, role) for role, name in roles.items() if name}
    groups = {group_column(name): source.column(name, "group").text for name in spec.groups}
    features = {feature_column(name): source.column(name, "feature") for name in (log.features if log else ())}

    selected = {"row_number": source.row_number, **groups}
    selected |= {role: found[role].sql for role in ("label", "decision") if role in found}
    selected |= {role: found[role].trimmed for role in ("person", "id", "model_version") if role in found}
    selected |= {name: natural(connection, source, column, spec.decimal) for name, column in features.items()}
    rules = []
    for role in ("score", "weight"):
        if column := found.get(role):
            probability = role == "score" and not spec.raw_score
            selected[role] = number(connection, source, column, spec.decimal, probability=probability)
            rules += _number_rules(role, column, selected[role], probability)
    if log:
        column = found["time"]
        moment = time(connection, source, column, spec.date_order)
        selected |= {"time": moment.value, "time_is_utc": moment.is_utc}
        usable = f"coalesce({moment.value} BETWEEN '1971-01-01' AND '2200-01-01', false)"
        rules.append(_Rule(column, f"NOT {usable}", "missing or not a time from 1971 to 2199."))
    for rule in rules:
        _enforce(connection, source, rule)
    return f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in selected.items())} FROM {source.relation}"


def _number_rules(role: str, column: Column, value: str, probability: bool) -> list[_Rule]:
    if probability:
        hint = "Supply probabilities, or say that these are not with --raw-score (raw_score = true)."
        rules = [_Rule(column, f"{value} NOT BETWEEN 0 AND 1", f"outside 0 to 1. {hint}")]
    elif role == "weight":
        rules = [_Rule(column, f"{value} < 0 OR isinf({value})", "negative or infinite, which a weight cannot be.")]
    else:
        rules = [_Rule(column, f"isinf({value})", "infinite.")]
    if not column.is_numeric:
        rules.append(_Rule(column, is_unread(column, value), "not a number."))
    return rules


def _enforce(connection: Connection, source: Source, rule: _Rule) -> None:
    if not source.has_row(connection, rule.broken):
        return
    count, row, example = first_row(
        connection,
        "SELECT count(*), min(_row), arg_min_null(_cell, _row) FROM "
        f"(SELECT {source.row_number} AS _row, {rule.column.text} AS _cell, {rule.broken} AS _broken "
        f"FROM {source.relation}) WHERE _broken",
    )
    values = "1 value" if count == 1 else f"{count:,} values"
    raise InputError(
        f"{source.name}: {values} in column {rule.column.name!r} ({(example or '')[:60]!r} in row {row:,}"
        f"{') is' if count == 1 else ', and others) are'} {rule.fault}"
    )


def _narrowed(connection: Connection, source: Source, wanted: Wanted, spec: AuditSpec) -> Source:
    """The rows that match `where`, which sees columns under their own names with numbers and dates as such."""
    columns = [replace(column, sql=f"_column_{k}") for k, column in enumerate(source.columns)]
    selected = [f"{source.row_number} AS _row_number"]
    for column, renamed in zip(source.columns, columns, strict=True):
        if column.name in wanted:
            selected.append(f"{column.sql} AS {renamed.sql}")
        if wanted.in_where(column.name):
            if holds_dates(connection, source, column):
                value = time(connection, source, column, spec.date_order).value
            else:
                value = natural(connection, source, column, spec.decimal)
            selected.append(f"{value} AS {identifier(column.name)}")
    relation = f"(FROM (SELECT {', '.join(selected)} FROM {source.relation}) WHERE ({spec.where}\n))"
    try:
        duckdb.SQLExpression(f"({spec.where}\n)")
        first_row(connection, f"SELECT count(*) FROM {relation}")
    except duckdb.Error as error:
        hint = ""
        if unknown := re.search(r'Referenced column "(.*)"', headline(error)):
            hint = f" {suggestion(unknown[1], (column.name for column in columns))} Text takes 'single quotes'."
        raise InputError(f"{source.name}: where {spec.where!r} cannot be applied. {headline(error)}{hint}") from error
    return Source(source.name, relation, columns, "_row_number", source.notes)
