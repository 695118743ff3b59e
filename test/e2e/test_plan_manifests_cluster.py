"""`plan -f` admits new pods as the API server and the webhook would, beside what the cluster has."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import pytest

from harness import objects
from harness.api import Json
from harness.controllers import kept_budget
from harness.gangs import policy
from harness.manifests import Planner, annotated, bare_pod, batch_job, body, job_set, kubeflow_job
from harness.manifests import leader_worker_set, replicated, selecting, task, template, volcano_job
from harness.objects import GPU, GPU_MEMORY, plain_node, priority_class, running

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
        main = {"name": "main", "resources": {"limits": limits}, **container}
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
    fields = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "2Gi"}, **spec}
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


def owned(name: str, node: str, owner: Sequence[str], labels: objects.Strings = {}) -> Json:
    pod = running(objects.pod(name, gpus=1, labels={"app": "w", **labels}), node)
    reference = dict(zip(("apiVersion", "kind", "name"), owner), uid="u", controller=True)
    pod["metadata"]["ownerReferences"] = [reference]
    return pod


def test_a_pod_or_job_that_exists_makes_no_pod(plan: Planner) -> None:
    for manifest, pod in (
        (bare_pod(ONE), objects.pod("w", gpus=1)),
        (batch_job(ONE), owned("p", "a", ("batch/v1", "Job", "w"))),
        (volcano_job(task("a", ONE, 1)), owned("p", "a", ("batch.volcano.sh/v1alpha1", "Job", "w"))),
        (job_set(replicated("a", ONE)), objects.pod("p", labels={"jobset.sigs.k8s.io/jobset-name": "w"})),
        (
            kubeflow_job("JAXJob", ONE, {"Worker": 1}),
            objects.pod("p", labels={"training.kubeflow.org/job-name": "w"}),
        ),
    ):
        plan.cluster[2:] = [pod]
        assert plan(manifest) == {} and "default/w exists, so applying it creates no pod" in plan.said
        manifest["metadata"]["name"] = "other"
        assert plan.outcomes(manifest) == [PLACE]


def test_a_deployment_keeps_the_pods_that_still_match(plan: Planner) -> None:
    plan.cluster += [owned(f"w-5d-{node}", node, ("apps/v1", "ReplicaSet", "w-5d")) for node in "ab"]

    def applied(of: Json, replicas: int, note: str) -> list[str]:
        outcomes = plan.outcomes(selecting("Deployment", of, replicas), HIGH)
        assert f"Deployment default/w exists: it {note}." in plan.said
        return outcomes

    assert applied(ONE, 2, "keeps 2 pods") == []
    assert applied(ONE, 5, "keeps 2 pods, adds 3 pods") == [PLACE, PLACE, STUCK]
    assert applied(ONE, 1, "keeps 1 pod, removes 1 pod") == []
    assert applied(template(2), 2, "replaces 2 pods") == [PLACE, PLACE]
    assert "rolling update" in plan.said
    assert applied(template(priorityClassName="high"), 1, "replaces 1 pod, removes 1 pod") == [PLACE]
    assert applied(template(nodeSelector={"zone": "a"}), 2, "keeps 1 pod, replaces 1 pod") == [PLACE]


def test_added_pods_share_the_revision_of_those_that_stay(plan: Planner) -> None:
    plan.cluster.append(owned("w-5d-a", "a", ("apps/v1", "ReplicaSet", "w-5d"), {"pod-template-hash": "5d"}))
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}
    apart = template(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    assert plan.nodes(selecting("Deployment", apart, 3)) == {"w-new-0": "b", "w-new-1": ""}


def test_a_stateful_set_and_a_leader_worker_set_go_by_name(plan: Planner) -> None:
    plan.cluster += [owned(name, "a", ("apps/v1", "StatefulSet", "w")) for name in ("w-0", "w-2")]
    assert list(plan(selecting("StatefulSet", ONE, 2))) == ["w-1"]
    assert "it keeps 1 pod, removes 1 pod, adds 1 pod." in plan.said
    assert plan.outcomes(selecting("StatefulSet", template(2), 2)) == [PLACE, PLACE]
    assert list(plan(selecting("StatefulSet", template(2), 2, updateStrategy={"type": "OnDelete"}))) == [
        "w-1"
    ]

    labels = {"leaderworkerset.sigs.k8s.io/name": "w"}
    plan.cluster[2:] = [running(objects.pod(name, gpus=1, labels=labels), "a") for name in ("w-0", "w-0-1")]
    assert plan.nodes(leader_worker_set(ONE, 2, 2)) == {"w-1": "b", "w-1-1": "b"}
    assert plan.outcomes(leader_worker_set(ONE, 1, 2, leaderTemplate=template(2))) == [PLACE, PLACE]
    assert "it replaces 2 pods." in plan.said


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
