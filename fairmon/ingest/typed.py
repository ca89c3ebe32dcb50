"""One source's rows under fixed column names, checked."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fairmon.config.read_spec import ReadSpec
from fairmon.config.sources import LogLayout
from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest import times
from fairmon.ingest.amounts import USE_REGRESSION, amount_advice, currency_rules, negative_code_rules, size_rule
from fairmon.ingest.bands import banded, score_code_rules
from fairmon.ingest.class_scores import read_class_scores, refuse_other_than_list
from fairmon.ingest.class_words import refuse_many_classes
from fairmon.ingest.confidence import positive_probability
from fairmon.ingest.controls import control_value
from fairmon.ingest.numbers import is_unread, natural, number, plain_number, probability, refuse_limits_in_percent
from fairmon.ingest.source import Column, Source, Wanted
from fairmon.ingest.value_rules import ValueRule
from fairmon.ingest.vocabulary import check_group_count, refuse_many_strays
from fairmon.sql import identifier

MAX_VERSIONS = 1000
# The roles whose columns hold one of two words.
TWO_VALUED = ("label", "decision", "treated")
_NUMBERS = ("score", "weight")
_PREVIEW_ROWS = 100_000
_PERCENT_ADVICE = "Supply probabilities, or write percentages with their % sign."


def group_column(attribute: str) -> str:
    return identifier(f"group:{attribute}")


def covariate_columns(spec: ReadSpec) -> dict[str, str]:
    """For each covariate, its name among typed rows."""
    return {name: f"c{k}" for k, name in enumerate(spec.covariates)}


def audit_roles(spec: ReadSpec) -> dict[str, str]:
    """For each role that is in use, its column's name. A list of scores is only checked: its entries are read."""
    roles = {role: getattr(spec, role) for role in ("score", *TWO_VALUED, "weight", "person")}
    return {role: name for role, name in roles.items() if name} | spec.class_score_roles


def two_valued_roles(spec: ReadSpec) -> tuple[str, ...]:
    """For regression, the label is an amount."""
    return tuple(role for role in TWO_VALUED if role != "label" or not spec.is_regression)


def wanted_columns(spec: ReadSpec, further: Sequence[str] = ()) -> Wanted:
    recorded = (name for name in spec.attributes if name not in spec.unrecorded)
    names = list(dict.fromkeys([*audit_roles(spec).values(), *recorded, *spec.covariates, *further]))
    return Wanted(
        names, spec.where, encoding=spec.encoding, layout=LogLayout(format=spec.log_format, explode=spec.explode)
    )


def typed_rows(
    connection: Connection, source: Source, spec: ReadSpec, features: Sequence[str] = (), time: str | None = None
) -> tuple[str, list[ValueRule]]:
    """A SELECT of `row_number`, each role in use, the "group:" columns, covariates, `time`, and features as f0, f1...

    It fails on a value that breaks one of the rules, which spares good input a scan for them. Labels, decisions and
    group values stay as written: a Vocabulary reads them across all sources.
    """
    refuse_other_than_list(source, spec)
    found = {role: source.column(name, role) for role, name in audit_roles(spec).items()}
    groups = {name: group_column(name) for name in spec.attributes if name not in spec.unrecorded}
    found |= {
        alias: source.column(name, "segment" if name in spec.segments else "group") for name, alias in groups.items()
    }
    values, rules = read_values(connection, source, found, groups, spec)
    for name, alias in covariate_columns(spec).items():
        found[alias] = column = source.column(name, kind := spec.covariates[name])
        if kind == "control":
            values[alias] = control_value(connection, source, column, spec)
        else:
            values[alias], its_rules = covariate_value(kind, column)
            rules += its_rules
    computed, selected = ["*", f"{source.row_number} AS _position"], {"row_number": "_position"}
    # The rules on all of a row's class scores together go with the first.
    joint = [rule for rule in rules if rule.column not in map(found.get, values)]
    for k, (name, value) in enumerate(values.items()):
        selected[name] = value
        own = [rule for rule in rules if rule.column == found[name] or (name == "score_0" and rule in joint)]
        if broken := " OR ".join(f"({rule.broken})" for rule in own):
            computed.append(f"{value} AS _value_{k}")
            # Under a name of its own, a number is parsed once.
            broken = broken.replace(value, f"_value_{k}") if name in (*_NUMBERS, "label") else broken
            for role in spec.class_score_roles if name in spec.class_score_roles else ():
                broken = broken.replace(values[role], f"_value_{list(values).index(role)}")
            selected[name] = f"if({broken}, error('a bad value'), _value_{k})"
    if spec.is_regression and spec.missing_label is not None:
        selected["label"] = f"coalesce({selected['label']}, 0)"
    selected |= {group_column(name): "NULL::VARCHAR" for name in spec.unrecorded}
    if source.is_unread:
        _reject_faulty_rows(connection, source, spec, selected)
    if time:
        selected["time"] = times.time(connection, source, source.column(time, "time"), spec.date_order).value
    for k, name in enumerate(features):
        selected[f"f{k}"] = _feature_value(connection, source, source.column(name, "feature"), spec)
    items = ", ".join(f"{sql} AS {name}" for name, sql in selected.items())
    return f"SELECT {items} FROM (SELECT {', '.join(computed)} FROM {source.relation})", rules


def covariate_value(kind: str, column: Column) -> tuple[str, list[ValueRule]]:
    """SQL for a place or for a group's probability, and the rules for its values."""
    if kind == "place":
        return column.text, _rounded_rules(column, "places")
    value = probability(column)
    in_range = ValueRule(column, f"{value} NOT BETWEEN 0 AND 1", "outside 0 to 1", _PERCENT_ADVICE)
    return value, [in_range, *_unread_rules(column, value)]


def _reject_faulty_rows(connection: Connection, source: Source, spec: ReadSpec, selected: dict[str, str]) -> None:
    """A row whose JSON or batch is faulty loses the values that every row needs, and so counts as rejected."""
    if not spec.required_roles and source.has_row(connection, f"{source.fault} NOT NULL"):
        raise InputError(" ".join([*source.notes, "Mend those rows, or leave them out with --where."]))
    selected |= {role: f"if({source.fault} IS NULL, {selected[role]}, NULL)" for role in spec.required_roles}


def _feature_value(connection: Connection, source: Source, column: Column, spec: ReadSpec) -> str:
    is_nested = column.type.endswith("]") or column.type.startswith("MAP")
    return column.text if is_nested else natural(connection, source, column, spec.decimal)


def read_values(
    connection: Connection, source: Source, found: Mapping[str, Column], groups: Mapping[str, str], spec: ReadSpec
) -> tuple[dict[str, str], list[ValueRule]]:
    """SQL for the id, roles and groups that are in `found`, and the rules for their values.

    `groups` has each attribute's key in `found`.
    """
    outcomes = {role: found[role] for role in two_valued_roles(spec) if role in found}
    values = {
        role: column.text if column.type.startswith("DECIMAL") else column.sql for role, column in outcomes.items()
    }
    rules = []
    for role in ("id", "person"):
        if column := found.get(role):
            values[role] = column.key
            rules += _rounded_rules(column, "ids")
    if "score_0" in found:
        scores, its_rules = read_class_scores(found, spec)
        values, rules = values | scores, rules + its_rules
    for role in (*_NUMBERS, "label") if spec.is_regression else _NUMBERS:
        if (column := found.get(role)) and not (role == "score" and spec.is_multiclass):
            is_probability = role == "score" and spec.has_probabilities
            values[role] = probability(column) if is_probability else number(connection, source, column, spec.decimal)
            if spec.is_regression and role != "weight":
                rules += [size_rule(column, values[role]), *_unread_rules(column, values[role], amount_advice(role))]
                rules += currency_rules(connection, source, column, values[role])
                rules += negative_code_rules(connection, source, column, values[role], spec, role)
            else:
                rules += _number_rules(role, column, values[role], is_probability)
            if role != "weight" and not spec.has_probabilities:
                refuse_limits_in_percent(connection, source, column, values[role], [spec.threshold or 0])
                rules += score_code_rules(connection, source, column, values[role], spec, role)
    for attribute, key in groups.items():
        if key in found and attribute in spec.bands:
            values[key], its_rules = banded(connection, source, found[key], spec.bands[attribute], spec)
            rules += its_rules
        elif key in found:
            values[key] = found[key].text
    if spec.score_of == "predicted" and "score" in found:
        values["score"] = positive_probability(connection, source, values["score"], found["decision"], spec)
    return values, rules


def _rounded_rules(column: Column, things: str) -> list[ValueRule]:
    if column.inexact_key == "false":
        return []
    advice = f"Two {things} may now look alike. Save the column as text or as whole numbers."
    return [ValueRule(column, column.inexact_key, "rounded, as long ids are in floating point", advice)]


def _number_rules(role: str, column: Column, value: str, is_probability: bool) -> list[ValueRule]:
    if is_probability:
        advice = (
            "Supply probabilities, write percentages with their % sign, or say that these are neither with "
            f"--raw-score (raw_score = true). {USE_REGRESSION}"
        )
        rules = [ValueRule(column, f"{value} NOT BETWEEN 0 AND 1", "outside 0 to 1", advice)]
    elif role == "weight":
        rules = [ValueRule(column, f"{value} < 0 OR isinf({value})", "negative or infinite, which a weight cannot be")]
    else:
        rules = [ValueRule(column, f"isinf({value})", "infinite")]
    return rules + _unread_rules(column, value, USE_REGRESSION if is_probability else "")


def _unread_rules(column: Column, value: str, advice: str = "") -> list[ValueRule]:
    is_parsed = not column.is_numeric and value != plain_number(column)
    return [ValueRule(column, is_unread(column, value), "not a number", advice)] if is_parsed else []


def refuse_unbounded(
    connection: Connection,
    relation: str,
    values: Mapping[str, str],
    found: Mapping[str, str],
    name: str,
    spec: ReadSpec,
) -> None:
    """Look at the first rows, so that an id given as a group or a score given as the label fails quickly.

    `found` has the column's name for each group, and for any label, decision and model version, by its key in `values`.
    """
    selected = ", ".join(f"({values[key]})::VARCHAR AS v{k}" for k, key in enumerate(found))
    preview = f"(SELECT {selected} FROM {relation} LIMIT {_PREVIEW_ROWS})"
    combinations = connection.execute(f"SELECT *, count(*) FROM {preview} GROUP BY ALL").fetchall() if found else []
    for k, (key, column) in enumerate(found.items()):
        counts = Counter[str | None]()
        for row in combinations:
            counts[row[k]] += row[-1]
        if key in ("label", "decision") and (spec.is_multiclass or spec.against_rest):
            refuse_many_classes(f"{name}: the {key} column {column!r}", counts)
        elif key in TWO_VALUED:
            what = f"{name}: the {key} column {column!r}"
            may_be_classes = key == "label" or (key == "decision" and (spec.positive is not None or not spec.label))
            refuse_many_strays(what, counts, one=spec.positive, may_be_classes=may_be_classes)
        elif key != "model_version":
            check_group_count(f"{name}: column {column!r}", len(counts))
        elif len(counts) > MAX_VERSIONS:
            raise InputError(f"{name}: column {column!r} has over {MAX_VERSIONS:,} model versions, the limit.")
