"""Compare a source with the ledger, to find what must be read."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairmon.config import Monitor
from fairmon.config.declaration import Invalidates, settings_behind
from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Feed, Role
from fairmon.errors import InputError
from fairmon.ingest.erased import ErasedKeys
from fairmon.ingest.fates import Fate
from fairmon.ingest.file_reads import FileToRead
from fairmon.ingest.filesystems import is_url
from fairmon.ingest.formats.files import skipped_note
from fairmon.ingest.layout import layout_of
from fairmon.ingest.locations import Located, locate
from fairmon.ingest.nested.kserve import has_lost_files
from fairmon.monitor.loading.additions import find_appended
from fairmon.monitor.loading.file_names import stored_paths
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.listing import Listing
from fairmon.monitor.loading.overlapping import read_again_before
from fairmon.monitor.loading.rotation import bytes_after, follow_rotation
from fairmon.monitor.settings import changed_keys
from fairmon.store.private import Store
from fairmon.text import fingerprint, listing, plural

_ROWS_OF = {"predictions": Invalidates.PREDICTION_ROWS, "labels": Invalidates.LABEL_ROWS}
_CREDENTIAL = re.compile(r"(?i)(?<=://)([^/:@]*):.*(?=@)|((?:password|passwd|pwd|token|secret)(?:=|%3D))[^&;]*")


@dataclass
class Survey:
    reading: str  # a digest of the settings that files are read with
    files: list[FileToRead] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)  # for each name in the source, its path in the ledger
    signature: str = ""  # a query's
    # By file id: the version that a file begins with, and the files that were found under a rotated name.
    extends: dict[int, InputFile] = field(default_factory=dict)
    rotated: set[int] = field(default_factory=set)
    followed: set[InputFile] = field(default_factory=set)  # versions whose content is still there, under some name
    taken_out: list[InputFile] = field(default_factory=list)  # by a change to `path`
    left_table: list[InputFile] = field(default_factory=list)  # parts that their table's snapshot no longer has
    has_rewrites: bool = False
    settings_changed: bool = False
    notes: list[str] = field(default_factory=list)


def query_name(role: Role) -> str:
    return f"the {role} query"


def survey(
    store: Store, monitor: Monitor, role: Role, ledger: Ledger, base: Path, erased: ErasedKeys, listed: Listing
) -> Survey:
    feed, known, settings = monitor.feeds[role], ledger.current(role), _reading_settings(monitor, role)
    located, skipped = listed
    before = store.setting(f"{role} reading")
    if (changed := changed_keys(before, settings)) or before is None:
        store.replace_setting(f"{role} reading", json.dumps(settings, sort_keys=True))
    found = Survey(fingerprint(str(store.setting(f"{role} reading")), length=16))
    found.settings_changed = bool(changed)
    if skipped:
        # Their names may hold ids.
        found.notes.append(f"{role}: " + skipped_note(f"{plural(len(skipped), 'path')} that `fairmon check` lists"))
    if feed.query:
        _survey_query(found, monitor, role, ledger)
    else:
        found.paths = stored_paths(located, [*ledger.files, *ledger.unreadable[role]], erased)
        if role == "predictions" and not monitor.id:
            there = set(found.paths.values())
            read_again_before(store, ledger, [f for f in known.values() if not (f.is_deleted or f.path in there)])
        _survey_files(found, monitor, role, ledger, located, base)
    if role == "predictions" and _needs_outside_keys(monitor, found, ledger):
        found.files = [replace(file, keeps_outside=True) for file in found.files]

    patterns = redact(listing(feed.path, most=len(feed.path)), *feed.path)
    is_new = store.replace_setting(f"{role} paths", patterns) != patterns
    if feed.path and not located:
        if is_new and role == "predictions":
            raise InputError(f"predictions: no file matches {patterns} in {base}.")
        found.notes.append(f"{role}: no file matches {patterns} {'any more' if known else 'yet'}.")
    matched = set(found.paths.values())
    if is_new:
        # A file that is there but no longer matches was taken out of the monitor on purpose.
        unmatched = (file for file in ledger.live(role) if file.path not in matched)
        found.taken_out = [file for file in unmatched if _still_exists(file.path, feed, base)]
    if feed.overwrite != "adds":
        tables = tuple({_table_name(name, file) for name, file in located.items() if file.table})
        found.left_table = [f for f in ledger.live(role) if f.path not in matched and f.path.startswith(tables)]
    if changed:
        found.notes += _explain_change(role, changed, json.loads(before or ""), monitor, ledger, found)
    return found


def _survey_query(found: Survey, monitor: Monitor, role: Role, ledger: Ledger) -> None:
    feed, name = monitor.feeds[role], query_name(role)
    # A new password opens the same database. With any other change, the cursor's place may mean nothing.
    found.signature = fingerprint(_CREDENTIAL.sub(r"\1\2", expand(feed.url or "")), length=16)
    found.paths = {name: name}
    last = ledger.current(role).get(name)
    same = last if last and last.reading == found.reading and last.is_counted else None
    cursor = same.cursor if same and same.signature == found.signature else None
    if feed.cursor and same and same.signature not in ("", found.signature):
        found.notes.append(f"{role}: the url changed, so the whole query is read again.")
    found.has_rewrites = bool(last or feed.cursor)
    sha256 = same.sha256 if same else None
    found.files = [FileToRead(ledger.new_id(), role, name, None, sha256, cursor)]


def _survey_files(
    found: Survey, monitor: Monitor, role: Role, ledger: Ledger, located: dict[str, Located], base: Path
) -> None:
    known, follows = ledger.current(role), monitor.feeds[role].overwrite != "replaces"
    latest = {file.path: file for file in sorted(ledger.live(role), key=lambda file: (file.size > 0, file.file_id))}
    addresses = {file.address for file in located.values()}
    moved: dict[str | None, InputFile] = {}  # by the address that rotation gave it

    def follow(name: str, log: Path, last: InputFile) -> None:
        if not follows or not (rotation := follow_rotation(log, last, addresses)):
            return
        found.followed.add(last)
        moved[rotation.holder] = last
        for copy in filter(None, [rotation.longer, *rotation.unseen]):
            found.files.append(FileToRead(file_id := ledger.new_id(), role, name, copy))
            found.rotated.add(file_id)

    for name, file in located.items():
        current, last = known.get(found.paths[name]), latest.get(found.paths[name])
        same = current if current and current.reading == found.reading and current.is_counted else None
        # Read again, the responses that are left of a bundle might lack their requests.
        is_cleared = same and follows and has_lost_files(file, same.size, same.modified)
        if same and (is_cleared or _is_as_first_released(same, file)):
            same.signature = file.signature
        if same and same.signature == file.signature:
            continue
        has_grown, appended = False, None
        if last and not (file.part or is_url(file.address)):
            path = Path(file.address)
            appended = find_appended(path, file.size, last) if last is same and not last.is_deleted else None
            has_grown = bool(appended) or (0 < last.size <= file.size and bytes_after(path, last) is not None)
            if not has_grown:
                follow(name, path, last)
        found.has_rewrites |= bool(last) and not (has_grown or file.table)
        sha256 = same.sha256 if same else None
        is_alone = len(located) == 1
        found.files.append(FileToRead(ledger.new_id(), role, name, file, sha256, is_alone=is_alone, appended=appended))
        if last and has_grown:
            found.extends[found.files[-1].file_id] = last
    matched = set(found.paths.values())
    for name, version in known.items():
        # Only a log under a fixed name is rotated. A file with a number in its name has simply been deleted.
        if not (name in matched or version.is_deleted or is_url(name) or re.search(r"\d{4}", name.rpartition("/")[2])):
            follow(name, Path(os.path.normpath(base / os.path.expandvars(name))), version)
    found.extends |= {
        f.file_id: moved[f.located.address] for f in found.files if f.located and f.located.address in moved
    }


def _is_as_first_released(known: InputFile, file: Located) -> bool:
    """That release signed remote files otherwise. One that has since been archived could not be fetched to compare."""
    is_old_signature = is_url(file.address) and not file.table and ":" not in known.signature
    return is_old_signature and file.modified is not None and (known.size, known.modified) == (file.size, file.modified)


def _needs_outside_keys(monitor: Monitor, found: Survey, ledger: Ledger) -> bool:
    """They lead erasure and retention to a row's labels, and a row that is now outside to its earlier self."""
    has_some = any(file.stored_fates[Fate.OUTSIDE_WHERE] for file in ledger.live("predictions"))
    may_be_removed = monitor.person or (monitor.retention and len(monitor.feeds) > 1)
    return bool(monitor.where and monitor.id and (may_be_removed or found.has_rewrites or has_some))


def _table_name(name: str, part: Located) -> str:
    """What the names of all a table's parts start with."""
    depth = part.address.removeprefix(f"{part.table}/").count("/") + 1
    return "".join(f"{step}/" for step in name.split("/")[:-depth])


def _still_exists(name: str, feed: Feed, base: Path) -> bool:
    if not is_url(name):
        return (base / os.path.expandvars(name)).is_file()
    # The options belong to the store that is configured now, and a name has lost any signature that its URL had.
    same_store = any(name.partition("://")[0] == pattern.partition("://")[0] for pattern in feed.path)
    if not same_store or name.startswith(("http://", "https://")):
        return False
    return bool(locate(os.path.expandvars(name), base, feed.options, feed.timeout_seconds))


def _reading_settings(monitor: Monitor, role: Role) -> dict[str, object]:
    """A change to any of these changes what a file's rows are."""
    feed, columns, layout = monitor.feeds[role], layout_of(monitor, role).columns, monitor.log_layout(role)
    settings = settings_behind(_ROWS_OF.get(role, Invalidates.OTHER_ROWS), monitor)
    has_clock = "label_time" in columns or (role == "predictions" and monitor.where and monitor.timezone != "UTC")
    if_set = {
        "timezone": has_clock and monitor.timezone,
        "unknown": monitor.band_codes,
        "known": monitor.known_numbers,
        "encoding": feed.encoding,
        "format": layout.format,
        "explode": layout.explode,
        "position": layout.position or (layout.is_batched and layout.numbers_single_rows),
        "names": layout.names,
        "the suite's numbers": role != "labels" and monitor.own_suite and monitor.own_suite.number_columns,
        "suite": role == "predictions" and monitor.own_suite and True,  # It needs the files' headers.
        "overlap": not monitor.id and monitor.overlap == "distinct" and monitor.overlap,
        "selected": role == "predictions" and monitor.score_of == "predicted" and [monitor.selected, monitor.positive],
    }
    settings |= {key: value for key, value in if_set.items() if value}
    return {"columns": columns, "query": feed.query, "cursor": feed.cursor, **settings}


def _explain_change(
    role: Role, changed: list[str], before: dict[str, object], monitor: Monitor, ledger: Ledger, found: Survey
) -> list[str]:
    what = ", ".join(changed).replace("columns", "the columns to read")
    notes = [f"{role}: {what} changed, so everything is read again."]
    paths = {*found.paths.values(), *(file.path for file in (*found.taken_out, *found.left_table))}
    stored = [file for file in ledger.live(role) if file.n_stored]
    if gone := [f for f in stored if f.path not in paths or (f.status == "rotated" and f.cursor is None)]:
        old, new = before["columns"], layout_of(monitor, role).columns
        assert isinstance(old, dict)
        lacking: list[str] = [
            key for key in ("score", "decision", "weight", "treated") if key in new and key not in old
        ]
        # Stored scores are known by their class's place.
        if "score_0" in new and ("score_0" not in old or before.get("classes") != list(monitor.classes)):
            lacking.append("classes")
        elif "score_0" in old and "score_0" not in new and "score" in new:
            lacking.append("task")
        if lacking or (before.get("raw_score") and not monitor.raw_score):
            raise InputError(
                f"{(lacking or ['raw_score'])[0]} changed, but {plural(len(gone), 'file')} cannot be read again, being "
                "gone, so their results would be lost. Restore them, or make the change under a new monitor name."
            )
        notes.append(f"{role}: the rows of {plural(len(gone), 'file')} that cannot be read again stay as they were.")
    return notes
