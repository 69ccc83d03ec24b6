"""The real clock, in the core's unit."""

import time


def wall_time() -> int:
    return time.time_ns() // 1000
