"""At half of full load: how soon a label shows in /metrics, and how long a large scrape takes."""

import argparse
import itertools
import json
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.report import Report
from benchmarks.service import configured, time_events
from benchmarks.workload import Workload
from tests.support.broker import CACHE, Broker
from tests.support.service import Service, get
from tests.support.topics import Topics

FULL_LOAD_CASES = 500_000
RUN_S = 60
SCRAPE_INTERVAL_S = 0.1
WIDE_CLASSES = 200  # of a second task, which brings the scrape to over 5,000 series
_MARKERS_SEEN = re.compile(r'^classifier_pairs{model="marker",.*window="all"} (\S+)$', re.MULTILINE)


def load(topics: Topics, workload: Workload, events_per_s: float) -> None:
    """New predictions, and as many labels for predictions that have long been stored."""
    producer = topics.producer(**{"compression.type": "lz4", "linger.ms": 20})
    count = round(events_per_s * RUN_S / 2)
    predictions = workload.predictions(range(workload.cases - count, workload.cases))
    labels = workload.labels(range(FULL_LOAD_CASES, FULL_LOAD_CASES + count))
    start = time.monotonic()
    for sent in range(0, count, 100):
        for topic, records in ((topics.predictions, predictions), (topics.labels, labels)):
            for key, value, *_ in itertools.islice(records, 100):
                producer.produce(topic, value, key)
        producer.poll(0)
        time.sleep(max(0, start + 2 * sent / events_per_s - time.monotonic()))
    producer.flush()


def watch(service: Service, topics: Topics) -> tuple[list[float], list[float], int]:
    """Send a marked pair before each scrape. Returns their delays, scrape times, and series."""
    producer = topics.producer(**{"linger.ms": 0})
    sent: list[float] = []
    delays, scrapes, text = [], [], ""
    end = time.monotonic() + RUN_S
    while time.monotonic() < end or len(delays) < len(sent):
        if time.monotonic() < end:
            event = {
                "id": f"marker-{len(sent)}",
                "prediction": "ok",
                "label": "ok",
                "model": "marker",
            }
            sent.append(time.monotonic())
            for topic in (topics.predictions, topics.labels):
                producer.produce(topic, json.dumps(event))
        start = time.monotonic()
        previous, text = text, get(f"{service.url}/metrics")[1]
        now = time.monotonic()
        if text != previous:  # else it came from the cache, which says nothing
            scrapes.append(now - start)
        seen = int(sum(map(float, _MARKERS_SEEN.findall(text))))
        delays += [now - at for at in sent[len(delays) : seen]]
        time.sleep(SCRAPE_INTERVAL_S)
    return delays, scrapes, text.count("\nclassifier_")


def measure(client: str, events_per_s: int | None, scratch: Path) -> Report:
    workload = Workload(10_000_000)
    with Broker(scratch) as broker:
        workload.create_topics(broker)
        topics = Topics(broker, *workload.topics)
        wide = Topics(broker, *(broker.create_topic(f"wide-{name}", 1) for name in workload.topics))
        workload.publish_predictions(broker.address, range(FULL_LOAD_CASES))
        workload.publish_labels(broker.address, range(FULL_LOAD_CASES))
        service = configured(broker.address, workload, scratch, client)
        service.config["tasks"] |= wide.config(name="wide", export={"classes": WIDE_CLASSES})[
            "tasks"
        ]
        with service:
            elapsed_s, _ = time_events(service, 0, 2 * FULL_LOAD_CASES)
            full = 2 * FULL_LOAD_CASES / elapsed_s
            rate_asked = events_per_s or full / 2
            stored = range(FULL_LOAD_CASES, FULL_LOAD_CASES + round(rate_asked * RUN_S / 2))
            workload.publish_predictions(broker.address, stored)
            wide.send_pairs({(f"c{n}", f"c{n}"): 1 for n in range(WIDE_CLASSES)})
            before = 2 * FULL_LOAD_CASES + len(stored) + 2 * WIDE_CLASSES
            service.wait_for_events(before, 600)
            topics.broker = argparse.Namespace(address=broker.address)  # all that a child needs
            loader = multiprocessing.get_context("spawn").Process(
                target=load, args=(topics, workload, rate_asked), daemon=True
            )
            loader.start()
            before = service.wait_for_events(before + 1).total("monitor_events_total")
            start = time.monotonic()
            delays, scrapes, series = watch(service, topics)
            read = service.metrics().total("monitor_events_total") - before
            rate = read / (time.monotonic() - start)
            loader.join()
    delay_s, scrape_s = np.quantile(delays, 0.99), np.quantile(scrapes, 0.99)
    report = Report("What", "Measured")
    report.row("Full load, and the load applied, in events/s", f"{full:,.0f}, {rate:,.0f}")
    report.row(
        f"Label to /metrics, 99th percentile of {len(delays)}",
        f"{delay_s:.2f} s",
        target="within 2",
        met=delay_s <= 2,
    )
    report.row(f"Scrape of {series:,} series, median", f"{np.median(scrapes) * 1000:.0f} ms")
    report.row(
        f"Scrape of {series:,} series, 99th percentile of {len(scrapes)}",
        f"{scrape_s * 1000:.0f} ms",
        target="under 250",
        met=scrape_s < 0.25,
    )
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--client", choices=["confluent", "kafka-python"], default="confluent")
    parser.add_argument("--load", type=int, help="events a second (default: half of full load)")
    options = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="latency-", dir=CACHE) as scratch:
        report = measure(options.client, options.load, Path(scratch))
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
