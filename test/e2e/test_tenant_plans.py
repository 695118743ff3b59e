"""What a tenant writes gains it nothing over other tenants, as read from a snapshot."""

import json
from collections.abc import Callable

import pytest

from harness import objects
from harness.api import Json
from harness.gangs import group, policy
from harness.koordinator import GANG, QUOTA
from harness.live import resident, urgent
from harness.objects import budget, hami_node, plain_node, priority_class, running, timestamp
from harness.programs import as_list, by_pod, ctl, plan, victims_of

YEAR = 365 * 24 * 3600


def ranked(body: Json, namespace: str = "default") -> Json:
    """With the priority and the resource version that an API server gives it."""
    body["spec"]["priority"] = int(body["spec"].pop("priorityClassName", "-0").rpartition("-")[2])
    body["metadata"] |= {"namespace": namespace, "resourceVersion": "1"}
    return body


def decide(*bodies: Json) -> Json:
    return plan(*bodies, ranked(urgent()))["default/p"]


def in_gang(body: Json, *groups: str) -> Json:
    body["metadata"]["annotations"] |= {
        f"{GANG}/name": "g",
        f"{GANG}/min-available": "1",
        f"{GANG}/groups": json.dumps(groups),
    }
    return body


@pytest.mark.parametrize(
    ("low_lists", "high_lists", "victims"),
    [(["b/g"], [], ["a/low"]), ([], ["a/g"], ["a/low"]), (["b/g"], ["a/g"], [])],
    ids=["hides", "is-claimed", "mutual"],
)
def test_link_across_namespaces_needs_both_sides(
    low_lists: list[str], high_lists: list[str], victims: list[str]
) -> None:
    low = in_gang(ranked(resident("low", 0), "a"), *low_lists)
    high = in_gang(ranked(resident("high", 200, card=1), "b"), *high_lists)
    assert decide(hami_node("n1"), low, high)["victims"] == victims


def test_pending_gang_does_not_hold_up_one_that_it_lists() -> None:
    huge = in_gang(ranked(urgent("huge", mib=99000), "a"), "default/g")
    small = in_gang(ranked(urgent("small"), "b"), "default/g")
    decisions = plan(hami_node("n1"), huge, small, in_gang(ranked(urgent())))
    assert {pod: (d["outcome"], d["gang"]) for pod, d in decisions.items()} == {
        "a/huge": ("UNSCHEDULABLE", "a/g"),
        "b/small": ("PLACE", "b/g"),
        "default/p": ("PLACE", "default/g"),
    }


GROUPS = {
    "volcano": ("scheduling.volcano.sh/v1beta1", "scheduling.k8s.io/group-name"),
    "kai-scheduler": ("scheduling.run.ai/v2alpha2", "pod-group-name"),
}


@pytest.mark.parametrize("owner", GROUPS)
@pytest.mark.parametrize("scheduler", [*GROUPS, "default-scheduler", "koord-scheduler"])
def test_group_priority_counts_under_its_own_scheduler_only(owner: str, scheduler: str) -> None:
    api, annotation = GROUPS[owner]
    spec = {"minMember": 1, "priorityClassName": "top"}
    pod_group = {"apiVersion": api, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}

    def member(body: Json) -> Json:
        body["metadata"]["annotations"][annotation] = "g"
        body["spec"]["schedulerName"] = scheduler
        return ranked(body)

    given = [hami_node("n1", 1), priority_class("top", 1000), pod_group]
    assert victims_of(decide(*given, member(resident("t", 0)))) == ([] if scheduler == owner else ["t"])
    asking = plan(*given, ranked(resident("a", 10)), member(objects.pod("t", mib=16000)))["default/t"]
    assert victims_of(asking) == (["a"] if scheduler == owner else [])


def owned_by(api: str, kind: str) -> Callable[[Json], object]:
    owner = {"apiVersion": api, "kind": kind, "name": "x", "uid": "x", "controller": True}
    return lambda pod: pod["metadata"].update(ownerReferences=[owner])


DISGUISES: dict[str, Callable[[Json], object]] = {
    "made-up-daemon-set": owned_by("example.com/v1", "DaemonSet"),
    "owned-by-a-node": owned_by("v1", "Node"),
    "endless-grace": lambda pod: pod["spec"].update(terminationGracePeriodSeconds=2**63 - 1),
    "many-labels": lambda pod: pod["metadata"]["labels"].update({f"l{i}": "" for i in range(60000)}),
    "many-containers": lambda pod: pod["spec"]["containers"].extend(
        objects.container(f"c{i}") for i in range(300)
    ),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_no_disguise_protects_a_pod_or_blocks_its_node(disguise: str) -> None:
    tenant = ranked(resident("t", 0, cpu="1"))
    DISGUISES[disguise](tenant)
    bodies = [hami_node("n1"), tenant, ranked(urgent("first", cpu="1")), ranked(urgent("second", cpu="1"))]
    decisions = by_pod(ctl("plan", "--snapshot", "-", "-o", "json", stdin=as_list(bodies)))
    assert [victims_of(decision) for decision in decisions.values()] == [[], ["t"]]


def test_real_daemon_set_is_no_victim() -> None:
    daemon = ranked(resident("t", 0))
    owned_by("apps/v1", "DaemonSet")(daemon)
    assert decide(hami_node("n1", 1), daemon)["outcome"] == "UNSCHEDULABLE"


@pytest.mark.parametrize(("marks_count", "victims"), [(True, []), (False, ["t"])])
def test_daemon_set_of_open_kruise_is_only_a_mark(marks_count: bool, victims: list[str]) -> None:
    daemon = ranked(resident("t", 0))
    owned_by("apps.kruise.io/v1alpha1", "DaemonSet")(daemon)
    policies = [] if marks_count else [policy(doNotPreemptNamespaces=[])]
    assert victims_of(decide(hami_node("n1", 1), daemon, *policies)) == victims


@pytest.mark.parametrize("stranger_runs", [True, False], ids=["to-block", "to-evict"])
@pytest.mark.parametrize("scheduler", ["default-scheduler", "koord-scheduler"])
def test_quota_label_counts_under_its_own_scheduler_only(scheduler: str, stranger_runs: bool) -> None:
    quota = group("scheduling.sigs.k8s.io/v1alpha1", "team", "ElasticQuota", max={objects.GPU: "1"})
    running_pod, asking = ranked(resident("a", 10)), ranked(urgent())
    for body, foreign in ((running_pod, stranger_runs), (asking, not stranger_runs)):
        body["metadata"]["labels"][QUOTA] = "team"
        body["spec"]["schedulerName"] = scheduler if foreign else "koord-scheduler"
    decision = plan(hami_node("n1", 4), quota, running_pod, asking)["default/p"]
    assert victims_of(decision) == (["a"] if scheduler == "koord-scheduler" else [])


def test_member_on_a_made_up_node_does_not_protect_its_gang() -> None:
    members = [ranked(resident("t", 0)), ranked(resident("ghost", 0, node="nowhere", mib=0))]
    members[1]["status"] = {"phase": "Pending"}
    for member in members:
        in_gang(member)["metadata"]["annotations"][f"{GANG}/min-available"] = "2"
    assert victims_of(decide(hami_node("n1", 1), *members)) == ["t"]


@pytest.mark.parametrize(
    ("namespace", "marks_count", "victims"),
    [("kai-resource-reservation", False, []), ("custom", True, []), ("tenant", False, ["tenant/holder"])],
)
def test_kai_reservation_pod_is_no_victim_and_its_labels_are_only_a_mark(
    namespace: str, marks_count: bool, victims: list[str]
) -> None:
    labels = {"app": "kai-resource-reservation", "runai-gpu-group": "g"}
    holder = ranked(running(objects.pod("holder", gpus=1, labels=labels), "n1"), namespace)
    policies = [] if marks_count else [policy(doNotPreemptNamespaces=[])]
    asking = ranked(objects.pod("p", gpus=1, priority=100))
    assert plan(plain_node("n1", 1), holder, asking, *policies)["default/p"]["victims"] == victims


@pytest.mark.parametrize("allowed", [0, 1])
def test_copies_of_a_budget_count_a_victim_once(allowed: int) -> None:
    def pair(app: str, priority: int, card: int) -> list[Json]:
        return [ranked(resident(f"{app}{i}", priority, card=card, mib=8000, app=app)) for i in range(2)]

    copies = [budget(f"copy{i}", {"app": "low"}, allowed) for i in range(10)]
    pods = [*pair("low", 0, 0), *pair("high", 50, 1)]
    decision = decide(hami_node("n1"), *pods, *copies, budget("one", {"app": "high"}, allowed))
    assert (victims_of(decision), decision["cost"]["budgetViolationCount"]) == (["low0", "low1"], 2 - allowed)


def slow(body: Json, terminating_for: int | None = None, grace: int = YEAR) -> Json:
    body["spec"]["terminationGracePeriodSeconds"] = grace
    if terminating_for is not None:
        body["metadata"] |= {
            "deletionTimestamp": timestamp(terminating_for - grace),
            "deletionGracePeriodSeconds": grace,
        }
    return ranked(body)


@pytest.mark.parametrize(
    ("terminating_for", "other_priority", "outcome", "victims"),
    [
        (None, 50, "PREEMPT", ["other"]),
        (None, 200, "PREEMPT", ["slow"]),
        (300, 50, "WAIT", []),
        (900, 50, "PREEMPT", ["other"]),
        (900, 200, "WAIT", []),
    ],
)
def test_slow_pod_is_the_last_resort(
    terminating_for: int | None, other_priority: int, outcome: str, victims: list[str]
) -> None:
    pods = [slow(resident("slow", 0), terminating_for), ranked(resident("other", other_priority, card=1))]
    decision = decide(hami_node("n1"), *pods)
    assert (decision["outcome"], victims_of(decision)) == (outcome, victims)


def test_nobody_is_evicted_on_the_chance_that_a_slow_pod_leaves() -> None:
    shared = [slow(resident("slow", 0, mib=1000), 5), ranked(resident("a", 10, mib=15000))]
    assert victims_of(decide(hami_node("n1"), *shared, ranked(resident("other", 50, card=1)))) == ["other"]


@pytest.mark.parametrize("terminating_for", [None, 86400])
def test_eleven_minutes_beat_a_year(terminating_for: int | None) -> None:
    pods = [slow(resident("year", 0), terminating_for), slow(resident("minutes", 50, card=1), grace=660)]
    assert victims_of(decide(hami_node("n1"), *pods)) == ["minutes"]


def test_nobody_is_evicted_to_save_the_last_seconds_of_a_wait() -> None:
    pods = [slow(resident("slow", 0), 870, grace=900), ranked(resident("other", 50, card=1))]
    assert decide(hami_node("n1"), *pods)["outcome"] == "WAIT"


def test_explain_says_why_the_slow_pod_is_spared() -> None:
    bodies = [
        hami_node("n1"),
        slow(resident("slow", 0)),
        ranked(resident("other", 50, card=1)),
        ranked(urgent()),
    ]
    explained = ctl("explain", "p", "--snapshot", "-", "-o", "json", stdin=as_list(bodies)).json()
    assert "preemption.maxWait" in explained["decidedBy"]
    assert "preemption.maxWait" in explained["protectedPods"][0]["reason"]
