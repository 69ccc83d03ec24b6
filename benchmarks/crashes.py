"""Kill the service 50 times in a million events, restart the broker too, and check the counts."""

import tempfile
from pathlib import Path

from tests.support.broker import Broker
from tests.support.crashes import survive
from tests.support.topics import Topics

EVENTS, KILLS, BROKER_RESTARTS = 1_000_000, 50, 3


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="crashes-") as directory, Broker(directory) as broker:
        topics = Topics(
            broker, broker.create_topic("predictions", 3), broker.create_topic("labels", 5)
        )
        pairs, cells = survive(topics, Path(directory), EVENTS, KILLS, BROKER_RESTARTS)
    print(
        f"{EVENTS:,} events, {KILLS} kills, {BROKER_RESTARTS} broker restarts: the counts of all "
        f"{pairs:,} pairs, in {cells:,} cells of every kind, equal a batch join's."
    )


if __name__ == "__main__":
    main()
