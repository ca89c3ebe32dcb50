"""Simulated audits of regression models with a known truth. Many are measured at once, each as one part."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa

from fairmon.auditing.verdicts.judge import judge
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.options import AuditSpec
from fairmon.engines.controls import with_controls
from fairmon.metrics.amounts.measurement import measure_amounts
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import InMemory, Measurement
from fairmon.metrics.rows import UNLABELLED, Rows

Sampling = Literal["independent rows", "weighted rows", "five identical rows a person"]
# An amount is its expected value, times a factor. Both are log-normal with a mean of 1, and the factor may be 0.
# name: (sigma of the expected value, sigma of the factor, the share of zeros)
_PRODUCTS = {
    "log-normal, sigma 1": (0.1, 1.0, 0.0),
    "log-normal, sigma 1.5": (0.1, 1.5, 0.0),
    "log-normal, sigma 2": (0.1, 2.0, 0.0),
    "90% zeros": (0.1, 1.0, 0.9),
    "98% zeros": (0.1, 1.0, 0.98),
    "variance grows with the score": (1.0, 0.7, 0.0),
}
_OUTLIER_SHARE, _OUTLIER, _NORMAL = 0.01, 20.0, 0.2
SHAPES = ("normal", *_PRODUCTS, "1% outliers")


def expected_and_outcome(shape: str, size: tuple[int, ...], random: np.random.Generator) -> tuple[Floats, Floats]:
    def log_normal(sigma: float) -> Floats:
        return np.exp(sigma * random.standard_normal(size) - sigma**2 / 2)

    if shape in _PRODUCTS:
        spread, sigma, zeros = _PRODUCTS[shape]
        expected = log_normal(spread)
        return expected, expected * log_normal(sigma) * (random.random(size) >= zeros) / (1 - zeros)
    expected, noise = log_normal(0.1), random.standard_normal(size)
    if shape != "normal":
        noise += _OUTLIER * ((random.random(size) < _OUTLIER_SHARE) - _OUTLIER_SHARE)
    return expected, expected + _NORMAL * noise


def deviation(shape: str) -> float:
    """The true standard deviation of outcomes, whose mean is 1."""
    if shape in _PRODUCTS:
        spread, sigma, zeros = _PRODUCTS[shape]
        return float(np.sqrt(np.exp(spread**2 + sigma**2) / (1 - zeros) - 1))
    noise = 1 + (shape != "normal") * _OUTLIER**2 * _OUTLIER_SHARE * (1 - _OUTLIER_SHARE)
    return float(np.sqrt(np.expm1(0.01) + _NORMAL**2 * noise))


@dataclass(frozen=True)
class World:
    """The groups that are `behind` have these true figures, and the others have none of them.

    With a `gap`, scores are shaped as outcomes are, and the errors are added to them.
    """

    shape: str
    sizes: tuple[int, ...]
    behind: tuple[bool, ...]
    ecce: float = 0  # in standard deviations of `shape`, and negative where scores are too high
    gap: float = 0
    error_ratio: float = 1
    favorable: Literal[0, 1] = 1
    is_scaled: bool = False  # the gap is a factor, and not a shift
    sampling: Sampling = "independent rows"

    @property
    def is_behind(self) -> Bools:
        return np.repeat(self.behind, self.sizes)


@cache
def gap_size(world: World) -> float:
    """What is added to the higher scores, or their factor less 1. It is NaN if no factor gives so large a gap."""
    share = float(np.mean(world.is_behind != bool(world.favorable)))
    variance, gap = deviation(world.shape) ** 2, world.gap
    if not world.is_scaled:
        return gap * float(np.sqrt(variance / (1 - gap**2 * share * (1 - share))))
    square = 1 - gap**2 * share * (variance + 1 - share)
    half = gap**2 * share * variance
    return float((half + np.sqrt(half**2 + square * gap**2 * variance)) / square) if square > 0 else np.nan


def draw(world: World, audits: int, random: np.random.Generator) -> Measurement:
    size, behind = (audits, sum(world.sizes)), world.is_behind
    scores, outcomes = expected_and_outcome(world.shape, size, random)
    errors, bias = outcomes - scores, world.ecce * deviation(world.shape)
    if world.gap:
        scores = expected_and_outcome(world.shape, size, random)[1]
        scores += (behind != bool(world.favorable)) * gap_size(world) * (scores if world.is_scaled else 1)
    if world.gap or world.error_ratio != 1:
        # Errors and their bias shrink together, so that the ratio is exact.
        others = (errors + bias) / world.error_ratio if world.error_ratio != 1 else errors
        outcomes = scores + np.where(behind, errors + bias, others)
    else:
        scores = scores - bias * behind
    copies = 5 if world.sampling == "five identical rows a person" else 1
    n_cells = audits * len(world.sizes)
    cell, zeros = np.arange(n_cells), np.zeros(n_cells, np.int64)
    rows = Rows(
        cell, zeros, zeros, np.tile(world.sizes, audits) * copies, scores.repeat(copies), amount=outcomes.repeat(copies)
    )
    if copies > 1:
        rows = replace(rows, person=np.arange(scores.size, dtype=np.uint64).repeat(copies))
    if world.sampling == "weighted rows":
        rows = replace(rows, weight=random.lognormal(0, 0.7, scores.size))
    return _measured(rows, len(world.sizes))


def _measured(rows: Rows, n_groups: int) -> Measurement:
    part, code = np.divmod(rows.cell, n_groups)
    groups = Groups.of_cells(("group",), [[f"{k:02}" for k in range(n_groups)]], [(), (0,)], part, code[:, None])
    scale = AmountScale.of(rows.score[: rows.offsets[n_groups]])
    return measure_amounts(InMemory(rows, groups), groups, 0 * rows.cell, scale)


def draw_with_control(
    shape: str, size: int, audits: int, random: np.random.Generator, *, is_graded: bool
) -> tuple[Measurement, AuditSpec]:
    """Two groups. The second has lower levels of a control that raises scores, and trails by 0.3 at each level."""

    def levels_and_scores(n_audits: int, n_rows: int) -> tuple[Floats, Floats]:
        level = random.normal([[0], [-0.5]], 1, (n_audits, 2, n_rows))
        level = level.round().clip(-2, 2) if is_graded else level
        return level, np.exp(0.3 * level)

    # The shift is the root of: shift² = 0.3² (the variance inside the groups + (their raw gap + shift)² / 4).
    expected = levels_and_scores(1, 10**6)[1][0]
    inside = np.mean((expected**2).mean(axis=1) * (1 + deviation(shape) ** 2) - expected.mean(axis=1) ** 2)
    raw = -np.diff(expected.mean(axis=1))[0]
    shift = np.roots([1 / 0.3**2 - 1 / 4, -raw / 2, -inside - raw**2 / 4]).max()

    level, expected = levels_and_scores(audits, size)
    scores = expected * expected_and_outcome(shape, level.shape, random)[1] - [[0], [shift]]
    cell = np.arange(2 * audits)
    rows = Rows(cell, 0 * cell + UNLABELLED, 0 * cell, 0 * cell + size, scores.ravel())
    spec = AuditSpec(task="regression", groups=("group",), score="score", controls=("level",))
    return with_controls(_measured(rows, 2), rows, {"level": pa.chunked_array([level.ravel()])}, spec), spec


def verdicts(measured: Measurement, checks: dict[str, float | str], favorable: Literal[0, 1] = 1) -> Judgement:
    options = {"task": "regression", "groups": ("group",), "score": "score", "label": "label"}
    return judge(measured, AuditSpec(**options, checks=checks, favorable=favorable))
