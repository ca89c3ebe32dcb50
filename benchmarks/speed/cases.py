"""What is timed. In each case fairmon comes first, and the others are compared with it."""

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from benchmarks.speed import peers
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.timing import Program, Timer

Case = tuple[str, list[Program]]
GROUPS = ("race", "sex", "age")
_MCGRAD = "pandas `groupby` with MCGrad's `ecce`"
_NANNYML = "NannyML, five metrics"
_AUDIT_CALL = f"audit(rows, score='score', label='label', groups={GROUPS}).metrics"
_LAST_DAY = "2025-03-01"
_CONFIG = """store = "store"
[monitors.loans]
predictions = "logs/*.parquet"
id = "id"
time = "ts"
score = "score"
label = "label"
groups = {groups}
favorable = 1
window = "{window}"
"""


def fairmon(command: str, *arguments: str | Path, prepare: Callable[[], object] = lambda: None) -> Program:
    return Program(f"`fairmon {command}`", [sys.executable, "-m", "fairmon", command, *arguments], prepare)


def python(name: str, source: str) -> Program:
    return Program(name, [sys.executable, "-c", source])


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    timer: Timer
    interpreters: Mapping[str, str | None]

    def peer(self, peer: str, name: str, source: str) -> list[Program]:
        return [Program(name, [found, "-c", source])] if (found := self.interpreters[peer]) else []

    def audits(
        self,
        log: Path,
        *rivals: str,
        groups: Sequence[str] = GROUPS,
        score: str = "score",
        weight: str | None = None,
        options: Sequence[str] = (),
    ) -> list[Program]:
        weights = [weight] if weight else []
        named = [*(f"--group={name}" for name in groups), *(f"--weight={name}" for name in weights)]
        programs = [fairmon("audit", log, "--label=label", f"--score={score}", *named, *options)]
        known = {
            "mcgrad": (_MCGRAD, peers.MCGRAD_IMPORTS + peers.mcgrad(groups, score, weight)),
            "fairlearn": ("Fairlearn `MetricFrame`, three rates", peers.fairlearn(groups)),
            "aequitas": ("Aequitas, rates and disparities", peers.aequitas(groups, crossed=True)),
            "aequitas uncrossed": ("the same without the crossing", peers.aequitas(groups, crossed=False)),
        }
        for rival in rivals:
            name, source = known[rival]
            programs += self.peer(rival.split()[0], name, peers.load(log, [score, "label", *groups, *weights]) + source)
        return programs

    def project(self, name: str, log: Path, groups: Sequence[str], window: str) -> Path:
        """A new project over one log. The result is its configuration file."""
        shutil.rmtree(folder := self.inputs.folder / name, ignore_errors=True)
        (folder / "logs").mkdir(parents=True)
        (folder / "logs" / log.name).hardlink_to(log)
        (folder / "fairmon.toml").write_text(_CONFIG.format(groups=list(groups), window=window))
        return folder / "fairmon.toml"

    @cached_property
    def monitored(self) -> Path:
        """A project that has run on 59 days and has an open incident, with a copy of its store in `saved`."""
        log = self.inputs.derived("history.parquet", self.inputs.drifting(), f"FROM log WHERE ts < '{_LAST_DAY}'")
        config = self.project("monitored", log, GROUPS, "day")
        self.timer.run(fairmon("run", "-c", config))
        shutil.copytree(config.with_name("store"), config.with_name("saved"))
        return config


def _imports(*modules: str) -> Program:
    return python(f"only importing {', '.join(modules)}", f"import {', '.join(modules)}")


def _small(bench: Bench) -> Case:
    programs = bench.audits(bench.inputs.log(10**4), "mcgrad", "fairlearn", "aequitas")
    return "10,000 rows", [*programs, _imports("numpy", "duckdb", "pyarrow", "scipy.special")]


def _large(bench: Bench) -> Case:
    log = bench.inputs.log(10**7)
    sums = f"{', '.join(GROUPS)}, label, count(*), sum(score)"
    scan = f"import duckdb; duckdb.read_parquet({str(log)!r}).aggregate({sums!r}).fetchall()"
    return "10 million rows", [
        *bench.audits(log, "mcgrad", "aequitas", "aequitas uncrossed"),
        python("the floor: one DuckDB scan", scan),
    ]


def _huge(bench: Bench) -> Case:
    (tenth,), (whole,) = (bench.audits(bench.inputs.log(n_rows)) for n_rows in (10**7, 10**8))
    return "10, then 100 million rows", [tenth, Program(f"{whole.name}, 100 million", whole.command)]


def _text(title: str, name: str, n_rows: int, bench: Bench) -> Case:
    return title, bench.audits(bench.inputs.derived(name, bench.inputs.log(n_rows)), "mcgrad")


def _frame(n_rows: int, calls: int, bench: Bench) -> Case:
    load = peers.load(bench.inputs.log(n_rows), ["score", "label", *GROUPS])
    ours, theirs = peers.timed(_AUDIT_CALL, calls), peers.timed(peers.mcgrad(GROUPS), calls)
    return f"pandas, {_calls(n_rows, calls)}", [
        python("`fairmon.audit()`", f"{load}from fairmon import audit\n{ours}"),
        *bench.peer("mcgrad", _MCGRAD, load + peers.MCGRAD_IMPORTS + theirs),
    ]


def _calls(n_rows: int, calls: int) -> str:
    return f"{n_rows:,} rows, {calls:,} call{'s' * (calls > 1)} alone"


def _spark(bench: Bench) -> Case:
    call = peers.timed(_AUDIT_CALL)
    source = f"""from fairmon import audit
from fairmon.engines.spark import session
rows = session("local[*]").read.parquet({str(bench.inputs.log(3 * 10**6))!r})
{call}"""
    return "3 million rows in local Spark, split by score, the call alone", [
        python("`fairmon.audit()`; CPU and GB are the driver's Python", source)
    ]


def _one_array(n_rows: int, bench: Bench) -> Case:
    calls = max(10**7 // n_rows, 1)
    load = (
        peers.load(bench.inputs.log(n_rows), ["score", "label"])
        + "y, s = rows.label.to_numpy(), rows.score.to_numpy()\n"
    )
    call = peers.timed("ecce(y, s)", calls)
    return _calls(n_rows, calls), [
        python("`fairmon.metrics.ecce`", f"{load}from fairmon.metrics import ecce\n{call}"),
        *bench.peer("mcgrad", "MCGrad's `ecce`", load + peers.MCGRAD_IMPORTS + call),
    ]


def _daily_run(bench: Bench) -> Case:
    config, log = bench.monitored, bench.inputs.drifting()
    shutil.copy(
        bench.inputs.derived("day.parquet", log, f"FROM log WHERE ts >= '{_LAST_DAY}'"), config.with_name("logs")
    )

    def restore() -> None:
        shutil.rmtree(config.with_name("store"))
        shutil.copytree(config.with_name("saved"), config.with_name("store"))

    source = peers.load(log, ["ts", "score", "label", "race"]) + peers.nannyml("D", _LAST_DAY)
    return "a 60th day of 20,000 rows", [
        fairmon("run", "-c", config, prepare=restore),
        *bench.peer("nannyml", f"{_NANNYML}, by race only", source),
    ]


def _first_run(bench: Bench, log: Path, groups: Sequence[str], window: str) -> Program:
    config = bench.project(f"{log.stem}-by-{window}", log, groups, window)
    store = config.with_name("store")
    program = fairmon("run", "-c", config, prepare=partial(shutil.rmtree, store, ignore_errors=True))
    return replace(program, output=store / "audit.duckdb")


def _daily_year(bench: Bench) -> Case:
    source = peers.load(bench.inputs.year(), ["ts", "score", "label", "race"]) + peers.nannyml("D", "2025-01-31")
    programs = [_first_run(bench, bench.inputs.year(), ["race"], "day"), *bench.peer("nannyml", _NANNYML, source)]
    return "365 daily windows, 7.3 million rows, by race", programs


def _hourly_year(bench: Bench) -> Case:
    return "8,760 hourly windows, 7.3 million rows", [_first_run(bench, bench.inputs.year(), GROUPS, "hour")]


def _monitored_groups(bench: Bench) -> Case:
    few, many = (_first_run(bench, bench.inputs.branches(count), ["branch"], "day") for count in (200, 2000))
    return "60 daily windows, 1.2 million rows, 200 groups", [few, replace(many, name="the same rows in 2,000 groups")]


def _segments(bench: Bench) -> Case:
    query = "SELECT * EXCLUDE (id, ts), 'site ' || hash(id) % 20 AS site FROM log"
    log = bench.inputs.derived("sites.parquet", bench.inputs.log(10**7), query)
    (plain,), (segmented,) = bench.audits(log), bench.audits(log, options=["--segment=site"])
    return "10 million rows", [plain, replace(segmented, name="the same, in 20 segments")]


def _probabilities(bench: Bench) -> Case:
    shares = ", ".join(f"pow(hash(id, {k}) % 1000 + 1, 4) AS s{k}" for k in range(6))
    columns = ", ".join(f"round(s{k} / (s0 + s1 + s2 + s3 + s4 + s5), 4) AS p{k}" for k in range(6))
    kept = "score, label, race, sex, age, 'S' || hash(id) % 50 AS state"
    query = f"SELECT {kept}, {columns} FROM (SELECT *, {shares} FROM log)"
    log = bench.inputs.derived("probabilities.parquet", bench.inputs.log(10**7), query)
    options = ["--group-probability", "race", *(f"{k}=p{k}" for k in range(6))]
    (plain,), (estimated,), (placed,) = (
        bench.audits(log),
        bench.audits(log, groups=GROUPS[1:], options=options),
        bench.audits(log, groups=GROUPS[1:], options=[*options, "--place=state"]),
    )
    return "10 million rows", [
        plain,
        replace(estimated, name="race as six probabilities"),
        replace(placed, name="and 50 places"),
    ]


def _regression(bench: Bench, n_rows: int = 10**7) -> Case:
    limit, spread = "50000 * score / (1 - score)", "exp(hash(id) % 10000 / 5000 - 1.16)"
    query = f"SELECT race, sex, age, {limit} AS score, {limit} * {spread} AS label FROM log"
    log = bench.inputs.derived(f"amounts-{n_rows}.parquet", bench.inputs.log(n_rows), query)
    return f"{n_rows:,} amounts", bench.audits(log, "mcgrad", options=["--task=regression"])


def _classes(n_rows: int, bench: Bench) -> Case:
    """The log's score is split among four classes, and each row's label is drawn from its own probabilities."""
    scores = {name: f"p_{name}" for name in "abcd"}
    columns = "score * u AS p_a, score * (1 - u) AS p_b, (1 - score) * u AS p_c, (1 - score) * (1 - u) AS p_d"
    label = "if(label = 1, if(v < u, 'a', 'b'), if(v < u, 'c', 'd')) AS label"
    chances = "hash(id, 1) / 2 ^ 64 AS u, hash(id || '') / 2 ^ 64 AS v"
    query = f"SELECT {', '.join(GROUPS)}, {label}, {columns} FROM (SELECT *, {chances} FROM log)"
    log = bench.inputs.derived(f"classes-{n_rows}.parquet", bench.inputs.log(n_rows), query)
    options = [*(f"--group={name}" for name in GROUPS), "--class-score", *map("=".join, scores.items())]
    source = peers.load(log, ["label", *GROUPS, *scores.values()]) + peers.MCGRAD_IMPORTS
    return f"{n_rows:,} rows, four classes", [
        fairmon("audit", log, "--label=label", "--favorable-class=a", *options),
        *bench.peer("mcgrad", _MCGRAD, source + peers.mcgrad_by_class(GROUPS, scores)),
    ]


def _sql(bench: Bench) -> Case:
    query = "SELECT window_start, max(value) FROM group_metrics WHERE metric = 'ecce' GROUP BY ALL"
    return "the worst ECCE of each day", [fairmon("sql", query, "-c", bench.monitored), _imports("duckdb")]


def _on_store(command: str, bench: Bench) -> Case:
    return "two months of daily windows", [fairmon(command, "-c", bench.monitored)]


def _study(bench: Bench) -> Case:
    cache = bench.inputs.folder / "study-cache"
    options = ["--label=label", "--group=race", "--model=xgboost", "--trials=1", f"--cache={cache}"]
    arguments = [bench.inputs.log(10**4), *options, "--feature", "score", "sex", "age"]
    forget = partial(shutil.rmtree, cache, ignore_errors=True)
    return "10,000 rows, XGBoost, one trial", [fairmon("study", *arguments, prepare=forget)]


CASES: dict[str, Callable[[Bench], Case]] = {
    "help": lambda _: ("the list of commands", [fairmon("--help"), python("an empty Python program", "")]),
    "small": _small,
    "million": lambda bench: ("1 million rows", bench.audits(bench.inputs.log(10**6), "mcgrad", "fairlearn")),
    "large": _large,
    "huge": _huge,
    "csv": partial(_text, "3 million rows of CSV", "log.csv", 3 * 10**6),
    "jsonl": partial(_text, "1 million JSON Lines", "log.jsonl", 10**6),
    "frame-small": partial(_frame, 10**4, 10),
    "frame-large": partial(_frame, 10**7, 1),
    "weights": lambda bench: ("10 million weighted rows", bench.audits(bench.inputs.wide(), "mcgrad", weight="weight")),
    "ties": lambda bench: ("10 million rows, 101 scores", bench.audits(bench.inputs.wide(), "mcgrad", score="rounded")),
    "two-groups": lambda bench: ("10 million rows by sex", bench.audits(bench.inputs.wide(), "mcgrad", groups=["sex"])),
    "many-groups": lambda bench: (
        "10 million rows, 5,000 groups",
        bench.audits(bench.inputs.wide(), "mcgrad", groups=["branch"]),
    ),
    "raw-scores": lambda bench: (
        "10 million credit scores",
        bench.audits(bench.inputs.wide(), score="points", options=["--raw-score", "--threshold=600"]),
    ),
    "people": lambda bench: (
        "10 million rows of about 700,000 people",
        bench.audits(bench.inputs.wide(), options=["--person=person"]),
    ),
    "segments": _segments,
    "probabilities": _probabilities,
    "regression": _regression,
    "classes-million": partial(_classes, 10**6),
    "classes": partial(_classes, 10**7),
    "ecce-small": partial(_one_array, 10**4),
    "ecce-large": partial(_one_array, 10**7),
    "spark": _spark,
    "daily-run": _daily_run,
    "daily-year": _daily_year,
    "hourly-year": _hourly_year,
    "monitored-groups": _monitored_groups,
    "sql": _sql,
    "status": partial(_on_store, "status"),
    "report": partial(_on_store, "report"),
    "explain": partial(_on_store, "explain"),
    "study": _study,
}
