"""A file may leave out a field that none of its rows has. Other files can show that it was renamed instead."""

from collections.abc import Sequence
from itertools import combinations

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.errors import InputError
from fairmon.ingest.layout import stored_group
from fairmon.monitor.loading.ledger import InputFile, Ledger

# Where this many values are expected, chance does not give none.
_FEWEST_EXPECTED = 20


def lost_fields(rows: RowStorage, ledger: Ledger, role: Role, arrived: Sequence[InputFile]) -> dict[int, str]:
    """By file id, the faults of the new files that lack a field which others have."""
    if role == "demographics":
        _refuse_groups_kept_apart(rows, ledger)
    if role != "labels":
        return _lost_groups(rows, ledger, role, arrived)
    # Under `missing_label`, every row of such a file would be taken for an event.
    if rows.monitor.missing_label is None or not any("label" in file.columns for file in ledger.live(role)):
        return {}
    fault = f"there is no column {rows.monitor.label!r}, which other files of labels have. Use one name in all."
    return {file.file_id: f"{file.path}: {fault}" for file in arrived if file.n_stored and "label" not in file.columns}


def _refuse_groups_kept_apart(rows: RowStorage, ledger: Ledger) -> None:
    groups = set(map(stored_group, rows.monitor.groups))
    paths = {frozenset(groups & {*file.columns}): file.path for file in ledger.live("demographics") if not file.is_gone}
    for one, other in combinations(paths, 2):
        if one and other and one.isdisjoint(other):
            raise InputError(
                f"demographics: {paths[one]} and {paths[other]} hold different groups, and only one row counts for "
                "each key. Join them, so that each row has all the groups."
            )


def _lost_groups(rows: RowStorage, ledger: Ledger, role: Role, arrived: Sequence[InputFile]) -> dict[int, str]:
    # With demographics, a log may stop carrying what they supply.
    supplied = {name for file in ledger.live("demographics") for name in file.columns if role == "predictions"}
    files = sorted((file for file in ledger.live(role) if file.n_stored), key=_age)
    faults = {}
    for name in rows.monitor.groups:
        stored = stored_group(name)
        having = [k for k, file in enumerate(files) if stored in file.columns]
        if not having or stored in supplied:
            continue
        if not (lacking := [file for file in files[having[0] :] if stored not in file.columns and file in arrived]):
            continue
        chosen = among(files[k].file_id for k in having)
        ((n_filled,),) = rows.tuples(f"SELECT count(nullif({stored}, '')) FROM {rows.table(role)} WHERE {chosen}")
        share = n_filled / sum(file.n_stored for file in files[having[0] : having[-1] + 1])
        # Small files are evidence together.
        latest = set(files[having[-1] + 1 :])
        n_latest = sum(file.n_stored for file in latest)
        for file in lacking:
            if share * (n_latest if file in latest else file.n_stored) >= _FEWEST_EXPECTED:
                faults[file.file_id] = (
                    f"{file.path}: no row has the group {name!r}, which earlier files have. If it was renamed, use "
                    "one name. If it has no value, write it as null or empty."
                )
    return faults


def _age(file: InputFile) -> tuple[str, int]:
    return str(file.first_time), file.file_id
