"""Running a station until it is told to stop."""

import gc
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

import uvicorn

from rakelight.core.errors import ConfigError
from rakelight.core.progress import say
from rakelight.line import connectors
from rakelight.line.config import StationConfig
from rakelight.line.station import Station
from rakelight.line.store.accounts import Accounts
from rakelight.web.app import create_app
from rakelight.web.guard import needs_sign_in


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
    # Without this, an answer's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    config: StationConfig,
    host: str,
    port: int,
    beside: Callable[[Station], AbstractContextManager[object]] | None = None,
) -> None:
    """Serve until Ctrl-C or SIGTERM, then finish what is under way. `beside` runs for as long."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    # uvicorn raises the signal again once it has stopped, and the station must still be closed after that.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        station = stack.enter_context(Station(config))
        if needs_sign_in(config, host) and not Accounts(station.database).listed():
            raise ConfigError(
                "Beyond this machine a station needs sign-in, and there is no account yet. Add one with\n"
                "  rakelight users add NAME --role admin     or     rakelight tokens add NAME\n"
                "giving them the same station, --data and --database."
            )
        app = create_app(station, host)
        stack.enter_context(connectors.running(station, config.connectors))
        listener = stack.enter_context(_listen(host, port))
        if beside:
            stack.enter_context(beside(station))
        for problem in station.health().problems:
            say(f"Not ready: {problem}")
        address = f"[{host}]" if ":" in host else host
        say(f"Station '{station.name}' is at http://{address}:{listener.getsockname()[1]} (Ctrl-C stops it)")
        say(f"Records and photos: {station.database.name}")
        options = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, ws="none",
            timeout_keep_alive=75, timeout_graceful_shutdown=15,
        )  # fmt: skip
        gc.collect()
        gc.freeze()  # or every full collection walks all the libraries, and holds up an inspection
        uvicorn.Server(options).run([listener])
