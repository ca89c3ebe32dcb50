"""The expectation that a model's decisions do not depend on a protected attribute."""

from typing import Any, ClassVar

from great_expectations.compatibility.pydantic import StrictStr
from great_expectations.expectations.expectation import BatchExpectation

from fairmon.checks.expectations import BatchRows
from fairmon.errors import InputError

_OPTIONS = ("model", "groups", "features", "threshold", "weight", "where")


class ExpectAntiClassification(BatchExpectation):
    """Expect that swapping one of `groups` changes at most the share `tolerance` of the model's decisions.

    `model` is the path of a saved fairmon model or an XGBoost JSON model. The batch holds its features and the groups.
    """

    metric_dependencies: ClassVar[tuple[str, ...]] = (BatchRows.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = ("tolerance", *_OPTIONS)

    model: str
    groups: list[str] | StrictStr
    tolerance: float | dict[str, Any]  # a dict names a suite parameter
    features: list[str] | None = None
    threshold: float | None = None
    weight: str | None = None
    where: str | None = None

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.description is None:
            groups = self.groups if isinstance(self.groups, str) else " or ".join(self.groups)
            self.description = f"Swapping {groups} changes at most a share of {self.tolerance} of the decisions."

    def _validate(
        self, metrics: dict[str, Any], runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        from fairmon.explain import anti_classification

        if not (isinstance(self.tolerance, int | float) and 0 <= self.tolerance <= 1):
            raise InputError(f"tolerance is a share of the decisions, from 0 to 1, not {self.tolerance!r}.")
        found = anti_classification(metrics[BatchRows.metric_name], **{name: getattr(self, name) for name in _OPTIONS})
        changed = found.figures["changed"]
        return {
            "success": changed <= self.tolerance,
            "result": {"observed_value": changed, "details": {"reasons": list(found.summary)}},
        }
