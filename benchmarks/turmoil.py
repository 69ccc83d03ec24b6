"""Add, kill, freeze and wipe a cluster's workers, five times over, in a million events."""

import tempfile
from pathlib import Path

from tests.support.broker import Broker
from tests.support.topics import Topics
from tests.support.turmoil import survive

EVENTS, ROUNDS = 1_000_000, 5


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="turmoil-") as directory, Broker(directory) as broker:
        topics = Topics(
            broker, broker.create_topic("predictions", 3), broker.create_topic("labels", 5)
        )
        outcome = survive(topics, Path(directory), EVENTS, ROUNDS, per_wave=4000, pause_s=3)
    print(
        f"{EVENTS:,} events, {ROUNDS} rounds: the counts of all {outcome.pairs:,} pairs, in "
        f"{outcome.cells:,} cells of every kind, equal a batch join's, "
        f"and {outcome.series:,} series a lone instance's. {outcome.scrapes:,} "
        f"scrapes had scores, all of them whole, and {outcome.withheld:,} withheld them."
    )


if __name__ == "__main__":
    main()
