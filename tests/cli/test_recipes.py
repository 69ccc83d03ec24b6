"""The configs and sample events of docs/recipes/, against a plain join of the files."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import jobs
from tests.support.commands import monitor
from tests.support.programs import require

ROOT = Path(__file__).parents[2]
PAGES = {
    job: (ROOT / f"docs/recipes/{page}.md").read_text()
    for job, page in {"fraud": "fraud", "llm": "llm", "tagger": "tags"}.items()
}
FILES = "--predictions", "predictions.jsonl", "--labels", "labels.jsonl"


def go_to(job, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/recipes" / job)
    return (
        {event["id"]: event for event in map(json.loads, Path(name).read_text().splitlines())}
        for name in FILES[1::2]
    )


def evaluate(*options, files=FILES):
    command = [sys.executable, "-m", "monitor", "evaluate", *files, *options]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def assert_scores(expected, classes, quoted, *options):
    result = evaluate("--format", "json", *options)
    assert jobs.reported(result.stdout, expected, classes) == pytest.approx(expected)
    assert not result.stderr
    page = PAGES[Path.cwd().name]  # of the job that `go_to` chose
    assert all(f"{expected[key]:.2f}" in page for key in quoted)


def fraud_scores(monkeypatch):
    payments, chargebacks = go_to("fraud", monkeypatch)
    pairs = [
        ("fraud" if id_ in chargebacks else "ok", payment["prediction"], 1 / payment["sample_rate"])
        for id_, payment in payments.items()
        if payment["action"] != "declined"
    ]
    return jobs.single_scores(pairs, ["ok", "fraud"])


@pytest.mark.slow
def test_the_fraud_recipe_scores_the_payments_that_went_through(monkeypatch):
    at = re.search(r"--at \S+", PAGES["fraud"])[0].split()
    assert_scores(fraud_scores(monkeypatch), ["ok", "fraud"], ["precision 1", "recall 1"], *at)


@pytest.mark.slow
def test_evaluate_says_why_young_predictions_are_in_no_score_and_how_to_include_them(monkeypatch):
    expected = fraud_scores(monkeypatch)
    for options in (), ("--at", "2025-03-31T12:00:00Z"):
        (warning,) = evaluate(*options).stderr.splitlines()
        assert "are in no score" in warning and "30d old (join.horizon)" in warning
    advice = shlex.split(re.search(r"--at \S+Z", warning)[0])
    assert_scores(expected, ["ok", "fraud"], [], *advice)


@pytest.mark.slow
def test_a_weighted_class_shows_how_little_its_recall_rests_on(monkeypatch):
    recall = fraud_scores(monkeypatch)["recall 1"]
    lines = evaluate("--at", "2025-04-01").stdout.splitlines()
    below = lines[next(n for n, line in enumerate(lines) if line.startswith("fraud (")) + 1]
    low, high = map(float, below.split()[-1].split("-"))
    assert low < recall < high and high - low > 0.25  # 0.13 if each miss were ten


@pytest.mark.slow
def test_implied_labels_do_not_hide_that_no_id_matches(monkeypatch, tmp_path):
    _, chargebacks = go_to("fraud", monkeypatch)
    other = tmp_path / "labels.jsonl"
    other.write_text(
        "".join(json.dumps(e | {"id": f"cb-{i}"}) + "\n" for i, e in chargebacks.items())
    )
    result = evaluate("--at", "2025-04-01", files=(*FILES[:3], other))
    assert "No label has the id of a prediction" in result.stderr


@pytest.mark.slow
def test_the_llm_recipe_counts_refusals_as_mistakes(monkeypatch):
    answers, audit = go_to("llm", monkeypatch)
    said = {
        id_: (event["answer"] or "").lower().removesuffix(".") for id_, event in answers.items()
    }
    pairs = [(label["label"], said[id_], 1 / label["audit_rate"]) for id_, label in audit.items()]
    assert_scores(jobs.single_scores(pairs, jobs.INTENTS), jobs.INTENTS, ["accuracy"])


@pytest.mark.slow
def test_the_tagger_recipe_ignores_the_order_of_tags(monkeypatch):
    predictions, labels = go_to("tagger", monkeypatch)
    pairs = [(label["label"], predictions[id_]["prediction"]) for id_, label in labels.items()]
    assert_scores(jobs.tag_scores(pairs), [], ["accuracy", "macro_f1"])


@pytest.mark.parametrize("job", ["fraud", "llm", "tagger"])
def test_a_recipe_passes_check_and_gives_valid_rules(job, monkeypatch, tmp_path):
    go_to(job, monkeypatch)
    said = monitor("check", *FILES).said
    assert said.endswith("No problems found.") and "warning" not in said
    require("promtool")
    (tmp_path / "rules.yaml").write_text(monitor("generate", "rules").output)
    subprocess.run(["promtool", "check", "rules", tmp_path / "rules.yaml"], check=True)
