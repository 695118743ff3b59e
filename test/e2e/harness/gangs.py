"""Every way to declare a gang, and PreemptionPolicy objects.

A spelling marks the pods as members of a gang with that name and minimum, and returns its group objects.
"""

from collections.abc import Callable, Sequence

from . import koordinator
from .api import Json, Kind
from .processes import ROOT

Spelling = Callable[[str, int, Sequence[Json]], list[Json]]

POLICIES = Kind("cardroom.io/v1alpha1", "preemptionpolicies", namespaced=False)
POLICY_CRD = ROOT / "charts" / "cardroom" / "crds" / "preemptionpolicies.yaml"


def policy(name: str = "rules", **spec: object) -> Json:
    return {
        "apiVersion": POLICIES.api_version,
        "kind": "PreemptionPolicy",
        "metadata": {"name": name},
        "spec": spec,
    }


def group(api_version: str, name: str, kind: str = "PodGroup", **spec: object) -> Json:
    metadata = {"name": name, "namespace": "default", "annotations": {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _marked(where: str, key: str, api_version: str) -> Spelling:
    def spell(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
        for pod in pods:
            pod["metadata"][where][key] = name
        return [group(api_version, name, minMember=minimum)]

    return spell


def _lightweight(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
    prefix = "pod-group.scheduling.sigs.k8s.io"
    for pod in pods:
        pod["metadata"]["labels"] |= {f"{prefix}/name": name, f"{prefix}/min-available": str(minimum)}
    return []


def _kueue(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
    for pod in pods:
        pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = name
        pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = str(minimum)
    return []


def _workload(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
    for pod in pods:
        pod["spec"]["workloadRef"] = {"name": name, "podGroup": "workers"}
    groups = [{"name": "workers", "policy": {"gang": {"minCount": minimum}}}]
    return [group("scheduling.k8s.io/v1alpha1", name, "Workload", podGroups=groups)]


def _kubernetes(version: str) -> Spelling:
    def spell(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
        for pod in pods:
            pod["spec"]["schedulingGroup"] = {"podGroupName": name}
        return [group(f"scheduling.k8s.io/{version}", name, schedulingPolicy={"gang": {"minCount": minimum}})]

    return spell


SPELLINGS: dict[str, Spelling] = {
    "scheduler-plugins": _marked("labels", "scheduling.x-k8s.io/pod-group", "scheduling.x-k8s.io/v1alpha1"),
    "koordinator-podgroup": _marked(
        "labels", "pod-group.scheduling.sigs.k8s.io", "scheduling.sigs.k8s.io/v1alpha1"
    ),
    "koordinator-labels": _lightweight,
    "koordinator-annotations": koordinator.annotated_gang,
    "volcano": _marked("annotations", "scheduling.k8s.io/group-name", "scheduling.volcano.sh/v1beta1"),
    "kai": _marked("annotations", "pod-group-name", "scheduling.run.ai/v2alpha2"),
    "kueue": _kueue,
    "kubernetes-1.35": _workload,
    "kubernetes-1.36": _kubernetes("v1alpha2"),
    "kubernetes-1.37": _kubernetes("v1beta1"),
}
