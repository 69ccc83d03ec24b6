"""`run` and `demo`."""

import logging
import os
import signal
from collections.abc import Callable
from typing import Annotated, Any

import typer

from monitor.cli.options import ConfigOption, StateDirOption, option, parse_seconds, parsed
from monitor.config.schema import HttpConfig
from monitor.config.values import Address, parse_servers, parse_topic
from monitor.errors import UsageError
from monitor.logs import allow_quotes
from monitor.service.config_source import ConfigSource

log = logging.getLogger("monitor")
ListenOption = Annotated[
    Address | None,
    option("--listen HOST:PORT", "Where to serve HTTP (127.0.0.1:8464).", Address.parse),
]
_Tasks = list[str] | None


def _of_task(help_: str) -> Any:
    return typer.Option(metavar="TASK", help=help_)


def run(
    config: ConfigOption = None,
    listen: ListenOption = None,
    state_dir: StateDirOption = None,
    accept_changes: Annotated[
        _Tasks, _of_task("Take this task's changes from now on, and keep its counts.")
    ] = None,
    recount: Annotated[
        _Tasks, _of_task("Count this task again, while its old scores serve.")
    ] = None,
    reset_task: Annotated[_Tasks, _of_task("Discard this task's state and count again.")] = None,
    accept_loss: Annotated[
        _Tasks, _of_task("Let this task's recount drop what the topics have lost.")
    ] = None,
) -> None:
    """Join predictions with labels from Kafka, and serve the scores. SIGHUP reloads.

    Each flag with a TASK acts once. To act again, add a new mark, as in TASK@2.
    """
    os.umask(0o077)  # the state holds ids, and its directory may not be ours to close
    should_stop = _stop_on_signal()
    source = ConfigSource(config, state_dir, listen)
    source.reload_on_hangup()
    from monitor.outputs.generate.rules import rule_digests
    from monitor.outputs.guard import Guard
    from monitor.outputs.server import HttpServer
    from monitor.outputs.view_cache import ViewCache
    from monitor.store.flags import Flags

    settings = source.load()
    flags = Flags(accept_changes or (), recount or (), reset_task or (), accept_loss or ())
    allow_quotes(settings.http.show_ids)
    if settings.cluster.shards:
        from monitor.service.cluster.worker import serve
    else:
        from monitor.service.single.service import serve
    guard = Guard(settings.http.tls, settings.http.basic_auth)
    with HttpServer(settings.http.listen, ViewCache(), guard) as server:
        server.view_cache.rule_digests = rule_digests(settings)
        log.info(
            "Reading from %s. The status page is at %s/, metrics at /metrics.",
            *(settings.kafka.bootstrap_servers, server.url),
        )
        serve(settings, server.view_cache, should_stop, flags, source)
    log.info("Stopped.")


def demo(
    listen: ListenOption = None,
    bootstrap_servers: Annotated[
        str | None,
        option(
            "--bootstrap-servers HOST:PORT", "Use this broker, not the embedded one.", parse_servers
        ),
    ] = None,
    topic_prefix: Annotated[
        str, typer.Option(help="What the names of the two topics start with.")
    ] = "demo-",
    fault_after: Annotated[
        str, typer.Option(metavar="DURATION", help="When the model breaks, or up to 10 s later.")
    ] = "25s",
    duration_s: Annotated[
        float | None, option("--duration DURATION", "Stop after this long.", parse_seconds)
    ] = None,
    traffic_only: Annotated[
        bool, typer.Option("--traffic-only", help="Publish the events, and run no monitor.")
    ] = False,
) -> None:
    """Watch a live model break, with nothing else installed."""
    should_stop = _stop_on_signal()
    from monitor.cli.demo.run import DemoOptions, run_demo, run_traffic

    if traffic_only and (listen or not bootstrap_servers):
        raise UsageError(
            "--traffic-only publishes to your broker and serves nothing. Give it "
            "--bootstrap-servers, and no --listen."
        )
    parsed("--topic-prefix", parse_topic, f"{topic_prefix}predictions")
    fault_s, listen = (
        parsed("--fault-after", parse_seconds, fault_after),
        listen or HttpConfig().listen,
    )
    options = DemoOptions(listen, bootstrap_servers, topic_prefix, fault_s, duration_s)
    (run_traffic if traffic_only else run_demo)(options, should_stop)


def _stop_on_signal() -> Callable[[], bool]:
    """The handlers only take note, so a signal never lands in the middle of a step."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: received.append(number))
    return lambda: bool(received)
