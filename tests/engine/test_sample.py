"""`join.sample` gives the scores of a batch join of the sampled ids, and misjudges nothing."""

import random
from zlib import crc32

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

from monitor.engine.events import STREAMS
from monitor.engine.sample import in_sample
from monitor.findings.judgement import judgement_of
from monitor.findings.view import Reading
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.render import render_page
from tests.engine.test_weights_and_tags import END, JOIN, WINDOWS, series, told
from tests.scenarios.scenario import HOUR, label, pairs, prediction
from tests.support import stories
from tests.support.commands import monitor
from tests.support.evaluation import Evaluate, as_json_lines, rows_of, untidy_events
from tests.support.oracle import L, P, batch_join, confusion
from tests.support.pages import page_text
from tests.support.paper_cluster import PaperCluster
from tests.support.task import T0, Task, record

SAID = "Only 40% of the ids are joined"


def is_kept(id_, share=0.4):
    """Stored states depend on this very hash."""
    return xxh3_64_intdigest(str(id_).encode(), 0x73616D706C65) / 2**64 < share


def test_the_sample_is_independent_of_shards_fingerprints_and_the_inputs_sample():
    ids = [b"%d" % n for n in range(40_000)]
    kept = [id_ for id_, keeps in zip(ids, in_sample(ids, 0.1), strict=True) if keeps]
    assert len(kept) == pytest.approx(4000, abs=200)
    for part in (crc32, lambda id_: crc32(id_) >> 30, lambda id_: xxh3_64_intdigest(id_) >> 62):
        assert np.bincount([part(id_) % 4 for id_ in kept]) == pytest.approx(1000, abs=120)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["WEIGHTED", "WEIGHTED_TAGS"])
def test_an_instance_and_a_cluster_score_the_sample_and_count_every_event(name):
    rng, settings = random.Random(3), getattr(stories, name)
    events = stories.story(rng, 150, settings, T0)
    lone = told(rng, settings, events, sample=0.4)
    cluster = PaperCluster(
        **settings, windows=list(WINDOWS), join=JOIN | {"sample": 0.4}, inputs={"w": "w"}
    )
    for number, (stream, event) in enumerate(events):
        cluster.write(stream, event, number % 2)
        if number % 150 == 0:
            cluster.advance(END - 100 + number // 150)
            cluster.forward(rewind=10)
    cluster.advance(END)
    sampled = [each for each in events if is_kept(each[1]["id"])]
    for found in map(series, (lone, cluster)):
        cases = stories.joined(sampled, settings)
        assert stories.check(found, cases, settings, T0 + END, WINDOWS) > 50
        assert found.total("monitor_events_total") == len(events)
        assert found.total("monitor_excluded_events_total") == sum(
            event["state"] != "fine" and "exclude" in settings.get(stream, {})
            for stream, event in events
        )
        assert found.value("monitor_sample_share") == 0.4
    assert 0 < lone.cases_held <= len({event["id"] for _, event in sampled})


def test_a_cluster_forwards_nothing_that_an_event_outside_the_sample_says():
    cluster = PaperCluster(join={"sample": 0.4}, slices={"shop": "shop"})
    for n in range(40):
        value = {"id": f"<{n}>", "prediction": "a", "shop": f"shop<{n}>", "timestamp": T0}
        cluster.write("predictions", value | {"scores": {"a": 0.75, "b": 0.25}})
    cluster.forward()
    sent = b"".join(message for shard in cluster.shards for message in shard.events)
    assert [b"<%d>" % n in sent for n in range(40)] == [is_kept(f"<{n}>") for n in range(40)]


@pytest.mark.slow
def test_files_give_a_batch_join_of_the_sample_and_every_command_says_so(tmp_path, capsys):
    evaluate, events = Evaluate(tmp_path, capsys), untidy_events(1)
    files = [as_json_lines(rows_of(own)) for own in events]
    settings = {"compare": {"baseline": "1"}, "alerts": {"objectives": {"accuracy": 0.1}}}
    result = evaluate(*files, join={"sample": 0.4}, **settings)
    cases = batch_join(*([e for e in own if is_kept(e.id)] for own in events), 7 * 86_400)
    assert result.cells(model="m") == confusion(case for case in cases if case.model == "m")
    assert [result.report["events"][s]["read"] for s in STREAMS] == list(map(len, events))
    assert result.report["sample"] == 0.4
    given = "--predictions", tmp_path / "p", "--labels", tmp_path / "l"
    given += "--config", tmp_path / "config.yaml"
    for command in (["evaluate"], ["gate", "--model", "m"], ["report", "--period", "1d"]):
        assert SAID in monitor(*command, *given).said


def test_versions_are_compared_on_the_same_sample():
    rng, events = random.Random(0), []
    for n in range(300):
        events += [prediction(n, 0, rng.choice("ab"), version) for version in "12"]
        events.append(label(n, 0, rng.choice("ab")))
    found = []
    for share, own in (0.4, events), (1, [e for e in events if is_kept(e.value["id"])]):
        task = Task(compare={"baseline": "1"}, join={"sample": share})
        task.submit(*([record(e.value) for e in own if e.stream == s] for s in STREAMS))
        samples = series(task).samples
        found.append([s for s in samples if "_monitor_" not in s.name and "code" not in s.labels])
    assert found[0] == found[1] and any("difference" in s.name for s in found[0])


def test_the_page_and_a_lookup_tell_of_the_sample():
    task = Task(kept_mistakes=5, join={"sample": 0.4})
    task.read(*(event for n in range(20) for event in (P(n, 0, "a"), L(n, 0, "b"))))
    for n in range(20):
        page = render_page([task.view()], PageAddress("t", case=str(n))).decode()
        assert ("differs from the prediction" if is_kept(n) else "not among the 40%") in page
    assert SAID in page_text(task.view(), "m\0unknown")


def codes(events, share):
    """Of the findings of a service that has read each event within ten minutes."""
    task, events = Task(join={"sample": share}), list(events)
    for now in range(-3 * HOUR, 1, 600):
        due, task.now = [e for e in events if now - 600 < e.arrives <= now], now
        task.submit(*([record(e.value) for e in due if e.stream == s] for s in STREAMS))
        task.advance(now)
    view = task.view(Reading(True, None, True, task.now_us, task.now_us))
    return {own.code for own in judgement_of(view).findings if own.severity != "info"}


def spoiled(events, stream, every, **fields):
    for n, event in enumerate(events):
        is_hit = event.stream == stream and n // 2 % every == 0
        yield event._replace(value=event.value | fields) if is_hit else event


@pytest.mark.slow
@pytest.mark.parametrize(
    ("share", "change", "expected"),
    [
        (0.1, lambda events: events, set()),
        (0.000001, lambda events: events, set()),  # the sample is silent, but the streams are not
        (0.1, lambda events: (e for e in events if e.arrives < -HOUR), {"predictions_silent"}),
        (0.1, lambda events: spoiled(events, "labels", 200, id=None), set()),
        (0.1, lambda events: spoiled(events, "labels", 5, id=None), {"events_rejected"}),
        (
            0.1,
            lambda events: (
                e._replace(value=e.value | {"id": n}) if n % 8 in (1, 3, 5) else e
                for n, e in enumerate(events)
            ),
            {"labels_unmatched"},
        ),
        (
            0.1,
            lambda events: (
                e._replace(value=e.value | {"id": n // 4}) for n, e in enumerate(events)
            ),
            {"ids_reused"},
        ),
    ],
    ids=["sound", "tiny", "stopped", "few rejected", "many rejected", "unmatched", "reused"],
)
def test_a_sample_raises_what_the_whole_stream_would(share, change, expected):
    events = list(change(pairs(random.Random(0), -3 * HOUR, 0, 1000)))
    assert codes(events, share) == codes(events, 1) == expected
