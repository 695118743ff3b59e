"""Judges claims by what the API server stores. It shares no code with Cardroom."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from . import dra
from .api import Json
from .device_plugins import is_finished
from .kubelet_node import version_of

# A device by its driver, pool and name.
DeviceId = tuple[str, str, str]

_UNITS = {
    "": 1,
    "k": 10**3,
    "M": 10**6,
    "G": 10**9,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}


def amount(quantity: str) -> int:
    parsed = re.fullmatch(r"(\d+)(\D*)", quantity)
    assert parsed, quantity
    return int(parsed[1]) * _UNITS[parsed[2]]


def id_of(result: Json) -> DeviceId:
    return result["driver"], result["pool"], result["device"]


class Inventory:
    """The devices and counters that these slices publish."""

    def __init__(self, slices: Iterable[Json]) -> None:
        self.devices: dict[DeviceId, Json] = {}
        self.node_of: dict[DeviceId, str] = {}
        self.counters: dict[tuple[str, ...], int] = {}
        for spec in (body["spec"] for body in slices):
            pool = spec["driver"], spec["pool"]["name"]
            for device in spec.get("devices", []):
                self.devices[*pool, device["name"]] = device
                self.node_of[*pool, device["name"]] = spec.get("nodeName", "")
            for counter_set in spec.get("sharedCounters", []):
                for name, counter in counter_set["counters"].items():
                    self.counters[*pool, counter_set["name"], name] = amount(counter["value"])

    def counters_of(self, device: DeviceId) -> Counter[tuple[str, ...]]:
        taken: Counter[tuple[str, ...]] = Counter()
        for use in self.devices[device].get("consumesCounters", []):
            for name, counter in use["counters"].items():
                taken[*device[:2], use["counterSet"], name] += amount(counter["value"])
        return taken

    def excesses(self, results: Iterable[Json]) -> list[str]:
        """What is given out twice or over its capacity, if all these results hold at once."""
        by_device: dict[DeviceId, list[Json]] = {}
        for result in results:
            if not result.get("adminAccess"):
                by_device.setdefault(id_of(result), []).append(result)
        problems = [f"{'/'.join(key)} does not exist" for key in by_device if key not in self.devices]
        counters: Counter[tuple[str, ...]] = Counter()
        for key in by_device.keys() & self.devices.keys():
            problems += [f"{'/'.join(key)} {fault}" for fault in _faults(self.devices[key], by_device[key])]
            counters.update(self.counters_of(key))
        over = (key for key, taken in counters.items() if taken > self.counters[key])
        return problems + [f"the counter {'/'.join(key)} is exceeded" for key in over]


def _faults(device: Json, results: Sequence[Json]) -> list[str]:
    if not device.get("allowMultipleAllocations"):
        return [f"is given out {len(results)} times"] if len(results) > 1 else []
    faults = []
    if len({result.get("shareID") for result in results} - {None}) != len(results):
        faults.append("has a share without an id of its own")
    for name, capacity in device.get("capacity", {}).items():
        uses = [result.get("consumedCapacity", {}).get(name) for result in results]
        if None in uses:
            faults.append(f"has a share that does not state its {name}")
        elif sum(map(amount, uses)) > amount(capacity["value"]):
            faults.append(f"has given out {' + '.join(uses)} of {capacity['value']} {name}")
    return faults


def node_of_claim(claim: Json) -> str:
    """The node that its allocation names. Empty if it names none."""
    selector = (claim.get("status", {}).get("allocation") or {}).get("nodeSelector")
    return str(selector["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]) if selector else ""


def reserved_uids(claim: Json) -> list[str]:
    return [user["uid"] for user in claim.get("status", {}).get("reservedFor") or []]


def unserved(pod: Json, claims: Iterable[Json], inventory: Inventory) -> list[str]:
    """Why a kubelet could not give a bound pod its devices."""
    about, node = pod["metadata"], pod["spec"]["nodeName"]
    own = {c["metadata"]["name"]: c for c in claims if c["metadata"]["namespace"] == about["namespace"]}
    names = dra.claim_names_of(pod)
    faults = ["lacks a claim"] if len(names) < len(pod["spec"].get("resourceClaims", [])) else []
    for name in names:
        claim = own.get(name)
        if not claim or not dra.results_of(claim):
            faults.append(f"has the claim {name}, which is not allocated")
            continue
        places = {node_of_claim(claim), *(inventory.node_of.get(id_of(r)) for r in dra.results_of(claim))}
        wrong = {
            f"is allocated on {places}": places != {node},
            "is not reserved for it": about["uid"] not in reserved_uids(claim),
            "has no finalizer": dra.FINALIZER not in claim["metadata"].get("finalizers", []),
        }
        faults += [f"has the claim {name}, which {fault}" for fault, is_so in wrong.items() if is_so]
    return [f"{about['name']} on {node} {fault}" for fault in faults]


def problems_at_rest(slices: Iterable[Json], claims: Sequence[Json], pods: Iterable[Json]) -> list[str]:
    """Once nothing is under way: no excess, every bound pod served, and no claim allocated without one."""
    inventory = Inventory(slices)
    problems = inventory.excesses(result for claim in claims for result in dra.results_of(claim))
    bound = {p["metadata"]["uid"]: p for p in pods if _is_on_a_node(p)}
    problems += [problem for pod in bound.values() for problem in unserved(pod, claims, inventory)]
    leaked = (c for c in claims if dra.results_of(c) and not bound.keys() & reserved_uids(c))
    return problems + [f"{claim['metadata']['name']} is allocated for no bound pod" for claim in leaked]


class Ledger:
    """Judges every state that the claims and pods were ever in.

    Watches of two kinds do not keep pace, so it puts their events in the order of their resource versions,
    which one etcd gives out. `see` may be called from any thread.
    """

    def __init__(self, slices: Iterable[Json]) -> None:
        self._inventory = Inventory(slices)
        self._events: list[tuple[str, Json]] = []

    def see(self, change: str, body: Json) -> None:
        body["metadata"].pop("managedFields", None)
        self._events.append((change, body))

    def versions(self) -> set[str]:
        """Of all that it has seen."""
        return {body["metadata"]["resourceVersion"] for _, body in list(self._events)}

    def problems(self, claims: Iterable[Json] = (), pods: Iterable[Json] = ()) -> list[str]:
        """Each once. The arguments are what there was before the first event."""
        present = {
            "ResourceClaim": {claim["metadata"]["uid"]: claim for claim in claims},
            "Pod": {pod["metadata"]["uid"]: pod for pod in pods if _is_on_a_node(pod)},
        }
        found: list[str] = []
        for change, body in sorted(self._events, key=lambda event: version_of(event[1])):
            before = present[body["kind"]].pop(body["metadata"]["uid"], {})
            if change != "DELETED" and (body["kind"] != "Pod" or _is_on_a_node(body)):
                present[body["kind"]][body["metadata"]["uid"]] = body
            found += self._judge(body, before, [*present["ResourceClaim"].values()], present["Pod"])
        return list(dict.fromkeys(found))

    def _judge(
        self, changed: Json, before: Json, claims: Sequence[Json], bound: dict[str, Json]
    ) -> list[str]:
        if changed["kind"] == "Pod":
            is_new = not before and changed["metadata"]["uid"] in bound
            return unserved(changed, claims, self._inventory) if is_new else []
        pools = {result["pool"] for result in dra.results_of(changed)}
        nearby = (r for claim in claims for r in dra.results_of(claim) if r["pool"] in pools) if pools else ()
        users = (bound[uid] for uid in reserved_uids(before) if uid in bound)
        robbed = [problem for pod in users for problem in unserved(pod, claims, self._inventory)]
        return self._inventory.excesses(nearby) + robbed


def _is_on_a_node(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName")) and not is_finished(pod)
