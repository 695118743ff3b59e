"""What cardroomctl doctor says about Dynamic Resource Allocation, on a real API server."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from harness import dra, koordinator
from harness.api import CONFIG_MAPS, CONNECTION_ERRORS, PODS, Api, ApiError, Json
from harness.control_plane import ControlPlane
from harness.helm import render
from harness.objects import GPU, GPU_MEMORY, custom_resource_definition, hami_node, plain_node, pod, running
from harness.processes import Processes
from harness.rights import NAMESPACE, Rights
from harness.waiting import wait_for
from test_chart import read
from test_doctor import asking, doctor, scheduler_with
from test_dra_setup import BY_CLASS, EXAMPLES, FAST_NIC, ON, example, guard_in, lift_guard

PROFILE = f"ConfigMap {NAMESPACE}/cardroom-scheduler: config.yaml"
Found = list[tuple[str, list[str]]]


def found(kubeconfig: Path, *flags: str | Path, check: str = "dra") -> Found:
    """The severity and the items of each finding of the check."""
    ran = doctor(kubeconfig, "-o", "json", *flags)
    assert ran.err == ""
    findings = json.loads(ran.out)["findings"]
    assert ran.code == any(f["severity"] == "PROBLEM" for f in findings)
    return [(f["severity"], f["items"]) for f in findings if f["check"] == check]


def chart_scheduler(rendered: dict[str, Json]) -> list[Json]:
    template = rendered["Deployment/cardroom-scheduler"]["spec"]["template"]
    about = template["metadata"] | {"name": "scheduler", "namespace": NAMESPACE}
    body = {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": template["spec"]}
    return [rendered["ConfigMap/cardroom-scheduler"], body]


def replace_scheduler(cluster: ControlPlane, rendered: dict[str, Json]) -> None:
    cluster.api.delete(CONFIG_MAPS, "cardroom-scheduler", NAMESPACE)
    cluster.api.delete(PODS, "scheduler", NAMESPACE, grace=0)
    cluster.add(*chart_scheduler(rendered))


@pytest.fixture(scope="module")
def serving(control_plane: ControlPlane) -> Iterator[dict[str, Json]]:
    yield render(control_plane.folder, ON, NAMESPACE)
    lift_guard(control_plane)


def install(cluster: ControlPlane, serving: dict[str, Json]) -> None:
    """What `doctor` reads of a release."""
    cluster.add(serving["ConfigMap/cardroom-server"], *guard_in(serving), *chart_scheduler(serving))


def test_profile_and_guard_must_fit_the_server(
    cluster: ControlPlane, serving: dict[str, Json], tmp_path: Path
) -> None:
    cluster.add(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1"), serving["ConfigMap/cardroom-server"])
    no_profile, no_guard = found(cluster.kubeconfig)
    assert no_profile == no_guard == ("WARNING", [])

    cluster.add(*guard_in(serving), *chart_scheduler(serving))
    guard = ("PROBLEM", ["ValidatingAdmissionPolicy cardroom-claims"])
    assert found(cluster.kubeconfig, "--service-account", f"{NAMESPACE}/cardroom-server") == [("OK", [])]
    assert found(cluster.kubeconfig, "--service-account", f"{NAMESPACE}/cardroom") == [guard]

    (tmp_path / "config").write_text("kubernetes: {dra: false}")
    assert found(cluster.kubeconfig, "--config", tmp_path / "config") == [
        ("PROBLEM", [f"{PROFILE}, profile cardroom"]),
        guard,
        ("WARNING", [dra.NVIDIA]),
    ]

    replace_scheduler(cluster, render(tmp_path, {}, NAMESPACE))
    assert found(cluster.kubeconfig) == [
        ("PROBLEM", [f"{PROFILE}, profile cardroom"]),
        ("PROBLEM", [PROFILE]),
    ]


def test_verbs_must_fit_the_server(cluster: ControlPlane, serving: dict[str, Json]) -> None:
    config = read(EXAMPLES / "kube-scheduler.yaml")
    config["extenders"][0] |= {"urlPrefix": "http://127.0.0.1:7601/extender/", "preemptVerb": "preempt"}
    cluster.add(*dra.classes(), *scheduler_with("k", "koord-app=koord-scheduler", config))
    cluster.add(*scheduler_with("own", "koord-app=koord-scheduler", {"extenders": config["extenders"]}))
    profile = "ConfigMap default/k: c, profile cardroom"
    assert found(cluster.kubeconfig) == [
        ("PROBLEM", [profile, "ConfigMap default/own: c, profile default-scheduler"])
    ]
    cluster.api.delete(CONFIG_MAPS, "own")
    cluster.add(serving["ConfigMap/cardroom-server"], *guard_in(serving))
    assert found(cluster.kubeconfig) == [("WARNING", [profile])]


def test_koords_profile_and_reservations(cluster: ControlPlane, serving: dict[str, Json]) -> None:
    config = read(EXAMPLES / "koord-scheduler.yaml")
    config["profiles"][0]["pluginConfig"][0]["args"]["ignoredResources"].remove(GPU_MEMORY)
    cluster.add(serving["ConfigMap/cardroom-server"], *guard_in(serving), hami_node("n1"))
    cluster.add(*scheduler_with("k", "koord-app=koord-scheduler", config))
    assert found(cluster.kubeconfig) == [("OK", [])]
    cluster.add(pod("p", mib=1, spec={"schedulerName": "koord-scheduler"}))
    assert found(cluster.kubeconfig) == [
        ("PROBLEM", [f"ConfigMap default/k: c, profile koord-scheduler: {GPU_MEMORY}"])
    ]

    cluster.add(
        custom_resource_definition("scheduling.koordinator.sh", "Reservation", "v1alpha1", namespaced=False)
    )
    for name in ("koord-scheduler", "second"):
        body = koordinator.reservation(name, {"cpu": "1"})
        body["spec"]["template"]["spec"]["schedulerName"] = name
        cluster.api.create(body)
    assert found(cluster.kubeconfig)[1:] == [("PROBLEM", ["koord-scheduler"])]


def test_a_scheduler_that_refuses_shared_cards_beside_nvidias_class(
    cluster: ControlPlane, tmp_path: Path
) -> None:
    mended = render(tmp_path, {}, NAMESPACE, "1.36.0")
    cluster.add(hami_node("n1"), *chart_scheduler(mended))
    assert found(cluster.kubeconfig) == []
    cluster.add(*dra.classes(extended=GPU), dra.nic_slice("n1"))
    assert found(cluster.kubeconfig) == [("OK", [])]

    container = mended["Deployment/cardroom-scheduler"]["spec"]["template"]["spec"]["containers"][0]
    container["args"].remove("--feature-gates=DRAExtendedResource=false")
    replace_scheduler(cluster, mended)
    items = [f"{PROFILE}, profile cardroom: DeviceClass {dra.NVIDIA} stands for {GPU}"]
    assert found(cluster.kubeconfig) == [("WARNING", items)]
    cluster.add(pod("p", mib=1, spec={"schedulerName": "cardroom"}))
    assert found(cluster.kubeconfig) == [("PROBLEM", items)]

    container["image"] = "registry.example.com:5000/kube-scheduler:v1.35.2"
    replace_scheduler(cluster, mended)
    assert found(cluster.kubeconfig) == [("OK", [])]


def test_a_scheduler_without_the_gate_for_extended_resources(
    cluster: ControlPlane, serving: dict[str, Json], tmp_path: Path
) -> None:
    install(cluster, serving)
    cluster.add(*dra.classes(extended=GPU))
    assert found(cluster.kubeconfig) == [("OK", [])]
    cluster.add(dra.device_class("fast", extended=FAST_NIC), asking("p", {BY_CLASS: "1"}))
    assert found(cluster.kubeconfig) == [
        ("WARNING", [f"{PROFILE}, profile cardroom: {BY_CLASS}, {FAST_NIC}"])
    ]
    values = {"dra": {"enabled": True, "extendedResources": [FAST_NIC]}}
    replace_scheduler(cluster, render(tmp_path, values, NAMESPACE))
    assert found(cluster.kubeconfig) == [("OK", [])]


def test_pools_classes_nodes_and_pods(cluster: ControlPlane, serving: dict[str, Json]) -> None:
    def claiming(name: str, scheduler: str) -> Json:
        return dra.with_claims(pod(name, spec={"schedulerName": scheduler}), ["any"])

    outdated = dra.resource_slice("whole", dra.NVIDIA, [dra.gpu("whole", 5)], part=1, parts=2)
    outdated["spec"]["pool"]["generation"] = 0
    install(cluster, serving)
    cluster.add(
        *(plain_node("whole", 0), dra.gpu_slice("whole"), outdated),
        *(plain_node("half", 0), dra.mig_slices("half", 2)[0]),
        *(hami_node("twice"), dra.gpu_slice("twice")),
        *(hami_node("apart"), dra.resource_slice("apart", dra.NVIDIA, [dra.gpu("apart", 7)])),
        *(plain_node("plain", 2), dra.shared_slice("plain")),
        *(plain_node("nic", 2), dra.nic_slice("nic")),
        *dra.classes(),
        dra.device_class("odd", "url(device.driver).getHost() == 'a'"),
        claiming("ours", "cardroom"),
        claiming("batch", "volcano"),
        claiming("stray", "default-scheduler"),
        running(claiming("old", "default-scheduler"), "whole"),
    )
    pools, (severity, (odd,)), *others = found(cluster.kubeconfig)
    assert pools == ("WARNING", [f"{dra.NVIDIA}/half: 1 of 2 slices in generation 1"])
    assert severity == "WARNING" and odd.startswith("odd: ") and "url" in odd
    assert others == [
        ("PROBLEM", [f"twice: {dra.NVIDIA} and a device plugin both have GPU-twice-0"]),
        ("WARNING", [f"plain: {dra.HAMI} and {GPU}"]),
        ("WARNING", ["default/batch"]),
        ("WARNING", ["default/stray: default-scheduler"]),
    ]


def test_rights_to_claims_are_needed_only_to_serve_them(cluster: ControlPlane, tmp_path: Path) -> None:
    def missing(*flags: str | Path) -> Found:
        return found(
            cluster.kubeconfig, "--service-account", f"{NAMESPACE}/cardroom-server", *flags, check="rights"
        )

    token = Rights(cluster).server_token
    assert missing() == [("OK", [])]
    as_server = cluster.write_kubeconfig({"token": token})
    assert found(as_server) == []
    cluster.add(dra.pod("p", ["any"]))
    ((severity, (why,)),) = found(as_server)
    assert severity == "WARNING" and "resourceslices" in why

    (tmp_path / "config").write_text("kubernetes: {dra: true}")
    (_, reads), (_, writes) = missing("--config", tmp_path / "config")
    assert "list, watch devicetaintrules.resource.k8s.io" in reads
    assert "patch, update resourceclaims.resource.k8s.io/binding" in writes
    for body in example("rbac.yaml"):
        for subject in body.get("subjects", []):
            subject["name"] = "cardroom-server"
        cluster.add(body)
    wait_for("every right", lambda: missing("--config", tmp_path / "config") == [("OK", [])])
    # What it may not read hides no other finding.
    guard, gates = [items[0] for _, items in found(as_server, "--config", tmp_path / "config") if items]
    assert "validatingadmissionpolicybindings" in guard and "/metrics" in gates


@contextlib.contextmanager
def other_api_server(cluster: ControlPlane, processes: Processes, flags: Sequence[str]) -> Iterator[Path]:
    """On the same etcd, with the flags that choose gates and APIs replaced. Yields its kubeconfig."""
    port = processes.port().number
    api = Api(port, cluster.ca, cluster.token)
    replaced = ("--feature-gates", "--runtime-config")
    command = [word for word in cluster._api_server_command if not word.startswith(replaced)]

    def is_ready() -> bool:
        with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
            return bool(api.call("GET", "/readyz"))
        return False

    server = processes.start("kube-apiserver", [*command, f"--secure-port={port}", *flags], {"GOGC": "300"})
    server.wait_until("being ready", is_ready, timeout=240)
    yield cluster.write_kubeconfig(cluster={"server": f"https://127.0.0.1:{port}"})
    server.kill()


def test_gates_and_apis_that_are_off(
    cluster: ControlPlane, processes: Processes, serving: dict[str, Json]
) -> None:
    install(cluster, serving)
    with other_api_server(cluster, processes, ["--feature-gates=DRADeviceTaints=true"]) as kubeconfig:
        ((severity, items),) = found(kubeconfig)
        assert (severity, [item.partition(":")[0] for item in items]) == (
            "WARNING",
            ["DRAConsumableCapacity", "DRAExtendedResource", "DRAPartitionableDevices"],
        )
        cluster.add(dra.shared_slice("n1"))
        wait_for("a share to count", lambda: found(kubeconfig) == [("PROBLEM", items)])
    with other_api_server(cluster, processes, ["--runtime-config=resource.k8s.io/v1=false"]) as kubeconfig:
        assert "The API server does not serve resource.k8s.io/v1" in doctor(kubeconfig).out
