"""Sums of a batch's rows for each window and cell, beyond those that the kernel makes."""

from collections.abc import Mapping

import pyarrow as pa

from fairmon.engines.stored.parts import PART_COLUMNS
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literals
from fairmon.store.private import Store


def cell_sums(store: Store, stored: StoredRows, by: Mapping[str, str], sums: Mapping[str, str]) -> str:
    """SQL for the store: the used rows of the engine's `counted_rows`, whose parts the table `chosen_parts` numbers.

    `by` and `sums` give each column's SQL for a row, which must run on both engines.
    """
    model, spell = stored.rows.monitor, stored.encodings.vocabulary.spelled
    groups = [f"g{k}" for k in range(len(model.attributes))]
    keys = ["part", *groups, *(f"{sql} AS {name}" for name, sql in by.items())]
    added = [f"sum({sql}) AS {name}" for name, sql in sums.items()]
    tally = stored.rows.fetch(
        f"SELECT {', '.join([*keys, *added])} FROM counted_rows WHERE decision IS NOT NULL AND NOT is_broken "
        f"GROUP BY {', '.join(str(k + 1) for k in range(len(keys)))}"
    )
    for k, name in enumerate(groups):
        written = tally[name].combine_chunks().dictionary_encode("encode")
        spelled = pa.array([spell(k, text) for text in written.dictionary.to_pylist()], pa.string())
        tally = tally.drop_columns(name).append_column(name, spelled.take(written.indices))
    store.register("summed_cells", tally)
    columns = ", ".join([*by, *(f"sum({name}) AS {name}" for name in sums)])
    cell = f"{literals(model.key_attributes)} AS attributes, [{', '.join(groups)}] AS group_values"
    return f"SELECT {PART_COLUMNS}, {cell}, {columns} FROM summed_cells JOIN chosen_parts USING (part) GROUP BY ALL"
