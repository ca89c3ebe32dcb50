"""How well each joined source matches the predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among, loose_key
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.ledger import Ledger
from fairmon.sql import query
from fairmon.store.private import Store

_KEYS_TRIED_FROM_EACH_FILE = 500
# Below this share of both sides, a join has matched almost nothing.
ALMOST_NOTHING = 0.01
_FEWEST_RESPELLED = 5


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


def respelled_copies(
    rows: RowStorage, files: Sequence[InputFile], arrived: Sequence[InputFile]
) -> dict[InputFile, str]:
    """The faults of new files that repeat another's predictions, with ids such as a spreadsheet's 7 for 007."""
    days = {
        file: (file.first_time.date(), file.last_time.date()) for file in files if file.first_time and file.last_time
    }
    new = {file.file_id: file for file in arrived if file in days and rows.monitor.id}
    if not new:
        return {}
    first, last = min(days[file][0] for file in new.values()), max(days[file][1] for file in new.values())
    near = {file.file_id: file for file, (start, end) in days.items() if start <= last and first <= end}
    if len(near) < 2:
        return {}
    first_rows = f"{among(new)} AND row_number <= {_KEYS_TRIED_FROM_EACH_FILE}"
    sql = query("respelled_rows", rows=rows.inside, first_rows=first_rows, near=among(near), loose=loose_key("id"))
    faults: dict[InputFile, str] = {}
    for file_id, other, count in sorted(rows.tuples(sql), reverse=True):
        if count >= min(_FEWEST_RESPELLED, (file := new[file_id]).n_rows) and near[other] not in faults:
            faults[file] = (
                f"{file.path}: it repeats the predictions in {near[other].path} under ids that differ in leading "
                "zeros, letter case or dashes, as 007 does from 7, so they would count twice. Remove or correct one."
            )
    return faults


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
