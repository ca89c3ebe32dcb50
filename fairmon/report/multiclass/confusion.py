"""Where each group's errors go."""

from typing import NamedTuple

import numpy as np

from fairmon.auditing.group_words import people
from fairmon.metrics.intervals import binomial_limits
from fairmon.report.multiclass.view import ModelView
from fairmon.report.page import Cell, Figure, Table
from fairmon.report.sections import words
from fairmon.text import plural

HIDDEN = "\N{DAGGER}"
# With more classes than this, a table gives each line's commonest errors in place of every column.
MOST_COLUMNS = 10
_ERRORS_IN_A_LINE = 3
# An error stands out if it is this much more common than among everyone, beyond chance at this many standard errors.
_LEAST_EXCESS, _CLEAR_Z = 0.02, 3.5


class Mistake(NamedTuple):
    """Of one group's rows with the true class, the share that got the predicted one, and everyone's share."""

    true: str
    predicted: str
    share: float
    usual: float


def standing_out(view: ModelView, group: int) -> Mistake | None:
    """The error that the group has most more of than everyone in its segment would, if any is clear."""
    classes = view.audit.spec.classes
    shares, usual = (view.confusion(each)[1][:-1] for each in (group, view.groups.whole[group]))
    size = np.array([each.measured.means["tpr"].effective_size[group] for each in view.by_class[: len(classes)]])
    least = binomial_limits(shares.ravel(), size.repeat(len(classes)), _CLEAR_Z)[0].reshape(shares.shape)
    is_clear = (least > usual) & (shares - usual >= _LEAST_EXCESS) & ~np.eye(len(classes), dtype=bool)
    if not is_clear.any():
        return None
    j, k = np.unravel_index(np.where(is_clear, (shares - usual) * size[:, None], 0).argmax(), shares.shape)
    return Mistake(classes[j], classes[k], float(shares[j, k]), float(usual[j, k]))


def where_errors_go(view: ModelView, group: int) -> str:
    if not (found := standing_out(view, group)):
        return ""
    who, others = (people(*view.groups.keys[each]) for each in (group, view.groups.whole[group]))
    return (
        f"Among those who had {view.audit.spec.label}={found.true}, {who} are classed as {found.predicted} "
        f"{words.percent(found.share)} of the time, against {words.percent(found.usual)} for all {others}."
    )


def confusion_table(view: ModelView, listed: list[int], most_lines: int | None = None) -> Table:
    """Each group's lines. If it has more than `most_lines`, those with the most errors."""
    spec = view.audit.spec
    classes, is_wide = spec.classes, len(spec.classes) > MOST_COLUMNS
    rows: list[list[Cell]] = []
    n_left_out = 0
    for group in listed:
        n, shares = view.confusion(group)
        # On a page that travels, the rows with no label are told only where no row has one.
        lines = np.flatnonzero(n if view.is_exact or not spec.label else n[:-1])
        errors = np.nan_to_num(n * (1 - np.append(shares.diagonal(), 1)))
        kept = np.sort(lines[np.argsort(-errors[lines], kind="stable")[:most_lines]])
        n_left_out += len(lines) - len(kept)
        heading = view.groups.names[group] if group else "Everyone"
        rows += [[heading]] if spec.label else []
        for j in kept.tolist():
            name = classes[j] if j < len(classes) else "(no label)" if spec.label else heading
            if not view.shown_lines[group, j]:
                rows.append([name, *[Figure(HIDDEN)] * (3 if is_wide else len(classes) + 1)])
            elif is_wide:
                others = [k for k in np.argsort(-shares[j], kind="stable") if k != j and shares[j, k] > 0]
                commonest = ", ".join(f"{classes[k]} {words.percent(shares[j, k])}" for k in others[:_ERRORS_IN_A_LINE])
                right = words.percent(shares[j, j] if j < len(classes) else None)
                rows.append([name, int(n[j]), Figure(right), commonest])
            else:
                rows.append([name, int(n[j]), *(Figure(words.percent(share)) for share in shares[j])])
    whose = "the rows with one true class" if spec.label else "one group's rows"
    note = f"Each line shows how {whose} were classed{', by weight' if spec.weight else ''}."
    if any(Figure(HIDDEN) in row for row in rows):
        note += f" {HIDDEN} could reveal fewer than {spec.min_cell} people, itself or by subtraction."
    if n_left_out:
        note += f" Not shown: {plural(n_left_out, 'line')} with fewer errors."
    columns = ["Right", "Otherwise most often"] if is_wide else [f"as {name}" for name in classes]
    return Table(
        ["True class" if spec.label else "Group", "Rows", *columns],
        rows,
        note=note,
        empty="No group has enough people for a table.",
    )
