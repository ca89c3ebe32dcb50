"""How often help for the worst group takes another past the tolerance, against a simulated truth.

Run: python -m benchmarks.ceilings [METHOD...] [--seeds N...]
"""

import argparse
import math
from itertools import product

import numpy as np

from tests.simulation.minority import Population

SHAPES = [
    (n, Population(proxy, shift, slope, intercept, share))
    for n, proxy, (shift, slope), intercept, share in product(
        (5000, 30_000), (0.5, 1.2), ((0.9, 1), (0, -0.3)), (0, -2.5), (0.04, 0.1)
    )
]
# For each method: its base model, and the method and settings that give the plain model which it starts from.
METHODS = {
    "group_robust_xgboost": ("xgboost", "group_robust_xgboost", {"robust_rounds": 0}),
    "group_robust_calibrator": ("xgboost", "group_robust_xgboost", {"robust_rounds": 0}),
    "brier_heuristic": ("xgboost", "group_robust_xgboost", {"robust_rounds": 0}),
    "group_dro_mlp": ("mlp", "group_dro_mlp", {"strength": 0, "tolerance": math.inf}),
}


def errors(method, model, seeds, **params):
    """Shape x population, with the minority last."""
    return np.array(
        [
            shape.true_errors(method, n, seed + 2 * k, model, **params)
            for seed in seeds
            for k, (n, shape) in enumerate(SHAPES)
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[2000], help="the first seed of each set of shapes")
    arguments = parser.parse_args()
    for method in arguments.methods:
        model, plain_method, settings = METHODS[method]
        before = errors(plain_method, model, arguments.seeds, **settings)
        after = errors(method, model, arguments.seeds)
        crossed = (before < 1) & (after > 1)
        print(
            f"{method}: {crossed.sum()} of {(before < 1).sum()} populations cross, in {crossed.any(axis=1).sum()} of "
            f"{len(before)} shapes. The minority's error falls by {1 - after[:, -1].sum() / before[:, -1].sum():.1%}.",
            *(
                f"  from {old:.2f} to {new:.2f} times the tolerance"
                for old, new in zip(before[crossed], after[crossed], strict=True)
            ),
            sep="\n",
            flush=True,
        )
