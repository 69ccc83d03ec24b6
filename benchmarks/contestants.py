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
from benchmarks.workload import Workload, differences
from tests.support.broker import CACHE, class_path

ROOT = Path(__file__).parents[1]
PEERS = Path(__file__).with_name("peers")
HORIZON_MS = 7 * 24 * 3_600_000  # the monitor's default

# A peer that lost a record would wait for it for ever.
START_TIMEOUT_S = 120
MIN_EVENTS_PER_S = 1_000


@dataclass(frozen=True)
class Result:
    """One run, whose counts were right. Both times go from the first record to the last."""

    elapsed_s: float
    cpu_s: float  # user and system, on all the contestant's threads; not the broker's
    peak_rss_bytes: int
    with_expiry: "Result | None" = None  # the same run, and then the expiry of every case


class ContestantError(Exception):
    """A contestant could not be installed, failed, or got the counts wrong."""


def check(mistakes: list[str]) -> None:
    if mistakes:
        raise ContestantError("\n  ".join(["The counts are wrong:", *mistakes[:20]]))


# Takes the broker's address, the workload already published there, and an empty directory.
Contestant = Callable[[str, Workload, Path], Result]


def kafka_python_loop(address: str, workload: Workload, scratch: Path) -> Result:
    command = [sys.executable, "-m", "benchmarks.peers.kafka_python_loop"]
    return _run_peer(command, address, workload, scratch, counts_pairs=False)


def confluent_loop(address: str, workload: Workload, scratch: Path) -> Result:
    command = [sys.executable, "-m", "benchmarks.peers.confluent_loop"]
    return _run_peer(command, address, workload, scratch, counts_pairs=False)


def obvious(address: str, workload: Workload, scratch: Path) -> Result:
    command = [sys.executable, "-m", "benchmarks.peers.obvious"]
    return _run_peer(command, address, workload, scratch)


def quix_streams(address: str, workload: Workload, scratch: Path) -> Result:
    command = [peer_python("quix"), "-m", "benchmarks.peers.quix_streams"]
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
    command: Sequence[str | Path],
    address: str,
    workload: Workload,
    scratch: Path,
    counts_pairs: bool = True,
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
    check(differences(report.pop("records"), workload.events_by_topic))
    confusion = {(true, predicted): n for true, predicted, n in report.pop("confusion") or ()}
    if counts_pairs:
        check(differences(confusion, workload.expected_confusion()))
    return Result(**report)


def peer_python(name: str) -> Path:
    """Install what `peers/NAME-requirements.txt` lists into an environment of its own, once."""
    requirements = PEERS / f"{name}-requirements.txt"
    digest = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()
    environment = CACHE / f"{name}-{digest[:12]}"
    python, installed = environment / "bin" / "python", environment / "installed"
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            _call([sys.executable, "-m", "venv", "--clear", environment])
            _call([python, "-m", "pip", "install", "--quiet", "-r", requirements])
            installed.touch()
    return python


def release(revision: str | None) -> Path:
    """A directory that holds the package `monitor` of that git revision, or of this checkout."""
    if revision is None:
        return ROOT
    commit = _call(["git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"])
    home = CACHE / f"release-{commit.decode()[:12]}"
    if not home.exists():
        partial = home.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        archive = _call(["git", "archive", commit.decode().strip(), "monitor"])
        subprocess.run(["tar", "-x", "-C", partial], input=archive, check=True)
        partial.rename(home)
    return home


def _call(command: Sequence[str | Path], timeout_s: float = 600) -> bytes:
    try:
        return subprocess.run(
            command,
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout_s,
            check=True,
        ).stdout
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        output = (error.output or b"").decode(errors="replace")
        raise ContestantError(f"{error}\n{output[-3000:]}") from None
