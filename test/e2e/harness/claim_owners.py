"""The owners of a fault run's pods with claims, and the nodes that take only those."""

import random

from . import dra, objects
from .api import PODS, Json, ignoring
from .koordinator import annotated_gang
from .live import Live

_TAINT = {"key": "claims", "effect": "NoSchedule"}
_LABELS = {"devices": "claimed"}
_TEMPLATES = {
    "whole": [dra.request()],
    "with-nic": [dra.request(), dra.request(dra.NIC, name="nic")],
    "nic": [dra.request(dra.NIC, name="nic")],
    "share": [dra.share_request("8Gi")],
    "large-share": [dra.share_request("16Gi")],
    "part": [dra.mig_request("3g.20gb")],
    "either": [dra.first_available(dra.request(name="whole"), dra.mig_request("2g.10gb", name="part"))],
}
# A pod with two claims needs four writes before its Binding. With none, it asks for an extended resource.
_SHAPES: list[list[str]] = [[], ["whole", "nic"], *([name] for name in _TEMPLATES if name != "nic")]


class ClaimOwners:
    """Like `Owners`, they ask for more than the nodes have, and delete whole jobs by force."""

    def __init__(self, live: Live, seed: int) -> None:
        self.pods = 0
        self._live = live
        self._dice = random.Random(f"claims {seed}")
        self._steps = 0
        self._jobs: list[tuple[int, list[str]]] = []  # The step at which each ends, and its pods.

    @staticmethod
    def nodes() -> list[Json]:
        return [
            objects.plain_node(f"d{i}", labels=_LABELS) | {"spec": {"taints": [_TAINT]}} for i in range(3)
        ]

    @staticmethod
    def slices() -> list[Json]:
        cards = [dra.gpu_slice("d0", 3), dra.shared_slice("d1", 2), *dra.mig_slices("d2")]
        return [*cards, dra.nic_slice("d0", [0, 1])]

    @staticmethod
    def definitions() -> list[Json]:
        templates = [dra.template(name, *requests) for name, requests in _TEMPLATES.items()]
        return [*dra.classes(extended=objects.GPU), *templates]

    @staticmethod
    def owns(pod: Json) -> bool:
        return bool(pod["spec"].get("nodeSelector") == _LABELS)

    def step(self) -> None:
        self._steps += 1
        for job in [job for job in self._jobs if job[0] <= self._steps]:
            self._jobs.remove(job)
            for name in job[1]:
                with ignoring(404):
                    self._live.api.delete(PODS, name, grace=0)
        if self._steps % 2:
            self._submit(f"claims{self._steps}")

    def _submit(self, job: str) -> None:
        dice = self._dice
        size, shape = dice.choice([1, 1, 1, 2]), dice.choice(_SHAPES)
        priority, spec = dice.choice([10, 10, 50, 100]), {"nodeSelector": _LABELS, "tolerations": [_TAINT]}
        members = [
            objects.pod(f"{job}-{i}", gpus=int(not shape), priority=priority, spec=spec) for i in range(size)
        ]
        if shape and dice.random() < 0.2:
            # The members share one claim.
            self._live.add(dra.claim(job, *(request for name in shape for request in _TEMPLATES[name])))
            members = [dra.with_claims(member, [job]) for member in members]
        else:
            members = [dra.with_claims(member, templates=shape) for member in members]
        if size > 1:
            annotated_gang(job, size, members)
        self._live.add(*members)
        self.pods += size
        self._jobs.append((self._steps + dice.randint(4, 40), [m["metadata"]["name"] for m in members]))
