"""A task's records from Kafka, through the schema registry if there is one, into events.

The registry is asked from another thread. One thread reads for all tasks, and it must not wait for
a registry that only some of them need.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial

from monitor.config.security import RegistryConfig
from monitor.config.task import TaskConfig
from monitor.decode.formats import open_decoder
from monitor.decode.records import Record
from monitor.engine.batch import Batch
from monitor.engine.events import STREAMS, Stream
from monitor.sources.registry.client import RegistryUnavailable
from monitor.sources.registry.stage import RegistryStage

REGISTRY_WAIT_S = 0.2
REGISTRY_RETRY_S = 1
STAGED_RECORDS = 500  # at a time, which is all that a paused task holds

# By partition and offset: a record as it was read, and as it was staged.
_Staged = dict[tuple[int, int], tuple[Record, Record]]


class TaskDecoder:
    def __init__(self, task: TaskConfig, registry: RegistryConfig | None) -> None:
        self._decoders = {stream: open_decoder(task, stream) for stream in STREAMS}
        self._stage = RegistryStage(registry, task) if registry else None
        self._job: Future[list[Record]] | None = None
        self._giving_up = threading.Event()
        # What was staged too late is kept, or a slow registry would be asked for ever.
        self._late: dict[Stream, _Staged] = {stream: {} for stream in STREAMS}
        self._on_done: Callable[[list[Record]], None] = lambda _: None
        self.pause: str | None = None  # why the last records could not be decoded
        self.rows_per_record: dict[Stream, float] = {}  # in the last batch of each stream
        self._check = self._start(partial(_check, self._stage)) if self._stage else None

    @property
    def is_checking(self) -> bool:
        """The registry may still refuse the credentials, which would end the service."""
        return self._check is not None and self._job is self._check

    @property
    def is_waiting(self) -> bool:
        """For the registry. Offer no records meanwhile. Raises what a person must mend."""
        if self._job and self._job.done():
            job, self._job = self._job, None
            self._on_done(job.result())
        return self._job is not None

    def decode_some(
        self, records: Sequence[Record], stream: Stream, now: int, max_rows: int
    ) -> tuple[Batch, int] | None:
        """The first records, and how many. None if it is waiting now: offer them again later."""
        if self._stage:
            # The stage unpacks all that it is given, so it gets about what will be used.
            likely = int(max_rows / self.rows_per_record.get(stream, 1000)) + 1
            if (staged := self._staged(self._stage, records[:likely], stream)) is None:
                return None
            records = staged
        batch, used = self._decoders[stream].decode_some(records, now, max_rows)
        self.rows_per_record[stream] = max(1, batch.rows_read / used)
        return batch, used

    def give_up(self) -> None:
        """Stop asking the registry about records that will not be offered again."""
        self._giving_up.set()
        self._giving_up, self.pause = threading.Event(), None

    def _staged(
        self, stage: RegistryStage, records: Sequence[Record], stream: Stream
    ) -> list[Record] | None:
        """The first of them. It ends after any that had to be waited for, so that those count."""
        staged: list[Record] = []
        for at in range(0, len(records), STAGED_RECORDS):
            some = records[at : at + STAGED_RECORDS]
            ready = self._staged_before(some, stream)
            missing = [each for each in some if _place(each) not in ready] if ready else some
            decode = partial(stage.decode, missing, stream)
            job = self._start(partial(self._insist, decode, self._giving_up))
            while not wait([job], REGISTRY_WAIT_S).done:
                if self.pause or stage.is_asking:
                    self._late[stream] = ready
                    self._on_done = partial(_keep, ready, missing)
                    return None
            self._job = None
            if ready:
                _keep(ready, missing, job.result())
                return staged + [ready[_place(each)][1] for each in some]
            staged += job.result()
        self._late[stream] = {}
        return staged

    def _staged_before(self, records: Sequence[Record], stream: Stream) -> _Staged:
        if not (late := self._late[stream]):
            return {}
        pairs = ((record, late.get(_place(record))) for record in records)
        return {_place(record): kept for record, kept in pairs if kept and kept[0] == record}

    def _insist(
        self, decode: Callable[[], list[Record]], given_up: threading.Event
    ) -> list[Record]:
        while not given_up.is_set():
            try:
                staged = decode()
            except RegistryUnavailable as outage:
                if not given_up.is_set():
                    # The first cause stands, or a restarting registry would be logged many times.
                    self.pause = self.pause or str(outage)
                given_up.wait(REGISTRY_RETRY_S)
            else:
                self.pause = None
                return staged
        return []

    def _start(self, work: Callable[[], list[Record]]) -> Future[list[Record]]:
        """An executor's thread would hold up the exit for as long as the registry is silent."""
        job = self._job = Future()

        def run() -> None:
            try:
                job.set_result(work())
            except Exception as error:
                job.set_exception(error)

        threading.Thread(target=run, name="registry", daemon=True).start()
        return job


def _place(record: Record) -> tuple[int, int]:
    return record.partition, record.offset


def _keep(kept: _Staged, records: Sequence[Record], staged: list[Record]) -> None:
    kept.update(zip(map(_place, records), zip(records, staged, strict=False), strict=False))


def _check(stage: RegistryStage) -> list[Record]:
    with contextlib.suppress(RegistryUnavailable):  # matters only once an event needs it
        stage.check()
    return []
