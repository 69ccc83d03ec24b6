"""A reader of a journal only ever sees maps that the writer had, whatever compaction has done."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.engine.storage import apply
from monitor.service.cluster import journal
from monitor.service.cluster.journal import JournalReader, JournalWriter, format_mark
from monitor.service.cluster.shards.storage import StagedStorage
from tests.support.task import MemoryStorage

keys = st.sampled_from([b"a1", b"a2", b"a3", b"e1", b"e2", b"e3"])
changes = st.dictionaries(keys, st.none() | st.binary(min_size=1, max_size=12), max_size=4)


@pytest.mark.slow
@given(st.lists(st.tuples(changes, st.booleans()), min_size=1, max_size=25), st.randoms())
def test_compaction_at_any_moment_leaves_only_true_maps_and_the_newest(entries, rng):
    whole, had, log, writer = {}, [], [], JournalWriter()
    with patch.multiple(journal, FRAME_BYTES=10, MIN_CHAIN_BYTES=40):
        for entry, is_new_owner in entries:
            apply(entry, whole)
            had.append(dict(whole))
            writer = JournalWriter() if is_new_owner else writer
            log += writer.add(entry, whole)
    newest = {key: offset for offset, (key, _) in enumerate(log)}
    reader = JournalReader()
    for offset, (key, frame) in enumerate(log):
        if (newest[key] == offset or rng.random() < 0.7) and reader.add(frame):
            assert reader.map in had
    assert reader.map == whole


def test_a_mark_is_passed_over_and_no_frame_takes_its_key():
    writer, reader, (mark_key, mark) = JournalWriter(), JournalReader(), format_mark(2)
    for whole in ({b"a": b"1"}, {b"a": b"2"}):
        for key, frame in writer.add(whole, whole):
            assert key != mark_key and reader.add(frame)
        assert not reader.add(mark) and reader.map == whole


def test_a_journal_has_few_keys_however_long_it_runs():
    writer = JournalWriter()
    used = {key for n in range(5000) for key, _ in writer.add({b"k": b"%d" % n}, {b"k": b"%d" % n})}
    assert len(used) == journal.MAX_CHAIN_FRAMES


@pytest.mark.slow
@given(st.lists(st.tuples(changes, st.booleans()), max_size=12))
def test_staged_storage_reads_like_a_plain_one_and_leaves_the_disk_alone(steps):
    plain, disk = MemoryStorage(), MemoryStorage()
    staged, everything = StagedStorage(disk, (b"e",), {}), [b"e2", b"a1", b"e1", b"a3", b"e3"]
    for entry, commits in steps:
        before = dict(disk.data)
        plain.write(entry)
        staged.write(entry)
        assert disk.data == before
        if commits:
            disk.write(staged.unstage()[0])
        assert staged.get_many(everything) == plain.get_many(everything)
        for bounds in ((b"a", b"a3"), (b"e2", b"f")):
            assert list(staged.scan(*bounds)) == list(plain.scan(*bounds))
    assert all(key.startswith(b"e") for key in disk.data)
