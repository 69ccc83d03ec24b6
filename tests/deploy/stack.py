"""The Compose stack without containers: its commands, variables and files, moved to loopback.

Grafana is left out, and the topics are created from here.
"""

import contextlib
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import yaml

from monitor.cli.demo.traffic import users_broker
from tests.deploy.kit import DEPLOY, image_instruction, rewrite, run, running
from tests.support import broker as kafka
from tests.support.processes import accepts_connections, free_port, wait_for
from tests.support.programs import require
from tests.support.prometheus import Alertmanager, Prometheus
from tests.support.service import MONITOR

COMPOSE_FILE = DEPLOY / "compose/compose.yaml"


def services(file=COMPOSE_FILE):
    return json.loads(run("docker-compose", "--file", file, "config", "--format=json"))["services"]


def mounted(service):
    """{path in the container: file here}"""
    binds = (volume for volume in service.get("volumes", []) if volume["type"] == "bind")
    return {volume["target"]: Path(volume["source"]) for volume in binds}


@contextlib.contextmanager
def _broker(service, directory, ports):
    """Kafka's own launcher for its image turns the variables into settings."""
    moves = {"/var/lib/kafka/data": directory / "kafka-data"}
    for old, new in ports.items():
        moves |= {f"{host}:{old}": f"127.0.0.1:{new}" for host in ("kafka", "127.0.0.1")}
        moves[f"//:{old}"] = f"//127.0.0.1:{new}"
    variables = {name: rewrite(value, moves) for name, value in service["environment"].items()}
    java = ["java", variables["KAFKA_HEAP_OPTS"], *kafka.QUICK_JVM]
    java += ["-cp", kafka.class_path()]
    setup = ["kafka.docker.KafkaDockerWrapper", "setup"]
    for kind in ("default", "mounted", "final"):
        (directory / kind).mkdir()
        setup += [f"--{kind}-configs-dir", directory / kind]
    for name in ("log4j2.yaml", "tools-log4j2.yaml"):
        (directory / "default" / name).write_text(
            "Configuration: {Loggers: {Root: {}, Logger: []}}"
        )
    run(*java, *setup, env=os.environ | variables)
    settings = directory / "final/server.properties"
    with running(directory / "kafka.log", *java, "kafka.Kafka", settings):
        wait_for(lambda: accepts_connections(ports[19092]), 120)
        yield


@contextlib.contextmanager
def stack(directory, monitor=MONITOR):
    require(*kafka.PROGRAMS)
    described = services()
    ports = {port: free_port() for port in (9092, 19092, 19093)}
    servers, address = f"127.0.0.1:{ports[19092]}", f"127.0.0.1:{free_port()}"
    moves = {"kafka:19092": servers, "monitor:8464": address, "[::]:8464": address}
    (state,) = (v["target"] for v in described["monitor"]["volumes"] if v["type"] == "volume")
    moves[state] = directory / "state"

    def text(service, path):
        return rewrite(mounted(described[service])[path].read_text(), moves)

    def start(service):
        command = described[service].get("command") or json.loads(image_instruction("CMD"))
        arguments = [rewrite(argument, moves) for argument in command]
        log = directory / f"{service}.log"
        return enter(running(log, *monitor, *arguments, cwd=directory))

    with contextlib.ExitStack() as exits:
        enter = exits.enter_context
        enter(_broker(described["kafka"], directory, ports))
        topics = re.search(r"for topic in (.*);", described["topics"]["command"][0])[1]
        users_broker(f"127.0.0.1:{ports[9092]}", topics.split())
        config = text("monitor", f"{image_instruction('WORKDIR')}/config.yaml")
        (directory / "config.yaml").write_text(config)
        traffic = start("traffic")
        start("monitor")
        routes = yaml.safe_load(text("alertmanager", "/etc/alertmanager/alertmanager.yml"))
        alertmanager = enter(Alertmanager(directory / "alertmanager", routes))
        moves["alertmanager:9093"] = alertmanager.address
        scrapes = yaml.safe_load(text("prometheus", "/etc/prometheus/prometheus.yml"))
        prometheus = Prometheus(directory / "prometheus", scrapes)
        rules = text("prometheus", "/etc/prometheus/rules.yaml")
        (prometheus.directory / "rules.yaml").write_text(rules)
        yield SimpleNamespace(
            prometheus=enter(prometheus),
            alertmanager=alertmanager,
            traffic=traffic,
            addresses={"127.0.0.1:8464": address, "127.0.0.1/19092": servers.replace(":", "/")},
        )
