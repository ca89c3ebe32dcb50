"""The vocabulary of all a monitor's rows, so that every window reads labels and names groups alike."""

from fairmon.config import Monitor
from fairmon.errors import listing
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import MAX_CELLS, Counts, Vocabulary, check_group_count
from fairmon.store.private import Store


def stored_vocabulary(store: Store, monitor: Monitor) -> tuple[Vocabulary, int]:
    """The vocabulary, and about how many cells the rows fall into."""
    rows = f"{store.log} WHERE NOT superseded"

    def counts(column: str | None) -> Counts:
        sql = f"SELECT {column}, count(*) FROM {rows} GROUP BY ALL LIMIT {MAX_CELLS + 1}"
        return dict(store.connection.execute(sql).fetchall()) if column else {}

    columns = [group_column(name) for name in monitor.groups]
    label, decision = counts(monitor.label and "label"), counts(monitor.decision and "decision")
    vocabulary = Vocabulary.learn(monitor, label, decision, [counts(column) for column in columns])
    vocabulary.check_reference(monitor)
    n_cells = len(counts(f"({', '.join(columns)})"))
    check_group_count(f"Crossing {listing(monitor.groups)}", n_cells)
    return vocabulary, n_cells
