"""Opens the consumer that `kafka.client` names."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping

from monitor.config.schema import KafkaConfig
from monitor.errors import MonitorError, UsageError
from monitor.sources.kafka.client import Bounds, Consumer, Denied, Fetched, Partition, Unavailable
from monitor.sources.kafka.kafka_python import KafkaPythonConsumer

STARVED_S = 3  # without any of the records that are owed
LONG_WAIT_MS = 10_000

Offsets = Mapping[Partition, int]


def open_consumer(
    config: KafkaConfig,
    positions: Offsets,
    ends: Callable[[], Offsets] = dict,
    with_headers: bool = True,
    max_bytes: int = Bounds().size,
) -> Consumer:
    """A consumer of exactly these partitions, from exactly these offsets. Raises Unavailable.

    Given their `ends`, it notices records that need more time to come. Without `with_headers`, a
    client may save itself the work of reading them.
    """

    def connect(starts: Offsets, wait_ms: int | None) -> Consumer:
        if config.client == "confluent":
            from monitor.sources.kafka.confluent import ConfluentConsumer  # slow to load

            return ConfluentConsumer(config, starts, with_headers, max_bytes, wait_ms)
        return KafkaPythonConsumer(config, starts, max_bytes, wait_ms)

    return PatientConsumer(connect, positions, ends)


class PatientConsumer:
    """Reads from tiered storage, without slowing down the reading of anything else.

    Kafka 3.6 and 3.7 cancel a read from tiered storage when the fetch's wait is up, so a short wait
    may never get those records. A long one is bad too: a partition that a fetch has left out must
    sit through it. So the wait is long only while records that the broker holds do not come.
    """

    def __init__(
        self,
        connect: Callable[[Offsets, int | None], Consumer],
        positions: Offsets,
        ends: Callable[[], Offsets],
    ) -> None:
        """`connect` takes the wait, or None for the usual. `ends` is what the broker last said."""
        self._connect = connect
        self._ends = ends
        self._consumer = connect(positions, None)
        self._is_patient = False
        self._note_owed(positions)

    def poll(self, max_records: int, timeout_s: float) -> Fetched:
        fetched = self._consumer.poll(max_records, timeout_s)
        if time.monotonic() - self._noted_at >= STARVED_S and not fetched.out_of_range:
            self._adapt(fetched.positions)
        # A failure to connect is no news unless records are kept waiting.
        return fetched if self._is_patient else fetched._replace(denial=None)

    def close(self) -> None:
        self._consumer.close()

    def _note_owed(self, positions: Offsets) -> None:
        ends = self._ends()
        self._owed = {p: range(at, ends.get(p, at)) for p, at in positions.items()}
        self._noted_at = time.monotonic()

    def _adapt(self, positions: Offsets) -> None:
        """In an ordinary backlog, some partition that is still behind has moved."""
        behind = {p: owed for p, owed in self._owed.items() if positions[p] in owed}
        has_moved = any(positions[p] > owed.start for p, owed in behind.items())
        is_patient = bool(behind) and (self._is_patient or not has_moved)
        if is_patient != self._is_patient:
            with contextlib.suppress(Unavailable):  # the old one goes on, until the next try
                new = self._connect(positions, LONG_WAIT_MS if is_patient else None)
                old, self._consumer, self._is_patient = self._consumer, new, is_patient
                old.close()
        self._note_owed(positions)


@contextlib.contextmanager
def outage_as_error(config: KafkaConfig) -> Iterator[None]:
    """For a command that does not wait for Kafka to come back."""
    try:
        yield
    except Denied as denial:
        raise (MonitorError if denial.may_pass else UsageError)(str(denial)) from None
    except Unavailable:
        raise MonitorError(
            f"Kafka does not answer at {config.bootstrap_servers}. Start the broker, or "
            "correct kafka.bootstrap_servers."
        ) from None
