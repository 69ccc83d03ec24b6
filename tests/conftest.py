import gc
import os
from functools import cache, partial

import pytest
import typer.main
import typer.testing
import yaml
from hypothesis import HealthCheck, settings

from monitor.config.values import Address
from monitor.logs import allow_quotes
from monitor.outputs.server import HttpServer
from monitor.outputs.view_cache import ViewCache
from tests.support.api import Api
from tests.support.certificates import Authority

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


gc.set_threshold(100_000)  # as the program does

# Typer would build every command and its parsers again for each call.
typer.main.get_command = typer.testing._get_command = cache(typer.main.get_command)

# Tests read generated rules hundreds of times, which libyaml does ten times as fast.
yaml.safe_load = partial(yaml.load, Loader=yaml.CSafeLoader)
yaml.safe_load_all = partial(yaml.load_all, Loader=yaml.CSafeLoader)

LONGEST = [
    "test_benchmarks",
    "test_scenarios",
    "test_cluster",
    "test_security",
    "test_kafka_failures",
    "test_changes",
]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Marks the tests that need Kafka or a browser. Long files go first, so that none ends last."""
    for item in items:
        if item.path.parent.name == "integration" or {"browser", "page"} & {*item.fixturenames}:
            item.add_marker(pytest.mark.integration)
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path.stem not in LONGEST, item.path not in slow))


def pytest_collection_finish():
    gc.freeze()  # or every full collection goes through all that the tests have imported


@pytest.fixture(autouse=True)
def discreet():
    """As in a new process, whichever command the last test ran."""
    allow_quotes(False)


@pytest.fixture
def quoting(discreet, monkeypatch):
    """As in a terminal, or with `http.show_ids`."""
    allow_quotes(True)
    monkeypatch.setattr("monitor.cli.options.allow_quotes", lambda _: None)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def server():
    """The HTTP port, with an empty view cache."""
    with HttpServer(Address("127.0.0.1", 0), ViewCache()) as server:
        yield server


@pytest.fixture
def api(server):
    return Api(server.url)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip there means that something went untested."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipping is not allowed in CI: {report.longrepr[2]}"
    return report


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and no other place to look for any, so that nothing contacts AWS."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
