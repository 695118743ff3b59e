"""The real Kueue, which is no part of this project. Only its webhooks listen, on loopback.

CARDROOM_KUEUE is its manager, and CARDROOM_KUEUE_CRDS the folder config/components/crd/bases of its source.
"""

import base64
import json
from pathlib import Path

import yaml

from .api import ApiError, Json, Kind, ignoring
from .certificates import Secret
from .control_plane import ControlPlane
from .processes import ROOT, Process, Processes, path_from

WORKLOADS = Kind("kueue.x-k8s.io/v1beta2", "workloads")
_NAMESPACE = "kueue-system"
_HOOKED = {"clusterqueues", "jobs", "pods", "resourceflavors", "workloads"}


def example(name: str) -> list[Json]:
    return list(yaml.safe_load_all((ROOT / "examples" / "kueue" / f"{name}.yaml").read_text()))


def _add_crds(cluster: ControlPlane, address: str) -> None:
    """With only the stored version. Kueue still wants a webhook for conversion, to put its authority in."""
    for path in Path(path_from("CARDROOM_KUEUE_CRDS")).glob("*.yaml"):
        crd = yaml.load(path.read_text(), yaml.CSafeLoader)
        webhook = {"clientConfig": {"url": f"https://{address}/convert"}, "conversionReviewVersions": ["v1"]}
        crd["spec"]["versions"] = [version for version in crd["spec"]["versions"] if version["storage"]]
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        cluster.add(crd)


def _add_webhooks(cluster: ControlPlane, address: str) -> None:
    """Kueue puts an authority of its own into the configurations that it knows by name. Its certificate
    is for a Service, so those stay empty, and the webhooks are in others."""
    authority = base64.b64encode(cluster.ca.read_bytes()).decode()
    shipped = Path(path_from("CARDROOM_KUEUE_CRDS")).parents[1] / "webhook" / "manifests.yaml"
    for body in yaml.safe_load_all(shipped.read_text()):
        cluster.add(body | {"metadata": {"name": f"kueue-{body['metadata']['name']}"}, "webhooks": []})
        body["webhooks"] = [hook for hook in body["webhooks"] if _HOOKED & {*hook["rules"][0]["resources"]}]
        for hook in body["webhooks"]:
            path = hook["clientConfig"]["service"]["path"]
            hook["clientConfig"] = {"url": f"https://{address}{path}", "caBundle": authority}
        cluster.add(body)


def start(processes: Processes, cluster: ControlPlane, settings: Json) -> Process:
    """Returns once its webhooks answer. `settings` are keys of its Configuration."""
    program = path_from("CARDROOM_KUEUE")
    with ignoring(409):
        cluster.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _NAMESPACE}})
    secret = {"name": "kueue-webhook-server-cert", "namespace": _NAMESPACE}
    cluster.add({"apiVersion": "v1", "kind": "Secret", "metadata": secret})
    port, folder = processes.port(), processes.folder / "kueue-certificates"
    Secret(folder, cluster.authority.server(), cluster.authority)
    _add_crds(cluster, port.address)
    _add_webhooks(cluster, port.address)
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": _NAMESPACE,
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port.number, "certDir": str(folder)},
        "featureGates": {"VisibilityOnDemand": False},
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"qps": 1000, "burst": 1000},
        "integrations": {"frameworks": ["batch/job", "pod"]},
        **settings,
    }
    path = processes.folder / "kueue.json"
    path.write_text(json.dumps(config, indent=2))
    manager = processes.start("kueue", [program, f"--config={path}", f"--kubeconfig={cluster.kubeconfig}"])

    def answers() -> bool:
        flavor = {
            "apiVersion": WORKLOADS.api_version,
            "kind": "ResourceFlavor",
            "metadata": {"name": "trial"},
        }
        try:
            reply = cluster.api.call("POST", f"{Kind.of(flavor).path()}?dryRun=All", flavor)
        except ApiError:
            return False
        return "finalizers" in reply["metadata"]

    manager.wait_until("answering", answers)
    return manager
