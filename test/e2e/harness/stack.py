"""A live server with its shim, and what tests that watch a scheduler work through them keep asking."""

from collections.abc import Iterable

from .api import NODES, PODS, Json, Kind
from .control_plane import ControlPlane
from .dialects import unstored
from .objects import condition
from .processes import Processes
from .programs import Server, Shim
from .waiting import wait_for


def _resource(kind: Kind) -> str:
    group = kind.api_version.rpartition("/")[0]
    return f"{kind.plural}.{group}" if group else kind.plural


class Stack:
    """Install the CRDs first, and start the scheduler afterwards, with `shim.url`."""

    def __init__(
        self, processes: Processes, cluster: ControlPlane, scheduler_name: str = "default-scheduler"
    ) -> None:
        self.cluster = cluster
        self.api = cluster.api
        self._scheduler_name = scheduler_name
        self.server = Server(processes, "--kubeconfig", cluster.kubeconfig)
        self.shim = Shim(processes, self.server.address)
        self.shim.wait_until_ready()

    def status(self) -> Json:
        return self.server.call("Cluster/GetStatus", {})

    def submit(self, *bodies: Json) -> None:
        """Creates objects as `dialects` makes them."""
        for body in bodies:
            if body["kind"] == "Pod":
                body["spec"]["schedulerName"] = self._scheduler_name
            self.cluster.add(unstored(body))

    def given(self, *bodies: Json) -> None:
        """As `submit`, and returns once the server has seen them."""
        self.submit(*bodies)
        self.wait_until_seen(map(Kind.of, bodies))

    def wait_until_seen(self, kinds: Iterable[Kind]) -> None:
        """Until the server has as many objects of these kinds as the API server."""
        counts = {kind: len(self.api.list(kind)) for kind in {*kinds}}

        def seen() -> bool:
            known = {w["resource"]: int(w["object_count"]) for w in self.status()["watches"]}
            return all(known.get(_resource(kind), n) == n for kind, n in counts.items())

        wait_for("the server to see the cluster", seen, describe=self.status)

    def clear(self, *kinds: Kind) -> None:
        """Deletes all pods, nodes and objects of these kinds."""
        for kind in (PODS, NODES, *kinds):
            self.api.call("DELETE", kind.path("default"), {"gracePeriodSeconds": 0})
        self.wait_until_seen([PODS, NODES, *kinds])

    def restart_server(self) -> None:
        self.server.process.kill()
        self.server.process.start()
        self.server.wait_until_listening()
        self.shim.wait_until_ready()

    def pods(self) -> dict[str, Json]:
        """Those that are not terminating."""
        alive = (pod for pod in self.api.list(PODS) if "deletionTimestamp" not in pod["metadata"])
        return {pod["metadata"]["name"]: pod for pod in alive}

    def running(self) -> list[str]:
        return sorted(name for name, pod in self.pods().items() if pod["status"]["phase"] == "Running")

    def node_of(self, pod: str) -> str:
        """Once it runs."""
        return str(self.api.wait_until_running(pod)["spec"]["nodeName"])

    def wait_until_refused(self, pod: str, saying: str = "") -> None:
        def refused(body: Json) -> bool:
            scheduled = condition(body, "PodScheduled") or {}
            assert not body["spec"].get("nodeName"), f"{pod} was bound"
            return scheduled.get("status") == "False" and saying in scheduled.get("message", "")

        self.api.wait_for(PODS, pod, f"refused with {saying!r}", refused)
