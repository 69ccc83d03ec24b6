"""`monitor evaluate` on a CSV file, against pandas and scikit-learn, and on a much larger file.

Each row has an id, an ISO time within three days, a prediction and a label. The times are of whole
processes, start-up included.
"""

import argparse
import compileall
import json
import os
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.contestants import PEERS, ContestantError, Result, check, peer_python, release
from benchmarks.peers.job import peak_rss_bytes
from benchmarks.report import Report
from benchmarks.workload import Workload, differences
from tests.support.service import MONITOR

SPAN_MS = 3 * 24 * 3_600_000
MAX_CPU_RATIO = 2
MAX_MB = 600
POLL_S = 0.02


class Table:
    """A workload's file, and the scores that each program has given for it."""

    def __init__(self, rows: int, path: Path, code: Path) -> None:
        harness.say(f"Writing {rows:,} rows")
        self._workload = Workload(rows, span_ms=SPAN_MS)
        self._code = code
        self._scores: dict[str, float] = {}
        self.path = path
        with open(path, "wb") as file:
            file.writelines(self._workload.csv())

    def by_monitor(self, scratch: Path) -> Result:
        command = [*MONITOR, "evaluate", self.path, "--format", "json"]
        result, answer = _run(command, scratch, PYTHONPATH=str(self._code))
        window = answer["models"][0]["windows"]["all"]
        cells = {(true, p): n for true, row in window["confusion"].items() for p, n in row.items()}
        check(differences(cells, self._workload.expected_confusion()))
        self._scores = window | {"macro_fbeta": window["macro_fbeta"]["2"]}
        return result

    def by_pandas(self, scratch: Path) -> Result:
        """Call it after `by_monitor`, whose scores it checks."""
        command = [peer_python("pandas"), "-I", PEERS / "pandas_scores.py", self.path]
        result, scores = _run(command, scratch)
        check(
            [
                f"{name}: {self._scores[name]}, but {score} by scikit-learn"
                for name, score in scores.items()
                if abs(score - self._scores[name]) > 1e-9
            ]
        )
        return result


def _run(command: Sequence[str | Path], scratch: Path, **variables: str) -> tuple[Result, Any]:
    """What it cost, and the JSON that it printed."""
    output, peak, start, before = scratch / "output.json", 0, time.perf_counter(), os.times()
    environment = os.environ | variables | {"TMPDIR": str(scratch)}
    with (
        open(output, "w") as file,
        subprocess.Popen(command, cwd=scratch, env=environment, stdout=file) as process,
    ):
        try:
            while process.poll() is None:
                peak = max(peak, peak_rss_bytes(process.pid))
                time.sleep(POLL_S)
        finally:
            process.kill()
    if process.returncode:
        raise ContestantError(f"It exited with status {process.returncode}.")
    after = os.times()
    cpu_s = after.children_user + after.children_system
    cpu_s -= before.children_user + before.children_system
    return Result(time.perf_counter() - start, cpu_s, peak), json.loads(output.read_text())


def measure(options: argparse.Namespace, scratch: Path) -> Report:
    code, rows = release(options.release), []
    compileall.compile_dir(code / "monitor", quiet=1)  # as pip does, and has done for pandas

    def add(name: str, size: int, result: Result, target: str = "", met: bool = True) -> None:
        file = f"{size:,} rows, {table.path.stat().st_size / 1e6:,.0f} MB"
        cells = name, file, f"{result.cpu_s:.1f}", f"{result.peak_rss_bytes / 1e6:,.0f}"
        rows.append((cells, target, met))

    if "pandas" in options.only:
        table = Table(options.rows, scratch / "table.csv", code)
        runs = {"monitor": table.by_monitor, "pandas": table.by_pandas}
        ours, theirs = harness.in_rounds(runs, options.repeats, scratch).values()
        ratio = ours.cpu_s / theirs.cpu_s
        add("pandas and scikit-learn", options.rows, theirs)
        target = f"at most {MAX_CPU_RATIO} times that CPU: {ratio:.2f}"
        add("monitor evaluate", options.rows, ours, target, ratio <= MAX_CPU_RATIO)
    if "large" in options.only:
        table = Table(options.large_rows, scratch / "table.csv", code)
        (ours,) = harness.in_rounds({"large": table.by_monitor}, 1, scratch).values()
        is_bounded = ours.peak_rss_bytes < MAX_MB * 1e6
        add("monitor evaluate", options.large_rows, ours, f"under {MAX_MB} MB", is_bounded)
    report = Report("Program", "File", "CPU s", "Peak MB")
    for cells, target, met in rows:
        report.row(*cells, target=target, met=met)
    return report


def main() -> None:
    parser = harness.command_line("evaluate", __doc__)
    harness.add_number(parser, "--rows", 1_000_000, "for the comparison with pandas")
    harness.add_number(parser, "--large-rows", 10_000_000, "for the large file, read once")
    harness.add_names(parser, "--only", ["pandas", "large"])
    harness.add_release(parser)
    harness.conduct(partial(measure, parser.parse_args()))


if __name__ == "__main__":
    main()
