"""Writes tests/fixtures/state-N: a store in the current format, made by the real service.

It holds pairs, pending predictions, waiting labels, slices, a drift alarm and a settled task.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from monitor.store.catalog import FORMAT_VERSION
from tests.support.broker import Broker
from tests.support.service import Service
from tests.support.topics import Topics

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = 3000


def events(end):
    """Two cases a second. The last fifth miss `rare`, and every tenth has no label."""
    predictions, labels = [], [{"id": "early", "label": "ok", "timestamp": end}]
    for n in range(CASES):
        truth = "rare" if n % 7 == 0 else "ok"
        predicted = "ok" if n > 0.8 * CASES else truth
        common = {"id": n, "timestamp": end - 60 - (CASES - n) / 2}
        rare = (0.6 if predicted == "rare" else 0.1) + n % 4 / 10
        scores = {"rare": rare, "ok": 1 - rare}
        predictions.append(common | {"prediction": predicted, "shop": n % 2, "scores": scores})
        if n % 10:
            labels.append(common | {"label": truth})
    return predictions, labels


def main():
    target = FIXTURES / f"state-{FORMAT_VERSION}"
    if target.exists():
        sys.exit(f"{target} exists. The fixture of a released format must never change.")
    with tempfile.TemporaryDirectory() as scratch, Broker(scratch) as broker:
        topics = Topics(
            broker, broker.create_topic("predictions", 2), broker.create_topic("labels", 3)
        )
        end = int(time.time())
        predictions, labels = events(end)
        topics.send(topics.predictions, predictions)
        topics.send(topics.labels, [*labels, b"garbage"])
        tasks = {
            "live": {"slices": {"shop": "shop"}, "drift": {"baseline_events": 1000}},
            "settled": {"join": {"implied_label": "ok", "horizon": "1d"}},
        }
        with Service(scratch, topics.config() | {"tasks": tasks}) as service:
            service.wait_until_ready()
            stopped, metrics = time.time(), service.metrics().text
            assert service.stop() == 0
        (target / "store").mkdir(parents=True)
        for file in service.state_dir.iterdir():
            if not file.name.startswith(("LOG", "LOCK", "IDENTITY")):  # the log names this machine
                shutil.copy(file, target / "store")
        (target / "metrics.txt").write_text(metrics)
        about = {"time": stopped, "end": end, "config": {"tasks": tasks}}
        (target / "about.json").write_text(json.dumps(about, indent=2) + "\n")


if __name__ == "__main__":
    main()
