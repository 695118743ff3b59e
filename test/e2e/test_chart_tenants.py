"""What the chart's admission policies keep tenants from writing and from reading, on a real API server."""

import base64
import http.server
import json
import re
import subprocess
import threading
from collections.abc import Callable

import pytest

from harness.api import EVENTS, PODS, Api, ApiError, Json, Kind
from harness.control_plane import ControlPlane
from harness.helm import SECRETS, Release
from harness.live import Live, resident, urgent
from harness.objects import HAMI_ALLOCATED, HAMI_NODE, annotations_of, hami_node, pod
from harness.processes import Processes, tool
from harness.waiting import wait_for

RECORD = {
    "hami.io": "vgpu-devices-allocated vgpu-devices-to-allocate vgpu-node vgpu-time bind-phase bind-time "
    "vgpu-mig-allocations dcu-devices-allocated MR-V100-devices-to-allocate",
    "huawei.com": "Ascend910B4-1",
    "volcano.sh": "vgpu-ids-new devices-to-allocate vgpu-node vgpu-time bind-phase bind-time "
    "gpu-index gpu-assigned predicate-time",
    "scheduling.koordinator.sh": "device-allocated",
}
KEYS = [f"{domain}/{name}" for domain, names in RECORD.items() for name in names.split()] + ["predicate-time"]
ALLOCATION = {"type": "cardroom.io/Allocation", "status": "True", "message": "card 0"}
REFUSED = "only a scheduler or a device plugin may write it"


def account(cluster: ControlPlane, name: str, rights: dict[str, str], scope: str = "Cluster") -> Api:
    """With these verbs on these resources. With no scope, only in the namespace `default`."""
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1"}
    rules = [{"apiGroups": [""], "resources": [key], "verbs": verbs.split()} for key, verbs in rights.items()]
    own = {"name": name, "namespace": "default"}
    cluster.add(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": own},
        {**rbac, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules},
        {
            **rbac,
            "kind": f"{scope}RoleBinding",
            "metadata": {"name": name} if scope else own,
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", **own}],
        },
    )
    api = Api(cluster.port, cluster.ca, cluster.service_account_token(name))
    wait_for(f"the rights of {name}", lambda: not refusal(lambda: api.list(PODS, "default")))
    return api


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except ApiError as error:
        return str(error)
    return ""


def annotate(api: Api, name: str, key: str, value: str | None, subresource: str = "") -> str:
    patch = {"metadata": {"annotations": {key: value}}}
    return refusal(lambda: api.patch(PODS, name, patch, subresource=subresource))


def owner_of_default(cluster: ControlPlane) -> Api:
    """A tenant with every right in its namespace, once the policy is in force."""
    tenant = account(cluster, "tenant", {"*": "*"}, scope="")
    probe = pod("probe", annotations={HAMI_ALLOCATED: ";"})
    path = PODS.path("default") + "?dryRun=All"
    wait_for("the policy", lambda: REFUSED in refusal(lambda: tenant.call("POST", path, probe)), timeout=20)
    return tenant


def test_a_tenant_cannot_write_a_record_and_can_do_all_else(cluster: ControlPlane) -> None:
    recorded = resident("a", 10)
    recorded["metadata"]["annotations"] = dict.fromkeys(KEYS, "real")
    recorded["metadata"]["finalizers"] = ["example.com/keep"]
    recorded["status"]["conditions"].append(ALLOCATION)
    cluster.add(recorded, pod("pending"))
    Release(cluster)
    tenant = owner_of_default(cluster)

    for key in KEYS:
        named = f"metadata.annotations[{key}]: "
        for subresource in ("", "status"):
            assert named in annotate(tenant, "a", key, "forged", subresource)
            assert named in annotate(tenant, "a", key, None, subresource)
            assert named in annotate(tenant, "pending", key, "forged", subresource)
        for spec in ({"nodeName": ""}, {"nodeName": "n1"}):
            assert named in refusal(lambda: tenant.create(pod("new", annotations={key: "forged"}, spec=spec)))
    binding = {"metadata": {"name": "pending", "annotations": {KEYS[0]: "forged"}}, "target": {"name": "n1"}}
    for path in (PODS.path("default", "pending", "binding"), Kind("v1", "bindings").path("default")):
        assert REFUSED in refusal(lambda: tenant.call("POST", path, binding))
    changes: list[tuple[Json, str]] = [
        ({"metadata": {"annotations": None}}, ""),
        ({"metadata": {"labels": {HAMI_NODE: "n2"}}}, ""),
        ({"status": {"conditions": []}}, "status"),
        ({"status": {"conditions": [ALLOCATION | {"message": "card 1"}]}}, "status"),
    ]
    for patch, subresource in changes:
        assert REFUSED in refusal(lambda: tenant.patch(PODS, "a", patch, subresource=subresource))
    # The API server itself drops the metadata that comes with these.
    for subresource in ("ephemeralcontainers", "resize"):
        assert annotate(tenant, "pending", KEYS[0], "forged", subresource) == ""
    assert annotations_of(cluster.api.get(PODS, "pending")) == {}
    assert annotations_of(cluster.api.get(PODS, "a")) == dict.fromkeys(KEYS, "real")

    kubeconfig = cluster.write_kubeconfig({"token": cluster.service_account_token("tenant")})
    flags = [f"--kubeconfig={kubeconfig}", f"--cache-dir={cluster.folder / 'kubectl'}"]
    manifest = json.dumps(pod("a", mib=16000, priority=10, annotations={"note": "applied"}))
    for words in ("label pod a x=y", "annotate pod a x=y", "apply --validate=false -f -"):
        subprocess.run([tool("kubectl"), *flags, *words.split()], input=manifest, text=True, check=True)
    gate = {"status": {"conditions": [{"type": "example.com/Gate", "status": "True"}]}}
    tenant.patch(PODS, "a", gate, subresource="status", strategic=True)
    tenant.call("PUT", PODS.path("default", "a"), tenant.get(PODS, "a"))
    tenant.create(pod("new", annotations={"hami.io/gpu-scheduler-policy": "binpack"}))
    tenant.delete(PODS, "a", grace=0)
    tenant.patch(PODS, "a", {"metadata": {"finalizers": None}})
    assert cluster.api.find(PODS, "a") is None


def test_a_renamed_chips_records_are_kept_and_its_requests_are_the_tenants(cluster: ControlPlane) -> None:
    records = dict.fromkeys(("hami.io/Npu7-devices-allocated", "huawei.com/Npu7"), "real")
    cluster.add(pod("a", annotations=records))
    Release(cluster)
    tenant = owner_of_default(cluster)
    for key in records:
        for value in ("forged", None):
            assert f"metadata.annotations[{key}]: " in annotate(tenant, "a", key, value)
    requests = ("huawei.com/vnpu-mode", "hami.io/use-Npu7-uuid", "example.com/x-devices-allocated")
    tenant.create(pod("new", annotations=dict.fromkeys(requests, "mine")))
    assert [annotate(tenant, "a", key, "mine") for key in requests] == [""] * len(requests)

    # A record cannot hide among more annotations than the policy goes through.
    crowd = {f"k{index}": "" for index in range(1000)}
    tenant.create(pod("full", annotations=crowd))
    assert "too many" in refusal(lambda: tenant.create(pod("hidden", annotations=crowd | records)))
    cluster.api.patch(PODS, "full", {"metadata": {"annotations": records}})
    assert "too many" in annotate(tenant, "full", "huawei.com/Npu7", "forged")
    tenant.patch(PODS, "full", {"metadata": {"labels": {"x": "y"}}})


def test_plugins_and_schedulers_write_records_and_a_tenants_controllers_do_not(cluster: ControlPlane) -> None:
    """Each has only the rights, of those that it is shipped with, that bear on this."""
    cluster.add(resident("a", 10), pod("pending"))
    release = Release(cluster, values={"recordPolicy": {"writers": ["system:serviceaccount:default:named"]}})
    owner_of_default(cluster)
    pods = {"pods": "list patch create"}
    token = cluster.service_account_token(f"{release.name}-server", release.namespace)
    writers = {
        "vgpu-plugin": account(cluster, "vgpu-plugin", pods | {"nodes": "patch"}),
        "gpu-share-plugin": account(cluster, "gpu-share-plugin", pods | {"nodes/status": "patch"}),
        "updating-plugin": account(cluster, "updating-plugin", pods | {"nodes": "update"}),
        "scheduler": account(cluster, "scheduler", pods | {"pods/binding": "create"}),
        "named": account(cluster, "named", pods, scope=""),
        "server": Api(cluster.port, cluster.ca, token),
    }
    for name, api in writers.items():
        assert [annotate(api, "a", key, name) for key in KEYS] == [""] * len(KEYS), name
    writers["server"].patch(PODS, "a", {"status": {"conditions": [ALLOCATION]}}, subresource="status")
    binding = {"metadata": {"name": "pending", "annotations": {KEYS[0]: "real"}}, "target": {"name": "n1"}}
    writers["scheduler"].call("POST", PODS.path("default", "pending", "binding"), binding)

    controller = account(cluster, "controller", pods)
    assert REFUSED in annotate(controller, "a", KEYS[0], "forged")
    # The controller of DaemonSets has the rights of that scheduler.
    for api in (controller, writers["scheduler"]):
        assert REFUSED in refusal(lambda: api.create(pod("new", annotations={KEYS[0]: "forged"})))


class Overloaded(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(503)


def test_a_failed_call_does_not_show_the_shims_password(
    live: Live, processes: Processes, monkeypatch: pytest.MonkeyPatch
) -> None:
    """kube-scheduler has koord-scheduler's code for extenders. Its proxy stands in for the shim."""
    live.add(hami_node("n1"))
    release = Release(live.cluster, values={"host": "koord-scheduler"})
    password = base64.b64decode(release.get(SECRETS, "shim")["data"]["password"]).decode()
    url = f"http://cardroom:{password}@{release.name}-shim.{release.namespace}.svc:7601/extender"
    event = {"metadata": {"name": "probe"}, "involvedObject": {"namespace": "default"}, "message": url}
    path = EVENTS.path("default") + "?dryRun=All"
    wait_for("the policy", lambda: "password" in refusal(lambda: live.api.call("POST", path, event)))

    def add(name: str) -> None:
        body = urgent(name, schedulerName="cardroom")
        body["metadata"]["labels"]["cardroom.io/webhook"] = "ignore"
        live.add(body)

    def logs() -> str:
        return live.scheduler.output()

    with http.server.HTTPServer(("127.0.0.1", 0), Overloaded, bind_and_activate=False) as proxy:
        proxy.server_bind()
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        live.start_scheduler({"urlPrefix": url})
        start = len(logs())  # From --v=2 on it begins with its config.
        add("while-down")
        live.wait_until_refused("while-down", "cardroom:***@")
        assert password not in logs()[start:]

        proxy.server_activate()
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        add("while-overloaded")
        for write in ("Error updating pod", "Server rejected event"):
            wait_for(write, lambda: re.search(f"{write}.*holds its password", logs()))
        proxy.shutdown()
    assert password not in json.dumps(live.api.list(PODS) + live.api.list(EVENTS))
