"""The record of past scores, and the usual range that comes from it."""

import random
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.usual import coverage, simulated
from monitor.drift.detectors import stored_pasts
from monitor.drift.past import HOUR_US, MOST_CELLS, Past
from monitor.engine import keys
from monitor.engine.events import DAY_US, SECOND
from monitor.engine.ticks.status import Change
from monitor.engine.ticks.ticks import TickKey
from monitor.outputs.metrics import render_metrics
from monitor.outputs.report import json_report
from tests.support.evaluation import Evaluate
from tests.support.exposition import Metrics
from tests.support.modes import MODES, counted
from tests.support.task import T0, Task, record, task_config

ACCURACY = "accuracy", None
START = -T0 % 3600  # a full hour


def hours(count, size=20, answer=lambda rng: rng.choice("aab"), seed=0):
    """For each hour its pairs, which are wrong at that hour's own rate."""
    rng, rows = random.Random(seed), []
    for hour in range(count):
        rate, time = rng.uniform(0, 0.6), T0 + START + 3600 * hour + 5
        for n in range(size):
            truth = answer(rng)
            said = answer(rng) if rng.random() < rate else truth
            weight = rng.choice([1, 2, 8])
            rows.append((hour, f"{hour}.{n}", time + n // 10 * 600, truth, said, weight))
    return pd.DataFrame(rows, columns=["hour", "id", "timestamp", "label", "prediction", "weight"])


def sides(cases):
    columns = {"predictions": ["prediction", "weight"], "labels": ["label"]}
    return [(s, cases[["id", "timestamp", *own]].to_dict("records")) for s, own in columns.items()]


def served(cases, task):
    for _, own in cases.groupby("hour"):
        task.now = int(own["timestamp"].max()) - T0 + 20
        task.submit(*([record(e, task.next_offset()) for e in side] for _, side in sides(own)))
        task.advance(task.now)
    return task


def past_of(task):
    (past,) = stored_pasts(task.config.rules(), task.storage, task.prefix).values()
    return past


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "weights", "tags", "many classes"])
def test_past_scores_equal_scikit_learns(kind):
    answer, size, settings = {
        "plain": (lambda rng: rng.choice("aab"), 20, {}),
        "weights": (lambda rng: rng.choice("aab"), 20, {"predictions": {"weight": "weight"}}),
        "tags": (lambda rng: rng.sample("abcd", 2), 20, {"kind": "multilabel"}),
        "many classes": (lambda rng: str(rng.randrange(MOST_CELLS)), 50, {}),
    }[kind]
    cases = hours(40, size, answer)
    past = past_of(served(cases, Task(**settings)))
    for name, score, options in [
        ("accuracy", metrics.accuracy_score, {}),
        ("macro_f1", metrics.f1_score, {"average": "macro"}),
    ]:
        read = past.readings(DAY_US, (name, None))
        assert len(read.ends) >= 6
        for end, value in zip(read.ends / SECOND, read.values, strict=True):
            own = cases[cases["timestamp"].between(end - 86_400, end, inclusive="left")]
            columns = own["label"], own["prediction"]
            if kind == "tags":
                columns = map(MultiLabelBinarizer(classes=list("abcd")).fit_transform, columns)
            weights = own["weight"] if kind == "weights" else None
            assert value == pytest.approx(score(*columns, sample_weight=weights, **options), 1e-5)


@pytest.mark.slow
def test_the_range_is_the_same_in_every_mode_and_is_published(tmp_path, capsys):
    evaluate = Evaluate(tmp_path, capsys)
    cases = hours(30)
    batches = [side for _, own in cases.groupby("timestamp") for side in sides(own)]
    views = [counted(mode, evaluate, batches) for mode in MODES]
    by_hour = (cases["label"] == cases["prediction"]).groupby(cases["hour"]).mean()[1:-1]
    for view in views:
        series = Metrics(render_metrics([view]))
        windows = json_report(view).models[0].windows
        for end, expected in ("lower", by_hour.min()), ("upper", by_hour.max()):
            (found,) = series.select(f"accuracy_usual_{end}", window="1h")
            assert found.value == pytest.approx(expected, abs=0.02)
            assert getattr(windows["1h"], f"accuracy_usual_{end}") == found.value
            assert set(getattr(windows["1h"], f"macro_fbeta_usual_{end}")) == {"0.5", "2"}
            assert not series.select(f"accuracy_usual_{end}", window="24h")
        assert view.usual(view.models[0], "1h") == views[0].usual(view.models[0], "1h")


@pytest.mark.slow
def test_accepting_starts_the_range_again():
    cases = hours(50)
    task = served(cases[cases["hour"] < 25], Task())
    (model,) = task.view().models
    assert task.view().usual(model, "1h")
    accept_at = pd.Timestamp(T0 + task.now + 60, unit="s", tz="UTC").isoformat()
    task.restart(drift={"accept_at": accept_at})
    assert not served(cases[cases["hour"] == 25], task).view().usual(model, "1h")
    task.restart()
    assert not task.view().usual(model, "1h")
    assert served(cases[cases["hour"] > 25], task).view().usual(model, "1h")


def test_the_record_is_not_written_at_every_feed():
    task = served(hours(3), Task(windows=["1h"]))
    (key,) = (key for key in task.storage.data if key.startswith(task.prefix + keys.PAST))
    task.read_pairs({("a", "a"): 5}, model="default")
    before = task.storage.data[key]
    task.advance(task.now + 20)
    assert task.storage.data[key] is before


def fed(days, accuracy, alarm=lambda day: None):
    past = Past(task_config(windows=["24h"]).rules())
    for quarter in range(4 * days):
        right = round(100 * accuracy(quarter / 4))
        counts = [(TickKey("m", "a", "a"), right), (TickKey("m", "a", "b"), 100 - right)]
        past.observe(quarter * 6 * HOUR_US, counts, lambda day=quarter / 4: alarm(day))
    return past


@pytest.mark.parametrize("length", [0.75, 30])
def test_a_bad_day_is_usual_and_a_lasting_fault_never_becomes_so(length):
    alarm = Change("quality", None, True, 25 * DAY_US, 25 * DAY_US + HOUR_US)
    for days in 27, 57:
        past = fed(
            days,
            lambda day: 0.5 if 25 <= day < 25 + length else 0.9,
            lambda day: alarm if 25 < day <= 25 + length else None,
        )
        lower, upper = past.usual()[DAY_US][ACCURACY]
        assert (lower < 0.8 if length < 1 else lower == 0.9) and upper == 0.9


@pytest.mark.slow
def test_only_the_last_half_year_is_kept():
    past = fed(400, lambda day: 0.5 if day < 200 else 0.9)
    assert past.usual()[DAY_US][ACCURACY] == (0.9, 0.9)
    assert len(past.readings(DAY_US, ACCURACY).ends) == 4 * 182


def test_a_short_window_is_read_at_every_part_of_the_hour():
    past = Past(task_config(windows=["5m"]).rules())
    for minute in range(26 * 60):
        past.observe(minute * 60 * SECOND, [(TickKey("m", "a", "a"), 1)])
    read = past.readings(300 * SECOND, ACCURACY)
    assert set(read.pairs) == {5} and len(Counter(read.ends % HOUR_US)) == 12


def test_a_clock_that_is_set_back_takes_its_readings_along():
    past = fed(30, lambda day: 0.9)
    for hour in range(240, 300):
        past.observe(hour * HOUR_US, [(TickKey("m", "a", "a"), 1)])
    ends = past.readings(DAY_US, ACCURACY).ends
    assert (np.diff(ends) > 0).all() and ends[-1] == 294 * HOUR_US


@pytest.mark.slow
@pytest.mark.parametrize("is_cyclic", [False, True])
def test_the_range_holds_most_days_that_follow(is_cyclic):
    cases = simulated(is_cyclic, days=250, daily=300)
    cases["label_time"] = cases["label_time"].dt.floor("6h")
    found = coverage(cases, task_config(windows=["24h"]))
    assert found.days > 200 and 0.9 <= found.held <= 0.98
