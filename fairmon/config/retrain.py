"""The table [monitors.NAME.retrain]."""

from dataclasses import dataclass
from typing import Literal

from fairmon.errors import InputError
from fairmon.spec import AuditSpec, loose


@dataclass(frozen=True, kw_only=True)
class Retrain:
    features: tuple[str, ...]
    model: Literal["xgboost", "mlp"] = "xgboost"
    group_data: Literal["training"] = "training"
    intervention: Literal["auto"] = "auto"

    def check_against(self, spec: AuditSpec) -> None:
        if "calibration" not in spec.tolerances:
            raise InputError("retrain: it starts on a calibration incident, so it needs the calibration check.")
        if not self.features:
            raise InputError("retrain.features: list at least one column.")
        for feature in self.features:
            if loose(feature) == loose(spec.label or ""):
                raise InputError(f"retrain.features: {feature!r} is the label.")
            if loose(feature) in map(loose, spec.groups):
                raise InputError(
                    f"retrain.features: {feature!r} is a group, and with group_data = {self.group_data!r} "
                    "the model must not need one to predict."
                )
