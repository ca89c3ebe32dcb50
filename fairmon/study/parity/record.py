"""What a search tried and found, as data. Pages, JSON and CSV all show these figures."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.exports import plain
from fairmon.ingest.fates import RowCount
from fairmon.interventions.trees import PlainXGBClassifier
from fairmon.metrics.arrays import Bools
from fairmon.registry.alternatives.contest import Aim, Contest, Outcome
from fairmon.registry.alternatives.impact import ApprovalRows, Approvals
from fairmon.registry.alternatives.search import Search, SearchSettings, Tried
from fairmon.registry.copies import about_copies
from fairmon.text import listing

_NEAR_PERFECT_AUC = 0.995
Row = dict[str, Any]


@dataclass(frozen=True)
class Finalist:
    """The model of one kind that the validation rows chose, and its one test."""

    chosen: Tried
    model: PlainXGBClassifier
    test: Outcome

    @property
    def name(self) -> str:
        return self.chosen.candidate.name

    @property
    def leans_on_proxies(self) -> bool:
        return self.chosen.candidate.leans_on_proxies

    @property
    def features(self) -> list[str]:
        return self.chosen.candidate.features

    @property
    def threshold(self) -> float:
        """The decision is 1 above this score. It gives the approval rate on the test rows."""
        return self.test.approvals.threshold

    @cached_property
    def inputs(self) -> list[Row]:
        """For each feature in order: the name that the trees know it by, and the same for each of its categories."""
        known = self.model.features_.categories
        stored = self.model._encoded(pd.DataFrame({name: [np.nan] for name in known}))
        return [
            {
                "feature": feature,
                "name": name,
                "categories": values and dict(zip(values, stored[name].cat.categories, strict=True)),
            }
            for (feature, values), name in zip(known.items(), stored, strict=True)
        ]

    @property
    def respelled(self) -> list[str]:
        spellings = {x["feature"]: [(x["feature"], x["name"]), *(x["categories"] or {}).items()] for x in self.inputs}
        return [feature for feature, pairs in spellings.items() if any(ours != theirs for ours, theirs in pairs)]


@dataclass(frozen=True, kw_only=True)
class SearchRecord:
    search: Search
    test: Contest
    finalists: list[Finalist]
    settings: SearchSettings
    allow_proxies: bool
    score: str | None  # the column of the model in use
    rate_source: str
    split: dict[str, int]
    rows: list[RowCount]  # the fates of all that were read
    reading_notes: list[str]

    @property
    def aim(self) -> Aim:
        return self.test.aim

    @property
    def recommended(self) -> Finalist | None:
        """The fairest finalist that passed its test and is allowed. The validation rows rank them."""
        passed = [f for f in self.finalists if f.test.is_fairer and (self.allow_proxies or not f.leans_on_proxies)]
        return max(passed, key=lambda each: each.chosen.outcome.lowest_ratio, default=None)

    @property
    def notes(self) -> list[str]:
        notes, reached = [*self.reading_notes, *about_copies(self.search.copies)], self.test.baseline
        if not self.test.rows.have_equal_rates(reached, replace(reached, rate=self.aim.approval_rate)):
            notes.append(
                f"The baseline ties so many scores that it cannot approve {self.aim.approval_rate:.1%} of the test "
                f"rows. Models are compared at {reached.rate:.1%}, and their thresholds approve that share."
            )
        if self.recommended and (respelled := self.recommended.respelled):
            notes.append(
                f"Plain XGBoost needs other spellings for the name or the categories of {listing(respelled)}, and may "
                "give wrong scores without them. The record lists them under inputs."
            )
        if self.settings.spec.favorable is None:
            notes.append("Decision 1, for high scores, is taken to be favourable. For a risk flag, set --favorable 0.")
        if not self.search.baseline.lowest_ratio < 1:
            notes.append("On the validation rows, no group that counts is behind its reference under the baseline.")
        if self.settings.params.get("monotone_constraints"):
            notes.append("No adjusted scores were tried, since they would break the monotone constraints.")
        if max(each.outcome.auc.after for each in self.search.tried) > _NEAR_PERFECT_AUC:
            notes.append("A model ranks almost perfectly. Check that no feature gives the label away.")
        return notes

    @cached_property
    def baseline(self) -> Row:
        """On the validation rows."""
        name = f"the scores in {self.score}" if self.score else "XGBoost on all features"
        return {"name": name} | _figures(self.search.contest, self.search.baseline) | {"standing": "baseline"}

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """One row for each model that was tried, with its figures on the validation rows."""
        chosen = [each.name for each in self.finalists]
        return pd.DataFrame(
            {key: getattr(each.candidate, key) for key in ("name", "method", "leans_on_proxies")}
            | _figures(self.search.contest, each.outcome)
            | {"chosen": each.candidate.name in chosen}
            for each in self.search.tried
        )

    @cached_property
    def impact_ratios(self) -> pd.DataFrame:
        """One row for each finalist and group, on the test rows. Groups that must be withheld are left out."""
        return pd.DataFrame({"name": each.name} | row for each in self.finalists for row in self.test_groups(each))

    def test_figures(self, finalist: Finalist) -> Row:
        return _figures(self.test, finalist.test)

    def test_groups(self, finalist: Finalist) -> list[Row]:
        """With the verdicts of the four-fifths check, as `audit` gives them."""
        rows = self.test.rows
        verdicts = {}
        for side, approvals in (("before", finalist.test.baseline), ("after", finalist.test.approvals)):
            check = _audit(rows, approvals)[0].checks["four_fifths"]
            verdicts[side] = {rows.groups.names[k]: str(x) for k, x in zip(check.group, check.status, strict=True)}
        return [
            row | {f"four_fifths_{side}": found[row["group"]] for side, found in verdicts.items()}
            for row in _by_group(self.test, finalist.test, self._shown_in_test)
        ]

    @cached_property
    def n_withheld(self) -> int:
        return int(np.sum(~self._shown_in_test[1:]))

    @cached_property
    def _shown_in_test(self) -> Bools:
        return _audit(self.test.rows, self.test.baseline, first=self.aim.groups)[1]

    def to_dict(self) -> Row:
        validation, settings = self.search.contest, self.settings
        shown = _audit(validation.rows, validation.baseline, first=self.aim.groups)[1]
        record: Row = plain(
            {
                "goal": "parity",
                "fairmon": version("fairmon"),
                "recommended": self.recommended and self.recommended.name,
                **asdict(self.aim),
                "favorable": settings.spec.favorable_decision,
                "allow_proxies": self.allow_proxies,
                **{key: getattr(settings.spec, key) for key in ("label", "weight", "person", "where", "reference")},
                **{key: getattr(settings, key) for key in ("seed", "min_group_rows", "drop_attempts", "params")},
                "score": self.score,
                "features": self.search.full.features,
                "split": self.split,
                "baseline": self.baseline,
                "screened_features": list(map(asdict, self.search.suspects)),
                "candidates": [
                    row
                    | {"features": each.candidate.features, "settings": each.candidate.settings}
                    | {"groups": _by_group(validation, each.outcome, shown)}
                    for row, each in zip(self.candidates.to_dict("records"), self.search.tried, strict=True)
                ],
                "tests": [
                    {key: getattr(each, key) for key in ("name", "leans_on_proxies", "features", "inputs", "threshold")}
                    | self.test_figures(each)
                    | {"harmed": each.test.harmed, "groups": self.test_groups(each)}
                    for each in self.finalists
                ],
                "rows": list(map(asdict, self.rows)),
                "notes": self.notes,
            }
        )
        return record


def _audit(rows: ApprovalRows, approvals: Approvals, first: list[str] | None = None) -> tuple[Judgement, Bools]:
    """Also which groups' ratios are defined and may be shown."""
    audit = rows.grouped.audit(rows.spec, None, (approvals.approved == rows.spec.favorable_decision) * 1)
    disclosure = disclose(*audit, rows.spec.min_cell, first=np.isin(rows.groups.names, first or []))
    return audit[1], np.isfinite(disclosure.redact(audit[1]).metrics["impact_ratio"].value)


def _figures(contest: Contest, outcome: Outcome) -> Row:
    impact, target = outcome.impact, contest.target
    figures = {
        "standing": str(outcome.standing),
        "approval_rate": outcome.approvals.rate,
        "lowest_group": contest.rows.groups.names[outcome.lowest],
        "lowest_ratio": outcome.lowest_ratio,
    }
    changes = {"target_ratio": (impact.before[target], impact.after[target], impact.low[target], impact.high[target])}
    for name, change in (("accuracy", outcome.accuracy), ("auc", outcome.auc)):
        changes[name] = (change.before, change.after, -change.loss - change.margin, -change.loss + change.margin)
    for name, change_of_one in changes.items():
        figures |= _change(name, *change_of_one)
    return figures


def _change(name: str, before: float, after: float, low: float, high: float) -> Row:
    suffixes = {"": after, "_before": before, "_change": after - before, "_change_low": low, "_change_high": high}
    return {name + suffix: float(value) for suffix, value in suffixes.items()}


def _by_group(contest: Contest, outcome: Outcome, shown: Bools) -> list[Row]:
    rows, impact = contest.rows, outcome.impact
    return [
        {"group": rows.groups.names[k], "n": int(rows.n_rows[k])}
        | _change("impact_ratio", impact.before[k], impact.after[k], impact.low[k], impact.high[k])
        for k in np.flatnonzero(shown)
    ]
