"""What the kubelet stand-in asks of a device plugin, how it counts devices, and the plugin for whole GPUs."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Protocol, TypeVar

from .api import Api, Json
from .objects import GPU, is_sidecar

K = TypeVar("K")


class AllocationFailed(Exception):
    """The real plugin or kubelet would fail the pod for good."""

    def __init__(self, message: str, reason: str = "UnexpectedAdmissionError") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Share:
    card: str
    mib: int
    cores: int


Shares = dict[str, list[Share]]  # By container. One without a card is left out.
Amounts = dict[tuple[str, str], int]  # By card, and by "count", "devmem" or "devcore".


@dataclass(frozen=True)
class Admission:
    api: Api  # It repeats a call for as long as the API server is away.
    node: Json
    pod: Json  # As it was bound. It may be gone by now.
    neighbours: list[Json]  # The unfinished pods on the node when this one was bound, terminating or not.
    report: Callable[[str], None]  # For a fault that the real plugin would let pass.
    started: Mapping[str, Shares]  # By UID, what those neighbours were given that have been admitted.
    # The plugin fills these in.
    given: Shares = field(default_factory=dict)
    capacity: Amounts = field(default_factory=dict)
    faults_unless_deleted: list[str] = field(default_factory=list)

    def calls(self, resource: str) -> dict[str, int]:
        """The containers for which the kubelet calls the resource's plugin, in order, and their counts."""
        return counts_of(self.pod, resource) if resource in allocatable_of(self.node) else {}


class DevicePlugin(Protocol):
    def serves(self, node: Json) -> bool:
        """Whether this is the node's plugin."""

    def admit(self, admission: Admission) -> None:
        """Does the plugin's part in starting a pod for which the kubelet has devices."""

    def recorded(self, pod: Json) -> Shares:
        """What the pod's containers are meant to have."""


def quantity(text: str) -> int:
    parts = re.fullmatch(r"([\d.]+(?:[eE][+-]?\d+)?)([mkKMGTPE]?)(i?)", text)
    if not parts:
        raise ValueError(f"{text!r} is no quantity")
    power = -1 if parts[2] == "m" else " KMGTPE".index(parts[2].upper() or " ")
    return math.ceil(Decimal(parts[1]) * Decimal(1024 if parts[3] else 1000) ** power)


def allocatable_of(node: Json) -> dict[str, str]:
    return dict(node["status"].get("allocatable", {}))


def is_from_a_plugin(resource: str) -> bool:
    """Other device resources, such as Koordinator's, are written into the node's status by a controller."""
    return resource == GPU or resource.startswith("volcano.sh/vgpu-")


def is_finished(pod: Json) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def containers_of(pod: Json) -> list[Json]:
    """In the order in which a kubelet allocates."""
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def _limits(container: Json) -> dict[str, str]:
    return dict(container.get("resources", {}).get("limits", {}))


def gpu_count(container: Json, resource: str = GPU) -> int:
    return quantity(_limits(container).get(resource, "0"))


def counts_of(pod: Json, resource: str) -> dict[str, int]:
    return {c["name"]: count for c in containers_of(pod) if (count := gpu_count(c, resource))}


def by_container(pod: Json, resource: str, slots: Iterable[list[Share]]) -> Shares:
    """A record's filled slots belong, in order, to the containers that ask for `resource`."""
    names = itertools.chain(counts_of(pod, resource), (f"surplus slot {n}" for n in itertools.count(1)))
    return dict(zip(names, filter(None, slots)))


def peak_use(pod: Json, uses: Iterable[Mapping[K, int]], initialized: bool) -> dict[K, int]:
    """The most that a pod will still use at once, given what each of `containers_of` it uses."""
    init_containers = pod["spec"].get("initContainers", [])
    lasting: Counter[K] = Counter()
    passing: Counter[K] = Counter()
    for index, use in enumerate(uses):
        if index >= len(init_containers) or is_sidecar(init_containers[index]):
            lasting.update(use)
        elif not initialized:
            passing |= lasting + Counter(use)
    return dict(lasting | passing)


def card_use(pod: Json, shares: Shares, initialized: bool) -> Amounts:
    def use(container: Json) -> Amounts:
        total: Counter[tuple[str, str]] = Counter()
        for s in shares.get(container["name"], []):
            total.update({(s.card, "count"): 1, (s.card, "devmem"): s.mib, (s.card, "devcore"): s.cores})
        return total

    return peak_use(pod, map(use, containers_of(pod)), initialized)


def excesses(own: Amounts, others: Iterable[Amounts], capacity: Amounts) -> list[str]:
    """The limits to whose excess `own` contributes."""
    total = Counter(own)
    for use in others:
        total.update(use)
    return [
        f"{card} is over-committed: {limit} {total[card, limit]} of {capacity[card, limit]}"
        for card, limit in sorted(own.keys() & capacity.keys())
        if total[card, limit] > capacity[card, limit]
    ]


def device_request(pod: Json) -> dict[str, int]:
    """As the kubelet counts it: the devices of a finished init container stay the pod's."""
    uses = ({k: quantity(v) for k, v in _limits(c).items() if "/" in k} for c in containers_of(pod))
    return peak_use(pod, uses, initialized=False)


def count_devices(admission: Admission, plugin_is_down: bool) -> None:
    """Refuses a pod for which there are too few. A resource that the node does not list is not counted."""
    allocatable = allocatable_of(admission.node)
    wanted = {name: count for name, count in device_request(admission.pod).items() if name in allocatable}
    others = [device_request(other) for other in admission.neighbours] if wanted else []
    for name in sorted(wanted, key=is_from_a_plugin, reverse=True):
        free = quantity(allocatable[name]) - sum(other.get(name, 0) for other in others)
        shortage = f"wants {wanted[name]} of {name}, but {max(free, 0)} are free"
        if is_from_a_plugin(name) and plugin_is_down:
            raise AllocationFailed(f"no healthy devices of {name} are present")
        if wanted[name] > free:
            raise AllocationFailed(shortage, *([] if is_from_a_plugin(name) else [f"OutOf{name}"]))


class PlainPlugin:
    """Whole GPUs by count. The kubelet picks them, so they are all known by the name of the resource."""

    def serves(self, node: Json) -> bool:
        return GPU in allocatable_of(node)

    def admit(self, admission: Admission) -> None:
        if admission.calls(GPU):
            admission.given.update(self.recorded(admission.pod))
            admission.capacity[GPU, "count"] = quantity(allocatable_of(admission.node)[GPU])

    def recorded(self, pod: Json) -> Shares:
        return {name: [Share(GPU, 0, 0)] * count for name, count in counts_of(pod, GPU).items()}
