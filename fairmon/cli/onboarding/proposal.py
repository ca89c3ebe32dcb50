"""From files to the keys of a monitor."""

import shlex
from collections.abc import Sequence
from math import isfinite, prod
from pathlib import Path
from typing import Any

from fairmon.cli.onboarding import candidates, names
from fairmon.cli.onboarding.candidates import Ranks, best
from fairmon.cli.onboarding.clock import propose_window, settle_date_order
from fairmon.cli.onboarding.interview import NONE, Interview, Question, Setting
from fairmon.cli.onboarding.joins import Link, link, possible_keys
from fairmon.cli.onboarding.outcomes import Outcomes, Roles
from fairmon.cli.onboarding.patterns import find_series, patterns_for, relative_to
from fairmon.cli.onboarding.tables import MOST_VALUES, Field, Table, open_tables
from fairmon.database import connect, first_row, reading
from fairmon.errors import InputError
from fairmon.ingest.locations import Located, locate
from fairmon.ingest.vocabulary import MAX_CELLS
from fairmon.text import listing, plural

_FEW_GROUPS = 3
_AGE_EDGES = (25, 60)
_UNIQUE = 0.98


def propose(interview: Interview, arguments: Sequence[str], folder: Path) -> None:
    """Settle the interview's keys, with paths as a configuration in `folder` writes them."""
    with connect() as connection:
        all_series = find_series(arguments)
        tables, passed_over = open_tables(connection, all_series, arguments, interview.given)
        interview.notes += [f"Not used: {error}" for error in passed_over]
        files = [file for series in all_series for file in series]
        with reading(tables[0].name if len(tables) == 1 else "the files"):
            _Proposal(interview, tables, files, arguments, folder).make()


class _Proposal:
    def __init__(
        self, interview: Interview, tables: list[Table], files: list[Located], arguments: Sequence[str], folder: Path
    ) -> None:
        self.interview, self.files, self.arguments, self.folder = interview, files, arguments, folder
        self.log = _find_log(tables, interview.given)
        self.sides = [table for table in tables if table is not self.log and table.n_rows]
        self.roles, self.taken, self.used = Roles(self.log), set[Field](), {self.log}
        # A column that an option names is no candidate for another role.
        for key in ("time", "score", "decision", "label", "label_time", "model_version", "weight"):
            self.taken |= {field for table in tables if (field := table.field(str(interview.given.get(key))))}

    def make(self) -> None:
        interview, roles = self.interview, self.roles
        self._settle_predictions()
        text = "Which column says when each prediction was made?"
        roles.time = self._choose("time", text, candidates.times(self._free(self.log)))
        self._settle_label()
        people = self._settle_groups()
        for field in filter(None, (roles.time, roles.label_time)):
            settle_date_order(interview, field)
        self._choose("weight", "Which column holds sampling weights?", candidates.weights(self._free(self.log)))
        self._settle_keys(people)
        self._settle_threshold()
        Outcomes(interview, roles).settle()
        if roles.time:
            propose_window(interview, roles.time)
        self._set_source("predictions", self.log)
        if not (roles.decision and interview["label"]):
            interview.notes += map(_too_many_values, candidates.many_valued(self._free(self.log, *self.sides)))
        if not interview["label"] and "label" not in interview.given:
            swap = roles.score and roles.decision and "decision" not in interview.given
            advice = f" If {interview['decision']!r} is the true outcome, name it with --label." if swap else ""
            interview.notes.append(f"With no label, calibration and error rates are not checked.{advice}")
        interview.notes += [f"{table.name} is not used: no label or group is taken from it." for table in self._unused]

    @property
    def _unused(self) -> list[Table]:
        return [table for table in self.sides if table not in self.used]

    def _free(self, *tables: Table) -> list[Field]:
        return [field for table in tables for field in table.fields if field not in self.taken]

    def _choose(
        self,
        key: str,
        text: str,
        ranks: Ranks,
        *,
        others: Sequence[Field] = (),
        tables: Sequence[Table] = (),
        why: str = "",
    ) -> Field | None:
        likely, rest = best(ranks), [*(field for rank in ranks for field in rank), *others]
        allowed = [field for table in tables or [self.log] for field in table.fields]
        named = [list(dict.fromkeys(field.name for field in fields)) for fields in (likely, rest, allowed)]
        rivals = [name for name in named[1] if name not in named[0]]
        answer = self.interview.choose(Question(key, text, named[0], rivals, named[2], is_optional=True, why=why))
        chosen = next((field for field in (*likely, *allowed) if field.name == answer), None)
        self.taken |= {chosen} if chosen else set()
        return chosen

    def _settle_predictions(self) -> None:
        interview, roles, fields = self.interview, self.roles, self._free(self.log)
        ranks, decisions = candidates.scores(fields), candidates.decisions(fields)
        why = ""
        if not best(ranks) and not best(decisions) and not interview.given.keys() & {"score", "decision"}:
            ranks, why = [candidates.unnamed_probabilities(fields)], "GUESS: it alone holds numbers from 0 to 1"
        roles.score = self._choose("score", "Which column holds the model's score?", ranks, why=why)
        if "threshold" not in interview.given:
            if roles.score:
                # Beside a score, an `outcome` of "hired" is what the score predicts.
                decisions = [[f for f in best(decisions) if f.words & names.PREDICTED or not f.words & names.LABEL]]
            vague = [f for f in fields if f.words & names.RESULT and f.outcomes]
            ranks = decisions if roles.score else [*decisions, vague]
            others = [] if roles.score or best(ranks) else candidates.two_valued(fields)
            roles.decision = self._choose(
                "decision", "Which column holds the decision that was made?", ranks, others=others
            )
        if not (roles.score or roles.decision):
            raise _nothing_to_audit(self.log)
        if roles.score and (numbers := roles.score.numbers):
            if numbers.is_ambiguous:
                text = f"In {roles.score.name!r}, which mark is the decimal one?"
                self.log.decimal = interview.choose(Question("decimal", text, [".", ","]))
                del roles.score.numbers
            if not candidates.is_probability(roles.score):
                interview.guess(
                    "raw_score", True, f"scores from {numbers.low:g} to {numbers.high:g} are not probabilities"
                )

    def _settle_threshold(self) -> None:
        interview, roles = self.interview, self.roles
        if roles.decision:
            return

        def parse(answer: str) -> float | None:
            try:
                if isfinite(value := float(answer)) and (interview["raw_score"] or 0 <= value <= 1):
                    return value
            except ValueError:
                if answer.lower() == NONE and interview["raw_score"]:
                    return None
            raise InputError("Type a number" + ("." if interview["raw_score"] else " from 0 to 1."))

        text, default = "Above which score is the decision 1?", "" if interview["raw_score"] else "0.5"
        interview.enter("threshold", text, default, parse, "GUESS: the decision is 1 when the score is above this")
        if interview["threshold"] is None and interview["label"]:
            interview.notes.append(
                "With no threshold, only predictive parity is checked. Set one to compare decisions."
            )
        elif interview["threshold"] is None:
            interview.leave_open(f"{text} With no label, nothing else can be checked.", "--threshold NUMBER")

    def _settle_label(self) -> None:
        interview, roles, tables = self.interview, self.roles, [*self.sides, self.log]
        fields, joined = self._free(*tables), self._free(*self.sides)
        # A log may have an empty column for the label that another file brings.
        ranks = [*candidates.labels(joined), *candidates.labels(self._free(self.log))]
        plain = [table for table in self.sides if not any(candidates.attributes(table.fields))]
        ranks.insert(2, candidates.two_valued(self._free(*plain)))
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
            table = events[0]
        else:
            others = [] if best(ranks) else candidates.two_valued(fields)
            text = "Which column holds the true outcome?"
            roles.label = self._choose("label", text, ranks, others=others, tables=tables)
            if roles.label is None:
                return
            table = roles.label.table
        if table is not self.log:
            roles.labels = link(interview, "labels", table, self.log)
        if roles.time:
            ranks = candidates.times(self._free(table))
            if table is self.log:
                ranks = ranks[-1:]
            else:
                # A copy of the prediction's time does not say when the label came.
                ranks = [ranks[-1], [field for field in ranks[0] if field.name != roles.time.name]]
            text = "Which column says when each label became known?"
            roles.label_time = self._choose("label_time", text, ranks, tables=[table])

    def _settle_groups(self) -> Link | None:
        interview, fields = self.interview, self._free(*self.sides, self.log)
        kinds = [rank for rank in candidates.attributes(fields) if rank]
        # Each further attribute splits the crossing into smaller groups.
        proposed = [
            rank[0] for k, rank in enumerate(kinds) if k < _FEW_GROUPS or candidates.attribute_kind(rank[0]) == "age"
        ]
        while prod(3 if candidates.needs_bands(field) else field.n_distinct + 1 for field in proposed) > MAX_CELLS:
            proposed.pop()
        others = [field for rank in kinds for field in rank if field.name not in {chosen.name for chosen in proposed}]
        if not proposed:
            others = [field for field in fields if 1 < field.n_distinct < MOST_VALUES]
        by_name = {field.name: field for table in (self.log, *self.sides) for field in table.fields}
        question, rivals = Question("groups", "", list(by_name)), listing((field.name for field in others), most=8)

        def parse(answer: str) -> list[str] | None:
            if answer == NONE and not interview.is_terminal:
                return None
            return [
                str(question.match(name.strip())) for name in ([answer] if answer in by_name else answer.split(","))
            ]

        text = "Which columns hold the groups to compare?"
        if "groups" in interview.given:
            interview.settings["groups"] = Setting([question.match(name) for name in interview.given["groups"]])
        elif proposed and not interview.is_terminal:
            interview.guess("groups", [field.name for field in proposed], rivals and f"left out: {rivals}")
        else:
            hint = f" Put commas between them.{rivals and f' You could add {rivals}.'}"
            interview.enter("groups", text + hint, ", ".join(field.name for field in proposed), parse)
        if not interview["groups"]:
            interview.leave_open(text, f"--group COL for each{rivals and f', perhaps from {rivals}'}")
            return None
        groups = [by_name[name] for name in interview["groups"]]
        if bands := {field.name: _age_edges(field) for field in groups if candidates.needs_bands(field)}:
            interview.guess("bands", bands, "the ages at which a new group starts")
        joined = list(dict.fromkeys(field.table for field in groups if field.table is not self.log))
        if len(joined) > 1:
            raise InputError(
                f"The groups are in {listing(table.name for table in joined)}, and a monitor joins one table of "
                "demographics. Merge them, or choose among them with --group."
            )
        return link(interview, "demographics", joined[0], self.log) if joined else None

    def _settle_keys(self, people: Link | None) -> None:
        interview, labels, time = self.interview, self.roles.labels, self.roles.time
        text = "Which column names the model's version?"
        version = self._choose("model_version", text, candidates.versions(self._free(self.log))) if time else None
        keys = [field for field in self._free(self.log) if candidates.is_key(field)]
        unique = [field for field in keys if self._identifies_rows(field, version)]
        if labels:
            if not self._identifies_rows(labels.logged, version) and interview["id"] != labels.logged.name:
                raise InputError(
                    f"{labels.own.table.name} matches the log by {labels.logged.name!r}, which repeats in the log. "
                    "Labels are joined by an id of the prediction, and only the last row with each id counts. "
                    f"If that is right, add --id {labels.logged.name}."
                )
            ids = [labels.logged]
        elif people and not candidates.is_person(people.logged) and self._identifies_rows(people.logged, version):
            ids = [people.logged]
        else:
            # A customer who comes back would otherwise replace their earlier row.
            ids = [field for field in unique if not candidates.is_person(field)]
            ids = [field for field in ids if field.words == {"id"}] or ids
        others = [field for field in unique if not candidates.is_person(field)]
        row = self._choose("id", "Which column identifies each prediction?", [ids], others=others) if time else None
        if people and people.logged is not row:
            persons = [people.logged]
        else:
            persons = [field for field in keys if candidates.is_person(field) and field is not row]
        self._choose("person", "Which column says who a row is about, when people come back?", [persons])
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
                self._set_source(role, found.own.table, {} if is_plain else {key: found.own.name}, why)

    def _identifies_rows(self, field: Field, version: Field | None) -> bool:
        """A row that was delivered twice repeats its time as well as its id."""
        key = field.column.sql
        both = f"{key}, {version.column.sql}" if version else key
        moment = self.roles.time.column.sql if self.roles.time else self.log.whole.row_number
        # Every row of some of the ids, so that repeats show.
        step = max(self.log.n_opened_rows // 200_000, 1)
        n_ids, n_events, n_rows = first_row(
            self.log.connection,
            f"SELECT count(DISTINCT hash({both})), count(DISTINCT hash({both}, {moment})), count(*) "
            f"FROM {self.log.whole.relation} WHERE {key} NOT NULL AND hash({key}) % {step} = 0",
        )
        return bool(n_ids and n_ids >= _UNIQUE * n_events and n_ids >= n_rows / 2)

    def _set_source(self, role: str, table: Table, keys: dict[str, str] | None = None, why: str = "") -> None:
        self.used.add(table)
        own = {file.address for file in table.files}
        others: list[Located] = [file for file in self.files if file.address not in own]
        patterns = patterns_for(table.files, self.arguments, others)
        if not set(patterns) <= own | {str(Path(address).absolute()) for address in own}:
            n_files = len({file.address for pattern in patterns for file in locate(pattern)})
            why = "; ".join(filter(None, [f"{plural(n_files, 'file')} now, and later ones like them", why]))
        paths = [relative_to(self.folder, pattern) for pattern in patterns]
        path = paths[0] if len(paths) == 1 else paths
        self.interview.settings[role] = Setting({"path": path, **keys} if keys else path, why)


def _find_log(tables: list[Table], given: dict[str, Any]) -> Table:
    def merit(table: Table) -> tuple[object, ...]:
        named = [bool(table.field(given[key])) for key in ("score", "decision", "time") if key in given]
        probabilities, points = candidates.scores(table.fields)
        decisions = best(candidates.decisions(table.fields))
        signs = (probabilities, decisions or points, best(candidates.times(table.fields)), decisions)
        return (*named, *map(bool, signs), bool(candidates.unnamed_probabilities(table.fields)))

    merits = {table: merit(table) if len(tables) > 1 else () for table in tables if table.n_rows}
    if not merits:
        raise InputError(f"{tables[0].name}: there are no rows{' that match --where' * ('where' in given)}.")
    first, *rivals = [table for table in merits if merits[table] == max(merits.values())]
    if rivals:
        raise InputError(
            f"{listing(table.name for table in (first, *rivals))} have different columns, and each could be the log of "
            "predictions. Give one log at a time, or name a column that only it has with --score or --decision."
        )
    return first


def _too_many_values(field: Field) -> str:
    values = listing(text for text in field.counts if text is not None)
    return f"{field.name!r} holds {values}, and a decision or label has two values. To use it, keep two with --where."


def _nothing_to_audit(log: Table) -> InputError:
    if nearly := candidates.many_valued(log.fields):
        return InputError(f"{log.name}: there is no score. {_too_many_values(nearly[0])}")
    label = next(iter(best(candidates.labels(log.fields))), None)
    advice = f", as in --decision {shlex.quote(label.name)} if that is what was decided" if label else ""
    once = (
        "" if best(candidates.times(log.fields)) else " With no time column, it suits `fairmon audit`, not a monitor."
    )
    return InputError(
        f"{log.name}: no column looks like a model's score or a decision. Name one with --score or --decision{advice}."
        f"{once} If it is training data, `fairmon study` compares models on it. "
        f"Its columns are {listing((field.name for field in log.fields), most=30)}."
    )


def _event_name(table: Table) -> str | None:
    """As in chargebacks.csv or chargebacks/2025-01-31.csv."""
    path = Path(table.files[0].address)
    name = path.parent.name if path.name[0].isdigit() else path.name
    return min(names.words(name) & (names.BAD_OUTCOME | names.GOOD_OUTCOME), default=None)


def _is_list_of_events(table: Table) -> bool:
    """Ids, perhaps with times. With more columns, only a name such as chargebacks.csv says so."""
    keys = possible_keys(table)
    return bool(keys) and (
        bool(_event_name(table)) or all(field in keys or field.holds_times for field in table.fields)
    )


def _age_edges(field: Field) -> list[int]:
    assert field.numbers
    low, high = field.numbers.low, field.numbers.high
    return [edge for edge in _AGE_EDGES if low < edge <= high] or [round((low + high) / 2)]
