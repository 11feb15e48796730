"""Signing in and out."""

import threading
import time
from collections import OrderedDict
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from rakelight.line.store.accounts import SESSION_SECONDS
from rakelight.web.guard import SESSION_COOKIE
from rakelight.web.rendering import page

router = APIRouter(include_in_schema=False)
_TRIES, _PAUSE_SECONDS, _ADDRESSES = 10, 60, 10_000


class Attempts:
    """Each address gets a few tries a minute, and one password is hashed at a time."""

    def __init__(self) -> None:
        self.hashing = threading.Lock()
        self._recent: OrderedDict[str, list[float]] = OrderedDict()
        self._lock = threading.Lock()

    def allow(self, address: str) -> bool:
        with self._lock:
            tries = [at for at in self._recent.pop(address, []) if at > time.monotonic() - _PAUSE_SECONDS]
            allowed = len(tries) < _TRIES
            self._recent[address] = tries + [time.monotonic()] * allowed
            if len(self._recent) > _ADDRESSES:
                self._recent.popitem(last=False)
            return allowed


def _here(address: str) -> str:
    """Only ever go on to one of our own pages."""
    ours = address.startswith("/") and address[1:2] not in ("/", "\\") and address.isprintable()
    return address if ours else "/"


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/") -> Response:
    if request.app.state.accounts is None:
        return RedirectResponse("/", 303)
    return page(request, "sign_in.html", next=_here(next), problem=None)


@router.post("/sign-in")
def sign_in(
    request: Request,
    name: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    accounts, attempts = request.app.state.accounts, request.app.state.attempts
    if accounts is None:
        return RedirectResponse("/", 303)
    if not attempts.allow(request.client.host if request.client else ""):
        return page(request, "sign_in.html", 429, next=_here(next), problem="wait")
    with attempts.hashing:
        token = accounts.sign_in(name, password)
    if token is None:
        return page(request, "sign_in.html", 401, next=_here(next), problem="wrong")
    answer = RedirectResponse(_here(next), 303)
    secure = request.headers.get("origin", str(request.url)).startswith("https:")
    answer.set_cookie(SESSION_COOKIE, token, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return answer


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    if accounts := request.app.state.accounts:
        accounts.sign_out(request.cookies.get(SESSION_COOKIE, ""))
    answer = RedirectResponse("/sign-in", 303)
    answer.delete_cookie(SESSION_COOKIE)
    return answer
