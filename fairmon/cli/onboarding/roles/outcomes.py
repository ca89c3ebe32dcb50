"""What two-valued labels and decisions mean, which decision people want, and how the labels arrive."""

from dataclasses import replace

import numpy as np

from fairmon.auditing.verdicts.judge import labelled_decision
from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import Interview, Question
from fairmon.cli.onboarding.roles.draft import Roles
from fairmon.cli.onboarding.roles.labelled import LabelledSample, is_in
from fairmon.cli.onboarding.tables import SampledColumn, two_values
from fairmon.config.programme import top_share
from fairmon.ingest.vocabulary import outcome_key, two_valued_keys

_CLEAR_Z = 4


class Outcomes:
    """For a binary model."""

    def __init__(self, interview: Interview, roles: Roles) -> None:
        self._interview, self._roles, self._rows = interview, roles, LabelledSample(interview, roles)
        link = roles.labels
        counts = roles.label.all_counts if roles.label else None
        self._label_keys = {"1": "1"} if counts is None else two_valued_keys(counts)
        self._label_values = two_values(counts) if counts else {"1": "1"} if link else {}

    def settle(self) -> None:
        self._settle_confidence()
        interview, roles = self._interview, self._roles
        is_labelled = is_in("label", list(self._label_keys))
        is_events = len(self._label_values) == 1 and self._rows.ask(f"bool_or(NOT {is_labelled})")[0]
        if "missing_label" in interview.given:
            _choose_bit(interview, "missing_label", "", 0, "", is_optional=True)
        is_positive = self._settle_events(is_labelled) if is_events else self._settle_positive()
        decided = self._settle_decision(is_positive)
        self._settle_favorable()
        if self._label_values and not is_events:
            is_labelled = self._settle_selective(decided, is_labelled)
        if (self._label_values or (interview["against_rest"] and self._label_keys and roles.label)) and roles.time:
            self._rows.settle_delay(is_labelled, is_needed=bool(is_events or interview["missing_label"] is not None))

    def _settle_confidence(self) -> None:
        """A confidence in the predicted class goes with a different label under each decision."""
        interview, decision = self._interview, self._roles.decision
        if (
            decision is None
            or len(decision.outcomes) != 2
            or not self._rows.ask("min(score) >= 0.5 AND max(score) <= 1")[0]
        ):
            return
        keys, label = two_valued_keys(decision.counts), next(iter(self._label_values), None)
        is_label = f"if(label NOT NULL, {_holds('label', self._label_keys, label)}, NULL)"
        first, second = (
            self._rows.z(f"if({_holds('decision', keys, key)}, {is_label}, NULL)", "score") for key in decision.outcomes
        )
        if first * second < 0 and abs(first - second) >= _CLEAR_Z:
            interview.guess("score_of", "predicted", "it is the confidence in whichever class was predicted")
        elif not interview["score_of"] and not (first or second):
            interview.notes.append(
                f"{interview['score']!r} is never under 0.5. If it is the confidence in whichever class was predicted, "
                'set score_of = "predicted".'
            )
        if interview["score_of"] == "predicted":
            # It then says nothing of which label or decision is 1.
            self._roles = replace(self._roles, score=None)
            self._rows.forget_scores()

    def _settle_events(self, is_event: str) -> str | None:
        interview, ((key, spelled),) = self._interview, self._label_values.items()
        leaning = self._leaning(is_event, "score")
        is_positive = leaning > 0 or (leaning == 0 and key != "0")
        why = "GUESS: only events are listed, so a row with no match has the other outcome"
        text = "The labels seem to list events only. Which label does a row with no event get: 0 or 1?"
        _choose_bit(interview, "missing_label", text, int(not is_positive), why, is_optional=True)
        if (missing := interview["missing_label"]) is None:
            return None
        if self._roles.label and key != str(1 - missing):
            positive = spelled if missing == 0 else 0 if key == "1" else "(no event)"
            interview.guess("positive", positive, "the outcome that high scores predict")
        return is_event if missing == 0 else f"NOT {is_event}"

    def _settle_positive(self) -> str | None:
        label, values = self._roles.label, self._label_values
        if label is None or not values:
            return None
        rows = {key: _holds("label", self._label_keys, key) for key in values}
        key = self._settle_one("positive", label, values, rows, "score", "the outcome that high scores predict")
        return f"if({' OR '.join(rows.values())}, {rows.get(key, 'false')}, NULL)"

    def _settle_decision(self, is_positive: str | None) -> str | None:
        """SQL for whether the decision is 1."""
        interview, decision = self._interview, self._roles.decision
        if decision is None:
            threshold = interview["threshold"]
            return None if threshold is None else f"score > {threshold!r}"
        keys = two_valued_keys(decision.counts)
        rows = {key: _holds("decision", keys, key) for key in decision.outcomes}
        if len(rows) == 1 and decision.n_present < decision.counts.total():
            return self._settle_blanks(decision, *rows.items())
        # Error rates take decision 1 to predict the positive label.
        evidence = f"({is_positive})::INTEGER" if is_positive else "NULL::DOUBLE"
        if is_positive and self._roles.score:
            evidence = "score"
        why = "the decision that predicts the positive label" if is_positive else "the decision that counts as 1"
        return rows.get(self._settle_one("selected", decision, decision.outcomes, rows, evidence, why), "false")

    def _settle_blanks(self, decision: SampledColumn, written: tuple[str, str]) -> str:
        """For a decision of one value and blanks. It returns SQL for whether the decision is 1."""
        interview, (key, is_written) = self._interview, written
        text = f"Which decision does a blank {decision.name!r} stand for: 0 or 1?"
        why = f"GUESS: only {decision.outcomes[key]!r} is written, so a blank is the other decision"
        _choose_bit(interview, "missing_decision", text, int(key == "0"), why)
        if interview["missing_decision"] == 1:
            return f"NOT {is_written}"
        if key != "1" or interview["positive"] is not None:
            interview.guess("selected", decision.outcomes[key], "the decision that counts as 1")
        return is_written

    def _settle_one(
        self, setting: str, field: SampledColumn, values: dict[str, str], rows: dict[str, str], evidence: str, why: str
    ) -> str:
        """Which of a column's two values counts as 1. It returns that value's key."""
        interview = self._interview
        if setting in interview.given or not values:
            return outcome_key(interview.given.get(setting, 1))
        first, *rest = values
        leaning = self._leaning(f"if({' OR '.join(rows.values())}, {rows[first]}, NULL)", evidence)
        is_coded = set(values) <= {"0", "1"}
        if leaning:
            likely = [first if leaning > 0 else rest[0]]
        elif is_coded:
            likely = ["1"]
        else:
            # With nothing for it to predict, either value will do, as long as `favorable` agrees with it.
            wanted = [key for key in values if names.welcome(key)]
            wanted = wanted or [key for key in values if rest and names.welcome(key) is None]
            is_told = len(wanted) == 1 and (setting == "selected" or not self._roles.score)
            likely, why = wanted if is_told else list(values), "the value that counts as 1"
        if is_coded and likely == ["1"]:
            if setting == "selected" and outcome_key(interview["positive"]) == "0":
                # Left out, it would follow the positive label.
                interview.guess(setting, 1, why)
            return "1"
        noun = "is the outcome that the model predicts" if setting == "positive" else "counts as decision 1"
        text = f"Which value of {field.name!r} {noun}?"
        others = [values[key] for key in values if key not in likely]
        question = Question(setting, text, [values[key] for key in likely], allowed=others, why=why)
        return outcome_key(interview.choose(question))

    def _settle_favorable(self) -> None:
        interview, roles = self._interview, self._roles
        if interview["purpose"] in ("punitive", "assistive") or not (
            roles.decision or interview["top"] or interview["threshold"] is not None
        ):
            return
        clues = [
            _clue(interview["decision"], interview["selected"]),
            _clue(
                interview["label"], 0 if roles.label is None and interview["missing_label"] else interview["positive"]
            ),
            _clue(interview["score"], None),
        ]
        if interview["top"] or interview["treated"]:
            # People at risk of a bad outcome want a place in a programme, so the outcome's name is no clue.
            clues = [clues[0], _clue(interview["treated"], None)]
        is_wanted, clue = next(filter(None, clues), (True, ""))
        if roles.decision:
            unnamed = interview["positive"] if interview["against_rest"] and not roles.decision.outcomes else 1
            one = f"{roles.decision.name} = {unnamed if interview['selected'] is None else interview['selected']}"
        elif interview["top"]:
            one = f"a score in {top_share(interview['top'])}"
        else:
            one = f"a score above {interview['threshold']:g}"
        basis = f"from the word {clue!r}" if clue else "with nothing to go on"
        why = f"GUESS, {basis}: {one} {'is what people want' if is_wanted else 'harms people'}"
        text = f"Is {one} what people want, like an approval (1), or does it harm them, like a fraud flag (0)?"
        _choose_bit(interview, "favorable", text, int(is_wanted), f"{why}. If not, set {int(not is_wanted)}")

    def _settle_selective(self, decided: str | None, is_labelled: str) -> str:
        """SQL for whether a row has its label, which is null if it can never get one."""
        if decided is None:
            return is_labelled
        # In the kernel's order of states: label 0, label 1 and no label, each by decision.
        cells = [f"{is_labelled} AND", "false AND", f"NOT {is_labelled} AND"]
        counts = self._rows.ask(
            ", ".join(f"count(*) FILTER ({c} ({decided}) = {d})" for c in cells for d in (False, True))
        )
        if (only := labelled_decision(np.array([counts]))) is not None:
            self._interview.guess("labels_for_decision", only, f"only rows with decision {only} have labels")
        only = self._interview["labels_for_decision"]
        return is_labelled if only is None else f"if(({decided}) = {bool(only)}, {is_labelled}, NULL)"

    def _leaning(self, condition: str, evidence: str) -> int:
        """1 if `evidence` is clearly higher in the rows that meet the condition, -1 if clearly lower, else 0."""
        z = self._rows.z(condition, evidence)
        return int(np.sign(z)) if abs(z) >= _CLEAR_Z else 0


def _holds(column: str, keys: dict[str, str], key: str | None) -> str:
    """SQL for whether a cell is some spelling of one value."""
    return is_in(column, [text for text in keys if keys[text] == key])


def _clue(column: str | None, one: object) -> tuple[bool, str] | None:
    """Whether people want the value that counts as 1, and the word that says so."""
    key = "1" if one is None else outcome_key(one)
    word = column if key in ("0", "1") else str(one)
    if not word or (is_wanted := names.welcome(word)) is None:
        return None
    return is_wanted != (key == "0"), word


def _choose_bit(interview: Interview, key: str, text: str, guess: int, why: str, *, is_optional: bool = False) -> None:
    interview.choose_bit(Question(key, text, [str(guess)], allowed=["0", "1"], is_optional=is_optional, why=why))
