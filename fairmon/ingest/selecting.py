"""SQL that turns one open file into stored rows. A bad row gets a fault, and only a bad file an error."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.sources import Role
from fairmon.config.spelling import loose
from fairmon.database import Connection, first_row
from fairmon.errors import InputError
from fairmon.ingest.layout import layout_of, row_schema, stored_feature, stored_group
from fairmon.ingest.narrowing import narrowed
from fairmon.ingest.numbers import is_unread, natural
from fairmon.ingest.source import Column, Source, Wanted
from fairmon.ingest.times import on_clock, time
from fairmon.ingest.typed import ValueRule, group_value, required_roles, role_values
from fairmon.ingest.vocabulary import check_group_count, refuse_many_strays
from fairmon.sql import literal, query
from fairmon.text import listing

# When nearly every row breaks one rule, the cause is the file's form or a setting, and the other rows are suspect too.
_FEWEST_ROWS_TO_REFUSE, _SHARE_TO_REFUSE = 20, 0.9
_PREVIEW_ROWS = 100_000
_YEARS_AHEAD, _FAR = 20, timedelta(days=30)
MAX_VERSIONS = 1000
_SQL_TYPES = {
    pa.int64(): "BIGINT",
    pa.string(): "VARCHAR",
    pa.bool_(): "BOOLEAN",
    pa.float64(): "DOUBLE",
    pa.timestamp("us"): "TIMESTAMP",
}


@dataclass(frozen=True)
class Selection:
    sql: str
    columns: list[str]  # the stored columns that the file has
    notes: list[str]
    n_outside: int  # rows that `where` left out of `sql`


def wanted_from(monitor: Monitor, role: Role) -> Wanted:
    names = list(dict.fromkeys(layout_of(monitor, role).columns.values()))
    return Wanted(names, monitor.where if role == "predictions" else None, lenient=True)


def select_rows(connection: Connection, source: Source, monitor: Monitor, role: Role, file_id: int) -> Selection:
    n_outside = 0
    if role == "predictions":
        # A query's row that stops matching must displace its earlier self.
        is_updated = bool(monitor.feeds[role].cursor)
        source, n_outside = narrowed(connection, source, wanted_from(monitor, role), monitor, keep_outside=is_updated)
    found, notes = _find_columns(source, monitor, role)
    values, rules = role_values(connection, source, found, monitor)
    values |= {name: found[name].key for name in ("id", "model_version") if name in found}
    for name in monitor.groups:
        if column := found.get(stored_group(name)):
            values[stored_group(name)] = group_value(connection, source, column, name, monitor)
    for name in map(stored_feature, monitor.feature_names):
        if column := found.get(name):
            values[name] = natural(connection, source, column, monitor.decimal)
    if role == "labels" and "label" not in found and monitor.missing_label is not None:
        values["label"] = literal(
            monitor.positive if monitor.positive and not monitor.missing_label else 1 - monitor.missing_label
        )
    if column := found.get("weight"):
        # Totals of many windows share one scale, and their squares must not overflow.
        extreme = f"{values['weight']} > 0 AND {values['weight']} NOT BETWEEN 1e-60 AND 1e60"
        rules.append(ValueRule(column, extreme, "outside 1e-60 to 1e60", "Scale the weights, which changes no result."))
    for name in ("label_time", "time"):
        if column := found.get(name):
            rules.insert(0, _read_time(connection, source, column, name, monitor, values))
    counts = _count_broken(connection, source, rules)
    _refuse_unbounded(connection, source, monitor, found, values)

    faults = [(rule.broken, f"{rule.column.name} is {rule.fault}") for rule in rules if counts[rule]]
    needed = required_roles(monitor) if role == "predictions" else ["id", "person"]
    faults += [(f"{values[name]} IS NULL", f"{found[name].name} is missing") for name in needed if name in found]
    cases = "".join(f" WHEN {broken} THEN {literal(fault)}" for broken, fault in faults)
    values["fault"] = f"CASE WHEN {source.fault} NOT NULL THEN {source.fault}{cases} END"
    values["is_broken"] = f"{source.fault} NOT NULL"
    if role == "predictions":
        empty = (f"{found[name].text} IS NULL" for name in ("time", "score", "decision") if name in found)
        values["is_broken"] += f" OR ({' AND '.join(empty)})"
    if "decision" in found:
        # A blank is a word too, so that the vocabulary can count it and give it a meaning.
        values["decision"] = f"if({values['is_broken']}, NULL, coalesce(({values['decision']})::VARCHAR, ''))"
    values |= {"file_id": str(file_id), "row_number": source.row_number}
    columns = (f"({values.get(f.name, 'NULL')})::{_SQL_TYPES[f.type]} AS {f.name}" for f in row_schema(monitor))
    sql = f"SELECT {', '.join(columns)} FROM {source.relation}"
    if role == "predictions":
        sql = query("borrow_times", rows=sql) if counts[rules[0]] else sql
        sql = f"SELECT * REPLACE (coalesce(model_version, '') AS model_version) FROM ({sql})"
    return Selection(sql, sorted(found), [*source.notes, *notes], n_outside)


def _find_columns(source: Source, monitor: Monitor, role: Role) -> tuple[dict[str, Column], list[str]]:
    layout, present = layout_of(monitor, role), {loose(column.name) for column in source.columns}
    roles = {stored_group(name): "group" for name in monitor.groups}
    roles |= {stored_feature(name): "feature" for name in monitor.feature_names}
    found, notes = {}, []
    for stored, name in layout.columns.items():
        is_left_out = source.is_sparse and (stored in roles or stored in ("label", "label_time"))
        if loose(name) in present or not (stored in layout.optional or is_left_out):
            found[stored] = source.column(name, roles.get(stored, stored))
        elif stored not in layout.optional:
            notes.append(f"{source.name}: no record has {name!r}, so it counts as empty.")
    if role == "demographics":
        if "person" in found:
            found.pop("id", None)
        elif "id" not in found:
            source.column(layout.columns["person"], "person")
    if role in ("demographics", "features") and not (found.keys() & roles or source.is_sparse):
        names = [name for stored, name in layout.columns.items() if stored in roles]
        columns = listing((column.name for column in source.columns), most=30)
        raise InputError(f"{source.name}: it has none of the columns {listing(names)}. It has {columns}.")
    return found, notes


def _read_time(
    connection: Connection, source: Source, column: Column, name: str, monitor: Monitor, values: dict[str, str]
) -> ValueRule:
    moment, last_year = time(connection, source, column, monitor.date_order), datetime.now(UTC).year + _YEARS_AHEAD
    usable = f"if({moment.value} >= '1971-01-01' AND {moment.value} < '{last_year + 1}-01-01', {moment.value}, NULL)"
    if name == "label_time":
        values[name] = on_clock(usable, moment.is_utc, monitor.timezone)
        return ValueRule(column, is_unread(column, usable), f"not a time from 1971 to {last_year}")
    soon = f"TIMESTAMP '{datetime.now(UTC).replace(tzinfo=None) + timedelta(days=2)}'"
    if source.has_row(connection, f"{usable} > {soon}"):
        # One such row would become the latest window. A whole log in the future is a simulation.
        ((low, high),) = first_row(connection, f"SELECT quantile_disc({usable}, [0.1, 0.9]) FROM {source.relation}")
        usable = f"if({usable} <= greatest({soon}, TIMESTAMP '{high + max(high - low, _FAR)}'), {usable}, NULL)"
    values |= {"time": usable, "time_is_utc": moment.is_utc}
    return ValueRule(column, f"{usable} IS NULL", "missing or not a time from 1971 to now")


def _count_broken(connection: Connection, source: Source, rules: list[ValueRule]) -> dict[ValueRule, int]:
    tallies = "".join(f", count(*) FILTER ({rule.broken})" for rule in rules)
    n_rows, *counts = first_row(connection, f"SELECT count(*){tallies} FROM {source.relation}")
    for rule, count in zip(rules, counts, strict=True):
        if n_rows >= _FEWEST_ROWS_TO_REFUSE and count >= _SHARE_TO_REFUSE * n_rows:
            raise rule.refusal(connection, source)
    return dict(zip(rules, counts, strict=True))


def _refuse_unbounded(
    connection: Connection, source: Source, monitor: Monitor, found: dict[str, Column], values: dict[str, str]
) -> None:
    """Look at the first rows, so that an id given as a group or a score given as the label fails quickly."""
    names = [
        name for name in (*map(stored_group, monitor.groups), "model_version", "label", "decision") if name in found
    ]
    if not names:
        return
    selected = ", ".join(f"({values[name]})::VARCHAR AS {name}" for name in names)
    preview = f"(SELECT {selected} FROM {source.relation} LIMIT {_PREVIEW_ROWS})"
    found_together = connection.execute(f"SELECT *, count(*) FROM {preview} GROUP BY ALL").fetchall()
    for k, name in enumerate(names):
        counts, column = Counter[str | None](), found[name].name
        for row in found_together:
            counts[row[k]] += row[-1]
        if name in ("label", "decision"):
            refuse_many_strays(f"{source.name}: the {name} column {column!r}", counts)
        elif name != "model_version":
            check_group_count(f"{source.name}: column {column!r}", len(counts))
        elif len(counts) > MAX_VERSIONS:
            raise InputError(f"{source.name}: column {column!r} has over {MAX_VERSIONS:,} model versions, the limit.")
