"""Add, kill, freeze and wipe a cluster's workers, five times over, in a million events."""

import tempfile
from pathlib import Path

from tests.support.broker import Broker
from tests.support.topics import Topics
from tests.support.turmoil import survive

EVENTS, ROUNDS = 1_000_000, 5
PER_WAVE, PAUSE_S = 4000, 3


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="turmoil-") as directory, Broker(directory) as broker:
        topics = Topics(
            broker, broker.create_topic("predictions", 3), broker.create_topic("labels", 5)
        )
        outcome = survive(topics, Path(directory), EVENTS, ROUNDS, PER_WAVE, PAUSE_S)
    assert outcome.scrapes > 10 and outcome.withheld > 0, f"too little was seen: {outcome}"
    print(
        f"{EVENTS:,} events, {ROUNDS} rounds: the counts of all {outcome.pairs:,} pairs, in "
        f"{outcome.cells:,} cells of every kind, equal a batch join's, "
        f"and {outcome.series:,} series a lone instance's. {outcome.scrapes:,} "
        f"scrapes had scores, all of them whole, and {outcome.withheld:,} withheld them."
    )


if __name__ == "__main__":
    main()
