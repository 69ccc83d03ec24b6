from dataclasses import replace

from monitor.clock import wall_time
from monitor.publish import board
from monitor.publish.view import Share
from tests.support.exposition import Metrics
from tests.support.task import Task


def summed(age_s):
    task = Task()
    task.read_pairs({("a", "a"): 1})
    share = Share(4, withheld=None, exports=True)
    return replace(task.view(), share=share, time=wall_time() - age_s * 1_000_000)


def test_a_worker_that_was_frozen_does_not_serve_its_old_sum():
    for age_s, is_served in ((0, True), (60, False)):
        (posted := board.Board()).post([summed(age_s)])
        assert bool(Metrics(posted.metrics()).select("accuracy")) == is_served
        assert (b"Accuracy" in posted.page(None)) == is_served


def test_a_worker_with_a_stuck_stage_turns_unhealthy_though_it_still_posts():
    posted = board.Board()
    posted._posted_at -= board.STUCK_AFTER_S + 1
    posted.post([summed(0)], is_working=False)
    assert "stuck" in posted.why_unhealthy()
    posted.post([summed(0)])
    assert posted.why_unhealthy() is None
