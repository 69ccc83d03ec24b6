"""One stream's events as they were sent, before the config has made classes of them."""

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import UNSET
from msgspec.structs import replace

from monitor.commands.setup import shapes
from monitor.commands.setup.sampling import OpenSource
from monitor.commands.setup.shapes import Fields
from monitor.config.schema import TaskConfig
from monitor.config.streams import StreamConfig, key_in
from monitor.core.batch import Batch
from monitor.core.events import Stream
from monitor.decode.formats import open_reader
from monitor.decode.records import Record
from monitor.decode.rows import is_among
from monitor.syntax.text import as_text

MAX_RECORDS = 10_000


@dataclass
class Sample:
    task: TaskConfig
    stream: Stream
    source: OpenSource
    records: Sequence[Record]

    @property
    def config(self) -> StreamConfig:
        return self.task.stream(self.stream)

    @cached_property
    def columns(self) -> dict[str, list[object]]:
        messages = shapes.open_all(self.records[:MAX_RECORDS], self.config.format, self.stream)
        where = self.config.where.items()
        return shapes.columns_of(
            [
                fields
                for fields in map(shapes.fields_of, messages)
                if all(as_text(fields.get(path.text)) in wanted for path, wanted in where)
            ]
        )

    @cached_property
    def values(self) -> list[object]:
        """What the `class` path leads to, or UNSET, in each event that is not excluded."""
        rows, _ = open_reader(self.task, self.stream).read(self.records[:MAX_RECORDS], sys.maxsize)
        is_kept = rows.faults.free(len(rows))
        for path, wanted in self.config.exclude.items():
            is_kept &= ~is_among(rows.column(key_in("exclude", path)), wanted)
        has_ids = any(id_ is not UNSET for id_ in rows.column("id"))
        return [
            value
            for value, id_, keep in zip(
                rows.column("class"), rows.column("id"), is_kept.tolist(), strict=True
            )
            if keep and (id_ is not UNSET or value is not UNSET or not has_ids)
        ]

    @cached_property
    def given(self) -> list[object]:
        """The values that are not blank."""
        kinds = str, int, float, list, Mapping
        return [value for value in self.values if isinstance(value, kinds) and value != ""]

    @property
    def is_split(self) -> bool:
        """Whether a list of classes is taken for a batch."""
        return self.config.rows is not None and self.config.class_.is_default

    def unsplit(self) -> "Sample":
        """With each such list as one value."""
        if not self.is_split:
            return self
        config = replace(self.config, rows=None, class_=self.config.rows)
        task = replace(self.task, **{self.stream: config})
        return Sample(task, self.stream, self.source, self.records)


def fields_by_event(batch: Batch, sample: Sample) -> list[Fields]:
    """The fields of each of the batch's events, which came from the sample's records."""
    config = sample.config
    by_place: defaultdict[tuple[int, int], Fields] = defaultdict(dict)
    for message in shapes.open_all(sample.records, config.format, sample.stream):
        by_place[message.record.partition, message.record.offset] = shapes.fields_of(message)
    places = list(zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True))
    if config.rows is None:
        return [by_place[place] for place in places]
    events = []
    for place, count in Counter(places).items():
        rows = by_place[place].get(config.rows.text)
        own = rows if isinstance(rows, list) and len(rows) == count else [None] * count
        events += [by_place[place] | dict(shapes.flatten(row)) for row in own]
    return events
