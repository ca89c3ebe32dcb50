"""NannyML's side of benchmarks/performance_estimates.py, for its own interpreter: python cbpe.py FOLDER"""

import json
import logging
import os
import sys
import time
import warnings
from pathlib import Path

os.environ |= {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1"}
warnings.simplefilter("ignore")
logging.disable()

import nannyml  # noqa: E402
import pandas as pd  # noqa: E402

METRICS = {"recall": "tpr", "specificity": "fpr", "precision": "ppv", "accuracy": "accuracy", "roc_auc": "auc"}
FAMILIES = (["race"], ["sex"], ["race", "sex"])


def groups_of(rows):
    yield "everyone", rows
    for family in FAMILIES:
        for values, part in rows.groupby(family):
            yield ", ".join(map("=".join, zip(family, values, strict=True))), part


class Chunks(nannyml.chunk.Chunker):
    """The wanted groups of each window. A fit also estimates the reference's chunks, so those are its windows."""

    def __init__(self, wanted, group=None):
        super().__init__()
        self.wanted, self.group = wanted, group

    def _split(self, data):
        chunks = []
        for window, rows in data.groupby("window"):
            if rows.reference.iloc[0]:
                chunks.append(nannyml.chunk.Chunk(str(window), rows))
                continue
            for name, part in [(self.group, rows)] if self.group else groups_of(rows):
                if (window, name) in self.wanted:
                    chunks.append(nannyml.chunk.Chunk(f"{window}/{name}", part))
        return chunks


def estimates(rows, chunker):
    columns = {"y_true": "label", "y_pred": "decision", "y_pred_proba": "score"}
    cbpe = nannyml.CBPE(list(METRICS), **columns, problem_type="classification_binary", chunker=chunker)
    cbpe.fit(rows[rows.reference].reset_index(drop=True))
    table = cbpe.estimate(rows[~rows.reference].reset_index(drop=True)).data
    for _, row in table[table["chunk", "period"] == "analysis"].iterrows():
        window, name = row["chunk", "key"].split("/")
        for theirs, metric in METRICS.items():
            found = [row[theirs, key] for key in ("value", "lower_confidence_boundary", "upper_confidence_boundary")]
            value, *ends = (1 - each for each in found) if metric == "fpr" else found
            yield int(window), name, metric, value, min(ends), max(ends)


def for_everyone(rows, wanted):
    return list(estimates(rows, Chunks(wanted)))


def for_each_group(rows, wanted):
    names, found = {name for _, name in wanted}, []
    for name, part in groups_of(rows):
        # It cannot be fitted without a few of each outcome.
        if name in names and part[part.reference].label.value_counts().reindex([0, 1], fill_value=0).min() >= 10:
            found += estimates(part, Chunks(wanted, name))
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    rows, results = pd.read_parquet(folder / "logs/log.parquet"), {}
    wanted = set(map(tuple, json.loads((folder / "wanted.json").read_text())))
    for method in (for_everyone, for_each_group):
        started = time.process_time()
        results[method.__name__] = {"rows": method(rows, wanted), "seconds": time.process_time() - started}
    (folder / "cbpe.json").write_text(json.dumps(results))
