"""One line a message, in UTC, on standard error."""

import logging
import time


def start_logging(level: int = logging.INFO) -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logger = logging.getLogger("monitor")
    logger.handlers = [handler]
    logger.setLevel(level)
