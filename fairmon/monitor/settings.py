"""Which settings have changed since a monitor stored something."""

import json
from collections.abc import Mapping

from fairmon.config import Monitor
from fairmon.config.declaration import options_of


def changed_keys(remembered: str | None, settings: Mapping[str, object]) -> list[str]:
    """`remembered` is earlier settings as JSON. An option that did not exist then had its default."""
    if remembered is None:
        return []
    defaults = {key: declared.default for key, declared in options_of(Monitor).items() if key in settings}
    before = json.loads(json.dumps(defaults, default=str)) | json.loads(remembered)
    now = json.loads(json.dumps(settings))
    return [key for key in before | now if before.get(key) != now.get(key)]
