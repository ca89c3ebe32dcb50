"""Labels and groups on which two rows disagree, when nothing shows which is the later."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from fairmon.config import Monitor
from fairmon.config.sources import Role
from fairmon.config.spelling import value_key
from fairmon.engines.stored.base import among
from fairmon.engines.stored.current import is_filled
from fairmon.errors import InputError
from fairmon.monitor.loading.changes import Loaded
from fairmon.monitor.loading.file_order import is_proved_later
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.shared_keys import SharedKeys
from fairmon.text import listing, plural


def count_conflicts(
    keys: SharedKeys, ledger: Ledger, files: Collection[InputFile], labels: dict[str, int | None]
) -> None:
    """After `keys.rank`, set the files' `conflicts`. `labels` has the meaning of each word."""
    if not (columns := keys.answers):
        return
    by_id, versions = {file.file_id: file for file in ledger.live(keys.role)}, defaultdict(list)
    for file in ledger.files:
        versions[file.source, file.path].append(file)
    meaning: Callable[[Any], object] = (
        (lambda text: value_key(text) or None) if keys.role == "demographics" else labels.get
    )
    if keys.role != "demographics" and keys.rows.monitor.is_regression:
        meaning = _amount
    cells = ", ".join(f"{name}, winning_{name}" for name in columns)
    tied = f"{keys.outranked} WHERE is_tied AND fate = 'superseded' AND {among(file.file_id for file in files)}"
    tied += " AND file_id <> winner"
    for n_rows, file_id, winner, *texts in keys.rows.tuples(
        f"SELECT count(*), file_id, winner, {cells} FROM {tied} GROUP BY file_id, winner, {cells}"
    ):
        pairs = zip(map(meaning, texts[::2]), map(meaning, texts[1::2]), strict=True)
        file, other = by_id[file_id], by_id[winner]
        disagree = any(one != two and None not in (one, two) for one, two in pairs)
        # A file that exists beats one that is gone.
        if disagree and file.stands and not is_proved_later(*(versions[f.source, f.path] for f in (other, file))):
            file.conflicts.append({"file_id": winner, "n": n_rows})


def _amount(text: str | None) -> str | None:
    """To the digits that single precision keeps."""
    return text and f"{float(text) + 0.0:.6g}"


def unordered_parts(keys: SharedKeys, parts: Collection[InputFile]) -> dict[InputFile, str]:
    """After `keys.rank`: the parts of a table in which only the order of rows says which label is the correction."""
    if not (parts and "label" in keys.answers):
        return {}
    disagree = f"{is_filled('label')} AND {is_filled('winning_label')} AND label <> winning_label"
    sql = f"SELECT file_id, count(*) FROM {keys.outranked} WHERE {among(file.file_id for file in parts)}"
    sql += f" AND file_id = winner AND is_tied AND fate = 'superseded' AND {disagree} GROUP BY file_id"
    counts = dict(keys.rows.tuples(sql))
    return {
        file: f"{file.path}: {plural(counts[file.file_id], 'row')} would give way to another label under the same id, "
        "but a table's rows have no order, and compaction moves them. Set label_time, or keep one row for each id."
        for file in parts
        if counts.get(file.file_id, 0) > max(1, keys.rows.monitor.max_rejected_share * file.n_rows)
    }


def report_conflicts(monitor: Monitor, ledger: Ledger, loaded: Loaded) -> None:
    """Where the file that sorts last was also written last, it counts. Otherwise that is a fault while it lasts."""
    just_read = set(loaded.files)
    for role in monitor.feeds:
        files = {file.file_id: file for file in ledger.live(role) if file.stands}
        found = [(f, files[c["file_id"]], c["n"]) for f in files.values() for c in f.conflicts if c["file_id"] in files]
        if against := [(file, winner, n) for file, winner, n in found if winner.written < file.written]:
            loaded.faults.append(InputError(_sentence(role, against, "their names and times give different orders")))
        elif together := [(file, winner, n) for file, winner, n in found if {file, winner} <= just_read]:
            loaded.notes.append(_sentence(role, together, "they were written together"))


def _sentence(role: Role, found: Sequence[tuple[InputFile, InputFile, int]], doubt: str) -> str:
    what, setting = ("groups", "put") if role == "demographics" else ("label", "set label_time, or put")
    pairs = listing(sorted({f"{file.shown_path} and {winner.shown_path}" for file, winner, _ in found}), 3, str, "; ")
    return (
        f"{role}: two files disagree on the {what} of {plural(sum(n for _, _, n in found), 'row')}, and {doubt}: "
        f"{pairs}. The second counts. To say which is the later, {setting} a date such as 2025-01-31 in both names, "
        "or the word fix in the later one's."
    )
