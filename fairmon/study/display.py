"""A study's result as text and as a page."""

from typing import Any

import numpy as np

from fairmon.config.methods import GROUP_DATA, METHODS
from fairmon.report.page import (
    Axis,
    Badge,
    Block,
    Cell,
    Chart,
    Facts,
    Figure,
    Finding,
    Page,
    Rule,
    Section,
    Series,
    Table,
)
from fairmon.report.terminal import paragraph, table
from fairmon.study.result import StudyResult
from fairmon.study.trial import BASELINE
from fairmon.text import listing, plural

_MODELS = {"xgboost": "XGBoost", "mlp": "Network"}
_READING = (
    "ECCE is the worst group's calibration error on test rows, as a mean over trials. Lower is better. The noise floor "
    "is what a perfectly calibrated model would show on as many rows, so only ECCE above it can be removed. A method "
    "is on the frontier when nothing that needs as little group data has a lower ECCE."
)
_HEADER = ("Group data", "Method", "ECCE", "SD", "Noise floor", "Everyone", "Accuracy", "AUC", "Worst group")
_ADVICE = ("Group data", "Method", "Model", "ECCE", "Accuracy")


def text(result: StudyResult) -> str:
    features = f"The features are {listing(result.features, most=30)}."
    parts = [paragraph(line) for line in (_lead(result), features, *_caveats(result))]
    for model, rows in result.methods.groupby("model", sort=False):
        cells = [["*" if row.pareto else "", *_cells(row)] for row in rows.itertuples()]
        parts.append(f"{_MODELS[model]} (* marks the frontier)\n{table(('', *_HEADER), cells, right=range(3, 9))}")
    parts.append(paragraph(_READING))
    parts.append(f"Recommended\n{table(_ADVICE, _advice(result), right=(3, 4))}")
    parts.append("\n".join(paragraph(f"{r.group_data}: {r.reason}", hanging=2) for r in result.recommendations))
    return "\n\n".join(parts)


def page(result: StudyResult) -> Page:
    advice: list[list[Cell]] = [
        [*row[:3], *map(Figure, row[3:]), recommendation.reason]
        for row, recommendation in zip(_advice(result), result.recommendations, strict=True)
    ]
    caveats: list[Block] = [Finding(Badge("inconclusive", "Note"), caveat) for caveat in _caveats(result)]
    sections = [Section("Recommended", [*caveats, Table((*_ADVICE, "Why"), advice)])]
    sections.append(Section("Frontier", [_READING, _frontier_chart(result), _accuracy_chart(result)]))
    for model, rows in result.methods.groupby("model", sort=False):
        cells = [
            [*cells[:2], *map(Figure, cells[2:8]), cells[8], Badge("pass", "Frontier") if row.pareto else ""]
            for row, cells in zip(rows.itertuples(), map(_cells, rows.itertuples()), strict=True)
        ]
        sections.append(Section(_MODELS[model], [Table((*_HEADER, ""), cells)]))
    facts = {"Label": result.label, "Features": ", ".join(result.features), "Groups": "; ".join(result.groups)}
    glossary = [[name, METHODS[name].stage, METHODS[name].description] for name in dict.fromkeys(result.methods.method)]
    sections.append(Section("Setup", [Facts(facts), Table(("Method", "Stage", "What it does"), glossary)]))
    return Page("Study of interventions", _lead(result), sections)


def _lead(result: StudyResult) -> str:
    return (
        f"{plural(result.n_rows, 'row')}, split 60/20/20 in {plural(int(result.methods.trials[0]), 'trial')}. "
        f"ECCE is for the worst of the {len(result.groups)} groups with {result.min_group_rows:,} rows or more."
    )


def _caveats(result: StudyResult) -> list[str]:
    unfinished = (
        f"The time budget ended after {len(result.outcomes)} of {result.n_planned} fits. Run it again to go on."
    )
    leak = "A model ranks almost perfectly. Check that no feature gives the label away."
    return [*result.notes, *[unfinished] * (not result.is_complete), *[leak] * bool(result.methods.auc.max() > 0.995)]


def _cells(row: Any) -> list[str]:
    errors = ["-" if np.isnan(x) else f"{x:.4f}" for x in (row.ecce, row.ecce_sd, row.noise_floor, row.overall_ecce)]
    return [row.group_data, row.method, *errors, f"{row.accuracy:.2%}", f"{row.auc:.3f}", row.worst_group]


def _advice(result: StudyResult) -> list[list[str]]:
    return [[r.group_data, r.method, r.model, f"{r.ecce:.4f}", f"{r.accuracy:.2%}"] for r in result.recommendations]


def _frontier_chart(result: StudyResult) -> Chart:
    series = []
    for style, (model, rows) in enumerate(result.methods.groupby("model", sort=False)):
        name, regimes = _MODELS[model], [regime for regime in GROUP_DATA if regime in set(rows.group_data)]
        labels = [f"{row.method}, accuracy {row.accuracy:.2%}" for row in rows.itertuples()]
        series.append(Series(name, list(rows.group_data), list(rows.ecce), "points", labels=labels, style=style))
        best = [
            rows[rows.pareto & rows.group_data.isin(GROUP_DATA[: GROUP_DATA.index(r) + 1])].iloc[-1] for r in regimes
        ]
        names = [row.method for row in best]
        series.append(Series(f"{name} frontier", regimes, [row.ecce for row in best], labels=names, style=style))
    return Chart(
        "Worst-group ECCE against group data",
        series,
        x=Axis("Where group data is needed"),
        y=Axis("Worst-group ECCE", ".3f", zero=True),
        rules=[_floor(result)],
    )


def _accuracy_chart(result: StudyResult) -> Chart:
    series = [
        Series(_MODELS[model], list(rows.accuracy), list(rows.ecce), "points", labels=list(rows.method))
        for model, rows in result.methods.groupby("model", sort=False)
    ]
    y = Axis("Worst-group ECCE", ".3f", zero=True)
    return Chart("Worst-group ECCE against accuracy", series, x=Axis("Accuracy", ".2%"), y=y, rules=[_floor(result)])


def _floor(result: StudyResult) -> Rule:
    return Rule("Noise floor", y=float(result.methods.noise_floor[result.methods.method == BASELINE].mean()))
