"""Koordinator's objects, and a stand-in for koordlet that checks the records that a scheduler wrote."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

from . import objects
from .api import Api, Json, Kind
from .device_plugins import Admission, AllocationFailed, PlainPlugin, Share, Shares, containers_of
from .device_plugins import quantity as quantity
from .objects import GPU, Strings, annotations_of

GROUP = "scheduling.koordinator.sh"
DEVICES = Kind(f"{GROUP}/v1alpha1", "devices", namespaced=False)
RECORD = f"{GROUP}/device-allocated"
QUOTA = "quota.scheduling.koordinator.sh/name"
GANG = "gang.scheduling.koordinator.sh"

PERCENT = "koordinator.sh/gpu"
SHARED = "koordinator.sh/gpu.shared"
CORE = "koordinator.sh/gpu-core"
MEMORY = "koordinator.sh/gpu-memory"
RATIO = "koordinator.sh/gpu-memory-ratio"
RDMA = "koordinator.sh/rdma"
GPU_NAMES = (GPU, PERCENT, SHARED, CORE, MEMORY, RATIO)


def definitions() -> list[Json]:
    """CRDs of our own, which accept any fields."""
    return [
        objects.custom_resource_definition(GROUP, kind, "v1alpha1", namespaced=False)
        for kind in ("Device", "Reservation")
    ]


def node(name: str, cards: int, *, card_mib: int = 16000, cpu: str = "64") -> Json:
    """With a vendor's device plugin, and the totals that koord-manager publishes."""
    body = objects.plain_node(name, cards, cpu=cpu)
    totals = {name: str(100 * cards) for name in (PERCENT, SHARED, CORE, RATIO)}
    for part in ("capacity", "allocatable"):
        body["status"][part] |= {**totals, MEMORY: f"{cards * card_mib}Mi"}
    return body


def device(name: str, cards: int, *, card_mib: int = 16000, unhealthy: Sequence[int] = ()) -> Json:
    entries = [
        {
            "type": "gpu",
            "minor": minor,
            "id": objects.card_id(name, minor),
            "health": minor not in unhealthy,
            "resources": {CORE: "100", RATIO: "100", MEMORY: f"{card_mib}Mi"},
        }
        for minor in range(cards)
    ]
    metadata = {"name": name, "labels": {}, "annotations": {}}
    return {
        "apiVersion": DEVICES.api_version,
        "kind": "Device",
        "metadata": metadata,
        "spec": {"devices": entries},
    }


def container(limits: Strings, name: str = "main") -> Json:
    return {"name": name, "image": "none", "resources": {"limits": {**limits}}}


def asking(name: str, limits: Strings, priority: int = 0) -> Json:
    return objects.pod(name, priority=priority, spec={"containers": [container(limits)]})


def reservation(name: str, limits: Strings) -> Json:
    spec = {
        "template": {"spec": {"containers": [container(limits)]}},
        "owners": [{"object": {"name": "none"}}],
    }
    return {
        "apiVersion": DEVICES.api_version,
        "kind": "Reservation",
        "metadata": {"name": name},
        "spec": spec,
    }


def record(node: str, minor: int, mib: int, card_mib: int = 16000) -> str:
    resources = {MEMORY: f"{mib}Mi", RATIO: str(100 * mib // card_mib)}
    return json.dumps({"gpu": [{"minor": minor, "resources": resources, "id": objects.card_id(node, minor)}]})


def entries_of(pod: Json) -> list[Json]:
    return list(json.loads(annotations_of(pod).get(RECORD, "{}")).get("gpu", []))


def minors_of(pod: Json) -> list[int]:
    return sorted(entry["minor"] for entry in entries_of(pod))


def annotated_gang(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
    """The spelling without a group object."""
    for pod in pods:
        pod["metadata"]["annotations"] |= {f"{GANG}/name": name, f"{GANG}/min-available": str(minimum)}
    return []


def overcommitted(inventory: Json, pods: Iterable[Json]) -> list[str]:
    """Each resource of a card of which the pods' records take more than the Device object lists."""
    cards = {card["minor"]: card for card in inventory["spec"]["devices"] if card["type"] == "gpu"}
    used: Counter[tuple[int, str]] = Counter()
    for entry in (entry for pod in pods for entry in entries_of(pod)):
        used.update({(entry["minor"], name): quantity(text) for name, text in entry["resources"].items()})
    return [
        f"card {minor} is over-committed: {amount} of {name}"
        for (minor, name), amount in used.items()
        if minor not in cards or amount > quantity(cards[minor]["resources"][name])
    ]


def _share(node: str, minor: int, resources: Strings) -> Share:
    mib, cores = quantity(resources.get(MEMORY, "0")) >> 20, quantity(resources.get(CORE, "0"))
    return Share(objects.card_id(node, minor), mib, cores)


class Koordlet:
    """For the `Kubelet`'s plugins. It serves every node that has no HAMi cards."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def serves(self, node: Json) -> bool:
        return objects.HAMI_REGISTER not in annotations_of(node)

    def admit(self, admission: Admission) -> None:
        pod = admission.pod
        names = {name for c in containers_of(pod) for name in c["resources"].get("limits", {})} & {*GPU_NAMES}
        inventory = self._api.find(DEVICES, admission.node["metadata"]["name"]) or {"spec": {"devices": []}}
        cards = [card for card in inventory["spec"]["devices"] if card["type"] == "gpu"]
        if not cards:
            if names - {GPU} or RECORD in annotations_of(pod):
                raise AllocationFailed("a share or a record, but no Device object lists a card")
            return PlainPlugin().admit(admission)
        if bool(names) != bool(entries_of(pod)):
            raise AllocationFailed("a GPU request and a record must come together")
        if names and any(GPU in json.dumps(p["spec"]) and not entries_of(p) for p in admission.neighbours):
            admission.report("its card may be in use by a pod of the device plugin")
        for problem in overcommitted(inventory, [pod, *admission.neighbours]):
            admission.report(problem)
        admission.given.update(self.recorded(pod))
        for card in cards:
            whole = _share(pod["spec"]["nodeName"], card["minor"], card.get("resources", {}))
            admission.capacity.update(
                {(whole.card, "devmem"): whole.mib, (whole.card, "devcore"): whole.cores}
            )

    def recorded(self, pod: Json) -> Shares:
        """A record is for the whole pod. It is filed under the first container."""
        shares = [_share(pod["spec"]["nodeName"], e["minor"], e["resources"]) for e in entries_of(pod)]
        return {pod["spec"]["containers"][0]["name"]: shares} if shares else PlainPlugin().recorded(pod)
