"""Every check, and which checks suit a purpose. Verdicts, detectors, expectations and pages all read this."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_GAP, DEFAULT_RATIO = 0.1, 0.8


@dataclass(frozen=True)
class Rate:
    """A rate that can be checked: a metric of the kernel, or one minus it."""

    words: str
    metric: str
    # The decision that a high rate leans towards: more of it is given, or more of it is undeserved.
    # None where a high rate is good whichever decision people want.
    leans: Literal[0, 1] | None
    complement: bool = False
    among: str = ""  # the rows that it is taken over


_POSITIVE, _NEGATIVE = " among rows with a positive label", " among rows with a negative label"
_SELECTED, _REFUSED = " among labelled rows with decision 1", " among labelled rows with decision 0"
RATES = {
    "selection_rate": Rate("selection rate", "selection_rate", 1),
    "tpr": Rate("true positive rate", "tpr", 1, among=_POSITIVE),
    "fnr": Rate("false negative rate", "fnr", 0, among=_POSITIVE),
    "fpr": Rate("false positive rate", "fpr", 1, among=_NEGATIVE),
    "tnr": Rate("true negative rate", "fpr", 0, complement=True, among=_NEGATIVE),
    "ppv": Rate("positive predictive value", "ppv", 0, among=_SELECTED),
    "fdr": Rate("false discovery rate", "fdr", 1, among=_SELECTED),
    "npv": Rate("negative predictive value", "npv", 1, among=_REFUSED),
    "for": Rate("false omission rate", "npv", 0, complement=True, among=_REFUSED),
    "accuracy": Rate("accuracy", "accuracy", None, among=" among labelled rows"),
    "treatment": Rate("treatment rate", "treatment_rate", 1, among=" among rows with decision 1"),
}


@dataclass(frozen=True, kw_only=True)
class Check:
    """A limit on one figure of each group. As it stands, it limits ECCE, whose default tolerance follows the data."""

    name: str
    title: str
    heading: str  # of a narrow column
    meaning: str  # what it asks for
    figure: str  # what it observes
    is_ratio: bool = False

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("ecce",)

    @property
    def needs_labels(self) -> bool:
        return self.metrics not in (("selection_rate",), ("treatment_rate",))

    @property
    def needs_favorable(self) -> bool:
        return False

    def fails_under(self, favorable: int) -> bool:
        """Whether it fails when its figure is under the tolerance, and not above it."""
        return False


@dataclass(frozen=True, kw_only=True)
class ParityCheck(Check):
    """Compares each group's rates with its best peer's. With several rates, the worst counts.

    The compared figure is each of `metrics`, or one minus it if `complemented`. A gap is the distance from the
    peer towards harm, and fails above the tolerance. A ratio is the group's figure over the peer's: it fails above
    the tolerance (1.25) if `high_is_harm`, and otherwise under it (0.8).
    """

    rates: tuple[Rate, ...]
    # Its rates are those of this decision, whether that is coded 1 or 0.
    decision: Literal["favourable", "unfavourable"] | None = None
    default_tolerance: float | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(rate.metric for rate in self.rates)

    @property
    def needs_favorable(self) -> bool:
        return self.rates[0].leans is not None

    def complemented(self, favorable: int) -> bool:
        if self.decision is None:
            return self.rates[0].complement
        return (self.decision == "favourable") != bool(favorable)

    def high_is_harm(self, favorable: int) -> bool:
        if self.decision is None:
            return self.rates[0].leans == 1 - favorable
        return self.decision == "unfavourable"

    def fails_under(self, favorable: int) -> bool:
        return self.is_ratio and not self.high_is_harm(favorable)

    def tolerance(self, stated: float | None, favorable: int) -> float:
        """The limit on the observed figure. Where a high ratio is the harm, 0.8 means 1.25."""
        default = self.default_tolerance or (DEFAULT_RATIO if self.is_ratio else DEFAULT_GAP)
        value = default if stated is None else stated
        return 1 / value if self.is_ratio and self.high_is_harm(favorable) and value < 1 else value


@dataclass(frozen=True, kw_only=True)
class ConditionalCheck(ParityCheck):
    """The same among people who are alike in their controls: the peer's rate is taken with the group's mix of them."""


@dataclass(frozen=True, kw_only=True)
class AmountCheck(Check):
    """For regression: compares a mean of each group with its best peer's, and fails above the tolerance."""

    metric: str
    default_tolerance: float

    @property
    def metrics(self) -> tuple[str, ...]:
        return (self.metric,)

    @property
    def needs_labels(self) -> bool:
        return self.metric != "mean_score"

    @property
    def needs_favorable(self) -> bool:
        return self.metric == "mean_score"

    def tolerance(self, stated: float | None, favorable: int) -> float:
        """A ratio of 0.8 means 1.25."""
        value = self.default_tolerance if stated is None else stated
        return 1 / value if self.is_ratio and value < 1 else value


def _check_of_rate(name: str, scale: str) -> ParityCheck:
    rate = RATES[name]
    return ParityCheck(
        name=f"{name}_{scale}",
        title=f"{name.upper() if len(name) == 3 else rate.words.capitalize()} {scale}",
        heading=f"{name}_{scale}",
        meaning=f"groups should have about the same {rate.words}",
        figure=f"{'Ratio of' if scale == 'ratio' else 'Gap in'} {rate.words}",
        rates=(rate,),
        is_ratio=scale == "ratio",
    )


_ALL = (
    Check(
        name="calibration",
        title="Calibration",
        heading="calib",
        meaning="scores should match outcome rates",
        figure="Calibration error (ECCE)",
    ),
    Check(
        name="predictive_parity",
        title="Predictive parity",
        heading="pred",
        meaning="equal scores should mean equal outcome rates",
        figure="Gap in outcomes at equal scores",
    ),
    ParityCheck(
        name="independence",
        title="Independence",
        heading="indep",
        meaning="groups should get the favourable decision about as often",
        figure="Gap in favourable decisions",
        rates=(RATES["selection_rate"],),
        decision="favourable",
    ),
    ParityCheck(
        name="separation",
        title="Separation",
        heading="sep",
        meaning="groups with the same outcome should get the same decisions",
        figure="Gap in error rates",
        rates=(RATES["tpr"], RATES["fpr"]),
        decision="favourable",
    ),
    ParityCheck(
        name="four_fifths",
        title="Four-fifths",
        heading="4/5",
        meaning="a group's favourable rate should be near the reference's",
        figure="Ratio of favourable decisions",
        rates=(RATES["selection_rate"],),
        decision="favourable",
        is_ratio=True,
    ),
    ConditionalCheck(
        name="conditional_independence",
        title="Conditional independence",
        heading="c-indep",
        meaning="comparable people should get the favourable decision about as often",
        figure="Gap among comparable people",
        rates=(RATES["selection_rate"],),
        decision="favourable",
    ),
    ConditionalCheck(
        name="conditional_four_fifths",
        title="Conditional four-fifths",
        heading="c-4/5",
        meaning="a group's favourable rate should be near that of comparable people in the reference",
        figure="Ratio among comparable people",
        rates=(RATES["selection_rate"],),
        decision="favourable",
        is_ratio=True,
    ),
    # It is stricter than four-fifths only where the reference is refused less than one time in twenty.
    ParityCheck(
        name="unfavorable_ratio",
        title="Unfavourable ratio",
        heading="unfav",
        meaning="no group should be singled out for the unfavourable decision",
        figure="Ratio of unfavourable decisions",
        rates=(RATES["selection_rate"],),
        decision="unfavourable",
        is_ratio=True,
        default_tolerance=5,
    ),
    AmountCheck(
        name="mean_gap",
        title="Mean gap",
        heading="mean",
        meaning="groups should get about the same amounts",
        figure="Gap, in standard deviations",
        metric="mean_score",
        default_tolerance=0.3,
    ),
    AmountCheck(
        name="error_ratio",
        title="Error ratio",
        heading="error",
        meaning="predictions should be about as accurate for every group",
        figure="Ratio of mean absolute errors",
        metric="mae",
        is_ratio=True,
        default_tolerance=1.25,
    ),
    *(_check_of_rate(name, scale) for name in RATES for scale in ("gap", "ratio")),
)
CHECKS = {check.name: check for check in _ALL}
PARITY_CHECKS = {check.name: check for check in _ALL if isinstance(check, ParityCheck)}
SCORE_CHECKS = {check.name: check for check in _ALL if type(check) is Check}
AMOUNT_CHECKS = {check.name: check for check in _ALL if isinstance(check, AmountCheck)}
CONDITIONAL_CHECKS = {check.name: check for check in _ALL if isinstance(check, ConditionalCheck)}
DEFAULT_CHECKS = ("calibration", "independence", "separation", "four_fifths")
# The default checks pass 8% refused against 0.4%. This one joins them in an audit where it sees what they miss.
RESERVE_CHECK = "unfavorable_ratio"
# With a treated column, this joins the default checks and a purpose's. It sees who is selected but not served.
TREATMENT_CHECK = "treatment_ratio"


@dataclass(frozen=True)
class Purpose:
    checks: tuple[str, ...]
    optional: tuple[str, ...] = ()  # run when the columns allow
    favorable: Literal[0, 1] | None = None  # where the purpose itself says what decision 1 does to people


# A gap is blind near 0 and 1, and a rate's ratio is blind near 1. There the ratio of its complement sees.
PURPOSES = {
    "punitive": Purpose(("fpr_gap", "fpr_ratio", "tnr_ratio"), favorable=0),
    "assistive": Purpose(("fnr_gap", "fnr_ratio", "tpr_ratio"), favorable=1),
    "hiring": Purpose(("four_fifths", "unfavorable_ratio")),
    "lending": Purpose(("four_fifths", "unfavorable_ratio"), optional=("calibration",)),
    "risk_score": Purpose(("calibration",)),
}
