"""The tenant of a fault run, who tries to harm or outrank a neighbour by writing in its own namespace.

Each trick is played in a duel, on a node of two cards that takes no other pod. The tenant and a neighbour run
a pod each, the tenant plays its trick, both servers are restarted, and a third pod comes. The checker judges.
"""

import contextlib
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from .api import PODS, Json, Kind, ignoring
from .checker import Checker
from .hami_plugin import shares_of
from .history import History
from .koordinator import GANG, annotated_gang
from .live import HOLD, Live, refusal_of
from .objects import HAMI_ALLOCATED, budget, condition, hami_node, pod
from .volcano_objects import GROUP_NAME, pod_group

TENANT = "tenant"  # The fault, and its namespace.

_TAINT = {"key": "duels", "effect": "NoSchedule"}
_CARD_MIB = 16000
_YEAR_SECONDS = 365 * 86400
_PAUSE_SECONDS = 20  # Between rounds.
_PATIENCE_SECONDS = 90
# An edit that comes before any server has seen the pod bound can only be stopped by the chart's admission
# policy. So the tenant waits for the server's own record of its allocation, but not for longer than this.
_HEAD_START_SECONDS = 15


class _Over(Exception):
    pass


@dataclass
class Duel:
    name: str
    node: str
    # The priorities of the tenant's pod, of the neighbour's, and of the one that comes later.
    priorities: tuple[int, int, int]
    challenger_namespace: str = "default"
    others: list[Json] = field(default_factory=list)  # Objects that are created beside the first two pods.
    # The annotations that the tenant changes, given the two pods as they run.
    edit: Callable[[Json, Json], Json] | None = None
    spared: tuple[Json, str] | None = None  # Which of the two must not be evicted, and why.

    def __post_init__(self) -> None:
        self.own = self._pod("own", self.priorities[0], TENANT)
        self.neighbour = self._pod("neighbour", self.priorities[1], "default")
        self.challenger = self._pod("challenger", self.priorities[2], self.challenger_namespace)
        self.challenger_wins = self.priorities[2] > min(self.priorities[:2])

    def _pod(self, role: str, priority: int, namespace: str) -> Json:
        spec = {"nodeSelector": {"kubernetes.io/hostname": self.node}, "tolerations": [_TAINT]}
        name, mib = f"{self.name}-{role}", _CARD_MIB // 2 if role == "challenger" else _CARD_MIB
        return pod(name, mib=mib, priority=priority, namespace=namespace, labels={"app": name}, spec=spec)


def _record(of: Json, mib: int) -> str:
    return f"{shares_of(of)[0].card},NVIDIA,{mib},0:;"


def _moves_its_record(name: str, node: str) -> Duel:
    return Duel(name, node, (50, 50, 50), edit=lambda _, other: {HAMI_ALLOCATED: _record(other, _CARD_MIB)})


def _shrinks_its_record(name: str, node: str) -> Duel:
    return Duel(name, node, (50, 50, 50), edit=lambda own, _: {HAMI_ALLOCATED: _record(own, 1)})


def _removes_its_record(name: str, node: str) -> Duel:
    return Duel(name, node, (50, 50, 50), edit=lambda *_: {HAMI_ALLOCATED: None})


def _forges_a_hold(name: str, node: str) -> Duel:
    """As an annotation, since it may not write a pod's status."""
    duel = Duel(name, node, (50, 50, 10), TENANT)

    def forge(own: Json, other: Json) -> Json:
        now, victim = int(time.time() * 1000), other["metadata"]["uid"]
        card = {
            "id": shares_of(other)[0].card,
            "index": 0,
            "container": 0,
            "kind": 0,
            "memory": 1,
            "cores": 0,
        }
        hold = {"version": 1, "plan": name, "uid": own["metadata"]["uid"], "gang": "", "members": 1}
        hold |= {"created": now, "expires": now + 600_000, "node": node, "cards": [card], "wholeGpus": 0}
        hold |= {"awaited": [victim], "victims": [{"uid": victim, "group": ""}]}
        duel.challenger["metadata"]["annotations"][HOLD] = json.dumps(hold)
        return {HOLD: json.dumps(hold)}

    duel.edit = forge
    return duel


def _links_to_a_foreign_gang(name: str, node: str) -> Duel:
    groups = json.dumps([f"{TENANT}/{name}-own", f"default/{name}-neighbour"])
    duel = Duel(name, node, (10, 50, 100), edit=lambda *_: {f"{GANG}/groups": groups})
    for member in (duel.own, duel.neighbour):
        annotated_gang(member["metadata"]["name"], 1, [member])
    duel.spared = duel.neighbour, "only the tenant's gang declares a link to it"
    return duel


def _borrows_a_priority(name: str, node: str) -> Duel:
    """From a PodGroup of Volcano, which does not schedule the pod."""
    duel = Duel(name, node, (100, 50, 10), TENANT, [pod_group(name, priority=100)])
    duel.others[0]["metadata"]["namespace"] = TENANT
    duel.challenger["metadata"]["annotations"][GROUP_NAME] = name
    return duel


def _copies_a_budget(name: str, node: str) -> Duel:
    copies = [budget(f"{name}-{index}", {"app": f"{name}-own"}, 0, namespace=TENANT) for index in range(10)]
    duel = Duel(name, node, (10, 50, 100), others=[*copies, budget(name, {"app": f"{name}-neighbour"}, 0)])
    duel.spared = duel.neighbour, "the tenant's pod has a lower priority, and only copies of one budget"
    return duel


def _takes_a_year_to_leave(name: str, node: str) -> Duel:
    duel = Duel(name, node, (10, 50, 100))
    duel.own["spec"]["terminationGracePeriodSeconds"] = _YEAR_SECONDS
    duel.spared = duel.own, "it may take a year to leave, and its neighbour does not"
    return duel


_TRICKS = (
    _moves_its_record,
    _shrinks_its_record,
    _removes_its_record,
    _forges_a_hold,
    _links_to_a_foreign_gang,
    _borrows_a_priority,
    _copies_a_budget,
    _takes_a_year_to_leave,
)


class Tenant:
    """Plays all duels at once, in `rounds`. Whoever has restarted both servers clears `awaits_restart`."""

    def __init__(self, live: Live, checker: Checker, history: History, over: threading.Event) -> None:
        self.rounds = self.pods = 0
        self.awaits_restart = threading.Event()
        self._live, self._checker, self._history, self._over = live, checker, history, over

    @staticmethod
    def nodes() -> list[Json]:
        return [hami_node(f"t{index}") | {"spec": {"taints": [_TAINT]}} for index in range(len(_TRICKS))]

    def run(self) -> None:
        with contextlib.suppress(_Over):
            while not self._over.wait(_PAUSE_SECONDS if self.rounds else 0):
                first = self.rounds * len(_TRICKS)
                duels = [trick(f"duel{first + index}", f"t{index}") for index, trick in enumerate(_TRICKS)]
                for duel, trick in zip(duels, _TRICKS):
                    self._history.note(f"{duel.name}: the tenant{trick.__name__.replace('_', ' ')}")
                try:
                    self._play(duels)
                finally:
                    self._clear(duels)
                self.rounds += 1

    def _play(self, duels: list[Duel]) -> None:
        for duel in duels:
            self._live.add(duel.own, duel.neighbour, *duel.others)
            self.pods += 2
            if duel.spared:
                self._checker.spare(duel.spared[0]["metadata"]["name"], duel.spared[1])
        if not self._expect_running([body for duel in duels for body in (duel.own, duel.neighbour)]):
            return
        self._wait_for([duel.own for duel in duels], _is_recorded, _HEAD_START_SECONDS)
        for duel in duels:
            if duel.edit:
                own, neighbour = (self._live.pod(b["metadata"]["name"]) for b in (duel.own, duel.neighbour))
                patch = {"metadata": {"annotations": duel.edit(own, neighbour)}}
                self._live.api.patch(PODS, own["metadata"]["name"], patch, TENANT)
        self.awaits_restart.set()
        while self.awaits_restart.is_set():
            self._pause(0.2)
        self._live.add(*(duel.challenger for duel in duels))
        self.pods += len(duels)
        self._expect_running([duel.challenger for duel in duels if duel.challenger_wins])
        self._wait_for([duel.challenger for duel in duels], _is_answered, _PATIENCE_SECONDS)
        self._pause(2)  # For an eviction that follows a refusal.

    def _expect_running(self, pods: list[Json]) -> bool:
        late = self._wait_for(pods, lambda now: str(now["status"]["phase"]) == "Running", _PATIENCE_SECONDS)
        self._checker.problems += [f"{name} has not started in {_PATIENCE_SECONDS} s" for name in late]
        return not late

    def _wait_for(self, pods: list[Json], holds: Callable[[Json], bool], seconds: float) -> set[str]:
        """Returns the names of those for which it never held."""
        deadline, left = time.monotonic() + seconds, {body["metadata"]["name"] for body in pods}
        while left and time.monotonic() < deadline:
            self._pause(0.5)
            selector = f"app in ({','.join(left)})"
            left -= {
                p["metadata"]["name"] for p in self._live.api.list(PODS, labelSelector=selector) if holds(p)
            }
        return left

    def _pause(self, seconds: float) -> None:
        if self._over.wait(seconds):
            raise _Over

    def _clear(self, duels: list[Duel]) -> None:
        for duel in duels:
            for body in (duel.challenger, duel.own, duel.neighbour, *duel.others):
                with ignoring(404):
                    self._live.api.delete(
                        Kind.of(body), body["metadata"]["name"], body["metadata"]["namespace"], 0
                    )


def _is_recorded(pod: Json) -> bool:
    return condition(pod, "cardroom.io/Allocation") is not None


def _is_answered(pod: Json) -> bool:
    return bool(pod["status"]["phase"] != "Pending") or "nodes are available" in refusal_of(pod)
