"""TLS, roles and the reloading of certificates, on the real server and shim."""

import json
import re
import socket
import ssl
import subprocess
from pathlib import Path

import grpc
import pytest

from harness import objects
from harness.certificates import Authority, KeyPair, Secret
from harness.crowds import many_connections
from harness.dialects import HAMI
from harness.live import Live, resident, urgent
from harness.processes import ROOT, Processes, built
from harness.programs import Server, Shim, basic_authentication
from harness.waiting import TIMEOUT, wait_for

SCHEDULER, APPROVER, ADMIN = "cardroom:scheduler", "cardroom:approver", "cardroom:admin"
FILTER = json.dumps({"Pod": HAMI.pending("p", 8000), "NodeNames": ["n1"]}).encode()


@pytest.fixture
def authority(tmp_path: Path) -> Authority:
    return Authority(tmp_path / "authority")


@pytest.fixture
def stranger(tmp_path: Path) -> Authority:
    return Authority(tmp_path / "stranger", "another authority")


@pytest.fixture
def secret(tmp_path: Path, authority: Authority) -> Secret:
    return Secret(tmp_path / "serving", authority.server("cardroom.invalid"), authority)


@pytest.fixture
def server(processes: Processes, authority: Authority, secret: Secret) -> Server:
    """With mutual TLS, and one node."""
    started = Server(processes, *secret.serving_flags())
    admin = authority.client("admin", [ADMIN])
    started.call_flags = [f"-cacert={secret.ca}", f"-cert={admin.certificate}", f"-key={admin.key}"]
    started.apply(*HAMI.node("n1", 1))
    return started


def connect(server: Server, trusted: Authority, pair: KeyPair | None) -> grpc.Channel:
    own = (pair.key.read_bytes(), pair.certificate.read_bytes()) if pair else ()
    credentials = grpc.ssl_channel_credentials(trusted.root.certificate.read_bytes(), *own)
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel(server.address, credentials, options)


def failure(channel: grpc.Channel, method: str = "Cluster/GetStatus") -> str:
    """Of a call with an empty request; "" if there is none."""
    try:
        list(channel.unary_stream(f"/cardroom.v1.{method}")(b"", timeout=TIMEOUT))
        return ""
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"


def reaches(server: Server, trusted: Authority, pair: KeyPair | None) -> bool:
    with connect(server, trusted, pair) as channel:
        return not failure(channel)


def status_at(shim: Shim, tls: ssl.SSLContext, path: str = "/extender/fit") -> int:
    """0 if there is no TLS between the two."""
    shim.tls = tls
    try:
        return shim.request("POST", path, FILTER)[0]
    except OSError:
        return 0


def roles_needed() -> dict[str, str]:
    """Of every call in the proto files. Only what is declared free of side effects is open to all."""
    special = {"ApplyObjects": ADMIN, "DeleteObjects": ADMIN, "ApprovePlan": APPROVER, "RejectPlan": APPROVER}
    needed = {}
    for path in (ROOT / "proto/cardroom/v1").glob("*.proto"):
        for service, body in re.findall(r"(?ms)^service (\w+) \{(.*?)^\}", path.read_text()):
            for name, rest in re.findall(r"(?m)^  rpc (\w+)([^;]*);", body):
                role = "" if "NO_SIDE_EFFECTS" in rest else special.get(name, SCHEDULER)
                needed[f"{service}/{name}"] = role
    return needed


def test_each_call_needs_its_role(server: Server, authority: Authority) -> None:
    needed = roles_needed()
    assert len(needed) >= 25
    del needed["Cluster/WatchDecisions"]  # It never ends.
    for roles in [
        list[str](),
        ["cardroom:reader"],
        [SCHEDULER],
        [APPROVER],
        ["ops", APPROVER, SCHEDULER],
        [ADMIN],
    ]:
        with connect(server, authority, authority.client("someone", roles)) as channel:
            for method, role in needed.items():
                said = failure(channel, method)
                if role and role not in roles and ADMIN not in roles:
                    assert said.startswith(f"PERMISSION_DENIED: {method.split('/')[1]} needs the role {role}")
                else:
                    assert re.match("$|INVALID_ARGUMENT|NOT_FOUND", said), (roles, method, said)
    server.process.wait_for_output('denied: Reserve needs the role .* "someone"')


def test_server_admits_only_its_own_authority(
    server: Server, authority: Authority, stranger: Authority
) -> None:
    assert reaches(server, authority, authority.client("reader"))
    assert not reaches(server, authority, None)
    assert not reaches(server, authority, stranger.client("admin", [ADMIN]))
    assert not reaches(server, authority, authority.server())
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as plain:
        assert failure(plain).startswith("UNAVAILABLE")


def test_without_a_client_ca_tls_only_encrypts(
    processes: Processes, authority: Authority, secret: Secret
) -> None:
    flags = secret.serving_flags(mutual=False)
    server = Server(processes, *flags)
    shim = Shim(processes, server.address, f"--server-ca={secret.ca}", *flags, tls=authority.context())
    shim.wait_until_ready()
    assert not shim.post("/extender/filter", json.loads(FILTER)).get("Error")


def test_shim_checks_the_servers_name(
    processes: Processes, server: Server, authority: Authority, tmp_path: Path
) -> None:
    flags = Secret(tmp_path / "calling", authority.client("shim"), authority).calling_flags()
    by_name = "dns:///localhost:" + server.address.split(":")[1]
    for address in (server.address, by_name):
        Shim(processes, address, *flags, "--server-name=cardroom.invalid").wait_until_ready()
    for address, more in {server.address: ["--server-name=other.invalid"], by_name: list[str]()}.items():
        Shim(processes, address, *flags, *more).process.wait_for_output("GPU pods wait: .* not in peer cert")


def test_shim_routes_need_their_roles(
    processes: Processes, authority: Authority, stranger: Authority, secret: Secret
) -> None:
    shim = Shim(processes, Server(processes).address, *secret.serving_flags(), tls=authority.context())
    shim.wait_until_ready()  # As a kubelet asks: with no certificate.
    assert shim.request("GET", "/healthz", b"body")[0] == 401
    changing = [
        "/extender/filter",
        "/extender/preempt",
        "/extender/bind",
        "/volcano/allocate",
        "/volcano/close",
    ]
    reading = ["/extender/fit", "/extender/prioritize"]
    reader = authority.context(authority.client("autoscaler", [APPROVER]))
    scheduler = authority.context(authority.client("scheduler", [SCHEDULER]))
    for path in changing + reading:
        assert status_at(shim, authority.context(), path) == 401
        assert status_at(shim, scheduler, path) in (200, 400)
        assert status_at(shim, reader, path) == (200 if path in reading else 403)
    assert f"needs the role {SCHEDULER}" in shim.request("POST", "/extender/bind", b"{}")[1]
    assert status_at(shim, authority.context(stranger.client("admin", [ADMIN]))) == 0
    shim.process.wait_for_output("no TLS with 127.0.0.1: its certificate: ")


def test_https_carries_large_and_pipelined_requests_past_silent_peers(
    processes: Processes, authority: Authority, secret: Secret
) -> None:
    tls = authority.context()
    shim = Shim(processes, processes.port().address, *secret.serving_flags(mutual=False), tls=tls)
    address = ("127.0.0.1", shim.port)
    with socket.create_connection(address), socket.create_connection(address, TIMEOUT) as plain:
        plain.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert not plain.recv(100).startswith(b"HTTP")
        names = [f"node-{index:0100}" for index in range(50_000)]
        call = {"Pod": HAMI.pending("web", 0), "NodeNames": names}
        assert shim.post("/extender/filter", call)["NodeNames"] == names
        with tls.wrap_socket(socket.create_connection(address, TIMEOUT), server_hostname=address[0]) as peer:
            probe = b"GET /healthz HTTP/1.1\r\nHost: shim\r\n"
            peer.sendall((probe + b"\r\n") * 2 + probe + b"Connection: close\r\n\r\n")
            assert peer.makefile("rb").read().count(b"200 OK") == 3
        assert shim.process.stop() == 0


def test_unfinished_handshakes_cost_no_time_and_shut_nobody_out(
    processes: Processes, authority: Authority, secret: Secret
) -> None:
    tls = authority.context(authority.client("reader"))
    shim = Shim(processes, processes.port().address, *secret.serving_flags(), tls=tls)

    def every_thread_sleeps() -> bool:
        threads = Path(f"/proc/{shim.process.pid}/task").glob("*/stat")
        return all(path.read_text().rpartition(")")[2].split()[0] == "S" for path in threads)

    with many_connections(shim.port, 600) as peers:
        for peer in peers:
            peer.sendall(b"\x16\x03\x01")
        assert status_at(shim, tls) == 200
        wait_for("the shim to rest", every_thread_sleeps, timeout=5)
        assert shim.process.stop() == 0


def test_both_follow_a_swapped_secret_and_keep_the_last_good_one(
    processes: Processes, server: Server, authority: Authority, stranger: Authority, secret: Secret
) -> None:
    shim = Shim(processes, processes.port().address, *secret.serving_flags(), tls=authority.context())
    old, new = authority.client("old"), stranger.client("new")

    def admitted(trusted: Authority, pair: KeyPair) -> list[bool]:
        return [reaches(server, trusted, pair), status_at(shim, trusted.context(pair)) == 200]

    def stays(complaint: str) -> None:
        def both_complained() -> bool:
            assert admitted(stranger, new) == [True, True]
            pattern = f"keeping the old certificates: .*{complaint}"
            return all(re.search(pattern, each.output()) for each in (server.process, shim.process))

        wait_for(complaint, both_complained)

    assert admitted(authority, old) == [True, True] and admitted(authority, new) == [False, False]
    secret.swap(stranger.server(), stranger)
    wait_for("the new certificates", lambda: all(admitted(stranger, new)))
    assert admitted(stranger, old) == admitted(authority, new) == [False, False]

    pair = authority.server()
    secret.swap(KeyPair(pair.certificate, old.key), authority)
    stays("is not the key of")
    secret.certificate.write_text(pair.certificate.read_text()[:300])
    stays("cut short")
    secret.swap(pair, authority)
    wait_for("the mended certificates", lambda: all(admitted(authority, old)))


def test_shim_follows_its_client_certificate(
    processes: Processes, server: Server, authority: Authority, tmp_path: Path
) -> None:
    calling = Secret(tmp_path / "calling", authority.client("shim"), authority)
    shim = Shim(processes, server.address, *calling.calling_flags(), "--call-timeout=60")

    def answer() -> str:
        return shim.request("POST", "/extender/filter", FILTER)[1]

    assert f"Reserve needs the role {SCHEDULER}" in answer()
    calling.swap(authority.client("shim", [SCHEDULER]), authority)
    wait_for("the new role", lambda: bool(json.loads(answer())["NodeNames"] == ["n1"]), describe=answer)
    calling.key.unlink()
    shim.process.wait_for_output("gRPC: keeping the old certificates: .*tls.key: No such file")
    assert json.loads(answer())["NodeNames"] == ["n1"]


def refusal(processes: Processes, program: str, *flags: str, listen: str = "127.0.0.1:0") -> str:
    server = [f"--server={processes.port().address}"] if program == "cardroom-shim" else []
    command = [built(program), *server, f"--listen={listen}", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 2, done.stderr
    return done.stderr


@pytest.mark.parametrize("program", ["cardroom-server", "cardroom-shim"])
def test_bad_files_stop_the_start(
    program: str, processes: Processes, authority: Authority, tmp_path: Path
) -> None:
    pair, other = authority.server(), authority.server()
    empty, cut = tmp_path / "empty", tmp_path / "cut"
    empty.touch()
    cut.write_text(authority.root.certificate.read_text() + pair.certificate.read_text()[:200])
    good = {"cert": pair.certificate, "key": pair.key, "client-ca": authority.root.certificate}
    for flag, path, complaint in [
        ("cert", tmp_path / "absent", "No such file"),
        ("cert", tmp_path, "Is a directory"),
        ("cert", pair.key, "has no certificate"),
        ("key", pair.certificate, "has no whole, unencrypted private key"),
        ("key", other.key, f"is not the key of the certificate {pair.certificate}"),
        ("client-ca", empty, "has no certificate"),
        ("client-ca", cut, "has a certificate that is broken or cut short"),
    ]:
        flags = [f"--tls-{name}={value}" for name, value in (good | {flag: path}).items()]
        assert f"{path}: {complaint}" in refusal(processes, program, *flags)
    assert "--tls-cert" in refusal(processes, program, f"--tls-client-ca={authority.root.certificate}")
    if program == "cardroom-shim":
        assert f"{empty}: has no certificate" in refusal(processes, program, f"--server-ca={empty}")


def test_listening_beyond_loopback_needs_authentication(processes: Processes, secret: Secret) -> None:
    """The address is one for documentation, which no machine has: even a broken guard opens no port."""
    for program, *flags in [
        ["cardroom-server"],
        ["cardroom-server", *secret.serving_flags(mutual=False)],
        ["cardroom-shim"],
        ["cardroom-shim", *secret.serving_flags(mutual=False)],
        ["cardroom-shim", "--webhook"],
    ]:
        said = refusal(processes, program, *flags, listen="192.0.2.1:0")
        assert "not a loopback address" in said and "--allow-unauthenticated" in said


def test_password_guards_every_route_and_is_never_shown(processes: Processes, tmp_path: Path) -> None:
    old, new, wrong = "first-hidden_0123.456~", "second-hidden-0123456", "guessed-hidden-012345"
    file = tmp_path / "password"
    file.write_text(f" {old}\n")
    server = Server(processes)
    server.apply(*HAMI.node("n1", 1))
    shim = Shim(processes, server.address, f"--password-file={file}")
    shim.wait_until_ready()
    replies = []

    def status(path: str, headers: dict[str, str], method: str = "POST") -> int:
        code, text = shim.request(method, path, FILTER, headers)
        replies.append(text)
        return code

    refused = [basic_authentication(text) for text in ("", wrong, old[:-1], f"{old}x", f"x:{old}")]
    refused += [{}, basic_authentication("", user=old)]
    refused += [{"Authorization": text} for text in ("Basic", "Basic ???", f"Basic {old}", f"Bearer {old}")]
    for route in ("/extender/filter", "/extender/bind", "/extender/fit", "/volcano/allocate", "/nowhere"):
        assert [status(route, headers) for headers in refused] == [401] * len(refused)
    assert server.reservations() == [] and shim.request("GET", "/healthz")[0] == 200
    assert status("/extender/filter", basic_authentication(old)) == 200
    assert json.loads(replies[-1])["NodeNames"] == ["n1"]
    assert status("/volcano/close", basic_authentication(old, user="")) == 200
    assert status("/nowhere", basic_authentication(old)) == 404
    assert status("/extender/bind", basic_authentication(old), "GET") == 405

    file.write_text(new)
    wait_for("the new password", lambda: status("/extender/fit", basic_authentication(new)) == 200)
    assert status("/extender/fit", basic_authentication(old)) == 401
    file.write_text("cut-short")

    def complained() -> bool:
        assert status("/extender/fit", basic_authentication(new)) == 200
        return "keeping the old password" in shim.process.output()

    wait_for("a complaint", complained)
    assert not re.search("-hidden|cut-short", shim.process.output() + "".join(replies))


def test_password_must_be_one_long_word(processes: Processes, tmp_path: Path) -> None:
    file = tmp_path / "password"
    flag = f"--password-file={file}"
    assert f"{file}: No such file" in refusal(processes, "cardroom-shim", flag)
    for text in ("", "hidden-15-chars", "hidden-0123456789 hidden-0123456789", "hidden/0123456789"):
        file.write_text(text)
        said = refusal(processes, "cardroom-shim", flag)
        assert f"{file}: expected one password of 16" in said and "hidden" not in said
    file.write_text("hidden-16-chars.")
    assert "excludes" in refusal(processes, "cardroom-shim", flag, "--webhook")
    # The guard lets it try an address that is for documentation, and that no machine has.
    command = [built("cardroom-shim"), f"--server={processes.port().address}", "--listen=192.0.2.1:0", flag]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 1 and "Cannot assign requested address" in done.stderr


def test_kube_scheduler_preempts_over_mutual_tls(
    live: Live, processes: Processes, authority: Authority, secret: Secret, tmp_path: Path
) -> None:
    live.add(objects.hami_node("n1", 1), resident("low", 10))
    kubeconfig = live.cluster.write_kubeconfig({"token": live.token})
    live.server = Server(processes, "--kubeconfig", kubeconfig, *secret.serving_flags())
    own = Secret(tmp_path / "calling", authority.client("scheduler", [SCHEDULER]), authority)
    flags = [*secret.serving_flags(), *own.calling_flags()]
    live.shim = Shim(processes, live.server.address, *flags, tls=authority.context())
    live.shim.wait_until_ready()
    files = {"caFile": str(own.ca), "certFile": str(own.certificate), "keyFile": str(own.key)}
    live.start_scheduler({"enableHTTPS": True, "tlsConfig": files})
    live.add(urgent())
    assert live.node_of("p") == "n1"
    live.check(evicted=["low"])
