"""A cluster's routing, shards and summing, with lists for topics and a clock that the test sets.

It has no groups and no fencing. Those are tested against Apache Kafka.
"""

from functools import partial

from monitor.decode.formats import open_decoder
from monitor.engine import keys
from monitor.engine.days import DayReader
from monitor.engine.events import LONG_AGO, SECOND, SEPARATOR, STREAMS
from monitor.findings.view import Archive, TaskView
from monitor.outputs.rejections import RejectionLog
from monitor.service.cluster.journal import Chain, ChainReader, JournalReader
from monitor.service.cluster.messages import Origin, Span, route
from monitor.service.cluster.shards.shard import Shard, ShardSpec, ShardState
from monitor.service.cluster.summing.gathering import Gathering
from tests.support.oracle import P
from tests.support.task import T0, MemoryStorage, record, task_config

STALE_AFTER_US = 5 * SECOND
PARTITIONS = [(stream, number) for stream in STREAMS for number in range(2)]


class PaperShard:
    def __init__(self, cluster, number):
        self._cluster, self.number = cluster, number
        self.events, self.cases, self.checkpoints, self.counts = [], [], {}, []
        self.days = {}
        self.rebuild()

    def rebuild(self):
        """On an empty disk, from compacted checkpoints, and from no earlier than `replay_from`."""
        cluster, prefix = self._cluster, b"S%d" % self.number
        checkpoint, entries, self.disk = JournalReader(), ChainReader(), MemoryStorage()
        for frame in self.checkpoints.values():
            checkpoint.add(frame)
        self.replay_from = ShardState.load(checkpoint.map, prefix).replay_from
        for frame in [] if self.replay_from is None else self.cases[self.replay_from :]:
            if entry := entries.add(frame):
                self.disk.write(entry[0])
        place = ShardSpec(
            self.number, cluster.size, prefix, cluster.config, STALE_AFTER_US, f"w{self.number}"
        )
        self.disk.write(self.days)
        self.shard = Shard(place, self.disk, checkpoint.map, RejectionLog("t", cluster.config))

    def run(self, commit=True):
        shard, now = self.shard, self._cluster.now_us
        for message in self.events[shard.state.position :]:
            shard.take(message, now)
        shard.state.position = len(self.events)
        shard.work(now, self._cluster.steady_us)
        if not commit:
            return self.rebuild()
        sealed = shard.seal(now, len(self.cases))
        self.cases += [frame for _, frame in Chain().add(sealed.cases)]
        self.disk.write(sealed.cases | sealed.days)
        self.days |= sealed.days
        for key, frame in sealed.checkpoint:
            self.checkpoints.pop(key, None)
            self.checkpoints[key] = frame
        for _, frame in sealed.counts:
            self.counts.append(frame)
            self._cluster.gathering.add(self.number, frame, now)
        self._cluster.shards[0].events += sealed.ticks
        if shard.has_due_work:
            self.run()


class PaperCluster:
    """Times are seconds after T0. Each input topic is named for its stream."""

    def __init__(self, size=3, **settings):
        self.size, self.now = size, 0
        self.clock_error = 0  # how far every worker's clock is ahead of `now` and of Kafka's
        self.inputs = {partition: [] for partition in PARTITIONS}
        self.positions = dict.fromkeys(PARTITIONS, 0)
        self.shards = []
        self.configure(**settings)
        self.shards = [PaperShard(self, number) for number in range(size)]

    def configure(self, **settings):
        """Restart every worker with these settings."""
        self.config = task_config(**settings)
        self.gathering = Gathering(self.config.rules(), self.size, STALE_AFTER_US)
        for shard in self.shards:
            shard.rebuild()

    @property
    def now_us(self):
        return (T0 + self.now + self.clock_error) * SECOND

    @property
    def steady_us(self):
        return self.now * SECOND

    @property
    def stamp_us(self):
        return (T0 + self.now) * SECOND

    def write(self, stream, value, number=0):
        log = self.inputs[stream, number]
        log.append(record(value, len(log), number))
        return number, len(log) - 1

    def publish(self, *events, **extra):
        """P and L events. Returns them with the places that they got."""
        placed = []
        for event in events:
            value = {"id": event.id, "timestamp": T0 + event.time}
            if isinstance(event, P):
                value |= {"prediction": event.predicted, "model": event.model, **extra}
            else:
                value["label"] = event.truth
            stream = "predictions" if isinstance(event, P) else "labels"
            placed.append(event._replace(place=self.write(stream, value, event.place[0] % 2)))
        return placed

    def forward(self, partitions=PARTITIONS, rewind=0, reaches=None):
        """If it `reaches` only some shards, the forwarder has died, and commits no offsets."""
        records, spans, rules = {stream: [] for stream in STREAMS}, [], self.config.rules()
        for stream, number in partitions:
            start = max(0, self.positions[stream, number] - rewind)
            records[stream] += self.inputs[stream, number][start:]
            spans.append(Span(stream, "id", number, start, len(self.inputs[stream, number])))
        origin = Origin(
            *(self.now_us, spans, self.now_us, dict.fromkeys(STREAMS, 2), LONG_AGO, None),
            rules.scores_source,
            newest_stamp=self.stamp_us,
        )
        reading = self.config.reading_slices(self.shards[0].shard._runner.slice_paths)
        batches = [open_decoder(reading, s).decode(records[s], self.now_us) for s in STREAMS]
        for number, message in route(origin, records, *batches, self.size, rules.sample):
            if reaches is None or number in reaches:
                self.shards[number].events.append(message)
        if reaches is None:
            self.positions |= {(span.topic, span.partition): span.end for span in spans}

    def advance(self, to, partitions=PARTITIONS):
        self.now = to
        self.forward(partitions)
        for shard in [*self.shards[1:], self.shards[0]]:
            shard.run()

    @property
    def sum(self):
        return self.gathering.gathered().sum

    def view(self):
        assert self.sum.time == self.now_us
        days = MemoryStorage()
        for shard in self.shards:
            days.write(shard.days)
        prefixes = [b"S%d" % number + keys.DAYS for number in range(self.size)]
        archive = Archive(partial(DayReader, self.config.rules(), days, prefixes))
        return TaskView("t", self.config, self.sum.snapshot, self.now_us, archive=archive)

    def summary(self, window="all", model="m"):
        return self.view().windows[window].get(f"{model}{SEPARATOR}unknown")

    def cells(self, window="all", model="m"):
        summary = self.summary(window, model)
        return summary.cells if summary else {}
