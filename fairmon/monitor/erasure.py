"""Remove rows, by age or on request. What was computed from them stays."""

import secrets
from collections.abc import Collection
from datetime import datetime

import pyarrow as pa

from fairmon.config.clock import window_step
from fairmon.config.sources import ROLES
from fairmon.engines.stored.base import Rows, among
from fairmon.ingest.reading import Erased
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.vocabulary import forget_words
from fairmon.store.private import Store


def erased_keys(store: Store) -> Erased:
    found = store.records("FROM erased WHERE monitor = $monitor")
    ids, people = (frozenset(row["digest"] for row in found if row["kind"] == kind) for kind in ("id", "person"))
    return Erased(store.setting("salt") or "", ids, people)


def erase(store: Store, rows: Rows, keys: Collection[str], *, by_person: bool, now: datetime) -> int:
    """Delete the rows of these ids or people from every source, for good. The result is how many there were."""
    column = "person" if by_person else "id"
    rows.register("requested", pa.table({"k": pa.array(keys, pa.string())}))
    theirs = f"{rows.table('predictions')} WHERE person IN (SELECT k FROM requested) AND id IS NOT NULL"
    ids = [found for (found,) in rows.tuples(f"SELECT DISTINCT id FROM {theirs}")] if by_person else list(keys)
    rows.register("requested_ids", pa.table({"k": pa.array(ids, pa.string())}))
    condition = f"{column} IN (SELECT k FROM requested) OR id IN (SELECT k FROM requested_ids)"
    counts: dict[int, int] = {}
    for role in ROLES:
        if found := rows.tuples(f"SELECT file_id, count(*) FROM {rows.table(role)} WHERE {condition} GROUP BY file_id"):
            rows.delete(role, condition)
            counts |= dict(found)
    forget_words(store, rows, counts.keys())
    n_rows = sum(counts.values())

    if store.setting("salt") is None:
        store.replace_setting("salt", secrets.token_hex(16))
    erased = erased_keys(store)
    marks = {("id", erased.digest(key)) for key in ids} | {(column, erased.digest(key)) for key in keys}
    store.append("erased", pa.Table.from_pylist([{"kind": kind, "digest": digest} for kind, digest in marks]))
    record = {"erased_at": now, "cause": f"request by {column}", "n_keys": len(keys), "n_rows": n_rows}
    store.append("erasures", pa.Table.from_pylist([record]))
    return n_rows


def expire(store: Store, rows: Rows, ledger: Ledger, now: datetime) -> int:
    """Delete the rows of whole windows that are past their retention. The result is how many predictions went."""
    monitor = rows.monitor
    if monitor.kept_for is None:
        return 0
    horizon = now - monitor.kept_for
    past = f"monitor = $monitor AND window_start + {window_step(monitor)} <= $horizon"
    store.execute(f"UPDATE window_totals SET expired = true WHERE {past} AND NOT expired", horizon=horizon)
    ((last,),) = store.execute(f"SELECT max(window_start) FROM window_totals WHERE {past}", horizon=horizon).fetchall()
    predictions = rows.table("predictions")
    is_old = f"{rows.window_start} <= TIMESTAMP '{last}'" if last else "false"
    ((n_rows,),) = rows.tuples(f"SELECT count(*) FROM {predictions} WHERE {is_old}")
    rows.keep("expiring", f"SELECT id FROM {predictions} WHERE {is_old} AND id IS NOT NULL")
    if n_rows:
        rows.delete("predictions", is_old)
        record = {"erased_at": now, "cause": "retention", "n_keys": 0, "n_rows": n_rows}
        store.append("erasures", pa.Table.from_pylist([record]))
    for role in ROLES[1:]:
        # Rows that no prediction needs go with their prediction, or once their own file is as old.
        stale = among(file.file_id for file in ledger.live(role) if file.read_at < horizon)
        unneeded = (f"NOT EXISTS (SELECT 1 FROM {predictions} AS p WHERE p.{k} = stored.{k})" for k in ("id", "person"))
        # A person may come back, and a file that has not changed is not read again.
        may_return = f"person IS NOT NULL AND {among(file.file_id for file in ledger.current(role).values())}"
        if ledger.live(role):
            rows.delete(
                role,
                f"(id IN (SELECT id FROM expiring) OR {stale}) AND NOT ({may_return}) AND {' AND '.join(unneeded)}",
            )
    return int(n_rows)
