"""Complete a ledger that the first release wrote, from what its store knows."""

import json
from collections import Counter

from fairmon.config.secrets import redact
from fairmon.config.sources import ROLES
from fairmon.engines.stored.base import RowStorage
from fairmon.ingest.fates import Fate
from fairmon.monitor.loading.file_names import mask_names
from fairmon.monitor.loading.ledger import Ledger, measure_files
from fairmon.monitor.loading.unstored import Tally
from fairmon.store.private import Store


def upgrade_ledger(store: Store, rows: RowStorage, ledger: Ledger) -> set[int]:
    """The result is the files whose rows' fates must now be counted."""
    if store.setting("ledger") is None:
        return set()
    store.clear("settings", "purpose = 'ledger'")
    versions = store.tuples(r"SELECT DISTINCT model_version FROM own(window_totals) WHERE model_version ~ '\d+'")
    store.replace_setting("shortened versions", json.dumps(sorted(version for (version,) in versions)))
    was_erased = bool(store.value("SELECT count(*) FROM own(erased)"))
    had_where = bool(json.loads(store.setting("predictions reading") or "{}").get("where"))
    expired_windows = (
        "own(provenance) SEMI JOIN (FROM own(window_totals) WHERE expired) USING (model_version, window_start)"
    )
    in_expired = Counter(dict(store.tuples(f"SELECT file_id, sum(n_rows) FROM {expired_windows} GROUP BY ALL")))
    tallies = []
    for role in ROLES:
        measure_files(rows, role, ledger.live(role))
        for file in ledger.live(role):
            # What else an earlier version of a file lacks, a later one has replaced.
            n_missing = max(file.n_rows - file.n_stored, 0)
            is_latest = file.status == "current"
            n_expired = n_missing if is_latest and not was_erased else min(n_missing, in_expired[file.file_id])
            counts = {Fate.EXPIRED: n_expired, Fate.ERASED: n_missing - n_expired if is_latest else 0}
            tallies += [Tally(role, file.file_id, fate.value, "", n) for fate, n in counts.items() if n]
            if is_latest and (was_erased or (had_where and role == "predictions")) and not file.cursor:
                # Rows that were never stored were not counted, so the file is read once more if it is still there.
                file.is_counted = False
        files = [file for file in (*ledger.files, *ledger.unreadable[role]) if file.source == role]
        for file in files:
            file.path = redact(file.path)
        mask_names(rows, role, files, [])
        if paths := store.setting(f"{role} paths"):
            store.replace_setting(f"{role} paths", redact(paths))
    store.write("unstored_rows", tallies)
    return {file.file_id for file in ledger.live()}


def shortened_versions(store: Store) -> tuple[str, ...]:
    return tuple(json.loads(store.setting("shortened versions") or "[]"))
