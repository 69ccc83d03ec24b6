"""What a worker is doing for one task, and how that shows in its metrics, page and readiness."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.engine.events import SECOND
from monitor.findings.families import Family, by_label, single
from monitor.findings.view import LastSum, Serving

VIEW_LASTS_US = 5 * SECOND


@dataclass(frozen=True)
class WorkerState:
    shards: int  # of the whole cluster
    withheld: str | None  # why there is no current sum, if there is none
    last_sum: LastSum | None = None
    stale: Sequence[int] = ()  # the shards without a recent report
    has_joined: bool = False
    awaits_upgrade: bool = False  # it is ready meanwhile, so that a rolling update goes on
    exports: bool = False  # it is the one whose /metrics has the scores
    running: Sequence[int] = ()
    rebuilding: Sequence[int] = ()
    input_partitions: int = 0
    forwarded: int = 0  # events, since the worker started
    applied: int = 0
    rebuild_s: float | None = None  # of the last shard that it took over

    def serving(self, now: int) -> Serving:
        return Serving(
            withheld=self.withheld,
            last_sum=self.last_sum,
            exports=self.exports,
            families=self._families(),
            note=self._note(),
            why_unready=self._why_unready(),
            # It does not wait for other workers, or a rolling restart could not go on.
            is_ready_while_behind=True,
            # A worker that wakes from a freeze must not serve the sum that it had before.
            valid_until=now + VIEW_LASTS_US,
        )

    def _why_unready(self) -> str | None:
        if not (self.has_joined or self.awaits_upgrade):
            return "Joining the cluster."
        return f"Rebuilding {len(self.rebuilding)} of its shards." if self.rebuilding else None

    def _note(self) -> str:
        rebuilding = f", is rebuilding {len(self.rebuilding)}" if self.rebuilding else ""
        return (
            f"The cluster has {self.shards} shards. This worker runs {len(self.running)} of "
            f"them{rebuilding} and reads {self.input_partitions} of the input partitions. It is "
            f"{'' if self.exports else 'not '}the one that exports the scores."
        )

    def _families(self) -> list[Family]:
        return [
            single("shards", "Shards of the cluster", self.shards if self.exports else None),
            single(
                "stale_shards",
                "Shards without a recent report. With any, the scores are withheld",
                len(self.stale) if self.exports else None,
            ),
            single(
                "worker_exports", "1 on the worker that exports the task's scores", self.exports
            ),
            by_label(
                "worker_shards",
                "Shards that this worker owns",
                "state",
                {"running": len(self.running), "rebuilding": len(self.rebuilding)},
            ),
            single(
                "worker_input_partitions",
                "Partitions of the task's topics that this worker reads",
                self.input_partitions,
            ),
            single(
                "worker_forwarded_events_total",
                "Events that this worker has decoded and sent to their shards",
                self.forwarded,
            ),
            single(
                "worker_applied_events_total",
                "Events that this worker's shards have counted",
                self.applied,
            ),
            single(
                "worker_last_rebuild_seconds",
                "How long this worker took to open the last shard it was given",
                self.rebuild_s,
            ),
        ]
