"""How often verdicts on amounts err, and how many rows they need. Run: python -m benchmarks.regression [PART ...]"""

import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple, get_args

import numpy as np

from fairmon.auditing.verdicts.judge import judge
from fairmon.auditing.verdicts.judgement import Judgement
from tests.simulation.amounts import SHAPES, Sampling, World, deviation, draw, draw_with_control, gap_size, verdicts
from tests.simulation.audits import audits_that_fail

CHECKS = ("calibration", "mean_gap", "error_ratio")
TOLERANCES = {"default tolerances": (0.05, 0.3, 1.25), "wide tolerances": (0.4, 1.0, 3.0)}
LAYOUTS = ("2 groups", "10 groups", "5 groups beside a large one")
ROWS_AT_ONCE = 500_000


def judged(world: World, checks: dict[str, float | str], audits: int, seed: int) -> Iterator[Judgement]:
    random = np.random.default_rng([seed, zlib.crc32(repr(world).encode())])
    at_once = max(ROWS_AT_ONCE // sum(world.sizes), 1)
    for done in range(0, audits, at_once):
        yield verdicts(draw(world, min(at_once, audits - done), random), checks, world.favorable)


class Setting(NamedTuple):
    shape: str
    size: int
    layout: str
    tolerances: str
    sampling: Sampling = "independent rows"

    def worlds(self) -> Iterator[tuple[str, World, dict[str, float | str]]]:
        """Each check alone, in each direction, and then all three together."""
        ecce, gap, ratio = TOLERANCES[self.tolerances]
        n_groups = int(self.layout.split()[0])
        sizes, behind = (self.size,) * n_groups, (False, True) * (n_groups // 2)
        if self.layout == LAYOUTS[2]:
            sizes, behind = (10 * self.size, *sizes), (False, *[True] * n_groups)
        fair = World(self.shape, sizes, behind, sampling=self.sampling)
        limits: dict[str, float | str] = dict(zip(CHECKS, (ecce * deviation(self.shape), gap, ratio), strict=True))
        for sign in (1, -1):
            everyone = replace(fair, behind=(True,) * len(sizes), ecce=sign * ecce)
            yield "calibration", everyone, {"calibration": limits["calibration"]}
            if self.tolerances == "default tolerances":
                yield "calibration, tolerance from the rows", everyone, {"calibration": "auto"}
        for favorable, is_scaled in product((0, 1), (False, True)):
            if np.isfinite(gap_size(world := replace(fair, gap=gap, favorable=favorable, is_scaled=is_scaled))):
                yield "mean_gap", world, {"mean_gap": gap}
        yield "error_ratio", replace(fair, error_ratio=ratio), {"error_ratio": ratio}
        yield "all three", replace(fair, ecce=-ecce, gap=gap, error_ratio=ratio), limits


class Trial(NamedTuple):
    setting: Setting
    name: str
    place: int  # among the setting's worlds


def errors(trial: Trial, rows: float, seed: int) -> Counter[str]:
    """In about so many rows: audits with a fail, and passes of groups that are at the tolerance."""
    _, world, checks = list(trial.setting.worlds())[trial.place]
    found, audits = Counter[str](), int(np.clip(rows / sum(world.sizes), 2, rows / 100 / len(world.sizes)))
    for judgement in judged(world, checks, audits, seed):
        found["audits"] += int(judgement.groups.is_everyone.sum())
        found["fail"] += audits_that_fail(judgement)
        for each in judgement.checks.values():
            status = each.status[judgement.groups.is_cell[each.group]].reshape(-1, len(world.sizes))[:, world.behind]
            found["verdicts"] += status.size
            found["pass"] += int((status == "pass").sum())
    return found


def trials(found: Counter[str], error: str) -> int:
    return found["audits" if error == "fail" else "verdicts"]


def report_errors(rows: float = 2e5) -> None:
    grid = [*product(SHAPES, (30, 300, 3000), LAYOUTS, TOLERANCES), *product(SHAPES, [30_000], LAYOUTS[:1], TOLERANCES)]
    grid += product(SHAPES, [300], LAYOUTS[:1], TOLERANCES, get_args(Sampling)[1:])
    settings = [Setting(*each) for each in grid]
    tried = [Trial(each, name, k) for each in settings for k, (name, _, _) in enumerate(each.worlds())]
    results = {trial: errors(trial, rows * (4 if trial.setting.size > 3000 else 1), seed=0) for trial in tried}
    print(f"{len(settings)} settings, {sum(found['audits'] for found in results.values()):,} audits\n")
    print("| Settings with | Audits | Any fail, worst check | Pass, worst check |\n|---|--:|--:|--:|")
    names = list(dict.fromkeys(trial.name for trial in tried))
    for axis, label in enumerate(("{}", "{:,} rows a group", "{}", "{}", "{}")):
        for value in dict.fromkeys(setting[axis] for setting in settings):
            by_name = {name: Counter[str]() for name in names}
            for trial in (trial for trial in tried if trial.setting[axis] == value):
                by_name[trial.name] += results[trial]
            worst = (max(f[error] / trials(f, error) for f in by_name.values() if f) for error in ("fail", "pass"))
            audits = sum(found["audits"] for found in by_name.values())
            print(f"| {label.format(value)} | {audits:,} | {' | '.join(f'{each:.1%}' for each in worst)} |", flush=True)

    # The highest of many noisy shares is too high, so the settings that look worst are drawn afresh.
    print("\n| Error | Worst setting, drawn afresh | Share | Of |\n|---|---|--:|--:|")
    for error, name in product(("fail", "pass"), names):
        own = [trial for trial in tried if trial.name == name]
        suspects = sorted(own, key=lambda t: results[t][error] / (trials(results[t], error) + 100))[-3:]
        again = {trial: errors(trial, 20 * rows, seed=1) for trial in suspects}
        trial = max(again, key=lambda t: again[t][error] / (trials(again[t], error) + 100))
        n = trials(again[trial], error)
        print(
            f"| {error}, {name} | {', '.join(map(str, trial.setting))} | {again[trial][error] / n:.1%} | {n:,} |",
            flush=True,
        )


def report_smallest(sizes: tuple[int, ...] = (30, 100, 300)) -> None:
    """Audits so small that no row at all may come from the tail. Each cell is the worst check's share of failures."""
    print(f"| Amounts | {' | '.join(f'Two groups of {size}' for size in sizes)} |\n|---|{'--:|' * len(sizes)}")
    for shape in ("log-normal, sigma 1.5", "log-normal, sigma 2", "90% zeros", "98% zeros", "1% outliers"):
        cells = []
        for setting in (Setting(shape, size, LAYOUTS[0], "default tolerances") for size in sizes):
            found = (errors(Trial(setting, name, k), 2e5, seed=2) for k, (name, _, _) in enumerate(setting.worlds()))
            cells.append(f"{max(each['fail'] / each['audits'] for each in found):.1%}")
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


def rows_needed(world: World, check: str, status: str, most: int = 200_000) -> str:
    """For the last of ten groups to get this verdict four times in five, to within about 20%."""

    def is_enough(size: int) -> bool:
        sized, found = replace(world, sizes=(size,) * 10), []
        for judgement in judged(sized, dict.fromkeys(CHECKS, "auto"), int(np.clip(3e4 // size, 10, 100)), seed=0):
            each = judgement.checks[check]
            statuses = each.status[judgement.groups.is_cell[each.group]].reshape(-1, 10)
            found += (statuses[:, world.behind if any(world.behind) else slice(None)] == status).ravel().tolist()
        return bool(np.mean(found) >= 0.8)

    high = 30
    while not is_enough(high):
        if (high := high * 4) > most:
            return f"over {high // 4:,}"
    low = high / 4
    while high > 30 and high > 1.25 * low:
        middle = int(np.sqrt(low * high))
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return f"{float(f'{high:.2g}'):,.0f}"


def report_rows() -> None:
    print("| Outcomes | " + " | ".join(f"`{name}` {verb}" for name in CHECKS for verb in ("passes", "fails")) + " |")
    print("|---|" + "--:|" * 6)
    for shape in ("normal", "log-normal, sigma 1", "90% zeros", "variance grows with the score"):
        fair = World(shape, (), (False,) * 10)
        one = replace(fair, behind=(*[False] * 9, True))
        passing = (fair, replace(fair, gap=1e-9), fair)
        failing = (replace(one, ecce=0.15), replace(one, gap=0.6), replace(one, error_ratio=1.6))
        cells = [
            rows_needed(world, check, status)
            for check, *worlds in zip(CHECKS, passing, failing, strict=True)
            for world, status in zip(worlds, ("pass", "fail"), strict=True)
        ]
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


def report_controls(size: int = 300, audits: int = 150) -> None:
    print("| Scores | Control | Fail | Pass |\n|---|---|--:|--:|")
    for shape, is_graded in product(("normal", "log-normal, sigma 1.5", "90% zeros"), (True, False)):
        measured, spec = draw_with_control(shape, size, audits, np.random.default_rng(0), is_graded=is_graded)
        found = judge(measured, spec).checks["mean_gap"]
        status = found.status[measured.groups.codes[found.group, 0] == 1]
        shares = " | ".join(f"{np.mean(status == each):.1%}" for each in ("fail", "pass"))
        print(f"| {shape} | {'five grades' if is_graded else 'a number'} | {shares} |", flush=True)


PARTS = {"false": report_errors, "smallest": report_smallest, "controls": report_controls, "rows": report_rows}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
