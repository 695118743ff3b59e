"""Builders of Kubernetes objects for `ControlPlane.add`. They return plain dicts, free to be changed."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone

from .api import Json

GPU = "nvidia.com/gpu"
GPU_MEMORY = "nvidia.com/gpumem"
GPU_MEMORY_PERCENTAGE = "nvidia.com/gpumem-percentage"
GPU_CORES = "nvidia.com/gpucores"

HAMI_REGISTER = "hami.io/node-nvidia-register"
HAMI_LOCK = "hami.io/mutex.lock"
HAMI_NODE = "hami.io/vgpu-node"
HAMI_ALLOCATED = "hami.io/vgpu-devices-allocated"
HAMI_TO_ALLOCATE = "hami.io/vgpu-devices-to-allocate"
HAMI_BIND_PHASE = "hami.io/bind-phase"
HAMI_BIND_TIME = "hami.io/bind-time"

REST = "cardroom.io/rest"
CHECKPOINT = "cardroom.io/last-checkpoint"

# Marks the priority classes that pods imply by their `priority`.
IMPLIED_LABEL = "harness/implied"
_IMPLIED_PREFIX = "priority-of-"

Strings = Mapping[str, str]


def timestamp(seconds_ago: float = 0) -> str:
    return (datetime.now(timezone.utc) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def annotations_of(body: Json) -> dict[str, str]:
    return dict(body["metadata"].get("annotations") or {})


def condition(body: Json, name: str) -> Json | None:
    return next((c for c in body.get("status", {}).get("conditions") or [] if c["type"] == name), None)


def holds(body: Json, name: str) -> bool:
    return (condition(body, name) or {}).get("status") == "True"


def plain_node(
    name: str, gpus: int = 0, *, cpu: str = "64", memory: str = "512Gi", labels: Strings = {}
) -> Json:
    """A node with whole GPUs from a plain device plugin, or with none."""
    resources = {"cpu": cpu, "memory": memory, "pods": "110", **({GPU: str(gpus)} if gpus else {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}, "annotations": {}},
        "spec": {},
        "status": {
            "capacity": dict(resources),
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": "v1.34.3"},
        },
    }


def card_id(node: str, index: int) -> str:
    return f"GPU-{node}-{index}"


def hami_node(
    name: str,
    cards: int = 2,
    *,
    card_mib: int = 16000,
    model: str = "NVIDIA L40S",
    slots: int = 10,
    unhealthy: Sequence[int] = (),
    cpu: str = "64",
    memory: str = "512Gi",
    labels: Strings = {},
) -> Json:
    """A node as HAMi's device plugin registers it. Its cards are called `card_id(name, index)`."""
    node = plain_node(name, (cards - len(unhealthy)) * slots, cpu=cpu, memory=memory, labels=labels)
    alike = {"count": slots, "devmem": card_mib, "devcore": 100, "type": model, "mode": "hami-core"}
    inventory = [
        {"id": card_id(name, index), "index": index, "health": index not in unhealthy, **alike}
        for index in range(cards)
    ]
    # The plugin leaves out zero values.
    written = [{key: value for key, value in card.items() if value} for card in inventory]
    node["metadata"]["annotations"][HAMI_REGISTER] = json.dumps(written, separators=(",", ":"))
    return node


def container(name: str = "main", *, gpus: int = 0, mib: int = 0, cores: int = 0, cpu: str = "") -> Json:
    """`mib` and `cores` are per card, and imply one card."""
    wanted = {GPU: gpus or int(bool(mib or cores)), GPU_MEMORY: mib, GPU_CORES: cores, "cpu": cpu}
    limits = {key: str(value) for key, value in wanted.items() if value}
    return {"name": name, "image": "none", "resources": {"limits": limits}}


def priority_fields(priority: int) -> Json:
    """For a pod's spec. `ControlPlane.add` creates the class."""
    return {"priorityClassName": f"{_IMPLIED_PREFIX}{priority}"} if priority else {}


def pod(
    name: str,
    *,
    gpus: int = 0,
    mib: int = 0,
    cores: int = 0,
    cpu: str = "",
    priority: int = 0,
    namespace: str = "default",
    labels: Strings = {},
    annotations: Strings = {},
    spec: Mapping[str, object] = {},
) -> Json:
    """A pending pod of one container. `spec` adds or replaces fields, such as `containers`."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {**labels},
            "annotations": {**annotations},
        },
        "spec": {
            "containers": [container(gpus=gpus, mib=mib, cores=cores, cpu=cpu)],
            **priority_fields(priority),
            **spec,
        },
    }


def running(body: Json, node: str, cards: Sequence[int] = (), *, age_seconds: float = 0) -> Json:
    """Makes a pod one that already runs on `node`.

    With `cards`, it bears HAMi's record that its only container, which must ask for `mib`, has them.
    """
    body["spec"]["nodeName"] = node
    body["status"] = running_status(body, age_seconds)
    if cards:
        (only,) = body["spec"]["containers"]
        limits = only["resources"]["limits"]
        share = f"NVIDIA,{limits[GPU_MEMORY]},{limits.get(GPU_CORES, 0)}"
        devices = "".join(f"{card_id(node, index)},{share}:" for index in cards) + ";"
        record = {
            HAMI_NODE: node,
            HAMI_ALLOCATED: devices,
            HAMI_TO_ALLOCATE: ";;",
            HAMI_BIND_PHASE: "success",
        }
        body["metadata"]["annotations"].update(record)
        body["metadata"]["labels"][HAMI_NODE] = node
    return body


def owned_by(body: Json, kind: str) -> Json:
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": f"uid-{kind}", "controller": True}
    body["metadata"]["ownerReferences"] = [owner]
    return body


def is_sidecar(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def running_status(body: Json, age_seconds: float = 0) -> Json:
    """The status that a kubelet reports once a pod's init containers are done and the rest run."""
    since = timestamp(age_seconds)

    def report(of: Json, done: bool) -> Json:
        state: Json = {"terminated": {"exitCode": 0}} if done else {"running": {"startedAt": since}}
        return {"name": of["name"], "image": of["image"], "ready": True, "restartCount": 0, "state": state}

    conditions = ("Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "startTime": since,
        "conditions": [{"type": name, "status": "True", "lastTransitionTime": since} for name in conditions],
        "initContainerStatuses": [
            report(c, not is_sidecar(c)) for c in body["spec"].get("initContainers", [])
        ],
        "containerStatuses": [report(c, False) for c in body["spec"]["containers"]],
    }


def priority_class(name: str, value: int, *, preempts: bool = True) -> Json:
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        "preemptionPolicy": "PreemptLowerPriority" if preempts else "Never",
    }


def pod_spec_of(body: Json) -> Json:
    """A pod's spec, or that of a workload's template. Empty for other objects."""
    spec: Json = body.get("spec", {})
    in_template: Json = spec.get("template", {}).get("spec", {})
    return spec if body["kind"] == "Pod" else in_template


def implied_priority_class(body: Json) -> Json | None:
    """The class that `pod(priority=...)` refers to, also as a workload's template, or that a group does."""
    name = (pod_spec_of(body) or body.get("spec", {})).get("priorityClassName", "")
    if not name.startswith(_IMPLIED_PREFIX):
        return None
    implied = priority_class(name, int(name.removeprefix(_IMPLIED_PREFIX)))
    implied["metadata"]["labels"] = {IMPLIED_LABEL: "true"}
    return implied


def budget(name: str, selector: Strings, allowed: int, *, pods: int = 10, namespace: str = "default") -> Json:
    """A disruption budget, with the status that its controller would write for so many healthy pods."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"maxUnavailable": allowed, "selector": {"matchLabels": {**selector}}},
        "status": {
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "expectedPods": pods,
            "currentHealthy": pods,
            "desiredHealthy": pods - allowed,
        },
    }


def custom_resource_definition(group: str, kind: str, *versions: str, namespaced: bool = True) -> Json:
    """A CRD that accepts any fields. Its plural is the kind with an "s"."""
    plural = kind.lower() + "s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced" if namespaced else "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": version, "served": True, "storage": version == versions[0], "schema": schema}
                for version in versions
            ],
        },
    }
