"""English and Simplified Chinese. The English text is the key."""

import json
import re
from functools import cache
from importlib.resources import files

from fastapi import Request

COOKIE = "rakelight_language"
LANGUAGES = {"en": "English", "zh": "简体中文"}


def language_of(request: Request) -> str:
    chosen = request.query_params.get("lang") or request.cookies.get(COOKIE)
    wanted = (chosen or request.headers.get("accept-language", ""))[:2].lower()
    return wanted if wanted in LANGUAGES else "en"


@cache
def catalogue(name: str) -> dict[str, str]:
    return json.loads((files(__package__) / "text" / f"{name}.json").read_text(encoding="utf-8"))


def translate(language: str, text: str, /, **values: object) -> str:
    """A page's own text."""
    return (text if language == "en" else catalogue(language).get(text, text)).format(**values)


@cache
def _patterns(language: str) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), text) for pattern, text in catalogue(f"{language}-messages").items()]


def retell(language: str, message: str) -> str:
    """A stored English reason or message, with each phrase that the catalogue knows translated."""
    for pattern, text in _patterns(language) if language != "en" else ():
        message = pattern.sub(text, message)
    return message
