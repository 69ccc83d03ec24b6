"""What `evaluate` says of objectives, versions, bins and wrong cases."""

import csv

import pytest

from monitor.cli.evaluate import replay
from tests.support.evaluation import as_csv, iso, rows_of, untidy_events
from tests.support.oracle import batch_join


def written(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
@pytest.mark.parametrize("part_events", [100_000, 50, 2], ids=["whole", "split", "stored"])
def test_the_file_of_mistakes_holds_every_wrong_case_once(
    evaluate, tmp_path, monkeypatch, part_events
):
    monkeypatch.setattr(replay, "PART_EVENTS", part_events)
    predictions, labels = untidy_events(1, truths=("a", "b", "c", None))
    files = as_csv(rows_of(predictions)), as_csv(rows_of(labels))
    result = evaluate(*files, "--mistakes", tmp_path / "wrong.csv")
    expected = [
        (id_, case.model, case.truth, case.predicted)
        for id_ in {each.id for each in predictions}
        for case in batch_join(
            *(
                [e for e in own if e.id == id_]
                for own in (predictions, [e for e in labels if e.truth])
            ),
            7 * 86_400,
        )
        if case.truth not in (None, case.predicted)
    ]
    keys = "id", "model", "true_class", "predicted_class"
    found = [tuple(map(row.get, keys)) for row in written(tmp_path / "wrong.csv")]
    assert result.status == 0 and sorted(found) == sorted(expected) and len(found) > 100


def test_text_in_the_file_of_mistakes_is_never_a_formula(evaluate, tmp_path):
    rows = [
        {"id": "=cmd|' /C calc'!A0", "prediction": "@SUM(1)", "label": "-1", "shop": '+x,"y"'},
        {"id": "-2+3", "prediction": "é", "label": "b", "shop": "=1"},
    ]
    (tmp_path / "wrong.csv").touch(0o644)
    evaluate(as_csv(rows), None, "--mistakes", tmp_path / "wrong.csv", slices={"=s": "shop"})
    assert (tmp_path / "wrong.csv").stat().st_mode & 0o777 == 0o600
    keys = "id", "predicted_class", "true_class", "'=s"
    assert [tuple(map(row.get, keys)) for row in written(tmp_path / "wrong.csv")] == [
        ("'=cmd|' /C calc'!A0", "'@SUM(1)", "-1", '\'+x,"y"'),
        ("'-2+3", "é", "b", "'=1"),
    ]


def test_the_file_of_mistakes_never_replaces_an_input(evaluate, tmp_path):
    table = "id,prediction,label\n1,a,b\n"
    assert (
        "is one of the input files" in evaluate(table, None, "--mistakes", tmp_path / "p").refusal
    )
    assert (tmp_path / "p").read_text() == table
    assert "cannot write" in evaluate(table, None, "--mistakes", tmp_path / "no/such.csv").err


def test_numbers_fall_in_their_bins_however_the_file_writes_them(evaluate):
    amounts = ["-3", "9,99", "10", "99,5", "100", "1.200,50", "", "ask"]
    rows = [{"id": n, "prediction": "a", "label": "a", "amount": a} for n, a in enumerate(amounts)]
    slices = {"size": {"path": "amount", "bins": [10, 100]}}
    (model,) = evaluate(as_csv(rows, delimiter=";"), slices=slices).report["models"]
    pairs = {
        value: own["pairs"] for value, own in model["windows"]["all"]["slices"]["size"].items()
    }
    assert pairs == {"<10": 2, "10 to <100": 2, ">=100": 2, "__missing__": 1, "__other__": 1}


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"bins": [1]}, "slices.s.path is missing"),
        ({"path": "a", "bins": [2, 1]}, "in rising order"),
    ],
)
def test_bad_bins_are_refused(evaluate, own, message):
    assert message in evaluate("id,prediction,label\n1,a,a\n", slices={"s": own}).refusal


def two_versions():
    """Version 1 finds half of the 400 frauds, and version 2 all. Both get the others right."""
    return as_csv(
        [
            {
                "id": n,
                "model_version": version,
                "shop": "ab"[n >= 200],
                "label": truth,
                "prediction": said,
            }
            for n in range(4000)
            for truth in ["fraud" if n < 400 else "ok"]
            for version, said in (("1", "ok" if n < 200 else truth), ("2", truth))
        ]
    )


ALERTS = {
    "objectives": {"accuracy": 0.95, "macro_f1": 0.7},
    "class_objectives": {"fraud": {"recall": 0.9}, "rare": {"precision": 0.5}},
    "slice_objectives": {"accuracy": 0.8},
}
SETTINGS = {"alerts": ALERTS, "slices": {"shop": "shop"}, "compare": {"baseline": "1"}}


def test_each_objective_is_met_missed_or_too_close_to_say(evaluate):
    first, second = (
        m["windows"]["all"] for m in evaluate(two_versions(), **SETTINGS).report["models"]
    )
    assert {
        (o["score"], o["class"] or o["slice_value"]): o["verdict"] for o in first["objectives"]
    } == {
        ("accuracy", None): "undecided",
        ("macro_f1", None): "met",
        ("recall", "fraud"): "missed",
        ("precision", "rare"): "undecided",
        ("accuracy", "a"): "missed",
        ("accuracy", "b"): "met",
    }
    accuracy = second["comparison"]["differences"][0]
    assert (first["comparison"], accuracy["verdict"]) == (None, "better")
    assert accuracy["lower"] < accuracy["value"] == pytest.approx(0.05)


def test_the_table_gives_the_verdicts(evaluate):
    lines = [
        " ".join(line.split())
        for line in evaluate(two_versions(), output="table", **SETTINGS).out.splitlines()
    ]
    for start in (
        "Recall of fraud NOT met 0.9 0.500",
        "Macro-F1 met 0.7",
        "Accuracy better 1.000 0.950 +0.050",
    ):
        assert any(line.startswith(start) for line in lines), start
    assert "Both are judged on the 4,000 labelled ids that they share." in lines


def test_the_last_nightly_batch_of_labels_reaches_the_detectors(evaluate):
    rows = [
        {
            "id": f"{night} {n}",
            "timestamp": iso(night * 86_400),
            "shop": "abcd"[n % 4],
            "label": "x",
        }
        | {"prediction": "y" if n % 25 == 0 or (night == 3 and n % 8 == 1) else "x"}
        for night in range(4)
        for n in range(2000)
    ]
    (model,) = evaluate(as_csv(rows), slices={"shop": "shop"}).report["models"]
    assert [each["slices"] for each in model["drift"]["segments"]] == [{"shop": "b"}]
    assert model["drift"]["quality"] == "active"
