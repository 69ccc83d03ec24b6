"""The HTTP port. One thread serves the connections and the probes, and others render."""

import asyncio
import contextlib
import errno
import gzip
import logging
import math
import resource
import socket
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Self
from urllib.parse import parse_qsl

from tornado.httputil import HTTPServerRequest, format_timestamp

from monitor.config.values import Address
from monitor.errors import MonitorError
from monitor.outputs import api
from monitor.outputs.bounds import Abandoned, Lane, LaneFull, NotQuick
from monitor.outputs.cases import Refusal
from monitor.outputs.connections import Answer, BoundLog, Connections
from monitor.outputs.guard import CHALLENGE, Guard
from monitor.outputs.page.render import POLICY
from monitor.outputs.schema import ErrorJson, to_json
from monitor.outputs.view_cache import ViewCache

log = logging.getLogger(__name__)

OPEN_FILES = 4096  # the connections must not use up those that RocksDB needs
SCRAPE_TIMEOUT_S = 10  # Prometheus's default
SCRAPE_BURST_S = 0.4  # so that an ordinary scrape never rests

PROBES = {
    "/-/healthy": (ViewCache.why_unhealthy, "Healthy."),
    "/-/ready": (ViewCache.why_unready, "Ready."),
}
_API = "/api/"
_HTML = "text/html; charset=utf-8"
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": CHALLENGE},
    405: {"Allow": "GET, HEAD"},
    503: {"Retry-After": "1"},
}


class HttpServer:
    """Listens from when it is made, and answers while it is entered."""

    def __init__(self, address: Address, view_cache: ViewCache, guard: Guard | None = None) -> None:
        self.view_cache = view_cache
        self._guard = guard or Guard()
        self._socket = _listen(address)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self.url = f"{self._guard.scheme}://{self.address}"
        self._bounds = BoundLog()
        self._lanes: dict[str, Lane[Answer]] = {
            "/metrics": Lane("/metrics", burst_s=SCRAPE_BURST_S),
            "/": Lane("the page"),
            _API: Lane("the API"),
        }
        self._large = Lane[Answer]("a large answer", is_large=True)
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve()), name="http", daemon=True
        )

    def __enter__(self) -> Self:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _serve(self) -> None:
        connections = Connections(self._answer, self._guard, self._bounds)
        connections.add_socket(self._socket)
        await asyncio.wrap_future(self._stop)
        connections.stop()
        await connections.close_all_connections()
        for lane in *self._lanes.values(), self._large:
            lane.pool.shutdown(wait=False, cancel_futures=True)

    async def _answer(self, request: HTTPServerRequest) -> Answer:
        # The URI has a character for each byte. Some clients send UTF-8 without escaping it.
        uri = (request.uri or "").encode("latin-1").decode(errors="replace")
        path, _, query = uri.partition("?")
        if not self._guard.admits(request.headers.get("Authorization")):
            if path not in PROBES:
                return _refusal(path, 401, "Give the user name and password of http.basic_auth.")
            # Probes get their status, but not the reason, which names tasks and brokers.
            answer = self._probe(path)
            return answer if answer[0] == 200 else _text(503, "Log in to see what is wrong.")
        if request.method not in ("GET", "HEAD"):
            return _refusal(path, 405, "This port is read-only. Use GET.")
        if path in PROBES:
            return self._probe(path)
        if not (lane := self._lanes.get(_API if path.startswith(_API) else path)):
            return _text(404, "Not found. Try /, /metrics, /api/v1/tasks, /-/healthy or /-/ready.")
        takes_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        asked = path, "" if path == "/metrics" else query, takes_gzip
        timeout_s = _scrape_timeout_s(request) if path == "/metrics" else math.inf
        try:
            try:
                return await lane.render(asked, partial(self._render, *asked), timeout_s)
            except NotQuick:
                return await self._large.render(asked, partial(self._render, *asked), timeout_s)
        except LaneFull as error:
            self._bounds.note(str(error))
            return _refusal(path, 503, "Too many requests are waiting. Try again.")

    def _probe(self, path: str) -> Answer:
        why_not, all_is_well = PROBES[path]
        return _text(503, why) if (why := why_not(self.view_cache)) else _text(200, all_is_well)

    def _render(self, path: str, query: str, takes_gzip: bool) -> Answer:
        """On the thread of a lane."""
        view_cache, parameters = self.view_cache, dict(parse_qsl(query))
        try:
            # Serving the last numbers of a stuck consumer would hide that it is down.
            if problem := view_cache.why_unhealthy():
                return _refusal(path, 503, problem)
            if path.startswith(_API):
                return _json(200, api.answer(view_cache, path, parameters), takes_gzip)
            if path == "/metrics":
                return _encoded(200, _EXPOSITION, view_cache.metrics(), takes_gzip)
            return _encoded(200, _HTML, view_cache.page(parameters), takes_gzip)
        except Refusal as refusal:
            return _json(refusal.status, refusal.answer)
        except (Abandoned, NotQuick):
            raise
        except Exception:
            log.exception("A request failed.")
            return _refusal(path, 500, "The request failed. The service's log says why.")


def _scrape_timeout_s(request: HTTPServerRequest) -> float:
    """A late scrape would raise MonitorDown. A longer timeout is no reason for older numbers."""
    with contextlib.suppress(KeyError, ValueError):
        return min(SCRAPE_TIMEOUT_S, float(request.headers["X-Prometheus-Scrape-Timeout-Seconds"]))
    return SCRAPE_TIMEOUT_S


def _listen(address: Address) -> socket.socket:
    """[::] is every address: of IPv4 and IPv6, or of IPv4 alone on a machine without IPv6."""
    host = "0.0.0.0" if address.host == "::" and not socket.has_dualstack_ipv6() else address.host
    try:
        listener = socket.create_server(
            (host, address.port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            backlog=socket.SOMAXCONN,
            dualstack_ipv6=":" in host and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]  # which only repeats the address
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else reason
        raise MonitorError(
            f"Cannot listen on {address}: {cause}. Choose another with --listen HOST:PORT."
        ) from None
    listener.setblocking(False)
    return listener


def _refusal(path: str, status: int, sentence: str) -> Answer:
    return _json(status, ErrorJson(sentence)) if path.startswith(_API) else _text(status, sentence)


def _text(status: int, sentence: str) -> Answer:
    return _encoded(status, "text/plain; charset=utf-8", f"{sentence}\n".encode())


def _json(status: int, value: object, takes_gzip: bool = False) -> Answer:
    return _encoded(status, "application/json", f"{to_json(value)}\n".encode(), takes_gzip)


def _encoded(status: int, content_type: str, body: bytes, takes_gzip: bool = False) -> Answer:
    headers = {
        "Server": "classifier-monitor",
        "Date": format_timestamp(time.time()),
        "Content-Type": content_type,
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": POLICY,
        **_HEADERS_BY_STATUS.get(status, {}),
    }
    if takes_gzip and len(body) > 1000:
        return status, headers | {"Content-Encoding": "gzip"}, gzip.compress(body, 1)
    return status, headers, body
