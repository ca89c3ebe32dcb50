"""A model's card, for a terminal or as Markdown. Its figures were put through the privacy rule when it was judged."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fairmon.config.methods import METHODS
from fairmon.metrics.groups import group_name
from fairmon.report.page.markdown import escaped
from fairmon.report.terminal import paragraph, table
from fairmon.text import plural, printable

Row = dict[str, Any]
_BASE_MODELS = {
    "xgboost": "XGBoost",
    "mlp": "a neural network",
    "scores": "the scores of the model that serves now",
    "custom": "the model from your training function",
}
_GROUP_DATA = {
    "none": "It uses no groups, to fit or to predict.",
    "validation": "It used groups on validation rows only, and needs none to predict.",
    "training": "It used groups in training, and needs none to predict.",
    "inference": "It needs each person's group to predict.",
}
_PLAIN_COLUMNS = (
    *("monitor", "version", "status", "gate", "reason", "intervention", "base_model", "group_data", "features"),
    *("incident_id", "attributes", "group_values", "created_at", "n_trained", "trained_from", "trained_until"),
    *("n_judged", "judged_from", "judged_until", "n_looks", "selective_labels"),
)


@dataclass(frozen=True)
class _Section:
    heading: str
    text: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def card_data(model: Row, events: list[Row]) -> Row:
    history = [
        {key: event[key] for key in ("occurred_at", "kind", "actor", "reason")}
        for event in events
        if event["version"] == model["version"]
    ]
    figures: Row = json.loads(model["card"])
    return {key: model[key] for key in _PLAIN_COLUMNS} | figures | {"history": history}


def plain_text(model: Row, events: list[Row]) -> str:
    blocks = []
    for section in _sections(card_data(model, events)):
        lines = [printable(section.heading), *(paragraph(text, indent=2, hanging=2) for text in section.text)]
        if section.rows:
            figures = table(section.header, section.rows, right=range(1, len(section.header)))
            lines += ["", *(f"  {line}" for line in figures.split("\n"))]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def markdown(model: Row, events: list[Row]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    blocks = []
    for k, section in enumerate(_sections(card_data(model, events))):
        blocks.append(f"{'##' if k else '#'} {escaped(section.heading)}")
        blocks.append("\n".join(f"- {escaped(text)}" for text in section.text))
        if section.rows:
            rule = "|---|" + "---:|" * (len(section.header) - 1)
            blocks.append("\n".join([line(section.header), rule, *map(line, section.rows)]))
    return "\n\n".join(blocks) + "\n"


def _sections(card: Row) -> list[_Section]:
    title = f"Model v{card['version']} of {card['monitor']}: {card['status']}"
    history = [
        f"{_minute(event['occurred_at'])}: {event['kind']}"
        + ("." if event["actor"] == "fairmon" and event["kind"] != "promoted" else f" by {event['actor']}.")
        + (f" Reason: {event['reason']}" if event["reason"] else "")
        for event in card["history"]
    ]
    return [
        _Section(title, [f"Gate {card['gate']}. {card['reason']}"]),
        _model(card),
        _data(card),
        _figures(card),
        _decisions(card),
        _Section("History", history),
    ]


def _model(card: Row) -> _Section:
    name, base = card["intervention"], _BASE_MODELS[card["base_model"]]
    text = [
        f"Intervention: {name} ({METHODS[name].description}), on {base}."
        if name in METHODS
        else f"Intervention: none beyond {base}.",
        _GROUP_DATA[card["group_data"]],
        f"Inputs: {', '.join(card['features'])}.",
    ]
    if len(card["tried"]) > 1:
        text.append(f"It was picked from {', '.join(card['tried'])}, on the latest training rows.")
    return _Section("Model", text)


def _data(card: Row) -> _Section:
    cause = f"for incident {card['incident_id']}" if card["incident_id"] else "by hand"
    text = [
        f"Made on {_minute(card['created_at'])} {cause}, to improve calibration for "
        f"{group_name(card['attributes'], card['group_values'])}.",
        f"Trained on {plural(card['n_trained'], 'row')}, from {_minute(card['trained_from'])} to "
        f"{_minute(card['trained_until'])}.",
        f"Judged on {plural(card['n_judged'], 'later row')} with labels, from {_minute(card['judged_from'])} to "
        f"{_minute(card['judged_until'])}, in {plural(card['n_looks'], 'look')}.",
    ]
    if card["selective_labels"]:
        text.append("Labels are selective: nothing shows how well it scores people whose decision brings no label.")
    return _Section("Data", text)


def _figures(card: Row) -> _Section:
    text = ["Before is the logged scores, and after is this model, on the same rows."]
    for key, name in (("accuracy", "Accuracy"), ("auc", "AUC")):
        if found := card[key]:
            text.append(
                f"{name} goes from {found['before']:.4f} to {found['after']:.4f}: a change of "
                f"{found['after'] - found['before']:+.4f} ± {found['margin']:.4f}. "
                f"The loss allowed is {found['limit']:g}."
            )
    text.append("Noise is the ECCE that perfectly calibrated scores would show on as many rows.")
    keys = ("n_labelled", "ecce_before", "ecce_after", "noise")
    rows = [[row["group"], *_cells(row, keys, (",", ".4f", ".4f", ".4f"))] for row in card["groups"]]
    return _Section("Before and after", text, ("group", "labelled rows", "ECCE before", "ECCE after", "noise"), rows)


def _decisions(card: Row) -> _Section:
    rule = f"score {'>' if card['rising'] else '<='} {card['threshold']:.4g}"
    text = [
        f"Decision 1 is {rule}, and decision {card['favorable']} is favourable. This counts all rows after the "
        "training rows, with a label or without."
    ]
    if card["threshold_is_implied"]:
        text.append("The log has its own decisions. Both sides use the threshold that gives their overall rate.")
    keys = ("n_rows", "favourable_before", "favourable_after", "gain", "lose")
    rows = [[row["group"], *_cells(row, keys, (",", ".1%", ".1%", ".1%", ".1%"))] for row in card["groups"]]
    if any(None in row.values() for row in card["groups"]):
        text.append(
            f"A dash stands for a figure that is undefined, or could reveal fewer than {card['min_cell']} people."
        )
    header = ("group", "rows", "favourable before", "favourable after", "gain it", "lose it")
    return _Section("Who gains and loses the favourable decision", text, header, rows)


def _cells(row: Row, keys: Sequence[str], formats: Sequence[str]) -> list[str]:
    return ["-" if row[key] is None else format(row[key], form) for key, form in zip(keys, formats, strict=True)]


def _minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
