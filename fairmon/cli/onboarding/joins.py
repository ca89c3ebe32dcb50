"""Find the columns by which a file of labels or demographics matches the log."""

from dataclasses import dataclass

from fairmon.cli.onboarding.interview import Interview, Question
from fairmon.cli.onboarding.roles.candidates import is_key, is_person
from fairmon.cli.onboarding.tables import SampledColumn, SampledTable
from fairmon.config.spelling import loose
from fairmon.database import first_row
from fairmon.errors import InputError
from fairmon.sql import query

# A pair of columns rivals the best when it matches this much as well.
_NEARLY_AS_WELL = 0.5


@dataclass(frozen=True)
class Link:
    own: SampledColumn  # in the joined file
    logged: SampledColumn
    share_of_own: float
    share_of_log: float

    @property
    def name(self) -> str:
        return f"{self.own.name}={self.logged.name}"

    @property
    def is_alike(self) -> bool:
        return loose(self.own.name) == loose(self.logged.name)

    @property
    def fit(self) -> float:
        return self.share_of_own * self.share_of_log


def possible_keys(table: SampledTable) -> list[SampledColumn]:
    """Those named like ids, and any other whole numbers or texts that hardly repeat."""
    (n_rows,) = table.ask("count(*)")
    unnamed = (
        field
        for field in table.fields
        if field.n_distinct > n_rows / 2
        and not field.holds_times
        and not table.sample.has_row(table.connection, f"regexp_matches({field.column.key}, '^-?\\d*[.,]\\d+$')")
    )
    return [field for field in table.fields if is_key(field)] or list(unnamed)


def link(interview: Interview, role: str, table: SampledTable, log: SampledTable) -> Link:
    key = f"{role}_key"
    pairs = [(own, logged) for own in possible_keys(table) for logged in possible_keys(log)]
    pairs += [(own, logged) for own in table.fields if is_person(own) and (logged := log.field(own.name))]
    if key in interview.given:
        own_name, _, logged_name = interview.given[key].partition("=")
        sides = ((table, own_name), (log, logged_name or own_name))
        own, logged = (SampledColumn(side, side.whole.column(name, "key")) for side, name in sides)
        del interview.settings[key]
        return _measured(own, log.field(logged.name) or logged)
    links = {found.name: found for found in (_measured(*pair) for pair in dict.fromkeys(pairs))}
    likely = _likely(role, list(links.values()))
    if not likely:
        raise InputError(
            f"{table.name}: none of its columns matches one of {log.name}. If two hold the same ids, name them with "
            f"--{role}-key ITS_COLUMN=LOG_COLUMN."
        )
    text = f"Which column of {table.name} matches which of the log?"
    chosen = interview.choose(Question(key, text, [found.name for found in likely], allowed=list(links)))
    del interview.settings[key]
    return links[str(chosen)]


def _likely(role: str, links: list[Link]) -> list[Link]:
    """Serial numbers overlap by chance, so a shared name counts for more than a match."""
    alike = [found for found in links if found.is_alike]
    if len(alike) > 1:
        alike = [found for found in alike if is_person(found.logged) == (role == "demographics")] or alike
    if alike:
        # In people.csv, `id` may well be the log's customer_id.
        vague = [found for found in alike if loose(found.own.name) == "id"]
        rivals = [f for f in links for v in vague if f.own is v.own and f.fit > v.fit and is_person(f.logged)]
        return [*rivals, *alike] if role == "demographics" else alike
    matching = [found for found in links if found.share_of_own > 0.01]
    most = max((found.fit for found in matching), default=0)
    return [found for found in matching if found.fit >= _NEARLY_AS_WELL * most]


def _measured(own: SampledColumn, logged: SampledColumn) -> Link:
    def share(one: SampledColumn, other: SampledColumn) -> float:
        sql = query(
            "matched_share",
            key=one.column.key,
            sample=one.table.sample.relation,
            other_key=other.column.key,
            other=other.table.whole.relation,
        )
        return float(first_row(one.table.connection, sql)[0])

    return Link(own, logged, share(own, logged), share(logged, own))
