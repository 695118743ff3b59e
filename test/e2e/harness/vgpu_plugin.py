"""Volcano's vGPU device plugin, as far as a scheduler can tell.

The real plugin is not told which pod it starts, and takes the oldest whose annotations name its node. This
one requires of the pod itself what that search needs, and reports an over-committed card.
"""

from collections import Counter

from .api import PODS, Json, ignoring
from .device_plugins import Admission, AllocationFailed
from .hami_plugin import Share, decode
from .objects import annotations_of
from .volcano_objects import ALLOCATED, NODE, NUMBER, REGISTER, STARTED, TIME, TO_ALLOCATE


def vgpu_shares(pod: Json) -> list[Share]:
    return [share for slot in decode(annotations_of(pod).get(ALLOCATED, "")) for share in slot]


class VgpuPlugin:
    def serves(self, node: Json) -> bool:
        return REGISTER in annotations_of(node)

    def admit(self, admission: Admission) -> None:
        pod, notes = admission.pod, annotations_of(admission.pod)
        counts = [int(c["resources"].get("limits", {}).get(NUMBER, 0)) for c in pod["spec"]["containers"]]
        if not any(counts):
            return
        if notes.get(NODE) != pod["spec"]["nodeName"] or int(notes.get(TIME, STARTED[TIME])) >= 2**63:
            raise AllocationFailed("no pod is waiting for cards on this node")
        given = [len({share.card for share in slot}) for slot in decode(notes.get(TO_ALLOCATE, ""))]
        if given + [0] * (len(counts) - len(given)) != counts or notes.get(ALLOCATED) != notes[TO_ALLOCATE]:
            raise AllocationFailed(f"its containers want {counts} cards, but are given {given}")
        _check_cards(admission)
        with ignoring(404):
            patch = {"metadata": {"uid": pod["metadata"]["uid"], "annotations": STARTED}}
            admission.api.patch(PODS, pod["metadata"]["name"], patch, pod["metadata"]["namespace"])


def _check_cards(admission: Admission) -> None:
    rows = [row.split(",") for row in annotations_of(admission.node)[REGISTER].split(":") if row]
    capacity = {row[0]: {"slots": int(row[1]), "MiB": int(row[2]), "cores": 100} for row in rows}
    everyone = [share for pod in (admission.pod, *admission.neighbours) for share in vgpu_shares(pod)]
    for card in {share.card for share in vgpu_shares(admission.pod)}:
        if card not in capacity:
            raise AllocationFailed(f"the node has no card {card}")
        used: Counter[str] = Counter()
        for share in everyone:
            if share.card == card:
                used.update(slots=1, MiB=share.mib, cores=share.cores)
        for what, most in capacity[card].items():
            if used[what] > most:
                admission.report(f"card {card} is over-committed: {used[what]} of {most} {what}")
