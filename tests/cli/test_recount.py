"""Accepting and recounting in a lone instance, with the test in the place of Kafka."""

import json
import re
import shutil

import msgspec
import pytest

from monitor.config.load import parse_config
from monitor.decode.formats import open_decoder
from monitor.engine.events import SECOND, STREAMS
from monitor.errors import UsageError
from monitor.findings.view import Reading, Serving
from monitor.outputs.metrics import render_metrics
from monitor.service.single import task as single_tasks
from monitor.service.single import task_set as task_sets
from monitor.service.single.link import Delivery
from monitor.service.single.task_set import TaskSet
from monitor.sources.kafka.reader import InputOffsets, Place, TopicMark
from monitor.store.catalog import Catalog
from monitor.store.flags import RECOUNT, Flag, Flags
from monitor.store.rocks import RocksStore
from tests.support.exposition import Metrics
from tests.support.oracle import L, P
from tests.support.pages import page_text
from tests.support.state_fixture import FIXTURES
from tests.support.task import T0, Task, record

OLD = {"classes": ["ok", "fraud"], "positive_class": "fraud", "threshold": 0.5}
NEW = OLD | {"threshold": 0.7, "slices": {"shop": "shop"}, "windows": ["2h"]}


class Killed(Exception):
    pass


class Machine:
    """Topics in which a quarter of the cases score 0.6, a clock, and a store."""

    def __init__(self, store, monkeypatch):
        self.store, self.now, self.cases = store, T0 * SECOND, 40
        for module in (task_sets, single_tasks):
            monkeypatch.setattr(module, "wall_time", lambda: self.now)
        for asks_kafka in ("before_recount", "before_reset", "check_topics"):
            monkeypatch.setattr(task_sets, asks_kafka, lambda *_: b"")
        self.lost = 0  # offsets that the topics delete before a recount has read them

    def start(self, settings, **flags):
        config = parse_config(json.dumps({"tasks": {"t": settings}}))
        self.task_set = TaskSet(config, self.store, Flags(**flags))
        self.task_set.open()
        return self

    def turn(self):
        """Each state reads up to ten more cases."""
        self.now += SECOND
        for task in self.task_set.tasks.values():
            start = task.place.mark.positions().get(("predictions", 0), 0)
            end = min(start + 10, self.cases)
            events = [
                {"id": n, "prediction": 0.1 if n % 4 else 0.6, "label": "ok", "shop": n % 2}
                for n in range(start, end)
            ]
            records = [record(event, event["id"], time_ms=T0 * 1000) for event in events]
            batches = [open_decoder(task.config, s).decode(records, self.now) for s in STREAMS]
            mark = InputOffsets({topic: TopicMark("id", {0: end}) for topic in STREAMS})
            mark.newest_stamp = T0 * SECOND
            if self.lost and task.name != "t":
                mark.topics["labels"].lost_offsets = mark.last_gap_time = self.lost
            place = Place(msgspec.msgpack.encode(mark), self.now if end == self.cases else None)
            task.count(Delivery(task.name, *batches, place))
            task.do_due_work()
        if self.task_set.has_finished_recount():
            self.task_set.open()

    def run(self, turns=5):
        for _ in range(turns):
            self.turn()
        return self

    def survives(self, writes, work):
        """Whether the work gets done, if it is killed after so many writes."""
        left, write = iter(range(writes)), self.store.write

        def dying(*changes, **options):
            if next(left, None) is None:
                raise Killed
            write(*changes, **options)

        self.store.write = dying
        try:
            work(self)
        except Killed:
            return False
        finally:
            self.store.write = write
        return True

    def pairs(self):
        return sum(self.metrics().confusion().values())

    def metrics(self):
        return Metrics(render_metrics([self.task_set.serving["t"].view(True, None, Serving())]))

    def scores(self):
        samples = self.metrics().samples
        return [s for s in samples if not s.name.startswith("classifier_monitor_")]

    def prefixes(self):
        return {key[:3] for key, _ in self.store.scan(b"T", b"U")}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with RocksStore(tmp_path / "state") as store:
        yield Machine(store, monkeypatch)


def test_the_old_state_goes_on_counting_by_its_own_settings_until_the_recount_is_done(machine):
    machine.start(OLD).run()
    machine.cases = 48
    machine.start(NEW, recount=["t"]).run(4)
    assert machine.metrics().confusion("5m") == {("ok", "ok"): 36, ("ok", "fraud"): 12}
    assert machine.run(1).metrics().confusion("2h") == {("ok", "ok"): 48}
    assert machine.metrics().total("slice_pairs", window="all") == 48
    assert not machine.metrics().select("monitor_settings_changed_timestamp_seconds")


@pytest.mark.slow
@pytest.mark.parametrize("with_flag", [True, False])
def test_a_recount_survives_a_kill_before_any_write(tmp_path, monkeypatch, with_flag):
    with RocksStore(tmp_path / "fresh") as store:
        expected = Machine(store, monkeypatch).start(NEW).run(15).scores()
    for writes in range(100):
        with RocksStore(tmp_path / str(writes)) as store:
            machine = Machine(store, monkeypatch)
            before = machine.start(OLD).run().metrics().confusion()
            if machine.survives(writes, lambda m: m.start(NEW, recount=["t"]).run(4)):
                break
            machine.start(NEW, recount=["t"] if with_flag or not writes else [])
            assert machine.metrics().confusion() in (before, {("ok", "ok"): 40})
            assert machine.run(6).scores() == expected
            assert len(machine.prefixes()) == 1
    assert 10 < writes < 99


def test_a_reset_acts_once_for_each_spelling_also_through_a_rollback(machine, caplog):
    caplog.set_level("INFO")
    assert machine.start(OLD, reset_task=["t"]).run().pairs() == 40  # it had nothing to do
    for flags in (["t"], [], ["t"]):
        assert machine.start(OLD, reset_task=flags).pairs() == 40
    assert (
        "--reset-task t was used before, and does nothing now. To act again, give " in caplog.text
    )
    assert caplog.messages[-1].endswith("give --reset-task t@2.")
    assert machine.start(OLD, reset_task=["t", "t@2"]).pairs() == 0
    for flags in (["t@2"], [], ["t"], ["t@2"]):
        assert machine.run().start(OLD, reset_task=flags).pairs() == 40
    assert caplog.messages[-1].endswith("give --reset-task t@3.")


def test_a_spent_reset_of_a_removed_task_lets_the_service_start(machine):
    machine.start(OLD).run()
    for _ in range(2):
        config = parse_config(json.dumps({"tasks": {"u@home": OLD}}))
        TaskSet(config, machine.store, Flags(reset_task=["t", "u@home", "u@home@2"])).open()
    assert machine.start(OLD).pairs() == 0


def test_a_spent_flag_takes_no_later_change_and_the_hints_work(machine, caplog):
    caplog.set_level("INFO")
    machine.start(OLD, reset_task=["t"]).run().start(NEW, accept_changes=["t"])
    machine.start(NEW, recount=["t"]).run().start(NEW).start(NEW, recount=["t"])
    assert not machine.task_set.recounts
    with pytest.raises(UsageError) as refusal:
        machine.start(OLD, accept_changes=["t"], recount=["t"], reset_task=["t"])
    assert re.findall(r"--[a-z-]+ (\S+)", str(refusal.value)) == ["t@2"] * 3
    assert machine.start(OLD, accept_changes=["t@2"]).pairs() == 40
    assert "starts empty. --recount t@2 fills it" in caplog.text


def test_a_refused_start_spends_no_flag(machine):
    machine.start(OLD).run()
    with pytest.raises(UsageError, match="cannot be accepted"):
        machine.start(NEW | {"time_basis": "prediction"}, accept_changes=["t"])
    with pytest.raises(UsageError, match="no task 'u'"):
        machine.start(NEW, accept_changes=["t"], reset_task=["u"])
    assert machine.start(NEW, accept_changes=["t"]).pairs() == 40


@pytest.mark.parametrize("writes", range(3))
def test_a_kill_neither_loses_nor_repeats_a_reset(machine, writes):
    machine.start(OLD).run().start(NEW, recount=["t"]).run(1)
    assert not machine.survives(writes, lambda m: m.start(OLD, reset_task=["t"]).run())
    assert machine.start(OLD, reset_task=["t"]).pairs() <= 10
    assert machine.run().start(OLD, reset_task=["t"]).pairs() == 40
    assert len(machine.prefixes()) == 1


def test_each_deletion_during_a_recount_must_be_accepted(machine, caplog):
    before = machine.start(OLD).run().metrics().confusion()
    machine.start(NEW, recount=["t"], accept_loss=["t"]).run(1)
    for machine.lost, given, asked in [(3, "t", "t@2"), (5, "t@2", "t@3")]:
        assert machine.start(NEW, accept_loss=[given]).run().metrics().confusion() == before
        note = machine.task_set.recounts["t"].serving().recount
        assert note.startswith(f"{machine.lost} offsets were deleted") and note in caplog.text
        assert note.endswith(f"restart with --accept-loss {asked}.")
    assert machine.start(NEW, accept_loss=["t@3"]).run().metrics().confusion() == {("ok", "ok"): 40}


def test_going_back_to_the_old_config_gives_up_the_recount_and_loses_nothing(machine):
    before = machine.start(OLD).run().scores()
    machine.start(NEW, recount=["t"]).run(2)
    with pytest.raises(UsageError, match="--recount t@2 "):
        machine.start(NEW | {"threshold": 0.8})
    assert machine.start(OLD).run().scores() == before
    assert len(machine.prefixes()) == 1


def test_a_recount_that_rejects_every_label_does_not_replace_the_counts(machine, caplog):
    before = machine.start(OLD).run().scores()
    assert (
        machine.start(OLD | {"labels": {"class": "typo"}}, recount=["t"]).run(8).scores() == before
    )
    assert caplog.text.count("The recount has found no good labels") == 1


def test_a_reload_cannot_change_a_task_under_its_recount(machine):
    machine.start(OLD).run().start(NEW, recount=["t"]).run(2)
    other = parse_config(json.dumps({"tasks": {"t": NEW | {"betas": [3]}}}))
    with pytest.raises(UsageError, match=r"is being recounted.*--recount t@2 "):
        machine.task_set.reload(other)
    assert machine.run().metrics().confusion() == {("ok", "ok"): 40}


@pytest.mark.slow
def test_a_recount_waits_for_its_implied_labels(machine):
    settings = OLD | {"join": {"implied_label": "ok", "horizon": "1s", "grace": "10s"}}
    settings["join"]["horizon"] = "200s"  # which passes while nothing is written
    before = machine.start(settings).run(220).metrics().confusion()
    machine.start(settings, recount=["t"])
    while machine.task_set.recounts:
        assert machine.run(1).metrics().confusion() == before != {}


def test_an_accepted_change_counts_from_then_on_and_its_time_is_kept(machine):
    machine.start(OLD).run().start(NEW, accept_changes=["t"])
    accepted_s, machine.cases = machine.now / SECOND, 80
    metrics = machine.run().start(NEW, accept_changes=["t"]).run().start(NEW).metrics()
    assert metrics.confusion() == {("ok", "ok"): 70, ("ok", "fraud"): 10}
    assert metrics.value("monitor_settings_changed_timestamp_seconds") == accepted_s


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"recount": ["u"]}, "--recount: there is no task 'u'"),
        ({"accept_changes": ["u"]}, "--accept-changes: there is no task 'u'"),
        ({"recount": ["t"], "reset_task": ["t"]}, "Give one"),
    ],
)
def test_flags_that_make_no_sense_are_refused(machine, flags, said):
    with pytest.raises(UsageError, match=said):
        machine.start(OLD, **flags)


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_that_kept_no_config_goes_on_with_the_new_one_in_a_recount(tmp_path, version):
    fixture = shutil.copytree(FIXTURES / f"state-{version}", tmp_path / "fixture")
    settings = json.loads((fixture / "about.json").read_text())["config"]["tasks"]["live"]

    def plan(**change):
        tasks = parse_config(json.dumps({"tasks": {"live": settings | change}})).tasks
        with RocksStore(fixture / "store", read_only=True) as store:
            return Catalog(store).plan(tasks, [Flag(RECOUNT, "live")])["live"]

    assert plan().begins_recount and not plan().mixes
    assert plan(predictions={"scores": "other"}).mixes
    with pytest.raises(UsageError, match="before --recount start once with the old config"):
        plan(time_basis="prediction")


def test_the_page_tells_that_earlier_events_count_under_the_old_settings():
    task = Task()
    task.read(P("1", 0, "a"), L("1", 1, "a"), at=1)
    view = task.view(Reading(True, None, True, None, None, changed_at=(T0 + 2) * SECOND))
    assert "settings were changed at 2023" in page_text(view)
