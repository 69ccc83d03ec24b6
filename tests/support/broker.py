"""A single-node Apache Kafka broker on loopback, from the jars on Maven Central.

`python -m tests.support.broker [PORT]` runs one until interrupted, as `make kafka` does.
"""

import base64
import concurrent.futures
import contextlib
import fcntl
import hashlib
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from tests.support.processes import accepts_connections, free_port, wait_for

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
PROGRAMS = ("java", "mvn")
# A test's broker spends more on starting than on serving.
QUICK_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
QUICK_JVM += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]


def class_path(pom=POM):
    """Fetch the jars that `pom` lists, once."""
    jars = CACHE / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / "jars.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            partial = jars.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], check=True)
            partial.rename(jars)
    return f"{jars}/*"


class Broker:
    def __init__(self, directory, port=None, settings=None, heap="512m", joins=None, plugins=None):
        """With `joins`, it is a second broker in that one's cluster. `plugins` is a Java file."""
        self.directory = Path(directory)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        classes = class_path()
        if plugins:
            compiled = self.directory / "plugins"
            subprocess.run(
                ["javac", "-proc:none", "-cp", classes, "-d", compiled, plugins], check=True
            )
            classes += f":{compiled}"
        self._java = ["java", f"-Xmx{heap}", *QUICK_JVM]
        self._java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classes]
        controller = self._controller = joins._controller if joins else f"127.0.0.1:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "log.dirs": self.directory / "data",
            "log.retention.ms": -1,  # tests write old timestamps
            "metadata.max.idle.interval.ms": 0,  # or it writes a record twice a second when idle
            "log.cleaner.backoff.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 2000,
            # A killed broker cannot register again until its old session ends.
            "broker.session.timeout.ms": 5000,
            "broker.heartbeat.interval.ms": 500,
            **(settings or {}),
        }
        if joins:
            listeners = properties["advertised.listeners"]
            properties |= {"process.roles": "broker", "node.id": 2, "listeners": listeners}
        self._properties = self.directory / "server.properties"
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        cluster = self._cluster = joins._cluster if joins else cluster
        storage = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._properties]
        subprocess.run([*self._java, *storage], check=True, capture_output=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self.directory / "broker.log"
        with open(log, "a") as output:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

        def is_up():
            if self.process.poll() is not None:
                raise RuntimeError(f"Kafka exited:\n{log.read_text()[-3000:]}")
            return accepts_connections(self.port)

        try:
            wait_for(is_up, 120)
            self._wait_until_serving()
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.admin = None
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)
            self._wait_until_serving()

    def _wait_until_serving(self):
        """For a second on end, because a thawed broker first answers and then is fenced briefly.

        Each try has a new client: one that was once told of no brokers never finds any again.
        """

        def is_serving():
            self.admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            with contextlib.suppress(KafkaException):
                for _ in range(5):
                    if not self.admin.list_topics(timeout=5).brokers:
                        return False
                    time.sleep(0.25)
                return True

        wait_for(is_serving, 120)

    def topics(self):
        return self.admin.list_topics(timeout=30).topics

    def create_topic(self, name, partitions, **config):
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result(60)

        def has_leaders():
            wanted = {TopicPartition(name, n): OffsetSpec.latest() for n in range(partitions)}
            answers = self.admin.list_offsets(wanted, request_timeout=10).values()
            return not any(answer.exception() for answer in answers)

        wait_for(lambda: name in self.topics() and has_leaders())
        return name

    def delete_topics(self):
        """All but Kafka's own."""

        def left():
            return [name for name in self.topics() if not name.startswith("__")]

        if names := left():
            concurrent.futures.wait(self.admin.delete_topics(names).values())
            wait_for(lambda: not set(left()) & set(names))

    def settings_of(self, topic):
        resource = ConfigResource("topic", topic)
        found = self.admin.describe_configs([resource])[resource].result(60)
        return {key: entry.value for key, entry in found.items()}

    def alter_topic(self, name, **config):
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in config.items()
        ]
        resource = ConfigResource("topic", name, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result(60)


def main():
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9092
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        sys.exit(f"Apache Kafka needs Java 17 and Maven; not on PATH: {', '.join(missing)}.")
    if accepts_connections(port):
        sys.exit(f"Port {port} is in use. Choose another: make kafka PORT=19092")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="kafka-") as directory,
        Broker(directory, port) as broker,
    ):
        broker.create_topic("predictions", 3)
        broker.create_topic("labels", 3)
        print(f"Apache Kafka is at {broker.address}, with the topics predictions and labels.")
        print("Ctrl-C stops it and deletes its data.", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    main()
