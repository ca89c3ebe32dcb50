"""What to audit: the options that `fairmon audit`, `fairmon.audit()` and monitors share."""

import re
from dataclasses import dataclass, field
from math import isfinite
from typing import Literal
from unicodedata import normalize

from fairmon.config.checks import DEFAULT_CHECKS, MEANINGS, PARITY_CHECKS, PURPOSES, SCORE_CHECKS, needs_labels
from fairmon.errors import InputError, suggestion

Value = str | bool | int | float
Tolerance = float | Literal["auto"]

# Above this, a ratio is more likely a percentage written by mistake.
_LARGEST_RATIO = 10
UNKNOWN_VALUES = (
    "Unknown",
    "Not provided",
    "Information not provided",
    "Not applicable",
    "Not available",
    "Race not available",
    "Ethnicity not available",
    "Sex not available",
    "Free form text only",
    "Information not provided by applicant in mail, Internet, or telephone application",
    "Not specified",
    "Not stated",
    "Not reported",
    "Not disclosed",
    "Undisclosed",
    "Unspecified",
    "Declined",
    "Declined to answer",
    "Decline to answer",
    "Declined to state",
    "Decline to state",
    "Decline to self-identify",
    "Prefer not to say",
    "Prefer not to answer",
    "Refused",
    "Missing",
    "N/A",
    "NA",
    "NaN",
    "#N/A",
    "NULL",
    "?",
    "-",
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))


def fold(text: object) -> str:
    """The form in which names and values are compared: letter case and spacing do not count."""
    return " ".join(normalize("NFKC", str(text)).translate(_INVISIBLE).casefold().split())


def loose(name: str) -> str:
    """A column name without letter case, spaces, dashes or underscores."""
    return re.sub(r"[\s_-]+", "", fold(name))


@dataclass(frozen=True, kw_only=True)
class AuditSpec:
    """See docs/reference.md for each option."""

    groups: tuple[str, ...] = ()
    score: str | None = None
    label: str | None = None
    decision: str | None = None
    threshold: float | None = None
    positive: Value | None = None
    selected: Value | None = None
    favorable: Literal[0, 1] | None = None
    weight: str | None = None
    person: str | None = None
    reference: dict[str, Value] = field(default_factory=dict)
    where: str | None = None
    raw_score: bool = False
    purpose: str | None = None
    checks: dict[str, Tolerance] | None = None
    strict: bool = False
    crossings: tuple[tuple[str, ...], ...] = ()
    bands: dict[str, tuple[float, ...]] = field(default_factory=dict)
    labels_for_decision: Literal[0, 1] | None = None
    max_rejected_share: float = 0.01
    min_cell: int = 11
    unknown: tuple[str, ...] = UNKNOWN_VALUES
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", tuple(dict.fromkeys(self.groups)))
        if not self.groups or not all(map(fold, self.groups)):
            raise InputError("groups: name at least one column, such as race or sex.")
        if self.score is None and self.decision is None:
            raise InputError("Name a score column, a decision column, or both.")
        if self.threshold is not None:
            self._check_threshold(self.threshold)
        if self.favorable not in (None, 0, 1):
            raise InputError(f"favorable is the decision that people want, 1 or 0, not {self.favorable!r}.")
        self._check_rows()
        if self.purpose is not None:
            self._adopt_purpose(self.purpose)
        named = {"reference": self.reference, "crossings": sum(self.crossings, ()), "bands": self.bands}
        for option, columns in named.items():
            for column in columns:
                if column not in self.groups:
                    raise InputError(f"{option}: {column!r} is not a group. {suggestion(column, self.groups)}")
        if self.checks is not None and not self.checks:
            raise InputError("checks is empty, so nothing would be checked. List some, or leave it out.")
        for name, tolerance in (self.checks or {}).items():
            self._check_tolerance(name, tolerance)

    def _check_rows(self) -> None:
        for column, edges in self.bands.items():
            if not edges or not all(map(isfinite, edges)) or list(edges) != sorted(set(edges)):
                raise InputError(f"bands: give the edges of {column!r} in rising order, as in [25, 60].")
        if self.labels_for_decision not in (None, 0, 1):
            raise InputError(f"labels_for_decision is 1 or 0, not {self.labels_for_decision!r}.")
        if self.labels_for_decision is not None and not (self.label and self.has_decision):
            raise InputError("labels_for_decision needs a label, and a threshold or a decision column.")
        if not 0 <= self.max_rejected_share <= 1:
            raise InputError(f"max_rejected_share must lie from 0 to 1, not {self.max_rejected_share!r}.")
        if self.min_cell < 1:
            raise InputError(f"min_cell must be at least 1, not {self.min_cell!r}.")

    def _check_threshold(self, threshold: float) -> None:
        if self.decision is not None:
            raise InputError("Give a threshold or a decision column, not both.")
        if not isfinite(threshold) or not (self.raw_score or 0 <= threshold <= 1):
            raise InputError(
                f"threshold: {threshold:g} is not a probability. "
                "If the scores are points or deciles, say so with --raw-score (raw_score = true)."
            )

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
        if name not in MEANINGS:
            raise InputError(f"checks: there is no check {name!r}. {suggestion(name, MEANINGS)}")
        parity = PARITY_CHECKS.get(name)
        upper_ratio = parity is not None and parity.is_ratio and parity.high_is_harm(self.favorable_decision)
        least, most = (1 / _LARGEST_RATIO, _LARGEST_RATIO) if upper_ratio else (0, 1)
        if tolerance != "auto" and not (isinstance(tolerance, int | float) and least <= tolerance <= most):
            why = ""
            if parity and parity.is_ratio and not upper_ratio:
                why = f" With decision {self.favorable_decision} favourable, the harm is a low ratio."
            raise InputError(
                f"checks: the tolerance of {name} must lie from {least} to {most}, not {tolerance!r}.{why}"
            )
        if lacking := self._lacking(self._effective_name(name)):
            raise InputError(f"checks: {name} needs {lacking}.")

    def _effective_name(self, check: str) -> str:
        return "predictive_parity" if self.raw_score and check == "calibration" else check

    def _lacking(self, check: str) -> str | None:
        if check in SCORE_CHECKS and self.score is None:
            return "a score column"
        if needs_labels(check) and self.label is None:
            return "a label column"
        if check in PARITY_CHECKS and not self.has_decision:
            return "a threshold or a decision column"
        if check == "predictive_parity" and not self.raw_score:
            return "--raw-score (raw_score = true); for probabilities, calibration is the stronger check"
        return None

    @property
    def cutoff(self) -> float | None:
        """The decision is 1 above this score. Raw scores have no natural default."""
        if self.decision is None and self.threshold is None and not self.raw_score:
            return 0.5
        return self.threshold

    @property
    def has_decision(self) -> bool:
        return self.decision is not None or self.cutoff is not None

    @property
    def decision_source(self) -> str:
        """In words that follow "the decision is"."""
        if not self.decision:
            return f"1 when {self.score} > {self.cutoff:.10g}"
        if self.selected is None:
            return f"read from {self.decision!r}"
        return f"1 when {self.decision} is {self.selected!r}"

    @property
    def required_columns(self) -> list[str]:
        """A row with no value in one of these is rejected."""
        return [name for name in (self.score, self.decision, self.weight) if name]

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
        found: dict[str, float | None] = {}
        for listed, value in {**dict.fromkeys(preset, "auto"), **(self.checks or {})}.items():
            name, stated = self._effective_name(listed), None if value == "auto" else float(value)
            if not self._lacking(name):
                parity = PARITY_CHECKS.get(name)
                found[name] = parity.tolerance(stated, self.favorable_decision) if parity else stated
        return found

    @property
    def needs_favorable(self) -> bool:
        """Whether a check's verdict depends on which decision people want."""
        return any(PARITY_CHECKS[name].needs_favorable for name in self.tolerances if name in PARITY_CHECKS)

    @property
    def score_check(self) -> str | None:
        return next((name for name in SCORE_CHECKS if name in self.tolerances), None)

    @property
    def families(self) -> list[tuple[int, ...]]:
        """The audited attribute sets, as positions in `groups`: everyone, each alone, the crossings."""
        everything = range(len(self.groups))
        extra = [tuple(sorted({self.groups.index(name) for name in names})) for names in self.crossings]
        return list(dict.fromkeys([(), *((k,) for k in everything), *extra, tuple(everything)]))
