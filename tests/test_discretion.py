"""Without `http.show_ids`, no message repeats an event. tests/integration has the service."""

import json
import subprocess
import sys

import pytest

from monitor.decode.formats import open_decoder
from monitor.decode.records import REASONS, quoted
from tests.support import formats, marked
from tests.support.commands import monitor
from tests.support.evaluation import Evaluate, as_csv, as_json_lines
from tests.support.task import T0, task_config

STREAMS = ("predictions", "labels")


@pytest.fixture
def evaluate(tmp_path, capsys):
    return Evaluate(tmp_path, capsys)


@pytest.mark.slow
def test_no_rejection_and_no_file_repeats_a_marker(evaluate):
    reasons = set()
    for settings, *sides in marked.tasks(T0).values():
        files = []
        for stream, good in zip(STREAMS, sides, strict=True):
            records = formats.records(marked.with_markers(good, stream, settings, T0))
            batch = open_decoder(task_config(**settings), stream).decode(records, T0 * 10**6)
            faults = batch.rejections + batch.invalid_scores
            assert marked.traces("\n".join(fault.detail for fault in faults)) == []
            reasons |= {fault.reason for fault in faults}
            files.append(b"\n".join(record.value for record in records if record.value))
        result = evaluate(*files, output="html", **settings)
        assert " rejected as " in result.err
        assert marked.traces(result.out + result.err) == []
    at_limits = {reason for reason in REASONS if reason.startswith("too_") or "schema" in reason}
    assert reasons >= {*REASONS, "not_probabilities", "unknown_classes", "bad_value"} - at_limits


@pytest.mark.parametrize("write", [as_csv, as_json_lines])
@pytest.mark.parametrize("spelled", ["zqxj-{n:04}", "ZQXJ-{n}", "x-zqxj-{n}", "8675309{n}"])
def test_the_file_tells_why_ids_do_not_match_without_showing_one(evaluate, write, spelled):
    files = (
        write([{"id": f"zqxj-{n}", "prediction": "a", "ref": f"8675309{n}"} for n in range(40)]),
        write([{"id": spelled.format(n=n), "label": "a"} for n in range(40)]),
    )
    result = evaluate(*files, output="html")
    assert "No label has the id of a prediction" in result.out and "characters, like" in result.out
    assert marked.traces(result.out + result.err) == []


def test_a_row_in_the_place_of_a_header_is_not_repeated(evaluate):
    said = evaluate("zqxj7,cat\nb2,dog\n", "id,label\nb2,dog\n").refusal
    assert "<text of 5 characters, like aaaa9>, 'cat'" in said


def test_values_are_quoted_with_show_ids_and_by_check(evaluate):
    file = evaluate.write("f.csv", "id,prediction,label\n1,a,a\n2,a,Zqxj\n")
    for command, http, words in (
        ("evaluate", {}, "line 3: <text of 4 characters, like Aaaa> is not in `classes`"),
        ("evaluate", {"show_ids": True}, "line 3: 'Zqxj' is not in `classes`"),
        ("check", {}, "'Zqxj' is not in `classes`"),
    ):
        config = {"http": http, "tasks": {"t": {"classes": ["a", "b"]}}}
        assert (
            words
            in monitor(command, file, "--config", evaluate.write("c", json.dumps(config))).said
        )


def test_values_are_quoted_in_a_terminal_unless_the_output_goes_elsewhere(evaluate, monkeypatch):
    table = "id,prediction,label\n1,a,a\n2,a,Zqxj\n"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Zqxj" not in evaluate(table, classes=["a", "b"]).err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "'Zqxj'" in evaluate(table, classes=["a", "b"]).err


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ("Zoë_07@x.de\n", "<text of 12 characters, like Aaa_99@a.aa?>"),
        ("x" * 1500, f"<text of 1,500 characters, like {'a' * 40}...>"),
        (-0.25, "<a number like -9.99>"),
        (b"\xff1", "<2 bytes>"),
        (["secret"], "a list"),
    ],
)
def test_a_shape_gives_the_type_the_length_and_the_pattern(value, shape):
    assert quoted(value) == shape


def test_an_unexpected_error_shows_where_it_arose_and_not_its_text():
    script = """
import threading, monitor.cli
def look_up(): {}["zq" + "xj"]
def app(**_):
    thread = threading.Thread(target=look_up)
    thread.start(), thread.join(), look_up()
monitor.cli.app = app
monitor.cli.main()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 1 and marked.traces(ended.stderr) == []
    assert ended.stderr.count("in look_up") == ended.stderr.count("KeyError") == 2
