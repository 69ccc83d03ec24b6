"""Keeps decoded batches on disk, and deals them into parts that each hold all of their ids."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from monitor.core.batch import Batch
from monitor.sources.files.source import no_room


class Spool:
    """A list of batches in a scratch file, which several may share and only this process uses."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.events = 0
        self._starts: list[int] = []

    def add(self, batch: Batch) -> None:
        try:
            self._starts.append(self.file.seek(0, os.SEEK_END))
            pickle.dump(batch, self.file, pickle.HIGHEST_PROTOCOL)
            self.file.flush()
        except OSError as error:
            raise no_room(error) from None
        self.events += len(batch)

    def __iter__(self) -> Iterator[Batch]:
        for start in self._starts:
            self.file.seek(start)
            yield pickle.load(self.file)

    def dealt(self, parts: int, events_at_once: int) -> Sequence["Spool"]:
        """Each id's events stay in their order."""
        if parts == 1:
            return [self]
        spools = [Spool(self.file) for _ in range(parts)]
        for batch in gathered(self, events_at_once):
            for spool, own in zip(spools, batch.by_id(parts), strict=True):
                spool.add(own)
        return spools


def gathered(batches: Iterable[Batch], events: int) -> Iterator[Batch]:
    """Joined into batches of about that many events."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + len(batch)) >= events:
            yield Batch.joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield Batch.joined(waiting)
