"""A case as Kubernetes objects, and Cardroom's decision back in the case's terms."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from harness import dialects, gangs, objects
from harness.api import Json
from harness.programs import as_list
from solver_cases import CARD_MIB, CARDS, NODE_CPUS, PENDING_PRIORITY, Case
from solver_rules import Placement

MEMBER = "default/member-0-0"
CONFIG_FOR_HARD_BUDGETS = "preemption:\n  hardBudgets: true\n"

_declare_gang = gangs.SPELLINGS["scheduler-plugins"]


def _objects(case: Case, now: datetime) -> Iterator[Json]:
    def dated(body: Json, priority: int, minutes: int) -> Json:
        when = (now - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")
        dialects.stored(body, priority)["metadata"]["creationTimestamp"] = when
        if "nodeName" in body["spec"]:
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": when}
            body["status"] = {"phase": "Running", "startTime": when, "conditions": [ready]}
        return body

    for node in range(case.nodes):
        yield objects.hami_node(f"node-{node}", CARDS, card_mib=CARD_MIB, cpu=str(NODE_CPUS))
    running = []
    for index, pod in enumerate(case.pods):
        labels = {} if pod.budget is None else {"budget": str(pod.budget)}
        body = objects.pod(f"pod-{index}", gpus=len(pod.cards), mib=pod.mib, cpu=str(pod.cpus), labels=labels)
        running.append(dated(objects.running(body, f"node-{pod.node}", pod.cards), pod.priority, pod.minutes))
    for index, gang in enumerate(case.gangs):
        yield from _declare_gang(
            f"gang-{index}", len(gang.pods) - gang.spare, [running[i] for i in gang.pods]
        )
    for index, budget in enumerate(case.budgets):
        yield objects.budget(f"budget-{index}", {"budget": str(index)}, budget.spare, pods=len(budget.pods))
    members = [
        objects.pod(f"member-{index}-{n}", gpus=kind.cards, mib=kind.mib, cpu=str(kind.cpus))
        for index, kind in enumerate(case.kinds)
        for n in range(kind.count)
    ]
    yield from _declare_gang("pending", len(members), members)
    yield from running
    yield from (dated(member, PENDING_PRIORITY, 1) for member in members)
    if case.max_victims is not None:
        yield gangs.policy(maxVictims=case.max_victims)


def snapshot(case: Case, now: datetime) -> str:
    """The pods have the case's ages, in whole minutes, for the minute that begins at `now`, in UTC."""
    return as_list(_objects(case, now))


def plan_of(decision: Json) -> tuple[set[int], list[Placement]]:
    def number(name: str) -> int:
        return int(name.split("-")[1])

    placements = {
        place["pod"]["name"]: Placement(
            number(place["pod"]["name"]),
            number(place["node"]),
            [share["card_index"] for share in place["shares"]],
        )
        for place in decision["placements"]
    }
    return {number(victim["pod"]["name"]) for victim in decision["victims"]}, list(placements.values())
