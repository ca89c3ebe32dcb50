"""The rule of `top`, in NumPy and in SQL, against exact fractions."""

from fractions import Fraction

import numpy as np
import pyarrow as pa

from fairmon.config.read_spec import ReadSpec
from fairmon.database import connect
from fairmon.ingest.decisions import lowest_selected_by_part
from fairmon.metrics.decisions import lowest_selected


def by_fractions(scores, weights, share):
    room, lowest = Fraction(str(share)) * sum(weights), np.inf
    for level in sorted(set(scores), reverse=True):
        higher, tied = (
            sum(w for s, w in zip(scores, weights, strict=True) if is_in(s)) for is_in in (level.__lt__, level.__eq__)
        )
        if tied and higher + Fraction(tied, 2) < room:
            lowest = level
    return lowest


def test_a_tie_is_selected_if_more_than_half_of_it_fits():
    scores = np.array([9, 8, 8, 8, 8, 5, 4, 3, 2, 1], float)
    assert [lowest_selected(scores, None, share) for share in (0.04, 0.1, 0.3, 0.31, 0.5)] == [np.inf, 9, 9, 8, 8]


def test_both_forms_equal_exact_fractions_in_any_order_and_at_any_scale_of_weights():
    random = np.random.default_rng(0)
    sizes = random.integers(1, 30, 60)
    part = np.repeat(np.arange(len(sizes)), sizes)
    scores, weights = random.integers(-4, 8, len(part)).astype(float), random.integers(0, 4, len(part))
    order = random.permutation(len(part))
    with connect() as connection:
        connection.register("scored", pa.table({"part": part, "score": scores, "weight": weights * 0.1}).take(order))
        for share, weight in [(0.1, None), (0.25, None), (0.1, "w"), (0.5, "w"), (0.9, "w")]:
            spec = ReadSpec(groups=("g",), score="s", top=share, weight=weight)
            in_sql = dict(connection.sql(lowest_selected_by_part("scored", spec)).fetchall())
            for k in range(len(sizes)):
                s, w = scores[part == k], weights[part == k] if weight else np.ones(sizes[k], int)
                in_numpy = lowest_selected(s[::-1], w[::-1] * 1e300 if weight else None, share)
                assert in_numpy == in_sql.get(k, np.inf) == by_fractions(s.tolist(), w.tolist(), share)
