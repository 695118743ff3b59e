"""`plan -f` admits new pods as the API server and the webhook would, beside what the cluster has."""

import itertools
from pathlib import Path

import pytest

from harness import objects
from harness.api import Json
from harness.controllers import kept_budget
from harness.gangs import policy
from harness.manifests import Planner, annotated, bare_pod, batch_job, body, job_set, kubeflow_job
from harness.manifests import leader_worker_set, replicated, selecting, task, template, volcano_job
from harness.objects import GPU, GPU_MEMORY, plain_node, priority_class, running
from harness.programs import ctl_on

ONE = template()
HIGH = priority_class("high", 100)
PLACE, STUCK = "PLACE", "UNSCHEDULABLE"


@pytest.fixture
def plan(tmp_path: Path) -> Planner:
    return Planner(tmp_path, [plain_node(name, 2, labels={"zone": name}) for name in "ab"])


@pytest.fixture
def full(plan: Planner) -> Planner:
    """Each node has two pods of one GPU, whose label `app` is the node's name."""
    for node, index in itertools.product("ab", "01"):
        pod = objects.pod(node + index, gpus=1, labels={"app": node}, spec={"priority": 0})
        plan.cluster.append(running(pod, node))
    return plan


def test_priority_comes_from_the_class(full: Planner) -> None:
    def decided(*classes: Json, **spec: object) -> tuple[int, str]:
        decision = full(bare_pod(template(1, mib=0, **spec)), *classes)["w"]
        return decision["priority"], decision["outcome"]

    assert decided(HIGH) == (0, STUCK)
    assert decided(HIGH, priorityClassName="high") == (100, "PREEMPT")
    assert decided(HIGH | {"globalDefault": True}) == (100, "PREEMPT")
    assert decided(priority_class("calm", 7, preempts=False), priorityClassName="calm") == (7, STUCK)
    assert decided(priorityClassName="system-node-critical") == (2_000_001_000, "PREEMPT")
    assert "warning" not in full.said
    assert decided(priority=5) == (5, "PREEMPT")
    assert "Pod default/w: spec.priority: the plan uses it, but an API server refuses it" in full.said


def test_new_pods_come_after_pending_ones_and_in_file_order(plan: Planner) -> None:
    plan.cluster.append(objects.pod("older", gpus=2))
    decisions = plan(*(bare_pod(template(2), name) for name in "zy"))
    assert {name: d["outcome"] for name, d in decisions.items()} == {"z": PLACE, "y": STUCK}


def test_the_webhook_adds_defaults_and_refuses(plan: Planner) -> None:
    plan.cluster = [objects.hami_node("h", 1)]

    def decided(limits: Json, **container: object) -> Json:
        main: Json = {"name": "main", "resources": {"limits": limits}, **container}
        return plan(batch_job(template(containers=[main])))["w-new-0"]

    assert decided({GPU_MEMORY: 4000})["cards"] == ["GPU-h-0"]
    path = "spec.template.spec.containers[0]."
    for refused, field in (
        (decided({GPU: 1, GPU_MEMORY: "4Gi"}), f"resources.limits[{GPU_MEMORY}]"),
        (decided({GPU: 1, GPU_MEMORY: "lots"}), f"resources.limits[{GPU_MEMORY}]"),
        (decided({GPU: 0.5}), f"resources.limits[{GPU}]"),
        (decided({GPU: 1}, securityContext={"privileged": True}), "securityContext.privileged"),
    ):
        assert refused["outcome"] == "INVALID" and refused["reason"].startswith(path + field), refused
    assert plan(bare_pod(template(nodeName="h")))["w"]["reason"].startswith(
        "spec.nodeName: the pod would skip"
    )


def test_a_pod_that_names_its_node_takes_only_free_room_there(plan: Planner) -> None:
    plan.cluster[1]["spec"]["unschedulable"] = True
    plan.cluster.append(running(objects.pod("low", gpus=1), "b"))
    job = batch_job(template(nodeName="b", priorityClassName="high"), parallelism=2)
    assert plan.nodes(job, HIGH) == {"w-new-0": "b", "w-new-1": ""}
    assert "names the node b, so it skips the scheduler" in plan.said


@pytest.mark.parametrize(
    "hard", [{f"requests.{GPU}": 2}, {"pods": 2}, {"cpu": "2500m"}, {"requests.memory": "2Gi"}]
)
def test_a_quota_refuses_pods_which_then_take_no_room(plan: Planner, hard: Json) -> None:
    sized = template()
    sized["spec"]["containers"][0]["resources"]["limits"] |= {"cpu": "1", "memory": "1Gi"}
    plan.cluster += [running(objects.pod("old", spec=dict(sized["spec"])), "a")]
    elsewhere = batch_job(ONE, parallelism=2)
    elsewhere["metadata"]["namespace"] = "other"
    decisions = plan(batch_job(sized, parallelism=3), elsewhere, body("v1", "ResourceQuota", "q", hard=hard))
    assert [d["outcome"] for d in decisions.values()] == [PLACE, STUCK, STUCK, PLACE, PLACE]
    assert "ResourceQuota default/q limits" in decisions["w-new-1"]["reason"]
    scoped = body("v1", "ResourceQuota", "q", hard=hard, scopes=["Terminating"])
    assert plan.outcomes(batch_job(sized, parallelism=3), scoped) == [PLACE] * 3
    assert "warning: ResourceQuota default/q may refuse new pods" in plan.said


def storage_class(name: str, zone: str, *, waits: bool, default: bool = False) -> Json:
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {
            "name": name,
            "annotations": {"storageclass.kubernetes.io/is-default-class": str(default).lower()},
        },
        "provisioner": "disk.example.com",
        "volumeBindingMode": "WaitForFirstConsumer" if waits else "Immediate",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": [zone]}]}],
    }


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
MOUNTING = template(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


def volume(zone: str, **spec: object) -> Json:
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]
    fields: Json = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}, **spec}
    return body(
        "v1", "PersistentVolume", "pv", nodeAffinity={"required": {"nodeSelectorTerms": terms}}, **fields
    )


@pytest.mark.parametrize("waits", [True, False])
def test_new_claims_get_the_default_class(plan: Planner, waits: bool) -> None:
    plan.cluster += [storage_class("b", "b", waits=waits, default=True), storage_class("a", "a", waits=waits)]
    from_template = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    ephemeral = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]
    mounts = {"containers": [objects.container(gpus=1) | {"volumeMounts": [{"name": "data"}]}]}
    for manifests in (
        [batch_job(MOUNTING, parallelism=3), body("v1", "PersistentVolumeClaim", "data", **CLAIM)],
        [selecting("StatefulSet", ONE, 3, volumeClaimTemplates=from_template)],
        [leader_worker_set(ONE, 3, 1, volumeClaimTemplates=from_template)],
        [batch_job(template(volumes=ephemeral), parallelism=3)],
        [job_set(replicated("a", {"spec": mounts}, 3), volumeClaimPolicies=[{"templates": from_template}])],
        [volcano_job(task("a", ONE, 3), minAvailable=1, volumes=[{"mountPath": "/d", "volumeClaim": CLAIM}])],
    ):
        assert sorted(plan.nodes(*manifests).values()) == ["", "b", "b"], manifests[0]["kind"]


def test_a_claim_keeps_its_volume_or_takes_a_free_one(plan: Planner) -> None:
    pod, claim = bare_pod(MOUNTING), body("v1", "PersistentVolumeClaim", "data", **CLAIM)
    assert plan(pod)["w"]["reason"] == "volume claim default/data does not exist"
    assert "is not bound" in plan(pod, claim)["w"]["reason"]
    assert plan.nodes(pod, claim, volume("b")) == {"w": "b"}
    plan.cluster += [storage_class("a", "a", waits=True, default=True), volume("b")]
    plan.cluster.append(body("v1", "PersistentVolumeClaim", "data", volumeName="pv", **CLAIM))
    assert plan.nodes(pod, claim) == {"w": "b"}


def test_pending_pods_that_fare_otherwise_are_listed(plan: Planner) -> None:
    """The new pod takes the free room, so the one that waited for it evicts."""
    plan.cluster.append(running(objects.pod("train", gpus=2, spec={"priority": 0}), "a"))
    plan.cluster += [objects.pod(name, gpus=n, spec={"priority": 9}) for name, n in (("p", 2), ("huge", 8))]
    new = bare_pod(template(2, priorityClassName="high"))
    answer = plan.run(new, HIGH).json()
    assert [(d["pod"], d["victims"]) for d in answer["decisions"]] == [("default/w", [])]
    assert [(d["pod"], d["outcomeBefore"], d["victims"]) for d in answer["affected"]] == [
        ("default/p", PLACE, ["default/train"])
    ]
    said = ctl_on(plan.cluster, "plan", "-f", str(plan.file)).text()
    assert "default/p 9 PREEMPT a 2 whole GPUs before PLACE evict default/train" in said
    assert "Nobody would leave for the new pods. 1 pending pod would fare otherwise, and evict 1 pod." in said
    assert plan.run(bare_pod(ONE)).json()["affected"] == []


def test_each_pod_of_a_job_shows_its_own_priority(full: Planner) -> None:
    job = kubeflow_job("MPIJob", template(priorityClassName="high"), {"Launcher": 1, "Worker": 2}, "v2beta1")
    job["spec"]["mpiReplicaSpecs"]["Launcher"]["template"] = template(0)
    decisions = full(job, HIGH).values()
    assert sorted((d["priority"], d["outcome"]) for d in decisions) == [
        (0, STUCK),
        (100, STUCK),
        (100, STUCK),
    ]
    assert all("as a whole it has the priority 0" in d["reason"] for d in decisions)


def test_a_taint_that_is_named_after_the_resource_is_tolerated_unless_a_pod_shows_otherwise(
    plan: Planner,
) -> None:
    for node in plan.cluster:
        node["spec"]["taints"] = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
    assert plan.outcomes(bare_pod(ONE)) == [PLACE] and "ExtendedResourceToleration" in plan.said
    assert plan.outcomes(bare_pod(template(0))) == [STUCK]
    plan.cluster.append(objects.pod("waiting", gpus=1))
    assert plan.outcomes(bare_pod(ONE)) == [STUCK] and plan.said == ""


def test_without_a_workload_the_pending_pods_are_planned_with_the_new_objects(full: Planner) -> None:
    full.cluster.append(objects.pod("waiting", gpus=2, spec={"priority": 9}))
    assert full.nodes(plain_node("new", 2)) == {"waiting": "new"}
    assert "Planned as if these were applied: Node new." in full.said
    assert full.outcomes(policy(mode="Automatic")) == ["PREEMPT"]
    assert full.outcomes(policy(mode="Never")) == [STUCK]


def test_an_existing_node_takes_labels_taints_and_cordon(plan: Planner) -> None:
    plan.cluster = [objects.hami_node("h", 1, labels={"zone": "a"})]
    pod = bare_pod(template(mib=1000, nodeSelector={"zone": "a", "pool": "x"}))

    def node(**spec: object) -> Json:
        return body("v1", "Node", **spec) | {"metadata": {"name": "h", "labels": {"pool": "x"}}}

    assert plan.outcomes(pod) == [STUCK]
    assert plan(pod, node())["w"]["cards"] == ["GPU-h-0"]
    assert plan.outcomes(pod, node(unschedulable=True)) == [STUCK]
    assert plan.outcomes(pod, node(taints=[{"key": "k", "effect": "NoSchedule"}])) == [STUCK]


@pytest.mark.parametrize(
    "field, limit, allowed",
    [
        ("minAvailable", 2, 0),
        ("minAvailable", "30%", 1),
        ("maxUnavailable", 0, 0),
        ("maxUnavailable", "60%", 2),
    ],
)
def test_a_budget_is_counted_from_its_pods(full: Planner, field: str, limit: int | str, allowed: int) -> None:
    for pod in full.cluster[2:4]:
        objects.owned_by(pod, "ReplicaSet")
    for pod in full.cluster[4:]:
        pod["spec"]["priority"] = 50
    budget = kept_budget("b", {"app": "a"})
    budget["spec"][field] = limit
    assert full.nodes(bare_pod(template(priorityClassName="high")), HIGH, budget) == {
        "w": "a" if allowed else "b"
    }
    assert f"PodDisruptionBudget default/b would allow {allowed} eviction" in full.said


def test_a_pod_group_of_the_file_binds_its_pods(plan: Planner) -> None:
    member = annotated(template(2, schedulerName="volcano"), {"scheduling.k8s.io/group-name": "g"})
    for minimum, outcomes in ((2, [PLACE, PLACE, STUCK]), (3, [STUCK] * 3)):
        group = body(
            "scheduling.volcano.sh/v1beta1", "PodGroup", "g", minMember=minimum, priorityClassName="high"
        )
        assert plan.outcomes(batch_job(member, parallelism=3), group, HIGH) == outcomes
