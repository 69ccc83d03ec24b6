import contextlib
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.exposition import Metrics
from tests.support.processes import free_port, wait_for
from tests.support.prometheus import Prometheus, scraping
from tests.support.service import MONITOR, get

ROOT = Path(__file__).parents[2]
VARIABLES = {
    "${task:raw}": "default",
    "${model:raw}": "shuttle",
    "${version:raw}": "1",
    "$__range": "6h",
    "$window": "5m",
    "$beta": "2",
    "$__rate_interval": "1m",
}


@contextlib.contextmanager
def demo(directory, *arguments, command=MONITOR):
    """Yields its address, and a function that returns its output so far."""
    address, log = f"127.0.0.1:{free_port()}", directory / "demo.log"
    with open(log, "w") as output:
        process = subprocess.Popen(
            [*command, "demo", "--listen", address, *arguments],
            stdout=output,
            stderr=output,
            cwd=directory,
        )
    try:
        yield address, log.read_text
    finally:
        process.terminate()
        status = process.wait(30)
    assert status == 0 and "Traceback" not in log.read_text(), log.read_text()


def scores(output):
    found = re.findall(r"Accuracy (\S+)  Balanced accuracy (\S+)  Macro-F1 (\S+)", output)
    return [tuple(map(float, line)) for line in found]


def dashboard_queries():
    dashboard = json.loads((ROOT / "deploy/dashboard.json").read_text())
    queries = [
        target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])
    ]
    # The demo's labels are quick. `tests/generate/test_dashboard.py` fills these with late ones.
    queries = [own for own in queries if not re.search("_plain_|_projected_|_completeness", own)]
    for variable in dashboard["templating"]["list"][1:]:
        if ranked := re.fullmatch(r"query_result\((.*)\)", variable["query"]):
            queries.append(ranked[1])
            continue
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(re.sub(r"\}$", f', {label}!=""}}', series))
    return [
        re.sub(r"\$\w+|\$\{.*?\}", lambda match: VARIABLES[match[0]], query) for query in queries
    ]


def test_the_demo_names_its_fault_and_the_better_version_and_fills_the_dashboard(tmp_path):
    with (
        demo(tmp_path, "--fault-after", "20s") as (address, output),
        Prometheus(tmp_path / "prometheus", scraping(address)) as prometheus,
    ):
        wait_for(lambda: "For example" in output() and "It is better." in output(), 120)
        wait_for(lambda: scores(output())[-1][2] < 0.8)
        wait_for(lambda: prometheus.query("classifier_slice_drift_active"))
        before, after = output().split("The fault is on")
        assert f"http://{address}/metrics" in before and "Broker   127.0.0.1:" in before
        assert min(scores(before)[-1]) > 0.95 and "too early to say" in before
        assert scores(after)[-1][0] > 0.94
        assert re.findall(
            r"ALARM. (.*?) broke when this began. Accuracy for (.*?) fell", after
        ) == [("The input features.f1 (missing)", "link = radio and station = south")]
        assert min(scores(after.split("WARNING. The input features.f1 broke")[0])[-1]) > 0.9
        assert len(re.findall(r"  [0-9a-f]{12}: normal, predicted as anomaly", after)) == 3
        metrics = Metrics(get(f"http://{address}/metrics")[1])
        assert metrics.value("monitor_duplicate_events_total", stream="labels") > 0
        queries = [q for q in dashboard_queries() if "_usual_" not in q]  # those take 20 hours
        assert len(queries) > 50
        for query in queries:  # on a busy machine a scrape can time out, which hides every series
            wait_for(lambda query=query: prometheus.query(query))


def test_the_demo_can_publish_to_a_users_broker(broker, tmp_path):
    with demo(tmp_path, "--bootstrap-servers", broker.address) as (_, output):
        wait_for(lambda: scores(output()))
    assert {"demo-predictions", "demo-labels"} <= set(broker.topics())


def test_the_wheel_holds_all_that_the_demo_and_the_page_need(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)  # `python -m` looks in its directory first
    with demo(tmp_path) as (address, output):
        wait_for(lambda: scores(output()))
        assert "shuttle, version 1" in get(f"http://{address}/")[1]
