"""How often verdicts fail falsely, and how large a breach they catch. Run: python -m benchmarks.verdicts"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import get_args

import numpy as np

from tests.simulation.audits import Sampling, Shape, World, at_tolerance, audits_that_fail, draw, tolerances
from tests.simulation.audits import verdicts as judged

SIZES, RATES, GROUP_COUNTS = (20, 100, 1000, 10_000, 100_000), (0.005, 0.05, 0.5), (2, 10, 70)
ROWS_AT_ONCE = 2_000_000


def false_failures(setting: tuple[int, float, int, Sampling]) -> tuple[int, Counter[str]]:
    """Audits run, and those with a fail: with all checks together, and with each alone at the full 5%."""
    size, rate, n_groups, sampling = setting
    random, limits = np.random.default_rng([size, n_groups, int(rate * 1000), len(sampling)]), tolerances(rate)
    per_shape = int(np.clip(1e7 // (size * n_groups), 10, 20_000 // max(n_groups, 50)))
    at_once = int(np.clip(ROWS_AT_ONCE // (size * n_groups), 1, per_shape))
    audits, failures = 0, Counter[str]()
    for shape, _ in product(get_args(Shape), range(per_shape // at_once)):
        measured = draw(at_tolerance(size, n_groups, rate, sampling, shape), at_once, random)
        audits += at_once
        failures["all four"] += audits_that_fail(judged(measured, limits))
        for name, limit in limits.items():
            failures[name] += audits_that_fail(judged(measured, {name: limit}))
    return audits, failures


def report_false_failures(pool: ProcessPoolExecutor) -> None:
    settings = list(product(SIZES, RATES, GROUP_COUNTS, get_args(Sampling)))
    results = dict(zip(settings, pool.map(false_failures, settings), strict=True))
    print(f"{len(settings)} settings, {sum(n for n, _ in results.values()):,} audits\n")
    print("| Settings with | Audits | All four checks | Worst check alone |")
    print("|---|---|---|---|")
    for axis, label in enumerate(("{:,} rows a group", "outcome rate {:.1%}", "{} groups", "{}")):
        for value in dict.fromkeys(setting[axis] for setting in settings):
            chosen = [result for setting, result in results.items() if setting[axis] == value]
            audits = sum(n for n, _ in chosen)
            failures = sum((found for _, found in chosen), Counter[str]())
            alone = max(failures[name] for name in tolerances(0.5))
            print(
                f"| {label.format(value)} | {audits:,} | {failures['all four'] / audits:.2%} | {alone / audits:.2%} |"
            )
    print()
    for name in ("all four", *tolerances(0.5)):
        for fewest in (1, 800):
            share, n, setting = max((f[name] / n, n, key) for key, (n, f) in results.items() if n >= fewest)
            print(f"{name}: worst setting with at least {fewest} audits is {setting}, {share:.1%} of {n}")


def smallest_caught(setting: tuple[str, float, int, Sampling]) -> float | None:
    """By bisection: the true figure at which one of ten groups fails this check in four audits of five."""
    check, rate, size, sampling = setting
    limits, selection = tolerances(rate) | {"independence": 0.1, "separation": 0.1}, 0.5
    at_once = min(200, ROWS_AT_ONCE // (2 * size))

    def power(figure: float) -> float:
        random = np.random.default_rng(0)
        ecce, own = (figure, selection) if check == "calibration" else (0, selection - figure)
        # The other eight groups only share out the 5%, so they can be small.
        world = World((size, size, *[20] * 8), rate, (ecce, *[0] * 9), (own, *[selection] * 9), sampling)
        caught = []
        for _ in range(200 // at_once):
            measured = draw(world, at_once, random)
            found = judged(measured, limits).checks[check]
            caught += list(found.status[measured.groups.codes[found.group, 0] == 0] == "fail")
        return float(np.mean(caught))

    low = limits["calibration"] if check == "calibration" else 0.1
    high = 0.98 * (1 - rate) if check == "calibration" else selection
    if power(high) < 0.8:
        return None
    for _ in range(8):
        middle = np.sqrt(low * high)
        low, high = (low, middle) if power(middle) >= 0.8 else (middle, high)
    return 1 - high / selection if check == "four_fifths" else high


def report_power(pool: ProcessPoolExecutor) -> None:
    rows = [(check, rate, "independent") for check in ("calibration", "separation") for rate in RATES[::-1]]
    rows += [("independence", 0.5, "independent"), ("four_fifths", 0.5, "independent")]
    rows += [("calibration", 0.5, "ten identical rows")]
    print("\n| Check | Outcome rate | Rows | " + " | ".join(f"{size:,}" for size in SIZES) + " |")
    print("|---" * (3 + len(SIZES)) + "|")
    for check, rate, sampling in rows:
        figures = pool.map(smallest_caught, [(check, rate, size, sampling) for size in SIZES])
        cells = " | ".join("none" if figure is None else f"{figure:.2g}" for figure in figures)
        print(f"| {check} | {rate:.1%} | {sampling} | {cells} |")


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for part in sys.argv[1:] or ["false", "power"]:
            {"false": report_false_failures, "power": report_power}[part](pool)
