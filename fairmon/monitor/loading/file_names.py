"""File names that hold ids. The published tables show none, and the store keeps none that was erased."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.errors import FairmonError
from fairmon.ingest.erased import ErasedKeys
from fairmon.monitor.loading.file_order import DATES
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.ledger import Ledger

MASK = "<id>"
_HIDDEN = re.compile(r"#([0-9a-f]{16})$")
_WORD = re.compile(r"[^\W_]+")
_EXTENSIONS = re.compile(r"(\.[A-Za-z]{2,7})?(\.\d{1,3})?(\.gz|\.bz2|\.zst)?$")
_MOST_WORDS_IN_A_KEY, _KEYS_TRIED = 8, 1000
# A short number in a name is a date or a counter that happens to be an id too, unless the file is about that id.
_SHORTEST_TELLING_NUMBER = 5


def mask_names(rows: RowStorage, role: Role, files: Sequence[InputFile], others: Sequence[InputFile]) -> None:
    """Set each file's `shown_path`. `others` are the source's files that have one already."""
    keys = _keys_in_names(rows, role, files) if rows.monitor.id or rows.monitor.person else {}
    for file in files:
        file.shown_path = _masked(file.path, keys.get(file.file_id, ()))
    if unproved := [file for file in files if not file.n_stored and MASK not in file.shown_path]:
        shown = _without_possible_ids(rows, role, [file.path for file in unproved], [*files, *others])
        for file in unproved:
            file.shown_path = shown[file.path]


def mask_names_in(
    errors: Sequence[FairmonError], rows: RowStorage, ledger: Ledger, role: Role, paths: Mapping[str, str]
) -> None:
    """Add to each error's `shown_names`. `paths` has, for each name in the source, its path in the ledger."""
    if not errors:
        return
    files = [file for file in ledger.files if file.source == role and file.shown_path]
    known, text = {file.path: file.shown_path for file in files}, " ".join(map(str, errors))
    shown = {name: known.get(paths.get(name, name)) for name in (*paths, *known) if name in text}
    unproved = _without_possible_ids(rows, role, [name for name in shown if not shown[name]], files)
    for error in errors:
        error.shown_names = {**error.shown_names, **{name: shown[name] or unproved[name] for name in shown}}


def _without_possible_ids(
    rows: RowStorage, role: Role, paths: Collection[str], others: Sequence[InputFile]
) -> dict[str, str]:
    """A file with no stored row cannot show that its name is no id. Other names and the stored ids can."""
    monitor, keys = rows.monitor, [key for key in ("id", "person") if getattr(rows.monitor, key)]
    if not (keys and paths) or monitor.feeds[role].query:
        return {path: path for path in paths}
    harmless = [*monitor.feeds[role].path, *(file.shown_path for file in others if file.n_stored)]
    forms = {_form(step) for path in harmless for step in path.split("/")}
    sample = rows.tuples(f"SELECT {', '.join(keys)} FROM {rows.table('predictions')} LIMIT {_KEYS_TRIED}")
    may_be_words = any(key and not re.search(r"\d", key) for row in sample for key in row)
    may_be_words |= any(MASK in path for path in harmless) or bool(monitor.person and not sample)

    def shown(step: str) -> str:
        stem = rest = _EXTENSIONS.sub("", step)
        for date in DATES:
            rest = date.sub("", rest)
        is_suspect = _is_telling(rest) and (may_be_words or re.search(r"\d", rest))
        return MASK + step[len(stem) :] if is_suspect and _form(step) not in forms else step

    return {path: "/".join(map(shown, path.split("/"))) for path in paths}


def _form(name: str) -> str:
    """What the names in a numbered series share. A long number may be an id where a short one is not."""
    return re.sub(r"(?<!\d)\d{1,4}(?!\d)|\d", "0", _EXTENSIONS.sub("", name))


def without_erased_keys(text: str, erased: ErasedKeys) -> str:
    return _masked(text, [key for key in _pieces(text) if _is_telling(key) and key in erased])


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
