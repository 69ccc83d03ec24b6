import contextlib
import errno
import gzip
import http.client
import logging
import socket
import threading
from unittest.mock import Mock

import pytest
from tornado.httputil import HTTPHeaders

from monitor.config.values import Address
from monitor.errors import MonitorError
from monitor.outputs import connections
from monitor.outputs.bounds import MAX_QUEUED, give_way
from monitor.outputs.server import HttpServer, _scrape_timeout_s
from monitor.outputs.view_cache import ViewCache
from tests.support.processes import wait_for
from tests.support.service import connect, get
from tests.support.task import Task

LARGE = b"#" * (16 << 20)  # more than the sockets' buffers take


@pytest.fixture
def server(server, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "monitor")
    monkeypatch.setattr(connections, "REQUEST_TIMEOUT_S", 600)
    (task := Task()).read_pairs({("a", "a"): 1})
    server.view_cache.post([task.view()])
    return server


@pytest.fixture
def clients(server):
    with contextlib.ExitStack() as stack:
        yield lambda sent=b"": stack.enter_context(connect(server, sent))


def request_for(target):
    return f"GET {target} HTTP/1.0\r\n\r\n".encode()


def ask(server, method, target, **headers):
    with contextlib.closing(http.client.HTTPConnection(str(server.address), timeout=20)) as client:
        client.request(method, target, headers=headers)
        response = client.getresponse()
        return response.status, response.headers, response.read()


def statuses(server):
    return [get(server.url + path)[0] for path in ("/metrics", "/-/healthy", "/-/ready")]


@contextlib.contextmanager
def held_up(server, method):
    """Yields the calls of the view cache's method, none of which returns until the block ends."""
    calls, release = [], threading.Event()
    setattr(server.view_cache, method, lambda *_: (calls.append(1), release.wait(60), b"done")[-1])
    try:
        yield calls
    finally:
        release.set()


def test_answers_are_compressed_on_request_and_head_gets_the_same_headers(server):
    _, headers, plain = ask(server, "GET", "/metrics")
    _, packed_headers, packed = ask(server, "GET", "/metrics", **{"Accept-Encoding": "gzip"})
    assert (gzip.decompress(packed), packed_headers["Content-Encoding"]) == (plain, "gzip")
    assert headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    with connect(server, b"HEAD /metrics HTTP/1.0\r\n\r\n") as client:
        head = client.makefile("rb").read()
    assert head.endswith(b"Content-Length: %d\r\n\r\n" % len(plain))


@pytest.mark.parametrize(
    ("told", "taken"), [("4.5", 4.5), ("60", 10), ("soon", 10), ("nan", 10), (None, 10)]
)
def test_a_scrape_is_given_the_time_that_prometheus_has_up_to_a_limit(told, taken):
    headers = HTTPHeaders({"x-prometheus-scrape-timeout-seconds": told} if told else {})
    assert _scrape_timeout_s(Mock(headers=headers)) == taken


def test_other_paths_and_methods_are_refused(server):
    assert ask(server, "GET", "/metric")[0] == 404
    assert ask(server, "POST", "/metrics")[0] == 405


def test_ipv6_is_served():
    with HttpServer(Address("::1", 0), ViewCache()) as server:
        assert server.url.startswith("http://[::1]:")
        assert get(f"{server.url}/-/healthy") == (200, "Healthy.\n")


@pytest.mark.parametrize("kernel", ["without IPv6", "with bindv6only"])
def test_all_addresses_include_those_of_ipv4_on_any_kernel(monkeypatch, kernel):
    class OnLoopback(socket.socket):
        def __init__(self, family=-1, *more, **options):
            if family == socket.AF_INET6 and kernel == "without IPv6":
                raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
            super().__init__(family, *more, **options)
            if family == socket.AF_INET6 and "fileno" not in options:
                self.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)

        def bind(self, address):
            super().bind(({"::": "::ffff:127.0.0.1", "0.0.0.0": "127.0.0.1"}[address[0]], 0))

    monkeypatch.setattr(socket, "socket", OnLoopback)
    with HttpServer(Address("::", 0), ViewCache()) as server:
        assert get(f"http://127.0.0.1:{server.address.port}/-/healthy") == (200, "Healthy.\n")


def test_a_port_in_use_is_named_and_is_free_again_after_the_stop():
    with HttpServer(Address("127.0.0.1", 0), ViewCache()) as first:
        idle = connect(first)
        with pytest.raises(MonitorError, match=f"{first.address}: the port is in use"):
            HttpServer(first.address, ViewCache())
        assert get(f"{first.url}/-/healthy")[0] == 200
    with idle, HttpServer(first.address, ViewCache()):
        assert idle.recv(1) == b""


def test_more_slow_clients_than_the_port_holds_lock_nobody_out(server, clients, caplog):
    slow = [clients(b"GET / HT" * (n % 2)) for n in range(connections.MAX_CONNECTIONS + 200)]
    assert statuses(server) == [200] * 3
    assert slow[0].recv(1) == b""
    assert caplog.text.count("is full, with 512 connections") == 1


def test_a_full_port_keeps_the_scrape_that_is_being_rendered(server, clients, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 4)
    with held_up(server, "metrics") as calls:
        scrape = clients(request_for("/metrics"))
        wait_for(lambda: calls, interval_s=0.01)
        idle = [clients() for _ in range(8)]
        assert idle[4].recv(1) == b""
    assert scrape.makefile("rb").read().endswith(b"done")


def test_clients_that_never_take_their_answer_lock_nobody_out(server, clients):
    server.view_cache.page = lambda _: LARGE
    for client in [clients(request_for("/")) for _ in range(20)]:
        assert client.recv(12) == b"HTTP/1.1 200"
    assert statuses(server) == [200] * 3


@pytest.mark.parametrize(
    ("bound", "sent", "logged"),
    [
        ("REQUEST_TIMEOUT_S", b"GET / HT", "took over 0.05 s to send its request"),
        ("ANSWER_TIMEOUT_S", request_for("/"), "took over 0.05 s to take its answer"),
        ("ANSWER_TIMEOUT_S", request_for("/" * 70_000), "a request of over 65536 bytes"),
    ],
    ids=["request", "answer", "size"],
)
def test_a_client_beyond_a_bound_is_dropped_and_logged(
    server, clients, monkeypatch, caplog, bound, sent, logged
):
    monkeypatch.setattr(connections, bound, 0.05)
    server.view_cache.page = lambda _: LARGE
    client = clients(sent)
    wait_for(lambda: logged in caplog.text, 20, 0.01)
    with contextlib.suppress(ConnectionResetError):
        assert len(client.makefile("rb").read()) < len(LARGE)


def test_slow_pages_hold_up_no_scrape_or_probe_and_their_queue_is_bounded(server, clients, caplog):
    with held_up(server, "page") as calls:
        first = clients(request_for("/"))
        wait_for(lambda: calls, interval_s=0.01)
        for n in range(MAX_QUEUED):
            clients(request_for(f"/?window={n}"))
        assert statuses(server) == [200] * 3
        assert get(server.url) == (503, "Too many requests are waiting. Try again.\n")
    assert first.recv(12) == b"HTTP/1.1 200"
    assert "refused a request for the page, since 32 were waiting" in caplog.text


def test_a_slow_api_request_holds_up_no_scrape_probe_or_page(server, clients):
    with held_up(server, "gathered") as calls:
        clients(request_for("/api/v1/tasks/t/history"))
        wait_for(lambda: calls, interval_s=0.01)
        assert [*statuses(server), get(server.url)[0]] == [200] * 4


def test_answers_that_are_not_taken_are_held_only_up_to_a_bound(
    server, clients, monkeypatch, caplog
):
    monkeypatch.setattr(connections, "MAX_UNSENT_BYTES", 40 << 20)
    server.view_cache.page = lambda query: LARGE + query["n"].encode()
    slow = []
    for n in range(3):
        slow.append(clients(request_for(f"/?n={n}")))
        assert slow[n].recv(12) == b"HTTP/1.1 200"
    assert [len(own.makefile("rb").read()) > len(LARGE) for own in slow] == [False, True, True]
    assert "holds 40 MB for slow clients" in caplog.text


def test_work_stops_when_its_client_has_gone_and_what_waits_is_not_begun(server, clients, caplog):
    begun, stopped = [], threading.Event()

    def endless(query):
        begun.append(query["n"])
        try:
            while query["n"] != "last" and not stopped.wait(0.001):
                give_way()
            return b""
        finally:
            stopped.set()

    server.view_cache.page = endless
    first = clients(request_for("/?n=first"))
    wait_for(lambda: begun, interval_s=0.01)
    second, *sharing = (clients(request_for(f"/?n={n}")) for n in ("second", "last", "last"))
    for client in second, sharing[0], first:
        assert statuses(server) == [200] * 3 and not stopped.is_set()
        client.close()
    assert sharing[1].recv(12) == b"HTTP/1.1 200"
    assert begun == ["first", "last"] and "ERROR" not in caplog.text


def test_scrapes_that_wait_share_one_rendering_but_not_one_begun_before_them(server, clients):
    with held_up(server, "metrics") as calls:
        scrapes = [clients(request_for("/metrics"))]
        wait_for(lambda: calls, interval_s=0.01)
        scrapes += [clients(request_for(f"/metrics?{n}")) for n in range(300)]
        assert [get(f"{server.url}/-/healthy")[0] for _ in range(2)] == [200, 200]
    assert {scrape.recv(12) for scrape in scrapes} == {b"HTTP/1.1 200"}
    assert len(calls) == 2


def test_a_failed_rendering_is_logged_and_answered(server, caplog):
    server.view_cache.page = lambda _: 1 / 0
    assert get(server.url)[0] == 500
    assert "ZeroDivisionError" in caplog.text
    assert statuses(server) == [200] * 3
