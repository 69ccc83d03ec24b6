"""Drift detection from counts: a worse model, a new class mix, or a new mix of predictions.

Nothing here reads a clock or does I/O. Times are integer microseconds since the epoch.
"""

from monitor.core.drift.detector import Drift
from monitor.core.drift.status import Change, DriftStatus, Kind, KindStatus
from monitor.core.drift_settings import DriftSettings

__all__ = ["Change", "Drift", "DriftSettings", "DriftStatus", "Kind", "KindStatus"]
