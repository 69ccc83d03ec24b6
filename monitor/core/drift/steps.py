"""Gathers ticks into steps, so that tests run on enough events and at a bounded rate."""

import msgspec

MINUTE_US = 60_000_000
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

_MIN_EVENTS = 50
_FULL_EVENTS = 2000
_BATCH_RATIO = 10


class DriftStep(msgspec.Struct, frozen=True):
    began_us: int
    at_us: int
    events: int
    counts: dict[str, int]
    errors: dict[str, int]
    batch: bool
    """It follows a silence or dwarfs the step before, so no similar step may follow soon."""
    age_us: int
    """How long the stream has flowed. A silence counts for a day at most."""


class Gatherer(msgspec.Struct, omit_defaults=True):
    """The open step. Callers add to `events`, `counts` and `errors`, then call `close`."""

    events: int = 0
    counts: dict[str, int] = {}
    errors: dict[str, int] = {}
    began_us: int | None = None
    previous_us: int | None = None
    previous_events: int = 0
    age_us: int = 0

    def close(self, time_us: int, classes: int, still_to_learn: int) -> DriftStep | None:
        """The step that ends with this tick, if one does."""
        if self.began_us is None:
            self.began_us = time_us
        events = self.events
        elapsed_us = time_us - (self.began_us if self.previous_us is None else self.previous_us)
        # A step visits every class, so its size grows with them to bound the work per event.
        due = elapsed_us >= MINUTE_US and events >= _MIN_EVENTS and 4 * events >= classes
        if not (due or events >= _FULL_EVENTS or 0 < still_to_learn <= events):
            return None
        batch = elapsed_us >= HOUR_US or events >= _BATCH_RATIO * self.previous_events
        self.age_us += min(max(elapsed_us, 0), DAY_US)
        step = DriftStep(
            self.began_us, time_us, events, self.counts, self.errors, batch, self.age_us
        )
        self.events, self.counts, self.errors, self.began_us = 0, {}, {}, None
        self.previous_us, self.previous_events = time_us, events
        return step
