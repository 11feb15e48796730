"""Pretrained networks from timm: downloaded once, read from a file, or knowingly left random."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch

from rakelight.core.errors import ConfigError, suggestion

logging.getLogger("timm").setLevel(logging.ERROR)


def pretrained(name: str, weights: str | None, **options: Any) -> torch.nn.Module:
    """`weights` is None to download them, a file's path, or `none` to start from scratch."""
    name = name.removeprefix("timm/")
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):
        hint = suggestion(architecture, timm.list_models()).partition("Choose from")[0]
        raise ConfigError(f"--backbone: timm has no network '{name}'. {hint}".strip())
    if weights is not None and weights.lower() == "none":
        return timm.create_model(name, pretrained=False, **options)
    if weights is not None and not Path(weights).is_file():
        raise ConfigError(f"--weights: no such file: {weights}")
    try:
        file = weights or _downloaded_before(name)
        overlay = {"file": file} if file else None
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # the hub, safetensors and torch each raise their own kinds
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if weights:
            raise ConfigError(f"--weights: {weights} does not hold weights for {name} ({cause})") from None
        raise ConfigError(
            f"Cannot download the pretrained weights of {name} ({cause}). On a PC without internet, fetch "
            f"model.safetensors from https://huggingface.co/{_config(name).get('hf_hub_id') or 'timm'} "
            "elsewhere and pass it with --weights."
        ) from None


def licence_of(name: str) -> str | None:
    return _config(name.removeprefix("timm/")).get("license")


def _config(name: str) -> dict[str, Any]:
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        return {}
    return config.to_dict() if config else {}


def _downloaded_before(name: str) -> str | None:
    """Weights in the local cache are used without asking the hub, which a factory PC may not reach."""
    from huggingface_hub import try_to_load_from_cache

    repository = _config(name).get("hf_hub_id")
    cached = repository and try_to_load_from_cache(repository, "model.safetensors")
    return cached if isinstance(cached, str) else None
