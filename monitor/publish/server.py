"""The HTTP port. It is read-only, and answers from the board alone."""

import errno
import gzip
import logging
import socket
import socketserver
import sys
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

from monitor.config.values import Address
from monitor.errors import MonitorError
from monitor.publish.board import Board
from monitor.publish.guard import CHALLENGE, Guard
from monitor.publish.page.render import POLICY

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
TEXT = "text/plain; charset=utf-8"
HTML = "text/html; charset=utf-8"
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class _Response(NamedTuple):
    status: int
    content_type: str
    body: bytes


def _respond(board: Board, target: str) -> _Response:
    path, _, query = target.partition("?")
    if path in ("/", "/metrics"):
        # Serving the last numbers of a stuck consumer would hide that it is down.
        if problem := board.why_unhealthy():
            return _verdict(problem, "")
        if path == "/":
            return _Response(200, HTML, board.page(dict(parse_qsl(query)).get("window")))
        return _Response(200, EXPOSITION, board.metrics())
    if path == "/-/healthy":
        return _verdict(board.why_unhealthy(), "Healthy.")
    if path == "/-/ready":
        return _verdict(board.why_unready(), "Ready.")
    return _Response(404, TEXT, b"Not found. Try /, /metrics, /-/healthy or /-/ready.\n")


def _respond_without_login(board: Board, target: str) -> _Response:
    """Probes get their status, but not the reason, which names tasks and brokers."""
    if target.partition("?")[0] not in ("/-/healthy", "/-/ready"):
        return _Response(401, TEXT, b"Give the user name and password of http.basic_auth.\n")
    response = _respond(board, target)
    return response if response.status == 200 else _verdict("Log in to see what is wrong.", "")


def _verdict(problem: str | None, otherwise: str) -> _Response:
    return _Response(503 if problem else 200, TEXT, f"{problem or otherwise}\n".encode())


class _Handler(BaseHTTPRequestHandler):
    server: "HttpServer"
    timeout = 10

    def do_GET(self) -> None:
        is_admitted = self.server.guard.admits(self.headers.get("Authorization"))
        respond = _respond if is_admitted else _respond_without_login
        status, content_type, body = respond(self.server.board, self.path)
        self.send_response(status)
        if status == 401:
            self.send_header("WWW-Authenticate", CHALLENGE)
        self.send_header("Content-Type", content_type)
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", POLICY)
        if len(body) > 1000 and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, 1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def version_string(self) -> str:
        return "classifier-monitor"

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""


class HttpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, address: Address, board: Board, guard: Guard | None = None) -> None:
        self.board = board
        self.guard = guard or Guard()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__((address.host, address.port), _Handler)
        except OSError as error:
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise MonitorError(
                f"Cannot listen on {address}: {cause}. Choose another with --listen HOST:PORT."
            ) from None
        self.url = f"{self.guard.scheme}://{Address(address.host, self.server_address[1])}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.1,), name="http", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._slots.release()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self.guard.secured(request) as connection:
            super().finish_request(connection, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is its own affair
            log.exception("A request failed.")
