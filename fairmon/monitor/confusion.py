"""The table `confusion_totals`: each window's rows by cell, true class and predicted class."""

import pyarrow as pa

from fairmon.engines.stored.parts import PART_COLUMNS
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literals
from fairmon.store.private import Store


def save_confusion(store: Store, stored: StoredRows) -> None:
    """Of the engine's `counted_rows`, whose parts the table `chosen_parts` numbers."""
    model, spell = stored.rows.monitor, stored.encodings.vocabulary.spelled
    groups = [f"g{k}" for k in range(len(model.attributes))]
    keys = ", ".join(["part", "true_class", "predicted_class", *groups])
    tally = stored.rows.fetch(
        f"SELECT {keys}, count(*) AS n_rows, sum({'weight' if model.weight else '1'}) AS weight "
        f"FROM counted_rows WHERE decision IS NOT NULL AND NOT is_broken GROUP BY {keys}"
    )
    for k, name in enumerate(groups):
        written = tally[name].combine_chunks().dictionary_encode("encode")
        spelled = pa.array([spell(k, text) for text in written.dictionary.to_pylist()], pa.string())
        tally = tally.drop_columns(name).append_column(name, spelled.take(written.indices))
    store.register("confused", tally)
    attributes, classes = literals(model.key_attributes), literals(model.classes)
    store.append_query(
        "confusion_totals",
        f"SELECT {PART_COLUMNS}, {attributes} AS attributes, [{', '.join(groups)}] AS group_values, "
        f"{classes}[true_class + 1] AS true_class, {classes}[predicted_class + 1] AS predicted_class, "
        "sum(n_rows) AS n_rows, sum(weight) AS weight FROM confused JOIN chosen_parts USING (part) GROUP BY ALL",
    )
