"""Seeded random clusters in which a pod or a gang needs victims, and their answer by brute force.

A `Case` is plain data in no dialect. The brute force shares nothing with the planner: it prices every set of
victims and tries every assignment of pods to cards.

    case = random_case(seed, gang=True)
    cluster.add(*map(dialects.unstored, case.running_objects(dialect, join)))
    ...
    assert case.cost_of(evicted) == case.cheapest()
"""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from . import objects
from .api import Json
from .dialects import CARD_MIB, Dialect

PENDING_GANG = "urgent"
PENDING_PRIORITY = 100

# Makes the pods members of a gang of that name and minimum, and returns the group objects that this takes.
Join = Callable[[str, int, Sequence[Json]], Iterable[Json]]


class Cost(NamedTuple):
    """Compared in this order."""

    beyond_budgets: int
    highest_priority: int
    lost_work: int
    victims: int
    priority_sum: int


@dataclass(frozen=True)
class Node:
    name: str
    cards: int
    cpus: int


@dataclass(frozen=True)
class Pod:
    """It takes `mib` of one card, or no card if that is 0."""

    name: str
    mib: int
    cpus: int
    priority: int
    node: str = ""
    card: int = 0
    gang: str = ""
    budget: str = ""
    minutes: int = 0  # Since it started.
    saved: int | None = None  # The minutes since its checkpoint, which is in the future if they are negative.
    replica: bool = False

    @property
    def lost_work(self) -> int:
        unsaved = self.minutes if self.saved is None or self.saved < 0 else min(self.minutes, self.saved)
        return -(-1000 * self.mib // CARD_MIB) * (15 + (0 if self.replica else min(unsaved, 24 * 60)))

    def running_object(self, dialect: Dialect) -> Json:
        """Its whole minutes stay as they are for nearly a minute."""
        body = dialect.running(
            self.name, self.mib, self.priority, card=self.card, node=self.node, cpu=str(self.cpus)
        )
        body["metadata"]["labels"]["budget"] = self.budget
        body["status"] = objects.running_status(body, 60 * self.minutes)
        if self.saved is not None:
            body["metadata"]["annotations"][objects.CHECKPOINT] = objects.timestamp(60 * self.saved)
        return objects.owned_by(body, "ReplicaSet") if self.replica else body


@dataclass(frozen=True)
class Case:
    nodes: Sequence[Node]
    running: Sequence[Pod]
    pending: Sequence[Pod]
    needed: int  # How many of the pending pods must start.
    minimums: Mapping[str, int]  # Of the running gangs.
    budgets: Mapping[str, int]  # The disruptions that each allows.

    def cost_of(self, names: Collection[str]) -> Cost | None:
        """None if these pods may not go: one has too high a priority, or a gang is left half alive."""
        victims = [pod for pod in self.running if pod.name in names]
        if len(victims) != len(names) or any(pod.priority >= PENDING_PRIORITY for pod in victims):
            return None
        left = Counter(pod.gang for pod in self.running if pod.name not in names)
        if any(0 < left[pod.gang] < self.minimums[pod.gang] for pod in victims if pod.gang):
            return None
        covered = Counter(pod.budget for pod in victims)
        return Cost(
            sum(max(covered[name] - allowed, 0) for name, allowed in self.budgets.items()),
            max((pod.priority for pod in victims), default=-1),
            sum(pod.lost_work for pod in victims),
            len(victims),
            sum(pod.priority for pod in victims),
        )

    def fits_without(self, names: Collection[str]) -> bool:
        mib = {(node.name, card): CARD_MIB for node in self.nodes for card in range(node.cards)}
        cpus = {node.name: node.cpus for node in self.nodes}
        for pod in self.running:
            if pod.name not in names:
                mib[pod.node, pod.card] -= pod.mib
                cpus[pod.node] -= pod.cpus
        return any(_fit(pods, mib, cpus) for pods in itertools.combinations(self.pending, self.needed))

    def cheapest(self) -> Cost | None:
        """None if no set of victims makes room."""
        names = [pod.name for pod in self.running if pod.priority < PENDING_PRIORITY]
        sets = (chosen for size in range(len(names) + 1) for chosen in itertools.combinations(names, size))
        priced = sorted((cost, chosen) for chosen in sets if (cost := self.cost_of(chosen)))
        return next((cost for cost, chosen in priced if self.fits_without(chosen)), None)

    def running_objects(self, dialect: Dialect, join: Join) -> list[Json]:
        """The nodes, and all that runs on them, as a snapshot has them."""
        nodes = [body for node in self.nodes for body in dialect.node(node.name, node.cards, str(node.cpus))]
        pods = {pod: pod.running_object(dialect) for pod in self.running}
        groups = [
            group
            for gang, minimum in self.minimums.items()
            for group in join(gang, minimum, [body for pod, body in pods.items() if pod.gang == gang])
        ]
        budgets = [objects.budget(name, {"budget": name}, allowed) for name, allowed in self.budgets.items()]
        return [*nodes, *groups, *budgets, *pods.values()]

    def pending_objects(self, dialect: Dialect, join: Join) -> list[Json]:
        pods = [dialect.pending(pod.name, pod.mib, pod.priority, cpu=str(pod.cpus)) for pod in self.pending]
        return [*(join(PENDING_GANG, self.needed, pods) if self.pending[0].gang else ()), *pods]


def _fit(pods: Sequence[Pod], mib: Mapping[tuple[str, int], int], cpus: Mapping[str, int]) -> bool:
    if not pods:
        return True
    pod = pods[0]
    return any(
        _fit(pods[1:], {**mib, (node, card): free - pod.mib}, {**cpus, node: cpus[node] - pod.cpus})
        for (node, card), free in mib.items()
        if free >= pod.mib and cpus[node] >= pod.cpus
    )


def _fill(rng: random.Random, nodes: Sequence[Node]) -> list[Pod]:
    """Nearly full cards, and now and then a pod without a GPU. Some belong to gangs and budgets."""
    gang_priorities = {gang: rng.choice([10, 20, 30]) for gang in ("left", "right")}
    pods: list[Pod] = []
    for node in nodes:
        shares = [(0, 0)] if rng.random() < 0.3 else []
        for card in range(node.cards):
            layouts = [[16000], [12000], [8000, 8000], [12000, 4000], [6000, 7000], [4000, 4000, 8000]]
            shares += [(card, mib) for mib in rng.choice(layouts)]
        for card, mib in shares:
            gang = rng.choice(["", "", "", *gang_priorities])
            priority = gang_priorities[gang] if gang else rng.choice([10, 10, 20, 30, 200])
            budget = rng.choice(["", "", "", "web"])
            pods.append(Pod(f"r{len(pods)}", mib, 1 if mib else 4, priority, node.name, card, gang, budget))
    return pods


def _aged(rng: random.Random, pod: Pod) -> Pod:
    minutes = rng.choice([0, 3, 20, 90, 600, 3 * 24 * 60])
    saved = rng.choice([None, None, None, 1, 45, -30])
    return replace(pod, minutes=minutes, saved=saved, replica=not pod.gang and rng.random() < 0.15)


def _draw(rng: random.Random, gang: bool, tight_cpu: bool, budgets: bool) -> Case:
    cpus = [10, 12, 64] if tight_cpu else [64]
    nodes = [Node(f"n{i + 1}", rng.randint(1, 2), rng.choice(cpus)) for i in range(rng.randint(2, 4))]
    running = [_aged(rng, pod) for pod in _fill(rng, nodes)]
    sizes = Counter(pod.gang for pod in running if pod.gang)
    minimums = {name: rng.choice([size, size, max(size - 1, 1)]) for name, size in sizes.items()}
    shapes = [(rng.choice([6000, 8000, 12000, 16000]), rng.choice([1, 1, 6])) for _ in range(2)]
    pending = [
        Pod(f"p{i}", *rng.choice(shapes), PENDING_PRIORITY, gang=PENDING_GANG if gang else "")
        for i in range(rng.randint(2, 4) if gang else 1)
    ]
    needed = len(pending) - (len(pending) > 2 and rng.random() < 0.3)
    return Case(nodes, running, pending, needed, minimums, {"web": rng.randint(0, 1)} if budgets else {})


def random_case(seed: int, *, gang: bool, tight_cpu: bool = True, budgets: bool = True) -> Case:
    """A case that has a plan, and none without victims. A pending gang may have one member to spare."""
    rng = random.Random(2 * seed + gang)
    while True:
        case = _draw(rng, gang, tight_cpu, budgets)
        small = len(case.running) <= 12
        if small and not case.fits_without(()) and case.cheapest():
            return case
