"""Every config key is changed in turn, on a state that holds counts."""

import copy
import json
import re

import pytest
from msgspec.structs import replace

from monitor.config import changes
from monitor.config.load import parse_config, read_task, write_task
from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.engine.counts import probabilities
from monitor.engine.sparse_counts import total
from monitor.errors import UsageError
from monitor.outputs.metrics import render_metrics
from monitor.service.supervisor import check_reloadable
from monitor.store.flags import Flags
from monitor.store.rocks import RocksStore
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.task import Task, open_tasks, slice_cells, task_config

SET_ASIDE = "hidden, and whole when it is put back"
BASE = {
    "classes": ["ok", "fraud"],
    "positive_class": "fraud",
    "unknown_predictions": "wrong",
    "slices": {"country": "country"},
    "windows": ["5m", "1h"],
}
CELLS = {("ok", "ok"): 6, ("ok", "fraud"): 2, ("fraud", "fraud"): 3, ("fraud", "what"): 1}

KEPT, ACCEPTED, RECOUNTED = "kept", "kept with --accept-changes", "needs a recount"
OF_STREAMS = [
    ("topic", "other", RECOUNTED),
    ("format", "cloudevents", ACCEPTED),
    ("rows", "items", ACCEPTED),
    ("where", {"kind": ["a", "b"]}, ACCEPTED),
    ("id", "key", ACCEPTED),
    ("class", "answer", ACCEPTED),
    ("time", None, ACCEPTED),
    ("class_map", {"1": "fraud", "-100": None}, ACCEPTED),
    ("exclude", {"test": "true"}, ACCEPTED),
    ("sample_rate", {"ok": 0.1, "fraud": 1, "__invalid__": 1}, RECOUNTED),
    ("weight", "weight", RECOUNTED),
]
# Keys that an upgrade may need, each with a first value and a later one.
READINGS = [
    ("predictions.output", "probabilities", "logits"),
    ("predictions.score_of", "positive_class", "label"),
    ("predictions.names", None, "names"),
    ("predictions.missing_class", "ok", "fraud"),
    ("predictions.class_pattern", "(.*)", "is (.*)"),
    ("labels.missing_class", "ok", None),
    ("labels.output", "class", "flags"),
]
# A key, another value for it, and what becomes of the counts. A new key needs a row.
OF_TASKS = [
    *((f"{s}.{key}", *rest) for s in ("predictions", "labels") for key, *rest in OF_STREAMS),
    ("predictions.model", "name", ACCEPTED),
    ("predictions.version", None, ACCEPTED),
    ("predictions.scores", {"ok": "p", "fraud": "q"}, ACCEPTED),
    ("predictions.scores", None, ACCEPTED),
    ("predictions.confidence", "sure", ACCEPTED),
    ("predictions.value", "amount", KEPT),
    *((key, first, KEPT) for key, first, _ in READINGS),
    ("labels.constant", "fraud", ACCEPTED),
    ("kind", "multilabel", RECOUNTED),
    ("classes", ["ok", "fraud", "unsure"], KEPT),
    ("classes", None, KEPT),
    ("classes", ["fraud", "ok"], ACCEPTED),
    ("class_map", {"FRAUD": "fraud"}, ACCEPTED),
    ("ignore_case", True, ACCEPTED),
    ("unknown_predictions", "reject", ACCEPTED),
    ("positive_class", "ok", ACCEPTED),
    ("threshold", 0.7, ACCEPTED),
    ("time_basis", "prediction", RECOUNTED),
    ("join.horizon", "1d", KEPT),
    ("join.horizon", "7m", ACCEPTED),
    ("join.grace", "5s", KEPT),
    ("join.max_future", "1h", KEPT),
    ("join.implied_label", "ok", KEPT),
    ("join.settle", "1s", KEPT),
    ("join.sample", 0.5, RECOUNTED),
    ("windows", ["1h", "7d"], KEPT),
    ("betas", [3], KEPT),
    ("top_k", [2], KEPT),
    ("slices", {"land": "country", "shop": "shop"}, KEPT),
    ("slices", {}, SET_ASIDE),
    ("slices", {"country": "place.country"}, SET_ASIDE),
    ("slices", {"country": {"path": "country", "bins": [10, 100]}}, SET_ASIDE),
    ("inputs", {"land": "country", "all": "features.*"}, KEPT),
    ("fairness", ["country"], KEPT),
    ("costs", {"fraud": {"ok": 50}, "ok": {"fraud": 0.5}}, KEPT),
    ("compare.baseline", "v1", KEPT),
    ("compare.margin", 0.01, KEPT),
    ("compare.max_missing_share", 0.1, KEPT),
    ("drift.detector", "adwin", KEPT),
    ("drift.tolerance", 0.1, KEPT),
    ("drift.baseline_events", 5000, KEPT),
    ("drift.baseline_recall", {"fraud": 0.9}, KEPT),
    ("drift.baseline_support", {"fraud": 500}, KEPT),
    ("drift.baseline_shares", {"fraud": 0.1, "ok": 0.9}, KEPT),
    ("drift.accept_at", "2025-03-01T10:00:00Z", KEPT),
    ("history", {"days": 30, "timezone": "Asia/Tokyo"}, KEPT),
    ("estimates", {"min_pairs": 5}, KEPT),
    ("alerts", {"for": "1m", "class_objectives": {"fraud": {"recall": 0.5}}}, KEPT),
    ("limits", {"classes": 2, "models": 1, "slice_values": 1, "event_bytes": 1000}, KEPT),
    ("export", {"models": 1}, KEPT),
]
# What some keys need in the config beforehand.
GIVEN = {
    "drift.baseline_support": {"drift": {"baseline_recall": {"fraud": 0.9}}},
    "kind": {"positive_class": None},
    "compare.margin": {"compare": {"baseline": "v1"}},
    "join.implied_label": {"time_basis": "label"},
    "join.settle": {"time_basis": "prediction", "join": {"settle": "2s"}},
}
ERASED = {"positive_class": "probabilities"}  # as the refusal warns
OF_THE_SERVICE = [
    (
        "kafka",
        {"sasl": {"mechanism": "PLAIN", "username": "u", "password": "s3cret"}},
        "kafka.sasl",
    ),
    ("schema_registry", {"url": "http://127.0.0.1:1"}, "schema_registry"),
    ("dead_letters", {}, "dead_letters"),
    ("state", {"dir": "other"}, "state.dir"),
    ("http", {"listen": "127.0.0.1:1"}, "http.listen"),
    ("cluster", {"shards": 2}, "cluster.shards"),
    ("runbook_url", "other.md", None),
    ("page_url", "http://127.0.0.1:1", None),
    ("tasks", {"other": {}}, None),
]


def changed(settings, key, value):
    settings = section = copy.deepcopy(settings)
    *outer, last = key.split(".")
    for name in outer:
        section = section.setdefault(name, {})
    section[last] = value
    return settings


def start(store, settings, **flags):
    task = Task(
        store, open_tasks(store, {"t": task_config(**settings)}, Flags(**flags))["t"], **settings
    )
    task.now = 10
    return task


def counts(task):
    view = task.view()
    (model,) = view.models
    assessment = view.assessment(model)
    return {
        "confusion": [Metrics(render_metrics([view])).confusion(w) for w in ("1h", "all")],
        "slice": slice_cells(task.summary(), "country"),
        "probabilities": assessment and assessment.windows["all"].pairs,
        "pending": view.snapshot.health.pending,
    }


def test_every_key_is_tried_here():
    tried = {key for key, *_ in OF_TASKS} | {"tag_separator"}
    assert tried == {key.name for key in changes.keys(TaskConfig())}
    assert {key for key, *_ in OF_THE_SERVICE} == {key.name for key in changes.keys(Config())}


@pytest.mark.parametrize(("key", "first", "later"), [*READINGS, ("tag_separator", "#", " ")])
def test_a_reading_is_set_without_a_flag_and_changed_only_with_one(tmp_path, key, first, later):
    old = {"kind": "multilabel"} if key == "tag_separator" else BASE
    with RocksStore(tmp_path) as store:
        start(store, old).read_pairs({("ok", "ok"): 3})
        assert sum(start(store, changed(old, key, first)).cells().values()) >= 3
        with pytest.raises(UsageError, match=re.escape(f"tasks.t.{key} is ")):
            start(store, changed(old, key, later))


def test_a_refusal_names_the_default_that_the_counts_were_made_with(tmp_path):
    with RocksStore(tmp_path) as store:
        start(store, BASE).read_pairs({("ok", "ok"): 3})
        with pytest.raises(UsageError, match=r"join.sample is 0\.5, but .* were made with 1\."):
            start(store, changed(BASE, "join.sample", 0.5))


def test_counts_of_the_class_1_are_not_split_by_listing_it_as_1_point_0(tmp_path):
    with RocksStore(tmp_path) as store:
        start(store, {"classes": ["0", "1"]}).read_pairs({("1", "1"): 3})
        with pytest.raises(UsageError, match=r"1\.0 is another class than 1"):
            start(store, {"classes": ["0.0", "1.0"]})


@pytest.mark.parametrize(("key", "value", "outcome"), OF_TASKS)
def test_a_change_keeps_the_counts_or_is_refused_with_its_remedy(tmp_path, key, value, outcome):
    old = BASE | GIVEN.get(key, {})
    new = changed(old, key, value)
    with RocksStore(tmp_path) as store:
        task = start(store, old)
        task.read_pairs(CELLS, country="DE", scores={"ok": 0.8, "fraud": 0.2})
        task.read(P("waits", 10, "ok"))
        task.advance(20)
        before, stored = counts(task), list(store.scan(b"", b"\xff"))
        assert sum(before["confusion"][0].values()) == 12 and before["probabilities"] >= 11

        if outcome == SET_ASIDE:
            assert counts(start(store, new))["slice"] == {"country": {}}
            new = old
        elif outcome != KEPT:
            with pytest.raises(UsageError, match=re.escape(f"tasks.t.{key} is ")) as refusal:
                start(store, new)
            offered = re.findall(r"(--[a-z-]+) t ", str(refusal.value))
            assert (
                offered == ["--accept-changes", "--recount", "--reset-task"][outcome == RECOUNTED :]
            )
            assert ("(except " in str(refusal.value)) == (key in ERASED)
            assert list(store.scan(b"", b"\xff")) == stored
        if outcome == RECOUNTED:
            with pytest.raises(UsageError, match="cannot be accepted"):
                start(store, new, accept_changes=["t"])
            return
        if outcome == ACCEPTED:
            start(store, new, accept_changes=["t"])
        task = start(store, new)
        task.advance(20)
        after = counts(task)
        lost = [name for name in before if after[name] != before[name]]
        assert lost == ([ERASED[key]] if key in ERASED and outcome == ACCEPTED else [])

        # The kept pairs can still be taken back exactly.
        config, task.config = task.config, task_config(**old)  # only to decode the withdrawals
        task.read(*(L(f"#{n}", 20, None) for n in range(12)))
        task.config = replace(task.config, windows=config.windows)
        (own,) = task.view().snapshot.counts.values()
        assert task.cells() == {} and slice_cells(task.summary(), "country") == {"country": {}}
        assert not probabilities.PAIRS_LAYOUT.of(total(own.totals["all"]))


@pytest.mark.parametrize(("key", "value"), [row[:2] for row in OF_TASKS])
def test_the_state_keeps_a_config_that_reads_back_the_same(key, value):
    task = task_config(**changed(BASE | GIVEN.get(key, {}), key, value))
    assert repr(read_task(write_task(task))) == repr(task)


def test_a_kept_config_tells_a_given_path_from_a_default_and_keeps_odd_names():
    task = task_config(predictions={"format": "oip", "id": "id"}, classes=["no", "007", 'é "x": ['])
    assert repr(read_task(write_task(task))) == repr(task)


@pytest.mark.parametrize(("key", "value", "named"), OF_THE_SERVICE)
def test_a_reload_names_the_keys_that_need_a_restart(key, value, named):
    config = parse_config(json.dumps({key: value}))
    assert config != Config()
    if not named:
        return check_reloadable(Config(), config)
    with pytest.raises(UsageError, match=rf"cannot change {named}\b.*restart") as refusal:
        check_reloadable(Config(), config)
    assert "s3cret" not in str(refusal.value)
