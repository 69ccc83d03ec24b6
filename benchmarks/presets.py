"""The service's rows a second with each model-server preset, against plain JSON.

Every row has five probabilities. One in a hundred gets a label: enough to check the counts, and
too few for the labels, which are plain JSON, to hide what a preset costs.
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import contestants, harness, service
from benchmarks.report import Report
from benchmarks.shapes import PRESETS, Scored, Served
from tests.support.broker import PROGRAMS, Broker

MANY_ROWS = 100
LABEL_EVERY = 101  # so that labels fall on every place in a message
BASELINE = "json-1"


def measure(options: argparse.Namespace, scratch: Path) -> Report:
    shapes = {BASELINE: Scored} | {
        f"{preset}-{rows}": partial(Served, preset=preset, rows=rows)
        for preset in options.only
        for rows in (1, MANY_ROWS)
    }
    cases = -(-options.cases // MANY_ROWS) * MANY_ROWS
    run = partial(
        service.run, client="confluent", code=contestants.release(options.release), expire=False
    )
    with Broker(scratch) as broker:
        runs = {}
        for name, shape in shapes.items():
            harness.say(f"Publishing {cases:,} rows as {name}")
            topics = {"predictions_topic": f"{name}-p", "labels_topic": f"{name}-l"}
            workload = shape(cases, label_every=LABEL_EVERY, **topics)
            workload.publish(broker)
            runs[name] = partial(run, broker.address, workload)
        results = harness.in_rounds(runs, options.repeats, scratch)
    report = Report("Format", "Rows a message", "Rows/s", "CPU s per million", "Times plain JSON")
    for name, result in results.items():
        ratio = results[BASELINE].elapsed_s / result.elapsed_s
        report.row(
            *name.split("-"),
            f"{workload.events / result.elapsed_s:,.0f}",
            f"{result.cpu_s / workload.events * 1e6:.1f}",
            f"{ratio:.2f}",
            target="" if name == BASELINE else "at least a third",
            met=ratio >= 1 / 3,
        )
    return report


def main() -> None:
    parser = harness.command_line("presets", __doc__)
    harness.add_number(parser, "--cases", 500_000, "rows in each format")
    harness.add_names(parser, "--only", list(PRESETS))
    harness.add_release(parser)
    harness.conduct(partial(measure, parser.parse_args()), *PROGRAMS)


if __name__ == "__main__":
    main()
