"""NumPy's whole numbers as Arrow's, without pandas."""

import numpy as np
import pyarrow as pa

from fairmon.metrics.arrays import Ints


def as_arrow(index: Ints) -> pa.Array:
    """`pa.array` would load pandas."""
    return pa.Array.from_buffers(pa.int64(), len(index), [None, pa.py_buffer(np.ascontiguousarray(index, np.int64))])
