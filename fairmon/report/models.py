"""Models before and after: the versions in the log, and those that fairmon retrained."""

from typing import Any

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.report import words
from fairmon.report.cards import card_data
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
from fairmon.report.record import Record
from fairmon.report.view import MOST_LISTED
from fairmon.text import plural

Row = dict[str, Any]
_MOST_MARKED, _MOST_IN_FULL, _MOST_BARS = 6, 3, 16
_SERVING = ("promoted", "rolled back")


class Models:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._events = record.rows(f"FROM model_events WHERE {record.own} ORDER BY occurred_at")
        acted_on = {event["version"] for event in self._events if record.start <= event["occurred_at"] < record.end}
        self._cards = [
            card_data(model, self._events)
            for model in record.rows(f"FROM models WHERE {record.own} ORDER BY version DESC")
            if model["version"] in acted_on or record.start <= model["judged_until"] < record.end
        ]

    def changes(self) -> list[Marker]:
        """When the serving model changed: by the log's own versions, or else by the registry."""
        record = self._record
        starts = sorted((p.first_window, f"model {p.model_version or '(unnamed)'}") for p in record.pooled.periods)[1:]
        served = [
            (event["occurred_at"], f"v{event['version']} {event['kind']}")
            for event in self._events
            if event["kind"] in _SERVING and record.start <= event["occurred_at"] < record.end
        ]
        trained = [
            (card["judged_until"], f"v{card['version']} retrained") for card in self._cards if card["gate"] == "passed"
        ]
        changes = [
            (time, label) for time, label in sorted(starts or served or trained) if record.start < time < record.end
        ]
        return [Marker(label, x=time) for time, label in changes[-_MOST_MARKED:]]

    def section(self) -> Section:
        blocks: list[Block] = []
        if len(self._record.pooled.periods) > 1:
            blocks += [self._versions(), self._comparison()]
        for card in self._cards[:_MOST_IN_FULL]:
            blocks += _retrained(card)
        if earlier := self._cards[_MOST_IN_FULL:]:
            rows: list[list[Cell]] = [[f"v{c['version']}", c["status"], c["gate"], c["reason"]] for c in earlier]
            blocks.append(
                Details(plural(len(earlier), "earlier model"), [Table(["Model", "Status", "Gate", "Reason"], rows)])
            )
        return Section("Models", blocks)

    def _versions(self) -> Table:
        record, view = self._record, self._record.view
        everyone, rows = np.flatnonzero(view.groups.is_everyone), list[list[Cell]]()
        for part in view.latest_first[:MOST_LISTED]:
            period, group = record.pooled.periods[part], everyone[part]
            statuses = np.concatenate(
                [v.status[view.groups.part[v.group] == part] for v in view.judgement.checks.values()]
            )
            n_rows = int(view.judgement.metrics["selection_rate"].n[group])
            rows.append(
                [
                    period.model_version or "(unnamed)",
                    *map(record.when, (period.first_window, period.last_window)),
                    n_rows or Figure(words.WITHHELD),
                    Figure(words.percent(view.judgement.metrics["accuracy"].value[group])),
                    *(int((statuses == status).sum()) for status in (FAIL, INCONCLUSIVE, PASS)),
                ]
            )
        header = ["Version", "First window", "Last window", "Rows", "Accuracy", "Fail", "Inconclusive", "Pass"]
        return Table(header, rows, "Versions in the log")

    def _comparison(self) -> Choice:
        record, view = self._record, self._record.view
        versions = [view.versions[part] for part in view.latest_first[1::-1]]
        ranked = (view.groups.names[g] for g in view.by_concern if len(view.groups.keys[g][0]) == 1)
        names = sorted(list(dict.fromkeys(ranked))[:_MOST_BARS])
        options = []
        for check, verdicts in sorted(view.judgement.checks.items(), key=lambda item: not view.count(FAIL, item[0])):
            series = []
            for version in versions:
                found = [record.find(name, version) for name in names]
                at = np.array([-1 if group is None else view.position[check][group] for group in found])
                value, low, high = (
                    np.where(at < 0, np.nan, x[at]) for x in (verdicts.observed, verdicts.low, verdicts.high)
                )
                series.append(Series(f"model {version or '(unnamed)'}", value, names, "bar", low, high))
            limit = view.tolerance(check, view.latest_first[0])
            note = "Each version is measured on the people that it served, so a difference may come from them too."
            axis = Axis(words.quantity(check), ".1%" if words.is_gap(check) else "")
            rules = [Marker(view.rule(check, limit), x=limit)]
            options.append(
                (words.title(check), [Chart("The latest two versions", series, axis, rules=rules, note=note)])
            )
        return Choice("Check", options)


def _retrained(card: Row) -> list[Block]:
    """A card's figures went through the privacy rule when its model was judged."""
    lines = [
        f"Gate {card['gate']}. {card['reason']}",
        f"Trained on {plural(card['n_trained'], 'row')} up to {card['trained_until']:%Y-%m-%d}, and judged on later "
        f"ones up to {card['judged_until']:%Y-%m-%d}. "
        + " ".join(
            f"{name} goes from {card[key]['before']:.3f} to {card[key]['after']:.3f}."
            for key, name in (("accuracy", "Accuracy"), ("auc", "AUC"))
            if card[key]
        ),
        *(
            f"{event['kind'].capitalize()} by {event['actor']} on {event['occurred_at']:%Y-%m-%d}"
            + (f": {event['reason']}" if event["reason"] else ".")
            for event in card["history"]
            if event["kind"] in _SERVING
        ),
    ]
    title = f"Retrained model v{card['version']}, for {card['target']} ({card['intervention']})"
    drawn = [row for row in card["groups"] if row["ecce_before"] is not None][:_MOST_BARS]
    series = [
        Series(label, [row[key] for row in drawn], [row["group"] for row in drawn], "bar")
        for key, label in (("ecce_before", "Logged scores"), ("ecce_after", f"Model v{card['version']}"))
    ]
    columns = {"ecce_before": "ECCE before", "ecce_after": "ECCE after", "noise": "Noise level"}
    rates = {
        "favourable_before": "Favourable before",
        "favourable_after": "Favourable after",
        "gain": "Gain it",
        "lose": "Lose it",
    }
    rows: list[list[Cell]] = [
        [
            row["group"],
            row["n_rows"],
            *(Figure(words.DASH if row[key] is None else f"{row[key]:.4f}") for key in columns),
            *(Figure(words.percent(row[key])) for key in rates),
        ]
        for row in card["groups"][:MOST_LISTED]
    ]
    table = Table(["Group", "Rows", *columns.values(), *rates.values()], rows, note="A dash is undefined, or withheld.")
    chart = Chart("Calibration error before and after, on rows that neither model saw", series, Axis("ECCE"))
    badge = Badge("pass" if card["status"] == "promoted" else "neutral", card["status"].capitalize())
    return [Callout(badge, title, lines), *[chart] * bool(drawn), Details("Who gains and loses", [table])]
