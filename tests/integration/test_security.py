"""TLS and SASL with both clients, against Apache Kafka. Outside services are stand-ins."""

import contextlib
import datetime
import json
import subprocess
import uuid

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer

from monitor.config.load import parse_config
from monitor.errors import MonitorError
from monitor.service.cluster.kafka import topics as internal_topics
from monitor.service.cluster.kafka.founding import found_cluster
from monitor.sources.kafka import confluent
from monitor.sources.kafka.access import find_denial
from monitor.sources.kafka.admin import open_admin
from monitor.sources.kafka.client import Denied, Unavailable
from monitor.sources.kafka.connect import open_consumer
from monitor.sources.kafka.watcher import Watcher
from tests.support import broker as kafka
from tests.support.certificates import Authority
from tests.support.commands import monitor
from tests.support.processes import free_port, wait_for
from tests.support.programs import require
from tests.support.secure_broker import PASSWORD, SecureBroker
from tests.support.service import Service, get
from tests.support.token_endpoint import TokenEndpoint, unsigned_token
from tests.support.topics import Topics
from tests.support.workers import Workers

TOPIC = "granted-events"
ODD_USER = "team=ml,app"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    require(*kafka.PROGRAMS)
    with SecureBroker(tmp_path_factory.mktemp("secure")) as broker:
        for user in ("monitor", "rotated", "stranger", ODD_USER):
            broker.set_password(user, PASSWORD)
        # These are all the ACLs that docs/reference/security.md asks for.
        for user in ("monitor", "rotated", ODD_USER):
            broker.allow(user, "TOPIC", "granted-")
        broker.allow("monitor", "GROUP", "granted-")
        Topics(broker, None, None).send(broker.create_topic(TOPIC, 1), [b"a", b"b"])
        for listener in ("MUTUAL", "LOGIN"):  # Java's first handshakes are slow
            wait_for(lambda name=listener: find_denial(configured(over_tls(broker, name))))
        yield broker


@pytest.fixture
def endpoint(secure):
    with TokenEndpoint(secure.authority) as running:
        yield running


def configured(keys, client="kafka-python"):
    return parse_config(json.dumps({"kafka": keys | {"client": client}})).kafka


def over_tls(broker, listener, sasl=None, **tls):
    tls = {"ca_file": broker.authority.ca_file} | tls
    return {"bootstrap_servers": broker.at[listener], "tls": tls} | ({"sasl": sasl} if sasl else {})


def login(mechanism, username="monitor", password=PASSWORD):
    return {"mechanism": mechanism, "username": username, "password": password}


def bearer(oauth):
    return {"mechanism": "OAUTHBEARER", "oauth": oauth}


def file_with(broker, text):
    path = broker.directory / uuid.uuid4().hex
    path.write_text(f"{text}\n")
    return str(path)


def patiently(attempt):
    """As in the service, a timeout is tried again. A denial is not."""

    def once():
        try:
            return attempt()
        except Denied:
            raise
        except Unavailable:
            return None

    return wait_for(once)


def assert_reads(config):
    def ends():
        with contextlib.closing(open_admin(config)) as admin:
            return admin.extents([TOPIC])[TOPIC].ends

    assert patiently(ends) == {0: 2}
    records = []
    with contextlib.closing(patiently(lambda: open_consumer(config, {(TOPIC, 0): 0}))) as consumer:
        wait_for(
            lambda: records.extend(consumer.poll(2, 0.2).records.get(TOPIC, ())) or records[1:]
        )
    assert [record.value for record in records] == [b"a", b"b"]


WAYS_IN = {
    "tls": lambda b: over_tls(b, "TLS"),
    "intermediate authority": lambda b: over_tls(b, "TLS", ca_file=b.intermediate.ca_file),
    "any host name": lambda b: over_tls(b, "MISNAMED", verify_hostname=False),
    "mutual tls": lambda b: over_tls(b, "MUTUAL", **b.authority.issue("monitor")),
    "one pem file": lambda b: over_tls(
        b, "MUTUAL", cert_file=b.authority.issue_as_one_file("monitor")
    ),
    "encrypted key": lambda b: over_tls(
        b, "MUTUAL", **b.authority.issue("monitor", password=PASSWORD), key_password=PASSWORD
    ),
    "plain": lambda b: over_tls(b, "LOGIN", login("PLAIN")),
    "scram 256": lambda b: over_tls(b, "LOGIN", login("SCRAM-SHA-256")),
    "scram 512": lambda b: over_tls(b, "LOGIN", login("SCRAM-SHA-512")),
    "odd user name": lambda b: over_tls(b, "LOGIN", login("SCRAM-SHA-512", ODD_USER)),
    "token file": lambda b: over_tls(
        b, "LOGIN", bearer({"token_file": file_with(b, unsigned_token("monitor", 3600))})
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_both_clients_read(secure, client, way):
    assert_reads(configured(WAYS_IN[way](secure), client))


def test_another_intermediate_of_the_same_root_is_not_trusted(secure, tmp_path):
    other = Authority(tmp_path, secure.authority)
    config = configured(over_tls(secure, "TLS", ca_file=other.ca_file))
    assert "not trusted" in str(find_denial(config))
    errors = []
    producer = Producer(confluent.client_settings(config) | {"error_cb": errors.append})
    wait_for(lambda: producer.poll(0.1) and "certificate verify failed" in str(errors))


def test_without_a_ca_file_the_systems_authorities_are_trusted(secure, client, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.authority.ca_file)
    assert_reads(configured({"bootstrap_servers": secure.at["TLS"], "tls": {}}, client))


def test_one_token_from_the_endpoint_serves_every_connection(secure, client, endpoint):
    oauth = endpoint.config | {"scope": "kafka", "extensions": {"logicalCluster": "lkc-1"}}
    assert_reads(configured(over_tls(secure, "LOGIN", bearer(oauth)), client))
    assert endpoint.forms == [{"grant_type": "client_credentials", "scope": "kafka"}]


def test_both_clients_log_in_as_on_amazon_msk(secure, client, aws):
    assert_reads(configured(over_tls(secure, "IAM", bearer({"aws_region": "eu-west-1"})), client))


def test_refused_aws_credentials_are_explained(secure, aws):
    denial = find_denial(configured(over_tls(secure, "IAM", bearer({"aws_region": "us-east-2"}))))
    assert "refuses the AWS credentials. Check that kafka.sasl.oauth.aws_region" in str(denial)


def other_authority(broker):
    return Authority(broker.directory / "other")


LONG_PAST = datetime.datetime(2020, 1, 1)
MISTAKES = {
    "untrusted broker": (
        lambda b: over_tls(b, "TLS", ca_file=other_authority(b).ca_file),
        "not trusted .* Set kafka.tls.ca_file",
    ),
    "no ca file": (lambda b: over_tls(b, "TLS") | {"tls": {}}, "Set kafka.tls.ca_file"),
    "missing ca file": (
        lambda b: over_tls(b, "TLS", ca_file=str(b.directory / "absent.pem")),
        "Cannot read kafka.tls.ca_file .*absent.pem",
    ),
    "wrong host name": (
        lambda b: over_tls(b, "TLS") | {"bootstrap_servers": f"localhost:{b.ports['TLS']}"},
        "not for the name localhost",
    ),
    "wrong advertised name": (lambda b: over_tls(b, "MISNAMED"), "not for the name localhost"),
    "tls to a plain port": (lambda b: over_tls(b, "PLAINTEXT"), "does not use TLS"),
    "plain to a tls port": (lambda b: {"bootstrap_servers": b.at["TLS"]}, "expects TLS"),
    "no client certificate": (lambda b: over_tls(b, "MUTUAL"), "Set kafka.tls.cert_file"),
    "untrusted client": (
        lambda b: over_tls(b, "MUTUAL", **other_authority(b).issue("monitor")),
        "refuses the client certificate",
    ),
    "expired client": (
        lambda b: over_tls(b, "MUTUAL", **b.authority.issue("old", not_after=LONG_PAST)),
        "refuses the client certificate",
    ),
    "no login": (
        lambda b: over_tls(b, "LOGIN"),
        "requires a login.* OAUTHBEARER, PLAIN, SCRAM-SHA-256, SCRAM-SHA-512",
    ),
    "needless login": (lambda b: over_tls(b, "TLS", login("PLAIN")), "takes no SASL login"),
    "wrong mechanism": (
        lambda b: {"bootstrap_servers": b.at["BRIEF"], "sasl": login("PLAIN")},
        "does not offer PLAIN.* OAUTHBEARER, SCRAM-SHA-256",
    ),
    "wrong plain password": (
        lambda b: over_tls(b, "LOGIN", login("PLAIN", password="hunter3")),
        "refuses the user name or the password",
    ),
    "unknown user": (
        lambda b: over_tls(b, "LOGIN", login("SCRAM-SHA-256", "nobody")),
        "refuses the user name or the password",
    ),
    "expired token": (
        lambda b: over_tls(
            b, "LOGIN", bearer({"token_file": file_with(b, unsigned_token("monitor", -600))})
        ),
        "refuses the token from kafka.sasl.oauth.token_file",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_with_its_remedy(secure, mistake, monkeypatch):
    for timeout in ("REQUEST_TIMEOUT_S", "PLAIN_TIMEOUT_S"):  # a slow answer is no denial
        monkeypatch.setattr(f"monitor.sources.kafka.access.{timeout}", 60)
    keys, message = MISTAKES[mistake]
    with pytest.raises(Denied, match=message) as denial:
        open_admin(configured(keys(secure)))
    assert "hunter" not in str(denial.value)


def test_one_bad_bootstrap_server_does_not_keep_us_out(secure):
    servers = f"127.0.0.1:{free_port()},{secure.at['PLAINTEXT']},{secure.at['TLS']}"
    assert find_denial(configured(over_tls(secure, "TLS") | {"bootstrap_servers": servers})) is None


def test_a_frozen_broker_is_not_blamed_on_the_credentials(secure, monkeypatch):
    monkeypatch.setattr("monitor.sources.kafka.access.REQUEST_TIMEOUT_S", 0.2)
    with secure.frozen():
        assert find_denial(configured(over_tls(secure, "LOGIN", login("PLAIN")))) is None


def test_a_user_without_acls_is_told_what_to_grant(secure, client):
    config = configured(over_tls(secure, "LOGIN", login("SCRAM-SHA-512", "stranger")), client)
    with pytest.raises(MonitorError, match="Grant it"):
        assert_reads(config)


def test_send_logs_in_and_says_when_it_may_not_write(secure, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topic = secure.create_topic(f"granted-sent-{client}", 1)
    keys = over_tls(secure, "LOGIN", login("SCRAM-SHA-512")) | {"client": client}
    config = {"kafka": keys, "tasks": {"t": {"labels": {"topic": topic}}}}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    (tmp_path / "labels.csv").write_text("id,label\n1,a\n")
    assert "this client may Write it" in monitor("send", "--labels", "labels.csv").said
    secure.allow("monitor", "TOPIC", topic, "WRITE")
    wait_for(lambda: "sent 1 labels" in monitor("send", "--labels", "labels.csv").said)
    assert "Left out 1" in monitor("send", "--labels", "labels.csv").said


def test_a_topic_without_acls_is_told_apart_from_the_others(secure):
    config = configured(over_tls(secure, "LOGIN", login("SCRAM-SHA-512")))
    watcher = Watcher(config, [TOPIC, "mistyped"], dict)
    watcher.start()
    probe = wait_for(lambda: watcher.probe or watcher.failure)
    watcher.stop(10)
    assert (list(probe.extents), probe.refused) == ([TOPIC], {"mistyped"})


def test_read_on_a_topic_does_not_tell_whether_it_is_compacted(secure):
    config = configured(over_tls(secure, "LOGIN", login("PLAIN")))
    with contextlib.closing(patiently(lambda: open_admin(config))) as admin:
        assert admin.cleanup_policy(TOPIC) is None


def test_read_on_the_group_is_enough_to_commit(secure):
    group = "granted-lag"
    config = configured(over_tls(secure, "LOGIN", login("PLAIN")) | {"group_id": group})

    def committed():
        with contextlib.closing(open_admin(config)) as admin:
            admin.commit({(TOPIC, 0): 1})
        answers = secure.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        return [partition.offset for partition in answers[group].result(60).topic_partitions]

    assert patiently(committed) == [1]


@pytest.fixture
def granted(secure):
    name = f"granted-{uuid.uuid4().hex[:8]}"
    return Topics(secure, secure.create_topic(f"{name}-p", 2), secure.create_topic(f"{name}-l", 2))


def found_under(secure, granted, policy):
    """Hosted.java goes by the start of a topic's name."""
    config = granted.config(kafka={"group_id": policy}) | {"cluster": {"shards": 2}}
    return patiently(lambda: found_cluster(parse_config(json.dumps(config)), "default"))


@pytest.mark.parametrize(
    ("policy", "refused", "segment_ms"),
    [
        ("serverless", "min.cleanable.dirty.ratio, segment.bytes, segment.ms", "604800000"),
        ("cloud", "min.cleanable.dirty.ratio", "600000"),
    ],
)
def test_a_cluster_does_without_the_tuning_that_a_broker_refuses(
    secure, granted, monkeypatch, policy, refused, segment_ms
):
    warnings = []
    monkeypatch.setattr(internal_topics.log, "warning", lambda _, keys: warnings.append(keys))
    found = secure.settings_of(found_under(secure, granted, policy).names.counts)
    assert (found["cleanup.policy"], found["segment.ms"]) == ("compact", segment_ms)
    assert warnings == [refused]


def test_a_broker_that_refuses_a_needed_setting_is_quoted(secure, granted):
    with pytest.raises(MonitorError, match=r"Cannot set .* Create the internal topics by hand"):
        found_under(secure, granted, "strict")


def test_a_cluster_needs_no_more_permissions_than_its_docs_list(secure, granted, tmp_path):
    keys = over_tls(secure, "LOGIN", login("SCRAM-SHA-512")) | {"group_id": "own"}
    granted.send_pairs({("a", "a"): 10})
    with Workers(tmp_path, granted.config(kafka=keys), 2) as workers:
        worker = workers.add()
        assert "docs/recipes/scale-out.md lists under Permissions" in worker.last_words(1)
        for operation in ("READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS", "DELETE"):
            secure.allow("monitor", "TOPIC", "own.", operation)
        secure.allow("monitor", "GROUP", "own.")
        assert "docs/recipes/scale-out.md lists under Permissions" in worker.start().last_words(1)
        secure.allow("monitor", "TRANSACTIONAL_ID", "own.", "WRITE")
        worker.start("--reset-task", "default")
        assert workers.wait_for_events(20).confusion() == {("a", "a"): 10}
        assert "Task default was reset." in worker.log
    assert PASSWORD not in worker.log


def test_a_wrong_password_ends_the_run_with_one_message(secure, client, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter3")
    keys = over_tls(secure, "LOGIN", login("SCRAM-SHA-512", password="${KAFKA_PASSWORD}"))
    with Service(tmp_path, {"kafka": keys | {"client": client}}) as service:
        assert service.process.wait(60) == 2
    assert [line for line in service.log.splitlines() if " INFO " not in line] == [
        f"Error: Kafka at {secure.at['LOGIN']} refuses the user name or the password. Correct "
        "kafka.sasl.username and password, and check that the user has SCRAM-SHA-512 credentials."
    ]
    assert "hunter" not in service.log
    checked = monitor("check", "--config", tmp_path / "config.yaml")
    assert (checked.status, checked.output) == (2, service.log.splitlines()[-1])


def test_a_password_changed_mid_run_pauses_reading_until_its_file_follows(
    secure, granted, client, tmp_path
):
    password_file = tmp_path / "password"
    password_file.write_text(PASSWORD)
    secure.set_password("rotated", PASSWORD)
    sasl = login("SCRAM-SHA-256", "rotated", None) | {"password_file": str(password_file)}
    keys = {"bootstrap_servers": secure.at["BRIEF"], "sasl": sasl}
    granted.send_pairs({("a", "a"): 3})
    with Service(tmp_path, granted.config(client, keys)) as service:
        service.wait_for_events(6)
        secure.set_password("rotated", "hunter4")
        wait_for(lambda: "refuses the user name" in get(f"{service.url}/-/ready")[1])
        assert service.status("/-/healthy") == 200
        granted.send_pairs({("a", "b"): 2}, prefix="later")
        password_file.write_text("hunter4")
        assert service.wait_for_events(10).confusion() == {("a", "a"): 3, ("a", "b"): 2}
    assert service.log.count("refuses the user name") == 1
    assert "hunter" not in service.log


def test_a_client_outlives_its_first_token(secure, granted, client, endpoint, monkeypatch):
    monkeypatch.setattr("monitor.sources.kafka.security.TOKEN_LEASE_S", 1)
    endpoint.life_s = 3
    keys = {"bootstrap_servers": secure.at["BRIEF"], "sasl": bearer(endpoint.config)}
    config = configured(keys, client)
    with (
        contextlib.closing(patiently(lambda: open_admin(config))) as admin,
        contextlib.closing(
            patiently(lambda: open_consumer(config, {(granted.labels, 0): 0}))
        ) as consumer,
    ):
        # Each is fetched halfway through the life of the last, so by the third the first is dead.
        patiently(lambda: consumer.poll(1, 0.1) and len(endpoint.forms) >= 3)
        granted.send(granted.labels, [b"late"], partition=0)
        assert patiently(lambda: consumer.poll(1, 0.1).records)[granted.labels][0].value == b"late"
        assert patiently(lambda: admin.extents([TOPIC]))[TOPIC].ends == {0: 2}


def test_prometheus_scrapes_the_guarded_port(secure, granted, tmp_path):
    require("prometheus")
    auth = {"username": "prometheus", "password_file": file_with(secure, PASSWORD)}
    config = granted.config(kafka=over_tls(secure, "LOGIN", login("SCRAM-SHA-512")))
    config["http"] = {"tls": secure.authority.issue("port"), "basic_auth": auth}
    granted.send_pairs({("a", "a"): 3, ("a", "b"): 1})
    with Service(tmp_path, config) as service:
        job = {
            "scheme": "https",
            "tls_config": {"ca_file": secure.authority.ca_file},
            "static_configs": [{"targets": [service.address]}],
            "scrape_interval": "1s",
        }
        jobs = [job | {"job_name": "known", "basic_auth": auth}, job | {"job_name": "stranger"}]
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": jobs}))
        address = f"127.0.0.1:{free_port()}"
        command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address={address}"]
        command.append("--storage.tsdb.path=tsdb")

        def by_job(query):
            status, body = get(f"http://{address}/api/v1/query?query={query}")
            assert status == 200
            return {r["metric"]["job"]: r["value"][1] for r in json.loads(body)["data"]["result"]}

        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
            try:
                wait_for(lambda: by_job("classifier_accuracy") == {"known": "0.75"})
                wait_for(lambda: by_job("up") == {"known": "1", "stranger": "0"})
            finally:
                prometheus.kill()
