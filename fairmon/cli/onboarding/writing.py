"""Settled keys as a commented fairmon.toml, or as a `fairmon audit` command."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

from fairmon.cli.onboarding.interview import Setting
from fairmon.config.options import AUDIT_OPTIONS
from fairmon.text import printable

_ORDER = (
    *("predictions", "labels", "demographics", "id", "person", "time", "date_order", "model_version", "task"),
    *("score", "class_scores", "classes", "score_of", "raw_score", "threshold", "top", "decision", "selected"),
    *("missing_decision", "favorable", "class_order", "favorable_classes", "unfavorable_classes", "label"),
    *("positive", "label_time", "labels_for_decision", "missing_label", "label_delay", "groups", "bands", "window"),
    *("outcome_name", "decision_names"),
)
_MEANINGS = {
    "id": "a row that is delivered again counts once",
    "person": "who a row is about",
    "threshold": "the decision is 1 when the score is above this",
    "favorable": "the decision that people want",
    "class_order": "from the least wanted to the most",
    "label": "the true outcome",
    "label_delay": "when a window's labels are complete",
    "missing_label": "the label of a row with no event",
    "groups": "each is audited alone, and all crossed",
}
_AMOUNT_MEANINGS = {
    "score": "the predicted amount",
    "favorable": "1 if people want more, and 0 if less",
    "label": "the true amount",
    "missing_label": "the amount of a row with no label",
}
_COMMENT_COLUMN = 34


def configuration(name: str, settings: Mapping[str, Setting]) -> str:
    table = f"monitors.{tomlkit.key(name).as_string()}"
    lines = ["# Written by `fairmon init`. Paths are relative to this file.", "", f"[{table}]"]
    task = settings["task"].value if "task" in settings else "binary"
    meanings = _MEANINGS | (_AMOUNT_MEANINGS if task == "regression" else {})
    for key in dict.fromkeys([*(key for key in _ORDER if key in settings), *settings]):
        line, comment = f"{key} = {_toml(settings[key].value)}", settings[key].why or meanings.get(key)
        lines.append(f"{line:{_COMMENT_COLUMN}}  # {printable(comment)}" if comment else line)
    hints = {
        "purpose": ('"lending"', "run only the checks for lending, hiring, punitive, assistive or risk_score"),
        "timezone": ('"America/New_York"', "where windows start; UTC if not set"),
        "schedule": ('"0 6 * * *"', "for `fairmon serve`"),
        "alerts.urls": ('["${SLACK_URL}"]', "Apprise URLs"),
    }
    if task != "binary":
        del hints["purpose"]
    unset = [(f"# {key} = {value}", why) for key, (value, why) in hints.items() if key not in settings]
    return "\n".join([*lines, "", *(f"{line:{_COMMENT_COLUMN}}  # {why}" for line, why in unset), ""])


def audit_command(files: Sequence[str], settings: Mapping[str, Setting]) -> str:
    words = ["fairmon", "audit", *files]
    for key in (key for key in AUDIT_OPTIONS if key in settings):
        flag, value = AUDIT_OPTIONS[key].flag, settings[key].value
        if key == "decision_names":
            value = ",".join(value)
        elif isinstance(value, dict):
            value = [_assignment(name, inner) for name, inner in value.items()]
        for each in value if isinstance(value, list) else [value]:
            words += [flag] if each is True else [flag, *each] if isinstance(each, list) else [flag, str(each)]
    return shlex.join(words)


def _assignment(name: str, value: Any) -> str:
    if value == "auto":
        return name
    return f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{tomlkit.key(key).as_string()} = {_toml(v)}" for key, v in value.items()) + " }"
    return str(tomlkit.item(value).as_string())
