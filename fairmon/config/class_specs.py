"""One class against the rest, as the options of a binary model. All that comes after reading takes these."""

from dataclasses import dataclass
from typing import Any

from fairmon.config.checks import CHECKS
from fairmon.config.classes import UNDIRECTED_CHECKS, AuditedClass, audited_classes, has_directions
from fairmon.config.declaration import options_of
from fairmon.config.options import AuditSpec


@dataclass(frozen=True, kw_only=True)
class ClassSpec(AuditSpec):
    """`score` and `decision` only name things in sentences. Rows are read by the options of `model`."""

    model: AuditSpec
    audited: AuditedClass

    def __post_init__(self) -> None:
        """The model's options have been checked."""

    @property
    def class_name(self) -> str | None:
        return self.audited.name

    @property
    def budget_share(self) -> float:
        """It is divided among the classes that have a check, and the accuracy over all classes if that has one."""
        has_checks = bool(undirected_checks(self.model))
        n_classes = sum(has_checks or each.favorable is not None for each in audited_classes(self.model))
        return 1 / max(n_classes + bool(overall_checks(self.model)), 1)

    @property
    def tolerances(self) -> dict[str, float | None]:
        return undirected_checks(self.model) if self.audited.favorable is None else super().tolerances


@dataclass(frozen=True, kw_only=True)
class OverallSpec(ClassSpec):
    """Whether the predicted class is the true one.

    Errors that are spread over ten classes move each one's accuracy against the rest by only a fifth as much.
    """

    @property
    def class_name(self) -> None:
        return None

    @property
    def tolerances(self) -> dict[str, float | None]:
        return overall_checks(self.model)


def undirected_checks(model: AuditSpec) -> dict[str, float | None]:
    """Those of a class with no direction, and their tolerances."""
    listed = model.checks or dict.fromkeys(UNDIRECTED_CHECKS, "auto")
    return model._tolerances_of({name: value for name, value in listed.items() if not CHECKS[name].needs_favorable})


def overall_checks(model: AuditSpec) -> dict[str, float | None]:
    return {name: limit for name, limit in undirected_checks(model).items() if CHECKS[name].metrics == ("accuracy",)}


def checks_in_use(spec: AuditSpec) -> list[str]:
    """The checks that run, for a multiclass model in any of its classes."""
    if not spec.is_multiclass:
        return list(spec.tolerances)
    return list(dict.fromkeys([*(spec.tolerances if has_directions(spec) else ()), *undirected_checks(spec)]))


def class_options(model: AuditSpec, audited: AuditedClass) -> dict[str, Any]:
    options = {key: getattr(model, key) for key in options_of(model)} | {"model": model, "audited": audited}
    return options | {
        "task": "binary",
        "score": " + ".join(model.score_columns[k] for k in audited.members) if model.score_columns else None,
        "decision": model.decision or "the likeliest class",
        "positive": audited.name,
        "favorable": audited.favorable,
        "decision_names": (f"classed as {audited.name}",),
    }


def class_specs(model: AuditSpec) -> list[ClassSpec]:
    return [ClassSpec(**class_options(model, audited)) for audited in audited_classes(model)]


def overall_options(model: AuditSpec) -> dict[str, Any]:
    options = class_options(model, AuditedClass("any class", (), None))
    return options | {"score": None, "controls": (), "decision_names": ()}


def overall_spec(model: AuditSpec) -> OverallSpec:
    return OverallSpec(**overall_options(model))
