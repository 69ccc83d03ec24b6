from dataclasses import replace

from monitor.clock import wall_time
from monitor.findings.view import Reading
from monitor.outputs import view_cache
from monitor.service.cluster.member import WorkerState
from tests.support.exposition import Metrics
from tests.support.task import Task


def summed(age_s):
    task = Task()
    task.read_pairs({("a", "a"): 1})
    state, time = WorkerState(4, withheld=None, exports=True), wall_time() - age_s * 1_000_000
    return replace(task.view(), serving=state.serving(time), time=time)


def test_a_worker_that_was_frozen_does_not_serve_its_old_sum():
    for age_s, is_served in ((0, True), (60, False)):
        (posted := view_cache.ViewCache()).post([summed(age_s)])
        assert bool(Metrics(posted.metrics()).select("accuracy")) == is_served
        assert (b"Accuracy" in posted.page({})) == is_served


def test_a_worker_with_a_stuck_stage_turns_unhealthy_though_it_still_posts():
    posted = view_cache.ViewCache()
    posted._posted_at -= view_cache.STUCK_AFTER_S + 1
    posted.post([summed(0)], is_working=False)
    assert "stuck" in posted.why_unhealthy()
    posted.post([summed(0)])
    assert posted.why_unhealthy() is None


def test_a_worker_is_ready_once_it_runs_its_own_shards_though_the_cluster_is_behind():
    behind = Task().view(Reading(True, None, caught_up=False, watermark=None, checkpoint_time=None))

    def why_unready(**state):
        serving = WorkerState(4, withheld="A shard is late.", **state).serving(wall_time())
        (posted := view_cache.ViewCache()).post(
            [replace(behind, serving=serving) if state else behind]
        )
        return posted.why_unready()

    assert why_unready() == "Task t: Still catching up."
    assert why_unready(has_joined=False) == "Task t: Joining the cluster."
    assert why_unready(has_joined=True, rebuilding=[2]) == "Task t: Rebuilding 1 of its shards."
    assert why_unready(has_joined=True) is None


def test_however_many_addresses_are_asked_for_few_pages_are_kept():
    (posted := view_cache.ViewCache()).post([summed(0)])
    first = posted.page({"task": "t", "ignored": "1"})
    assert posted.page({"task": "t", "ignored": "2"}) is first
    for number in range(2 * view_cache.MAX_RENDERINGS):
        posted.page({"task": str(number)})
    assert posted._kept[1].cache_info().currsize == view_cache.MAX_RENDERINGS
