"""Free ports, and waiting for what another process does."""

import socket
import time


def free_port():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return sock.getsockname()[1]


def accepts_connections(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, timeout_s=60, interval_s=0.1):
    """Return the first true value of `condition`. A failed assertion in it means "not yet"."""
    deadline = time.monotonic() + timeout_s
    while True:
        late = time.monotonic() > deadline
        try:
            if value := condition():
                return value
        except (AssertionError, OSError):
            if late:
                raise
        if late:
            raise TimeoutError(f"still false after {timeout_s} s: {condition}")
        time.sleep(interval_s)
