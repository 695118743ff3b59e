"""Builders of Volcano's objects and of vGPU nodes and pods, for `ControlPlane.add`."""

from collections.abc import Mapping, Sequence

from . import objects
from .api import Json, Kind

NUMBER = "volcano.sh/vgpu-number"
MEMORY = "volcano.sh/vgpu-memory"
CORES = "volcano.sh/vgpu-cores"

REGISTER = "volcano.sh/node-vgpu-register"
GROUP_NAME = "scheduling.k8s.io/group-name"
ALLOCATED = "volcano.sh/vgpu-ids-new"
TO_ALLOCATE = "volcano.sh/devices-to-allocate"
NODE = "volcano.sh/vgpu-node"
TIME = "volcano.sh/vgpu-time"
BIND_PHASE = "volcano.sh/bind-phase"
RECORD = (ALLOCATED, TO_ALLOCATE, NODE, TIME, BIND_PHASE, "volcano.sh/bind-time")
STARTED = {TO_ALLOCATE: "", TIME: str(2**64 - 1), BIND_PHASE: "success"}

_GROUP = "scheduling.volcano.sh"
POD_GROUPS = Kind(f"{_GROUP}/v1beta1", "podgroups")
QUEUES = Kind(f"{_GROUP}/v1beta1", "queues", namespaced=False)


def minimal_crds() -> list[Json]:
    """Enough for Cardroom to watch PodGroups and Queues."""
    crds = [
        objects.custom_resource_definition(_GROUP, "PodGroup", "v1beta1"),
        objects.custom_resource_definition(_GROUP, "Queue", "v1beta1", namespaced=False),
    ]
    for crd in crds:
        crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    return crds


def vgpu_node(
    name: str,
    cards: int = 2,
    *,
    card_mib: int = 16000,
    slots: int = 10,
    cpu: str = "64",
    labels: objects.Strings = {},
) -> Json:
    """A node as Volcano's vGPU plugin registers it. Its cards are called `card_id(name, index)`."""
    node = objects.plain_node(name, cpu=cpu, labels=labels)
    for amounts in (node["status"]["capacity"], node["status"]["allocatable"]):
        amounts.update({NUMBER: str(cards * slots), MEMORY: str(cards * card_mib), CORES: str(cards * 100)})
    node["metadata"]["annotations"][REGISTER] = "".join(
        f"{objects.card_id(name, index)},{slots},{card_mib},NVIDIA-L4,true,hami-core:"
        for index in range(cards)
    )
    return node


def queue(name: str, state: str = "Open", **spec: object) -> Json:
    return {
        "apiVersion": QUEUES.api_version,
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": {"weight": 1, "reclaimable": True, **spec},
        "status": {"state": state},
    }


def pod_group(name: str, minimum: int = 1, *, priority: int = 0, queue: str = "default") -> Json:
    return {
        "apiVersion": POD_GROUPS.api_version,
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"minMember": minimum, "queue": queue, **objects.priority_fields(priority)},
    }


def vgpu_pod(
    name: str,
    group: str,
    mib: int,
    *,
    cards: int = 1,
    cores: int = 0,
    cpu: str = "",
    priority: int = 0,
    labels: objects.Strings = {},
    annotations: objects.Strings = {},
    spec: Mapping[str, object] = {},
) -> Json:
    """A pending member of a PodGroup. With no `mib` it wants no GPU."""
    pod = objects.pod(
        name,
        cpu=cpu,
        priority=priority,
        labels=labels,
        annotations={GROUP_NAME: group, "volcano.sh/task-spec": "worker", **annotations},
        spec={"schedulerName": "volcano", **spec},
    )
    wanted = {NUMBER: cards, MEMORY: mib, CORES: cores} if mib else {}
    pod["spec"]["containers"][0]["resources"]["limits"].update({k: str(v) for k, v in wanted.items() if v})
    return pod


def running_on(pod: Json, node: str, cards: Sequence[int] = (), *, age_seconds: float = 0) -> Json:
    """Makes a pod one that Volcano's plugin has started on these cards."""
    objects.running(pod, node, age_seconds=age_seconds)
    if cards:
        limits = pod["spec"]["containers"][0]["resources"]["limits"]
        share = f"NVIDIA,{limits[MEMORY]},{limits.get(CORES, 0)}"
        devices = "".join(f"{objects.card_id(node, index)},{share}:" for index in cards)
        pod["metadata"]["annotations"].update({ALLOCATED: devices, NODE: node, **STARTED})
    return pod


def job(
    name: str,
    mib: int,
    priority: int,
    on: tuple[str, int] | None = None,
    *,
    queue: str = "default",
    cpu: str = "",
    labels: objects.Strings = {},
    annotations: objects.Strings = {},
    spec: Mapping[str, object] = {},
) -> list[Json]:
    """A job of one pod: pending, or running `on` a node's card."""
    pod = vgpu_pod(
        name, name, mib, cpu=cpu, priority=priority, labels=labels, annotations=annotations, spec=spec
    )
    if on:
        running_on(pod, on[0], [on[1]] if mib else [])
    return [pod, pod_group(name, priority=priority, queue=queue)]


def gang(
    name: str, mib: int, priority: int, members: int | Sequence[tuple[str, int]], *, queue: str = "default"
) -> list[Json]:
    """A job that needs all of its pods: so many pending ones, or one running on each of these cards."""
    count = members if isinstance(members, int) else len(members)
    pods = [vgpu_pod(f"{name}-{index}", name, mib, priority=priority) for index in range(count)]
    if not isinstance(members, int):
        for pod, (node, card) in zip(pods, members):
            running_on(pod, node, [card])
    return [*pods, pod_group(name, count, priority=priority, queue=queue)]


def policy(**spec: object) -> Json:
    return {
        "apiVersion": "cardroom.io/v1alpha1",
        "kind": "PreemptionPolicy",
        "metadata": {"name": "rules"},
        "spec": spec,
    }
