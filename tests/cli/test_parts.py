"""A file in parts gives what the whole file would, in `evaluate`, `init` and `check`."""

import gzip
import io
import json
import os
import shlex
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from monitor.sources.files.parts import Inputs, open_inputs
from tests.support.commands import monitor
from tests.support.evaluation import as_csv

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")


@pytest.fixture
def run(evaluate):
    return lambda *arguments: evaluate.run(*arguments, "--format", "json")


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "arguments",
    [
        "--predictions p --labels l",
        "--predictions p/* --labels l/**/*.csv",
        "--predictions p/1 --predictions p/2 --predictions p/3 --labels l",
        "--predictions p/1 p/2 p/3 p/_meta --labels=l/1.csv l/more/2.csv",
        "--predictions p p/1 --labels l",
    ],
)
def test_every_way_of_naming_parts_reads_each_once(run, arguments):
    write(
        {
            "p/1": "id,prediction\n1,a\n",
            "p/2": gzip.compress(b"prediction;id\nb;2\n"),
            "p/3": '{"id": 3, "prediction": "a"}\n',
            "p/4": "",
            "p/5": "id,prediction\n",
            "p/6": parquet(),
            "p/_meta": '{"added": []}',
            "p/.1.crc": b"crc\0\0\0\0\0",
            "l/1.csv": "id,label\n1,a\n2,b\n",
            "l/more/2.csv": "label,id\nb,3\n",
            "l/_temporary/3.csv": "id,label\n1,z\n",
        }
    )
    result = run(*arguments.split())
    assert result.cells() == {("a", "a"): 1, ("b", "b"): 1, ("b", "a"): 1}
    assert [side["read"] for side in result.report["events"].values()] == [3, 3]


@pytest.mark.parametrize("arguments", ["d", "d/1 d/2 d/3", "--predictions d --labels d/*"])
def test_rows_without_ids_stay_apart_across_parts(run, arguments):
    event = '{"prediction": "b", "label": "a"}'
    write(
        {
            "d/1": "prediction,label\na,a\na,\n",
            "d/2": "label,prediction\na,a\n",
            "d/3": f"\n{event}",
        }
    )
    result = run(*arguments.split())
    assert result.cells() == {("a", "a"): 2, ("a", "b"): 1}
    assert result.report["expired_predictions"] == 1
    assert result.err.count("is one case. The same goes for other parts.") == 1


def test_of_two_labels_the_later_part_holds(run):
    write({"p": "id,prediction\n1,a\n", "l/9": "id,label\n\n\n1,b\n", "l/10": "id,label\n1,c\n"})
    assert run("--predictions", "p", "--labels", "l").cells() == {("c", "a"): 1}
    assert run("--predictions", "p", "--labels", "l/10", "l/9").cells() == {("b", "a"): 1}


def test_directories_named_key_equals_value_are_columns(run):
    write(
        {
            "d/model=a%2Fb/label=x/0.parquet": parquet(prediction=["x", "y"]),
            "d/model=c/label=y/0.json": '{"prediction": "y"}\n{"prediction": "y", "label": "x"}',
            "d/model=c/label=__HIVE_DEFAULT_PARTITION__/0.parquet": parquet(prediction=["x"]),
            "d/_SUCCESS": "",
        }
    )
    for result in run("d"), run("d/*/*/0.*"):
        assert result.cells(model="a/b") == {("x", "x"): 1, ("x", "y"): 1}
        assert result.cells(model="c") == {("y", "y"): 1, ("x", "y"): 1}
        assert result.report["expired_predictions"] == 1


def test_one_part_shows_the_order_of_anothers_dates(run):
    header = "prediction,label,timestamp\n"
    write({"d/1": f"{header}a,a,01/03/2025\n", "d/2": f"{header}a,a,14/02/2025\n"})
    assert run("d").report["at"] == "2025-03-01T00:00:00Z"


def test_messages_name_the_part_and_its_line(run):
    header = "id,prediction,label\n"
    write({"d/1": f"{header}1,a,a\n", "d/2": f"{header}2,a,a\n3\n", "d/3": f"{header}4\n"})
    assert "d: 2 rejected as undecodable, the first on line 3 of d/2" in run("d").err
    assert "line 3 of d/2" in " ".join(monitor("check", "d").output.split())
    write({"d/4": "id,guess,label\n"})
    assert "d/4 has no column `prediction`" in run("d").refusal


@pytest.mark.parametrize(
    ("path", "words"),
    [("e", "e has no files"), ("e/*.csv", "No file fits"), ("t", "is a Delta Lake table")],
)
def test_a_place_without_usable_parts_is_refused(run, path, words):
    write({"e/_SUCCESS": "", "t/_delta_log/0.json": "{}", "t/0": parquet(prediction=["a"])})
    assert words in run(path).refusal


@pytest.mark.slow
def test_no_part_stays_open(run):
    write({f"d/{n}": "prediction,label\na,a\n" for n in range(100)})
    before = len(os.listdir("/dev/fd"))
    with open_inputs(Inputs({"predictions": Path("d"), "labels": Path("d")})):
        assert len(os.listdir("/dev/fd")) == before
    assert run("d").cells() == {("a", "a"): 100}


def scored(start):
    return as_csv(
        [
            {"prediction": name, "label": name, "scored_at": 45700 + n / 4}
            for n, name in enumerate(["да", "нет"] * 10, start)
        ]
    ).encode("cp1251")


def test_the_commands_that_init_prints_read_the_same_files_in_the_same_way():
    write({"my data/1.csv": scored(0), "my data/2.csv": scored(20)})
    written = monitor("init", "my data/*.csv", "--dates", "excel", "--encoding", "cp1251")
    check, evaluate = (shlex.split(line)[1:] for line in written.output.splitlines()[-2:])
    assert "No problems found" in monitor(*check).output
    report = json.loads(monitor(*evaluate, "--format", "json").output)
    assert report["at"] == "2025-02-21T18:00:00Z"
    assert report["models"][0]["windows"]["all"]["confusion"] == {
        "да": {"да": 20},
        "нет": {"нет": 20},
    }
