"""The HTTP port. One thread serves the connections and the probes, and others render."""

import asyncio
import errno
import gzip
import logging
import resource
import socket
import sys
import threading
import time
from concurrent.futures import Future
from typing import Self

from tornado.httputil import HTTPServerRequest, format_timestamp

from monitor.config.values import Address
from monitor.errors import MonitorError
from monitor.outputs.bounds import Abandoned, Lane, LaneFull, NotQuick
from monitor.outputs.connections import Answer, BoundLog, Connections
from monitor.outputs.guard import CHALLENGE, Guard
from monitor.outputs.page.assets import POLICY
from monitor.outputs.routes import Response, Route, Target, respond_without_login, route_of
from monitor.outputs.view_cache import ViewCache

log = logging.getLogger(__name__)

# A thread that lets go of the interpreter, as counting does at most calls of numpy and RocksDB,
# waits this long to get it back from a reader. Python's own 5 ms would all but stop the counting.
SWITCH_INTERVAL_S = 0.0002
OPEN_FILES = 4096  # the connections must not use up those that RocksDB needs

_LARGE = "a large answer"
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
        lanes: list[Lane[Answer]] = [
            Lane("/metrics", rests=False),  # a scrape that came late would raise MonitorDown
            Lane("the page"),
            Lane("the API"),
            Lane(_LARGE, is_large=True),
        ]
        self._lanes = {lane.name: lane for lane in lanes}
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve()), name="http", daemon=True
        )

    def __enter__(self) -> Self:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
        sys.setswitchinterval(SWITCH_INTERVAL_S)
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
        for lane in self._lanes.values():
            lane.pool.shutdown(wait=False, cancel_futures=True)

    async def _answer(self, request: HTTPServerRequest) -> Answer:
        route = route_of(target := Target.parse(request.uri or ""))
        if not self._guard.admits(request.headers.get("Authorization")):
            return _encoded(respond_without_login(self.view_cache, target))
        if request.method not in ("GET", "HEAD"):
            return _encoded(route.refuse(405, "This port is read-only. Use GET."))
        takes_gzip = "gzip" in request.headers.get("Accept-Encoding", "")

        def render() -> Answer:
            return _encoded(self._respond(route, target), takes_gzip)

        if route.lane is None:
            return render()
        key = route.reads_query and request.uri, takes_gzip
        try:
            try:
                return await self._lanes[route.lane].render(key, render)
            except NotQuick:
                return await self._lanes[_LARGE].render(key, render)
        except LaneFull as error:
            self._bounds.note(str(error))
            return _encoded(route.refuse(503, "Too many requests are waiting. Try again."))

    def _respond(self, route: Route, target: Target) -> Response:
        try:
            return route.respond(self.view_cache, target)
        except (Abandoned, NotQuick):
            raise
        except Exception:
            log.exception("A request failed.")
            return route.refuse(500, "The request failed. The service's log says why.")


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


def _encoded(response: Response, takes_gzip: bool = False) -> Answer:
    status, content_type, body = response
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
