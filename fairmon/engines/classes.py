"""A multiclass model's rows, gathered once, and seen as those of a binary model for one class at a time.

strata = gather(connection, rows, model)
for spec in class_specs(model):
    measured = measure_class(strata, vocabulary, spec)
"""

from functools import reduce

import numpy as np
import pyarrow as pa

from fairmon.config.class_specs import ClassSpec, OverallSpec
from fairmon.engines.arrow import as_arrow
from fairmon.engines.duckdb import Strata, groups_of
from fairmon.ingest.class_order import ScoresByLabel
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import Floats, Ints, as_numpy, distinct_rows, offsets_of, sum_by
from fairmon.metrics.confusion import NO_LABEL, Confusion, as_two_classes
from fairmon.metrics.kernel import Measurement


def strata_of_class(strata: Strata, spec: ClassSpec) -> Strata:
    """They go with `vocabulary.of_class(spec.audited)`. A single class's scores are not copied."""
    if not (roles := list(spec.model.class_score_roles)):
        return Strata(spec, strata.table)
    chosen = [roles[k] for k in spec.audited.members]
    scores = strata.table[chosen[0]]
    if len(chosen) > 1:
        # As `ingest.class_scores.score_of_class`.
        with np.errstate(all="ignore"):
            scores = _in_lists(strata, np.minimum(reduce(np.add, (_per_row(strata, role) for role in chosen)), 1))
    return Strata(spec, strata.table.drop_columns(roles).append_column("score", scores))


def measure_class(
    strata: Strata, vocabulary: Vocabulary, spec: ClassSpec, *, rescale_weights: bool = False
) -> Measurement:
    """`strata` and `vocabulary` are the model's. Every class gets the same groups, and the same rejected rows."""
    return strata_of_class(strata, spec).measure(vocabulary.of_class(spec.audited), rescale_weights=rescale_weights)


def measure_overall(
    strata: Strata, vocabulary: Vocabulary, spec: OverallSpec, *, rescale_weights: bool = False
) -> Measurement:
    """Its accuracy is the share of rows whose predicted class is the true one. Its other rates mean nothing."""
    label, decision = as_two_classes(_labels(strata, vocabulary), strata.decisions(vocabulary)[0])
    columns = {name: strata.table[name] for name in strata.table.column_names if not name.startswith("score")}
    columns |= {"label": as_arrow(label), "decision": as_arrow(decision)}
    columns["score"] = _in_lists(strata, np.zeros(strata.length.sum()))
    return Strata(spec, pa.table(columns)).measure(vocabulary.of_codes(), rescale_weights=rescale_weights)


def confusion_of(strata: Strata, vocabulary: Vocabulary) -> Confusion:
    """For the groups of `measure_class`."""
    cells, cell = distinct_rows(strata.cell_keys(vocabulary))
    label, (decision, usable) = _labels(strata, vocabulary), strata.decisions(vocabulary)
    weight = _sums(strata, "weight") if strata.spec.weight else strata.length.astype(np.float64)
    groups = groups_of(strata.spec, vocabulary, cells)
    cell, label, decision, n = (each[usable] for each in (cell, label, decision, strata.length))
    return Confusion.of_cells(groups, cell, label, decision, n, weight[usable])


def scores_by_label(strata: Strata, vocabulary: Vocabulary) -> ScoresByLabel:
    label, roles = _labels(strata, vocabulary), strata.spec.class_score_roles
    used = strata.decisions(vocabulary)[1] & (label != NO_LABEL)
    sums = (np.column_stack([_sums(strata, role, squared=squared) for role in roles]) for squared in (False, True))
    total, squares = (sum_by(label[used], each[used], len(roles)) for each in sums)
    return ScoresByLabel(sum_by(label[used], strata.length[used], len(roles)), total, squares)


def _labels(strata: Strata, vocabulary: Vocabulary) -> Ints:
    return strata.coded("label", lambda text: vocabulary.labels.get(text or "", NO_LABEL))


def _sums(strata: Strata, column: str, *, squared: bool = False) -> Floats:
    """For each stratum. Spark hands over the sums in place of the rows."""
    if (name := f"{column}_{'squares' if squared else 'sum'}") in strata.table.column_names:
        return as_numpy(strata.table[name], np.float64)
    values = _per_row(strata, column)
    with np.errstate(all="ignore"):
        return np.add.reduceat(values * values if squared else values, offsets_of(strata.length)[:-1])


def _per_row(strata: Strata, column: str) -> Floats:
    """With anything in place of a blank, whose stratum is not usable."""
    return as_numpy(strata.per_row(column, np.ones(len(strata.length), bool)), np.float64, copy=False)


def _in_lists(strata: Strata, per_row: Floats) -> pa.Array:
    return pa.LargeListArray.from_arrays(as_arrow(offsets_of(strata.length)), as_arrow(per_row))
