"""Runs a release's pods as processes on this machine, from the objects that the API server holds.

Arguments, environment, files and tokens are the pod's. Only three things are replaced: a mount by a folder,
a port by one on loopback, and a Service's name by the pods that it selects.
"""

import base64
import functools
import http.client
import json
import os
import re
import ssl
import subprocess
from collections import defaultdict
from pathlib import Path

import yaml

from . import objects
from .api import CONFIG_MAPS, CONNECTION_ERRORS, PODS, Json, ignoring
from .helm import DEPLOYMENTS, SECRETS, SERVICES, Release
from .processes import Process, Processes, built, tool
from .programs import Ran
from .waiting import TIMEOUT, wait_for

_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
# Runs its other arguments with the first mounted there, in a mount namespace of their own.
_MOUNT_ACCOUNT = [
    *("unshare", "--mount", "--map-root-user", "sh", "-ec"),
    f'mount -t tmpfs none /var/run; mkdir -p {_ACCOUNT}; mount --bind "$0" {_ACCOUNT}; exec "$@"',
]


@functools.cache
def can_mount() -> bool:
    """If not, a program gets its token in a kubeconfig."""
    return subprocess.run([*_MOUNT_ACCOUNT, "/usr", "true"], capture_output=True).returncode == 0


def _program(name: str) -> str:
    return built(name) if name.startswith("cardroom") else tool(name)


class LocalPod:
    def __init__(self, site: "LocalPods", template: Json, folder: Path) -> None:
        self.labels: Json = template["metadata"]["labels"]
        self.running: dict[str, Process] = {}
        self._site = site
        self._cluster = site.release.cluster
        self._spec: Json = template["spec"]
        self._folder = folder
        self._ports: dict[int, int] = defaultdict(lambda: site.processes.port().number)

    def port(self, name: str) -> int:
        return self._ports[self._container_port(name)]

    def set_port(self, name: str, number: int) -> None:
        self._ports[self._container_port(name)] = number

    def start(self) -> None:
        for volume in self._spec["volumes"]:
            self._write(volume["name"], self._files_of(volume))
        for container in self._spec.get("initContainers", []):
            ran = self.execute(container["name"], *container["command"], *container["args"])
            assert ran.code == 0, ran.err
        for container in self._spec["containers"]:
            command = self._command(container, container["command"] + container["args"])
            env = self._environment(container)
            if account := self._account_of(container):
                command = self._with_account(container, command, account, env)
            self.running[container["name"]] = self._site.processes.start(container["name"], command, env)

    def wait_until_ready(self) -> None:
        """Until every probe of every container has passed."""
        for container in self._spec["containers"]:
            for name in container.keys() & {"livenessProbe", "readinessProbe"}:
                process = self.running[container["name"]]
                process.wait_until(f"passing its {name}", lambda: self._passes(container, container[name]))

    def execute(self, name: str, *words: str) -> Ran:
        """As `kubectl exec` does."""
        containers = self._spec["containers"] + self._spec.get("initContainers", [])
        (container,) = (container for container in containers if container["name"] == name)
        command, env = self._command(container, list(words)), os.environ | self._environment(container)
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)
        return Ran(done.returncode, done.stdout, done.stderr)

    def _container_port(self, name: str) -> int:
        ports = (port for container in self._spec["containers"] for port in container.get("ports", []))
        return next(int(port["containerPort"]) for port in ports if port["name"] == name)

    def _command(self, container: Json, words: list[str]) -> list[str]:
        return [_program(words[0]), *(self._localize(word, container) for word in words[1:])]

    def _environment(self, container: Json) -> dict[str, str]:
        env = {entry["name"]: self._localize(entry["value"], container) for entry in container.get("env", [])}
        return env | {"KUBERNETES_SERVICE_HOST": ""}

    def _localize(self, text: str, container: Json = {}) -> str:
        for mount in container.get("volumeMounts", []):
            text = text.replace(mount["mountPath"] + "/", f"{self._folder / mount['name']}/")
        text = text.replace("0.0.0.0", "127.0.0.1")
        text = re.sub(
            r"(127\.0\.0\.1:|--secure-port=)(\d+)", lambda m: f"{m[1]}{self._ports[int(m[2])]}", text
        )
        return re.sub(r"dns:///(\S+):(\d+)", lambda m: ",".join(self._site.addresses(m[1], int(m[2]))), text)

    def _write(self, volume: str, files: dict[str, str]) -> Path:
        (self._folder / volume).mkdir(parents=True)
        for name, text in files.items():
            (self._folder / volume / name).write_text(text)
        return self._folder / volume

    def _files_of(self, volume: Json) -> dict[str, str]:
        api, namespace = self._cluster.api, self._site.release.namespace
        if "emptyDir" in volume:
            return {}
        if "projected" in volume:
            sources = volume["projected"]["sources"]
            return {path: text for source in sources for path, text in self._files_of(source).items()}
        if source := volume.get("serviceAccountToken"):
            return {source["path"]: self._token()}
        if source := volume.get("downwardAPI"):
            fields = {"metadata.namespace": namespace}
            return {item["path"]: fields[item["fieldRef"]["fieldPath"]] for item in source["items"]}
        if source := volume.get("secret"):
            encoded = api.get(SECRETS, source["secretName"], namespace)["data"]
            data = {key: base64.b64decode(text).decode() for key, text in encoded.items()}
        elif (source := volume["configMap"])["name"] == "kube-root-ca.crt":
            data = {"ca.crt": self._cluster.ca.read_text()}
        else:
            texts = api.get(CONFIG_MAPS, source["name"], namespace)["data"]
            data = {key: self._localize(text) for key, text in texts.items()}
        return {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data

    def _token(self) -> str:
        name = self._spec.get("serviceAccountName", "default")
        return self._cluster.service_account_token(name, self._site.release.namespace)

    def _account_of(self, container: Json) -> Path | None:
        for mount in container["volumeMounts"]:
            if mount["mountPath"] == _ACCOUNT:
                return self._folder / str(mount["name"])
        if not self._spec.get("automountServiceAccountToken", True):
            return None
        namespace, ca = self._site.release.namespace, self._cluster.ca.read_text()
        files = {"token": self._token(), "ca.crt": ca, "namespace": namespace}
        return self._write(f"account-of-{container['name']}", files)

    def _with_account(
        self, container: Json, command: list[str], account: Path, env: dict[str, str]
    ) -> list[str]:
        if can_mount():
            env.update(KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=str(self._cluster.port))
            return [*_MOUNT_ACCOUNT, str(account), *command]
        kubeconfig = self._cluster.write_kubeconfig({"token": (account / "token").read_text()})
        if container["name"] == "kube-scheduler":
            path = self._folder / "config" / "config.yaml"
            config = yaml.safe_load(path.read_text())
            path.write_text(json.dumps(config | {"clientConnection": {"kubeconfig": str(kubeconfig)}}))
        return [f"--kubeconfig={kubeconfig}" if word == "--in-cluster" else word for word in command]

    def _passes(self, container: Json, probe: Json) -> bool:
        if "exec" in probe:
            return self.execute(container["name"], *probe["exec"]["command"]).code == 0
        get = probe["httpGet"]
        connection = http.client.HTTPConnection("127.0.0.1", self.port(get["port"]), timeout=TIMEOUT)
        if get["scheme"] == "HTTPS":
            # A kubelet checks no certificate.
            context = ssl._create_unverified_context()
            connection = http.client.HTTPSConnection(
                "127.0.0.1", connection.port, timeout=TIMEOUT, context=context
            )
        try:
            connection.request("GET", get["path"])
            return connection.getresponse().status == 200
        except CONNECTION_ERRORS:
            return False
        finally:
            connection.close()


class LocalPods:
    """Ready when constructed. `replicas` gives the number of pods for each component that is to run."""

    def __init__(self, processes: Processes, release: Release, **replicas: int) -> None:
        self.processes = processes
        self.release = release
        self.of: dict[str, list[LocalPod]] = {}
        for component, count in replicas.items():
            template = release.get(DEPLOYMENTS, component)["spec"]["template"]
            folders = (processes.folder / f"{component}-{index}" for index in range(count))
            self.of[component] = [LocalPod(self, template, folder) for folder in folders]
        self._all = [pod for pods in self.of.values() for pod in pods]
        service = release.webhook_service
        webhooks, target = self._behind(service["name"], service["namespace"], service["port"])
        for pod in webhooks[:1]:
            pod.set_port(target, release.webhook_port)
        for pod in self._all:
            pod.start()
        for pod in self._all:
            pod.wait_until_ready()
        if "webhook" in replicas:
            self._wait_until_webhook_is_called()

    def addresses(self, dns_name: str, port: int) -> list[str]:
        """Of the pods behind a Service's port."""
        name, namespace = dns_name.removesuffix(".svc").split(".")
        pods, target = self._behind(name, namespace, port)
        return [f"127.0.0.1:{pod.port(target)}" for pod in pods]

    def _behind(self, service: str, namespace: str, port: int) -> tuple[list[LocalPod], str]:
        spec = self.release.cluster.api.get(SERVICES, service, namespace)["spec"]
        (target,) = (entry["targetPort"] for entry in spec["ports"] if entry["port"] == port)
        return [pod for pod in self._all if spec["selector"].items() <= pod.labels.items()], target

    def _wait_until_webhook_is_called(self) -> None:
        def is_called() -> bool:
            probe = objects.pod("probe", mib=1)
            with ignoring(500):
                made = self.release.cluster.api.call("POST", PODS.path("default") + "?dryRun=All", probe)
                return bool(made["spec"]["schedulerName"] != "default-scheduler")
            return False

        wait_for("the API server to call the webhook", is_called)
