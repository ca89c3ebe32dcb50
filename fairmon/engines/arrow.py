"""NumPy's numbers as Arrow's, without pandas."""

import numpy as np
import pyarrow as pa

from fairmon.metrics.arrays import Floats, Ints


def as_arrow(values: Floats | Ints) -> pa.Array:
    """`pa.array` would load pandas."""
    wide = np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.int64)
    return pa.Array.from_buffers(pa.from_numpy_dtype(wide.dtype), len(wide), [None, pa.py_buffer(wide)])
