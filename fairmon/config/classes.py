"""The classes of a multiclass model, and which of them people want."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fairmon.config.checks import CHECKS
from fairmon.config.spelling import class_key
from fairmon.errors import InputError, suggestion

if TYPE_CHECKING:
    from fairmon.config.options import AuditSpec

MOST_CLASSES = 100
DIRECTIONS = ("class_order", "favorable_classes", "unfavorable_classes")
# All that is checked of a class that people neither want nor avoid.
UNDIRECTED_CHECKS = ("calibration", "accuracy_gap")
HOW_TO_DIRECT = (
    "Say which classes people want with --favorable-class or --unfavorable-class, or give their order with "
    "--class-order (favorable_classes, unfavorable_classes or class_order)."
)


@dataclass(frozen=True)
class AuditedClass:
    """What is audited against the rest: a class or, where classes have an order, one with all that are better."""

    name: str
    members: tuple[int, ...]  # their places among the model's classes
    favorable: Literal[0, 1] | None  # 1 if people want it, and 0 if it harms them


def audited_classes(spec: "AuditSpec") -> tuple[AuditedClass, ...]:
    place = {class_key(name): k for k, name in enumerate(spec.classes)}
    order = [place[class_key(name)] for name in spec.class_order]
    directions: dict[int, Literal[0, 1]] = {order[0]: 0, order[-1]: 1} if order else {}
    directions |= {place[class_key(name)]: 1 for name in spec.favorable_classes}
    directions |= {place[class_key(name)]: 0 for name in spec.unfavorable_classes}
    alone = (AuditedClass(name, (k,), directions.get(k)) for k, name in enumerate(spec.classes))
    # The worst class and the best stand for the lowest cut and the highest.
    cuts = (AuditedClass(f"{spec.classes[order[k]]} or better", tuple(order[k:]), 1) for k in range(2, len(order) - 1))
    return (*alone, *cuts)


def has_directions(spec: "AuditSpec") -> bool:
    return bool(spec.class_order or spec.favorable_classes or spec.unfavorable_classes)


def check_classes(spec: "AuditSpec") -> None:
    """With only predicted classes, `classes` may stay empty until the rows have been read."""
    if spec.class_order and (spec.favorable_classes or spec.unfavorable_classes):
        raise InputError("Give class_order, or favorable_classes and unfavorable_classes, not both.")
    _refuse_repeats("classes", spec.classes)
    _refuse_repeats("class_order", spec.class_order)
    _refuse_repeats("favorable_classes and unfavorable_classes", (*spec.favorable_classes, *spec.unfavorable_classes))
    for name in () if has_directions(spec) else spec.checks or ():
        if name in CHECKS and CHECKS[name].needs_favorable:
            raise InputError(f"checks: {name} needs a class with a direction, and none has one. {HOW_TO_DIRECT}")
    if not spec.classes:
        if spec.score:
            raise InputError("classes: name the class of each entry in the list of scores, in the list's order.")
        return
    if not 2 <= len(spec.classes) <= MOST_CLASSES:
        raise InputError(f"A multiclass model has from 2 to {MOST_CLASSES} classes, not {len(spec.classes):,}.")
    known = set(map(class_key, spec.classes))
    for key in DIRECTIONS:
        for name in getattr(spec, key):
            if class_key(name) not in known:
                raise InputError(f"{key}: there is no class {name!r}. {suggestion(name, spec.classes)}")
    if spec.class_order and len(spec.class_order) < len(known):
        raise InputError(f"class_order must list all {len(known)} classes, from the least wanted to the most.")


def _refuse_repeats(key: str, names: Sequence[str]) -> None:
    keys = list(map(class_key, names))
    for k, name in enumerate(names):
        if not keys[k] or keys[k] in keys[:k]:
            raise InputError(f"{key}: the class {name!r} is {'named twice' if keys[k] else 'empty'}.")
