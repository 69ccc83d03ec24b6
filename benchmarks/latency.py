"""How soon a label reaches /metrics, under load, with a scrape every 5 s and a page open.

A label has reached /metrics once a scrape that is answered then would show it. Scrapes are too few
for a percentile, and more would add load. So a marked pair is sent every 0.1 s, a small request
finds when it is in the view that scrapes read, and the time that the next scrape takes is added.
The scrapes check that: each lacks only marked pairs of some age, and the greatest is reported.
"""

import argparse
import itertools
import json
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.report import Report
from benchmarks.service import configured, time_events
from benchmarks.workload import MODEL, MODEL_VERSION, Workload
from tests.support.broker import CACHE, Broker
from tests.support.service import Service, get
from tests.support.topics import Topics

FULL_LOAD_CASES = 500_000
RUN_S = 60
EVENTS_PER_S = 40_000
SCRAPE_INTERVAL_S, PAGE_INTERVAL_S, MARKER_INTERVAL_S = 5, 3, 0.1
WIDE_CLASSES = 200  # of a second task, which brings the scrape to over 5,000 series
_MARKERS_SEEN = re.compile(r'^classifier_pairs{model="marker",.*window="all"} (\S+)$', re.MULTILINE)


def load(topics: Topics, workload: Workload, events_per_s: float, stored: range) -> None:
    """New predictions, and as many labels for predictions that have long been stored."""
    producer = topics.producer(**{"compression.type": "lz4", "linger.ms": 20})
    count = len(stored)
    predictions = workload.predictions(range(workload.cases - count, workload.cases))
    labels = workload.labels(stored)
    start = time.monotonic()
    for sent in range(0, count, 100):
        for topic, records in ((topics.predictions, predictions), (topics.labels, labels)):
            for key, value, *_ in itertools.islice(records, 100):
                producer.produce(topic, value, key)
        producer.poll(0)
        time.sleep(max(0, start + 2 * sent / events_per_s - time.monotonic()))
    producer.flush()


class Scrape(NamedTuple):
    ended: float
    took_s: float
    age_s: float  # of the oldest marked pair that it lacks
    series: int


def watch(service: Service, topics: Topics) -> tuple[list[float], list[Scrape]]:
    """Returns each marked pair's delay, and the scrapes."""
    producer, is_over = topics.producer(**{"linger.ms": 0}), threading.Event()
    sent: list[float] = []
    posted: list[float] = []
    scrapes: list[Scrape] = []

    def mark() -> None:
        for number in range(round(RUN_S / MARKER_INTERVAL_S)):
            event = {"id": f"marker-{number}", "prediction": "ok", "label": "ok", "model": "marker"}
            sent.append(time.monotonic())
            for topic in (topics.predictions, topics.labels):
                producer.produce(topic, json.dumps(event))
            time.sleep(MARKER_INTERVAL_S)

    def scrape() -> None:
        began, text = time.monotonic(), get(f"{service.url}/metrics")[1]
        now, seen = time.monotonic(), int(sum(map(float, _MARKERS_SEEN.findall(text))))
        age_s = now - min(sent[seen:], default=now)
        scrapes.append(Scrape(now, now - began, age_s, text.count("\nclassifier_")))

    def keep_scraping() -> None:
        while not is_over.wait(SCRAPE_INTERVAL_S - (scrapes[-1].took_s if scrapes else 0)):
            scrape()
        scrape()

    def keep_page_open() -> None:
        page = f"{service.url}/?task=bench&model={MODEL}&model_version={MODEL_VERSION}"
        while get(page)[0] == 200 and not is_over.wait(PAGE_INTERVAL_S):
            pass
        assert is_over.is_set(), "The page did not load."

    history = f"{service.url}/api/v1/tasks/bench/history?model=marker&window=24h&step=24h"
    with ThreadPoolExecutor() as pool:
        marking, *others = (pool.submit(own) for own in (mark, keep_scraping, keep_page_open))
        try:
            while not marking.done() or len(posted) < len(sent):
                seen = sum(
                    own["steps"][0]["pairs"] for own in json.loads(get(history)[1])["models"]
                )
                posted += [time.monotonic()] * (seen - len(posted))
                time.sleep(MARKER_INTERVAL_S)
        finally:
            is_over.set()
        for own in marking, *others:
            own.result()
    scrapes_s = (next((s for s in scrapes if s.ended > at), scrapes[-1]).took_s for at in posted)
    return [b - a + s for a, b, s in zip(sent, posted, scrapes_s, strict=True)], scrapes


def measure(client: str, rate_asked: int, scratch: Path) -> Report:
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
            stored = range(FULL_LOAD_CASES, FULL_LOAD_CASES + round(rate_asked * RUN_S / 2))
            workload.publish_predictions(broker.address, stored)
            wide.send_pairs({(f"c{n}", f"c{n}"): 1 for n in range(WIDE_CLASSES)})
            before = 2 * FULL_LOAD_CASES + len(stored) + 2 * WIDE_CLASSES
            service.wait_for_events(before, 600)
            topics.broker = argparse.Namespace(address=broker.address)  # all that a child needs
            loader = multiprocessing.get_context("spawn").Process(
                target=load, args=(topics, workload, rate_asked, stored), daemon=True
            )
            loader.start()
            before = service.wait_for_events(before + 1).total("monitor_events_total")
            start = time.monotonic()
            delays, scrapes = watch(service, topics)
            read = service.metrics().total("monitor_events_total") - before
            rate = read / (time.monotonic() - start)
            loader.join()
    delay_s, age_s = np.quantile(delays, 0.99), max(own.age_s for own in scrapes)
    scrapes_s, series = [own.took_s for own in scrapes], scrapes[-1].series
    report = Report("What", "Measured")
    report.row(
        "Full load, and the load applied, in events/s",
        f"{full:,.0f}, {rate:,.0f}",
        target=f"{rate_asked:,} applied",
        met=rate > 0.95 * rate_asked,
    )
    report.row("Label to /metrics, median", f"{np.median(delays):.2f} s")
    report.row(
        f"Label to /metrics, 99th percentile of {len(delays)}",
        f"{delay_s:.2f} s",
        target="within 2",
        met=delay_s <= 2,
    )
    report.row(f"Oldest label that any of {len(scrapes)} scrapes lacked", f"{age_s:.2f} s")
    report.row(
        f"Scrape of {series:,} series, median and slowest",
        f"{np.median(scrapes_s) * 1000:.0f} and {max(scrapes_s) * 1000:.0f} ms",
        target="under 250",
        met=max(scrapes_s) < 0.25,
    )
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency", description=__doc__)
    parser.add_argument("--client", choices=["confluent", "kafka-python"], default="confluent")
    parser.add_argument(
        "--load", type=int, default=EVENTS_PER_S, help="events a second (%(default)s)"
    )
    options = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="latency-", dir=CACHE) as scratch:
        report = measure(options.client, options.load, Path(scratch))
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
