"""Decisions and outcomes in the user's own words, or else in plain ones. Every sentence is built of these."""

from dataclasses import dataclass
from math import floor, isfinite, log10
from typing import Any, NamedTuple

# For each rate: the outcome and the decision of those whom it is taken over, and the 1 or 0 that it counts.
_RATES: dict[str, tuple[int | None, int | None, int]] = {
    "selection_rate": (None, None, 1),
    "tpr": (1, None, 1),
    "fnr": (1, None, 0),
    "fpr": (0, None, 1),
    "ppv": (None, 1, 1),
    "fdr": (None, 1, 0),
    "npv": (None, 0, 0),
}


def percent(rate: float) -> str:
    """Never rounded to none or all."""
    nearest_end = min(rate, 1 - rate)
    return f"{rate:.{1 if nearest_end < 1e-12 or nearest_end >= 0.01 else 2 if nearest_end >= 0.001 else 3}%}"


def amount(value: float, difference: float = 0) -> str:
    """With three digits, or whole, and with enough to show two digits of its `difference` from another."""
    if not isfinite(value) or not value:
        return f"{abs(value):g}"
    decimals = 2 - floor(log10(abs(value)))
    if difference > 1e-12 * abs(value):
        decimals = max(decimals, min(1 - floor(log10(difference)), 2 + max(decimals, 0)))
    return f"{value:,.{max(decimals, 0)}f}" if 1e-6 <= abs(value) < 1e15 else f"{value:.3g}"


def is_one_way(ecce: Any, outcome_rate: Any, expected_rate: Any) -> Any:
    """Whether outcomes depart from those expected mostly in one direction. It takes numbers or arrays."""
    return abs(outcome_rate - expected_rate) > ecce / 2


class RateWords(NamedTuple):
    """A rate as something that happens to people."""

    among: str  # "those who repaid", or "" for all
    event: str  # "are approved"

    def clause(self, who: str) -> str:
        """As in "among those who repaid, women are approved"."""
        return f"among {self.among}, {who} {self.event}" if self.among else f"{who} {self.event}"

    @property
    def is_negated(self) -> bool:
        """Then the opposite rate reads better: nobody says "not flagged less often"."""
        return self.event.split()[1:2] == ["not"]

    @property
    def in_the_past(self) -> "RateWords":
        verb, space, rest = self.event.partition(" ")
        return self._replace(event={"are": "were", "get": "got"}.get(verb, verb) + space + rest)


@dataclass(frozen=True, kw_only=True)
class Terms:
    outcome_name: str | None
    decision_names: tuple[str, ...]
    favorable: int | None  # None where nobody has said, and no check assumes it
    label: str
    positive: str | None
    raw_score: bool
    amount_threshold: float | None = None  # for regression, a label above this counts as 1

    def get(self, decision: int) -> str:
        """What people with this decision do or are: "are approved"."""
        names = self.decision_names
        if not names and self.favorable is not None:
            return f"get the {'' if decision == self.favorable else 'un'}favourable decision"
        one = names[0] if names else "selected"
        return f"are {one if decision else names[1] if len(names) > 1 else f'not {one}'}"

    @property
    def favourable_name(self) -> str:
        """Such as "approved" or "not flagged", or "" where the user has not named the decisions."""
        return self.get(int(self.favorable != 0)).removeprefix("are ") if self.decision_names else ""

    def had(self, outcome: int) -> str:
        """What people with this label did: "repaid", or "had not repaid"."""
        if name := self.outcome_name:
            verb, _, rest = name.partition(" ")
            return name if outcome else f"{verb} not {rest}" if verb in ("were", "are") else f"had not {name}"
        if self.amount_threshold is not None:
            return f"had {self.label} {'above' if outcome else 'up to'} {self.amount_threshold:,.10g}"
        if self.positive is None:
            return f"had {self.label}={outcome}"
        return f"had {self.label}{'=' if outcome else ' other than '}{self.positive}"

    def rate(self, metric: str, *, complemented: bool = False) -> RateWords:
        """For one of the kernel's rates, or for one minus it."""
        if metric == "accuracy":
            return RateWords("", f"get {'a wrong' if complemented else 'the right'} decision")
        if metric == "treatment_rate":
            return RateWords(f"those who {self.get(1)}", "are not treated" if complemented else "are treated")
        outcome, decision, counted = _RATES[metric]
        if decision is not None:
            return RateWords(f"those who {self.get(decision)}", self.had(counted ^ complemented))
        return RateWords("" if outcome is None else f"those who {self.had(outcome)}", self.get(counted ^ complemented))

    def plainest_rate(self, metric: str, *, complemented: bool) -> tuple[RateWords, bool]:
        """The same, or the opposite rate where that reads better; and whether it is the opposite."""
        is_turned = self.rate(metric, complemented=complemented).is_negated
        return self.rate(metric, complemented=complemented != is_turned), is_turned

    @property
    def expected(self) -> str:
        """What follows the outcome rate that a group's scores lead one to expect."""
        return "of all people with the same scores" if self.raw_score else "predicted"

    def score_harm(self, who: str, direction: str | None, *, past: bool = False) -> str:
        """`direction` is "above" where outcomes run above those expected, and None where they run both ways."""
        if self.raw_score and direction and self.outcome_name:
            return (
                f"at the same score, {who} {self.had(1)} {'more' if direction == 'above' else 'less'} often than others"
            )
        who = "everyone" if who == "people" else who
        if self.raw_score:
            return f"the same score {'meant' if past else 'means'} a different outcome for {who}"
        if direction:
            return f"scores {'were' if past else 'are'} too {'low' if direction == 'above' else 'high'} for {who}"
        return f"scores {'did' if past else 'do'} not match outcomes for {who}"
