"""Situations with known answers, each standing for a kind of fault that GPU schedulers have had.

A card has 16000 MiB. There is one node, n1, unless a case says otherwise.
"""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import attrgetter

import pytest

from harness import objects
from harness.api import Json
from harness.dialects import DIALECTS, HAMI, Dialect, stored, terminating
from harness.processes import Processes
from harness.programs import Server, as_list, by_pod, ctl, plan

every_dialect = pytest.mark.parametrize("d", DIALECTS, ids=attrgetter("name"))


@dataclass(frozen=True)
class Case:
    name: str
    objects: Callable[[Dialect], list[Json]]  # With one pending pod, p.
    outcome: str
    victims: Sequence[str] = ()
    card: int | None = None  # Of n1.


CASES = [
    Case(
        "preemption fires when only cards are short",
        lambda d: [
            *d.node("n1", 2),
            d.running("a", 16000, 10),
            d.running("b", 16000, 20, card=1),
            d.pending("p", 16000, 100),
        ],
        "PREEMPT",
        ["a"],
        card=0,
    ),
    Case(
        "room is already on its way",
        lambda d: [
            *d.node("n1", 1),
            *d.node("n2", 1),
            terminating(d.running("t", 16000)),
            d.running("a", 16000, 10, node="n2"),
            d.pending("p", 16000, 100),
        ],
        "WAIT",
        card=0,
    ),
    Case(
        "the sum fits but no card does",
        lambda d: [
            *d.node("n1", 2),
            d.running("a", 4000, 10),
            d.running("x", 12000, 200),
            d.running("b", 4000, 10, card=1),
            d.running("c", 4000, 20, card=1),
            d.running("y", 8000, 200, card=1),
            d.pending("p", 8000, 100),
        ],
        "PREEMPT",
        ["b", "c"],
        card=1,
    ),
    Case(
        "a blocker has no GPU",
        lambda d: [
            *d.node("n1", 1, cpu="8"),
            d.running("a", 16000, 10, cpu="1"),
            d.running("b", 0, 10, cpu="6"),
            d.pending("p", 16000, 100, cpu="4"),
        ],
        "PREEMPT",
        ["a", "b"],
        card=0,
    ),
    Case(
        "equals do not evict each other",
        lambda d: [*d.node("n1", 1), d.running("a", 16000, 10), d.pending("p", 4000, 10)],
        "UNSCHEDULABLE",
    ),
    Case(
        "a budget outweighs priority",
        lambda d: [
            *d.node("n1", 2),
            d.running("s1", 8000, 10),
            d.running("s2", 8000, 10),
            objects.budget("s", {"app": "s"}, allowed=1, pods=2),
            d.running("b", 16000, 20, card=1),
            d.pending("p", 16000, 100),
        ],
        "PREEMPT",
        ["b"],
        card=1,
    ),
    Case(
        "a pod was terminating before the start",
        lambda d: [*d.node("n1", 1), terminating(d.running("t", 12000)), d.pending("p", 8000)],
        "WAIT",
        card=0,
    ),
]


def reserve(server: Server, pod: str) -> Json:
    return server.call("Scheduler/Reserve", {"pod": {"name": pod}, "allow_preemption": True})


def verdict(reply: Json) -> tuple[str, list[str]]:
    decision = reply["decision"]
    victims = [victim["pod"]["name"].removeprefix("default/") for victim in decision["victims"]]
    return decision["outcome"].removeprefix("OUTCOME_"), victims


@pytest.fixture
def server(processes: Processes) -> Server:
    return Server(processes)


@every_dialect
@pytest.mark.parametrize("case", CASES, ids=attrgetter("name"))
def test_plan(case: Case, d: Dialect) -> None:
    decision = plan(*case.objects(d))["default/p"]
    assert decision["outcome"] == case.outcome, decision["reason"]
    assert decision["victims"] == [f"default/{name}" for name in case.victims]
    assert decision["node"] == ("" if case.card is None else "n1")
    assert decision["cards"] == ([] if case.card is None else [objects.card_id("n1", case.card)])
    assert decision["provenOptimal"] is True


@every_dialect
@pytest.mark.parametrize("case", CASES, ids=attrgetter("name"))
def test_asking_ten_times_changes_nothing(case: Case, d: Dialect, server: Server) -> None:
    server.apply(*case.objects(d))
    replies = [reserve(server, "p") for _ in range(10)]
    assert [verdict(reply) for reply in replies] == [(case.outcome, list(case.victims))] * 10
    assert len({reply["reservation_id"] for reply in replies}) == 1
    assert len(server.reservations()) == (case.card is not None)


def test_node_without_inventory_is_preempted_by_count_and_gets_no_annotation(server: Server) -> None:
    running = objects.running(stored(objects.pod("a", gpus=1), 10), "n1")
    server.apply(objects.plain_node("n1", gpus=1), running, stored(objects.pod("p", gpus=1), 100))
    assert verdict(reserve(server, "p")) == ("PREEMPT", ["a"])
    server.delete(running)
    assert reserve(server, "p")["passed_node"] == "n1"
    placement = server.call("Scheduler/Bind", {"pod": "p", "node": "n1"})["placement"]
    assert (placement["whole_gpu_count"], placement["annotations"], placement["labels"]) == ("1", {}, {})


@every_dialect
def test_race_for_room_that_all_were_shown(d: Dialect, server: Server) -> None:
    names = ["p", "q", "r"]
    server.apply(*d.node("n1", 1), *(d.pending(name, 8000) for name in names))
    for name in names:
        assert server.call("Scheduler/Filter", {"pod": {"name": name}})["fitting_nodes"] == ["n1"]
    with ThreadPoolExecutor(len(names)) as pool:
        outcomes = [verdict(reply)[0] for reply in pool.map(lambda name: reserve(server, name), names)]
    assert sorted(outcomes) == ["PLACE", "PLACE", "UNSCHEDULABLE"]


@pytest.mark.parametrize("d", [HAMI], ids=["hami"])
def test_init_containers_are_not_added_up(d: Dialect, server: Server) -> None:
    p = d.pending("p", 6000)
    p["spec"]["initContainers"] = [d.container(f"init-{index}", 10000) for index in range(3)]
    server.apply(*d.node("n1", 1), p, d.pending("q", 10000))
    reply = reserve(server, "p")
    assert verdict(reply) == ("PLACE", [])

    p["spec"]["nodeName"] = "n1"
    p["metadata"]["annotations"] = reply["decision"]["placements"][0]["annotations"]
    p["status"] = {
        "phase": "Pending",
        "initContainerStatuses": objects.running_status(p)["initContainerStatuses"],
    }
    p["status"]["initContainerStatuses"][-1]["state"] = {"running": {}}
    server.apply(p)
    assert verdict(reserve(server, "q")) == ("UNSCHEDULABLE", [])

    server.apply(p | {"status": objects.running_status(p)})
    assert verdict(reserve(server, "q")) == ("PLACE", [])


@pytest.mark.parametrize(
    ("memory", "outcome", "said"),
    [("4Gi", "INVALID", "MiB"), ("4k", "UNSCHEDULABLE", ""), ("2k", "PLACE", "")],
)
def test_units_of_hami_memory(memory: str, outcome: str, said: str) -> None:
    p = HAMI.pending("p", 1)
    p["spec"]["containers"][0]["resources"]["limits"][objects.GPU_MEMORY] = memory
    snapshot = as_list([*HAMI.node("n1", 1), HAMI.running("a", 14000), p])
    decision = by_pod(ctl("plan", "--snapshot", "-", "-o", "json", stdin=snapshot))["default/p"]
    assert decision["outcome"] == outcome
    assert said in decision["reason"]


@every_dialect
def test_replacement_does_not_take_the_freed_room(d: Dialect, server: Server) -> None:
    a = d.running("a", 16000, 10)
    server.apply(*d.node("n1", 1), a, d.pending("p", 16000, 100))
    assert verdict(reserve(server, "p")) == ("PREEMPT", ["a"])
    server.apply(terminating(copy.deepcopy(a)), d.pending("a2", 16000, 10))
    assert verdict(reserve(server, "a2")) == ("UNSCHEDULABLE", [])
    server.delete(a)
    assert verdict(reserve(server, "a2")) == ("UNSCHEDULABLE", [])
    assert reserve(server, "p")["passed_node"] == "n1"
    (reservation,) = server.reservations()
    assert [victim["pod"]["name"] for victim in reservation["victims"]] == ["default/a"]


@every_dialect
def test_pod_waits_until_one_that_was_terminating_at_the_start_is_gone(
    d: Dialect, processes: Processes
) -> None:
    t = terminating(d.running("t", 12000))
    snapshot = processes.folder / "snapshot.json"
    snapshot.write_text(as_list([*d.node("n1", 1), t, d.pending("p", 8000)]))
    server = Server(processes, "--snapshot", snapshot)
    reply = reserve(server, "p")
    assert (verdict(reply), reply["passed_node"]) == (("WAIT", []), "")
    server.delete(t)
    assert reserve(server, "p")["passed_node"] == "n1"


@every_dialect
def test_late_delete_of_an_old_uid_frees_nothing(d: Dialect, server: Server) -> None:
    old = d.running("a", 16000)
    server.apply(*d.node("n1", 1), old, d.pending("q", 16000))
    server.apply(d.pending("a", 16000, uid="uid-new"))
    assert verdict(reserve(server, "a")) == ("PLACE", [])
    server.call("Scheduler/Bind", {"pod": "a", "uid": "uid-new", "node": "n1"})
    server.delete(old)
    assert verdict(reserve(server, "q")) == ("UNSCHEDULABLE", [])
