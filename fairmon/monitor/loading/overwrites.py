"""New content under an old name is a correction, or else the log has moved on. Which of the old rows must go?"""

from fairmon.config.sources import Role
from fairmon.engines.stored.base import Rows, among, loose_key
from fairmon.monitor.loading.ledger import InputFile
from fairmon.sql import query

ALL, NONE = "true", "false"


def outdated_rows(rows: Rows, role: Role, old: InputFile, new: InputFile, key: str) -> str:
    """A condition on the old version's rows."""
    setting = rows.monitor.feeds[role].overwrite
    if old.sha256 == new.sha256 or setting == "replaces":
        return ALL
    if setting == "adds":
        return NONE
    sql = query(
        "compare_versions",
        rows=rows.table(role),
        old=old.file_id,
        new=new.file_id,
        # A file whose ids are written anew, as 7 for 007, is a correction.
        key=loose_key(key),
        position="time" if role == "predictions" else "row_number",
    )
    (found,) = rows.fetch(sql).to_pylist()
    if not found["n_old"]:
        return ALL
    if role != "predictions":
        # The next batch, perhaps with a few corrections to the last one.
        is_next = found["n_new"] > found["n_shared"] and 2 * found["n_shared"] < found["n_old"]
        if is_next or 10 * found["n_shared"] < found["n_old"]:
            return NONE
        # An export of the latest rows loses old ones at its top as it gains new ones.
        has_slid = found["n_new"] > found["n_shared"] and (found["last_dropped"] or 0) < found["first_shared"]
        return f"row_number >= {found['first_shared']}" if has_slid else ALL
    if found["old_last"] is None or found["new_last"] is None:
        return ALL
    if rows.monitor.id and not found["n_shared"]:
        # Other ids for the same stretch of time are an export made again.
        return ALL if 2 * found["n_new_within_old"] > found["n_new"] else NONE
    if found["new_last"] <= found["old_last"]:
        return ALL
    if found["new_first"] >= found["old_last"] and not found["n_shared"]:
        return NONE
    has_slid = found["n_old_since_new"] == found["n_new_until_old"]
    cut = found["new_first"] if has_slid else found["new_first"].replace(hour=0, minute=0, second=0, microsecond=0)
    return ALL if cut <= found["old_first"] else f"(time >= TIMESTAMP '{cut}' OR time IS NULL)"


def updated_rows(rows: Rows, role: Role, earlier: list[InputFile], new: InputFile, key: str) -> str:
    """A condition on the rows of a query's earlier pulls: those that the new pull holds again."""
    same = [f"pulled.{key} = stored.{key}"]
    if role == "predictions":
        same.append("pulled.model_version = stored.model_version")
    if role == "labels":
        # A table of labels may keep several for one id.
        same.append("NOT coalesce(stored.label_time > pulled.label_time, false)")
    pulled = f"{rows.table(role)} AS pulled WHERE pulled.file_id = {new.file_id}"
    again = f"{key} IS NULL AND {among(file.file_id for file in earlier[-1:])}"
    condition = f"EXISTS (SELECT 1 FROM {pulled} AND {' AND '.join(same)}) OR {again}"
    if role == "predictions" and earlier[-1].reading != new.reading:
        # Another query may leave rows out on purpose. Those from before its first row may just have been purged.
        ((first,),) = rows.tuples(f"SELECT min(time) FROM {pulled}")
        condition += f" OR time >= TIMESTAMP '{first}'" if first else ""
    return f"({condition})"
