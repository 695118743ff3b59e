"""Volcano's vGPU device plugin, as far as a scheduler can tell.

The real plugin is not told which pod it starts. Among all pods, bound or not and in any phase, it takes the
oldest that names its node and has as many cards left to hand out as the container wants. This one does the
same, and also reports a record that does not fit its pod or over-commits a card.
"""

from .api import PODS, Api, ApiError, Json, ignoring
from .device_plugins import Admission, AllocationFailed, Amounts, Share, Shares
from .device_plugins import by_container, card_use, excesses
from .hami_plugin import annotate, decode
from .objects import annotations_of
from .volcano_objects import ALLOCATED, BIND_PHASE, NODE, NUMBER, REGISTER, STARTED, TIME, TO_ALLOCATE


def vgpu_shares(pod: Json) -> list[Share]:
    return [share for slot in decode(annotations_of(pod).get(ALLOCATED, "")) for share in slot]


class VgpuPlugin:
    def serves(self, node: Json) -> bool:
        return REGISTER in annotations_of(node)

    def admit(self, admission: Admission) -> None:
        calls = admission.calls(NUMBER)
        if not calls:
            return
        admission.capacity.update(_capacity(admission.node))
        for problem in self._problems(admission):
            admission.report(problem)
        for container, count in calls.items():
            pod = _pod_in_turn(admission.api, admission.node["metadata"]["name"], count)
            admission.given[container] = _allocate(admission.api, pod, count)

    def recorded(self, pod: Json) -> Shares:
        return by_container(pod, NUMBER, decode(annotations_of(pod).get(ALLOCATED, "")))

    def _problems(self, admission: Admission) -> list[str]:
        pod, notes = admission.pod, annotations_of(admission.pod)
        record = self.recorded(pod)
        distinct = {name: len({share.card for share in slot}) for name, slot in record.items()}
        checks = {
            f"{NODE} is not the node": notes.get(NODE) == pod["spec"]["nodeName"],
            f"{TIME} is no Unix time": _time(pod) < 2**63,
            f"{TO_ALLOCATE} differs from {ALLOCATED}": notes.get(TO_ALLOCATE) == notes.get(ALLOCATED),
            f"its record has {distinct} distinct cards": distinct == admission.calls(NUMBER),
        }
        for share in vgpu_shares(pod):
            checks[f"the node has no card {share.card}"] = (share.card, "count") in admission.capacity
        own, *others = (card_use(p, self.recorded(p), False) for p in (pod, *admission.neighbours))
        return [problem for problem, fine in checks.items() if not fine] + excesses(
            own, others, admission.capacity
        )


def _capacity(node: Json) -> Amounts:
    rows = [row.split(",") for row in annotations_of(node)[REGISTER].split(":") if row]
    return {
        (row[0], limit): most
        for row in rows
        for limit, most in (("count", int(row[1])), ("devmem", int(row[2])), ("devcore", 100))
    }


def _time(pod: Json) -> int:
    text = annotations_of(pod).get(TIME, "")
    return int(text if text.isdigit() else STARTED[TIME])


def _slots_left(pod: Json) -> list[list[Share]]:
    return decode(annotations_of(pod).get(TO_ALLOCATE, ""))


def _pod_in_turn(api: Api, node: str, count: int) -> Json:
    named = (pod for pod in api.list(PODS) if annotations_of(pod).get(NODE) == node)
    fitting = [pod for pod in named if sum(map(len, _slots_left(pod))) == count]
    if not fitting:
        raise AllocationFailed(f"no pod is waiting for {count} cards on this node")
    # Among equals, the last that is listed wins, and then the first.
    return min([fitting[-1], *fitting], key=_time)


def _allocate(api: Api, pod: Json, count: int) -> list[Share]:
    def conclude(phase: str) -> None:
        with ignoring(404):
            annotate(api, pod, {BIND_PHASE: phase, TIME: STARTED[TIME]})

    slots = _slots_left(pod)
    slot = next(filter(None, slots))
    if len(slot) != count:
        conclude("failed")
        raise AllocationFailed(f"a container wants {count} cards, but its slot has {len(slot)}")
    try:
        annotate(api, pod, {TO_ALLOCATE: ";" * (len(slots) - 1)})
    except ApiError as error:
        raise AllocationFailed(f"cannot consume the record: {error}") from error
    conclude("success")
    return slot
