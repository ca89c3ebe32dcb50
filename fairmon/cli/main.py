"""Dispatch a command, and turn errors into one message and an exit status."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from fairmon.cli.output import print_error
from fairmon.errors import FairmonError, InputError, OperationalError, suggestion

if TYPE_CHECKING:
    from fairmon.cli.grammar import Command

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


def load_command(name: str) -> "Command":
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}. {suggestion(name, COMMANDS)}")
    command: Command = getattr(import_module(f"fairmon.cli.commands.{name}"), name)
    command.help = command.help or COMMANDS[name]
    return command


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
    try:
        status = _run(*(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return status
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


def _run(name: str = "--help", *arguments: str) -> int:
    """Click parses a command's own arguments. Loading it only to list the commands would double that wait."""
    if name in ("-h", "--help"):
        print("Usage: fairmon [--version] COMMAND [--help]\n")
        print("  Watch production classifiers for unfairness.\n\nCommands:")
        print(*(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()), sep="\n")
    elif name == "--version":
        from importlib.metadata import version

        print("fairmon", version("fairmon"))
    else:
        return load_command(name).run(arguments)
    return 0
