"""Which class of a multiclass model is explained against the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.class_specs import ClassSpec
from fairmon.config.options import AuditSpec
from fairmon.config.spelling import class_key
from fairmon.errors import InputError, suggestion
from fairmon.explain.case import Case, GroupPair
from fairmon.metrics.arrays import divide
from fairmon.metrics.groups import GroupKey
from fairmon.monitor.samples import against_rest

OfClass = TypeVar("OfClass", bound=ClassSpec)
NAMED, OF_INCIDENT = "as asked", "since the incident is about it"
WORST, MOST_MISSED = "since it does worst in the checks", "since it adds most to the group's wrong predictions"


def class_note(spec: AuditSpec, why: str) -> str:
    return (
        f"Class {spec.class_name} is explained against the rest, {why}. Scores, outcomes and decisions here are those "
        "of that class. Name another with --class (class_name = ...)."
    )


def refuse_class(name: object, spec: AuditSpec) -> None:
    if name is not None and not spec.is_multiclass:
        raise InputError("--class (class_name = ...) is for a multiclass model, and this is not one.")


def class_named(name: object, specs: Sequence[OfClass]) -> OfClass:
    for spec in specs:
        if class_key(spec.class_name) == class_key(name):
            return spec
    names = [str(spec.class_name) for spec in specs]
    raise InputError(f"class: there is no class {str(name)!r}. {suggestion(str(name), names)}")


def of_class(model: Case, spec: ClassSpec) -> Case:
    return replace(model, rows=against_rest(model.rows, spec.audited), spec=spec)


def worst_class(model: Case, specs: Sequence[ClassSpec], focus: GroupKey | None) -> tuple[ClassSpec, bool]:
    """As in a report, the one with the most failed verdicts, and then the strongest evidence. Also whether any fail."""

    def gravity(spec: ClassSpec) -> tuple[int, float]:
        n_failed, evidence = 0, -np.inf
        if spec.tolerances:
            judgement = of_class(model, spec).judgement
            among = np.array([focus in (None, key) for key in judgement.groups.keys])
            for verdicts in judgement.checks.values():
                counted = among[verdicts.group]
                n_failed += int((verdicts.status[counted] == FAIL).sum())
                with np.errstate(invalid="ignore"):
                    in_margins = divide(verdicts.excess, verdicts.widest_margin)
                evidence = np.fmax.reduce(in_margins[counted], initial=evidence)
        return n_failed, evidence

    (n_failed, _), worst = max(((gravity(spec), spec) for spec in specs), key=lambda each: each[0])
    return worst, n_failed > 0


def most_missed_class(model: Case, specs: Sequence[OfClass], pair: GroupPair) -> OfClass:
    """A gap in accuracy is a sum over the true classes. This one has the largest term."""
    own, known = model.rows.in_group(*pair.focus), ~np.isnan(model.label)
    other = ~own & (True if pair.against is None else model.rows.in_group(*pair.against))

    def excess(spec: ClassSpec) -> float:
        missed = (model.label == spec.audited.members[0]) & (model.label != model.decision)
        return float(np.nan_to_num(model.mean(missed, own & known) - model.mean(missed, other & known)))

    return max((spec for spec in specs if len(spec.audited.members) == 1), key=excess)
