"""Whether a plan for a case is valid, and what it costs. Both sides' plans go through this."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from solver_cases import PENDING_PRIORITY, Case, room


class Wrong(Exception):
    """A plan breaks a rule, or a claim about a plan is false."""


class Cost(NamedTuple):
    violations: int
    priority: int
    work: int

    def __str__(self) -> str:
        return f"{self.violations:3} {self.priority:3} {self.work:9}"


class Placement(NamedTuple):
    kind: int
    node: int
    cards: list[int]


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


def cost_of(case: Case, victims: Set[int]) -> Cost:
    return Cost(
        sum(max(0, len(victims & set(budget.pods)) - budget.spare) for budget in case.budgets),
        max((case.pods[index].priority for index in victims), default=0),
        sum(case.pods[index].work for index in victims),
    )


def verified_cost(case: Case, victims: Set[int], placements: Sequence[Placement], whose: str) -> Cost:
    cost = cost_of(case, victims)
    require(cost.priority < PENDING_PRIORITY, f"{whose} evicts a pod of priority {cost.priority}")
    require(not (case.hard_budgets and cost.violations), f"{whose} breaks a hard budget")
    require(case.max_victims is None or len(victims) <= case.max_victims, f"{whose} exceeds maxVictims")
    for index, gang in enumerate(case.gangs):
        taken = len(victims & set(gang.pods))
        require(taken <= gang.spare or taken == len(gang.pods), f"{whose} leaves a part of gang {index}")

    wanted = {index: kind.count for index, kind in enumerate(case.kinds)}
    require(Counter(place.kind for place in placements) == wanted, f"{whose} does not place every member")
    for node, pods in enumerate(case.by_node()):
        mib, cpus = room(case.pods[index] for index in pods if index not in victims)
        for place in placements:
            if place.node == node:
                kind = case.kinds[place.kind]
                require(len(set(place.cards)) == kind.cards, f"{whose} gives a member {place.cards}")
                cpus -= kind.cpus
                for card in place.cards:
                    mib[card] -= kind.mib
        require(min(*mib, cpus) >= 0, f"{whose} overfills node {node}: {mib} MiB and {cpus} CPUs are left")
    return cost
