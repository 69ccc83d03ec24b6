"""What readers cost. It needs no broker.

- How long the status page takes to render a large overview, and a version with many classes. Each
  figure is for a view that has just been posted, of which nothing is worked out yet.
- A service that counts as fast as it can, while another process asks it for the largest answers
  about a task of many classes and versions: the probes, the memory and the speed of counting.
"""

import contextlib
import gc
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.history import count
from benchmarks.report import Report
from monitor.config.values import Address
from monitor.engine.events import SECOND
from monitor.outputs.metrics import render_metrics
from monitor.outputs.server import HttpServer
from monitor.outputs.view_cache import ViewCache
from monitor.store.rocks import RocksStore
from tests.support import shop
from tests.support.service import get
from tests.support.task import T0, Task

TASKS, CLASSES, PAIRS, BROKEN = 50, 1000, 200_000, 20
LIMIT_S = 1
RUNS = 5
VERSIONS, DAYS, BUCKETS = 20, 14, 30
API = "/api/v1/tasks"
LARGE = {
    "History of every version": f"{API}/t/history",
    "Report on every version": f"{API}/t",
    "History of one version": f"{API}/t/history?version=0",
    "History by day": f"{API}/t/history?window=400d",
    "Report on a day, as `report --url` asks": f"{API}/t/review?period=1d",
}
USUAL = {
    "List of tasks": API,
    "Report, as `gate` asks": f"{API}/t?window=all&omit=classes,confusion,slices",
    "The task's page": "/?task=t",
}


def many_classes(rng):
    """An hour, in whose last quarter some classes break, each in a minute of its own."""
    task = Task(slices={"country": "country", "channel": "channel"})
    names = [f"{shop.CATEGORIES[n % 60]} {n}" for n in range(CLASSES)]
    shares = 1 / np.arange(20, 20 + CLASSES)
    for minute in range(60):
        truths = rng.choice(CLASSES, PAIRS // 60, p=shares / shares.sum())
        is_wrong = (rng.random(len(truths)) < 0.1) | (truths < min(BROKEN, minute - 38))
        answers = (truths + is_wrong * rng.integers(1, 30, len(truths))) % CLASSES
        cases = [
            (names[truth], {"prediction": names[answer], "model": "m", **shop.place(rng)})
            for truth, answer in zip(truths, answers, strict=True)
        ]
        shop.read(task, cases, 60 * minute + 30)
        task.advance(60 * minute + 31)
    return shop.view(task), names


def seconds(views, render):
    """The median, in CPU time, so that other programs do not count."""
    times = []
    for _ in range(RUNS):
        view_cache = ViewCache()
        view_cache.tasks = [replace(view) for view in views]  # a post would judge one, for the log
        began = time.process_time()
        render(view_cache)
        times.append(time.process_time() - began)
    return statistics.median(times)


def many_versions(store, rng):
    """Each has some pairs on each of the last days, and in each part of the last of them."""
    task, size = Task(store, slices={"country": "country"}), PAIRS // 10
    task.runner._watch.record = lambda *_: None
    for day in *range(DAYS), *(DAYS + n / BUCKETS for n in range(BUCKETS)):
        truth, other = rng.integers(CLASSES, size=(2, size))
        columns = {"label": truth, "prediction": np.where(rng.random(size) < 0.9, truth, other)}
        columns |= {"country": rng.integers(30, size=size), "version": np.arange(size) % VERSIONS}
        now_us = round((T0 + day * 86_400) * SECOND)
        count(task, pd.DataFrame(columns).astype(str).assign(made=now_us, labelled=now_us), now_us)
    return task.view()


def timed(url, patience_s=600):
    began = time.monotonic()
    status, body = get(url, patience_s)
    return status, len(body), time.monotonic() - began


def clients(url, *lanes):
    """Each lane asks for its paths in turn. Returns their answers, and the slowest probe."""
    with ThreadPoolExecutor() as pool:
        asking = [pool.submit(lambda own=own: [timed(url + path) for path in own]) for own in lanes]
        slowest_s = 0
        while not all(own.done() for own in asking):
            slowest_s = max(slowest_s, timed(f"{url}/-/healthy")[2])
            time.sleep(0.05)
        return [answer for own in asking for answer in own.result()], slowest_s


def give_up(url):
    with contextlib.suppress(OSError):
        timed(url, patience_s=1)


def under_readers(store, report):
    large, busy = many_versions(store, np.random.default_rng(0)), Task(store, b"B")

    def counting_until(is_done):
        """Returns the steps a second, and a CPU second, which a busy machine changes less."""
        began, steps, next_post = np.array([time.monotonic(), time.process_time()]), 0, 0
        while not (steps and is_done()):
            busy.read_pairs({("a", "a"): 900, ("b", "a"): 100})
            steps += 1
            if time.monotonic() > next_post:
                server.view_cache.post([replace(large)])
                next_post = time.monotonic() + 0.5
        return steps / ([time.monotonic(), time.process_time()] - began)

    spawn = multiprocessing.get_context("spawn")
    with (
        HttpServer(Address("127.0.0.1", 0), ViewCache()) as server,
        ProcessPoolExecutor(1, spawn) as outside,
    ):
        url = server.url
        outside.submit(clients, url, []).result()  # which has started it
        beside_log = counting_until(lambda: server.view_cache.look.done())  # its only look
        end = time.monotonic() + RUNS
        alone = counting_until(lambda: time.monotonic() > end)
        asking = outside.submit(clients, url, list(LARGE.values()), list(USUAL.values()))
        beside_readers = counting_until(asking.done)
        scraping = outside.submit(clients, url, ["/metrics"])
        beside_scrape = counting_until(scraping.done)
        server.view_cache.tasks = [replace(large)]
        outside.submit(give_up, f"{url}{API}/t/review?period=1d").result()
        began_s = time.process_time()
        time.sleep(RUNS)
        wasted_s = time.process_time() - began_s
    (answers, probe_s), (scrapes, other_probe_s) = asking.result(), scraping.result()
    for title, (status, size, took_s) in zip(
        [*LARGE, *USUAL, "Scrape"], answers + scrapes, strict=True
    ):
        report.row(title, f"HTTP {status}, {size / 1e6:.1f} MB in {took_s:.1f} s")
    beside = {"those requests": beside_readers, "the scrape": beside_scrape, "the log": beside_log}
    for title, speeds in beside.items():
        figure = "{:.0%} of its speed, and {:.0%} by CPU time".format(*speeds / alone)
        report.row(
            f"Counting beside {title}", figure, target="over half", met=speeds[0] > alone[0] / 2
        )
    ((_, _, took_s),) = scrapes
    report.row("Scrape's wait", f"{took_s:.1f} s", target="under 10 s", met=took_s < 10)
    probe_s, peak_mb = (
        max(probe_s, other_probe_s),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )
    report.row("Slowest probe", f"{probe_s:.2f} s", target="within 1 s", met=probe_s < 1)
    report.row("Peak memory", f"{peak_mb:.0f} MB", target="under 1 GB", met=peak_mb < 1000)
    report.row(
        "CPU after a client has gone", f"{wasted_s:.2f} s", target="under 1 s", met=wasted_s < 1
    )


def pages(report):
    three = shop.views()
    tasks = [replace(three[n % 3], name=f"task {n}") for n in range(TASKS)]
    versions = sum(len(task.models) for task in tasks)
    large, names = many_classes(np.random.default_rng(0))
    model = {"task": "t", "model": "m", "model_version": "unknown"}
    for title, views, query in [
        (f"Overview of {TASKS} tasks with {versions} versions", tasks, {}),
        (f"A version with {CLASSES:,} classes", [large], model),
        ("One of its classes", [large], model | {"class": names[0]}),
        ("One of its slice values", [large], model | {"slice": "country", "slice_value": "US"}),
    ]:
        page_s = seconds(views, lambda view_cache, query=query: view_cache.page(query))
        metrics_s = seconds(views, lambda view_cache: render_metrics(view_cache.tasks))
        cells = title, f"{page_s:.2f} s, {page_s / metrics_s:.1f} times /metrics"
        report.row(*cells, target=f"under {LIMIT_S} s", met=page_s < LIMIT_S)


def measure(scratch):
    gc.set_threshold(100_000)  # as the command line does
    report = Report("What", "Measured")
    with RocksStore(scratch / "state") as store:
        under_readers(store, report)
    pages(report)
    return report


def main():
    harness.conduct(measure)


if __name__ == "__main__":
    main()
