"""The key of the rows that are audited together."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_ARROW_TYPES = {datetime: pa.timestamp("us"), str: pa.string()}


class Part(NamedTuple):
    """One window of one model version. Every table of results has these columns."""

    window_start: datetime
    model_version: str


PART_COLUMNS = ", ".join(Part._fields)


def numbered(parts: Sequence[Part], labels_complete: Sequence[bool | None]) -> pa.Table:
    """The parts as a table, with their positions in the column `part`."""
    columns = {
        name: pa.array([getattr(part, name) for part in parts], _ARROW_TYPES[kind])
        for name, kind in Part.__annotations__.items()
    }
    return pa.table(columns | {"part": np.arange(len(parts)), "labels_complete": pa.array(labels_complete, pa.bool_())})
