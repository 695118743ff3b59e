"""The chart, through the real helm."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import yaml

from .api import QUOTAS, Json, Kind
from .control_plane import ControlPlane
from .processes import ROOT, tool
from .programs import Ran

CHART = ROOT / "charts" / "cardroom"
# The values that stand in for HAMi's default ConfigMap where helm knows no cluster.
BESIDE_HAMI: Json = {"devices": {"hamiConfig": "nvidia: {}"}}
DEPLOYMENTS = Kind("apps/v1", "deployments")
SERVICES = Kind("v1", "services")
SECRETS = Kind("v1", "secrets")
WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", namespaced=False)


def helm(folder: Path, *arguments: str | Path, values: Json = {}, kubeconfig: Path | None = None) -> Ran:
    """Without a kubeconfig it knows no cluster. Its files go into `folder`."""
    homes = {f"HELM_{home}_HOME": str(folder / "helm") for home in ("CACHE", "CONFIG", "DATA")}
    env = {
        **homes,
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
        "KUBECONFIG": str(kubeconfig or os.devnull),
    }
    command = [tool("helm"), *arguments, "--values=-"]
    done = subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, env=env, timeout=300
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def render(
    folder: Path, values: Json = {}, namespace: str = "gpu", version: str = "1.34.0"
) -> dict[str, Json]:
    """The objects of the release `cardroom`, by "Kind/name"."""
    ran = helm(
        folder,
        "template",
        "cardroom",
        CHART,
        f"--namespace={namespace}",
        f"--kube-version={version}",
        values=values,
    )
    assert ran.code == 0, ran.err
    bodies = [body for body in yaml.load_all(ran.out, yaml.CSafeLoader) if body]
    return {f"{body['kind']}/{body['metadata']['name']}": body for body in bodies}


def deployment(name: str, namespace: str, labels: Json, spec: Json) -> Json:
    """Of another chart. `spec` is that of its pods."""
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


class Release:
    """In a new namespace that admits only pods of the Pod Security level `restricted`."""

    def __init__(
        self, cluster: ControlPlane, *arguments: str | Path, values: Json = {}, chart: Path = CHART
    ) -> None:
        """`chart` is the one to install. Upgrades are to the tree's."""
        self.cluster = cluster
        self.name = "test-cardroom"
        self.namespace = f"gpu-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        cluster.add(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}}
        )
        self.notes = self._helm("install", chart, *arguments, values=values)

    def upgrade(self, values: Json, *arguments: str) -> None:
        self.notes = self._helm("upgrade", CHART, *arguments, values=values)

    def webhooks(self) -> Json:
        """Its MutatingWebhookConfiguration."""
        (found,) = self.cluster.api.list(WEBHOOKS, labelSelector=f"app.kubernetes.io/instance={self.name}")
        return found

    def get(self, kind: Kind, component: str) -> Json:
        return self.cluster.api.get(kind, f"{self.name}-{component}", self.namespace)

    def list(self, kind: Kind) -> list[Json]:
        return self.cluster.api.list(kind, self.namespace)

    def _helm(self, verb: str, chart: Path, *arguments: str | Path, values: Json) -> str:
        words: tuple[str | Path, ...] = (verb, self.name, chart, f"--namespace={self.namespace}", *arguments)
        ran = helm(self.cluster.folder, *words, values=values, kubeconfig=self.cluster.kubeconfig)
        assert ran.code == 0 and "PodSecurity" not in ran.err, ran.err
        self._keep_webhook_calls_on_loopback()
        # No controller runs, and a quota with no status refuses every pod in its scope.
        for quota in self.list(QUOTAS):
            status = {"hard": quota["spec"]["hard"], "used": dict.fromkeys(quota["spec"]["hard"], "0")}
            self.cluster.api.patch(
                QUOTAS, quota["metadata"]["name"], {"status": status}, self.namespace, "status"
            )
        return ran.out

    def _keep_webhook_calls_on_loopback(self) -> None:
        """The API server still asks for a certificate in the Service's name."""
        api, configuration = self.cluster.api, self.webhooks()
        webhooks = configuration["webhooks"]
        self.webhook_service = dict(webhooks[0]["clientConfig"]["service"])
        self.webhook_port = self.cluster.processes.port().number
        for webhook in webhooks:
            webhook["clientConfig"]["service"]["port"] = self.webhook_port
        api.patch(WEBHOOKS, configuration["metadata"]["name"], {"webhooks": webhooks})
        alias = {"type": "ExternalName", "externalName": "localhost"}
        api.patch(SERVICES, self.webhook_service["name"], {"spec": alias}, self.namespace)
