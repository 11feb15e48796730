"""The methods to compare, each with its settings: `alexnet`, or `alexnet:weights=none:epochs=90`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rakelight.core.config import check_settings
from rakelight.core.errors import ConfigError, suggestion
from rakelight.training.methods import check_name, fitter
from rakelight.training.methods.common import FLAGS, Method
from rakelight.training.settings import Settings

_AUTO_TAKES = frozenset(FLAGS)


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Settings

    @property
    def adapts(self) -> bool:
        """Whether it learns from unlabelled photos under the new light."""
        return self.settings.method in ("auto", "deep-coral")

    def takes(self, option: str) -> bool:
        return option in _options_of(self.settings.method)


def _published(method: str) -> Method[Any] | None:
    found = None if method == "auto" else fitter(method)
    return found if isinstance(found, Method) else None


def _options_of(method: str) -> frozenset[str]:
    published = _published(method)
    return frozenset(published.options.model_fields) if published else _AUTO_TAKES


def parse_pairs(pairs: Sequence[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise ConfigError(f"--set: cannot read '{pair}'. Give NAME=VALUE, such as size=128.")
    return {name.strip().replace("-", "_"): value.strip() for name, value in (p.split("=", 1) for p in pairs)}


def parse_variants(methods: Sequence[str], shared: Mapping[str, Any]) -> list[Variant]:
    """A shared setting goes to each method that has it. One that none has is refused."""
    general = Settings.model_fields.keys() - {"method", "seed", "options", *FLAGS}
    variants, offered = [], set(general)
    for name in dict.fromkeys(filter(None, map(str.strip, methods))):
        method, *pairs = re.split(r":(?=[\w-]{2,}=)", name)
        check_name(method)
        known = general | _options_of(method)
        offered |= known
        given = {key: value for key, value in shared.items() if key in known} | parse_pairs(pairs)
        options = {key: given.pop(key) for key in list(given) if key not in general and key not in FLAGS}
        settings = check_settings(given | {"method": method, "options": options}, Settings)
        if published := _published(method):
            published.read(settings)
        variants.append(Variant(name, settings))
    if not variants:
        raise ConfigError("--methods: name at least one, such as auto,cnn")
    if unused := sorted(shared.keys() - offered - set(FLAGS)):
        raise ConfigError(
            f"--set: none of these methods has '{unused[0]}'. {suggestion(unused[0], sorted(offered))}"
        )
    return variants
