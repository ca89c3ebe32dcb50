"""A program that runs a project's stages in forked children, which it kills or starves of disk space."""

import os
import random
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import duckdb
import pandas  # noqa: F401 (loaded once, before the forks)

from fairmon.errors import OperationalError
from tests.support import refresh


def start(config, largest_file=None):
    if child := os.fork():
        return child
    status = 1
    try:
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        refresh(config)
        status = 0
    except (OperationalError, OSError):
        status = 3
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(status)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def published_is_whole(folder):
    """Read in a child, since DuckDB's threads would not survive the next fork."""
    if child := os.fork():
        return wait(child) == 0
    with duckdb.connect(folder / "store" / "audit.duckdb", read_only=True) as connection:
        sums = "SELECT sum(n_rows) FROM windows UNION SELECT sum(n_rows) FROM provenance UNION SELECT sum(n) FROM "
        found = connection.sql(sums + "group_metrics WHERE metric = 'mean_score' AND attributes = []").fetchall()
    os._exit(len(found) - 1)


def main(folder, trouble):
    config, waiting = folder / "fairmon.toml", sorted((folder / "waiting").iterdir())
    generator, began = random.Random(0), time.monotonic()
    assert wait(start(config)) == 0
    seconds, statuses = time.monotonic() - began, []
    while waiting if trouble != "kill" else statuses.count(-signal.SIGKILL) < 50:
        if waiting:
            shutil.move(waiting.pop(generator.randrange(len(waiting))), folder / "logs")
        if trouble == "kill":
            child = start(config)
            time.sleep(generator.uniform(0, seconds))
            os.kill(child, signal.SIGKILL)
            statuses.append(wait(child))
            # Keep the kills spread over a whole run, however busy the machine is.
            seconds *= 0.7 if statuses[-1] == 0 else 1.04
        elif trouble == "disk":
            statuses.append(wait(start(config, int(2 ** generator.uniform(10, 22)))))
        else:
            statuses += map(wait, [start(config), start(config)])
        assert published_is_whole(folder)
    print(*sorted(set(statuses)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
