"""The owners of a fault run's pods."""

import random
import threading
from collections.abc import Sequence

from .api import PODS, Json, ignoring
from .koordinator import annotated_gang
from .live import Live
from .objects import hami_node, pod

_BURST_STEPS = 12
_QUIET = {"key": "quiet", "effect": "NoSchedule"}


class Owners:
    """They ask for about half as much again as the cluster has, and delete whole jobs, by force. Thread-safe.

    A job lasts for a number of steps. By the clock, a busy machine would take too few to fill the cluster.
    """

    def __init__(self, live: Live, seed: int) -> None:
        self.pods = 0
        self._live = live
        self._dice = random.Random(seed)
        self._lock = threading.Lock()
        self._steps = 0
        self._jobs: list[tuple[int, list[str]]] = []  # The step at which each ends, and its pods.

    def fill(self, cards: int) -> None:
        """With jobs of the lowest priority, so that evictions begin at once."""
        with self._lock:
            for _ in range(cards):
                self._submit([pod(f"job0-{self.pods}", mib=16000, priority=10)], self._dice.randint(20, 60))

    def step(self) -> None:
        with self._lock:
            self._steps += 1
            self._delete([job for job in self._jobs if job[0] <= self._steps])
            dice, job = self._dice, f"job{self._steps}"
            size, mib = dice.choice([1, 1, 1, 2, 3]), dice.choice([4000, 8000, 8000, 16000])
            priority = dice.choice([10, 10, 50, 100])
            members = [pod(f"{job}-{index}", mib=mib, priority=priority) for index in range(size)]
            if size > 1:
                annotated_gang(job, size, members)
            self._submit(members, dice.randint(2, 40))

    def burst(self, node: str, sizes: Sequence[int]) -> None:
        """Single pods of the highest priority, of so many MiB, that will have no other node."""
        spec = {"nodeSelector": {"kubernetes.io/hostname": node}}
        with self._lock:
            for mib in sizes:
                self._submit([pod(f"burst{self.pods}", mib=mib, priority=100, spec=spec)], _BURST_STEPS)

    def delete_jobs_of(self, *pods: Json) -> None:
        names = {body["metadata"]["name"] for body in pods}
        with self._lock:
            self._delete([job for job in self._jobs if names.intersection(job[1])])

    def _submit(self, members: list[Json], steps: int) -> None:
        self._live.add(*members)
        self.pods += len(members)
        self._jobs.append((self._steps + steps, [member["metadata"]["name"] for member in members]))

    def _delete(self, jobs: list[tuple[int, list[str]]]) -> None:
        for job in jobs:
            self._jobs.remove(job)
            for name in job[1]:
                with ignoring(404):
                    self._live.api.delete(PODS, name, grace=0)


class Succession:
    """On a node of its own, a pod of the highest priority evicts another and is deleted, again and again.

    Elsewhere, a node's fault or a higher priority gives the server cause to drop most plans.
    """

    def __init__(self, live: Live) -> None:
        self.pods = 0
        self._live = live
        self._latest = ""

    @staticmethod
    def node() -> Json:
        return hami_node("quiet", 1) | {"spec": {"taints": [_QUIET]}}

    def step(self) -> None:
        latest = self._live.api.find(PODS, self._latest) if self._latest else None
        if latest and latest["status"]["phase"] != "Running":
            return
        evicts = bool(latest and self._latest.endswith("victim"))
        if latest and not evicts:
            self._live.api.delete(PODS, self._latest, grace=0)
        self._latest = f"succession{self.pods // 2}-{'heir' if evicts else 'victim'}"
        spec = {"nodeSelector": {"kubernetes.io/hostname": "quiet"}, "tolerations": [_QUIET]}
        self._live.add(pod(self._latest, mib=16000, priority=100 if evicts else 10, spec=spec))
        self.pods += 1
