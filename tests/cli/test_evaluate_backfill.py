import re
import subprocess
from collections import defaultdict

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from monitor.cli.evaluate import backfill, time_order
from tests.support import oracle
from tests.support.evaluation import as_csv, as_json_lines, iso, rows_of, untidy_events
from tests.support.exposition import Metrics
from tests.support.oracle import P
from tests.support.programs import require
from tests.support.prometheus import Prometheus
from tests.support.task import T0

BOTH = f"prediction,label,timestamp\na,a,{iso(10)}\na,b,{iso(300)}\n"


def series(sample):
    return sample.name, frozenset(sample.labels.items())


def points(result):
    """By seconds after T0, then by series. This parser is strict about the order of lines."""
    assert result.status == 0, result.err
    found = defaultdict(dict)
    for family in text_string_to_metric_families(result.out):
        for sample in family.samples:
            found[int(float(sample.timestamp)) - T0][series(sample)] = sample.value
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"join": {"horizon": "10m"}, "slices": {"by": "model"}},
        {"join": {"horizon": "10m", "settle": "3m"}, "time_basis": "prediction"},
        {"join": {"horizon": "10m", "implied_label": "a"}},
        {"join": {"horizon": "10m", "implied_label": "a"}, "time_basis": "label"},
    ],
    ids=["by label", "by prediction", "implied", "implied by label"],
)
def test_each_point_is_what_at_gives(evaluate, monkeypatch, settings):
    monkeypatch.setattr(backfill, "BUFFERED_SAMPLES", 1000)
    monkeypatch.setattr(time_order, "EVENT_BYTES_PER_READ", 1)
    predictions, labels = untidy_events(4, cases=150, span=4000, truths=[*"abcabc", None])
    rows = rows_of([*predictions, P("once", 5, "a", "soon idle")]), rows_of(labels)
    for row in rows[0][::9] + rows[1][::7]:
        del row["timestamp"]
    for number, row in enumerate(rows[0]):
        top = 0.4 + number % 6 / 10
        row["scores"] = dict.fromkeys("abc", (1 - top) / 2) | {row["prediction"]: top}
    files = [as_json_lines(some) for some in rows]
    settings = {"windows": ["5m", "20m"], "estimates": {"min_pairs": 20}, **settings}
    history = points(evaluate(*files, "--step", "5m", output="openmetrics", **settings))
    assert len(history) >= 14
    assert any(name == "classifier_estimated_accuracy" for name, _ in history[max(history)])
    for time, values in history.items():
        metrics = Metrics(evaluate(*files, "--at", iso(time), output="prometheus", **settings).out)
        assert values == {
            series(sample): pytest.approx(sample.value, abs=1e-12)
            for sample in metrics.samples
            if not re.search("_monitor_|_drift_|_finding|_state$", sample.name)
        }


def test_points_are_the_multiples_of_the_step_between_from_and_at(evaluate):
    assert sorted(points(evaluate(BOTH, output="openmetrics"))) == [60, 120, 180, 240, 300]
    options = ["--from", iso(200), "--at", iso(500), "--step", "2m"]
    assert sorted(points(evaluate(BOTH, None, *options, output="openmetrics"))) == [240, 360, 480]


def test_a_class_stays_text_and_rejections_are_reported(evaluate):
    name = 'a"\\\n} 1'
    rows = [{"prediction": name, "label": name, "timestamp": time} for time in (iso(0), "noon")]
    result = evaluate(as_json_lines(rows), output="openmetrics")
    assert {dict(labels).get("class") for _, labels in points(result)[0]} == {None, name}
    assert "1 rejected as bad_time" in result.err


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("prediction,label\na,a\n", [], "there is no history"),
        (BOTH + "a,a,0\n", [], "From 1970-01-01T00:00:00Z"),
        (BOTH, ["--step", "1d"], "Give a shorter --step"),
        (BOTH, ["--step", "1500ms"], "not a whole number of seconds"),
        (BOTH, ["--extra-label", "job"], "is not NAME=VALUE"),
        (BOTH, ["--extra-label", "window=x"], "has `window` already"),
    ],
    ids=range(6),
)
def test_a_history_that_cannot_be_written_names_the_fix(evaluate, content, options, words):
    assert words in evaluate(content, None, *options, output="openmetrics").refusal


@pytest.mark.integration
def test_prometheus_answers_from_the_backfilled_history(evaluate, tmp_path):
    require("promtool", "prometheus")
    events = untidy_events(6, span=9000)
    options = ["--step", "5m", "--extra-label", "job=monitor", "--extra-label", "instance=a:1"]
    files = [as_csv(rows_of(some)) for some in events]
    history = evaluate.write("history", evaluate(*files, *options, output="openmetrics").out)
    server = Prometheus(tmp_path / "prometheus", {})
    command = ["promtool", "tsdb", "create-blocks-from", "openmetrics"]
    subprocess.run([*command, history, server.directory / "data"], check=True)
    selector = '{job="monitor", instance="a:1", model="m", window="1h", beta=~"2|"}'
    with server:
        for at in (1200, 4500, 8700):
            known = ([event for event in some if event.time <= at] for some in events)
            cells = oracle.confusion(
                case
                for case in oracle.batch_join(*known, horizon=7 * 86_400)
                if case.model == "m" and oracle.in_window(T0 + case.pair_time, T0 + at, 3600)
            )
            for name, expected in oracle.headline(cells).items():
                ((_, value),) = server.query(f"classifier_{name}{selector}", time=T0 + at)
                assert value == pytest.approx(expected)
