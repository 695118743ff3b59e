"""`plan -f` gives each kind of workload the pods and groups that its controller would."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from harness import objects
from harness.api import Json
from harness.manifests import Planner, annotated, as_yaml, bare_pod, batch_job, body, job_set, kubeflow_job
from harness.manifests import leader_worker_set, replicated, selecting, task, template, train_job
from harness.manifests import training_runtime, volcano_job
from harness.manual import transcripts
from harness.processes import ROOT, Processes
from harness.programs import Server, as_list, by_pod, ctl

ONE = template()
PLACE, STUCK = "PLACE", "UNSCHEDULABLE"
MPI = {"Launcher": 1, "Worker": 2}


@pytest.fixture
def plan(tmp_path: Path) -> Planner:
    """Two racks of two nodes, with two GPUs each."""
    names = ("a1", "a2", "b1", "b2")
    return Planner(tmp_path, [objects.plain_node(name, 2, labels={"rack": name[0]}) for name in names])


def generated(manifest: Json) -> Json:
    return manifest | {"metadata": {"generateName": "w-"}}


NAMES: dict[str, tuple[list[Json], str]] = {
    "Pod": ([bare_pod(ONE)], "w"),
    "no GPU": ([bare_pod(template(0))], "w"),
    "generateName": ([generated(bare_pod(ONE)), generated(bare_pod(ONE))], "w-new w-new-1"),
    "Deployment": ([selecting("Deployment", ONE, 2)], "w-new-0 w-new-1"),
    "ReplicaSet": ([selecting("ReplicaSet", ONE)], "w-new-0"),
    "StatefulSet": ([selecting("StatefulSet", ONE, 2, ordinals={"start": 3})], "w-3 w-4"),
    "Job": ([batch_job(ONE, parallelism=2, completions=9)], "w-new-0 w-new-1"),
    "few completions": ([batch_job(ONE, parallelism=5, completions=1)], "w-new-0"),
    "Indexed": ([batch_job(ONE, parallelism=2, completions=2, completionMode="Indexed")], "w-0-new w-1-new"),
    "one name twice": ([selecting("Deployment", ONE), batch_job(ONE)], "w-new-0 w-new-0-1"),
    "CronJob": ([body("batch/v1", "CronJob", jobTemplate={"spec": {"template": ONE}})], "w-next-new-0"),
    "JobSet": (
        [job_set(replicated("a", ONE), replicated("b", ONE, 2, 2))],
        "w-a-0-0-new w-b-0-0-new w-b-0-1-new w-b-1-0-new w-b-1-1-new",
    ),
    "LeaderWorkerSet": ([leader_worker_set(ONE, 2, 3)], "w-0 w-0-1 w-0-2 w-1 w-1-1 w-1-2"),
    "Volcano": ([volcano_job(task("ps", ONE, 1), task("", ONE, 2))], "w-default1-0 w-default1-1 w-ps-0"),
    "PyTorchJob": ([kubeflow_job("PyTorchJob", ONE, {"Master": 1, "Worker": 1})], "w-master-0 w-worker-0"),
    "TFJob": (
        [kubeflow_job("TFJob", ONE, {"Chief": 1, "PS": 1, "Evaluator": 1})],
        "w-chief-0 w-evaluator-0 w-ps-0",
    ),
    "XGBoostJob": ([kubeflow_job("XGBoostJob", ONE, {"Master": 1, "Worker": 1})], "w-master-0 w-worker-0"),
    "PaddleJob": ([kubeflow_job("PaddleJob", ONE, {"Worker": 2})], "w-worker-0 w-worker-1"),
    "JAXJob": ([kubeflow_job("JAXJob", ONE, {"Worker": 2})], "w-worker-0 w-worker-1"),
    "MPIJob v1": ([kubeflow_job("MPIJob", ONE, MPI)], "w-launcher w-worker-0 w-worker-1"),
    "MPIJob v2beta1": (
        [kubeflow_job("MPIJob", ONE, MPI, "v2beta1")],
        "w-launcher-new-0 w-worker-0 w-worker-1",
    ),
    "TrainJob": ([train_job(2), training_runtime()], "w-node-0-0-new w-node-0-1-new"),
    "TrainJob under MPI": (
        [
            train_job(3),
            training_runtime(
                replicated("node", template(0)),
                trainer="launcher",
                mlPolicy={"mpi": {"runLauncherAsNode": True}},
            ),
        ],
        "w-launcher-0-0-new w-node-0-0-new w-node-0-1-new",
    ),
}


@pytest.mark.parametrize("case", NAMES)
def test_each_kind_gets_its_pods(plan: Planner, case: str) -> None:
    manifests, names = NAMES[case]
    decisions = plan(*manifests)
    assert sorted(decisions) == names.split()
    assert {(d["outcome"], d["wholeGpuCount"]) for d in decisions.values()} == {(PLACE, case != "no GPU")}
    assert "warning" not in plan.said


SUSPENDED = [
    batch_job(ONE, suspend=True),
    body("batch/v1", "CronJob", suspend=True, jobTemplate={"spec": {"template": ONE}}),
    job_set(replicated("a", ONE), suspend=True),
    kubeflow_job("TFJob", ONE, {"Worker": 1}, runPolicy={"suspend": True}),
    train_job(1, suspend=True),
]


@pytest.mark.parametrize("manifest", SUSPENDED, ids=lambda manifest: str(manifest["kind"]))
def test_a_suspended_workload_has_no_pod(plan: Planner, manifest: Json) -> None:
    assert plan(manifest, training_runtime()) == {}
    assert f"{manifest['kind']} default/w is suspended" in plan.said


def test_a_job_that_waits_for_kueue_is_planned(plan: Planner) -> None:
    job = batch_job(ONE, suspend=True)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    assert plan.outcomes(job) == [PLACE] and "as if Kueue had admitted it" in plan.said


def by_volcano(replicas: int, minimum: int) -> Json:
    deployment = selecting("Deployment", template(2, schedulerName="volcano"), replicas)
    return annotated(deployment, {"scheduling.volcano.sh/group-min-member": str(minimum)})


def with_policy(kind: str, roles: dict[str, int], version: str = "v1", **policy: object) -> Json:
    return kubeflow_job(kind, template(2), roles, version, runPolicy={"schedulingPolicy": policy})


# Five pods that each fill one of the four nodes, and how many of them start.
GANGS: dict[str, tuple[list[Json], int]] = {
    "Volcano's default minimum": ([volcano_job(task("a", template(2), 5))], 0),
    "minAvailable": ([volcano_job(task("a", template(2), 5), minAvailable=4)], 4),
    "a task's minimum": ([volcano_job(task("a", template(2), 5, minAvailable=3))], 4),
    "an owner's minimum": ([by_volcano(5, 5)], 0),
    "an owner's lower minimum": ([by_volcano(5, 2)], 4),
    "a queue": ([with_policy("PyTorchJob", {"Worker": 5}, queue="default")], 0),
    "scheduler-plugins": ([with_policy("TFJob", {"Worker": 5}, minAvailable=5)], 0),
    "a lower minimum": ([with_policy("TFJob", {"Worker": 5}, minAvailable=3)], 4),
    "MPI's launcher": ([with_policy("MPIJob", {"Launcher": 1, "Worker": 4}, "v2beta1", queue="q")], 0),
    "podGroupPolicy": ([train_job(5, 2), training_runtime(podGroupPolicy={"coscheduling": {}})], 0),
}


@pytest.mark.parametrize("case", GANGS)
def test_a_gang_starts_only_with_its_minimum(plan: Planner, case: str) -> None:
    manifests, started = GANGS[case]
    assert plan.outcomes(*manifests) == [PLACE] * started + [STUCK] * (5 - started)


def fill(plan: Planner) -> Json:
    """Fills every node, and returns a template that outranks those pods and needs a whole node."""
    plan.cluster += [objects.running(objects.pod(f"on-{n}", gpus=2), n) for n in ("a1", "a2", "b1", "b2")]
    plan.cluster.append(objects.priority_class("high", 100))
    return template(2, priorityClassName="high")


@pytest.mark.parametrize("pods, outcome", [(4, "PREEMPT"), (5, STUCK)])
def test_a_job_without_a_group_evicts_only_if_all_of_it_fits(plan: Planner, pods: int, outcome: str) -> None:
    high = fill(plan)
    for manifest in (
        job_set(replicated("a", high, 1, pods)),
        leader_worker_set(high, 1, pods),
        kubeflow_job("PyTorchJob", high, {"Master": 1, "Worker": pods - 1}),
        kubeflow_job("MPIJob", high, {"Launcher": 1, "Worker": pods - 1}, "v2beta1"),
    ):
        assert plan.outcomes(manifest) == [outcome] * pods, manifest["kind"]


def test_an_elastic_job_evicts_for_its_lower_end(plan: Planner) -> None:
    elastic = {"minReplicas": 2, "maxReplicas": 6}
    decisions = plan(kubeflow_job("PyTorchJob", fill(plan), {"Worker": 6}, elasticPolicy=elastic))
    assert decisions["w-worker-0"]["outcome"] == "PREEMPT" and len(decisions["w-worker-0"]["victims"]) == 2


def test_a_volcano_job_has_its_own_class_and_queue(plan: Planner) -> None:
    plan.cluster += [objects.priority_class("high", 100)]
    closed = body("scheduling.volcano.sh/v1beta1", "Queue", "shut") | {"status": {"state": "Closed"}}
    plan.cluster.append(closed)
    (decision,) = plan(volcano_job(task("a", ONE, 1), priorityClassName="high", queue="shut")).values()
    assert (decision["priority"], decision["reason"]) == (100, "queue shut is Closed")
    plan(volcano_job(task("a", ONE, 1), queue="other"))
    assert 'spec.queue: Volcano starts nothing until the queue "other" exists' in plan.said
    pod = annotated(bare_pod(template(schedulerName="volcano")), {"scheduling.volcano.sh/queue-name": "shut"})
    assert plan(pod)["w"]["reason"] == "queue shut is Closed"


def racks(plan: Planner, *manifests: Json) -> str:
    """Each pod's rack, in the order of their names."""
    return "".join(node[:1] or "-" for _, node in sorted(plan.nodes(*manifests).items()))


def test_exclusive_topology_gives_each_group_a_rack(plan: Planner) -> None:
    by_job = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    by_group = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}
    assert racks(plan, annotated(job_set(replicated("a", ONE, 2, 3)), by_job)) in ("aaabbb", "bbbaaa")
    assert racks(plan, annotated(job_set(replicated("a", ONE, 3, 1)), by_job)) == "---"
    assert racks(plan, annotated(leader_worker_set(ONE, 3, 2), by_group)) in ("aabb--", "bbaa--")
    by_subgroup = {"leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology": "rack"}
    halves = leader_worker_set(ONE, 1, 4, subGroupPolicy={"subGroupSize": 2})
    assert racks(plan, annotated(halves, by_subgroup)) in ("aabb", "bbaa")


def test_volcano_keeps_a_job_or_its_partitions_in_a_hyper_node(plan: Planner) -> None:
    for rack in "ab":
        members = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": rack}}}}]
        plan.cluster.append(body("topology.volcano.sh/v1alpha1", "HyperNode", rack, tier=1, members=members))
    within = {"mode": "hard", "highestTierAllowed": 1}
    assert racks(plan, volcano_job(task("a", ONE, 6), networkTopology=within)) == "------"
    parts = {"totalPartitions": 2, "partitionSize": 3, "minPartitions": 2, "networkTopology": within}
    assert racks(plan, volcano_job(task("a", ONE, 6, partitionPolicy=parts))) in ("aaabbb", "bbbaaa")


def test_a_leader_has_its_own_template(plan: Planner) -> None:
    decisions = plan(leader_worker_set(template(2), 1, 2, leaderTemplate=template(0)))
    assert {name: d["wholeGpuCount"] for name, d in decisions.items()} == {"w-0": 0, "w-0-1": 2}


def test_affinity_sees_the_labels_that_a_controller_adds(plan: Planner) -> None:
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"job-name": "w"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert racks(plan, batch_job(template(affinity=apart), parallelism=3)) in ("ab-", "ba-")


def test_a_train_job_patches_its_runtime(plan: Planner) -> None:
    spec, target = {"nodeSelector": {"rack": "b"}}, {"targetJobs": [{"name": "node"}]}
    job = {"name": "node", "template": {"spec": {"template": {"spec": spec}}}}
    patch = {"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}}
    for manifest in (
        train_job(3, 2, podSpecOverrides=[target | spec]),
        train_job(3, 2, podTemplateOverrides=[target | {"spec": spec}]),
        train_job(3, 2, runtimePatches=[patch]),
    ):
        assert sorted(racks(plan, manifest, training_runtime())) == ["-", "b", "b"]


def test_files_come_from_wherever_kubectl_takes_them(
    plan: Planner, tmp_path: Path, processes: Processes
) -> None:
    snapshot, folder = tmp_path / "cluster.json", tmp_path / "app"
    snapshot.write_text(as_list(plan.cluster))
    (folder / "more").mkdir(parents=True)
    (folder / "a.yaml").write_text(as_yaml([bare_pod(ONE, "a")]))
    (folder / "notes.txt").write_text("not a manifest")
    (folder / "more" / "b.json").write_text(as_list([bare_pod(ONE, "b")]))

    def pods(*flags: str | Path, stdin: str = "") -> list[str]:
        source = [] if "--server" in flags else ["--snapshot", str(snapshot)]
        return list(by_pod(ctl("plan", "-o", "json", *source, *flags, stdin=stdin)))

    assert pods("-f", "-", "-n", "ml", stdin=as_yaml([bare_pod(ONE)])) == ["ml/w"]
    assert pods("-f", folder) == ["default/a"]
    assert pods("-f", folder, "-R") == ["default/a", "default/b"]
    assert pods("-f", folder / "more", "-f", folder / "a.yaml") == ["default/b", "default/a"]
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=str(folder))) as web:
        threading.Thread(target=web.handle_request, daemon=True).start()
        assert pods("-f", f"http://127.0.0.1:{web.server_port}/a.yaml") == ["default/a"]

    server = Server(processes, "--snapshot", snapshot)
    assert pods("-f", folder, "--server", server.address) == ["default/a"]
    assert pods("--server", server.address) == [] and server.reservations() == []


def test_the_page_shows_what_the_program_prints() -> None:
    ((arguments, shown),) = transcripts((ROOT / "docs" / "manifests.md").read_text(), "build/bin/cardroomctl")
    assert "PREEMPT" in shown and ctl(*arguments).out == shown
