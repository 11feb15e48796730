"""A small PLC: the program that a real one should run, over Modbus TCP."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from rakelight.core.errors import RakelightError
from rakelight.line.connectors.registers import (
    COMMAND_ADDRESS,
    STATUS_ADDRESS,
    TOO_LATE,
    VERDICT_CODES,
    Command,
    Fault,
    Status,
    part_number,
    to_words,
)

_VERDICTS = {code: verdict for verdict, code in VERDICT_CODES.items()}
_LINK_ERRORS = (ModbusException, OSError)

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Cycle:
    """What became of one part."""

    part: int
    accepted: bool = False
    verdict: str | None = None
    grade: int | None = None
    fault: str | None = None
    acknowledged: bool = False
    """Whether the PLC read the station's result for this part."""
    milliseconds: float | None = None


class Plc:
    """Accepts a part only on a result of 1 that echoes its number in time. Anything else is a reject."""

    def __init__(
        self, host: str, port: int, *, timeout: float = 5, scan: float = 0.002, low_first: bool = False
    ) -> None:
        self._client = ModbusTcpClient(host, port=port, timeout=timeout, retries=0)
        self._address = f"{host}:{port}"
        self._timeout = timeout
        self._scan = scan
        self._low_first = low_first
        self._gave_up = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def connect(self) -> None:
        """Say at once if nothing listens. Later, a lost connection is reopened without a word."""
        if not self._client.connect():
            raise RakelightError(
                f"No Modbus server at {self._address}. Is the station running, with [connectors.modbus]?"
            )

    def status(self) -> Status:
        answer = self._client.read_holding_registers(STATUS_ADDRESS, count=len(Status()))
        if answer.isError():
            raise ModbusException(str(answer))
        return Status(*answer.registers)

    def send(self, command: Command) -> None:
        answer = self._client.write_registers(COMMAND_ADDRESS, list(command))
        if answer.isError():
            raise ModbusException(str(answer))

    def wait_until_ready(self, product: int = 0, seconds: float | None = None) -> str | None:
        """Clear what an earlier cycle left and wait for the station. If it stays unready, say why."""
        deadline = time.monotonic() + (self._timeout if seconds is None else seconds)
        while True:
            try:
                self.send(Command(product))
                status = self.status()
                if status.ready:
                    return None
                if status.done:
                    self.send(Command(product, acknowledge=TOO_LATE if self._gave_up else 1))
                reason = f"not ready: {Fault(status.fault).name.lower()}"
            except _LINK_ERRORS:
                self._client.close()
                reason = "no connection"
            if time.monotonic() > deadline:
                return reason
            time.sleep(0.02)

    def trigger(self, part: int, product: int = 0) -> Cycle:
        """Trigger, wait for the result and acknowledge it."""
        command = Command(product, *to_words(part, self._low_first), trigger=1)
        began, self._gave_up = time.monotonic(), True
        try:
            self.send(command)
            status = self._poll(lambda now: bool(now.done) and part_number(now, self._low_first) == part)
        except _LINK_ERRORS:
            self._client.close()
            return Cycle(part, fault="no connection")
        if status is None:
            return Cycle(part, fault="no result in time")
        self._gave_up = False
        milliseconds = round((time.monotonic() - began) * 1000, 1)
        with suppress(*_LINK_ERRORS):
            self.send(command._replace(trigger=0, acknowledge=1))
        fault = Fault(status.fault).name.lower() if status.fault else None
        verdict = _VERDICTS.get(status.verdict)
        return Cycle(part, status.result == 1, verdict, status.grade or None, fault, True, milliseconds)

    def inspect(self, part: int, product: int = 0) -> Cycle:
        """One whole cycle."""
        problem = self.wait_until_ready(product)
        return Cycle(part, fault=problem) if problem else self.trigger(part, product)

    def _poll(self, wanted: Callable[[Status], bool]) -> Status | None:
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            time.sleep(self._scan)
            if wanted(status := self.status()):
                return status
        return None
