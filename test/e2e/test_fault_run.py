"""A short fault run, and proof that each of its checks can fail. `scripts/bench faults` makes a long one."""

import copy
import json

import pytest

from harness.api import Json
from harness.checker import Checker
from harness.fault_run import ALL_FAULTS, FaultRun
from harness.koordinator import annotated_gang
from harness.live import HOLD, Live
from harness.objects import HAMI_LOCK, hami_node, pod, running
from harness.processes import Processes


def test_every_kind_of_fault_once(live: Live, processes: Processes) -> None:
    run = FaultRun(live, processes, seed=1)
    report = run.run(seconds=0)
    assert not report.problems, "\n".join([*report.problems, run.history.about(report.problems)])
    assert set(report.faults) == set(ALL_FAULTS) and report.binds > 0 and report.evictions > 0


def pending(name: str, priority: int, *victims: str, plan: int = 1, awaited: str = "") -> Json:
    body = pod(name, mib=16000, spec={"priority": priority})
    body["metadata"]["uid"] = name
    hold = {"created": plan, "node": "n1", "victims": [{"uid": victim} for victim in victims]}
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


A, B = bound("a", 0), bound("b", 1)
ONE_ROUND = [pending("p", 100, "a"), evicted(A, "p")]
SECOND_ROUND = [pending("p", 100, "b", plan=2), evicted(B, "p")]


@pytest.mark.parametrize(
    "history, problem",
    [
        (ONE_ROUND, ""),
        ([bound("c", 0)], "GPU-n1-0 is over-committed"),
        ([evicted(A, "nobody")], "a was evicted for no pod"),
        ([pending("p", 10, "a"), evicted(A, "p")], "not of higher priority"),
        ([pending("p", 100, "a"), bound("p", 2), evicted(A, "p")], "no longer pending"),
        ([pending("p", 100, "b"), evicted(A, "p")], "did not name it"),
        (ONE_ROUND + SECOND_ROUND, "b was evicted in a second round"),
        ([*ONE_ROUND, pending("higher", 200, "a"), *SECOND_ROUND], ""),
        ([*ONE_ROUND, pending("higher", 200), *SECOND_ROUND], ""),
        ([*ONE_ROUND, pending("equal", 100), *SECOND_ROUND], "in a second round"),
        ([pending("higher", 200), bound("higher", 2), *ONE_ROUND, *SECOND_ROUND], "in a second round"),
        ([pending("p", 100, "a"), pending("p", 100, "a", "b", plan=2), evicted(A, "p"), evicted(B, "p")], ""),
        ([pending("lower", 50, "a"), pending("p", 100, awaited="a"), evicted(A, "p")], ""),
        ([pending("p", 100, awaited="b"), evicted(A, "p")], "did not name it"),
        ([pending("p", 100, "a", awaited="b"), evicted(A, "p"), evicted(B, "p")], ""),
        ([pending("p", 100, "a", awaited="gone"), evicted(A, "p"), *SECOND_ROUND], "in a second round"),
    ],
)
def test_checker_judges_a_history(history: list[Json], problem: str) -> None:
    checker = Checker([hami_node("n1", 3)], slack=0.5)
    for second, body in enumerate([A, B, *history]):
        checker.see("MODIFIED", body, second)
    assert [problem in found for found in checker.problems] == [True] * bool(problem)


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
