"""A task with some weeks of steady traffic, and then one more that a test chooses."""

import numpy as np

from monitor.engine.events import STREAMS
from tests.support.task import T0, Task, record

WEEK = 7 * 86_400
MONDAY = (4 * 86_400 - T0) % WEEK  # 2023-11-20, in a task's time
SHOPS = {"north": 0.95, "south": 0.95, "=hard": 0.6}  # with their accuracy
SETTINGS = {"slices": {"shop": "shop", "till": "till"}, "windows": ["24h"]}


def week(number, shares=(0.45, 0.45, 0.1), recall=1, pairs=600, version="1", **accuracy):
    """Rows with a prediction and its label. `recall` scales that of the class c."""
    rng, rows = np.random.default_rng(number), []
    for n, shop in enumerate(rng.choice(list(SHOPS), pairs, p=shares).tolist()):
        truth, chance = n % 3, (SHOPS | accuracy)[shop]
        is_right = rng.random() < chance * (recall if truth == 2 else 1)
        rows.append(
            {
                "id": f"{number}/{n}",
                "timestamp": T0 + MONDAY + number * WEEK + n * WEEK // pairs,
                "label": "abc"[truth],
                "prediction": "abc"[truth if is_right else truth - 1],
                "shop": shop,
                "till": str(n % 2),
                "model_version": version,
            }
        )
    return rows


def read_weeks(task, *weeks):
    """It ends at the start of the next week. The detectors are not run."""
    for rows in weeks:
        task.now = rows[-1]["timestamp"] - T0
        task.submit(*([record(row, task.next_offset()) for row in rows] for _ in STREAMS))
    task.now += (MONDAY - task.now) % WEEK
    return task


def steady(weeks, **settings):
    return read_weeks(Task(**SETTINGS | settings), *map(week, range(weeks)))
