"""Other ways to do the monitor's job, each run as a process of its own.

All keep the same rules: one processing thread, committed records only, and nothing written to the
broker but offsets. Like the monitor, those with durable state keep it on the local disk alone, so
they are spared the cost of their changelog topics.
"""
