"""Workers against Apache Kafka: stalls, outages and deleted records."""

import re
import time
from urllib.parse import quote

from confluent_kafka.admin import NewPartitions

from tests.integration.test_dead_letters import read_all
from tests.support.api import Api
from tests.support.commands import monitor
from tests.support.inputs import FIELDS, Feed, events, orders
from tests.support.processes import wait_for
from tests.support.service import get
from tests.support.task import T0
from tests.support.workers import Workers

CELLS = {("a", "a"): 70, ("a", "b"): 20, ("b", "b"): 10}


def gap(metrics):
    return metrics.total("monitor_last_gap_timestamp_seconds")


def pairs_in_history(api, path):
    return sum(step["pairs"] for step in api(f"{path}/history", window="9d")["models"][0]["steps"])


def assert_shows_a_stale_sum(worker, pairs):
    def report():
        found = api("tasks/default")
        return "stale_sum" in {each["code"] for each in found["findings"]} and found

    api = Api(worker.url)
    (model,) = wait_for(report)["models"]
    assert model["windows"]["all"]["pairs"] == pairs and model["state"] != "healthy"
    assert api.refusal("tasks/default/history", 503, window="9d")
    gate = monitor("gate", "--url", worker.url)
    assert gate.status == 4 and "not caught up" in gate.said
    assert not worker.metrics().select("pairs")


def delete_all_records(topics, workers, topic):
    """As retention would, in the end. Returns how many offsets that was."""
    return sum(topics.delete_records(topic, shard, -1) for shard in range(workers.shards))


def test_a_stalled_worker_causes_no_expiry_and_a_restarted_one_no_rebuild(topics, tmp_path):
    join = {"horizon": "4s", "grace": "0", "implied_label": "silence"}
    config = topics.config(join=join, time_basis="label", alerts={"objectives": {"accuracy": 0.5}})
    # The group does not notice the stall, so only the stalled watermark can hold the others back.
    with Workers(tmp_path, config, stale_after="3s") as workers:
        del workers.config["cluster"]["session_timeout"]
        workers.add(), workers.add()
        workers.wait_until_balanced()
        workers.wait_for_watermark(time.time())
        exporter = workers.exporter()
        (stalled,) = (worker for worker in workers.live if worker is not exporter)
        made = time.time() + 4
        ids = [{"id": n, "timestamp": made} for n in range(200)]
        topics.send(topics.predictions, [each | {"prediction": "a"} for each in ids])
        workers.wait_for(lambda m: m.total("monitor_pending_predictions") == 200)
        with workers.frozen(stalled):
            assert time.time() < made + 4, "the machine was too slow to set the scene"
            topics.send(topics.labels, [each | {"label": "a"} for each in ids[:190]])
            time.sleep(made + 4 + 4 - time.time())
            withheld = exporter.metrics()
            page = get(exporter.url)[1]
        workers.wait_for_watermark(time.time())
        for worker, other in (exporter, stalled), (stalled, exporter):
            before = other.log
            workers.stop(worker)
            assert_shows_a_stale_sum(other, pairs=200)
            workers.start(worker)
            final = workers.wait_for_watermark(time.time())
            assert re.findall(r"(\w+) shard \d in", worker.log) == ["reopened"] * 2
            assert not re.search(r"(over|up|reopened) shard", other.log.removeprefix(before))
            assert workers.exporter() is exporter
    assert withheld.value("monitor_caught_up") == 0 and not withheld.select("pairs")
    assert withheld.value("monitor_stale_shards") == 4
    assert "Current scores are withheld" in page and "These figures are stale" in page
    assert final.confusion() == {("a", "a"): 190, ("silence", "a"): 10}
    assert final.value("monitor_implied_labels_total") == 10
    assert final.value("monitor_expired_predictions_total") == 0
    assert final.total("monitor_unmatched_labels_total") == 0


def test_all_survives_a_rebuild_after_the_oldest_records_are_gone(topics, tmp_path):
    with Workers(tmp_path, topics.config(join={"horizon": "1s", "grace": "1s"})) as workers:
        worker = workers.add()
        topics.send_pairs(CELLS)
        workers.wait_for_events(200)
        # The shards need the cases topic until the drift detectors' last tick has passed too.
        workers.wait_for_watermark(time.time() + 26)
        workers.stop(worker)
        for topic in (workers.names.events, workers.names.cases):
            assert delete_all_records(topics, workers, topic)
        topics.delete_records(topics.predictions, 0, -1)
        workers.start(worker, empty_disk=True)
        topics.send_pairs({("b", "a"): 5}, prefix="new")
        metrics = workers.wait_for_watermark(time.time())
        assert pairs_in_history(Api(worker.url), "tasks/default") == 105
    assert metrics.confusion() == metrics.confusion("1h") == CELLS | {("b", "a"): 5}
    warnings = [line for line in worker.log.splitlines() if "WARNING" in line]
    assert not gap(metrics) and all("the ids of ended cases" in line for line in warnings)
    assert warnings


def test_open_cases_that_were_deleted_raise_the_gap_alert_and_imply_nothing(topics, tmp_path):
    config = topics.config(join={"implied_label": "a"}, time_basis="label")
    with Workers(tmp_path, config) as workers:
        worker = workers.add()
        topics.send_pairs(CELLS)
        workers.wait_for_events(200)
        workers.stop(worker)
        delete_all_records(topics, workers, workers.names.cases)
        workers.start(worker)
        assert not gap(workers.wait_for_watermark(time.time())), "its disk has the cases"
        workers.stop(worker)
        workers.start(worker, empty_disk=True)
        metrics = workers.wait_for_watermark(time.time())
    assert metrics.confusion() == CELLS and gap(metrics)
    assert "may have held open cases were deleted" in worker.log


def test_any_worker_shows_the_page_but_only_one_exports(topics, tmp_path):
    dead = topics.broker.create_topic(f"dead-{topics.labels}", 1)
    config = topics.config(kafka={"start_from": "latest"}) | {"dead_letters": {"topic": dead}}
    config["http"] = {"show_ids": True}
    config["tasks"]["zweite Prüfung"] = config["tasks"]["default"]
    topics.send_pairs({("old", "old"): 50}, prefix="old")
    with Workers(tmp_path, config, 2) as workers:
        first = workers.add()
        first.wait_for(lambda m: m.total("monitor_caught_up") == 2)
        workers.add()
        (added,) = topics.broker.admin.create_partitions([NewPartitions(topics.labels, 7)]).values()
        added.result(60)
        wait_for(lambda: len(topics.broker.topics()[topics.labels].partitions) == 7)
        topics.send_pairs(CELLS)
        topics.send(topics.labels, [b"junk"], partition=6)

        def has_settled():
            for worker in workers.live:
                for task in config["tasks"]:
                    page = get(f"{worker.url}/?task={quote(task)}")[1]
                    assert page.count("<td>101</td>") == 1 and "undecodable" in page
                assert worker.status("/-/ready") == 200
            scrapes = [worker.metrics() for worker in workers.live]
            for task in config["tasks"]:
                running = [
                    m.value("monitor_worker_shards", task=task, state="running") for m in scrapes
                ]
                assert running == [1, 1]
                assert [m.confusion(task=task) for m in scrapes] in ([CELLS, {}], [{}, CELLS])
            return len(read_all(topics.broker, dead)) >= 2

        wait_for(has_settled)
        apis, path = {w: Api(w.url) for w in workers.live}, "tasks/zweite%20Pr%C3%BCfung"
        holders, mistakes = set(), []
        for api in apis.values():
            (model,) = api(path)["models"]
            (step,) = api(f"{path}/history", step="24h")["models"][0]["steps"]
            assert step["confusion"] == model["windows"]["all"]["confusion"]
            assert (step["accuracy"], step["to"] > step["from"]) == (0.8, True)
            assert pairs_in_history(api, path) == 100
            mistakes += api(f"{path}/mistakes")["mistakes"]
        assert sorted(int(each["id"]) for each in mistakes) == list(range(70, 90))
        for id_ in map(str, range(70, 76)):
            asked = ("lookup", id_, "--task", "default", "--url")
            answers = {monitor(*asked, worker.url): worker for worker in apis}
            held, refused = sorted(answers)
            assert (held.status, refused.status) == (0, 1) and ": wrong" in held.said
            assert refused.said.endswith(f":{answers[held].address.split(':')[1]}.")
            holders.add(answers[held])
        assert len(holders) == 2


def test_the_workers_name_the_inputs_that_a_lone_instance_does(topics, tmp_path):
    rows, lone = orders(0, 4200, per_second=10), Feed(FIELDS)
    rows.loc[3000:, "price"] *= 60
    rows.loc[3000:, "country"] = None
    lone.read_rows(rows)
    rows["timestamp"] += (int(time.time()) - T0 - 600) // 10 * 10
    topics.send(topics.predictions, events(rows))
    with Workers(tmp_path, topics.config(inputs=FIELDS), 2) as workers:
        workers.add(), workers.add()
        metrics = workers.wait_for(lambda m: m.total("input_alarm") >= 2)
        wait_for(lambda: any("The input price broke" in worker.log for worker in workers.all))
    named = {(s.labels["input"], s.labels["reason"]) for s in metrics.select("input_alarm")}
    assert named == set(lone.broken()) == {("price", "scale"), ("country", "missing")}
    said = repr(metrics.samples) + "".join(worker.log for worker in workers.all)
    assert "Andorra" not in said


def test_workers_outlast_the_broker(topics, tmp_path):
    with Workers(tmp_path, topics.config(), stale_after="3s") as workers:
        worker = workers.add()
        topics.send_pairs(CELLS)
        workers.wait_for_events(200)
        topics.broker.kill()
        try:
            # Even once it has lost its shards, and again after a restart.
            for is_restarted in (False, True):
                if is_restarted:
                    workers.kill(worker)
                    workers.start(worker)
                down = worker.wait_for(
                    lambda m: not m.value("monitor_worker_exports") + m.value("monitor_broker_up")
                )
                assert down.value("monitor_caught_up") == 0 and not down.select("pairs")
                assert worker.status("/-/healthy") == 200
                assert "Kafka does not answer" in get(worker.url)[1]
        finally:
            topics.broker.start()
        topics.send_pairs(CELLS, prefix="more")
        metrics = workers.wait_for_events(400, 120)
        assert metrics.confusion() == {cell: 2 * count for cell, count in CELLS.items()}
        with topics.broker.frozen():
            assert worker.stop() == 0
    assert not gap(metrics)


def test_a_recreated_input_is_read_whole_and_implies_nothing(topics, tmp_path):
    join = {"horizon": "3s", "grace": "1h", "implied_label": "silence"}
    config = topics.config(kafka={"start_from": "latest"}, join=join, time_basis="label")
    with Workers(tmp_path, config, 2) as workers:
        worker = workers.add()
        workers.wait_for_watermark(time.time())
        ids = [{"id": n, "timestamp": time.time()} for n in range(20)]
        topics.send(topics.predictions, [each | {"prediction": "a"} for each in ids])
        workers.wait_for_events(20)
        workers.stop(worker)
        topics.broker.admin.delete_topics([topics.labels])[topics.labels].result(60)
        wait_for(lambda: topics.labels not in topics.broker.topics())
        topics.broker.create_topic(topics.labels, 2)
        topics.send(topics.labels, [each | {"label": "a"} for each in ids[:10]])
        worker.config["tasks"]["default"]["join"]["grace"] = "0"
        workers.start(worker)
        metrics = workers.wait_for(lambda m: m.total("monitor_expired_predictions_total"))
    assert metrics.confusion() == {("a", "a"): 10} and gap(metrics)
    assert f"Topic {topics.labels} was recreated" in worker.log
