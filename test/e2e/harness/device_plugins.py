"""What the kubelet stand-in asks of a device plugin, and the plugin for whole GPUs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from .api import Api, Json
from .objects import GPU, is_sidecar

K = TypeVar("K")


class AllocationFailed(Exception):
    """The real plugin or kubelet would fail the pod for good."""


@dataclass(frozen=True)
class Admission:
    api: Api
    node: Json
    pod: Json
    neighbours: list[Json]  # The unfinished pods on the node when this one was bound, terminating or not.
    report: Callable[[str], None]  # For a fault that the real plugin would let pass.


class DevicePlugin(Protocol):
    def serves(self, node: Json) -> bool:
        """Whether this is the node's plugin."""

    def admit(self, admission: Admission) -> None:
        """Does the plugin's part in starting a pod. Called again if the API server fails midway."""


def containers_of(pod: Json) -> list[Json]:
    """In the order in which a kubelet allocates."""
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def gpu_count(container: Json) -> int:
    return int(container.get("resources", {}).get("limits", {}).get(GPU, 0))


def peak_use(pod: Json, uses: list[dict[K, int]]) -> dict[K, int]:
    """The most that a pod will still use at once, given what each of `containers_of` it uses."""
    init_containers = pod["spec"].get("initContainers", [])
    peak: dict[K, int] = {}
    for key in {key for use in uses for key in use}:
        lasting = passing = 0
        for index, use in enumerate(uses):
            if index >= len(init_containers) or is_sidecar(init_containers[index]):
                lasting += use.get(key, 0)
            elif pod["status"]["phase"] == "Pending":
                passing = max(passing, lasting + use.get(key, 0))
        peak[key] = max(lasting, passing)
    return peak


class PlainPlugin:
    """Whole GPUs by count. The kubelet refuses a pod for which there are too few."""

    def serves(self, node: Json) -> bool:
        return GPU in node["status"].get("allocatable", {})

    def admit(self, admission: Admission) -> None:
        def gpus(pod: Json) -> int:
            return peak_use(pod, [{GPU: gpu_count(container)} for container in containers_of(pod)])[GPU]

        wanted = gpus(admission.pod)
        free = int(admission.node["status"]["allocatable"][GPU]) - sum(map(gpus, admission.neighbours))
        if wanted > max(free, 0):
            raise AllocationFailed(f"wants {wanted} GPUs, but {free} are free")
