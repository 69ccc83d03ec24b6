"""A column of times means what each of them means alone."""

import contextlib

import numpy as np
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
