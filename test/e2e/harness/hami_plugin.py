"""HAMi's device plugins, as far as a scheduler can tell.

The real plugin's Allocate call names no pod. It takes the pod from the node lock, hands out the first
slot that is left in that pod's annotation, and releases the lock after the last. This one does the
same, and also reports what the real one lets pass, above all an over-committed card. The other vendors'
plugins are taken to work as NVIDIA's does, each with its own annotations and all with the one lock.
"""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from . import side_records
from .api import NODES, PODS, Api, ApiError, Json, ignoring
from .device_plugins import Admission, AllocationFailed, Amounts, Share, Shares
from .device_plugins import by_container, card_use, containers_of, excesses, gpu_count, is_finished
from .objects import HAMI_BIND_PHASE, HAMI_BIND_TIME, HAMI_LOCK, HAMI_NODE, Strings, annotations_of
from .vendors import MIG_RECORD, NVIDIA, VENDORS, Vendor
from .waiting import wait_for

_KNOWN = (NVIDIA, *VENDORS)


def decode(devices: str) -> list[list[Share]]:
    """A slot per container, and one more that is empty."""

    def share(entry: str) -> Share:
        fields = re.fullmatch(r"([^,]*),[^,]*,(-?\d+),(-?\d+)(,.*)?", entry)
        if not fields:
            raise AllocationFailed(f"cannot decode the device entry {entry!r}")
        return Share(fields[1], int(fields[2]), int(fields[3]))

    return [[share(entry) for entry in slot.split(":") if "," in entry] for slot in devices.split(";")]


def encode(slots: list[list[Share]]) -> str:
    return "".join("".join(f"{s.card},NVIDIA,{s.mib},{s.cores}:" for s in slot) + ";" for slot in slots)


def shares_of(pod: Json) -> list[Share]:
    """Every share in a pod's lasting record."""
    return [share for slot in recorded_shares(pod).values() for share in slot]


def recorded_shares(pod: Json, vendors: Sequence[Vendor] = _KNOWN) -> Shares:
    notes = annotations_of(pod)
    vendor = next((vendor for vendor in vendors if notes.get(vendor.allocated, "").strip(";")), None)
    return by_container(pod, vendor.count, decode(notes[vendor.allocated])) if vendor else {}


def _registered(node: Json, vendors: Sequence[Vendor]) -> list[Vendor]:
    notes = annotations_of(node)
    return list({vendor.register: vendor for vendor in vendors if vendor.register in notes}.values())


class HamiPlugin:
    def __init__(self, vendors: Sequence[Vendor] = _KNOWN) -> None:
        self._vendors = vendors

    def serves(self, node: Json) -> bool:
        return bool(_registered(node, self._vendors))

    def admit(self, admission: Admission) -> None:
        asked = [v for v in _registered(admission.node, self._vendors) if admission.calls(v.count)]
        for problem in [] if asked else _problems_without_gpu(admission):
            admission.report(problem)
        for vendor in asked:
            self._admit(admission, vendor)

    def recorded(self, pod: Json) -> Shares:
        return recorded_shares(pod, self._vendors)

    def _admit(self, admission: Admission, vendor: Vendor) -> None:
        api, node = admission.api, admission.node["metadata"]["name"]
        for problem in _problems(admission, vendor):
            admission.report(problem)
        if (holder := _lock_holder(admission.node)) != _identity(admission.pod):
            admission.faults_unless_deleted.append(f"the node lock is held by {holder}")
        admission.capacity.update(_capacity(inventory(admission.node, vendor)))
        for container, count in admission.calls(vendor.count).items():
            admission.given[container] = _allocate(api, node, _pod_in_turn(api, node), vendor, count)


def _lock_holder(node: Json) -> tuple[str, str] | None:
    """The namespace and name in the lock. None if there is no lock, or only a time."""
    lock = annotations_of(node).get(HAMI_LOCK)
    if lock is None:
        return None
    parts = lock.split(",")
    try:
        valid = len(parts) in (1, 3) and "T" in parts[0] and datetime.fromisoformat(parts[0]).tzinfo
    except ValueError:
        valid = False
    if not valid:
        raise AllocationFailed(f"the node lock {lock!r} is malformed")
    return (parts[1], parts[2]) if len(parts) == 3 else None


def _identity(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


def _pod_in_turn(api: Api, node: str) -> Json:
    if not (body := api.find(NODES, node)):
        raise AllocationFailed("the node does not exist")
    if holder := _lock_holder(body):
        if pod := api.find(PODS, holder[1], holder[0]):
            return pod
        raise AllocationFailed(f"the node lock names {'/'.join(holder)}, which does not exist")
    for pod in api.list(PODS, fieldSelector=f"spec.nodeName={node},status.phase=Pending"):
        notes = annotations_of(pod)
        binding = notes.get(HAMI_BIND_PHASE) in ("allocating", "success")
        if binding and HAMI_BIND_TIME in notes and notes.get(HAMI_NODE) == node:
            return pod
    raise AllocationFailed("there is no node lock, and no pod is being bound")


def _allocate(api: Api, node: str, pod: Json, vendor: Vendor, count: int) -> list[Share]:
    try:
        waiting = annotations_of(pod).get(vendor.to_allocate, "")
        slots = decode(waiting)
        slot: list[Share] = next(filter(None, slots), [])
        if len(slot) != count:
            raise AllocationFailed(f"a container wants {count} cards, but its slot has {len(slot)}")
        left = ["" if other is slot else text for other, text in zip(slots, waiting.split(";"))]
        notes = {vendor.to_allocate: "".join(f"{text};" for text in left)}
        if MIG_RECORD in annotations_of(pod):
            notes[MIG_RECORD] = side_records.with_instances_created(pod, slots.index(slot))
        annotate(api, pod, notes)
    except (AllocationFailed, ApiError) as error:
        _conclude(api, node, pod, "failed")
        raise AllocationFailed(str(error)) from error
    if not any("," in text for text in left):
        _conclude(api, node, pod, "success")
    return slot


def annotate(api: Api, pod: Json, notes: Strings) -> None:
    """By name alone, as the real plugins do."""
    namespace, name = _identity(pod)
    api.patch(PODS, name, {"metadata": {"annotations": notes}}, namespace)


def _conclude(api: Api, node_name: str, pod: Json, phase: str) -> None:
    def release() -> bool:
        node = api.find(NODES, node_name)
        if (
            not node
            or HAMI_LOCK not in annotations_of(node)
            or _lock_holder(node) not in (None, _identity(pod))
        ):
            return True
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {HAMI_LOCK: None}}
        with ignoring(404, 409):
            api.patch(NODES, node_name, {"metadata": metadata})
            return True
        return False

    with ignoring(404):
        annotate(api, pod, {HAMI_BIND_PHASE: phase})
    wait_for(f"the lock of {node_name} to be released", release)


def _problems_without_gpu(admission: Admission) -> list[str]:
    if annotations_of(admission.node).get(HAMI_LOCK, "").endswith("," + ",".join(_identity(admission.pod))):
        return ["holds the node lock without asking for a GPU, so nothing will release it"]
    return []


def _problems(admission: Admission, vendor: Vendor) -> list[str]:
    pod, node = admission.pod, admission.node["metadata"]["name"]
    notes = annotations_of(pod)
    checks = {
        f"{vendor.to_allocate} differs from {vendor.allocated}": notes.get(vendor.to_allocate)
        == notes.get(vendor.allocated, ""),
        f"the annotation {HAMI_NODE} is not the node": notes.get(HAMI_NODE) == node,
        # A label's value holds at most 63 characters.
        f"the label {HAMI_NODE} is not the node": len(node) > 63
        or pod["metadata"].get("labels", {}).get(HAMI_NODE) == node,
        f"{HAMI_BIND_PHASE} is not 'allocating'": notes.get(HAMI_BIND_PHASE) == "allocating",
        f"{HAMI_BIND_TIME} is no Unix time": notes.get(HAMI_BIND_TIME, "").isdigit(),
    }
    problems = [problem for problem, fine in checks.items() if not fine]
    return problems + record_problems(vendor, admission.node, pod, admission.neighbours, admission.started)


def record_problems(
    vendor: Vendor, node: Json, pod: Json, neighbours: Sequence[Json], known: Mapping[str, Shares] = {}
) -> list[str]:
    """What is wrong with the lasting record of a pod that is about to start beside these neighbours."""
    record, cards = annotations_of(pod).get(vendor.allocated, ""), inventory(node, vendor)
    slots = decode(record)[:-1]

    def entry(share: Share) -> str:
        word = cards.get(share.card, {}).get("type") if vendor.section == "amd" else vendor.word
        return f"{share.card},{word},{share.mib},{share.cores}:"

    def devices(slot: list[Share]) -> int:
        """Two instances may be on one MIG card."""
        return len({(s.card, _is_mig(cards.get(s.card, {})) and place) for place, s in enumerate(slot)})

    checks = {
        "is not in canonical form": "".join("".join(map(entry, slot)) + ";" for slot in slots) == record,
        "does not have each container's number of distinct cards in its slot": list(map(devices, slots))
        == [gpu_count(container, vendor.count) for container in containers_of(pod)],
        "gives no memory, which means no limit": not vendor.memory
        or all(share.mib > 0 for slot in slots for share in slot),
    }
    problems = [f"{record!r} {problem}" for problem, fine in checks.items() if not fine]
    if vendor.is_ascend:
        problems += side_records.chip_list_problems(vendor, pod, slots)
    elif vendor.section == "nvidia":
        problems += side_records.instance_problems(pod, slots, cards)

    own, others = use_of(pod, [vendor]), []
    for neighbour in neighbours:
        with contextlib.suppress(AllocationFailed):  # A test put an unreadable record there.
            others.append(use_of(neighbour, [vendor], known))
    unfit = sorted({card for card, _ in own if not cards.get(card, {}).get("health")})
    problems += [f"{card} is not a healthy card of the node" for card in unfit]
    return problems + excesses(own, others, _capacity(cards))


def inventory(node: Json, vendor: Vendor) -> dict[str, Json]:
    """The registered cards, by id."""
    text = annotations_of(node)[vendor.register]
    if text.startswith("["):
        return {card["id"]: card for card in json.loads(text)}
    rows = [card.split(",") for card in text.split(":") if card]
    return {
        row[0]: {
            "count": int(row[1]),
            "devmem": int(row[2]),
            "devcore": int(row[3]),
            "type": row[4],
            "health": row[6] == "true",
        }
        for row in rows
    }


def _is_mig(card: Json) -> bool:
    return bool(card.get("migProfiles"))


def _capacity(cards: Mapping[str, Json]) -> Amounts:
    """A MIG card has slices instead of cores: its instances' are rounded up, and may add up to more."""
    capacity: Amounts = {}
    for name, card in cards.items():
        limits = ("count", "devmem") if _is_mig(card) else ("count", "devmem", "devcore")
        capacity |= {(name, limit): card.get(limit, 0) for limit in limits} | side_records.slices_of(card)
    return capacity


def use_of(pod: Json, vendors: Sequence[Vendor], known: Mapping[str, Shares] = {}) -> Amounts:
    """A pod's owner can edit its record, so that counts only if `known` has nothing under the pod's UID."""
    shares = known.get(pod["metadata"].get("uid", "")) or recorded_shares(pod, vendors)
    initialized = pod["status"]["phase"] != "Pending"
    return card_use(pod, shares, initialized) | side_records.slices_taken(pod)


def over_committed(node: Json, pods: list[Json], known: Mapping[str, Shares] = {}) -> list[str]:
    """The limits of the node's cards that those of `pods` which are on it, and unfinished, exceed."""
    cards: dict[str, Json] = {}
    readable = []
    for vendor in _registered(node, _KNOWN):
        with contextlib.suppress(ValueError, IndexError):  # A test put an unreadable registration there.
            cards |= inventory(node, vendor)
            readable.append(vendor)
    if not readable:
        return []
    total: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        here = pod["spec"].get("nodeName") == node["metadata"]["name"]
        if here and not is_finished(pod):
            total.update(use_of(pod, readable, known))
    capacity = _capacity(cards)
    return [
        f"{card} is over-committed: {limit} {used}"
        for (card, limit), used in total.items()
        if used > capacity.get((card, limit), 0) and not (limit == "devcore" and _is_mig(cards.get(card, {})))
    ]
