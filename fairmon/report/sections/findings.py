"""The first screen: what failed, for whom, by how much, and what is still uncertain."""

from collections.abc import Callable, Container

import numpy as np

from fairmon.auditing.verdicts.ranking import worst_doubt, worst_first
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.checks import CHECKS
from fairmon.metrics.arrays import Ints
from fairmon.report.page import Badge, Callout, Cell, Figure, Label, Table
from fairmon.report.sections import words
from fairmon.report.sections.view import View
from fairmon.text import joined, plural

_MOST_NAMED = 3


def headline(view: View, scope: str = "") -> tuple[Badge, str]:
    checks = list(view.judgement.checks)
    failed = [check for check in checks if view.count(FAIL, check)]
    undecided, passed = view.count(INCONCLUSIVE), view.count(PASS)
    total = undecided + passed + view.count(FAIL)
    doubt = f"{undecided:,} of {plural(total, 'verdict')} {'is' if undecided == 1 else 'are'} still uncertain."
    if failed:
        share = "The check" if len(checks) == 1 else f"{len(failed)} of {len(checks)} checks"
        names = joined([words.title_in_sentence(check) for check in failed])
        who = plural(len({view.groups.names[group] for group in np.flatnonzero(view.judgement.failing)}), "group")
        verb = "fails" if len(failed) == 1 else "fail"
        lead = f"{words.capitalized(names)} {verb} for {who}. {doubt if undecided else ''}"
        return Badge("fail", f"{share} {verb}{scope}."), lead.strip()
    if not total:
        return Badge("inconclusive", "Nothing was checked."), "Give a label, a threshold or a decision column."
    if undecided and view.spec.strict:
        return Badge("fail", f"Not every check passes{scope}."), f"{doubt} Under strict, that is a failure."
    if undecided:
        opening = "No check fails" if passed else "Nothing could be decided"
        return Badge("inconclusive", f"{opening}{scope}."), doubt
    return Badge("pass", f"Every check passes{scope}."), f"All {plural(total, 'verdict')} are within the tolerance."


def failures(
    view: View,
    since: Callable[[str, int], str] = lambda check, group: "",
    in_incidents: Container[tuple[str, int | None]] = (),
) -> list[Callout]:
    """A line for each failing check. `in_incidents` holds the checks and groups that an incident already names."""
    lines: dict[str, list[str]] = {}
    for check, verdicts in view.judgement.checks.items():
        order = [k for k in view.failures(check) if (check, verdicts.group[k]) not in in_incidents]
        for lead, others in _leads(view, verdicts.group, order).items():
            group = int(verdicts.group[lead])
            size = f", on {plural(verdicts.n[lead], 'row')}" if verdicts.n[lead] else ""
            line = f"{words.title(check)}{size}: {view.reason(check, lead)} {since(check, group)}".strip()
            if others:
                line += f" It also fails for {_others(view, group, others)}."
            lines.setdefault(CHECKS[check].failure.format(view.name(group)), []).append(line)
    return [Callout(words.BADGES[FAIL], title, its_lines) for title, its_lines in lines.items()]


def _leads(view: View, group_of: Ints, order: list[int]) -> dict[int, list[int]]:
    """The verdicts to spell out, the clearest of each attribute, and the groups that each one stands for."""
    groups = view.groups
    leads: dict[int, list[int]] = {}
    for k in order:
        group, heads = int(group_of[k]), {int(group_of[lead]): lead for lead in leads}
        is_new = groups.n_attributes[group] == 1 and groups.family[group] not in groups.family[list(heads)]
        if not leads or (is_new and len(leads) < _MOST_NAMED):
            leads[k] = []
        else:
            leads[next((lead for head, lead in heads.items() if _is_within(view, group, head)), order[0])].append(group)
    return leads


def _is_within(view: View, group: int, outer: int) -> bool:
    return view.groups.n_attributes[outer] > 0 and view.groups.is_within(group, outer)


def _others(view: View, lead: int, others: list[int]) -> str:
    names = [view.name(group) for group in others if not _is_within(view, group, lead)]
    parts = [f"{plural(n, 'group')} within that one"] if (n := len(others) - len(names)) else []
    if names:
        parts.append(joined(names, _MOST_NAMED))
    return ", and for ".join(parts)


def doubts(view: View) -> list[Callout]:
    if not (total := view.count(INCONCLUSIVE)):
        return []
    n_waiting, n_beyond, examples = 0, 0, []
    for verdicts in view.judgement.checks.values():
        undecided = verdicts.status == INCONCLUSIVE
        waiting = undecided & view.judgement.immature[verdicts.group] & verdicts.check.needs_labels
        n_waiting += int(waiting.sum())
        n_beyond += int((verdicts.is_suspect & ~waiting).sum())
        examples += [(verdicts, k) for k in worst_first(view.groups, verdicts, undecided & ~waiting)[:1]]
    lines = []
    if n_waiting:
        lines.append(f"{n_waiting:,} of them {'waits' if n_waiting == 1 else 'wait'} for labels.")
    if n_beyond:
        lines.append(f"In {n_beyond:,} of them the figure is beyond the tolerance, but that could be chance.")
    if examples:
        verdicts, k = worst_doubt(view.groups, examples)
        check, opening = verdicts.check.name, "Of most concern is" if verdicts.excess[k] > 0 else "One is"
        who = view.name(verdicts.group[k])
        lines.append(f"{opening} {words.title_in_sentence(check)} for {who}: {view.reason(check, k)}")
    title = f"{plural(total, 'verdict')} could still go either way"
    return [Callout(Badge("inconclusive", "Uncertain"), title, [" ".join(lines)])]


def scoreboard(view: View) -> list[Table]:
    rows: list[list[Cell]] = []
    for check, verdicts in view.judgement.checks.items():
        counts = [view.count(status, check) for status in (FAIL, INCONCLUSIVE, PASS)]
        ends = dict.fromkeys(words.limit(check, end) for end in (verdicts.tolerance.min(), verdicts.tolerance.max()))
        bound = f"{words.bound(verdicts)} {' to '.join(ends)}"
        rows.append(
            [
                Label(words.title(check), f"{words.capitalized(verdicts.check.meaning)}."),
                words.BADGES[verdicts.overall_status],
                *counts,
                Figure(bound),
            ]
        )
    header = ["Check", "Verdict", "Fail", "Inconclusive", "Pass", "Tolerance"]
    return [Table(header, rows)] if rows else []
