import copy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitor.drift.detector import Drift
from monitor.engine.drift_settings import DriftSettings

SECOND = 1_000_000
MINUTE = 60 * SECOND
START = 1_800_000_000 * SECOND

# Each class's share and recall.
HEALTHY = {"a": (0.8, 0.92), "b": (0.18, 0.82), "rare": (0.02, 0.8)}
RARE_FAULT = HEALTHY | {"rare": (0.02, 0.3)}
HARDER_MIX = {"a": (0.4, 0.92), "b": (0.4, 0.82), "rare": (0.2, 0.8)}

both_detectors = pytest.mark.parametrize("detector", ["cusum", "adwin"])


def worse_by(drop, model=HEALTHY):
    return {name: (share, recall - drop) for name, (share, recall) in model.items()}


class Stream:
    def __init__(self, seed=0, **settings):
        self.settings = DriftSettings(**settings)
        self.drift = Drift(self.settings)
        self.rng = np.random.default_rng(seed)
        self.now = START

    def run(self, model, ticks, pairs=300, every=10 * SECOND, restarting=False):
        names = list(model)
        keys = [*zip(names, names, strict=True), *zip(names, names[1:] + names[:1], strict=True)]
        shares, recalls = np.array(list(model.values())).T
        chances = np.concatenate([shares * recalls, shares * (1 - recalls)]) / shares.sum()
        changes = []
        for counts in self.rng.multinomial(pairs, chances, ticks).tolist():
            self.now += every
            cells = {key: count for key, count in zip(keys, counts, strict=True) if count}
            predicted = Counter()
            for (_, name), count in cells.items():
                predicted[name] += count
            changes += self.drift.observe_pairs(self.now, cells)
            changes += self.drift.observe_predictions(self.now, predicted)
            if restarting:
                self.restart()
        return changes

    def hours(self, model, hours, pairs=100_000):
        return self.run(model, 6 * hours, pairs // 6, 10 * MINUTE)

    def days(self, model, days, pairs=24_000):
        return self.run(model, 6 * days, pairs // 6, 240 * MINUTE)

    def restart(self, **changed):
        self.settings = msgspec.structs.replace(self.settings, **changed)
        self.drift = Drift(self.settings, self.drift.dump())

    @property
    def status(self):
        return self.drift.status()


def trained(**settings):
    stream = Stream(**settings)
    assert stream.run(HEALTHY, 360) == []
    return stream


def quality(changes):
    return [(change.class_name, change.raised) for change in changes if change.kind == "quality"]


def states(stream):
    return [kind.state for kind in stream.status.kinds.values()]


def test_learning_shows_its_progress_and_ends_on_time():
    stream = Stream()
    stream.run(HEALTHY, 5)
    for kind in stream.status.kinds.values():
        assert (kind.state, kind.events, kind.events_needed) == ("learning", 1500, 2000)
    assert stream.status.watched_classes == ()
    stream.run(HEALTHY, 2)
    assert states(stream) == ["quiet"] * 3
    assert stream.status.watched_classes == ("a", "b", "rare")


@pytest.mark.slow
@pytest.mark.parametrize(("pairs", "ticks"), [(2, 30_000), (300, 3000), (1_000_000, 500)])
def test_steady_stream_is_quiet_at_any_volume(pairs, ticks):
    assert Stream().run(HEALTHY, ticks, pairs) == []


@pytest.mark.slow
def test_hourly_wander_is_quiet_but_a_fault_within_it_is_not():
    stream = Stream()
    for drop in np.random.default_rng(1).normal(0, 0.01, 300):
        assert quality(stream.hours(worse_by(drop), 1)) == []
    assert (None, True) in quality(stream.hours(worse_by(0.05), 3))


@both_detectors
def test_rare_class_fault_is_named_dated_and_measured(detector):
    stream = trained(detector=detector)
    began = stream.now
    stream.run(RARE_FAULT, 60)
    assert list(stream.status.class_alarms) == ["rare"]
    alarm = stream.status.class_alarms["rare"]
    assert stream.status.quality.change == alarm
    # ADWIN reports as soon as it cuts its window, when much of what is left predates the fault.
    slack_us, highest = {"cusum": (MINUTE, 0.45), "adwin": (10 * MINUTE, 0.75)}[detector]
    assert abs(alarm.began_us - began) <= slack_us
    assert alarm.baseline_rate == pytest.approx(0.8, abs=0.03)
    assert 0.2 < alarm.recent_rate < highest


@both_detectors
def test_alarm_holds_while_the_fault_lasts_and_then_clears(detector):
    stream = trained(detector=detector)
    assert quality(stream.run(RARE_FAULT, 500)) == [("rare", True)]
    assert quality(stream.run(HEALTHY, 500)) == [("rare", False)]
    assert stream.status.quality.state == "quiet"


@pytest.mark.parametrize("pairs", [50, 5000, 500_000])
def test_alarm_holds_when_the_traffic_changes_during_its_fault(pairs):
    perfect = {"a": (0.85, 1.0), "b": (0.15, 1.0)}
    stream, broken = Stream(), perfect | {"b": (0.15, 0.0)}
    stream.run(perfect, 30, 120, MINUTE)
    changes = stream.run(broken, 5, 120, MINUTE) + stream.run(broken, 30, pairs, MINUTE)
    assert quality(changes) == [(None, True), ("b", True)]


@pytest.mark.slow
def test_mild_class_alarms_clear_with_the_overall_one():
    stream = trained()
    stream.hours(HEALTHY, 24)
    stream.hours(worse_by(0.05), 12)
    assert list(stream.status.class_alarms) == ["a", "b", "rare"]
    stream.run(HEALTHY, 60)
    assert stream.status.quality.state == "quiet"


def test_collapsed_class_stays_in_alarm_when_the_rest_recover():
    stream = trained()
    stream.run(worse_by(0.1, RARE_FAULT), 60)
    assert ("rare", False) not in quality(stream.run(RARE_FAULT, 360))
    assert list(stream.status.class_alarms) == ["rare"]


@both_detectors
def test_improvement_is_not_a_quality_alarm(detector):
    assert quality(trained(detector=detector).run(worse_by(-0.07), 200)) == []


@both_detectors
def test_shift_to_harder_classes_is_a_mix_alarm_only(detector):
    stream = trained(detector=detector)
    changes = stream.run(HARDER_MIX, 200)
    assert [change.kind for change in changes] == ["class_mix", "prediction_mix"]
    assert states(stream) == ["quiet", "active", "active"]
    stream.run(HEALTHY, 200)
    assert states(stream) == ["quiet"] * 3


@pytest.mark.slow
def test_trivial_mix_shift_is_quiet_at_high_volume():
    stream = Stream()
    stream.hours(HEALTHY, 48, 60_000_000)
    nudged = HEALTHY | {"a": (0.79, 0.92), "b": (0.19, 0.82)}
    assert stream.hours(nudged, 48, 60_000_000) == []


def test_prediction_mix_needs_no_labels():
    drift = Drift(DriftSettings())
    changes = []
    for tick in range(40):
        counts = {"ok": 4990, "fraud": 10} if tick < 20 else {"ok": 5000}
        changes += drift.observe_predictions(START + tick * 10 * SECOND, counts)
    [change] = changes
    assert (change.kind, change.class_name, change.raised) == ("prediction_mix", "fraud", True)
    assert (change.baseline_rate, change.recent_rate) == pytest.approx((0.002, 0))
    assert drift.status().quality.state == "learning"


def test_collapse_soon_after_start_shows_within_a_minute():
    stream = Stream()
    stream.run({"ok": (0.98, 0.9995), "fraud": (0.02, 0.97)}, 2, 4000)
    stream.run({"ok": (0.98, 1.0), "fraud": (0.02, 0.0)}, 4, 4000)
    assert list(stream.status.class_alarms) == ["fraud"]


@pytest.mark.parametrize("tolerance", [0, 0.005])
def test_perfect_baseline_allows_a_stray_error_but_not_a_fault(tolerance):
    perfect = {"a": (0.5, 1.0), "b": (0.5, 1.0)}
    stream = Stream(tolerance=tolerance)
    stream.run(perfect, 100)
    assert stream.drift.observe_pairs(stream.now, {("a", "b"): 1}) == []
    assert stream.run(perfect, 100) == []
    assert (None, True) in quality(stream.run(worse_by(0.03, perfect), 30))


def test_ten_second_blip_is_not_an_alarm():
    stream = trained()
    assert stream.run(worse_by(0.8), 1) + stream.run(HEALTHY, 100) == []


@pytest.mark.parametrize("trickle", [False, True])
def test_one_nightly_batch_can_raise_an_alarm_and_one_can_clear_it(trickle):
    stream = Stream()

    def night(model):
        changes = stream.run(HEALTHY, 100, 5) if trickle else []
        return quality(changes + stream.run(model, 1, 500_000, (1 if trickle else 8640) * 10**7))

    assert night(HEALTHY) + night(HEALTHY) == []
    assert night(RARE_FAULT) == [("rare", True)]
    assert night(HEALTHY) == [("rare", False)]


@pytest.mark.slow
def test_gradual_decay_is_not_learned_as_normal():
    stream = Stream()
    for hour in range(4 * 24):
        stream.hours(worse_by(0.01 * hour / 24), 1)
    assert stream.status.quality.active


def test_a_lasting_improvement_is_learned_so_that_its_loss_is_found():
    stream = Stream()
    stream.days(HEALTHY, 8)
    assert quality(stream.days(worse_by(-0.05), 30)) == []
    assert (None, True) in quality(stream.days(HEALTHY, 1))


@pytest.mark.slow
def test_a_decay_of_a_point_a_month_is_found_before_it_has_cost_four():
    stream = Stream()
    stream.days(HEALTHY, 30)
    days = next(n for n in range(365) if quality(stream.days(worse_by(0.01 * n / 30), 1)))
    assert days < 120


@pytest.mark.slow
def test_a_weekly_dip_is_soon_usual_and_a_deeper_or_longer_one_is_not():
    stream, weekend = Stream(), worse_by(0.04)
    weeks = [quality(stream.days(HEALTHY, 5) + stream.days(weekend, 2)) for _ in range(12)]
    assert (None, True) in weeks[0] and not any(weeks[4:])
    status = stream.status
    assert (status.quality.state, status.usual_fall.class_name) == ("quiet", None)
    assert status.usual_fall.recent_rate == pytest.approx(0.86, abs=0.01)
    assert stream.days(HEALTHY, 5) == []
    (other := copy.copy(stream)).restart()
    assert quality(other.days(worse_by(0.25), 1))
    assert quality(stream.days(weekend, 21))


@pytest.mark.slow
@pytest.mark.parametrize(("outages", "days_apart"), [(2, 5), (7, 30)])
def test_an_outage_does_not_hide_the_next_one_or_a_lasting_fall(outages, days_apart):
    stream = Stream()
    stream.days(HEALTHY, 30)
    for _ in range(outages):
        assert (None, True) in quality(stream.hours(worse_by(0.5), 2))
        stream.days(HEALTHY, days_apart)
        assert stream.status.quality.state == "quiet"
    assert (None, True) in quality(stream.days(worse_by(0.04), 3))


def test_a_collapse_is_found_while_the_baseline_is_still_being_learned():
    stream = Stream()
    assert stream.run(HEALTHY, 10, 60, MINUTE) + stream.run(worse_by(0.1), 2, 60, MINUTE) == []
    assert quality(stream.run(worse_by(0.6), 5, 60, MINUTE)) == [(None, True)]
    assert states(stream) == ["active", "learning", "learning"]


@pytest.mark.parametrize(("support", "is_found"), [(30, False), (5000, True)])
def test_a_reference_counts_for_as_much_as_its_size(support, is_found):
    stream = Stream(baseline_recall={"a": 0.97}, baseline_support={"a": support})
    assert bool(quality(stream.hours(HEALTHY, 12, 600))) == is_found


def test_history_takes_over_from_a_reference_with_a_size_and_not_from_one_without():
    for support, usual in ({"a": 50_000}, 0.92), ({}, 0.85):
        stream = Stream(baseline_recall={"a": 0.85}, baseline_support=support)
        stream.days(HEALTHY, 10)
        stream.hours(worse_by(0.3), 1)
        assert stream.status.class_alarms["a"].baseline_rate == pytest.approx(usual, abs=0.005)


def test_new_class_is_a_mix_shift_and_then_gets_its_own_baseline():
    stream = trained()
    assert quality(stream.run(HEALTHY | {"new": (0.1, 0.6)}, 200)) == []
    assert stream.status.class_mix.change.class_name == "new"
    assert "new" in stream.status.watched_classes
    stream.run(HEALTHY | {"new": (0.1, 0.1)}, 30)
    assert "new" in stream.status.class_alarms


def test_class_with_a_few_pairs_is_not_watched_yet():
    stream = trained()
    assert stream.drift.observe_pairs(stream.now, {("stray", "a"): 3}) == []
    assert stream.run(HEALTHY, 30) == []
    assert "stray" not in stream.status.watched_classes


@pytest.mark.slow
def test_one_class_in_a_thousand_is_singled_out():
    model = {f"c{index}": (0.001, 0.9) for index in range(1000)}
    stream = Stream()
    assert stream.run(model, 30, 5000) == []
    assert quality(stream.run(model | {"c7": (0.001, 0.0)}, 10, 5000)) == [("c7", True)]


def test_accept_clears_alarms_and_learns_the_new_normal():
    stream = trained()
    stream.run(RARE_FAULT, 60)
    assert quality(stream.drift.accept(stream.now)) == [("rare", False)]
    assert states(stream) == ["learning"] * 3
    assert stream.run(RARE_FAULT, 360) == []


def test_given_recall_catches_a_model_that_is_bad_from_the_start():
    stream = Stream(baseline_recall={"rare": 0.8})
    assert states(stream) == ["quiet", "learning", "learning"]
    stream.run(RARE_FAULT, 30)
    assert stream.status.class_alarms["rare"].baseline_rate == pytest.approx(0.8)
    stream.drift.accept(stream.now)
    assert quality(stream.run(RARE_FAULT, 100, restarting=True)) == []


@pytest.mark.parametrize(("model", "state"), [(HEALTHY, "quiet"), (HARDER_MIX, "active")])
def test_given_shares_are_the_class_mix_baseline(model, state):
    stream = Stream(baseline_shares={name: share for name, (share, _) in HEALTHY.items()})
    stream.run(model, 60)
    assert states(stream) == ["quiet", state, "quiet"]


def test_tolerance_sets_the_smallest_fault():
    assert quality(trained(tolerance=0.1).hours(worse_by(0.08), 12)) == []
    assert quality(trained().hours(worse_by(0.08), 1))


@pytest.mark.slow
@both_detectors
def test_restart_after_every_tick_changes_nothing(detector):
    def history(restarting):
        stream = Stream(detector=detector)
        changes = []
        for model in HEALTHY, worse_by(0.1, RARE_FAULT), HARDER_MIX, HEALTHY:
            changes += stream.run(model, 20, 700, 20 * MINUTE, restarting)
            changes += stream.run(model, 40, 300, 10 * SECOND, restarting)
        return changes, stream.status

    changes, status = history(restarting=False)
    assert {change.raised for change in changes} == {True, False}
    assert history(restarting=True) == (changes, status)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"tolerance": 0.01, "baseline_events": 5000}, ["active", "active", "active"]),
        ({"detector": "adwin"}, ["learning", "active", "active"]),
        ({"baseline_recall": {"a": 0.8}}, ["quiet", "active", "active"]),
        ({"baseline_shares": {"a": 0.5, "b": 0.5}}, ["active", "quiet", "active"]),
    ],
)
def test_new_settings_restart_only_what_they_invalidate(changed, expected):
    stream = trained()
    stream.run(worse_by(0.1, HARDER_MIX), 60)
    stream.restart(**changed)
    assert states(stream) == expected


def test_stored_state_may_lack_fields_or_have_unknown_ones():
    saved = msgspec.msgpack.encode({"quality": {"learned_events": 700, "later": 1}, "later": 1})
    assert Drift(DriftSettings(), saved).status().quality.events == 700


@pytest.mark.slow
def test_stored_state_does_not_grow_with_time():
    stream = Stream()
    stream.hours(HEALTHY, 30 * 24)
    assert len(stream.drift.dump()) < 5000


@pytest.mark.parametrize(
    "settings",
    [
        {"detector": "ddm"},
        {"tolerance": -0.1},
        {"baseline_events": 0},
        {"baseline_recall": {"a": 80}},
        {"baseline_shares": {"a": 0.5}},
        {"baseline_support": {"a": 100}},
        {"baseline_support": {"a": 0}, "baseline_recall": {"a": 0.9}},
    ],
)
def test_bad_setting_is_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        DriftSettings(**settings)


def test_default_detector_does_not_import_river():
    script = (
        "import sys; from monitor.drift.detector import Drift, DriftSettings;"
        "Drift(DriftSettings()).observe_pairs(0, {('a', 'a'): 5000});"
        "sys.exit('river' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
