"""How well each joined source matches the predictions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among, loose_key, timestamp
from fairmon.ingest.reading import ReadResult
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.ledger import Ledger
from fairmon.sql import query
from fairmon.store.private import Store

_KEYS_TRIED_FROM_EACH_FILE = 500
# Below this share of both sides, a join has matched almost nothing.
ALMOST_NOTHING = 0.01
_FEWEST_TWINS = 5


@dataclass(frozen=True)
class Join:
    """A row of the table `joins`."""

    source: Role
    joined_by: str
    n_source_rows: int
    problem: str | None


def examine_join(rows: RowStorage, ledger: Ledger, role: Role, key: str) -> Join:
    problem, n_rows = differing_keys(rows, role, key), sum(file.n_stored for file in ledger.live(role))
    return Join(role, getattr(rows.monitor, key) or key, n_rows, problem and f"{role}: {problem}")


def differing_keys(rows: RowStorage, role: Role, key: str) -> str | None:
    """Try some of the source's keys as they are, and again without leading zeros, letter case and dashes."""
    predictions = rows.table("predictions")
    tried = f"SELECT DISTINCT {key} FROM {rows.table(role)} WHERE row_number <= {_KEYS_TRIED_FROM_EACH_FILE}"
    rows.keep("tried", f"{tried} AND {key} IS NOT NULL")
    rows.keep("matched", f"SELECT DISTINCT {key} FROM {predictions} SEMI JOIN tried USING ({key})")
    ((n_tried, n_exact),) = rows.tuples("SELECT (SELECT count(*) FROM tried), count(*) FROM matched")
    n_near = n_exact
    if n_tried - n_exact > ALMOST_NOTHING * n_exact:
        n_near += rows.tuples(query("near_keys", predictions=predictions, key=key, loose=loose_key(key)))[0][0]
    if n_near - n_exact <= ALMOST_NOTHING * n_near:
        return None
    return (
        f"the join on {getattr(rows.monitor, key)!r} misses {1 - n_exact / n_near:.0%} of the keys that should match, "
        "because they differ from the predictions' in leading zeros, letter case or dashes, as 007 does from 7. "
        "Write them the same way in both."
    )


def refuse_twins(
    rows: RowStorage, known: Collection[InputFile], paths: Mapping[int, str], results: Sequence[ReadResult]
) -> None:
    """Fault a file that repeats another's predictions under respelled ids, as a spreadsheet that drops zeros does."""
    arrived = {result.file_id: paths[result.file_id] for result in results if result.n_rows and not result.fault}
    rewritten = set(arrived.values())
    names = {file.file_id: file.path for file in known if file.path not in rewritten} | arrived
    if not arrived or len(names) < 2:
        return
    table, first_rows = rows.inside, f"{among(arrived)} AND row_number <= {_KEYS_TRIED_FROM_EACH_FILE}"
    ((earliest, latest),) = rows.tuples(f"SELECT min(time), max(time) FROM {table} WHERE {first_rows}")
    if earliest is None:
        return
    fragments = {"earliest": timestamp(earliest - timedelta(days=1)), "latest": timestamp(latest + timedelta(days=1))}
    sql = query("twin_rows", rows=table, first_rows=first_rows, live=among(names), loose=loose_key("id"), **fragments)
    by_id = {result.file_id: result for result in results}
    for file_id, other, count in sorted(rows.tuples(sql), reverse=True):
        if count >= min(_FEWEST_TWINS, by_id[file_id].n_rows) and not (other in arrived and by_id[other].fault):
            by_id[file_id].fault = (
                f"{names[file_id]}: it repeats the predictions in {names[other]} under ids that differ in leading "
                "zeros, letter case or dashes, as 007 does from 7, so they would count twice. Remove or correct one."
            )


def stored_joins(store: Store) -> dict[Role, Join]:
    return {join.source: join for join in store.read(Join, "joins")}


def describe_coverage(store: Store) -> list[str]:
    sql = "SELECT source, sum(n_rows), sum(n_matched) FROM own(join_coverage) GROUP BY ALL"
    joins, lines = stored_joins(store), []
    for role, n_rows, n_matched in sorted(store.tuples(sql)):
        if (join := joins.get(role)) and join.n_source_rows:
            line = f"{role.capitalize()} match {n_matched:,} of {n_rows:,} predictions ({n_matched / n_rows:.1%})."
            if n_matched < ALMOST_NOTHING * min(n_rows, join.n_source_rows) and not join.problem:
                line += (
                    f" That is almost nothing of their {join.n_source_rows:,} rows. Unless they came before their "
                    f"predictions, the join on {join.joined_by!r} is broken: check that both sides hold the same ids."
                )
            lines.append(line)
    return lines
