"""From rows and options to a case: which features count, and where scores and labels come from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairmon.config.class_specs import ClassSpec
from fairmon.config.options import AuditSpec
from fairmon.config.spelling import loose
from fairmon.config.tasks import refuse_task
from fairmon.errors import InputError
from fairmon.explain.case import UNLOGGED, Case
from fairmon.ingest.sample import Sample
from fairmon.metrics.decisions import is_above, lowest_selected, usable_labels
from fairmon.report.programme import treated_notes
from fairmon.text import listing

if TYPE_CHECKING:
    from fairmon.explain.models import Model

_COMPARED_ROWS = 2000


def open_model(model: Any, features: Sequence[str], spec: AuditSpec) -> "Model | None":
    if model is None:
        return None
    refuse_task(spec.model if isinstance(spec, ClassSpec) else spec, "In an explanation, --model (model = ...)")
    from fairmon.explain.models import Model

    return Model.open(model, features)


def refuse_outcomes(spec: AuditSpec, features: Sequence[str]) -> None:
    for name in features:
        if loose(name) in map(loose, spec.score_columns):
            raise InputError(f"{name!r} is a class's score, so it cannot be a feature.")
    for role in ("label", "score", "decision", "treated"):
        for name in features:
            if loose(name) == loose(getattr(spec, role) or ""):
                raise InputError(
                    f"{name!r} is the {role}{' column' if role == 'treated' else ''}, so it cannot be a feature."
                )


def likely_features(rows: Sample, names: Sequence[str]) -> list[str]:
    """Of columns that nobody named: not ids, dates, constants, or copies of the score, decision or label."""
    some = rows[np.arange(len(rows)) % max(len(rows) // 20_000, 1) == 0]

    # Amounts, and the scores of other classes, can have copies too.
    followed = [role for role in some.logged if role.startswith("score") or role == "label"]

    def could_be(column: pd.Series) -> bool:
        distinct = column.nunique(dropna=False)
        if distinct < 2 or column.dtype.kind in "Mm":
            return False
        if any(
            _recodes(column, some.logged[role]) for role in ("true_class", "predicted_class") if role in some.logged
        ):
            return False
        if distinct == 2:
            known = column.notna()
            return not any(_decides(column[known], some.logged[role][known]) for role in ("label", "decision"))
        if not pd.api.types.is_numeric_dtype(column):
            return bool(distinct <= max(len(column) // 4, 20))
        is_id = distinct == len(column) and (column % 1 == 0).all()
        return not is_id and not any(_follows(column, some.logged[role]) for role in followed)

    return [name for name in names if could_be(some.features[name])]


def _follows(column: pd.Series, score: pd.Series) -> bool:
    return bool(score.nunique() > 1 and column.nunique() > 1 and abs(column.rank().corr(score.rank())) > 0.9999)


def _recodes(column: pd.Series, classes: pd.Series) -> bool:
    return bool(1 < classes.nunique() == column.nunique() and classes.groupby(column).nunique().max() == 1)


def _decides(column: pd.Series, outcome: pd.Series) -> bool:
    return bool(outcome.nunique() == 2 and outcome.groupby(column).nunique().max() == 1)


def case_of(
    rows: Sample, spec: AuditSpec, inputs: Sequence[str], candidates: Sequence[str], model: "Model | None", seed: int
) -> tuple[Case, list[str]]:
    """The case, and notes on it."""
    if missing := [name for name in inputs if name not in rows.features]:
        raise InputError(f"The model needs {listing(missing)}, which the rows lack. A monitor stores those in `keep`.")
    case = Case(rows, spec, inputs, [name for name in candidates if name not in inputs], model, seed)
    notes = []
    if spec.score is None:
        case = case.with_logged(score=case.decision)
    elif model and spec.score == UNLOGGED:
        scores = model.scores(rows.features, rows.groups)
        case = case.with_logged(score=scores)
        if spec.top:
            case = case.with_logged(decision=scores >= lowest_selected(scores, case.weight, spec.top))
        elif not spec.decision:
            case = case.with_logged(decision=is_above(scores, spec.cutoff or 0))
    elif model and not spec.raw_score:
        version = rows.logged.get("model_version")
        newest = case if version is None else case[np.asarray(version == version.iloc[-1])]
        some = newest.at_most(_COMPARED_ROWS)
        apart = float(np.abs(model.scores(some.rows.features, some.rows.groups) - some.score).mean())
        if apart > max(some.score.std() / 20, 1e-6):
            notes.append(
                f"The model's scores differ from the logged ones by {apart:.2g} on average, so it is not the model "
                "that scored these rows, or its inputs were prepared differently. Swaps are about the model given."
            )
            case = replace(case, model=replace(model, gave_scores=False))
    if spec.labels_for_decision is not None:
        case = case.with_logged(label=usable_labels(case.label, case.decision, spec.labels_for_decision))
    return case, [*notes, *treated_notes(spec)]
