"""`${VARIABLES}` in the configuration. They are filled in at the moment of use, and kept out of every message."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from fairmon.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/:@\s]*:([^\s/]+)@")
# In other stores than HTTP, a question mark with no parameter after it is a wildcard.
_QUERY_IN_URL = re.compile(r"""(https?://[^\s?'"]*|://[^\s?'"]*(?=\?[\w.-]+=))\?([^\s'"<>\\]*[^\s'"<>\\.,:;)])""")
_WHOLE_URL = re.compile(r"(https?://[^?]*|[\w+.-]+://[^?]*(?=\?[\w.-]+=))\?(.+)")
_HIDDEN_QUERY = re.compile(r"hidden-[0-9a-f]{8}|\$\{\w+\}")
# Parameters that change when a URL is signed again, in S3, Google Cloud, CloudFront, Azure and most APIs.
_SIGNING = re.compile(
    r"x-(amz|goog|oss)-.*|.*(sig|signature|token|secret|password|auth|api_?key|access_?(key_?)?id)|expires|policy"
    r"|key-pair-id|s[etvprsi]|spr|srt|sip|sdd|sk\w+",
    re.IGNORECASE,
)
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
    """`message` without the values of the variables in `templates`, and without any URL's password or query."""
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
    # In running text, a space or a quote would seem to end a URL.
    for url in filter(None, map(_WHOLE_URL.fullmatch, templates)):
        text = text.replace(f"?{url[2]}", _hidden_query(url[2]))
    text = _PASSWORD_IN_URL.sub(_without_password, text)
    return _QUERY_IN_URL.sub(lambda url: url[1] + _hidden_query(url[2]), text)


def _without_password(match: re.Match[str]) -> str:
    return match[0] if _VARIABLE.fullmatch(match[1]) else match[0].replace(f":{match[1]}@", ":***@")


def _hidden_query(query: str) -> str:
    """What stands for a query. A URL keeps one name when it is signed again, while ?day=1 and ?day=2 stay two."""
    if _HIDDEN_QUERY.fullmatch(query):
        return f"?{query}"
    naming = [pair for pair in query.split("&") if not _SIGNING.fullmatch(pair.partition("=")[0])]
    return f"?hidden-{hashlib.sha256('&'.join(naming).encode()).hexdigest()[:8]}" if naming else ""
