"""cardroom-shim over real HTTP, in front of a real server that is fed over gRPC."""

import http.client
import json
import os
import select
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from harness import objects
from harness.api import Json
from harness.crowds import many_connections
from harness.dialects import HAMI
from harness.processes import ROOT, Processes, built
from harness.programs import Server, Shim
from harness.waiting import TIMEOUT, wait_for

NAMES = ["n1", "n2"]
NODES = [*HAMI.node("n1", 1, cpu="8"), *HAMI.node("n2", 1, cpu="8")]
VICTIMS: Json = {
    "n1": {"Pods": [{"UID": "uid-a"}, {"UID": "uid-b"}], "NumPDBViolations": 1},
    "n2": {"Pods": [], "NumPDBViolations": 0},
}
WEB = HAMI.pending("web", 0, 100, cpu="100")
PROBE = b"GET /healthz HTTP/1.1\r\nHost: shim\r\n\r\n"
URGENT = HAMI.pending("p", 16000, 100)


def asking(pod: Json, resource: str, amount: str, containers: str = "containers") -> Json:
    container = {"name": "other", "resources": {"requests": {resource: amount}}}
    return pod | {"spec": pod["spec"] | {containers: [container]}}


@pytest.fixture
def server(processes: Processes) -> Server:
    """n1 is half full and n2 is full, of pods that URGENT outranks; n1's is the cheaper victim."""
    started = Server(processes)
    started.apply(*NODES, HAMI.running("a", 8000, 10), HAMI.running("z", 16000, 20, node="n2"))
    return started


@pytest.fixture
def shim(processes: Processes, server: Server) -> Shim:
    started = Shim(processes, server.address, "--max-body-mib", "1", "--call-timeout", "60")
    started.wait_until_ready()
    return started


@pytest.fixture
def lone_shim(processes: Processes) -> Shim:
    """Its server has never been there."""
    return Shim(processes, processes.port().address, "--max-body-mib", "1")


def offer(shim: Shim, verb: str, pod: Json, names: list[str] = NAMES) -> Any:
    return shim.post(f"/extender/{verb}", {"Pod": pod, "Nodes": None, "NodeNames": names})


def preempt(shim: Shim, pod: Json) -> Any:
    return shim.post("/extender/preempt", {"Pod": pod, "NodeNameToMetaVictims": VICTIMS})


def bind(shim: Shim, name: str, node: str) -> Any:
    body = {"PodName": name, "PodNamespace": "default", "PodUID": f"uid-{name}", "Node": node}
    return shim.post("/extender/bind", body)


def held_victims(server: Server) -> list[list[str]]:
    return [[victim["pod"]["name"] for victim in held["victims"]] for held in server.reservations()]


def assert_untouched(shim: Shim, pod: Json) -> None:
    node_list = {"metadata": {}, "items": NODES}
    for verb in ("filter", "fit"):
        assert offer(shim, verb, pod, ["n2", "unknown", "n1"]) == {"NodeNames": ["n2", "unknown", "n1"]}
        assert shim.post(f"/extender/{verb}", {"Pod": pod, "Nodes": node_list}) == {"Nodes": node_list}
    assert offer(shim, "prioritize", pod) == [{"Host": name, "Score": 0} for name in NAMES]
    assert preempt(shim, pod) == {"NodeNameToMetaVictims": VICTIMS}
    whole = {
        node: entry | {"Pods": [{"metadata": {"uid": victim["UID"]}} for victim in entry["Pods"]]}
        for node, entry in VICTIMS.items()
    }
    reply = shim.post("/extender/preempt", {"Pod": pod, "NodeNameToVictims": whole})
    assert reply == {"NodeNameToMetaVictims": VICTIMS}


def assert_held_back(shim: Shim, pod: Json) -> None:
    for verb in ("filter", "fit"):
        reply = offer(shim, verb, pod)
        assert reply["NodeNames"] == []
        assert "cardroom-server at 127.0.0.1:" in reply["Error"]
    assert preempt(shim, pod)["NodeNameToMetaVictims"] == {}
    body = json.dumps({"Pod": pod, "NodeNames": NAMES}).encode()
    assert shim.request("POST", "/extender/prioritize", body)[0] == 503
    assert "cardroom-server at 127.0.0.1:" in bind(shim, "p", "n1")["Error"]


def test_filter_reserves_one_node_and_bind_takes_it(shim: Shim, server: Server) -> None:
    pod = HAMI.pending("p", 8000)
    server.apply(pod)
    assert offer(shim, "filter", pod)["NodeNames"] == ["n1"]
    assert held_victims(server) == [[]]
    assert "n2" in bind(shim, "p", "n2")["Error"]
    assert bind(shim, "p", "n1") == {}
    assert offer(shim, "filter", HAMI.pending("q", 8000))["NodeNames"] == []


def test_filter_starts_a_preemption_and_passes_the_node_once_the_victim_is_gone(
    shim: Shim, server: Server
) -> None:
    server.apply(URGENT)
    reply = offer(shim, "filter", URGENT)
    assert reply["NodeNames"] == [] and "Error" not in reply
    # Among the unresolvable ones, the node would lose its nomination.
    assert list(reply["FailedNodes"]) == ["n1"]
    assert sorted(reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]) == NAMES
    assert held_victims(server) == [["default/a"]]
    server.delete(HAMI.running("a", 8000, 10))
    assert offer(shim, "filter", URGENT)["NodeNames"] == ["n1"]


def test_preempt_leaves_evicting_to_the_server(shim: Shim, server: Server) -> None:
    server.apply(URGENT)
    assert preempt(shim, URGENT) == {"NodeNameToMetaVictims": {}}
    assert held_victims(server) == [["default/a"]]


def test_whole_nodes_come_back_whole(shim: Shim) -> None:
    reply = shim.post("/extender/filter", {"Pod": HAMI.pending("p", 8000), "Nodes": {"items": NODES[::-1]}})
    assert reply["Nodes"]["items"] == NODES[:1]
    assert "NodeNames" not in reply


def test_keys_are_read_in_any_case(shim: Shim, server: Server) -> None:
    pod = HAMI.pending("p", 8000)
    server.apply(pod)
    assert shim.post("/extender/filter", {"pod": pod, "nodenames": NAMES})["NodeNames"] == ["n1"]
    body = {"podName": "p", "podNamespace": "default", "podUID": "uid-p", "NODE": "n1"}
    assert shim.post("/extender/bind", body) == {}
    body2 = {"POD": WEB, "nodeNameToMetaVictims": {"N1": {"pods": [{"uid": "u"}], "numPDBViolations": 2}}}
    victims = {"N1": {"Pods": [{"UID": "u"}], "NumPDBViolations": 2}}
    assert shim.post("/extender/preempt", body2) == {"NodeNameToMetaVictims": victims}


def test_prioritize_gives_ten_to_the_best_node_alone(shim: Shim, server: Server) -> None:
    server.apply(*HAMI.node("empty", 1, cpu="8"))
    reply = offer(shim, "prioritize", HAMI.pending("p", 2000), ["n2", "empty", "n1", "unknown"])
    scores = {entry["Host"]: entry["Score"] for entry in reply}
    assert list(scores) == ["n2", "empty", "n1", "unknown"]
    best = server.call("Scheduler/Score", {"pod": {"json": json.dumps(HAMI.pending("p", 2000))}})["nodes"][0][
        "node"
    ]
    assert [node for node, score in scores.items() if score == 10] == [best]
    assert min(scores["n1"], scores["empty"]) > scores["n2"] == scores["unknown"] == 0


def test_fit_changes_nothing_and_takes_nodes_that_do_not_exist_yet(shim: Shim, server: Server) -> None:
    template, too_small = objects.hami_node("new", 1), objects.hami_node("small", 1, card_mib=8000)
    reply = shim.post("/extender/fit", {"Pod": URGENT, "Nodes": {"items": [*NODES, template, too_small]}})
    assert reply["Nodes"]["items"] == [template]
    assert list(reply["FailedNodes"]) == NAMES
    assert list(reply["FailedAndUnresolvableNodes"]) == ["small"]
    assert offer(shim, "fit", HAMI.pending("q", 8000))["NodeNames"] == ["n1"]
    assert server.reservations() == []


def test_unknown_node_and_invalid_pod_get_reasons(shim: Shim) -> None:
    reply = offer(shim, "fit", HAMI.pending("p", 8000), ["nowhere", "n1"])
    assert reply["NodeNames"] == ["n1"]
    assert "know" in reply["FailedAndUnresolvableNodes"]["nowhere"]
    reply = offer(shim, "filter", URGENT, ["nowhere"])
    assert reply["NodeNames"] == []
    assert list(reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]) == ["nowhere"]
    assert "nowhere" in bind(shim, "p", "nowhere")["Error"]
    reply = offer(shim, "filter", asking(HAMI.pending("bad", 0), objects.GPU_MEMORY, "4Gi"))
    assert all("MiB" in reply["FailedAndUnresolvableNodes"][name] for name in NAMES)


def test_recorded_calls_of_a_real_scheduler(processes: Processes) -> None:
    """They were recorded with a pod in Koordinator's dialect, which is swapped for HAMi's here."""
    lines = (ROOT / "test/data/extender-calls.jsonl").read_text()
    lines = lines.replace('"koordinator.sh/gpu-memory":"16000Mi"', '"nvidia.com/gpumem":"16k"')
    calls = [
        json.loads(line) for line in lines.replace("koordinator.sh/gpu.shared", objects.GPU).splitlines()
    ]
    node = objects.hami_node("s3-n1", 1, cpu="8", labels={"case": "s3"})
    blockers = [
        HAMI.running("a", 16000, 10, node="s3-n1", cpu="1"),
        HAMI.running("b", 0, 10, node="s3-n1", cpu="6"),
    ]
    server = Server(processes)
    server.apply(node, *blockers, calls[0]["request"]["Pod"] | {"kind": "Pod"})
    shim = Shim(processes, server.address)
    for call in calls:
        if call["verb"] == "filter":
            assert held_victims(server) == [["default/a", "default/b"]]
            server.delete(*blockers)
        reply = shim.post(f"/extender/{call['verb']}", call["request"])
        assert {key: value for key, value in reply.items() if value or key in call["reply"]} == call["reply"]
    assert [call["verb"] for call in calls] == ["preempt", "preempt", "filter", "bind"]


def test_pod_without_gpu_comes_back_as_it_came(shim: Shim, server: Server) -> None:
    pods = [WEB, asking(WEB, "rdma/hca", "1"), asking(WEB, objects.GPU, "0")]
    for pod in pods:
        assert_untouched(shim, pod)
    assert server.reservations() == []
    server.apply(HAMI.pending("small", 0))
    assert bind(shim, "small", "n2") == {}
    server.process.kill()
    for pod in pods:
        assert_untouched(shim, pod)


def test_gpu_pod_is_never_passed_while_the_server_is_down(shim: Shim, server: Server) -> None:
    server.process.kill()
    assert_held_back(shim, URGENT)
    assert_held_back(shim, asking(WEB, objects.GPU_MEMORY, "1", "initContainers"))
    assert (shim.request("GET", "/healthz")[0], shim.request("GET", "/readyz")[0]) == (200, 503)

    server.process.start()
    server.wait_until_listening()
    server.apply(*NODES)
    wait_for("a node", lambda: bool(offer(shim, "filter", URGENT)["NodeNames"]))
    assert shim.request("GET", "/readyz") == (200, "ok\n")


def test_without_the_servers_config_any_extended_resource_may_be_a_gpu(lone_shim: Shim) -> None:
    assert_untouched(lone_shim, WEB)
    assert_held_back(lone_shim, asking(WEB, "example.com/card", "1"))


def test_server_that_hangs_times_out(processes: Processes, server: Server) -> None:
    shim = Shim(processes, server.address, "--call-timeout", "0.1", "--bind-timeout", "0.1")
    shim.wait_until_ready()
    server.process.pause()
    assert_held_back(shim, URGENT)


def test_slow_call_blocks_no_other_and_is_answered_before_the_stop(shim: Shim, server: Server) -> None:
    server.process.pause()
    slow, idle = shim.connect(), shim.connect()
    slow.request("GET", "/healthz")
    slow.getresponse().read()
    slow.request("POST", "/extender/filter", json.dumps({"Pod": HAMI.pending("p", 8000), "NodeNames": NAMES}))
    idle.connect()
    assert_untouched(shim, WEB)
    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(shim.process.stop, TIMEOUT)
        shim.process.wait_for_output("stopping")
        server.process.resume()
        assert json.load(slow.getresponse())["NodeNames"] == ["n1"]
        assert stopped.result() == 0


def test_many_connections_at_once_never_over_commit(shim: Shim) -> None:
    def ask(index: int) -> list[str]:
        return list(offer(shim, "filter", HAMI.pending(f"p{index}", 1000))["NodeNames"])

    with ThreadPoolExecutor(64) as pool:
        assert sum(pool.map(ask, range(64)), []) == ["n1"] * 8


BAD_BODIES = [
    ("filter", "", "not valid JSON"),
    ("filter", '{"Pod": {}, "NodeNames": ["n1"', "not valid JSON"),
    ("filter", '{"Pod": {}, "NodeNames": []} trailing', "not valid JSON"),
    ("filter", '{"Pod": ' + "[" * 5000 + "]" * 5000 + "}", "not valid JSON"),
    ("filter", "[]", "not a JSON object"),
    ("filter", '{"NodeNames": []}', "Pod: expected"),
    ("filter", '{"Pod": "p", "NodeNames": []}', "Pod: expected an object"),
    ("filter", '{"Pod": {}}', "NodeNames or Nodes"),
    ("prioritize", '{"Pod": {}, "NodeNames": [7]}', "NodeNames[]: expected a string"),
    ("fit", '{"Pod": {}, "Nodes": {"items": [{}]}}', "Nodes.items[].metadata.name"),
    (
        "filter",
        '{"Pod": {"spec": {"containers": {}}}, "NodeNames": []}',
        "Pod.spec.containers: expected an array",
    ),
    ("preempt", '{"Pod": {}, "NodeNameToMetaVictims": {"n1": {"Pods": [{}]}}}', '["n1"].Pods[].UID'),
    ("bind", '{"PodName": "p"}', "Node: expected"),
]


def test_bad_body_gets_a_clear_error_and_the_connection_goes_on(lone_shim: Shim) -> None:
    connection = lone_shim.connect()
    connection.connect()
    first_socket = connection.sock
    for verb, body, said in BAD_BODIES:
        connection.request("POST", f"/extender/{verb}", body)
        reply = connection.getresponse()
        assert reply.status == 400 and said in json.load(reply)["Error"], body[:80]
        connection.request(
            "POST", "/extender/filter?timeout=5s", json.dumps({"Pod": WEB, "NodeNames": NAMES})
        )
        assert json.load(connection.getresponse()) == {"NodeNames": NAMES}
    assert connection.sock is first_socket


def test_wrong_route_or_method_says_what_is_right(lone_shim: Shim) -> None:
    status, text = lone_shim.request("POST", "/filter", b"{}")
    assert status == 404 and "/extender/filter" in json.loads(text)["Error"]
    assert lone_shim.request("GET", "/extender/bind") == (405, '{"Error":"/extender/bind takes POST"}')


def raw(shim: Shim, data: bytes) -> socket.socket:
    peer = socket.create_connection(("127.0.0.1", shim.port), TIMEOUT)
    peer.sendall(data)
    return peer


def announce(length: int, path: str = "/extender/filter") -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: shim\r\nContent-Length: {length}\r\n\r\n".encode()


def reply_to(peer: socket.socket) -> tuple[int, str]:
    reply = http.client.HTTPResponse(peer)
    reply.begin()
    return reply.status, reply.read().decode()


def test_oversized_body_is_refused_before_it_is_sent(lone_shim: Shim) -> None:
    status, text = reply_to(raw(lone_shim, announce(1048577)))
    assert status == 413 and "1 MiB" in text
    assert lone_shim.request("POST", "/extender/filter", b" " * (16 << 20))[0] == 413
    chunked = lone_shim.connect()
    chunked.request("POST", "/extender/filter", iter([b" " * 65536] * 17))
    assert chunked.getresponse().status == 413
    at_the_limit = json.dumps({"Pod": WEB, "NodeNames": NAMES}).ljust(1 << 20).encode()
    assert lone_shim.request("POST", "/extender/filter", at_the_limit)[0] == 200


def test_other_ways_to_speak_http(lone_shim: Shim) -> None:
    body = json.dumps({"Pod": WEB, "NodeNames": NAMES}).encode()
    chunked = lone_shim.connect()
    chunked.request("POST", "/extender/filter", iter([body[:10], body[10:]]))
    assert json.load(chunked.getresponse()) == {"NodeNames": NAMES}

    peer = raw(lone_shim, announce(len(body))[:-2] + b"Expect: 100-continue\r\n\r\n")
    assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    peer.sendall(body)
    assert reply_to(peer)[0] == 200

    pipelined = raw(lone_shim, PROBE + b"GET /healthz HTTP/1.0\r\n\r\n")
    assert pipelined.makefile("rb").read().count(b"200 OK") == 2
    assert reply_to(raw(lone_shim, b"\x16\x03\x01 hello\r\n\r\n"))[0] == 400
    assert reply_to(raw(lone_shim, b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 70000 + b"\r\n\r\n"))[0] == 431


def test_slow_peer_times_out(processes: Processes) -> None:
    shim = Shim(processes, processes.port().address, "--peer-timeout", "0.1")
    assert reply_to(raw(shim, announce(9)[:-10]))[0] == 408
    assert reply_to(raw(shim, announce(9) + b"{"))[0] == 408


def test_request_that_trickles_in_times_out(processes: Processes) -> None:
    shim = Shim(processes, processes.port().address, "--peer-timeout", "0.2")
    peer = raw(shim, announce(100_000))

    def answered() -> bool:
        peer.sendall(b" ")
        return bool(select.select([peer], [], [], 0)[0])

    wait_for("a reply", answered)
    assert reply_to(peer)[0] == 408


def test_idle_connections_take_no_thread_and_shut_nobody_out(lone_shim: Shim) -> None:
    with many_connections(lone_shim.port, 2000) as idle:
        assert_untouched(lone_shim, WEB)
        assert len(os.listdir(f"/proc/{lone_shim.process.pid}/task")) < 100
        idle[0].sendall(PROBE)
        assert reply_to(idle[0])[0] == 200


def test_new_connection_replaces_a_strangers_before_a_schedulers(processes: Processes) -> None:
    shim = Shim(processes, processes.port().address, "--max-connections", "3")
    body = json.dumps({"Pod": WEB, "NodeNames": NAMES}).encode()
    scheduler = raw(shim, announce(len(body)) + body)
    assert reply_to(scheduler)[0] == 200
    strangers = [raw(shim, b"") for _ in range(10)]
    assert reply_to(raw(shim, PROBE))[0] == 200
    assert [peer.recv(1) for peer in strangers[:9]] == [b""] * 9
    scheduler.sendall(announce(len(body)) + body)
    assert reply_to(scheduler)[0] == 200


def test_connection_is_turned_away_while_all_others_are_being_answered(
    processes: Processes, server: Server
) -> None:
    shim = Shim(processes, server.address, "--max-connections", "1", "--call-timeout", "60")
    shim.wait_until_ready()
    server.process.pause()
    body = json.dumps({"Pod": HAMI.pending("p", 8000), "NodeNames": NAMES}).encode()
    busy = raw(shim, announce(len(body)) + body)
    wait_for("the call to be read", lambda: unread_bytes(shim.port) == 0)
    assert reply_to(raw(shim, PROBE)) == (503, '{"Error":"too many connections"}')
    server.process.resume()
    assert reply_to(busy)[0] == 200


def unread_bytes(port: int) -> int:
    """What has been sent to the port, and not yet been read there."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(int(row[4].split(":")[1], 16) for row in rows if row[1].endswith(f":{port:04X}"))


def test_slow_binds_starve_no_filter(shim: Shim, server: Server) -> None:
    server.process.pause()
    body = json.dumps({"PodName": "p", "Node": "n1"}).encode()
    with many_connections(shim.port, 520) as binds:
        for peer in binds:
            peer.sendall(announce(len(body), "/extender/bind") + body)
        shim.process.wait_until("reading the binds", lambda: unread_bytes(shim.port) == 0)
        assert_untouched(shim, WEB)
        server.process.resume()
        assert Counter(reply_to(peer)[0] for peer in binds) == {200: 512, 503: 8}


def test_bytes_in_flight_are_bounded_and_small_calls_go_on(processes: Processes) -> None:
    shim = Shim(processes, processes.port().address)
    with raw(shim, announce(100 << 20)):
        wait_for("the first call to be read", lambda: unread_bytes(shim.port) == 0)
        second = raw(shim, announce(100 << 20))
        assert select.select([second], [], [], 5)[0], "no refusal"
        status, text = reply_to(second)
        assert status == 503 and "too many bytes in flight" in text
        assert_untouched(shim, WEB)
    large = json.dumps({"Pod": WEB, "NodeNames": NAMES}).ljust(100 << 20).encode()
    wait_for("the memory to be free", lambda: shim.request("POST", "/extender/filter", large)[0] == 200)


def test_small_bodies_that_never_come_hold_no_memory_back(processes: Processes) -> None:
    shim = Shim(processes, processes.port().address, "--max-inflight-mib", "16")
    with many_connections(shim.port, 400) as silent:
        for peer in silent:
            peer.sendall(announce(1))
        wait_for("the headers to be read", lambda: unread_bytes(shim.port) == 0)
        assert_untouched(shim, WEB)
        assert reply_to(silent[0])[0] == 503


def test_body_that_would_swell_is_refused(processes: Processes) -> None:
    shim = Shim(processes, processes.port().address, "--max-inflight-mib", "64")
    numbers = b'{"Pod": {"x": [' + b"0," * (3 << 20) + b'0]}, "NodeNames": []}'
    status, text = shim.request("POST", "/extender/filter", numbers)
    assert status == 413 and "one call may take 58 MiB" in text
    names = json.dumps({"Pod": WEB, "NodeNames": ["n"] * 100_001}).encode()
    status, text = shim.request("POST", "/extender/filter", names)
    assert status == 400 and "NodeNames: expected at most 100000 entries" in text
    call = {"evictor": {"UID": "u"}, "evictees": [{}] * 100_001}
    assert "evictees[] has more than 100000" in shim.post("/volcano/allocate", call)["errorMessage"]


def test_exit_codes(lone_shim: Shim, processes: Processes) -> None:
    def run(*arguments: str) -> tuple[int, str]:
        command = [built("cardroom-shim"), "--server", processes.port().address, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        return done.returncode, done.stderr

    code, said = run("--listen", f"127.0.0.1:{lone_shim.port}")
    assert code == 1 and "Address already in use" in said
    code, said = run("--listen", "7601")
    assert code == 1 and "HOST:PORT" in said
    assert run("--call-timeout", "soon")[0] == 2
    assert lone_shim.process.stop() == 0
