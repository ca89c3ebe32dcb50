"""A Prefect server on loopback, as a program: it prints its port, and stops when its standard input closes.

Prefect's own temporary server takes requests from every local user, drops task history at exit, and outlives a
parent that is killed.
"""

import asyncio
import gc
import socket
import sys

import uvicorn
from filelock import FileLock
from prefect.settings import get_current_settings

# Time for the server's in-memory queue to hand the last task events to their recorder.
_SETTLE_SECONDS = 0.3


async def serve() -> None:
    gc.disable()
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on"))
    gc.freeze()
    gc.enable()
    listener = socket.create_server(("127.0.0.1", 0))
    home = get_current_settings().home
    # Two servers that start together would both try to create the database.
    with FileLock(home / "fairmon-start.lock"):
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started:
            await asyncio.sleep(0.01)
            if serving.done():
                sys.exit(1)
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await asyncio.sleep(_SETTLE_SECONDS)
    server.should_exit = True
    await serving


if __name__ == "__main__":
    asyncio.run(serve())
