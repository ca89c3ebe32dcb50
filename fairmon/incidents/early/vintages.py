"""A stretch of `vintage_totals` as arrays. A vintage or a step is a position in that stretch."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.auditing.pooling.reading import ReturningPeople, between
from fairmon.config import Monitor
from fairmon.incidents.drift.block import Membership
from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.early.steps import Steps
from fairmon.incidents.history import Population
from fairmon.metrics.arrays import Bools, Floats, Ints, as_numpy
from fairmon.sql import literals
from fairmon.store.held_windows import held_windows
from fairmon.store.tables import MonitorTables

_SUMS = ("n_rows", "weight", "squares", "score")


@dataclass(frozen=True)
class Arrivals:
    """The weight of the labels of one value that came, with one entry for each age. They are in order of vintage."""

    cell: Ints
    band: Ints
    vintage: Ints
    age: Ints
    weight: Floats

    def of_vintages(self, start: int, stop: int) -> "Arrivals":
        return self.only(slice(*np.searchsorted(self.vintage, [start, stop])))

    def only(self, chosen: Bools | Ints | slice) -> "Arrivals":
        return Arrivals(*(values[chosen] for values in vars(self).values()))

    def summed(self, places: tuple[Ints, ...], shape: tuple[int, ...]) -> Floats:
        sums = np.bincount(np.ravel_multi_index(places, shape), self.weight, int(np.prod(shape)))
        return sums.astype(np.float64, copy=False).reshape(shape)

    def so_far(self, n_cells: int, start: int, stop: int, n_ages: int) -> Floats:
        """Cell x vintage x age: what had come by then."""
        some = self.of_vintages(start, stop)
        some = some.only(some.age < n_ages)
        came = some.summed((some.cell, some.vintage - start, some.age), (n_cells, stop - start, n_ages))
        return np.cumsum(came, axis=2, out=came)


@dataclass(frozen=True)
class Vintages:
    steps: Steps
    first: int  # the step at position 0
    membership: Membership
    # Cell x band x vintage
    n_rows: Floats
    weight: Floats
    squares: Floats  # of the weights
    score: Floats
    # Label x cell x band x vintage, whenever the label came
    label_weight: Floats
    label_squares: Floats
    arrivals: tuple[Arrivals, Arrivals]  # for each label
    mature: Bools  # cell x vintage, as of now. One that the suite holds never is.
    tolerance: Floats  # for each vintage
    inflation: Floats  # for each cell: how much returning people multiply a variance
    most_rows: Floats  # for each cell: of one person

    def __len__(self) -> int:
        return len(self.tolerance)

    def forecast(self, label: int, vintages: slice) -> Floats:
        """Cell x band x vintage: the weight that the scores give to a label."""
        score = self.score[..., vintages]
        return score if label else self.weight[..., vintages] - score

    def outcomes(self, label: int, start: int, stop: int, known_by: int) -> Floats:
        """Cell x band x vintage: the weight of a label, without what came after a step."""
        late = self.arrivals[label].of_vintages(start, stop)
        late, known = late.only(late.vintage + late.age > known_by), self.label_weight[label, ..., start:stop]
        return np.maximum(known - late.summed((late.cell, late.band, late.vintage - start), known.shape), 0)

    def untimed(self, label: int, vintages: slice) -> Floats:
        """Cell x vintage: the weight of a label that has no time."""
        known, came = self.label_weight[label, ..., vintages].sum(axis=1), self.arrivals[label]
        came = came.of_vintages(vintages.start, vintages.stop)
        return np.asarray(known - came.summed((came.cell, came.vintage - vintages.start), known.shape))

    def labelled_share(self, vintages: slice) -> Floats:
        return ratio(self.label_weight[..., vintages].sum(axis=0), self.weight[..., vintages])

    def noise_scale(self, label: int, vintages: slice) -> Floats:
        """For each cell: the variance of a label's weight over its mean, were it rare."""
        pairs = ((self.squares, self.weight), (self.label_squares[label], self.label_weight[label]))
        per_row = [ratio(*(sums[..., vintages].sum(axis=(1, 2)) for sums in pair)) for pair in pairs]
        return np.asarray(np.maximum(*per_row) * self.inflation)


def read_vintages(tables: MonitorTables, monitor: Monitor, first: int, last: int) -> Vintages:
    """From one step to another, both included. There must be rows in between."""
    steps = Steps.of(monitor)
    inside, key = between(steps.start(first), steps.start(last + 1)), "to_json(group_values)::VARCHAR"
    inside_cells = f"{inside} AND attributes = {literals(monitor.key_attributes)}"
    table = tables.connection.sql(
        f"SELECT {key} AS cell, band::BIGINT AS band, coalesce(label, -1)::BIGINT AS label, "
        f"epoch_us(window_start) AS start, {', '.join(f'{name}::DOUBLE AS {name}' for name in _SUMS)}, known_at, "
        f"known_weight FROM own(vintage_totals) WHERE {inside_cells}"
    ).to_arrow_table()
    encoded = table["cell"].combine_chunks().dictionary_encode()
    cells = [tuple(json.loads(text)) for text in encoded.dictionary.to_pylist()]
    population = Population.of(cells, monitor)
    place = {cell: k for k, cell in enumerate(population.cells)}
    cell = np.array([place[each] for each in cells])[as_numpy(pa.chunked_array([encoded.indices]), np.int32)]
    bands, band = np.unique(as_numpy(table["band"], np.int64), return_inverse=True)
    label, vintage = as_numpy(table["label"], np.int64), _steps_of(table["start"], steps) - first
    shape = (len(cells), len(bands), last + 1 - first)
    slot = np.ravel_multi_index((cell, band, vintage), shape)

    def total(name: str, chosen: Bools | bool = True) -> Floats:
        sums = np.bincount(slot, as_numpy(table[name], np.float64) * chosen, int(np.prod(shape)))
        return sums.astype(np.float64).reshape(shape)

    def arrivals(value: int) -> Arrivals:
        rows = np.flatnonzero(label == value)
        rows = rows[np.argsort(vintage[rows], kind="stable")]
        own = table.select(["known_at", "known_weight"]).take(pa.array(rows.tolist(), pa.int64()))
        row = np.repeat(rows, as_numpy(pc.list_value_length(own["known_at"]).cast(pa.int64()), np.int64))
        # A label with only a date can seem to come before its prediction.
        age = np.maximum(_steps_of(pc.list_flatten(own["known_at"]), steps) - first - vintage[row], 0)
        weight = as_numpy(pc.list_flatten(own["known_weight"]), np.float64)
        return Arrivals(cell[row], band[row], vintage[row], age, weight)

    mature, tolerance = np.ones((shape[0], shape[2]), bool), np.zeros(shape[2])
    windows = f"SELECT window_start, mature, tolerance FROM own(window_totals) WHERE {inside} AND n_rows > 0"
    for start, is_mature, limit in tables.tuples(f"{windows} ORDER BY window_start, n_rows, model_version"):
        position = steps.number(start) - first
        mature[:, position] &= bool(is_mature)
        tolerance[position] = limit or 0
    short = f"FROM own(group_totals) WHERE {inside_cells} AND NOT mature AND list_sum(state_rows) > 0"
    for values, starts in tables.tuples(f"SELECT group_values, list(window_start) {short} GROUP BY ALL"):
        if tuple(values) in place:
            mature[place[tuple(values)], steps.numbers(starts) - first] = False
    held = steps.numbers(np.array(held_windows(tables) if monitor.suite else [], "datetime64[us]")) - first
    mature[:, held[(held >= 0) & (held < shape[2])]] = False
    people = ReturningPeople.read(tables, [(None, each) for each in population.cells])
    return Vintages(
        steps=steps,
        first=first,
        membership=population.membership,
        **{name: total(name) for name in _SUMS},
        label_weight=np.stack([total("weight", label == value) for value in (0, 1)]),
        label_squares=np.stack([total("squares", label == value) for value in (0, 1)]),
        arrivals=(arrivals(0), arrivals(1)),
        mature=mature,
        tolerance=tolerance,
        inflation=people.inflation["residual"],
        most_rows=people.most_rows,
    )


def _steps_of(times: pa.ChunkedArray, steps: Steps) -> Ints:
    return steps.numbers(as_numpy(times.cast(pa.int64()), np.int64).view("datetime64[us]"))
