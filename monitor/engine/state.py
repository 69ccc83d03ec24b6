"""The small record that a task writes with every step. Fields may be added, with a default."""

from msgspec import Struct, field

from monitor.engine.events import LONG_AGO
from monitor.engine.health import Health
from monitor.engine.windows import Frame

FORMAT = 3  # of all that a task stores


class Removed(Struct):
    """What is counted but no longer listed, each with until when. See `removals`."""

    windows: dict[int, int | None] = {}  # by span. None until the next step
    slices: dict[str, int | None] = {}
    baselines: dict[str, int | None] = {}


class State(Struct):
    format: int = FORMAT
    serial: int = 0  # see `Step`
    offsets: bytes = field(name="bookmark", default=b"")  # as the reader encodes them
    labels_from: int = LONG_AGO  # an earlier label may have gone unread
    health: Health = field(default_factory=Health)

    waits_us: tuple[int, int, int] = (0, 0, 0)  # the horizon, grace and settle last used
    timer_lead_us: int = 0  # timers are filed this much late and fired this much early

    frame: Frame = field(default_factory=Frame)
    arrivals_frame: Frame = field(default_factory=Frame)  # it always ends at the clock
    slice_epochs: dict[str, int] = {}  # path: when the slice was added
    thinned_slices: list[str] = []  # the slice groups that have ever retired a value
    scores_source: str = ""
    scores_epoch: int = 0  # of arrivals: when the probabilities last started afresh
    baseline: str | None = None  # the version that the others are compared with
    baseline_epochs: dict[str, int] = {}  # version: since when the others are compared with it
    removed: Removed = field(default_factory=Removed)

    # The `classes` by which positions in vectors were read. Format 1 did not record whether any
    # were, so after an upgrade that is assumed until predictions show otherwise.
    vector_classes: tuple[str, ...] = ()
    vectors_seen: bool = False

    confirmed_time: int = LONG_AGO  # see `ConfirmedTime`
    confirmed_watermark: int = field(name="confirmed_progress", default=LONG_AGO)
    dropped_before: int = LONG_AGO  # no prediction of this time or later has been dropped
    fingerprints_epoch: int = 0  # of arrivals: earlier pairs may have no fingerprint
    calibration_frame: Frame = field(default_factory=Frame)  # see `Aggregator._add_to_history`
    cohorts_epoch: int = 0  # of arrivals: earlier predictions are in no cohort. 0 until opened
