"""Reads and checks the files, leaves out what the topics have, publishes the rest, and reports."""

import contextlib
import sys
from collections.abc import Iterator, Mapping

from rich.console import Console
from rich.progress import Progress

from monitor.cli.send.outgoing import MARK_HEADER, Outgoing, open_outgoing
from monitor.cli.send.side import SideToSend
from monitor.clock import wall_time
from monitor.config.schema import Config, KafkaConfig, choose_task
from monitor.config.task import TaskConfig
from monitor.engine.events import Stream
from monitor.errors import MonitorError, UsageError
from monitor.sources.files.parts import Inputs, open_inputs
from monitor.sources.kafka.client import Extent
from monitor.sources.kafka.confluent import ConfluentProducer
from monitor.sources.kafka.connect import outage_as_error
from monitor.sources.kafka.pages import CutShort, find_extent, read_between
from monitor.sources.registry.stage import names_schema

STALL_S = 75  # an open transaction holds up reading, by default for a minute at most
NEWEST_RECORDS = 20  # of each partition, which show what format the topic has


def send(config: Config, task: str | None, inputs: Inputs, *, again: bool) -> None:
    name = choose_task(config, task)
    settings, errors = config.tasks[name], Console(stderr=True)
    with open_inputs(inputs) as files, open_outgoing() as outgoing:
        sides = {stream: SideToSend(files, settings, stream, wall_time()) for stream in files}
        topics = {stream: settings.stream(stream).topic for stream in sides}
        with (
            Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress,
            outage_as_error(config.kafka),
        ):
            for stream, side in progress.track(sides.items(), description="Checking"):
                outgoing.add(stream, side.drafts())
            for stream, topic in topics.items():
                extent = find_extent(config.kafka, topic, f"tasks.{name}.{stream}.topic")
                try:
                    if config.schema_registry:
                        _refuse_schemas(config.kafka, topic, extent)
                    if not again and sides[stream].events:
                        outgoing.leave_out(stream, _marks_in(config.kafka, topic, extent, progress))
                except CutShort:
                    raise MonitorError(
                        f"The topic {topic!r} cannot be read to its end, so nothing was sent. Try "
                        "again once Kafka is well, and no producer has a transaction open."
                    ) from None
            progress.add_task("Sending", total=None)
            _publish(config.kafka, topics, outgoing)
        for stream, side in sides.items():
            print(_summary(side, stream, topics[stream], outgoing.events(stream)))
            for line in side.rejections():
                print(line)
        warnings = (w for s, side in sides.items() for w in _warnings(side, s, settings, outgoing))
        for text in dict.fromkeys(warnings):
            print(f"Warning: {text}", file=sys.stderr)


def _refuse_schemas(config: KafkaConfig, topic: str, extent: Extent) -> None:
    """The monitor reads JSON among such records, but the topic's other consumers would fail."""
    starts = {n: max(extent.starts[n], end - NEWEST_RECORDS) for n, end in extent.ends.items()}
    for records, _ in read_between(config, topic, starts, extent.ends, STALL_S):
        if any(map(names_schema, records)):
            raise UsageError(
                f"The topic {topic!r} holds records in a schema registry's format, and `monitor "
                "send` writes only plain JSON, which its other consumers could not read. Publish "
                "the events with your own serializer, or give the task a topic of plain JSON."
            )


def _marks_in(
    config: KafkaConfig, topic: str, extent: Extent, progress: Progress
) -> Iterator[bytes]:
    """Of the records that `monitor send` has put there."""
    size = sum(extent.ends.values()) - sum(extent.starts.values())
    bar = progress.add_task("Looking for what was sent before (--again skips this)", total=size)
    for records, left in read_between(config, topic, extent.starts, extent.ends, STALL_S):
        progress.update(bar, completed=size - left)
        for record in records:
            yield from (mark for name, mark in record.headers if name == MARK_HEADER and mark)


def _publish(config: KafkaConfig, topics: Mapping[Stream, str], outgoing: Outgoing) -> None:
    confirmed = 0
    with contextlib.closing(ConfluentProducer(config)) as producer:
        # An event that is older than the horizon waits for its partner only for join.grace.
        for write in outgoing.writes(by_id=len(topics) > 1):
            for stream, messages in write.items():
                errors = producer.write(topics[stream], messages)
                confirmed += errors.count(None)
                if error := next(filter(None, errors), None):
                    raise MonitorError(
                        f"Writing to the topic {topics[stream]!r} failed ({error}), after "
                        f"{confirmed:,} records were sent. Check that this client may Write it, "
                        "and its max.message.bytes. Then send the files again, which leaves out "
                        "what is there."
                    )


def _summary(side: SideToSend, stream: Stream, topic: str, sent: int) -> str:
    text = f"{side.parts.name}: sent {sent:,} {stream} to the topic {topic!r}."
    if there := side.events - sent:
        text += f" Left out {there:,} that were sent before."
    if side.passed_over:
        text += f" Passed over {side.passed_over:,} that do not match `{stream}.where`."
    return text


def _warnings(
    side: SideToSend, stream: Stream, task: TaskConfig, outgoing: Outgoing
) -> Iterator[str]:
    yield from map(str, side.parts.notes.values())
    horizon = f"join.horizon ({task.join.horizon.text})"
    if undated := outgoing.events(stream, only_undated=True):
        yield (
            f"{side.parts.name}: {undated:,} {stream} have no time, and are dated now. They pair "
            f"only with events of the last {horizon}."
        )
    if side.past_horizon and outgoing.events(stream):
        yield (
            f"{side.parts.name}: {side.past_horizon:,} {stream} are older than {horizon}. They "
            f"pair only with events that are read within join.grace ({task.join.grace.text}) of "
            "them, such as those sent by the same command."
        )
