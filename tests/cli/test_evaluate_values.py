"""Times, numbers and text mean the same in every form of file, or a message says why not."""

import bz2
import gzip
import json

import numpy as np
import pytest
import zstandard

from tests.support.evaluation import as_csv, as_json_lines
from tests.support.task import T0

either_form = pytest.mark.parametrize("write", [as_csv, as_json_lines])


def timed(times):
    return [{"prediction": "a", "label": "a", "timestamp": time} for time in times]


def table(**columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return as_csv([{"prediction": "a", "label": "a"} | row for row in rows])


@either_form
@pytest.mark.parametrize(
    ("times", "style", "newest"),
    [
        (["2025-03-01 10:00:00.123 UTC"], None, "2025-03-01T10:00:00"),
        ([20250228, "20250301", 0], None, "2025-03-01T00:00:00"),
        ([202503011000], None, "2025-03-01T10:00:00"),
        (["20250301100007"], None, "2025-03-01T10:00:07"),
        (["01/03/2025", "14/02/2025"], None, "2025-03-01T00:00:00"),
        (["01/03/2025"], "mdy", "2025-01-03T00:00:00"),
        ([45717.5], "excel", "2025-03-01T12:00:00"),
        ([1032025], "%d%m%Y", "2025-03-10T00:00:00"),
        ([1740823200], "%Y%m%d%H%M", "2025-03-01T10:00:00"),
        ([45717], "epoch", "1970-01-01T12:41:57"),
        ([20250301], "epoch", "1970-08-23T09:05:01"),
        ([0, 0], None, "1970-01-01T00:00:00"),
        (range(1, 100_000, 500), None, "1970-01-02T03:38:21"),
        (range(20250200, 20250302), None, "1970-08-23T09:05:01"),
    ],
)
def test_a_column_of_times_is_judged_as_a_whole(evaluate, write, times, style, newest):
    result = evaluate(write(timed(times)), None, *(["--dates", style] if style else []))
    assert result.report["at"] == f"{newest}Z"
    assert result.cells() == {("a", "a"): len(times)}


@either_form
@pytest.mark.usefixtures("quoting")
@pytest.mark.parametrize("days", [[45717.5, 45718], ["45717.5000000001", "45718.0452199074"]])
def test_day_numbers_stop_the_command_with_both_remedies(evaluate, write, days):
    refusal = evaluate(write(timed(days))).refusal
    assert "day number, for 2025-03-01T12:00:00Z" in refusal
    assert "--dates excel" in refusal and "--dates epoch" in refusal


@either_form
@pytest.mark.parametrize("odd", [20250230, 99999999])
def test_among_dates_a_number_that_is_none_is_rejected(evaluate, write, odd):
    result = evaluate(write(timed([20250227, odd, 20250228])))
    assert result.report["events"]["labels"]["rejected"] == {"bad_time": 1}


@either_form
def test_a_class_with_a_thousands_comma_is_not_the_class_one(evaluate, write):
    pairs = [("1,000", "1"), ("1", "1,000"), ("1,000", "1,000")]
    result = evaluate(write([{"label": t, "prediction": p} for t, p in pairs]))
    assert result.cells() == dict.fromkeys(pairs, 1)


def test_a_class_with_a_decimal_comma_is_a_number(evaluate):
    assert evaluate(table(prediction=["1,000", "0,000"], label=["1,0", "1"])).cells() == {
        ("1", "1"): 1,
        ("1", "0"): 1,
    }


@pytest.mark.usefixtures("quoting")
def test_a_point_beside_whole_classes_needs_the_option(evaluate):
    content = table(prediction=["1", "1.000"], label=["1", "1"])
    assert "line 3: '1.000' in `prediction` may be 1 or 1000" in evaluate(content).refusal
    assert evaluate(content, None, "--decimal", "point").cells() == {("1", "1"): 2}
    assert ("1", "1000") in evaluate(content, None, "--decimal", "comma").cells()
    assert evaluate(table(prediction=["1.000"], label=["1"])).cells() == {("1", "1"): 1}


def test_slices_and_ids_with_marked_thousands_stay_apart(evaluate):
    content = table(id=["1", "1.000", "1,000"], size=["1", "1,000", "2,500"])
    result = evaluate(content, slices={"size": "size"})
    assert result.cells() == {("a", "a"): 3}
    sizes = result.report["models"][0]["windows"]["all"]["slices"]["size"]
    assert set(sizes) == {"1", "1,000", "2,500"}
    assert "in `size` were kept as they are written" in result.err


def test_of_a_tables_ids_only_a_data_frames_point_zero_is_dropped(evaluate):
    predictions = "id,prediction\n250.0,a\n250.00,b\n"
    labels = as_json_lines([{"id": 250, "label": "a"}, {"id": "250.00", "label": "b"}])
    assert evaluate(predictions, labels).cells() == {("a", "a"): 1, ("b", "b"): 1}


def test_a_condition_is_met_however_a_table_spells_its_value(evaluate):
    content = table(live=["1", "1.0", "0.0", "1"], real=["true", "TRUE", "True", "False"])
    where = {"where": {"live": "1", "real": "true"}}
    assert evaluate(content, predictions=where, labels=where).cells() == {("a", "a"): 2}


def test_split_accents_make_no_second_slice_value(evaluate):
    result = evaluate(table(city=["Malmö", "Malmo\u0308"]), slices={"city": "city"})
    assert list(result.report["models"][0]["windows"]["all"]["slices"]["city"]) == ["Malmö"]


@pytest.mark.parametrize(
    ("cells", "option", "first", "second"),
    [
        (["1,000", "2.5"], None, 1000, 2.5),
        (["1,000", "2,5"], None, 1, 2.5),
        (["1.000", "1.234,5"], None, 1000, 1234.5),
        (["1,000", "1,234.5"], None, 1000, 1234.5),
        (["1 000", "1'234.5"], None, 1000, 1234.5),
        (["1.125", "2"], None, 1.125, 2),
        (["1.250", "2.000"], None, 1.25, 2),
        (["1,000", "250"], "point", 1000, 250),
        (["1,000", "250"], "comma", 1, 250),
        (["1.000", "250"], "comma", 1000, 250),
    ],
)
def test_a_weight_has_its_columns_decimal_mark(evaluate, cells, option, first, second):
    options = ["--decimal", option] if option else []
    result = evaluate(table(label="ab", w=cells), None, *options, predictions={"weight": "w"})
    accuracy = result.report["models"][0]["windows"]["all"]["accuracy"]
    assert accuracy == pytest.approx(first / (first + second))


@pytest.mark.parametrize("cells", [["1,000", "250"], ["1.000", "250"], ["1,000", "0,5", "0.5"]])
@pytest.mark.usefixtures("quoting")
def test_a_weight_that_could_be_two_numbers_is_not_guessed(evaluate, cells):
    refusal = evaluate(table(w=cells), predictions={"weight": "w"}).refusal
    assert f"line 2: '{cells[0]}' in `w` may be 1 or 1000" in refusal and "--decimal" in refusal


@pytest.mark.parametrize("name", ["é", "Ü", "niño", "não", "£5", "ÉTÉ", "œuf", "blå", "½"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_small_file_keeps_its_letters(evaluate, name, encoding):
    result = evaluate(f"{name}\nprediction,label\n{name},{name}\n".encode(encoding))
    assert result.cells() == {(name, name): 1}
    assert ("was read as" in result.err) == (encoding not in ("utf-8", "utf-16"))


def test_the_first_accent_may_come_late(evaluate):
    content = "prediction,label,note\n" + f"a,a,{'x' * 999}\n" * 300 + "é,é,\n"
    assert evaluate(content.encode("cp1252")).cells() == {("a", "a"): 300, ("é", "é"): 1}


@either_form
def test_a_stray_byte_in_utf8_costs_only_a_field_that_is_used(evaluate, write):
    rows = [{"prediction": name, "label": "é", "note": "x" * 99 + "?"} for name in ("é", "a?")]
    result = evaluate(write(rows).encode().replace(b"?", b"\xff"))
    assert result.cells() == {("é", "é"): 1}
    assert "1 rejected as bad_class" in result.err and "some of it is not UTF-8" in result.err


@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, lambda data: bz2.compress(data, 1), zstandard.compress]
)
def test_compression_goes_by_content_and_not_by_name(evaluate, compress):
    data = compress(as_csv(timed(range(300))).encode())
    assert evaluate(evaluate.write("scored.xz", data)).cells() == {("a", "a"): 300}
    if compress is not bytes:
        assert "is damaged or cut short" in evaluate(data[:-9]).refusal


def in_cells(**columns):
    """Six cases, of which four are right. A column is made from a case's probabilities."""
    table = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]] * 2
    return as_csv(
        [
            {"id": n, "timestamp": T0, "label": label} | {k: f(own) for k, f in columns.items()}
            for n, (own, label) in enumerate(zip(table, "abcaca", strict=True))
        ]
    )


BY_CLASS = {"a": "pa", "b": "pb", "c": "pc"}
COLUMNS = {f"p{name}": lambda own, at=at: own[at] for at, name in enumerate("abc")}


@pytest.mark.parametrize(
    ("columns", "own"),
    [
        ({"Reply": lambda p: json.dumps({"out": [p]}, indent=1)}, {"class": "reply.out[0]"}),
        (
            {"reply": lambda p: repr({"labels": list("cba"), "p": p[::-1]})},
            {"class": "reply.p", "names": "reply.labels"},
        ),
        ({"prediction": lambda p: "[{} {}\n {}]".format(*p)}, {}),
        ({"reply": lambda p: json.dumps({"out": [p]})}, {"rows": "reply.out"}),
        (COLUMNS, {"scores": BY_CLASS}),
        (COLUMNS, {"scores": BY_CLASS, "class": "scores"}),
        ({f"scores.{name[1]}": make for name, make in COLUMNS.items()}, {}),
    ],
)
def test_a_models_output_may_lie_within_a_cell_or_across_columns(evaluate, columns, own):
    result = evaluate(in_cells(**columns), predictions=own, classes=list("abc"))
    found = result.report["models"][0]["windows"]["all"]
    assert (found["pairs"], found["accuracy"], result.err) == (6, pytest.approx(4 / 6), "")
    assert found["log_loss"] == pytest.approx(-np.log([0.7, 0.6, 0.6, 0.7, 0.3, 0.2]).mean())


def test_a_missing_column_of_scores_stops_the_command_if_the_class_rests_on_it(evaluate):
    own = {"scores": BY_CLASS | {"c": "pz"}}
    assert "no column `pz`" in evaluate(in_cells(**COLUMNS), predictions=own).refusal
