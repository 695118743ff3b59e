"""Volcano's extender calls against a real API server, with the test in Volcano's place."""

import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import volcano_conversations as conversations
from harness import objects
from harness.api import PODS, Json
from harness.control_plane import ControlPlane
from harness.kubelet import Kubelet
from harness.processes import Processes
from harness.programs import ctl
from harness.volcano import Site
from harness.volcano_objects import ALLOCATED, NODE, gang, job, minimal_crds, policy, queue, vgpu_node
from harness.waiting import wait_for

PENDING, ALLOCATED_STATUS, PIPELINED, RUNNING, RELEASING = 1, 2, 4, 32, 64
NEEDS_VICTIMS, UNRESOLVABLE, SKIP = 2, 3, 5


class Caller(Site):
    """The objects exist before the server starts, so it has seen them all."""

    def __init__(self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet, *bodies: Json) -> None:
        cluster.add(*minimal_crds(), *bodies)
        super().__init__(processes, cluster, kubelet)

    def call(self, verb: str, body: object) -> Any:
        return self.shim.post(f"/volcano/{verb}", body)

    def task(self, name: str, status: int = PENDING, node: str = "") -> Json:
        pod = self.api.get(PODS, name)
        on = node or pod["spec"].get("nodeName", "")
        identity = {"UID": pod["metadata"]["uid"], "Namespace": "default", "Name": name}
        return {**identity, "NodeName": on, "Status": status, "Pod": pod}

    def code(self, name: str, node: str) -> int:
        """0 if the node passes."""
        return int(self.call("predicate", {"task": self.task(name), "node": {"Name": node}}).get("code", 0))

    def victims(self, name: str, *evictees: str, verb: str = "preemptable") -> list[str]:
        body = {"evictor": self.task(name), "evictees": [self.task(other, RUNNING) for other in evictees]}
        return [victim["Name"] for victim in self.call(verb, body)["victims"]]

    def allocate(self, name: str, status: int, node: str = "") -> str:
        """The veto, if any."""
        return str(self.call("allocate", {"task": self.task(name, status, node)}).get("errorMessage", ""))

    def deallocate(self, name: str, status: int) -> None:
        assert self.call("deallocate", {"task": self.task(name, status)}) == {}

    def close(self) -> None:
        assert self.call("close", {}) == {}

    def expect_no_plan(self) -> None:
        assert self.server.reservations() == [] and self.terminating() == set()


Parts = tuple[Processes, ControlPlane, Kubelet]


@pytest.fixture
def parts(processes: Processes, cluster: ControlPlane, kubelet: Kubelet) -> Parts:
    return processes, cluster, kubelet


def gist(reply: Json) -> object:
    """What Volcano acts on."""
    if "victims" in reply:
        return reply["status"], reply["victims"]
    return reply.get("code"), reply.get("nodeScore"), "errorMessage" in reply


def replay(site: Caller, calls: conversations.Round) -> None:
    """Makes the calls of one round, and then carries out what Volcano has not taken back."""
    standing: dict[str, Json] = {}
    for index, call in enumerate(calls):
        reply = site.call(call["verb"], call["request"])
        assert gist(reply) == gist(call["reply"]), f"call {index}, {call['verb']}"
        if call["verb"] in ("allocate", "deallocate"):
            standing[call["request"]["task"]["Name"]] = call["request"]["task"]
    for name, task in standing.items():
        if task["Status"] == RELEASING:
            assert name not in site.terminating(), "the server has evicted a victim of Volcano's"
            site.api.delete(PODS, name)
        elif task["Status"] == ALLOCATED_STATUS:
            site.api.bind(name, task["NodeName"])


@pytest.mark.parametrize("path", sorted(conversations.FOLDER.iterdir()), ids=lambda path: str(path.name))
def test_a_recorded_conversation(parts: Parts, path: Path) -> None:
    situation = conversations.SITUATIONS[path.name.split(".")[0]]
    site = Caller(*parts, *situation.running, *situation.pending)
    uids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in site.api.list(PODS)}
    first, *later = conversations.load(path, uids)
    replay(site, first)
    assert site.leftovers() == set()
    if not situation.starts:
        site.expect_no_plan()
        return
    waiting, binding = later
    site.expect_victims(*situation.victims)
    replay(site, waiting)
    assert site.leftovers() == set() and site.pending() == set(situation.starts)
    site.end(*situation.victims)
    wait_for("the room", lambda: "WAITING" not in json.dumps(site.server.reservations()))
    replay(site, binding)
    site.expect_running(*situation.starts)
    assert site.terminating() == set()


def two_full_nodes() -> list[Json]:
    return [
        vgpu_node("n1", 1),
        vgpu_node("n2", 1),
        *job("a", 10000, 10, ("n1", 0)),
        *job("b", 10000, 20, ("n2", 0)),
    ]


def test_the_server_evicts_only_when_the_round_closes(parts: Parts) -> None:
    site = Caller(*parts, *two_full_nodes(), *job("p", 8000, 100))
    assert (site.code("p", "n1"), site.code("p", "n2")) == (NEEDS_VICTIMS, SKIP)
    ranked = site.call("prioritize", {"task": site.task("p"), "nodes": [{"Name": "n2"}, {"Name": "n1"}]})
    assert ranked == {"nodeScore": {"n1": 100, "n2": 0}}
    assert "not free yet" in site.allocate("p", ALLOCATED_STATUS, "n1")
    assert "has not offered" in site.allocate("p", PIPELINED, "n1")
    assert (site.victims("p", "b"), site.victims("p", "a")) == ([], ["a"])
    assert "another node" in site.allocate("p", PIPELINED, "n2")
    assert site.victims("p", "a") == ["a"]
    assert site.allocate("p", PIPELINED, "n1") == site.allocate("p", PIPELINED, "n1") == ""
    assert len(site.server.reservations()) == 1 and site.terminating() == set()
    site.close()
    site.expect_victims("a")


def test_a_node_takes_one_job_at_a_time_and_none_after_a_pod_has_vanished(parts: Parts) -> None:
    site = Caller(*parts, vgpu_node("n1"), *job("p", 1000, 0), *job("q", 2000, 0))
    parts[2].hold_starts()
    assert site.allocate("p", ALLOCATED_STATUS, "n1") == ""
    assert "default/p, which is being bound" in site.allocate("q", ALLOCATED_STATUS, "n1")
    site.close()
    site.api.bind("p", "n1")
    site.api.delete(PODS, "p", grace=0)
    wait_for("the deletion", lambda: "default/p (deleted" in site.allocate("q", ALLOCATED_STATUS, "n1"))
    assert ALLOCATED not in objects.annotations_of(site.api.get(PODS, "q"))


def test_the_members_of_a_gang_share_a_turn_and_their_records_are_in_order(parts: Parts) -> None:
    site = Caller(*parts, vgpu_node("n1", 3), *gang("p", 16000, 0, 3))
    order = ["p-2", "p-0", "p-1"]
    assert [site.allocate(name, ALLOCATED_STATUS, "n1") for name in order] == ["", "", ""]
    site.close()
    for name in order:
        site.api.bind(name, "n1")
    site.expect_running(*order)


@pytest.mark.parametrize(
    "order", [("p-2", "p-0", "p-1"), ("p-1", "p-0", "p-2"), ("p-2", "p-0")], ids="+".join
)
def test_members_whose_bindings_overtake_each_other_are_charged_with_what_they_have(
    parts: Parts, order: tuple[str, ...]
) -> None:
    """Each is admitted before the next is bound. In the last case one Binding fails."""
    site = Caller(*parts, vgpu_node("n1", 3), *gang("p", 16000, 0, 3))
    assert [site.allocate(f"p-{index}", ALLOCATED_STATUS, "n1") for index in range(3)] == ["", "", ""]
    site.close()
    for name in order:
        site.api.bind(name, "n1")
        site.expect_running(name)
    if "p-1" not in order:
        site.code("p-1", "n1")  # Volcano asks about it again.
    assert site.accept_swaps() == {name for index, name in enumerate(order) if name != f"p-{index}"}
    (node,) = ctl("cards", "-o", "json", "--server", site.server.address).json()["nodes"]
    charged = {name: card["id"] for card in node["cards"] for name in order if name in json.dumps(card)}
    assert charged == {
        given.pod.removeprefix("default/"): given.shares[0].card for given in parts[2].given.values()
    }


def test_a_gang_that_is_placed_in_part_evicts_nobody(parts: Parts) -> None:
    site = Caller(*parts, *two_full_nodes(), *gang("p", 12000, 100, 2))
    node, victim = ("n1", "a") if site.code("p-0", "n1") == NEEDS_VICTIMS else ("n2", "b")
    assert site.victims("p-0", victim) == [victim]
    assert site.allocate("p-0", PIPELINED, node) == ""
    site.close()
    site.expect_no_plan()


def test_nobody_is_evicted_after_a_call_was_lost(parts: Parts) -> None:
    site = Caller(*parts, *two_full_nodes(), *job("p", 8000, 100))
    assert site.victims("p", "a") == ["a"] and site.allocate("p", PIPELINED, "n1") == ""
    assert "errorMessage" in site.call("deallocate", {"task": site.task("p", 4096)})
    site.close()
    site.expect_no_plan()


def test_an_eviction_that_the_plan_does_not_need_is_vetoed(parts: Parts) -> None:
    site = Caller(*parts, *two_full_nodes(), *job("c", 1000, 10, ("n1", 0)), *job("p", 8000, 100))
    assert site.victims("p", "a", "c") == ["a"]
    site.deallocate("c", RELEASING)
    assert "default/c is no part of the plan" in site.allocate("p", PIPELINED, "n1")


def test_reclaim_is_accepted_only_if_volcanos_own_evictions_suffice(parts: Parts) -> None:
    site = Caller(
        *parts,
        queue("other"),
        vgpu_node("n1", 1),
        *job("a", 10000, 200, ("n1", 0), queue="other"),
        *job("p", 8000, 10),
    )
    assert site.code("p", "n1") == NEEDS_VICTIMS and site.victims("p", "a") == []
    assert site.victims("p", "a", verb="reclaimable") == ["a"]
    assert site.allocate("p", PIPELINED, "n1") != ""
    assert site.victims("p", "a", verb="reclaimable") == ["a"]
    site.deallocate("a", RELEASING)
    assert site.allocate("p", PIPELINED, "n1") == ""


def test_a_node_that_volcano_never_offers_is_given_up(parts: Parts) -> None:
    site = Caller(*parts, *two_full_nodes(), *job("p", 8000, 100))

    def planned_on_n2() -> bool:
        code = site.code("p", "n2")
        site.close()
        return code == NEEDS_VICTIMS

    assert not planned_on_n2()
    wait_for("the plan to move", planned_on_n2)


def test_an_approved_plan_is_carried_out_by_the_next_round(parts: Parts) -> None:
    site = Caller(*parts, *two_full_nodes(), *job("p", 8000, 100))
    site.server.process.kill()
    site.cluster.add(policy(mode="OnApproval"))
    site.server.process.start()
    site.shim.wait_until_ready()
    assert site.code("p", "n1") == UNRESOLVABLE and site.victims("p", "a") == []
    site.close()
    (plan,) = site.server.call("Cluster/ListPlans", {})["plans"]
    assert ctl("approve", plan["id"], "--server", site.server.address).code == 0
    site.expect_no_plan()
    assert site.victims("p", "a") == ["a"] and site.allocate("p", PIPELINED, "n1") == ""
    site.close()
    site.expect_victims("a")


def test_an_allocation_stays_only_on_a_pod_that_is_bound(parts: Parts) -> None:
    site = Caller(*parts, vgpu_node("n1", 1), *gang("p", 8000, 10, 2))

    def allocate_first() -> None:
        assert site.code("p-0", "n1") == 0 and site.allocate("p-0", ALLOCATED_STATUS, "n1") == ""
        notes = objects.annotations_of(site.api.get(PODS, "p-0"))
        assert (notes[NODE], notes[ALLOCATED]) == ("n1", "GPU-n1-0,NVIDIA,8000,0:")

    # Taken back.
    allocate_first()
    stale = site.task("p-0", ALLOCATED_STATUS, "n1")
    site.deallocate("p-0", PENDING)
    assert site.leftovers() == set()
    site.expect_no_plan()
    # Volcano's copy still has it, and its Binding would carry that.
    assert "earlier allocation" in site.call("allocate", {"task": stale})["errorMessage"]
    # The gang is complete only with a member that waits, so Volcano neither binds it nor takes it back.
    allocate_first()
    assert site.allocate("p-1", PIPELINED, "n1") == ""
    site.close()
    assert site.leftovers() == set()
    # A bind may be in flight, until Volcano asks about the pod again. Even a new server sees to that.
    allocate_first()
    assert site.allocate("p-1", ALLOCATED_STATUS, "n1") == ""
    site.close()
    site.close()
    assert site.leftovers() == {"p-0", "p-1"}
    site.api.bind("p-1", "n1")
    site.expect_running("p-1")
    site.server.process.kill()
    site.server.process.start()
    site.shim.wait_until_ready()
    assert site.code("p-0", "n1") == 0 and site.leftovers() == set()
    assert ALLOCATED in objects.annotations_of(site.api.get(PODS, "p-1"))


def test_with_the_server_down_only_pods_without_a_gpu_pass(parts: Parts) -> None:
    site = Caller(*parts, vgpu_node("n1", 1), *job("p", 8000, 10), *job("cpu", 0, 10, cpu="1"))
    for _ in ("up", "down"):
        assert site.code("cpu", "n1") == 0 and site.allocate("cpu", ALLOCATED_STATUS, "n1") == ""
        assert site.call("preemptable", {"evictor": site.task("cpu"), "evictees": None})["status"] == 0
        site.server.process.kill()
    assert site.code("p", "n1") == UNRESOLVABLE and "unavailable" in site.allocate(
        "p", ALLOCATED_STATUS, "n1"
    )
    assert site.call("preemptable", {"evictor": site.task("p"), "evictees": None}) == {
        "status": 1,
        "victims": [],
    }


def spoiled(value: Any, depth: int) -> Iterator[Any]:
    """Copies with one part missing, null or of another type."""
    yield from (None, 7, "", "unknown", [], {}, [None])
    if depth and isinstance(value, dict):
        for key in value:
            yield {name: part for name, part in value.items() if name != key}
            yield from ({**value, key: part} for part in spoiled(value[key], depth - 1))
    elif depth and isinstance(value, list) and value:
        yield from ([part, *value[1:]] for part in spoiled(value[0], depth - 1))


def test_bad_bodies_never_pass_a_pod_that_has_no_card(parts: Parts) -> None:
    site = Caller(*parts, vgpu_node("n1", 1), *job("x", 16000, 200, ("n1", 0)), *job("p", 8000, 100))
    task, node = site.task("p"), {"Name": "n1", "Tasks": None}
    task["Resreq"] = {"ScalarResources": {"volcano.sh/vgpu-number": 1000}}
    task["Pod"] = {key: task["Pod"][key] for key in ("metadata", "spec")}
    stranger = copy.deepcopy(task)
    stranger["UID"] = stranger["Pod"]["metadata"]["uid"] = "not-in-the-cluster"
    evictees = [site.task("x", RUNNING)]
    for pod in (task, stranger):
        placed = {**pod, "NodeName": "n1", "Status": ALLOCATED_STATUS}
        bodies = {
            "predicate": {"task": pod, "node": node},
            "prioritize": {"task": pod, "nodes": [node, node]},
            "preemptable": {"evictor": pod, "evictees": evictees},
            "reclaimable": {"evictor": pod, "evictees": evictees},
            "allocate": {"task": placed},
            "deallocate": {"task": pod},
        }
        for verb, whole in bodies.items():
            text = json.dumps(whole).encode()
            cut = [text[:end] + tail for end in range(0, len(text) - 2, 151) for tail in (b"", b"}", b'"}}')]
            cut += [text.replace(b": {", b": n{", 1), text.replace(b'"Resreq": {', b'"Resreq": {""}')]
            for body in (
                *(json.dumps(body).encode() for body in spoiled(whole, 3)),
                *cut,
                b"\xff",
                b"[" * 9999,
            ):
                status, answer = site.shim.request("POST", f"/volcano/{verb}", body)
                reply = json.loads(answer)
                assert status == 200
                refused = {
                    "predicate": reply.get("status") and reply.get("code") == UNRESOLVABLE,
                    "prioritize": "nodeScore" in reply and not any(reply["nodeScore"].values()),
                    "allocate": reply.get("errorMessage"),
                    "deallocate": True,
                }.get(verb, reply == {"status": 1, "victims": []})
                assert refused, (verb, body, reply)
            site.close()
    site.expect_no_plan()
    assert site.leftovers() == set()


def test_an_unknown_node_or_status_is_refused_beside_free_cards(parts: Parts) -> None:
    site = Caller(*parts, vgpu_node("n1", 1), *job("p", 8000, 100))
    assert site.code("p", "nowhere") == UNRESOLVABLE
    assert site.allocate("p", ALLOCATED_STATUS, "nowhere") != ""
    assert "task.Status: 3" in site.allocate("p", 3, "n1")
    assert (
        "unreadable"
        in site.call("allocate", {"task": {**site.task("p", 2, "n1"), "Pod": None}})["errorMessage"]
    )
    assert site.leftovers() == set()
    site.expect_no_plan()
