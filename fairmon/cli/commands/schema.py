"""`fairmon schema`."""

import json
from argparse import Namespace

from fairmon.config.schema import json_schema


def execute(arguments: Namespace) -> int:
    print(json.dumps(json_schema(), indent=2))
    return 0
