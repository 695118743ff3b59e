"""Empties a control plane between tests, which is far cheaper than starting another."""

from urllib.parse import urlencode

from . import dra
from .api import BUDGETS, CONFIG_MAPS, CRDS, EVENTS, LEASES, NODES, PODS, PRIORITY_CLASSES, QUOTAS
from .api import Api, Json, Kind, ignoring
from .objects import IMPLIED_LABEL, holds
from .waiting import wait_for

_ADMISSION = "admissionregistration.k8s.io/v1"
_RBAC = "rbac.authorization.k8s.io/v1"
_STORAGE = "storage.k8s.io/v1"
_NOT_BUILT_IN = {"labelSelector": "!kubernetes.io/bootstrapping"}

# These go first, since their servers are gone.
_WEBHOOKS: dict[Kind, dict[str, str]] = {
    Kind(_ADMISSION, "mutatingwebhookconfigurations", namespaced=False): {},
    Kind(_ADMISSION, "validatingwebhookconfigurations", namespaced=False): {},
}
# In order, each with the selectors that spare what the API server made for itself.
_KINDS: dict[Kind, dict[str, str]] = {
    Kind(_ADMISSION, "validatingadmissionpolicybindings", namespaced=False): {},
    Kind(_ADMISSION, "validatingadmissionpolicies", namespaced=False): {},
    Kind("apps/v1", "deployments"): {},
    Kind("apps/v1", "replicasets"): {},
    Kind("apps/v1", "statefulsets"): {},
    Kind("apps/v1", "daemonsets"): {},
    Kind("apps/v1", "controllerrevisions"): {},
    Kind("batch/v1", "jobs"): {},
    PODS: {},
    NODES: {},
    dra.TEMPLATES: {},
    dra.CLAIMS: {},
    dra.SLICES: {},
    dra.CLASSES: {},
    BUDGETS: {},
    QUOTAS: {},
    CRDS: {},
    PRIORITY_CLASSES: {
        "labelSelector": f"!{IMPLIED_LABEL}",
        "fieldSelector": "metadata.name!=system-node-critical,metadata.name!=system-cluster-critical",
    },
    Kind("v1", "persistentvolumeclaims"): {},
    Kind("v1", "persistentvolumes", namespaced=False): {},
    Kind(_STORAGE, "storageclasses", namespaced=False): {},
    Kind(_STORAGE, "csinodes", namespaced=False): {},
    Kind(_STORAGE, "csidrivers", namespaced=False): {},
    Kind(_STORAGE, "volumeattachments", namespaced=False): {},
    Kind("v1", "serviceaccounts"): {},
    Kind("v1", "secrets"): {},
    CONFIG_MAPS: {
        "fieldSelector": "metadata.name!=extension-apiserver-authentication,"
        "metadata.name!=kube-apiserver-legacy-service-account-token-tracking"
    },
    LEASES: {"labelSelector": "!apiserver.kubernetes.io/identity"},
    Kind(_RBAC, "rolebindings"): _NOT_BUILT_IN,
    Kind(_RBAC, "roles"): _NOT_BUILT_IN,
    Kind(_RBAC, "clusterrolebindings", namespaced=False): _NOT_BUILT_IN,
    Kind(_RBAC, "clusterroles", namespaced=False): _NOT_BUILT_IN,
    EVENTS: {},
}


def wipe(api: Api) -> None:
    # Deleting CRDs as a collection leaves their objects behind, to return with the next CRD of that name.
    custom: dict[Kind, dict[str, str]] = {
        _kind_of(crd["spec"]): {} for crd in api.list(CRDS) if holds(crd, "Established")
    }
    # Without its feature gate, this kind is not served.
    with ignoring(404):
        api.call("DELETE", dra.TAINT_RULES.path())
    for kind, selectors in (_WEBHOOKS | custom | _KINDS).items():
        wait_for(
            f"all {kind.plural} to be gone",
            lambda: _sweep(api, kind, selectors),
            describe=lambda: [item["metadata"]["name"] for item in api.list(kind, None, **selectors)],
        )


def _kind_of(spec: Json) -> Kind:
    version = next(version["name"] for version in spec["versions"] if version["served"])
    return Kind(f"{spec['group']}/{version}", spec["names"]["plural"], spec["scope"] == "Namespaced")


def _sweep(api: Api, kind: Kind, selectors: dict[str, str]) -> bool:
    """True if there was nothing left to delete."""
    found: list[Json] = [item["metadata"] for item in api.list(kind, None, **selectors)]
    for metadata in found:
        # No controller runs that would remove a finalizer. The API server removes a CRD's itself.
        if metadata.get("finalizers") and kind != CRDS:
            with ignoring(404, 500):  # A deleted webhook is called for a moment longer.
                patch = {"metadata": {"finalizers": None}}
                api.patch(kind, metadata["name"], patch, metadata.get("namespace", ""))
    # By default, a Job stays until the garbage collector has orphaned its pods.
    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
    for namespace in {metadata.get("namespace") for metadata in found}:
        with ignoring(404, 409):
            api.call("DELETE", f"{kind.path(namespace)}?{urlencode(selectors)}", options)
    return not found
