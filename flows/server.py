"""The Prefect server that flows report to."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import httpx
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from fairmon.errors import OperationalError

_STOP_SECONDS = 15


@contextmanager
def prefect_server() -> Iterator[None]:
    """Use the server that the user configured, or else one on loopback that ends with this block."""
    if url := get_current_settings().api.url:
        _greet(url)
        yield
        return
    password = f"fairmon:{secrets.token_urlsafe()}"
    with _local_server(password) as url, temporary_settings({"api.url": url, "api.auth_string": password}):
        try:
            yield
        finally:
            # Logs and task states are sent in the background, and need the server.
            APILogWorker.drain_all(timeout=_STOP_SECONDS)
            EventsWorker.drain_all(timeout=_STOP_SECONDS)


def _greet(url: str) -> None:
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPError as error:
        address = httpx.URL(url).copy_with(username=None, password=None)
        raise OperationalError(
            f"The Prefect server at {address} does not answer ({type(error).__name__}). "
            "Start it, or unset PREFECT_API_URL to run without one."
        ) from error


@contextmanager
def _local_server(password: str) -> Iterator[str]:
    settings = {"PREFECT_SERVER_API_AUTH_STRING": password, "PREFECT_SERVER_UI_ENABLED": "false"}
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "fairmon.flows.local_server"],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Ctrl-C must not stop it before the flow has reported its end.
            start_new_session=True,
        )
        try:
            # The server takes seconds to start, and so does this import.
            import_module("fairmon.checks")
            assert server.stdout
            if not (port := server.stdout.readline().strip()).isdigit():
                log.seek(0)
                cause = next((line for line in reversed(log.readlines()) if "Error" in line), "It gave no cause.")
                raise OperationalError(
                    f"A local Prefect server could not start in {get_current_settings().home}. {cause.strip()}"
                )
            yield f"http://127.0.0.1:{port}/api"
        finally:
            try:
                server.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
