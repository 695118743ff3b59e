"""One node: a real kubelet in a sandbox, the stub runtime, and a device plugin."""

import contextlib
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ..api import NODES, Json
from ..control_plane import ControlPlane
from ..objects import GPU, HAMI_REGISTER, annotations_of, holds
from ..processes import Process, Processes, tool
from . import nvidia_peers, peer_plugin
from .cards import Cards
from .containers import Journal
from .counted import Counted
from .sandbox import KUBECONFIG, NODE_ADDRESS, PLUGIN_SOCKETS, NodeFolder, Sandbox
from .settings import Settings

# "plain" is short for `Counted()`.
Mode = Literal["hami", "hami-mig", "plain"] | Counted

# How often a kubelet with its default settings brings allocatable up to date.
DEFAULT_STATUS_SECONDS = 10

_KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/cri.sock",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "nodeStatusReportFrequency": "5m",
    "registryPullQPS": 0,
    # It has no right to the host's kernel. The second gate is for claims that stand for extended resources.
    "featureGates": {"KubeletInUserNamespace": True, "DRAExtendedResource": True},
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

    Its cards are called `objects.card_id(name, index)`, and the plugin's mode decides their model. HAMi's
    plugin offers `slots` devices for each. It reports the host's CPUs and memory.
    """

    plugin: Process
    _settings: Settings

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
        """Kill the previous one first. It runs the real program if a variable names it, else the stand-in."""
        sockets = self._folder.path / PLUGIN_SOCKETS
        self._kubelet.process.wait_until(
            "being ready", lambda: holds(self.stored(), "Ready") and (sockets / "kubelet.sock").exists()
        )
        setup = Counted() if mode == "plain" else mode if isinstance(mode, Counted) else None
        mig = setup.mig if setup else [()] * self._cards if mode == "hami-mig" else []
        cards = Cards(self.name, self._cards, mig)
        self._settings = Settings(cards, setup, self._slots, self._folder.path, self._cluster.kubeconfig)
        if setup:
            self._label(cards, setup)
        if peer := self._start_peer(self._settings):
            self._sandboxes.append(peer)
            self.plugin = peer.process
        else:
            file = self._folder.path / "plugin.pickle"
            file.write_bytes(pickle.dumps(self._settings))
            self.plugin = self._start_module("plugin", file)

    def start_drivers(self, *names: str) -> None:
        """DRA drivers. Publish their slices afterwards, since a kubelet that starts deletes its node's."""
        self._kubelet.process.wait_until("being ready", lambda: holds(self.stored(), "Ready"))
        drivers = self._start_module("dra_driver", self._folder.path, self._cluster.kubeconfig, *names)
        for name in names:
            drivers.wait_for_output(f"{name} is registered")

    def wait_until_offering(self) -> None:
        """Until the Node shows the plugin's devices."""
        settings = self._settings

        def offering() -> bool:
            registered = bool(settings.counted) or HAMI_REGISTER in annotations_of(self.stored())
            return registered and all(
                self.allocatable(name) == len(ids) for name, ids in settings.devices.items()
            )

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

    def allocatable(self, resource: str = GPU) -> int:
        return int(self.stored()["status"]["allocatable"].get(resource, 0))

    @property
    def replicas(self) -> int:
        """How many containers may have the same whole card or instance."""
        return self._settings.counted.replicas if self._settings.counted else 1

    def _label(self, cards: Cards, setup: Counted) -> None:
        labels = setup.labels(cards)
        if labels and os.environ.get(nvidia_peers.DISCOVERY_VARIABLE):
            expected, labels = labels, nvidia_peers.discover(self._processes, self._folder, cards, setup)
            assert expected.items() <= labels.items(), f"the stand-in has {expected}, the program {labels}"
        self._cluster.api.patch(NODES, self.name, {"metadata": {"labels": labels}})

    def _start_peer(self, settings: Settings) -> Sandbox | None:
        cards, setup = settings.cards, settings.counted
        if not setup and os.environ.get(peer_plugin.VARIABLE):
            return peer_plugin.start(self._processes, self._folder, cards, self._slots)
        if setup and setup.resource == GPU and os.environ.get(nvidia_peers.PLUGIN_VARIABLE):
            return nvidia_peers.start_plugin(self._processes, self._folder, cards, setup)
        return None

    def _start_module(self, module: str, *arguments: str | Path) -> Process:
        command = [sys.executable, "-m", f"{__package__}.{module}", *arguments]
        search_path = {"PYTHONPATH": str(Path(__file__).resolve().parents[2])}
        return self._processes.start(f"{self.name}-{module}", command, search_path)
