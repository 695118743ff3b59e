"""A short fault run, and proof that each of its checks can fail. `scripts/bench faults` makes a long one."""

import copy
import json

import pytest

from harness import dra
from harness.api import Json
from harness.checker import Checker
from harness.claim_checker import ClaimChecker
from harness.device_plugins import Share
from harness.dra_live import DraLive
from harness.fault_run import ALL_FAULTS, FaultRun
from harness.koordinator import annotated_gang
from harness.kubelet_node import Given
from harness.live import HOLD
from harness.objects import GPU, HAMI_ALLOCATED, HAMI_LOCK, REST, hami_node, pod, running
from harness.processes import Processes


def test_every_kind_of_fault_once(dra_live: DraLive, processes: Processes) -> None:
    run = FaultRun(dra_live, processes, seed=1)
    report = run.run(seconds=0)
    assert not report.problems, "\n".join([*report.problems, run.history.about(report.problems)])
    assert set(report.faults) == set(ALL_FAULTS) and report.started > 0 and report.evictions > 0
    assert report.claim_binds > 0 and report.claim_evictions > 0


def pending(name: str, priority: int, *victims: str, plan: int = 1, awaited: str = "") -> Json:
    body = pod(name, mib=16000, spec={"priority": priority})
    body["metadata"]["uid"] = name
    hold = {
        "created": plan,
        "node": "n1",
        "cards": [{"id": "GPU-n1-0"}],
        "victims": [{"uid": victim} for victim in victims],
    }
    hold["awaited"] = [*victims, awaited] if awaited else victims
    body["status"] = {
        "phase": "Pending",
        "conditions": [{"type": HOLD, "message": json.dumps(hold)}] * bool(victims or awaited),
    }
    return body


def bound(name: str, card: int) -> Json:
    return running(pending(name, 10), "n1", [card])


def evicted(victim: Json, preemptor: str) -> Json:
    body = copy.deepcopy(victim)
    body["metadata"] |= {"deletionTimestamp": "now", "deletionGracePeriodSeconds": 30}
    message = f"Preempted by pod default/{preemptor} ({preemptor}) on node n1"
    body["status"]["conditions"] = [{"type": "DisruptionTarget", "status": "True", "message": message}]
    return body


def exited(victim: Json) -> Json:
    return victim | {"status": {"phase": "Failed"}}


def with_hold(body: Json, holder: Json) -> Json:
    return body | {"status": body["status"] | {"conditions": holder["status"]["conditions"]}}


def failed_to_bind(body: Json) -> Json:
    refusal = {"type": "PodScheduled", "message": "cannot bind default/p to n1"}
    return body | {"status": body["status"] | {"conditions": [*body["status"]["conditions"], refusal]}}


def edited(body: Json, record: str) -> Json:
    return body | {"metadata": body["metadata"] | {"annotations": {HAMI_ALLOCATED: record}}}


A, B = bound("a", 0), bound("b", 1)
ONE_ROUND = [pending("p", 100, "a"), evicted(A, "p")]
FREED = [*ONE_ROUND, exited(ONE_ROUND[1])]
GIVEN_UP = [*FREED, pending("p", 100)]
HEIR = running(pending("p", 100), "n1", [0])
SECOND_ROUND = [pending("p", 100, "b", plan=2), evicted(B, "p")]


@pytest.mark.parametrize(
    "history, problem",
    [
        (ONE_ROUND, ""),
        ([bound("c", 0)], "GPU-n1-0 is over-committed"),
        ([edited(A, ""), bound("c", 0)], "GPU-n1-0 is over-committed"),
        ([edited(A, "GPU-n1-2,NVIDIA,16000,0:;"), bound("c", 2)], ""),
        ([*FREED, with_hold(HEIR, ONE_ROUND[0])], ""),
        ([*GIVEN_UP, HEIR], "freed for p was given up"),
        ([*GIVEN_UP, bound("lower", 0), *SECOND_ROUND], "in a second round"),
        ([*FREED, bound("late", 0), *SECOND_ROUND], ""),
        ([*FREED, failed_to_bind(ONE_ROUND[0]), pending("p", 100), HEIR], ""),
        ([*ONE_ROUND, pending("p", 100), FREED[2], HEIR], ""),
        ([evicted(A, "nobody")], "a was evicted for no pod"),
        ([pending("p", 10, "a"), evicted(A, "p")], "not of higher priority"),
        ([pending("p", 100, "a"), bound("p", 2), evicted(A, "p")], "no longer pending"),
        ([pending("p", 100, "b"), evicted(A, "p")], "did not name it"),
        (FREED + SECOND_ROUND, "b was evicted in a second round"),
        ([*FREED, pending("higher", 200, "a"), *SECOND_ROUND], ""),
        ([*FREED, pending("higher", 200), *SECOND_ROUND], ""),
        ([*FREED, pending("equal", 100), *SECOND_ROUND], "in a second round"),
        ([pending("higher", 200), bound("higher", 2), *FREED, *SECOND_ROUND], "in a second round"),
        ([pending("p", 100, "a"), pending("p", 100, "a", "b", plan=2), evicted(A, "p"), evicted(B, "p")], ""),
        ([pending("lower", 50, "a"), pending("p", 100, awaited="a"), evicted(A, "p")], ""),
        ([pending("p", 100, awaited="b"), evicted(A, "p")], "did not name it"),
        ([pending("p", 100, "a", awaited="b"), evicted(A, "p"), evicted(B, "p")], ""),
        ([pending("p", 100, "a", awaited="gone"), *FREED[1:], *SECOND_ROUND], "in a second round"),
    ],
)
def test_checker_judges_a_history(history: list[Json], problem: str) -> None:
    checker = Checker([hami_node("n1", 3)], slack=0.5)
    for second, body in enumerate([A, B, *history]):
        checker.see("MODIFIED", body, second)
    assert [problem in found for found in checker.problems] == [True] * bool(problem)


def test_checker_believes_the_kubelet_about_cards() -> None:
    given = {"a": Given("default/a", "n1", {"main": [Share("GPU-n1-1", 16000, 0)]}, 0)}
    checker = Checker([hami_node("n1")], slack=1, given=given)
    for body in (A, B):
        checker.see("MODIFIED", body, 0)
    assert checker.problems == ["GPU-n1-1 is over-committed: devmem 32000"]


def test_checker_finds_the_eviction_of_a_pod_that_was_to_be_spared() -> None:
    checker = Checker([hami_node("n1")], slack=1)
    checker.spare("a", "b is cheaper")
    for body in (A, B, *ONE_ROUND):
        checker.see("MODIFIED", body, 0)
    assert checker.problems == ["a was evicted for p, although b is cheaper"]


def rejected(name: str) -> Json:
    body = bound(name, 2)
    body["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "startTime": "1970-01-01T00:00:10Z",
    }
    return body


def test_checker_allows_an_outage_to_cost_one_pod() -> None:
    node = hami_node("n1", 3)
    checker = Checker([node], slack=1)
    for names in ("a", "bc"):
        checker.see_outage("n1")
        for name in names * 2:
            checker.see("MODIFIED", rejected(name), 10)
    assert checker.problems == ["c was lost on n1 in the same outage as b"]
    assert checker.left_over([node], [rejected("a")]) == []


@pytest.mark.parametrize("planned_at, resting", [(10.5, False), (11.5, True), (15.5, False)])
def test_checker_finds_a_plan_that_evicts_for_a_node_known_to_rest(planned_at: float, resting: bool) -> None:
    node = hami_node("n1", 3)
    checker = Checker([node], slack=1, rest_seconds=5)
    checker.see("MODIFIED", A, 0)
    checker.see("MODIFIED", rejected("lost"), 10)
    node["metadata"]["annotations"][REST] = "any"
    checker.see_node(node, 11)
    for body in (pending("p", 100, "a", plan=int(planned_at * 1000)), evicted(A, "p")):
        checker.see("MODIFIED", body, 16)
    assert checker.problems == ["a was evicted for p on n1, which was resting"] * resting


def test_checker_allows_a_second_round_once_the_first_node_has_lost_its_devices() -> None:
    node = hami_node("n1", 3)
    checker = Checker([node], slack=1)
    for body in (A, B, *FREED):
        checker.see("MODIFIED", body, 0)
    for devices in ("0", "30"):
        node["status"]["allocatable"][GPU] = devices
        checker.see_node(node, 1)
    for body in SECOND_ROUND:
        checker.see("MODIFIED", body, 2)
    assert checker.problems == []


def test_checker_finds_what_is_left_over() -> None:
    node, members = hami_node("n1"), [bound("g0", 0), bound("g1", 1)]
    checker = Checker([node], slack=1)
    assert checker.left_over([node], [A, B, pending("equal", 10)]) == []
    assert checker.left_over([node], [A, pending("equal", 10)]) == ["equal fits and is pending"]
    assert checker.left_over([node], [A, B, pending("p", 100, "a")]) == [
        "p has a hold",
        "p fits and is pending",
    ]
    annotated_gang("g", 2, members)
    checker.see("MODIFIED", evicted(members[0], "p"), 0)
    node["metadata"]["annotations"][HAMI_LOCK] = "any"
    assert checker.left_over([node], members[1:]) == ["n1 is locked", "g1 has outlived its gang"]


def test_claim_checker_finds_what_is_left_over() -> None:
    checker = ClaimChecker([dra.gpu_slice("n1", 1)])
    holder, held = dra.resident("a", 10, "n1", dra.request(), [dra.result("n1", "gpu-0")])
    wanted = dra.claim("c", dra.request())
    equal, higher = (dra.pod("p", ["c"], priority=priority) for priority in (10, 100))
    assert checker.left_over([held, wanted], [holder, equal]) == []
    assert checker.left_over([held, wanted], [holder, higher]) == ["p fits and is pending"]
    assert checker.left_over([held], []) == ["a is allocated for no bound pod"]
    assert checker.left_over([], [running(dra.pod("b"), "n1")]) == ["b is bound without a claim"]
