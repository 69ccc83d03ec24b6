"""Every benchmark runs once, at a tiny size. What it finds is checked, and never how fast.

At this size `crashes` and `turmoil` are also the tests that a lone instance loses and repeats
nothing when it is killed, and that a cluster stays exact while its workers come and go.
"""

import contextlib
import importlib
import math
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks import real_streams
from monitor.cli.evaluate.backtest import Looks, backtest_files
from monitor.engine.events import DAY_US
from tests.support import scored

BENCHMARKS = sorted(
    path.stem
    for path in Path(real_streams.__file__).parent.glob("*.py")
    if '__name__ == "__main__"' in path.read_text()
)
FLIGHTS, SAMPLE = 5000, 300


class Tiny(NamedTuple):
    arguments: str  # in which {hotels} is a file of bookings, and {scratch} a directory
    constants: dict  # of the module, with the values that they get
    found: list[str]  # patterns, each of which its output must hold


def for_nannyml():
    """NannyML is not installed. Its place is taken by one who always guesses a half."""
    renamed = {"ok": "0", "fraud": "1"}
    rows = [(renamed[truth], renamed[said], p) for truth, said, p in scored.binary(0, 3000)]
    return {
        name: {"reference": own[:2000], "analysis": own[2000:], "accuracy": [0.5], "f1": [0.5]}
        for name, own in {"census": rows, "multiclass": scored.multiclass(0, 3000)}.items()
    }


def in_few_steps(config, files, looks=None):
    with mock.patch("monitor.cli.evaluate.backtest.MAX_PAUSES", 1):
        return backtest_files(config, files, looks=Looks(20 * DAY_US))


# Those that read Kafka or files compare the monitor's counts with their own, and fail if they
# differ. A rate may be `nan`: too few events to time.
TINY = {
    "cluster": Tiny(
        "--cases 2000 --repeats 1",
        {"SETTINGS": {(True, "confluent"): [(0, 1), (1, 2)]}, "SHARDS": 2, "IDLE_S": 0.1}
        | {"PACED_EVENTS_PER_S": 1000, "PACED_S": 1, "PACED_SLACK": math.inf, "TIMEOUT_S": 120},
        [r"\| 1 \| 2 \|.* 100 \| 100 \|", r"The cases topic.* [1-9]\d+ B", "Expiry.*2 shards"],
    ),
    "comparisons": Tiny("--runs 1", {"MOST": 1000}, ["a pass in 0 of 1", "accuracy in 0.0%"]),
    "crashes": Tiny(
        "",
        {"EVENTS": 60_000, "KILLS": 8, "BROKER_RESTARTS": 1},
        [r"all [\d,]{5,} pairs, .* equal a batch join's"],
    ),
    "drift": Tiny(
        "--shrink 1000", {}, [r"Steady, 100,000 an hour[^|]*\| 0.00 \(0 in", "time to clear"]
    ),
    "estimates": Tiny(
        "",
        {"HISTORY": 1, "LATER": 1, "PACES": {"2,000 a day": (2000, 86_400)}}
        | {"run_nannyml": for_nannyml},
        [r"4 classes .* steady \| 0\.0", r"positive_f1 \| 0\.0", r"macro_f1 \| 0\.0"],
    ),
    "evaluate": Tiny(
        "--rows 2000 --large-rows 3000 --repeats 1",
        {"peer_python": lambda _: sys.executable},
        [r"pandas and scikit-learn \| 2,000 rows", r"monitor evaluate \| 3,000 rows"],
    ),
    "history": Tiny(
        "",
        {"DAYS": 8, "CLASSES": 5, "PAIRS_A_DAY": 200},
        [r"UTC .* equal \| met", r"New_York .* equal \| met", r"Weak.*attention \| \d of [1-9]"],
    ),
    "inputs": Tiny(
        "--hotels {hotels}",
        {"FIELDS": ["distance", "carrier"], "STARTS": [4000], "PATIENCE": 600}
        | {"backtest_files": in_few_steps, "task_cost.CASES": 1000}
        | {"ProcessPoolExecutor": ThreadPoolExecutor},  # pytest has threads, so no fork is safe
        [r"Hotels: incidents in all \| 0", r"60 times larger \| 1 of 1", "by wildcard"],
    ),
    "intervals": Tiny("", {"SAMPLES": 20}, [r"5 classes \| 100,000( \| (8|9|10)\d\.0){5}"]),
    "late_labels": Tiny(
        "--rate 40 --runs 1",
        {
            "PHASES": {
                "first day": 0,
                "learning": 5,
                "launch": 10,
                "surge": 20,
                "lull": 30,
                "end": 40,
            }
        }
        | {"READING_H": 9, "BACKLOG_DAY": 1, "LEAST_PAIRS": 1, "LEAST_CASES": 5}
        | {"PAYMENTS_A_DAY": 30, "HEALTHY_DAYS": 100},
        [
            r"lull \| worst error 0\.\d",
            "100.0% of .* plain scores",
            r"year \| 0 alarms",
            "Flights, weak",
        ],
    ),
    "latency": Tiny(
        "--load 500",
        {"FULL_LOAD_CASES": 2000, "RUN_S": 1, "WIDE_CLASSES": 20, "SCRAPE_INTERVAL_S": 1},
        [r"Label to /metrics, 99th percentile of [1-9]", r"Scrape of [\d,]{3,} series"],
    ),
    "memory": Tiny(
        "--shrink 100",
        {"TASKS": 2, "SCRAPE_S": 0.2, "SETTLE_S": 0.2, "IDLE_S": 0.1, "VERSIONS_GRACE": "5m"},
        [
            r"100 oip messages .* [1-9]\d+\.\d MB",
            "2 tasks idle",
            "after a restart",
            "40 successive",
        ],
    ),
    "page": Tiny(
        "",
        {"TASKS": 3, "CLASSES": 40, "PAIRS": 1200, "RUNS": 1}
        | {"VERSIONS": 2, "DAYS": 2, "BUCKETS": 2},
        [r"3 tasks with [3-9] versions", "One of its slice values", r"History by day \| HTTP 200"],
    ),
    "presets": Tiny(
        "--cases 1000 --repeats 1 --only sagemaker",
        {"LABEL_EVERY": 3},
        [r"sagemaker \| 1 ", r"sagemaker \| 100 "],
    ),
    "real_comparisons": Tiny(
        "--runs 1 --cases 600 --hotels {hotels}",
        {"LOOKS": 2, "SAMPLE": SAMPLE},
        [r"Strong, split 50/50 \| 0% on accuracy", r"Hotels, as shadows \| 0% on accuracy"],
    ),
    "real_drift": Tiny(
        "",
        {"FIRST_DAYS": [8], "PATIENCE_DAYS": 1, "HELD_DAYS": 1, "backtest_files": in_few_steps},
        [r"strong: critical incidents \| 0", r"cycle: days in the usual range \| \d", "in hours"],
    ),
    "real_streams": Tiny(
        "{scratch} --hotels {hotels}",
        {},
        [rf"flights-strong: {FLIGHTS:,} cases, accuracy 0\.[89]", "hotels: 1,500 cases"],
    ),
    "scale": Tiny(
        "--millions 1",
        {"MILLION": 4000, "COMPACTION_WAIT_S": 0},
        [r"with 4,000 pending", r"Disk per pending prediction \| [1-9]\d+ bytes"],
    ),
    "segments": Tiny(
        "--runs 1 --millions 1 --baseline 10000",
        {"AFTER": 5000, "STEADY": 10_000},
        [
            r"40 points \| a fall is named in 0\.0%",
            "a move in 100",
            "0 false alarms in 10,000 pairs",
        ],
    ),
    "task_cost": Tiny("", {"CASES": 1000}, [r"^\d+\.\d+$"]),
    "throughput": Tiny(  # Quix Streams would need an environment of its own
        "--cases 2000 --repeats 1 --only monitor-confluent kafka-python-loop obvious kafka-streams",
        {},
        [
            r"confluent with expiry \| plain kafka-streams \| Events/s",
            r"realistic \| monitor",
            r"\| plain obvious \| Events/s",
        ],
    ),
    "turmoil": Tiny(
        "",
        {"EVENTS": 20_000, "ROUNDS": 1, "PER_WAVE": 500, "PAUSE_S": 0.5},
        [r"equal a batch join's, and [\d,]{3,} series a lone instance's"],
    ),
    "weights": Tiny(
        "--samples 10 --runs 1",
        {"TICKS_BEFORE": 40, "TICKS_AFTER": 20, "TAG_POPULATION": 100_000},
        [r"6 tags \| 300( \| (7|8|9|10)0\.0){8}", r"5 classes \| 100 % to 10 % \| 0 of 1"],
    ),
}


@pytest.fixture(scope="module")
def hotels(tmp_path_factory):
    """Made-up bookings of two months, with the columns of the real file."""
    rng, size = np.random.default_rng(0), 1500
    made = pd.Timestamp("2015-10-01") + pd.to_timedelta(np.sort(rng.integers(1400, size=size)), "h")
    bookings = pd.DataFrame({name: rng.integers(9, size=size) for name in real_streams._BOOKING})
    bookings = bookings.assign(
        hotel=rng.choice(["City", "Resort"], size),
        market_segment=rng.choice(["Direct", "Groups"], size),
        is_canceled=(bookings["lead_time"] + rng.integers(4, size=size) > 6).astype(int),
        prediction_time=made,
        label_time=made + pd.to_timedelta(bookings["lead_time"], "D"),
    )
    bookings.to_csv(path := tmp_path_factory.mktemp("hotels") / "bookings.csv", index_label="id")
    return path


@pytest.fixture(scope="module", autouse=True)
def few_flights():
    """A fifth of those of the first month."""
    with pytest.MonkeyPatch.context() as patch:
        flights = real_streams._flights.__wrapped__()[: 5 * FLIGHTS : 5].reset_index(drop=True)
        patch.setattr(real_streams, "_flights", lambda: flights)
        patch.setattr(real_streams, "SAMPLE", SAMPLE)
        simulated = importlib.import_module("benchmarks.usual").simulated
        patch.setattr("benchmarks.real_drift.simulated", partial(simulated, days=30, daily=250))
        real_streams.flights.cache_clear()
        yield
    real_streams.flights.cache_clear()


def test_no_size_is_kept_for_a_benchmark_that_is_gone():
    assert TINY.keys() <= set(BENCHMARKS)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_runs(name, request, hotels, tmp_path, monkeypatch, capsys):
    assert name in TINY, "Give the new benchmark a tiny size, and say what it must find."
    module, tiny = importlib.import_module(f"benchmarks.{name}"), TINY[name]
    for constant, value in tiny.constants.items():
        monkeypatch.setattr(f"{module.__name__}.{constant}", value)
    if hasattr(module, "Broker"):  # all share one, since a start takes longer than a run
        running = contextlib.nullcontext(request.getfixturevalue("broker"))
        monkeypatch.setattr(module, "Broker", lambda *_, **__: running)
    monkeypatch.setattr("benchmarks.service.TIMEOUT_S", 120)
    words = (word.format(hotels=hotels, scratch=tmp_path) for word in tiny.arguments.split())
    monkeypatch.setattr(sys, "argv", [name, *words])
    request.addfinalizer(partial(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM)))
    try:
        status = module.main()
    except SystemExit as exit_:
        status = exit_.code
    output = capsys.readouterr().out
    assert status in (None, 0, "MISSED" in output), output  # at this size targets mean nothing
    assert [each for each in tiny.found if not re.search(each, output, re.M)] == [], output
