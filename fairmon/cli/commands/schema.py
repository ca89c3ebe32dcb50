"""`fairmon schema`."""

import json

from fairmon.cli.grammar import (
    command,
)
from fairmon.config.schema import json_schema


@command
def schema() -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0
