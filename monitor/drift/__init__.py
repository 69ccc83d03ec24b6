"""Drift detection from counts: a worse model, a new class mix, or a new mix of predictions.

Nothing here reads a clock or does I/O. Times are integer microseconds since the epoch.
"""
