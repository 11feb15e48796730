"""The Modbus TCP server in front of a `Handshake`."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from rakelight.core.errors import ConfigError
from rakelight.line.connectors.config import ModbusConfig
from rakelight.line.connectors.handshake import Handshake
from rakelight.line.connectors.registers import COMMAND_ADDRESS, STATUS_ADDRESS, Command, Status

_REGISTER_FUNCTIONS = (3, 4, 6, 16, 22, 23)
_ANY_UNIT = 0
_SECONDS_OF_SILENCE = 3600  # then a connection that a rebooted PLC left behind is closed

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


def _device(handshake: Handshake) -> SimDevice:
    async def on_request(
        function: int,
        first: int,
        address: int,
        count: int,
        registers: list[int],
        values: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        if function not in _REGISTER_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if values:
            handshake.write(address - COMMAND_ADDRESS, values)
        elif address >= STATUS_ADDRESS:
            status = handshake.status()
            registers[STATUS_ADDRESS - first : STATUS_ADDRESS - first + len(status)] = status
        return None

    blocks = [
        SimData(COMMAND_ADDRESS, count=len(Command()), values=0, datatype=DataType.REGISTERS),
        SimData(STATUS_ADDRESS, count=len(Status()), values=0, datatype=DataType.REGISTERS, readonly=True),
    ]
    return SimDevice(_ANY_UNIT, blocks, action=on_request)


async def _listen(handshake: Handshake, config: ModbusConfig) -> ModbusTcpServer:
    class Connection(ServerRequestHandler):
        def callback_connected(self) -> None:
            peer = ip_address(self.transport.get_extra_info("peername")[0])
            if config.allow and not any(peer in network for network in config.allow):
                self.close()
            else:
                super().callback_connected()

    class Server(ModbusTcpServer):
        def callback_new_connection(self) -> ServerRequestHandler:
            return Connection(self, None, None, None)

    address = (str(config.host), config.port)
    server = Server(_device(handshake), address=address, max_silence=_SECONDS_OF_SILENCE)
    try:
        await server.serve_forever(background=True)
    except RuntimeError:
        raise ConfigError(
            f"connectors.modbus: cannot listen on {config.host}, port {config.port}. The port is in use, "
            "the address is not this machine's, or the port is below 1024 and needs more rights."
        ) from None
    return server


@contextmanager
def serving(handshake: Handshake, config: ModbusConfig) -> Iterator[None]:
    """Answer the PLC from a thread of its own, which never waits for a camera or the database."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="modbus", daemon=True)
    thread.start()
    try:
        server = asyncio.run_coroutine_threadsafe(_listen(handshake, config), loop).result()
        try:
            yield
        finally:
            asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01), loop).result()  # let the sockets close
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
