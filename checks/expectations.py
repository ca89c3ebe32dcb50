"""One expectation for each check."""

import json
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import pandas as pd
from great_expectations.core.metric_domain_types import MetricDomainTypes
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider

from fairmon.auditing.api import run_audit
from fairmon.auditing.verdicts.stored import NEEDED_COLUMNS, statuses_at
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS, run_fails
from fairmon.config.checks import CHECKS, RATES
from fairmon.config.class_specs import checks_in_use
from fairmon.config.options import AUDIT_OPTIONS, spec_from
from fairmon.errors import InputError, suggestion
from fairmon.metrics.groups import group_name
from fairmon.text import listing

_MOST_REASONS = 20
_OPTIONS = tuple(key for key in AUDIT_OPTIONS if key != "checks")


class BatchRows(TableMetricProvider):
    metric_name = "table.fairmon_rows"

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls, execution_engine: PandasExecutionEngine, metric_domain_kwargs: dict[str, Any], **_: Any
    ) -> pd.DataFrame:
        return execution_engine.get_compute_domain(metric_domain_kwargs, MetricDomainTypes.TABLE)[0]


class _WithAuditOptions(BatchExpectation):
    """Each audit option is a field. The audit itself checks their values, as it does a Python caller's."""

    __annotations__ = dict.fromkeys(_OPTIONS, Any)
    if TYPE_CHECKING:
        groups: Any
        raw_score: Any
        strict: Any


class FairnessExpectation(_WithAuditOptions):
    """Succeeds when no group fails the check; under `strict`, when every group passes.

    The batch is raw rows, and the options are those of `fairmon.audit`. With `stored`, it is rows of the table
    `check_results`, whose intervals are judged against `tolerance`. That is required because a saved suite leaves out
    values that equal a default.
    """

    metric_dependencies: ClassVar[tuple[str, ...]] = (BatchRows.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = ("tolerance", "stored", *_OPTIONS)

    tolerance: float | Literal["auto"] | dict[str, Any]  # a dict names a suite parameter
    stored: bool = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if self.description is None:
            groups = [self.groups] if isinstance(self.groups, str) else self.groups
            by = f" by {', '.join(groups)}" if groups else ""
            self.description = f"No group{by} fails {self.check} at a tolerance of {self.tolerance}."

    @property
    def check(self) -> str:
        return _CHECK_OF[type(self)]

    def _validate(
        self, metrics: dict[str, Any], runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        batch = metrics[BatchRows.metric_name]
        verdicts = self._judged_again(batch) if self.stored else self._audit(batch)
        verdicts = verdicts[verdicts["check_name"] == self.check]
        statuses = verdicts["status"]
        failed = verdicts[statuses == FAIL]
        telling = failed if len(failed) else verdicts[statuses == INCONCLUSIVE]
        details = {
            "reasons": [
                f"{row.status}: {_group_of(row)}: {row.reason}"
                for row in telling.head(_MOST_REASONS).itertuples()
                if "reason" in telling
            ],
            "failing_groups": _failing_groups(failed),
        }
        if self.stored:
            details["n_changed"] = int((statuses != verdicts["stored_status"]).sum())
        return {
            # With no interval, nothing was checked.
            "success": bool(verdicts["ci_low"].notna().any())
            and not run_fails(statuses.unique(), strict=bool(self.strict)),
            "result": {
                "observed_value": {status: int((statuses == status).sum()) for status in (FAIL, INCONCLUSIVE, PASS)},
                "details": details,
            },
        }

    def _judged_again(self, batch: pd.DataFrame) -> pd.DataFrame:
        if lacking := [name for name in NEEDED_COLUMNS if name not in batch]:
            raise InputError(f"With stored=True the batch is rows of check_results, but it lacks {listing(lacking)}.")
        rows = batch[batch["check_name"] == self.check]
        tolerance = self.tolerance if isinstance(self.tolerance, int | float) else None
        status = statuses_at(CHECKS[self.check], tolerance, rows)
        judged = rows.assign(status=status, stored_status=rows["status"])
        if "reason" in rows:  # It speaks of the stored tolerance.
            judged["reason"] = rows["reason"].where(status == rows["status"], f"At a tolerance of {self.tolerance}.")
        return judged

    def _audit(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Run beside the other checks that the columns allow, so a suite has one 5% chance of a false failure."""
        options = {name: getattr(self, name) for name in _OPTIONS} | {"groups": self.groups or ()}
        options["raw_score"] = self.raw_score or self.check == "predictive_parity"
        if self.raw_score and self.check == "calibration":
            raise InputError("Raw scores cannot be calibrated. Use ExpectPredictiveParity.")
        checks = {**dict.fromkeys(checks_in_use(spec_from(**options)), "auto"), self.check: self.tolerance}
        return run_audit(rows, spec_from(checks=checks, **options)).checks


def _failing_groups(failed: pd.DataFrame) -> list[dict[str, Any]]:
    """Each once, with how many of its verdicts fail. There is no figure, so the list may go wherever a status may."""
    if "group_key" in failed:  # See `Windows.check_results`.
        keys = [json.loads(key) for key in failed["group_key"].dropna()]
        failed = pd.DataFrame(keys, columns=["attributes", "group_values"])
    found: dict[str, dict[str, Any]] = {}
    for row in failed.itertuples() if "attributes" in failed else ():
        values = [value if isinstance(value, str) else None for value in row.group_values]
        key = {"attributes": list(row.attributes), "group_values": values, "n_fail": 0}
        found.setdefault(name := _group_of(row), {"group": name} | key)["n_fail"] += 1
    return sorted(found.values(), key=lambda group: (-group["n_fail"], group["group"]))


def _group_of(verdict: Any) -> str:
    name, segment = group_name(verdict.attributes, verdict.group_values), getattr(verdict, "segment", None)
    name, of_class = f"{name} in {segment}" if isinstance(segment, str) else name, getattr(verdict, "class_name", None)
    return f"{name}, class {of_class}" if isinstance(of_class, str) else name


class ExpectGroupCalibration(FairnessExpectation):
    """Expect each group's ECCE to be within the tolerance."""


class ExpectPredictiveParity(FairnessExpectation):
    """Expect each group's outcomes to be everyone's at the same raw score."""


class ExpectIndependence(FairnessExpectation):
    """Expect each group's rate of favourable decisions to be within the tolerance of the reference's."""


class ExpectSeparation(FairnessExpectation):
    """Expect independence to hold within each true label."""


class ExpectFourFifths(FairnessExpectation):
    """Expect each group's rate of favourable decisions, over the reference's, to reach the tolerance."""


class ExpectConditionalIndependence(FairnessExpectation):
    """Expect independence to hold among people who are alike in `controls`."""


class ExpectConditionalFourFifths(FairnessExpectation):
    """Expect the four-fifths rule to hold among people who are alike in `controls`."""


class ExpectMeanGap(FairnessExpectation):
    """Expect each group's mean amount to trail the reference's by at most so many standard deviations."""


class ExpectErrorRatio(FairnessExpectation):
    """Expect each group's mean absolute error, over the reference's, to be within the tolerance."""


class ExpectNamedCheck(FairnessExpectation):
    """Expect no group to fail the check `check_name`, which may be any that an audit knows."""

    success_keys: ClassVar[tuple[str, ...]] = ("check_name", *FairnessExpectation.success_keys)

    check_name: str

    @property
    def check(self) -> str:
        if self.check_name not in CHECKS:
            raise InputError(f"There is no check {self.check_name!r}. {suggestion(self.check_name, CHECKS)}")
        return self.check_name


class _RateExpectation(FairnessExpectation):
    scale: ClassVar[str]
    success_keys: ClassVar[tuple[str, ...]] = ("rate", *FairnessExpectation.success_keys)

    rate: str

    @property
    def check(self) -> str:
        if self.rate not in RATES:
            raise InputError(f"There is no rate {self.rate!r}. {suggestion(self.rate, RATES)}")
        return f"{self.rate}_{self.scale}"


class ExpectRateGap(_RateExpectation):
    """Expect each group's `rate`, such as "fpr", to be no worse than the reference's by more than the tolerance."""

    scale: ClassVar[str] = "gap"


class ExpectRateRatio(_RateExpectation):
    """Expect each group's `rate`, over the reference's, not to pass the tolerance on the side that harms."""

    scale: ClassVar[str] = "ratio"


_CHECK_OF: dict[type[FairnessExpectation], str] = {
    ExpectGroupCalibration: "calibration",
    ExpectPredictiveParity: "predictive_parity",
    ExpectIndependence: "independence",
    ExpectSeparation: "separation",
    ExpectFourFifths: "four_fifths",
    ExpectConditionalIndependence: "conditional_independence",
    ExpectConditionalFourFifths: "conditional_four_fifths",
    ExpectMeanGap: "mean_gap",
    ExpectErrorRatio: "error_ratio",
}


def expectation_for(check: str, **options: Any) -> FairnessExpectation:
    for kind, name in _CHECK_OF.items():
        if name == check:
            return kind(**options)
    rate, _, scale = check.rpartition("_")
    if rate in RATES:
        return (ExpectRateRatio if scale == "ratio" else ExpectRateGap)(rate=rate, **options)
    return ExpectNamedCheck(check_name=check, **options)
