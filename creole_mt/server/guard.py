"""Who may ask for what: keys, the Host and Origin checks, and the limits on a request."""

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_CHARACTERS = 10_000  # of text in a request
MAX_TEXTS = 200
MAX_BODY_BYTES = 200_000
MAX_FILE_BYTES = 20_000_000
MAX_QUEUED_TEXTS, MAX_QUEUED_FILES = 64, 8  # requests
TOO_LARGE = "The text or the file is too large."
BUSY = "Slowdown: the server is busy. Try again in a moment."

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Access(IntEnum):
    NONE = 0
    TRANSLATE = 1
    EDIT = 2


@dataclass(frozen=True)
class Keys:
    """With neither key, anyone may do anything. With only the one to translate, nobody may change things."""

    translate: str | None = None
    edit: str | None = None

    def access(self, given: str) -> Access:
        def fits(key: str | None) -> bool:
            return bool(key and hmac.compare_digest(key.encode(), given.encode(errors="replace")))

        if fits(self.edit) or not (self.translate or self.edit):
            return Access.EDIT
        return Access.TRANSLATE if fits(self.translate) or not self.translate else Access.NONE

    def require(self, needed: Access, given: str) -> None:
        if (access := self.access(given)) < needed:
            raise HTTPException(403, "Changes need the editing key." if access else "Invalid API key")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """ASGI middleware that refuses other sites' requests and large bodies, before any of a body is read."""

    def __init__(self, app: ASGIApp, keys: Keys, names: Collection[str], uploads: Collection[str]) -> None:
        """`names` are the host names of the server, and `uploads` are the paths that take a file."""
        self._app, self._keys, self._uploads = app, keys, uploads
        self._names = {name.lower() for name in names}

    def _is_own_host(self, host: str) -> bool:
        """Another site can point its own name at this machine (DNS rebinding), but not an IP address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if is_loopback(name) or name in self._names:
                return True
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return bool(self._keys.translate)

    def _refusal(self, scope: Scope, limit: int) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        if not self._is_own_host(host):
            return 403, "This server does not answer to that host name."
        # A link from elsewhere may open the page, and nothing else.
        opens_page = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not opens_page
        if is_foreign or origin not in ("", f"http://{host}", f"https://{host}"):
            return 403, "A page on another site may not use this server."
        return (413, TOO_LARGE) if int(headers.get("content-length", 0)) > limit else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = left = MAX_BODY_BYTES + MAX_FILE_BYTES * (scope["path"] in self._uploads)

        async def receive_within_limit() -> Message:
            """A chunked body states no length."""
            nonlocal left
            message = await receive()
            left -= len(message.get("body", b""))
            if left < 0:
                raise HTTPException(413, TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope, limit)
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive_within_limit, send_with_headers)
