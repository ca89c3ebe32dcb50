"""Arrival curves: the share of a vintage's events that has come by each age, as mature vintages show it."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.signal import ratio
from fairmon.incidents.early.vintages import Vintages
from fairmon.metrics.arrays import Bools, Floats, Ints

# A cell's curve starts as this many events of everyone's. More would hide a small group's own timing.
_PRIOR_EVENTS = 2
_FEWEST_EVENTS = 30
# A cell needs this part of the vintages that a first curve needs.
_ENOUGH_HISTORY = 0.75
# A label is gradual if, on average over the delay, between these shares of it have come.
_GRADUAL = (0.05, 0.97)
_MOST_UNTIMED = 0.05


def mature_span(vintages: Vintages, at: int) -> slice:
    """The vintages that a curve is learnt from at the end of a step."""
    stop = at - vintages.steps.n_ages + 1
    return slice(max(stop - vintages.steps.most_vintages, 0), stop)


def event_label(vintages: Vintages, at: int) -> int:
    """In a feed with both labels, the one that comes gradually, or the rarer if both do.

    The other may only stand for "nothing yet" until it is replaced, and history keeps no trace of that.
    """
    span, n_ages = mature_span(vintages, at), vintages.steps.n_ages

    def unfitness(label: int) -> tuple[bool, float]:
        came, weight = vintages.arrivals[label].of_vintages(span.start, span.stop), vintages.label_weight[label]
        total = float(weight[..., span].sum())
        share = came.weight @ np.maximum(1 - came.age / n_ages, 0)
        return not _GRADUAL[0] * total < share < _GRADUAL[1] * total, total

    return min((1, 0), key=unfitness)


@dataclass(frozen=True)
class ArrivalCurve:
    event: int  # the label whose arrival it describes
    is_known: Bools  # for each cell
    share: Floats  # cell x band x age: of the events, at a step at which the feed delivers
    n_events: Floats  # cell x band x age: the independent events behind that
    labelled: Floats  # cell x band: the share of rows that get a label in the end
    noise_scale: Floats  # for each cell
    # Direction x group x depth: the relative variance, beyond chance, of the events in the youngest vintages.
    unsteadiness: Floats
    # For each cell, over the latest mature vintages: its events, those forecast, and its labelled weight.
    recent: Floats
    tolerance: float

    @classmethod
    def learn(cls, vintages: Vintages, at: int, event: int, delivers: Bools, since: Ints) -> "ArrivalCurve | None":
        """From what was known at the end of a step, and for each cell from the vintage `since` on."""
        steps, span, n_cells = vintages.steps, mature_span(vintages, at), vintages.membership.n_cells
        positions, n_ages = np.arange(span.start, span.stop), steps.n_ages
        used = vintages.mature[:, span] & (positions >= since[:, None]) & vintages.weight[..., span].any(axis=1)
        used &= _are_timed(vintages, event, span, at)
        history = np.maximum.accumulate(used, axis=1) & np.maximum.accumulate(used.max(axis=0)[::-1])[::-1]
        is_known = history.sum(axis=1) >= _ENOUGH_HISTORY * steps.fewest_vintages
        final = vintages.outcomes(event, span.start, span.stop, at) * used[:, None]
        scale = vintages.noise_scale(event, span)
        scale = np.where(scale > 0, scale, scale.max())
        counts = delivers[:, positions[:, None] + np.arange(n_ages)].astype(np.float64)
        due = final @ counts
        if not is_known.any() or ratio(final.sum(axis=(1, 2)), scale).sum() < _FEWEST_EVENTS or not due.any():
            return None

        arrivals = vintages.arrivals[event].of_vintages(span.start, span.stop)
        arrivals = arrivals.only(used[arrivals.cell, arrivals.vintage - span.start])
        came, so_far = np.zeros_like(due), np.zeros((n_cells, len(positions), n_ages))
        for band in range(due.shape[1]):
            of_band = arrivals.only(arrivals.band == band).so_far(n_cells, span.start, span.stop, n_ages)
            came[:, band] = np.einsum("cva,cva->ca", of_band, counts)
            so_far += of_band
        prior = _PRIOR_EVENTS * scale[:, None, None]
        share = _shrunk(came, due, prior)

        weight = vintages.weight[..., span] * used[:, None]
        labelled = weight * vintages.labelled_share(span)
        forecast = vintages.forecast(event, span) * vintages.labelled_share(span) * used[:, None]
        latest = max(n_ages, steps.fewest_vintages)
        by_vintage = final.transpose(0, 2, 1)
        usual, chance = by_vintage @ share, by_vintage @ (share * (1 - share) * scale[:, None, None])
        return cls(
            event=event,
            is_known=is_known,
            share=share,
            n_events=due / scale[:, None, None],
            labelled=_shrunk(labelled.sum(axis=2, keepdims=True), weight.sum(axis=2, keepdims=True), prior)[..., 0],
            noise_scale=scale,
            unsteadiness=_unsteadiness(vintages, so_far - usual, usual, chance, delivers[:, span.start : at]),
            recent=np.stack([sums[..., -latest:].sum(axis=(1, 2)) for sums in (final, forecast, labelled)]),
            tolerance=float(vintages.tolerance[span][used.any(axis=0)][-1]),
        )


def _are_timed(vintages: Vintages, event: int, span: slice, at: int) -> Bools:
    """Cell x vintage: whether nearly all events from this vintage on have a time.

    The others never seem to come, so once times are filled in, young vintages would seem to have too many.
    """
    events = vintages.outcomes(event, span.start, span.stop, at).sum(axis=1)
    beyond = vintages.untimed(event, span) - _MOST_UNTIMED * events
    return np.asarray(np.cumsum(beyond[:, ::-1], axis=1)[:, ::-1] <= 0)


def _shrunk(part: Floats, whole: Floats, prior: Floats) -> Floats:
    """Cell x band x age: each cell's share is drawn to its band's, and each band's to everyone's."""
    seen = np.flatnonzero(whole.sum(axis=(0, 1)))
    overall = np.interp(np.arange(whole.shape[2]), seen, ratio(part.sum(axis=(0, 1)), whole.sum(axis=(0, 1)))[seen])
    of_band = (part.sum(axis=0) + prior * overall) / (whole.sum(axis=0) + prior)
    return np.asarray(np.clip((part + prior * of_band) / (whole + prior), 0, 1))


def _unsteadiness(vintages: Vintages, departure: Floats, usual: Floats, chance: Floats, delivers: Bools) -> Floats:
    """How far the mature vintages strayed from their curves while they were young, upwards and downwards.

    It takes in holidays, old backlogs, and a small group with batches of its own. Arrays are cell x vintage x age.
    """
    n_cells, n_vintages, n_ages = usual.shape

    def by_step_and_depth(values: Floats) -> Floats:
        diagonals = np.zeros((n_cells, n_ages, delivers.shape[1]))
        for age in range(n_ages):
            diagonals[:, age, age : age + n_vintages] = values[..., age]
        diagonals *= delivers[:, None]
        return vintages.membership.total(np.cumsum(diagonals, axis=1, out=diagonals))

    strayed, size, noise = map(by_step_and_depth, (departure, usual, chance))
    # Later steps lack their youngest vintages, which stray most, and earlier ones the oldest. The worse counts.
    chosen = (np.arange(delivers.shape[1])[:, None] < [np.inf, n_vintages]).astype(np.float64)
    squares = np.stack([np.maximum(strayed, 0) ** 2 @ chosen, np.minimum(strayed, 0) ** 2 @ chosen])
    return np.asarray(np.maximum(ratio(2 * squares - noise @ chosen, size**2 @ chosen).max(axis=3), 0))
