"""The config keys about waiting for labels, and doing without them: `join` and `estimates`."""

from typing import Annotated

from msgspec import Struct

from monitor.config.changes import AT_ONCE, NEEDS_RECOUNT, refused_unless
from monitor.config.values import ClassName, Conflict, Duration, parse_rate


class JoinConfig(Struct, frozen=True):
    horizon: Annotated[Duration, AT_ONCE] = Duration.parse("7d")
    grace: Annotated[Duration, AT_ONCE] = Duration.parse("1m")
    max_future: Annotated[Duration, AT_ONCE] = Duration.parse("5m")
    implied_label: Annotated[ClassName | None, AT_ONCE] = None
    settle: Annotated[Duration | None, AT_ONCE] = None
    # After a change, some held events could never meet their partners, and counts would not add up.
    sample: Annotated[float, parse_rate, refused_unless(1), NEEDS_RECOUNT] = 1


class EstimatesConfig(Struct, frozen=True):
    min_pairs: int = 1000  # to calibrate on, for each model version

    def __post_init__(self) -> None:
        if self.min_pairs < 1:
            raise Conflict("min_pairs", "must be at least 1")
