"""The engine's `Storage` on RocksDB, with bounded memory and errors that give the remedy.

Writes are not synced to disk one by one. A power cut can take the last of them, but each holds its
own Kafka offsets, so those events are read again.
"""

import contextlib
import fcntl
import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, cast

import rocksdict

from monitor.engine.storage import Changes, prefix_end
from monitor.errors import MonitorError
from monitor.store.files import holds_state, logs_after_gap, make_private

log = logging.getLogger(__name__)

# Inserting into a small memtable is quicker, and flushing several together keeps the files large.
MEMTABLE_BYTES = 8 << 20
MEMTABLES_PER_FLUSH = 8
# A memtable that took longer to fill is flushed alone, so that a light load holds little memory.
# That makes small files, and merging those rewrites far more than they hold.
LIGHT_LOAD_S = 10
SHARED_READ_KEYS = 1000


class DamagedState(MonitorError):
    """The files do not hold a whole state."""


def _options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    # Ids are read in no order, so a block cache would only duplicate the kernel's, at a price.
    table.disable_cache()
    table.set_block_size(2048)  # a whole block is unpacked for each id that is read
    # Half of all reads are for ids that are not there. Filters and indexes stay in memory, at about
    # 2 bytes an id: holding them to a cache in partitions makes every read a third slower.
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(MEMTABLE_BYTES)
    options.set_min_write_buffer_number_to_merge(MEMTABLES_PER_FLUSH)
    options.set_max_write_buffer_number(2 * MEMTABLES_PER_FLUSH)
    # Ids are in no order, so each merge of new files rewrites the whole level below them.
    options.set_level_zero_file_num_compaction_trigger(8)
    options.set_allow_concurrent_memtable_write(False)  # one thread writes at a time
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    # Without this, expired cases would keep their disk until enough new ones had been written.
    options.add_compact_on_deletion_collector_factory(0, 0, 0.5)
    options.set_max_open_files(900)
    options.set_keep_log_file_num(3)
    options.set_max_log_file_size(4 << 20)
    return options


def _open_linked(files: Iterable[Path], options: rocksdict.Options) -> rocksdict.Rdict:
    """Read-only, and through links, since rocksdict writes a file of its own even then."""
    with tempfile.TemporaryDirectory() as links:
        for file in files:
            if file.suffix != ".json":
                Path(links, file.name).symlink_to(file.absolute())
        access = rocksdict.AccessType.read_only()
        return rocksdict.Rdict(links, options, {"default": options}, access)


def _open_read_only(directory: Path, tries: int = 3) -> rocksdict.Rdict:
    """The store as it is now, even if another process has it open."""
    options = _options()
    options.set_max_open_files(-1)  # at once, so that the other process may delete them
    try:
        return _open_linked(set(directory.iterdir()) - set(logs_after_gap(directory)), options)
    except Exception:
        if tries == 1:
            raise
        return _open_read_only(directory, tries - 1)  # its files may just have been compacted


def _examine(directory: Path) -> None:
    """Refuses a damaged state before RocksDB has touched any file."""
    with contextlib.ExitStack() as stack:
        if (lock := directory / "LOCK").exists():  # RocksDB's own, so no process is writing
            fcntl.lockf(stack.enter_context(lock.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        stranded = logs_after_gap(directory)
        with contextlib.suppress(OSError):  # there is nowhere to put the links
            _open_linked((f for f in directory.iterdir() if f.suffix != ".log"), _options())
        if stranded:
            log.warning(
                "A write-ahead log in %s ends early, as after a power cut. The events from there "
                "on are read again from Kafka.",
                directory,
            )
        for file in stranded:
            file.unlink()


class RocksStore:
    def __init__(self, directory: Path, read_only: bool = False) -> None:
        self.directory = directory
        self._helper = ThreadPoolExecutor(1)
        self._failure: MonitorError | None = None  # of the first write that failed
        self._filling_since, self._filled_bytes = time.monotonic(), 0
        try:
            if read_only:
                self._db = _open_read_only(directory)
                return
            directory.mkdir(0o700, parents=True, exist_ok=True)
            if holds_state(directory):
                _examine(directory)
            # Unless the column family is named, reopening silently drops the filters.
            self._db = rocksdict.Rdict(str(directory), _options(), {"default": _options()})
            make_private(directory)
        except Exception as error:  # rocksdict raises nothing narrower
            raise self._explain(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        if len(keys) < SHARED_READ_KEYS:
            return self._get(keys)
        # Reads release the GIL, so a second core can take half.
        middle = len(keys) // 2
        second_half = self._helper.submit(self._get, keys[middle:])
        return self._get(keys[:middle]) + second_half.result()

    def _get(self, keys: list[bytes]) -> list[bytes | None]:
        try:
            return cast("list[bytes | None]", self._db.get(keys))  # type: ignore[arg-type]
        except Exception as error:
            raise self._explain(error) from error

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        options = rocksdict.ReadOptions()
        options.set_iterate_upper_bound(end)
        cursor = self._db.iter(options)
        cursor.seek(start)
        while cursor.valid() and (key := cursor.key()) < end:
            yield key, cursor.value()
            cursor.next()
        try:
            cursor.status()  # a read error ends the loop above like the end of the data
        except Exception as error:
            raise self._explain(error) from error

    def write(self, changes: Changes, *, drop_prefixes: Iterable[bytes] = ()) -> None:
        # The write-ahead log stays on: without it a kill tears the batch.
        batch = rocksdict.WriteBatch(raw_mode=True)
        for prefix in drop_prefixes:
            batch.delete_range(prefix, prefix_end(prefix))
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
            else:
                batch[key] = value
        try:
            self._filled_bytes += batch.size_in_bytes()
            self._db.write(batch)
            if self._filled_bytes > MEMTABLE_BYTES // 2:
                if time.monotonic() - self._filling_since > LIGHT_LOAD_S:
                    self._db.flush(wait=False)
                self._filling_since, self._filled_bytes = time.monotonic(), 0
        except Exception as error:
            # Every later write fails too, as does closing, with no more than "previous error".
            self._failure = self._failure or self._explain(error)
            raise self._failure from error

    def close(self) -> None:
        self._helper.shutdown()
        try:
            self._db.close()
        except Exception as error:
            raise self._failure or self._explain(error) from error

    def _explain(self, error: Exception) -> MonitorError:
        text, place = str(error), f"The state directory {self.directory}"
        is_locked = "LOCK" in text and "lock" in text and "No space" not in text
        if is_locked or isinstance(error, BlockingIOError):
            return MonitorError(
                f"{place} is in use by another process. Stop that one, or give this one its own "
                "directory with --state-dir."
            )
        if any(words in text for words in ("No space", "quota exceeded", "File too large")):
            return MonitorError(
                f"{place} is on a full disk. Free some space or enlarge the volume, then start "
                "again: nothing is lost."
            )
        if "Corruption" in text or ("No such file" in text and not isinstance(error, OSError)):
            return DamagedState(
                f"{place} is damaged ({text}). Restore it from a backup, or move it away to "
                "count again from what the topics still hold."
            )
        return MonitorError(
            f"{place} cannot be used ({text}). Make it a writable directory, or choose another "
            "with --state-dir."
        )
