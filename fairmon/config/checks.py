"""What each check compares, and which checks suit a purpose. Verdicts, expectations and the detector read this."""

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
}


@dataclass(frozen=True)
class ParityCheck:
    """Compares each group's rates with its best peer's. With several rates, the worst counts.

    The compared figure is each of `metrics`, or one minus it if `complemented`. A gap is the distance from the
    peer towards harm, and fails above the tolerance. A ratio is the group's figure over the peer's: it fails above
    the tolerance (1.25) if `high_is_harm`, and otherwise under it (0.8).
    """

    rates: tuple[Rate, ...]
    is_ratio: bool
    meaning: str
    of_favourable: bool = False  # compares rates of the favourable decision, whichever that is

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(rate.metric for rate in self.rates)

    @property
    def needs_labels(self) -> bool:
        return self.metrics != ("selection_rate",)

    @property
    def needs_favorable(self) -> bool:
        return self.rates[0].leans is not None

    def complemented(self, favorable: int) -> bool:
        return not favorable if self.of_favourable else self.rates[0].complement

    def high_is_harm(self, favorable: int) -> bool:
        return not self.of_favourable and self.rates[0].leans == 1 - favorable

    def tolerance(self, stated: float | None, favorable: int) -> float:
        """The limit on the observed figure. Where a high ratio is the harm, 0.8 means 1.25."""
        value = (DEFAULT_RATIO if self.is_ratio else DEFAULT_GAP) if stated is None else stated
        return 1 / value if self.is_ratio and self.high_is_harm(favorable) and value < 1 else value


def _favourable(*rates: str, is_ratio: bool = False, meaning: str) -> ParityCheck:
    return ParityCheck(tuple(RATES[name] for name in rates), is_ratio, meaning, of_favourable=True)


PARITY_CHECKS = {
    "independence": _favourable("selection_rate", meaning="groups should get the favourable decision about as often"),
    "separation": _favourable("tpr", "fpr", meaning="groups with the same outcome should get the same decisions"),
    "four_fifths": _favourable(
        "selection_rate", is_ratio=True, meaning="a group's favourable rate should be near the reference's"
    ),
    **{
        f"{name}_{scale}": ParityCheck((rate,), scale == "ratio", f"groups should have about the same {rate.words}")
        for name, rate in RATES.items()
        for scale in ("gap", "ratio")
    },
}
SCORE_CHECKS = {
    "calibration": "scores should match outcome rates",
    "predictive_parity": "equal scores should mean equal outcome rates",
}
# Every check, and what it asks for.
MEANINGS = SCORE_CHECKS | {name: check.meaning for name, check in PARITY_CHECKS.items()}
DEFAULT_CHECKS = ("calibration", "independence", "separation", "four_fifths")


def needs_labels(check: str) -> bool:
    return check in SCORE_CHECKS or PARITY_CHECKS[check].needs_labels


def fails_under(check: str, favorable: int) -> bool:
    """Whether the check fails when its observed figure is under the tolerance, and not above it."""
    parity = PARITY_CHECKS.get(check)
    return parity is not None and parity.is_ratio and not parity.high_is_harm(favorable)


@dataclass(frozen=True)
class Purpose:
    checks: tuple[str, ...]
    optional: tuple[str, ...] = ()  # run when the columns allow
    favorable: Literal[0, 1] | None = None  # where the purpose itself says what decision 1 does to people


PURPOSES = {
    # A gap is blind where errors are rare, and a ratio where they are common.
    "punitive": Purpose(("fpr_gap", "fpr_ratio"), favorable=0),
    "assistive": Purpose(("fnr_gap", "fnr_ratio"), favorable=1),
    "hiring": Purpose(("four_fifths",)),
    "lending": Purpose(("four_fifths",), optional=("calibration",)),
    "risk_score": Purpose(("calibration",)),
}
