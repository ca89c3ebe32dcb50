"""The JSON Schema of fairmon.toml. Keys and types come from the classes that the loader fills."""

from typing import Any

from fairmon.config.checks import MEANINGS, PURPOSES
from fairmon.config.methods import METHODS
from fairmon.config.project import monitor_adapter

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_UNITS = "h|d|w|min|minutes?|hours?|days?|weeks?"
# A schema's patterns have no flag for letter case.
_DURATION = rf"^\s*\d{{1,5}} ?({''.join(f'[{c}{c.upper()}]' if c.isalpha() else c for c in _UNITS)})\s*$"
_SHARE: Schema = {"exclusiveMinimum": 0, "maximum": 1}
_PER_YEAR: Schema = {"exclusiveMinimum": 0, "maximum": 365}
# What the classes check of one value, beyond its type.
_LIMITS: dict[str, dict[str, Schema]] = {
    "Monitor": {
        "groups": {"minItems": 1},
        "purpose": {"enum": list(PURPOSES)},
        "max_rejected_share": {"minimum": 0, "maximum": 1},
        "min_cell": {"minimum": 1},
        "false_alarms_per_year": _PER_YEAR,
        **{key: {"pattern": _DURATION} for key in ("label_delay", "retention")},
    },
    "Feed": {"look_back": {"pattern": _DURATION}},
    "Watch": {
        "prediction_shift": {"exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "shift_false_alarms_per_year": _PER_YEAR,
        **{key: {"pattern": _DURATION} for key in ("baseline", "logs_stopped", "labels_stopped")},
    },
    "Retrain": {
        "intervention": {"enum": ["auto", "custom", *METHODS]},
        "cooldown": {"pattern": _DURATION},
        "min_rows": {"minimum": 100},
        "max_accuracy_loss": _SHARE,
        "max_auc_loss": _SHARE,
    },
}
# A monitor needs one key of each list, from its own table or from [defaults].
_NEEDED = (["predictions"], ["time"], ["groups"], ["score", "decision"])


def json_schema() -> Schema:
    monitor = _without_nulls(monitor_adapter().json_schema())
    tables = monitor.pop("$defs") | {"Monitor": monitor}
    del monitor["required"]
    for name, table in tables.items():
        table["additionalProperties"] = False
        for key, shape in table["properties"].items():
            shape.pop("title", None)
            if shape.get("items") == _TEXT:
                shape["type"] = ["array", "string"]
            shape |= _LIMITS.get(name, {}).get(key, {})
    keys, checks = monitor["properties"], {"enum": list(MEANINGS)}
    keys["checks"] |= {"type": ["object", "array"], "propertyNames": checks, "items": checks}
    keys["checks"] |= {"minProperties": 1, "minItems": 1}
    keys["reference"] |= {"type": ["object", "string"], "pattern": "="}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "fairmon.toml",
        "type": "object",
        "properties": {
            "store": _TEXT | {"minLength": 1, "default": "store"},
            "publish_to": {
                "type": ["string", "object"],
                "properties": {"path": _TEXT, "options": {"type": "object"}},
                "required": ["path"],
                "additionalProperties": False,
            },
            "defaults": {"$ref": "#/$defs/Monitor"},
            "monitors": {"type": "object", "minProperties": 1, "additionalProperties": {"$ref": "#/$defs/Monitor"}},
        },
        "required": ["monitors"],
        "additionalProperties": False,
        "allOf": list(map(_needs_one_of, _NEEDED)),
        "$defs": tables,
    }


def _needs_one_of(keys: list[str]) -> Schema:
    has_one = {"anyOf": [{"required": [key]} for key in keys]} if len(keys) > 1 else {"required": keys}
    return {
        "if": {"required": ["defaults"], "properties": {"defaults": has_one}},
        "else": {"properties": {"monitors": {"additionalProperties": has_one}}},
    }


def _without_nulls(shape: Any) -> Any:
    """TOML has no null: a key is left out instead."""
    if not isinstance(shape, dict):
        return shape
    kept = {key: _without_nulls(inner) for key, inner in shape.items() if inner is not None}
    if isinstance(kept.get("default"), dict):
        del kept["default"]
    if "anyOf" in kept:
        options = [option for option in kept.pop("anyOf") if option != {"type": "null"}]
        kept |= options[0] if len(options) == 1 else {"anyOf": options}
    return kept
