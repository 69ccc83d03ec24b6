"""Opens the client that `kafka.client` names. A client's module is loaded only if it is chosen."""

from collections.abc import Mapping

from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.access import find_denial
from monitor.sources.kafka.bounds import Bounds
from monitor.sources.kafka.client import Admin, Consumer, Partition


def open_consumer(
    config: KafkaConfig,
    positions: Mapping[Partition, int],
    with_headers: bool = True,
    max_bytes: int = Bounds().size,
) -> Consumer:
    """A consumer of exactly these partitions, from exactly these offsets. Raises Unavailable.

    Without `with_headers`, a client may save itself the work of reading them.
    """
    if config.client == "confluent":
        from monitor.sources.kafka.confluent import ConfluentConsumer

        return ConfluentConsumer(config, positions, with_headers, max_bytes)
    from monitor.sources.kafka.kafka_python import KafkaPythonConsumer

    return KafkaPythonConsumer(config, positions, max_bytes)


def open_admin(config: KafkaConfig) -> Admin:
    """Raises Unavailable, which is a Denied if TLS or the login is what fails."""
    if denial := find_denial(config):
        raise denial
    if config.client == "confluent":
        from monitor.sources.kafka.confluent import ConfluentAdmin

        return ConfluentAdmin(config)
    from monitor.sources.kafka.kafka_python import KafkaPythonAdmin

    return KafkaPythonAdmin(config)
