"""The history's days and weeks hold what a pandas join gives."""

import json
import random
from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import pandas as pd
import pytest

from monitor.engine.events import SEPARATOR
from monitor.findings.periods import Timeline
from monitor.outputs import history as of_query
from monitor.outputs.schema import to_json
from monitor.store.rocks import RocksStore
from tests.support.evaluation import Evaluate
from tests.support.modes import MODES, counted
from tests.support.oracle import L, P
from tests.support.task import T0, MemoryStorage, Task

DAY = 86_400
MIDNIGHT = -T0 % DAY  # of UTC, in a task's time
MODEL = f"m{SEPARATOR}unknown"


def history(view, **query):
    """By the start of each step: its cells, and whether it is whole."""
    answer = json.loads(to_json(of_query.of_days(view, {"window": "400d"} | query)))
    return {
        pd.Timestamp(step["from"]): (
            {(t, p): n for t, row in step["confusion"].items() for p, n in row.items()},
            step["complete"],
        )
        for model in answer["models"]
        for step in model["steps"]
    }


def cells(view, **query):
    return [own for own, _ in history(view, **query).values()]


@pytest.fixture
def in_mode(tmp_path, capsys):
    def count(mode, batches, **settings):
        is_kept_open = patch("monitor.cli.evaluate.replay.RocksStore", lambda _: nullcontext(store))
        with is_kept_open:
            return counted(mode, Evaluate(tmp_path, capsys), batches, **settings)

    with RocksStore(tmp_path / "kept") as store:
        yield count


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_days_and_weeks_equal_a_join_across_both_changes_of_the_clock(in_mode, mode, zone):
    rng, rows = random.Random(1), []
    for night in ("2024-03-10", "2024-11-03"):
        for _ in range(150):
            time = int(pd.Timestamp(night, tz="UTC").timestamp()) + rng.randrange(-48, 72) * 3600
            rows.append((len(rows), time - 60, time, *rng.choices("abc", k=3), rng.choice("xy")))
    columns = ["id", "made", "timestamp", "prediction", "label", "corrected", "shop"]
    frame = pd.DataFrame(rows, columns=columns).sort_values("timestamp")
    frame["w"] = frame["id"] % 4 + 1
    late = frame[::3].assign(label=frame["corrected"], timestamp=frame["timestamp"].max() + DAY)
    made = frame[["id", "prediction", "shop", "w"]].assign(timestamp=frame["made"])
    labels = (own[["id", "timestamp", "label"]] for own in (frame, late))
    batches = [("predictions", made), *(("labels", own) for own in labels)]
    view = in_mode(
        mode,
        [(stream, own.to_dict("records")) for stream, own in batches],
        history={"timezone": zone},
        join={"horizon": "300d"},
        slices={"shop": "shop"},
        predictions={"weight": "w"},
    )
    frame.loc[late.index, "label"] = late["label"]
    local = pd.to_datetime(frame["timestamp"], unit="s", utc=True).dt.tz_convert(zone)
    for step, unit in ("1d", "D"), ("7d", "W"):
        starts = local.dt.tz_localize(None).dt.to_period(unit).dt.start_time.dt.tz_localize(zone)
        for query, own in (
            ({}, frame),
            ({"slice": "shop", "slice_value": "x"}, frame[frame.shop == "x"]),
        ):
            expected = {
                start: group.groupby(["label", "prediction"])["w"].sum().to_dict()
                for start, group in own.groupby(starts)
            }
            found = history(view, step=step, **query)
            assert {start: own for start, (own, _) in found.items()} == expected


@pytest.mark.parametrize("mode", MODES)
def test_a_days_tags_are_those_of_a_window_with_the_same_pairs(in_mode, mode):
    tags = [["a"], ["a", "b"], [], ["b", "c"]]
    made = [{"id": n, "prediction": tags[n % 4], "shop": "xy"[n % 2]} for n in range(24)]
    labels = [{"id": n, "label": tags[n % 3]} for n in range(24)]
    settings = {"kind": "multilabel", "slices": {"shop": "shop"}}
    view = in_mode(mode, [("predictions", made), ("labels", labels)], **settings)
    timeline, ever = Timeline(view), view.windows["all"][MODEL]
    day = timeline.span(timeline.current(1)).summary(MODEL)
    assert day.plain.pairs == 24 and day.cells == ever.cells
    assert day.slices("shop")["x"].cells == ever.slices("shop")["x"].cells


def test_the_first_day_and_today_are_not_whole():
    task = Task()
    for day in range(3):
        task.now = MIDNIGHT + day * DAY + 60
        task.read_pairs({("a", "a"): 1})
    assert [is_whole for _, is_whole in history(task.view()).values()] == [False, True, False]


def test_a_new_time_zone_leaves_the_old_days_and_their_corrections_as_they_are():
    task, evening = Task(), MIDNIGHT + 3600  # in New York it is still the day before
    task.read(P("old", evening, "a"), L("old", evening, "a"), at=evening)
    task.restart(history={"timezone": "America/New_York"})
    later = evening + 3 * DAY
    task.read(L("old", later, "b"), P("new", later, "b"), L("new", later, "b"), at=later)
    found = history(task.view())
    assert [(str(start), own) for start, (own, _) in found.items()] == [
        ("2023-11-15 00:00:00+00:00", {("b", "a"): 1}),
        ("2023-11-17 05:00:00+00:00", {("b", "b"): 1}),
    ]


def test_old_days_are_deleted_and_a_correction_does_not_bring_them_back():
    task = Task(history={"days": 2}, join={"horizon": "30d"})
    for day in range(10):
        time = MIDNIGHT + day * DAY
        task.read(P(str(day), time, "a"), L(str(day), time, "a"), at=time)
    task.restart(history={"days": 400}, join={"horizon": "30d"})
    task.read(L("0", task.now, "b"))
    assert cells(task.view()) == 4 * [{("a", "a"): 1}]
    assert sum(key.startswith(b"Tzd") for key in task.storage.data) == 4


def test_a_wrong_clock_deletes_no_day():
    task = Task(history={"days": 2})
    task.read_pairs({("a", "a"): 1})
    task.advance(900 * DAY)
    task.read(L("#0", 1, "b"))
    assert cells(task.view(), at=str(T0)) == [{("a", "a"): 1}]


@pytest.mark.slow
def test_a_step_does_not_rewrite_a_large_day():
    class Metered(MemoryStorage):
        written = 0

        def write(self, changes):
            self.written += sum(len(v or b"") for k, v in changes.items() if k.startswith(b"Tz"))
            super().write(changes)

    task, expected = Task(storage := Metered()), Counter()
    many = {(str(t), str(p)): 1 for t in range(50) for p in range(50)}
    for pairs in many, *({(str(n % 50), str(n // 5)): 1} for n in range(150)):
        task.read_pairs(pairs)
        expected.update(pairs)
    assert cells(task.view()) == [expected]
    assert storage.written < 150 * len(many) * 16 / 10
