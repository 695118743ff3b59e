"""`Live` on nodes with real kubelets. It judges by the variables that containers were given."""

import contextlib
import threading
from collections.abc import Mapping, Sequence

from ..api import CONNECTION_ERRORS, PODS, Json
from ..control_plane import ControlPlane
from ..live import Live
from ..processes import Processes
from ..waiting import wait_for
from . import audit
from .containers import Container
from .node import Mode, RealNode
from .sandbox import require_sandboxes


def rejection_of(pod: Json) -> str:
    """Why the kubelet did not admit it. Empty if it did, or has yet to decide."""
    status = pod["status"]
    return f"{status['reason']}: {status.get('message')}" if status.get("reason") else ""


class RealCluster(Live):
    """Call `start` and `add_nodes`. Every pod, victims too, must then be scheduled."""

    def __init__(self, processes: Processes, cluster: ControlPlane) -> None:
        require_sandboxes()
        super().__init__(processes, cluster, None)
        self._nodes: list[RealNode] = []
        self._last_seen: dict[str, Json] = {}  # By UID, deleted pods too.
        self._watch = self.api.watch(PODS, self.api.call("GET", PODS.path())["metadata"]["resourceVersion"])
        threading.Thread(target=self._remember_pods, daemon=True).start()

    def close(self) -> None:
        self._watch.close()
        for node in self._nodes:
            node.close()
        super().close()

    def add_nodes(
        self, *names: str, mode: Mode = "hami", cards: int = 2, slots: int = 10, status_seconds: int = 1
    ) -> list[RealNode]:
        """Returns once they offer their cards. `status_seconds` is how often allocatable is updated."""
        return self.add_unlike_nodes(dict.fromkeys(names, mode), cards, slots, status_seconds)

    def add_unlike_nodes(
        self, modes: Mapping[str, Mode], cards: int = 2, slots: int = 10, status_seconds: int = 1
    ) -> list[RealNode]:
        """As `add_nodes`, with a mode for each name."""
        for name in modes:
            self._nodes.append(RealNode(self._processes, self.cluster, name, cards, slots, status_seconds))
        added = self._nodes[-len(modes) :]
        for node in added:
            node.start_plugin(modes[node.name])
        for node in added:
            node.wait_until_offering()
        return added

    def containers(self) -> list[Container]:
        """All that were ever started."""
        return [container for node in self._nodes for container in node.journal.read()]

    def container(self, pod: str, name: str = "main") -> Container:
        """Once it has started. Of pods with one name, it is that of the last that was added."""
        uid = self.uid_of(pod)

        def started() -> Container | None:
            assert uid not in self.rejections(), f"{pod} was rejected: {self.rejections()[uid]}"
            return next((c for c in self.containers() if (c.uid, c.name) == (uid, name)), None)

        return wait_for(f"{name} of {pod} to start", started, describe=lambda: self.api.describe(PODS, pod))

    def run(self, *pods: Json) -> None:
        """Adds them, and returns once their kubelets report them as running."""
        self.add(*pods)
        for name in (pod["metadata"]["name"] for pod in pods):
            self.container(name)
            self.node_of(name)

    def rejections(self) -> dict[str, str]:
        """By UID."""
        return {uid: why for uid, pod in list(self._last_seen.items()) if (why := rejection_of(pod))}

    def rejection(self, pod: str) -> str:
        """Once its kubelet has rejected it."""
        uid = self.uid_of(pod)
        what = f"{pod} to be rejected"
        return wait_for(
            what, lambda: self.rejections().get(uid), describe=lambda: self.api.describe(PODS, pod)
        )

    def misallocation(self, container: Container) -> str:
        """How what it was given differs from what was decided for it. Empty if it does not."""
        pod = wait_for(f"the watch to show {container.pod} bound", lambda: self._bound(container.uid))
        (node,) = (node for node in self._nodes if node.name == pod["spec"]["nodeName"])
        return audit.misallocation(container, pod, node.replicas)

    def overlaps(self) -> list[str]:
        """The starts of containers that found less room on a card than they were given."""
        return [found for node in self._nodes for found in audit.overlaps(node.journal.read(), node.replicas)]

    def check(self, *, evicted: Sequence[str] = (), pending: Sequence[str] = (), lost: int = 0) -> None:
        """As `Live.check`. Also, every container had the cards that were decided and found room on them, and
        the kubelets rejected at most `lost` pods."""
        super().check(evicted=evicted, pending=pending)
        # A kubelet that admits a pod after its deletion may start it for a moment, with no device at all.
        judged = [c for c in self.containers() if c.cards or c.uid in self._added]
        problems = [*filter(None, map(self.misallocation, judged)), *self.overlaps()]
        assert not problems, problems
        rejected = {pod["metadata"]["uid"]: rejection_of(pod) for pod in self.api.list(PODS)}
        reasons = list(filter(None, (rejected | self.rejections()).values()))
        assert len(reasons) <= lost, reasons

    def _bound(self, uid: str) -> Json | None:
        pod = self._last_seen.get(uid)
        return pod if pod and pod["spec"].get("nodeName") else None

    def _remember_pods(self) -> None:
        with contextlib.suppress(*CONNECTION_ERRORS):
            for _, pod in self._watch:
                self._last_seen[pod["metadata"]["uid"]] = pod
