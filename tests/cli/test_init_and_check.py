import json
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from monitor.config.load import load_config
from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.onboarding.check import DISK_BYTES_PER_ID
from monitor.onboarding.samples import Effort, opened
from monitor.onboarding.survey import survey
from monitor.sources.files.parts import Inputs
from tests.support.commands import marked, monitor
from tests.support.exposition import Metrics
from tests.support.formats import PRODUCERS, answer
from tests.support.task import T0

FILES = ("--predictions", "p.jsonl", "--labels", "l.jsonl")
CONFIG = Path("config.yaml")
DAY = 86_400
ALIKE = "classes_look_alike"

pytestmark = pytest.mark.usefixtures("in_an_empty_directory")


def write(predictions, labels):
    for name, events in (("p.jsonl", predictions), ("l.jsonl", labels)):
        Path(name).write_text("".join(json.dumps(event) + "\n" for event in events))


def write_pairs(predicted="ab", true="ab", delay=10, prefix=""):
    """A hundred predictions, one a second."""
    write(
        ({"id": n, "prediction": predicted[n % 2], "timestamp": T0 + n} for n in range(100)),
        (
            {"id": f"{prefix}{n}", "label": true[n % 2], "timestamp": T0 + n + delay}
            for n in range(100)
        ),
    )


def check(**task):
    CONFIG.write_text(json.dumps({"tasks": {"t": task}}))
    return monitor("check", *FILES)


def confusion(*files):
    return Metrics(
        monitor("evaluate", *(files or FILES), "--format", "prometheus").output
    ).confusion()


@pytest.mark.parametrize(
    "name", ["plain", "oip", "sagemaker", "cloudevents_structured", "debezium"]
)
def test_init_then_evaluate_gives_the_oracles_counts(name):
    traffic = PRODUCERS[name][0](T0)
    sides = traffic.predictions, traffic.labels or traffic.predictions
    write(*([sent.value for sent in side if sent.value] for side in sides))
    files = FILES if traffic.labels else ("--predictions", "p.jsonl", "--labels", "p.jsonl")
    assert monitor("init", *files).status == 0
    if traffic.answers:  # until they are given, nothing is counted on a guess
        assert monitor("check", *files).status == 1
    CONFIG.write_text(answer(CONFIG.read_text(), traffic.answers))
    assert monitor("check", *files).status == 0
    assert confusion(*files) == traffic.cells


def test_init_reads_the_columns_of_tables():
    Path("p.csv").write_text("Order No,y_pred\n" + "".join(f"o{n},True\n" for n in range(50)))
    Path("l.csv").write_text("order,y_true\n" + "".join(f"o{n},{n % 2}\n" for n in range(50)))
    files = ("--predictions", "p.csv", "--labels", "l.csv")
    assert monitor("init", *files).status == 0
    assert confusion(*files) == {("0", "1"): 25, ("1", "1"): 25}


def test_init_never_reads_one_field_as_both_prediction_and_label():
    write(({"id": n, "score": 0.9, "label": n % 2} for n in range(50)), [])
    files = ("--predictions", "p.jsonl", "--labels", "p.jsonl")
    monitor("init", *files)
    CONFIG.write_text(answer(CONFIG.read_text(), {"threshold": 0.5}))
    assert confusion(*files) == {("0", "1"): 25, ("1", "1"): 25}


def test_init_prefers_a_reference_to_a_serial_key_with_the_same_values():
    write(
        ({"id": n, "prediction": n % 2} for n in range(100)),
        ({"id": n, "prediction_id": 99 - n, "label": (99 - n) % 2} for n in range(100)),
    )
    monitor("init", *FILES)
    assert confusion() == {("0", "0"): 50, ("1", "1"): 50}


@pytest.mark.parametrize(
    "pairs, asked",
    [
        ({"predicted": (0.2, 0.9), "true": ("ok", "fraud")}, ["positive_class", "threshold"]),
        ({"predicted": (0, 1), "true": ("ok", "fraud")}, ["class_map"]),
        ({"prefix": "x"}, ["predictions.id", "labels.id"]),
    ],
)
def test_init_says_what_the_events_cannot_reveal(pairs, asked):
    write_pairs(**pairs)
    said = monitor("init", *FILES).said
    assert all(f" {key}: " in said for key in asked)
    assert CONFIG.read_text().count("TO DO") == len(asked)


def test_init_replaces_a_file_only_when_asked_and_keeps_its_other_settings():
    write_pairs()
    CONFIG.write_text("state: {dir: /mine}\n")
    refused = monitor("init", *FILES)
    assert (refused.status, CONFIG.read_text()) == (2, "state: {dir: /mine}\n")
    assert "--force" in refused.said
    assert monitor("init", *FILES, "--force").status == 0
    assert load_config(CONFIG).state.dir == "/mine"


@pytest.mark.parametrize(
    "text",
    [
        "kafka:  # ours\n  group_id: ${GROUP}\ntasks:\n  old: {}\nstate:\n  dir: here",
        '{"tasks": {"old": {}}, "kafka": {"group_id": "${GROUP}"}, "state": {"dir": "here"}}',
        "---\ntasks: {old: {positive_class: &d here}}\n"
        "kafka:\n  group_id: ${GROUP}\nstate: {dir: *d}",
    ],
)
def test_init_carries_settings_over_unexpanded_and_as_private_as_they_were(text, monkeypatch):
    monkeypatch.setenv("GROUP", "s3cret")
    write_pairs()
    Path("base.yaml").write_text(text)
    Path("base.yaml").chmod(0o600)
    outcome = monitor("init", *FILES, "--config", "base.yaml")
    written, config = CONFIG.read_text(), load_config(CONFIG)
    assert "s3cret" not in written + outcome.output
    assert ("# ours" in written) == ("# ours" in text)
    assert (config.kafka.group_id, config.state.dir) == ("s3cret", "here")
    assert (list(config.tasks), CONFIG.stat().st_mode & 0o777) == (["default"], 0o600)


@pytest.mark.parametrize(("password", "is_private"), [("s3cret", True), ("${PASSWORD}", False)])
def test_a_config_that_init_writes_with_a_secret_is_private(password, is_private, monkeypatch):
    monkeypatch.setenv("PASSWORD", "s3cret")
    write_pairs()
    (base := Path("base.yaml")).write_text(
        f"http:\n  basic_auth:\n    username: u\n    password: {password}\n"
    )
    monitor("init", *FILES, "--config", base)
    assert CONFIG.stat().st_mode & 0o777 == (0o600 if is_private else base.stat().st_mode & 0o777)


def test_text_from_events_stays_text_in_the_config_and_on_the_terminal():
    names = ["no", "null", "a: b # c", "x\n  threshold: 1", "\x1b[2J", "🐈", "${HOME}"]
    scores = dict.fromkeys(names, 0.1) | {"no": 0.4}
    write(
        ({"id": n, "prediction": scores} for n in range(30)),
        ({"id": n, "\x1b[2J\n": 1, "${HOME}": n} for n in range(30)),
    )
    outcome = monitor("init", *FILES)
    assert load_config(CONFIG).tasks["default"].classes == tuple(names[:-1])
    assert "\x1b" not in outcome.output + CONFIG.read_text()


def test_check_passes_a_good_config_and_estimates_the_disk():
    write_pairs()
    outcome = check(join={"horizon": "1000000s", "grace": "0"})
    assert outcome.status == 0 and "warning" not in outcome.said
    assert "Ids: 100.0% of 100" in outcome.said and "median 10 s" in outcome.said
    assert f"about {DISK_BYTES_PER_ID:.1f} MB for the 1,000,000 ids" in outcome.said
    assert sorted(path.name for path in Path().iterdir()) == ["config.yaml", "l.jsonl", "p.jsonl"]


def test_check_proposes_a_sample_that_fits_the_disk(monkeypatch):
    write_pairs()
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=20_000_000))
    join = {"horizon": "1000000s", "grace": "0"}
    assert "Set `join.sample: 0.03`" in check(join=join).said
    outcome = check(join=join | {"sample": 0.03})
    assert "9.0 MB for the 30,000 ids" in outcome.said and "warning" not in outcome.said


@pytest.mark.parametrize("days", [80, 800])
def test_check_names_the_horizon_that_labels_need_and_sets_it_unless_it_is_very_long(days):
    write_pairs(delay=days * DAY)
    said, needed = check().said, f"{days * 5 // 4}d"
    assert f"needs a join.horizon of {needed}" in said
    assert (f"Set `join.horizon: {needed}`" in said) == (days == 80)
    assert ("before you set one so long" in said) == (days == 800)


HOUR = {"join": {"horizon": "1h"}}
SETTLED = {"time_basis": "prediction", "join": {"settle": "1s"}}


@pytest.mark.parametrize(
    "pairs, task, code, word, message",
    [
        ({"predicted": ("a", None)}, {}, "events_rejected", "problem", "50.0% of 100 events"),
        ({}, {"labels": {"where": {"kind": "x"}}}, "no_events", "problem", "100 were passed over"),
        ({"true": (None, None)}, {}, "no_events", "problem", "every one is null"),
        ({"prefix": "x"}, {}, "labels_unmatched", "problem", "Ids: 0.0% of 100"),
        ({"delay": 7200}, HOUR, "labels_outside_horizon", "problem", "100.0% of"),
        ({"delay": -7200}, HOUR, "labels_outside_horizon", "problem", "100.0% of"),
        ({"predicted": "aa"}, {}, "classes_one_sided", "warning", "Only labels have 'b'"),
        ({}, SETTLED, "labels_after_settling", "warning", "after join.settle"),
        ({"predicted": (True, False), "true": (1, 0)}, {}, ALIKE, "problem", "{false: 0, true: 1}"),
        ({"predicted": ("Cat", "dog"), "true": ("cat", "dog")}, {}, ALIKE, "problem", "{Cat: cat}"),
        ({"predicted": ("a b", "c"), "true": ("a_b", "c")}, {}, ALIKE, "problem", '"a b": a_b'),
        ({"predicted": "01"}, {}, "classes_mixed_up", "problem", "Only labels have 'a', 'b'"),
        ({}, {"predictions": {"time": "at"}}, None, None, "there is 'timestamp'"),
        ({}, {"slices": {"kind": "predicton"}}, "path_absent", "warning", "is 'prediction'"),
        ({}, {"predictions": {"version": "ids"}}, "path_absent", "warning", "field is 'id'"),
    ],
)
def test_check_names_what_is_wrong(pairs, task, code, word, message):
    write_pairs(**pairs)
    outcome = check(**task)
    assert "matches the rest" not in outcome.said  # in none of these does only a part match
    assert outcome.status == {"warning": 0, "problem": 1, None: 2}[word], outcome.output
    assert marked(outcome).get(code) == word and message in outcome.said, outcome.output
    assert "No problems found" not in outcome.said


def test_a_table_has_its_columns_in_any_spelling():
    Path("t.csv").write_text("prediction,label,Sales Region\na,a,x\nb,b,y\n")
    CONFIG.write_text("tasks: {t: {slices: {region: sales_region}}}")
    assert not marked(monitor("check", "t.csv"))


def test_what_is_assumed_of_a_file_counts_as_a_warning():
    Path("t.csv").write_bytes("prediction,label\ncafé,café\nthé,thé\n".encode("cp1252"))
    outcome = monitor("check", "t.csv")
    assert marked(outcome) == {"file_assumption": "warning"} and "No problems" not in outcome.said


def cases(count, every_s=10, accuracy=0.9):
    rng = random.Random(0)
    for n in range(count):
        truth, other = rng.sample("abc", 2)
        said, time = truth if rng.random() < accuracy else other, T0 + n * every_s
        yield (
            {"id": f"c{n}", "prediction": said, "timestamp": time},
            {"id": f"c{n}", "label": truth, "timestamp": time + 5},
        )


def test_labels_that_echo_the_prediction_are_a_warning():
    write(*zip(*cases(1200, accuracy=1), strict=True))
    assert marked(check()) == {"labels_echo": "warning"}


@pytest.mark.parametrize(
    "spoil, code, words",
    [
        (lambda label: {}, None, "The sample is one id in 8"),
        (lambda label: {"id": None}, "events_rejected", "2,000 rejected as no_id"),
        (lambda label: {"id": "x-" + label["id"]}, "labels_unmatched", "differ only by a prefix"),
        (lambda label: {"label": label["label"].upper()}, ALIKE, "{A: a, B: b, C: c}"),
    ],
)
def test_a_fault_in_the_second_half_of_a_large_file_is_found(spoil, code, words, monkeypatch):
    monkeypatch.setattr("monitor.onboarding.survey.MAX_EVENTS", 800)
    predictions, labels = zip(*cases(4000), strict=True)
    write(predictions, [*labels[:2000], *(label | spoil(label) for label in labels[2000:])])
    outcome = monitor("check", *FILES, "--sample", 200)
    assert words in outcome.said, outcome.output
    assert code in marked(outcome) if code else not marked(outcome), outcome.output


@pytest.mark.parametrize("ids", [3, 4000])
def test_the_sample_of_a_file_is_bounded_however_few_its_ids(ids, monkeypatch):
    monkeypatch.setattr("monitor.onboarding.survey.MAX_EVENTS", 800)
    sides = zip(*cases(4000), strict=True)
    write(*([own | {"id": n % ids} for n, own in enumerate(side)] for side in sides))
    with opened(Inputs({"predictions": Path("p.jsonl"), "labels": Path("l.jsonl")})) as files:
        found = survey(Config(), TaskConfig(), files, Effort(200, 0))
    assert found.predictions.accepted == 4000 and 300 <= len(found.predictions.batch) <= 800
    assert len(found.matched) == len(found.labelled)
    assert ("ids_reused" in [own.code for own in found.doubts]) == (ids == 3)


@pytest.mark.parametrize(
    "arrives, is_dated_by_case",
    [
        (lambda time: time + 2 * DAY, False),
        (lambda time: time + 2 * DAY, True),
        (lambda time: (time // DAY + 1) * DAY, False),
        (lambda time: (time // DAY + 1) * DAY, True),
    ],
)
def test_late_or_batched_labels_are_no_warning(arrives, is_dated_by_case):
    """Both exports cover the same five days, so the first labels have no prediction in them."""
    predictions, labels = zip(*cases(2000, every_s=300), strict=True)
    start, end = T0 + 2 * DAY, predictions[-1]["timestamp"]
    write(
        (own for own in predictions if own["timestamp"] >= start),
        (
            own | {"timestamp": made if is_dated_by_case else arrives(made)}
            for own, made in zip(labels, (p["timestamp"] for p in predictions), strict=True)
            if start <= arrives(made) <= end
        ),
    )
    outcome = check()
    assert not marked(outcome) and outcome.said.endswith("No problems found."), outcome.output


def test_bad_usage_is_status_2():
    write_pairs()
    assert monitor("check", "--predictions", "p.jsonl").status == 2
    assert monitor("check", *FILES, "--task", "other").status == 2
    assert monitor("init", "--predictions", "absent", "--labels", "l.jsonl").status == 2
    assert not CONFIG.exists()


def test_check_warns_of_scores_that_are_not_probabilities():
    prediction = {"id": 1, "prediction": "a", "scores": {"a": 3.5, "b": -1}}
    write([prediction], [{"id": 1, "label": "a"}])
    assert "warning Scores: 1 predictions would count without them" in check().said


def test_init_on_one_table_without_ids_leads_to_check_and_evaluate():
    Path("both.csv").write_text(",y_true,y_pred\n0,a,a\n1,b,a\n2,b,b\n3,a,a\n")
    outcome = monitor("init", "--predictions", "both.csv", "--labels", "both.csv")
    assert "TO DO" not in outcome.said
    checking, suggested = (line.split()[1:] for line in outcome.output.splitlines()[-2:])
    assert "No problems found" in monitor(*checking).said
    scores = Metrics(monitor(*suggested, "--format", "prometheus").output)
    assert scores.value("accuracy", window="all") == 0.75
