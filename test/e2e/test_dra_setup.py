"""What the chart and the examples set up for Dynamic Resource Allocation. test_dra_doctor.py has `doctor`."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from harness import dra, koord_scheduler, koordinator
from harness.api import CONFIG_MAPS, NAMESPACES, PODS, Api, ApiError, Json, Kind
from harness.control_plane import ControlPlane
from harness.dra_live import GATES_FLAG, STOCK, DraLive
from harness.helm import CHART, DEPLOYMENTS, Release, helm, render
from harness.live import Live, resident, urgent
from harness.local_pods import LocalPods
from harness.objects import GPU, hami_node, plain_node, pod
from harness.processes import ROOT, Processes
from harness.programs import ctl
from harness.rights import NAMESPACE
from harness.waiting import wait_for
from test_chart import config_in, read, rights
from test_chart_live import follow_the_notes, refusals
from test_chart_tenants import refusal
from test_doctor import asking

EXAMPLES = ROOT / "examples" / "dra"
ON: Json = {"dra": {"enabled": True}}
REFUSED = "only Cardroom allocates the devices of"
POLICY_BINDINGS = Kind(
    "admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings", namespaced=False
)
FAST_NIC = "example.com/nic"
BY_CLASS = f"deviceclass.resource.kubernetes.io/{dra.NIC}"
GATE_OFF = "--feature-gates=DRAExtendedResource=false"


def gate_flags(found: dict[str, Json]) -> list[str]:
    scheduler = found["Deployment/cardroom-scheduler"]["spec"]["template"]["spec"]["containers"][0]
    return [word for word in scheduler["args"] if word.startswith(("--feature-gates", "--emulated"))]


def example(name: str) -> list[Json]:
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))


def guard_in(found: dict[str, Json]) -> list[Json]:
    return [found[f"ValidatingAdmissionPolicy{kind}/cardroom-claims"] for kind in ("Binding", "")]


def try_to_allocate(api: Api, results: list[Json], node: str = "n1", namespace: str = "default") -> str:
    """The refusal of a dry run on the claim `trial`. Without a node, the devices are on the network."""
    allocation = dra.allocated(dra.claim("trial"), node, results)["status"]["allocation"]
    if not node:
        rack = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a"]}]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [rack]}
    body = api.get(dra.CLAIMS, "trial", namespace) | {"status": {"allocation": allocation}}
    path = dra.CLAIMS.path(namespace, "trial", "status")
    return refusal(lambda: api.call("PUT", f"{path}?dryRun=All", body))


def wait_for_guard(cluster: ControlPlane, in_force: bool = True) -> None:
    if not cluster.api.find(dra.CLAIMS, "trial"):
        cluster.add(dra.claim("trial", dra.request(count=2)))
    gpu = [dra.result("n1", "gpu-0")]
    wait_for("the guard to change", lambda: (REFUSED in try_to_allocate(cluster.api, gpu)) == in_force)


def lift_guard(cluster: ControlPlane) -> None:
    """A policy outlasts its deletion by up to a second, in which it would stop the next test's residents."""
    if cluster.api.list(POLICY_BINDINGS):
        cluster.api.call("DELETE", POLICY_BINDINGS.path())
        wait_for_guard(cluster, in_force=False)


@pytest.fixture
def lifts_guard(cluster: ControlPlane) -> Iterator[None]:
    yield
    lift_guard(cluster)


# A class that stands for nvidia.com/gpu, where Cardroom does not serve claims.


def hami_node_with_a_nic() -> list[Json]:
    nic = dra.claim("nic", dra.request(dra.NIC, name="nic"))
    return [*dra.classes(extended=GPU), hami_node("n1"), dra.nic_slice("n1"), nic]


def check_cards_and_claims_work(live: Live, scheduler: str) -> None:
    """On that node, where `p` is pending. The scheduler's own plugin allocates the NIC."""
    live.add(dra.with_claims(urgent("both", schedulerName=scheduler), ["nic"]))
    assert (live.node_of("p"), live.node_of("both")) == ("n1", "n1")
    assert [result["device"] for result in dra.results_of(live.api.get(dra.CLAIMS, "nic"))] == ["nic-0"]
    live.check(evicted=["a"])


def test_shared_cards_are_bound_beside_nvidias_class(live: Live, tmp_path: Path) -> None:
    live.scheduler_flags = [GATES_FLAG]
    live.start(*hami_node_with_a_nic(), resident("a", 10), urgent())
    live.wait_until_refused("p", "cannot fit resource")

    live.scheduler.kill()
    live.scheduler_flags += gate_flags(render(tmp_path, version="1.36.0"))
    live.start_scheduler()
    check_cards_and_claims_work(live, "cardroom")


def test_shared_cards_are_bound_beside_that_class_under_koord(live: Live, processes: Processes) -> None:
    koord_scheduler.install(live.cluster)
    live.add(*hami_node_with_a_nic(), resident("a", 10), urgent(schedulerName=koord_scheduler.NAME))
    live.start_server()
    with_gate = koord_scheduler.start(processes, live.cluster, live.shim.url, flags=[GATES_FLAG])
    live.wait_until_refused("p", "cannot fit resource")

    with_gate.kill()
    koord_scheduler.start(processes, live.cluster, live.shim.url)
    check_cards_and_claims_work(live, koord_scheduler.NAME)


EMULATING = ["--emulated-version=1.36", "--feature-gates=DRADeviceTaintRules=true", GATE_OFF]


@pytest.mark.parametrize(
    "version, values, flags",
    [
        ("1.33.9", {}, []),
        ("1.34.0", {}, [GATE_OFF]),
        ("1.37.0", {}, EMULATING),
        ("1.40.0", {}, []),
        ("1.34.0", {"kubeScheduler": {"image": {"tag": "v1.33.4-eks"}}}, []),
        ("1.37.0", {"kubeScheduler": {"image": {"tag": "mine"}}}, EMULATING),
        (
            "1.37.0",
            {"kubeScheduler": {"featureGates": {"DRAExtendedResource": True}}},
            ["--feature-gates=DRAExtendedResource=true"],
        ),
        ("1.37.0", ON, []),
        (
            "1.35.0",
            {"dra": {"enabled": True, "extendedResources": [FAST_NIC]}},
            ["--feature-gates=DRAExtendedResource=true"],
        ),
    ],
)
def test_the_scheduler_gets_only_gates_that_its_version_takes(
    tmp_path: Path, version: str, values: Json, flags: list[str]
) -> None:
    assert gate_flags(render(tmp_path, values, version=version)) == flags


# What dra.enabled renders.


def test_rights_and_guard_are_those_of_the_examples(tmp_path: Path) -> None:
    off, on = render(tmp_path, {}, NAMESPACE), render(tmp_path, ON, NAMESPACE)
    assert "resource.k8s.io" not in json.dumps(off)
    assert config_in(on["ConfigMap/cardroom-server"])["kubernetes"]["dra"] is True
    for name, added in zip(("ClusterRole/cardroom-read", "ClusterRole/cardroom-write"), example("rbac.yaml")):
        assert rights(on[name]) == rights(off[name], added)
    shown = json.dumps([body["spec"] for body in guard_in(on)]).replace("cardroom-server", "cardroom")
    assert json.loads(shown) == [body["spec"] for body in example("guard.yaml")]
    unguarded = render(tmp_path, {"dra": {"enabled": True, "guard": {"enabled": False}}}, NAMESPACE)
    assert {name.partition("/")[2] for name in on.keys() - unguarded.keys()} == {"cardroom-claims"}


def test_an_upgrade_that_reuses_older_values_needs_only_the_one_value(tmp_path: Path) -> None:
    def shown(values: Json) -> Json:
        found = render(tmp_path, values)
        kinds = ("ClusterRole/", "ConfigMap/", "ValidatingAdmissionPolicy/")
        return {name: found[name] for name in found if name.startswith(kinds)} | {"": gate_flags(found)}

    # A null removes the chart's default.
    older: Json = {"kubeScheduler": {"featureGates": None}}
    assert shown(older | {"dra": None}) == shown({})
    alone = {"enabled": True, "extendedResources": None, "exemptNamespaces": None, "guard": None}
    assert shown(older | {"dra": alone}) == shown(ON)


def test_profiles_are_those_of_the_examples(tmp_path: Path) -> None:
    values = ON | {"devices": {"exclude": ["*"]}}
    lease = {"leaderElection": {"resourceName": "cardroom-scheduler", "resourceNamespace": "gpu"}}
    found = render(tmp_path, values)["ConfigMap/cardroom-scheduler"]
    assert config_in(found) == read(EXAMPLES / "kube-scheduler.yaml") | lease

    files = render(tmp_path, values | {"host": "koord-scheduler"})["ConfigMap/cardroom-host"]["data"]
    keys = yaml.safe_load(
        files["extender.yaml"].replace("cardroom:PASSWORD@cardroom-shim.gpu.svc", "127.0.0.1")
    )
    profile = yaml.safe_load(files["profile.yaml"]) | {"schedulerName": "koord-scheduler"}
    assert keys | {"profiles": [profile]} == read(EXAMPLES / "koord-scheduler.yaml")


def test_profiles_of_ones_own_are_kept_and_changed(tmp_path: Path) -> None:
    scoring: Json = {"scoringStrategy": {"type": "MostAllocated"}}
    own = {
        "schedulerName": "cardroom",
        "plugins": {"multiPoint": {"disabled": [{"name": "ImageLocality"}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {**scoring, "ignoredResources": ["a.io/b"]}}],
    }
    values: Json = {"kubeScheduler": {"config": {"profiles": [own, {"schedulerName": "other"}]}}}
    off, on = (config_in(render(tmp_path, v)["ConfigMap/cardroom-scheduler"]) for v in (values, values | ON))
    managed = [entry["name"] for entry in off["extenders"][0]["managedResources"]]
    assert [
        [p["name"] for p in profile["plugins"]["multiPoint"]["disabled"]] for profile in on["profiles"]
    ] == [
        ["ImageLocality", "DynamicResources"],
        ["DynamicResources"],
    ]
    assert [profile["pluginConfig"][0]["args"] for profile in on["profiles"]] == [
        {**scoring, "ignoredResources": [*managed, "a.io/b"]},
        {"ignoredResources": managed},
    ]


WITH_PLUGIN = {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "DynamicResources"}]}}}]}


@pytest.mark.parametrize(
    "version, values, saying",
    [
        ("1.34.0", ON | {"host": "volcano"}, "does not serve resource claims under Volcano"),
        ("1.33.0", ON, "came with Kubernetes 1.34, and the cluster has v1.33.0"),
        ("1.34.0", ON | {"kubeScheduler": {"image": {"tag": "v1.33.0"}}}, "kubeScheduler.image.tag"),
        ("1.34.0", {"config": {"kubernetes": {"dra": True}}}, "Set only dra.enabled"),
        ("1.34.0", ON | {"config": {"kubernetes": {"dra": False}}}, "Set only dra.enabled"),
        ("1.34.0", ON | {"kubeScheduler": {"config": WITH_PLUGIN}}, "enables DynamicResources under filter"),
        ("1.34.0", {"dra": {"guard": {"exemptDrivers": ["a'b"]}}}, "exemptDrivers"),
    ],
)
def test_contradictory_values_are_refused(tmp_path: Path, version: str, values: Json, saying: str) -> None:
    ran = helm(tmp_path, "template", CHART, f"--kube-version={version}", values=values)
    assert ran.code != 0 and saying in ran.err


def test_no_pod_is_bound_while_only_the_scheduler_is_upgraded(
    dra_live: DraLive, processes: Processes
) -> None:
    live = dra_live
    live.add(*hami_node_with_a_nic(), plain_node("n2"), dra.gpu_slice("n2", 1))
    live.start(config={"kubernetes": {"dra": False}})
    live.add(*dra.claiming("p", dra.request()), dra.with_claims(urgent("both"), ["nic"]), pod("cpu", cpu="1"))
    for name in ("p", "both"):
        live.wait_until_refused(name, "does not have kubernetes.dra")
    victims = {live.node_of("cpu"): {"Pods": [{"UID": live.pod("cpu")["metadata"]["uid"]}]}}
    verb = live.rights.scheduler_config["extenders"][0]["preemptVerb"]
    reply = live.shim.post(f"/extender/{verb}", {"Pod": live.pod("p"), "NodeNameToMetaVictims": victims})
    assert not reply["NodeNameToMetaVictims"]

    (processes.folder / "cardroom.json").write_text("kubernetes: {dra: true}")
    live.restart_server()
    assert (live.devices_of("p"), live.devices_of("both")) == (["n2/gpu-0"], ["n1/nic-0"])
    live.check()


# The guard.


@pytest.mark.usefixtures("lifts_guard")
def test_guard_stops_only_new_allocations_that_cardroom_could_make(cluster: ControlPlane) -> None:
    api, gpu = cluster.api, dra.result("n1", "gpu-0")
    values = {"enabled": True, "exemptNamespaces": ["lab"], "guard": {"exemptDrivers": [dra.NIC]}}
    if not api.find(NAMESPACES, dra.ADMIN_NAMESPACE):
        api.create(dra.admin_namespace())
    cluster.add(
        dra.allocated(dra.claim("old", dra.request()), "n1", [gpu], [dra.pod("a")]),
        dra.claim("trial", dra.request(), namespace="lab"),
        dra.claim("trial", dra.request(adminAccess=True), namespace=dra.ADMIN_NAMESPACE),
        *guard_in(render(cluster.folder, {"dra": values})),
    )
    wait_for_guard(cluster)
    nic = dra.result("n1", "nic-0", dra.NIC)
    conditional = gpu | {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    assert f"{REFUSED} {dra.NVIDIA}; create the pod again with schedulerName: cardroom" in try_to_allocate(
        api, [nic, gpu]
    )
    assert try_to_allocate(api, [nic]) == ""
    assert try_to_allocate(api, []) == ""
    assert try_to_allocate(api, [gpu], node="") == ""
    assert try_to_allocate(api, [conditional]) == ""
    assert try_to_allocate(api, [gpu], namespace="lab") == ""
    assert try_to_allocate(api, [gpu | {"adminAccess": True}], namespace=dra.ADMIN_NAMESPACE) == ""

    changes: list[Json] = [
        {"reservedFor": [{"resource": "pods", "name": "b", "uid": "b"}]},
        {"devices": [{key: gpu[key] for key in ("driver", "pool", "device")}]},
        {"allocation": None, "reservedFor": None, "devices": None},
    ]
    for status in changes:
        changed = api.patch(dra.CLAIMS, "old", {"status": status}, subresource="status")
    assert changed["status"] == {}


@pytest.mark.parametrize("guarded", [False, True], ids=["unguarded", "guarded"])
@pytest.mark.usefixtures("lifts_guard")
def test_another_scheduler_takes_the_freed_device_unless_guarded(dra_live: DraLive, guarded: bool) -> None:
    live, on_the_card = dra_live, [dra.result("n1", "gpu-0")]
    live.add(*dra.classes(), plain_node("n1"), dra.gpu_slice("n1", 1))
    live.add(*dra.resident("low", 10, "n1", dra.request(), on_the_card))
    if guarded:
        live.add(*guard_in(render(live.cluster.folder, ON, NAMESPACE)))
        wait_for_guard(live.cluster)
    live.kubelet.termination_delay = None
    live.start()
    live.start_stock()
    claim, rival = dra.claiming("rival", dra.request())
    rival["spec"]["schedulerName"] = STOCK
    live.add(claim, rival, *dra.claiming("p", dra.request(), priority=100))
    live.wait_until_terminating("low")
    live.wait_until_refused("rival", "cannot allocate all claims")

    # So that the rival is first.
    live.scheduler.pause()
    live.kubelet.end("low")
    if not guarded:
        assert live.devices_of("rival") == ["n1/gpu-0"]
        return
    live.wait_until_refused("rival", REFUSED)
    live.scheduler.resume()
    assert live.devices_of("p") == ["n1/gpu-0"]
    live.check(evicted=["low"], pending=["rival"])


# koord-scheduler, set up as the example says.


def with_the_example(config: Json, shim_url: str) -> Json:
    text = (EXAMPLES / "koord-scheduler.yaml").read_text().replace("http://127.0.0.1:7601", shim_url)
    added: Json = yaml.safe_load(text)
    (profile,), (change,) = config["profiles"], added.pop("profiles")
    profile["plugins"] |= change["plugins"]
    (fit,) = (plugin for plugin in profile["pluginConfig"] if plugin["name"] == "NodeResourcesFit")
    fit["args"] |= change["pluginConfig"][0]["args"]
    return {**config, **added}


@pytest.mark.usefixtures("lifts_guard")
def test_koord_with_the_example_serves_claims_and_no_reservations(
    dra_live: DraLive, processes: Processes
) -> None:
    live = dra_live
    live.scheduler_name = koord_scheduler.NAME
    koord_scheduler.install(live.cluster)
    live.add(*dra.classes(extended=GPU), plain_node("n1"), dra.gpu_slice("n1", 1), hami_node("n2"))
    live.add(*dra.resident("low", 10, "n1", dra.request(), [dra.result("n1", "gpu-0")]))
    live.add(*guard_in(render(live.cluster.folder, ON | {"host": koord_scheduler.NAME}, NAMESPACE)))
    wait_for_guard(live.cluster)
    live.start_server()
    url = live.shim.url
    scheduler = koord_scheduler.start(
        processes, live.cluster, url, flags=[GATES_FLAG], amend=lambda config: with_the_example(config, url)
    )
    live.add(
        *dra.claiming("p", dra.request(), priority=100), urgent("shared", schedulerName=koord_scheduler.NAME)
    )
    assert (live.devices_of("p"), live.node_of("shared")) == (["n1/gpu-0"], "n2")
    live.check(evicted=["low"])

    body = koordinator.reservation("room", {"cpu": "1"})
    body["spec"]["template"]["spec"]["schedulerName"] = koord_scheduler.NAME
    live.api.create(body)
    scheduler.wait_for_output("Error scheduling reserve pod.*cardroom: there is no pod")


@pytest.mark.usefixtures("lifts_guard")
def test_the_notes_for_koord_insist_on_the_profile(cluster: ControlPlane) -> None:
    release = Release(cluster, values=ON | {"host": koord_scheduler.NAME})
    with pytest.raises(subprocess.CalledProcessError):
        follow_the_notes(release, koord_scheduler.NAME)
    profile = yaml.safe_load(release.get(CONFIG_MAPS, "host")["data"]["profile.yaml"])
    config = yaml.safe_load(
        follow_the_notes(release, koord_scheduler.NAME, yaml.dump({"profiles": [profile]}))
    )
    assert config["profiles"] == [profile] and "managedResources" not in config["extenders"][0]


# An installed release.


@pytest.mark.usefixtures("lifts_guard")
def test_installed_release_routes_pods_and_preempts_for_claims(
    dra_live: DraLive, processes: Processes
) -> None:
    live = dra_live
    live.add(*dra.classes(extended=GPU), plain_node("n1"), dra.gpu_slice("n1"), hami_node("n2"))
    for index, name in enumerate("ab"):
        live.add(*dra.resident(name, 10 + index, "n1", dra.request(), [dra.result("n1", f"gpu-{index}")]))
    values = {"enabled": True, "exemptNamespaces": ["lab"], "extendedResources": [FAST_NIC]}
    release = Release(live.cluster, values={"dra": values, "config": {"hami": {"overwriteEnv": True}}})
    pods = LocalPods(processes, release, server=1, scheduler=1, webhook=1)
    wait_for_guard(live.cluster)

    claiming = dra.pod("p", templates=["one"], priority=100)
    claiming["spec"]["schedulerName"] = STOCK
    live.add(dra.template("one", dra.request()), claiming)
    assert live.devices_of("p") == ["n1/gpu-0"]
    on_n1 = {"schedulerName": STOCK, "nodeSelector": {"kubernetes.io/hostname": "n1"}}
    live.add(pod("extended", gpus=1, priority=100, spec=on_n1))
    assert live.devices_of("extended") == ["n1/gpu-1"]
    live.add(urgent("shared", schedulerName=STOCK), pod("cpu", cpu="1", spec={"schedulerName": "cardroom"}))
    assert live.node_of("shared") == "n2"
    live.add(
        dra.nic_slice("n2", (0, 1)),
        dra.device_class("fast", f"device.driver == '{dra.NIC}'", extended=FAST_NIC),
    )
    for name, resource in (("fast", FAST_NIC), ("by-class", BY_CLASS)):
        body = asking(name, {resource: "1"})
        body["spec"]["schedulerName"] = STOCK
        live.add(body)
    assert sorted(live.devices_of("fast") + live.devices_of("by-class")) == ["n2/nic-0", "n2/nic-1"]
    live.check(evicted=["a", "b"])
    assert refusals(processes) == []

    # `doctor` finds a scheduler by its pod.
    template = release.get(DEPLOYMENTS, "scheduler")["spec"]["template"]
    template["metadata"]["name"] = "scheduler"
    live.api.call("POST", PODS.path(release.namespace), template)
    account = f"{release.namespace}/{release.name}-server"
    flags = ["--service-account", account, "--lease", release.name, "-o", "json"]
    findings = ctl("doctor", "--kubeconfig", live.cluster.kubeconfig, *flags).json()["findings"]
    assert [(f["check"], f["severity"]) for f in findings if f["check"] in ("rights", "dra")] == [
        ("rights", "OK"),
        ("dra", "OK"),
    ]

    # With the webhook down, the pods that it is called for are refused.
    pods.of["webhook"][0].running["webhook"].kill()
    live.cluster.add(dra.pod("exempt", ["any"], namespace="lab"), pod("plain"))
    for name in (FAST_NIC, BY_CLASS):
        with pytest.raises(ApiError, match="failed calling webhook"):
            live.api.create(asking("asks", {name: "1"}))
