"""Errors that end a command with one message, split by whose move it is next."""


class MonitorError(Exception):
    """Something failed while running. The message names the cause and the remedy."""

    exit_status = 1


class UsageError(MonitorError):
    """The command line, the config or an input file has to change."""

    exit_status = 2


class TooLarge(UsageError):
    """One answer cannot hold what a request asks for. The message says how to narrow it."""
