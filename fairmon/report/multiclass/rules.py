"""How a multiclass model's rows were read, and which classes were checked for what."""

from fairmon.auditing.classes import MulticlassAudit
from fairmon.config.class_specs import undirected_checks
from fairmon.config.classes import HOW_TO_DIRECT, audited_classes
from fairmon.config.options import AuditSpec
from fairmon.report.audit_summary import rules_of_rows
from fairmon.report.findings.controls import control_warnings
from fairmon.report.sections import method, words
from fairmon.text import joined, listing

_MOST_NAMED = 12


def class_rules(audit: MulticlassAudit) -> list[str]:
    """They are exact, as `stated_rules` are."""
    spec, limits = audit.spec, dict[str, list[float]]()
    for judgement in audit.judgements:
        for name, verdicts in judgement.checks.items():
            limits.setdefault(name, []).append(verdicts.tolerance[0])
    spans = {
        name: " to ".join(dict.fromkeys(words.plain_limit(end(each)) for end in (min, max)))
        for name, each in limits.items()
    }
    return [
        f"The decision is {spec.decision_source}.",
        *direction_rules(spec),
        *rules_of_rows(spec, audit.by_class[0].judgement, audit.rows, spans),
        *dict.fromkeys(warning for each in audit.judgements for warning in control_warnings(each)),
        *audit.notes,
    ]


def direction_rules(spec: AuditSpec) -> list[str]:
    names = {
        direction: joined([each.name for each in audited_classes(spec) if each.favorable == direction], _MOST_NAMED)
        for direction in (1, 0, None)
    }
    rules = [f"{word}: {names[k]}." for k, word in ((1, "Favourable"), (0, "Unfavourable")) if names[k]]
    if names[None]:
        checks = list(undirected_checks(spec))
        checked = f"checked only for {joined(checks)}" if checks else "not checked"
        if spec.class_order:
            rules.append(f"Between the ends of the order, a class by itself has no direction, and is {checked}.")
        else:
            rules.append(f"With no stated direction, and so {checked}: {names[None]}. {HOW_TO_DIRECT}")
    return [" ".join(rules)]


def settings(spec: AuditSpec) -> dict[str, str]:
    facts = {"Classes": listing(spec.classes, _MOST_NAMED, str), **method.settings(spec)}
    del facts["Favourable decision"]
    facts.pop("Score", None)
    return facts | ({"Scores": listing(spec.score_columns, _MOST_NAMED, str)} if spec.score_columns else {})
