"""The checks. Importing a module declares its own, so this is also the order of their findings."""

# ruff: noqa: F401, I001
from monitor.findings.checks import (
    service,
    misreading,
    drift,
    scores,
    events,
    silence,
    evidence,
    late_labels,
    healthy,
)
