"""HAMi's NVIDIA device plugin, as far as a scheduler can tell.

The real plugin's Allocate call names no pod. It takes the pod from the node lock, hands out the first
slot that is left in that pod's annotation, and releases the lock after the last. This one does the
same, and also reports what the real one lets pass, above all an over-committed card.
"""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from .api import NODES, PODS, Api, ApiError, Json, ignoring
from .device_plugins import Admission, AllocationFailed, Amounts, Share, Shares
from .device_plugins import by_container, card_use, containers_of, excesses, gpu_count, is_finished
from .objects import GPU, HAMI_ALLOCATED, HAMI_BIND_PHASE, HAMI_BIND_TIME, HAMI_LOCK, HAMI_NODE
from .objects import HAMI_REGISTER, HAMI_TO_ALLOCATE, Strings, annotations_of
from .waiting import wait_for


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


def recorded_shares(pod: Json) -> Shares:
    return by_container(pod, GPU, decode(annotations_of(pod).get(HAMI_ALLOCATED, "")))


class HamiPlugin:
    def serves(self, node: Json) -> bool:
        return HAMI_REGISTER in annotations_of(node)

    def admit(self, admission: Admission) -> None:
        api, node, calls = admission.api, admission.node["metadata"]["name"], admission.calls(GPU)
        for problem in _problems(admission) if calls else _problems_without_gpu(admission):
            admission.report(problem)
        if not calls:
            return
        if (holder := _lock_holder(admission.node)) != _identity(admission.pod):
            admission.faults_unless_deleted.append(f"the node lock is held by {holder}")
        admission.capacity.update(_capacity(admission.node))
        for container, count in calls.items():
            admission.given[container] = _allocate(api, node, _pod_in_turn(api, node), count)

    def recorded(self, pod: Json) -> Shares:
        return recorded_shares(pod)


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


def _allocate(api: Api, node: str, pod: Json, count: int) -> list[Share]:
    try:
        slots = decode(annotations_of(pod).get(HAMI_TO_ALLOCATE, ""))
        slot: list[Share] = next(filter(None, slots), [])
        if len(slot) != count:
            raise AllocationFailed(f"a container wants {count} cards, but its slot has {len(slot)}")
        left = [[] if other is slot else other for other in slots]
        annotate(api, pod, {HAMI_TO_ALLOCATE: encode(left)})
    except (AllocationFailed, ApiError) as error:
        _conclude(api, node, pod, "failed")
        raise AllocationFailed(str(error)) from error
    if not any(left):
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


def _problems(admission: Admission) -> list[str]:
    pod, node = admission.pod, admission.node["metadata"]["name"]
    notes = annotations_of(pod)
    record = notes.get(HAMI_ALLOCATED, "")
    slots = decode(record)[:-1]
    checks = {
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


def _capacity(node: Json) -> Amounts:
    cards = _inventory(node)
    return {
        (card, limit): cards[card].get(limit, 0) for card in cards for limit in ("count", "devmem", "devcore")
    }


def _use(pod: Json, known: Mapping[str, Shares] = {}) -> Amounts:
    """A pod's owner can edit its record, so that counts only if `known` has nothing under the pod's UID."""
    shares = known.get(pod["metadata"].get("uid", "")) or recorded_shares(pod)
    return card_use(pod, shares, initialized=pod["status"]["phase"] != "Pending")


def _card_problems(admission: Admission) -> list[str]:
    cards, own, others = _inventory(admission.node), _use(admission.pod), []
    for neighbour in admission.neighbours:
        with contextlib.suppress(AllocationFailed):  # A test put an unreadable record there.
            others.append(_use(neighbour, admission.started))
    unfit = sorted({card for card, _ in own if not cards.get(card, {}).get("health")})
    problems = [f"{card} is not a healthy card of the node" for card in unfit]
    return problems + excesses(own, others, _capacity(admission.node))


def over_committed(node: Json, pods: list[Json], known: Mapping[str, Shares] = {}) -> list[str]:
    """The limits of the node's cards that those of `pods` which are on it, and unfinished, exceed."""
    if HAMI_REGISTER not in annotations_of(node):
        return []
    cards = _inventory(node)
    total: Counter[tuple[str, str]] = Counter()
    for pod in pods:
        here = pod["spec"].get("nodeName") == node["metadata"]["name"]
        if here and not is_finished(pod):
            total.update(_use(pod, known))
    return [
        f"{card} is over-committed: {limit} {used}"
        for (card, limit), used in total.items()
        if used > cards.get(card, {}).get(limit, 0)
    ]
