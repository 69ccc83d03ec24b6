"""A state directory gives a whole state or is left alone, and no other user can read it."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from monitor.errors import MonitorError
from monitor.store.rocks import RocksStore
from tests.support.state_fixture import FIXTURES

# Write n adds the key n. It says how far it has got, and often flushes, compacts and reopens.
WRITER = """
import itertools, os, pathlib, sys
from monitor.store.rocks import RocksStore
numbers, said = itertools.count(), os.open(sys.argv[2], os.O_WRONLY)
print(flush=True)
while True:
    with RocksStore(pathlib.Path(sys.argv[1])) as store:
        for n in itertools.islice(numbers, 40):
            store.write({b"%06d" % n: b"", b"last": b"%06d" % n})
            os.pwrite(said, b"%06d" % (n + 1), 0)
            if n % 7 == 0:
                store._db.flush(wait=n % 2 == 0)
"""


def files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def restore(directory, saved):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for name, data in saved.items():
        (directory / name).write_bytes(data)
    return directory


def contents(directory):
    """What `check` and `run` both find. None if both refuse, and then every file is as it was."""
    before, found = files(directory), []
    for read_only in (True, False):
        try:
            with RocksStore(directory, read_only) as store:
                found.append(dict(store.scan(b"", b"\xff")))
        except MonitorError as error:
            assert "is damaged" in str(error) and "backup" in str(error)
            assert files(directory) == before
            found.append(None)
    assert found[0] == found[1]
    return found[0]


def killed_store(directory, sessions=2, flushes=4):
    """The files and contents of one that was reopened, flushed and compacted, and not closed."""
    written = {}
    for session in range(sessions):
        with RocksStore(directory) as store:
            for n in range(flushes):
                store._db.flush()
                written |= (changes := {b"%d %d" % (session, n): b"", b"last": b"%d" % n})
                store.write(changes)
                if n == 1:
                    store._db.compact_range(None, None)
            saved = files(directory)
    return saved, written


@pytest.mark.slow
@pytest.mark.parametrize("made", ["state-1", "state-2", "killed", "stopped", "reopened", "young"])
def test_every_cut_of_the_manifest_gives_the_whole_state_or_touches_nothing(tmp_path, made):
    directory = tmp_path / "state"
    if made.startswith("state"):
        saved = files(FIXTURES / made / "store")
        whole = contents(restore(directory, saved))
    else:
        saved, whole = killed_store(directory, *[1, 1] if made == "young" else [])
        if made == "stopped":
            saved = files(directory)
        elif made != "killed":
            with RocksStore(restore(directory, saved)):
                saved = files(directory)
    (manifest,) = (name for name in saved if name.startswith("MANIFEST"))
    assert whole and contents(restore(directory, saved)) == whole
    found = None
    for length in range(len(saved[manifest])):
        if found or not length:
            restore(directory, saved)
        (directory / manifest).write_bytes(saved[manifest][:length])
        found = contents(directory)
        assert found in (None, whole), length


@pytest.mark.parametrize("pattern", ["*.sst", "*.log", "CURRENT", "MANIFEST-*"])
def test_a_missing_or_cut_file_is_refused_and_nothing_is_touched(tmp_path, pattern):
    saved, _ = killed_store(directory := tmp_path / "state")
    for file in list(restore(directory, saved).glob(pattern)) or [None]:
        if pattern != "*.log":
            file.write_bytes(saved[file.name][:-1] if pattern != "MANIFEST-*" else b"")
            assert contents(directory) is None
        file.unlink()
        assert contents(directory) is None
        restore(directory, saved)


def test_a_log_that_lost_its_end_is_not_followed_by_the_next(tmp_path, caplog):
    ends, padding = [0], os.urandom(5 << 20)
    with RocksStore(directory := tmp_path / "state") as store:
        (first,) = directory.glob("*.log")
        for key in (b"a", b"b"):
            store.write({key: b""})
            ends.append(first.stat().st_size)
        store._db.put(b"\xff", padding * 2)  # fills the memtable, so the next write has a new log
        store.write({b"c": b""})
        saved = files(directory)
    assert len([name for name in saved if name.endswith(".log")]) == 2
    assert list(contents(restore(directory, saved))) == [b"a", b"b", b"c"] and not caplog.text
    for length, kept in [
        *zip(ends, [[], [b"a"], [b"a", b"b"]], strict=True),
        (ends[2] - 1, [b"a"]),
    ]:
        cut = saved | {first.name: saved[first.name][:length]}
        assert list(contents(restore(directory, cut))) == kept
    assert caplog.text.count("ends early, as after a power cut") == 4


@pytest.mark.slow
def test_no_kill_or_power_cut_is_refused(tmp_path):
    live, said, chance = tmp_path / "live", tmp_path / "said", random.Random(0)
    live.mkdir()
    said.write_text("0")

    def writes_in(saved):
        with RocksStore(restore(tmp_path / "copy", saved)) as store:
            keys = [key for key, _ in store.scan(b"0", b":")]
            assert keys == [b"%06d" % n for n in range(len(keys))]
            assert store.get_many([b"last"]) == (keys[-1:] or [None])
            return len(keys)

    command = [sys.executable, "-c", WRITER, live, said]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            for _ in range(60):
                writer.send_signal(signal.SIGSTOP)  # its files are then as a kill would leave them
                assert os.WIFSTOPPED(os.waitpid(writer.pid, os.WUNTRACED)[1])
                saved, done = files(live), int(said.read_text())
                assert writes_in(saved) in (done, done + 1)
                logs = {name: data for name, data in saved.items() if name.endswith(".log")}
                cut = {name: data[: chance.randint(0, len(data))] for name, data in logs.items()}
                assert done - 40 <= writes_in(saved | cut) <= done + 1
                writer.send_signal(signal.SIGCONT)
                time.sleep(chance.uniform(0, 0.005))
        finally:
            writer.kill()


@pytest.mark.parametrize("is_emptied", [True, False])
def test_a_restored_backup_opens_as_it_was(tmp_path, is_emptied):
    backup, then = killed_store(directory := tmp_path / "state")
    with RocksStore(directory) as store:
        store.write({b"later": b""})
    newer = {} if is_emptied else files(directory)
    assert contents(restore(directory, newer | backup)) == then


def mode(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.parametrize(
    ("before", "other_file", "after"),
    [
        (0o755, "lost+found", 0o700),
        (0o2775, "lost+found", 0o2770),  # a volume with an fsGroup
        (0o755, "notes.log", 0o755),
        (0o1777, "lost+found", 0o1777),
    ],
)
def test_an_existing_state_is_made_private_and_nothing_else(tmp_path, before, other_file, after):
    directory = restore(tmp_path / "state", files(FIXTURES / "state-2/store") | {other_file: b""})
    for file in directory.iterdir():
        file.chmod(0o644)
    directory.chmod(before)
    with RocksStore(directory):
        assert (mode(directory), mode(directory / other_file)) == (after, 0o644)
        assert {mode(file) for file in directory.iterdir() if file.name != other_file} == {0o600}
