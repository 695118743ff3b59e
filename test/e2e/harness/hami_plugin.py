"""HAMi's NVIDIA device plugin, as far as a scheduler can tell.

The real plugin's Allocate call names no pod. It takes the pod from the node lock, hands out the first
slot that is left in that pod's annotation, and releases the lock after the last. This one does the
same, and also reports what the real one lets pass, above all an over-committed card.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from .api import NODES, PODS, Api, Json, ignoring
from .device_plugins import Admission, AllocationFailed, containers_of, gpu_count, peak_use
from .objects import HAMI_ALLOCATED, HAMI_BIND_PHASE, HAMI_BIND_TIME, HAMI_LOCK, HAMI_NODE
from .objects import HAMI_REGISTER, HAMI_TO_ALLOCATE, annotations_of
from .waiting import wait_for


@dataclass(frozen=True)
class Share:
    card: str
    mib: int
    cores: int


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
    return [share for slot in decode(annotations_of(pod).get(HAMI_ALLOCATED, "")) for share in slot]


class HamiPlugin:
    def __init__(self) -> None:
        # Per pod UID, so that a second call after a failure of the API server goes on where it was.
        self._allocated_containers: Counter[str] = Counter()
        self._checked: set[str] = set()

    def serves(self, node: Json) -> bool:
        return HAMI_REGISTER in annotations_of(node)

    def admit(self, admission: Admission) -> None:
        api, node, uid = admission.api, admission.node["metadata"]["name"], admission.pod["metadata"]["uid"]
        counts = [count for count in map(gpu_count, containers_of(admission.pod)) if count]
        if uid not in self._checked:
            self._checked.add(uid)
            for problem in _problems(admission) if counts else _problems_without_gpu(admission):
                admission.report(problem)
        for count in counts[self._allocated_containers[uid] :]:
            try:
                pod = _pod_in_turn(api, node)
            except AllocationFailed:
                if _was_deleted(admission):
                    return
                raise
            if pod["metadata"]["uid"] != uid and _was_deleted(admission):
                return
            _allocate(api, node, pod, count)
            self._allocated_containers[uid] += 1


def _was_deleted(admission: Admission) -> bool:
    """Then its lock may have been released, or given to the next pod. Ask after reading the lock."""
    namespace, name = _identity(admission.pod)
    now = (admission.api.find(PODS, name, namespace) or {}).get("metadata", {})
    return now.get("uid") != admission.pod["metadata"]["uid"] or "deletionTimestamp" in now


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
    if holder := _lock_holder(api.get(NODES, node)):
        if pod := api.find(PODS, holder[1], holder[0]):
            return pod
        raise AllocationFailed(f"the node lock names {'/'.join(holder)}, which does not exist")
    for pod in api.list(PODS, fieldSelector=f"spec.nodeName={node},status.phase=Pending"):
        notes = annotations_of(pod)
        binding = notes.get(HAMI_BIND_PHASE) in ("allocating", "success")
        if binding and HAMI_BIND_TIME in notes and notes.get(HAMI_NODE) == node:
            return pod
    raise AllocationFailed("there is no node lock, and no pod is being bound")


def _allocate(api: Api, node: str, pod: Json, count: int) -> None:
    try:
        slots = decode(annotations_of(pod).get(HAMI_TO_ALLOCATE, ""))
        slot: list[Share] = next(filter(None, slots), [])
        if len(slot) != count:
            raise AllocationFailed(f"a container wants {count} cards, but its slot has {len(slot)}")
    except AllocationFailed:
        _conclude(api, node, pod, "failed")
        raise
    slot.clear()
    _annotate(api, pod, HAMI_TO_ALLOCATE, encode(slots))
    if not any(slots):
        _conclude(api, node, pod, "success")


def _annotate(api: Api, pod: Json, key: str, value: str) -> None:
    namespace, name = _identity(pod)
    api.patch(PODS, name, {"metadata": {"annotations": {key: value}}}, namespace)


def _conclude(api: Api, node_name: str, pod: Json, phase: str) -> None:
    def release() -> bool:
        node = api.get(NODES, node_name)
        if HAMI_LOCK not in annotations_of(node) or _lock_holder(node) not in (None, _identity(pod)):
            return True
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {HAMI_LOCK: None}}
        with ignoring(409):
            api.patch(NODES, node_name, {"metadata": metadata})
            return True
        return False

    _annotate(api, pod, HAMI_BIND_PHASE, phase)
    wait_for(f"the lock of {node_name} to be released", release)


def _problems_without_gpu(admission: Admission) -> list[str]:
    if annotations_of(admission.node).get(HAMI_LOCK, "").endswith("," + ",".join(_identity(admission.pod))):
        return ["holds the node lock without asking for a GPU, so nothing will release it"]
    return []


def _problems(admission: Admission) -> list[str]:
    pod, node = admission.pod, admission.node["metadata"]["name"]
    notes = annotations_of(pod)
    record = notes.get(HAMI_ALLOCATED, "")
    slots = decode(record)[:-1]
    holder = _lock_holder(admission.node)
    checks = {
        f"the node lock is held by {holder}": holder == _identity(pod) or _was_deleted(admission),
        f"{HAMI_TO_ALLOCATE} differs from {HAMI_ALLOCATED}": notes.get(HAMI_TO_ALLOCATE) == record,
        f"the annotation {HAMI_NODE} is not the node": notes.get(HAMI_NODE) == node,
        # A label's value holds at most 63 characters.
        f"the label {HAMI_NODE} is not the node": len(node) > 63
        or pod["metadata"].get("labels", {}).get(HAMI_NODE) == node,
        f"{HAMI_BIND_PHASE} is not 'allocating'": notes.get(HAMI_BIND_PHASE) == "allocating",
        f"{HAMI_BIND_TIME} is no Unix time": notes.get(HAMI_BIND_TIME, "").isdigit(),
        f"{record!r} is not in canonical form": encode(slots) == record,
        f"{record!r} does not have each container's number of distinct cards in its slot": [
            len({share.card for share in slot}) for slot in slots
        ]
        == [gpu_count(container) for container in containers_of(pod)],
        f"{record!r} gives no memory, which means no limit": all(s.mib > 0 for s in shares_of(pod)),
    }
    return [problem for problem, fine in checks.items() if not fine] + _card_problems(admission)


def _inventory(node: Json) -> dict[str, Json]:
    text = annotations_of(node)[HAMI_REGISTER]
    if text.startswith("["):
        return {card["id"]: card for card in json.loads(text)}
    rows = [card.split(",") for card in text.split(":") if card]
    return {
        row[0]: {
            "count": int(row[1]),
            "devmem": int(row[2]),
            "devcore": int(row[3]),
            "health": row[6] == "true",
        }
        for row in rows
    }


def _use(pod: Json) -> dict[tuple[str, str], int]:
    """By card and by the inventory's name for the limit."""
    slots = iter(filter(None, decode(annotations_of(pod).get(HAMI_ALLOCATED, ""))))
    uses = [
        {
            (share.card, limit): amount
            for share in (next(slots, []) if gpu_count(container) else [])
            for limit, amount in (("count", 1), ("devmem", share.mib), ("devcore", share.cores))
        }
        for container in containers_of(pod)
    ]
    return peak_use(pod, uses)


def _card_problems(admission: Admission) -> list[str]:
    cards = _inventory(admission.node)
    own = _use(admission.pod)
    total = Counter(own)
    for neighbour in admission.neighbours:
        try:
            total.update(_use(neighbour))
        except AllocationFailed:
            continue  # A test put an unreadable record there.
    problems = set()
    for card, limit in own:
        if not cards.get(card, {}).get("health"):
            problems.add(f"{card} is not a healthy card of the node")
        elif own[card, limit] and total[card, limit] > cards[card].get(limit, 0):
            problems.add(
                f"{card} is over-committed: {limit} {total[card, limit]} of {cards[card].get(limit)}"
            )
    return sorted(problems)


def over_committed(node: Json, pods: list[Json]) -> list[str]:
    """The limits of the node's cards that those of `pods` which are on it, and unfinished, exceed."""
    if HAMI_REGISTER not in annotations_of(node):
        return []
    cards = _inventory(node)
    total: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        here = pod["spec"].get("nodeName") == node["metadata"]["name"]
        if here and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            total.update(_use(pod))
    return [
        f"{card} is over-committed: {limit} {used}"
        for (card, limit), used in total.items()
        if used > cards.get(card, {}).get(limit, 0)
    ]
