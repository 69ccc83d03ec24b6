from pathlib import Path

import pytest

from monitor.config.load import load_config, parse_config
from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.errors import UsageError


def task(text):
    return parse_config(f"tasks:\n  t: {{{text}}}").tasks["t"]


def test_every_key_has_a_default():
    assert parse_config("") == parse_config("kafka:\ntasks:\n") == Config()
    assert parse_config("tasks: {fraud: {}}").tasks == {"fraud": TaskConfig()}


def test_the_shipped_config_reads_the_default_topics():
    (shipped,) = load_config(Path(__file__).parents[1] / "config.yaml").tasks.values()
    assert shipped.meaning() == TaskConfig().meaning()


def test_class_names_are_literal_text():
    config = task("classes: [no, 007, 1:30, 1.0, null], class_map: {true: no}")
    assert config.classes == ("no", "007", "1:30", "1.0", "null")
    assert config.class_map == {"true": "no"}


def test_an_implied_label_makes_prediction_time_the_default():
    assert (task("").basis, task("join: {implied_label: ok}").basis) == ("label", "prediction")


def test_variables_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("HOST", "broker")
    config = parse_config("kafka:\n  bootstrap_servers: ${HOST}:${UNSET_PORT:-9093}")
    assert config.kafka.bootstrap_servers == "broker:9093"


def test_an_error_does_not_print_a_variables_value(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(UsageError, match=r"\$\{SECRET\}") as error:
        parse_config("http:\n  listen: ${SECRET}")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("blank", ["", "null", "~"])
@pytest.mark.parametrize(
    "key",
    [
        *("kafka.tls", "kafka.sasl", "kafka.sasl.oauth", "http.tls", "http.basic_auth"),
        *("dead_letters", "schema_registry", "kafka.tls.ca_file", "schema_registry.ca_file"),
    ],
)
def test_a_key_without_a_value_turns_nothing_off(key, blank):
    text = "\n".join(f"{' ' * depth}{name}:" for depth, name in enumerate(key.split(".")))
    with pytest.raises(UsageError, match=f"{key} has no value.*remove it"):
        parse_config(f"{text} {blank}\n")


@pytest.mark.parametrize("empty", ["", " "])
def test_an_empty_variable_needs_a_default(monkeypatch, empty):
    monkeypatch.setenv("ROOT", empty)
    with pytest.raises(UsageError, match=r"state\.dir reads .* ROOT, which is empty"):
        parse_config("state:\n  dir: ${ROOT}/state")
    assert parse_config("state:\n  dir: ${ROOT:-}/state").state.dir == "/state"
    assert parse_config("state:\n  dir: ${ROOT:-/var}/state").state.dir == "/var/state"


def test_brokers_may_be_a_list():
    config = parse_config("kafka: {bootstrap_servers: [a:1, b]}")
    assert config.kafka.bootstrap_servers == "a:1,b:9092"


def test_tasks_can_share_settings_through_anchors():
    config = parse_config("tasks:\n  a: &a {betas: [3], windows: [1m]}\n  b: {<<: *a, betas: [4]}")
    assert (config.tasks["b"].betas, config.tasks["b"].windows[0].text) == ((4,), "1m")


@pytest.mark.parametrize(
    "text, words",
    [
        ("tasks:\n  t:\n    join:\n      horizn: 1d", ["line 4", "t.join.horizn", "is horizon"]),
        ("kafka: {start_from: begin}", ["kafka.start_from", "earliest or latest"]),
        ("kafka:\n  group_id: ${NOT_SET}", ["kafka.group_id", "NOT_SET", "Set it"]),
        ("kafka: {bootstrap_servers: 'kafka://a:1'}", ["bootstrap_servers", "host1:9092"]),
        ("http: {listen: 8464}", ["http.listen", "HOST:PORT"]),
        ("http: {}\nhttp: {}", ["line 2", "twice"]),
        ("tasks: {}", ["tasks", "Name one"]),
        ("tasks: [a]", ["tasks must be a mapping"]),
        ("a: [", ["not valid YAML"]),
        ("tasks:\n  t:\n    labels:\n      id: @key", ["line 4", "quotes"]),
        ("tasks: {t: {join: {horizon: 7}}}", ["tasks.t.join.horizon", "7d"]),
        ("tasks: {t: {join: {settle: 1h}}}", ["tasks.t.join.settle", "time_basis: prediction"]),
        ("tasks: {t: {labels: {sample_rate: 0.1}}}", ["labels.sample_rate", "{ok: 0.1}"]),
        ("tasks: {t: {predictions: {sample_rate: {ok: 10}}}}", ["sample_rate.ok", "to 1"]),
        ("tasks: {t: {classes: [a, b], labels: {sample_rate: {c: 1}}}}", ["rate.c", "`classes`"]),
        ("tasks: {t: {labels: {sample_rate: r}, join: {implied_label: a}}}", ["Remove one"]),
        ("tasks: {t: {labels: {constant: a, class: c}}}", ["labels.constant", "remove `class`"]),
        ("tasks: {t: {labels: {exclude: {a: []}}}}", ["labels.exclude.a", "no value"]),
        ("tasks: {t: {ignore_case: true, classes: [a, A]}}", ["ignore_case", "one class"]),
        ("tasks: {t: {ignore_case: maybe}}", ["ignore_case", "true or false"]),
        ("tasks: {t: {kind: multilabel, top_k: [3]}}", ["top_k", "set of tags"]),
        ("tasks: {t: {top_k: [21]}}", ["top_k", "1 to 20"]),
        ("tasks: {t: {alerts: {slice_objectives: {accuracy: 1}}}}", ["needs `slices`"]),
        ("tasks: {t: {alerts: {class_objectives: {a: {mcc: 1}}}}}", ["precision or recall or f1"]),
        ("tasks: {t: {windows: 5m}}", ["tasks.t.windows", "list"]),
        ("tasks: {t: {windows: [all]}}", ["tasks.t.windows", "always there"]),
        ("tasks: {t: {windows: [1h, 60m]}}", ["tasks.t.windows", "same length"]),
        ("tasks: {t: {betas: [0]}}", ["tasks.t.betas", "such as 2"]),
        ("tasks: {t: {betas: [2, 2.0]}}", ["tasks.t.betas", "twice"]),
        ("tasks: {t: {threshold: 0.5}}", ["tasks.t.threshold", "positive_class"]),
        ("tasks: {t: {classes: [a, b], positive_class: c}}", ["positive_class", "`classes`"]),
        ("tasks: {t: {class_map: {a: b, b: c}}}", ["class_map.a", "Use 'c'"]),
        ("tasks: {t: {labels: {id: 'a..b'}}}", ["tasks.t.labels.id", "a.b[0].c"]),
        ("tasks: {t: {labels: {model: m}}}", ["tasks.t.labels.model", "not a key"]),
        ("tasks: {t: {labels: {topic: a b}}}", ["tasks.t.labels.topic", "letters"]),
    ],
)
def test_an_error_names_the_key_and_the_fix(text, words):
    with pytest.raises(UsageError) as error:
        parse_config(text)
    assert [word for word in words if word not in str(error.value)] == []


def test_a_key_is_offered_only_if_it_is_near():
    for key, offer in ("treshold", "threshold"), ("positive", "positive_class"), ("owner", None):
        with pytest.raises(UsageError) as refusal:
            parse_config(f"tasks: {{t: {{{key}: 1}}}}")
        said = str(refusal.value)
        assert f"nearest is {offer};" in said if offer else "nearest" not in said


@pytest.mark.parametrize(
    ("task", "place"),
    [("{predictions: {threshold: 1}}", "the task"), ("{horizon: 1d}", "`join`")],
)
def test_a_key_in_the_wrong_part_of_a_task_is_told_where_to_go(task, place):
    with pytest.raises(UsageError, match=f"Move it to {place}"):
        parse_config(f"tasks: {{t: {task}}}")
