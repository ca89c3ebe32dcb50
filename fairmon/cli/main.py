"""Dispatch a command, and turn errors into one message and an exit status."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

import click

from fairmon.cli.output import print_error
from fairmon.errors import FairmonError, InputError, OperationalError, suggestion

# Each is a function of that name in a module of that name, which is imported only when it is asked for.
COMMANDS = {
    "demo": "Build a project on simulated loans, and watch it drift and recover.",
    "init": "Look at your files, and write a fairmon.toml for them.",
    "check": "Check the configuration and its sources, and store nothing.",
    "schema": "Print the JSON Schema of fairmon.toml.",
    "audit": "Measure and check scores or decisions in files, once.",
    "run": "Load new logs, check them, send alerts and retrain.",
    "serve": "Run each monitor now, and then on its schedule.",
    "status": "Show each monitor's health.",
    "incidents": "List incidents, or acknowledge, mute or accept one.",
    "alerts": "List the alerts that were sent, or send a test.",
    "report": "Write the monitors' results as one HTML file.",
    "compliance": "Make the tables of adverse impact and of Local Law 144.",
    "explain": "Find the likely cause of an incident or of a failed check.",
    "retrain": "Train a new model now, and put it through the gate.",
    "models": "List, show, promote and roll back retrained models.",
    "study": "Compare interventions on a table, and recommend some.",
    "sql": "Query the published audit tables, read-only.",
    "erase": "Remove people's rows for good, and keep the audit history.",
}


class _Commands(click.Group):
    def get_command(self, context: click.Context, name: str) -> click.Command:
        if name not in COMMANDS:
            raise InputError(f"there is no command {name!r}. {suggestion(name, COMMANDS)}")
        command: click.Command = getattr(import_module(f"fairmon.cli.commands.{name}"), name)
        command.help = command.help or COMMANDS[name]
        return command

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="fairmon", message="fairmon %(version)s")
def root() -> None:
    """Watch production classifiers for unfairness."""


def main() -> int:
    # Imports make millions of objects that live to the end. Searching them for garbage costs seconds.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return dispatch()
    finally:
        gc.freeze()


def dispatch(arguments: Sequence[str] | None = None) -> int:
    # Click's own entry point exits with 1 for an interrupt or a closed pipe, which would read as a failed check.
    try:
        with root.make_context(
            "fairmon", list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
        ) as context:
            status: int = root.invoke(context)
        sys.stdout.flush()
        return status
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fairmon"
        return print_error(InputError(f"{error.format_message()} See `{command} --help`."))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except FairmonError as error:
        return print_error(error)
    except OSError as error:
        return print_error(OperationalError(error))
    except Exception:
        # A bug. Python's own status for it is 1 too.
        traceback.print_exc()
        return OperationalError.exit_status
