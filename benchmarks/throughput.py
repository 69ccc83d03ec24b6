"""Run each contestant on the same events, on one Apache Kafka broker, and print a table."""

import argparse
import shutil
import signal
import statistics
import sys
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import contestants, service
from benchmarks.contestants import Contestant, ContestantError, Result
from benchmarks.workload import Workload
from tests.support.broker import CACHE, PROGRAMS, Broker

CONTESTANTS: dict[str, Contestant] = {
    "monitor-confluent": partial(service.run, "confluent", drain=False),
    "monitor-kafka-python": partial(service.run, "kafka-python", drain=False),
    "monitor-confluent-drained": partial(service.run, "confluent", drain=True),
    "monitor-kafka-python-drained": partial(service.run, "kafka-python", drain=True),
    "kafka-python-loop": contestants.kafka_python_loop,
    "confluent-loop": contestants.confluent_loop,
    "obvious": contestants.obvious,
    "quix-streams": contestants.quix_streams,
    "kafka-streams": contestants.kafka_streams,
}
BASELINE = "obvious"
# All others must report confusion counts.
BARE_LOOPS = {"kafka-python-loop", "confluent-loop"}


def measure(workload: Workload, names: list[str], repeats: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in names}
    CACHE.mkdir(exist_ok=True)
    # Not the system's temporary directory, which is often memory: the stores must be on a disk.
    with (
        tempfile.TemporaryDirectory(prefix="throughput-", dir=CACHE) as directory,
        Broker(directory) as broker,
    ):
        _say(f"Publishing {workload.events:,} events")
        workload.create_topics(broker)
        workload.publish_predictions(broker.address)
        workload.publish_labels(broker.address)
        # The first reader of a new broker would pay for its warming up.
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            contestants.confluent_loop(broker.address, workload, Path(scratch))
        # Round by round, so that a slow spell of the machine is shared among the contestants.
        for round_number in range(1, repeats + 1):
            for name in names:
                with tempfile.TemporaryDirectory(dir=directory) as scratch:
                    result = CONTESTANTS[name](broker.address, workload, Path(scratch))
                check(name, result, workload)
                _say(f"{name}, round {round_number} of {repeats}: {result.elapsed_s:.1f} s")
                results[name].append(result)
    return results


def check(name: str, result: Result, workload: Workload) -> None:
    wrong = _differences(result.records, dict.fromkeys(workload.topics, workload.cases))
    if name not in BARE_LOOPS:
        wrong += _differences(result.confusion or {}, workload.expected_confusion())
    if wrong:
        raise ContestantError("\n".join([f"{name} got the counts wrong:", *wrong]))


def _differences(counted: Mapping[Any, int], expected: Mapping[Any, int]) -> list[str]:
    return [
        f"  {key}: counted {counted.get(key, 0):,}, expected {expected.get(key, 0):,}"
        for key in sorted(counted.keys() | expected.keys())
        if counted.get(key, 0) != expected.get(key, 0)
    ]


def table(results: Mapping[str, list[Result]], events: int) -> str:
    """Medians over the runs, all of which have passed `check`; for memory, the highest."""
    rates = {name: [events / run.elapsed_s for run in runs] for name, runs in results.items()}
    baseline = statistics.median(rates[BASELINE]) if BASELINE in rates else None
    lines = [
        "| Contestant | Events/s | CPU s per million events | Peak RSS (MB) "
        "| Ratio to the obvious version | Counts right |",
        "|---|--:|--:|--:|--:|---|",
    ]
    for name, runs in results.items():
        rate = statistics.median(rates[name])
        spread = f" ({min(rates[name]):,.0f} to {max(rates[name]):,.0f})" if len(runs) > 1 else ""
        cells = [
            name,
            f"{rate:,.0f}{spread}",
            f"{statistics.median(run.cpu_s for run in runs) / events * 1e6:.1f}",
            f"{max(run.peak_rss_bytes for run in runs) / 1e6:,.0f}",
            f"{rate / baseline:.2f}" if baseline else "-",
            "yes (records only)" if name in BARE_LOOPS else "yes",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.throughput", description=__doc__)
    parser.add_argument(
        "--cases",
        type=_positive,
        default=Workload.cases,
        metavar="N",
        help="each is a prediction and a label (default: %(default)s)",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=CONTESTANTS,
        default=list(CONTESTANTS),
        metavar="NAME",
        help="any of: %(choices)s",
    )
    parser.add_argument(
        "--repeats",
        type=_positive,
        default=1,
        metavar="R",
        help="runs of each contestant (default: %(default)s)",
    )
    options = parser.parse_args()
    names = list(dict.fromkeys(options.only))
    programs = [*PROGRAMS, "javac"] if "kafka-streams" in names else PROGRAMS
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"The benchmark needs JDK 17 and Maven; not on PATH: {', '.join(missing)}.")

    # Unwinding stops the broker and the running contestant.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workload = Workload(options.cases)
    try:
        print(table(measure(workload, names, options.repeats), workload.events))
    except ContestantError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


if __name__ == "__main__":
    main()
