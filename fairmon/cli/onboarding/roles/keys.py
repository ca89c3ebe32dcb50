"""The id, the person and the model version, and the sources that are joined by them."""

from fairmon.cli.onboarding.joins import Link
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.draft import Draft
from fairmon.cli.onboarding.tables import SampledColumn
from fairmon.database import first_row
from fairmon.errors import InputError

_UNIQUE = 0.98


def settle_keys(draft: Draft, people: Link | None) -> None:
    interview, labels, time = draft.interview, draft.roles.labels, draft.roles.time
    text = "Which column names the model's version?"
    version = draft.choose("model_version", text, candidates.versions(draft.free(draft.log))) if time else None
    keys = [field for field in draft.free(draft.log) if candidates.is_key(field)]
    unique = [field for field in keys if _identifies_rows(draft, field, version)]
    if labels:
        if not _identifies_rows(draft, labels.logged, version) and interview["id"] != labels.logged.name:
            raise InputError(
                f"{labels.own.table.name} matches the log by {labels.logged.name!r}, which repeats in the log. "
                "Labels are joined by an id of one prediction. If its rows are corrections of one another, "
                f"add --id {labels.logged.name}."
            )
        ids = [labels.logged]
    elif people and not candidates.is_person(people.logged) and _identifies_rows(draft, people.logged, version):
        ids = [people.logged]
    else:
        # A customer who comes back would otherwise replace their earlier row.
        ids = [field for field in unique if not candidates.is_person(field)]
        plainest = {"request", "id"} if draft.log.layout.format else {"id"}
        ids = [field for field in ids if field.words == plainest] or ids
    others = [field for field in unique if not candidates.is_person(field)]
    row = draft.choose("id", "Which column identifies each prediction?", [ids], others=others) if time else None
    if people and people.logged is not row:
        persons = [people.logged]
    else:
        persons = [field for field in keys if candidates.is_person(field) and field is not row]
    draft.choose("person", "Which column says who a row is about, when people come back?", [persons])
    for role, found in (("labels", labels), ("demographics", people)):
        if found:
            key = "id" if role == "labels" or found.logged is row else "person"
            if time and interview[key] != found.logged.name:
                raise InputError(
                    f"{found.own.table.name} is joined by {found.logged.name!r}, so that must be the {key}."
                )
            # Left to itself, a run joins demographics by the person wherever it can.
            is_plain = found.is_alike and not (key == "id" and found.own.table.field(str(interview["person"])))
            why = f"joined by {found.logged.name}; it matches {found.share_of_log:.0%} of the log"
            draft.set_source(role, found.own.table, {} if is_plain else {key: found.own.name}, why)


def _identifies_rows(draft: Draft, field: SampledColumn, version: SampledColumn | None) -> bool:
    """Whether the rows that share a value are copies of one row, however many. A few may be corrections."""
    key, roles = field.column.sql, draft.roles
    both = f"{key}, {version.column.sql}" if version else key
    groups = filter(None, map(draft.log.field, draft.interview["groups"] or ()))
    content = [
        each.column.sql for each in (roles.time, roles.score, *roles.class_scores, roles.decision, *groups) if each
    ]
    if roles.time is None:
        content.append(draft.log.whole.row_number)
    # Every row of some of the ids, so that repeats show.
    step = max(draft.log.n_opened_rows // 200_000, 1)
    n_ids, n_different = first_row(
        draft.log.connection,
        f"SELECT count(DISTINCT hash({both})), count(DISTINCT hash({both}, {', '.join(content)})) "
        f"FROM {draft.log.whole.relation} WHERE {key} NOT NULL AND hash({key}) % {step} = 0",
    )
    return bool(n_ids and n_ids >= _UNIQUE * n_different)
