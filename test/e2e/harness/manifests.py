"""Manifests of every kind of workload, and `plan -f` on them."""

import copy
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from . import objects
from .api import Json
from .programs import Ran, as_list, ctl

ROLES = {
    "PyTorchJob": "pytorchReplicaSpecs",
    "TFJob": "tfReplicaSpecs",
    "XGBoostJob": "xgbReplicaSpecs",
    "PaddleJob": "paddleReplicaSpecs",
    "JAXJob": "jaxReplicaSpecs",
    "MPIJob": "mpiReplicaSpecs",
}


def body(api_version: str, kind: str, name: str = "w", /, **spec: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": copy.deepcopy(spec)}


def annotated(manifest: Json, annotations: objects.Strings) -> Json:
    manifest["metadata"].setdefault("annotations", {}).update(annotations)
    return manifest


def template(gpus: int = 1, *, mib: int = 0, **spec: object) -> Json:
    main = objects.container("node", gpus=gpus, mib=mib)
    return {"metadata": {"labels": {"app": "w"}}, "spec": {"containers": [main], **spec}}


def bare_pod(of: Json, name: str = "w") -> Json:
    return body("v1", "Pod", name, **of["spec"])


def selecting(kind: str, of: Json, replicas: int = 1, **spec: object) -> Json:
    selector = {"matchLabels": {"app": "w"}}
    return body("apps/v1", kind, replicas=replicas, selector=selector, template=of, **spec)


def batch_job(of: Json, name: str = "w", **spec: object) -> Json:
    return body("batch/v1", "Job", name, template=of, **spec)


def replicated(name: str, of: Json, replicas: int = 1, pods: int = 1) -> Json:
    spec = {"parallelism": pods, "completions": pods, "template": of}
    return {"name": name, "replicas": replicas, "template": {"spec": spec}}


def job_set(*jobs: Json, **spec: object) -> Json:
    return body("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=list(jobs), **spec)


def leader_worker_set(of: Json, replicas: int, size: int, **more: object) -> Json:
    group = {"size": size, "workerTemplate": of, **more}
    return body(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", replicas=replicas, leaderWorkerTemplate=group
    )


def task(name: str, of: Json, replicas: int, **more: object) -> Json:
    return {"name": name, "replicas": replicas, "template": of, **more}


def volcano_job(*tasks: Json, **spec: object) -> Json:
    return body("batch.volcano.sh/v1alpha1", "Job", tasks=list(tasks), **spec)


def kubeflow_job(kind: str, of: Json, roles: dict[str, int], version: str = "v1", **spec: object) -> Json:
    replicas = {role: {"replicas": count, "template": copy.deepcopy(of)} for role, count in roles.items()}
    return body(f"kubeflow.org/{version}", kind, "w", **{ROLES[kind]: replicas}, **spec)


def training_runtime(*others: Json, trainer: str = "node", **spec: object) -> Json:
    job = replicated(trainer, template(0))
    job["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    fields = {"mlPolicy": {"torch": {}}, "template": {"spec": {"replicatedJobs": [job, *others]}}, **spec}
    return body("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "torch", **fields)


def train_job(nodes: int, gpus: object = 1, **spec: object) -> Json:
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": {objects.GPU: gpus}}}
    return body(
        "trainer.kubeflow.org/v1alpha1", "TrainJob", runtimeRef={"name": "torch"}, trainer=trainer, **spec
    )


def as_yaml(manifests: Iterable[Json]) -> str:
    return str(yaml.dump_all(list(manifests), Dumper=yaml.CSafeDumper, sort_keys=False))


class Planner:
    """Runs `plan -f` in a folder, on a snapshot of `cluster`."""

    def __init__(self, folder: Path, cluster: Sequence[Json]) -> None:
        self.file = folder / "m.yaml"
        self.cluster = list(cluster)

    def run(self, *manifests: Json | str, flags: Sequence[str] = ()) -> Ran:
        self.file.write_text("\n---\n".join(m if isinstance(m, str) else as_yaml([m]) for m in manifests))
        return ctl(
            "plan", "-f", self.file, "--snapshot", "-", "-o", "json", *flags, stdin=as_list(self.cluster)
        )

    def __call__(self, *manifests: Json | str, flags: Sequence[str] = ()) -> dict[str, Json]:
        """The decisions by the pod's name. `said` then has the notes and warnings."""
        ran = self.run(*manifests, flags=flags)
        self.said = ran.err
        return {decision["pod"].removeprefix("default/"): decision for decision in ran.json()["decisions"]}

    def outcomes(self, *manifests: Json | str) -> list[str]:
        return sorted(decision["outcome"] for decision in self(*manifests).values())

    def nodes(self, *manifests: Json | str) -> dict[str, str]:
        return {name: decision["node"] for name, decision in self(*manifests).items()}

    def error(self, *manifests: Json | str) -> str:
        """What follows the file's name."""
        ran = self.run(*manifests)
        assert (ran.code, ran.out) == (2, "") and f"{self.file}: " in ran.err, ran
        return ran.err.partition(f"{self.file}: ")[2].strip()
