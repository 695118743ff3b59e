"""`plan -f` on a workload that has pods already."""

from collections.abc import Sequence
from pathlib import Path

import pytest

from harness import objects
from harness.api import Json
from harness.live import apart_from
from harness.manifests import Planner, annotated, bare_pod, batch_job, job_set, kubeflow_job
from harness.manifests import leader_worker_set, replicated, selecting, task, template, volcano_job
from harness.objects import plain_node, priority_class, running

ONE = template()
HIGH = priority_class("high", 100)
PLACE, STUCK = "PLACE", "UNSCHEDULABLE"
REPLICA_SET = ("apps/v1", "ReplicaSet", "w-5d")


@pytest.fixture
def plan(tmp_path: Path) -> Planner:
    return Planner(tmp_path, [plain_node(name, 2, labels={"zone": name}) for name in "ab"])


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
    plan.cluster += [owned(f"w-5d-{node}", node, REPLICA_SET) for node in "ab"]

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
    assert applied(template(nodeSelector={"zone": "a"}), 2, "replaces 2 pods") == [PLACE, PLACE]


def test_added_pods_share_the_revision_of_those_that_stay(plan: Planner) -> None:
    plan.cluster.append(owned("w-5d-a", "a", REPLICA_SET, {"pod-template-hash": "5d"}))
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}
    apart = template(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    plan.cluster[-1]["spec"]["affinity"] = apart["spec"]["affinity"]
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


@pytest.mark.parametrize("owner", [REPLICA_SET, ("apps/v1", "StatefulSet", "w")])
def test_a_file_without_replicas_leaves_their_number(plan: Planner, owner: Sequence[str]) -> None:
    manifest = selecting("Deployment" if owner is REPLICA_SET else "StatefulSet", ONE)
    del manifest["spec"]["replicas"]
    assert plan.outcomes(manifest) == [PLACE]
    plan.cluster += [owned(f"w-{index}", node, owner) for index, node in enumerate("aab")]
    assert plan.outcomes(manifest, bare_pod(template(2), "other")) == [STUCK]
    assert "it keeps 3 pods. The file gives no replicas" in plan.said


def test_pods_below_the_partition_keep_their_template(plan: Planner) -> None:
    plan.cluster += [
        owned(f"w-{index}", node, ("apps/v1", "StatefulSet", "w")) for index, node in enumerate("ab")
    ]
    rolling = {"rollingUpdate": {"partition": 1}}
    assert plan.nodes(selecting("StatefulSet", template(2), 2, updateStrategy=rolling)) == {"w-1": "b"}


TAINT = {"key": "dedicated", "effect": "NoSchedule"}
TOLERANT = template(tolerations=[TAINT | {"operator": "Exists"}])


@pytest.mark.parametrize(
    "before, after, outcome",
    [
        (TOLERANT, TOLERANT, None),
        (TOLERANT, ONE, STUCK),
        (TOLERANT, annotated(template(**TOLERANT["spec"]), {"nvidia.com/use-gputype": "H100"}), STUCK),
        (TOLERANT, template(**TOLERANT["spec"], affinity=apart_from("w", "kubernetes.io/hostname")), PLACE),
    ],
)
def test_a_new_rule_replaces_a_running_pod(
    plan: Planner, before: Json, after: Json, outcome: str | None
) -> None:
    plan.cluster = [objects.hami_node("a", 1) | {"spec": {"taints": [TAINT]}}, owned("p", "a", REPLICA_SET)]
    # An API server adds such a toleration.
    unready = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    plan.cluster[1]["spec"]["tolerations"] = [*before["spec"]["tolerations"], unready]
    assert plan.outcomes(selecting("Deployment", after)) == ([outcome] if outcome else [])


@pytest.mark.parametrize("before", [ONE, template(**TOLERANT["spec"], nodeSelector={"zone": "x"})])
def test_a_mended_template_replaces_a_pending_pod(plan: Planner, before: Json) -> None:
    pod = objects.pod("p", spec=before["spec"])
    pod["metadata"]["ownerReferences"] = owned("p", "a", REPLICA_SET)["metadata"]["ownerReferences"]
    plan.cluster = [plain_node("a", 1) | {"spec": {"taints": [TAINT]}}, pod]
    assert plan.outcomes(selecting("Deployment", before)) == []
    assert plan.outcomes(selecting("Deployment", TOLERANT)) == [PLACE]


def test_scaling_down_shows_the_pending_pod_that_then_fits(plan: Planner) -> None:
    plan.cluster += [*(owned(f"w-{node}", node, REPLICA_SET) for node in "ab"), objects.pod("p", gpus=2)]
    (affected,) = plan.run(selecting("Deployment", ONE, 1)).json()["affected"]
    assert (affected["pod"], affected["outcomeBefore"], affected["outcome"]) == ("default/p", STUCK, PLACE)
