"""Simulated multiclass audits that are exactly at their tolerances, run many at a time through the product."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import softmax

from fairmon.auditing.verdicts.judge import judge
from fairmon.config.class_specs import class_specs, overall_spec
from fairmon.config.options import AuditSpec
from fairmon.database import connect
from fairmon.engines.classes import measure_class, measure_overall
from fairmon.engines.duckdb import gather

_ECCE, _ACCURACY, _ACCURACY_GAP = 0.02, 0.8, 0.1
_MOST_GROUPS = 1500


class Setting(NamedTuple):
    """With "every class", each class of each group has an ECCE at the tolerance, and every other group trails in each
    class by the tolerances of independence and separation. Otherwise every other group trails in overall accuracy.
    """

    truth: Literal["every class", "overall accuracy"]
    n_classes: int  # an even number
    size: int
    n_groups: int
    sampling: Literal["independent", "weighted", "ten identical rows"]

    @property
    def gap(self) -> float:
        return 0.4 / self.n_classes

    @property
    def spec(self) -> AuditSpec:
        names = tuple(map(str, range(self.n_classes)))
        options = {"groups": ("group",), "label": "label", "decision": "decision", "task": "multiclass"}
        options |= {"weighted": {"weight": "weight"}, "ten identical rows": {"person": "person"}}.get(self.sampling, {})
        if self.truth == "overall accuracy":
            return AuditSpec(**options, classes=names, checks={"accuracy_gap": _ACCURACY_GAP})
        return AuditSpec(
            **options,
            class_scores={name: f"p{name}" for name in names},
            favorable_classes=names[::2],
            unfavorable_classes=names[1::2],
            checks={"calibration": _ECCE, "independence": self.gap, "separation": self.gap},
        )


def typed_rows(setting: Setting, audits: int, random: np.random.Generator) -> pa.Table:
    truth, n_classes, size, n_groups, sampling = setting
    repeats = 10 if sampling == "ten identical rows" else 1
    part, group = np.divmod(np.repeat(np.arange(audits * n_groups), size // repeats), n_groups)
    n, sign = len(part), np.resize([1, -1], n_classes)

    def drawn(chances: np.ndarray) -> np.ndarray:
        return (chances.cumsum(axis=1)[:, :-1] < random.random((n, 1))).sum(axis=1)

    scores = _ECCE + (1 - n_classes * _ECCE) * random.dirichlet(np.full(n_classes, 0.5), n)
    label = drawn(scores + _ECCE * sign)
    if truth == "every class":
        decision = drawn(1 / n_classes - setting.gap * np.outer(group % 2, sign))
    else:
        is_wrong = random.random(n) > _ACCURACY - _ACCURACY_GAP * (group % 2)
        decision = (label + is_wrong * random.integers(1, n_classes, n)) % n_classes
    columns = {"part": part, "group:group": group, "label": label, "decision": decision, "person": np.arange(n)}
    columns |= {"weight": random.lognormal(0, 1, n), **{f"score_{k}": scores[:, k] for k in range(n_classes)}}
    return pa.table({name: np.repeat(values, repeats) for name, values in columns.items()})


def errors(setting: Setting, rows: float) -> Counter[str]:
    """In about so many rows: audits with a fail in any class, and passes of groups that are at the tolerance."""
    audits = max(int(min(rows / setting.size, _MOST_GROUPS) / setting.n_groups), 1)
    model, random = setting.spec, np.random.default_rng(zlib.crc32(repr(setting).encode()))
    with connect() as connection:
        connection.register("typed", typed_rows(setting, audits, random))
        strata = gather(connection, "typed", model, part="part")
    vocabulary, found, has_failed = strata.vocabulary(), Counter(audits=audits), np.zeros(audits, bool)
    for spec in filter(lambda spec: spec.tolerances, [*class_specs(model), overall_spec(model)]):
        judgement = judge((measure_class if spec.class_name else measure_overall)(strata, vocabulary, spec), spec)
        groups = judgement.groups
        has_failed[groups.part[judgement.failing]] = True
        trails = np.array([bool(values) and int(values[0]) % 2 == 1 for _, values in groups.keys])
        # A class's accuracy against the rest is well within its tolerance, so its passes are right.
        for name, verdicts in judgement.checks.items() if setting.truth == "every class" or not spec.class_name else ():
            at_limit = trails[verdicts.group] | (name == "calibration")
            found[f"verdicts, {name}"] += int(at_limit.sum())
            found[f"pass, {name}"] += int((verdicts.status[at_limit] == "pass").sum())
    found["fail"] = int(has_failed.sum())
    return found


CLASSES = ["routine", "soon", "urgent"]


def triage(n: int = 3000, classes: Sequence[str] = CLASSES, *, shift: float = 0.0, seed: int = 0) -> pd.DataFrame:
    """A calibrated model's log. `shift` lowers the log odds that group B is given for the last class."""
    random, names = np.random.default_rng(seed), np.array(classes)
    race, log_odds = random.choice(["A", "B", "C"], n, p=[0.5, 0.3, 0.2]), 2 * random.normal(size=(n, len(classes)))
    label = (softmax(log_odds, axis=1).cumsum(axis=1)[:, :-1] < random.random((n, 1))).sum(axis=1)
    log_odds[race == "B", -1] -= shift
    scores = softmax(log_odds, axis=1)
    return pd.DataFrame(
        {"race": race, "sex": random.choice(["F", "M"], n), "y": names[label], "given": names[scores.argmax(axis=1)]}
        | {"w": random.lognormal(0, 0.5, n), "who": random.integers(0, n // 2, n), "age": random.integers(2, 6, n)}
        | {f"p_{name}": scores[:, k] for k, name in enumerate(classes)}
    )


def by_class(classes: Sequence[str] = CLASSES) -> dict[str, Any]:
    return {"groups": ["race"], "label": "y", "class_scores": {name: f"p_{name}" for name in classes}}
