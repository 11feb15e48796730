"""Why a station turns a request down. In each case nothing was recorded."""

from rakelight.core.errors import RakelightError


class BadRequest(RakelightError):
    """The request itself is wrong, so repeating it will not help."""


class TooLarge(BadRequest):
    """An upload is over the station's limit."""


class NotFound(BadRequest):
    """There is no such record, photo, alarm or model."""


class Conflict(RakelightError):
    """The request contradicts an earlier one."""


class Busy(RakelightError):
    """Too many inspections are waiting."""


class StoreDown(RakelightError):
    """The database is unreachable, locked or full."""
