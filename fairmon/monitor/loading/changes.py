"""What a run changes in a monitor's files and rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fairmon.config.sources import Role
from fairmon.engines.stored.base import among
from fairmon.engines.stored.parts import Part
from fairmon.errors import FairmonError
from fairmon.monitor.loading.input_file import InputFile


class Addition(NamedTuple):
    """Lines that were appended to a log. See additions.py."""

    log: InputFile
    new: InputFile
    completes_line: bool  # the first of them was half written when the log was last read


@dataclass
class Loaded:
    """What loading did to all the sources."""

    is_first: bool = False  # the monitor has no windows yet
    is_upgrade: bool = False
    files: list[InputFile] = field(default_factory=list)  # the versions that this run read
    additions: list[Addition] = field(default_factory=list)  # those of them that have yet to join their logs
    altered: set[int] = field(default_factory=set)  # the files that gained or lost stored rows
    sharing_keys: set[int] = field(default_factory=set)  # the files that share a key with those
    stale_windows: set[Part] = field(default_factory=set)
    relabelled_windows: set[Part] = field(default_factory=set)  # those that the source `labels` has made stale
    faults: list[FairmonError] = field(default_factory=list)
    incomplete: set[Role] = field(default_factory=set)  # the sources that had a fault
    notes: list[str] = field(default_factory=list)

    @property
    def touched_windows(self) -> set[Part]:
        return self.stale_windows | self.relabelled_windows


@dataclass
class Arrivals:
    """What has happened to one source's files. The ledger already shows it."""

    files: list[InputFile] = field(default_factory=list)
    previous: dict[InputFile, InputFile] = field(default_factory=dict)  # a new version: the one that its path had
    dropped: set[InputFile] = field(default_factory=set)  # versions that give way whole
    grown: dict[InputFile, InputFile] = field(default_factory=dict)  # a new file: the one of them that it begins with
    deleted_or_restored: list[InputFile] = field(default_factory=list)  # since the last run


@dataclass
class Removals:
    """The stored rows that leave one source."""

    whole: set[InputFile] = field(default_factory=set)
    partly: dict[InputFile, str] = field(default_factory=dict)  # a condition on the rows, which are called `stored`
    unproved: set[InputFile] = field(default_factory=set)
    may_double: set[InputFile] = field(default_factory=set)  # those of them that may well be the newer rows again

    def add(self, file: InputFile, condition: str) -> None:
        self.partly[file] = f"{self.partly[file]} OR {condition}" if file in self.partly else condition

    @property
    def condition(self) -> str:
        files: dict[str, list[int]] = {}
        for file, rows in self.partly.items():
            files.setdefault(rows, []).append(file.file_id)
        pieces = [f"({among(file_ids)} AND coalesce({rows}, false))" for rows, file_ids in files.items()]
        return f"({' OR '.join([among(file.file_id for file in self.whole), *pieces])})"
