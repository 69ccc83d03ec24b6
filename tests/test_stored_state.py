"""State stored by a release opens, whole, in every later one."""

import itertools
import json
import shutil
import sys

import pytest

from monitor.config.load import parse_config, write_task
from monitor.engine.counts import probabilities
from monitor.engine.rows import Extra
from monitor.engine.sparse_counts import total
from monitor.findings.periods import Timeline
from monitor.outputs.metrics import render_metrics
from monitor.sources.kafka.reader import Place
from monitor.store.catalog import FORMAT_VERSION
from monitor.store.rocks import RocksStore
from tests.support import oracle
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.state_fixture import FIXTURES, events
from tests.support.task import T0, Task, open_tasks, task_config


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    """The tasks as of when they were stored, the metrics that they had, and their events."""
    fixture = shutil.copytree(FIXTURES / f"state-{request.param}", tmp_path / "fixture")
    about = json.loads((fixture / "about.json").read_text())
    config = parse_config(json.dumps(about["config"]))
    with RocksStore(fixture / "store") as store:
        prefixes = open_tasks(store, config.tasks)
        tasks = {n: Task(store, prefixes[n], **t) for n, t in about["config"]["tasks"].items()}
        for task in tasks.values():
            task.now = about["time"] - T0
        raw_predictions, raw_labels = events(about["end"])
        predictions = [P(str(e["id"]), e["timestamp"], e["prediction"]) for e in raw_predictions]
        labels = [L(str(e["id"]), e["timestamp"], e["label"]) for e in raw_labels]
        yield tasks, Metrics((fixture / "metrics.txt").read_text()), predictions, labels


def test_it_gives_the_metrics_and_offsets_that_it_had(stored):
    tasks, then, *_ = stored
    now = Metrics(render_metrics([tasks["live"].view()]))
    for window in ("1h", "24h", "all"):
        assert now.confusion(window) == then.confusion(window, task="live") != {}
    for name, labels in [
        ("slice_pairs", {"window": "all", "slice_value": "1"}),
        ("label_coverage", {"window": "24h"}),
        ("label_delay_median_seconds", {"window": "24h"}),
        ("class_drift_active", {"class_": "rare"}),
        ("monitor_pending_predictions", {}),
        ("monitor_waiting_labels", {"reason": "no_prediction"}),
        ("monitor_rejected_events_total", {"stream": "labels", "reason": "undecodable"}),
    ]:
        assert now.value(name, **labels) == then.value(name, task="live", **labels), name
    assert now.value("class_drift_active", class_="rare") == 1
    positions = Place(tasks["live"].runner.offsets).mark.positions()
    assert sum(positions.values()) == then.total("monitor_events_total", task="live")


def test_the_keys_that_an_upgrade_may_need_are_not_refused(stored):
    tasks, then, *_ = stored
    live, reading = tasks["live"], {"output": "logits", "names": None, "class_pattern": "(.*)"}
    settings = json.loads(write_task(live.config)) | {"predictions": reading}
    configs = {"live": task_config(**settings), "settled": tasks["settled"].config}
    assert open_tasks(live.storage, configs)["live"] == live.prefix
    live.restart(**settings)
    now = Metrics(render_metrics([live.view()]))
    assert now.confusion("all") == then.confusion("all", task="live")


@pytest.mark.slow
def test_its_drift_alarm_and_baselines_go_on(stored):
    task = stored[0]["live"]

    def after(found, missed):
        for _ in range(5):
            task.read_pairs(
                {("ok", "ok"): 600, ("rare", "rare"): found, ("rare", "ok"): missed}, "default"
            )
            task.advance(task.now + 70)
            task.restart()
        (report,) = task.view().snapshot.drift.values()
        return report.status

    began_us = after(0, 100).class_alarms["rare"].began_us
    assert began_us < (T0 + task.now - 350) * 1_000_000
    assert after(100, 0).quality.state == "quiet"
    assert after(50, 50).class_alarms["rare"].baseline_rate == pytest.approx(1, abs=0.01)


def test_every_score_of_the_long_windows_is_as_it_was(stored):
    tasks, then, *_ = stored
    tasks["live"].restart()
    now = Metrics(render_metrics([tasks["live"].view()]))

    def long_windows(metrics, task):
        return {
            (s.name, *sorted((s.labels | {"task": ""}).items())): s.value
            for s in metrics.samples
            if s.labels.get("task") == task and s.labels.get("window") in ("24h", "all")
        }

    expected = long_windows(then, "live")
    assert {"classifier_roc_auc", "classifier_estimated_accuracy"} <= {key[0] for key in expected}
    found = long_windows(now, "t")
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, abs=1e-12)
    added = {(key[0], found[key]) for key in found.keys() - expected.keys()}
    assert added <= {("classifier_implied_share", 0), ("classifier_delay_corrected", 0)}


def test_withdrawing_its_labels_takes_away_exactly_what_they_had_added(stored):
    tasks, _, _, labels = stored
    task = tasks["live"]
    task.read(*(L(label.id, task.now, None) for label in labels))
    view = task.view()
    for window in ("1h", "all"):
        (summary,) = view.windows[window].values()
        assert (summary.cells, summary.slices("shop"), summary.delay_s(0.5)) == ({}, {}, None)
        assert view.assessment(view.models[0]).windows[window].pairs == 0
    (counts,) = view.snapshot.counts.values()
    assert not probabilities.PAIRS_LAYOUT.of(total(counts.totals["all"]))


def test_correcting_its_pairs_leaves_no_day_with_a_negative_count(stored):
    tasks, _, _, labels = stored
    task = tasks["live"]
    task.now += 1
    task.read(*(L(label.id, task.now, None) for label in labels))
    task.read_pairs({("ok", "rare"): 2}, "default")
    timeline = Timeline(task.view())
    today = timeline.current(1).start
    (summary,) = timeline.span(range(today - 3, today + 1)).summaries.values()
    assert (summary.cells, summary.labelled) == ({("ok", "rare"): 2}, 2)
    assert not timeline.span(range(today - 1, today)).is_whole


def test_its_cases_can_still_be_labelled_corrected_and_matched(stored):
    tasks, _, predictions, labels = stored
    task = tasks["live"]
    now = T0 + task.now
    more = [L("0", now, "rare"), L("1", now, "rare"), L("2", now, None)]
    late = P("early", now, "rare", "default")
    task.read(*(event._replace(time=task.now) for event in [*more, late]))
    cases = oracle.batch_join([*predictions, late], labels + more, 86_400)
    assert task.cells("24h", "default") == oracle.confusion(cases)


def test_its_open_cases_count_once_if_they_are_sent_again_after_their_end(stored):
    tasks, _, predictions, labels = stored
    task = tasks["settled"]
    task.advance(task.now + 2 * 86_400)
    before = task.cells("all", "default")
    again = [each._replace(model="default") for each in predictions] + labels
    task.read(*(event._replace(time=event.time - T0) for event in again))
    task.advance(task.now + 120)
    assert task.cells("all", "default") == before != {}


def test_its_timers_still_fire(stored):
    tasks, _, predictions, labels = stored
    task = tasks["settled"]
    task.advance(task.now + 86_400 + 120)
    cases = oracle.batch_join(predictions, labels, 86_400)
    expected = oracle.confusion(case._replace(truth=case.truth or "ok") for case in cases)
    assert task.cells("all", "default") == expected
    assert task.health.unmatched["no_prediction"] == 1


class Killed(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_migration_is_whole_whichever_write_is_its_last(version, tmp_path):
    """The counts are converted when a task is opened, and a case when it is next loaded."""
    fixture = FIXTURES / f"state-{version}"
    about = json.loads((fixture / "about.json").read_text())
    now = about["time"] - T0
    corrections = [L(str(n), now, "rare") for n in range(0, 300, 3)]

    def migrate(store):
        prefixes = open_tasks(store, parse_config(json.dumps(about["config"])).tasks)
        tasks = [Task(store, prefixes[n], **own) for n, own in about["config"]["tasks"].items()]
        for task in tasks:
            task.read(*corrections, at=now)
        return tasks

    def outcome(writes):
        """Whether it was killed after so many, and what the next start then arrives at."""
        directory = shutil.copytree(fixture / "store", tmp_path / str(writes))
        with RocksStore(directory) as store, pytest.MonkeyPatch.context() as patch:
            left, write, was_killed = iter(range(writes)), store.write, False

            def dying(*changes, **options):
                if next(left, None) is None:
                    raise Killed
                write(*changes, **options)

            patch.setattr(store, "write", dying)
            try:
                migrate(store)
            except Killed:
                was_killed = True
        with RocksStore(directory) as store:
            live, settled = migrate(store)
            settled.advance(now + 86_400 + 120)
            samples = Metrics(render_metrics([live.view()])).samples
            scores = [own for own in samples if "_monitor_" not in own.name]
            return was_killed, scores, [own.cells("all", "default") for own in (live, settled)]

    made, labelled = events(about["end"])
    cases = oracle.batch_join(
        [P(str(e["id"]), e["timestamp"], e["prediction"]) for e in made],
        [L(str(e["id"]), e["timestamp"], e["label"]) for e in labelled]
        + [each._replace(time=about["time"]) for each in corrections],
        86_400,
    )
    implied = [case._replace(truth=case.truth or "ok") for case in cases]
    _, undisturbed, _ = outcome(0)
    for writes in itertools.count(1):
        was_killed, scores, cells = outcome(writes)
        assert cells == [oracle.confusion(cases), oracle.confusion(implied)]
        assert scores == undisturbed
        if not was_killed:
            break
    assert writes >= 3


def test_no_two_extras_share_a_number():
    modules = [module for name, module in sys.modules.items() if name.startswith("monitor.")]
    extras = {id(x): x for own in modules for x in vars(own).values() if isinstance(x, Extra)}
    assert sorted(extra.number for extra in extras.values()) == list(range(9))
