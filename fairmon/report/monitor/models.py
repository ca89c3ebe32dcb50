"""Models before and after: the versions in the log, and those that fairmon retrained."""

from dataclasses import replace

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.checks import CHECKS
from fairmon.config.retrain import retrained_model
from fairmon.report.cards import (
    Card,
    aim_of,
    card_data,
    card_page,
    history_lines,
    in_class,
    overall_changes,
    revealing_inputs,
)
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import (
    Axis,
    Badge,
    Block,
    Callout,
    Cell,
    Chart,
    Choice,
    Details,
    Figure,
    Marker,
    Section,
    Series,
    Table,
)
from fairmon.report.retraining_notes import retraining_notes
from fairmon.report.sections import words
from fairmon.report.sections.view import MOST_LISTED
from fairmon.store.model_rows import ModelEvent, PublishedModel
from fairmon.text import plural

_MOST_MARKED, _MOST_IN_FULL, _MOST_BARS = 6, 3, 16
_GATE_RESULTS = {"passed": "worked on later rows that it had not seen", "failed": "did not pass its test on later rows"}
_SERVING = ("promoted", "rolled back")


class ReportedModels:
    def __init__(self, reported: ReportedPeriod) -> None:
        self._reported = reported
        self._events = reported.tables.read(ModelEvent, "model_events", "ORDER BY occurred_at")
        acted_on = {event.version for event in self._events if reported.start <= event.occurred_at < reported.end}
        self._cards = [
            card_data(reported.name, model, self._events)
            for model in reported.tables.read(PublishedModel, "models", "ORDER BY version DESC")
            if model.version in acted_on or reported.start <= model.judged_until < reported.end
        ]

    def changes(self) -> list[Marker]:
        """When the serving model changed: by the log's own versions, or else by the registry."""
        reported = self._reported
        starts = sorted(
            (p.first_window, f"model {words.version_name(p.model_version)}") for p in reported.pooled.periods
        )[1:]
        served = [
            (event.occurred_at, _serving_change(event))
            for event in self._events
            if event.kind in _SERVING and reported.start <= event.occurred_at < reported.end
        ]
        trained = [
            (card["judged_until"], retrained_model(card["version"])) for card in self._cards if card["gate"] == "passed"
        ]
        changes = [
            (time, label) for time, label in sorted(starts or served or trained) if reported.start < time < reported.end
        ]
        return [Marker(label, x=time) for time, label in changes[-_MOST_MARKED:]]

    def plain_changes(self) -> list[str]:
        """For the first screen: which model took over when, and whether a retrained one mends its problem."""
        reported = self._reported
        starts = sorted((period.first_window, period.model_version) for period in reported.pooled.periods)[1:]
        changes = [(start, f"model {words.version_name(name)} began to serve.") for start, name in starts]
        for card in self._cards[:1]:
            in_use = "It is in use." if card["status"] == "promoted" else "It is not in use."
            model = f"{retrained_model(card['version'])}, made to mend the scores for {aim_of(card)}"
            result = _GATE_RESULTS.get(card["gate"], "has not yet been shown to work")
            changes.append((card["judged_until"], f"{model}, {result}. {in_use}"))
        return [f"{reported.when(time)}: {change}" for time, change in sorted(changes)[-_MOST_IN_FULL:]]

    def section(self) -> Section:
        blocks: list[Block] = []
        if len(self._reported.pooled.periods) > 1:
            blocks += [self._versions(), self._comparison()]
        if self._reported.is_latest:
            blocks += retraining_notes(self._reported.tables)
        for card in self._cards[:_MOST_IN_FULL]:
            blocks += _retrained(card)
        if earlier := self._cards[_MOST_IN_FULL:]:
            rows: list[list[Cell]] = [[c["version"], c["status"], c["gate"], c["reason"]] for c in earlier]
            blocks.append(
                Details(
                    plural(len(earlier), "earlier retrained model"),
                    [Table(["Retrained model", "Status", "Gate", "Reason"], rows)],
                )
            )
        return Section("Models", blocks)

    def _versions(self) -> Table:
        reported, view = self._reported, self._reported.view
        everyone, rows = np.flatnonzero(view.groups.is_everyone), list[list[Cell]]()
        for part in view.latest_first[:MOST_LISTED]:
            period, group = reported.pooled.periods[part], everyone[part]
            n_rows = int(view.judgement.metrics["selection_rate"].n[group])
            rows.append(
                [
                    words.version_name(period.model_version),
                    *map(reported.when, (period.first_window, period.last_window)),
                    n_rows or None,
                    Figure(words.percent(view.judgement.metrics["accuracy"].value[group])),
                    *map(view.statuses(part).count, (FAIL, INCONCLUSIVE, PASS)),
                ]
            )
        header = ["Model version", "First window", "Last window", "Rows", "Accuracy", "Fail", "Inconclusive", "Pass"]
        return Table(header, rows, "Model versions in the log")

    def _comparison(self) -> Choice:
        reported, view = self._reported, self._reported.view
        versions = [view.versions[part] for part in view.latest_first[1::-1]]
        ranked = (view.groups.names[g] for g in view.by_concern if len(view.groups.keys[g][0]) == 1)
        names = sorted(list(dict.fromkeys(ranked))[:_MOST_BARS])
        options = []
        for check, verdicts in sorted(view.judgement.checks.items(), key=lambda item: not view.count(FAIL, item[0])):
            series = []
            for version in versions:
                found = [reported.find(name, version) for name in names]
                at = np.array([-1 if group is None else view.position[check][group] for group in found])
                value, low, high = (
                    np.where(at < 0, np.nan, x[at]) for x in (verdicts.observed, verdicts.low, verdicts.high)
                )
                series.append(Series(f"model {words.version_name(version)}", value, names, "bar", low, high))
            limit = view.tolerance(check, view.latest_first[0])
            note = "Each version is measured on the people that it served, so a difference may come from them too."
            axis = Axis(CHECKS[check].figure, ".1%" if words.is_gap(check) else "")
            rules = [Marker(view.rule(check, limit), x=limit)]
            options.append(
                (words.title(check), [Chart("The latest two versions", series, axis, rules=rules, note=note)])
            )
        return Choice("Check", options)


def _serving_change(event: ModelEvent) -> str:
    return f"{retrained_model(event.version)} {event.kind}" if event.version else event.kind


def _retrained(card: Card) -> list[Block]:
    """Its standing and its chart, with the rest of its card folded below."""
    page = card_page(card)
    charts = [block for section in page.sections for block in section.blocks if isinstance(block, Chart)]
    folded = [
        Details(section.title, [_shortened(block) for block in section.blocks if not isinstance(block, Chart)])
        for section in page.sections
    ]
    status = "Recommended" if card["recommended"] else card["status"].capitalize()
    badge = Badge("pass" if card["status"] == "promoted" else "neutral", status)
    target = card["target"] + in_class(card["class_name"])
    title = f"{retrained_model(card['version']).capitalize()}, for {target} ({card['intervention']})"
    lines = [page.lead, *overall_changes(card), *revealing_inputs(card), *history_lines(card)[-1:]]
    return [Callout(badge, title, lines), *charts, *folded]


def _shortened(block: Block) -> Block:
    if not isinstance(block, Table) or len(block.rows) <= MOST_LISTED:
        return block
    note = f"{block.note} These are {MOST_LISTED} of {len(block.rows):,} groups. `fairmon models show` has them all."
    return replace(block, rows=block.rows[:MOST_LISTED], note=note.strip())
