"""The dead letters' producer on kafka-python."""

import contextlib
from collections.abc import Sequence
from typing import Any

import kafka
from kafka.errors import KafkaError

from monitor.config.schema import KafkaConfig
from monitor.sources.kafka.dead_letters.letters import DELIVERY_TIMEOUT_S, MAX_LETTER_BYTES, Letter
from monitor.sources.kafka.kafka_python import client_settings, construct, translated_errors


class KafkaPythonProducer:
    def __init__(self, config: KafkaConfig) -> None:
        with translated_errors():
            self._producer = construct(
                kafka.KafkaProducer,
                **client_settings(config),
                delivery_timeout_ms=DELIVERY_TIMEOUT_S * 1000,
                request_timeout_ms=DELIVERY_TIMEOUT_S * 500,
                max_block_ms=DELIVERY_TIMEOUT_S * 1000,
                max_request_size=MAX_LETTER_BYTES,
                linger_ms=5,
                metrics_enabled=False,
            )

    def write(self, topic: str, letters: Sequence[Letter]) -> list[str | None]:
        try:
            self._producer.partitions_for(topic)  # or each letter would wait for them in turn
        except KafkaError as error:
            return [type(error).__name__] * len(letters)
        sent = [self._send(topic, letter) for letter in letters]
        with contextlib.suppress(KafkaError):
            self._producer.flush(DELIVERY_TIMEOUT_S + 1)
        return list(map(_error, sent))

    def close(self) -> None:
        self._producer.close(timeout=1)

    def _send(self, topic: str, letter: Letter) -> Any:
        # This client refuses a null header, and a null value without a key.
        headers = [(name, value or b"") for name, value in letter.headers]
        value = b"" if letter.key is None and letter.value is None else letter.value
        try:
            return self._producer.send(topic, value, letter.key, headers)
        except KafkaError as error:
            return error


def _error(sent: Any) -> str | None:
    if isinstance(sent, KafkaError):
        return type(sent).__name__
    if not sent.is_done:
        return "no answer in time"
    return None if sent.succeeded() else type(sent.exception).__name__
