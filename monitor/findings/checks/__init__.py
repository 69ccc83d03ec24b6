"""The checks. Importing a module declares its own, so this is also the order of their findings."""

# ruff: noqa: I001
from monitor.findings.checks import (
    service,
    misreading,
    inputs,
    drift,
    scores,
    events,
    silence,
    coverage,
    evidence,
    late_labels,
    healthy,
)

__all__ = [
    "coverage",
    "drift",
    "events",
    "evidence",
    "healthy",
    "inputs",
    "late_labels",
    "misreading",
    "scores",
    "service",
    "silence",
]
