"""A multiclass audit at a glance: one row for each class, and one for each group."""

from collections.abc import Mapping

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.checks import CHECKS
from fairmon.report.multiclass.confusion import HIDDEN, standing_out
from fairmon.report.multiclass.view import ClassView, ModelView
from fairmon.report.page import Badge, Cell, Figure, Table
from fairmon.report.sections import words
from fairmon.text import joined, plural

_DIRECTIONS = {1: "favourable", 0: "unfavourable", None: "not stated"}
_MOST_CLASSES, _MOST_GROUPS, _MOST_NAMED = 20, 100, 3


def class_table(model: ModelView, marks: Mapping[str, Badge]) -> Table:
    """Worst first. A check's mark is that of its worst verdict."""
    views = [view for view in model.worst_first if view is not model.overall or view.judgement.checks]
    checks = [name for name in CHECKS if any(name in view.judgement.checks for view in views)]
    shares = {"True": "base_rate"} if model.audit.spec.label else {}
    shares["Predicted"] = "selection_rate"

    def row(view: ClassView) -> list[Cell]:
        found = view.judgement.checks
        verdicts = [marks[found[name].overall_status] if name in found else "" for name in checks]
        if view is model.overall:
            return ["(all classes)", "", *[""] * len(shares), *verdicts]
        figures = (_percent(view, metric, 0) for metric in shares.values())
        return [view.spec.class_name, _DIRECTIONS[view.spec.favorable], *figures, *verdicts]

    note = (
        "Each class is audited against the rest. A mark is the worst of the groups' verdicts, and a blank is no check."
    )
    if rest := views[_MOST_CLASSES:]:
        note += f" Not shown: {len(rest):,} more, of which {sum(bool(view.count(FAIL)) for view in rest):,} fail."
    headings = [CHECKS[name].heading if model.is_exact else words.title(name) for name in checks]
    return Table(["Class", "Direction", *shares, *headings], list(map(row, views[:_MOST_CLASSES])), note=note)


def group_table(model: ModelView, marks: Mapping[str, Badge]) -> Table:
    groups, overall = model.groups, model.overall
    size = overall.judgement.metrics["selection_rate"].n
    listed = list(dict.fromkeys([0, *model.by_concern]))
    shown, left_out = listed[:_MOST_GROUPS], listed[_MOST_GROUPS:]
    place = words.table_order(groups)

    def row(group: int) -> list[Cell]:
        statuses = {
            verdicts.status[k]
            for view in model.worst_first
            for name, verdicts in view.judgement.checks.items()
            if (k := view.position[name][group]) >= 0
        }
        worst = next((status for status in (FAIL, INCONCLUSIVE, PASS) if status in statuses), None)
        failing = [view.spec.class_name or "accuracy" for view in model.worst_first if view.unredacted.failing[group]]
        error = standing_out(model, group)
        return [
            words.row_name(groups, group),
            int(size[group]) if size[group] or not overall.measured.n_rows[group] else Figure(HIDDEN),
            _percent(overall, "accuracy", group) if model.audit.spec.label else "",
            marks[worst] if worst else "",
            joined(failing, _MOST_NAMED),
            f"{error.true} as {error.predicted}: {error.share:.0%}, against {error.usual:.0%}" if error else "",
        ]

    header = ["Group", "Rows", "Accuracy", "Verdict", "Fails in", "Error that stands out"]
    rows = words.under_headings(groups, sorted(shown, key=lambda g: (place[g], -size[g], g)), row)
    used = [k for k in range(len(header)) if any(cells[k] != "" for cells in rows if len(cells) > 1)]
    notes = ["Accuracy is the share whose predicted class is the true one."] if model.audit.spec.label else []
    if len(header) - 1 in used:
        notes.append("An error's share is of the rows with that true class, against everyone's share.")
    if any(Figure(HIDDEN) in cells for cells in rows):
        notes.append(f"{HIDDEN} could reveal fewer than {overall.spec.min_cell} people, itself or by subtraction.")
    if left_out:
        n_failing = np.count_nonzero(model.n_failing[left_out])
        notes.append(f"Not shown: {plural(len(left_out), 'group')}, of which {n_failing:,} fail.")
    rows = [[cells[k] for k in used] if len(cells) > 1 else cells for cells in rows]
    return Table([header[k] for k in used], rows, note=" ".join(notes))


def _percent(view: ClassView, metric: str, group: int) -> Figure:
    value = view.judgement.metrics[metric].value[group]
    is_hidden = np.isnan(value) and not np.isnan(view.unredacted.metrics[metric].value[group])
    return Figure(HIDDEN if is_hidden else words.percent(value))
