"""Adds, kills, freezes and wipes a cluster's workers while events stream in, checking every scrape.

Beside the messy events goes a tracer: a version whose pairs come in waves, each a slice of its own
that is spread over all the shards. A wave must never show more pairs than it has, and must show
them all once the watermark has passed it.

`python -m benchmarks.turmoil` runs it at full size.
"""

import contextlib
import json
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from threading import Event

from monitor.config.load import parse_config
from monitor.service.cluster.kafka.clients import decided_ends
from monitor.service.cluster.kafka.founding import found_cluster
from monitor.service.cluster.shards.days import DayCopies
from monitor.service.cluster.summing.gathering import SumReader
from monitor.store.rocks import RocksStore
from tests.support import oracle
from tests.support.census import Census, check_scores
from tests.support.crashes import publish
from tests.support.exposition import Metrics
from tests.support.processes import wait_for
from tests.support.service import Service, get
from tests.support.workers import Workers

WAVE = 60
# These depend on the order of reading, or on where a window's edge happens to be.
UNLIKE = ("monitor_duplicate", "monitor_corrected", "monitor_label_delay", "drift", "class_drift")
UNLIKE += ("monitor_progress", "monitor_last_checkpoint", "monitor_rules_info")


@dataclass
class Outcome:
    pairs: int = 0
    cells: int = 0  # of every kind of count
    series: int = 0  # that equal a lone instance's
    scrapes: int = 0  # with scores
    withheld: int = 0


class _Traffic:
    def __init__(self, topics, stream, per_wave, rng):
        self._topics, self._stream, self._per_wave, self._rng = topics, stream, per_wave, rng
        self.sent_at = []  # when the broker had each wave
        self.events = 0  # at least those that have been written
        self.tracers = []
        self.hurry = Event()

    def run(self):
        while self._stream or not self.hurry.is_set():
            size = len(self._stream) if self.hurry.is_set() else self._per_wave
            messy, self._stream = self._stream[:size], self._stream[size:]
            self.events += len(messy) + 2 * WAVE
            publish(self._topics, messy)
            self._send_wave(len(self.sent_at))
            self.sent_at.append(time.time())
            self.hurry.wait(0.7)

    def _send_wave(self, wave):
        rng, made, predictions, labels = self._rng, int(time.time()) - 7200, [], []
        for number in range(WAVE):
            weights = [rng.random() for _ in "abc"]
            scores = {c: w / sum(weights) for c, w in zip("abc", weights, strict=True)}
            predicted, (truth,) = max(scores, key=scores.get), rng.choices("abc", weights)
            common = {"id": f"{wave}-{number}", "timestamp": made}
            own = {"prediction": predicted, "model_version": "t", "shop": wave, "scores": scores}
            predictions.append(common | own | {"weight": 1, "amount": 1})
            labels.append(common | {"label": truth})
            self.tracers.append(oracle.Case("t", truth, predicted, made, made))
        self._topics.send(self._topics.labels, labels)
        self._topics.send(self._topics.predictions, predictions)


def _watch(workers, traffic, outcome, done):
    while not done.wait(0.2):
        for worker in workers.live:
            with contextlib.suppress(OSError, HTTPException):  # starting, or just killed
                if (answer := get(f"{worker.url}/metrics", timeout_s=1))[0] == 200:
                    _check_scrape(Metrics(answer[1]), traffic, outcome)


def _check_scrape(metrics, traffic, outcome):
    if not metrics.select("monitor_progress_timestamp_seconds"):
        assert not [s.name for s in metrics.samples if not s.name.startswith("classifier_monitor_")]
        assert not metrics.select("monitor_events_total")
        outcome.withheld += bool(metrics.total("monitor_worker_exports"))
        return
    outcome.scrapes += 1
    watermark = metrics.value("monitor_progress_timestamp_seconds")
    assert metrics.total("monitor_events_total") <= traffic.events
    for window in ("24h", "all"):
        found = metrics.select("slice_pairs", model_version="t", window=window)
        pairs = {int(sample.labels["slice_value"]): sample.value for sample in found}
        assert max(pairs.values(), default=0) <= WAVE, f"a pair was counted twice: {pairs}"
        due = [wave for wave, sent_at in enumerate(traffic.sent_at) if sent_at < watermark]
        assert all(pairs.get(wave) == WAVE for wave in due), f"some shard is missing: {pairs}"


def _disturb(workers, rng, pause_s):
    def settle():
        workers.wait_until_balanced(120)
        workers.wait_for_watermark(time.time(), 120)
        time.sleep(rng.uniform(0, pause_s))

    for client in ("confluent", "kafka-python")[len(workers.all) - 1 :]:
        workers.add(client=client)
    settle()
    workers.kill(killed := rng.choice(workers.live))
    settle()
    with workers.frozen(workers.exporter()):
        settle()  # which the last worker can do only once the frozen one's session has timed out
    workers.start(killed, empty_disk=True)
    settle()
    workers.stop(stopped := rng.choice(workers.live))
    settle()
    return stopped


def survive(topics, directory, events, rounds=1, per_wave=500, pause_s=0.5, seed=0):
    """Raises AssertionError on any difference."""
    rng, outcome, done = random.Random(seed), Outcome(), Event()
    census = Census(events, rng)
    config = topics.config(**census.settings(), export={"slice_values": 1000})
    traffic = _Traffic(topics, census.events, per_wave, random.Random(seed))
    with Workers(directory, config, 6, stale_after="3s") as workers, ThreadPoolExecutor() as pool:
        try:
            jobs = [pool.submit(traffic.run), pool.submit(_watch, workers, traffic, outcome, done)]
            workers.add()
            workers.wait_for_events(1)
            for number in range(rounds):
                stopped = _disturb(workers, rng, pause_s)
                if number < rounds - 1:
                    workers.start(stopped)
            traffic.hurry.set()
            jobs[0].result()
            metrics = workers.wait_for_watermark(time.time(), 300)
        finally:
            traffic.hurry.set()
            done.set()
        jobs[1].result()
        _check_against_oracle(workers, metrics, traffic, census, has_expired=False)
        (directory / "lone").mkdir()
        with Service(directory / "lone", config) as lone:
            lone.wait_until_ready(300)
            outcome.series = _check_against_lone(metrics, lone.metrics())

        # Now every case is due, and the shards can imply labels only if they still hold them all.
        for worker in (last := workers.live):
            workers.kill(worker)
            worker.config["tasks"]["default"]["join"]["grace"] = "0"
        for worker in last:
            workers.start(worker)
        metrics = workers.wait_for_watermark(time.time(), 300)
        assert not metrics.select("monitor_last_gap_timestamp_seconds")
        checked = _check_against_oracle(workers, metrics, traffic, census, has_expired=True)
    outcome.pairs, outcome.cells = checked
    return outcome


def _check_against_oracle(workers, metrics, traffic, census, has_expired):
    """It reads the sum and the days from the topics, as a new worker would."""
    assert metrics.total("monitor_events_total") == traffic.events
    check_scores(metrics, "t", oracle.confusion(traffic.tracers))
    pairs = census.check_metrics(metrics, has_expired) + len(traffic.tracers)
    config = parse_config(json.dumps(workers.live[0].config))
    cluster, now_us = found_cluster(config, "default", may_create=False), time.time() * 1e6
    with contextlib.closing(SumReader(cluster, lambda: True)) as reader:
        whole = wait_for(
            lambda: reader.turn() or ((s := reader.gathered.sum) and s.time > now_us and s), 300, 0
        )
    with RocksStore(workers.directory / f"days-{has_expired}") as store:
        days = DayCopies(cluster, store)
        days.read_on(
            decided_ends(cluster.kafka, cluster.names.checkpoints, range(cluster.shards)),
            lambda: None,
        )
        return pairs, census.check_cells(whole.snapshot, days.open(), has_expired)


def _check_against_lone(cluster, lone):
    def values(metrics):
        return {
            (sample.name, *sorted(sample.labels.items())): sample.value
            for sample in metrics.samples
            if not sample.name.removeprefix("classifier_").startswith(UNLIKE)
            and sample.labels.get("figure") != "delay_ratio"  # it goes by the time of the scrape
        }

    ours, theirs = values(cluster), values(lone)
    own = ("classifier_monitor_worker_", "classifier_monitor_shards", "classifier_monitor_stale")
    assert {key for key in ours if not key[0].startswith(own)} == theirs.keys()
    different = [k for k in theirs if not math.isclose(ours[k], theirs[k], abs_tol=1e-9)]
    assert not different, [(key, ours[key], theirs[key]) for key in different[:10]]
    return len(theirs)
