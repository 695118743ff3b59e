"""cardroomctl doctor, on a real API server."""

import base64
import json
from pathlib import Path

import pytest
import yaml

from harness import vendors
from harness.api import CONFIG_MAPS, NODES, Json, Kind
from harness.api_tap import ApiTap
from harness.control_plane import ControlPlane
from harness.device_cluster import GAUDI, RENAMED, half_down_node
from harness.helm import DEPLOYMENTS, Release, deployment
from harness.live import Live, resident, urgent
from harness.local_pods import LocalPods
from harness.objects import GPU, GPU_MEMORY, custom_resource_definition, hami_node, plain_node, pod, running
from harness.processes import ROOT, Processes
from harness.programs import Ran, ctl
from harness.waiting import wait_for

CHECKS = ["rights", "allocators", "webhooks", "hami", "pods", "cards", "backlog"]


def doctor(kubeconfig: Path, *flags: str | Path) -> Ran:
    return ctl("doctor", "--kubeconfig", kubeconfig, *flags)


def troubles(kubeconfig: Path, *flags: str | Path) -> list[tuple[str, str, list[str]]]:
    """The check, the severity and the items of each finding that is not OK."""
    ran = doctor(kubeconfig, "-o", "json", *flags)
    assert ran.err == ""
    findings = json.loads(ran.out)["findings"]
    assert list(dict.fromkeys(finding["check"] for finding in findings)) == CHECKS
    assert ran.code == any(finding["severity"] == "PROBLEM" for finding in findings)
    assert all(finding["advice"] for finding in findings if finding["severity"] != "OK")
    return [(f["check"], f["severity"], f["items"]) for f in findings if f["severity"] != "OK"]


def asking(name: str, limits: Json) -> Json:
    body = pod(name)
    body["spec"]["containers"][0]["resources"]["limits"] = limits
    return body


def scheduler_with(name: str, label: str, config: object) -> list[Json]:
    """A scheduler's pod, and the ConfigMap that it mounts."""
    about = {"name": name, "namespace": "default"}
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": about,
        "data": {"c": yaml.dump(config)},
    }
    key, value = label.split("=")
    volumes = [
        {"name": "config", "configMap": {"name": name}},
        {"name": "gone", "configMap": {"name": "gone"}},
    ]
    return [config_map, pod(name, labels={key: value}, spec={"volumes": volumes})]


def test_a_sound_cluster_passes_and_nothing_is_written(cluster: ControlPlane) -> None:
    volcano = yaml.safe_load((ROOT / "examples/volcano/scheduler-configmap.yaml").read_text())["data"]
    ended = running(pod("hami", labels={"app.kubernetes.io/component": "hami-scheduler"}), "n1")
    ended["status"]["phase"] = "Succeeded"
    cluster.add(hami_node("n1"), resident("a", 10), urgent(), ended)
    cluster.add(
        *scheduler_with("v", "app=volcano-scheduler", yaml.safe_load(volcano["volcano-scheduler.conf"]))
    )
    tap = ApiTap(cluster, cluster.token)
    try:
        ran = doctor(cluster.write_kubeconfig(cluster={"server": tap.url}))
    finally:
        tap.close()
    assert (ran.code, ran.err) == (0, "")
    assert [line.split()[:2] for line in ran.out.splitlines()[:-2]] == [["OK", check] for check in CHECKS]
    assert {line.split()[1].rpartition("/")[2] for line in tap.written("")} == {"selfsubjectaccessreviews"}


def hami_webhook() -> Json:
    return {
        "name": "vgpu.hami.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "clientConfig": {"url": "https://127.0.0.1:1"},  # It has no rules, so it is never called.
    }


def test_rivals(cluster: ControlPlane, tmp_path: Path) -> None:
    share = {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}}
    koordinator = {"profiles": [{"plugins": {"reserve": {"enabled": [{"name": "DeviceShare"}]}}}]}
    webhook = hami_webhook()
    cluster.add(
        hami_node("n1"),
        pod("hami", labels={"app.kubernetes.io/component": "hami-scheduler"}),
        *scheduler_with("v", "app=volcano-scheduler", {"tiers": [{"plugins": [share]}]}),
        *scheduler_with("k", "koord-app=koord-scheduler", koordinator),
        resident("a", 10),
        pod("b", mib=1, spec={"schedulerName": "cardroom"}),
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "hami-webhook"},
            "webhooks": [webhook],
        },
    )
    assert troubles(cluster.kubeconfig) == [
        ("allocators", "PROBLEM", ["default/hami"]),
        ("allocators", "PROBLEM", ["ConfigMap default/v: c"]),
        ("allocators", "PROBLEM", ["ConfigMap default/k: c"]),
        ("allocators", "WARNING", ["cardroom: default/b", "default-scheduler: default/a"]),
        ("webhooks", "WARNING", ["hami-webhook"]),
    ]
    (tmp_path / "config").write_text("admission: {schedulerName: cardroom}")
    found = troubles(cluster.kubeconfig, "--config", tmp_path / "config")
    assert found[3] == ("allocators", "WARNING", ["default-scheduler: default/a"])


def test_a_rivals_config_in_a_secret(cluster: ControlPlane) -> None:
    config = json.dumps({"profiles": [{"plugins": {"reserve": {"enabled": [{"name": "DeviceShare"}]}}}]})
    about, data = {"name": "k", "namespace": "default"}, {"c": base64.b64encode(config.encode()).decode()}
    volumes = [{"name": "config", "secret": {"secretName": "k"}}]
    cluster.add(
        hami_node("n1"),
        {"apiVersion": "v1", "kind": "Secret", "metadata": about, "data": data},
        pod("k", labels={"koord-app": "koord-scheduler"}, spec={"volumes": volumes}),
    )
    assert troubles(cluster.kubeconfig) == [("allocators", "PROBLEM", ["Secret default/k: c"])]


def hami_install(nvidia: Json, flags: list[str], selectors: Json) -> list[Json]:
    """The objects of HAMi's chart that hold settings."""
    labels = {"app.kubernetes.io/component": "hami-scheduler"}
    extender = {"name": "vgpu-scheduler-extender", "image": "none", "command": ["scheduler", *flags]}
    webhook = hami_webhook()
    return [
        deployment("hami", "default", labels, {"containers": [extender]}),
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "hami-device", "namespace": "default", "labels": labels},
            "data": {"device-config.yaml": yaml.dump({"nvidia": nvidia})},
        },
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "hami-webhook"},
            "webhooks": [webhook | selectors],
        },
    ]


def test_hamis_settings_become_values_that_carry_them_over(
    cluster: ControlPlane, processes: Processes, request: pytest.FixtureRequest
) -> None:
    def found() -> list[tuple[str, list[str]]]:
        return [
            (severity, items) for check, severity, items in troubles(cluster.kubeconfig) if check == "hami"
        ]

    nvidia = {
        "resourceCountName": "nvidia.com/gpu",
        "resourceMemoryName": "example.com/memory",
        "runtimeClassName": "nvidia",
        "gpuCorePolicy": "force",
        "overwriteEnv": True,
        "defaultGPUNum": 2,
        "memoryFactor": 10,
    }
    flags = ["--scheduler-name=hami-scheduler", "--node-lock-timeout", "90s", "--node-label-selector=gpu=on"]
    exempt = {"key": "hami.io/webhook", "operator": "NotIn", "values": ["ignore"]}
    lab = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["lab"]}
    selectors = {
        "namespaceSelector": {"matchExpressions": [exempt, lab]},
        "objectSelector": {"matchExpressions": [exempt, {"key": "own-gpu", "operator": "DoesNotExist"}]},
    }
    cluster.add(
        hami_node("n1", labels={"gpu": "on"}), hami_node("n2"), *hami_install(nvidia, flags, selectors)
    )
    request.addfinalizer(lambda: cluster.api.delete(DEPLOYMENTS, "hami"))
    devices, elsewhere, scheduler, policies, nodes, webhook = found()
    assert elsewhere == ("WARNING", ['config.hami.deviceConfig="default/hami-device"'])
    assert devices == (
        "PROBLEM",
        [
            'config.admission.runtimeClassName="nvidia"',
            'config.hami.memoryResource="example.com/memory"',
            'config.hami.corePolicy="force"',
            "config.hami.defaultCards=2",
            "config.hami.memoryFactor=10",
            "config.hami.overwriteEnv=true",
        ],
    )
    assert scheduler == ("PROBLEM", ['schedulerName="hami-scheduler"', 'config.hami.nodeLockTimeout="1m30s"'])
    assert (policies[0], nodes) == ("WARNING", ("PROBLEM", ["n2"]))

    cluster.api.patch(NODES, "n2", {"metadata": {"labels": {"cardroom.io/dialect": "none"}}})
    carried = (devices, elsewhere, scheduler, policies, webhook)
    values = [f"--set-json={item}" for _, items in carried for item in items]
    release = Release(cluster, *values, "--set-json=devices.exclude=[]")
    assert found() == []

    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
    cluster.add(runtime | {"handler": "nvidia"})
    request.addfinalizer(lambda: cluster.api.delete(Kind.of(runtime), "nvidia"))
    LocalPods(processes, release, server=1, webhook=1)
    gpu, other, in_lab, opted_out = cluster.add(
        asking("gpu", {"example.com/memory": "100"}),
        asking("other", {"example.com/nic": "1"}),
        pod("in-lab", gpus=1, namespace="lab"),
        pod("opted-out", gpus=1, labels={"own-gpu": "yes"}),
    )
    assert (gpu["spec"]["runtimeClassName"], gpu["spec"]["schedulerName"]) == ("nvidia", "hami-scheduler")
    assert gpu["spec"]["containers"][0]["env"] == [{"name": "GPU_CORE_UTILIZATION_POLICY", "value": "force"}]
    assert other["spec"]["containers"][0]["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "none"}]
    assert in_lab["spec"]["schedulerName"] == opted_out["spec"]["schedulerName"] == "default-scheduler"

    cluster.api.patch(CONFIG_MAPS, "hami-device", {"data": {"device-config.yaml": "nvidia: ["}})
    ((severity, (item,)),) = found()
    assert severity == "PROBLEM" and item.startswith(
        "ConfigMap default/hami-device: device-config.yaml: line"
    )


def test_pods_cards_and_backlog(cluster: ControlPlane, tmp_path: Path) -> None:
    cluster.add(
        hami_node("n1", 1),
        hami_node("n2", 2, unhealthy=[1]),
        hami_node("n3", 1),
        plain_node("n4", 1),
        resident("a", 200, mib=10000),
        resident("b", 200, mib=10000),
        resident("low", 10, node="n2"),
        running(pod("bypassed", mib=1000, priority=200), "n3"),
        running(pod("two", gpus=2, priority=200), "n4"),
        running(asking("mlu", {"cambricon.com/vmlu": "1"}), "n4"),
        asking("mig", {"nvidia.com/mig-1g.5gb": "1"}),
        asking("typo", {GPU_MEMORY: "4Gi"}),
        asking("network", {"example.com/nic": "1"}),
        urgent(),
    )
    found = [
        (check, severity, [item.split(":")[0] for item in items])
        for check, severity, items in troubles(cluster.kubeconfig)
    ]
    assert found == [
        ("pods", "WARNING", ["default/mlu"]),
        ("pods", "WARNING", ["default/typo"]),
        ("cards", "PROBLEM", ["n1 GPU-n1-0", "n4"]),
        ("cards", "WARNING", ["default/bypassed on n3"]),
        ("cards", "WARNING", ["n2 GPU-n2-1"]),
        ("backlog", "WARNING", ["default/p evicts default/low"]),
    ]
    (tmp_path / "config").write_text("preemption: {mode: OnApproval}")
    shown = doctor(cluster.kubeconfig, "--config", tmp_path / "config").out
    assert (
        "20000 of 16000 MiB" in shown and "OK       backlog     Pending pods would evict others once" in shown
    )
    assert shown.endswith("1 problem, 4 warnings. Nothing was changed.\n")
    assert max(map(len, shown.splitlines())) <= 100


def test_the_device_config_is_read_as_a_server_reads_it(cluster: ControlPlane, tmp_path: Path) -> None:
    config_map = vendors.device_config_map(vendors.device_config([RENAMED]))
    cluster.add(RENAMED.node("n1"), RENAMED.pod("p", mib=1024), config_map)
    assert troubles(cluster.kubeconfig) == []

    found = troubles(cluster.kubeconfig, "--service-account", "kube-system/nobody")
    assert ("rights", "PROBLEM", ["get configmaps hami-scheduler-device in kube-system"]) in found

    labels = {"app.kubernetes.io/component": "hami-scheduler"}
    name = config_map["metadata"]["name"]
    cluster.api.patch(CONFIG_MAPS, name, {"metadata": {"labels": labels}}, namespace="kube-system")
    (tmp_path / "config").write_text("hami: {deviceConfig: default/none}")
    found = troubles(cluster.kubeconfig, "--config", tmp_path / "config")
    assert ("hami", "PROBLEM", [f'config.hami.deviceConfig="kube-system/{name}"']) in found

    for text, saying in (("hygon: {resourceCountName: 3}", "resourceCountName"), ("hygon: [", "line")):
        cluster.api.patch(CONFIG_MAPS, name, {"data": {"device-config.yaml": text}}, namespace="kube-system")
        ((check, severity, (item,)),) = [t for t in troubles(cluster.kubeconfig) if name in t[2][0]]
        assert (check, severity) == ("hami", "PROBLEM") and saying in item


def test_closed_families_and_counted_devices(cluster: ControlPlane) -> None:
    taker = running(vendors.counted_pod("a", GAUDI, 2), "n2")
    cluster.add(half_down_node("n1"), vendors.counted_node("n2", GAUDI, 1), taker)
    over, (check, severity, (closed,)) = troubles(cluster.kubeconfig)
    assert over == ("cards", "PROBLEM", [f"n2: 2 of 1 {GAUDI}"])
    assert (check, severity) == ("cards", "WARNING") and closed.startswith("n1: HAMi's device plugin for DCU")


@pytest.mark.parametrize("scheduler", ["volcano", "koord-scheduler"])
def test_a_device_that_the_scheduler_does_not_ask_about(cluster: ControlPlane, scheduler: str) -> None:
    arguments = {"extender.urlPrefix": "http://127.0.0.1:1/volcano", "extender.managedResources": [GPU]}
    extender = {"urlPrefix": "http://127.0.0.1:1/extender", "managedResources": [{"name": GPU}]}
    label, config = {
        "volcano": ("app=volcano-scheduler", {"tiers": [{"plugins": [{"arguments": arguments}]}]}),
        "koord-scheduler": ("koord-app=koord-scheduler", {"extenders": [extender]}),
    }[scheduler]
    spec = {"schedulerName": scheduler}
    cluster.add(hami_node("n1"), *scheduler_with("s", label, config))
    cluster.add(pod("sent", mib=1, spec=spec), vendors.counted_pod("unsent", GAUDI, spec=spec))
    assert troubles(cluster.kubeconfig) == [("allocators", "PROBLEM", [f"ConfigMap default/s: c: {GAUDI}"])]


def test_example_grants_every_right(cluster: ControlPlane) -> None:
    def found() -> list[tuple[str, str, list[str]]]:
        return troubles(cluster.kubeconfig, "--service-account", "kube-system/cardroom")

    cluster.add(hami_node("n1"))
    assert ("rights", "PROBLEM") in [trouble[:2] for trouble in found()]
    cluster.add(*yaml.safe_load_all((ROOT / "examples/kube-scheduler/rbac.yaml").read_text()))
    wait_for("every right", lambda: found() == [], describe=found)


def test_rights_of_an_account_and_of_the_caller(live: Live, tmp_path: Path) -> None:
    def of_account(*flags: str | Path) -> list[tuple[str, str, list[str]]]:
        return troubles(live.cluster.kubeconfig, "--service-account", "kube-system/cardroom-server", *flags)

    live.add(hami_node("n1"))
    wait_for("every right", lambda: of_account() == [], describe=of_account)
    lease = "get, update leases.coordination.k8s.io other in kube-system"
    assert of_account("--lease", "other") == [("rights", "WARNING", [lease])]

    live.rights.revoke_writes()
    ((_, severity, missing),) = of_account()
    assert severity == "PROBLEM" and {"delete pods", "create pods/binding", "patch nodes"} <= set(missing)
    (tmp_path / "config").write_text("preemption: {hardBudgets: true}")
    assert set(of_account("--config", tmp_path / "config")[0][2]) ^ set(missing) == {
        "delete pods",
        "create pods/eviction",
    }

    # What the caller may not read does not pass for sound. A kind counts once the cluster has it.
    nobody = live.cluster.write_kubeconfig(live.cluster.certificate_user("nobody"))
    found = troubles(nobody)
    assert {check for check, severity, _ in found if severity == "PROBLEM"} == set(CHECKS)
    for kind in ("namespaces", "persistentvolumeclaims", "csinodes.storage.k8s.io"):
        assert f"list, watch {kind}" in found[0][2]
    queues = "list, watch queues.scheduling.volcano.sh"
    assert "list, watch preemptionpolicies.cardroom.io" in found[0][2] and queues not in found[0][2]
    live.add(custom_resource_definition("scheduling.volcano.sh", "Queue", "v1beta1", namespaced=False))
    wait_for("the queues to count", lambda: queues in troubles(nobody)[0][2])


def test_bad_input(cluster: ControlPlane, processes: Processes, tmp_path: Path) -> None:
    closed = cluster.write_kubeconfig(cluster={"server": f"https://{processes.port().address}"})
    for ran, code, saying in (
        (ctl("doctor"), 2, "--kubeconfig"),
        (doctor(tmp_path / "none"), 2, "none"),
        (doctor(cluster.kubeconfig, "--service-account", "cardroom"), 2, "NAMESPACE/NAME"),
        (doctor(cluster.write_kubeconfig({"token": "wrong"})), 3, "Unauthorized"),
        (doctor(closed), 3, "127.0.0.1"),
    ):
        assert (ran.code, ran.out) == (code, "") and saying in ran.err
