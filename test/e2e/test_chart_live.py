"""The chart on a real API server, with its pods run as harness/local_pods.py says."""

import json
import re
import subprocess
from datetime import datetime, timezone

import pytest
import yaml

from harness.api import CONFIG_MAPS, LEASES, PODS, ApiError, Json
from harness.control_plane import ControlPlane
from harness.helm import DEPLOYMENTS, SECRETS, WEBHOOKS, Release
from harness.koordinator import annotated_gang
from harness.live import Live, resident, urgent
from harness.local_pods import LocalPod, LocalPods
from harness.objects import GPU, GPU_MEMORY, hami_node, pod
from harness.processes import ROOT, Processes, tool
from harness.programs import ctl
from harness.waiting import TIMEOUT, wait_for

UNROUTED = "default-scheduler"


def admit_pods_of(release: Release) -> list[str]:
    """Tries each Deployment's pod against the namespace's Pod Security level. Returns their components."""
    components = []
    for deployment in release.list(DEPLOYMENTS):
        template = deployment["spec"]["template"]
        body = {"metadata": {**template["metadata"], "name": "trial"}, "spec": template["spec"]}
        release.cluster.api.call("POST", PODS.path(release.namespace) + "?dryRun=All", body)
        components.append(template["metadata"]["labels"]["app.kubernetes.io/component"])
    return components


def leader_of(pods: LocalPods) -> LocalPod:
    def serves(server: LocalPod) -> bool:
        alone = f"--server=localhost:{server.port('grpc')}"
        return server.execute("server", "cardroomctl", "plan", alone).code == 0

    return wait_for(
        "a leader", lambda: next((server for server in pods.of["server"] if serves(server)), None)
    )


def refusals(processes: Processes) -> list[str]:
    lines = (line for process in processes.all for line in process.output().splitlines())
    return [line for line in lines if re.search("forbidden|denied", line, re.IGNORECASE)]


def test_with_no_values_a_pod_and_a_gang_preempt_across_a_failover(live: Live, processes: Processes) -> None:
    live.add(hami_node("n1"), hami_node("n2"))
    for index, name in enumerate("abcd"):
        live.add(resident(name, 10 + index, node=f"n{1 + index // 2}", card=index % 2))
    release = Release(live.cluster)
    assert admit_pods_of(release) == ["scheduler", "server", "webhook"]
    pods = LocalPods(processes, release, server=2, scheduler=1, webhook=1)

    first = urgent(schedulerName=UNROUTED)
    del first["spec"]["containers"][0]["resources"]["limits"][GPU]
    live.add(first)
    assert live.node_of("p") == "n1"
    assert live.pod("p")["spec"]["containers"][0]["resources"]["limits"][GPU] == "1"
    live.check(evicted=["a"])

    malformed = urgent("malformed", schedulerName=UNROUTED)
    malformed["spec"]["containers"][0]["resources"]["limits"][GPU_MEMORY] = "4Gi"
    with pytest.raises(ApiError, match="write 4096 for 4 GiB"):
        live.add(malformed)

    leader = leader_of(pods)
    stranger = ctl("cards", "--server", f"127.0.0.1:{leader.port('grpc')}")
    assert (stranger.code, stranger.out) == (3, "")
    assert leader.running["server"].stop() == 0
    members = [urgent(name, schedulerName=UNROUTED) for name in ("g0", "g1")]
    annotated_gang("g", 2, members)
    live.add(*members)
    assert sorted(live.node_of(name) for name in ("g0", "g1")) == ["n1", "n2"]
    live.check(evicted=["a", "b", "c"])
    assert refusals(processes) == []

    account = f"{release.namespace}/{release.name}-server"
    flags = ["--service-account", account, "--lease", release.name, "-o", "json"]
    findings = ctl("doctor", "--kubeconfig", live.cluster.kubeconfig, *flags).json()["findings"]
    assert [finding["severity"] for finding in findings if finding["check"] == "rights"] == ["OK"]

    # An outage of the webhook stops GPU pods, and no others.
    pods.of["webhook"][0].running["webhook"].kill()
    with pytest.raises(ApiError, match="failed calling webhook"):
        live.api.create(pod("gpu", gpus=1))
    live.api.create(pod("cpu", cpu="1"))
    live.api.create(pod("exempt", gpus=1, labels={"hami.io/webhook": "ignore"}))


def test_takes_over_from_hami_and_evicts_only_on_approval(live: Live, processes: Processes) -> None:
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    held = {"holderIdentity": "hami", "leaseDurationSeconds": 3600, "renewTime": now}
    about = {"name": "hami-scheduler", "namespace": "kube-system"}
    live.add({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": about, "spec": held})
    live.add(
        hami_node("n1"), resident("a", 10), resident("b", 20, card=1), urgent(schedulerName="hami-scheduler")
    )
    values = {
        "config": {"preemption": {"hardBudgets": True}},
        "kubeScheduler": {"config": {"leaderElection": {"retryPeriod": "200ms"}}},
    }
    release = Release(live.cluster, f"--values={ROOT / 'examples/helm/from-hami.yaml'}", values=values)
    pods = LocalPods(processes, release, server=1, scheduler=1)
    pods.of["scheduler"][0].running["kube-scheduler"].wait_for_output(
        "acquire leader lease.*kube-system/hami-scheduler"
    )
    assert "conditions" not in live.pod("p")["status"]

    live.api.patch(LEASES, "hami-scheduler", {"spec": {"holderIdentity": ""}}, "kube-system")
    live.wait_until_refused("p", "approv")
    live.check(pending=["p"])
    (server,) = pods.of["server"]
    (plan,) = server.execute("server", "cardroomctl", "plans", "-o", "json").json()["plans"]
    approved = server.execute("server", "cardroomctl", "approve", plan["id"])
    assert approved.code == 0, approved.err
    assert live.node_of("p") == "n1"
    live.check(evicted=["a"])
    assert refusals(processes) == []


@pytest.mark.parametrize("host", ["volcano", "koord-scheduler"])
def test_config_for_another_host_leads_to_a_shim_that_may_reserve(
    live: Live, processes: Processes, host: str
) -> None:
    release = Release(live.cluster, values={"host": host})
    assert admit_pods_of(release) == ["server", "shim", "webhook"]
    pods = LocalPods(processes, release, server=1, shim=1, webhook=1)
    live.add(hami_node("n1"), pod("p", gpus=1, spec={"schedulerName": UNROUTED}))
    assert live.pod("p")["spec"]["schedulerName"] == host

    (config,) = release.get(CONFIG_MAPS, "host")["data"].values()
    ((name, port, prefix),) = re.findall(r"urlPrefix: http://(\S+):(\d+)(\S+)", config)
    (address,) = pods.addresses(name, int(port))

    def post(verb: str, body: Json) -> Json:
        command = [
            tool("curl"),
            "-fsS",
            "--noproxy",
            "*",
            "-d",
            json.dumps(body),
            f"{address}{prefix}/{verb}",
        ]
        return dict(json.loads(subprocess.check_output(command, timeout=TIMEOUT)))

    leader_of(pods)
    if host == "volcano":
        assert post("close", {}) == {}
    else:
        wait_for(
            "n1 to pass",
            lambda: bool(post("filter", {"Pod": live.pod("p"), "NodeNames": ["n1"]})["NodeNames"]),
        )
    assert refusals(processes) == []

    # The notes' command, but for its second half under Volcano.
    (command,) = re.findall(r"^  kubectl (.* get configmap .*')", release.notes, re.MULTILINE)
    flags = f"--kubeconfig={live.cluster.kubeconfig} --cache-dir={live.cluster.folder / 'kubectl'}"
    printed = subprocess.check_output(f"{tool('kubectl')} {flags} {command}", shell=True, text=True)
    assert config == (
        yaml.safe_load(printed)["data"]["volcano-scheduler.conf"] if host == "volcano" else printed
    )


def test_upgrade_keeps_the_authority_and_replaces_only_the_pods_whose_config_changed(
    cluster: ControlPlane,
) -> None:
    def state() -> Json:
        return {
            "authority": release.get(SECRETS, "ca")["data"],
            "bundle": release.get(WEBHOOKS, "webhook")["webhooks"][0]["clientConfig"]["caBundle"],
            **{body["metadata"]["name"]: body["spec"]["template"] for body in release.list(DEPLOYMENTS)},
        }

    release = Release(cluster)
    before = state()
    release.upgrade({"config": {"preemption": {"mode": "Never"}}})
    assert [name for name, now in state().items() if now != before[name]] == [f"{release.name}-server"]
