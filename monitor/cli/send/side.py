"""One stream's files, as records that are proven to mean what the files do."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from monitor.cli.send.drafts import Drafter
from monitor.cli.send.outgoing import RecordDraft
from monitor.cli.send.proof import first_difference
from monitor.config.task import TaskConfig
from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.engine.batch import Batch
from monitor.engine.events import LONG_AGO, STREAMS, Rejection, Stream
from monitor.errors import UsageError
from monitor.findings.wording import spoiled_part
from monitor.sources.files.parts import Parts
from monitor.sources.files.source import Source
from monitor.sources.files.stream import SideReader
from monitor.sources.kafka.client import ProducerRecord

PIECE_ROWS = 5000


class SideToSend:
    def __init__(
        self, files: Mapping[Stream, Parts], task: TaskConfig, stream: Stream, now: int
    ) -> None:
        self.parts = files[stream]
        self.events = self.passed_over = self.past_horizon = 0
        self._reader = SideReader(files, task, stream)
        self._task = task
        self._stream = stream
        self._now = now // 1000 * 1000  # as a record's timestamp has it
        self._drafter = Drafter(task, stream, self._now)
        self._decoders = {each: open_decoder(task, each) for each in STREAMS}
        self._other: Stream = "labels" if stream == "predictions" else "predictions"
        self._faults = Counter[str]()  # by what became of the events
        self._first_faults: dict[str, Rejection] = {}

    def drafts(self) -> Iterator[RecordDraft]:
        """They can be read once. Raises UsageError for the first that cannot be written."""
        for file in self._reader.files():
            if file.is_numbered:
                raise UsageError(
                    f"{file.source.name} has no ids, and in Kafka its rows would be taken for "
                    "those of the next such file. Add an `id` to each."
                )
            for rows, read in file.rows(PIECE_ROWS):
                cells = replace(rows, columns=dict(rows.columns))  # which decoding changes
                self._count(batch := file.decoded(rows, self._now))
                if batch.ids:
                    records = (
                        self._drafter.of_records(batch, read)
                        if read
                        else self._drafter.of_cells(batch, cells, file.task)
                    )
                    yield from self._proven(file.source, batch, list(records), bool(read))
        if self._faults and not self.events:
            problem = f"None of the {self._stream} in {self.parts.name} can be sent."
            raise UsageError("\n".join([problem, *self.rejections(), *self._on_format()]))

    def rejections(self) -> list[str]:
        return [
            f"{self.parts.name}: {self._faults[fate]:,} {fate}, the first on "
            f"{self.parts.place(first)}: {first.detail}."
            for fate, first in self._first_faults.items()
        ]

    def _on_format(self) -> Iterator[str]:
        if (name := self._task.stream(self._stream).format) != "json":
            yield (
                f"`{self._stream}.format` is {name}, which `monitor send` cannot write. It can "
                "only pass on JSON messages that have that format already. For other files, give "
                f"the {self._stream} a topic of plain JSON."
            )

    def _count(self, batch: Batch) -> None:
        self.events += len(batch)
        self.passed_over += batch.passed_over
        expired = batch.times < self._now - self._task.join.horizon.us
        self.past_horizon += int((expired & (batch.times > LONG_AGO)).sum())
        fates = [(f"rejected as {each.reason}", each) for each in batch.rejections]
        for each in batch.invalid_scores:
            fates.append((f"will count without {spoiled_part(each.reason)} ({each.reason})", each))
        for fate, fault in fates:
            self._faults[fate] += 1
            self._first_faults.setdefault(fate, fault)

    def _proven(
        self, source: Source, batch: Batch, records: list[Record], are_verbatim: bool
    ) -> Iterator[RecordDraft]:
        offsets = batch.offsets.tolist()
        sizes, ids = Counter(offsets), dict(zip(offsets[::-1], batch.ids[::-1], strict=True))
        undated = set(batch.offsets[batch.times == LONG_AGO].tolist())
        if all(path.origin != "key" for path in self._task.paths(self._stream)):
            for record in records:  # so that an id's events stay in order, in one partition
                record.key = ids[record.offset]
        found = self._decoders[self._stream].decode(records, self._now)
        if difference := first_difference(batch, found, self._now):
            raise source.error(
                difference[0],
                f"it cannot be written in the shape of the task's {self._stream}: the service "
                f"{difference[1]}. Nothing was sent. Write the times in ISO 8601, and give each "
                "field a path of its own",
            )
        is_both_by_design = self._reader.shares_file and are_verbatim
        if self._task.predictions.topic == self._task.labels.topic and not is_both_by_design:
            for offset in self._decoders[self._other].decode(records, self._now).offsets[:1]:
                raise source.error(
                    offset,
                    f"it would count among the {self._other} too, which share its topic. Nothing "
                    f"was sent. Tell them apart with `{self._other}.where`",
                )
        for record in records:
            assert isinstance(record.value, bytes)
            message, at = (
                ProducerRecord(record.key, record.value, list(record.headers)),
                record.offset,
            )
            yield RecordDraft(message, ids[at], sizes[at], at not in undated)
