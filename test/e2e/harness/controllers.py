"""A stock kube-controller-manager that listens on no port, and builders of the workloads that it runs."""

import copy
from collections.abc import Sequence

from .api import BUDGETS, PODS, Api, Json
from .control_plane import ControlPlane
from .objects import Strings
from .processes import Process, Processes, tool
from .waiting import wait_for

# Each controller's name in the flag, and in the log line that says that it has read the cluster.
_LOGGED_AS = {
    "deployment": "deployment",
    "replicaset": "ReplicaSet",
    "statefulset": "stateful set",
    "job": "job",
    "disruption": "disruption",
    "resourcequota": "resource quota",
    "garbagecollector": "garbage collector",
    "resourceclaim": "resource_claim",
}
_IN_THE_FLAG = {"resourceclaim": "resourceclaim-controller"}
WORKLOADS = ("deployment", "replicaset", "statefulset", "job", "disruption")


def start_controllers(processes: Processes, cluster: ControlPlane, *more: str) -> Process:
    """Returns once they have read the cluster.

    `more` may add "resourcequota" and "garbagecollector", which watch every kind. The latter deletes the
    pods of `objects.owned_by`, whose owner does not exist.
    """
    return start_only(processes, cluster, [*WORKLOADS, *more])


def start_only(
    processes: Processes, cluster: ControlPlane, names: Sequence[str], *more_flags: str
) -> Process:
    """Returns once these controllers have read the cluster."""
    flags = {
        "kubeconfig": cluster.kubeconfig,
        "controllers": ",".join(_IN_THE_FLAG.get(name, name) for name in names),
        "secure-port": 0,
        "leader-elect": "false",
        "controller-start-interval": "0s",
        "kube-api-qps": 1000,
        "kube-api-burst": 1000,
    }
    command = [tool("kube-controller-manager"), *(f"--{key}={value}" for key, value in flags.items())]
    manager = processes.start("kube-controller-manager", [*command, *more_flags])
    for name in names:
        manager.wait_for_output(f'"Caches are synced" controller="{_LOGGED_AS[name]}"', timeout=120)
    return manager


def deployment(pod: Json, replicas: int = 1) -> Json:
    """Like the other builders, it is named after `pod`, whose label `app` defaults to that name."""
    return _selecting("Deployment", pod, replicas)


def stateful_set(pod: Json, replicas: int = 1, *, in_order: bool = False) -> Json:
    """With `in_order`, as by default in Kubernetes, a pod is created only once the one before it is ready."""
    body = _selecting("StatefulSet", pod, replicas)
    body["spec"]["podManagementPolicy"] = "OrderedReady" if in_order else "Parallel"
    return body


def job(pod: Json, parallelism: int = 1) -> Json:
    """Its controller waits 10 s before it replaces an evicted pod, and longer after each further one."""
    body = _workload("batch/v1", "Job", pod)
    body["spec"]["template"]["spec"].setdefault("restartPolicy", "Never")
    body["spec"] |= {"parallelism": parallelism, "completions": parallelism}
    return body


def kept_budget(name: str, selector: Strings, *, namespace: str = "default", **limit: int | str) -> Json:
    """One whose status is left to its controller. `limit` is `minAvailable` or `maxUnavailable`."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {**selector}}, **limit},
    }


def pods_of(api: Api, workload: Json) -> list[Json]:
    """Those that are not terminating."""
    app = workload["spec"]["template"]["metadata"]["labels"]["app"]
    pods = api.list(PODS, workload["metadata"]["namespace"], labelSelector=f"app={app}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def wait_until_running(api: Api, workloads: Sequence[Json]) -> None:
    """Until every pod of each runs."""

    def missing() -> list[str]:
        return [
            body["metadata"]["name"]
            for body in workloads
            if [pod["status"]["phase"] for pod in pods_of(api, body)]
            != ["Running"] * body["spec"].get("replicas", body["spec"].get("parallelism"))
        ]

    wait_for("the workloads' pods to run", lambda: not missing(), describe=missing)


def wait_until_counted(api: Api, name: str, healthy: int, namespace: str = "default") -> None:
    """Until the budget's controller has counted so many healthy pods."""

    def counted(budget: Json) -> bool:
        status = budget["status"]
        return bool(status.get("observedGeneration") and status["currentHealthy"] == healthy)

    api.wait_for(BUDGETS, name, f"at {healthy} healthy pods", counted, namespace)


def _workload(api_version: str, kind: str, pod: Json) -> Json:
    metadata, spec = copy.deepcopy(pod["metadata"]), copy.deepcopy(pod["spec"])
    name, namespace = metadata.pop("name"), metadata.pop("namespace")
    metadata["labels"].setdefault("app", name)
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"template": {"metadata": metadata, "spec": spec}},
    }


def _selecting(kind: str, pod: Json, replicas: int) -> Json:
    body = _workload("apps/v1", kind, pod)
    app = body["spec"]["template"]["metadata"]["labels"]["app"]
    body["spec"] |= {"replicas": replicas, "selector": {"matchLabels": {"app": app}}}
    return body
