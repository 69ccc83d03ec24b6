"""What a contestant is, and how each peer is installed and started."""

import fcntl
import hashlib
import json
import subprocess
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.job import Job
from benchmarks.workload import Confusion, Workload
from tests.support.broker import CACHE, class_path

ROOT = Path(__file__).parents[1]
PEERS = Path(__file__).with_name("peers")
HORIZON_MS = 7 * 24 * 3_600_000  # the monitor's default

# A peer that lost a record would wait for it for ever.
START_TIMEOUT_S = 120
MIN_EVENTS_PER_S = 1_000


@dataclass(frozen=True)
class Result:
    """One run. Both times go from the first record processed to the last."""

    elapsed_s: float
    cpu_s: float  # user and system, on all the contestant's threads; not the broker's
    peak_rss_bytes: int
    records: dict[str, int]  # by topic
    confusion: Confusion | None  # None for a bare read loop


class ContestantError(Exception):
    """A contestant could not be installed, failed, or got the counts wrong."""


# Takes the broker's address, the workload already published there, and an empty directory.
Contestant = Callable[[str, Workload, Path], Result]


def kafka_python_loop(address: str, workload: Workload, scratch: Path) -> Result:
    command = [sys.executable, "-m", "benchmarks.peers.kafka_python_loop"]
    return _run_peer(command, address, workload, scratch)


def confluent_loop(address: str, workload: Workload, scratch: Path) -> Result:
    command = [sys.executable, "-m", "benchmarks.peers.confluent_loop"]
    return _run_peer(command, address, workload, scratch)


def obvious(address: str, workload: Workload, scratch: Path) -> Result:
    command = [sys.executable, "-m", "benchmarks.peers.obvious"]
    return _run_peer(command, address, workload, scratch)


def quix_streams(address: str, workload: Workload, scratch: Path) -> Result:
    command = [_quix_python(), "-m", "benchmarks.peers.quix_streams"]
    return _run_peer(command, address, workload, scratch)


def kafka_streams(address: str, workload: Workload, scratch: Path) -> Result:
    source = PEERS / "kafka_streams"
    jars = class_path(source / "pom.xml")
    _call(["javac", "--release", "17", "-cp", jars, "-d", scratch, source / "JoinAndCount.java"])
    command: list[str] = [
        "java",
        # Left alone, the heap grows with the machine's memory rather than with the job.
        "-Xmx1g",
        "-XX:+UseParallelGC",
        f"-Djava.io.tmpdir={scratch}",  # RocksDB unpacks its native library there
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *("-cp", f"{scratch}:{jars}", "JoinAndCount"),
    ]
    return _run_peer(command, address, workload, scratch)


def _run_peer(
    command: Sequence[str | Path], address: str, workload: Workload, scratch: Path
) -> Result:
    report_path = scratch / "report.json"
    job = Job(
        address=address,
        predictions_topic=workload.predictions_topic,
        labels_topic=workload.labels_topic,
        events=workload.events,
        horizon_ms=HORIZON_MS,
        group=f"peer-{uuid.uuid4().hex}",
        state_dir=str(scratch / "state"),
        report_path=str(report_path),
    )
    _call([*command, *map(str, job)], START_TIMEOUT_S + workload.events / MIN_EVENTS_PER_S)
    report = json.loads(report_path.read_text())
    rows = report.pop("confusion")
    confusion = None if rows is None else {(true, predicted): n for true, predicted, n in rows}
    return Result(**report, confusion=confusion)


def _quix_python() -> Path:
    """Install Quix Streams into an environment of its own, once."""
    requirements = PEERS / "quix-requirements.txt"
    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()
    environment = CACHE / f"quix-{digest[:12]}"
    python, installed = environment / "bin" / "python", environment / "installed"
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / "quix.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            _call([sys.executable, "-m", "venv", "--clear", environment])
            _call([python, "-m", "pip", "install", "--quiet", "-r", requirements])
            installed.touch()
    return python


def _call(command: Sequence[str | Path], timeout_s: float = 600) -> None:
    try:
        subprocess.run(
            command,
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout_s,
            check=True,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        output = (error.output or b"").decode(errors="replace")
        raise ContestantError(f"{error}\n{output[-3000:]}") from None
