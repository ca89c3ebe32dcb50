"""A multiclass model's rows, gathered once, and seen as those of a binary model for one class at a time.

strata = gather(connection, rows, model)
for spec in class_specs(model):
    measured = measure_class(strata, vocabulary, spec)
"""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config.class_specs import ClassSpec
from fairmon.engines.duckdb import Strata, groups_of
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import distinct_rows
from fairmon.metrics.confusion import NO_LABEL, Confusion
from fairmon.metrics.kernel import Measurement


def strata_of_class(strata: Strata, spec: ClassSpec) -> Strata:
    """They go with `vocabulary.of_class(spec.audited)`. A single class's scores are not copied."""
    if not (roles := list(spec.model.class_score_roles)):
        return Strata(spec, strata.table)
    scores, *others = (strata.table[roles[k]] for k in spec.audited.members)
    if others:
        scores = pa.chunked_array(map(_added, scores.chunks, *(each.chunks for each in others)), scores.type)
    return Strata(spec, strata.table.drop_columns(roles).append_column("score", scores))


def _added(*lists: pa.Array) -> pa.Array:
    """As `ingest.class_scores.score_of_class`."""
    total = pc.min_element_wise(reduce(pc.add, (each.values for each in lists)), 1.0)
    return type(lists[0]).from_arrays(lists[0].offsets, total, lists[0].type)


def measure_class(
    strata: Strata, vocabulary: Vocabulary, spec: ClassSpec, *, rescale_weights: bool = False
) -> Measurement:
    """`strata` and `vocabulary` are the model's. Every class gets the same groups, and the same rejected rows."""
    return strata_of_class(strata, spec).measure(vocabulary.of_class(spec.audited), rescale_weights=rescale_weights)


def confusion_of(strata: Strata, vocabulary: Vocabulary) -> Confusion:
    """For the groups of `measure_class`."""
    cells, cell = distinct_rows(strata.cell_keys(vocabulary))
    decision, usable = strata._decisions(vocabulary)
    label = strata._coded("label", lambda text: vocabulary.labels.get(text or "", NO_LABEL))[usable]
    n = strata.length[usable]
    weights = strata.weights(usable)
    weight = n * 1.0 if weights is None or not len(n) else np.add.reduceat(weights, np.cumsum(n) - n)
    groups = groups_of(strata.spec, vocabulary, cells)
    return Confusion.of_cells(groups, cell[usable], label, decision[usable], n, weight)
