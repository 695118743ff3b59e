"""The chart on a real API server, with its pods run as harness/local_pods.py says."""

import base64
import contextlib
import http.client
import json
import os
import re
import subprocess
from datetime import datetime, timezone
from pathlib import Path

import pytest
import yaml

from harness.api import CONFIG_MAPS, CONNECTION_ERRORS, LEASES, PODS, Api, ApiError, Json, ignoring
from harness.control_plane import ControlPlane
from harness.helm import DEPLOYMENTS, SECRETS, WEBHOOKS, Release, deployment
from harness.koordinator import annotated_gang
from harness.live import Live, resident, urgent
from harness.local_pods import LocalPod, LocalPods
from harness.objects import GPU, GPU_MEMORY, hami_node, pod
from harness.processes import ROOT, Processes, tool
from harness.programs import basic_authentication, ctl
from harness.waiting import TIMEOUT, wait_for

UNROUTED = "default-scheduler"


def admit_pods_of(release: Release, api: Api | None = None) -> list[str]:
    """Tries each Deployment's pod against the namespace's Pod Security level. Returns their components."""
    components = []
    for found in release.list(DEPLOYMENTS):
        template = found["spec"]["template"]
        body = {"metadata": {**template["metadata"], "name": "trial"}, "spec": template["spec"]}
        (api or release.cluster.api).call("POST", PODS.path(release.namespace) + "?dryRun=All", body)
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


def follow_the_notes(release: Release, host: str, own: str = "kind: KubeSchedulerConfiguration") -> str:
    """On a Deployment with the names of the host's own. Returns the config that its pods would then read."""
    namespace, volume, file = {
        "volcano": ("volcano-system", "scheduler-config", "volcano-scheduler.conf"),
        "koord-scheduler": ("koordinator-system", "koord-scheduler-config-volume", "koord-scheduler.config"),
    }[host]
    cluster, name = release.cluster, "volcano-scheduler" if host == "volcano" else host
    spec = {
        "containers": [{"name": "scheduler", "image": "none", "args": ["--v=4"]}],
        "volumes": [{"name": volume, "configMap": {"name": "shipped"}}],
    }
    with ignoring(404):
        cluster.api.delete(DEPLOYMENTS, name, namespace)
    cluster.add(deployment(name, namespace, {"app": name}, spec))
    (cluster.folder / "koord-scheduler.config").write_text(own)
    lines = [line for line in release.notes.splitlines() if line.startswith("  ") and " exec " not in line]
    env = {
        "PATH": f"{Path(tool('kubectl')).parent}:{os.environ['PATH']}",
        "HOME": str(cluster.folder),
        "KUBECONFIG": str(cluster.kubeconfig),
    }
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(lines)], env=env, cwd=cluster.folder, check=True
    )
    (mounted,) = cluster.api.get(DEPLOYMENTS, name, namespace)["spec"]["template"]["spec"]["volumes"]
    keys = {item["path"]: item["key"] for item in mounted["secret"].get("items", [])}
    data = cluster.api.get(SECRETS, mounted["secret"]["secretName"], namespace)["data"]
    return base64.b64decode(data[keys.get(file, file)]).decode()


@pytest.mark.parametrize("host", ["volcano", "koord-scheduler"])
def test_only_the_config_for_another_host_leads_to_a_shim_that_may_reserve(
    live: Live, processes: Processes, host: str
) -> None:
    release = Release(live.cluster, values={"host": host})
    assert admit_pods_of(release) == ["server", "shim", "webhook"]
    pods = LocalPods(processes, release, server=1, shim=1, webhook=1)
    live.add(hami_node("n1"), pod("p", gpus=1, spec={"schedulerName": UNROUTED}))
    assert live.pod("p")["spec"]["schedulerName"] == host
    (address,) = pods.addresses(f"{release.name}-shim.{release.namespace}.svc", 7601)
    route, verb = ("volcano", "close") if host == "volcano" else ("extender", "filter")
    body = {} if host == "volcano" else {"Pod": live.pod("p"), "NodeNames": ["n1"]}

    def post(headers: dict[str, str]) -> tuple[int, str]:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=TIMEOUT)) as connection:
            connection.request("POST", f"/{route}/{verb}", json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    leader_of(pods)
    assert post({})[0] == 401 and post(basic_authentication("PASSWORD"))[0] == 401

    config = follow_the_notes(release, host)
    assert ("tiers" if host == "volcano" else "kind") in yaml.safe_load(config)
    (password,) = re.findall(
        rf"urlPrefix: http://cardroom:(\w+)@{release.name}-shim.{release.namespace}.svc:7601/{route}\n",
        config,
    )
    if host == "volcano":
        assert post(basic_authentication(password)) == (200, "{}")
    else:
        wait_for("n1 to pass", lambda: bool(json.loads(post(basic_authentication(password))[1])["NodeNames"]))
    assert refusals(processes) == []

    in_the_open = [release.notes, json.dumps(live.api.list(CONFIG_MAPS) + live.api.list(DEPLOYMENTS))]
    assert not any(password in text for text in in_the_open + [process.output() for process in processes.all])
    release.upgrade({"host": host})
    assert base64.b64decode(release.get(SECRETS, "shim")["data"]["password"]).decode() == password


def test_pods_are_admitted_where_system_classes_need_a_quota(
    cluster: ControlPlane, processes: Processes
) -> None:
    """A second API server limits those classes, as GKE's does."""
    classes = ["system-node-critical", "system-cluster-critical"]
    limited = {
        "resource": "pods",
        "matchScopes": [{"scopeName": "PriorityClass", "operator": "In", "values": classes}],
    }
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    quota = {**version, "kind": "ResourceQuotaConfiguration", "limitedResources": [limited]}
    config = {
        **version,
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ResourceQuota", "configuration": quota}],
    }
    path, port = processes.folder / "admission.json", processes.port().number
    path.write_text(json.dumps(config))
    release = Release(cluster)
    flags = [*cluster._api_server_command, f"--secure-port={port}", f"--admission-control-config-file={path}"]
    api = Api(port, cluster.ca, cluster.token)

    def is_ready() -> bool:
        with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
            return bool(api.call("GET", "/readyz"))
        return False

    processes.start("kube-apiserver", flags, {"GOGC": "300"}).wait_until("being ready", is_ready, timeout=240)
    with pytest.raises(ApiError, match="insufficient quota to match these scopes"):
        api.create(pod("elsewhere", spec={"priorityClassName": classes[1]}))
    assert admit_pods_of(release, api) == ["scheduler", "server", "webhook"]


def test_upgrades_beside_the_admissions_enforcer_of_aks(cluster: ControlPlane) -> None:
    def enforce() -> None:
        """Stands in for it: it narrows each webhook that has not opted out, as a field manager of its own."""
        found = release.webhooks()
        if found["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") != "true":
            own = {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}
            found["webhooks"][0]["namespaceSelector"]["matchExpressions"].append(own)
            path = WEBHOOKS.path(None, found["metadata"]["name"])
            cluster.api.call("PUT", f"{path}?fieldManager=admissionsenforcer", found)

    release = Release(cluster)
    enforce()
    release.upgrade({"webhook": {"ignoredNamespaces": ["lab"]}})
    assert release.webhooks()["webhooks"][0]["namespaceSelector"]["matchExpressions"][-1]["values"] == ["lab"]


def test_upgrade_keeps_the_authority_and_replaces_only_the_pods_whose_config_changed(
    cluster: ControlPlane,
) -> None:
    def state() -> Json:
        return {
            "authority": release.get(SECRETS, "ca")["data"],
            "bundle": release.webhooks()["webhooks"][0]["clientConfig"]["caBundle"],
            **{body["metadata"]["name"]: body["spec"]["template"] for body in release.list(DEPLOYMENTS)},
        }

    release = Release(cluster)
    before = state()
    release.upgrade({"config": {"preemption": {"mode": "Never"}}})
    assert [name for name, now in state().items() if now != before[name]] == [f"{release.name}-server"]
