"""A configuration in the making: its tables, and the columns that have been given a role."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairmon.cli.onboarding.interview import Interview, Question, Setting
from fairmon.cli.onboarding.joins import Link
from fairmon.cli.onboarding.layouts import source_keys
from fairmon.cli.onboarding.patterns import patterns_for, relative_to
from fairmon.cli.onboarding.roles.candidates import Ranks, best
from fairmon.cli.onboarding.tables import SampledColumn, SampledTable
from fairmon.ingest.locations import Located, locate
from fairmon.text import plural


@dataclass
class Roles:
    """The columns that have been settled."""

    log: SampledTable
    time: SampledColumn | None = None
    score: SampledColumn | None = None
    class_scores: tuple[SampledColumn, ...] = ()
    decision: SampledColumn | None = None
    label: SampledColumn | None = None
    label_time: SampledColumn | None = None
    labels: Link | None = None  # with no `label`, it is a bare list of events


class Draft:
    def __init__(
        self,
        interview: Interview,
        log: SampledTable,
        tables: list[SampledTable],
        files: list[Located],
        arguments: Sequence[str],
        folder: Path,
    ) -> None:
        self.interview, self.files, self.arguments, self.folder = interview, files, arguments, folder
        self.log = log
        self.sides = [table for table in tables if table is not self.log and table.n_rows]
        self.roles, self.taken, self.used = Roles(self.log), set[SampledColumn](), {self.log}
        # A column that an option names is no candidate for another role.
        for key in ("time", "score", "decision", "label", "label_time", "model_version", "weight", "treated"):
            self.taken |= {field for table in tables if (field := table.field(str(interview.given.get(key))))}

    @property
    def unused(self) -> list[SampledTable]:
        return [table for table in self.sides if table not in self.used]

    def free(self, *tables: SampledTable) -> list[SampledColumn]:
        return [field for table in tables for field in table.fields if field not in self.taken]

    def choose(
        self,
        key: str,
        text: str,
        ranks: Ranks,
        *,
        others: Sequence[SampledColumn] = (),
        tables: Sequence[SampledTable] = (),
        why: str = "",
    ) -> SampledColumn | None:
        likely, rest = best(ranks), [*(field for rank in ranks for field in rank), *others]
        allowed = [field for table in tables or [self.log] for field in table.fields]
        named = [list(dict.fromkeys(field.name for field in fields)) for fields in (likely, rest, allowed)]
        rivals = [name for name in named[1] if name not in named[0]]
        answer = self.interview.choose(Question(key, text, named[0], rivals, named[2], is_optional=True, why=why))
        chosen = next((field for field in (*likely, *allowed) if field.name == answer), None)
        self.taken |= {chosen} if chosen else set()
        return chosen

    def set_source(self, role: str, table: SampledTable, keys: dict[str, str] | None = None, why: str = "") -> None:
        self.used.add(table)
        own = {file.address for file in table.files}
        others: list[Located] = [file for file in self.files if file.address not in own]
        patterns = patterns_for(table.files, self.arguments, others)
        if not set(patterns) <= own | {str(Path(address).absolute()) for address in own}:
            n_files = len({file.address for pattern in patterns for file in locate(pattern)})
            why = "; ".join(filter(None, [f"{plural(n_files, 'file')} now, and later ones like them", why]))
        paths = [relative_to(self.folder, pattern) for pattern in patterns]
        path = paths[0] if len(paths) == 1 else paths
        keys = source_keys(table.layout) | (keys or {})
        self.interview.settings[role] = Setting({"path": path, **keys} if keys else path, why)
