"""Estimates follow what the probabilities mean now, and lose nothing while that stays the same."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

from monitor.engine.sparse_counts import total
from tests.support.modes import MODES, counted
from tests.support.scored import MODEL, binary, by_name, read_scored
from tests.support.task import T0, Task, record

FRAUD = {"classes": ["ok", "fraud"], "positive_class": "fraud", "windows": ["5m"]}
DAY = 86_400


def worse(seed, size):
    """The same probabilities, of which a fifth now have the other outcome."""
    flips = np.random.default_rng(seed).random(size) < 0.2
    other = {"ok": "fraud", "fraud": "ok"}
    rows = zip(binary(seed, size), flips, strict=True)
    return [row._replace(truth=other[row.truth]) if flip else row for row, flip in rows]


def predictions(rows, at):
    own = {"timestamp": T0 + at, "model": "m"}
    return [
        own | {"id": f"{at}-{n}", "prediction": r.predicted, "scores": r.scores, "w": 1 + n % 3}
        for n, r in enumerate(rows)
    ]


def labels(rows, at, delay):
    own = {"timestamp": T0 + at + delay}
    return [own | {"id": f"{at}-{n}", "label": row.truth} for n, row in enumerate(rows)]


def estimate(view):
    return by_name(view.assessment(MODEL).windows["5m"].estimates)["accuracy"]


def accuracy(rows):
    return accuracy_score([row.truth for row in rows], [row.predicted for row in rows])


@pytest.mark.slow
@pytest.mark.parametrize("weights", [{}, {"weight": "w"}], ids=["plain", "weighted"])
def test_after_a_change_every_mode_learns_from_the_late_labels_since_then(evaluate, weights):
    periods = [binary(n, 1500) for n in range(4)] + [worse(n, 700) for n in (5, 6)]
    batches = []
    for number, rows in enumerate(periods):
        at = 20 * DAY * number
        batches += [("predictions", predictions(rows, at)), ("labels", labels(rows, at, 2 * DAY))]
    batches.append(("predictions", predictions(newest := worse(7, 2000), 120 * DAY)))
    views = [counted(mode, evaluate, batches, **FRAUD, predictions=weights) for mode in MODES]
    assert [view.assessment(MODEL).calibration_pairs for view in views] == [1400] * 3
    assert [estimate(view) for view in views] == pytest.approx([estimate(views[0])] * 3)
    assert estimate(views[0]) == pytest.approx(accuracy(newest), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("step", [120, 3600, 10 * DAY])
def test_a_steady_stream_keeps_all_its_pairs_and_each_change_is_followed(step):
    task = Task(**FRAUD)
    for number in range(20):
        read_scored(task, binary(number, 300), at=number * step)
        assert task.view().assessment(MODEL).calibration_pairs == 300 * (number + 1)
    for first, model in ((20, worse), (30, binary)):
        for number in range(first, first + 10):
            read_scored(task, model(number, 300), at=number * step)
        assert 1000 <= task.view().assessment(MODEL).calibration_pairs <= 3300
        assert estimate(task.view()) == pytest.approx(accuracy(model(0, 20_000)), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("late", ["mistakes", "successes"])
def test_outcomes_that_are_reported_late_do_not_pass_for_a_change(late):
    task, due = Task(**FRAUD), {}
    for day in range(14):
        rows, task.now = binary(day, 1500), day * DAY
        for delay in (0, 3):
            own = zip(labels(rows, task.now, delay * DAY), rows, strict=True)
            is_wrong = (late == "mistakes") == bool(delay)
            chosen = [label for label, r in own if (r.truth != r.predicted) == is_wrong]
            due.setdefault(day + delay, []).extend(chosen)
        task.submit(*([record(e) for e in own] for own in (predictions(rows, task.now), due[day])))
    assert task.view().assessment(MODEL).calibration_pairs == task.summary().confusion.pairs


def test_corrected_labels_leave_no_trace_of_a_change():
    task, rows = Task(**FRAUD), binary(2, 1500)
    read_scored(task, binary(1, 3000), at=0)
    task.now = DAY
    task.submit(
        *(
            [record(e) for e in own]
            for own in (predictions(rows, DAY), labels(worse(2, 1500), DAY, 0))
        )
    )
    assert task.view().assessment(MODEL).calibration_pairs == 1500
    task.advance(DAY + 60)
    task.restart()
    task.submit([], [record(event) for event in labels(rows, DAY, 1)])
    assert task.view().assessment(MODEL).calibration_pairs == 4500
    task.submit([], [record(event | {"label": None}) for event in labels(rows, DAY, 2)])
    history = task.view().snapshot.counts[MODEL].history
    assert [sum(bool(total(counts)) for counts in own.values()) for own in history.values()] == [
        0,
        1,
        1,
    ]
