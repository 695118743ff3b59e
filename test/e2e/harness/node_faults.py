"""The faults of a fault run that strike one node: its kubelet lags, its plugin dies, its pods vanish.

Each comes with a burst of pods for that node, whose sizes differ so that a swap of two records shows.
"""

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from .api import PODS, Json
from .checker import Checker
from .history import History
from .live import Live
from .owners import Owners
from .waiting import wait_for

# The server's settings, shortened. It promises nothing for a kubelet that is later than they allow.
KUBELET_LAG_SECONDS = 8
REST_SECONDS = 5
_LONGEST_LAG_SECONDS = 5
_ALLOCATABLE_DELAY_SECONDS = 3

LAG = "kubelet lags"
VANISHING = "kubelet lags, and a pod that it has yet to admit is force-deleted"
OUTAGE = "plugin is down"
FORCED_DELETES = "running pods are force-deleted"
NODE_FAULTS = (LAG, VANISHING, OUTAGE, FORCED_DELETES)

_SMALL = (1000, 1500, 2000, 2500)
_LARGE = (15000, 16000)


class NodeFaults:
    """`struck` counts those that hit a pod. One that missed, as while no server leads, is tried again."""

    def __init__(self, live: Live, owners: Owners, checker: Checker, history: History, seed: int) -> None:
        self.struck: Counter[str] = Counter()
        self._api, self._kubelet = live.api, live.kubelet
        self._owners, self._checker, self._history = owners, checker, history
        self._dice = random.Random(f"node faults {seed}")
        self._kubelet.allocatable_delay = _ALLOCATABLE_DELAY_SECONDS

    def run(self, faults: Sequence[str], nodes: Sequence[str], over: threading.Event) -> None:
        inflict: dict[str, Callable[[str], bool]] = {
            LAG: lambda node: self._lag(node, deletes=False),
            VANISHING: lambda node: self._lag(node, deletes=True),
            OUTAGE: self._stop_plugin,
            FORCED_DELETES: self._force_delete,
        }
        deck: list[str] = []
        while faults and not over.wait(self._dice.uniform(1, 4)):
            deck = deck or self._dice.sample(faults, len(faults))
            fault, node = deck[-1], self._dice.choice(nodes)
            self._history.note(f"fault begins on {node}: {fault}")
            if inflict[fault](node):
                self.struck[deck.pop()] += 1
            self._history.note(f"fault ends on {node}: {fault}")

    def _pods_on(self, node: str, phase: str) -> list[Json]:
        return self._api.list(PODS, fieldSelector=f"spec.nodeName={node},status.phase={phase}")

    def _lag(self, node: str, deletes: bool) -> bool:
        end = time.monotonic() + self._dice.uniform(2, _LONGEST_LAG_SECONDS)
        bound: list[Json] = []
        self._kubelet.hold_starts(node)
        self._owners.burst(node, _SMALL)
        with contextlib.suppress(TimeoutError):
            bound = wait_for("a bind", lambda: self._pods_on(node, "Pending"), end - time.monotonic())
        if deletes:
            self._owners.delete_jobs_of(*bound[:1])
        time.sleep(max(end - time.monotonic(), 0))
        self._kubelet.resume_starts(node)
        return bool(bound)

    def _stop_plugin(self, node: str) -> bool:
        """Once a pod is lost, others come that would have to evict."""
        end = time.monotonic() + self._dice.uniform(1, REST_SECONDS + 3)
        before = len(self._kubelet.rejected)
        self._checker.see_outage(node)
        self._kubelet.stop_plugin(node)
        self._owners.burst(node, _SMALL)
        with contextlib.suppress(TimeoutError):
            wait_for("a rejection", lambda: self._kubelet.rejected[before:], _ALLOCATABLE_DELAY_SECONDS)
            time.sleep(0.5)
            self._owners.burst(node, _LARGE)
        time.sleep(max(end - time.monotonic(), 0))
        self._kubelet.start_plugin(node)
        self._checker.see_recovery(node)
        return len(self._kubelet.rejected) > before

    def _force_delete(self, node: str) -> bool:
        running = self._pods_on(node, "Running")
        self._owners.delete_jobs_of(*running)
        self._owners.burst(node, _LARGE)
        return bool(running)
