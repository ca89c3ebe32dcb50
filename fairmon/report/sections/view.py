"""An audit as a report sees it: with the figures that the disclosure policy allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairmon.auditing.disclosure.policy import Disclosure, disclose
from fairmon.auditing.disclosure.pooled_rows import PooledRows, pooled_rows
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import groups_by_concern, worst_first
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.options import AuditSpec
from fairmon.ingest.fates import RowCount
from fairmon.metrics.arrays import Ints
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.report.findings.problems import Problem, problems_in
from fairmon.report.sections import words
from fairmon.store.tables import NO_VERSION
from fairmon.text import joined, plural

# Limits that keep a report readable, and under 5 MB.
MOST_LISTED, MOST_CHARTED, MOST_VERSIONS = 300, 80, 4
_MOST_CROSSINGS_CHARTED = 10


@dataclass(frozen=True)
class View:
    """`judgement` is safe to show. `measured` and `unredacted` are not: ask `shown` first."""

    spec: AuditSpec
    measured: Measurement
    unredacted: Judgement
    versions: Sequence[str] = (NO_VERSION,)  # the model version of each part
    latest_first: Sequence[int] = (0,)  # the parts
    row_counts: Sequence[RowCount] = ()  # not safe to show either
    most_listed: int = MOST_LISTED

    @cached_property
    def shown(self) -> Disclosure:
        return disclose(self.measured, self.unredacted, self.spec.min_cell)

    @cached_property
    def judgement(self) -> Judgement:
        return self.shown.redact(self.unredacted)

    @property
    def groups(self) -> Groups:
        return self.measured.groups

    @property
    def detailed(self) -> Sequence[int]:
        """The parts that get tables and charts of their own."""
        return self.latest_first[:MOST_VERSIONS]

    def under_model(self, part: int) -> str:
        return f" under model {words.version_name(self.versions[part])}" if len(self.versions) > 1 else ""

    def name(self, group: int) -> str:
        return self.groups.names[group] + self.under_model(self.groups.part[group])

    @cached_property
    def position(self) -> dict[str, Ints]:
        """For each check and group, its place among the verdicts, or -1."""
        found = {name: np.full(len(self.groups), -1) for name in self.judgement.checks}
        for name, verdicts in self.judgement.checks.items():
            found[name][verdicts.group] = np.arange(len(verdicts.group))
        return found

    def count(self, status: str, check: str | None = None) -> int:
        return sum(
            int((v.status == status).sum()) for name, v in self.judgement.checks.items() if check in (name, None)
        )

    def parts_checked(self, check: str) -> Ints:
        """The reserve check runs only in the parts that need it."""
        return np.unique(self.groups.part[self.judgement.checks[check].group])

    def tolerance(self, check: str, part: int) -> float:
        """That of another part, if the check did not run in this one."""
        verdicts = self.judgement.checks[check]
        return float(verdicts.tolerance[np.argmax(self.groups.part[verdicts.group] == part)])

    def rule(self, check: str, tolerance: float) -> str:
        return words.rule(self.judgement.checks[check], tolerance)

    def failures(self, check: str) -> Ints:
        """The positions of a check's failing verdicts, worst first."""
        verdicts = self.judgement.checks[check]
        return worst_first(self.groups, verdicts, verdicts.status == FAIL)

    def statuses(self, part: int) -> list[str]:
        checks = self.judgement.checks.values()
        return [status for v in checks for status in v.status[self.groups.part[v.group] == part].tolist()]

    @cached_property
    def serving(self) -> list[int]:
        """The latest part, and the others whose model version still gets rows."""
        latest, *earlier = self.latest_first
        return [latest, *(part for part in earlier if part not in self.unredacted.retired_parts)]

    @cached_property
    def problems(self) -> list[Problem]:
        return problems_in(self.unredacted)

    @cached_property
    def pooled(self) -> PooledRows:
        return pooled_rows(self.measured, self.unredacted, self.shown)

    @cached_property
    def by_concern(self) -> list[int]:
        return groups_by_concern(self.judgement)

    def charted(self, leading: Iterable[str] = ()) -> list[str]:
        """The names of the groups that get charts: whole ones, and the crossings in `leading` or of most concern."""
        groups = self.groups
        crossings = {name for name, n in zip(groups.names, groups.depth.tolist(), strict=True) if n > 1}
        names = list(dict.fromkeys([*leading, *(groups.names[group] for group in self.by_concern)]))
        left_out = set([name for name in names if name in crossings][_MOST_CROSSINGS_CHARTED:])
        return [name for name in names if name not in left_out][:MOST_CHARTED]

    def listed(self, part: int) -> tuple[list[int], str]:
        """A part's groups in the order of a table, and a note on any that are left out."""
        inside = [group for group in self.by_concern if self.groups.part[group] == part]
        kept = sorted(inside, key=lambda group: not self.groups.is_everyone[group])[: self.most_listed]
        n, family = self.judgement.metrics["selection_rate"].n, words.table_order(self.groups)
        left = np.setdiff1d(inside, kept)
        note = f"Not listed: {plural(len(left), 'group')}, of which {self.judgement.failing[left].sum():,} fail. "
        return sorted(kept, key=lambda group: (family[group], -n[group], group)), note if len(left) else ""

    def rows_in_all(self) -> str:
        everyone = self.groups.is_everyone
        total = int(self.measured.n_rows[everyone].sum())
        if self.shown.metric("selection_rate")[everyone].all():
            return plural(total, "row")
        step = 10 ** len(str(self.shown.min_cell))
        return f"about {round(total / step) * step:,} rows" if total >= step else f"fewer than {step:,} rows"

    def scope(self) -> str:
        n_groups = len({self.groups.names[group] for group in np.flatnonzero(~self.groups.is_whole)})
        estimated = self.spec.estimated and self.spec.estimated.name
        by = joined([f"{name} (estimated)" if name == estimated else name for name in self.spec.compared])
        within = f", overall and within each {joined(self.spec.segments)}" if self.spec.segments else ""
        return f"{self.rows_in_all()} \N{MIDDLE DOT} {plural(n_groups, 'group')} by {by}{within}"
