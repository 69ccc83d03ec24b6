"""Tornado's HTTP server, with bounds under which slow clients cannot shut out the others."""

import asyncio
import contextlib
import logging
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from http import HTTPStatus
from typing import Any, TypeVar

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest, ResponseStartLine
from tornado.iostream import IOStream, UnsatisfiableReadError

from monitor.logs import OnceAMinute
from monitor.outputs.guard import Guard

log = logging.getLogger(__name__)
logging.getLogger("tornado.general").setLevel(logging.ERROR)  # a client's mistake is its own affair

MAX_CONNECTIONS = 512
MAX_REQUEST_BYTES = 1 << 16
MAX_UNSENT_BYTES = 100 << 20
HANDSHAKE_TIMEOUT_S = 5
REQUEST_TIMEOUT_S = 10
ANSWER_TIMEOUT_S = 30

_TLS_HANDSHAKE = b"\x16"
_USE_HTTPS = (
    b"HTTP/1.0 400 Bad Request\r\nContent-Length: 34\r\n\r\nThis port uses TLS. Use https://.\n"
)

Answer = tuple[int, dict[str, str], bytes]  # status, headers and body
_HangUp = Callable[[], object]
T = TypeVar("T")


class BoundLog:
    """Logs that a bound was reached, at most once a minute for each."""

    def __init__(self) -> None:
        self._times: Counter[str] = Counter()
        self._once_a_minute = OnceAMinute()

    def note(self, what: str, level: int = logging.WARNING) -> None:
        self._times[what] += 1
        if self._once_a_minute.allows(what):
            log.log(level, "The HTTP port %s (%d since the start).", what, self._times[what])


class Connections(HTTPServer):
    """Each connection carries one request. Use it only on the thread of its event loop."""

    def initialize(  # type: ignore[override]
        self,
        answer: Callable[[HTTPServerRequest], Awaitable[Answer]],
        guard: Guard,
        bounds: BoundLog,
    ) -> None:
        super().initialize(
            self._on_request,
            no_keep_alive=True,
            max_header_size=MAX_REQUEST_BYTES,
            max_buffer_size=2 * MAX_REQUEST_BYTES,
        )
        self._answer, self._guard, self._bounds = answer, guard, bounds
        # Oldest first. A connection has a timer while it is the client's turn.
        self._open: dict[_HangUp, asyncio.TimerHandle | None] = {}
        self._unsent: dict[_HangUp, bytes] = {}  # answers, of which several may be one
        self._tasks: set[asyncio.Task[Any]] = set()

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        while len(self._open) >= MAX_CONNECTIONS:
            slow = (each for each, timer in self._open.items() if timer)
            what = f"is full, with {MAX_CONNECTIONS} connections, and closed the slowest"
            self._drop(next(slow, next(iter(self._open))), what, logging.WARNING)
        if self._guard.scheme == "http":
            self._read_request(stream, address)
            return
        task = self._start(self._shake_hands(stream))
        self._wait(task.cancel, HANDSHAKE_TIMEOUT_S, "finish the TLS handshake")
        task.add_done_callback(lambda _: self._after_handshake(task, stream, address))

    def on_close(self, server_conn: Any) -> None:
        self._forget(server_conn.stream.close)
        if isinstance(server_conn.stream.error, UnsatisfiableReadError):
            self._bounds.note(f"refused a request of over {MAX_REQUEST_BYTES} bytes")
        super().on_close(server_conn)

    async def _shake_hands(self, stream: IOStream) -> IOStream | None:
        with contextlib.suppress(OSError):
            if await _first_byte(stream.socket) == _TLS_HANDSHAKE:
                return await stream.start_tls(True, self._guard.tls_context())
            # Closing with the request unread would discard the answer.
            await stream.read_bytes(MAX_REQUEST_BYTES, partial=True)
            await stream.write(_USE_HTTPS)
        return None

    def _after_handshake(
        self, task: asyncio.Task[IOStream | None], plain: IOStream, address: tuple[Any, ...]
    ) -> None:
        self._forget(task.cancel)
        if not task.cancelled() and (secured := task.result()):
            self._read_request(secured, address)
        elif plain.socket:  # if it has none, the stream that took it over has closed it
            plain.close()

    def _read_request(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        self._wait(stream.close, REQUEST_TIMEOUT_S, "send its request")
        super().handle_stream(stream, address)

    def _on_request(self, request: HTTPServerRequest) -> None:
        connection: Any = request.connection
        self._forget(connection.stream.close)
        self._open[connection.stream.close] = None
        connection.set_close_callback(self._start(self._reply(request, connection)).cancel)

    async def _reply(self, request: HTTPServerRequest, connection: Any) -> None:
        status, headers, body = await self._answer(request)
        if connection.stream.closed():
            return
        self._wait(connection.stream.close, ANSWER_TIMEOUT_S, "take its answer")
        self._unsent[connection.stream.close] = body
        while self._unsent_bytes > max(MAX_UNSENT_BYTES, len(body)):
            what = f"holds {MAX_UNSENT_BYTES >> 20} MB for slow clients, and closed the slowest"
            self._drop(next(iter(self._unsent)), what, logging.WARNING)
        connection.write_headers(
            ResponseStartLine("HTTP/1.1", status, HTTPStatus(status).phrase),
            HTTPHeaders({**headers, "Content-Length": str(len(body))}),
        )
        if request.method != "HEAD":
            connection.write(body)
        connection.finish()

    @property
    def _unsent_bytes(self) -> int:
        return sum({id(body): len(body) for body in self._unsent.values()}.values())

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work))  # the loop holds it only weakly
        task.add_done_callback(self._tasks.discard)
        return task

    def _wait(self, hang_up: _HangUp, timeout_s: float, deed: str) -> None:
        self._forget(hang_up)
        what = f"hung up on a client that took over {timeout_s:g} s to {deed}"
        loop = asyncio.get_running_loop()
        self._open[hang_up] = loop.call_later(timeout_s, self._drop, hang_up, what, logging.INFO)

    def _drop(self, hang_up: _HangUp, what: str, level: int) -> None:
        self._bounds.note(what, level)
        self._forget(hang_up)
        hang_up()

    def _forget(self, hang_up: _HangUp) -> None:
        self._unsent.pop(hang_up, None)
        if timer := self._open.pop(hang_up, None):
            timer.cancel()


async def _first_byte(connection: socket.socket) -> bytes:
    """It is left unread."""
    loop, has_come = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, has_come.set)
    try:
        await has_come.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(1, socket.MSG_PEEK)
