"""`${VARIABLES}` in the configuration. They are filled in at the moment of use, and kept out of every message."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from fairmon.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/:@\s]*:([^\s/]+)@")
# Hiding every "1" or "on" would garble a message, and such a value is no secret.
_SHORTEST_SECRET = 4


def expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(f"The environment variable {match[1]} is not set.")
        return os.environ[match[1]]

    return _VARIABLE.sub(value, text)


def expand_all(settings: Mapping[str, Any]) -> dict[str, Any]:
    def expanded(value: Any) -> Any:
        return expand_all(value) if isinstance(value, Mapping) else expand(value) if isinstance(value, str) else value

    return {key: expanded(value) for key, value in settings.items()}


def redact(message: object, *templates: str) -> str:
    """`message` without the values of the variables in `templates`, and without the password of any URL."""
    hidden: dict[str, str] = {}
    for template in templates:
        hidden |= dict.fromkeys(_PASSWORD_IN_URL.findall(template), "***")
        for name in _VARIABLE.findall(template):
            value = os.environ.get(name, "")
            hidden |= dict.fromkeys(_PASSWORD_IN_URL.findall(value), "***") | {value: f"${{{name}}}"}
    text = str(message)
    for secret in sorted(hidden, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and not _VARIABLE.fullmatch(secret):
            for spelling in (secret, quote(secret, safe=""), unquote(secret)):
                text = text.replace(spelling, hidden[secret])
    return _PASSWORD_IN_URL.sub(
        lambda m: m[0] if _VARIABLE.fullmatch(m[1]) else m[0].replace(f":{m[1]}@", ":***@"), text
    )
