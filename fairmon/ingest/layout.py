"""The columns in which rows are kept, and what each source contributes to them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.sources import Feed, Role
from fairmon.errors import InputError
from fairmon.ingest.erased import ErasedKeys
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.ingest.typed import audit_roles
from fairmon.sql import literal

_COMMON = {
    "file_id": pa.int64(),
    "row_number": pa.int64(),
    "id": pa.string(),
    "fault": pa.string(),  # why the row is in quarantine
    "is_broken": pa.bool_(),  # its line could not be read, so its group is not known
    "model_version": pa.string(),
    "time": pa.timestamp("us"),
    "time_is_utc": pa.bool_(),
    "score": pa.float64(),
    "decision": pa.string(),
    "weight": pa.float64(),
    "person": pa.string(),
    "label": pa.string(),
    "label_time": pa.timestamp("us"),  # on the monitor's clock
    "cursor_value": pa.string(),  # which tells a row that a query meets again from a new one with its key
}
SQL_TYPES = {
    pa.int64(): "BIGINT",
    pa.string(): "VARCHAR",
    pa.bool_(): "BOOLEAN",
    pa.float64(): "DOUBLE",
    pa.timestamp("us"): "TIMESTAMP",
}
# Of a row outside `where`, only its keys and its time are ever stored.
IS_OUTSIDE = f"coalesce(fault = {literal(OUTSIDE)}, false)"
# A row that is not stored is counted under a mark, which a newer copy of it has too.
HOUR_MARK = "coalesce(CAST(CAST(date_trunc('hour', time) AS TIMESTAMP) AS STRING), '')"


def erased_mark(monitor: Monitor, role: Role, erased: ErasedKeys, sha256: str = "sha256({})") -> str:
    """SQL for an erased row's mark. A query looks back by its cursor, so there the hour would not do."""
    if role == "predictions" and not monitor.feeds.get(role, Feed()).cursor:
        return HOUR_MARK
    return sha256.format(f"{literal(erased.salts[0])} || coalesce(id, person, '') || coalesce(cursor_value, '')")


def stored_group(attribute: str) -> str:
    """A name that needs no quoting in any engine's SQL."""
    return "g_" + hashlib.sha256(attribute.encode()).hexdigest()[:12]


def stored_feature(feature: str) -> str:
    return "f" + stored_group(feature)[1:]


def stored_for_suite(column: str) -> str:
    return "s" + stored_group(column)[1:]


def suite_columns(monitor: Monitor) -> dict[str, str]:
    """The names of the columns that the monitor's own suite reads, by stored column. Any source but labels has them."""
    return {stored_for_suite(name): name for name in (monitor.own_suite.columns if monitor.own_suite else ())}


def estimating_columns(monitor: Monitor) -> dict[str, str]:
    """The names of the group probabilities and their place, by stored column. They may stand wherever groups may."""
    return {stored_feature(name): name for name in monitor.estimating}


def row_schema(monitor: Monitor) -> pa.Schema:
    """Labels, decisions and group values are kept as they were written, and a true amount as its shortest digits."""
    further = [*map(stored_group, monitor.attributes), *map(stored_feature, monitor.feature_names)]
    further += suite_columns(monitor)
    if monitor.treated:
        further.append("treated")
    scores = dict.fromkeys(monitor.class_score_roles, pa.float64())
    return pa.schema(_COMMON | dict.fromkeys(further, pa.string()) | scores)


def signature_of_scores(scores: Sequence[str]) -> str:
    """SQL for a multiclass row's `score`: one number that tells its probabilities from another row's.

    Loading compares it to recognise repeats and corrections. No figure is computed from it.
    """
    return " + ".join(f"{sqrt((k + 1) / len(scores))}::DOUBLE * ({score})" for k, score in enumerate(scores))


def content_columns(monitor: Monitor) -> list[str]:
    """Those that say what a row is, and not where it stood."""
    # A copy of a row may write these in another form, so they count as they were understood, and not as a suite's text.
    understood = filter(None, [monitor.time, monitor.score, monitor.weight, *monitor.class_score_roles.values()])
    left_out = ("file_id", "row_number", "cursor_value", *map(stored_for_suite, understood))
    return [name for name in row_schema(monitor).names if name not in left_out]


@dataclass(frozen=True)
class SourceColumns:
    """For one source, the name in it of each stored column."""

    columns: dict[str, str]
    optional: frozenset[str]  # stored columns that another source may supply instead


def layout_of(monitor: Monitor, role: Role) -> SourceColumns:
    feed = monitor.feeds[role]
    groups = {stored_group(name): name for name in monitor.recorded} | estimating_columns(monitor)
    features = {stored_feature(name): name for name in monitor.feature_names}
    outcome = {"label": monitor.label, "label_time": monitor.label_time}
    wanted: dict[str, str | None] = {"id": feed.id or monitor.id}
    optional: list[str] = []
    if role == "predictions":
        wanted |= {"time": monitor.time, "model_version": monitor.model_version, **audit_roles(monitor)}
        wanted |= {**groups, **features, **(dict.fromkeys(outcome) if monitor.labels else outcome)}
        optional = [*(groups if monitor.demographics else ()), *(features if monitor.features else ())]
    elif role == "labels":
        wanted |= outcome
        # A feed of events may be a bare list of ids.
        optional = [] if monitor.missing_label is None or monitor.is_regression else ["label"]
    elif role == "demographics":
        wanted |= {"person": None if feed.id else feed.person or monitor.person, **groups}
        wanted |= {"id": None} if feed.person else {}
        optional = [*groups, *(("id", "person") if wanted["id"] and wanted["person"] else ())]
    else:
        wanted |= features
        optional = list(features)
    if role != "labels":
        # A column that a file has lost is a failure of the suite, and no reason to refuse the file.
        wanted |= (of_suite := suite_columns(monitor))
        optional += of_suite
    return SourceColumns({stored: name for stored, name in wanted.items() if name}, frozenset(optional))


def refuse_absent_columns(monitor: Monitor, found: Mapping[Role, set[str]]) -> None:
    """A column that several sources or files may supply must be in one. `found` has those read from each source."""
    layouts = {role: layout_of(monitor, role) for role in monitor.feeds}
    seen = set[str]().union(*found.values())
    for stored, name in {k: v for layout in layouts.values() for k, v in layout.columns.items()}.items():
        roles = [role for role, layout in layouts.items() if stored in layout.columns]
        if stored[:2] in ("g_", "f_", "s_") and stored not in seen and all(map(found.get, roles)):
            of_suite = f" The suite {monitor.suite} names it." if stored.startswith("s_") else ""
            raise InputError(f"There is no column {name!r} in the {' or the '.join(roles)}.{of_suite}")
