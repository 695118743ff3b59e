"""The shim in front of several real servers. Which one answers shows in the node that it knows."""

import json
from typing import Any

import pytest

from harness.dialects import HAMI
from harness.processes import Processes
from harness.programs import Server, Shim


def serving(processes: Processes, node: str) -> Server:
    snapshot = processes.folder / f"{node}.json"
    snapshot.write_text(json.dumps({"kind": "List", "items": HAMI.node(node, 1)}))
    return Server(processes, "--snapshot", snapshot)


def never_ready(processes: Processes) -> Server:
    """Its API server is not there."""
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://{processes.port().address}"}}],
        "users": [{"name": "u", "user": {}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    }
    path = processes.folder / "kubeconfig"
    path.write_text(json.dumps(config))
    return Server(processes, "--kubeconfig", path)


def fit(shim: Shim) -> Any:
    return shim.post("/extender/fit", {"Pod": HAMI.pending("p", 8000), "NodeNames": ["first", "second"]})


@pytest.mark.parametrize("fault", ["kill", "stop", "pause"])
def test_the_next_call_finds_the_new_leader(fault: str, processes: Processes) -> None:
    first, second = serving(processes, "first"), serving(processes, "second")
    second.process.kill()
    by_name = second.address.replace("127.0.0.1", "localhost")
    addresses = [never_ready(processes).address, processes.port().address, by_name, first.address]
    shim = Shim(processes, ",".join(addresses), "--call-timeout=50")
    shim.wait_until_ready()
    assert fit(shim)["NodeNames"] == ["first"]
    second.process.start()
    second.wait_until_listening()
    getattr(first.process, fault)()
    assert fit(shim)["NodeNames"] == ["second"]


def test_without_a_leader_the_reason_comes_through(processes: Processes) -> None:
    standby, absent = never_ready(processes), processes.port().address
    by_name = "dns:///localhost:" + standby.address.split(":")[1]
    for addresses in (standby.address, by_name, f"{absent},{standby.address}"):
        assert "is unavailable: not ready: " in fit(Shim(processes, addresses, "--call-timeout=50"))["Error"]
    shim = Shim(processes, f"{absent},{standby.address}", "--call-timeout=50")
    standby.process.kill()
    error = fit(shim)["Error"]
    assert f"no server answers; {absent}: " in error and f"; {standby.address}: " in error
