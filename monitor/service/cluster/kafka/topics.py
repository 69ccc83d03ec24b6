"""A task's internal topics: their names, the settings that they need, and why."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from monitor.config.task import TaskConfig
from monitor.engine.events import DAY_US, SECOND
from monitor.engine.rules import Rules
from monitor.service.cluster.kafka.clients import MAX_MESSAGE_BYTES

HOUR_MS = 3_600_000
# Owners delete what they no longer need, so retention only has to outlast an outage.
OUTAGE_MS = 7 * 24 * HOUR_MS
LONGEST_PAUSE_US = DAY_US  # between two rounds of `shards.rewriting`, unless cases last longer


class KafkaNames(NamedTuple):
    """Of the topics, the consumer groups and the transactional ids."""

    stem: str

    @classmethod
    def of(cls, group_id: str, task: str) -> "KafkaNames":
        wanted = f"{group_id}.{task}"
        stem = re.sub(r"[^A-Za-z0-9._-]", "_", wanted)[:200]
        digest = hashlib.sha256(wanted.encode()).hexdigest()[:8]
        return cls(stem if stem == wanted else f"{stem}-{digest}")

    @property
    def events(self) -> str:
        return f"{self.stem}.events"

    @property
    def cases(self) -> str:
        return f"{self.stem}.cases"

    @property
    def checkpoints(self) -> str:
        return f"{self.stem}.checkpoints"

    @property
    def counts(self) -> str:
        return f"{self.stem}.counts"

    @property
    def flags(self) -> str:
        return f"{self.stem}.flags"

    @property
    def topics(self) -> list[str]:
        """Those that hold the state, and that a reset deletes."""
        return [self.events, self.cases, self.checkpoints, self.counts]

    @property
    def inputs_group(self) -> str:
        return f"{self.stem}.inputs"

    def transactional_id(self, shard: int) -> str:
        return f"{self.stem}.{shard}"


class Needs(NamedTuple):
    """What one topic must be like."""

    retention_ms: int | None = None  # the least; None for a compacted topic
    reason: str = ""  # for that retention

    def settings(self) -> dict[str, str]:
        settings: dict[str, object] = {"max.message.bytes": MAX_MESSAGE_BYTES}
        if self.retention_ms is None:
            settings["cleanup.policy"] = "compact"
        else:
            settings |= {
                "cleanup.policy": "delete",
                "retention.ms": self.retention_ms + OUTAGE_MS,
                "retention.bytes": -1,
            }
        return {key: str(value) for key, value in settings.items()}

    def tuning(self) -> dict[str, str]:
        """Settings that it can do without. Hosted brokers refuse some."""
        if self.retention_ms is not None:
            return {"segment.bytes": str(128 << 20)}
        # Readers start at the beginning, so the part that is not yet compacted is kept short.
        return {
            "segment.ms": "600000",
            "segment.bytes": str(64 << 20),
            "min.cleanable.dirty.ratio": "0.1",
        }

    def faults(self, found: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Each setting that will not do, and why."""
        if int(found["max.message.bytes"]) < MAX_MESSAGE_BYTES:
            yield "max.message.bytes", "too small for the workers' batches"
        if self.retention_ms is None:
            if found["cleanup.policy"] != "compact":
                yield "cleanup.policy", "which would delete counts"
            return
        if found["cleanup.policy"] != "delete":
            yield "cleanup.policy", "but its records have no keys"
        if 0 <= int(found["retention.ms"]) < self.retention_ms:
            yield "retention.ms", f"but {self.reason} need at least {self.retention_ms}"
        if int(found["retention.bytes"]) >= 0:
            yield "retention.bytes", f"which could delete {self.reason}"


def needs_of(names: KafkaNames, task: TaskConfig) -> dict[str, Needs]:
    # With implied labels, ticks are released up to two grace periods behind the watermark.
    open_ms = (
        expired_by(task.rules(), task.join.max_future.us, 0) + 2 * task.join.grace.us
    ) // 1000
    return {
        names.events: Needs(HOUR_MS, "events that wait for their shard"),
        names.cases: Needs(
            max(open_ms, LONGEST_PAUSE_US // 1000) + HOUR_MS, "open cases and the ids of ended ones"
        ),
        names.checkpoints: Needs(),
        names.counts: Needs(),
    }


def expired_by(rules: Rules, newest_event: int, written: int) -> int:
    """When the expiring keys that were written at that time are gone: once the watermark, and the
    ticks released, have passed the result. Timers fire on whole seconds, hence the margin.
    """
    by_event = newest_event + max(rules.horizon_us, rules.settle_us)
    return max(by_event, written + rules.grace_us) + 2 * SECOND
