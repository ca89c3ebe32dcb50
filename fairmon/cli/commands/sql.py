"""`fairmon sql`."""

from argparse import Namespace

from fairmon.cli.formats import print_csv, print_json, print_table
from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.store.published import ask


def execute(arguments: Namespace) -> int:
    header, rows = ask(load_project(arguments.config, tolerant=True).store, arguments.query)
    if arguments.format == "json":
        if repeated := [name for name in header if header.count(name) > 1]:
            raise InputError(f"Two columns are named {repeated[0]!r}, and JSON would lose one. Rename it with AS.")
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        (print_csv if arguments.format == "csv" else print_table)(header, rows)
    return 0
