"""A column of times means what each of them means alone."""

import contextlib
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from monitor.decode.rows import Rows
from monitor.decode.times import read_times
from monitor.syntax.times import parse_time_us

iso = st.from_regex(
    r"(19[67]|20[02]|2[23][09])[0-9]-(0[0-9]|1[0-3])-[0-3][0-9]"
    r"([T t][0-2][0-9]:[0-6][0-9](:[0-6][0-9](\.[0-9]{1,10})?)?(Z|[-+][0-2][0-9](:?[0-6]0)?)?)?",
    fullmatch=True,
)
digits = st.from_regex(r"[0-9]{1,20}(\.[0-9]{0,10})?", fullmatch=True)
numbers = st.integers(-1, 10**20) | st.floats(0, 1e20) | st.floats(1e9, 2e12) | st.floats()


@pytest.mark.slow
@given(st.lists(iso | digits | numbers | st.text(min_size=1), min_size=1))
@example(["2024-02-29", "2023-02-29", "1970-01-01T00:30+01:00", "1969-12-31T23:30-01:00"])
@example(["1700000000.0000005", "1700000000.0000015", "1700000000000.0025", "9" * 19, "1\n2"])
@example([10**11 - 1, 10**11, 10**14, 10**17 + 999, 2**63, 1e17, True])
def test_a_column_of_times_is_read_as_each_is_alone(column):
    places = np.arange(len(column))
    rows = Rows(places, places, {"time": column})
    times = read_times(rows, now=2**62, max_future_us=0).tolist()
    alone = {}
    for row, value in enumerate(column):
        with contextlib.suppress(ValueError):
            alone[row] = parse_time_us(value)
    assert {row: time for row, time in enumerate(times) if row not in rows.faults} == alone


def us(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 10**6)


def from_kafka(value, sent="2025-03-15"):
    rows = Rows(np.zeros(1), np.zeros(1), {"time": [value]}, times_ms=[us(sent) // 1000])
    time = read_times(rows, us("2025-04-01"), 0)[0]
    return rows.faults[0].detail if rows.faults else time


@pytest.mark.parametrize(
    ("value", "meant"),
    [
        ("2025-03-01 10:00:00.123 UTC", "2025-03-01T10:00:00.123"),
        ("2025-03-01 10:00:00 utc", "2025-03-01T10:00"),
        ("2025-03-01 10:00:00 +0000 UTC", "2025-03-01T10:00"),
        ("2025-03-01 23:59:58.5 +0100 CET", "2025-03-01T22:59:58.5"),
        ("2025/03/04 7:08", "2025-03-04T07:08"),
        ("Sat Mar 01 2025 10:00:00 GMT+0100 (Central European Time)", "2025-03-01T09:00"),
        ("1 March 2025 10:00 UTC-5", "2025-03-01T15:00"),
        ("Sat Mar  1 10:20:30 UTC 2025", "2025-03-01T10:20:30"),
        ("March 2, 2025 12:30 AM", "2025-03-02T00:30"),
        ("March 2, 2025 12:30 PM", "2025-03-02T12:30"),
        ("3/14/2025 11:59:01 pm", "2025-03-14T23:59:01"),
        ("04.03.2025 10:00:00,25", "2025-03-04T10:00:00.25"),
        ("03/03/2025", "2025-03-03"),
        ("14 March 2025 3 PM GMT+1", "2025-03-14T14:00"),
        ("Sat Mar 01 10:20:30 -0500 2025", "2025-03-01T15:20:30"),
        ("Friday, March 14th, 2025 at 3:05 p.m.", "2025-03-14T15:05"),
        ("14/Mar/2025:10:00:00 +0000", "2025-03-14T10:00"),
        ("02-Mar-25", "2025-03-02"),
        (20250301, "2025-03-01"),
        ("20250301.0", "2025-03-01"),
        ("202503011000", "2025-03-01T10:00"),
        (20250301100005, "2025-03-01T10:00:05"),
        (20250301100005123, "2025-03-01T10:00:05.123"),
        (0, "1970-01-01"),
        (86_400, "1970-01-02"),
        (40_000, "1970-01-01T11:06:40"),
        (20_250_299, "1970-08-23T09:04:59"),
        (1_740_823_200_000, "2025-03-01T10:00"),
    ],
)
def test_a_time_in_kafka_means_what_it_says(value, meant):
    assert from_kafka(value) == us(meant)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("01/02/2025", "may have the day or the month first"),
        ("14/03/25", "which part is the year"),
        ("March 2025", "lacks its year, month or day"),
        ("14 March 10:00", "lacks its year, month or day"),
        ("10:00", "is not a whole date"),
        ("Monday", "is not a whole date"),
        ("2025-13-02 10:00 UTC", "is not a whole date"),
        ("30/02/2025", "is not a whole date"),
        ("2025-03-01 10:00:00 EST", "zone name"),
        ("2025-03-01 10:00:00 cet", "zone name"),
        ("2025-03-01 10:00:00 Europe/Paris", "is not a whole date"),
        (45_730.5, "day number, for 2025-03-14T12:00:00Z"),
    ],
)
@pytest.mark.usefixtures("quoting")
def test_a_time_that_would_need_a_guess_is_rejected_with_its_cause(value, words):
    assert words in from_kafka(value)


def test_a_date_in_digits_far_from_its_records_time_is_rejected():
    assert "`time: null`" in from_kafka(20250301, sent="1970-08-23")
    assert "`time: null`" in from_kafka(20990301)


@given(st.datetimes(datetime(1971, 1, 1), datetime(2099, 1, 1)))
def test_every_hour_of_a_spelled_date_is_kept(moment):
    for pattern in ("%d %b %Y %I:%M:%S.%f %p", "%Y/%m/%d %H:%M:%S.%f GMT", "%d.%m.%Y %H:%M:%S,%f"):
        assert parse_time_us(moment.strftime(pattern)) == parse_time_us(moment.isoformat())


@pytest.mark.parametrize(
    "text", ["2025-03-01T11:00:00+01:00[Europe/Paris]", "2025-03-01 10:00:00 +0000 UTC m=+0.01"]
)
def test_what_java_and_go_add_after_an_offset_changes_nothing(text):
    assert parse_time_us(text) == 1_740_823_200 * 10**6
