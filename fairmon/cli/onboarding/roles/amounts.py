"""A regression model: its predicted amount, the true one, and whether people want more or less."""

from collections.abc import Sequence

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import Question
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.candidates import Ranks, best
from fairmon.cli.onboarding.roles.draft import Draft
from fairmon.cli.onboarding.roles.labelled import LabelledSample
from fairmon.cli.onboarding.roles.labels import settle_label_column
from fairmon.cli.onboarding.roles.predictions import settle_decimal
from fairmon.cli.onboarding.tables import SampledColumn
from fairmon.errors import InputError
from fairmon.text import listing

# A prediction's mean and spread may be this many times the true amount's, and its mean this many times smaller.
_SAME_SCALE = 3
_FORECAST = names.PREDICTED | names.ESTIMATED
_NO_SUBJECT = _FORECAST | names.LABEL | {"model"}


def predicted_amounts(fields: Sequence[SampledColumn]) -> Ranks:
    found = [field for field in candidates.measures(fields) if not field.words & names.BOUND]
    return [[f for f in found if f.words & words] for words in (names.PREDICTED, names.ESTIMATED, names.SCORE)]


def true_amounts(score: SampledColumn, fields: Sequence[SampledColumn]) -> Ranks:
    """`actual_price` goes with `predicted_price`, and so does `price`. So may a lone number in another file."""
    found = [f for f in candidates.measures(fields) if f is not score and not f.words & _FORECAST]
    subject = score.words - _NO_SUBJECT if score.words & _FORECAST else frozenset()
    named = [f for f in found if f.words & names.TRUE and (f.words - names.TRUE <= subject or has_scale_of(score, f))]
    namesakes = [f for f in found if subject and f.words - names.TRUE == subject]
    joined = [f for f in found if f.table is not score.table and not any(candidates.attributes(f.table.fields))]
    return [
        [field for field in namesakes if field.words & names.TRUE],
        named,
        namesakes,
        [field for field in joined if has_scale_of(score, field)],
    ]


def has_scale_of(score: SampledColumn, label: SampledColumn) -> bool:
    (mean, spread), (true_mean, true_spread) = score.moments, label.moments
    allowed = max(2 * spread, (1 - 1 / _SAME_SCALE) * max(abs(mean), abs(true_mean)))
    return abs(mean - true_mean) <= allowed and spread <= _SAME_SCALE * true_spread


def settle_predictions(draft: Draft) -> None:
    fields = draft.free(draft.log)
    ranks = predicted_amounts(fields)
    paired = [f for f in best(ranks) if best(true_amounts(f, draft.free(draft.log, *draft.sides)))]
    amounts = candidates.named_amounts(fields)
    why = "" if best(ranks) else "GUESS: it is named like an amount"
    score = draft.roles.score = draft.choose(
        "score", "Which column holds the predicted amount?", [paired, *ranks, [] if best(ranks) else amounts], why=why
    )
    if score is None:
        raise InputError(
            f"{draft.log.name}: no column looks like a predicted amount. Name it with --score. "
            f"Its columns are {listing((field.name for field in draft.log.fields), most=30)}."
        )
    settle_decimal(draft)


def settle_label(draft: Draft) -> None:
    score, fields = draft.roles.score, draft.free(*draft.sides, draft.log)
    assert score
    ranks = [*true_amounts(score, fields), candidates.empty_labels(fields)]
    others = [] if best(ranks) else [f for f in candidates.measures(fields) if has_scale_of(score, f)]
    why = "" if all(f.words & names.TRUE for f in best(ranks)) else f"GUESS: it seems to be what {score.name} predicts"
    settle_label_column(draft, "Which column holds the true amount?", ranks, others, why)


def settle_meaning(draft: Draft) -> None:
    interview, roles = draft.interview, draft.roles
    assert roles.score
    _settle_direction(draft, roles.score)
    if "missing_label" in interview.given:
        interview.choose_bit(Question("missing_label", "", [], allowed=["0", "1"], is_optional=True))
    if not (label := roles.label) or not label.numbers:
        return
    if roles.score.numbers and not has_scale_of(roles.score, label):
        interview.notes.append(
            f"{roles.score.name!r} averages {roles.score.moments[0]:,.6g} and {label.name!r} {label.moments[0]:,.6g}. "
            "Both must be in the same units, so undo any logarithm or scaling first."
        )
    if roles.time:
        LabelledSample(interview, roles).settle_delay(is_needed=interview["missing_label"] is not None)
    if (
        roles.labels
        and roles.labels.share_of_log < 0.5
        and label.numbers.low > 0
        and interview["missing_label"] is None
    ):
        interview.notes.append(
            f"Only {roles.labels.share_of_log:.0%} of the log has a label. If a row with none stands for an amount of "
            "0, as with claims, set missing_label = 0."
        )


def _settle_direction(draft: Draft, score: SampledColumn) -> None:
    interview = draft.interview
    if interview["purpose"] in ("punitive", "assistive"):
        return
    clues = ((names.more_is_welcome(name), name) for name in (score.name, interview["label"]) if name)
    is_wanted, clue = next((each for each in clues if each[0] is not None), (True, ""))
    basis = f"from the word {clue!r}" if clue else "with nothing to go on"
    why = f"GUESS, {basis}: people want {'more' if is_wanted else 'less'}. If not, set {int(not is_wanted)}"
    text = f"Do people want a higher {score.name!r}, like a credit limit (1), or a lower one, like a price (0)?"
    # On a terminal there is no default without a clue, so that Enter cannot decide it.
    likely = ["1", "0"] if interview.is_terminal and not clue else [str(int(bool(is_wanted)))]
    interview.choose_bit(Question("favorable", text, likely, allowed=["0", "1"], why=why))
