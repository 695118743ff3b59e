"""Real etcd and kube-apiserver. Nothing finishes deleting a namespace, and without `controllers` nothing
recreates a pod or keeps a budget's status up to date."""

import contextlib
import json
import secrets
import shutil
from pathlib import Path

import yaml

from . import objects
from .api import CONNECTION_ERRORS, CRDS, NAMESPACES, Api, ApiError, Json, Kind, ignoring
from .certificates import Authority
from .processes import Process, Processes, tool
from .waiting import LONGEST_RUN, wait_for
from .wipe import wipe

# Besides 127.0.0.1, the API server's certificate is valid for this name, which nothing resolves.
SERVER_NAME = "apiserver.invalid"
# What Kubernetes 1.36 has on by default.
DRA_GATES = ",".join(
    f"DRA{name}=true"
    for name in (
        "ConsumableCapacity",
        "DeviceBindingConditions",
        "DeviceTaints",
        "ExtendedResource",
        "PartitionableDevices",
    )
)


class ControlPlane:
    """Ready when constructed. `api` has every right. Call `close` to end it.

    For faults, `api_server` has `kill`, `stop`, `pause` and `resume`; `ensure_running` undoes them all.
    """

    def __init__(self, folder: Path, dra_gates: bool = True) -> None:
        etcd, api_server = tool("etcd"), tool("kube-apiserver")
        self.processes = Processes(folder)
        self.folder = folder
        self.authority = Authority(folder / "certificates")
        self.ca = self.authority.root.certificate
        self.token = secrets.token_hex(16)
        self.port = self.processes.port().number
        self.url = f"https://127.0.0.1:{self.port}"
        self.api = Api(self.port, self.ca, self.token)
        self._kubeconfig_count = 0
        self._prepared: set[str] = set()
        try:
            self._api_server_command = self._describe_api_server(api_server, self._start_etcd(etcd))
            if dra_gates:
                self._api_server_command += [
                    f"--feature-gates={DRA_GATES}",
                    "--runtime-config=resource.k8s.io/v1alpha3=true",
                ]
            self.api_server = self.start_api_server(self.processes, self.port)
            self.ensure_running()
        except BaseException:
            self.close()
            raise
        self.kubeconfig = self.write_kubeconfig()

    def close(self) -> None:
        self.processes.close()
        shutil.rmtree(self.folder / "etcd", ignore_errors=True)

    def ensure_running(self) -> None:
        self.api_server.resume()
        if not self.api_server.running:
            self.api_server.start()
        self.api_server.wait_until("being ready", self._ready, timeout=240)

    def start_api_server(self, processes: Processes, port: int) -> Process:
        """Any number may share the etcd."""
        command = [*self._api_server_command, f"--secure-port={port}"]
        # Collecting garbage less often saves a good part of the start's CPU time.
        return processes.start("kube-apiserver", command, {"GOGC": "300"})

    def restart_api_server(self) -> None:
        self.api_server.kill()
        self.ensure_running()

    def wipe(self) -> None:
        """Removes what a test may have made, but for namespaces and the classes that `add` made."""
        self.ensure_running()
        wipe(self.api)

    def write_kubeconfig(self, user: Json | None = None, cluster: Json | None = None) -> Path:
        """`user` replaces the administrator's token. `cluster` adds to or overrides the cluster's fields."""
        fields = {"server": self.url, "certificate-authority": str(self.ca), **(cluster or {})}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": fields}],
            "users": [{"name": "test", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._kubeconfig_count += 1
        path = self.folder / f"kubeconfig-{self._kubeconfig_count}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def certificate_user(self, name: str, *groups: str) -> Json:
        """For `write_kubeconfig`: a user who has only the rights that RBAC gives."""
        pair = self.authority.client(name, groups)
        return {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}

    def service_account_token(self, name: str, namespace: str = "default") -> str:
        path = Kind("v1", "serviceaccounts").path(namespace, name, "token")
        spec = {"expirationSeconds": LONGEST_RUN}
        return str(self.api.call("POST", path, {"spec": spec})["status"]["token"])

    def add(self, *bodies: Json) -> list[Json]:
        """Creates objects with their status, after the namespaces and priority classes that they need."""
        return [self._add(body) for body in bodies]

    def install_crds(self, path: Path) -> None:
        """From a YAML file, or a folder of them."""
        for file in sorted(path.glob("*.yaml")) if path.is_dir() else [path]:
            self.api.create(yaml.load(file.read_text(), yaml.CSafeLoader))
        wait_for("the CRDs", lambda: all(objects.holds(crd, "Established") for crd in self.api.list(CRDS)))

    def _add(self, body: Json) -> Json:
        kind, name = Kind.of(body), body["metadata"]["name"]
        namespace = body["metadata"].get("namespace", "")
        if namespace:
            self._prepare({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        if implied := objects.implied_priority_class(body):
            self._prepare(implied)
        created = wait_for(f"the priority class of {name}", lambda: self._create_once_admitted(body))
        if kind == CRDS:
            return self.api.wait_for(CRDS, name, "established", lambda c: objects.holds(c, "Established"))
        # Of all kinds, only a node is created with its status.
        if "status" in body and body["kind"] != "Node":
            return self.api.patch(kind, name, {"status": body["status"]}, namespace, "status")
        return created

    def _prepare(self, body: Json) -> None:
        key = f"{body['kind']}/{body['metadata']['name']}"
        if key not in self._prepared:
            with ignoring(409):
                self.api.create(body)
            self._prepared.add(key)

    def _create_once_admitted(self, body: Json) -> Json | None:
        """Admission learns of a new priority class a moment after it was created."""
        try:
            return self.api.create(body)
        except ApiError as error:
            if "no PriorityClass with name" in str(error):
                return None
            raise

    def _ready(self) -> bool:
        with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
            self.api.call("GET", "/readyz")
            return self.api.find(NAMESPACES, "default") is not None
        return False

    def _start_etcd(self, program: str) -> str:
        clients, peers = (f"http://{self.processes.port().address}" for _ in range(2))
        flags = {
            "data-dir": self.folder / "etcd",
            "unsafe-no-fsync": "true",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        etcd = self.processes.start("etcd", [program, *(f"--{key}={value}" for key, value in flags.items())])
        etcd.wait_for_output("ready to serve client requests")
        return clients

    def _describe_api_server(self, program: str, etcd_url: str) -> list[str]:
        tokens = self.folder / "tokens.csv"
        tokens.touch(mode=0o600)
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        serving = self.authority.server(SERVER_NAME)
        signing = self.authority.client("service-account-signer")
        flags = {
            "etcd-servers": etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "permit-address-sharing": "true",
            "endpoint-reconciler-type": "none",
            "cert-dir": self.folder,
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "client-ca-file": self.ca,
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-account-key-file": signing.certificate,
            "service-account-signing-key-file": signing.key,
            "service-account-issuer": "https://127.0.0.1",
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "delete-collection-workers": 4,
            "profiling": "false",
        }
        return [program, *(f"--{key}={value}" for key, value in flags.items())]
