"""Dispatch a command, and turn errors into one message and an exit status."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from fairmon.cli.grammar import parser
from fairmon.errors import FairmonError, OperationalError


def main() -> int:
    # Imports make millions of objects that live to the end. Searching them for garbage costs seconds.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return dispatch()
    finally:
        gc.freeze()


def dispatch(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parser().parse_args(argv)
        if arguments.version:
            print("fairmon", import_module("importlib.metadata").version("fairmon"))
            return 0
        if arguments.command is None:
            parser().print_help()
            return 0
        status: int = import_module(f"fairmon.cli.commands.{arguments.command}").execute(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except FairmonError as error:
        return report(error)
    except OSError as error:
        return report(OperationalError(error))
    except Exception:
        # A bug. Python's own status for it is 1, which would read as a failed check.
        traceback.print_exc()
        return OperationalError.exit_status


def report(error: FairmonError, prefix: str = "") -> int:
    from fairmon.text import printable

    print(f"fairmon: {printable(prefix + str(error))}", file=sys.stderr)
    return error.exit_status
