"""The C++ API client against a real API server, through test/adapters/kubeapi/probe."""

import base64
import contextlib
import json
import os
import select
import shutil
import socket
import socketserver
import subprocess
import threading
from pathlib import Path
from typing import Any

import pytest

from harness.api import CONFIG_MAPS, CRDS, NODES, PODS, Api, Json
from harness.certificates import Authority
from harness.control_plane import SERVER_NAME, ControlPlane
from harness.objects import budget, condition, custom_resource_definition, plain_node, pod, running
from harness.processes import Processes, built
from harness.proxy import Proxy
from harness.waiting import TIMEOUT

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def probe(config: Path, *arguments: str, env: dict[str, str] = {}) -> str:
    command = [built("kubeapi-probe"), str(config), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, env=os.environ | env)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def who_am_i(config: Path, env: dict[str, str] = {}) -> str:
    """The user's name, or the error."""
    reply = probe(config, "call", "post", WHO_AM_I, "{}", env=env)
    return str(json.loads(reply)["status"]["userInfo"]["username"]) if reply.startswith("{") else reply


def encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


class Mirror:
    """What a reflector's sink would know."""

    def __init__(self, processes: Processes, config: Path, *source: str) -> None:
        self.process = processes.start("probe", [built("kubeapi-probe"), config, "reflect", *source])
        self.process.wait_for_output("current")

    def lines(self, *words: str) -> list[str]:
        return [line for line in self.process.output().split("\n")[:-1] if line.startswith(words)]

    def names(self) -> set[str]:
        known: set[str] = set()
        listed: set[str] = set()
        for word, _, name in (line.partition(" ") for line in self.lines("begin", "end", "upsert", "delete")):
            if word == "begin":
                listed = set()
            elif word == "end":
                known &= listed
            elif word == "upsert":
                known.add(name)
                listed.add(name)
            else:
                known.discard(name)
        return known

    def expect(self, *names: str) -> None:
        self.process.wait_until(f"knowing {names}", lambda: self.names() == set(names))

    def expect_presence(self, presence: str) -> None:
        self.process.wait_until(presence, lambda: self.lines("current")[-1] == f"current {presence}")


def test_every_way_to_authenticate(cluster: ControlPlane) -> None:
    pair = cluster.authority.client("carol")
    inline = {"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)}

    def plugin(status: Json) -> Json:
        version = "client.authentication.k8s.io/v1beta1"
        reply = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
        return {"exec": {"apiVersion": version, "command": "printf", "args": ["%s", reply]}}

    issued = {"clientCertificateData": pair.certificate.read_text(), "clientKeyData": pair.key.read_text()}
    users: list[tuple[Json, str]] = [
        ({"token": cluster.token}, "admin"),
        ({"token": cluster.token, "as": "dave"}, "dave"),
        (cluster.certificate_user("bob"), "bob"),
        (inline, "carol"),
        (plugin({"token": cluster.token}), "admin"),
        (plugin(issued), "carol"),
        ({"token": "wrong"}, "UNAUTHENTICATED: Unauthorized (HTTP 401)\n"),
    ]
    assert [who_am_i(cluster.write_kubeconfig(user)) for user, _ in users] == [name for _, name in users]


def test_the_server_certificate_is_checked(cluster: ControlPlane, tmp_path: Path) -> None:
    stranger = str(Authority(tmp_path).root.certificate)
    cases: list[tuple[Json, str]] = [
        ({"certificate-authority": None, "certificate-authority-data": encoded(cluster.ca)}, "admin"),
        ({"certificate-authority": None, "insecure-skip-tls-verify": True}, "admin"),
        ({"tls-server-name": SERVER_NAME}, "admin"),
        ({"tls-server-name": "other.invalid"}, "no alternative certificate subject name"),
        ({"certificate-authority": stranger}, "certificate"),
        ({"certificate-authority": None}, "certificate"),
    ]
    for fields, expected in cases:
        assert expected in who_am_i(cluster.write_kubeconfig(cluster=fields)), fields


class SocksProxy(socketserver.ThreadingTCPServer):
    """SOCKS5 without authentication. It notes where each client wants to go, and sends all to one port."""

    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        self.wanted: list[str] = []
        self._target = ("127.0.0.1", target_port)
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        def take(count: int) -> bytes:
            return bytes(request.recv(count, socket.MSG_WAITALL))

        take(take(2)[1])
        request.sendall(b"\5\0")
        form = take(4)[3]
        self.wanted.append(take(take(1)[0]).decode() if form == 3 else take(4 if form == 1 else 16).hex())
        take(2)
        with socket.create_connection(self._target) as server, contextlib.suppress(OSError):
            request.sendall(b"\5\0\0\1" + bytes(6))
            other = {request: server, server: request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_a_socks5_proxy_looks_the_servers_name_up(cluster: ControlPlane) -> None:
    name = "api.cluster.localhost"
    fields = {"server": f"https://{name}:{cluster.port}", "tls-server-name": SERVER_NAME}
    with SocksProxy(cluster.port) as socks:
        url = f"socks5://127.0.0.1:{socks.server_address[1]}"
        assert who_am_i(cluster.write_kubeconfig(cluster=fields | {"proxy-url": url})) == "admin"
        env = {"https_proxy": "", "HTTPS_PROXY": url, "no_proxy": "", "NO_PROXY": ""}
        assert who_am_i(cluster.write_kubeconfig(cluster=fields), env) == "admin"
        assert who_am_i(cluster.write_kubeconfig(cluster=fields), env | {"NO_PROXY": "*"}) == "admin"
        socks.shutdown()
    assert socks.wanted == [name, name]


def test_in_cluster(cluster: ControlPlane, tmp_path: Path) -> None:
    cluster.add({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "me", "namespace": "a"}})
    (tmp_path / "token").write_text(cluster.service_account_token("me", "a"))
    shutil.copy(cluster.ca, tmp_path / "ca.crt")
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(cluster.port)}

    assert who_am_i(tmp_path, env) == "system:serviceaccount:a:me"


def test_writes_and_their_refusals(cluster: ControlPlane, api: Api) -> None:
    def call(verb: str, path: str, body: Json) -> str:
        return probe(cluster.kubeconfig, "call", verb, path, json.dumps(body))

    created, _ = cluster.add(running(pod("p", labels={"app": "x"}), "n1"), budget("b", {"app": "x"}, 0))
    path = PODS.path("default", "p")
    call("merge", path, {"metadata": {"annotations": {"a": "é"}}})
    call("strategic", f"{path}/status", {"status": {"conditions": [{"type": "Mine", "status": "True"}]}})
    patched = api.get(PODS, "p")
    assert patched["metadata"]["annotations"] == {"a": "é"}
    assert condition(patched, "Mine") and condition(patched, "Ready")

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "p"}}
    assert call("post", f"{path}/eviction", eviction).startswith("RESOURCE_EXHAUSTED: Cannot evict")
    assert call("post", PODS.path("default"), pod("p")).startswith("ALREADY_EXISTS")
    assert call("put", path, created).startswith("ABORTED")
    assert call("merge", path, {"spec": {"nodeName": "n2"}}).startswith("INVALID_ARGUMENT")
    assert call("delete", path, {"preconditions": {"uid": "other"}}).startswith("ABORTED")
    nobody = cluster.write_kubeconfig(cluster.certificate_user("nobody"))
    assert probe(nobody, "call", "delete", path).startswith("PERMISSION_DENIED")

    call("delete", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": created["metadata"]["uid"]}})
    assert call("delete", path, {}) == 'NOT_FOUND: pods "p" not found (HTTP 404)\n'


def test_threads_reuse_connections(cluster: ControlPlane, proxy: Proxy, proxied_kubeconfig: Path) -> None:
    cluster.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "namespace": "default"}})

    assert probe(proxied_kubeconfig, "burst", "4", "25", CONFIG_MAPS.path("default", "c")) == ""

    assert cluster.api.get(CONFIG_MAPS, "c")["data"] == {f"t{thread}": "25" for thread in range(4)}
    assert proxy.accepted <= 4


def test_pages_a_selector_and_a_clean_stop(cluster: ControlPlane, processes: Processes) -> None:
    names = [f"n{index}" for index in range(8)]
    cluster.add(*map(plain_node, names))
    mirror = Mirror(processes, cluster.kubeconfig, "", "v1", "nodes", "spec.unschedulable=false")
    page = ["upsert"] * 3 + ["batch"]
    words = [line.split()[0] for line in mirror.lines("upsert", "batch", "end")]
    assert words == [*page, *page, "upsert", "upsert", "end", "batch"]

    cluster.api.patch(NODES, "n0", {"spec": {"unschedulable": True}})
    mirror.expect(*names[1:])
    assert mirror.process.stop() == 0


def test_an_idle_watch_stays_current(cluster: ControlPlane, processes: Processes) -> None:
    mirror = Mirror(processes, cluster.kubeconfig, "", "v1", "nodes")

    mirror.process.wait_until("being current twice more", lambda: len(mirror.lines("current")) >= 3)

    assert mirror.lines("begin", "batch") == ["begin v1", "batch"]


@pytest.mark.parametrize("fault, error", [("cut", "UNAVAILABLE"), ("silence", "DEADLINE_EXCEEDED")])
def test_a_broken_watch_loses_nothing(
    cluster: ControlPlane,
    processes: Processes,
    proxy: Proxy,
    proxied_kubeconfig: Path,
    fault: str,
    error: str,
) -> None:
    cluster.add(plain_node("old"))
    mirror = Mirror(processes, proxied_kubeconfig, "", "v1", "nodes")

    if fault == "cut":
        proxy.cut(refuse_new=True)
    else:
        proxy.black_hole()
    cluster.add(plain_node("new"))
    cluster.api.delete(NODES, "old")
    mirror.process.wait_for_output(f"error {error}")
    assert mirror.names() == {"old"}
    proxy.heal()

    mirror.expect("new")
    assert len(mirror.lines("begin")) == 1


def test_a_restart_and_an_expired_resource_version_lose_nothing(
    cluster: ControlPlane, processes: Processes, proxy: Proxy, proxied_kubeconfig: Path
) -> None:
    cluster.add(plain_node("old"), plain_node("kept"))
    connected = Mirror(processes, cluster.kubeconfig, "", "v1", "nodes")
    cut_off = Mirror(processes, proxied_kubeconfig, "", "v1", "nodes")

    proxy.cut(refuse_new=True)
    cluster.api.delete(NODES, "old")
    # A restarted server remembers no earlier change.
    cluster.restart_api_server()
    cluster.add(plain_node("new"))
    proxy.heal()

    connected.expect("kept", "new")
    cut_off.expect("kept", "new")
    assert "too old resource version" in "".join(cut_off.lines("error OUT_OF_RANGE"))


def test_a_crd_appears_and_is_removed(cluster: ControlPlane, processes: Processes) -> None:
    mirror = Mirror(processes, cluster.kubeconfig, "example.com", "v2,v1", "widgets")
    mirror.expect_presence("absent")

    cluster.add(
        custom_resource_definition("example.com", "Widget", "v1"),
        {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "default"}},
    )
    mirror.expect("w")
    mirror.expect_presence("served")
    assert mirror.lines("begin")[-1] == "begin example.com/v1"

    cluster.api.delete(CRDS, "widgets.example.com")
    mirror.expect()
    mirror.expect_presence("absent")


def test_a_forbidden_kind_is_read_once_allowed(cluster: ControlPlane, processes: Processes) -> None:
    cluster.add(budget("b", {"app": "x"}, 1))
    config = cluster.write_kubeconfig(cluster.certificate_user("late"))
    mirror = Mirror(processes, config, "policy", "v1", "poddisruptionbudgets")
    mirror.expect_presence("forbidden")

    cluster.add(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "late"},
            "roleRef": {"kind": "ClusterRole", "name": "system:kube-scheduler"},
            "subjects": [{"kind": "User", "name": "late"}],
        }
    )
    mirror.expect("b")
