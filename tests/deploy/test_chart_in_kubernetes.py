"""The chart against a real API server, in namespaces that enforce restricted pod security."""

import pytest

from tests.deploy.kit import CHART, SECURE_VALUES, SHIPPED, Refused, pod, render
from tests.deploy.kubernetes import control_plane
from tests.support.processes import wait_for
from tests.support.programs import require

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    require("helm", "etcd", "kube-apiserver", "kube-controller-manager")
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as running:
        yield running


@pytest.fixture
def namespace(kubernetes):
    return kubernetes.restricted_namespace()


def install(kubernetes, namespace, values, release="risk"):
    kubernetes.helm("upgrade", "--install", release, CHART, "-n", namespace, values=values)


def pods(kubernetes, namespace, selector=None):
    labels = ",".join(f"{name}={value}" for name, value in (selector or {}).items())
    return kubernetes.call(f"/api/v1/namespaces/{namespace}/pods?labelSelector={labels}")["items"]


def try_out(kubernetes, namespace, manifest):
    version, plural = manifest["apiVersion"], f"{manifest['kind'].lower()}s"
    api = f"/apis/{version}" if "/" in version else f"/api/{version}"
    manifest["metadata"]["namespace"] = namespace
    path = f"{api}/namespaces/{namespace}/{plural}?dryRun=All&fieldValidation=Strict"
    return kubernetes.call(path, manifest)


@pytest.mark.parametrize(
    ("values", "count"),
    [({"mode": "lone"}, 1), ({"mode": "paired"}, 2), ({"mode": "cluster"}, 3), (SECURE_VALUES, 1)],
    ids=["lone", "paired", "cluster", "secure"],
)
def test_every_pod_is_admitted_and_selected_while_none_is_ready(
    kubernetes, namespace, values, count
):
    release = "the-longest-name-that-helm-allows.".ljust(53, "x")
    manifests = render(release, **values)
    for manifest in manifests.values():
        try_out(kubernetes, namespace, manifest)
    install(kubernetes, namespace, values, release)
    service = manifests["Service"]
    wait_for(lambda: len(pods(kubernetes, namespace, service["spec"]["selector"])) == count)
    assert service["spec"]["publishNotReadyAddresses"]
    wanted = manifests["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
    assert wanted.items() <= service["metadata"]["labels"].items()
    assert pod(manifests)["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_a_new_config_replaces_a_pod_that_is_not_ready(kubernetes, namespace):
    def ids():
        return {one["metadata"]["uid"] for one in pods(kubernetes, namespace)}

    install(kubernetes, namespace, SHIPPED)
    before = wait_for(ids)
    install(kubernetes, namespace, SHIPPED | {"config": "kafka: {client: confluent}"})
    wait_for(lambda: ids() - before, 30)


def test_the_server_refuses_an_unknown_field_and_a_pod_that_may_be_root(kubernetes, namespace):
    manifests = render(podSecurityContext={"runAsNonRoot": False})
    alone = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": pod(manifests)}
    pod(manifests)["volumes"].append({"name": "state", "emptyDir": {}})
    with pytest.raises(Refused, match="violates PodSecurity"):
        try_out(kubernetes, namespace, alone)
    pod(manifests)["containers"][0]["readynessProbe"] = {}
    with pytest.raises(Refused, match=r"unknown field .*readynessProbe"):
        try_out(kubernetes, namespace, manifests["StatefulSet"])
