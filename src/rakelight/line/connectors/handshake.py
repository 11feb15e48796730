"""The trigger, result and acknowledge cycle with a PLC. Only a stored, timely pass reads as 1."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from rakelight.line.connectors.camera import Camera, CameraError
from rakelight.line.connectors.config import ModbusConfig
from rakelight.line.connectors.journal import Entry, Journal
from rakelight.line.connectors.registers import TOO_LATE, VERDICT_CODES, Command, Fault, Status, part_number
from rakelight.line.errors import Busy, StoreDown
from rakelight.line.filing import Taken
from rakelight.line.products import Product
from rakelight.line.records import Record, iso
from rakelight.line.station import Station

_IDLE_SECONDS = 0.2
_SECONDS_TO_ACKNOWLEDGE = 0.5
_TRIGGER = Command._fields.index("trigger")

log = logging.getLogger(__name__)


@dataclass
class _Trigger:
    command: Command
    product: Product
    entry: Entry
    deadline: float


class Handshake:
    """Use as a context manager. `write` and `status` never wait for a camera or the database."""

    def __init__(
        self,
        station: Station,
        cameras: Mapping[str, Camera],
        config: ModbusConfig,
        report: Callable[[str | None], None],
    ) -> None:
        self._station = station
        self._cameras = cameras
        self._config = config
        self._report = report
        self._journal = Journal(station.config.data / "plc" / station.name.encode().hex()[:64])
        self._changed = threading.Condition()
        self._command = Command()
        self._armed = False
        """A trigger that was high before the station started belongs to a part that has moved on."""
        self._result = Status()
        self._awaited: _Trigger | None = None
        self._shown: _Trigger | None = None
        self._unread: Entry | None = None
        """A pass stays in the journal until the PLC has read it, for it rejects what it never reads."""
        self._working = self._store_failing = self._draining = self._stopping = False
        self._shutters = ThreadPoolExecutor(len(cameras), "shutter")
        self._worker = threading.Thread(target=self._work, name="plc", daemon=True)

    def __enter__(self) -> Self:
        self._worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._worker.join(30)
        self._shutters.shutdown(wait=False)

    def drain(self) -> None:
        """Take no more parts, and give the PLC time to fetch the result of the one under way."""
        until = time.monotonic() + self._config.deadline_ms / 1000 + _SECONDS_TO_ACKNOWLEDGE
        with self._changed:
            self._draining = True
            while (self._awaited or self._result.done) and time.monotonic() < until:
                self._changed.wait(0.01)

    def write(self, offset: int, values: Sequence[int]) -> None:
        """The PLC has written these registers of `Command`."""
        with self._changed:
            before, registers = self._command, list(self._command)
            registers[offset : offset + len(values)] = values
            self._command = command = Command(*registers)
            if command.acknowledge and not before.acknowledge:
                self._mark_read()
                if command.acknowledge == TOO_LATE and self._result.result and self._shown:
                    self._journal.owe(self._shown.entry, "the result did not reach the PLC in time")
                self._result = Status()
            if command.trigger and not before.trigger:
                self._begin(command)
            elif not command.trigger and offset <= _TRIGGER < offset + len(values):
                self._armed = True
            if self._awaited or command.product != before.product:
                self._changed.notify_all()

    def status(self) -> Status:
        with self._changed:
            if self._awaited and time.monotonic() > self._awaited.deadline:
                self._give_up(self._awaited)
            self._mark_read()
            product = self._wanted_product()
            fault, _ = self._obstacle(product)
            if not fault and self._command.trigger:
                fault = Fault.HANDSHAKE
            current = self._station.product
            return self._result._replace(
                heartbeat=int(time.monotonic() * 10) % 2**16,
                ready=int(not fault and product is not None and product.name == current.name),
                fault=self._result.fault if self._result.done else Fault.NONE if self._awaited else fault,
                product=current.number or 0,
            )

    def _mark_read(self) -> None:
        if self._unread:
            self._journal.strike(self._unread)
            self._unread = None

    def _wanted_product(self) -> Product | None:
        if not (number := self._command.product):
            return self._station.product
        return next((one for one in self._station.products.values() if one.number == number), None)

    def _camera_of(self, product: Product) -> dict[str, Camera | None]:
        """A product with one unnamed view uses the only camera."""
        only = next(iter(self._cameras.values())) if len(self._cameras) == 1 else None
        return {view: self._cameras.get(view) if view else only for view in product.views}

    def _obstacle(self, product: Product | None) -> tuple[Fault, str]:
        """Why a trigger cannot be inspected now, if it cannot."""
        if product is None:
            return Fault.PRODUCT, f"no product has the number {self._command.product}"
        for view, camera in self._camera_of(product).items():
            if camera is None:
                return Fault.PRODUCT, f"no camera takes the view '{view}' of {product.name}"
            if problem := camera.problem:
                return Fault.CAMERA, problem
        if (problem := self._station.database.problem) or self._store_failing:
            return Fault.STORE, problem or "the database takes no records"
        # The current product's own problem must not stand in the way of changing to another.
        problems = set(self._station.health().problems) - {self._station.product.problem}
        if problem := product.problem or min(problems, default=None):
            return Fault.STATION, problem
        if self._draining:
            return Fault.STATION, "the station was stopping"
        if not self._armed:
            return Fault.HANDSHAKE, "the trigger has not been low since the station started"
        if self._working or self._awaited or self._result.done:
            return Fault.HANDSHAKE, "the trigger came before the last part was finished and acknowledged"
        return Fault.NONE, ""

    def _begin(self, command: Command) -> None:
        wanted = self._wanted_product()
        product = wanted or self._station.product
        entry = Entry(str(part_number(command, self._config.word_order == "low-first")), product.name)
        trigger = _Trigger(command, product, entry, time.monotonic() + self._config.deadline_ms / 1000)
        fault, reason = self._obstacle(wanted)
        if self._awaited:
            self._reject(self._awaited, Fault.HANDSHAKE, "the next trigger came before its result")
        if fault:
            self._reject(trigger, fault, reason)
        else:
            self._awaited = trigger

    def _give_up(self, trigger: _Trigger) -> None:
        self._reject(trigger, Fault.DEADLINE, f"it missed the deadline of {self._config.deadline_ms} ms")

    def _reject(self, trigger: _Trigger, fault: Fault, reason: str) -> None:
        self._journal.owe(trigger.entry, reason)
        if fault in (Fault.HANDSHAKE, Fault.DEADLINE, Fault.PRODUCT, Fault.INSPECTION):
            self._report(
                f"Part {trigger.entry.part} was rejected: {reason}"
            )  # the others alarm by themselves
        self._show(trigger, Status(verdict=VERDICT_CODES["error"], fault=fault))

    def _show(self, trigger: _Trigger, result: Status) -> None:
        if self._unread:
            self._journal.owe(self._unread, "the next trigger came before its result was read")
        self._awaited, self._shown, self._unread = None, trigger, None
        self._result = result._replace(done=1, part_1=trigger.command.part_1, part_2=trigger.command.part_2)

    def _work(self) -> None:
        more = True
        while True:
            with self._changed:
                if not (more or self._awaited or self._stopping):
                    self._changed.wait(_IDLE_SECONDS)
                if self._stopping:
                    if self._awaited:
                        self._journal.note(self._awaited.entry)
                    return
                trigger = self._awaited
                self._working = trigger is not None
                if trigger:
                    self._journal.note(trigger.entry)
            if trigger:
                self._answer(trigger)
            more = self._catch_up()

    def _answer(self, trigger: _Trigger) -> None:
        record, fault, reason = None, Fault.NONE, ""
        try:
            record, fault = self._inspect(trigger)
        except Exception as error:
            if not isinstance(error, StoreDown | Busy):
                log.exception("Inspecting part %s failed", trigger.entry.part)
            fault, reason = Fault.STORE if isinstance(error, StoreDown) else Fault.INSPECTION, str(error)
        with self._changed:
            self._working = False
            if self._awaited is not trigger:
                return  # already rejected; the journal will put its record right
            if record is None:
                self._reject(trigger, fault, reason)
            elif time.monotonic() > trigger.deadline:
                self._give_up(trigger)
            else:
                grades = trigger.product.grades
                grade = grades.index(record.grade) + 1 if record.grade in grades else 0
                verdict = VERDICT_CODES[record.verdict]
                passed = int(record.verdict == "pass")
                self._show(trigger, Status(result=passed, verdict=verdict, grade=grade, fault=fault))
                if passed:
                    self._unread = trigger.entry
                else:
                    self._journal.strike(trigger.entry)
                self._report(None)

    def _inspect(self, trigger: _Trigger) -> tuple[Record, Fault]:
        def shoot(camera: Camera | None) -> Taken:
            assert camera
            try:
                return camera.grab()
            except CameraError as error:
                return str(error)

        cameras = self._camera_of(trigger.product)
        frames = dict(zip(cameras, self._shutters.map(shoot, cameras.values()), strict=True))
        record = self._station.inspect_part(
            frames,
            part=trigger.entry.part,
            request_id=trigger.entry.request_id,
            product=trigger.product.name,
            deadline=trigger.deadline,
        )
        if any(isinstance(frame, str) for frame in frames.values()):
            return record, Fault.CAMERA
        return record, Fault.INSPECTION if record.verdict == "error" else Fault.NONE

    def _catch_up(self) -> bool:
        """Follow the PLC's product number and store one owed record. Say whether more may be owed."""
        entry = self._journal.oldest()
        try:
            product = self._wanted_product()
            if self._command.product and product and product.name != self._station.product.name:
                self._station.switch(product.name)
            if entry:
                self._station.void(
                    entry.request_id,
                    f"Rejected at the PLC at {iso(entry.time)}: {entry.reason}",
                    part=entry.part,
                    product=entry.product if entry.product in self._station.products else None,
                )
                self._journal.strike(entry)
        except Busy:
            return False
        except Exception as error:
            if not (isinstance(error, StoreDown) or self._store_failing):
                log.exception("Storing the record of a rejected part failed")
            self._store_failing = True
            return False
        self._store_failing = False
        return entry is not None
