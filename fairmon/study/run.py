"""Fit and measure each method in each trial, for as long as the budget lasts."""

import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import groupby
from math import inf
from pathlib import Path
from typing import Any

from fairmon.config.extras import require
from fairmon.config.methods import MODELS, NOT_FOR_STUDIES, allowed, method_named
from fairmon.config.programme import refuse_programme
from fairmon.config.python_values import as_declared, as_names
from fairmon.config.read_spec import READ_OPTIONS, ReadSpec
from fairmon.config.tasks import refuse_task_in
from fairmon.errors import InputError
from fairmon.registry.alternatives.sizes import rows_of_a_large_group
from fairmon.study.journal import Journal
from fairmon.study.limits import check_shares, check_whole
from fairmon.study.measure import Evaluation, measured_groups
from fairmon.study.result import StudyResult
from fairmon.study.rows import read_study_rows
from fairmon.study.trial import BASELINE, TrialFits, split

# A short budget still reaches a good method of every regime.
_FIRST = (BASELINE, "group_robust_calibrator", "per_group_calibrator", "group_robust_xgboost", "group_dro_mlp")
READING_OPTIONS = {key: declared for key, declared in READ_OPTIONS.items() if key not in NOT_FOR_STUDIES}
Names = str | Sequence[str] | None


def compare_methods(
    data: Any,
    *,
    label: str,
    groups: str | Sequence[str],
    outcome_name: str | None = None,
    features: Names = None,
    exclude: Names = None,
    models: Names = None,
    methods: Names = None,
    trials: int = 3,
    seed: int = 0,
    max_rows: int = 300_000,
    min_group_rows: int | None = None,
    max_accuracy_loss: float = 0.005,
    tolerance: float | None = None,
    budget: float = inf,
    cache: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
    **reading: Any,
) -> StudyResult:
    """Compare the interventions on `data`: a frame, a path or several. See docs/reference/python.md for each option.

    `reading` takes the options by which `fairmon.audit` reads rows, such as `where`, `person` and `bands`.
    `tolerance` goes to the methods that have ceilings. With `math.inf` they are as the paper defines them.
    No fit starts once `budget` seconds have passed. With a `cache` folder, a later call goes on from there.
    """
    started = time.monotonic()
    check_whole(1, trials=trials, max_rows=max_rows)
    check_whole(0, seed=seed)
    check_shares(max_accuracy_loss=max_accuracy_loss)
    plan, notes = _plan(as_names(models), as_names(methods))
    refuse_task_in(reading, "A study", takes_one_class=True)
    refuse_programme("A study", reading)
    spec = ReadSpec(**as_declared(READING_OPTIONS, {"label": label, "groups": groups, **reading}))
    if spec.label is None:
        raise InputError("A study needs a label.")
    rows = read_study_rows(data, spec, as_names(features), as_names(exclude), max_rows, seed)
    min_rows = rows_of_a_large_group(len(rows.labels)) if min_group_rows is None else min_group_rows
    measured = measured_groups(rows, min_rows)
    journal = Journal(None if cache is None else Path(cache), rows, [seed, min_rows, tolerance])
    jobs = [(model, method, trial) for trial in range(trials) for model, method in plan]
    pending = [job for job in jobs if job not in journal.fits]
    n_done = n_resumed = len(jobs) - len(pending)
    progress(f"{len(rows.labels):,} rows, {len(measured)} groups, {len(jobs)} fits, {n_resumed} of them done before.")

    def is_late() -> bool:
        return n_done > n_resumed and time.monotonic() - started > budget

    for (model, trial), batch in groupby(pending, key=lambda job: (job[0], job[2])):
        if is_late():
            break
        evaluation = Evaluation(rows, split(rows, seed, trial)[2], measured, seed)
        fits = TrialFits(rows, model, seed, trial, tolerance)
        for _, method, _ in batch:
            if is_late():
                break
            begun = time.monotonic()
            scores = fits.scores(method)
            journal.add(evaluation.figures(model, method, trial, scores, time.monotonic() - begun))
            n_done += 1
            progress(f"[{n_done}/{len(jobs)}] trial {trial + 1}, {model}, {method}: {time.monotonic() - begun:.1f} s")
    return StudyResult(
        fits=[journal.fits[job] for job in jobs if job in journal.fits],
        n_planned=len(jobs),
        n_rows=len(rows.labels),
        rows=rows.counts,
        label=spec.label,
        features=list(rows.features.columns),
        groups=measured,
        min_group_rows=min_rows,
        max_accuracy_loss=max_accuracy_loss,
        notes=[*rows.notes, *notes],
        outcome_name=outcome_name,
    )


def _plan(models: tuple[str, ...], methods: tuple[str, ...]) -> tuple[list[tuple[str, str]], list[str]]:
    """The pairs of base model and method in one trial, and notes on them."""
    notes = []
    if not models:
        models = MODELS if find_spec("torch") else ("xgboost",)
        notes = [] if "mlp" in models else ["The network is left out, since the torch extra is not installed."]
    elif "mlp" in models:
        require("torch", "--model mlp")
    if unknown := [model for model in models if model not in MODELS]:
        raise InputError(f"model: a study trains {' and '.join(MODELS)}, not {unknown[0]!r}.")
    for name in methods:
        if not any(map(method_named(name).supports, models)):
            raise InputError(f"method: {name!r} does not work with {' or '.join(models)}.")
    plan = []
    for model in models:
        fitting = allowed("inference", model)
        chosen = [m.name for m in fitting if (m.name in (BASELINE, *methods) if methods else m.aim == "calibration")]
        plan += [(model, name) for name in dict.fromkeys([*(name for name in _FIRST if name in chosen), *chosen])]
    return plan, notes
