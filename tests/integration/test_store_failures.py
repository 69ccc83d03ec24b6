import resource
from collections import Counter

import pytest

from tests.support.commands import monitor
from tests.support.service import Service

PAIRS = Counter({("a", "a"): 8000, ("b", "a"): 2000})


def test_a_full_disk_ends_the_service_and_loses_nothing(topics, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    topics.send_pairs(PAIRS)
    service = Service(tmp_path, topics.config())
    try:
        message = service.start(preexec_fn=limit_file_size).last_words(1)
        assert "full disk. Free some space" in message
        metrics = service.start().wait_for_events(20_000)
        assert (metrics.confusion(), metrics.total("monitor_events_total")) == (PAIRS, 20_000)
    finally:
        service.kill()


def test_a_second_process_on_the_directory_is_refused_and_harms_nothing(topics, tmp_path):
    (tmp_path / "second").mkdir()
    second = Service(tmp_path / "second", topics.config())
    with Service(tmp_path, topics.config()) as first:
        first.wait_until_ready()
        second.state_dir = first.state_dir
        with second:
            assert "in use by another process" in second.last_words(1)
        topics.send_pairs(PAIRS)
        assert first.wait_for_events(20_000).confusion() == PAIRS


@pytest.mark.parametrize(
    "damage", ["overwritten table", "missing table", "missing CURRENT", "cut MANIFEST"]
)
def test_a_damaged_store_is_refused_with_the_remedy(topics, tmp_path, damage):
    topics.send_pairs(PAIRS)
    with Service(tmp_path, topics.config()) as service:
        service.wait_for_events(20_000)
        assert service.stop() == 0
        table = max(service.state_dir.glob("*.sst"), key=lambda path: path.stat().st_size)
        if damage == "overwritten table":
            data = table.read_bytes()
            table.write_bytes(data[:50_000] + bytes(1000) + data[51_000:])
            topics.send_pairs(PAIRS)  # so that the damaged part is read
        elif damage == "cut MANIFEST":
            (manifest,) = service.state_dir.glob("MANIFEST-*")
            manifest.write_bytes(manifest.read_bytes()[:-30])
        else:
            (table if damage == "missing table" else service.state_dir / "CURRENT").unlink()
        if damage != "overwritten table":
            options = "--config", tmp_path / "config.yaml", "--state-dir", service.state_dir
            checked = monitor("check", *options, "--search", "0")
            assert checked.status == 1 and "would refuse to start" in checked.said
        message = service.start().last_words(1)
    assert "is damaged" in message and "backup" in message
