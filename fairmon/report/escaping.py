"""Users' text in GitHub-flavoured Markdown."""

import re
from html import escape

from fairmon.text import printable

# An underscore inside a word starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# Hosts turn these into mentions, links and emoji after Markdown is read, so an escape does not stop them.
# A time of day is none of those.
_ACTIVE = re.compile(r"[@#](?=\w)|(?<!\d):(?=[\w/+-])|:(?=[^\W\d]|[/+-])|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE)


def escaped(text: str) -> str:
    """It reads the same once rendered, and adds no markup, link or mention."""
    return _ACTIVE.sub(r"\g<0>&NoBreak;", _MARKUP.sub(r"\\\g<0>", escape(printable(text), quote=False)))
