"""Without `http.show_ids`, nothing that the service says repeats an event."""

import html
import re
import time

from monitor.config.schema import KafkaConfig
from monitor.service.cluster.kafka.clients import decided_ends, read_ranges
from tests.support import formats, marked
from tests.support.registry import Registry
from tests.support.service import Service, get
from tests.support.workers import Workers

STREAMS = ("predictions", "labels")


def everything_said(service, names):
    """The log, every route, and the views that each task's page links to."""
    paths = {"/", "/metrics", "/-/ready", "/-/healthy", "/api/v1/tasks"}
    for name in names:
        paths |= {f"/api/v1/tasks/{name}{part}" for part in ("", "/history", "/mistakes")}
        links = re.findall(r'href="[./]*(\?[^"#]*)', get(f"{service.url}/?task={name}")[1])
        assert links
        paths |= {f"/?task={name}", *(f"/{html.unescape(link)}" for link in links[:8])}
    return "\n".join([service.log, *(get(service.url + path)[1] for path in sorted(paths))])


def test_no_output_of_an_instance_or_a_cluster_repeats_a_marker(topics, tmp_path):
    now, producer, tasks = int(time.time()), topics.producer(), {}
    for name, (settings, *sides) in marked.tasks(now).items():
        own = {s: settings.get(s, {}) | {"where": {"@header.task": name}} for s in STREAMS}
        tasks[name] = topics.config(**settings | own)["tasks"]["default"]
        for stream, good in zip(STREAMS, sides, strict=True):
            for value, key, headers in marked.with_markers(good, stream, settings, now):
                headers = [*headers, ("task", name)]
                producer.produce(
                    getattr(topics, stream), formats.encoded(value), key, 0, headers=headers
                )
    assert producer.flush(60) == 0
    with Registry() as registry:
        config = topics.config() | {"schema_registry": {"url": registry.url}}
        with (
            Service(tmp_path, config | {"tasks": tasks}) as service,
            Workers(tmp_path, config | {"tasks": {"plain": tasks["plain"]}}, shards=1) as workers,
        ):
            worker = workers.add()
            service.wait_until_ready(120)
            read = service.metrics().total("monitor_events_total", task="plain")
            workers.wait_for_events(read, 120)
            said = [everything_said(service, tasks), everything_said(worker, ["plain"])]
    for text in said:
        assert marked.traces(text) == []
        assert re.search(rf"{topics.labels}/0 offset \d+ \(bad_id\).*<text of 750 char", text)
    place = KafkaConfig(topics.broker.address), workers.names.counts
    offsets = range(decided_ends(*place, [0])[0])
    status = b"".join(value for *_, value in read_ranges(*place, {0: offsets}))
    assert b"bad_id" in status and b"qxj" not in status
