"""Gangs in every spelling, and victim groups, through `cardroomctl plan`."""

import json
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

import pytest

from harness import koordinator
from harness.api import Json
from harness.dialects import DIALECTS, HAMI, Dialect
from harness.gangs import SPELLINGS, Spelling, group
from harness.programs import as_list, by_pod, ctl, plan, victims_of
from harness.random_cases import random_case

every_spelling = pytest.mark.parametrize("join", SPELLINGS.values(), ids=SPELLINGS.keys())
every_dialect = pytest.mark.parametrize("d", DIALECTS, ids=attrgetter("name"))


def urgent(count: int, d: Dialect = HAMI, prefix: str = "p") -> list[Json]:
    return [d.pending(f"{prefix}{index}", 16000, 100) for index in range(count)]


def full_node(*priorities: int, d: Dialect = HAMI) -> tuple[list[Json], list[Json]]:
    """A node, and a pod on each of its cards: r0, r1, and so on."""
    pods = [d.running(f"r{card}", 16000, priority, card=card) for card, priority in enumerate(priorities)]
    return d.node("n1", len(pods)), pods


def placed(decisions: dict[str, Json]) -> list[str]:
    return sorted(name.removeprefix("default/") for name, decision in decisions.items() if decision["node"])


@every_spelling
@every_dialect
def test_gang_that_cannot_complete_evicts_nobody(join: Spelling, d: Dialect) -> None:
    nodes = [body for name in ("n1", "n2", "n3") for body in d.node(name, 1)]
    running = [d.running(f"on-{n}", 16000, p, node=n) for n, p in (("n1", 10), ("n2", 10), ("n3", 200))]
    pods = urgent(3, d)
    decisions = plan(*nodes, *running, *pods, *join("g", 3, pods))
    assert [(one["outcome"], one["victims"]) for one in decisions.values()] == [("UNSCHEDULABLE", [])] * 3
    assert "2 of 3" in decisions["default/p0"]["reason"]


@every_spelling
@every_dialect
def test_victim_gang_is_not_left_half_alive(join: Spelling, d: Dialect) -> None:
    low, pods = full_node(10, 10, 10, d=d)[1], urgent(2, d)
    decisions = plan(*d.node("n1", 4), *low, *pods, *join("low", 3, low), *join("g", 2, pods))
    assert [victims_of(one) for one in decisions.values()] == [["r0", "r1", "r2"]] * 2


@every_spelling
def test_members_above_the_minimum_go_singly_and_evict_nobody(join: Spelling) -> None:
    (node, low), pods = full_node(10, 10, 10), urgent(2)
    decisions = plan(*node, *low, *pods, *join("low", 2, low), *join("g", 1, pods))
    assert sorted((one["outcome"], len(one["victims"])) for one in decisions.values()) == [
        ("PREEMPT", 1),
        ("UNSCHEDULABLE", 0),
    ]


@every_spelling
def test_reason_says_what_has_not_arrived(join: Spelling) -> None:
    node, pods = HAMI.node("n1", 4), urgent(2)
    groups = join("g", 3, pods)
    decision = plan(*node, *pods, *groups)["default/p0"]
    assert decision["outcome"] == "UNSCHEDULABLE"
    assert "2 of 3 exist" in decision["reason"]
    for missing in groups:
        decision = plan(*node, *pods)["default/p0"]
        assert decision["outcome"] == "UNSCHEDULABLE"
        assert f"{missing['kind']} default/g" in decision["reason"]


def test_malformed_minimum_is_not_guessed() -> None:
    (node, low), pods = full_node(10, 10), urgent(1)
    groups = [*SPELLINGS["scheduler-plugins"]("g", 1, pods), *SPELLINGS["scheduler-plugins"]("low", 1, low)]
    other = HAMI.pending("other", 16000, 50)
    for body in groups:
        body["spec"]["minMember"] = "one"
    decisions = by_pod(
        ctl("plan", "--snapshot", "-", "-o", "json", stdin=as_list([*node, *low, *pods, other, *groups]))
    )
    assert decisions["default/p0"]["outcome"] == "UNSCHEDULABLE"
    assert "spec.minMember" in decisions["default/p0"]["reason"]
    assert victims_of(decisions["default/other"]) == ["r0", "r1"]


@pytest.mark.parametrize("spelling", ["volcano", "kai"])
def test_each_role_gets_its_minimum(spelling: str) -> None:
    pods = [*urgent(3), HAMI.pending("z-head", 0, 100, cpu="1"), HAMI.pending("z-ps", 16000, 100)]
    (body,) = SPELLINGS[spelling]("g", 3, pods)
    minimums = {"worker": 1, "head": 1, "ps": 1}
    body["spec"]["minTaskMember"] = minimums
    body["spec"]["subGroups"] = [{"name": name, "minMember": count} for name, count in minimums.items()]
    for pod, role in zip(pods, ["worker"] * 3 + ["head", "ps"]):
        pod["metadata"]["labels"] |= {"volcano.sh/task-spec": role, "kai.scheduler/subgroup-name": role}
    assert placed(plan(*HAMI.node("n1", 2), *pods, body)) == ["p0", "z-head", "z-ps"]


def in_gang_group(pods: Sequence[Json]) -> None:
    """Makes each pod a gang of its own, and all of them one gang group."""
    names = [f"{pod['metadata']['namespace']}/{pod['metadata']['name']}" for pod in pods]
    for pod in pods:
        koordinator.annotated_gang(pod["metadata"]["name"], 1, [pod])
        pod["metadata"]["annotations"][f"{koordinator.GANG}/groups"] = json.dumps(names)


def test_gang_group_starts_together_across_namespaces() -> None:
    pods = urgent(2)
    pods[1]["metadata"]["namespace"] = "data"
    in_gang_group(pods)
    assert placed(plan(*HAMI.node("n1", 1), *pods)) == []
    assert placed(plan(*HAMI.node("n1", 2), *pods)) == ["data/p1", "p0"]
    assert "data/p1" in plan(*HAMI.node("n1", 2), pods[0])["default/p0"]["reason"]


def test_gang_group_goes_together() -> None:
    node, low = full_node(10, 10)
    in_gang_group(low)
    assert victims_of(plan(*node, *low, *urgent(1))["default/p0"]) == ["r0", "r1"]


@pytest.mark.parametrize("match_policy", ["only-waiting", "waiting-and-running", "once-satisfied"])
def test_no_match_policy_leaves_a_victim_gang_half_alive(match_policy: str) -> None:
    node, low = full_node(10, 10)
    koordinator.annotated_gang("low", 2, low)
    for pod in low:
        pod["metadata"]["annotations"] |= {
            f"{koordinator.GANG}/match-policy": match_policy,
            f"{koordinator.GANG}/mode": "NonStrict",
        }
    assert victims_of(plan(*node, *low, *urgent(1))["default/p0"]) == ["r0", "r1"]


def test_composite_group_needs_so_many_of_its_gangs() -> None:
    pods = urgent(3)
    children = [SPELLINGS["kubernetes-1.37"](pod["metadata"]["name"], 1, [pod])[0] for pod in pods]
    for child in children:
        child["spec"]["parentCompositePodGroupName"] = "all"
    policy = {"gang": {"minGroupCount": 2}}
    parent = group("scheduling.k8s.io/v1alpha3", "all", "CompositePodGroup", schedulingPolicy=policy)
    assert placed(plan(*HAMI.node("n1", 1), *pods, *children, parent)) == []
    assert placed(plan(*HAMI.node("n1", 2), *pods, *children, parent)) == ["p0", "p1"]
    assert "parent group" in plan(*HAMI.node("n1", 2), *pods, *children)["default/p0"]["reason"]
    parent["spec"]["parentCompositePodGroupName"] = "root"
    assert "nesting" in plan(*HAMI.node("n1", 2), *pods, *children, parent)["default/p0"]["reason"]


@pytest.mark.parametrize(
    ("spelling", "priority", "fields", "count"),
    [
        ("kubernetes-1.36", 10, {"disruptionMode": "Pod"}, 1),
        ("kubernetes-1.36", 10, {"disruptionMode": "PodGroup"}, 2),
        ("kubernetes-1.37", 10, {"disruptionMode": {"all": {}}, "schedulingPolicy": {"basic": {}}}, 2),
        ("kubernetes-1.37", 10, {"priority": 900}, 0),
        ("kai", 99, {}, 1),
        ("kai", 100, {}, 0),
        ("kai", 100, {"preemptibility": "preemptible"}, 1),
        ("kai", 10, {"preemptibility": "non-preemptible"}, 0),
    ],
)
def test_group_object_says_how_its_pods_go(spelling: str, priority: int, fields: Json, count: int) -> None:
    node, low = full_node(priority, priority)
    (body,) = SPELLINGS[spelling]("low", 1, low)
    body["spec"] |= fields
    assert len(plan(*node, *low, body, HAMI.pending("p", 16000, 500))["default/p"]["victims"]) == count


def test_group_object_may_forbid_evictions() -> None:
    (node, low), pods = full_node(10, 10), urgent(2)
    (body,) = SPELLINGS["kubernetes-1.37"]("g", 2, pods)
    body["spec"]["preemptionPolicy"] = "Never"
    decision = plan(*node, *low, *pods, body)["default/p0"]
    assert (decision["outcome"], decision["victims"]) == ("UNSCHEDULABLE", [])
    assert "Never" in decision["reason"]


@pytest.mark.parametrize(
    ("labels", "nodes", "wanted", "count"),
    [
        ({"training.kubeflow.org/job-name": "j"}, "4", 1, 4),
        ({"training.kubeflow.org/job-name": "j"}, "2:4", 2, 2),
        ({"training.kubeflow.org/job-name": "j"}, "3:4", 2, 4),
        ({"jobset.sigs.k8s.io/jobset-name": "j"}, "", 1, 4),
        ({"leaderworkerset.sigs.k8s.io/name": "j", "leaderworkerset.sigs.k8s.io/group-index": "0"}, "", 1, 4),
        ({"ray.io/cluster": "j"}, "", 3, 3),
        ({"example.com/run": "j"}, "", 1, 1),
    ],
)
def test_job_without_a_gang_dies_with_a_needed_pod(
    labels: dict[str, str], nodes: str, wanted: int, count: int
) -> None:
    node, low = full_node(10, 10, 10, 10)
    for index, pod in enumerate(low):
        role = {
            "training.kubeflow.org/replica-index": str(index),
            "ray.io/node-type": "worker" if index else "head",
        }
        pod["metadata"]["labels"] |= labels | role
        pod["spec"]["containers"][0]["env"] = [{"name": "PET_NNODES", "value": nodes}]
    pods = urgent(wanted)
    koordinator.annotated_gang("g", wanted, pods)
    victims = victims_of(plan(*node, *low, *pods)["default/p0"])
    assert len(victims) == count
    assert "r0" not in victims or count in (1, 4)


def test_victim_groups_are_configurable(tmp_path: Path) -> None:
    node, low = full_node(10, 20)
    for pod, role in zip(low, ["driver", "executor"]):
        pod["metadata"]["labels"] |= {"spark-app-selector": "s", "spark-role": role}
    rule = {
        "name": "spark",
        "labels": ["spark-app-selector"],
        "roleLabel": "spark-role",
        "spareRoles": ["executor"],
    }
    config = tmp_path / "config.yaml"

    def victims(*rules: Json) -> list[str]:
        config.write_text(json.dumps({"preemption": {"victimGroups": rules}}))
        return victims_of(plan(*node, *low, *urgent(1), arguments=["--config", config])["default/p0"])

    assert victims() == ["r0"]
    assert victims(rule) == ["r1"]


@pytest.mark.parametrize("gang", [False, True], ids=["pod", "gang"])
@every_dialect
def test_random_cases_cost_what_brute_force_finds(gang: bool, d: Dialect) -> None:
    for seed in range(30):
        case, join = random_case(seed, gang=gang), SPELLINGS["scheduler-plugins"]
        decisions = plan(*case.running_objects(d, join), *case.pending_objects(d, join))
        victims = {name for decision in decisions.values() for name in victims_of(decision)}
        assert (seed, case.cost_of(victims)) == (seed, case.cheapest())
        assert case.fits_without(victims)
