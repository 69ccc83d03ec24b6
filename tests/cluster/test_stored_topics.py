"""The internal topics of every released format version open, whole, in this release."""

from pathlib import Path

import pytest

from monitor.service.cluster.kafka.founding import FORMAT_VERSION
from tests.support import topics_fixture
from tests.support.paper_cluster import PaperShard

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_cluster_goes_on_from_stored_topics_as_if_it_had_written_them(version):
    stored = topics_fixture.load(FIXTURES / f"topics-{version}.msgpack")
    fresh = topics_fixture.begin()
    if version < FORMAT_VERSION:  # its reports are out of date by the time that the upgrade is done
        for cluster in (stored, fresh):
            cluster.advance(topics_fixture.NOW + 1)
    assert topics_fixture.metrics(stored, version) == topics_fixture.metrics(fresh, version)
    for cluster in (stored, fresh):
        topics_fixture.finish(cluster)
    assert stored.cells() == {("a", "a"): 120, ("b", "a"): 60, ("ok", "a"): 60}
    assert topics_fixture.metrics(stored, version) == topics_fixture.metrics(fresh, version)


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_migration_is_whole_though_killed_before_and_after_every_commit(version, monkeypatch):
    def run_between_kills(shard):
        run(shard, commit=False)
        run(shard)
        shard.rebuild()

    fresh, run = topics_fixture.begin(), PaperShard.run
    topics_fixture.finish(fresh)
    stored = topics_fixture.load(FIXTURES / f"topics-{version}.msgpack")
    monkeypatch.setattr(PaperShard, "run", run_between_kills)
    topics_fixture.finish(stored)
    assert stored.cells() == {("a", "a"): 120, ("b", "a"): 60, ("ok", "a"): 60}
    assert topics_fixture.metrics(stored, version) == topics_fixture.metrics(fresh, version)
