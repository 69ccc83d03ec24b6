"""The service's end of the feeder process."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Self

import msgspec

from monitor.commands.run.messages import BrokerNews, Delivery, Failure, Message, Receipt
from monitor.config.schema import Config
from monitor.core.batch import decoder
from monitor.errors import MonitorError

IN_FLIGHT_BYTES = 1 << 20
EXIT_WAIT_S = 3

_decode = decoder(Message).decode


class FeederLink:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, IN_FLIGHT_BYTES)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.feeder", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # out of reach of Ctrl-C
            )
        self._connection = Connection(ours.detach())
        self._wants_receipts = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        try:
            self._process.wait(EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def start_reading(self, config: Config, bookmarks: dict[str, bytes]) -> None:
        self._wants_receipts = config.dead_letters is not None
        try:
            self._connection.send((config, bookmarks, logging.getLogger("monitor").level))
        except ConnectionError:
            raise self._death() from None

    def receive(self, timeout_s: float) -> list[Delivery] | BrokerNews | None:
        if not self._connection.poll(timeout_s):
            return None
        try:
            message: Message = _decode(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(message, Failure):
            error = MonitorError(message.message)
            error.exit_status = message.exit_status
            raise error
        return message

    def confirm(self, deliveries: list[Delivery]) -> None:
        """Call once they are counted, by when they hold the core's rejections too."""
        if self._wants_receipts:
            receipts = [Receipt(d.predictions.rejections, d.labels.rejections) for d in deliveries]
            # If the feeder has gone, the next `receive` says why.
            with contextlib.suppress(ConnectionError):
                self._connection.send_bytes(msgspec.msgpack.encode(receipts))

    def _death(self) -> MonitorError:
        return MonitorError(
            f"The process that reads Kafka ended with status {self._process.wait()}, perhaps for "
            "lack of memory. Start again: nothing is lost."
        )
