"""The JSON Schema of fairmon.toml. Keys and types come from the classes that the loader fills."""

from typing import Any

from fairmon.config.project import monitor_adapter

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
# A monitor needs one key of each list, from its own table or from [defaults].
_NEEDED = (["predictions"], ["time"], ["groups", "group_probabilities"], ["score", "decision", "class_scores"])


def json_schema() -> Schema:
    monitor = _without_nulls(monitor_adapter().json_schema())
    tables = monitor.pop("$defs") | {"Monitor": monitor}
    del monitor["required"]
    for table in tables.values():
        table["additionalProperties"] = False
        for shape in table["properties"].values():
            shape.pop("title", None)
            if shape.get("items") == _TEXT:
                shape["type"] = ["array", "string"]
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
            "false_alarms_per_year": {"type": "number", "exclusiveMinimum": 0},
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
        kept = (options[0] if len(options) == 1 else {"anyOf": options}) | kept
    return kept
