"""Which figures may travel: none for fewer than `min_cell` people, and no set that gives one by subtraction.

    shown = disclose(measured, judgement, spec.min_cell)     # a Pooled has both
    shown.metric("fpr")[group]                               # may this figure travel?
    safe = shown.redact(judgement)                           # the same judgement, without those that may not

`shown_groups` is the rule for one figure. Figures of a period and of its windows must be judged together, with
`disclose_over_time`. Where a group is hidden in a window, pool it over a longer period. Verdicts always travel.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fairmon.auditing.disclosure.controls import with_safe_sizes, without_small_matches
from fairmon.auditing.disclosure.differencing import DifferencingGuard
from fairmon.auditing.disclosure.dominance import people_behind, telling_spreads
from fairmon.auditing.verdicts.judgement import Dispute, Judgement
from fairmon.auditing.verdicts.verdict import NO_GROUP, Cause, Verdicts
from fairmon.config.checks import CHECKS, CONDITIONAL_CHECKS
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.estimates import Estimate
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement

# Each tier needs those before it, and enough people behind each of these means. Rates share a tier when one
# follows from another: with the selection and base rates known, the TPR gives the FPR.
_TIERS = {
    "rows": ("selection_rate",),
    "treated": ("treatment_rate",),  # which only some measurements have
    "labelled": ("base_rate",),
    "by_label": ("tpr", "fpr"),
    "by_decision": ("ppv", "npv"),
}
_TIER_OF = {
    **dict.fromkeys(("selection_rate", "impact_ratio", "mean_score", "smd"), "rows"),
    **dict.fromkeys(("adjusted", "unmatched"), "rows"),
    "treatment_rate": "treated",
    **dict.fromkeys(("base_rate", "brier", "log_loss", "ece", "ecce", "msce", "kce"), "labelled"),
    **dict.fromkeys(("mean_label", "bias", "mae", "rmse"), "labelled"),
    **dict.fromkeys(("tpr", "fpr", "fnr", "accuracy", "auc"), "by_label"),
}
_INTERVALS_OF_AMOUNTS = {
    "rows": {"mean_score", "mean_gap"},
    "labelled": {"mean_label", "bias", "mae", "rmse", "ecce", "ecce_mad", "calibration", "error_ratio"},
}
# When something must be hidden to cover a small group, everyone's figure yields to any group with this share of the
# people, or with this many. The other groups tell nearly all that it does.
_EVERYONE_YIELDS_TO_SHARE, _EVERYONE_YIELDS_TO_PEOPLE = 0.1, 100
# A reference or a failing group is kept in preference to one that is up to this many times its size.
_WORTH_OF_WANTED = 3


@dataclass(frozen=True)
class Disclosure:
    """For each group, whether its figures may travel. Counts of rows are figures too."""

    min_cell: int
    tiers: dict[str, Bools]
    telling_spreads: dict[str, Bools] = field(default_factory=dict)

    def metric(self, name: str) -> Bools:
        """For a metric or a check. Others' `impact_ratio` and verdicts also tell of their reference: see `redact`."""
        return self.tiers[_tier(name)]

    def redact(self, judgement: Judgement) -> Judgement:
        """Hidden figures are NaN, their `n` is 0, and their cause is WITHHELD."""
        groups = judgement.groups
        metrics = {name: blank(found, self.metric(name)) for name, found in judgement.metrics.items()}
        ratio = judgement.metrics["impact_ratio"]
        lost = np.bincount(groups.peer_set, _is_reference(ratio) & ~self.metric("impact_ratio")) > 0
        metrics["impact_ratio"] = blank(metrics["impact_ratio"], ~lost[groups.peer_set])
        checks = {name: self._redact(name, verdicts) for name, verdicts in judgement.checks.items()}
        if (name := judgement.spec.score_check) in checks and judgement.spec.tolerances.get(name) is None:
            checks[name] = replace(checks[name], tolerance=self._blurred_tolerance(judgement, checks[name]))
        disputes = {
            name: Dispute(*(self._redact(name, reading) for reading in dispute))
            for name, dispute in judgement.disputes.items()
        }
        redacted = replace(judgement, metrics=metrics, checks=checks, disputes=disputes)
        if "smd" in metrics:
            redacted = self._redact_amounts(judgement, redacted)
        return redacted if judgement.controls is None else self._redact_controls(judgement, redacted)

    def _redact_amounts(self, exact: Judgement, redacted: Judgement) -> Judgement:
        """Beside a group's own mean, its `smd` gives its reference's."""
        smd, peer_set, may = exact.metrics["smd"], exact.groups.peer_set, self.metric("smd")
        lost = np.bincount(peer_set, (smd.low == 0) & (smd.high == 0) & ~may) > 0
        may = may & ~self.telling_spreads.get("rows", np.False_)
        metrics, checks = redacted.metrics | {"smd": blank(smd, may & ~lost[peer_set])}, dict(redacted.checks)
        for tier, is_telling in self.telling_spreads.items():
            for name in metrics.keys() & _INTERVALS_OF_AMOUNTS[tier]:
                limits = blank(metrics[name], ~is_telling)
                metrics[name] = replace(metrics[name], low=limits.low, high=limits.high)
            for name in checks.keys() & _INTERVALS_OF_AMOUNTS[tier]:
                checks[name] = replace(self._redact(name, checks[name], ~is_telling), n=checks[name].n)
        figures = exact.amount_controls
        if figures is not None:
            figures, shown = without_small_matches(exact, figures, may, self.min_cell)
            metrics["adjusted_smd"] = blank(exact.metrics["adjusted_smd"], shown["adjusted_gap"])
            metrics["unmatched_share"] = blank(exact.metrics["unmatched_share"], shown["unmatched_share"])
            if "mean_gap" in checks:
                checks["mean_gap"] = self._redact("mean_gap", exact.checks["mean_gap"], shown["adjusted_gap"])
        return replace(redacted, metrics=metrics, checks=checks, amount_controls=figures)

    def _redact_controls(self, exact: Judgement, redacted: Judgement) -> Judgement:
        assert exact.controls is not None
        figures, shown = without_small_matches(exact, exact.controls, self.metric("adjusted_gap"), self.min_cell)
        exact = with_safe_sizes(exact, shown["unmatched_share"])
        metrics = {name: blank(exact.metrics[name], where) for name, where in shown.items()}
        checks = {
            name: self._redact(name, verdicts, shown["adjusted_gap"])
            for name, verdicts in exact.checks.items()
            if name in CONDITIONAL_CHECKS
        }
        return replace(redacted, metrics=redacted.metrics | metrics, checks=redacted.checks | checks, controls=figures)

    def _blurred_tolerance(self, judgement: Judgement, verdicts: Verdicts) -> Floats:
        """The default is a tenth of everyone's outcome rate. Where that is hidden, it must not count single people."""
        everyone, tolerance = judgement.groups.everyone[verdicts.group], verdicts.tolerance
        if judgement.spec.is_regression:
            # It follows everyone's standard deviation, of which one digit tells nothing about any one person.
            rough = np.array([float(f"{each:.0e}") for each in tolerance.tolist()])
            rough[judgement.metrics["base_rate"].n[everyone] < self.min_cell] = np.nan
            return np.where(self.metric("base_rate")[everyone], tolerance, rough)
        with np.errstate(divide="ignore", invalid="ignore"):
            safe_digits = np.floor(np.log10(10 * judgement.metrics["base_rate"].n[everyone] / self.min_cell))
            scale = 10 ** np.fmax(safe_digits, -np.floor(np.log10(tolerance)))
            return np.where(self.metric("base_rate")[everyone], tolerance, np.round(tolerance * scale) / scale)

    def _redact(self, check: str, verdicts: Verdicts, among: Bools | None = None) -> Verdicts:
        may = self.metric(check)
        # NO_GROUP is -1, which picks the True at the end.
        may_or_nobody = np.append(may, True)
        shown = may_or_nobody[np.array([verdicts.group, verdicts.reference, verdicts.peer, verdicts.prover])].all(
            axis=0
        )
        if among is not None:
            shown, may = shown & among[verdicts.group], may & among
        cause = verdicts.cause.copy()
        cause[~shown] = Cause.WITHHELD
        figures: dict[str, Any] = {
            name: np.where(shown, getattr(verdicts, name), np.nan)
            for name in ("observed", "low", "high", "margin", "own_rate", "peer_rate")
        }
        return replace(
            verdicts,
            **figures,
            reference=np.where(shown, verdicts.reference, NO_GROUP),
            peer=np.where(shown, verdicts.peer, NO_GROUP),
            prover=np.where(shown, verdicts.prover, NO_GROUP),
            cause=cause,
            n=verdicts.n * may[verdicts.group],
        )


class Layer(NamedTuple):
    """The same rows, cut into periods in one way."""

    measured: Measurement
    judgement: Judgement
    part_of: Ints  # for each part of the finest layer, the part here that holds it, or -1


def disclose(
    measured: Measurement,
    judgement: Judgement,
    min_cell: int,
    *,
    among: Bools | None = None,
    first: Bools | None = None,
) -> Disclosure:
    """Each part on its own. Only groups in `among` are shown.

    Those in `first` are spared as cover for others where that costs little. By default they are the groups that fail,
    and the references for the figures at hand.
    """
    tiers, shown = {}, np.ones(len(measured.groups), bool) if among is None else among
    for tier, means in _TIERS.items():
        wanted = most_wanted(judgement, [tier]) if first is None else first
        for mean in filter(measured.means.__contains__, means):
            shown = shown_groups(measured.groups, people_behind(measured, mean), min_cell, among=shown, first=wanted)
        tiers[tier] = shown
    return Disclosure(min_cell, tiers, telling_spreads(measured))


def shown_groups(
    groups: Groups, people: Ints, min_cell: int, *, among: Bools | None = None, first: Bools | None = None
) -> Bools:
    """The groups whose figure may travel, given the `people` behind each. A figure about nobody tells nothing.

    No sum or difference of the shown figures is about fewer than `min_cell` people. Only groups in `among` are shown.
    To cover a small group, the smallest others are hidden: crossings before single attributes. Those in `first` count
    as larger than they are.
    """
    shown = ~_is_small(people, min_cell) & (True if among is None else among)
    cells = groups.cells
    at_risk = shown & np.isin(groups.part, groups.part[cells][_is_small(people[cells], min_cell)])
    if at_risk.any():
        guard, members = (
            DifferencingGuard(people[cells], np.arange(len(cells)), people[cells], min_cell),
            cells_of_each(groups),
        )
        for group in in_order_of_release(groups, people, at_risk, shown if first is None else first):
            shown[group] = guard.try_release(members[group])
    return shown


def disclose_over_time(
    layers: Sequence[Layer],
    shown: Disclosure,
    names: Iterable[str],
    *,
    people_return: bool,
    among: Sequence[Bools] | None = None,
) -> list[Disclosure]:
    """For the metrics or checks in `names`, in each layer after the first, whose disclosure is `shown`.

    Layers run from the whole period to its shortest parts. With `people_return`, a cell's windows may all be about
    the same people. Only groups in `among`, which has a mask for each layer, are shown.
    """
    finest, min_cell = layers[-1].measured, shown.min_cell
    homes = [_homes(finest.groups, layer) for layer in layers]
    members = [
        cells_of_each(finest.groups, home, len(layer.measured.groups))
        for home, layer in zip(homes, layers, strict=True)
    ]
    first, pieces = [most_wanted(layer.judgement) for layer in layers], finest.groups.cells
    depths = [_depth(layer.measured.groups).tolist() for layer in layers]
    allowed = [np.ones(len(layer.measured.groups), bool) for layer in layers] if among is None else list(among)

    def narrow(released: Bools, people: list[Ints]) -> None:
        allowed[0] = released
        for k in range(1, len(layers)):
            allowed[k] = allowed[k] & ~_is_small(people[k], min_cell)
            allowed[k][homes[k][(homes[k] >= 0) & ~released[homes[0]]]] = False
        if not _is_small(people[-1][pieces], min_cell).any():
            return
        guard = DifferencingGuard(
            people[-1][pieces],
            homes[0][pieces],
            people[0],
            min_cell,
            people_return=people_return,
            period=finest.groups.part[pieces],
        )
        whole, *shorter = (
            [(k, group) for group in in_order_of_release(layer.measured.groups, people[k], allowed[k], first[k])]
            for k, layer in enumerate(layers)
        )
        safe = all(guard.try_release(members[0][group]) for _, group in whole)
        # Single attributes at every length of step come before any crossing.
        for k, group in sorted(chain(*shorter), key=lambda entry: depths[entry[0]][entry[1]]):
            allowed[k][group] = safe and guard.try_release(members[k][group])

    deepest = max(list(_TIERS).index(_tier(name)) for name in names)
    found = [{tier: np.zeros_like(mask) for tier in _TIERS} for mask in allowed]
    last: list[Bools | Ints] = [np.zeros(0, bool)]
    for tier in list(_TIERS)[: deepest + 1]:
        for mean in filter(finest.means.__contains__, _TIERS[tier]):
            people = [people_behind(layer.measured, mean) for layer in layers]
            # When every row has a label, the second tier repeats the first.
            if not all(map(np.array_equal, [shown.tiers[tier], *people], last)):
                narrow(shown.tiers[tier], people)
            last = [shown.tiers[tier], *people]
        for tiers, mask in zip(found, allowed, strict=True):
            tiers[tier] = mask
    return [Disclosure(min_cell, tiers) for tiers in found[1:]]


def shown_bins(
    measured: Measurement, judgement: Judgement, mean: str, shown: Disclosure, bin_weight: Floats, wanted: list[int]
) -> dict[int, list[int]]:
    """For the `wanted` groups: where runs of score bins start, whose totals may travel. Earlier groups get more runs.

    `bin_weight` is group x bin, over the rows of `mean`. With weights, a bin's people are estimated from its weight.
    """
    groups, over = measured.groups, measured.means[mean]
    cells, n_bins, released = groups.cells, bin_weight.shape[1], shown.metric(mean)
    per_weight = divide(over.people, over.count * over.share_squares * over.weight)
    people = np.nan_to_num(bin_weight * per_weight[:, None] + 1e-9) * (bin_weight > 0)
    guard = DifferencingGuard(people[cells].ravel(), np.repeat(cells, n_bins), over.people, shown.min_cell)
    members = cells_of_each(groups)

    def try_release(group: int, start: int, stop: int) -> bool:
        return guard.try_release(cell * n_bins + k for cell in members[group] for k in range(start, stop))

    in_use = released & np.isin(groups.part, groups.part[wanted])
    order = in_order_of_release(groups, over.people, in_use, most_wanted(judgement))
    if not all(try_release(group, 0, n_bins) for group in order):
        return {}
    starts: dict[int, list[int]] = {}
    for group in filter(released.__getitem__, wanted):
        cuts, below = [0], np.cumsum(np.append(0, people[group])).tolist()
        for k in range(1, n_bins):
            if min(below[k] - below[cuts[-1]], below[-1] - below[k]) >= shown.min_cell and try_release(
                group, cuts[-1], k
            ):
                cuts.append(k)
        starts[group] = cuts
    return starts


def _tier(name: str) -> str:
    name = CHECKS[name].metrics[0] if name in CHECKS else name.removeprefix("weighted_").removeprefix("uncorrected_")
    known = (tier for start, tier in _TIER_OF.items() if name == start or name.startswith(f"{start}_"))
    return next(known, "by_decision")


def _homes(finest: Groups, layer: Layer) -> Ints:
    """For each of the finest groups, the layer's group that holds it, or -1."""
    groups = layer.measured.groups
    position = {(part, name): g for g, (part, name) in enumerate(zip(groups.part.tolist(), _keys(groups), strict=True))}
    return np.array(
        [position.get(key, -1) for key in zip(layer.part_of[finest.part].tolist(), _keys(finest), strict=True)]
    )


def _keys(groups: Groups) -> list[tuple[str | None, ...]]:
    return [(*attributes, *values) for attributes, values in groups.keys]


def _is_small(people: Ints, min_cell: int) -> Bools:
    return (people > 0) & (people < min_cell)


def cells_of_each(groups: Groups, home: Ints | None = None, n_homes: int = 0) -> list[list[int]]:
    """The cells of each group or, given each group's `home`, of each home."""
    members: list[list[int]] = [[] for _ in range(n_homes or len(groups))]
    for family in (groups.of_cell if home is None else home[groups.of_cell]).tolist():
        for cell, group in enumerate(family):
            if group >= 0:
                members[group].append(cell)
    return members


def _depth(groups: Groups) -> Ints:
    return np.asarray(np.maximum(groups.depth, 1))


def in_order_of_release(groups: Groups, people: Ints, chosen: Bools, first: Bools) -> list[int]:
    worth_of_everyone = np.minimum(_EVERYONE_YIELDS_TO_SHARE * people, _EVERYONE_YIELDS_TO_PEOPLE)
    worth = np.where(groups.is_everyone, worth_of_everyone, people) * np.where(first, _WORTH_OF_WANTED, 1)
    order = np.lexsort((-worth, _depth(groups)))
    return [int(group) for group in order[chosen[order]]]


def _is_reference(ratio: Estimate) -> Bools:
    return np.asarray((ratio.low == 1) & (ratio.high == 1))


def most_wanted(judgement: Judgement, tiers: Collection[str] = _TIERS) -> Bools:
    wanted = _is_reference(judgement.metrics["impact_ratio"]) | judgement.failing
    for name, verdicts in judgement.checks.items():
        if _tier(name) in tiers:
            wanted[verdicts.reference[verdicts.reference != NO_GROUP]] = True
    return wanted


def blank(found: Estimate, shown: Bools) -> Estimate:
    def kept(values: Floats) -> Floats:
        return np.where(shown, values, np.nan)

    return Estimate(kept(found.value), kept(found.low), kept(found.high), found.n * shown)
