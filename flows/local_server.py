"""A Prefect server on loopback, as a program: it prints its port, and stops when its standard input closes.

With a port as its argument (0 for any), it is a whole server, with the scheduler and the web interface. Without
one, it only records runs. Prefect's own temporary server takes requests from every local user, drops task history
at exit, and outlives a parent that is killed.
"""

import asyncio
import gc
import os
import socket
import sys
from contextlib import suppress

_LONGEST_DRAIN_SECONDS = 3
_START_SECONDS = 600
# Nor may a browser that shows the web interface fetch logos or anything else from elsewhere.
_ONLY_THIS_SERVER = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


async def serve(port: int | None) -> None:
    gc.disable()
    import uvicorn
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    # This was started before anyone had read Prefect's settings.
    if settings.api.url:
        return
    from prefect.server.api.collections import KNOWN_VIEWS
    from prefect.server.api.server import create_app

    from fairmon.store.locks import holding_lock

    # The web interface has the server fetch these from GitHub. With no address, it reads the copies in its package.
    KNOWN_VIEWS.update(dict.fromkeys(KNOWN_VIEWS, ""))
    listener = socket.create_server(("127.0.0.1", port or 0))
    # Accepted sockets inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        create_app(ephemeral=port is None),
        log_level="error",
        lifespan="on",
        timeout_graceful_shutdown=5,
        headers=[("Content-Security-Policy", _ONLY_THIS_SERVER)],
    )
    server = uvicorn.Server(config)
    # Two servers that start together would both try to create the database.
    with holding_lock(settings.home / "fairmon-start.lock", _START_SECONDS):
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started:
            await asyncio.sleep(0.01)
            if serving.done():
                sys.exit(1)
    gc.freeze()
    gc.enable()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await _drain_events()
    server.should_exit = True
    await serving
    # Everything is written, and the parent is waiting. Freeing every object would take a second.
    os._exit(0)


async def _drain_events() -> None:
    """Task states wait in memory for their recorder, and would be lost."""
    from prefect.server.utilities.messaging.memory import METRICS

    with suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_DRAIN_SECONDS):
            while any(counts["consumed"] < counts["published"] for counts in METRICS.values()):
                await asyncio.sleep(0.01)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]) if sys.argv[1:] else None))
