"""Each way of saving a file gives the clean file's result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import sys
import unicodedata
from collections import Counter
from datetime import UTC, datetime

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from monitor.config.schema import Config
from monitor.errors import UsageError
from monitor.onboarding.check import check
from monitor.onboarding.samples import Effort
from monitor.sources.files import forms
from monitor.sources.files.forms import file_records
from monitor.sources.files.parts import Inputs
from monitor.sources.files.source import Source
from tests.support.decoded import events, file_batches
from tests.support.evaluation import as_csv, as_json_lines
from tests.support.task import task_config

TIMES = [datetime(2025, 3, day, hour, 5, tzinfo=UTC) for day, hour in [(2, 0), (9, 12), (14, 15)]]
ROWS = [
    {"id": f"r{n}", "score": score, "label": label, "timestamp": time.isoformat(), "note": "a, b"}
    for n, (score, label, time) in enumerate(
        zip([0.25, 0.7, 0.9], ["légal", "légal", "fraud"], TIMES, strict=True)
    )
]
CSV, LINES = as_csv(ROWS), as_json_lines(ROWS)
HEADER, BODY = CSV.split("\n", 1)
SCORED = {"classes": ["légal", "fraud"], "positive_class": "fraud", "threshold": 0.7}
SCORED |= {"predictions": {"class": "score"}, "windows": ["7d"]}
CELLS = {("légal", "légal"): 1, ("légal", "fraud"): 1, ("fraud", "fraud"): 1}
LABELS = "id,label\n1,a\n2,b\n"


def with_column(name, values):
    return [row | {name: value} for row, value in zip(ROWS, values, strict=True)]


def dated(pattern):
    return as_csv(with_column("timestamp", [time.strftime(pattern) for time in TIMES]))


def as_parquet(rows, **columns):
    file = io.BytesIO()
    table = pyarrow.table(pyarrow.Table.from_pylist(rows).to_pydict() | columns)
    pyarrow.parquet.write_table(table, file, row_group_size=2)
    return file.getvalue()


COMMAS = with_column("score", ["0,25", "0,7", "9,0E-01"])
FORMS = {
    "clean": CSV,
    "semicolons and decimal commas": as_csv(COMMAS, delimiter=";"),
    "quoted decimal commas": as_csv(COMMAS),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "bars": as_csv(ROWS, delimiter="|"),
    "sep line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "all quoted and spaced": as_csv(ROWS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "split accents": unicodedata.normalize("NFD", CSV),
    "titles": f'"Scores; March\nlabel,reviewed\n,,,,\n\n{CSV}',
    "blank rows": f"{HEADER}\n\n,,,,\n  \n{BODY},,,,\n",
    "header case": f" ID ,Score,LABEL,Time Stamp,Note\n{BODY}",
    "repeated header": f"{HEADER}\n{CSV}",
    "separator after rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after header": f"{HEADER},\n{BODY}",
    "index column": as_csv([{"": n} | row for n, row in enumerate(ROWS)]),
    "line break in another column": as_csv(with_column("note", ["a\nb", 'c"d', ""])),
    "json on lines of its own in another column": as_csv(
        with_column("note", ["It is:\n" + json.dumps({"a": 1}, indent=i) for i in (1, None, 1)])
    ),
    "tabs and a list": as_csv(with_column("note", [list(range(100))] * 3), delimiter="\t"),
    "fenced": f"```csv\n{CSV}```\n",
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%Y %I:%M:%S %p"),
    "points": dated("%d.%m.%Y %H:%M:%S"),
    "year first": dated("%Y/%m/%d %H:%M"),
    "month name": dated("%B %d, %Y %I:%M %p"),
    "oracle": dated("%d-%b-%y %H:%M"),
    "mail": dated("%a, %d %b %Y %H:%M:%S +0000"),
    "bigquery": dated("%Y-%m-%d %H:%M:%S.%f UTC"),
    "gzip": gzip.compress(CSV.encode("utf-16")),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(LINES.encode()),
    "json lines": LINES,
    "json lines from PowerShell": LINES.replace("\n", "\r\n").encode("utf-16"),
    "json array": json.dumps(ROWS),
    "indented json array": json.dumps(ROWS, indent=2).encode("utf-8-sig"),
    "indented json objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "parquet": as_parquet(
        ROWS,
        timestamp=pyarrow.array(TIMES, pyarrow.timestamp("ns", "Asia/Tokyo")),
        score=pyarrow.array([0.25, 0.7, 0.9], pyarrow.float32()),
    ),
}


def assert_is_clean_result(result):
    assert result.cells() == CELLS
    assert result.cells("7d") == {("légal", "fraud"): 1, ("fraud", "fraud"): 1}
    assert result.report["at"] == "2025-03-14T15:05:00Z"
    assert [stream["read"] for stream in result.report["events"].values()] == [3, 3]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_result(evaluate, form):
    result = evaluate(FORMS[form], **SCORED)
    assert_is_clean_result(result)
    guessed = {"cp1252": "Windows-1252", "utf-16-be": "utf-16-be"}.get(form)
    assert f"was read as {guessed}" in result.err if guessed else result.err == ""


@pytest.mark.parametrize(
    ("content", "style"),
    [
        (dated("%d/%m/%y %H:%M"), "dmy"),
        (dated("%m-%d-%y %H:%M"), "mdy"),
        (dated("%y/%m/%d %H:%M"), "ymd"),
        (dated("%Hh%M %d%m%Y"), "%Hh%M %d%m%Y"),
        (as_csv(with_column("timestamp", [45718.003472, 45725.503472, 45730.628472])), "excel"),
    ],
    ids=range(5),
)
def test_dates_settles_what_a_file_cannot_show(evaluate, content, style):
    assert_is_clean_result(evaluate(content, None, "--dates", style, **SCORED))
    assert "--dates" in evaluate(content, **SCORED).err


@pytest.mark.usefixtures("quoting")
def test_an_ambiguous_date_is_not_guessed(evaluate):
    content = "prediction,label,timestamp\na,a,01/02/2024\n"
    assert "line 2: '01/02/2024' may have the day or the month first" in evaluate(content).refusal
    assert evaluate(content, None, "--dates", "dmy").report["at"] == "2024-02-01T00:00:00Z"
    assert evaluate(content, None, "--dates", "mdy").report["at"] == "2024-01-02T00:00:00Z"
    mixed = content + "a,a,13/02/2024\na,a,02/14/2024\n"
    assert "line 4: '02/14/2024' is in the order mdy" in evaluate(mixed).refusal


def test_encoding_names_another_code_page(evaluate):
    content = "prediction,label\nящик,ящик\n".encode("cp1251")
    assert evaluate(content, None, "--encoding", "cp1251").cells() == {("ящик", "ящик"): 1}
    assert "is not all shift_jis" in evaluate(b"a\xff\n", None, "--encoding", "shift_jis").refusal


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,guess\n1,a\n", "no column `prediction`. Its columns are 'id', 'guess'"),
        ("key;prediction\n1;a\n", "no column `id`. Its columns are 'key', 'prediction'"),
        ("id,prediction,timestmap\n1,a,5\n", "but there is 'timestmap'. Set `predictions.time`"),
        ('{"id": 1, "prediction": "a", "ts": 5}', "but there is 'ts'. Set `predictions.time`"),
        ('{"id": 1, "guess": "a"}', "have the keys 'id', 'guess'"),
        ("id,prediction,prediction\n1,a,b\n", "2 columns that could be `prediction`"),
        ('id,prediction\n1,a\n2,"b\n3,c\n', "line 3: a quote in this row is not closed"),
        ('id,prediction\n1,"a\n2,b"\n', "line 2: a quote opens here and closes only on line 3"),
        ("r0,a,a\nr1,b,a\nr2,a,b\n", "has no header: line 1 looks like the rows below it"),
        ("7;0.25\n8;0.5\n", "has no header"),
        ('"id" "prediction"\n"1" "r0" "a"\n"2" "r1" "b"\n', "has spaces between its columns"),
        ("id,prediction\n1,0,5\n2,0,7\n", "this row has 3: put quotes round cells that hold ','"),
        ("id,prediction\n1.23E+17,a\n", "line 2: the id '1.23E+17' has been rounded"),
        ("id;prediction;timestamp\n1;a;1,74E+12\n", "line 2: a spreadsheet has rounded the time"),
        ('[{"id": 1, "prediction": "a"},', "item 2: the file ends before its array does"),
        ('[{"id": 1, "prediction": "a"}, {id: 2}]', "item 2: it is not JSON"),
        (b"PK\x03\x04\x14\0", "is a spreadsheet (.xlsx, .ods) or a zip archive. Save it as CSV"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08", "is not text"),
        (gzip.compress(CSV.encode(), mtime=0)[:-20], "is damaged or cut short"),
        (FORMS["parquet"][:-20], "cannot be read as Parquet"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
@pytest.mark.usefixtures("quoting")
def test_what_cannot_be_read_is_refused_with_its_cause(evaluate, content, words):
    assert words in evaluate(content, LABELS).refusal


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_a_data_frame_without_an_object_for_each_row_is_refused(evaluate, orient, indent):
    frame = pd.DataFrame(ROWS)
    content = frame.to_json(orient=orient, indent=indent)
    assert 'to_json(orient="records", lines=True)' in evaluate(content, **SCORED).refusal
    with pytest.raises(UsageError, match="orient"):
        file_records(Source("p", evaluate.directory / "p"))


def test_a_config_may_lead_into_a_data_frames_json(evaluate):
    frame = pd.DataFrame({"id": [1, 2], "prediction": ["a", "a"]})
    cells = {("a", "a"): 1, ("b", "a"): 1}
    for orient, own in [("table", {"rows": "data"}), ("values", {"id": "[0]", "class": "[1]"})]:
        assert evaluate(frame.to_json(orient=orient), LABELS, predictions=own).cells() == cells


@pytest.mark.parametrize(("separator", "quote"), [("\t", '"'), ("\t", ""), (",", '"')])
def test_row_names_without_a_header_shift_no_column(evaluate, separator, quote):
    rows = [["label", "prediction"], ["1", "a", "a"], ["2", "b", "a"]]
    lines = (separator.join(f"{quote}{cell}{quote}" for cell in row) for row in rows)
    result = evaluate("\n".join(lines))
    assert result.cells() == {("a", "a"): 1, ("b", "a"): 1}
    assert "taken for a row name" in result.err


def test_an_answer_of_several_lines_is_one_answer(evaluate):
    predictions = 'id,prediction\n1,a\n2,"I cannot tell.\nPlease add detail."\n'
    result = evaluate(predictions, LABELS, classes=["a", "b"], unknown_predictions="wrong")
    assert result.cells() == {("a", "a"): 1, ("b", "__invalid__"): 1}
    assert "quotes" not in result.err


def test_stray_quotes_that_join_rows_are_named(evaluate):
    result = evaluate('id,prediction,note\nann,a,"x\nbob,b,y"\n', LABELS)
    assert "quotes make one row of lines 2 to 3" in result.err


def test_a_header_is_found_above_cells_of_many_lines_by_any_names(evaluate):
    rows = [{"key": n, "reply": "line\n" * 150, "guess": "a"} for n in range(3)]
    source = Source("p", evaluate.write("p", as_csv(rows)))
    assert [record.value["guess"] for record in file_records(source)] == ["a"] * 3


def test_parquet_without_pyarrow_names_the_extra(evaluate, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install '.[parquet]'" in evaluate(FORMS["parquet"]).refusal


@pytest.mark.parametrize(
    ("row", "words"),
    [("3,a,0,5", "this row has 4: put quotes"), ("3,a", "this row has 2"), ("Total,,9", "totals")],
)
def test_a_row_that_does_not_fit_is_rejected_not_shifted(evaluate, row, words):
    result = evaluate(f"id,prediction,x\n1,a,0\n2,b,0\n{row}\n", LABELS + "3,a\n")
    assert result.cells() == {("a", "a"): 1, ("b", "b"): 1}
    assert "1 rejected as undecodable, the first on line 4" in result.err
    assert words in result.err


@pytest.mark.parametrize("write", [as_csv, as_json_lines, json.dumps, as_parquet])
@pytest.mark.parametrize("has_ids", [True, False])
def test_in_one_file_an_empty_label_has_yet_to_come(evaluate, write, has_ids):
    labels = ("a", "a", None, "", "b")
    rows = [{"prediction": "a", "label": label, "timestamp": 1_700_000_000} for label in labels]
    rows = [{"id": n} | row for n, row in enumerate(rows)] if has_ids else rows
    result = evaluate(write(rows))
    assert result.cells() == {("a", "a"): 2, ("b", "a"): 1}
    assert result.report["pending_predictions"] == 2
    assert result.report["events"]["labels"]["rejected"] == {}
    assert ("is one case" in result.err) != has_ids
    path = evaluate.directory / "p"
    assert evaluate(path, path).report["models"] == result.report["models"]


def test_a_copy_of_a_shared_topic_keeps_its_withdrawals(evaluate):
    rows = [{"kind": "p", "id": n, "prediction": "a"} for n in (1, 2)]
    rows += [{"kind": "l", "id": n, "label": label} for n, label in [(1, "a"), (2, "b"), (2, None)]]
    settings = {"predictions": {"where": {"kind": "p"}}, "labels": {"where": {"kind": "l"}}}
    assert evaluate(as_json_lines(rows), **settings).cells() == {("a", "a"): 1}


def test_a_tables_booleans_are_jsons_or_the_configs(evaluate):
    predictions = as_json_lines([{"id": n, "prediction": n < 3} for n in (1, 2, 3)])
    labels = "id,label\n1,True\n2,TRUE\n3,False\n"
    assert evaluate(predictions, labels).cells() == {("true", "true"): 2, ("false", "false"): 1}
    both = "prediction,label\nTrue,TRUE\n"
    assert evaluate(both, classes=["True", "False"]).cells() == {("True", "True"): 1}


def test_na_is_a_class_only_if_the_config_says_so(evaluate):
    content = "prediction,label\nEU,EU\nEU,NA\n"
    result = evaluate(content)
    assert result.cells() == {("EU", "EU"): 1}
    assert "'NA' in `label` was read as an empty cell" in result.err
    assert evaluate(content, classes=["EU", "NA"]).cells() == {("EU", "EU"): 1, ("NA", "EU"): 1}


@pytest.mark.parametrize(
    ("predictions", "words"),
    [
        ("id,prediction\n1,A\n2,b\n", "'A', 'a' were counted as different classes"),
        ("id,prediction\n1,0\n2,1\n", "No class is on both sides"),
        ("id,prediction\n01,a\n02,b\n", "No label has the id of a prediction"),
        ("id,prediction,scored\n1,a,5\n", "no `timestamp` among 'id', 'prediction', 'scored'"),
        ("id,prediction,Model Name\n1,a,m\n", "there is 'Model Name'. Set `predictions.model`"),
        ("", "there are no predictions in it"),
    ],
)
def test_what_is_probably_a_mistake_gets_a_warning(evaluate, predictions, words):
    result = evaluate(predictions, LABELS)
    assert result.status == 0
    assert words in result.err


@pytest.mark.parametrize(
    "content",
    [
        "id,prediction,label\n1,a,a\n",
        "ID,Prediction,Label\n1,a,a\n",
        '{"id":1,"prediction":"a","label":"a"}',
    ],
)
def test_one_file_without_times_gets_one_warning(evaluate, content):
    (warning,) = evaluate(content).err.splitlines()
    assert "set `predictions.time` and `labels.time`" in warning


def test_each_of_two_files_without_times_names_its_own_key(evaluate):
    first, second = evaluate("id,prediction\n1,a\n", "id,label\n1,a\n").err.splitlines()
    assert "set `predictions.time` in" in first
    assert "set `labels.time` in" in second


def test_time_null_does_without_a_column_that_looks_like_the_time(evaluate):
    result = evaluate("id,prediction,date\n1,a,x\n", LABELS, predictions={"time": None})
    assert result.cells() == {("a", "a"): 1}


def test_parquet_structs_are_reached_by_their_paths(evaluate):
    rows = [{"id": 2**62 + n, "out": {"top": {"name": "a"}}, "label": "b"} for n in (1, 2)]
    result = evaluate(as_parquet(rows), predictions={"class": "out.top.name"})
    assert result.cells() == {("b", "a"): 2}


def test_rows_keep_every_column_with_decimal_commas_made_points(evaluate):
    path = evaluate.write("p", "Export\nID;Prediction;scores.Cat;x\n1,5;Cat;0,75;a,b\n")
    task = task_config(slices={"x": "x"}, positive_class="Cat")
    (batch,) = file_batches(path, task)
    (event,) = events(batch)
    assert (event.offset, event.id, event.class_, event.slices) == (3, "1,5", "Cat", {"x": "a,b"})
    assert event.probabilities["Cat"] == 0.75
    source = Source("p", path)
    assert list(next(file_records(source)).value) == ["ID", "Prediction", "scores.Cat", "x"]


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_an_array_is_split_alike_wherever_its_chunks_end(evaluate, monkeypatch, chunk):
    items = [{"id": 10**30, "text": 'a"}],\\é', "nested": [[{}], []]}, {}, [1], {"id": 2.5}]
    monkeypatch.setattr(forms, "CHUNK_CHARS", chunk)
    path = evaluate.write("p", json.dumps(items, indent=1, ensure_ascii=False))
    source = Source("p", path)
    assert [json.loads(record.value) for record in file_records(source)] == items


@pytest.mark.slow
def test_a_damaged_file_gives_a_result_or_a_message_and_never_a_traceback(evaluate):
    rng, statuses = random.Random(5), Counter()
    for content in [*FORMS.values()] * 3:
        data = bytearray(content.encode() if isinstance(content, str) else content)
        for _ in range(3):
            data[rng.randrange(len(data))] = rng.choice(b'\0\xff\n\r",;[]{}/09')
        statuses[evaluate(bytes(data), **SCORED).status] += 1
    assert set(statuses) == {0, 2}


@pytest.mark.parametrize(
    "config",
    [
        "```yaml\ntasks:\n  t:\n    windows: [2h]\n```\n",
        "tasks:\n\xa0\xa0t:\n\xa0 \xa0 windows:\xa0[2h]\n",
        "tasks:\r\n  t:\r\n    windows: [2h]\r\n".encode("utf-16"),
    ],
    ids=["fenced", "no-break spaces", "utf-16"],
)
def test_a_config_copied_from_a_page_or_saved_on_windows_is_read(evaluate, config):
    arguments = [evaluate.write("p", "prediction,label\na,a\n"), "--format", "json"]
    result = evaluate.run(*arguments, "--config", evaluate.write("c.yaml", config))
    assert list(result.report["models"][0]["windows"]) == ["2h", "all"]


def test_check_reads_a_table_as_evaluate_does(evaluate, capsys):
    path = evaluate.write("p", "Export\nID;Prediction;Label;Timestamp\n1;a;a;14.03.2025 10:00\n")
    check(Config(), None, Inputs({"predictions": path, "labels": path}), Effort(10, 1))
    assert "No problems found" in capsys.readouterr().out
