"""The Modbus register map, shared by the station and the PLC simulator. All are holding registers."""

from enum import IntEnum
from typing import NamedTuple

COMMAND_ADDRESS = 0
STATUS_ADDRESS = 100
TOO_LATE = 2
"""As `acknowledge`: the PLC had already given up on the part, and rejected it."""
VERDICT_CODES = {"pass": 1, "review": 2, "fail": 3, "error": 4}


class Fault(IntEnum):
    NONE = 0
    HANDSHAKE = 1
    """The last trigger is still high, being inspected or unacknowledged."""
    CAMERA = 2
    DEADLINE = 3
    STORE = 4
    PRODUCT = 5
    STATION = 6
    INSPECTION = 7


class Command(NamedTuple):
    """What the PLC writes, from COMMAND_ADDRESS on."""

    product: int = 0
    part_1: int = 0
    part_2: int = 0
    trigger: int = 0
    acknowledge: int = 0


class Status(NamedTuple):
    """What the PLC reads, from STATUS_ADDRESS on. All zeros, as after a restart, means reject."""

    heartbeat: int = 0
    ready: int = 0
    done: int = 0
    result: int = 0
    verdict: int = 0
    grade: int = 0
    fault: int = 0
    product: int = 0
    part_1: int = 0
    part_2: int = 0


def to_words(number: int, low_first: bool) -> tuple[int, int]:
    high, low = divmod(number % 2**32, 2**16)
    return (low, high) if low_first else (high, low)


def part_number(block: Command | Status, low_first: bool) -> int:
    return block.part_2 << 16 | block.part_1 if low_first else block.part_1 << 16 | block.part_2
