"""The application, and the web server that runs it."""

import logging
import mimetypes
import socket
from collections.abc import Collection

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from creole_mt import CreoleMTError, __version__
from creole_mt.server import libretranslate, page_api
from creole_mt.server.guard import Guard
from creole_mt.server.service import Service

log = logging.getLogger(__name__)


def create_app(service: Service, names: Collection[str] = ()) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from elsewhere.
    app = FastAPI(title="creole-mt", version=__version__, docs_url=None, redoc_url=None)
    routers = libretranslate.router, page_api.router
    for router in routers:
        router.add_to(app, service)
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as plain text.
    app.mount("/static", StaticFiles(directory=page_api.STATIC))
    app.add_api_route("/", lambda: FileResponse(page_api.STATIC / "index.html"), include_in_schema=False)
    uploads = [path for router in routers for path in router.uploads]
    app.add_middleware(Guard, keys=service.keys, names=names, uploads=uploads)
    for kind in (HTTPException, CreoleMTError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _as_error)
    return app


async def _as_error(_: Request, error: Exception) -> JSONResponse:
    """LibreTranslate's shape."""
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, CreoleMTError | ClientDisconnect):
        return JSONResponse({"error": str(error)}, 400)
    return JSONResponse({"error": "The server failed. Its log says why."}, 500)


def listen(host: str, port: int) -> socket.socket:
    """This comes before the models load, so that a port which is taken shows at once."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise CreoleMTError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(service: Service, names: Collection[str] = ()) -> uvicorn.Server:
    """It logs no request, since an address may hold a key or a user's text."""
    config = uvicorn.Config(
        create_app(service, names), lifespan="off", ws="none", access_log=False, log_level="warning",
        server_header=False, timeout_graceful_shutdown=2,
    )  # fmt: skip
    return uvicorn.Server(config)
