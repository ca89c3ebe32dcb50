"""What the commands share: their flags, made from the declared options, and how mistakes are answered."""

from collections.abc import Callable, Sequence
from dataclasses import MISSING
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import click

from fairmon.config import flag_values
from fairmon.config.declaration import Option
from fairmon.config.options import AUDIT_OPTIONS
from fairmon.errors import InputError, nearest, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])
EXIT_STATUS = "Exit status: 0 nothing failed, 1 a check failed, 2 bad input, 3 an operational fault."


class Command(click.Command):
    """A flag whose metavar ends in dots takes every word up to the next flag, as in `--feature age income`."""

    def run(self, arguments: Sequence[str]) -> int:
        """Click's own entry point exits with 1 for an interrupt or a closed pipe, which reads as a failed check."""
        name, settings = f"fairmon {self.name}", {"help_option_names": ["-h", "--help"], "max_content_width": 110}
        try:
            with self.make_context(name, list(arguments), None, **settings) as context:
                status: int = self.invoke(context)
        except click.exceptions.Exit as done:
            return done.exit_code
        except click.UsageError as error:
            raise InputError(f"{error.format_message()} See `{name} --help`.") from error
        return status

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        flags = {flag: each for each in self.get_params(context) for flag in each.opts if flag.startswith("-")}
        joined, rest = [], list(arguments)
        while rest and rest[0] != "--":
            joined.append(word := rest.pop(0))
            if word not in flags:
                _refuse_mistyped_flag(word, list(flags))
            elif (flags[word].metavar or "").endswith("..."):
                if values := list(takewhile(lambda value: not value.startswith("-"), rest)):
                    joined.append(flag_values.WORD_SEPARATOR.join(values))
                    del rest[: len(values)]
            elif rest and not getattr(flags[word], "is_flag", False):
                if rest[0] in flags:
                    raise InputError(f"{word} needs a value. See `{context.command_path} --help`.")
                joined.append(rest.pop(0))
        return super().parse_args(context, [*joined, *rest])


def _refuse_mistyped_flag(word: str, flags: Sequence[str]) -> None:
    """Click would read -score as the five flags -s, -c, -o, -r and -e."""
    typed = word.partition("=")[0]
    if not typed.startswith("-") or typed in flags or len(typed) <= 2:
        return
    if match := nearest(typed.lstrip("-"), (flag[2:] for flag in flags if flag.startswith("--"))):
        raise InputError(f"there is no option {typed}. Did you mean --{match}?")


class OneOf(click.Choice[Any]):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"there is no {value!r}. {suggestion(str(value), map(str, self.choices))}"


def command(function: Callable[..., int]) -> Command:
    """The function's docstring is its help, and its result the exit status."""
    return click.command(cls=Command, epilog=EXIT_STATUS)(function)


def listed(
    flag: str, name: str, metavar: str, help: str, parse: Callable[[Sequence[str]], Any] = flag_values.words
) -> Callable[[Function], Function]:
    """A flag that can be repeated. Its value is None when it is not given."""

    def parsed(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> Any:
        try:
            return parse(given) if given else None
        except InputError as error:
            raise InputError(f"{flag} {error}") from error

    return click.option(flag, name, metavar=metavar, multiple=True, callback=parsed, help=help)


def flag_for(declared: Option) -> Callable[[Function], Function]:
    """Its value is None when it is not given, so that the declared default applies."""
    if declared.parse or get_origin(declared.type) is tuple:
        return listed(declared.flag, declared.key, declared.metavar or "", declared.help, declared.parse or list)
    if declared.type is bool:
        return click.option(declared.flag, declared.key, is_flag=True, default=None, help=declared.help)
    kinds = (declared.type, *get_args(declared.type))
    kind = OneOf(declared.choices) if declared.choices else next(k for k in (str, float, int) if k in kinds)
    default = "" if declared.default in (None, MISSING) else f" The default is {declared.default}."
    return click.option(declared.flag, declared.key, type=kind, metavar=declared.metavar, help=declared.help + default)


def flags_for(options: Sequence[Option]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for declared in reversed(options):
            function = flag_for(declared)(function)
        return function

    return decorate


def audit_flags(*, without: Sequence[str] = ()) -> Callable[[Function], Function]:
    """Every audit option but those that mean nothing to a command, so that a new option reaches them all."""
    return flags_for([declared for key, declared in AUDIT_OPTIONS.items() if key not in without])


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True)
config_flag = click.option(
    "-c", "--config", metavar="FILE", type=Path, default="fairmon.toml", help="The default is fairmon.toml."
)
monitor_flag = click.option("--monitor", "monitor_name", metavar="NAME", help="Needed when there are several monitors.")
monitors_flag = listed("--monitor", "monitor_names", "NAME", "Only this monitor. Repeat it for more.")
report_flag = click.option("--report", metavar="FILE.html", type=Path, help="Also write a report that works offline.")
by_flag = click.option("--by", metavar="NAME", help="Who acts, for the record. The default is your user name.")
