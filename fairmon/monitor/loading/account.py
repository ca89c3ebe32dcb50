"""The account of a monitor's rows, kept file by file so that a run counts only the files that it changed.

It covers the files that the source has now, and the rows that stay from files that are gone.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

import pyarrow as pa

from fairmon.config.sources import ROLES, Role
from fairmon.engines.stored.base import RowStorage, among, timestamp
from fairmon.engines.stored.parts import PART_COLUMNS
from fairmon.errors import InputError
from fairmon.ingest.fates import Fate, RowCount
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.monitor.loading.conflicts import count_conflicts
from fairmon.monitor.loading.encodings import outcome_meanings
from fairmon.monitor.loading.input_file import COMBINED, SHARED_ID, InputFile
from fairmon.monitor.loading.ledger import Ledger, measure_files
from fairmon.monitor.loading.shared_keys import SharedKeys, shared_ids_error
from fairmon.monitor.loading.stray_times import first_real_window
from fairmon.sql import literal, query
from fairmon.store.private import Store

SHARED_ID_REASON = "another prediction has its id"
_NO_ROWS = "(SELECT 0 AS file_id, 0 AS row_number, '' AS fate WHERE false)"


def count_fates(
    store: Store, rows: RowStorage, ledger: Ledger, file_ids: Collection[int], may_share_keys: Collection[int] = ()
) -> None:
    """Count again the stored rows of these files, and list their rejected ones in `quarantine`.

    `may_share_keys` has any files between which keys may be shared that were not when they were last counted.
    """
    if not file_ids:
        return
    # The entries of expired windows are history: their rows are no longer there to be listed again.
    expired = "SELECT window_start FROM own(window_totals) WHERE expired"
    store.clear("quarantine", f"{among(file_ids)} AND NOT coalesce(window_start IN ({expired}), false)")
    ledger.register(rows)
    _register_strays(store, rows)
    for role in ROLES:
        if files := [file for file in ledger.live(role) if file.file_id in file_ids]:
            rivals = [file.file_id for file in ledger.live(role) if file.file_id in may_share_keys]
            _count_source(store, ledger, SharedKeys(rows, role, ledger.join_key(role)), files, rivals)


def _count_source(store: Store, ledger: Ledger, keys: SharedKeys, files: list[InputFile], rivals: list[int]) -> None:
    rows, role, monitor = keys.rows, keys.role, keys.rows.monitor
    chosen, outranked = among(file.file_id for file in files), _NO_ROWS
    has_keys, had_rivals = role != "predictions" or monitor.id, any(file.has_outranked_rows for file in files)
    for file in files:
        file.conflicts = []
    if has_keys and (had_rivals or rivals):
        is_all = not had_rivals and {file.file_id for file in files} >= set(rivals)
        if contested := keys.find("true" if is_all else chosen, "true" if had_rivals else among(rivals)):
            keys.rank(contested)
            outranked = keys.outranked
            count_conflicts(keys, ledger, files, outcome_meanings(store)["label"])
    reasons = ["fault", "stray_label.reason", "stray_decision.reason"]
    stray_treated = ""
    if monitor.treated and role == "predictions":
        reasons.append("stray_treated.reason")
        stray_treated = (
            "LEFT JOIN strays AS stray_treated ON stray_treated.kind = 'treated' AND stray_treated.word = treated"
        )
    for renamed in {file.renamed for file in files if file.renamed and role == "predictions"}:
        reasons.append(
            f"CASE WHEN {among(f.file_id for f in files if f.renamed == renamed)} THEN {literal(renamed)} END"
        )
    if role == "predictions" and (first := first_real_window(store)):
        reason = literal(f"{monitor.time} is long before the rest of the log")
        reasons.append(f"CASE WHEN {rows.window_start} < {timestamp(first)} THEN {reason} END")
    sql = query(
        "file_fates",
        rows=rows.table(role),
        chosen=chosen,
        key=keys.key if has_keys else "NULL",
        outranked=outranked,
        stray_treated=stray_treated,
        window_start=rows.window_start,
        outside=literal(OUTSIDE),
        is_copy=among(file.file_id for file in files if file.is_repeat),
        reason=f"coalesce({', '.join(reasons)})",
        shared_id=literal(SHARED_ID_REASON),
    )
    rows.keep("unused", sql)
    fates = defaultdict(list)
    for file_id, fate, n in rows.tuples("SELECT file_id, fate, count(*) FROM unused GROUP BY 1, 2 ORDER BY 1, 2"):
        fates[file_id].append({"fate": fate, "n": n})
    measure_files(rows, role, files)
    for file in files:
        file.fates = fates[file.file_id]
    if any(file.stored_fates[Fate.REJECTED] or file.stored_fates[SHARED_ID] for file in files):
        columns = "file_id, row_number, reason, window_start, model_version"
        rejected = rows.fetch(f"SELECT {columns} FROM unused WHERE fate IN ('{Fate.REJECTED}', '{SHARED_ID}')")
        store.register("rejected", rejected)
        store.append_query("quarantine", "FROM rejected ANTI JOIN own(quarantine) USING (file_id, row_number)")


def _register_strays(store: Store, rows: RowStorage) -> None:
    fault = "is none of the classes" if rows.monitor.is_multiclass else "is neither of its two values"
    strays = [
        {"kind": kind, "word": word, "reason": f"{getattr(rows.monitor, kind)} {fault}"}
        for kind, meanings in outcome_meanings(store).items()
        for word, meaning in meanings.items()
        if meaning is None
    ]
    schema = pa.schema(dict.fromkeys(("kind", "word", "reason"), pa.string()))
    rows.register("strays", pa.Table.from_pylist(strays, schema))


def save_account(store: Store, ledger: Ledger, roles: Collection[Role]) -> None:
    """Write the table `row_counts`."""
    counts = []
    for role in (role for role in ROLES if role in roles):
        sql = f"SELECT fate, sum(n) FROM own(unstored_rows) WHERE source = '{role}' GROUP BY fate"
        fates = Counter(dict(store.tuples(sql)))
        for file in ledger.live(role):
            fates.update(file.stored_fates)
            fates[Fate.USED] += file.n_stored - file.stored_fates.total()
        fates[Fate.REJECTED] += fates.pop(SHARED_ID, 0)
        fates[Fate.USED] += fates.pop(COMBINED, 0)
        if role == "predictions":
            with_bad_label = _with_bad_label(store)
            fates.update({Fate.REJECTED: with_bad_label, Fate.USED: -with_bad_label})
        counts += [RowCount(role, fate.value, fates[fate]) for fate in Fate if fates[fate] or fate == Fate.USED]
    store.clear("row_counts")
    store.write("row_counts", counts)


def _with_bad_label(store: Store) -> int:
    """Predictions that are sound themselves, and that their windows rejected for their row of labels."""
    kept = f"SEMI JOIN (FROM own(window_totals) WHERE NOT expired) USING ({PART_COLUMNS})"
    return int(store.value(f"SELECT coalesce(sum(n_rejected), 0) FROM own(join_coverage) {kept}"))


def shared_ids_fault(rows: RowStorage, ledger: Ledger) -> InputError | None:
    """For as long as a stored prediction is rejected because another has its id."""
    files = [file for file in ledger.live("predictions") if file.stored_fates[SHARED_ID]]
    n_rows = sum(file.stored_fates[SHARED_ID] for file in files)
    return shared_ids_error(rows.monitor, n_rows, {file.shown_path for file in files}) if files else None
