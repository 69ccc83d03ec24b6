"""The detectors on the first months of real flights. The whole year is `benchmarks.real_drift`."""

import pytest

from benchmarks.real_drift import CARRIER, Reader
from benchmarks.real_streams import flights

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reader():
    """It has read two months, with a blizzard in the second."""
    stream = flights()
    reader = Reader(stream.scored().head(70_000), stream.slices)
    reader.read_days(55)
    return reader


def alarms(report):
    return [c for c in report.history if c.raised and c.kind in ("quality", "slice")]


def test_a_model_that_never_changed_pages_on_at_most_two_days(reader):
    report = reader.read_days(0)
    assert len({alarm.at_us // 86_400_000_000 for alarm in alarms(report)}) <= 2
    assert report.status.quality.state == report.status.segments.detector.state == "quiet"


def test_the_departure_delay_in_hours_is_found_and_stays_in_alarm(reader):
    stream = flights()
    in_hours = stream.scored(dep_delay=stream.cases["dep_delay"] / 60)["prediction"]
    broken = reader.fork(in_hours.head(len(reader.cases)).to_numpy())
    broken.read_days(2)
    assert all("late" in broken.read_days(1).status.class_alarms for _ in range(5))


def test_a_carrier_whose_answers_are_flipped_is_named_alone(reader):
    cases = reader.cases
    flipped = flights().named((cases["score"] > 0.5) ^ (cases["carrier"] == CARRIER))
    found = reader.fork(flipped).read_days(2).status.segments.alarms
    assert [alarm.segment for alarm in found] == [(("carrier", CARRIER),)]
