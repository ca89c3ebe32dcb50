"""A file may leave out a group that none of its rows has. Too many such rows mean that the field was renamed."""

from collections.abc import Sequence

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.ingest.layout import stored_group
from fairmon.monitor.loading.ledger import InputFile, Ledger

# Where this many values are expected, chance does not give none.
_FEWEST_EXPECTED = 20


def lost_groups(rows: RowStorage, ledger: Ledger, role: Role, arrived: Sequence[InputFile]) -> dict[int, str]:
    """By file id, the faults of the new files that lack a group which earlier ones have."""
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
