"""Volcano's meaning of who may be evicted, in `cardroomctl plan`."""

from collections.abc import Sequence

import pytest

from harness import dialects, objects
from harness.api import Json
from harness.processes import ROOT
from harness.programs import as_list, by_pod, ctl
from harness.volcano_objects import (
    MEMORY,
    NUMBER,
    gang,
    job,
    pod_group,
    queue,
    running_on,
    vgpu_node,
    vgpu_pod,
)


def plan(bodies: Sequence[Json], *, classes: bool = True) -> dict[str, Json]:
    implied = {c["metadata"]["name"]: c for body in bodies if (c := objects.implied_priority_class(body))}
    for pod in (body for body in bodies if body["kind"] == "Pod"):
        dialects.stored(pod, implied.get(pod["spec"].get("priorityClassName"), {}).get("value", 0))
    text = as_list([*bodies, *(implied.values() if classes else ())])
    decisions = by_pod(ctl("plan", "--snapshot", "-", "-o", "json", stdin=text))
    return {name.removeprefix("default/"): decision for name, decision in decisions.items()}


def victims(decision: Json) -> list[str]:
    return [name.split("/")[1] for name in decision["victims"]]


def full(cheap: list[Json]) -> list[Json]:
    """`cheap` has card 0, a dearer job has card 1, and p needs one of them."""
    return [vgpu_node("n1"), *cheap, *job("dear", 16000, 50, ("n1", 1)), *job("p", 16000, 100)]


def in_kube_system() -> list[Json]:
    bodies = job("a", 16000, 10, ("n1", 0))
    for body in bodies:
        body["metadata"]["namespace"] = "kube-system"
    return bodies


def without_group() -> list[Json]:
    pod = job("a", 16000, 10, ("n1", 0))[0]
    del pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"]
    return [pod]


CANDIDATES = {
    "an ordinary job": (job("a", 16000, 10, ("n1", 0)), "a"),
    "a pod with no PodGroup": (without_group(), "a"),
    "another queue's": (job("a", 16000, 10, ("n1", 0), queue="other"), "dear"),
    "one that opts out": (job("a", 16000, 10, ("n1", 0), labels={"volcano.sh/preemptable": "false"}), "dear"),
    "one that cools down": (
        job("a", 16000, 10, ("n1", 0), annotations={"volcano.sh/cooldown-time": "1h"}),
        "dear",
    ),
    "a system pod": (in_kube_system(), "dear"),
    "a low pod of a high job": (
        [running_on(vgpu_pod("a", "a", 16000, priority=10), "n1", [0]), pod_group("a", priority=200)],
        "dear",
    ),
}


@pytest.mark.parametrize("case", CANDIDATES)
def test_who_may_go(case: str) -> None:
    cheap, victim = CANDIDATES[case]
    assert victims(plan(full(cheap))["p"]) == [victim]


def test_without_the_classes_pods_rank_by_their_own_priority() -> None:
    assert victims(plan(full(CANDIDATES["a low pod of a high job"][0]), classes=False)["p"]) == ["a"]


def test_within_a_job_task_priority_decides() -> None:
    def member(name: str, rank: int) -> Json:
        return vgpu_pod(name, "g", 16000, annotations={"volcano.sh/task-priority": str(rank)})

    running = [running_on(member("low", 1), "n1", [0]), running_on(member("high", 9), "n1", [1])]
    assert victims(plan([vgpu_node("n1"), pod_group("g", 1), *running, member("p", 5)])["p"]) == ["low"]


def test_a_queue_that_would_refuse_the_job_evicts_nobody() -> None:
    for refusing, reason in (
        (queue("default", "Closed"), "queue default is Closed"),
        (queue("default", capability={MEMORY: "15000"}), "capability of volcano.sh/vgpu-memory"),
    ):
        decision = plan([refusing, *full(job("a", 16000, 10, ("n1", 0)))])["p"]
        assert (decision["outcome"], victims(decision)) == ("UNSCHEDULABLE", [])
        assert reason in decision["reason"]


def at_capability(**capability: str) -> list[Json]:
    return [
        queue(
            "default",
            capability={{"number": NUMBER, "mib": MEMORY}.get(k, k): v for k, v in capability.items()},
        ),
        vgpu_node("n1", 4),
        vgpu_node("n2", 4),
        *job("a", 2000, 10, ("n1", 0), cpu="1"),
        *job("b", 6000, 10, ("n2", 0), cpu="1"),
        *job("c", 2000, 20, ("n2", 0), cpu="4"),
    ]


@pytest.mark.parametrize(
    "capability, expected",
    [
        ({"number": "4"}, []),
        ({"number": "3"}, ["a"]),
        ({"mib": "10000"}, ["b"]),
        ({"cpu": "6"}, ["c"]),
        ({"number": "2"}, ["b", "c"]),
    ],
)
def test_the_cheapest_victims_make_room_in_a_full_queue(
    capability: dict[str, str], expected: list[str]
) -> None:
    decision = plan([*at_capability(**capability), *job("p", 4000, 100, cpu="2")])["p"]
    assert (victims(decision), decision["provenOptimal"]) == (expected, True)
    assert decision["outcome"] == ("PREEMPT" if expected else "PLACE")


def test_held_room_counts_in_the_queue() -> None:
    decisions = plan([*at_capability(number="4"), *job("p", 4000, 5), *job("q", 4000, 4)])
    assert [decision["outcome"] for decision in decisions.values()] == ["PLACE", "UNSCHEDULABLE"]


def test_a_gang_gets_the_room_that_the_queue_has_and_frees_the_rest() -> None:
    assert victims(plan([*at_capability(number="4"), *gang("p", 4000, 100, 2)])["p-0"]) == ["a"]
    assert plan([*at_capability(number="4"), *gang("p", 4000, 100, 5)])["p-0"]["outcome"] == "UNSCHEDULABLE"


def test_dialects_share_a_cluster() -> None:
    shared = objects.plain_node("old")
    for amounts in shared["status"]["capacity"], shared["status"]["allocatable"]:
        amounts |= {"volcano.sh/gpu-number": "2", "volcano.sh/gpu-memory": "32000"}

    def old(name: str, resource: str, amount: int, priority: int, index: str = "") -> Json:
        pod = objects.pod(
            name, priority=priority, annotations={"volcano.sh/gpu-index": index} if index else {}
        )
        pod["spec"]["containers"][0]["resources"]["limits"][f"volcano.sh/{resource}"] = str(amount)
        return objects.running(pod, "old") if index else pod

    decisions = plan(
        [
            *(vgpu_node("vgpu"), objects.hami_node("hami"), shared),
            *(old("a", "gpu-memory", 4000, 10, "0"), old("x", "gpu-memory", 4000, 200, "1")),
            *(old("whole", "gpu-number", 1, 100), old("part", "gpu-memory", 12000, 5)),
            *(objects.pod("h", mib=4000), *job("v", 4000, 0)),
        ]
    )
    assert {name: (d["node"], victims(d)) for name, d in decisions.items()} == {
        "whole": ("old", ["a"]),
        "part": ("old", []),
        "h": ("hami", []),
        "v": ("vgpu", []),
    }


def test_the_cluster_that_volcano_filled() -> None:
    decisions = by_pod(
        ctl("plan", "--snapshot", ROOT / "test" / "data" / "volcano-cluster.yaml", "-o", "json")
    )
    assert {name: victims(decision) for name, decision in decisions.items()} == {
        "research/deadline-0": ["sweep-0", "sweep-3", "sweep-4"],
        "serving/rerank-0": ["lab-2"],
        "serving/speech-0": ["class-4", "etl-0"],
        "notebooks/lab-9": [],
    }
