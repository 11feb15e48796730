"""What every request passes first: its Host, its Origin, its size, and who sent it."""

import asyncio
import getpass
import ipaddress
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rakelight.line.config import StationConfig
from rakelight.line.errors import StoreDown
from rakelight.line.records import MAX_TEXT, storable
from rakelight.line.store.accounts import Accounts, Person

SESSION_COOKIE, NAME_COOKIE = "rakelight_session", "rakelight_name"
_UPLOADS = ("/api/inspections", "/api/teaching")
_PUBLIC = ("/health", "/sign-in")
_SMALL_BODY = 64 * 1024
_SILENCE_SECONDS = 30
_POLICY = b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def needs_sign_in(config: StationConfig, host: str) -> bool:
    return config.sign_in or bool(config.hosts) or not is_loopback(host)


def refusal(status: int, detail: Any, headers: dict[str, str] | None = None) -> JSONResponse:
    """Every refusal carries the verdict `error`, for a client that reads nothing else."""
    return JSONResponse({"verdict": "error", "detail": detail}, status, headers)


def _hostname(netloc: str) -> str | None:
    try:
        return urlsplit(f"//{netloc}").hostname
    except ValueError:
        return None


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a service account with no name
        return "local"


class Guard:
    """With no `accounts`, anyone at this machine is an admin, and nobody else gets in."""

    def __init__(
        self, app: ASGIApp, accounts: Accounts | None, hosts: Sequence[str], max_upload: int
    ) -> None:
        self.app = app
        self.accounts = accounts
        self.hosts = {_hostname(host) for host in hosts} - {None}
        self.max_upload = max_upload
        self.local_user = _local_user()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), *_HEADERS]
                if not any(name == b"cache-control" for name, _ in headers):
                    headers.append((b"cache-control", b"no-store"))
                message["headers"] = headers
            await send(message)

        request = Request(scope)
        limit = _SMALL_BODY + self.max_upload * (scope["path"] in _UPLOADS)
        stopped = self._foreign(request) or await self._unknown(request)
        if not stopped and int(request.headers.get("content-length", 0)) > limit:
            stopped = refusal(413, _over(limit))
        return await (stopped or self.app)(scope, _limited(receive, limit), send_with_headers)

    def _foreign(self, request: Request) -> Response | None:
        """Refuse what another web site had a browser send, also by giving its own name our address."""
        headers = request.headers
        host = headers.get("host", "").lower()
        name = _hostname(host)
        if (self.hosts or not self.accounts) and not (is_loopback(name) or name in self.hosts):
            return refusal(403, "This station does not answer to that host name. List it under `hosts`.")
        if not self.accounts and any(h in headers for h in ("forwarded", "x-forwarded-for", "x-real-ip")):
            return refusal(403, "Behind a proxy, list the station's public name under `hosts`.")
        source = headers.get("origin", f"//{host}").lower().partition("//")[2]
        followed_link = (
            request.method == "GET"
            and headers.get("sec-fetch-dest") == "document"
            and not request.scope["path"].startswith("/api/")
        )
        if (source != host and _hostname(source) not in self.hosts) or (
            headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed_link
        ):
            return refusal(403, "Requests from other web sites are refused.")
        return None

    async def _unknown(self, request: Request) -> Response | None:
        """Note who is asking, or turn them away."""
        path = request.scope["path"]
        if self.accounts is None:
            name = storable(unquote(request.cookies.get(NAME_COOKIE, ""))).strip()[:MAX_TEXT]
            request.state.person = Person(name or self.local_user, "admin")
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else request.cookies.get(SESSION_COOKIE, "")
        request.state.person = None
        if path in _PUBLIC or path.startswith("/static/"):
            return None
        try:
            request.state.person = token and await run_in_threadpool(self.accounts.holder, token)
        except StoreDown:
            return refusal(503, "The database cannot be used.", {"Retry-After": "1"})
        if request.state.person:
            return None
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(f"/sign-in?next={quote(f'{path}?{request.url.query}'.rstrip('?'))}", 303)
        return refusal(
            401, "Sign in, or send a token as `Authorization: Bearer`.", {"WWW-Authenticate": "Bearer"}
        )


def _over(limit: int) -> str:
    return f"The request is over the limit of {round(limit - _SMALL_BODY or limit, -3) / 1e6:g} MB."


def _limited(receive: Receive, limit: int) -> Receive:
    """Stop a body that outgrows `limit`, or whose sender falls silent and would hold its place for good."""
    received, more = 0, True

    async def limited() -> Message:
        nonlocal received, more
        try:
            async with asyncio.timeout(_SILENCE_SECONDS if more else None):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "The upload stalled.") from None
        received, more = received + len(message.get("body", b"")), message.get("more_body", False)
        if received > limit:
            raise HTTPException(413, _over(limit))
        return message

    return limited
