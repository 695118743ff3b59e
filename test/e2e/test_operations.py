"""Metrics, the audit line, the cap on evictions, and what callers and tenants cannot make the server do."""

import json
import re
import socket
import subprocess
import time

import grpc
import pytest

from harness import dra
from harness.api import PODS
from harness.crowds import many_connections
from harness.device_cluster import running_objects
from harness.koordinator import annotated_gang
from harness.live import HOLD, Live, resident, urgent
from harness.objects import HAMI_ALLOCATED, REST, card_id, hami_node, plain_node, pod, timestamp
from harness.processes import ROOT, Processes, tool
from harness.programs import CallFailed, Server, as_list
from harness.replicas import http_get, metrics, metrics_port
from harness.waiting import TIMEOUT, wait_for

METRICS = ("--metrics-listen", "127.0.0.1:0")


def test_an_eviction_is_counted_and_audited(live: Live, processes: Processes) -> None:
    resting = plain_node("resting", 1)
    resting["metadata"]["annotations"][REST] = json.dumps({"until": timestamp(-3600)})
    live.add(hami_node("n1"), resting, resident("a", 10), resident("b", 20, card=1, mib=4000))
    live.start_server(*METRICS)
    live.start_scheduler()
    victim = live.pod("a")["metadata"]["uid"]
    live.add(urgent())
    live.check(evicted=["a"])

    live.wait_for_log("evicted: default/a")
    lines = re.findall(r'^\{"audit".*', live.server.process.output(), re.MULTILINE)
    (audit,) = map(json.loads, lines)
    assert (audit["version"], audit["by"], audit["node"]) == (1, "cardroom", "n1")
    expected = {"name": "a", "uid": victim, "priority": 10, "cards": [card_id("n1", 0)]}
    assert audit["victim"] == audit["victim"] | expected
    assert audit["preemptor"] == audit["preemptor"] | {"name": "p", "priority": 100}

    found = metrics(live.server, "")
    counts = {
        'cardroom_evictions_total{by="cardroom"}': 1,
        'cardroom_decisions_total{outcome="PREEMPT"}': 1,
        'cardroom_rpcs_total{code="OK",method="Bind"}': 1,
        'cardroom_rpc_duration_seconds_count{method="Bind"}': 1,
        'cardroom_holds{state="waiting"}': 0,
        "cardroom_evicted_cards_total": 1,
        "cardroom_plan_victims_sum": 1,
        "cardroom_over_committed_cards": 0,
    }
    assert {name: found.get(name) for name in counts} == counts
    assert found['cardroom_watch_age_seconds{resource="pods"}'] < 60
    for name in ("hami_gpu_memory_allocated_bytes", "GPUDeviceMemoryAllocated"):
        assert [value for key, value in found.items() if key.startswith(name + "{")] == [
            16000 << 20,
            4000 << 20,
        ]

    by_claims = [plain_node("claims", 0), dra.gpu_slice("claims"), dra.nic_slice("claims")]
    (processes.folder / "devices.json").write_text(as_list([*running_objects(), *by_claims]))
    with_devices = Server(processes, "--snapshot", processes.folder / "devices.json", *METRICS)
    config = {"teams": {"quotas": "ElasticQuota"}, "placement": {"holdForStarvedAfter": "30m"}}
    (processes.folder / "teams.json").write_text(json.dumps(config))
    shared = ROOT / "test" / "data" / "known-answers" / "reclaim.yaml"
    with_teams = Server(
        processes, "--snapshot", shared, "--config", processes.folder / "teams.json", *METRICS
    )
    shown = {key.partition("{")[0] for key in found | metrics(with_devices, "") | metrics(with_teams, "")}
    files = [path for path in (ROOT / "charts").rglob("*") if path.is_file()]
    files += [ROOT / "docs/operations.md", ROOT / "docs/runbook.md"]
    named = {
        name for path in files for name in re.findall(r"\b(?:cardroom|hami)_[a-z_]*[a-z]\b", path.read_text())
    }
    assert {name for name in named if not {name, name + "_sum"} & shown} == set()


def test_metrics_keep_text_as_text_and_refuse_other_requests(processes: Processes) -> None:
    server = Server(processes, *METRICS)
    server.apply(hami_node("n1", 1, model='A"100\n\\'))
    assert [key for key in metrics(server, "hami=current") if r'device_type="A\"100\n\\"' in key]
    assert not [key for key in metrics(server) if key.startswith("hami")]
    paths = {"/healthz": 200, "/readyz": 200, "/": 404, "/metrics?hami=all": 400}
    assert {path: http_get(metrics_port(server), path)[0] for path in paths} == paths


def test_metrics_answer_beside_idle_connections(processes: Processes) -> None:
    server = Server(processes, *METRICS)
    server.apply(*(hami_node(f"n{index}", 8) for index in range(300)))
    port = metrics_port(server)
    with many_connections(port, 1500), socket.create_connection(("127.0.0.1", port)) as deaf:
        deaf.sendall(b"GET /metrics HTTP/1.1\r\nHost: server\r\n\r\n")
        assert http_get(port, "/healthz")[0] == 200
        assert sum(key.startswith("GPUDeviceMemoryLimit{") for key in metrics(server, "")) == 2400
    assert server.process.stop() == 0


def test_grpcurl_calls_the_health_service_through_reflection(processes: Processes) -> None:
    command = [tool("grpcurl"), "-plaintext", Server(processes).address, "grpc.health.v1.Health/Check"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"status": "SERVING"}


def test_reflection_lists_and_describes_every_service(processes: Processes) -> None:
    command = [tool("grpcurl"), "-plaintext", Server(processes).address, "describe"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    services = ["Admission", "Cluster", "Scheduler", "Session", "Health", "ServerReflection"]
    assert re.findall(r"(?m)^service (\w+)", done.stdout) == services, done.stderr
    done = subprocess.run([*command, "cardroom.v1.No"], capture_output=True, text=True, timeout=TIMEOUT)
    assert "Symbol not found" in done.stderr


def test_server_inflates_nothing_and_reflects_on_no_large_request(processes: Processes) -> None:
    with grpc.insecure_channel(Server(processes).address, [("grpc.enable_http_proxy", 0)]) as channel:
        text = b"\x0a\x80\x40" + b" " * 8192
        with pytest.raises(grpc.RpcError, match="'gzip' is disabled"):
            apply = channel.unary_unary("/cardroom.v1.Cluster/ApplyObjects")
            apply(text, timeout=TIMEOUT, compression=grpc.Compression.Gzip)
        with pytest.raises(grpc.RpcError, match="at most 4 KiB"):
            reflect = channel.unary_unary("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
            reflect(text, timeout=TIMEOUT)


def test_server_refuses_a_request_that_would_swell_and_one_that_is_malformed(processes: Processes) -> None:
    server = Server(processes)
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:

        def failure(request: bytes) -> str:
            with pytest.raises(grpc.RpcError) as error:
                channel.unary_unary("/cardroom.v1.Cluster/DeleteObjects")(request, timeout=TIMEOUT)
            return f"{error.value.code().name}: {error.value.details()}"

        empty_object = b"\x0a\x00"
        assert failure(empty_object * 1_000_000).startswith("RESOURCE_EXHAUSTED: the call would take")
        assert failure(empty_object).startswith("INVALID_ARGUMENT: objects[0]")
        for request in (b"\x0a\x05", b"\x0a\x02\x0a\x7f", b"\xff", b"\x00"):
            assert failure(request) == "INVALID_ARGUMENT: the request is no cardroom.v1.DeleteObjectsRequest"


def test_cap_admits_whole_plans_only(live: Live) -> None:
    def gang(name: str, size: int) -> None:
        members = [urgent(f"{name}{index}") for index in range(size)]
        annotated_gang(name, size, members)
        live.add(*members)

    victims = [resident(f"v{card}", 10 + card, card=card) for card in range(4)]
    live.start(hami_node("n1", 4), *victims, config={"preemption": {"maxEvictionsPerMinute": 2}})
    gang("large", 3)
    live.wait_until_refused("large2", "never admits more than 2")
    for index in range(3):
        live.delete(f"large{index}")
    live.add(urgent())
    live.node_of("p")
    gang("pair", 2)
    live.wait_until_refused("pair1", "waits for its turn")
    live.check(evicted=["v0"], pending=["pair0", "pair1"])


def test_large_plan_keeps_its_place_in_the_line_for_the_cap(live: Live) -> None:
    """Its caller backs off for longer than a scheduler's ten seconds."""
    halves = [resident(f"v{index}", 10 + index, mib=8000, card=index // 2) for index in range(6)]
    live.add(
        hami_node("n1", 3), *halves, urgent("first", mib=8000), urgent("large"), urgent("small", mib=8000)
    )
    live.start_server(config={"preemption": {"maxEvictionsPerMinute": 2}})

    def reserve(name: str) -> str:
        reply = live.server.call("Scheduler/Reserve", {"pod": {"name": name}, "allow_preemption": True})
        return str(reply["decision"]["reason"])

    assert "evicts default/v0" in reserve("first")
    assert "waits for its turn" in reserve("large")
    time.sleep(11)
    assert "waits for its turn" in reserve("small")


def test_mode_never_in_the_config_evicts_nobody(live: Live) -> None:
    live.start(hami_node("n1", 1), resident("a", 10), urgent(), config={"preemption": {"mode": "Never"}})
    live.wait_until_refused("p", "preemption.mode")
    live.check(pending=["p"])


def test_a_request_cannot_invent_a_pod_or_its_priority(live: Live) -> None:
    live.add(hami_node("n1", 1), resident("a", 10), pod("low", mib=16000, priority=5))
    live.start_server()
    claimed = live.pod("low")
    claimed["spec"]["priority"] = 1000
    reply = live.server.call(
        "Scheduler/Reserve", {"pod": {"json": json.dumps(claimed)}, "allow_preemption": True}
    )
    assert reply["decision"]["outcome"] == "OUTCOME_UNSCHEDULABLE"
    invented = {"sketch": {"name": "default/nobody", "priority": 1000, "gpu_count": 1}}
    with pytest.raises(CallFailed, match="NotFound"):
        live.server.call("Scheduler/Reserve", {"pod": invented, "allow_preemption": True})
    live.check(pending=["low"])


def test_a_tenant_cannot_forge_a_hold_or_an_allocation(live: Live) -> None:
    record = f"{card_id('n1', 1)},NVIDIA,16000,0:;"
    hold = {"version": 1, "node": "n1", "victims": [{"uid": "any"}]}
    squatter = pod("squatter", mib=99000, annotations={HAMI_ALLOCATED: record, HOLD: json.dumps(hold)})
    no_gpu = resident("no-gpu", 1000, mib=0)
    no_gpu["metadata"]["annotations"][HAMI_ALLOCATED] = record
    live.add(hami_node("n1"), resident("a", 10), squatter, no_gpu)
    live.start_server()
    understated = {HAMI_ALLOCATED: f"{card_id('n1', 0)},NVIDIA,1,0:;"}
    live.api.patch(PODS, "a", {"metadata": {"annotations": understated}})
    live.add(pod("first", mib=16000), pod("second", mib=8000))
    wait_for("the pods", lambda: int(live.server.call("Cluster/GetStatus", {})["pod_count"]) == 5)
    assert live.filter("first", "n1") == ["n1"]
    assert live.filter("second", "n1") == []
