"""Opens the client that `kafka.client` names. A client's module is loaded only if it is used."""

import contextlib
from collections.abc import Callable, Iterator

from monitor.config.schema import KafkaConfig
from monitor.errors import MonitorError, UsageError
from monitor.sources.kafka.access import find_denial
from monitor.sources.kafka.client import (
    Admin,
    Bounds,
    Codec,
    Consumer,
    Denied,
    Producer,
    Unavailable,
)
from monitor.sources.kafka.patience import Offsets, PatientConsumer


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
            from monitor.sources.kafka.confluent import ConfluentConsumer

            return ConfluentConsumer(config, starts, with_headers, max_bytes, wait_ms)
        from monitor.sources.kafka.kafka_python import KafkaPythonConsumer

        return KafkaPythonConsumer(config, starts, max_bytes, wait_ms)

    return PatientConsumer(connect, positions, ends)


def open_admin(config: KafkaConfig) -> Admin:
    """Raises Unavailable, which is a Denied if TLS or the login is what fails."""
    if denial := find_denial(config):
        raise denial
    if config.client == "confluent":
        from monitor.sources.kafka.confluent import ConfluentAdmin

        return ConfluentAdmin(config)
    from monitor.sources.kafka.kafka_python import KafkaPythonAdmin

    return KafkaPythonAdmin(config)


def open_producer(config: KafkaConfig, codec: Codec = "none") -> Producer:
    """Whichever client reads. kafka-python cannot write every null that a record may hold."""
    from monitor.sources.kafka.confluent import ConfluentProducer

    return ConfluentProducer(config, codec)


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
