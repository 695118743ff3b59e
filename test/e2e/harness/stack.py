"""`Live` on Koordinator's nodes, for objects as `dialects` makes them."""

from collections.abc import Iterable

from .api import NODES, PODS, Json, Kind
from .control_plane import ControlPlane
from .dialects import unstored
from .koordinator import Koordlet
from .kubelet import Kubelet
from .live import Live, is_terminating
from .objects import pod_spec_of
from .processes import Processes
from .waiting import wait_for


def _resource(kind: Kind) -> str:
    group = kind.api_version.rpartition("/")[0]
    return f"{kind.plural}.{group}" if group else kind.plural


class Stack(Live):
    """Install the CRDs, call `start_server`, and then start a scheduler of that name."""

    def __init__(
        self,
        processes: Processes,
        cluster: ControlPlane,
        kubelet: Kubelet,
        scheduler_name: str = "default-scheduler",
    ) -> None:
        super().__init__(processes, cluster, kubelet)
        self._scheduler_name = scheduler_name
        kubelet.plugins.insert(0, Koordlet(cluster.api))

    def status(self) -> Json:
        return self.server.call("Cluster/GetStatus", {})

    def submit(self, *bodies: Json) -> None:
        for body in bodies:
            pod_spec_of(body).setdefault("schedulerName", self._scheduler_name)
            self.add(unstored(body))

    def given(self, *bodies: Json) -> None:
        """As `submit`, and returns once the server has seen them."""
        self.submit(*bodies)
        self.wait_until_seen(map(Kind.of, bodies))

    def wait_until_seen(self, kinds: Iterable[Kind]) -> None:
        """Until the server has as many objects of these kinds as the API server."""
        counts = {_resource(kind): len(self.api.list(kind)) for kind in {*kinds}}

        def seen() -> bool:
            known = {watch["resource"]: int(watch["object_count"]) for watch in self.status()["watches"]}
            return all(known.get(resource, count) == count for resource, count in counts.items())

        wait_for("the server to see the cluster", seen, describe=self.status)

    def clear(self, *kinds: Kind) -> None:
        """Deletes all pods, nodes and objects of these kinds."""
        for kind in (PODS, NODES, *kinds):
            self.api.call("DELETE", kind.path("default"), {"gracePeriodSeconds": 0})
        self.wait_until_seen([PODS, NODES, *kinds])

    def pods(self) -> dict[str, Json]:
        """Those that are not terminating."""
        return {pod["metadata"]["name"]: pod for pod in self.api.list(PODS) if not is_terminating(pod)}

    def running(self) -> list[str]:
        return sorted(name for name, pod in self.pods().items() if pod["status"]["phase"] == "Running")
