"""The label, in the log or in a file of its own."""

from pathlib import Path

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import NONE
from fairmon.cli.onboarding.joins import link, possible_keys
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.candidates import Ranks, best
from fairmon.cli.onboarding.roles.class_columns import holding
from fairmon.cli.onboarding.roles.draft import Draft
from fairmon.cli.onboarding.tables import SampledColumn, SampledTable
from fairmon.ingest import column_names


def settle_label(draft: Draft) -> None:
    interview, tables = draft.interview, [*draft.sides, draft.log]
    fields, joined = draft.free(*tables), draft.free(*draft.sides)
    # A log may have an empty column for the label that another file brings.
    ranks = [*candidates.labels(joined), *candidates.labels(draft.free(draft.log))]
    plain = [table for table in draft.sides if not any(candidates.attributes(table.fields))]
    ranks.insert(2, candidates.two_valued(draft.free(*plain)))
    if interview["against_rest"]:
        unpredicted = [field for field in fields if not field.words & names.PREDICTED]
        ranks.insert(0, holding(interview["positive"], unpredicted, names.LABEL | names.TRUE))
    events = [table for table in plain if _is_list_of_events(table)]
    if (
        len(events) == 1
        and not any(field.n_present for field in best(ranks))
        and not any(t.field(str(interview["label"])) for t in tables)
    ):
        if interview["label"] == NONE:
            del interview.settings["label"]
            return
        interview.guess("label", _event_name(events[0]) or "event", "a name for the event: its file lists only ids")
        _settle_source(draft, events[0])
    else:
        others = [] if best(ranks) else candidates.two_valued(fields)
        settle_label_column(draft, "Which column holds the true outcome?", ranks, others)


def settle_label_column(draft: Draft, text: str, ranks: Ranks, others: list[SampledColumn], why: str = "") -> None:
    draft.roles.label = draft.choose("label", text, ranks, others=others, tables=[*draft.sides, draft.log], why=why)
    if draft.roles.label:
        _settle_source(draft, draft.roles.label.table)


def _settle_source(draft: Draft, table: SampledTable) -> None:
    """How the table of the labels matches the log, and when each label came."""
    interview, roles = draft.interview, draft.roles
    if table is not draft.log:
        roles.labels = link(interview, "labels", table, draft.log)
    if roles.time:
        ranks = candidates.times(draft.free(table))
        if table is draft.log:
            ranks = ranks[-1:]
        else:
            # A copy of the prediction's time does not say when the label came.
            ranks = [ranks[-1], [field for field in ranks[0] if field.name != roles.time.name]]
        text = "Which column says when each label became known?"
        roles.label_time = draft.choose("label_time", text, ranks, tables=[table])


def _event_name(table: SampledTable) -> str | None:
    """As in chargebacks.csv or chargebacks/2025-01-31.csv."""
    path = Path(table.files[0].address)
    name = path.parent.name if path.name[0].isdigit() else path.name
    return min(column_names.words(name) & (names.BAD_OUTCOME | names.GOOD_OUTCOME), default=None)


def _is_list_of_events(table: SampledTable) -> bool:
    """Ids, perhaps with times. With more columns, only a name such as chargebacks.csv says so."""
    keys = possible_keys(table)
    return bool(keys) and (
        bool(_event_name(table)) or all(field in keys or field.holds_times for field in table.fields)
    )
