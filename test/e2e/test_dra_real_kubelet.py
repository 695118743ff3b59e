"""Claims on a real kubelet with a stub DRA driver, judged by the CDI devices that containers were given."""

import contextlib
import math
from collections.abc import Iterator

import pytest

from harness import dra, objects
from harness.api import Json
from harness.control_plane import ControlPlane
from harness.dra_live import DraLive
from harness.processes import Processes
from harness.real_node.containers import Container, stopping_in
from harness.real_node.dra_driver import cdi_id
from harness.real_node.node import RealNode
from harness.real_node.sandbox import require_sandboxes
from harness.waiting import wait_for


class Machine:
    """One real node, n1, in a cluster that Cardroom serves."""

    def __init__(self, live: DraLive, node: RealNode) -> None:
        self.live, self._node = live, node

    def container(self, pod: str, name: str = "main") -> Container:
        """Once it has started."""
        return wait_for(
            f"{name} of {pod} to start",
            lambda: next((c for c in self._node.journal.read() if (c.pod, c.name) == (pod, name)), None),
            describe=lambda: list(self.live.api.events(pod)),
        )

    def run(self, **tenants: tuple[int, Json]) -> None:
        """Pods by name, each with its priority and request. They take a second to stop."""
        for name, (priority, request) in tenants.items():
            claim, pod = dra.claiming(name, request, priority=priority)
            self.live.add(claim, stopping_in(1, pod))
        for name in tenants:
            self.live.node_of(name)


@pytest.fixture
def machine(cluster: ControlPlane, processes: Processes) -> Iterator[Machine]:
    require_sandboxes()
    with (
        contextlib.closing(RealNode(processes, cluster, "n1", cards=0, slots=0, status_seconds=1)) as node,
        contextlib.closing(DraLive(processes, cluster, None)) as live,
    ):
        node.start_drivers(dra.NVIDIA, dra.HAMI, dra.NIC)
        slices = [dra.gpu_slice("n1", 4), dra.shared_slice("n1", 2), dra.nic_slice("n1", [1, 2])]
        live.start(*dra.classes(extended=objects.GPU), *slices)
        yield Machine(live, node)


def on_card(index: int, request: Json) -> Json:
    driver = request["exactly"]["deviceClassName"]
    expression = f"device.attributes['{driver}'].uuid == '{objects.card_id('n1', index)}'"
    request["exactly"]["selectors"] = [{"cel": {"expression": expression}}]
    return request


def test_containers_get_the_devices_that_evictions_freed(machine: Machine) -> None:
    """One test has three preemptors, since a kubelet is slow to start."""
    whole = {f"w{i}": (priority, on_card(i, dra.request())) for i, priority in enumerate([20, 50, 30, 10])}
    machine.run(
        **whole,
        large=(40, on_card(0, dra.share_request("20Gi"))),
        small=(10, on_card(1, dra.share_request("8Gi"))),
        kept=(200, on_card(1, dra.share_request("12Gi"))),
    )
    assert machine.container("w2").devices == [cdi_id(dra.NVIDIA, "gpu-2")]

    # Only gpu-1 and gpu-2 have a NIC on their PCIe root.
    requests = dra.request(), dra.request(dra.NIC, name="nic")
    pair = dra.template("pair", *requests, constraints=[{"matchAttribute": dra.PCIE_ROOT}])
    machine.live.add(pair, dra.pod("with-nic", templates=["pair"], priority=100))
    machine.live.add(*dra.claiming("share", dra.share_request("10Gi", cores=30), priority=100))
    two = [objects.container("main", gpus=1), objects.container("none"), objects.container("second", gpus=1)]
    machine.live.add(objects.pod("extended", priority=100, spec={"containers": two}))

    with_nic, share = machine.container("with-nic"), machine.container("share")
    assert sorted(with_nic.devices) == [cdi_id(dra.NIC, "nic-1"), cdi_id(dra.NVIDIA, "gpu-2")]
    assert machine.container("w2").exited < with_nic.started
    assert share.devices == [cdi_id(dra.HAMI, "hami-gpu-1", "30", "10Gi")]
    assert machine.container("small").exited < share.started
    main, none, second = (machine.container("extended", each["name"]) for each in two)
    cards = [[cdi_id(dra.NVIDIA, name)] for name in ("gpu-0", "gpu-3")]
    assert (sorted([main.devices, second.devices]), none.devices) == (cards, [])
    assert max(machine.container(victim).exited for victim in ("w0", "w3")) < main.started
    assert {machine.container(spared).exited for spared in ("w1", "large", "kept")} == {math.inf}
    machine.live.check(evicted=["w0", "w2", "w3", "small"])
