"""The tables of docs/measurements/estimates.md.

python -m benchmarks.performance_estimates real DATA_FOLDER PYTHON_WITH_NANNYML
python -m benchmarks.performance_estimates simulated
python -m benchmarks.performance_estimates cost [GROUPS...]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from fairmon.monitor import performance_estimates, run, score_totals
from tests.simulation.late_labels import day, late_labels
from tests.simulation.year import simulated_year
from tests.support import Project

METRICS = ["tpr", "fpr", "ppv", "accuracy", "auc"]
KEY, FIGURES = ["window", "group", "metric"], ["value", "low", "high"]
FEWEST_ROWS, SEEDS_OF_SPLITS = 100, (3, 4, 5)
NOT_FEATURES = ["race", "sex", "state", "year", "PUMA", "POBP", "source_row", "label"]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


@contextmanager
def timing_estimates() -> Iterator[list[float]]:
    """The CPU seconds of each call that sums score totals or makes estimates."""
    spent: list[float] = []

    def timed(function):
        def call(*arguments):
            started, n_before = time.process_time(), len(spent)
            function(*arguments)
            spent[n_before:] = [time.process_time() - started]

        return call

    with (
        mock.patch.object(score_totals, "save", timed(score_totals.save)),
        mock.patch.object(run, "update_performance_estimates", timed(run.update_performance_estimates)),
    ):
        yield spent


def timed_run(project: Project, now: datetime) -> float:
    started = time.process_time()
    project.refresh(now)
    return time.process_time() - started


def by_year(data: Path) -> Iterator[pd.DataFrame]:
    rows = pd.read_parquet(data / "acs_employment_ma_scored.parquet")
    yield rows.assign(window=rows.year - 2015, reference=rows.year == 2015)


def by_state(path: Path) -> Iterator[pd.DataFrame]:
    """A third of the states train a model, a third are the reference, and the rest are estimated."""
    rows = pd.read_parquet(path)
    features = rows.drop(columns=NOT_FEATURES, errors="ignore")
    features = features.apply(lambda c: c if c.dtype.kind in "if" else pd.Categorical(c).codes)
    for seed in SEEDS_OF_SPLITS:
        states = np.random.default_rng(seed).permutation(sorted(set(rows.state)))
        third = len(states) // 3
        window = rows.state.map({state: k - third for k, state in enumerate(states)})
        train = rows[window < 0].index.to_series().sample(frac=1, random_state=seed)[:50_000]
        model = HistGradientBoostingClassifier(random_state=seed).fit(features.loc[train], rows.label[train])
        scores = model.predict_proba(features[window >= 0])[:, 1]
        yield rows[window >= 0].assign(score=scores, window=window, reference=window < third)


def true_figures(rows: pd.DataFrame) -> pd.Series:
    found = {}
    for family in ([], ["race"], ["sex"], ["race", "sex"]):
        for (window, *values), part in rows[~rows.reference].groupby(["window", *family]):
            name = ", ".join(map("=".join, zip(family, values, strict=True))) or "everyone"
            y, d = part.label == 1, part.decision == 1
            if len(part) >= FEWEST_ROWS and y.nunique() == 2:
                figures = d[y].mean(), d[~y].mean(), y[d].mean(), (y == d).mean(), roc_auc_score(y, part.score)
                found |= {(window, name, metric): figure for metric, figure in zip(METRICS, figures, strict=True)}
    return pd.Series(found).rename_axis(KEY).dropna()


def compare(rows: pd.DataFrame, folder: Path, peer: str) -> tuple[pd.DataFrame, dict[str, float]]:
    """Each year or state is one window. Neither side gets the labels of those that it estimates."""
    rows = rows[["race", "sex", "score", "label", "window", "reference"]].assign(decision=(rows.score > 0.5) * 1)
    truth = true_figures(rows)
    project = Project(folder, groups=["race", "sex"], label_delay="1d", id=None, checks=["calibration"])
    times = day(0) + pd.to_timedelta(rows.window, unit="D")
    project.write("log.parquet", rows.assign(ts=times, label=rows.label.where(rows.reference)))
    with timing_estimates() as spent:
        seconds = {"whole run": timed_run(project, day(100)), "fairmon": sum(spent)}
    ours = project.sql(
        f"SELECT date_diff('day', TIMESTAMP '{day(0)}', window_start), group_name, metric, estimate, ci_low, ci_high "
        "FROM performance_errors"
    )
    found = {"fairmon": ours.values.tolist()}
    (folder / "wanted.json").write_text(json.dumps(sorted({(int(w), group) for w, group, _ in truth.index})))
    subprocess.run([peer, Path(__file__).with_name("cbpe.py"), folder], check=True)
    for name, result in json.loads((folder / "cbpe.json").read_text()).items():
        found[name], seconds[name] = result["rows"], result["seconds"]
    table = pd.DataFrame(index=truth.index)
    for name, listed in found.items():
        figures = pd.DataFrame(listed, columns=KEY + FIGURES).set_index(KEY).reindex(truth.index).astype(float)
        table[f"{name} error"] = (figures.value - truth).abs()
        table[f"{name} covers"] = truth.between(figures.low, figures.high)
        table[f"{name} width"] = figures.high - figures.low
    return table, seconds


def real(data: Path, peer: str) -> None:
    cases = {
        "employment, by year": by_year(data),
        "income, by state": by_state(data / "acs_income.parquet"),
        "poverty, by state": by_state(data / "acs_income_poverty_ratio.parquet"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        warm = Project(Path(scratch, "imports"), label_delay="1d")
        warm.write("log.parquet", late_labels(300, 3))
        warm.refresh()
        for title, splits in cases.items():
            results = [compare(rows, Path(scratch, f"{title} {k}"), peer) for k, rows in enumerate(splits)]
            table, seconds = pd.concat(t for t, _ in results), pd.DataFrame(s for _, s in results).mean()
            common = table.dropna(subset=[name for name in table if name.endswith("error")])
            print(f"\n{title}: {len(common)} figures, and a whole first run takes {seconds['whole run']:.2f} s")
            show("Method", *METRICS, "All", "Everyone alone", "Covered", "Width", "Not given", "CPU s", "Each split")
            for name in ("fairmon", "for_everyone", "for_each_group"):
                error = 100 * common[f"{name} error"]
                by_group = error.drop("everyone", level="group")
                errors = [*by_group.groupby("metric").mean()[METRICS], by_group.mean(), error[:, "everyone"].mean()]
                covered, width = common[f"{name} covers"].mean(), 100 * common[f"{name} width"].mean()
                each = [100 * t.dropna()[f"{name} error"].drop("everyone", level="group").mean() for t, _ in results]
                rest = f"{covered:.1%}", f"{width:.1f}", table[f"{name} error"].isna().sum(), f"{seconds[name]:.2f}"
                show(name, *(f"{e:.2f}" for e in errors), *rest, np.round(each, 2))


def scenarios(seed: int) -> Iterator[tuple[str, pd.DataFrame, dict[str, object]]]:
    rows, random = late_labels(1000, 150, seed=seed), np.random.default_rng([seed, 1])
    yield "steady", rows, {}
    yield "log odds wobble by 0.2 a day", late_labels(1000, 150, seed=seed, wobble=0.2), {}
    yield "log odds age by 0.5 in 100 days", late_labels(1000, 150, seed=seed, ageing=0.005), {}
    yield "rare outcome, top 5%", late_labels(1000, 150, seed=seed, base=-4), {"top": 0.05}
    yield "uneven weights", rows.assign(w=random.lognormal(0, 1, len(rows))), {"weight": "w"}
    yield "points", rows.assign(score=(600 + 40 * rows.x).round()), {"raw_score": True, "threshold": 620}
    informed = (rows.x + rows.label + random.normal(size=len(rows)) > 0.5) * 1
    yield "decisions that know more", rows.assign(decision=informed), {"decision": "decision"}
    yield "a third get labels", rows.assign(label=rows.label.where(random.random(len(rows)) < 1 / 3)), {}
    thrice = rows[rows.id % 3 == 0].loc[lambda kept: kept.index.repeat(3)]
    yield "three rows a person", thrice.assign(person=thrice.id, id=np.arange(len(thrice))), {"person": "person"}
    changed = (random.random(len(rows)) < expit(rows.x - 0.8 * (rows.race == "C") - 0.7 * (rows.day >= 120))) * 1
    yield "log odds jump by 0.7 on day 120", rows.assign(label=changed), {}


def simulated() -> None:
    show("Log", "Estimates", "Mean error", "Mean absolute error", "Covered", "Least covered metric")
    for title, rows, keys in scenarios(seed=1):
        with tempfile.TemporaryDirectory() as scratch:
            project = Project(Path(scratch), groups=["race", "sex"], label_delay="30d", checks=["calibration"], **keys)
            project.write("log.parquet", rows)
            project.refresh(day(200))
            found = project.sql(f"FROM performance_errors WHERE error NOT NULL AND window_start >= '{day(120)}'")
        found = found[found.metric.isin(METRICS)].astype({"covered": float})
        errors = f"{100 * found.error.mean():.2f}", f"{100 * found.error.abs().mean():.2f}"
        least = found.groupby("metric").covered.mean()
        show(title, len(found), *errors, f"{found.covered.mean():.1%}", f"{least.idxmin()} {least.min():.1%}")


def cost(n_groups: int) -> None:
    """A year's log, or 60 days of many groups, and then days that each bring rows and the labels of 30 days before."""
    rows, groups = simulated_year(2_000_000).to_pandas(), ["race", "sex", "age"]
    n_days = 365 if n_groups <= 70 else 60
    if n_groups > 70:
        rows["branch"], groups = (np.random.default_rng(0).zipf(1.1, len(rows)) % n_groups).astype(str), ["branch"]
    rows = rows.assign(id=np.arange(len(rows)), day=rows.ts.dt.day_of_year)
    show(f"{n_groups} groups", "Backfill s", "in estimates", "Daily s", "in estimates", "Store MB", "Published MB")
    for name in ("without", "with"):
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            for module in (performance_estimates, score_totals) if name == "without" else ():
                stack.enter_context(mock.patch.object(module, "estimable_metrics", lambda _: []))
            spent, seconds, own = stack.enter_context(timing_estimates()), [], []
            project = Project(Path(scratch), groups=groups, labels="labels/*", label_delay="30d")
            for first, last in ((0, n_days - 3), *((last, last) for last in range(n_days - 2, n_days + 1))):
                project.write(f"{last}.parquet", rows[rows.day.between(first, last)].drop(columns="label"))
                project.write(
                    f"../labels/{last}.parquet", rows[rows.day.between(first - 30, last - 30)][["id", "label"]]
                )
                seconds.append(timed_run(project, datetime(2025, 1, 1, 6) + pd.Timedelta(days=last)))
                own.append(sum(spent) - sum(own))
            sizes = [path.stat().st_size / 1e6 for path in (project.store_file, project.store / "audit.duckdb")]
        figures = seconds[0], own[0], np.mean(seconds[1:]), np.mean(own[1:]), *sizes
        show(name, *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["real", data, peer]:
            real(Path(data), peer)
        case ["simulated"]:
            simulated()
        case ["cost", *sizes]:
            for size in sizes or (70, 5000):
                cost(int(size))
        case _:
            sys.exit(__doc__)
