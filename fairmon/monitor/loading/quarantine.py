"""List the rows that cannot be used, by file, row and reason. The list holds none of their values."""

from collections.abc import Collection

import pyarrow as pa

from fairmon.engines.stored.base import Rows, among
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.vocabulary import Meanings
from fairmon.store.private import Store
from fairmon.text import listing, plural

_MOST_REASONS = 3


def list_rejected_rows(store: Store, rows: Rows, ledger: Ledger, meanings: Meanings, file_ids: Collection[int]) -> None:
    monitor = rows.monitor
    # The entries of expired windows are history: their rows are no longer there to be listed again.
    expired = "SELECT window_start FROM window_totals WHERE monitor = $monitor AND expired"
    store.clear("quarantine", f"{among(file_ids)} AND NOT coalesce(window_start IN ({expired}), false)")
    strays = [
        {"kind": kind, "word": word, "reason": f"{getattr(monitor, kind)} is neither of its two values"}
        for kind, words in (("label", meanings.labels), ("decision", meanings.decisions))
        for word in words.strays
    ]
    rows.register(
        "strays", pa.Table.from_pylist(strays, pa.schema(dict.fromkeys(("kind", "word", "reason"), pa.string())))
    )
    for role in monitor.feeds:
        if files := [f.file_id for f in ledger.live(role) if f.file_id in file_ids and not f.is_repeat]:
            reason = "coalesce(fault, l.reason, d.reason)"
            found = rows.fetch(
                f"SELECT file_id, row_number, {reason} AS reason, {rows.window_start} AS window_start "
                f"FROM {rows.table(role)} LEFT JOIN strays AS l ON l.kind = 'label' AND l.word = label "
                "LEFT JOIN strays AS d ON d.kind = 'decision' AND d.word = decision "
                f"WHERE {among(files)} AND {reason} IS NOT NULL"
            )
            store.append("quarantine", found)


def describe_quarantine(store: Store, meanings: Meanings) -> list[str]:
    reasons = store.execute(
        "SELECT reason, count(*), min((path, row_number)) FROM quarantine JOIN input_files USING (monitor, file_id) "
        "WHERE monitor = $monitor GROUP BY reason ORDER BY 2 DESC, 1"
    ).fetchall()
    if not reasons:
        return []
    shown = (f"{reason} ({n:,}, first in {path}, row {row:,})" for reason, n, (path, row) in reasons[:_MOST_REASONS])
    strays = sorted(meanings.labels.strays | meanings.decisions.strays)
    return [
        f"In quarantine: {plural(sum(n for _, n, _ in reasons), 'row')}, where {'; '.join(shown)}."
        + (f" The other values are {listing(strays, most=5)}." if strays else "")
    ]
