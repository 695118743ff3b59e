"""One node: a real kubelet in a sandbox, the stub runtime, and a device plugin."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ..api import NODES, Json
from ..control_plane import ControlPlane
from ..objects import GPU, HAMI_REGISTER, annotations_of, holds
from ..processes import Process, Processes, tool
from . import peer_plugin
from .containers import Journal
from .sandbox import KUBECONFIG, NODE_ADDRESS, PLUGIN_SOCKETS, NodeFolder, Sandbox

Mode = Literal["hami", "plain"]

CARD_MIB = 16000
# How often a kubelet with its default settings brings allocatable up to date.
DEFAULT_STATUS_SECONDS = 10

_KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/cri.sock",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "nodeStatusReportFrequency": "5m",
    "registryPullQPS": 0,
    # It has no right to the host's kernel.
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    # The state of the host must not matter.
    "failSwapOn": False,
    "failCgroupV1": False,
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "resolvConf": "",
    # It serves nothing.
    "enableServer": False,
    "readOnlyPort": 0,
    "healthzPort": 0,
    "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


class RealNode:
    """Its kubelet is starting when it is constructed. Call `start_plugin`, and in the end `close`.

    Its cards have CARD_MIB each and are called `objects.card_id(name, index)`. In HAMi's mode, `slots`
    containers may share one. It reports the host's CPUs and memory.
    """

    plugin: Process

    def __init__(
        self,
        processes: Processes,
        cluster: ControlPlane,
        name: str,
        cards: int,
        slots: int,
        status_seconds: int,
    ) -> None:
        self.name = name
        self._processes = processes
        self._cluster = cluster
        self._cards = cards
        self._slots = slots
        self._devices = 0
        self._mode: Mode = "plain"
        program = Path(tool("kubelet"))
        tool("protoc")  # For the runtime and the plugin, which could not raise MissingTool here.
        self._folder = NodeFolder(processes.folder / f"node-{name}", cluster)
        self.journal = Journal(self._folder.path)
        self._start_module("runtime", self._folder.path).wait_for_output("serving")
        config = _KUBELET_CONFIG | {"nodeStatusUpdateFrequency": f"{status_seconds}s"}
        command = [
            self._folder.install(program),
            f"--config={self._folder.write_json('kubelet.json', config)}",
            f"--kubeconfig={KUBECONFIG}",
            f"--hostname-override={name}",
            f"--node-ip={NODE_ADDRESS}",
            "--v=2",
        ]
        self._kubelet = Sandbox(processes, f"{name}-kubelet", self._folder, command)
        self._sandboxes = [self._kubelet]

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.close()
        self._folder.close()

    def start_plugin(self, mode: Mode) -> None:
        """Kill the previous one first. HAMi's mode runs the program in CARDROOM_HAMI_PLUGIN, if any."""
        sockets = self._folder.path / PLUGIN_SOCKETS
        self._kubelet.process.wait_until(
            "being ready", lambda: holds(self.stored(), "Ready") and (sockets / "kubelet.sock").exists()
        )
        self._mode = mode
        self._devices = self._cards * (self._slots if mode == "hami" else 1)
        if mode == "hami" and os.environ.get(peer_plugin.VARIABLE):
            peer = peer_plugin.start(
                self._processes, self._folder, self.name, self._cards, CARD_MIB, self._slots
            )
            self._sandboxes.append(peer)
            self.plugin = peer.process
        else:
            places = [f"--sockets={sockets}", f"--kubeconfig={self._cluster.kubeconfig}"]
            sizes = [f"--cards={self._cards}", f"--card-mib={CARD_MIB}", f"--slots={self._slots}"]
            self.plugin = self._start_module("plugin", mode, self.name, *places, *sizes)

    def wait_until_offering(self) -> None:
        """Until the Node shows the plugin's devices."""

        def offering() -> bool:
            registered = self._mode == "plain" or HAMI_REGISTER in annotations_of(self.stored())
            return registered and self.allocatable() == self._devices

        self.plugin.wait_until("its devices are allocatable", offering)

    def wait_for_status_update(self) -> None:
        """The kubelet writes only what has changed, so this spoils a field and waits for it to be mended."""
        spoiled = {"status": {"nodeInfo": {"osImage": "spoiled"}}}
        self._cluster.api.patch(NODES, self.name, spoiled, subresource="status")

        def mended() -> bool:
            return bool(self.stored()["status"]["nodeInfo"]["osImage"] != "spoiled")

        self._kubelet.process.wait_until("updating its Node", mended)

    @contextlib.contextmanager
    def lagging(self) -> Iterator[None]:
        """Within, the kubelet and the API server hear nothing of each other. The plugin is not held up."""
        self._kubelet.relay.pause()
        try:
            yield
        finally:
            self._kubelet.relay.resume()

    def stored(self) -> Json:
        """Its Node. Empty until the kubelet has made it."""
        return self._cluster.api.find(NODES, self.name) or {}

    def allocatable(self) -> int:
        return int(self.stored()["status"]["allocatable"].get(GPU, 0))

    def _start_module(self, module: str, *arguments: str | Path) -> Process:
        command = [sys.executable, "-m", f"{__package__}.{module}", *arguments]
        search_path = {"PYTHONPATH": str(Path(__file__).resolve().parents[2])}
        return self._processes.start(f"{self.name}-{module}", command, search_path)
