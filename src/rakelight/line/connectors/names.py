"""Reading the tray, batch and so on out of a dropped file's name."""

import re
from pathlib import PurePath

from rakelight.core.errors import suggestion

FIELDS = ("part", "tray", "batch", "machine", "view")
_TOKENS = re.compile(r"(\{[^{}]*\}|\*)")


class NamePattern:
    """A pattern such as `{batch}/{tray}_{part}_*`, for the end of a path, with or without its suffix."""

    def __init__(self, pattern: str | None) -> None:
        self.text = pattern
        self._depth = (pattern or "").replace("\\", "/").count("/") + 1
        seen: set[str] = set()
        pieces = []
        for token in _TOKENS.split((pattern or "*").replace("\\", "/")):
            if token == "*":
                pieces.append("[^/]*")
            elif _TOKENS.fullmatch(token):
                name = token[1:-1]
                if name not in FIELDS:
                    raise ValueError(f"there is no field {token}. {suggestion(name, FIELDS)}")
                pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+?)")
                seen.add(name)
            elif "{" in token or "}" in token:
                raise ValueError("a brace is not closed")
            else:
                pieces.append(re.escape(token))
        self.fields = frozenset(seen)
        self._expression = re.compile("".join(pieces), re.IGNORECASE)

    def read(self, path: PurePath) -> dict[str, str] | None:
        """The fields in the last parts of `path`, or None if it does not fit."""
        for name in (path.stem, path.name):
            if match := self._expression.fullmatch("/".join([*path.parts[-self._depth : -1], name])):
                return match.groupdict()
        return None
