"""`fairmon serve`."""

import asyncio
import logging
import os
import secrets
import signal
import sys
from pathlib import Path

import click

from fairmon.cli.grammar import command, config_flag, monitors_flag
from fairmon.cli.monitors import monitors_to_run
from fairmon.cli.output import show_progress
from fairmon.errors import OperationalError
from fairmon.flows.server import server_or_own

logger = logging.getLogger("fairmon")


@command
@config_flag
@monitors_flag
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Of the local Prefect server. The default is any free one."
)
def serve(config: Path, monitor_names: list[str] | None, port: int) -> int:
    show_progress()
    project, names, status = monitors_to_run(config, monitor_names)
    if not names:
        return status
    # Until the runners take over: leave through the blocks that stop the server.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from prefect.settings import get_current_settings

    from fairmon.flows.serve import serve as serve_monitors
    from fairmon.monitor.alarms import raise_alarm
    from fairmon.monitor.run import check_installed

    for name in names:
        check_installed(project.monitor(name))
    prefect = get_current_settings()
    password_file, own_password = prefect.home / "fairmon-password", prefect.server.api.auth_string
    password = "" if prefect.api.url else own_password.get_secret_value() if own_password else _password(password_file)
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect.home / "fairmon-ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    try:
        with server_or_own(password, settings, port) as address:
            if address:
                source = "PREFECT_SERVER_API_AUTH_STRING" if own_password else password_file
                logger.info("Prefect is at %s, and its password is in %s", address, source)
            asyncio.run(serve_monitors(config.absolute(), monitor_names))
    except OperationalError as error:
        for name in names:
            raise_alarm(project, name, error)
        raise
    return 0


def _password(path: Path) -> str:
    """It lasts, so that a browser stays signed in, and only its owner can read it."""
    if not path.exists() or not path.read_text().strip():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"fairmon:{secrets.token_urlsafe()}\n")
    return path.read_text().strip()
