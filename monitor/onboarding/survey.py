"""What a task's config makes of a sample of the events, and what the service would find in it.

Files are read whole. Of topics, the newest labels and the newest predictions may have no id in
common, so the labels are the sample, and the predictions are searched for their ids, newest first.
The share found is exact if the search ends by itself, and a lower bound if its time runs out.

If either stream brings too much to hold, a share of the ids is kept, by a hash that both share. So
the sample has whole cases from every part of what was read.
"""

import heapq
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.clock import wall_time
from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.decode.records import Record
from monitor.drift.detectors import runner_with_detectors
from monitor.engine.batch import Batch, part_of
from monitor.engine.columns import Integers
from monitor.engine.events import LONG_AGO, STREAMS, Rejection, Stream
from monitor.findings.finding import Finding
from monitor.findings.judgement import judgement_of
from monitor.findings.view import TaskView
from monitor.onboarding.samples import (
    Decoded,
    Effort,
    OpenSource,
    Sample,
    Search,
    decoded,
)
from monitor.onboarding.shapes import Fields, Page
from monitor.store.rocks import RocksStore

MAX_EVENTS = 50_000  # held of each stream, unless --sample asks for more
MAX_RECORDS = 10_000  # held of each stream as they were sent
MAX_FIELDS = 1_000_000  # held of each stream's events together
MAX_EVENTS_OF_ID = 100  # once a sample is full, or a few ids that name everything would fill it
LEAST_CASES = 100  # to tell what share of them get a label


class Event(NamedTuple):
    id: bytes
    name: str | None  # its class, unless it is excluded or withdrawn
    time: int
    model: str | None
    fields: Fields


@dataclass
class SideSurvey:
    """The counts are of all that was read of one stream, and the events are the sample."""

    source: OpenSource
    accepted: int = 0
    passed_over: int = 0
    excluded: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    spoiled: Counter[str] = field(default_factory=Counter)  # invalid scores and amounts
    examples: dict[str, Rejection] = field(default_factory=dict)  # of those two, by reason
    classes: Counter[str] = field(default_factory=Counter)
    is_whole: bool = False  # the source was read to its end
    first: Batch = field(default_factory=Batch)  # the first page that has events
    records: list[Record] = field(default_factory=list)  # some from every part, as they were sent
    batch: Batch = field(default_factory=Batch)
    events: list[Event] = field(default_factory=list)  # those of the batch

    @property
    def counted(self) -> list[Event]:
        """The events that are neither excluded nor withdrawn."""
        return [event for event in self.events if event.name is not None]

    def is_full(self, effort: Effort) -> bool:
        most = max(MAX_EVENTS, effort.records)
        return self.batch.rows_read > most or sum(len(e.fields) for e in self.events) > MAX_FIELDS

    def is_enough(self, effort: Effort) -> bool:
        """On a shared topic, one page may hold few events of this stream."""
        return self.accepted + self.rejected.total() >= effort.records / 2

    def count(self, batch: Batch) -> None:
        self.first = self.first or batch
        self.accepted += len(batch)
        self.passed_over += batch.passed_over
        self.excluded += int(batch.number("excluded").sum())
        self.rejected.update(own.reason for own in batch.rejections)
        self.spoiled.update(own.reason for own in batch.invalid_scores)
        for own in *batch.rejections, *batch.invalid_scores:
            self.examples.setdefault(own.reason, own)
        if len(self.classes) < MAX_EVENTS:
            self.classes.update(name for name in batch.classes.tolist() if name is not None)

    def thin(self, one_in: int) -> None:
        self.batch, is_kept = _thinned(self.batch, one_in, MAX_EVENTS_OF_ID)
        self.events = list(compress(self.events, is_kept))


def _thinned(batch: Batch, one_in: int, most_of_id: int | None = None) -> tuple[Batch, list[bool]]:
    """Also which events are kept. A power of two keeps a part of what any smaller one keeps."""

    def kept(faults: list[Rejection]) -> list[Rejection]:
        return [own for own in faults if not part_of(b"%d" % own.offset, one_in)]

    is_kept, seen = [not part_of(id_, one_in) for id_ in batch.ids], Counter[bytes]()
    if most_of_id:
        for row, id_ in enumerate(batch.ids):
            seen[id_] += 1
            is_kept[row] &= seen[id_] <= most_of_id
    faults = {"rejections": kept(batch.rejections), "invalid_scores": kept(batch.invalid_scores)}
    return replace(batch.where(np.array(is_kept, bool)), **faults), is_kept


class Cohort(NamedTuple):
    """The predictions that have had time to get a label, and those of them that got one."""

    cases: list[Event]  # one for each id, and none that is excluded
    labelled: list[Event]
    # All their labels were read. Otherwise groups can be compared, but each share is too low.
    is_complete: bool

    @property
    def coverage(self) -> float | None:
        is_known = self.is_complete and len(self.cases) >= LEAST_CASES and self.labelled
        return len(self.labelled) / len(self.cases) if is_known else None

    def by_class(self) -> dict[str, tuple[int, int]]:
        """For each predicted class, the cases with a label and all its cases."""
        labelled = Counter(case.name for case in self.labelled)
        counts = Counter(case.name for case in self.cases)
        return {name: (labelled[name], n) for name, n in counts.most_common() if name is not None}


@dataclass
class Survey:
    task: TaskConfig
    predictions: SideSurvey
    labels: SideSurvey
    one_in: int = 1  # of the ids are in the sample
    # These two are from before the predictions could thin the sample, since labels may be rare.
    labelled: dict[bytes, int] = field(default_factory=dict)  # each id's earliest label's time
    matched: dict[bytes, int] = field(default_factory=dict)  # the time of its last prediction

    def side(self, stream: Stream) -> SideSurvey:
        return self.predictions if stream == "predictions" else self.labels

    def hold(self, stream: Stream, page: Decoded, effort: Effort) -> None:
        side, records = self.side(stream), page.records
        # The hash of two whole numbers is the same in every run.
        side.records = heapq.nsmallest(
            MAX_RECORDS, side.records + records, lambda own: hash((own.offset, own.partition))
        )
        batch, is_kept = _thinned(page.batch, self.one_in)
        places = set(zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True))
        records = [own for own in records if (own.partition, own.offset) in places]
        whole = compress(self._sample(stream, records).events_at(page.batch), is_kept)
        fields = ({p: v for p, v in e.items() if not isinstance(v, list | Mapping)} for e in whole)
        models = batch.models.tolist() if batch.models else [None] * len(batch)
        columns = batch.classes.tolist(), batch.times.tolist(), models, fields
        side.events += map(Event, batch.ids, *columns)
        side.batch = Batch.joined([side.batch, batch])
        if side.is_full(effort):
            side.thin(self.one_in)
        while side.is_full(effort) and self.one_in < 2**32:
            self.one_in *= 2
            self.predictions.thin(self.one_in)
            self.labels.thin(self.one_in)

    def _sample(self, stream: Stream, records: list[Record]) -> Sample:
        page = Page(records, stream, self.task.stream(stream).format)
        return Sample(self.task, self.side(stream).source, page)

    @cached_property
    def samples(self) -> list[Sample]:
        return [self._sample(stream, self.side(stream).records) for stream in STREAMS]

    @cached_property
    def truths(self) -> dict[bytes, str]:
        """Each id's last label in the sample."""
        return {event.id: event.name for event in self.labels.events if event.name is not None}

    @cached_property
    def delays_us(self) -> list[int]:
        """Sorted. One is negative if the label came first."""
        pairs = ((self.labelled[id_], time) for id_, time in self.matched.items())
        return sorted(label - made for label, made in pairs if min(label, made) > LONG_AGO)

    @cached_property
    def cohort(self) -> Cohort:
        labels, is_complete = self.labelled, self.labels.is_whole
        cases = list({e.id: e for e in self.predictions.counted}.values())
        times = sorted(case.time for case in cases if case.id in labels and case.time > LONG_AGO)
        if times and self.delays_us:
            long_delay = self.delays_us[len(self.delays_us) * 19 // 20]
            last = max(max(labels.values()) - long_delay, times[len(times) // 2])
            cases = [case for case in cases if times[0] <= case.time <= last]
            if not is_complete:
                # A topic is read from its end, so the labels of later predictions were all read.
                oldest = sorted(labels.values())[len(labels) // 10]
                later = [case for case in cases if case.time >= oldest]
                if is_complete := len(later) >= LEAST_CASES:
                    cases = later
        return Cohort(cases, [case for case in cases if case.id in labels], is_complete)

    @cached_property
    def doubts(self) -> list[Finding]:
        """The findings of the service that put the scores in doubt, had it read only the sample.

        A case's label may lie outside a sample. So none is implied, coverage is not judged, and nor
        is the labels' silence unless all were read.
        """
        task = replace(self.task, alerts=replace(self.task.alerts, min_coverage=0))
        task = replace(task, join=replace(task.join, sample=1))  # these are few enough
        rules = replace(task.rules(), time_basis="label", settle_us=0, implied_label=None)
        rules = replace(rules, grace_us=0, retires=False)
        now, predictions, labels = _dated(self.predictions.batch, self.labels.batch)
        with (
            tempfile.TemporaryDirectory(prefix="monitor-") as scratch,
            RocksStore(Path(scratch)) as store,
        ):
            runner = runner_with_detectors(rules, store, b"T")
            runner.slide(now)
            runner.submit_whole_cases(predictions, labels, now)
            view = TaskView("", task, runner.snapshot(), now)
        return [
            own
            for own in judgement_of(view).findings
            if own.is_certain
            or own.effect == "doubt"
            or (own.effect == "stale" and own.severity != "info" and self.labels.is_whole)
        ]


def _dated(*batches: Batch) -> tuple[int, Batch, Batch]:
    """After the time of the newest event or record. An undated event gets its partner's time."""
    pairs = (pair for own in batches for pair in zip(own.ids, own.times.tolist(), strict=True))
    known = {id_: time for id_, time in pairs if time > LONG_AGO}
    sent = [1000 * batch.number("sent_ms").astype(np.int64) for batch in batches]
    now = int(np.concatenate([*sent, *(b.times for b in batches)]).max(initial=0)) or wall_time()

    def dated(batch: Batch, sent: Integers) -> Batch:
        lent = np.array([known.get(id_, now) for id_ in batch.ids], np.int64)
        times = np.where(batch.times > LONG_AGO, batch.times, lent)
        return replace(batch, times=times, read_times=np.where(sent > 0, now, LONG_AGO))

    predictions, labels = map(dated, batches, sent)
    return now, predictions, labels


def survey(
    config: Config, task: TaskConfig, sources: Mapping[Stream, OpenSource], effort: Effort
) -> Survey:
    found = Survey(task, SideSurvey(sources["predictions"]), SideSurvey(sources["labels"]))
    if not (is_topic := isinstance(sources["labels"], str)):
        effort = Effort(effort.records, effort.file_s)
    labels, predictions = (
        Search(decoded(config, sources, effort.records, stream, task), effort)
        for stream in reversed(STREAMS)
    )
    for page in labels:
        if is_topic and found.labels.is_enough(effort):
            break
        found.labels.count(page.batch)
        found.hold("labels", page, effort)
    found.labels.is_whole = labels.is_whole
    by_time = sorted(found.labels.counted, key=lambda event: -event.time)
    found.labelled = {event.id: event.time for event in by_time}
    for page in predictions:
        batch, matched = page.batch, found.matched
        is_searching = is_topic and found.predictions.is_enough(effort)
        found.predictions.count(batch)
        made = zip(batch.ids, batch.times.tolist(), strict=True)
        wanted = [(id_, time) for id_, time in made if id_ in found.labelled]
        for id_, time in wanted:
            matched[id_] = max(time, matched.get(id_, time))
        if wanted or not is_searching:
            found.hold("predictions", page, effort)
        if is_topic and found.predictions.is_enough(effort) and len(matched) == len(found.labelled):
            break
    found.predictions.is_whole = predictions.is_whole
    return found
