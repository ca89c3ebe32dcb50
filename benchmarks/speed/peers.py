"""The peers' programs, as source text for their own interpreters. Each reads only the columns that it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

PEERS = ("mcgrad", "fairlearn", "aequitas", "nannyml")


def load(path: Path, columns: Sequence[str]) -> str:
    call = {
        ".parquet": f"read_parquet({str(path)!r}, columns={list(columns)})",
        ".csv": f"read_csv({str(path)!r}, usecols={list(columns)})",
        ".jsonl": f"read_json({str(path)!r}, lines=True)",
    }
    return f"import pandas\nrows = pandas.{call[path.suffix]}\n"


def timed(statement: str, calls: int = 1) -> str:
    """Time only this statement, and not the imports and the reading before it."""
    return f"""import time
start, cpu = time.perf_counter(), time.process_time()
for _ in range({calls}):
    {statement}
print("\\ntimed:", time.perf_counter() - start, time.process_time() - cpu)
"""


def _families(groups: Sequence[str]) -> list[list[str]]:
    return [[name] for name in groups] + ([list(groups)] if len(groups) > 1 else [])


def mcgrad(groups: Sequence[str], score: str = "score", weight: str | None = None) -> str:
    """One statement."""
    columns = ["label", score, *([weight] if weight else [])]
    parts = f"chain([rows], (part for family in {_families(groups)} for _, part in rows.groupby(family)[{columns}]))"
    return f"[ecce(*(part[column].to_numpy() for column in {columns})) for part in {parts}]"


def mcgrad_by_class(groups: Sequence[str], scores: Mapping[str, str]) -> str:
    """`scores` has each class's column. Rows are grouped once for all classes, and labels are compared once."""
    columns = ["label", *scores.values()]
    parts = f"chain([rows], (part for family in {_families(groups)} for _, part in rows.groupby(family)[{columns}]))"
    return f"""rows["label"] = pandas.Categorical(rows.label, {list(scores)}).codes
for part in {parts}:
    [ecce((part.label.to_numpy() == k) * 1, part[name].to_numpy()) for k, name in enumerate({list(scores.values())})]
"""


MCGRAD_IMPORTS = "from itertools import chain\nfrom mcgrad.metrics import ecce\n"


def fairlearn(groups: Sequence[str]) -> str:
    return f"""from fairlearn import metrics as m
rates = {{f.__name__: f for f in (m.selection_rate, m.true_positive_rate, m.false_positive_rate)}}
decisions = (rows.score > 0.5) * 1
for family in {_families(groups)}:
    m.MetricFrame(metrics=rates, y_true=rows.label, y_pred=decisions, sensitive_features=rows[family])
"""


def aequitas(groups: Sequence[str], *, crossed: bool) -> str:
    """It has no crossings, so they take a column of joined text."""
    joined = f"rows['crossed'] = rows[{groups[0]!r}].str.cat(rows[{list(groups[1:])}], sep='/')" if crossed else ""
    return f"""from aequitas.bias import Bias
from aequitas.group import Group
{joined}
rows["score"] = (rows.score > 0.5) * 1
rows = rows.rename(columns={{"label": "label_value"}})
table, _ = Group().get_crosstabs(rows, attr_cols={[*groups, *["crossed"] * crossed]})
Bias().get_disparity_major_group(table, original_df=rows)
"""


def nannyml(period: str, since: str) -> str:
    """It has no groups, so everyone and each race get a calculator, fitted on the first 30 days."""
    return f"""import nannyml
rows["decision"] = (rows.score > 0.5) * 1
for part in [rows, *(part for _, part in rows.groupby("race"))]:
    calculator = nannyml.PerformanceCalculator(
        metrics=["roc_auc", "precision", "recall", "specificity", "accuracy"], problem_type="classification_binary",
        y_true="label", y_pred="decision", y_pred_proba="score", timestamp_column_name="ts", chunk_period={period!r},
    )
    calculator.fit(part[part.ts < "2025-01-31"]).calculate(part[part.ts >= {since!r}])
"""
