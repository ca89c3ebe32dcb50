"""Which figures of a multiclass model may travel.

Classes are about the same people, so one class's figures could give what another's withhold. They are judged together.
A line of the confusion table, which is one group's rows with one true class, counts as a figure about those people.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairmon.auditing.disclosure.differencing import DifferencingGuard
from fairmon.auditing.disclosure.policy import (
    Disclosure,
    cells_of_each,
    disclose,
    in_order_of_release,
    most_wanted,
    shown_groups,
)
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.classes import audited_classes
from fairmon.config.options import AuditSpec
from fairmon.metrics.arrays import Bools, Ints
from fairmon.metrics.kernel import Measurement


@dataclass(frozen=True)
class ClassDisclosure:
    by_class: list[Disclosure]  # in the order of `audited_classes`
    overall: Disclosure  # for the accuracy over all classes
    lines: Bools  # group x true class, with the rows that have no label last


def disclose_classes(
    model: AuditSpec, measured: Sequence[Measurement], judgements: Sequence[Judgement]
) -> ClassDisclosure:
    """`measured` has one entry for each of `audited_classes`. `judgements` say which groups are most wanted."""
    groups, min_cell, audited = measured[0].groups, model.min_cell, audited_classes(model)
    first = np.logical_or.reduce([most_wanted(each) for each in judgements])
    # Who is in a group, and who has a label, is the same for every class.
    common = disclose(measured[0], judgements[0], min_cell, first=first).tiers
    lines = _shown_lines(model, measured, common["labelled"], first)

    def of_class(own: Measurement, members: Sequence[int]) -> Disclosure:
        shown, tiers = np.asarray(lines[:, members].all(axis=1)), dict(common)
        for tier, means in (("by_label", ("tpr", "fpr")), ("by_decision", ("ppv", "npv"))):
            for mean in means:
                shown = shown_groups(groups, own.means[mean].people, min_cell, among=shown, first=first)
            tiers[tier] = shown
        return Disclosure(min_cell, tiers)

    # Beside the share that got each class, a group's accuracy could tell of any one of its lines.
    overall = common | {"by_label": np.asarray(lines.all(axis=1)), "by_decision": np.zeros(len(groups), bool)}
    return ClassDisclosure(
        [of_class(own, list(each.members)) for own, each in zip(measured, audited, strict=True)],
        Disclosure(min_cell, overall),
        np.column_stack([lines, common["rows"] & (not model.label)]),
    )


def _shown_lines(model: AuditSpec, measured: Sequence[Measurement], labelled: Bools, first: Bools) -> Bools:
    """Group x true class. To cover a small line, the smallest others are hidden."""
    groups, n_classes, everyone = measured[0].groups, len(model.classes), measured[0].means["base_rate"].people
    people: Ints = np.column_stack([each.means["tpr"].people for each in measured[:n_classes]])
    is_small = (people > 0) & (people < model.min_cell)
    shown = labelled[:, None] & ~is_small
    if not is_small.any():
        return np.asarray(shown)
    cells, members = groups.cells, cells_of_each(groups)
    guard = DifferencingGuard(
        people[cells].ravel(), np.repeat(cells, n_classes), everyone, model.min_cell, people_return=bool(model.person)
    )

    def try_release(group: int, classes: Sequence[int]) -> bool:
        return guard.try_release(cell * n_classes + k for cell in members[group] for k in classes)

    order = in_order_of_release(groups, everyone, labelled, first)
    if not all(try_release(group, range(n_classes)) for group in order):
        return np.zeros_like(shown)
    for group in order:
        for k in np.argsort(-people[group], kind="stable").tolist():
            shown[group, k] = shown[group, k] and try_release(group, [k])
    return np.asarray(shown)
