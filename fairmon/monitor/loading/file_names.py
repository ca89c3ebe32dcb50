"""File names that hold ids. The published tables show none, and the store keeps none that was erased."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from urllib.parse import unquote

import pyarrow as pa

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.ingest.erased import ErasedKeys
from fairmon.monitor.loading.ledger import InputFile

MASK = "<id>"
_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS_IN_A_KEY = 8
# A short number in a name is a date or a counter that happens to be an id too, unless the file is about that id.
_SHORTEST_TELLING_NUMBER = 5


def mask_names(rows: RowStorage, role: Role, files: Sequence[InputFile], others: Sequence[InputFile]) -> None:
    """Set each file's `shown_path`. `others` are the source's files that have one already."""
    keys = _keys_in_names(rows, role, files) if rows.monitor.id or rows.monitor.person else {}
    for file in files:
        file.shown_path = _masked(file.path, keys.get(file.file_id, ()))
    if any(MASK in file.shown_path for file in (*files, *others)):
        # This source names files after ids, and a file with no stored row cannot show that its name is none.
        for file in files:
            if not file.n_stored and MASK not in file.shown_path:
                folders = [name for name in file.path.split("/")[:-1] if re.search(r"[\d=]", name)]
                file.shown_path = _masked(file.path, [*folders, file.path.rpartition("/")[2].partition(".")[0]])


def hide_erased_names(files: Collection[InputFile], erased: ErasedKeys) -> None:
    """Replace each path that holds an erased key by one from which the file can still be recognised."""
    with_rows = {file.path for file in files if file.n_stored}
    for file in files if erased else ():
        if _HIDDEN.search(file.path):
            continue
        is_about_a_key = MASK in file.shown_path or file.path not in with_rows
        if keys := [key for key in _pieces(file.path) if (is_about_a_key or _is_telling(key)) and key in erased]:
            file.shown_path = _masked(file.shown_path or file.path, keys)
            file.path = f"{file.shown_path}#{erased.digest(file.path)[:16]}"


_HIDDEN = re.compile(r"#([0-9a-f]{16})$")


def stored_paths(names: Collection[str], files: Collection[InputFile], erased: ErasedKeys) -> dict[str, str]:
    """For each name of a file in the source, its path in the ledger."""
    hidden = {match[1]: file.path for file in files if erased and (match := _HIDDEN.search(file.path))}
    return {name: hidden.get(erased.digest(name)[:16], name) if hidden else name for name in names}


def _keys_in_names(rows: RowStorage, role: Role, files: Sequence[InputFile]) -> dict[int, list[str]]:
    pieces = [(file.file_id, piece, _is_telling(piece)) for file in files for piece in _pieces(file.path)]
    if not pieces:
        return {}
    rows.register("name_pieces", pa.table(list(zip(*pieces, strict=True)), ["file_id", "piece", "is_telling"]))
    own = f"(SELECT * FROM {rows.table(role)} WHERE {among(file.file_id for file in files)}) AS own"
    unread = [file.file_id for file in files if file.status == "unreadable"]
    searches = []
    for key in (key for key in ("id", "person") if getattr(rows.monitor, key)):
        only_keys = f"SELECT file_id, min({key}) AS piece FROM {own} GROUP BY file_id HAVING min({key}) = max({key})"
        telling = "(SELECT file_id, piece FROM name_pieces WHERE is_telling) AS telling"
        searches += [
            f"SELECT file_id, piece FROM name_pieces SEMI JOIN ({only_keys}) AS only_keys USING (file_id, piece)",
            f"SELECT * FROM {telling} SEMI JOIN {own} ON own.file_id = telling.file_id AND own.{key} = piece",
        ]
        if unread:
            log = rows.table("predictions")
            searches.append(f"SELECT * FROM {telling} SEMI JOIN {log} AS p ON p.{key} = piece WHERE {among(unread)}")
    keys = defaultdict(list)
    for file_id, piece in rows.tuples(" UNION ALL ".join(searches)):
        keys[file_id].append(piece)
    return keys


def _pieces(path: str) -> set[str]:
    """Each stretch of whole words in a name, which is where an id can stand, and the number that ends a word."""
    pieces = set()
    for name in {*path.split("/"), *map(unquote, path.split("/"))}:
        words = list(_WORD.finditer(name))
        for k, word in enumerate(words):
            pieces |= {name[word.start() : last.end()] for last in words[k : k + _MOST_WORDS_IN_A_KEY]}
        pieces |= set(re.findall(r"\d+", name))
    return pieces


def _is_telling(key: str) -> bool:
    if key.isdigit():
        return len(key) >= _SHORTEST_TELLING_NUMBER
    return len(key) > 1


def _masked(path: str, keys: Collection[str]) -> str:
    if not (keys := sorted(filter(None, keys), key=len, reverse=True)):
        return path
    whole = (rf"(?<!\d){key}(?!\d)" if key.isdigit() else rf"(?<![^\W_]){re.escape(key)}(?![^\W_])" for key in keys)
    return re.sub("|".join(whole), MASK, unquote(path) if any(key not in path for key in keys) else path)
