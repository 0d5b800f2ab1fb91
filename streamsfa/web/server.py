"""Serving the dashboard beside a running daemon."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from streamsfa.report import files
from streamsfa.service.config.schema import WebSettings
from streamsfa.service.daemon import Daemon
from streamsfa.web import connections
from streamsfa.web.api import Api
from streamsfa.web.guard import Guard, error
from streamsfa.web.pacing import Pacing

STATIC = Path(__file__).parent / "static"
SCRIPTS = *files.SCRIPTS, *(STATIC / f"{name}.js" for name in ("fleet", "actions", "asset", "live"))
REQUESTS = 2 * connections.MOST  # under way, counting those whose clients have left; then 503
GRACE = 1  # seconds that a slow client may delay a stop


@contextmanager
def serve(daemon: Daemon, settings: WebSettings) -> Iterator[str]:
    """Run the dashboard in a thread, and yield its address. Port 0 takes any free one."""
    if not settings.token and not settings.loopback:
        raise ValueError(f"the dashboard needs a token to listen on {settings.host}")
    config = uvicorn.Config(
        Guard(Pacing(_app(daemon)), settings.token),
        http=connections.Connection,
        backlog=connections.MOST,
        limit_concurrency=REQUESTS,
        loop="asyncio",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        log_level=logging.ERROR,  # a stranger's malformed requests must not fill the log
        timeout_graceful_shutdown=GRACE,
    )
    server = uvicorn.Server(config)
    with _listen(settings) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        address = f"http://{host}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], name="web", daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _listen(settings: WebSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as cause:
        raise OSError(
            f"the dashboard cannot listen on {settings.host}:{settings.port}: {cause.strerror}; "
            "change `listen` under [web]"
        ) from cause
    # asyncio sets this only where it made the socket. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app(daemon: Daemon) -> Starlette:
    tags = "".join(f'<script defer src="static/{path.name}"></script>' for path in SCRIPTS)
    index = (STATIC / "index.html").read_text("utf-8")
    index = index.replace("<!-- scripts -->", files.map_style_marks() + tags)
    paths = {path.name: path for path in (*SCRIPTS, files.plotly_script(), files.STYLE, files.ICON)}

    async def page(request: Request) -> Response:
        return HTMLResponse(index)

    async def static(request: Request) -> Response:
        path = paths.get(request.path_params["name"])
        if path is None:
            raise HTTPException(404)
        return StaticFiles().file_response(path, path.stat(), request.scope)

    async def refuse(request: Request, cause: Exception) -> Response:
        if isinstance(cause, HTTPException):
            return error(cause.status_code, cause.detail, cause.headers)
        return error(503, str(cause))  # the daemon or its history says what is wrong

    return Starlette(
        routes=[Route("/", page), Route("/static/{name}", static), *Api(daemon).routes],
        exception_handlers={HTTPException: refuse, OSError: refuse, ValueError: refuse},
    )
