"""Judges a run by the history of pods and nodes that the API server shows. It asks Cardroom nothing.

A pod's owner can edit its annotations. So a pod has the cards that the kubelet stand-in gave its containers,
or until then those that it was bound with. Times are time.time(), as in a stored hold.

It knows HAMi nodes, pods of one container on one card, and gangs whose minimum is their size and whose
members are alike. An owner deletes with no grace period, so a pod that gets one was evicted. A node without
HAMi's cards counts as one card, and `claim_checker` judges what is given out there.
"""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from .api import Json
from .device_plugins import Share, Shares, allocatable_of, is_finished, quantity
from .hami_plugin import over_committed, recorded_shares
from .koordinator import GANG
from .kubelet_node import Given
from .live import hold_of, is_terminating, refusal_of
from .objects import GPU, GPU_MEMORY, HAMI_LOCK, HAMI_REGISTER, REST, annotations_of, condition, holds


def _name(pod: Json) -> str:
    return str(pod["metadata"]["name"])


def job_of(pod: Json) -> str:
    return annotations_of(pod).get(f"{GANG}/name", _name(pod))


def priority_of(pod: Json) -> int:
    return int(pod["spec"].get("priority", 0))


def _node(pod: Json) -> str:
    return str(pod["spec"].get("nodeName", ""))


def _admits(node: Json, pod: Json) -> bool:
    tolerated = {toleration.get("key") for toleration in pod["spec"].get("tolerations", [])}
    return pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items() and all(
        taint["key"] in tolerated for taint in node["spec"].get("taints", [])
    )


def _has_cards(node: Json) -> bool:
    return HAMI_REGISTER in annotations_of(node)


def is_rejected(pod: Json) -> bool:
    return bool(pod["status"].get("reason") == "UnexpectedAdmissionError")


@dataclass
class Health:
    """Of a node's device plugin."""

    outages: list[list[str]] = field(default_factory=list)  # The pods that each has cost.
    rejections: list[float] = field(default_factory=list)
    rests: dict[str, float] = field(default_factory=dict)  # When each value of the annotation was first seen.
    has_no_devices: bool = False
    is_down: bool = False

    def was_known_to_rest(self, at: float, rest_seconds: float) -> bool:
        return any(
            rejected <= noted <= at < rejected + rest_seconds
            for rejected in self.rejections
            for noted in self.rests.values()
        )


@dataclass
class Round:
    """The evictions of one stored plan."""

    made_at: float
    stored_at: float
    nodes: set[str] = field(default_factory=set)
    cards: set[str] = field(default_factory=set)
    holders: set[str] = field(default_factory=set)  # The UIDs of the pods that bear its record now.
    victims: set[str] = field(default_factory=set)  # UIDs.
    awaited: set[str] = field(default_factory=set)
    begun: bool = False  # A plan that is dropped at once may name the same victims as the next.
    # The server has had cause to give its room up: a node's plugin or a bind failed, another job was bound to
    # a card that it held, or it ended before its victims had.
    excused: bool = False


class Checker:
    """`slack` is how long before an eviction its preemptor may have left: no request names both pods.

    `rest_seconds` is the shortest rest of a node, and longer than its allocatable takes to show an outage.
    `given` is the kubelet's, and may go on filling.
    """

    def __init__(
        self, nodes: list[Json], slack: float, rest_seconds: float = 20, given: Mapping[str, Given] = {}
    ) -> None:
        self.problems: list[str] = []
        self.binds = 0
        self.heirs = (
            0  # Pods that were bound to room which evictions had freed, and which was theirs to keep.
        )
        self._given = given
        self._bound_with: dict[str, Shares] = {}  # By UID.
        self._spared: dict[str, str] = {}  # By name: why the pod is no victim.
        self._exited: set[str] = set()  # UIDs.
        self._nodes = {node["metadata"]["name"]: node for node in nodes}
        self._health = {name: Health() for name in self._nodes}
        self._slack, self._rest_seconds = slack, rest_seconds
        self._pods: dict[str, Json] = {}  # By UID, as are the next three.
        self._last_pending: dict[str, Json] = {}
        self._left_at: dict[str, float] = {}  # When it ceased to be pending.
        self.evicted: set[str] = set()
        self._broken: set[str] = set()  # Jobs that have lost a member.
        self.lost: set[str] = set()  # The UIDs of pods that a kubelet has rejected.
        self._rounds: dict[str, dict[str, Round]] = {}  # By job, then by plan.

    def see(self, change: str, pod: Json, now: float) -> None:
        uid = pod["metadata"]["uid"]
        before = self._pods.get(uid)
        self._pods[uid] = pod
        if change == "DELETED":
            del self._pods[uid]
        if change == "DELETED" or _node(pod) or is_terminating(pod):
            self._left_at.setdefault(uid, now)
        else:
            self._last_pending[uid] = pod
            self._see_hold(pod, now)
        if _node(pod) and not (before and _node(before)):
            self.binds += 1
            self._see_bind(pod)
        if is_finished(pod):
            self._exited.add(uid)
        if pod["metadata"].get("deletionGracePeriodSeconds") and uid not in self.evicted:
            self._see_eviction(pod, now)
            self.evicted.add(uid)
            self._broken.add(job_of(pod))
        if is_rejected(pod) and uid not in self.lost:
            self.lost.add(uid)
            self._see_rejection(pod)

    def see_node(self, node: Json, now: float) -> None:
        health = self._health[_name(node)]
        if rest := annotations_of(node).get(REST):
            health.rests.setdefault(rest, now)
        health.has_no_devices = allocatable_of(node).get(GPU) == "0"
        if health.has_no_devices:
            self._excuse(_name(node))

    def see_outage(self, node: str) -> None:
        """Its plugin is about to go down."""
        self._health[node].outages.append([])
        self._health[node].is_down = True
        self._excuse(node)

    def see_recovery(self, node: str) -> None:
        self._health[node].is_down = False

    def spare(self, name: str, why: str) -> None:
        """For as long as this pod lives, there is a better victim."""
        self._spared[name] = why

    def _containers_of(self, pod: Json) -> Shares:
        uid = pod["metadata"]["uid"]
        if given := self._given.get(uid):
            return given.containers
        return self._bound_with.get(uid) or recorded_shares(pod)

    def _shares_of(self, pod: Json) -> list[Share]:
        return [share for slot in self._containers_of(pod).values() for share in slot]

    def _see_bind(self, pod: Json) -> None:
        self._bound_with[pod["metadata"]["uid"]] = recorded_shares(pod)
        here = {uid: other for uid, other in self._pods.items() if _node(other) == _node(pod)}
        known = {uid: self._containers_of(other) for uid, other in here.items()}
        cards = {_node(pod)}
        if _has_cards(node := self._nodes[_node(pod)]):
            self.problems += over_committed(node, list(here.values()), known)
            cards = {share.card for share in self._shares_of(pod)}
        for job, rounds in self._rounds.items():
            for plan in rounds.values():
                plan.excused |= bool(job != job_of(pod) and plan.holders and cards & plan.cards)
        # Only a job's first plan: the late removal of an earlier record can hit a later one.
        first = next(iter(self._rounds.get(job_of(pod), {}).values()), None)
        if first and cards & first.cards and self._made_room(first, pod) and first.awaited <= self._exited:
            self.heirs += 1
            if pod["metadata"]["uid"] not in first.holders:
                self.problems.append(
                    f"the room that was freed for {_name(pod)} was given up before it was bound"
                )

    def _see_rejection(self, pod: Json) -> None:
        """The first pod of an outage cannot be saved. Outside of one, the kubelet itself reports it."""
        self._excuse(_node(pod))
        health = self._health[_node(pod)]
        health.rejections.append(datetime.fromisoformat(pod["status"]["startTime"]).timestamp())
        for lost in health.outages[-1:]:
            lost.append(_name(pod))
            if len(lost) > 1:
                self.problems.append(f"{lost[-1]} was lost on {_node(pod)} in the same outage as {lost[0]}")

    def _see_hold(self, pod: Json, now: float) -> None:
        uid, hold = pod["metadata"]["uid"], hold_of(pod)
        for created, plan in self._rounds.get(job_of(pod), {}).items():
            plan.excused |= "cannot bind" in refusal_of(pod)
            if uid in plan.holders and created != str(hold.get("created")):
                plan.holders.remove(uid)
                plan.excused |= not plan.awaited & self._bound_with.keys() <= self._exited
        if hold:
            rounds, health = self._rounds.setdefault(job_of(pod), {}), self._health[hold["node"]]
            plan = rounds.setdefault(str(hold["created"]), Round(hold["created"] / 1000, now))
            plan.excused |= health.has_no_devices or health.is_down
            plan.nodes.add(hold["node"])
            has_cards = _has_cards(self._nodes[hold["node"]])
            plan.cards |= {card["id"] for card in hold["cards"]} if has_cards else {hold["node"]}
            plan.holders.add(uid)
            plan.victims |= {victim["uid"] for victim in hold["victims"]}
            plan.awaited.update(hold["awaited"])

    def _excuse(self, node: str) -> None:
        for rounds in self._rounds.values():
            for plan in rounds.values():
                plan.excused |= node in plan.nodes

    def _see_eviction(self, victim: Json, now: float) -> None:
        def report(problem: str) -> None:
            self.problems.append(f"{_name(victim)} was evicted {problem}")

        message = (condition(victim, "DisruptionTarget") or {}).get("message", "")
        # A preemptor of another namespace goes by its UID alone.
        uid = next(iter(re.findall(r"Preempted by pod (?:\S+ \()?([^\s)]+)\)? on node", message)), "")
        if not (preemptor := self._last_pending.get(uid)):
            return report("for no pod")
        if priority_of(preemptor) <= priority_of(victim):
            report(f"for {_name(preemptor)}, which is not of higher priority")
        if why := self._spared.get(_name(victim)):
            report(f"for {_name(preemptor)}, although {why}")
        if job_of(victim) in self._broken:
            return  # A gang that was begun is finished, whatever became of the preemptor.
        if now - self._left_at.get(uid, now) > self._slack:
            report(f"for {_name(preemptor)}, which was no longer pending")
        rounds = list(self._rounds.get(job_of(preemptor), {}).values())
        named = [plan for plan in rounds if victim["metadata"]["uid"] in plan.victims]
        if not named and not self._inherits(rounds, victim):
            report(f"for {_name(preemptor)}, whose holds did not name it")
        elif any(self._made_room(plan, preemptor) for plan in rounds):
            report(f"in a second round for {_name(preemptor)}")
        if named:
            named[-1].begun = True
        health = self._health[_node(victim)]
        for_its_node = [plan.made_at for plan in named if _node(victim) in plan.nodes]
        if for_its_node and all(health.was_known_to_rest(at, self._rest_seconds) for at in for_its_node):
            report(f"for {_name(preemptor)} on {_node(victim)}, which was resting")

    def _made_room(self, plan: Round, preemptor: Json) -> bool:
        """Whether all that it waited for went, and the server has had no cause to give up what they left.

        A pod that takes free room over stores no hold, so nothing shows that until it is bound, if ever.
        """
        outranked = any(
            priority_of(pod) > priority_of(preemptor) and self._left_at.get(uid, math.inf) >= plan.stored_at
            for uid, pod in self._last_pending.items()
        )
        went = plan.victims <= self.evicted and plan.awaited & self._pods.keys() <= self.evicted
        return plan.begun and went and not plan.excused and not outranked

    def _inherits(self, rounds: list[Round], victim: Json) -> bool:
        """A plan that took another over names that one's victims only as pods that it waits for."""
        job = {uid for uid, pod in self._pods.items() if job_of(pod) == job_of(victim)}
        return any(plan.awaited & job for plan in rounds)

    def left_over(self, nodes: list[Json], pods: list[Json]) -> list[str]:
        """What must not last once the faults and the arrivals have ended."""
        found = [f"{_name(node)} is locked" for node in nodes if HAMI_LOCK in annotations_of(node)]
        jobs: dict[str, list[Json]] = {}
        for pod in pods:
            jobs.setdefault(job_of(pod), []).append(pod)
            faults = {
                "is terminating": is_terminating(pod),
                "has a hold": hold_of(pod),
                "is marked as a victim": holds(pod, "DisruptionTarget")
                or condition(pod, "cardroom.io/Victim"),
                "has not started": _node(pod)
                and pod["status"]["phase"] != "Running"
                and not is_rejected(pod),
            }
            found += [f"{_name(pod)} {fault}" for fault, is_so in faults.items() if is_so]
        for job, members in jobs.items():
            pending = [pod for pod in members if not _node(pod)]
            if job in self._broken:
                found += [
                    f"{_name(pod)} has outlived its gang"
                    for pod in members
                    if _node(pod) and not is_finished(pod)
                ]
            elif any(map(is_rejected, members)):
                continue  # It can no longer reach its minimum.
            elif pending and self._places_for(pending[0], pods) >= len(pending):
                found.append(f"{job} fits and is pending")
        return found

    def _places_for(self, pod: Json, pods: list[Json]) -> int:
        """How many such pods fit once all of lower priority are gone."""
        nodes = {name: node for name, node in self._nodes.items() if _admits(node, pod) and _has_cards(node)}
        if not nodes:
            return 0
        inventories = (json.loads(annotations_of(node)[HAMI_REGISTER]) for node in nodes.values())
        free = {card["id"]: card["devmem"] for cards in inventories for card in cards}
        for other in pods:
            if _node(other) in nodes and not is_finished(other) and priority_of(other) >= priority_of(pod):
                for share in self._shares_of(other):
                    free[share.card] -= share.mib
        need = quantity(pod["spec"]["containers"][0]["resources"]["limits"][GPU_MEMORY])
        return sum(max(int(room), 0) // need for room in free.values())
