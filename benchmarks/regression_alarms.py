"""False alarms and days to detect for regression models, on simulated logs.

python -m benchmarks.regression_alarms [TABLE ...] [--effort 1.0]

The tables are budget, logs, delays and freaks.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from benchmarks.alarms import QUIET_DAYS, all_incidents, days_to_find, header, print_tables, rate, show
from tests.simulation.amount_logs import OUTCOMES, AmountShape, Drift, biased, freak, lowered, noisier
from tests.simulation.totals import ROWS_PER_DAY, taking_turns

SMALL = 0.1  # of the default log's volume
WATCHED_DAYS, _STEP = 64, 8


def at_tolerance(shape):
    """For each column: a check, and the drifts that put every group but the first right at its tolerance."""
    outcome, (first, *others) = shape.outcome, shape.rows_per_day
    share = 1 - shape.rows_per_day[first] / sum(shape.rows_per_day.values())
    return {
        "Outcomes above": ("calibration", [Drift("", biased(outcome, 0.05, "factor"))]),
        "Outcomes below": ("calibration", [Drift("", biased(outcome, -0.05))]),
        "Wrong slope": ("calibration", [Drift("", biased(outcome, 0.05, "slope"))]),
        "mean_gap": ("mean_gap", [Drift(f"race={race}", lowered(outcome, 0.3, share)) for race in others]),
        "error_ratio": ("error_ratio", [Drift(f"race={race}", noisier(1.25)) for race in others]),
    }


def false_incidents(logs, effort, random):
    header("Log", "Years", *at_tolerance(AmountShape()), "Fair model, all checks")
    for name, (shape, years) in logs.items():
        n = max(round(years * effort), 2)
        cells = [
            rate([len(shape.episodes(365, drifts, random, check)) for _ in range(n)])
            for check, drifts in at_tolerance(shape).values()
        ]
        show(name, n, *cells, rate([all_incidents(shape, [], random, None) for _ in range(n // 2)]))


def budget(effort, random):
    """Each kind of outcome, in groups of 10 to 1,200 rows a day."""
    logs = {name: (AmountShape(outcome=outcome, volume=SMALL), 40) for name, outcome in OUTCOMES.items()}
    false_incidents(logs, effort, random)


def logs(effort, random):
    """Other volumes, windows and weights."""
    skewed, heavy, rare = (
        AmountShape(outcome=OUTCOMES[name], volume=SMALL)
        for name in ("log-normal, sigma 1", "log-normal, sigma 2", "99% zeros")
    )
    tiny, turns = {"A": 30, "B": 20, "C": 10}, taking_turns(0, 1, 2, every=3)
    cases = {
        "100 to 12,000 rows a day, sigma 1": (replace(skewed, volume=1), 10),
        "100 to 12,000 rows a day, sigma 2": (replace(heavy, volume=1), 10),
        "1 to 3 rows a day, sigma 2": (replace(heavy, rows_per_day=tiny), 20),
        "1 to 3 rows a day, 99% zeros": (replace(rare, rows_per_day=tiny), 20),
        "69 groups, sigma 1": (replace(skewed, groups=("race", "sex", "age")), 10),
        "weekly windows, sigma 1": (replace(skewed, window="week"), 40),
        "log-normal weights, sigma 1": (replace(skewed, weight_spread=1), 20),
        "three groups in turn, sigma 1": (replace(skewed, rows_per_day=dict.fromkeys("ABC", 10_000), swing=turns), 20),
    }
    false_incidents(cases, effort, random)


def days(shape, drifts, n, random, faults=()):
    """For each (check, race, change), the median days to find it. Each of n quiet months is followed by them all."""
    found = np.full((len(drifts), n), np.inf)
    for run in range(n):
        quiet, (month,) = shape.detectors({check for check, _, _ in drifts}), shape.blocks(QUIET_DAYS, faults, random)
        for detector in quiet:
            detector.feed(month)
        for k, (check, race, change) in enumerate(drifts):
            detector, who = deepcopy(next(each for each in quiet if each.check == check)), f"race={race}"
            for first in range(QUIET_DAYS, QUIET_DAYS + WATCHED_DAYS, _STEP):
                detector.feed(shape.days_from(first, _STEP, [Drift(who, change)], random))
                found[k, run] = days_to_find(shape, who, detector.episodes)
                if np.isfinite(found[k, run]):
                    break
    medians = np.quantile(found, 0.5, axis=1, method="higher")
    return [f"{each:.0f}" if np.isfinite(each) else f"over {WATCHED_DAYS}" for each in medians]


def delays(effort, random):
    """In one group of the default log. The sizes are those of the drifts in `benchmarks.alarms`, in tolerances."""

    def drifts(outcome):
        return {
            "G to 0.125": ("calibration", "G", biased(outcome, 0.125)),
            "G to 0.25": ("calibration", "G", biased(outcome, 0.25)),
            "F to 0.10": ("calibration", "F", biased(outcome, 0.1)),
            "F to 0.10, slope": ("calibration", "F", biased(outcome, 0.1, "slope")),
            "E to 0.075": ("calibration", "E", biased(outcome, 0.075)),
            "A to 0.0625": ("calibration", "A", biased(outcome, 0.0625)),
            "F to 0.25, tail": ("calibration", "F", biased(outcome, 0.25, "tail")),
            "F's mean_gap to 0.45": ("mean_gap", "F", lowered(outcome, 0.45, ROWS_PER_DAY["F"] / 20_000)),
            "F's error_ratio to 1.5": ("error_ratio", "F", noisier(1.5)),
        }

    header("Outcome", *drifts(OUTCOMES["normal"]))
    for name, outcome in OUTCOMES.items():
        show(name, *days(AmountShape(outcome=outcome), [*drifts(outcome).values()], max(round(21 * effort), 3), random))


def freaks(effort, random):
    """A fair model with log-normal outcomes has one fault in race E, which then drifts from day 30 on."""
    outcome, n = OUTCOMES["log-normal, sigma 1"], max(round(21 * effort), 3)
    shape = AmountShape(outcome=outcome, volume=SMALL)
    drifts = {
        "calibration": biased(outcome, 0.2),
        "mean_gap": lowered(outcome, 0.45, 0.04),
        "error_ratio": noisier(1.75),
    }
    faults = {
        "none": [],
        "an outcome 1,000 times the mean, on day 25": [Drift("race=E", freak(), 25, 26)],
        "the same on the first day": [Drift("race=E", freak(), 0, 1)],
        "an outcome of 10¹², on day 25": [Drift("race=E", freak(1e12), 25, 26)],
        "a score 1,000 times the mean, on day 25": [Drift("race=E", freak(of_score=True), 25, 26)],
        "the same in race A": [Drift("race=A", freak(of_score=True), 25, 26)],
    }
    header("Fault", f"Incidents in {n} logs without the drift", *(f"Days for {check}" for check in drifts))
    for name, fault in faults.items():
        n_false = sum(all_incidents(shape, fault, random, None, 45) for _ in range(n))
        show(name, n_false, *days(shape, [(check, "E", change) for check, change in drifts.items()], n, random, fault))


TABLES = {"budget": budget, "logs": logs, "delays": delays, "freaks": freaks}


if __name__ == "__main__":
    print_tables(TABLES, __doc__)
