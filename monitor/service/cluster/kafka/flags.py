"""A task's topic of the flags that workers have used. It outlives their disks, and a reset.

Kafka cannot write a record and delete a topic in one step. So a use is recorded before it acts,
with the ids of what it is going to end, and the flag is spent from the moment that one of those is
gone. Any number of workers may use a flag at once, and any may be killed.
"""

import contextlib
import time
import uuid
from collections.abc import Collection

import msgspec
from confluent_kafka import KafkaError
from msgspec import Struct

from monitor.config.schema import Config
from monitor.errors import UsageError
from monitor.service.cluster.kafka.clients import (
    extents_of,
    internal,
    read_ranges,
    translate,
    write_first,
)
from monitor.service.cluster.kafka.group import has_workers
from monitor.service.cluster.kafka.topics import KafkaNames, Needs, open_topics
from monitor.sources.kafka.admin import Admin
from monitor.sources.kafka.client import Refused, Unavailable
from monitor.store.flags import RESET_TASK, Flag

SETTLE_S = 30  # for a change of topics to reach every broker


class Use(Struct):
    """JSON in every format version."""

    flag: Flag
    ends: set[str]  # empty if there was nothing to do

    def has_acted(self, present: Collection[str]) -> bool:
        """Find what is `present` before reading the uses, or a newer one may be missed."""
        return not (self.ends and self.ends.issubset(present))

    def record(self, config: Config) -> None:
        topic = KafkaNames.of(config.kafka.group_id, self.flag.task).flags
        key = uuid.uuid4().hex.encode()  # compaction must keep them all
        write_first(config.kafka, topic, (key, msgspec.json.encode(self)))


def create_flag_log(config: Config, task: str) -> None:
    open_topics(config, {KafkaNames.of(config.kafka.group_id, task).flags: Needs()}, 1)


def read_uses(config: Config, task: str) -> list[Use]:
    """A cluster that has never been given a flag needs neither the topic nor rights to it."""
    kafka, topic = config.kafka, KafkaNames.of(config.kafka.group_id, task).flags
    uses = []
    with contextlib.suppress(Refused):
        for extent in extents_of(kafka, [topic]).values():
            offsets = range(extent.starts[0], extent.ends[0])
            for _, _, value in read_ranges(kafka, topic, {0: offsets}):
                with contextlib.suppress(msgspec.DecodeError):  # no worker wrote it
                    uses.append(msgspec.json.decode(value, type=Use))
    return uses


def used_flags(config: Config, task: str) -> list[Flag]:
    """Those that are spent, or that a worker was about to spend."""
    return [use.flag for use in read_uses(config, task)]


class Reset:
    """Deletes a task's internal topics, once for each spelling of --reset-task.

    They are deleted by id, so a worker that comes late cannot delete those that took their place.
    """

    def __init__(self, config: Config, name: str, flags: Collection[Flag]) -> None:
        self._config, self._name = config, name
        self._names = KafkaNames.of(config.kafka.group_id, name)
        self._topics = self._find_topics()
        uses = [use for use in read_uses(config, name) if use.flag.option == RESET_TASK]
        self._begun = [use for use in uses if use.has_acted(self._topics)]
        own = {flag for flag in flags if (flag.option, flag.task) == (RESET_TASK, name)}
        self.due = sorted(own - {use.flag for use in self._begun})

    def finish_earlier(self) -> None:
        """Those that were cut short, with some of the topics gone."""
        self._delete({topic_id for use in self._begun for topic_id in use.ends})

    def check_idle(self) -> None:
        if not has_workers(self._config, [self._names]):
            return
        if not Reset(self._config, self._name, self.due).due:
            raise Unavailable("another worker has just reset the task")
        raise UsageError(
            f"{self.due[0]}: other workers are running this task. Stop them all first. One that "
            "was killed counts for up to 15 s more."
        )

    def carry_out(self) -> None:
        for flag in self.due:
            Use(flag, set(self._topics)).record(self._config)
        self._delete(set(self._topics))

    def _find_topics(self) -> dict[str, str]:
        """Their names by their ids."""
        try:
            with contextlib.closing(Admin(internal(self._config.kafka))) as admin:
                ids = admin.topic_ids(self._names.topics)
        except Refused:  # whose advice is for the inputs
            raise translate(KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED)) from None
        return {topic_id or name: name for name, topic_id in ids.items()}

    def _delete(self, ids: set[str]) -> None:
        if not (doomed := {each: self._topics[each] for each in ids & self._topics.keys()}):
            return
        with contextlib.closing(Admin(internal(self._config.kafka))) as admin:
            for code in admin.delete_topics(doomed):
                if code not in (0, KafkaError.UNKNOWN_TOPIC_ID, KafkaError.UNKNOWN_TOPIC_OR_PART):
                    raise translate(KafkaError(code))
        deadline = time.monotonic() + SETTLE_S
        while ids & self._find_topics().keys():
            if time.monotonic() > deadline:
                raise Unavailable("the internal topics are still there")
            time.sleep(0.2)
