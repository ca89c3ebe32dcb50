"""Write the reference of options, commands and checks from their declarations: python docs/generate.py"""

import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import MISSING, is_dataclass
from pathlib import Path

import click

from fairmon.cli.main import COMMANDS, load_command
from fairmon.config.alerts import Alerts
from fairmon.config.checks import (
    AMOUNT_CHECKS,
    CHECKS,
    DEFAULT_CHECKS,
    PARITY_CHECKS,
    PURPOSES,
    RATES,
    RESERVE_CHECK,
    TREATMENT_CHECK,
    Check,
)
from fairmon.config.declaration import Option, options_of
from fairmon.config.monitor import Monitor
from fairmon.config.options import AUDIT_OPTIONS
from fairmon.config.retrain import Retrain
from fairmon.config.sources import Feed
from fairmon.config.watch import Watch

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate.py. Change the declarations, and run it again. -->"
# Most commands have these, so they are described once.
COMMON_FLAGS = ("--config", "--monitor", "--report", "--by")


def pages() -> dict[str, str]:
    parts = {"options.md": options_page(), "commands.md": commands_page(), "checks.md": checks_page()}
    return {name: "\n\n".join([NOTICE, *paragraphs]) + "\n" for name, paragraphs in parts.items()}


def options_page() -> Iterator[str]:
    yield "# Options"
    yield (
        "`fairmon.toml` has a table `[monitors.NAME]` for each monitor, and `[defaults]` for keys that they share. At "
        "its top, `store` names the store's folder, which is `store` by default. `publish_to` names a place for "
        "[Parquet copies](tables.md#parquet-copies) of the tables. `false_alarms_per_year` there is a "
        "[budget for the whole project](alerts.md#a-budget-for-the-project). Paths are relative to the file, and an "
        "unknown key is an error. Write a length of time as `10min`, `36h`, `30d` or `8w`."
    )
    yield "## Audit options"
    yield "Each is a key of a monitor, an argument of `fairmon.audit()` and a flag of `fairmon audit`."
    yield bullets(describe(option, with_flag=True) for option in AUDIT_OPTIONS.values())
    own = [option for key, option in options_of(Monitor).items() if option != AUDIT_OPTIONS.get(key)]
    yield "## Monitor keys"
    yield bullets(map(describe, sorted(own, key=lambda option: option.key in AUDIT_OPTIONS)))
    yield "## Source keys"
    yield "A source is a path, a list of paths, or a table with these keys. `${VARIABLES}` are read when they are used."
    yield bullets(map(describe, options_of(Feed).values()))
    for name, declared in {"watch": Watch, "alerts": Alerts, "retrain": Retrain}.items():
        yield f"## The table `{name}`"
        yield inspect.getdoc(declared) or ""
        yield bullets(map(describe, options_of(declared).values()))


def describe(option: Option, *, with_flag: bool = False) -> str:
    names = [option.key, " ".join(filter(None, [option.flag, option.metavar]))] if with_flag else [option.key]
    sentences = [option.help]
    if option.choices:
        sentences.append(f"Choices: {code(map(json.dumps, option.choices))}.")
    if option.default is MISSING:
        sentences.append("Required.")
    elif option.default and not is_dataclass(option.default) and "The default" not in option.help:
        sentences.append(f"Default: `{json.dumps(option.default)}`.")
    return f"{code(names)}: {' '.join(sentences)}"


def commands_page() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Results go to standard output, and progress to standard error. In JSON and CSV an undefined value is null. In "
        "CSV, lists are JSON, and text that a spreadsheet would run as a formula gets a leading `'`. See also the "
        "[exit statuses](running.md#exit-statuses). Several commands share these flags:"
    )
    commands = {name: load_command(name) for name in COMMANDS}
    context = click.Context(commands["audit"])
    flags = [flag for command in commands.values() for flag in command.params if isinstance(flag, click.Option)]
    common = [next(flag for flag in flags if name in flag.opts) for name in COMMON_FLAGS]
    yield bullets(describe_flag(flag, context) for flag in common)
    for name, command in commands.items():
        yield f"## `fairmon {name}`"
        yield from describe_command(name, command, context, common)


def describe_command(
    name: str, command: click.Command, context: click.Context, common: Sequence[click.Option]
) -> Iterator[str]:
    arguments = [each.make_metavar(context) for each in command.params if isinstance(each, click.Argument)]
    flags = [each for each in command.params if isinstance(each, click.Option)]
    shared = [flag for flag in flags if any((flag.opts, flag.help) == (other.opts, other.help) for other in common)]
    yield "    " + " ".join(["fairmon", name, *arguments, *(f"[{flag.opts[0]}]" for flag in shared)])
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        # Click marks lines that must not be wrapped with \b.
        yield f"~~~text{paragraph[1:]}\n~~~" if paragraph.startswith("\b") else paragraph
    declared = [flag for flag in flags if is_declared(flag)]
    if declared:
        yield describe_declared(declared)
    if own := [flag for flag in flags if flag not in shared + declared]:
        yield bullets(describe_flag(flag, context) for flag in own)


def is_declared(flag: click.Option) -> bool:
    declarations = (AUDIT_OPTIONS.get(flag.name or ""), options_of(Monitor).get(flag.name or ""))
    return any(option and (flag.help or "").startswith(option.help) for option in declarations)


def describe_declared(flags: Sequence[click.Option]) -> str:
    taken = {flag.name for flag in flags}
    lacking = [option.flag for key, option in AUDIT_OPTIONS.items() if key not in taken]
    if len(lacking) > len(AUDIT_OPTIONS) / 3:
        return f"It takes the [options](options.md) {code(flag.opts[0] for flag in flags)}."
    sentence = "It takes the [audit options](options.md#audit-options)"
    sentence += f", apart from {code(lacking)}." if lacking else "."
    if further := [flag.opts[0] for flag in flags if flag.name not in AUDIT_OPTIONS]:
        sentence += f" It also takes the [monitor keys](options.md#monitor-keys) {code(further)}."
    return sentence


def describe_flag(flag: click.Option, context: click.Context) -> str:
    value = "" if flag.is_flag else f" {flag.make_metavar(context)}"
    usage = f"`{', '.join(flag.opts)}{value}`"
    return f"{usage}: {flag.help}" if flag.help else usage


def checks_page() -> Iterator[str]:
    yield "# Checks"
    yield (
        f"By default, those of {code(DEFAULT_CHECKS)} run that the columns allow, and `{RESERVE_CHECK}` joins them "
        "where it judges a group more harshly than `independence` does. "
        f"With `treated`, `{TREATMENT_CHECK}` joins them, and a purpose's checks too. "
        "The [method](../methods/verdicts.md) says how each verdict is reached."
    )
    of_rates = {f"{rate}_{scale}" for rate in RATES for scale in ("gap", "ratio")}
    named = [check for name, check in CHECKS.items() if name not in of_rates]
    yield table(
        ["Check", "It asks that", "Observed figure", "By default it fails"],
        ([f"`{check.name}`", check.meaning, check.figure, default_limit(check)] for check in named),
    )
    yield "## Rates"
    yield (
        "Add `_gap` or `_ratio` to a rate to name a check, as in `fpr_gap`. It fails the group that the difference "
        "harms, which depends on the favourable decision. A gap is the distance from the reference towards harm, and "
        f"by default it fails {default_limit(CHECKS['fpr_gap'])}. A ratio is the group's rate over the reference's. "
        "Where a high ratio is the harm, a tolerance under 1 is read as its inverse."
    )
    rows = []
    for name, rate in RATES.items():
        limits = [default_limit(CHECKS[f"{name}_ratio"], favorable) for favorable in (1, 0)]
        rows.append([f"`{name}`", rate.words + rate.among, *limits])
    yield table(["Rate", "Meaning", "With `favorable = 1`, its ratio fails", "With `favorable = 0`"], rows)
    yield "## Purposes"
    yield "A purpose that sets `favorable` refuses the opposite value."
    lines = []
    for name, purpose in PURPOSES.items():
        line = f"`{name}` runs {code(purpose.checks)}."
        if purpose.optional:
            line += f" It adds {code(purpose.optional)} if the columns allow."
        if purpose.favorable is not None:
            line += f" It sets `favorable = {purpose.favorable}`."
        lines.append(line)
    yield bullets(lines)


def default_limit(check: Check, favorable: int = 1) -> str:
    if check.name in AMOUNT_CHECKS:
        return f"above {AMOUNT_CHECKS[check.name].default_tolerance:g}"
    if check.name not in PARITY_CHECKS:
        return "above a [tolerance that follows the data](../methods/verdicts.md#the-calibration-tolerance)"
    side = "under" if check.fails_under(favorable) else "above"
    return f"{side} {PARITY_CHECKS[check.name].tolerance(None, favorable):g}"


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
