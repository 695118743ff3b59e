"""Gangs under a stock kube-scheduler, with no Coscheduling plugin."""

from collections.abc import Sequence

import pytest

from harness.api import PODS, Json
from harness.gangs import SPELLINGS
from harness.koordinator import annotated_gang
from harness.live import HOLD, Live, apart_from, deletion, resident, urgent
from harness.objects import condition, custom_resource_definition, hami_node, pod
from harness.waiting import wait_for

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def gang(name: str, size: int, minimum: int = 0, *, cpu: str = "", **spec: object) -> list[Json]:
    """Pending members of one card each, called by the gang's name and a number."""
    members = [urgent(f"{name}{index}", mib=16000, cpu=cpu, **spec) for index in range(size)]
    for member in members:
        member["metadata"]["labels"]["app"] = name
    annotated_gang(name, minimum or size, members)
    return members


def full_nodes(*priorities: int, cpu: str = "") -> list[Json]:
    """Nodes n0, n1, ... of one card and 8 CPUs, which v0, v1, ... fill."""
    nodes = [hami_node(f"n{index}", 1, cpu="8") for index in range(len(priorities))]
    return nodes + [
        resident(f"v{i}", priority, node=f"n{i}", cpu=cpu) for i, priority in enumerate(priorities)
    ]


def names(members: Sequence[Json]) -> list[str]:
    return [member["metadata"]["name"] for member in members]


@pytest.mark.parametrize("cpu", ["", "6"], ids=["cards are short", "CPU is short too"])
def test_gang_over_three_nodes_evicts_once_and_binds_whole(live: Live, cpu: str) -> None:
    tap = live.tap()
    live.kubelet.termination_delay = None
    members = [urgent(f"g{index}", cpu=cpu) for index in range(3)]
    (group,) = SPELLINGS["scheduler-plugins"]("g", 3, members)
    live.add(custom_resource_definition("scheduling.x-k8s.io", "PodGroup", "v1alpha1"))
    live.start(*full_nodes(10, 10, 10, 20, cpu=cpu), *members[:2])
    if not cpu:
        live.wait_until_refused("g0", "waiting for PodGroup default/g")
    live.add(group, members[2])

    live.wait_until_terminating("v0", "v1", "v2")
    nominated = {name: live.wait_until_nominated(name) for name in names(members)}
    assert sorted(nominated.values()) == ["n0", "n1", "n2"]
    # One node is free long before the others, and its member does not start alone.
    live.kubelet.end("v0")
    live.add(pod("a2", mib=16000, priority=10))
    live.wait_until_refused("a2")
    early = next(name for name, node in nominated.items() if node == "n0")
    assert not live.filter(early, "n0", "n1")
    live.kubelet.termination_delay = 0
    assert {name: live.node_of(name) for name in nominated} == nominated
    live.check(evicted=["v0", "v1", "v2"], pending=["a2"])
    assert len(tap.written(deletion())) == 3


def test_gang_that_cannot_complete_evicts_nobody_and_holds_nothing(live: Live) -> None:
    live.start(*full_nodes(10, 10, 200), hami_node("free", 1), *gang("g", 4))
    live.wait_until_refused("g3", "3 of 4")
    live.add(pod("small", mib=16000))
    assert live.node_of("small") == "free"
    live.check(pending=["g0", "g1", "g2", "g3"])
    # Nothing tells the scheduler that the gang can now be completed.
    live.add(hami_node("more", 1))
    live.check(evicted=["v0", "v1", "small"])


def test_gang_of_three_with_room_for_two_says_so(live: Live) -> None:
    live.start(*full_nodes(10, 10, 200), *gang("g", 3))
    for name in ("g0", "g1", "g2"):
        live.wait_until_refused(name, "2 of 3")
    assert live.server.reservations() == []
    live.check(pending=["g0", "g1", "g2"])


def test_victim_gang_goes_whole(live: Live) -> None:
    victims = [resident(f"l{card}", 10, card=card) for card in range(3)]
    annotated_gang("l", 3, victims)
    live.start(hami_node("n1", 4), *victims, *gang("g", 2))
    live.check(evicted=names(victims))


@pytest.mark.parametrize("then", ["preemptor is deleted", "preemptor starts", "server crashes"])
def test_victim_gang_that_was_begun_is_finished(live: Live, then: str) -> None:
    """The preemptor needs one card, so it starts as soon as l0 has exited."""
    live.kubelet.termination_delay = None
    deleting = live.tap().fail(deletion("l1"), 503)
    victims = [resident(f"l{card}", 10, card=card) for card in range(2)]
    annotated_gang("l", 2, victims)
    live.start(hami_node("n1"), *victims, urgent())
    deleting.wait_until_hit()
    live.wait_until_terminating("l0")
    if then == "server crashes":
        live.restart_server()
    elif then == "preemptor is deleted":
        live.delete("p")
        live.wait_for_log("default/p: dropped")
    else:
        live.kubelet.end("l0")
        live.node_of("p")
    deleting.lift()
    live.wait_until_terminating("l1")
    live.kubelet.termination_delay = 0
    live.check(evicted=["l0", "l1"])


@pytest.mark.parametrize("priority", [0, 10], ids=["free room", "victims"])
def test_two_gangs_racing_for_room_for_one_end_with_one_running(live: Live, priority: int) -> None:
    """There are four cards, so each could hold a part. Their members arrive in turns, and either may win."""
    given = full_nodes(10, 11, 12, 13)
    live.start(*(given if priority else given[:4]))
    first, second = gang("g", 3), gang("h", 3)
    live.add(*(member for pair in zip(first, second) for member in pair))
    bound = wait_for(
        "a bind", lambda: [n for n in names(first + second) if live.pod(n)["spec"].get("nodeName")]
    )
    losers = names(second if bound[0] in names(first) else first)
    live.wait_until_refused(losers[-1], "1 of 3")
    live.check(evicted=["v0", "v1", "v2"] if priority else [], pending=losers)


def test_members_above_the_minimum_take_free_room_only(live: Live) -> None:
    live.start(*full_nodes(10, 11, 12), *gang("g", 3, minimum=2))
    live.node_of("g0")
    live.wait_until_refused("g2")
    live.check(evicted=["v0", "v1"], pending=["g2"])
    live.kubelet.finish("v2")
    live.check(evicted=["v0", "v1"])


def test_member_without_a_gpu_gets_its_room_from_the_same_plan(live: Live) -> None:
    """The scheduler may preempt for the launcher by itself. It would take v2, as the plan does."""
    live.kubelet.termination_delay = None
    workers, launcher = gang("g", 2, minimum=3), urgent("launcher", mib=0, cpu="4")
    annotated_gang("g", 3, [launcher])
    live.start(*full_nodes(10, 11, 5, cpu="7"))
    live.add(*workers, launcher)
    for name in ("g0", "g1", "launcher"):
        live.wait_until_nominated(name)
    live.kubelet.termination_delay = 0
    live.check(evicted=["v0", "v2"])
    assert not [key for key in live.pod("launcher")["metadata"].get("annotations", {}) if "hami" in key]


def test_members_that_must_not_share_a_node_are_planned_apart(live: Live) -> None:
    cheap = [resident(f"a{card}", 10 + card, card=card) for card in range(2)]
    live.start(hami_node("n1"), hami_node("n2", 1), *cheap, resident("b", 20, node="n2"))
    live.add(*gang("g", 2, affinity=apart_from("g", HOST)))
    assert {live.node_of("g0"), live.node_of("g1")} == {"n1", "n2"}
    live.check(evicted=["a0", "b"])


def test_members_that_keep_each_other_out_evict_nobody(live: Live) -> None:
    """Both nodes are in one zone, so the second member could never start."""
    given = full_nodes(10, 10)
    for node in given[:2]:
        node["metadata"]["labels"][ZONE] = "a"
    live.start(*given, *gang("g", 2, affinity=apart_from("g", ZONE)))
    live.wait_until_refused("g1", "room for")
    live.check(pending=["g0", "g1"])


def test_recreated_member_joins_a_new_plan_that_evicts_no_more(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(*full_nodes(10, 10, 20), *gang("g", 2))
    live.wait_until_terminating("v0", "v1")
    live.delete("g1")
    live.wait_until("g0", "without its hold", lambda member: not condition(member, HOLD))
    live.add(gang("g", 2)[1])
    live.wait_until_refused("g1", "room is held")
    live.kubelet.termination_delay = 0
    live.check(evicted=["v0", "v1"])


def test_gangs_hold_survives_a_crash(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(*full_nodes(10, 10, 20), *gang("g", 2))
    live.wait_until_terminating("v0", "v1")
    live.kubelet.end("v0")
    live.restart_server()
    live.add(pod("a2", mib=16000, priority=10))
    assert not live.filter("a2", "n0", "n1", "n2")
    live.kubelet.end("v1")
    live.check(evicted=["v0", "v1"], pending=["a2"])


def fail_to_bind(live: Live, name: str, node: str, times: int) -> None:
    """Makes the scheduler's calls, without its pauses between them."""
    for _ in range(times):
        assert live.filter(name, "n0", "n1") == [node]
        assert "cannot bind" in live.bind(name, node)


def test_member_that_cannot_bind_gets_a_new_place(live: Live) -> None:
    binding = live.tap().fail('/binding.*"name":"n1"', 403)
    live.start(*full_nodes(10, 10), *gang("g", 2))
    binding.wait_until_hit()
    live.add(hami_node("spare", 1))
    assert {live.node_of("g0"), live.node_of("g1")} == {"n0", "spare"}
    live.check(evicted=["v0", "v1"])


def test_member_that_cannot_bind_anywhere_gives_its_card_up(live: Live) -> None:
    """Its sibling keeps running, and nobody else is evicted for it."""
    live.tap().fail("/pods/g1/binding", 403)
    live.add(*full_nodes(10, 10, 20), *gang("g", 2))
    live.start_server()
    (first,) = wait_for("the victims to go", lambda: live.filter("g0", "n0", "n1"))
    assert live.bind("g0", first) == ""
    fail_to_bind(live, "g1", "n1" if first == "n0" else "n0", times=8)
    live.add(pod("a2", mib=16000, priority=10))
    live.start_scheduler()
    live.wait_until_refused("g1", "keeps failing")
    live.check(evicted=["v0", "v1"], pending=["g1"])


def test_freed_cpu_is_kept_from_pods_without_a_gpu_until_the_whole_gang_can_start(live: Live) -> None:
    """No extender sees such a pod. Only the nominations keep it out, and the scheduler keeps one only while
    some node that would do runs a pod of lower priority, as a monitoring agent is."""
    live.kubelet.termination_delay = None
    agents = [resident(f"agent-{node}", 0, node=node, mib=0) for node in ("n0", "n1")]
    live.start(*full_nodes(10, 10, cpu="6"), *agents, *gang("g", 2, cpu="6"))
    live.wait_until_terminating("v0", "v1")
    live.add(pod("batch", cpu="6", priority=10))
    live.wait_until_refused("batch")
    live.kubelet.end("v0")
    for name in ("g0", "g1"):
        live.api.patch(PODS, name, {"metadata": {"labels": {"try": "again"}}})
    live.add(pod("later", cpu="6", priority=10))
    live.wait_until_refused("later")
    live.kubelet.end("v1")
    live.check(evicted=["v0", "v1"], pending=["batch", "later"])
