"""A task that reads predictions with inputs, from the rows of a data frame."""

import copy
import json
from functools import cache

import numpy as np
import pandas as pd

from tests.support.task import T0, Task, record

MODEL = "default\0unknown"
FIELDS = {name: name for name in ("price", "weight", "items", "country", "note")}


def events(rows):
    """Each row as the JSON of a prediction, with its index as its id."""
    return rows.reset_index(names="id").to_json(orient="records", lines=True).encode().splitlines()


class Feed(Task):
    def __init__(self, fields, **settings):
        inputs = fields if isinstance(fields, dict) else {field: field for field in fields}
        super().__init__(**{"inputs": inputs, "join": {"horizon": "1m"}} | settings)

    def read_rows(self, rows, at_once=5000):
        for start in range(0, len(rows), at_once):
            some = rows[start : start + at_once]
            self.now = int(some["timestamp"].max()) - T0
            self.submit([record(own, self.next_offset()) for own in events(some)], [])
            self.advance(self.now)
        self.advance(self.now + 10)

    def fork(self):
        other = copy.copy(self)
        other.storage = copy.deepcopy(self.storage)
        other.restart()
        return other

    def changes(self):
        history = self.runner.snapshot().drift[MODEL].history
        return [change for change in history if change.kind == "input"]

    def broken(self):
        alarms = self.runner.snapshot().drift[MODEL].status.inputs.alarms
        return [(alarm.input, alarm.reason) for alarm in alarms]


def orders(start, count, per_second=1):
    """A shop's orders from this row on. The weight goes with the price, and so does the answer."""
    rng, numbers = np.random.default_rng(start), np.arange(start, start + count)
    price = rng.lognormal(3, 0.6, count).round(2)
    columns = {
        "timestamp": T0 + numbers // per_second,
        "prediction": np.where(price > 30, "check", "ship"),
        "price": price,
        "weight": (price * rng.lognormal(0, 0.3, count)).round(1),
        "items": np.ceil(price * rng.lognormal(-2, 0.3, count)),
        "country": rng.choice(["Andorra", "Belize", "Chad"], count, p=[0.5, 0.3, 0.2]),
        "note": [json.dumps(own) for own in rng.integers(10**9, size=(count, 2)).tolist()],
    }
    return pd.DataFrame(columns, numbers)


@cache
def _learned():
    task = Feed(FIELDS)
    task.read_rows(orders(0, 3000))
    return task


def having_learned():
    """A task that has read 3,000 healthy orders."""
    return _learned().fork()
