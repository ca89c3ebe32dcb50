"""What to audit: the options that `fairmon audit`, `fairmon.audit()` and monitors share."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from fairmon.config import flag_values
from fairmon.config.checks import (
    AMOUNT_CHECKS,
    CHECKS,
    CONDITIONAL_CHECKS,
    DEFAULT_CHECKS,
    PARITY_CHECKS,
    PURPOSES,
    SCORE_CHECKS,
    TREATMENT_CHECK,
)
from fairmon.config.classes import check_classes
from fairmon.config.controls import checked_controls
from fairmon.config.declaration import Invalidates, check_limits, option, options_of
from fairmon.config.probabilities import (
    refuse_probabilities,
)
from fairmon.config.python_values import as_declared
from fairmon.config.read_spec import CovariateKind, ReadSpec, Value
from fairmon.config.spelling import fold
from fairmon.config.terms import Terms
from fairmon.errors import InputError, suggestion

Tolerance = float | Literal["auto"]

# Above this, a ratio is more likely a percentage written by mistake.
_LARGEST_RATIO = 10
_LARGEST_MEAN_GAP = 10
_RESULTS, _JUDGEMENTS = Invalidates.RESULTS, Invalidates.JUDGEMENTS
_GROUPING = Invalidates.RESULTS | Invalidates.HISTORY
_CHECK_NAME = {"enum": list(CHECKS)}
_CHECKS_SCHEMA = {
    "type": ["object", "array"],
    "propertyNames": _CHECK_NAME,
    "items": _CHECK_NAME,
    "minProperties": 1,
    "minItems": 1,
}


@dataclass(frozen=True, kw_only=True)
class AuditSpec(ReadSpec):
    """The options of an audit."""

    favorable: Literal[0, 1] | None = option(
        None,
        "The decision that people want: 0 for a risk flag. For regression, 1 means that more is better. An audit "
        "assumes 1, and a monitor with parity checks must say.",
        invalidates=_JUDGEMENTS,
    )
    favorable_classes: tuple[str, ...] = option(
        (),
        "The classes that people want. A class with no direction is checked for calibration and accuracy only.",
        flag="--favorable-class",
        metavar="LABEL...",
        parse=flag_values.words,
        invalidates=_JUDGEMENTS,
    )
    unfavorable_classes: tuple[str, ...] = option(
        (),
        "The classes that harm people.",
        flag="--unfavorable-class",
        metavar="LABEL...",
        parse=flag_values.words,
        invalidates=_JUDGEMENTS,
    )
    class_order: tuple[str, ...] = option(
        (),
        "All classes, from the one that people want least to the one that they want most.",
        metavar="LABEL...",
        parse=flag_values.words,
        invalidates=_GROUPING,
    )
    reference: dict[str, Value] = option(
        {},
        "The group to compare with. The default is the large peer with the best rate.",
        metavar="COL=VALUE",
        parse=flag_values.column_values,
        invalidates=_JUDGEMENTS,
        schema={"type": ["object", "string"], "pattern": "="},
    )
    controls: tuple[str, ...] = option(
        (),
        "A legitimate factor, such as income or department. Groups are then also compared among people who are alike "
        "in all of them.",
        flag="--control",
        metavar="COL",
        invalidates=_GROUPING,
    )
    purpose: str | None = option(
        None,
        f"Choose the checks by what the model is for: {', '.join(PURPOSES)}.",
        metavar="NAME",
        invalidates=_JUDGEMENTS,
        schema={"enum": list(PURPOSES)},
    )
    checks: dict[str, Tolerance] | None = option(
        None,
        f"Run only these checks, or these beside a purpose's: {', '.join(DEFAULT_CHECKS)}, or a rate's gap or ratio, "
        "such as fpr_gap and fnr_ratio.",
        flag="--check",
        metavar="NAME[=TOLERANCE]...",
        parse=flag_values.tolerances,
        invalidates=_JUDGEMENTS,
        schema=_CHECKS_SCHEMA,
    )
    strict: bool = option(
        False,
        "An inconclusive check fails an audit or a suite too. It opens no incident.",
        invalidates=Invalidates.VERDICTS,
    )
    crossings: tuple[tuple[str, ...], ...] = option(
        (),
        "Also audit these attributes crossed, such as race with sex.",
        flag="--crossing",
        metavar="COL...",
        parse=flag_values.word_lists,
        invalidates=_GROUPING,
    )
    max_rejected_share: float = option(
        0.01,
        "A group cannot pass if it, or everyone, has lost more than this share of its rows.",
        metavar="SHARE",
        invalidates=Invalidates.VERDICTS,
        ge=0,
        le=1,
    )
    min_cell: int = option(11, "Reports and alerts show no figure for fewer people than this.", metavar="N", ge=1)
    outcome_name: str | None = option(
        None,
        'The positive label in words that follow "people who", such as repaid or "were readmitted". Only sentences '
        "use it.",
        metavar="WORDS",
    )
    decision_names: tuple[str, ...] = option(
        (),
        'Decision 1 and then decision 0, in words that follow "people are", such as approved and declined. The second '
        "may be left out. Only sentences use them.",
        metavar="ONE[,ZERO]",
        parse=flag_values.comma_separated,
        schema={"maxItems": 2},
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.score or self.class_scores or self.decision):
            raise InputError("Name a score column, a decision column, or both.")
        check_limits(self, AUDIT_OPTIONS)
        self._check_controls()
        if self.is_multiclass:
            check_classes(self)
        if self.purpose is not None:
            self._adopt_purpose(self.purpose)
        self._check_are_groups("reference", self.reference)
        if self.estimated and self.estimated.name in self.reference:
            self.estimated.check_reference(self.reference[self.estimated.name])
        self._check_are_groups("crossings", sum(self.crossings, ()))
        if self.checks is not None and not self.checks:
            raise InputError("checks is empty, so nothing would be checked. List some, or leave it out.")
        for name, tolerance in (self.checks or {}).items():
            self._check_tolerance(name, tolerance)
        self._check_names()

    def _check_controls(self) -> None:
        barred = {
            "a group": self.groups,
            "the decision's source": [self.decision or self.score],
            "the person": [self.person],
        }
        object.__setattr__(self, "controls", checked_controls(self.controls, barred))
        if self.controls:
            refuse_probabilities(self.group_probabilities, "controls")
        if self.controls and not (self.has_decision or self.is_regression):
            raise InputError("controls need a threshold or a decision column.")

    def _check_names(self) -> None:
        names = list(map(fold, self.decision_names))
        if len(names) > 2 or not all(names) or len(set(names)) < len(names):
            raise InputError(
                'decision_names: name decision 1, and then decision 0 if you wish, as in ["approved", "declined"].'
            )
        if self.outcome_name is not None and not fold(self.outcome_name):
            raise InputError('outcome_name is empty. Give words such as "repaid", or leave it out.')

    def _adopt_purpose(self, name: str) -> None:
        if name not in PURPOSES:
            raise InputError(f"purpose: there is no purpose {name!r}. {suggestion(name, PURPOSES)}")
        purpose = PURPOSES[name]
        if purpose.favorable is not None:
            if self.favorable not in (None, purpose.favorable):
                effect, mirrored = ("helps", "fpr") if purpose.favorable else ("harms", "fnr")
                raise InputError(
                    f"purpose: {name} means that decision 1 {effect} people, but favorable is {self.favorable}. "
                    f"If that is so, check {mirrored}_gap and {mirrored}_ratio in place of a purpose."
                )
            object.__setattr__(self, "favorable", purpose.favorable)
        for check in purpose.checks:
            if lacking := self._lacking(self._effective_name(check)):
                raise InputError(f"purpose: {name} checks {check}, which needs {lacking}.")

    def _check_tolerance(self, name: str, tolerance: Tolerance) -> None:
        if name not in CHECKS:
            raise InputError(f"checks: there is no check {name!r}. {suggestion(name, CHECKS)}")
        parity = PARITY_CHECKS.get(name)
        upper_ratio = CHECKS[name].is_ratio and not CHECKS[name].fails_under(self.favorable_decision)
        is_unbounded = self.is_regression and not parity
        least, most = (1 / _LARGEST_RATIO, _LARGEST_RATIO) if upper_ratio else (0, inf if is_unbounded else 1)
        if tolerance != "auto" and not (isinstance(tolerance, int | float) and least <= tolerance <= most):
            why = ""
            if parity and parity.is_ratio and not upper_ratio:
                why = f" With decision {self.favorable_decision} favourable, the harm is a low ratio."
            raise InputError(
                f"checks: the tolerance of {name} must lie from {least} to {most}, not {tolerance!r}.{why}"
            )
        if name == "mean_gap" and isinstance(tolerance, int | float) and tolerance > _LARGEST_MEAN_GAP:
            raise InputError(
                f"checks: the tolerance of mean_gap is in standard deviations of the scores, such as 0.3, and not in "
                f"the amount's units. It can be {_LARGEST_MEAN_GAP} at most, not {tolerance:g}."
            )
        if lacking := self._lacking(self._effective_name(name)):
            raise InputError(f"checks: {name} needs {lacking}.")

    def _effective_name(self, check: str) -> str:
        return "predictive_parity" if self.raw_score and check == "calibration" else check

    def _lacking(self, check: str) -> str | None:
        if check in AMOUNT_CHECKS and not self.is_regression:
            return "a regression model: --task regression"
        if check in SCORE_CHECKS and not (self.score or self.class_scores):
            return "a score column"
        if CHECKS[check].needs_labels and self.label is None:
            return "a label column"
        if CHECKS[check].metrics == ("treatment_rate",) and self.treated is None:
            return "a treated column"
        if check in PARITY_CHECKS and not self.has_decision:
            return "a threshold or a decision column"
        if check in CONDITIONAL_CHECKS and not self.controls:
            return "a legitimate factor to compare by: name one with --control (controls = [...])"
        if check == "predictive_parity" and not self.raw_score:
            return "--raw-score (raw_score = true); for probabilities, calibration is the stronger check"
        return None

    @property
    def covariates(self) -> dict[str, CovariateKind]:
        return super().covariates | dict.fromkeys(self.controls, "control")

    @property
    def favorable_decision(self) -> int:
        return 1 if self.favorable is None else int(self.favorable)

    @property
    def tolerances(self) -> dict[str, float | None]:
        """The checks that run: the purpose's and those listed, or else the default ones that the columns allow.

        None stands for a default that follows the outcome rate (see verdicts.default_tolerance).
        """
        purpose = PURPOSES.get(self.purpose or "")
        preset = (*purpose.checks, *purpose.optional) if purpose else () if self.checks else DEFAULT_CHECKS
        if preset and (self.favorable is not None or PARITY_CHECKS.keys() & preset):
            preset = (*preset, TREATMENT_CHECK)
        if preset:
            preset = (*preset, *(() if purpose else AMOUNT_CHECKS), *CONDITIONAL_CHECKS)
        return self._tolerances_of({**dict.fromkeys(preset, "auto"), **(self.checks or {})})

    def _tolerances_of(self, asked: Mapping[str, float | str]) -> dict[str, float | None]:
        found: dict[str, float | None] = {}
        for listed, value in asked.items():
            name, stated = self._effective_name(listed), None if value == "auto" else float(value)
            if not self._lacking(name):
                check = PARITY_CHECKS.get(name) or AMOUNT_CHECKS.get(name)
                found[name] = check.tolerance(stated, self.favorable_decision) if check else stated
        return found

    @property
    def needs_favorable(self) -> bool:
        """Whether a check's verdict depends on which decision people want."""
        return not self.is_multiclass and any(CHECKS[name].needs_favorable for name in self.tolerances)

    @property
    def class_name(self) -> str | None:
        """See class_specs.py."""
        return None

    @property
    def budget_share(self) -> float:
        """Its share of the chance of a false failure. The classes of one model divide that among them."""
        return 1.0

    @property
    def terms(self) -> Terms:
        return Terms(
            outcome_name=self.outcome_name,
            decision_names=self.decision_names,
            favorable=None if self.favorable is None and not self.needs_favorable else self.favorable_decision,
            label=self.label or "label",
            positive=None if self.positive is None else str(self.positive),
            raw_score=self.raw_score,
            amount_threshold=self.threshold if self.is_regression else None,
        )

    @property
    def score_check(self) -> str | None:
        return next((name for name in SCORE_CHECKS if name in self.tolerances), None)

    @property
    def families(self) -> list[tuple[int, ...]]:
        """The audited sets of positions in `attributes`: everyone, each group alone, and the crossings.

        Then come the same within each segment column, and within the crossing of those.
        """
        groups, segments = range(len(self.compared)), range(len(self.compared), len(self.attributes))
        extra = [tuple(sorted({self.compared.index(name) for name in names})) for names in self.crossings]
        of_groups = [(), *((k,) for k in groups), *extra, tuple(groups)]
        of_segments = [(), *((k,) for k in segments), tuple(segments)]
        return list(dict.fromkeys((*family, *within) for within in of_segments for family in of_groups))


AUDIT_OPTIONS = options_of(AuditSpec)


def spec_from(**options: Any) -> AuditSpec:
    """From options as Python callers write them: see `as_declared`."""
    return AuditSpec(**as_declared(AUDIT_OPTIONS, options))
