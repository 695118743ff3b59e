"""Seeded random clusters in which a pod or a gang with claims needs victims, and their answer by brute force.

The brute force prices every set of victims and asks `dra_oracle` for every assignment of pods to nodes. The
nodes of a case take only its own pods, so any number of cases share one cluster.
"""

import copy
import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from . import dra, objects
from .api import Json
from .dra_oracle import Allocator
from .koordinator import annotated_gang
from .random_cases import PENDING_PRIORITY, Cost
from .random_claims import PARTITIONED, SHARED, WHOLE, Dice

_LABEL = "case"
_MOST_VICTIMS = 10
# The minutes that an eviction loses. Neither changes while a test runs.
_OF_A_REPLICA, _OF_AN_OLD_POD = 15, 15 + 24 * 60


@dataclass(eq=False)
class Node:
    name: str
    slices: list[Json]
    cpus: int
    held: dict[str, tuple[Json, list[Json]]] = field(default_factory=dict)  # Claims and results, by name.

    @functools.cached_property
    def allocator(self) -> Allocator:
        return Allocator(self.slices)


@dataclass(eq=False)
class Resident:
    name: str
    node: Node
    claims: list[str]
    priority: int
    cpus: int
    replica: bool
    gang: str = ""  # Its minimum is its size.


@dataclass(eq=False)
class Urgent:
    name: str
    claim: Json
    cpus: int
    spelling: str  # "claim", "template" or "extended".

    def bodies(self, case: str) -> list[Json]:
        """The pod is the last."""
        pod = dra.pod(self.name, priority=PENDING_PRIORITY, cpu=str(self.cpus))
        pod["spec"]["nodeSelector"] = {_LABEL: case}
        claim: Json = self.claim | {"metadata": {"name": self.name, "namespace": "default"}}
        if self.spelling == "claim":
            return [claim, dra.with_claims(pod, [self.name])]
        if self.spelling == "template":
            template = claim | {"kind": "ResourceClaimTemplate", "spec": {"spec": claim["spec"]}}
            return [template, dra.with_claims(pod, templates=[self.name])]
        (request,) = claim["spec"]["devices"]["requests"]
        pod["spec"]["containers"][0]["resources"]["limits"][objects.GPU] = str(request["exactly"]["count"])
        return [pod]


@dataclass(eq=False)
class Case:
    name: str
    nodes: list[Node]
    running: list[Resident]
    pending: list[Urgent]  # A gang, if there are several.
    _fits: dict[object, bool] = field(default_factory=dict)

    def cost_of(self, names: Collection[str]) -> Cost | None:
        """None if these pods may not go: one has too high a priority, or a gang is left half alive."""
        victims = [pod for pod in self.running if pod.name in names]
        spared_gangs = {pod.gang for pod in self.running if pod.gang and pod.name not in names}
        if any(pod.priority >= PENDING_PRIORITY or pod.gang in spared_gangs for pod in victims):
            return None
        priorities = [pod.priority for pod in victims]
        work = sum(self._lost_work[pod] for pod in victims)
        return Cost(0, max(priorities, default=-1), work, len(victims), sum(priorities))

    def held_without(self, node: Node, names: Collection[str]) -> list[Json]:
        kept = {claim for pod in self.running if pod.name not in names for claim in pod.claims}
        return [result for name, (_, results) in node.held.items() if name in kept for result in results]

    def fits_without(self, names: Collection[str]) -> bool:
        def fits(node: Node, places: Sequence[Node]) -> bool:
            guests = tuple(pod for pod, place in zip(self.pending, places) if place is node)
            staying = tuple(pod for pod in self.running if pod.node is node and pod.name not in names)
            key = node, guests, staying
            if key not in self._fits:
                ways = node.allocator.allocations([p.claim for p in guests], self.held_without(node, names))
                cpus = sum(pod.cpus for pod in guests) + sum(pod.cpus for pod in staying)
                self._fits[key] = cpus <= node.cpus and next(ways, None) is not None
            return self._fits[key]

        assignments = itertools.product(self.nodes, repeat=len(self.pending))
        return any(all(fits(node, places) for node in places) for places in assignments)

    @functools.cached_property
    def best_victims(self) -> tuple[str, ...]:
        """One of the cheapest sets."""
        names = self.candidates
        sets = (chosen for size in range(len(names) + 1) for chosen in itertools.combinations(names, size))
        priced = sorted((cost, chosen) for chosen in sets if (cost := self.cost_of(chosen)))
        return next(chosen for _, chosen in priced if self.fits_without(chosen))

    @property
    def candidates(self) -> list[str]:
        return [pod.name for pod in self.running if pod.priority < PENDING_PRIORITY]

    def running_objects(self) -> list[Json]:
        """The nodes, and all that runs on them."""
        found = []
        for node in self.nodes:
            found += [
                objects.plain_node(node.name, cpu=str(node.cpus), labels={_LABEL: self.name}),
                *node.slices,
            ]
        pods = {pod: self._running_object(pod) for pod in self.running}
        if members := [body for pod, body in pods.items() if pod.gang]:
            annotated_gang(f"{self.name}-running", len(members), members)
        found += pods.values()
        for node in self.nodes:
            for name, (claim, results) in node.held.items():
                users = [body for pod, body in pods.items() if name in pod.claims]
                found.append(dra.allocated(copy.deepcopy(claim), node.name, results, users))
        return found

    def pending_objects(self) -> list[Json]:
        bodies = [pod.bodies(self.name) for pod in self.pending]
        if len(bodies) > 1:
            annotated_gang(self.name, len(bodies), [each[-1] for each in bodies])
        return [body for each in bodies for body in each]

    @functools.cached_property
    def _lost_work(self) -> dict[Resident, int]:
        def share(node: Node, claim: str) -> int:
            whole = sum(map(node.allocator.share_of, node.held[claim][1]))
            return -(-whole // sum(claim in pod.claims for pod in self.running))

        return {
            pod: sum(share(pod.node, claim) for claim in pod.claims)
            * (_OF_A_REPLICA if pod.replica else _OF_AN_OLD_POD)
            for pod in self.running
        }

    @staticmethod
    def _running_object(pod: Resident) -> Json:
        body = dra.pod(pod.name, pod.claims, priority=pod.priority, cpu=str(pod.cpus))
        objects.running(body, pod.node.name, age_seconds=3 * 86400)
        return objects.owned_by(body, "ReplicaSet") if pod.replica else body


def _residents(dice: Dice, node: Node, gang_priority: int) -> list[Resident]:
    """At times two pods share a claim, one has two claims, or one has none."""
    uses: list[list[str]] = [[]] if dice.chance(0.2) else []
    for name in node.held:
        if uses and dice.chance(0.1):
            uses[-1].append(name)
        else:
            uses += [[name] for _ in range(1 + dice.chance(0.2))]
    pods = []
    for index, claims in enumerate(uses):
        gang = "running" if dice.chance(0.15) else ""
        priority = gang_priority if gang else dice.choice([10, 10, 10, 20, 20, 30, 200])
        replica = not gang and dice.chance(0.3)
        pods.append(
            Resident(f"{node.name}-v{index}", node, claims, priority, 1 if claims else 4, replica, gang)
        )
    return pods


def _urgent(dice: Dice, name: str, kinds: Sequence[str]) -> Urgent:
    cpus = dice.choice([1, 1, 1, 6])
    if WHOLE in kinds and dice.chance(0.1):
        return Urgent(name, dra.claim(name, dra.request(count=dice.randint(1, 2))), cpus, "extended")
    return Urgent(name, dice.claim(name, kinds), cpus, dice.choice(["claim", "template", "template"]))


def _draw(dice: Dice, name: str, gang: bool) -> Case:
    kinds = dice.sample([WHOLE, WHOLE, PARTITIONED, SHARED], dice.choice([1, 1, 2]))
    case, gang_priority = Case(name, [], [], []), dice.choice([10, 20])
    for index in range(dice.randint(2, 3)):
        kind = kinds[index % len(kinds)]
        node = Node(f"{name}-n{index}", dice.slices(f"{name}-n{index}", kind, 2 + (kind == WHOLE)), 0)
        holders = dice.holders(node.name, kind, node.allocator, 8)
        node.held = {claim["metadata"]["name"]: (claim, results) for claim, results in holders}
        residents = _residents(dice, node, gang_priority)
        node.cpus = dice.choice([sum(pod.cpus for pod in residents) + 4, 64, 64])
        case.nodes.append(node)
        case.running += residents
    shapes = [_urgent(dice, name, kinds) for _ in range(dice.randint(1, 2))]
    for index in range(dice.randint(2, 3) if gang else 1):
        shape = dice.choice(shapes)
        case.pending.append(Urgent(f"{name}-p{index}", shape.claim, shape.cpus, shape.spelling))
    return case


def random_case(seed: int, *, gang: bool) -> Case:
    """A case that has a plan, and none without victims."""
    dice = Dice(2 * seed + gang)
    dice.taints = 0.04
    while True:
        case = _draw(dice, f"{'gang' if gang else 'pod'}{seed}", gang)
        small = len(case.candidates) <= _MOST_VICTIMS
        if small and not case.fits_without(()) and case.fits_without(case.candidates):
            return case
