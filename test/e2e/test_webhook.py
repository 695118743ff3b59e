"""The admission webhook: its rules over HTTP, and then as the real API server calls it."""

import base64
import copy
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from harness import objects
from harness.api import PODS, Json
from harness.certificates import Authority, Secret
from harness.live import Live
from harness.objects import GPU, GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENTAGE
from harness.processes import Processes, tool
from harness.programs import Server, Shim
from harness.waiting import TIMEOUT, wait_for

PRIORITY = "nvidia.com/priority"
HAMI_NODE, PLAIN_NODE = objects.hami_node("shared"), objects.plain_node("plain", 8)
PRIVILEGED: Json = {"name": "debug", "image": "none", "securityContext": {"privileged": True}}


def container(limits: Mapping[str, object], name: str = "main", **fields: object) -> Json:
    amounts = {resource: str(amount) for resource, amount in limits.items()}
    return {"name": name, "image": "none", "resources": {"limits": amounts}, **fields}


def pod(limits: Mapping[str, object], *others: Json, **spec: object) -> Json:
    """As a controller creates one: without a name."""
    fields: Json = {"schedulerName": "default-scheduler", "containers": [container(limits), *others], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "job-"}, "spec": fields}


def review(body: object, **request: object) -> Json:
    kind = {"group": "", "version": "v1", "kind": "Pod"}
    fields = {"uid": 'u"1', "kind": kind, "operation": "CREATE", "object": body, **request}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": fields}


def patched(body: Json, operations: list[Json]) -> Json:
    result = copy.deepcopy(body)
    for operation in operations:
        assert operation["op"] == "add"
        *steps, last = (s.replace("~1", "/").replace("~0", "~") for s in operation["path"].split("/")[1:])
        place: Any = result
        for step in steps:
            place = place[int(step) if isinstance(place, list) else step]
        if last == "-":
            place.append(operation["value"])
        else:
            place[last] = operation["value"]
    return result


class Webhook:
    def __init__(self, processes: Processes, *nodes: Json, config: Json | None = None) -> None:
        path = processes.folder / f"config-{len(processes.all)}.json"
        path.write_text(
            json.dumps({"admission": {"schedulerName": "cardroom"}} if config is None else config)
        )
        self.server = Server(processes, "--config", path)
        if nodes:
            self.server.apply(*nodes)
        self.shim = Shim(processes, self.server.address, "--webhook", "--call-timeout=50")
        self.shim.wait_until_ready()

    def ask(self, body: Json, **request: object) -> Json:
        response: Json = self.shim.post("/admission", review(body, **request))["response"]
        assert response.pop("uid") == 'u"1'
        return response

    def admit(self, body: Json) -> Json:
        """The spec of the pod that is stored, which a second call must leave alone."""
        response = self.ask(body)
        assert response["allowed"] and response["patchType"] == "JSONPatch", response
        result = patched(body, json.loads(base64.b64decode(response["patch"])))
        again = self.ask(result)
        assert again["allowed"] and "patch" not in again
        return dict(result["spec"])

    def added(self, limits: Mapping[str, object]) -> Json:
        after = self.admit(pod(limits))["containers"][0]["resources"]["limits"]
        return dict(after.items() - container(limits)["resources"]["limits"].items())

    def leaves(self, body: Json, **request: object) -> bool:
        return self.ask(body, **request) == {"allowed": True}

    def refusal(self, body: Json) -> str:
        response = self.ask(body)
        assert not response["allowed"] and "patch" not in response
        return str(response["status"]["message"])


@pytest.fixture
def webhook(processes: Processes) -> Webhook:
    return Webhook(processes, HAMI_NODE, objects.plain_node("no-gpu"))


@pytest.mark.parametrize("scheduler", ["default-scheduler", "volcano"])
def test_adds_the_count_that_volcanos_plugin_needs(webhook: Webhook, scheduler: str) -> None:
    memory, number = "volcano.sh/vgpu-memory", "volcano.sh/vgpu-number"
    two = container({memory: 2000, number: 2}, "two")
    spec = webhook.admit(pod({memory: 1000}, two, container({}, "none"), schedulerName=scheduler))
    assert [c["resources"]["limits"].get(number) for c in spec["containers"]] == ["1", "2", None]
    assert spec["schedulerName"] == ("volcano" if scheduler == "volcano" else "cardroom")


def test_fills_in_hamis_defaults(webhook: Webhook) -> None:
    assert webhook.added({GPU: 2}) == {GPU_CORES: "100"}
    assert webhook.added({GPU_MEMORY: "6k"}) == {GPU: "1"}
    assert webhook.added({GPU_CORES: 30}) == {GPU: "1"}
    assert webhook.added({GPU_MEMORY_PERCENTAGE: 100}) == {GPU: "1", GPU_CORES: "100"}
    assert webhook.added({GPU: 1, GPU_MEMORY_PERCENTAGE: 50}) == {}
    assert webhook.added({GPU: 1, GPU_CORES: 0}) == {}


def test_each_container_gets_its_own(webhook: Webhook) -> None:
    given = [{"name": "CUDA_TASK_PRIORITY", "value": "0"}]
    wanted = {"name": "CUDA_TASK_PRIORITY", "value": "1"}
    idle, bare = container({GPU: 0}, "idle"), {"name": "bare", "image": "none"}
    init = [bare, container({GPU_MEMORY: 1, PRIORITY: 1}, "warm")]
    spec = webhook.admit(pod({}, idle, container({GPU: 1, PRIORITY: 1}, env=given), initContainers=init))
    assert spec == {
        "schedulerName": "cardroom",
        "initContainers": [bare, container({GPU: 1, GPU_MEMORY: 1, PRIORITY: 1}, "warm", env=[wanted])],
        "containers": [
            container({}),
            idle,
            container({GPU: 1, GPU_CORES: 100, PRIORITY: 1}, env=[*given, wanted]),
        ],
    }


def test_leaves_alone_what_is_not_ours(webhook: Webhook) -> None:
    for limits in ({"cpu": 1}, {"rdma/hca": 1}, {GPU: 0}, {"mthreads.com/vgpu": 1}):
        assert webhook.leaves(pod(limits, PRIVILEGED)), limits
    assert webhook.leaves(pod({GPU_MEMORY: "4Gi"}, schedulerName="other"))
    assert webhook.leaves(pod({GPU: 1}), operation="UPDATE")
    assert webhook.leaves(pod({GPU: 1}), subResource="status")
    assert webhook.leaves(pod({GPU: 1}), kind={"group": "example.com", "version": "v1", "kind": "Pod"})
    stranded = webhook.ask(pod({"mthreads.com/vgpu": 1}, schedulerName="cardroom"))
    assert stranded["allowed"] and "Moore Threads devices" in stranded["warnings"][0]


def test_other_dialects_are_only_routed(webhook: Webhook) -> None:
    for limits in (
        {"volcano.sh/vgpu-number": 1},
        {"koordinator.sh/gpu": 50},
        {"nvidia.com/mig-1g.5gb": 1},
        {"amd.com/gpu": 1},
    ):
        assert (
            webhook.admit(pod(limits, PRIVILEGED))
            == pod(limits, PRIVILEGED, schedulerName="cardroom")["spec"]
        )


def test_refusals_say_how_to_mend(webhook: Webhook) -> None:
    weighted = pod({GPU: 1})
    weighted["metadata"]["annotations"] = {"hami.io/device-scoring-weights": "\x1b[2J"}
    for body, field, advice in [
        (pod({GPU_MEMORY: "4Gi"}), f"containers[0].resources.limits[{GPU_MEMORY}]", "write 4096 for 4 GiB"),
        (pod({GPU: "500m"}), f"limits[{GPU}]", "whole cards"),
        (pod({GPU_MEMORY_PERCENTAGE: 150}), GPU_MEMORY_PERCENTAGE, f"raise {GPU}"),
        (pod({GPU_MEMORY: 1, "volcano.sh/vgpu-number": 1}), "volcano.sh/vgpu-number", "ask one plugin only"),
        (pod({GPU: 1}, PRIVILEGED), "containers[1].securityContext.privileged", "remove this"),
        (pod({GPU: 1}, nodeName="shared"), "spec.nodeName", "kubernetes.io/hostname: shared"),
        (pod({GPU_MEMORY: 1}, nodeName="unknown"), "spec.nodeName", "nodeSelector"),
        (weighted, "device-scoring-weights", "slot=2,core=0,memory=5"),
    ]:
        said = webhook.refusal(body)
        assert field in said and advice in said and said.isprintable(), said


def test_whole_gpus_stay_plain_where_a_plain_node_may_serve_them(processes: Processes) -> None:
    webhook = Webhook(processes)
    assert webhook.added({GPU: 1}) == {}
    for node in (PLAIN_NODE, HAMI_NODE):
        webhook.server.apply(node)
        assert webhook.added({GPU: 1}) == {}
        assert webhook.admit(pod({GPU: 1}, PRIVILEGED))["schedulerName"] == "cardroom"
        assert webhook.leaves(pod({GPU: 1}, nodeName="plain"))
        assert "privileged" in webhook.refusal(pod({GPU_MEMORY: 1}, PRIVILEGED))


def test_follows_the_config(processes: Processes) -> None:
    config = {"admission": {"runtimeClassName": "nvidia"}, "hami": {"countResource": "example.com/a~b"}}
    webhook = Webhook(processes, config=config)
    assert (
        webhook.admit(pod({GPU_MEMORY: 1}))
        == pod({GPU_MEMORY: 1, "example.com/a~b": 1}, runtimeClassName="nvidia")["spec"]
    )
    assert webhook.admit(pod({GPU_MEMORY: 1}, runtimeClassName="kata"))["runtimeClassName"] == "kata"


def variables(spec: Json) -> list[list[str]]:
    containers = spec.get("initContainers", []) + spec["containers"]
    return [[f"{entry['name']}={entry['value']}" for entry in c.get("env", [])] for c in containers]


def test_sets_the_variables_of_hamis_options(processes: Processes) -> None:
    webhook = Webhook(processes, HAMI_NODE, config={"hami": {"corePolicy": "force", "overwriteEnv": True}})
    forced, hidden = "GPU_CORE_UTILIZATION_POLICY=force", "NVIDIA_VISIBLE_DEVICES=none"
    greedy = container({}, "greedy", env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])
    others = greedy, container({GPU: 0}, "zero"), container({PRIORITY: 1}, "priority")
    assert variables(
        webhook.admit(pod({GPU_MEMORY: 1}, *others, initContainers=[container({}, "init")]))
    ) == [
        [hidden],
        [forced],
        ["NVIDIA_VISIBLE_DEVICES=all", hidden],
        [hidden],
        [hidden, "CUDA_TASK_PRIORITY=1"],
    ]
    for resource in ("cpu", "example.com/nic"):
        assert variables(webhook.admit(pod({resource: 1}))) == [[hidden]]
    for resource in ("volcano.sh/vgpu-number", "koordinator.sh/gpu", "nvidia.com/mig-1g.5gb"):
        assert variables(webhook.admit(pod({resource: 1}, container({}, "log")))) == [[], [hidden]]
    assert webhook.leaves(pod({GPU_MEMORY: 1}, greedy, schedulerName="other"))


def test_can_leave_the_default_schedulers_pods_alone(processes: Processes) -> None:
    config = {"admission": {"schedulerName": "cardroom", "overwriteDefaultScheduler": False}}
    webhook = Webhook(processes, HAMI_NODE, config=config)
    assert webhook.leaves(pod({GPU_MEMORY: 1}))
    spec = webhook.admit(pod({GPU_MEMORY: 1}, schedulerName="cardroom"))
    assert spec["containers"][0]["resources"]["limits"][GPU] == "1"


def test_malformed_reviews_and_other_routes(webhook: Webhook) -> None:
    deep = json.loads("[" * 500 + "]" * 500)
    for body, said in [
        ([], "apiVersion"),
        (review({}) | {"apiVersion": "admission.k8s.io/v1beta1"}, "expected admission.k8s.io/v1"),
        (review({}) | {"request": None}, "request.uid"),
        (review(None), "request.object"),
        (review({"spec": {"containers": 1}}), "spec.containers"),
        (review(pod({GPU: 1}, nodeName="plain", deep=deep)), "pod_json"),
    ]:
        status, text = webhook.shim.request("POST", "/admission", json.dumps(body).encode())
        assert status == 400 and said in text, text
    assert webhook.shim.request("POST", "/admission", b"{")[0] == 400
    assert webhook.shim.request("POST", "/extender/filter", b"{}")[0] == 404


def test_without_a_server_only_gpu_pods_fail(webhook: Webhook) -> None:
    webhook.server.process.kill()
    assert webhook.leaves(pod({"cpu": 1})) and webhook.leaves(pod({"rdma/hca": 1}))
    assert webhook.shim.request("POST", "/admission", json.dumps(review(pod({GPU: 1}))).encode())[0] == 503


def test_a_server_that_is_not_ready_answers(live: Live, processes: Processes) -> None:
    config = {"admission": {"schedulerName": "cardroom"}}
    live.start_server(config=config, url=f"https://{processes.port().address}", ready=False)
    shim = Shim(processes, f"{processes.port().address},{live.server.address}", "--webhook")
    shim.wait_until_ready()
    patch = shim.post("/admission", review(pod({GPU: 1})))["response"]["patch"]
    assert patched(pod({GPU: 1}), json.loads(base64.b64decode(patch))) == pod(
        {GPU: 1}, schedulerName="cardroom"
    )


def test_the_api_server_calls_it(live: Live, processes: Processes, tmp_path: Path) -> None:
    """As the chart runs it: over TLS, with only a reader's certificate for the server."""
    live.add(HAMI_NODE)
    live.start_server()
    live.start_scheduler()
    authority = Authority(tmp_path / "authority")
    serving = Secret(tmp_path / "serving", authority.server(), authority)
    calling = Secret(tmp_path / "calling", authority.client("webhook", ["cardroom:reader"]), authority)
    config = tmp_path / "admission.json"
    config.write_text(json.dumps({"admission": {"schedulerName": "cardroom"}}))
    server = Server(
        processes, "--kubeconfig", live.kubeconfig, "--config", config, "--dry-run", *serving.serving_flags()
    )
    server.process.wait_for_output(r"(?m)info ready$")
    flags = ["--webhook", *serving.serving_flags(mutual=False), *calling.calling_flags()]
    shim = Shim(processes, server.address, *flags, tls=authority.context())
    shim.wait_until_ready()
    hook = {
        "name": "pods.cardroom.io",
        "clientConfig": {
            "url": f"{shim.url}/admission",
            "caBundle": base64.b64encode(serving.ca.read_bytes()).decode(),
        },
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
    }
    live.api.create(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "cardroom"},
            "webhooks": [hook, hook | {"name": "again.cardroom.io"}],
        }
    )

    def tried(body: Json) -> Json:
        return dict(live.api.call("POST", PODS.path("default") + "?dryRun=All", body)["spec"])

    wait_for("the webhook to be in force", lambda: bool(tried(pod({GPU: 1}))["schedulerName"] == "cardroom"))
    assert tried(pod({GPU: 1}))["containers"][0]["resources"]["limits"] == {GPU: "1", GPU_CORES: "100"}
    assert tried(pod({"cpu": 1}))["schedulerName"] == "default-scheduler"

    name = live.api.call("POST", PODS.path("default"), pod({GPU_MEMORY: 6000, PRIORITY: 1}))["metadata"][
        "name"
    ]
    (started,) = live.api.wait_until_running(name)["spec"]["containers"]
    amounts = {GPU: "1", GPU_MEMORY: "6k", PRIORITY: "1"}
    assert started["resources"] == {"limits": amounts, "requests": amounts}
    assert started["env"] == [{"name": "CUDA_TASK_PRIORITY", "value": "1"}]

    command = [tool("kubectl"), f"--kubeconfig={live.cluster.kubeconfig}", f"--cache-dir={tmp_path}"]
    wrong = json.dumps(pod({GPU_MEMORY: "4Gi"}) | {"metadata": {"name": "wrong"}})
    done = subprocess.run(
        [*command, "apply", "-f", "-"], input=wrong, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 1 and live.api.find(PODS, "wrong") is None
    assert "denied the request: spec.containers[0]" in done.stderr and "write 4096 for 4 GiB" in done.stderr
    print(done.stderr)
