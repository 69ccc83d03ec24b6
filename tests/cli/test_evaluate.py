import contextlib
import json
import os
import pty
import random
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from tests.support import oracle
from tests.support.evaluation import as_csv, as_json_lines, iso, rows_of, untidy_events
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.task import T0

ROOT = Path(__file__).parents[2]
SPANS = {"5m": 300, "1h": 3600, "all": None}
SETTINGS = {"join": {"horizon": "10m"}, "windows": ["5m", "1h"]}
COMMAND = [sys.executable, "-m", "monitor", "evaluate"]
BOTH = "id,prediction,label,timestamp\n1,é,é,1700000000\n2,é,b,1700009000\n"


def expected_cells(predictions, labels, at, window, model):
    known = ([event for event in events if event.time <= at] for events in (predictions, labels))
    span = SPANS[window]
    return oracle.confusion(
        case
        for case in oracle.batch_join(*known, horizon=600)
        if case.model == model
        and (not span or oracle.in_window(T0 + case.pair_time, T0 + at, span))
    )


@pytest.mark.parametrize("at", [None, 5000])
@pytest.mark.parametrize(
    ("write", "truths"), [(as_csv, "abc"), (as_json_lines, [*"abcabc", None])], ids=["csv", "json"]
)
def test_json_and_prometheus_outputs_equal_the_oracle(evaluate, write, truths, at):
    events = untidy_events(1, truths=truths)
    files = [write(rows_of(some)) for some in events]
    options = ["--at", iso(at)] if at else []
    result = evaluate(*files, *options, **SETTINGS)
    metrics = Metrics(evaluate(*files, *options, output="prometheus", **SETTINGS).out)
    at = at or max(event.time for some in events for event in some)
    assert result.report["at"] == iso(at)
    assert result.report["events"]["labels"]["after_at"] == sum(e.time > at for e in events[1])
    assert [model["model"] for model in result.report["models"]] == ["m", "n"]
    known = ([event for event in some if event.time <= at] for some in events)
    pairs = [case for case in oracle.batch_join(*known, horizon=600) if case.truth]
    delays = [case.pair_time - case.prediction_time for case in pairs]
    assert metrics.value("monitor_label_delay_seconds_count") == len(delays)
    assert metrics.value("monitor_label_delay_seconds_sum") == pytest.approx(sum(delays))
    for model in result.report["models"]:
        for window, scores in model["windows"].items():
            labels = {"window": window, "model": model["model"]}
            cells = expected_cells(*events, at, **labels)
            assert result.cells(**labels) == metrics.confusion(**labels) == cells
            for name, value in oracle.headline(cells).items() if cells else ():
                beta = {"beta": "2"} if name == "macro_fbeta" else {}
                assert (scores[name]["2"] if beta else scores[name]) == pytest.approx(value)
                assert metrics.value(name, **labels, **beta) == pytest.approx(value)


def test_the_table_shows_the_oracles_scores_and_matrix(evaluate):
    predictions, labels = untidy_events(2)
    predictions = [p for p in predictions if p.model == "m"]
    files = as_csv(rows_of(predictions)), as_csv(rows_of(labels))
    text = evaluate(*files, "--at", iso(6000), "--window", "1h", output="table", **SETTINGS).out
    lines = [" ".join(line.split()) for line in text.splitlines()]
    cells = {window: expected_cells(predictions, labels, 6000, window, "m") for window in SPANS}
    titles = ["Accuracy", "Balanced accuracy", "Macro-F1", "Macro-F2"]
    columns = [oracle.headline(some).values() for some in cells.values()]
    for title, *values in zip(titles, *columns, strict=True):
        assert " ".join([title, *(f"{value:.3f}" for value in values)]) in lines
    order = next(line for line in lines if line.startswith("True \\ predicted")).split()[3:]
    assert sorted(order) == ["a", "b", "c"]
    for truth in order:
        assert " ".join([truth, *(str(cells["1h"][truth, p]) for p in order)]) in lines


@pytest.mark.usefixtures("quoting")
def test_the_table_says_what_was_unmatched_or_rejected_and_why(evaluate):
    predictions = "id,prediction\n1,a\n2,a\n3,a\n,a\n4,0.83\n"
    text = evaluate(predictions, "id,label\n1,a\n9,a\n", output="table").out
    assert re.search(r"rejected +2 +0\nunmatched +2 +1\n", text)
    assert "1 rejected as no_id, the first on line 5" in text
    assert re.search(r"1 rejected as bad_class, the first on line 6: '0.83'.*`threshold`", text)


def test_an_event_without_a_time_takes_its_partners(evaluate):
    predictions = f"id,prediction,timestamp\n1,a,\n2,b,{iso(0)}\n3,c,\n4,d,\n5,e,{iso(-900)}\n"
    labels = f"id,label,timestamp\n1,a,{iso(0)}\n2,b,\n3,c,\n4,d,{iso(60)}\n5,e,\n"
    result = evaluate(predictions, labels, "--at", iso(0))
    assert result.cells("5m") == {("a", "a"): 1, ("b", "b"): 1}
    assert result.cells("1h") == {("a", "a"): 1, ("b", "b"): 1, ("e", "e"): 1}
    assert result.cells("all") == {("a", "a"): 1, ("b", "b"): 1, ("c", "c"): 1, ("e", "e"): 1}


def test_without_times_the_last_row_holds_and_pairs_are_in_all_only(evaluate):
    result = evaluate("id,prediction\n1,a\n1,b\n", "id,label\n1,c\n1,d\n")
    assert (result.cells("all"), result.cells("24h")) == ({("d", "b"): 1}, {})


def test_at_stands_for_the_watermark_so_silence_implies_a_label(evaluate):
    files = as_csv(rows_of([P("1", 0, "a"), P("2", 500, "b")])), "id,label,timestamp\n"
    settings = {"join": {"horizon": "10m", "implied_label": "ok"}}
    assert evaluate(*files, "--at", iso(599), **settings).cells() == {}
    assert evaluate(*files, "--at", iso(601), **settings).cells() == {("ok", "a"): 1}


def test_ids_and_classes_are_text_across_json_and_csv(evaluate):
    predictions = [(1, 1), (2, 1.0), ("3", "1"), (4, True), ("007", "007"), (2**64 + 1, " cat ")]
    labels = f"id,label\n1.0,1.0\n2,1\n 3 ,1\n4,true\n007,7\n7,x\n{2**64 + 1},cat\n{2**64},x\n"
    result = evaluate(as_json_lines([{"id": i, "prediction": p} for i, p in predictions]), labels)
    assert result.cells() == {("1", "1"): 3, ("true", "true"): 1, ("7", "007"): 1, ("cat",) * 2: 1}
    assert result.report["unmatched_labels"]["no_prediction"] == 2


@pytest.mark.slow
def test_drift_over_history_says_when_the_change_began(evaluate):
    rng, fault = random.Random(3), 18_000
    predictions, labels = [], []
    for time in range(0, 24_000, 2):
        truth = rng.choice("ab")
        is_right = rng.random() < (0.95 if time < fault else 0.7)
        predictions.append(P(str(time), time, truth if is_right else "ab"[truth == "a"]))
        labels.append(L(str(time), time + 5, truth))
    files = as_csv(rows_of(predictions)), as_csv(rows_of(labels))
    drift = evaluate(*files).report["models"][0]["drift"]
    first = next(change for change in drift["changes"] if change["kind"] == "quality")
    assert datetime.fromisoformat(first["began"]).timestamp() == pytest.approx(T0 + fault, abs=600)
    assert iso(fault) < first["at"] < iso(fault + 1800)
    assert first["began"] in evaluate(*files, output="table").out
    assert evaluate(*files, "--at", iso(fault)).report["models"][0]["drift"]["changes"] == []


def test_the_examples_work_with_the_shipped_config_in_both_forms(evaluate):
    reports = [
        evaluate.run(
            *(f"--{s}={ROOT / 'examples' / s}.{form}" for s in ("predictions", "labels")),
            *("--config", ROOT / "config.yaml", "--format", "json"),
        ).report
        for form in ("csv", "jsonl")
    ]
    for report in reports:  # they name the file and the line
        report["findings"] = [(own["code"], own["figures"]) for own in report["findings"]]
    assert reports[0] == reports[1]
    labels = reports[0]["events"]["labels"]
    assert labels["duplicate"] and labels["corrected"] and labels["rejected"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--task", "x"], "no task 'x'. Choose one with --task: t"),
        (["--window", "2h"], "not one of 5m, 1h, 24h, all"),
        (["--at", "noon"], "--at: 'noon' is not a time"),
        (["--labels", "x"], "or one FILE that holds both"),
        (["--dates", "dd/mm"], "Use dmy, mdy"),
        (["--encoding", "hex"], "is not an encoding"),
        (["--step", "1m"], "need --format openmetrics"),
    ],
)
def test_bad_usage_names_the_fix(evaluate, options, words):
    assert words in evaluate(BOTH, None, *options).refusal


def test_a_missing_file_is_named(evaluate):
    assert "nowhere: No such file" in evaluate(BOTH, evaluate.directory / "nowhere").refusal


@pytest.mark.parametrize("files", [["-"], ["--predictions=/dev/stdin", "--labels=/dev/stdin"]])
def test_one_pipe_serves_both_streams_in_any_locale_and_leaves_nothing(tmp_path, files):
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*COMMAND, *files], input=BOTH.encode(), capture_output=True, env=environment, check=True
    )
    assert re.search(rb"\nAccuracy .* 0\.500\n", done.stdout)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("output", ["table", "openmetrics"])
def test_a_closed_pipe_ends_the_command_quietly(evaluate, output):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, evaluate.write("both", BOTH), "--format", output]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_is_shown_progress_and_the_output_stays_clean(evaluate):
    screen, terminal = pty.openpty()
    command = [*COMMAND, evaluate.write("both", BOTH), "--format", "json"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while piece := file.read(4096):
                shown += piece
        assert json.load(run.stdout)["events"]["labels"]["read"] == 2
    assert b"Reading predictions" in shown


@pytest.mark.slow
@pytest.mark.parametrize("output", ["json", "openmetrics"])
@pytest.mark.parametrize("untidiness", ["none", "undated labels", "one busy id"])
def test_files_too_large_for_one_part_give_the_same_result(
    evaluate, monkeypatch, untidiness, output
):
    predictions, labels = map(rows_of, untidy_events(3))
    for number, row in enumerate(labels):
        if untidiness == "undated labels" and number % 2:
            row["timestamp"] = ""
        if untidiness == "one busy id" and number < 150:
            row["id"] = predictions[0]["id"]
    predictions[7]["timestamp"] = predictions[300]["timestamp"] = "never"
    files = as_csv(predictions), as_csv(labels)
    options = ["--step", "20m"] if output == "openmetrics" else []
    settings = SETTINGS | {"join": {"horizon": "10m", "implied_label": "a"}, "time_basis": "label"}
    whole = evaluate(*files, *options, output=output, **settings)
    monkeypatch.setattr("monitor.cli.evaluate.replay.PART_EVENTS", 50)
    monkeypatch.setattr("monitor.cli.evaluate.replay.PART_BYTES", 12_000)
    assert evaluate(*files, *options, output=output, **settings) == whole
    assert whole.status == 0 and "the first on line 9" in whole.err


def test_the_table_leads_with_the_period_the_state_and_the_findings_which_every_format_has(
    evaluate,
):
    pairs = [("a", "a"), ("b", "a"), ("c", "c")] * 100
    rows = [
        {"id": n, "timestamp": iso(n), "label": truth, "prediction": predicted}
        for n, (truth, predicted) in enumerate(pairs)
    ]
    content = as_csv([*rows, {**rows[0], "id": "x", "timestamp": "soon"}])
    report = evaluate(content).report
    found = {finding["code"]: finding for finding in report["findings"]}
    assert "the first on line 302" in found["rows_rejected"]["summary"]
    lead = evaluate(content, output="table").out.partition("\nWindow ")[0]
    assert lead.startswith(f"Task t, from {iso(0)} to {iso(299)}\n")
    assert report["models"][0]["state"] == "alarm" and "version unknown: alarm." in lead
    for code in ("class_collapsed", "rows_rejected"):
        assert f"({code}): {found[code]['summary']}\n    {found[code]['remedy']}\n" in lead
    assert "the first on line 302" in evaluate(content, output="html").out
