"""Broken inputs are named without labels, by a lone instance, a cluster and `evaluate` alike."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from monitor.decode.formats import open_decoder
from monitor.drift.inputs.usual import fitted
from monitor.drift.inputs.watcher import JOINING, REFERENCE, _turned_over
from monitor.engine.input_values import BLANK, NUMBER, cells_of, numbers_of
from monitor.findings.judgement import judgement_of
from monitor.outputs.metrics import render_metrics
from tests.support.commands import monitor
from tests.support.exposition import Metrics
from tests.support.inputs import FIELDS, MODEL, Feed, events, having_learned, orders
from tests.support.paper_cluster import PaperCluster
from tests.support.scored import binary, read_scored
from tests.support.task import T0, record, task_config

FAULTS = [
    ("price", "missing", lambda own: own.where(own.index % 4 > 0)),
    ("note", "missing", lambda own: own.where(own.index % 4 > 0, "")),
    ("price", "type", lambda own: own.astype(str)),
    ("price", "scale", lambda own: own * 60),
    ("items", "scale", lambda own: own / 60),
    ("note", "scale", lambda own: own * 20),
    ("weight", "stuck", lambda own: own * 0 - 999),
    ("country", "stuck", lambda own: "Chad"),
    ("country", "new_values", lambda own: own.str.upper()),
    ("weight", "unrelated", lambda own: np.random.default_rng(0).permutation(own)),
]


def damaged(start, count, field, damage, **more):
    rows = orders(start, count, **more)
    return rows.assign(**{field: damage(rows[field])})


def found_in(task):
    findings = judgement_of(task.view()).findings
    return [own for own in findings if own.severity != "info" and own.model]


@pytest.mark.parametrize(("field", "reason", "damage"), FAULTS)
def test_a_fault_is_named_alone_and_soon_and_clears(field, reason, damage):
    task, count = having_learned(), 2000 if reason == "unrelated" else 1000
    task.read_rows(damaged(3000, count, field, damage))
    (raised,) = task.changes()
    assert (raised.input, raised.reason, raised.raised) == (field, reason, True)
    assert abs(raised.began_us / 1e6 - T0 - 3000) < 200
    (finding,) = found_in(task)
    assert (finding.code, finding.labels) == ("broken_input", {"input": field, "reason": reason})
    task.restart()
    task.read_rows(orders(3000 + count, count))
    assert [own.raised for own in task.changes()] == [True, False]


def test_a_season_and_one_new_category_are_shown_and_raise_nothing():
    task, rows = having_learned(), orders(3000, 8000)
    season = np.linspace(1, 2.5, len(rows))
    country = rows["country"].where(rows.index % 3 > 0, "Denmark")
    task.read_rows(
        rows.assign(price=rows.price * season, weight=rows.weight * season, country=country)
    )
    assert task.changes() == []
    fields = task.view().snapshot.drift[MODEL].status.inputs.fields
    assert fields["price"].moved > 0.2 > fields["items"].moved
    assert fields["price"].bearing > 0.3 > fields["country"].bearing


@pytest.mark.slow
def test_a_date_a_counter_a_rollout_and_moving_traffic_raise_nothing():
    task = Feed(["date", "later", "count", "country"], slices={"app": "app"})
    rows, rng = orders(0, 12_000), np.random.default_rng(0)
    is_moved = rng.random(len(rows)) < np.clip((rows.index - 3000) / 1500, 0, 0.96)
    apps = [rng.choice(own, len(rows)) for own in (["ios 2", "web 2"], ["ios 1", "web 1"])]
    task.read_rows(
        rows.assign(
            date=[f"day {n // 1400}" for n in rows.index],
            later=[f"day {(n + 2930) // 5000}" for n in rows.index],  # changes as learning ends
            count=rows.index,
            country=rows["country"].mask(is_moved, "Chad"),
            app=np.where(is_moved, *apps),
        )
    )
    assert task.changes() == []


@pytest.mark.parametrize(("value", "code"), [("Chad", "broken_input"), (None, "harmful_input")])
def test_a_slice_pages_only_if_traffic_cannot_explain_it(value, code):
    task = Feed({}, slices={"country": "country"})
    task.read_rows(orders(0, 3000))
    task.read_rows(orders(3000, 1500).assign(country=value, prediction="check"))
    assert [own.code for own in found_in(task) if "input" in own.labels] == [code]


@pytest.mark.slow
def test_a_slight_tie_is_not_counted_beside_a_strong_one():
    rng = np.random.default_rng(0)
    rare = rng.random(2000) < 0.1
    table = np.array([rare, rare, rare, *(rng.random((200, 2000)) < 0.5)], float)
    assert fitted(cells_of(table, NUMBER))["partners"][1].tolist() == [2, 0, 0]


@pytest.mark.slow
def test_a_lasting_fault_is_never_learned_until_it_is_accepted():
    task, fault = having_learned(), ("price", lambda own: own * 60)
    task.read_rows(damaged(3000, 8000, *fault))
    assert task.broken() == [("price", "scale")]
    assert "roughly 60 times larger" in str(found_in(task)[0].summary)
    task.restart(
        inputs=FIELDS, drift={"accept_at": str(pd.Timestamp(T0 + 11_020, unit="s", tz="UTC"))}
    )
    task.read_rows(damaged(11_020, 3000, *fault))
    assert [own.raised for own in task.changes()] == [True, False]


def test_however_long_a_fault_lasts_the_next_version_can_know_what_its_field_was():
    reference = cells_of(np.full((REFERENCE, 2), 20.0), NUMBER)
    joining = np.where([False, True], BLANK, reference[:JOINING])
    for count in range(1000):
        reference = _turned_over(np.concatenate([reference, joining]), count)
    assert fitted(reference.T.copy())["large"][1] == 100


def of_version(task, version):
    """Its findings that are more than `info`, and the raisings and clearings of its inputs."""
    model = f"default\0{version}"
    history = task.view().snapshot.drift[model].history
    found = [(own.code, *own.labels.values()) for own in found_in(task) if own.model == model]
    return found, [own.raised for own in history if own.kind == "input"]


@pytest.mark.parametrize(
    ("reason", "damage"),
    [("missing", lambda own: None), *(own[1:] for own in FAULTS[2:4])],
)
def test_a_version_whose_input_is_broken_from_its_start_is_warned_of_until_mended(reason, damage):
    task = having_learned()
    task.read_rows(damaged(3000, 2500, "price", damage).assign(model_version="2"))
    assert of_version(task, "2") == ([("broken_input", "price", reason)], [True])
    task.restart()
    task.read_rows(orders(5500, 1000).assign(model_version="2"))
    assert of_version(task, "2") == ([], [True, False])


def unwatched(task, version="unknown"):
    findings = judgement_of(task.view()).of_version(f"default\0{version}").findings
    return [str(own.summary) for own in findings if own.code == "inputs_unwatched"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "damage"), [("missing", lambda own: None), ("scale", lambda own: own * 60)]
)
def test_a_field_that_a_version_changed_never_pages_and_warns_until_accepted(reason, damage):
    def read(start, count, version="2", **more):
        task.read_rows(damaged(start, count, "price", damage).assign(model_version=version, **more))

    task, later = having_learned(), 40 * 86_400
    read(3000, 2000, prediction="ship")
    read(5000, 1000, prediction="check")
    assert "prediction_mix_shift" in {own.code for own in judgement_of(task.view()).findings}
    assert of_version(task, "2") == ([("broken_input", "price", reason)], [True])
    for start in range(later // 4, later + 1, later // 4):
        read(start - 1000, 1000)
    assert of_version(task, "2") == ([("broken_input", "price", reason)], [True])
    assert "drift.accept_at" in found_in(task)[0].remedy
    accept_at = str(pd.Timestamp(T0 + later + 20, unit="s", tz="UTC"))
    task.restart(inputs=FIELDS, drift={"accept_at": accept_at})
    read(later + 20, 2500)
    read(later + 2520, 1500, "3")
    assert [of_version(task, own) for own in "23"] == [([], [True, False]), ([], [])]
    assert len(unwatched(task, "2")) == (reason == "missing")


def test_another_model_may_lack_an_input_but_not_change_one():
    task, rows = having_learned(), damaged(3000, 1000, "price", lambda own: own * 60)
    task.read_rows(rows.drop(columns="note").assign(model="other"))
    assert [own.labels for own in found_in(task)] == [{"input": "price", "reason": "scale"}]


def test_an_input_that_is_absent_or_constant_from_the_start_is_told_of():
    inputs = {"price": "prize", "all": "featurs.*", "weight": "weight", "tax": "tax", "day": "day"}
    task, rows = Feed(inputs, slices={"app": "app"}), orders(0, 2400).assign(tax="none due")
    task.read_rows(rows.assign(day=rows.index // 1400))
    assert unwatched(task) == [
        "It sends nothing to watch for the inputs all, price.",
        "It always sends the same value for the input tax.",
    ]
    task.read_rows(orders(2400, 300).assign(prize=1, tax=1, featurs=[{"a": 1}] * 300))
    assert unwatched(task) == []


def test_a_low_estimate_names_the_broken_input_that_may_mislead_it():
    task = Feed(FIELDS, positive_class="fraud", alerts={"objectives": {"accuracy": 0.8}})
    read_scored(task, binary(0, 1500), 0, model="default", price=20)
    usual = {"prediction": "ok", "scores": 0.45}
    task.read_rows(orders(10, 2500).assign(**usual))
    task.read_rows(damaged(2510, 600, "price", lambda own: None).assign(**usual))
    (said,) = (str(own.summary) for own in found_in(task) if own.code == "estimate_low")
    assert "The input price broke, so the probabilities may mislead" in said


@pytest.mark.parametrize(("at_once", "fault"), [(9000, "price"), (700, "price"), (9000, "other")])
def test_a_version_starts_from_what_was_known_when_it_began(at_once, fault):
    task, rows = Feed(FIELDS, slices={"app": "app"}), orders(0, 5000, per_second=10)
    is_new = (rows.index >= 2500) & (rows.index % 2 > 0)
    rows = rows.assign(model_version=np.where(is_new, "2", "1"), app=np.where(is_new, None, "a"))
    rows.loc[is_new, fault] = None
    task.read_rows(rows, at_once)
    assert of_version(task, "2")[0] == [("broken_input", "price", "missing")] * (fault == "price")
    assert of_version(task, "1") == ([], [])


@pytest.mark.parametrize(("size", "per_second"), [(2000, 70), (1200, 1200)])
def test_a_flag_by_which_nightly_batches_are_sorted_is_not_stuck(size, per_second):
    task = Feed(["flag"])
    for night in range(5):
        rows = orders(night * size, size).sort_values("price")
        seconds = np.arange(size) // per_second + 10 * (night == 3) * (np.arange(size) >= 600)
        rows["timestamp"] = T0 + night * 86_400 + seconds
        task.read_rows(rows.assign(flag=rows["price"] > 30)[["timestamp", "prediction", "flag"]])
    assert task.changes() == []


def test_inputs_come_and_go_with_the_config_and_the_others_keep_their_alarms():
    task, fault = having_learned(), ("weight", lambda own: None)
    task.read_rows(damaged(3000, 600, *fault))
    task.restart(inputs={"mass": "weight", "answer": "prediction"})
    task.read_rows(damaged(3600, 600, *fault))
    series = Metrics(render_metrics([task.view()]).decode())
    assert series.value("input_alarm", input="mass", reason="missing") == series.total(
        "input_alarm"
    )
    shares = {s.labels["input"]: s.value for s in series.select("input_missing_share")}
    assert shares == {"mass": 1, "answer": 0}


def test_it_is_critical_once_the_predictions_change_and_their_alarm_leads_with_it():
    task = having_learned()
    rows = damaged(3000, 1500, "price", lambda own: own / 60).assign(prediction="ship")
    task.read_rows(rows)
    task.read_pairs({("ship", "ship"): 1}, model="default")
    said = {own.code: str(own.summary) for own in judgement_of(task.view()).findings}
    assert "times smaller. The predictions changed with it: share of" in said["harmful_input"]
    assert said["prediction_mix_shift"].startswith("The input price (scale) broke when this began.")
    assert "broken_input" not in said


def test_repeated_predictions_do_not_count_again():
    task = having_learned()
    for _ in range(10):
        task.read_rows(orders(3000, 100).assign(price=None, timestamp=T0 + 3000))
    assert task.changes() == []


def test_no_value_is_in_the_metrics_or_a_finding_and_no_rare_text_is_stored():
    task = having_learned()
    rows = damaged(3000, 1000, "country", lambda own: own + "-x")
    task.read_rows(rows)
    said = render_metrics([task.view()]).decode() + found_in(task)[0].in_full
    assert "new_values" in said and not any(name in said for name in ("Andorra", "Belize", "Chad"))
    stored = b"".join(task.storage.data.values())
    assert b"Andorra-x" in stored and not any(
        note.encode() in stored for note in rows["note"][-50:]
    )


@pytest.mark.slow
def test_new_keys_and_values_in_every_event_take_bounded_room():
    task, sizes = Feed({"all": "extra.*"}), []
    for start in range(0, 6000, 1500):
        rows = orders(start, 1500, per_second=5)
        extra = [
            {f"id{n}": n, "text": f"t{n}", **{f"k{n // 100}.{k}": k for k in range(4)}}
            for n in rows.index
        ]
        task.read_rows(rows.assign(extra=extra))
        sizes.append(sum(len(v) for k, v in task.storage.data.items() if k[:2] in (b"To", b"Tj")))
    status = task.view().snapshot.drift[MODEL].status.inputs
    assert (
        len(status.fields) == 100 and status.is_full and not any("id" in f for f in status.fields)
    )
    assert unwatched(task)[0] == "Only 100 inputs can be watched, and it has more."
    assert sizes[-1] < 1.01 * sizes[-2] < 100 * 35_000


@pytest.fixture(scope="module")
def busy():
    """More than a tick keeps, of which the last have a fault. Also what a lone instance finds."""
    rows = pd.concat(
        [orders(0, 3600, 120), damaged(3600, 1200, "price", np.negative, per_second=120)]
    )
    rows.loc[3600:, "country"] = None
    task = Feed(FIELDS)
    task.read_rows(rows, at_once=700)
    assert ("country", "missing") in task.broken()
    return rows, task


@pytest.mark.slow
def test_a_cluster_finds_exactly_what_a_lone_instance_does(busy):
    (rows, task), cluster = busy, PaperCluster(3, inputs=FIELDS)
    for start in range(0, len(rows), 1200):
        for number, event in enumerate(events(rows[start : start + 1200])):
            cluster.write("predictions", event, number % 2)
        cluster.advance(start // 120 + 10)
        cluster.shards[start // 1200 % 2].rebuild()
    cluster.advance(49)
    summed, alone = (own.view().snapshot.drift[MODEL] for own in (cluster, task))
    assert summed.history == alone.history and summed.status.inputs == alone.status.inputs


@pytest.mark.slow
def test_a_backtest_of_a_table_has_the_same_changes_as_episodes(busy, tmp_path):
    (rows, task), config = busy, tmp_path / "config.yaml"
    table = rows.rename(columns={name: f"order.{name}" for name in FIELDS}).assign(label=None)
    table.to_csv(tmp_path / "cases.csv", index_label="id", na_rep="NA")
    config.write_text("tasks: {t: {inputs: {order: order.*}}}")
    options = "--config", config, "--backtest", "--format", "json", "--at", T0 + 50
    report = json.loads(monitor("evaluate", tmp_path / "cases.csv", *options).output)
    drift, expected = report["models"][0]["drift"], [(f"order.{n}", r) for n, r in task.broken()]
    assert [(own["input"], own["reason"]) for own in drift["changes"]] == expected
    subjects = [own["subject"] for own in report["episodes"] if own["code"] == "broken_input"]
    assert [(own["input"], own["reason"]) for own in subjects] == expected
    assert drift["inputs"]["order.country"]["missing_share"] == 1


def capture(request, output):
    parts = {"endpointInput": {"data": request}, "endpointOutput": {"data": output}}
    return {"captureData": parts, "eventMetadata": {"eventId": "a"}}


def tensor(name, data):
    return {"name": name, "shape": [len(data)], "data": data}


INSTANCES = json.dumps({"instances": [{"age": 30, "size": 1}, {"age": 41, "size": 2}]})
TENSORS = {
    "id": "a",
    "inputs": [tensor("age", [30, 41]), {"name": "image", "shape": [2, 2, 2], "data": [0] * 8}],
    "outputs": [tensor("label", ["x", "y"])],
}
ITEMS = [{"prediction": "x", "f": {"age": 30}}, {"prediction": "y", "f": '{"age": 41}'}]


@pytest.mark.parametrize(
    ("stream", "path", "field", "event"),
    [
        ({"format": "sagemaker"}, "input.*", "input.*\t1", capture("7,30\n8,41", "x\ny")),
        ({"format": "sagemaker"}, "input.1", "input.1", capture("7,30\n8,41", "x\ny")),
        ({"format": "sagemaker"}, "input.age", "input.age", capture(INSTANCES, "x\ny")),
        ({"format": "oip"}, "inputs.*", "inputs.*\tage", TENSORS),
        ({"format": "oip"}, "inputs[name=age]", "inputs[name=age]", TENSORS),
        ({"rows": "items"}, "f.*", "f.*\tage", {"id": "a", "items": ITEMS}),
    ],
)
def test_each_row_of_a_message_gets_its_own_inputs(stream, path, field, event):
    decoder = open_decoder(task_config(predictions=stream, inputs={"x": path}), "predictions")
    batch = decoder.decode([record(event)], 0)
    assert numbers_of(batch.inputs.columns([field])).ravel().tolist() == [30, 41]


def test_whatever_an_input_holds_its_event_is_counted():
    odd = ["1" + "0" * 400, '"\\u0000"', "[]", '{"a": {}}', "true", "null", "1e308", '"nan"']
    task = Feed({"x": "x", "all": "x.*"}, drift={"baseline_events": 100})
    for step in range(4):
        line = '{"id": "%d", "prediction": "a", "timestamp": %d, "x": %s}'
        lines = (line % (200 * step + n, T0 + task.now, odd[n % 8]) for n in range(200))
        task.submit([record(own.encode(), task.next_offset()) for own in lines], [])
        task.advance(task.now + 10)
    assert task.view().windows["all"][MODEL].predictions == 800 and task.changes() == []


def proposed(path):
    monitor("init", path, "--output", config := path.with_name("new.yaml"))
    (task,) = yaml.safe_load(config.read_text())["tasks"].values()
    return task["inputs"]


@pytest.mark.slow
def test_init_proposes_inputs_without_ids_times_the_truth_or_personal_fields(tmp_path):
    rows = orders(0, 300)
    rows = rows.assign(
        label=rows["prediction"],
        order_id=rows.index // 2,
        basket=[f"b{n}" for n in rows.index],
        paid=pd.to_datetime(rows["timestamp"], unit="s"),
        surname=rows["country"],
        contact=rows["country"] + "@example.org",
        customer=rows["country"],
        source=[f"2001:db8::{n % 9}" for n in rows.index],
        to=[f"DE8937040044053201300{n % 9}" for n in rows.index],
        device=[f"{n % 9:a>32}" for n in rows.index],
        is_ship=rows["prediction"] == "ship",
    )
    rows.to_csv(path := tmp_path / "cases.csv", index_label="id")
    assert proposed(path) == FIELDS


def test_init_proposes_a_list_of_features_by_place(tmp_path):
    made = [{"prediction": "a", "label": "a", "features": [n, 0.5]} for n in range(30)]
    (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, made)))
    assert proposed(path) == {"features": "features.*"}


def test_init_proposes_an_input_that_only_one_version_has(tmp_path):
    made = [
        {"prediction": "a", "label": "a", "model_version": version, "features": features}
        for n in range(30)
        for version, features in enumerate([{"old": n % 5}] * 2 + [{"old": n % 5, "new": n % 7}])
    ]
    (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, made)))
    assert proposed(path) == {"old": "features.old", "new": "features.new"}


@pytest.mark.parametrize("has_label", [True, False])
def test_init_proposes_no_truth_as_an_input_whatever_its_name(has_label, tmp_path):
    rows = orders(0, 300)
    is_held = (rows["prediction"] == "check") ^ (rows.index % 7 == 0)
    rows["retenu"] = is_held.astype(int)
    if has_label:
        rows["label"] = is_held.map({True: "check", False: "ship"})
    (path := tmp_path / "cases.jsonl").write_bytes(b"\n".join(events(rows)))
    assert proposed(path) == FIELDS
