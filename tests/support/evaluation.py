"""Runs `monitor evaluate` in this process, on files that a test writes."""

import csv
import io
import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime

from monitor.cli import app
from monitor.errors import MonitorError
from tests.support.oracle import L, P
from tests.support.task import T0


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def cells(self, window="all", model=None):
        (found,) = (m for m in self.report["models"] if model in (None, m["model"]))
        matrix = found["windows"][window]["confusion"]
        return {(t, p): count for t, row in matrix.items() for p, count in row.items()}

    @property
    def refusal(self):
        assert (self.status, self.out) == (2, "")
        return self.err


class Evaluate:
    def __init__(self, directory, capsys):
        self.directory = directory
        self._capsys = capsys

    def __call__(self, predictions, labels=None, /, *options, output="json", **settings):
        """The files are given as text, bytes or paths. Without `labels`, the first holds both."""
        files = [self.write("p", predictions)]
        if labels is not None:
            files = ["--predictions", *files, "--labels", self.write("l", labels)]
        config = self.write("config.yaml", json.dumps({"tasks": {"t": settings}}))
        return self.run(*files, "--config", config, "--format", output, *options)

    def write(self, name, content):
        if not isinstance(content, str | bytes):
            return content
        path = self.directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, *arguments):
        try:
            app(["evaluate", *map(str, arguments)], standalone_mode=False)
        except MonitorError as error:
            return Result(error.exit_status, self._capsys.readouterr().out, str(error))
        return Result(0, *self._capsys.readouterr())


def iso(seconds):
    return datetime.fromtimestamp(T0 + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def rows_of(events):
    return [
        {"id": e.id, "timestamp": iso(e.time)}
        | (
            {"prediction": e.predicted, "model": e.model}
            if isinstance(e, P)
            else {"label": e.truth}
        )
        for e in events
    ]


def untidy_events(seed, cases=300, span=7200, truths=("a", "b", "c")):
    """Shuffled, with two models, early, late and missing labels, corrections and reused ids."""
    rng = random.Random(seed)
    predictions, labels = [], []
    for _ in range(cases):
        id_, time = f"case{rng.randrange(2 * cases)}", rng.randrange(span)
        for model in rng.choice([["m"], ["m"], ["m", "m"], ["m", "n"]]):
            predictions.append(P(id_, time, rng.choice("abc"), model))
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
            labels.append(L(id_, time + rng.randrange(-60, 900, 30), rng.choice(truths)))
    return [
        [event._replace(place=(0, row)) for row, event in enumerate(rng.sample(some, len(some)))]
        for some in (predictions, labels)
    ]
