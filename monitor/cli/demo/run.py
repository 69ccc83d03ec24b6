"""Starts the demo's parts, and feeds the model until told to stop."""

import contextlib
import json
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live

from monitor.cli.demo import screen
from monitor.cli.demo.model import CLASSES, VERSIONS, ShuttleModel
from monitor.cli.demo.traffic import (
    EMBEDDED_API_VERSION,
    SLICES,
    Traffic,
    embedded_broker,
    users_broker,
)
from monitor.config.load import parse_config
from monitor.config.schema import Config
from monitor.config.values import Address
from monitor.engine.events import SECOND
from monitor.engine.ticks.ticks import TICK_US
from monitor.errors import MonitorError
from monitor.outputs.server import HttpServer
from monitor.outputs.view_cache import ViewCache
from monitor.service.single.service import serve

LINE_INTERVAL_S = 2


@dataclass(frozen=True)
class DemoOptions:
    listen: Address
    bootstrap_servers: str | None
    topic_prefix: str
    fault_after_s: float
    duration_s: float | None

    @property
    def topics(self) -> tuple[str, str]:
        return f"{self.topic_prefix}predictions", f"{self.topic_prefix}labels"


def run_demo(options: DemoOptions, should_stop: Callable[[], bool]) -> None:
    logging.getLogger("monitor").setLevel(logging.ERROR)  # the screen tells the story
    view_cache, stopping = ViewCache(), threading.Event()
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(HttpServer(options.listen, view_cache))
        if servers := options.bootstrap_servers:
            producer = users_broker(servers, options.topics)
        else:
            producer, servers = embedded_broker(options.topics)
        stack.callback(producer.flush, 2)
        print(f"Status   {server.url}/")
        print(f"Metrics  {server.url}/metrics")
        whose = "" if options.bootstrap_servers else " (built in, for the demo alone)"
        print(f"Broker   {servers}, topics {' and '.join(options.topics)}{whose}")
        print("Model    river logistic regression on the Shuttle data, 2 % anomalies")
        print("Scores   of version 1, on pairs: a prediction and the label with its id")
        print("Labels come late, out of order, twice or never. Ctrl-C stops.\n", flush=True)
        state_dir = stack.enter_context(tempfile.TemporaryDirectory(prefix="monitor-demo-"))
        service = stack.enter_context(ThreadPoolExecutor(1)).submit(
            serve, _config(options, servers, state_dir), view_cache, stopping.is_set
        )
        stack.callback(stopping.set)
        traffic = Traffic(ShuttleModel(), producer, options.topics, time.time())
        _play(options, traffic, view_cache, lambda: should_stop() or service.done())
    service.result()


def run_traffic(options: DemoOptions, should_stop: Callable[[], bool]) -> None:
    """The events alone, for a monitor that runs elsewhere."""
    assert options.bootstrap_servers
    producer = users_broker(options.bootstrap_servers, options.topics)
    print(f"Broker   {options.bootstrap_servers}, topics {' and '.join(options.topics)}")
    print(
        f"The model is healthy. A fault starts in about {options.fault_after_s:.0f} s.", flush=True
    )
    traffic = Traffic(ShuttleModel(), producer, options.topics, time.time())
    for _ in _publish(options, traffic, should_stop, tells_fault=True):
        pass
    if unsent := producer.flush(2):
        raise MonitorError(
            f"Kafka at {options.bootstrap_servers} did not take the last {unsent:,} events."
        )


def _config(options: DemoOptions, servers: str, state_dir: str) -> Config:
    is_embedded = not options.bootstrap_servers
    kafka = {
        "bootstrap_servers": servers,
        "group_id": "classifier-monitor-demo",
        "api_version": EMBEDDED_API_VERSION if is_embedded else None,
        "start_from": "earliest" if is_embedded else "latest",  # skip earlier demos
    }
    task = {
        "predictions": {"topic": options.topics[0]},
        "labels": {"topic": options.topics[1]},
        "classes": CLASSES,
        "positive_class": CLASSES[1],
        "join": {"horizon": "2m"},
        "windows": ["15s", "5m", "1h"],
        "slices": {name: name for name in SLICES},
        "inputs": {"features": "features.*"},
        "compare": {"baseline": VERSIONS[0]},
        "alerts": {"window": "5m", "objectives": {"balanced_accuracy": 0.8, "macro_f1": 0.8}},
    }
    http = {"listen": str(options.listen), "show_ids": True}
    config = {"kafka": kafka, "http": http, "state": {"dir": state_dir}, "tasks": {"default": task}}
    return parse_config(json.dumps(config), "the demo's config")


def _publish(
    options: DemoOptions, traffic: Traffic, should_stop: Callable[[], bool], tells_fault: bool
) -> Iterator[tuple[float, float]]:
    """After each burst of events, yields the seconds so far, and those until the fault."""
    start, fault_at = time.monotonic(), time.time() + options.fault_after_s
    fault_at += -fault_at % (TICK_US / SECOND)  # so that it fills the first tick that has it
    while not should_stop():
        elapsed_s = time.monotonic() - start
        if options.duration_s is not None and elapsed_s >= options.duration_s:
            return
        traffic.publish_until(now := time.time(), fault_at)
        if now >= fault_at and tells_fault:
            print(screen.FAULT, flush=True)
            tells_fault = False
        yield elapsed_s, fault_at - now
        time.sleep(0.2)


def _play(
    options: DemoOptions, traffic: Traffic, view_cache: ViewCache, should_stop: Callable[[], bool]
) -> None:
    console = Console(highlight=False)
    next_line_s, told = 0.0, set[object]()
    with Live(console=console, auto_refresh=False) as live:
        for elapsed_s, fault_in_s in _publish(
            options, traffic, should_stop, not console.is_interactive
        ):
            task = view_cache.tasks[0] if view_cache.tasks else None
            if console.is_interactive:
                live.update(screen.live_screen(task, fault_in_s), refresh=True)
            elif elapsed_s >= next_line_s and (line := screen.log_line(task, elapsed_s)):
                print(line, flush=True)
                next_line_s = elapsed_s + LINE_INTERVAL_S
                for news, text in screen.findings(task):
                    if news not in told:
                        told.add(news)
                        print(text, flush=True)
