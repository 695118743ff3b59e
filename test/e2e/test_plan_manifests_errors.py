"""A bad manifest gets an error that names the file, object and field. Nothing passes in silence."""

import json
from pathlib import Path

import pytest

from harness import objects
from harness.api import Json
from harness.controllers import kept_budget
from harness.gangs import policy
from harness.manifests import Planner, as_yaml, bare_pod, batch_job, body, job_set, kubeflow_job
from harness.manifests import leader_worker_set, replicated, selecting, task, template, train_job
from harness.manifests import training_runtime, volcano_job

ONE = template()
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {pool: a}
      containers:
      - name: main
        resources:
          limits: {cpu: 1, nvidia.com/gpu: 1}
"""
POD = "spec.template.spec."
MAIN = POD + "containers[0]."


@pytest.fixture
def plan(tmp_path: Path) -> Planner:
    return Planner(tmp_path, [objects.plain_node("n", 2, labels={"pool": "a"})])


# What is replaced, by what, and how the error goes on after the object.
SLIPS = [
    ("replicas:", "replica:", "spec.replica: is no field; did you mean replicas?"),
    ("replicas: 2", "replicas: two", "spec.replicas: expected a whole number from 0"),
    ("replicas: 2", "replicas: -1", "spec.replicas: expected a whole number from 0"),
    ("resources:", "resource:", MAIN + "resource: is no field; did you mean resources?"),
    ("  limits:", "limits:", MAIN + "limits: is no field here; it belongs in a container's resources"),
    ("limits:", "requests:", MAIN + "resources.requests[nvidia.com/gpu]: needs an equal entry in limits"),
    ("limits:", "requests: {cpu: 2}\n          limits:", MAIN + "resources.requests.cpu: exceeds its limit"),
    ("nvidia.com/gpu", "gpu", MAIN + "resources.limits.gpu: is no resource"),
    ("cpu: 1", "cpu: 1 core", MAIN + 'resources.limits.cpu: expected a quantity, found "1 core"'),
    ("nodeSelector", "node_selector", POD + "node_selector: is no field; did you mean nodeSelector?"),
    (
        "    spec:\n      nodeSelector: {pool: a}",
        "    nodeSelector: {}\n    spec:",
        "spec.template.nodeSelector: is no field here",
    ),
    ("{pool: a}", "{pool: true}", POD + "nodeSelector.pool: expected a string in quotes"),
    (
        "nodeSelector: {pool: a}",
        "tolerations: [{operator: exists}]",
        POD + "tolerations[0].operator: expected one of",
    ),
    (
        "nodeSelector: {pool: a}",
        "priorityClassName: hihg",
        POD + "priorityClassName: neither the cluster nor the files",
    ),
    ("- name: main", "  name: main", POD + "containers: expected a list, found a mapping"),
    (DEPLOYMENT[DEPLOYMENT.index("      containers") :], "", POD + "containers: is missing or empty"),
    (DEPLOYMENT[DEPLOYMENT.index("  template") :], "", "spec.template: is missing or empty"),
    ("{matchLabels: {app: web}}", "{matchLabels: {app: db}}", "spec.selector: does not match spec.template"),
    ("  name: web", "  labels: {}", "metadata.name: expected a name, found nothing"),
    ("  name: web", "  name: Web", "metadata.name: expected a name of at most 253 lower-case letters"),
    ("kind: Deployment", "kind: Deploymnet", "kind: is unknown; did you mean Deployment?"),
    ("kind: Deployment", "kind: deployment", "kind: is unknown; did you mean Deployment?"),
    ("apps/v1", "v1", 'apiVersion: expected apps/v1, found "v1"'),
    ("apps/v1", "apps/v1beta1", 'apiVersion: expected apps/v1, found "apps/v1beta1"'),
    ("apiVersion: apps/v1\n", "", "apiVersion: is missing"),
]


@pytest.mark.parametrize("old, new, error", SLIPS, ids=[error for _, _, error in SLIPS])
def test_a_slip_is_named(plan: Planner, old: str, new: str, error: str) -> None:
    assert DEPLOYMENT.count(old) == 1
    line, title, rest = plan.error(DEPLOYMENT.replace(old, new)).split(": ", 2)
    assert line == "line 1" and title.lower().startswith("deploym") and rest.startswith(error), rest


BAD = template(tolerations=[{"operator": "Any"}])
OPERATOR = "spec.tolerations[0].operator: expected"
BAD_CLAIM = {"metadata": {"name": "d"}, "spec": {"accessModes": ["RWO"]}}

# The manifests, and how the error goes on after its line.
ERRORS: list[tuple[list[Json], str]] = [
    ([bare_pod(BAD)], f"Pod default/w: {OPERATOR}"),
    (
        [body("batch/v1", "CronJob", jobTemplate={"spec": {"template": BAD}})],
        f"CronJob default/w: spec.jobTemplate.spec.template.{OPERATOR}",
    ),
    (
        [job_set(replicated("a", ONE), replicated("b", BAD))],
        f"JobSet default/w: spec.replicatedJobs[1].template.spec.template.{OPERATOR}",
    ),
    (
        [leader_worker_set(ONE, 1, 2, leaderTemplate=BAD)],
        f"LeaderWorkerSet default/w: spec.leaderWorkerTemplate.leaderTemplate.{OPERATOR}",
    ),
    ([kubeflow_job("TFJob", BAD, {"PS": 1})], f"TFJob default/w: spec.tfReplicaSpecs.PS.template.{OPERATOR}"),
    (
        [kubeflow_job("TFJob", ONE, {"Workers": 1})],
        "TFJob default/w: spec.tfReplicaSpecs.Workers: expected each role",
    ),
    (
        [kubeflow_job("JAXJob", ONE, {"Worker": 1}, runPolicy={"schedulingPolicy": {"priorityClass": "x"}})],
        "JAXJob default/w: spec.runPolicy.schedulingPolicy.priorityClass: neither",
    ),
    ([volcano_job(task("a", BAD, 1))], f"Job default/w: spec.tasks[0].template.{OPERATOR}"),
    (
        [volcano_job(task("a", ONE, 1), priorityClassName="x")],
        "Job default/w: spec.priorityClassName: neither",
    ),
    ([volcano_job(task("a", ONE, 1), minAvailable=2)], "Job default/w: spec.minAvailable: exceeds"),
    ([volcano_job(task("a", ONE, 1), task("a", ONE, 1))], "Job default/w: spec.tasks[1].name: is that of"),
    ([train_job(1)], "TrainJob default/w: spec.runtimeRef.name: the runtime torch is not in the files; add"),
    (
        [train_job(1), training_runtime(replicated("b", BAD))],
        "ClusterTrainingRuntime torch: "
        f"spec.template.spec.replicatedJobs[1].template.spec.template.{OPERATOR}",
    ),
    (
        [
            train_job(
                1, podSpecOverrides=[{"targetJobs": [{"name": "node"}], "tolerations": [{"operator": "Any"}]}]
            ),
            training_runtime(),
        ],
        "TrainJob default/w: spec.podSpecOverrides[0].tolerations[0].operator: expected",
    ),
    (
        [selecting("StatefulSet", ONE, volumeClaimTemplates=[BAD_CLAIM])],
        "StatefulSet default/w: spec.volumeClaimTemplates[0].spec.accessModes[0]: expected",
    ),
    (
        [batch_job(template(volumes=[{"name": "d", "ephemeral": {"volumeClaimTemplate": BAD_CLAIM}}]))],
        f"Job default/w: {POD}volumes[0].ephemeral.volumeClaimTemplate.spec.accessModes[0]: expected",
    ),
    (
        [bare_pod(template(priority=1, priorityClassName="c")), objects.priority_class("c", 2)],
        "Pod default/w: spec.priority: differs from the value of its class, 2",
    ),
    ([body("v1", "Node", "new")], "Node new: status.allocatable: is missing"),
    ([policy(mode="Sometimes")], "PreemptionPolicy rules: spec.mode: expected one of"),
    (
        [kept_budget("b", {}, minAvailable="half")],
        "PodDisruptionBudget default/b: spec.minAvailable: expected",
    ),
    ([{"apiVersion": "v1", "metadata": {"name": "w"}}, bare_pod(ONE)], "found an object that has no kind"),
    (
        [selecting("Deployment", ONE, 2**31 - 1)],
        "Deployment default/w: with its 2147483647 pods the files describe",
    ),
    ([batch_job(ONE, name, parallelism=6000) for name in "ab"], "Job default/b: with its 6000 pods"),
    (
        [job_set(replicated("a", ONE, 2**31 - 1, 2**31 - 1))],
        "JobSet default/w: with its 4611686014132420609 pods",
    ),
    (
        [batch_job(template(hostname="x" * 100_000), parallelism=1000)],
        "Job default/w: with its pods, those of the files are larger than the limit of 64 MiB",
    ),
]


@pytest.mark.parametrize("manifests, error", ERRORS, ids=[error for _, error in ERRORS])
def test_an_error_has_the_path_in_the_users_file(plan: Planner, manifests: list[Json], error: str) -> None:
    found = plan.error(*manifests)
    assert found.startswith("line ") and found.partition(": ")[2].startswith(error), found


def test_an_unknown_field_may_be_of_a_newer_version(plan: Planner) -> None:
    assert plan.outcomes(DEPLOYMENT) == ["PLACE"] * 2 and plan.said == ""
    assert plan.outcomes(DEPLOYMENT + "      quantumPolicy: {entangled: true}\n") == ["PLACE"] * 2
    assert f"Deployment default/web: {POD}quantumPolicy: Cardroom does not know this field" in plan.said


def test_other_kinds_are_named_and_never_shown(plan: Planner) -> None:
    secret = body("v1", "Secret") | {"stringData": {"password": "hunter2"}}
    others = [body("apps/v1", "DaemonSet", "agent"), body("serving.knative.dev/v1", "Service", "\x1b[31m")]
    assert plan.outcomes(secret, body("v1", "Service"), bare_pod(ONE), *others) == ["PLACE"]
    assert "These kinds have no bearing on a plan: Secret, Service." in plan.said
    assert "DaemonSet agent: Cardroom does not know" in plan.said and r"Service \x1b[31m: " in plan.said
    assert "hunter2" not in plan.said and "\x1b" not in plan.said
    assert plan.error(secret, *others).endswith("bears on a plan, only DaemonSet, Secret, Service")
    assert plan.error("# nothing\n").startswith("found no workload")
    assert plan.error("just words").endswith("each a mapping with apiVersion, kind and metadata")


def test_the_later_of_two_objects_with_one_name_counts(plan: Planner) -> None:
    assert len(plan(DEPLOYMENT, DEPLOYMENT.replace("replicas: 2", "replicas: 1"))) == 1
    assert "Deployment default/web: it replaces the one at line 1" in plan.said


def test_what_kubectl_get_prints_is_planned_as_new(plan: Planner) -> None:
    pod = objects.running(objects.pod("w", gpus=1), "n")
    del pod["spec"]["nodeName"]
    pod["metadata"] |= {"uid": "u", "resourceVersion": "7", "deletionTimestamp": objects.timestamp()}
    pod["status"]["phase"] = "Succeeded"
    for text in (
        as_yaml([pod]).replace("\n", "\r\n"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [pod]}),
    ):
        assert plan.outcomes(text) == ["PLACE"] and plan.said == ""
