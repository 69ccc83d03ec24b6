"""Nothing is green without recent evidence, and a lack of it is given its true reason."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.findings.judgement import judgement_of
from monitor.findings.view import Elsewhere, Ids, Reading, Serving
from monitor.outputs.page.address import PageAddress
from monitor.outputs.page.render import render_page
from tests.page.links import link
from tests.support import shop
from tests.support.oracle import L, P
from tests.support.pages import judgement_in, page_html, page_text
from tests.support.paper_cluster import PaperCluster
from tests.support.processes import free_port, wait_for
from tests.support.scored import MODEL
from tests.support.service import Service
from tests.support.task import Task, record
from tests.support.versions import shadow

V1, V2 = ({"model": "m", "model_version": version} for version in "12")


def good(count, fields=V1, is_labelled=True):
    names = ["ab"[n % 2] for n in range(count)]
    answers = ["ab"[(n + (n % 21 == 0)) % 2] for n in range(count)]
    return [
        (name if is_labelled else None, fields | {"prediction": answer})
        for name, answer in zip(names, answers, strict=True)
    ]


def after_good_pairs(then, minutes=8, **settings):
    task = Task(**settings)
    for minute in range(10 + minutes):
        at = 60 * minute + 30
        shop.read(task, good(220), at) if minute < 10 else then(task, at)
        task.advance(at + 1)
    return shop.view(task)


def carry_on(task, at):
    shop.read(task, good(100), at)


def ids_change(task, at):
    shop.read(task, good(100), at, label_id="REQ_{}")


def labels_stop(task, at):
    shop.read(task, good(100, is_labelled=False), at)


def labels_are_rejected(task, at):
    labels_stop(task, at)
    task.submit([], [record({"label": "a"})] * 400)


STORIES = [
    (ids_change, "labels have the id of no prediction"),
    (labels_stop, "The task's newest label is from 22:29 UTC"),
    (labels_are_rejected, "labels were rejected, most as no_id"),
]


@pytest.fixture(scope="module")
def told():
    return {story: after_good_pairs(story) for story in (carry_on, *dict(STORIES))}


def test_pairs_that_stop_get_their_true_reason_and_no_green(page, server, told):
    server.view_cache.post([told[carry_on]])
    page.goto(link("t", "m", "1"))
    expect(page.locator(".state")).to_contain_text("Quality is steady")
    expect(page.locator(".drift")).to_contain_text("Quality: steady")
    for story, reason in STORIES:
        server.view_cache.post([told[story]])
        page.goto(link("t", "m", "1", window="5m" if page.viewport_size["width"] == 390 else "1h"))
        assert reason in " ".join(page.locator(".findings").all_inner_texts())
        assert page.locator(".healthy").count() == 0
        if story is labels_stop:
            expect(page.locator(".drift")).to_contain_text("Quality: nothing recent to judge by")


@pytest.mark.parametrize("fails", [False, True])
def test_a_cluster_says_of_its_sum_what_a_lone_instance_says(fails):
    lone, cluster = Task(slices={"s": "s"}), PaperCluster(slices={"s": "s"})
    for minute in range(8):
        at, prefix = 60 * minute, "changed" * (fails and minute >= 5)
        events = [P(f"{minute} {n}", at, "a") for n in range(40)]
        events += [L(f"{prefix}{minute} {n}", at, "a") for n in range(40)]
        lone.read(*events, at=at, s="x")
        cluster.publish(*events, s="x")
        for each in (lone, cluster):
            each.advance(at + 20)
            each.advance(at + 40)  # a cluster's detectors are a step behind
    views = [replace(each.view(), reading=shop.CAUGHT_UP) for each in (lone, cluster)]
    assert page_text(views[1]) == page_text(views[0])
    assert ("labels have the id of no prediction" in page_text(views[1])) == fails
    worker = replace(views[1], serving=Serving(note="The cluster has 3 shards."))
    segment = render_page([worker], PageAddress("t", MODEL, segment=("s", "x")))
    assert b"A cluster does not chart slices" in segment and b"data-chart=" not in segment


def test_a_doubt_is_not_hidden_behind_the_alarms_that_it_causes():
    task = Task()
    task.read_pairs({("a", "b"): 300, ("b", "a"): 300})
    view = shop.view(task)
    overview = render_page([view, replace(view, name="other")], PageAddress())
    assert b"But its scores may be wrong." in overview
    for page in (page_html(view), page_html(view, MODEL)):
        assert page.index("predictions.class_map: {") < page.index('data-severity="critical"')


def test_a_version_that_was_replaced_is_idle():
    view = after_good_pairs(lambda task, at: shop.read(task, good(300, V2), at))
    assert judgement_in(page_html(view), "m\x001")[0] == "idle"
    assert "It has made no prediction since 22:30" in page_text(view)


@pytest.mark.parametrize("window", [None, "5m", "all"])
def test_an_empty_window_is_shown_only_if_chosen_and_changes_no_state(window):
    task = Task(alerts={"objectives": {"accuracy": 0.9}})
    task.read_pairs({("a", "a"): 150, ("b", "b"): 150, ("a", "b"): 100})
    task.advance(3 * 3600)
    view = shop.view(task)
    shown = {None: "400 pairs in 24h", "5m": "0 pairs in 5m", "all": "400 pairs in all"}[window]
    assert shown in page_text(view, MODEL, window)
    judged = judgement_of(view)
    severities = {finding.code: finding.severity for finding in judged.findings}
    for model in (MODEL, None):
        found = judgement_in(page_html(view, model, window), MODEL)
        assert found == (judged.of_version(MODEL).state, severities)


def test_a_healthy_version_is_not_green_while_kafka_is_out(told):
    out = Reading(False, "Kafka does not answer at kafka:9092.", False, 1, 1)
    text = page_text(replace(told[carry_on], reading=out))
    assert "Kafka does not answer at kafka:9092." in text and "Healthy" not in text


@pytest.mark.parametrize(
    "cells, objective, expected",
    [
        ({("a", "a"): 199}, 0.9, ("unknown", {"too_early": "info"})),
        ({("a", "a"): 300}, None, ("unknown", {"too_early": "info"})),
        ({("a", "a"): 267, ("a", "b"): 33}, 0.9, ("unknown", {"too_early": "info"})),
        ({("a", "a"): 240, ("a", "b"): 60}, 0.9, ("alarm", {"objective_missed": "critical"})),
        ({("a", "a"): 300}, 0.9, ("healthy", {})),
    ],
)
def test_a_version_is_judged_as_the_alerts_judge_it(cells, objective, expected):
    task = Task(alerts={"objectives": {"accuracy": objective} if objective else {}})
    task.read_pairs(cells)
    assert judgement_in(page_html(shop.view(task), MODEL), MODEL) == expected


def test_traffic_that_moves_to_a_hard_segment_is_a_note():
    rng = np.random.default_rng(0)
    task = Task(slices={"country": "country"})
    for minute in range(40):
        for country, count, right in (("US", 400, 0.97), ("BR", 40 if minute < 25 else 400, 0.6)):
            answers = rng.choice(["a", "b"], count, p=[right, 1 - right])
            fields = {"model": "m", "country": country}
            shop.read(task, [("a", fields | {"prediction": own}) for own in answers], 60 * minute)
        task.advance(60 * minute + 15)
    view = shop.view(task)
    assert judgement_in(page_html(view, MODEL), MODEL)[1]["traffic_moved"] == "info"
    assert "Traffic has moved to country = BR" in page_text(view, MODEL)


def test_a_worker_that_does_not_hold_an_id_names_the_one_that_does():
    ids = Ids(list, lambda _: Elsewhere(3, "worker-1:8464"), "These are of this worker's shards.")
    task = Task()
    task.read_pairs({("a", "b"): 1})
    view = replace(shop.view(task), ids=ids)
    assert "These are of this worker's shards." in page_text(view, MODEL)
    assert b"Ask the worker worker-1:8464." in render_page([view], PageAddress("t", case="x"))


@pytest.mark.parametrize("cluster", [{}, {"shards": 2}], ids=["alone", "cluster"])
def test_a_first_start_without_a_broker_names_kafka(phone, tmp_path, cluster):
    config = {"kafka": {"bootstrap_servers": f"127.0.0.1:{free_port()}"}, "cluster": cluster}
    with Service(tmp_path, config) as service:
        wait_for(lambda: service.status("/-/healthy") == 200)
        if not cluster:
            wait_for(lambda: service.metrics().select("monitor_caught_up"))
        phone.goto(service.url)
        text = phone.locator("main").inner_text()
    assert "Kafka" in text and "catching up" not in text


@pytest.mark.parametrize(
    ("story", "level"),
    [({"gained": 200}, "HEALTHY"), ({"lost": 200}, "WARNING"), ({"skipped": 200}, "WARNING")],
)
def test_a_version_that_fails_its_comparison_is_not_healthy(story, level):
    task = shadow(both=9000, alerts={"objectives": {"accuracy": 0.5}}, **story).task
    assert judgement_in(page_html(task.view(), window="all"), "m\x002")[0] == level.lower()
