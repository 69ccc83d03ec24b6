"""Memory, speed, disk and restart time with 2 and with 20 million predictions pending."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.report import Report
from benchmarks.service import configured, peak_memory, read, read_until, time_events
from benchmarks.workload import Workload
from tests.support.broker import CACHE, Broker
from tests.support.service import Service

COMPACTION_WAIT_S = 60
MILLION = 1_000_000


def disk_bytes(service: Service) -> int:
    while True:
        try:
            return sum(path.stat().st_size for path in service.state_dir.iterdir())
        except FileNotFoundError:  # compacted away meanwhile
            continue


def grow_and_time(
    service: Service, address: str, workload: Workload, made: range, labelled: range
) -> tuple[float, int]:
    """Read the predictions `made`, timing the last of them mixed with as many labels.

    The labels are spread over all that is pending. Returns events a second, and peak memory.
    """
    untimed, timed = made[: -len(labelled)], made[-len(labelled) :]
    before = read(service).events
    workload.publish_predictions(address, untimed)
    before = read_until(service, "events_total", before + len(untimed), 2).events
    peak = peak_memory(service)
    service.stop()
    workload.publish_predictions(address, timed)
    workload.publish_labels(address, labelled)
    elapsed_s, _ = time_events(service.start(), before, 2 * len(labelled))
    return 2 * len(labelled) / elapsed_s, max(peak, peak_memory(service))


def measure(pending: int, scratch: Path) -> Report:
    sample, small = pending // 40, pending // 10
    workload = Workload(pending + 2 * sample)
    with Broker(scratch) as broker:
        workload.create_topics(broker)
        with configured(broker.address, workload, scratch, "confluent") as service:
            service.wait_until_ready()
            first, second = range(small + sample), range(small + sample, workload.cases)
            labelled = range(0, small, 4), range(1, pending, 40)
            small_rate, _ = grow_and_time(service, broker.address, workload, first, labelled[0])
            rate, peak = grow_and_time(service, broker.address, workload, second, labelled[1])
            metrics = service.metrics()
            assert metrics.value("monitor_pending_predictions") == pending
            expected = (Counter(workload.expected_confusion(part)) for part in labelled)
            assert metrics.confusion() == sum(expected, Counter())
            disk = disk_bytes(service)

            service.kill()
            start = time.perf_counter()
            service.start().wait_until_ready()
            restart_s = time.perf_counter() - start

            service.stop()
            service.config["tasks"]["bench"]["join"] = {"horizon": "0", "grace": "0"}
            start = time.perf_counter()
            expired = read_until(
                service.start("--accept-changes", "bench"), "progress_timestamp_seconds", 1, 2
            )
            expiry_rate = workload.cases / (time.perf_counter() - start)
            assert expired.total("expired_predictions_total") == pending
            time.sleep(COMPACTION_WAIT_S)
            peak, after = max(peak, peak_memory(service)), disk_bytes(service)
    report = Report("What", "Measured")
    report.row(
        "Peak memory, both processes", f"{peak / 1e6:.0f} MB", target="under 600", met=peak < 600e6
    )
    report.row(f"Events/s with {small:,} pending", f"{small_rate:,.0f}")
    report.row(
        f"Events/s with {pending:,} pending",
        f"{rate:,.0f}",
        target="half of that",
        met=rate >= small_rate / 2,
    )
    report.row("Disk per pending prediction", f"{disk / pending:.0f} bytes")
    report.row("Ready after kill -9", f"{restart_s:.1f} s", target="under 10", met=restart_s < 10)
    report.row("Cases expired a second", f"{expiry_rate:,.0f}")
    report.row(
        f"Disk before expiry, and {COMPACTION_WAIT_S} s after",
        f"{disk / 1e6:,.0f} MB, {after / 1e6:,.0f} MB",
        target="shrinks",
        met=after < disk / 2,
    )
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--millions", type=int, default=20, help="pending at the end (20)")
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scale-", dir=CACHE) as scratch:
        report = measure(parser.parse_args().millions * MILLION, Path(scratch))
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
