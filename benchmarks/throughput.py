"""Run each contestant on the same events, on one Apache Kafka broker, and print two tables."""

import argparse
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import contestants, harness, service
from benchmarks.contestants import Contestant, Result, release
from benchmarks.report import Report
from benchmarks.shapes import Realistic, Scored
from benchmarks.workload import Workload
from tests.support.broker import PROGRAMS, Broker

WORKLOADS = {"plain": Workload, "scored": Scored, "realistic": Realistic}
PEERS: dict[str, Contestant] = {  # they read only the plain workload
    "kafka-python-loop": contestants.kafka_python_loop,
    "confluent-loop": contestants.confluent_loop,
    "obvious": contestants.obvious,
    "quix-streams": contestants.quix_streams,
    "kafka-streams": contestants.kafka_streams,
}
# By workload. An `earlier` one is the release of --against.
CONTESTANTS = {
    "plain": [
        *("monitor-confluent", "monitor-kafka-python"),
        *("earlier-confluent", "earlier-kafka-python"),
        *PEERS,
    ],
    "scored": ["monitor-confluent"],
    "realistic": ["monitor-confluent", "earlier-confluent"],
}
WITH_EXPIRY = " with expiry"


class Target(NamedTuple):
    """On the ratio of two rows' figures. Rows are named by workload and contestant."""

    ours: str
    theirs: str
    bound: float
    is_cpu: bool = False  # then the bound is the most, and else the least, events a second


TARGETS = [
    Target("plain monitor-confluent", "plain obvious", 3),
    Target("plain monitor-kafka-python" + WITH_EXPIRY, "plain kafka-streams", 2),
    Target("plain monitor-confluent" + WITH_EXPIRY, "plain kafka-streams", 2),
    *(
        Target(f"plain monitor-{own}", f"plain earlier-{own}", 0.7, is_cpu=True)
        for own in ("kafka-python" + WITH_EXPIRY, "confluent" + WITH_EXPIRY)
    ),
    Target("plain monitor-confluent", "plain quix-streams", 10),
    Target("plain monitor-kafka-python", "plain obvious", 1.5),
    Target("plain monitor-kafka-python", "plain earlier-kafka-python", 1),
    Target("scored monitor-confluent", "plain monitor-confluent", 0.7),
    Target("realistic monitor-confluent", "realistic earlier-confluent", 0.5, is_cpu=True),
]


def contestant(name: str, workload: str, against: str | None) -> Contestant:
    if name in PEERS:
        return PEERS[name]
    who, _, client = name.partition("-")
    code = release(against if who == "earlier" else None)
    return partial(service.run, client=client, code=code, expire=workload == "plain")


def measure(options: argparse.Namespace, scratch: Path) -> Report:
    chosen = {
        (kind, name): contestant(name, kind, options.against)
        for kind in options.workloads
        for name in CONTESTANTS[kind]
        if name in options.only and (options.against or not name.startswith("earlier"))
    }
    workloads = {
        kind: WORKLOADS[kind](
            options.cases, predictions_topic=f"{kind}-p", labels_topic=f"{kind}-l"
        )
        for kind, _ in chosen
    }
    with Broker(scratch) as broker:
        for kind, workload in workloads.items():
            harness.say(f"Publishing {workload.events:,} {kind} events")
            workload.publish(broker)
            # The first reader of a new broker would pay for its warming up.
            contestants.confluent_loop(broker.address, workload, scratch)
        runs = {
            f"{kind} {name}": partial(run, broker.address, workloads[kind])
            for (kind, name), run in chosen.items()
        }
        results = harness.in_rounds(runs, options.repeats, scratch)
    rows = {}
    for name, result in results.items():
        rows[name] = result
        if result.with_expiry:
            rows[name + WITH_EXPIRY] = result.with_expiry
    print(table(rows, 2 * options.cases), end="\n\n")
    return judge(rows)


def table(rows: Mapping[str, Result], events: int) -> str:
    lines = [
        "| Workload | Contestant | Events/s | CPU s per million events | Peak MB |",
        "|---|---|--:|--:|--:|",
    ]
    for name, result in rows.items():
        cells = [
            *name.split(" ", 1),
            f"{events / result.elapsed_s:,.0f}",
            f"{result.cpu_s / events * 1e6:.1f}",
            f"{result.peak_rss_bytes / 1e6:,.0f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def judge(rows: Mapping[str, Result]) -> Report:
    report = Report("This", "Against", "In", "Ratio")
    for ours, theirs, bound, is_cpu in TARGETS:
        if ours not in rows or theirs not in rows:
            continue
        if is_cpu:
            ratio = rows[ours].cpu_s / rows[theirs].cpu_s
            figure, target, met = "CPU an event", f"at most {bound}", ratio <= bound
        else:
            ratio = rows[theirs].elapsed_s / rows[ours].elapsed_s
            figure, target, met = "Events/s", f"at least {bound}", ratio >= bound
        report.row(ours, theirs, figure, f"{ratio:.2f}", target=target, met=met)
    return report


def main() -> None:
    parser = harness.command_line("throughput", __doc__)
    names = list(dict.fromkeys(name for own in CONTESTANTS.values() for name in own))
    harness.add_number(parser, "--cases", Workload.cases, "each is a prediction and a label")
    harness.add_names(parser, "--workloads", list(WORKLOADS))
    harness.add_names(parser, "--only", names)
    parser.add_argument("--against", metavar="REV", help="the git revision that `earlier` runs")
    options = parser.parse_args()
    needs_javac = "kafka-streams" in options.only and "plain" in options.workloads
    harness.conduct(partial(measure, options), *PROGRAMS, *["javac"] * needs_javac)


if __name__ == "__main__":
    main()
