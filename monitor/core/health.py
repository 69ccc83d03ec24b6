"""Running totals of what became of a task's events. They are stored with the counts."""

from bisect import bisect_right

from msgspec import Struct, field

from monitor.core.events import SECOND, STREAMS

UNMATCHED_REASONS = ("no_prediction", "outside_horizon")
# Upper bounds of the label delay histogram. Counts are stored by position.
DELAY_BUCKETS_S = (1, 10, 60, 300, 1800, 3600, 21600, 86400, 259200, 604800, 2592000)


def _per_stream() -> dict[str, int]:
    return dict.fromkeys(STREAMS, 0)


def _per_reason() -> dict[str, int]:
    return dict.fromkeys(UNMATCHED_REASONS, 0)


class Health(Struct):
    events: dict[str, int] = field(default_factory=_per_stream)
    passed_over: dict[str, int] = field(default_factory=_per_stream)
    duplicates: dict[str, int] = field(default_factory=_per_stream)
    corrections: dict[str, int] = field(default_factory=_per_stream)
    rejected: dict[str, dict[str, int]] = field(default_factory=lambda: {s: {} for s in STREAMS})
    newest_event: dict[str, int] = {}  # stream: event time
    oldest_prediction: int | None = None
    pending: dict[str, int] = {}  # model: predictions that wait for a label
    waiting: dict[str, int] = field(default_factory=_per_reason)  # labels that wait, by reason
    unmatched: dict[str, int] = field(default_factory=_per_reason)  # labels dropped so, by reason
    expired: int = 0
    implied: int = 0
    folded_slice_values: int = 0
    delay_counts: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BUCKETS_S) + 1))
    delay_sum_s: float = 0.0
    invalid_scores: dict[str, int] = {}  # by reason

    def matching_nothing(self) -> dict[str, int]:
        """Labels that count for no prediction, whether still held or dropped, by reason."""
        return {reason: held + self.unmatched[reason] for reason, held in self.waiting.items()}

    def add_delays(self, delays_us: list[int]) -> None:
        delays_us = sorted(delays_us)
        ends = [bisect_right(delays_us, bound * SECOND) for bound in DELAY_BUCKETS_S]
        for number, (start, end) in enumerate(
            zip([0, *ends], [*ends, len(delays_us)], strict=True)
        ):
            self.delay_counts[number] += end - start
        self.delay_sum_s += sum(delays_us) / SECOND
