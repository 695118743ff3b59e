"""Builders of claims and volumes, and a stand-in for the PV controller and a CSI provisioner."""

from .api import Api, Json, Kind
from .objects import annotations_of

CLAIMS = Kind("v1", "persistentvolumeclaims")
VOLUMES = Kind("v1", "persistentvolumes", namespaced=False)
DRIVER = "disk.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"

_CLASS = "disks"
_BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_SIZE = {"storage": "1Gi"}


def mounting(claim: str) -> Json:
    """For a pod's spec."""
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


def waiting_class(provisioner: str, within: tuple[str, str] | None = None) -> Json:
    """The class of all claims and volumes here. `within` is a node label and its value."""
    terms = [{"matchLabelExpressions": [{"key": within[0], "values": [within[1]]}]}] if within else []
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": _CLASS},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": terms,
    }


def claim(name: str, mode: str = "ReadWriteOnce") -> Json:
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"storageClassName": _CLASS, "accessModes": [mode], "resources": {"requests": _SIZE}},
    }


def volume(
    name: str, within: tuple[str, str] | None = None, mode: str = "ReadWriteOnce", *, local: bool = False
) -> Json:
    spec: Json = {"storageClassName": _CLASS, "accessModes": [mode], "capacity": _SIZE}
    spec |= {"local": {"path": "/disk"}} if local else {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if within:
        term = {"matchExpressions": [{"key": within[0], "operator": "In", "values": [within[1]]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": spec,
        "status": {"phase": "Available"},
    }


def bound(name: str, within: tuple[str, str] | None = None, mode: str = "ReadWriteOnce") -> list[Json]:
    """A volume and its claim, both of that name."""
    disk, its_claim = volume(name, within, mode), claim(name, mode)
    disk["spec"]["claimRef"] = {"namespace": "default", "name": name}
    its_claim["spec"]["volumeName"] = name
    its_claim["metadata"]["annotations"] = _BOUND
    return [body | {"status": {"phase": "Bound"}} for body in (disk, its_claim)]


def attach_limit(node: str, count: int) -> Json:
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": node},
        "spec": {"drivers": [{"name": DRIVER, "nodeID": node, "allocatable": {"count": count}}]},
    }


def complete_bindings(api: Api) -> None:
    """Binds each claim for which a scheduler has picked a volume, or a node on which to make one."""
    for waiting in api.list(CLAIMS):
        if waiting["spec"].get("volumeName"):
            continue
        name = waiting["metadata"]["name"]
        picked = [v for v in api.list(VOLUMES) if v["spec"].get("claimRef", {}).get("name") == name]
        if not picked and (node := annotations_of(waiting).get(_SELECTED_NODE)):
            picked = [api.create(bound(name, ("kubernetes.io/hostname", node))[0])]
        for disk in picked:
            patch = {"metadata": {"annotations": _BOUND}, "spec": {"volumeName": disk["metadata"]["name"]}}
            api.patch(CLAIMS, name, patch)
