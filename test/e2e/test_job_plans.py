"""Jobs that declare no gang, as preemptors, through `cardroomctl plan`."""

import pytest

from harness import objects
from harness.api import Json
from harness.dialects import HAMI
from harness.programs import plan, victims_of

KUBEFLOW = {"training.kubeflow.org/job-name": "train"}
LEADER_WORKER_SET = {
    "leaderworkerset.sigs.k8s.io/name": "lws",
    "leaderworkerset.sigs.k8s.io/group-index": "0",
}
JOB_SET = {"jobset.sigs.k8s.io/jobset-name": "set"}
every_kind = pytest.mark.parametrize("labels", [KUBEFLOW, LEADER_WORKER_SET, JOB_SET])


def workers(labels: dict[str, str], count: int, prefix: str = "w") -> list[Json]:
    pods = [HAMI.pending(f"{prefix}{index}", 16000, 100) for index in range(count)]
    for pod in pods:
        pod["metadata"]["labels"] |= labels
    return pods


def node(cards: int, *priorities: int) -> list[Json]:
    running = [
        HAMI.running(f"r{card}", 16000, priority, card=card) for card, priority in enumerate(priorities)
    ]
    return [*HAMI.node("n1", cards), *running]


def outcomes(decisions: dict[str, Json]) -> dict[str, str]:
    return {name.removeprefix("default/"): decision["outcome"] for name, decision in decisions.items()}


@every_kind
def test_it_evicts_only_if_all_of_it_then_fits(labels: dict[str, str]) -> None:
    assert set(outcomes(plan(*node(3, 10, 10, 200), *workers(labels, 3))).values()) == {"UNSCHEDULABLE"}
    decisions = plan(*node(3, 10, 10, 200), *workers(labels, 2))
    assert [victims_of(one) for one in decisions.values()] == [["r0", "r1"]] * 2


def test_free_room_is_still_taken_by_a_part() -> None:
    decisions = plan(*node(3, 10, 200), *workers(KUBEFLOW, 3))
    assert sorted(outcomes(decisions).values()) == ["PLACE", "UNSCHEDULABLE", "UNSCHEDULABLE"]


def test_a_begun_job_comes_before_an_older_one() -> None:
    older = workers({"training.kubeflow.org/job-name": "older"}, 2, "a")
    for pod in older:
        pod["metadata"]["creationTimestamp"] = objects.timestamp(9000)
    first = HAMI.running("first", 16000, 100)
    first["metadata"]["labels"] |= KUBEFLOW
    decisions = plan(*node(3), first, *older, *workers(KUBEFLOW, 1))
    assert outcomes(decisions)["w0"] == "PLACE"
    # Where the begun job cannot be completed yet, the next is not begun in part.
    rest = workers(KUBEFLOW, 1)
    rest[0]["spec"]["containers"] = [objects.container(gpus=2, mib=16000)]
    assert set(outcomes(plan(*node(2), first, *older, *rest)).values()) == {"UNSCHEDULABLE"}


def test_it_waits_for_the_pods_that_it_says_it_has() -> None:
    pods = workers(KUBEFLOW, 2)
    for pod in pods:
        pod["spec"]["containers"][0]["env"] = [{"name": "PET_NNODES", "value": "3"}]
    decision = plan(*node(3, 10, 10, 10), *pods)["default/w0"]
    assert decision["outcome"] == "UNSCHEDULABLE"
    assert "job default/train still lacks 1 pod" in decision["reason"]


def test_a_job_whose_pods_are_still_being_made_evicts_nobody() -> None:
    pods = workers(KUBEFLOW, 2)
    pods[1]["metadata"]["creationTimestamp"] = "2040-01-01T00:00:00Z"
    snapshot = [*node(2, 10, 10), *pods]
    early = plan(*snapshot, arguments=["--now", "2040-01-01T00:00:01Z"])["default/w0"]
    assert "more pods of job default/train may be on their way" in early["reason"]
    assert plan(*snapshot, arguments=["--now", "2040-01-01T00:00:03Z"])["default/w0"]["outcome"] == "PREEMPT"


def test_a_spare_pod_evicts_only_once_the_others_have_room() -> None:
    head, worker = workers({"ray.io/cluster": "ray"}, 2)
    worker["metadata"]["labels"]["ray.io/node-type"] = "worker"
    assert set(outcomes(plan(*node(2, 10, 10), head, worker)).values()) == {"PREEMPT"}
    head["spec"]["containers"] = [objects.container(gpus=3, mib=16000)]
    decision = plan(*node(2, 10, 10), head, worker)["default/w1"]
    assert "default/w0 of job default/ray has no room yet" in decision["reason"]
