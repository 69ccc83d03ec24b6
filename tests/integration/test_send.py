"""`monitor send` and the producer example, into Apache Kafka and through the service."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import yaml

from tests.support.commands import monitor
from tests.support.service import MONITOR, Service

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/recipes/send-events.md").read_text()


def as_psql_prints(time):
    """A timestamptz, in a session whose zone is two hours east."""
    local = time.astimezone(timezone(timedelta(hours=2)))
    return f"{local:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + "+02"


def test_files_count_once_and_sending_them_again_undoes_no_correction(topics, tmp_path):
    recipe = yaml.safe_load(re.search(r"(?s)in PostgreSQL.*?```yaml(.*?)```", PAGE)[1])
    config = topics.config(**recipe["tasks"]["payments"])
    time = as_psql_prints(datetime.now(UTC) - timedelta(hours=1))
    files = {
        "made": "id,prediction\n" + "".join(f"{n},fraud\n" for n in range(3000)),
        "psql": "id,label,timestamp\n" + "".join(f"{n},t,{time}\n" for n in range(2000)),
        "undated": "id,label\n" + "".join(f"{n},f\n" for n in range(2000, 3000)),
        "corrections": "id,label\n0,f\n1,f\n2000,t\n",
    }

    def send(stream, name):
        (tmp_path / name).write_text(files[name])
        outcome = monitor("send", "--config", tmp_path / "config.yaml", stream, tmp_path / name)
        assert outcome.status == 0, outcome.output
        return int(re.search(r"sent (\S+)", outcome.said)[1].replace(",", ""))

    with Service(tmp_path, config) as service:
        piped = [*MONITOR, "send", "--labels", "-"]
        subprocess.run(piped, input=files["psql"], text=True, cwd=tmp_path, check=True)
        first = send("--predictions", "made"), send("--labels", "undated")
        assert (*first, send("--labels", "corrections")) == (3000, 1000, 3)
        again = send("--predictions", "made"), send("--labels", "undated"), send("--labels", "psql")
        assert again == (0, 0, 0)
        metrics = service.wait_for_events(6003)
    assert metrics.confusion() == {("fraud", "fraud"): 1999, ("ok", "fraud"): 1001}
    assert metrics.total("monitor_events_total") == 6003


def test_a_mistyped_topic_is_named_and_not_created(topics, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typo = topics.labels.replace("labels", "lables")
    Path("config.yaml").write_text(json.dumps(topics.config(client, labels={"topic": typo})))
    outcome = monitor("send", "--labels", ROOT / "examples/labels.csv")
    assert outcome.status == 2 and f"nearest are {topics.labels}" in outcome.said
    assert typo not in topics.broker.topics()


def test_the_producer_example_makes_pairs_that_pass_the_check(topics, tmp_path):
    example = (ROOT / "examples/producer.py").read_text()
    for stream in ("predictions", "labels"):
        example = example.replace(f'report("{stream}"', f'report("{getattr(topics, stream)}"')
    environment = os.environ | {"KAFKA": topics.broker.address}
    with Service(tmp_path, topics.config()) as service:
        subprocess.run([sys.executable, "-c", example], env=environment, check=True)
        metrics = service.wait_for_events(6)
    pairs = {("cat", "cat"): 1, ("dog", "dog"): 1, ("dog", "cat"): 1}
    assert metrics.confusion("5m", model="pets", model_version="3") == pairs
    (tmp_path / "checked.yaml").write_text(json.dumps(topics.config()))
    assert monitor("check", "--config", tmp_path / "checked.yaml").status == 0
