"""A programme with limited places, whose outreach changes outcomes: the rules for `top` and `treated`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fairmon.config.spelling import loose
from fairmon.config.terms import percent
from fairmon.errors import InputError

if TYPE_CHECKING:
    from fairmon.config.read_spec import ReadSpec

TREATMENT_OPTIONS = ("treated", "treated_value", "random_holdout")


def parse_share(given: Sequence[str]) -> float:
    """From 0.1 or 10%. The last that is given stands."""
    try:
        # An exponent gives the same double as the plain decimal would; dividing by 100 may not.
        return float("".join(given[-1].split()).replace(",", ".").replace("%", "e-2"))
    except ValueError:
        raise InputError(f"takes a share such as 0.1 or 10%, not {given[-1]!r}.") from None


def check_programme(spec: "ReadSpec") -> None:
    if spec.top is not None:
        if not 0 < spec.top < 1:
            raise InputError(f"top is a share between 0 and 1, such as 0.1 or 10% for the top tenth, not {spec.top:g}.")
        if spec.threshold is not None or spec.decision is not None:
            other = "a threshold" if spec.decision is None else "a decision column"
            raise InputError(f"Give top or {other}, not both. Each says who gets decision 1.")
        if not spec.score:
            raise InputError("top needs a score column to rank the rows by.")
    if not spec.treated and (spec.treated_value is not None or spec.random_holdout):
        key = "random_holdout" if spec.random_holdout else "treated_value"
        raise InputError(f"{key} needs treated, the name of the column that says who was treated.")
    for role in ("label", "score", "weight"):
        if spec.treated and loose(spec.treated) == loose(getattr(spec, role) or ""):
            raise InputError(f"treated: {spec.treated!r} is the {role}. Name the column that says who was acted on.")


def refuse_programme(what: str, options: Mapping[str, object]) -> None:
    """`what` trains models, and compares them at a threshold."""
    if options.get("treated") is not None:
        raise InputError(
            f"{what} cannot go with treated. The rows that were treated have no outcome to learn from, and a model "
            "of the rest would be untested on the people whom the programme is for."
        )
    if options.get("treated_value") is not None or options.get("random_holdout"):
        raise InputError(f"{what} cannot go with treated, and so not with treated_value or random_holdout.")
    if options.get("top") is not None:
        raise InputError(f"{what} cannot go with top, since it compares models at a threshold, and not by rank.")


def top_share(share: float) -> str:
    """Such as "the top 10%"."""
    return f"the top {100 * share:.10g}%"


def describe_unsplit(shares: Sequence[float]) -> str | None:
    """Why `top` gave all rows the same decision, if it did."""
    advice = "Change top, or name the column of who was really selected as the decision."
    if 0 in shares:
        return f"Nobody was selected, since the places are too few for the rows with the highest score. {advice}"
    if 1 in shares:
        return f"Everyone was selected, since most of the rows with the lowest score fit too. {advice}"
    return None


def describe_selection(spec: "ReadSpec", shares: Sequence[float], when: str = "") -> str:
    """`shares` has the share that was really selected, under each model version."""
    assert spec.top is not None
    sentences = [f"Equal scores are selected together, if more than half of them fit within {top_share(spec.top)}."]
    if shares:
        selected = " to ".join(dict.fromkeys(map(percent, (min(shares), max(shares)))))
        sentences.append(f"So {selected} of the rows{', by weight,' if spec.weight else ''} were selected{when}.")
    if spec.segments:
        sentences.append("All segments are ranked together, so one segment's share can be more or less.")
    if spec.where:
        sentences.append("Only the rows that match `where` are ranked.")
    return " ".join(sentences)
