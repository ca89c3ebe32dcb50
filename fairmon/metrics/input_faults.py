"""Whether a model's input has broken, from counts of its values in two periods.

A break is an abrupt change that no population makes: values go missing, stick, change unit, leave their range or get
a new code. Ordinary drift moves the shares of values that were there before, and is no fault.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, rel_entr

from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.fault_kinds import FaultKind

MISSING_BIN, RARE_BIN = 0, 1
_MOST_EXACT_VALUES, BINS_PER_DOUBLING = 200, 4
# Numbers with no more values than this may be codes.
_MOST_CODES = 30
# Thousands of inputs, groups and windows may be tested, and a real break is far beyond chance.
_LEAST_DEVIANCE = float(chdtri(1, 1e-7))
_UNIT_QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_LEAST_UNIT_FACTOR, _MOST_UNIT_SPREAD = 1.9, 1.5


@dataclass(frozen=True)
class InputFault:
    kind: FaultKind
    share: float  # of the rows that it affects
    error: float  # the standard error of that share


@dataclass(frozen=True)
class ValueBins:
    """One input's rows, binned. Each frequent value has a bin, and other numbers share bins that are 19% wide."""

    of_row: Ints
    is_exact: Bools  # for each bin: it holds one value
    value: Floats  # for each bin: its mean, or NaN for text

    @classmethod
    def of_codes(cls, codes: Ints) -> "ValueBins":
        """From text that is numbered from 0, with -1 where it is missing."""
        counts = np.bincount(codes + 1, minlength=1)[1:]
        frequent = np.argsort(-counts, kind="stable")[:_MOST_EXACT_VALUES]
        bin_of_code = np.append(np.full(len(counts), RARE_BIN), MISSING_BIN)
        bin_of_code[frequent] = RARE_BIN + 1 + np.arange(len(frequent))
        is_exact = np.arange(RARE_BIN + 1 + len(frequent)) > RARE_BIN
        return cls(bin_of_code[codes], is_exact, np.full(len(is_exact), np.nan))

    @classmethod
    def of_numbers(cls, values: Floats) -> "ValueBins":
        present = np.isfinite(values)
        codes = np.full(len(values), -1)
        codes[present] = np.unique(values[present], return_inverse=True)[1]
        exact = cls.of_codes(codes)
        of_row, rare = exact.of_row, exact.of_row == RARE_BIN
        size = np.floor(np.log2(np.maximum(np.abs(values[rare]), 1e-300)) * BINS_PER_DOUBLING)
        of_row[rare] = len(exact.is_exact) + np.unique(2 * size + (values[rare] < 0), return_inverse=True)[1]
        n_bins = max(len(exact.is_exact), of_row.max(initial=0) + 1)
        counts = np.bincount(of_row[present], minlength=n_bins)
        means = np.bincount(of_row[present], values[present], n_bins) / np.where(counts, counts, np.nan)
        return cls(of_row, np.append(exact.is_exact, np.zeros(n_bins - len(exact.is_exact), bool)), means)

    def __len__(self) -> int:
        return len(self.is_exact)

    @property
    def is_numeric(self) -> bool:
        return not np.isnan(self.value).all()

    def follows_the_clock(self, rows: Bools) -> bool:
        """Whether these rows, in order of time, share one value at a time, as a month or an interest rate does."""
        bins = self.of_row[rows & (self.of_row != MISSING_BIN)]
        if len(bins) < 2:
            return False
        shares = np.bincount(bins) / len(bins)
        return bool(np.mean(bins[1:] != bins[:-1]) <= 0.1 * (1 - shares @ shares))


def find_fault(
    bins: ValueBins, before: Floats, now: Floats, *, only_missing: bool = False, only_values: bool = False
) -> InputFault | None:
    """The fault that two periods' counts of people in each bin show, if they show one."""
    if not only_values and (fault := _missing(before, now)):
        return fault
    present = np.arange(len(bins)) != MISSING_BIN
    before, now = before * present, now * present
    if only_missing or not before.any() or not now.any():
        return None
    has_many_values = np.count_nonzero(before) > _MOST_CODES or not bins.is_exact[before > 0].all()
    is_quantity = bool(bins.is_numeric and has_many_values)
    return (
        _unit(bins, before, now)
        or _stuck(bins, before, now, is_quantity=is_quantity)
        or (_out_of_range(bins, before, now) if is_quantity else _new_code(bins, before, now))
    )


def _grown(kind: FaultKind, before: Floats, now: Floats, chosen: Bools, least: float) -> InputFault | None:
    """A fault if the `chosen` bins have taken at least the share `least` of the other bins' rows, beyond chance."""
    n_before, n_now = before.sum(), now.sum()
    old, new = before[chosen].sum() / n_before, now[chosen].sum() / n_now
    if new - old < least * (1 - old) or new <= old:
        return None
    # The likelihood ratio test, which holds for shares near 0 and 1 too.
    table = np.array([[counts[chosen].sum(), counts[~chosen].sum()] for counts in (before, now)])
    if 2 * rel_entr(table, np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()).sum() < _LEAST_DEVIANCE:
        return None
    return InputFault(kind, float((new - old) / (1 - old)), float(np.sqrt(max(new * (1 - new), 0) / n_now) / (1 - old)))


def _missing(before: Floats, now: Floats) -> InputFault | None:
    was_always_there = before[MISSING_BIN] < 0.01 * before.sum()
    return _grown(FaultKind.MISSING, before, now, np.arange(len(now)) == MISSING_BIN, 0.1 if was_always_there else 0.25)


def _stuck(bins: ValueBins, before: Floats, now: Floats, *, is_quantity: bool) -> InputFault | None:
    """A code can become common by drift, so it must take nearly every row. A quantity seldom piles up on one value."""
    gain = np.where(bins.is_exact, now / now.sum() - before / before.sum(), -1)
    value = np.arange(len(bins)) == gain.argmax()
    was_uncommon = before[value].sum() < 0.05 * before.sum()
    least = 0.99 if not is_quantity else 0.15 if was_uncommon else 0.7
    return _grown(FaultKind.STUCK, before, now, value, least)


def _unit(bins: ValueBins, before: Floats, now: Floats) -> InputFault | None:
    """The sizes of the values are all multiplied by about the same factor, and their signs are as before."""
    size = np.nan_to_num(np.abs(bins.value))
    order = np.argsort(size)[np.count_nonzero(size == 0) :]
    if min(np.count_nonzero(before[order]), np.count_nonzero(now[order])) < len(_UNIT_QUANTILES):
        return None
    if now[bins.is_exact].max(initial=0) / now.sum() > before[bins.is_exact].max(initial=0) / before.sum() + 0.5:
        return None  # it is stuck
    old, new = (_quantiles(size[order], counts[order], _UNIT_QUANTILES) for counts in (before, now))
    factors = new / old if new[2] > old[2] else old / new
    is_alike = factors.max() <= _MOST_UNIT_SPREAD * factors.min() or factors.min() >= 5
    signs_moved = abs((now / now.sum() - before / before.sum()) @ (bins.value < 0)) > 0.15
    if np.median(factors) < _LEAST_UNIT_FACTOR or not is_alike or signs_moved:
        return None
    beyond = size > np.sqrt(old[2] * new[2]) if new[2] > old[2] else size < np.sqrt(old[2] * new[2])
    return InputFault(FaultKind.UNIT, 1.0, 0.0) if _grown(FaultKind.UNIT, before, now, beyond, 0) else None


def _out_of_range(bins: ValueBins, before: Floats, now: Floats) -> InputFault | None:
    """Most values are outside the former range, or some are far outside it."""
    order = np.argsort(bins.value)
    low, high = _quantiles(bins.value[order], before[order], np.array([0.01, 0.99]))
    beyond = np.fmax(low - bins.value, bins.value - high)
    # For sizes, such as incomes, a tenth of the least is as far as ten times the most.
    far = (beyond > 2 * (high - low)) | ((low > 0) & (bins.value < low / 10) & (high < 100 * low))
    return _grown(FaultKind.RANGE, before, now, beyond > 0, 0.7) or _grown(FaultKind.RANGE, before, now, far, 0.1)


def _new_code(bins: ValueBins, before: Floats, now: Floats) -> InputFault | None:
    """A few rows with a new code are newcomers, unless an old code has vanished at the same time."""
    old, new = before / before.sum(), now / now.sum()
    # A code that few people have may just not have come up before.
    arrived = (old < 0.02) & (new > 20 * (before + 0.25) / before.sum()) & (now >= 5)
    if bins.is_numeric:
        # A small count takes new values as a matter of course, but none of them often.
        arrived &= new >= 0.1
    # Where codes often came only once, as ids do, new ones are to be expected.
    novelty = old[(before > 0) & (before <= 1)].sum()
    vanished = old[new < old / 20].sum()
    is_recoded = 0.03 <= new[arrived].sum() <= 2 * vanished
    # An input that was nearly constant has only come to life.
    if novelty > 0.05 or not (is_recoded or old.max() < 0.95):
        return None
    return _grown(FaultKind.NEW_CODE, before, now, arrived, 0.03 if is_recoded else 0.3)


def _quantiles(values: Floats, counts: Floats, levels: Floats) -> Floats:
    """Of values in rising order."""
    return np.asarray(values[np.searchsorted(np.cumsum(counts), levels * counts.sum())])
