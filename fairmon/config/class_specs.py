"""One class against the rest, as the options of a binary model. All that comes after reading takes these."""

from dataclasses import dataclass
from typing import Any

from fairmon.config.checks import CHECKS
from fairmon.config.classes import UNDIRECTED_CHECKS, AuditedClass, audited_classes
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
    def class_name(self) -> str:
        return self.audited.name

    @property
    def budget_share(self) -> float:
        return 1 / len(audited_classes(self.model))

    @property
    def tolerances(self) -> dict[str, float | None]:
        if self.audited.favorable is not None:
            return super().tolerances
        listed = self.checks or dict.fromkeys(UNDIRECTED_CHECKS, "auto")
        return self._tolerances_of({name: value for name, value in listed.items() if not CHECKS[name].needs_favorable})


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
