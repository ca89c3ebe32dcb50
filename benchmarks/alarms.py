"""False alarms and days to detect, on simulated logs.

python -m benchmarks.alarms [TABLE ...] [--data FOLDER] [--effort 1.0]

The tables are rules, shapes, checks, naming, range, bands, delays, patterns, turns and runs.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from tests.simulation.totals import (
    BANDS,
    FIRST_DAY,
    ROWS_PER_DAY,
    Change,
    Scores,
    Shape,
    nights,
    taking_turns,
    weekends,
)
from tests.support import Project

DRIFTS = {
    "G to 0.05": Change("race=G", 0.05),
    "G to 0.10": Change("race=G", 0.10),
    "F to 0.04": Change("race=F", 0.04),
    "F to 0.04, slope": Change("race=F", 0.04, "slope"),
    "E to 0.03": Change("race=E", 0.03),
    "A to 0.025": Change("race=A", 0.025),
}
QUIET_DAYS, WATCHED_DAYS = 30, 300


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    show(*cells)
    print("|" + "---|" * len(cells))


def rate(counts):
    """A mean and its standard error."""
    return f"{np.mean(counts):.2f} ± {np.std(counts) / len(counts) ** 0.5:.2f}" if any(counts) else "0"


def median(delays):
    return (
        f"{days:.0f}" if (days := np.quantile(delays, 0.5, method="higher")) <= WATCHED_DAYS else f"over {WATCHED_DAYS}"
    )


def daily_ecce(shape, block):
    """Group x day: ECCE, and how many standard errors it lies above the tolerance."""
    totals = block.totals.map(lambda values: shape.membership.total(values) if values.size else values)
    weight, score = totals.bin_weight, totals.bin_score
    n, ecce = weight.sum(axis=2), totals.binned_ecce
    expected = (score * (1 - score / np.maximum(weight, 1))).sum(axis=2) + shape.tolerance * n
    return ecce, (ecce - shape.tolerance) * n / np.sqrt(np.maximum(totals.residual_squares, expected))


def rules(effort, random):
    """fairmon beside three rules that judge each day alone."""
    shape = Shape()

    def simulate(days, change, detected_days):
        (block,), (detector,) = shape.blocks(days, [change], random), shape.detectors(["calibration"])
        detector.feed(block.part(0, detected_days))
        return daily_ecce(shape, block), detector.episodes

    years = {
        ecce: [simulate(365, Change(ecce=ecce), 365) for _ in range(round(n * effort))]
        for ecce, n in ((0, 200), (0.01, 200), (0.02, 1000))
    }
    # The per-window test gets the threshold at which it raises as many false alarms as fairmon.
    false_incidents = np.mean([len(episodes) for _, episodes in years[0.02]])
    limit = np.quantile([z.max(axis=0) for (_, z), _ in years[0.02]], 1 - false_incidents / 365)

    def above_usual(ecce, _):
        first = ecce[:, :QUIET_DAYS]
        return (ecce > first.mean(axis=1)[:, None] + 3 * first.std(axis=1)[:, None]) & (
            np.arange(ecce.shape[1]) >= QUIET_DAYS
        )

    others = {
        "daily ECCE above 0.05": lambda ecce, _: ecce > 0.05,
        "above the first month's mean + 3 SD": above_usual,
        f"daily test, {limit:.2f} sigma above the tolerance": lambda _, z: z > limit,
    }
    cells = {
        name: [rate([rule(*daily).any(axis=0).sum() for daily, _ in runs]) for runs in years.values()]
        for name, rule in others.items()
    }
    cells["fairmon"] = [rate([len(episodes) for _, episodes in runs]) for runs in years.values()]
    means = {name: [] for name in cells}
    for drift in DRIFTS.values():
        group = shape.membership.groups.names.index(drift.who)
        runs = [
            simulate(QUIET_DAYS + WATCHED_DAYS, replace(drift, day=QUIET_DAYS), 4 * QUIET_DAYS)
            for _ in range(round(1000 * effort))
        ]
        delays = {
            name: [np.append(rule(*daily)[group, QUIET_DAYS:], True).argmax() + 1 for daily, _ in runs]
            for name, rule in others.items()
        }
        delays["fairmon"] = [
            min(
                (e.opened + 1 - QUIET_DAYS for e in episodes if e.group == group and e.opened >= QUIET_DAYS),
                default=np.inf,
            )
            for _, episodes in runs
        ]
        for name, days in delays.items():
            cells[name].append(median(days))
            means[name].append(f"{np.mean(np.array(days) <= np.quantile(days, 0.5, method='higher')):.0%}")
    header("Rule", "Perfect model", "All at 0.01", "All at 0.02", *DRIFTS)
    for name, row in cells.items():
        show(name, *row)
    print("\nShare that fairmon had found by its median:", ", ".join(means["fairmon"]))


def real_scores(path, score):
    """Each race's own scores, in its own share of 3,000 rows a day."""
    rows = duckdb.sql(
        f"SELECT race, list(s) FROM (SELECT race, {score} AS s FROM read_parquet($path)) GROUP BY race ORDER BY race",
        params={"path": str(path)},
    ).fetchall()
    total = sum(len(scores) for _, scores in rows)
    shape = Shape(rows_per_day={race: 3000 * len(scores) / total for race, scores in rows})
    return shape, [Change(f"race={race}", scores=Scores.of(np.array(scores))) for race, scores in rows]


def shapes(effort, random, data):
    """Calibration's false incidents with every group at the tolerance, and all checks' with a perfect model."""
    rare = Shape(scores=Scores.logit_normal(-5.5), tolerance=0.001)
    edges = np.arange(-3, 3.1, 1.0)
    log_normal = tuple((ndtr(z + 0.5) - ndtr(z - 0.5), np.exp(z), 1) for z in edges)
    weekly = np.array([1.6, 1.4, 1.3, 1.3, 1.1, 0.25, 0.05])
    cases = {
        "default": (Shape(), 300),
        "scores centred on 0.5": (Shape(scores=Scores.logit_normal(0)), 300),
        "69 groups": (Shape(groups=("race", "sex", "age")), 100),
        "hourly windows": (Shape(window="hour"), 40),
        "weekly windows": (Shape(window="week"), 500),
        "monthly windows": (Shape(window="month"), 1000),
        "300 rows a week, weekly windows": (Shape(window="week", volume=300 / 140_000), 500),
        "1% outcome rate, tolerance 0.001": (rare, 300),
        "log-normal weights": (Shape(kinds=log_normal), 200),
        "log-normal weights, 1% outcome rate": (replace(rare, kinds=log_normal), 200),
        "one positive in 40 kept, with weight 40": (Shape(positives_kept=1 / 40), 200),
        "a third of rows from people who return for 30 days": (Shape(kinds=((2 / 3, 1, 1), (1 / 3, 1, 30))), 200),
        "volume swings 32-fold in each week": (Shape(swing=lambda days: weekly[days.astype(int) % 7]), 300),
    }
    bases = {name: (shape, [Change()], years) for name, (shape, years) in cases.items()}
    if data:
        by_decile = "avg(label) OVER (PARTITION BY decile_score)"
        bases["ACS employment scores, 9 races"] = (
            *real_scores(data / "acs_employment_ma_scored.parquet", "score"),
            200,
        )
        bases["COMPAS deciles as outcome rates, 6 races"] = (*real_scores(data / "compas.parquet", by_decile), 200)
    header("Log", "Years", "Outcomes above", "Outcomes below", "Wrong slope", "Perfect model, all checks")
    for name, (shape, base, years) in bases.items():
        years, cells = max(round(years * effort), 2), []
        for sign, form in ((1, "shift"), (-1, "shift"), (1, "slope")):
            changes = [replace(change, ecce=sign * shape.tolerance, form=form) for change in base]
            cells.append(rate([len(shape.episodes(365, changes, random)) for _ in range(years)]))
        # The races of real data differ in their scores, which is a real gap and no false alarm.
        checks = None if len(base) == 1 else ["calibration", "prediction_shift"]
        show(name, years, *cells, rate([all_incidents(shape, base, random, checks) for _ in range(years // 2)]))


def bands(effort, random):
    """Every group at the tolerance, with all or most of its error between two quantiles of the scores."""
    years = round(300 * effort)
    header("Band", "Years", "False incidents a year")
    for band in (*BANDS, "uneven"):
        show(
            band,
            years,
            rate([len(Shape().episodes(365, [Change(ecce=0.02, form=band)], random)) for _ in range(years)]),
        )


def delays(effort, random):
    """fairmon's row of `rules`, without the other rules."""
    shape = Shape()
    header("Drift", "Median days", "Found by then")
    for name, drift in (DRIFTS | {"F to 0.04, middle third": Change("race=F", 0.04, "middle third")}).items():
        runs = (shape.episodes(70, [replace(drift, day=QUIET_DAYS)], random) for _ in range(round(1000 * effort)))
        days = np.array([days_to_find(shape, drift.who, episodes) for episodes in runs])
        show(name, median(days), f"{np.mean(days <= np.quantile(days, 0.5, method='higher')):.0%}")


def patterns(effort, random):
    """prediction_shift on logs with a weekly pattern, and with race C's log odds 1 lower on top of it from day 30."""

    def moved(by, at, who="", spread=1.4):
        return lambda fall: [Change(who, scores=Scores.logit_normal(-0.5 + by - fall, spread), at=at)]

    def by_hour(fall):
        return [
            Change(scores=Scores.logit_normal(-0.5 + np.sin(hour * np.pi / 12) - fall), at=partial(is_hour, hour))
            for hour in range(24)
        ]

    def is_hour(hour, days):
        return np.round(days * 24) % 24 == hour

    def only_b_works_weekends(days):
        return np.where(weekends(days) & (np.arange(7) != 1)[:, None], 0.05, 1)

    daily, hourly, crossed = Shape(), Shape(window="hour"), ("race", "sex", "age")
    cases = {
        "no pattern": (daily, moved(0, weekends), 100),
        "lower at weekends": (daily, moved(-0.9, weekends), 100),
        "lower at night, hourly": (hourly, moved(-0.9, nights), 10),
        "far lower at weekends, hourly, 1,200 rows a day": (replace(hourly, volume=0.06), moved(-2.5, weekends), 10),
        "higher on Mondays, 69 groups": (Shape(groups=crossed), moved(1.5, lambda days: days % 7 == 0), 30),
        "half as spread at weekends, 1,000 rows a day": (Shape(volume=0.05), moved(0, weekends, spread=0.7), 100),
        "B scores lower, and is most of the weekend's rows": (
            Shape(swing=only_b_works_weekends),
            moved(-1.5, np.isfinite, "race=B"),
            100,
        ),
        "a wave through each day, hourly": (hourly, by_hour, 10),
        "a batch at 3 on Sundays, hourly": (hourly, moved(3, lambda days: np.round(days * 24) % 168 == 147), 10),
    }
    header("Pattern", "Years", "False incidents", "Days to find C")
    for name, (shape, pattern, n) in cases.items():
        # False alarms are likeliest while the pattern is being learnt, so each log lasts for a quarter.
        n_logs = max(round(4 * n * effort), 4)
        false = sum(len(shape.episodes(91, pattern(0), random, "prediction_shift")) for _ in range(n_logs))
        fallen = [Change(scores=Scores.logit_normal(-1.5)), *(change for change in pattern(1) if not change.who)]
        changes = [*pattern(0), *(replace(change, who="race=C", day=QUIET_DAYS) for change in fallen)]
        runs = [shape.episodes(60, changes, random, "prediction_shift") for _ in range(n_logs // 4)]
        show(name, f"{n_logs / 4:g}", false, median([days_to_find(shape, "race=C", episodes) for episodes in runs]))


def turns(effort, random):
    """independence, where three races are scored in different windows."""
    cases = {
        "one a day in turn": taking_turns(0, 1, 2, every=3),
        "Monday, Wednesday and Friday": taking_turns(0, 2, 4, every=7),
        "A and B, then C": taking_turns(0, 0, 1, every=2),
        "A for five days, B and C for one each": lambda days: days % 7 // [[5], [1], [1]] == [[0], [5], [6]],
    }
    years, at_tolerance, beyond = round(100 * effort), scores_at("independence", 0.1), scores_at("independence", 0.2)
    step = Change(scores=scores_at("independence", 0.3), day=QUIET_DAYS + 1)
    header("Turns", "Years", "C at the tolerance", "Everyone falls by 0.3", "Days to find C at 0.2")
    for name, swing in cases.items():
        shape = Shape(rows_per_day=dict.fromkeys("ABC", 1000), swing=swing)
        cases = (Change("race=C", scores=at_tolerance), step, Change("race=C", scores=beyond, day=QUIET_DAYS))
        *false, runs = ([shape.episodes(365, [c], random, "independence") for _ in range(years)] for c in cases)
        delays = [days_to_find(shape, "race=C", episodes) for episodes in runs]
        show(name, years, *(rate(list(map(len, found))) for found in false), median(delays))


def days_to_find(shape, who, episodes):
    """Until the end of the window that opens an incident on this group, from the end of the quiet days."""
    days = ((e.opened + 1) * shape.window_days - QUIET_DAYS for e in episodes if shape.name(e) == who)
    return min((np.ceil(day - 1e-6) for day in days if day > 1e-6), default=np.inf)


def wide_range(effort, random):
    """From 2 to 5,000 groups and from 1 to 100,000 rows a group and day, with every group at the tolerance.

    For the parity checks and the shift, that is every second group. Scores are lower and narrower than the default's.
    """
    usual, checks = Scores.logit_normal(-0.9, 1.1), {"independence": 0.1, "four_fifths": 0.8, "prediction_shift": 0.1}
    means = {
        check: brentq(lambda mean, c=check, t=limit: harm(c, Scores.logit_normal(mean, 1.1), usual) - t, -3, -0.9)
        for check, limit in checks.items()
    }
    header("Groups", "Rows a day", "Years", "calibration", *checks, "Fair model, all checks")
    for n_groups, rows in [
        (2, 1),
        (2, 100_000),
        (20, 3),
        (20, 5000),
        (200, 1),
        (200, 40),
        (200, 100_000),
        (5000, 2),
        (5000, 300),
    ]:
        names = {f"{'XY'[k % 2]}{k}": rows for k in range(n_groups)}
        shape, days = Shape(rows_per_day=names, scores=usual), 365 if n_groups < 1000 else 122
        n_runs = max(round(effort * np.clip(2500 / n_groups, 5, 300)), 1)
        cases = {"calibration": Change(ecce=shape.tolerance)}
        for check, mean in means.items():
            day = QUIET_DAYS if check == "prediction_shift" else 0
            cases[check] = Change("race=Y", scores=Scores.logit_normal(mean, 1.1), day=day)
        counts = [
            sum(len(shape.episodes(days, [change], random, c)) for _ in range(n_runs)) for c, change in cases.items()
        ]
        fair = sum(all_incidents(shape, [], random, None, days) for _ in range(n_runs))
        show(f"{n_groups:,}", f"{rows:,}", f"{n_runs * days / 365:.3g}", *counts, fair)


def runs(effort, random):
    """Simulated rows through whole runs: loading, totals and detectors."""
    header("Groups", "Rows a day", "Versions", "Days", "Incidents, fair model", "Days to find an excluded group")
    for n_groups, rows, days, days_per_version in [
        (500, 5, 60, 60),
        (2000, 1, 40, 40),
        (40, 25, 90, 1),
        (3, 700, 120, 15),
    ]:
        n = n_groups * rows * days
        day, group, score = random.integers(0, days, n), random.integers(0, n_groups, n), random.beta(2, 3, n)
        log = pd.DataFrame({"ts": pd.Timestamp(FIRST_DAY) + pd.to_timedelta(day, unit="D"), "score": score})
        log = log.assign(race=[f"g{k}" for k in group], label=(random.random(n) < score).astype(int))
        log = log.assign(version=[f"v{k}" for k in day // days_per_version], d=(score > 0.45).astype(int))
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder) / "project", id=None, model_version="version", decision="d")
            project.write("a.parquet", log)
            n_false = len(project.refresh().incidents.current)
            project.write("a.parquet", log.assign(d=log.d * ((group != 1) | (day < 10))))
            found = [i.opened_window for i in project.refresh().incidents.current if i.group == "race=g1"]
        delay = (min(found) - FIRST_DAY).days - 9 if found else f"over {days - 10}"
        show(f"{n_groups:,}", rows, days // days_per_version, days, n_false, delay)


def all_incidents(shape, changes, random, checks, days=365):
    detectors = shape.detectors(checks)
    for block in shape.blocks(days, changes, random):
        for detector in detectors:
            detector.feed(block)
    return sum(len(detector.episodes) for detector in detectors)


def harm(check, scores, beside=None):
    """The true figure of a group with these scores, beside one with those or the default scores."""

    def rates(own):
        selected = own.share * (own.score > 0.5)
        of_label = [selected @ chance / (own.share @ chance) for chance in (own.score, 1 - own.score)]
        return np.array([selected.sum(), *of_label, *np.cumsum(own.share)])

    usual, own = rates(beside or Scores.logit_normal()), rates(scores)
    figures = {
        "independence": usual[0] - own[0],
        "separation": (usual - own)[1:3].max(),
        "four_fifths": own[0] / usual[0],
    }
    return figures.get(check, np.abs(usual - own)[3:].max())


def scores_at(check, figure):
    return Scores.logit_normal(brentq(lambda mean: harm(check, Scores.logit_normal(mean)) - figure, -3, -0.5))


def checks(effort, random):
    """The parity checks and the watch without labels."""
    cases = {
        "independence": (0.1, 0.15),
        "separation": (0.1, 0.15),
        "four_fifths": (0.8, 0.7),
        "prediction_shift": (0.1, 0.2),
    }
    logs = {"default": (Shape(), 300), "69 groups": (Shape(groups=("race", "sex", "age")), 100)}
    logs |= {"hourly": (Shape(window="hour"), 20), "monthly": (Shape(window="month"), 500)}
    header("Check", "At the tolerance", *logs, "Drift to", "C", "F", "G")
    for check, (tolerance, drifted) in cases.items():
        at_tolerance, beyond = scores_at(check, tolerance), scores_at(check, drifted)
        day = QUIET_DAYS if check == "prediction_shift" else 0
        changes = [Change(f"race={race}", scores=at_tolerance, day=day) for race in list(ROWS_PER_DAY)[1:]]
        false = [
            rate([len(shape.episodes(365, changes, random, check)) for _ in range(max(round(years * effort), 2))])
            for shape, years in logs.values()
        ]
        delays = []
        for race in "CFG":
            drift, shape = [Change(f"race={race}", scores=beyond, day=QUIET_DAYS)], Shape()
            runs = [shape.episodes(QUIET_DAYS + WATCHED_DAYS, drift, random, check) for _ in range(round(100 * effort))]
            delays.append(median([episodes[0].opened + 1 - QUIET_DAYS if episodes else np.inf for episodes in runs]))
        show(check, tolerance, *false, drifted, *delays)


def naming(effort, random):
    """Among 69 groups, a drift lasts for 40 days."""
    shape = Shape(groups=("race", "sex", "age"))
    drifts = {"race=G": 0.1, "race=E": 0.05, "race=A": 0.05, "sex=F": 0.05, "race=B, sex=M, age=60+": 0.1, "": 0.04}
    header("Who drifts", "To", "Exactly one incident", "It names them", "Onset off by, days", "Days to resolve")
    for who, ecce in drifts.items():
        drift = [Change(who, ecce, day=10, until=50)]
        runs = [shape.episodes(150, drift, random) for _ in range(round(100 * effort))]
        first = [episodes[0] for episodes in runs if episodes]
        show(
            who or "everyone",
            ecce,
            f"{np.mean([len(episodes) == 1 for episodes in runs]):.0%}",
            f"{sum(shape.name(episode) == (who or 'everyone') for episode in first) / len(runs):.0%}",
            median([abs(episode.onset - 10) for episode in first]),
            median([(episode.resolved or np.inf) - 49 for episode in first]),
        )


TABLES = {
    "rules": rules,
    "checks": checks,
    "naming": naming,
    "range": wide_range,
    "bands": bands,
    "delays": delays,
    "patterns": patterns,
    "turns": turns,
    "runs": runs,
}


def print_tables(tables, description):
    """The command line of the benchmarks for amounts and classes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the number of simulated years")
    arguments = parser.parse_args()
    for table in arguments.tables:
        tables[table](arguments.effort, np.random.default_rng(2025))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["shapes", *TABLES])
    parser.add_argument("--data", type=Path, help="the folder of the public datasets")
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the number of simulated years")
    arguments = parser.parse_args()
    for table in arguments.tables:
        random = np.random.default_rng(2025)
        if table == "shapes":
            shapes(arguments.effort, random, arguments.data)
        else:
            TABLES[table](arguments.effort, random)


if __name__ == "__main__":
    main()
