"""Search conjunctions of feature bins for rows with a wide gap, as between their outcomes and their scores."""

from dataclasses import dataclass

import numpy as np

from fairmon.explain.bins import Binned
from fairmon.metrics.arrays import Bools, Floats, Ints, divide

_DEPTH, _BEAM, _MOST_VALUES = 3, 5, 5
_KEPT_EVIDENCE = 0.85


@dataclass(frozen=True)
class Slice:
    conditions: dict[int, Bools]  # for some features, the bins that are in
    evidence: float = 0.0

    def holds(self, features: list[Binned], rows: Ints) -> Ints:
        for k, chosen in self.conditions.items():
            rows = rows[chosen[features[k].codes[rows]]]
        return rows

    def words(self, features: list[Binned]) -> str:
        return " and ".join(features[k].condition(chosen) for k, chosen in sorted(self.conditions.items()))


class SliceSearch:
    """`sums` has, for each row: 1, its weight, its weighted value, and that value's variance.

    For a gap between two sides, it has those four for each side, with zeros in the other's rows.
    """

    def __init__(
        self, features: list[Binned], sums: Floats, rows: Ints, tolerance: float, fewest: int, harm: int = 0
    ) -> None:
        self.features, self.sums, self.rows = features, sums, rows
        self.tolerance, self.fewest, self.harm = tolerance, fewest, harm
        self.total = sums[:, rows].sum(axis=1, keepdims=True)

    def best(self) -> Slice:
        """A beam search. Each further condition must add more evidence than the best of as many guesses would."""
        best = Slice({})
        beam = [best]
        for _ in range(_DEPTH):
            grown: dict[frozenset[int], Slice] = {}
            for start in beam:
                rows = start.holds(self.features, self.rows)
                sums = self.sums[:, rows]
                for k in range(len(self.features)):
                    if k not in start.conditions:
                        found = self._with_best(start, k, rows, sums)
                        key = frozenset(found.conditions)
                        grown[key] = max(found, grown.get(key, found), key=lambda option: option.evidence)
            beam = sorted(grown.values(), key=lambda option: -option.evidence)[:_BEAM]
            if not beam:
                break
            beam[0] = self._refined(beam[0])
            best = max(best, beam[0], key=lambda option: option.evidence)
        return self._simplified(best)

    def _simplified(self, found: Slice) -> Slice:
        """On many rows, trimming a slice's edge adds evidence and no insight."""
        for k in reversed(found.conditions if len(found.conditions) > 1 else {}):
            simpler = Slice({j: chosen for j, chosen in found.conditions.items() if j != k})
            with_it, without = (self._plain_evidence(option) for option in (found, simpler))
            if without > _KEPT_EVIDENCE * with_it:
                return self._simplified(simpler)
        return found

    def _plain_evidence(self, found: Slice) -> float:
        return float(self._evidence(self.sums[:, found.holds(self.features, self.rows)].sum(axis=1, keepdims=True))[0])

    def _refined(self, found: Slice) -> Slice:
        """An early condition was chosen without the later ones."""
        for k in list(found.conditions)[:-1]:
            others = Slice({j: chosen for j, chosen in found.conditions.items() if j != k})
            rows = others.holds(self.features, self.rows)
            found = max(found, self._with_best(others, k, rows, self.sums[:, rows]), key=lambda s: s.evidence)
        return found

    def _with_best(self, start: Slice, k: int, rows: Ints, sums: Floats) -> Slice:
        feature = self.features[k]
        codes = feature.codes[rows].astype(np.intp)
        by_bin = np.stack([np.bincount(codes, values, feature.size) for values in sums], dtype=np.float64)
        options = _options(feature, by_bin)
        spent = sum(float(self._cost(self.features[j], chosen[None])[0]) for j, chosen in start.conditions.items())
        evidence = self._evidence(by_bin @ options.T) - self._cost(feature, options) - spent
        return Slice(start.conditions | {k: options[evidence.argmax()]}, float(evidence.max()))

    def _evidence(self, sums: Floats) -> Floats:
        """A squared z-score: the smaller of those for "a wide gap" and for "unlike the other rows"."""
        (count, gap, error), (rest_count, rest_gap, rest_error) = _gaps(sums), _gaps(self.total - sums)
        sign = self.harm or np.sign(gap)
        apart = divide(sign * (gap - rest_gap), np.hypot(error, rest_error))
        z = np.nan_to_num(np.minimum(divide(sign * gap - self.tolerance / 2, error), apart))
        return np.where(np.minimum(count, rest_count) >= self.fewest, z * np.abs(z), -np.inf)

    def _cost(self, feature: Binned, options: Bools) -> Floats:
        """Grows with the log of the number of conditions that are as simple."""
        if feature.categories is not None:
            choices = options.sum(axis=1).astype(np.float64)
        else:
            choices = np.maximum(2.0 - options[:, 0] - options[:, max(feature.size - 2, 0)], 1)
        return np.asarray(1.5 * (np.log(len(self.features)) + choices * np.log(feature.size)))


def _gaps(sums: Floats) -> tuple[Floats, Floats, Floats]:
    """For each column: the rows of its smaller side, its gap, and that gap's standard error."""
    count, weight, total, variance = (sums[k::4] for k in range(4))
    mean, error = divide(total, weight), divide(np.sqrt(variance.clip(0)), weight)
    return count.min(axis=0), mean[0] - mean[1:].sum(axis=0), np.hypot.reduce(error, axis=0)


def _options(feature: Binned, by_bin: Floats) -> Bools:
    """Option x bin. Each bin alone; for numbers, every range; for text, the few values that are furthest off."""
    bins = np.arange(feature.size)
    alone = np.eye(feature.size, dtype=bool)
    if feature.categories is None:
        first, last = np.triu_indices(feature.size - 1, 1)
        return np.vstack([alone, (first[:, None] <= bins) & (bins <= last[:, None])])
    _, gap, error = _gaps(by_bin)
    rank = np.argsort(np.argsort(np.nan_to_num(divide(gap, error))))
    sizes = np.arange(2, min(_MOST_VALUES, feature.size - 1) + 1)[:, None]
    return np.vstack([alone, (rank < sizes) & (by_bin[0] > 0), (rank >= feature.size - sizes) & (by_bin[0] > 0)])
