"""SQL that turns one open file into stored rows. A bad row gets a fault, and only a bad file an error."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from fairmon.config import Monitor
from fairmon.config.sources import Role
from fairmon.database import Connection, first_row
from fairmon.errors import InputError, nearest
from fairmon.ingest.controls import control_value
from fairmon.ingest.layout import (
    SQL_TYPES,
    estimating_columns,
    layout_of,
    row_schema,
    signature_of_scores,
    stored_feature,
    stored_group,
    suite_columns,
)
from fairmon.ingest.narrowing import OUTSIDE, narrowed
from fairmon.ingest.numbers import is_unread, natural, number, plain_number
from fairmon.ingest.probabilities import stored_probabilities
from fairmon.ingest.source import Column, Source, Wanted
from fairmon.ingest.stray_times import without_strays
from fairmon.ingest.times import YEARS_AHEAD, on_clock, time
from fairmon.ingest.typed import read_values, refuse_unbounded, two_valued_roles
from fairmon.ingest.value_rules import ValueRule
from fairmon.sql import literal, query
from fairmon.text import listing

# When nearly every row breaks one rule, the cause is the file's form or a setting, and the other rows are suspect too.
_SHARE_TO_REFUSE = 0.9


@dataclass(frozen=True)
class Selection:
    sql: str
    columns: list[str]  # the stored columns that the file has
    notes: list[str]
    n_outside: int = 0  # rows that `where` left out
    n_set_aside: int = 0  # lines that hold no prediction. They are among the rows, with their fate as their fault.
    header: list[str] | None = None  # of a file of predictions that has one, if the monitor has a suite


def wanted_from(monitor: Monitor, role: Role) -> Wanted:
    names = list(dict.fromkeys(layout_of(monitor, role).columns.values()))
    feed = monitor.feeds[role]
    # A query's rows come as text that fairmon wrote.
    encoding = None if feed.query else feed.encoding or monitor.encoding
    wanted = Wanted(names, lenient=True, encoding=encoding, layout=monitor.log_layout(role))
    return replace(wanted, where=monitor.where, version=monitor.model_version) if role == "predictions" else wanted


def select_rows(
    connection: Connection, source: Source, monitor: Monitor, role: Role, file_id: int, *, keep_outside: bool = False
) -> Selection:
    """With `keep_outside`, a row that `where` leaves out stays with the fault OUTSIDE, to displace its earlier self."""
    if role == "predictions":
        selection = _select_predictions(connection, source, monitor, file_id, keep_outside=keep_outside)
    else:
        selection = _select(connection, source, monitor, role, file_id)
    if not source.set_aside:
        return selection
    # Their times only mark them, so files that are read together need not be parted over them.
    lines = Source(source.name, source.set_aside, source.columns, source.row_number)
    values = {"fault": source.fault, "is_broken": "false"}
    if role == "predictions":
        with suppress(InputError):
            values |= _read_time(connection, lines, lines.column(monitor.time, "time"), monitor)[0]
    sql = f"({selection.sql}) UNION ALL ({_as_stored(lines, monitor, file_id, values)})"
    return replace(selection, sql=sql, n_set_aside=sum(source.set_aside_counts.values()))


def _select_predictions(
    connection: Connection, source: Source, monitor: Monitor, file_id: int, *, keep_outside: bool
) -> Selection:
    role: Role = "predictions"
    inside, outside, _, n_outside = narrowed(connection, source, wanted_from(monitor, role), monitor)
    selection = _select(connection, inside, monitor, role, file_id)
    sql = selection.sql
    if n_outside and keep_outside:
        sql = f"({sql}) UNION ALL ({_select_outside(connection, outside, monitor, file_id)})"
    sql = f"SELECT * REPLACE (coalesce(model_version, '') AS model_version) FROM ({sql})"
    return replace(selection, sql=sql, n_outside=n_outside, header=_header_for_suite(source, monitor))


def _header_for_suite(source: Source, monitor: Monitor) -> list[str] | None:
    """Without the column that pandas saves its index in."""
    if not (suite := monitor.own_suite):
        return None
    if not source.is_sparse:
        return [name for name in source.header if not name.startswith("__index_level_")]
    if needing := next((each.type for each in suite.expectations if each.reads_header), None):
        raise InputError(
            f"{source.name}: the suite's {needing} needs a header, and JSON records and queries are read without one. "
            "Use expect_column_to_exist, or expect_table_columns_to_match_set with exact_match set to false."
        )
    return None


def _select(connection: Connection, source: Source, monitor: Monitor, role: Role, file_id: int) -> Selection:
    found, notes = _find_columns(source, monitor, role)
    values, rules = _read_values(connection, source, monitor, role, found)
    counts = _count_broken(connection, source, rules)
    bounded = (*map(stored_group, monitor.attributes), "model_version", *two_valued_roles(monitor))
    names = {key: found[key].name for key in bounded if key in found}
    refuse_unbounded(connection, source.relation, values, names, source.name, monitor)

    faults = [(rule.broken, f"{rule.column.name} is {rule.fault}") for rule in rules if counts[rule]]
    needed = monitor.required_roles if role == "predictions" else ["id", "person"]
    faults += [(f"{values[name]} IS NULL", f"{found[name].name} is missing") for name in needed if name in found]
    cases = "".join(f" WHEN {broken} THEN {literal(fault)}" for broken, fault in faults)
    values["fault"] = f"CASE WHEN {source.fault} NOT NULL THEN {source.fault}{cases} END"
    values["is_broken"] = f"{source.fault} NOT NULL"
    if role == "predictions":
        telling = ("time", "score", "decision", *monitor.class_score_roles)
        empty = (f"({found[name].sql}) IS NULL" for name in telling if name in found)
        values["is_broken"] += f" OR ({' AND '.join(empty)})"
    if any(counts[rule] for rule in rules if rule.column is found.get("id")):
        # A rounded id may be another row's.
        values["id"] = f"if({found['id'].inexact_key}, NULL, {values['id']})"
    if "decision" in found:
        # A blank is a word too, so that the vocabulary can count it and give it a meaning.
        values["decision"] = f"if({values['is_broken']}, NULL, coalesce(({values['decision']})::VARCHAR, ''))"
    sql = _as_stored(source, monitor, file_id, values)
    if role == "predictions" and counts[rules[0]]:
        sql = query("borrow_times", rows=sql)
    return Selection(sql, sorted(found), [*source.notes, *notes])


def _select_outside(connection: Connection, source: Source, monitor: Monitor, file_id: int) -> str:
    """Just what tells which row each one is. Nothing in these rows can make a file unreadable."""
    found, _ = _find_columns(source, monitor, "predictions")
    values: dict[str, str] = {name: found[name].key for name in ("id", "person") if name in found}
    values |= {"fault": literal(OUTSIDE), "is_broken": "false"}
    if "model_version" in found:
        values["model_version"] = found["model_version"].version
    with suppress(InputError):
        values |= _read_time(connection, source, found["time"], monitor)[0]
    return _as_stored(source, monitor, file_id, values)


def _as_stored(source: Source, monitor: Monitor, file_id: int, values: dict[str, str]) -> str:
    values = values | {"file_id": str(file_id), "row_number": source.row_number}
    columns = (f"({values.get(f.name, 'NULL')})::{SQL_TYPES[f.type]} AS {f.name}" for f in row_schema(monitor))
    return f"SELECT {', '.join(columns)} FROM {source.relation}"


def _read_values(
    connection: Connection, source: Source, monitor: Monitor, role: Role, found: dict[str, Column]
) -> tuple[dict[str, str], list[ValueRule]]:
    """SQL for each stored column that the file has, and the rules for their values. The rule for `time` comes first."""
    groups = {name: stored_group(name) for name in monitor.attributes}
    values, rules = read_values(connection, source, found, groups, monitor)
    if scores := [values[role] for role in monitor.class_score_roles if role in values]:
        values["score"] = signature_of_scores(scores)
    if "model_version" in found:
        values["model_version"] = found["model_version"].version
    for name in monitor.feature_names:
        if (column := found.get(stored := stored_feature(name))) and name in monitor.controls:
            values[stored] = control_value(connection, source, column, monitor)
        elif column and name not in monitor.estimating:
            values[stored] = natural(connection, source, column, monitor.decimal)
    if estimating := {name: found[key] for key, name in estimating_columns(monitor).items() if key in found}:
        by_name, its_rules = stored_probabilities(source, estimating, monitor)
        values, rules = values | {stored_feature(name): sql for name, sql in by_name.items()}, [*rules, *its_rules]
    for stored, name in suite_columns(monitor).items():
        if column := found.get(stored):
            values[stored] = _for_suite(connection, source, column, name, monitor)
    if role == "labels" and "label" not in found and monitor.missing_label is not None:
        is_named = monitor.positive is not None and not monitor.missing_label
        values["label"] = literal(monitor.positive if is_named else 1 - monitor.missing_label)
    if column := found.get("weight"):
        # Totals of many windows share one scale, and their squares must not overflow.
        extreme = f"{values['weight']} > 0 AND {values['weight']} NOT BETWEEN 1e-60 AND 1e60"
        rules.append(ValueRule(column, extreme, "outside 1e-60 to 1e60", "Scale the weights, which changes no result."))
    for name, read in (("label_time", _read_label_time), ("time", _read_time)):
        if column := found.get(name):
            times, rule = read(connection, source, column, monitor)
            values, rules = values | times, [rule, *rules]
    return values, rules


def _for_suite(connection: Connection, source: Source, column: Column, name: str, monitor: Monitor) -> str:
    """A cell as text, and '' for none. Where the suite expects numbers, 1,5 and 15% are written as plain ones."""
    text = f"nullif({column.text}, 'nan')" if column.has_decimals else column.text
    if column.type == "VARCHAR" and monitor.own_suite and name in monitor.own_suite.number_columns:
        with suppress(InputError):  # Unclear marks leave text, on which the expectation fails.
            if (value := number(connection, source, column, monitor.decimal)) != plain_number(column):
                text = f"coalesce(({value})::VARCHAR, {text})"
    return f"coalesce({text}, '')"


def _find_columns(source: Source, monitor: Monitor, role: Role) -> tuple[dict[str, Column], list[str]]:
    layout = layout_of(monitor, role)
    roles = {stored_group(name): "group" for name in monitor.attributes}
    roles |= {stored_feature(name): "feature" for name in monitor.feature_names}
    roles |= {stored: monitor.covariates[name] for stored, name in estimating_columns(monitor).items()}
    roles |= dict.fromkeys(suite_columns(monitor), "suite")
    found, notes = {}, []
    for stored, name in layout.columns.items():
        is_left_out = source.is_sparse and (stored in roles or stored in ("label", "label_time", "treated"))
        is_left_out &= not (name in source.dead_ends and roles.get(stored) == "group")
        if source.has(name) or not (stored in layout.optional or is_left_out):
            found[stored] = source.column(name, "segment" if name in monitor.segments else roles.get(stored, stored))
        elif stored not in layout.optional:
            notes.append(f"{source.name}: no record has {name!r}, so it counts as empty.")
    if role == "labels" and monitor.label and "label" not in found and "label" in layout.optional:
        notes += _check_bare_list(source, monitor.label, found)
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


def _check_bare_list(source: Source, label: str, found: dict[str, Column]) -> list[str]:
    """A file of labels without their column lists events, unless the column seems to be there under another name."""
    if not (others := [column.name for column in source.columns if column not in found.values()]):
        return []
    # A longer name, such as chargeback_date, is another column.
    if nearest(label, (name for name in others if abs(len(name) - len(label)) <= 1)):
        source.column(label, "label")
    return [f"{source.name}: it has no column {label!r}, so every row is an event. It has {listing(others)}."]


def _read_time(
    connection: Connection, source: Source, column: Column, monitor: Monitor
) -> tuple[dict[str, str], ValueRule]:
    moment = time(connection, source, column, monitor.date_order)
    usable = without_strays(connection, source, _in_era(moment.value), monitor.window_length)
    rule = ValueRule(column, f"{usable} IS NULL", "missing or not a time from 1971 to now, or far from the others")
    return {"time": usable, "time_is_utc": moment.is_utc}, rule


def _read_label_time(
    connection: Connection, source: Source, column: Column, monitor: Monitor
) -> tuple[dict[str, str], ValueRule]:
    moment = time(connection, source, column, monitor.date_order)
    usable = _in_era(moment.value)
    rule = ValueRule(column, is_unread(column, usable), f"not a time from 1971 to {_last_year()}")
    return {"label_time": on_clock(usable, moment.is_utc, monitor.timezone)}, rule


def _last_year() -> int:
    return datetime.now(UTC).year + YEARS_AHEAD


def _in_era(moment: str) -> str:
    """1970 and 9999 are what systems write for no time."""
    return f"if({moment} >= '1971-01-01' AND {moment} < '{_last_year() + 1}-01-01', {moment}, NULL)"


def _count_broken(connection: Connection, source: Source, rules: list[ValueRule]) -> dict[ValueRule, int]:
    tallies = "".join(f", count(*) FILTER ({rule.broken})" for rule in rules)
    n_rows, *counts = first_row(connection, f"SELECT count(*){tallies} FROM {source.relation}")
    for rule, count in zip(rules, counts, strict=True):
        if n_rows >= source.ROWS_THAT_TELL and count >= _SHARE_TO_REFUSE * n_rows:
            raise rule.refusal(connection, source)
    return dict(zip(rules, counts, strict=True))
