"""Prints CP-SAT's cheapest plan for a seed's case, as JSON.

It runs as a process of its own, because OR-Tools needs a newer protobuf than the harness has.
"""

import argparse
import json
import time
from collections.abc import Sequence, Set
from typing import Any

from ortools.sat.python import cp_model

from solver_cases import CARD_MIB, CARDS, PRIORITIES, Case, generate, most_members, room
from solver_rules import Placement, cost_of

HALF_MIB = CARD_MIB // 2

# The relaxation is nearly exact, so one worker with all of it is faster than two.
PARAMETERS = """
    num_workers: 1 linearization_level: 2 add_lp_constraints_lazily: false
    cp_model_probing_level: 0 symmetry_level: 0
"""

total = cp_model.LinearExpr.sum


class Model:
    """The plans with no victim above the priority `ceiling`."""

    def __init__(self, case: Case, ceiling: int) -> None:
        self.case = case
        self.sat = cp_model.CpModel()
        self.goes: dict[int, Any] = {}
        self.members: dict[tuple[int, int], Any] = {}
        self._add_victims(ceiling)
        for node, pods in enumerate(case.by_node()):
            self._add_node(node, pods)
        for index, kind in enumerate(case.kinds):
            self.sat.add(total([count for (k, _), count in self.members.items() if k == index]) == kind.count)
        if case.max_victims is not None:
            self.sat.add(total(list(self.goes.values())) <= case.max_victims)
        self.violations = total(self._add_budgets())
        self.work = total([case.pods[index].work * goes for index, goes in self.goes.items()])

    def _add_victims(self, ceiling: int) -> None:
        """A rigid gang is one variable. The members of a gang have one priority."""
        for index, pod in enumerate(self.case.pods):
            if pod.gang is None and pod.priority <= ceiling:
                self.goes[index] = self.sat.new_bool_var("")
        for gang in self.case.gangs:
            if self.case.pods[gang.pods[0]].priority > ceiling:
                continue
            whole = self.sat.new_bool_var("")
            for index in gang.pods:
                self.goes[index] = self.sat.new_bool_var("") if gang.spare else whole
            if gang.spare:
                taken = [self.goes[index] for index in gang.pods]
                self.sat.add(total(taken) <= gang.spare + (len(taken) - gang.spare) * whole)
                self.sat.add_bool_and(taken).only_enforce_if(whole)

    def _add_budgets(self) -> list[Any]:
        excesses = []
        for budget in self.case.budgets:
            taken = [self.goes[index] for index in budget.pods if index in self.goes]
            if len(taken) > budget.spare:
                most = 0 if self.case.hard_budgets else len(taken) - budget.spare
                excesses.append(self.sat.new_int_var(0, most, ""))
                self.sat.add(total(taken) <= budget.spare + excesses[-1])
        return excesses

    def _add_node(self, node: int, indices: Sequence[int]) -> None:
        """Cards are interchangeable once free, so the model counts members and does not assign cards."""
        pods = self.case.pods
        fixed = [pods[index] for index in indices if index not in self.goes]
        movable = [index for index in indices if index in self.goes]
        here = []
        for index, kind in enumerate(self.case.kinds):
            if most := most_members(kind, fixed):
                count = self.members[index, node] = self.sat.new_int_var(0, most, "")
                here.append((kind, count))
                # Implied, but without these the relaxation frees a large member's cards far too cheaply.
                for other in movable:
                    if (beside := most_members(kind, [*fixed, pods[other]])) < most:
                        self.sat.add(count <= beside + (most - beside) * self.goes[other])
        if not here:
            return
        mib, cpus = room(pods[index] for index in indices)
        freed = total([pods[index].cpus * self.goes[index] for index in movable])
        self.sat.add(total([kind.cpus * count for kind, count in here]) <= cpus + freed)

        on_card = [[index for index in indices if card in pods[index].cards] for card in range(CARDS)]
        empty = [self._is_empty(users) for users in on_card]
        whole = total([kind.cards * count for kind, count in here if kind.mib == CARD_MIB])
        self.sat.add(whole <= total(empty))
        if halves := [count for kind, count in here if kind.mib == HALF_MIB]:
            free_halves = [self._free_halves(*card) for card in zip(on_card, mib, empty)]
            self.sat.add(2 * whole + total(halves) <= total(free_halves))

    def _is_empty(self, users: Sequence[int]) -> Any:
        if not users or any(index not in self.goes for index in users):
            return int(not users)
        if len(users) == 1:
            return self.goes[users[0]]
        empty = self.sat.new_bool_var("")
        self.sat.add_bool_and([self.goes[index] for index in users]).only_enforce_if(empty)
        return empty

    def _free_halves(self, users: Sequence[int], free_mib: int, empty: Any) -> Any:
        if free_mib >= HALF_MIB:
            return 1 + empty
        if len(users) == 1:
            return 2 * empty
        half = self.sat.new_bool_var("")
        freed = total([self.case.pods[index].mib * self.goes[index] for index in users if index in self.goes])
        self.sat.add((HALF_MIB - free_mib) * (half - empty) + (CARD_MIB - free_mib) * empty <= freed)
        return half + empty


class Search:
    """Minimises the violations, and then the work under each ceiling in turn until one admits a plan."""

    def __init__(self, case: Case, limit: float) -> None:
        self.case = case
        self.limit = limit
        self.seconds = 0.0
        self.proven = True
        self.victims: Set[int] = set()
        self.members: dict[tuple[int, int], int] = {}

    def run(self) -> None:
        violations = 0
        if self.case.budgets and not self.case.hard_budgets:
            model = Model(self.case, PRIORITIES[-1])
            if not self._minimise(model, model.violations):
                return
            violations = cost_of(self.case, self.victims).violations
        for ceiling in PRIORITIES:
            model = Model(self.case, ceiling)
            model.sat.add(model.violations <= violations)
            known = bool(self.members) and self.victims <= model.goes.keys()
            if known:
                self._hint(model)
            if self._minimise(model, model.work) or known:
                return

    def _hint(self, model: Model) -> None:
        distinct = {goes.index: (goes, index in self.victims) for index, goes in model.goes.items()}
        for goes, value in distinct.values():
            model.sat.add_hint(goes, value)
        for key, count in model.members.items():
            model.sat.add_hint(count, self.members.get(key, 0))

    def _minimise(self, model: Model, objective: Any) -> bool:
        model.sat.minimize(objective)
        solver = cp_model.CpSolver()
        solver.parameters.merge_text_format(PARAMETERS)
        # Presolve pays only if each member takes a whole node. Otherwise it costs more than it saves.
        solver.parameters.cp_model_presolve = all(kind.cards == CARDS for kind in self.case.kinds)
        solver.parameters.max_time_in_seconds = self.limit
        began = time.perf_counter()
        status = solver.solve(model.sat)
        self.seconds += time.perf_counter() - began
        assert status != cp_model.MODEL_INVALID, model.sat.validate()
        self.proven &= status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return False
        self.victims = {index for index, goes in model.goes.items() if solver.value(goes)}
        self.members = {key: solver.value(count) for key, count in model.members.items()}
        return True

    def placements(self) -> list[Placement]:
        """Members of whole cards choose first, since a case lists its larger kind first."""
        pods = self.case.pods
        free = [room(pods[i] for i in here if i not in self.victims)[0] for here in self.case.by_node()]
        placed = []
        for (index, node), count in sorted(self.members.items()):
            kind = self.case.kinds[index]
            for _ in range(count):
                cards = [card for card in range(CARDS) if free[node][card] >= kind.mib][: kind.cards]
                for card in cards:
                    free[node][card] -= kind.mib
                placed.append(Placement(index, node, cards))
        return placed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("limit", type=float, help="seconds for each stage")
    arguments = parser.parse_args()
    search = Search(generate(arguments.seed), arguments.limit)
    search.run()
    plan = {"victims": sorted(search.victims), "placements": search.placements()}
    print(json.dumps(plan | {"proven": search.proven, "seconds": search.seconds}))


if __name__ == "__main__":
    main()
