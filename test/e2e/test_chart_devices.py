"""The chart's lists of counted devices and of HAMi's other vendors, and its use of HAMi's device config."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import yaml

from harness.api import CONFIG_MAPS, PODS, Api, Json, Kind
from harness.control_plane import ControlPlane
from harness.helm import CHART, DEPLOYMENTS, WEBHOOKS, Release, deployment, helm, render
from harness.live import Live
from harness.local_pods import LocalPods
from harness.objects import GPU, running
from harness.processes import Processes
from harness.programs import Server, as_list
from harness.vendors import ASCEND, HYGON, counted_node, counted_pod, device_config, device_config_map
from harness.waiting import wait_for
from test_chart import config_in, read
from test_chart_live import UNROUTED, refusals
from test_chart_tenants import refusal

ROLES = Kind("rbac.authorization.k8s.io/v1", "roles")
MIG = "nvidia.com/mig-1g.10gb"
RENAMED = replace(HYGON, count="example.com/dcu", memory="example.com/dcu-memory")


def managed_in(config: Json) -> set[str]:
    """From the config of any host."""
    if "tiers" in config:
        return set(config["tiers"][0]["plugins"][-1]["arguments"]["extender.managedResources"])
    names = [entry["name"] for entry in config["extenders"][0]["managedResources"]]
    assert len(names) == len(set(names)), "kube-scheduler refuses a name that is listed twice"
    return set(names)


def managed(folder: Path, values: Json = {}) -> set[str]:
    found = render(folder, values)
    return managed_in(
        config_in(found.get("ConfigMap/cardroom-host") or found["ConfigMap/cardroom-scheduler"])
    )


def managed_by(release: Release) -> set[str]:
    return managed_in(config_in(release.get(CONFIG_MAPS, "scheduler")))


def of_vendors(names: Iterable[str]) -> set[str]:
    """Those in the domains of HAMi's other vendors, and in the ones that the tests make up."""
    domains = "huawei.com hygon.com iluvatar.ai amd.com birentech.com vastaitech.com example.com a.io".split()
    return {name for name in names if name.partition("/")[0] in domains and not name.endswith("*")}


def webhook_for(cluster: ControlPlane, resource: str) -> str:
    """The webhook that is called for a pod, or "". None of them is running."""
    body = counted_pod("probe", resource)
    error = refusal(lambda: cluster.api.call("POST", PODS.path("default") + "?dryRun=All", body))
    assert not error or "failed calling webhook" in error
    return next((name for name in ("other-pods", "pods") if f"{name}.cardroom.io" in error), "")


def test_default_names_are_the_servers(processes: Processes, tmp_path: Path) -> None:
    """A scheduler does not count what it leaves to Cardroom, so the server must know each name."""
    patterns = Server(processes).call("Cluster/GetStatus", {})["gpu_resource_names"]
    names = {
        host: managed(tmp_path, {"host": host}) for host in ("kube-scheduler", "koord-scheduler", "volcano")
    }
    # HAMi's task priority is no amount.
    listed = set().union(*names.values()) - {"nvidia.com/priority"}
    assert {name for name in listed if not any(fnmatchcase(name, pattern) for pattern in patterns)} == set()

    counted = read(CHART / "values.yaml")["config"]["kubernetes"]["countedResources"]
    assert counted == read(CHART / "files" / "counted-devices.yaml")["default"]
    assert set(counted) <= set(patterns)
    assert of_vendors(names["kube-scheduler"]) == of_vendors(names["koord-scheduler"]) == of_vendors(patterns)
    assert of_vendors(names["volcano"]) == {"amd.com/gpu"}
    for host in names:
        assert {MIG, f"{MIG}.me", f"{MIG}.shared", "nvidia.com/mig-1g.24gb.me.all", "amd.com/gpu"} <= names[
            host
        ]


def test_lists_follow_the_values(tmp_path: Path) -> None:
    values: Json = {
        "host": "volcano",
        "config": {"kubernetes": {"countedResources": ["a.io/x", "b.io/*", "nvidia.com/mig-7g.*", GPU]}},
        "devices": {"extraNames": ["b.io/y", "b.io/z"], "exclude": ["b.io/z", "nvidia.com/mig-7g.1*", GPU]},
    }
    names = managed(tmp_path, values)
    assert {"a.io/x", "b.io/y", "nvidia.com/mig-7g.80gb", GPU} <= names
    assert not {"b.io/z", "nvidia.com/mig-7g.141gb", MIG, "amd.com/gpu"} & names
    none = managed(tmp_path, {"devices": {"exclude": ["*"]}})
    assert {name.removeprefix("nvidia.com/") for name in none} == {
        *("gpu", "gpumem", "gpumem-percentage", "gpucores", "priority")
    }


@pytest.mark.parametrize(
    "config",
    [
        {
            "hygon": None,
            "iluvatars": [],
            "biren": {"resourceCountName": "a.io/x", "resourceCoreName": "a.io/y"},
        },
        {"vnpus": device_config([ASCEND])["vnpus"]["configs"]},
        device_config([RENAMED]),
    ],
    ids=["some-sections", "older-form", "renamed"],
)
def test_reads_a_device_config_as_the_server_does(processes: Processes, tmp_path: Path, config: Json) -> None:
    snapshot = tmp_path / "snapshot.json"
    snapshot.write_text(as_list([device_config_map(config), counted_node("n1", MIG, 1)]))
    patterns = Server(processes, "--snapshot", snapshot).call("Cluster/GetStatus", {})["gpu_resource_names"]
    names = managed(tmp_path, {"devices": {"hamiConfig": yaml.safe_dump(config)}})
    assert of_vendors(names) == of_vendors(patterns)


@pytest.mark.parametrize(
    "values, saying",
    [
        ({"devices": {"extraNames": ["a.io/x"]}}, "nobody would count it"),
        ({"config": {"kubernetes": {"countedResources": ["a.io/*"]}}}, "list them in devices.extraNames"),
        ({"devices": {"hamiConfig": "hygon: ["}}, "kube-system/hami-scheduler-device: "),
        ({"devices": {"hamiConfig": "hygon: {resourceCountName: cpu}"}}, '"cpu" is not the name of'),
        ({"devices": {"hamiConfig": "vnpus: [{resourceName: a.io/x}]"}}, "vnpus lacks commonWord"),
        ({"devices": {"hamiConfig": "biren: {resourceCountName: amd.com/gpu}"}}, "is used twice"),
    ],
)
def test_refuses_names_that_a_scheduler_cannot_use(tmp_path: Path, values: Json, saying: str) -> None:
    ran = helm(tmp_path, "template", CHART, values=values)
    assert ran.code != 0 and saying in ran.err


def test_webhooks_get_what_the_scheduler_takes_and_leave_the_rest(cluster: ControlPlane) -> None:
    values = {
        "devices": {"exclude": ["huawei.com/*", "amd.com/gpu"]},
        "config": {"hami": {"overwriteEnv": True}},
    }
    release = Release(cluster, values=values)
    found = release.webhooks()
    strict = [webhook | {"failurePolicy": "Fail"} for webhook in found["webhooks"]]
    cluster.api.patch(WEBHOOKS, found["metadata"]["name"], {"webhooks": strict})
    wait_for("the webhooks", lambda: webhook_for(cluster, "example.com/nic") == "other-pods")
    for resource in (GPU, MIG, "nvidia.com/mig-9g.999gb", "habana.ai/gaudi", HYGON.count, HYGON.memory):
        assert webhook_for(cluster, resource) == "pods", resource
    for resource in (ASCEND.count, ASCEND.memory, "amd.com/gpu"):
        assert webhook_for(cluster, resource) == "" and resource not in managed_by(release), resource


def test_hamis_config_map_gives_the_names_the_right_and_a_restart(cluster: ControlPlane) -> None:
    def state() -> Json:
        return {body["metadata"]["name"]: body["spec"]["template"] for body in release.list(DEPLOYMENTS)}

    def setting() -> str:
        return str(config_in(release.get(CONFIG_MAPS, "server"))["hami"]["deviceConfig"])

    release = Release(cluster, values={"config": {"hami": {"deviceConfig": "absent/devices"}}})
    assert "no device config in the ConfigMap absent/devices" in release.notes
    assert setting() == "" and HYGON.count in managed_by(release)
    roles = cluster.api.list(ROLES, None, labelSelector=f"app.kubernetes.io/instance={release.name}")
    assert {role["metadata"]["namespace"] for role in roles} == {release.namespace}

    config = device_config([RENAMED, ASCEND])
    cluster.add(device_config_map(config))
    release.upgrade({}, "--reset-values")
    assert setting() == "kube-system/hami-scheduler-device"
    assert {RENAMED.count, RENAMED.memory, ASCEND.cores} <= managed_by(release)
    assert HYGON.count not in managed_by(release)
    wait_for("the webhook", lambda: webhook_for(cluster, RENAMED.count))
    server = Api(
        cluster.port, cluster.ca, cluster.service_account_token(f"{release.name}-server", release.namespace)
    )
    wait_for(
        "the right",
        lambda: not refusal(lambda: server.get(CONFIG_MAPS, "hami-scheduler-device", "kube-system")),
    )
    assert "forbidden" in refusal(lambda: server.get(CONFIG_MAPS, "other", "kube-system"))
    assert "forbidden" in refusal(lambda: server.list(CONFIG_MAPS, "kube-system"))

    before = state()
    release.upgrade({})
    assert state() == before
    config["vnpus"]["configs"][0]["templates"][0]["memory"] = 8192
    cluster.api.patch(CONFIG_MAPS, "hami-scheduler-device", device_config_map(config), "kube-system")
    release.upgrade({})
    assert [name for name, now in state().items() if now != before[name]] == [f"{release.name}-server"]


def test_upgrade_with_reused_values_asks_before_it_takes_hamis_pods(
    cluster: ControlPlane, tmp_path: Path
) -> None:
    older = Path(shutil.copytree(CHART, tmp_path / "chart"))
    values = read(CHART / "values.yaml")
    del values["devices"], values["config"]["hami"]["deviceConfig"]
    del values["config"]["kubernetes"]["countedResources"]
    (older / "values.yaml").write_text(yaml.safe_dump(values))
    release = Release(cluster, chart=older)
    spec = {"containers": [{"name": "scheduler", "image": "none"}]}
    cluster.add(
        device_config_map(device_config([RENAMED, ASCEND])),
        deployment("hami-scheduler", "kube-system", {"app": "hami"}, spec),
    )
    with pytest.raises(AssertionError, match="HAMi's scheduler kube-system/hami-scheduler is running"):
        release.upgrade({}, "--reuse-values")

    cluster.api.patch(DEPLOYMENTS, "hami-scheduler", {"spec": {"replicas": 0}}, "kube-system")
    release.upgrade({}, "--reuse-values")
    assert {MIG, RENAMED.count, ASCEND.count} <= managed_by(release)

    cluster.api.patch(DEPLOYMENTS, "hami-scheduler", {"spec": {"replicas": 1}}, "kube-system")
    release.upgrade({"devices": {"exclude": ["huawei.com/*"]}}, "--reuse-values")
    assert {MIG, RENAMED.count, ASCEND.count} - managed_by(release) == {ASCEND.count}
    release.upgrade({"devices": {"exclude": []}}, "--reuse-values")
    assert ASCEND.count in managed_by(release)
    release.upgrade({"kubeScheduler": {"lease": {"name": "hami-scheduler", "namespace": "kube-system"}}})


def test_pods_preempt_for_a_mig_instance_and_renamed_card_memory(live: Live, processes: Processes) -> None:
    hygon = replace(HYGON, memory=RENAMED.memory)
    live.add(device_config_map(device_config([hygon])), counted_node("mig", MIG, 1), hygon.node("dcu", 1))
    live.add(
        running(counted_pod("a", MIG, priority=10), "mig"),
        hygon.running(hygon.pod("b", priority=10), "dcu"),
    )
    LocalPods(processes, Release(live.cluster), server=1, scheduler=1, webhook=1)
    urgent: Json = {"priority": 100, "spec": {"schedulerName": UNROUTED}}
    live.add(counted_pod("p", MIG, **urgent), hygon.pod("q", mib=8000, **urgent))
    assert (live.node_of("p"), live.node_of("q")) == ("mig", "dcu")
    assert ",DCU,8000," in live.pod("q")["metadata"]["annotations"][hygon.allocated]
    live.check(evicted=["a", "b"])
    assert refusals(processes) == []
