"""Rows that share a key. One counts, and each other is a repeat, is superseded, or is another prediction."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.engines.stored.current import combined_columns, is_filled, precedence
from fairmon.errors import InputError
from fairmon.ingest.layout import IS_OUTSIDE, content_columns, stored_group
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.monitor.loading.file_order import date_files, rank
from fairmon.monitor.loading.input_file import SHARED_ID, InputFile
from fairmon.monitor.loading.ledger import register_files
from fairmon.sql import literal, query
from fairmon.text import listing, plural

# A score that went through float32, or through text, is the same score.
_SAME_SCORE = 1e-6


@dataclass
class SharedKeys:
    """Needs the table `live_files` (see Ledger.register)."""

    rows: RowStorage
    role: Role
    key: str
    _rivals: str = field(init=False)

    @property
    def columns(self) -> str:
        return "id, model_version" if self.role == "predictions" else self.key

    @property
    def answers(self) -> list[str]:
        """The columns on which two rows must not disagree unless one is known to be the later."""
        if self.role == "features":
            return []
        return ["label"] if self.role == "labels" else combined_columns(self.rows.monitor, self.role)

    @property
    def outranked(self) -> str:
        """The relation that `rank` leaves."""
        return f"outranked_{self.role}"

    def find(self, of_rows: str, among_rows: str = "true") -> set[int]:
        """The files in which a key of `of_rows` stands, if it stands twice. This is the one pass over all rows.

        Both arguments are conditions. The keys stay in the relation `shared_keys`.
        """
        rows, table, columns = self.rows, self.rows.table(self.role), self.columns
        rivals = f"(SELECT {columns}, file_id FROM {table} WHERE {among_rows} AND {self.key} IS NOT NULL) AS rivals"
        if of_rows != "true":
            keys = f"SELECT {self.key} FROM {table} WHERE {of_rows}"
            rows.keep("rivals", f"SELECT * FROM {rivals} SEMI JOIN ({keys}) AS asked USING ({self.key})")
            rivals = "rivals"
        self._rivals = rivals
        if of_rows == "true" and not rows.may_repeat(rivals, columns):
            return set()
        rows.keep("shared_keys", f"SELECT {columns} FROM {rivals} GROUP BY {columns} HAVING count(*) > 1")
        if not rows.tuples("SELECT 1 FROM shared_keys LIMIT 1"):
            return set()
        found = rows.tuples(f"SELECT DISTINCT file_id FROM {rivals} SEMI JOIN shared_keys USING ({columns})")
        return {file_id for (file_id,) in found}

    def files_asked(self) -> set[int]:
        """After `find`: the files in which a key of `of_rows` stands at all."""
        return {file_id for (file_id,) in self.rows.tuples(f"SELECT DISTINCT file_id FROM {self._rivals}")}

    def keep_reissued(self, file_ids: Collection[int], arrived: Collection[int]) -> list[tuple[int, str | None, int]]:
        """Leave, as `reissued_rows`, the rows that a new version of their file corrects or repeats.

        The result counts them by file, and by the fate of those that a query has not just met again.
        """
        monitor, stays = self.rows.monitor, "false"
        if self.role == "predictions":
            # A log may hold other events under a prediction's id, which `where` leaves out.
            is_other_event = f"{literal(OUTSIDE)} IN (a.fault, b.fault) AND a.time <> b.time"
            stays = f"({is_other_event}) OR (a.fault IS NULL AND b.fault IS NULL AND {_is_other_prediction(monitor)})"
        elif monitor.feeds[self.role].cursor:
            # A table may keep several rows for one key, and then the newest need not be the one that counts.
            cells = ["label"] if self.role == "labels" else combined_columns(monitor, self.role)
            blanked = (f"({is_filled(f'a.{name}')} AND NOT ({is_filled(f'b.{name}')}))" for name in cells)
            stays = " OR ".join(["a.label_time > b.label_time", *blanked])
        sql = query(
            "reissued_rows",
            rows=self.rows.table(self.role),
            chosen=among(file_ids),
            same_key=self._same_key,
            same_cells=self._same_cells,
            arrived=among(arrived),
            stays=stays,
        )
        self.rows.keep("reissued_rows", sql)
        return self.rows.tuples("SELECT file_id, fate, count(*) FROM reissued_rows GROUP BY file_id, fate")

    def rank(self, file_ids: Collection[int], among_rows: str = "true") -> None:
        """Leave the rows of `shared_keys` that do not count, as the relation `outranked`."""
        monitor = self.rows.monitor
        chosen = f"SELECT * FROM {self.rows.table(self.role)} AS stored"
        chosen += f" WHERE {among(file_ids)} AND {among_rows} AND NOT {IS_OUTSIDE}"
        first = "place = min(CASE WHEN fault IS NULL AND {} THEN place END) OVER (PARTITION BY {})"
        first_filled = [first.format(is_filled(name), self.columns) for name in combined_columns(monitor, self.role)]
        sql = query(
            "outranked_rows",
            contested=f"SELECT * FROM ({chosen}) AS chosen SEMI JOIN shared_keys USING ({self.columns})",
            key=self.columns,
            precedence=precedence(self.role),
            fills_blank=" OR ".join(first_filled) or "false",
            is_joined=self.role != "predictions",
            a_answers="".join(f"a.{name}, b.{name} AS winning_{name}, " for name in self.answers),
            answers="".join(f"{name}, winning_{name}, " for name in self.answers),
            same_key=self._same_key,
            same_cells=self._same_cells,
            is_other_prediction=_is_other_prediction(monitor) if self.role == "predictions" else "false",
        )
        self.rows.keep(self.outranked, sql)

    def count_shared_ids(self) -> Counter[tuple[int, int]]:
        """After `rank`: for each file and the file that outranks it, the rows that are other predictions."""
        sql = f"SELECT file_id, winner, count(*) FROM {self.outranked} WHERE fate = '{SHARED_ID}' GROUP BY 1, 2"
        return Counter({(file_id, winner): n for file_id, winner, n in self.rows.tuples(sql)})

    @property
    def _same_cells(self) -> str:
        scores = ("score", *self.rows.monitor.class_score_roles)
        cells = (name for name in content_columns(self.rows.monitor) if name not in scores)
        same_score = (
            f"coalesce(abs(a.score - b.score) <= {_rounding(self.rows.monitor)}, coalesce(a.score, b.score) IS NULL)"
        )
        return " AND ".join([same_score, *(f"(a.{name} IS NOT DISTINCT FROM b.{name})" for name in cells)])

    @property
    def _same_key(self) -> str:
        return " AND ".join(f"a.{name} = b.{name}" for name in self.columns.split(", "))


def count_outranked(rows: RowStorage, role: Role, key: str, paths: Mapping[int, str]) -> Counter[str]:
    """For a trial read of files, by their ids: how many rows are repeats or superseded. Shared ids are refused."""
    files = [InputFile(file_id, role, path, "current", 0, datetime.min, "") for file_id, path in paths.items()]
    date_files(files, [])
    register_files(rows, sorted(files, key=rank))
    keys = SharedKeys(rows, role, key)
    if not (contested := keys.find("true")):
        return Counter()
    keys.rank(contested)
    if shared := keys.count_shared_ids():
        raise shared_ids_error(rows.monitor, shared.total(), {paths[file_id] for pair in shared for file_id in pair})
    return Counter(dict(rows.tuples(f"SELECT fate, count(*) FROM {keys.outranked} GROUP BY fate")))


def _rounding(monitor: Monitor) -> str:
    """SQL for the most by which the same score may differ between the rows a and b."""
    return f"{_SAME_SCORE} * abs(a.score)" if monitor.is_regression else str(_SAME_SCORE)


def shared_ids_error(monitor: Monitor, n_rows: int, paths: Collection[str]) -> InputError:
    return InputError(
        f"{listing(sorted(paths), most=3, show=str)}: {plural(n_rows, 'row')} would be lost, because another "
        f"prediction has the same {monitor.id!r}, as when an id names a whole request or starts again each day. "
        "Name a column that identifies one prediction, or leave id out. "
        "A correction changes only one of a prediction's time, its score or decision, and who it is about."
    )


def _is_other_prediction(monitor: Monitor) -> str:
    """SQL for whether row `a` is no version of row `b`: they differ in two of when, what and who."""
    when = "a.time <> b.time AND a.time_is_utc = b.time_is_utc"
    what = f"abs(a.score - b.score) > {_rounding(monitor)} OR lower(a.decision) <> lower(b.decision)"
    about = ["person", *map(stored_group, monitor.attributes)]
    who = " OR ".join(f"lower(trim(a.{name})) <> lower(trim(b.{name}))" for name in about)
    n_differences = " + ".join(f"CASE WHEN {differs} THEN 1 ELSE 0 END" for differs in (when, what, who))
    feed = monitor.feeds["predictions"]
    # A database may well stamp a row anew as it scores it again.
    fewest = "CASE WHEN a.file_id = b.file_id THEN 2 ELSE 3 END" if feed.cursor else "2"
    # A file that is gone was made again if its time is covered anew, or if the settings say so.
    covers = "true" if feed.overwrite == "replaces" else "b.first_time < a.last_time AND a.first_time < b.last_time"
    is_made_again = f"a.is_gone AND a.file_id < b.file_id AND (a.origin <> b.origin OR {covers})"
    return f"({n_differences} >= {fewest} AND NOT coalesce({is_made_again}, false))"
