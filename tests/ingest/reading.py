"""What a reader makes of a file, before any rule for values."""

from fairmon.database import connect
from fairmon.ingest.formats.files import open_file
from fairmon.ingest.source import Wanted


def read(path, content, *names, lenient=False):
    """The rows as tuples of text, each fault in place of its row, and the notes."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with connect() as connection:
        source = open_file(connection, path, Wanted(names, lenient=lenient))
        cells = ", ".join(source.column(name, "test").text for name in names)
        rows = connection.sql(f"SELECT {source.fault}, {cells} FROM {source.relation}").fetchall()
    return [fault or tuple(cells) for fault, *cells in rows], " ".join(source.notes)
