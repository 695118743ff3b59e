"""Pods that real controllers replace, where a test wants them, and where they are after a drain or moves.

The pods are created as running, and their controller adopts them. A replacement has a new name, so pods are
compared by their app and place.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import controllers, koordinator, objects, volcano_objects
from .api import PODS, Json
from .dialects import HAMI, VOLCANO
from .hami_plugin import shares_of
from .hosts import Host
from .live import is_terminating, refusal_of
from .processes import Processes
from .situations import Situation
from .vgpu_plugin import vgpu_shares
from .waiting import wait_for

PENDING = "is pending"
_GATE = {"name": "example.com/turn"}


@dataclass(frozen=True)
class App:
    """It has one pod in each of `places`, which are written "node" or "node#0,1". Without `mib`, a pod takes
    `gpus` of a plain node.

    kind  "ReplicaSet", "StatefulSet", or "" for pods without a controller
    """

    name: str
    places: Sequence[str]
    mib: int = 0
    priority: int = 0
    kind: str = "ReplicaSet"
    gpus: int = 0
    cores: int = 0
    gang: bool = False
    age_seconds: int = 600
    spec: Mapping[str, object] = field(default_factory=dict)


def place(node: str, cards: Sequence[str]) -> str:
    return node + ("#" + ",".join(sorted(card.rpartition("-")[2] for card in cards)) if cards else "")


def place_of(pod: Json) -> str:
    cards = [share.card for share in (*shares_of(pod), *vgpu_shares(pod))]
    return place(pod["spec"]["nodeName"], cards + [entry["id"] for entry in koordinator.entries_of(pod)])


def app_of(pod: Json) -> str:
    return str(pod["metadata"]["labels"]["app"])


class Stage:
    """Call `begin`, then `remember`, then make the changes, and then `expect` what was predicted."""

    def __init__(self, host: Host, processes: Processes) -> None:
        self.host = host
        self.api = host.api
        self._processes = processes
        self._created: list[str] = []
        self._before: dict[str, Json] = {}

    def nodes(self, **cards: int) -> list[Json]:
        return [body for name, count in cards.items() for body in self.host.dialect.node(name, count)]

    def begin(self, given: Sequence[Json], apps: Sequence[App] = (), *, gated: bool = False) -> None:
        """With `gated`, no replacement is scheduled before its `take_turn`."""
        self.host.submit(*given, *(body for app in apps for body in self._objects_of(app, gated)))
        self.host.begin(Situation([], [], [], []))
        controllers.start_controllers(self._processes, self.host.cluster)
        owned = {app.name for app in apps if app.kind}
        wait_for(
            "the controllers to adopt their pods",
            lambda: all("ownerReferences" in p["metadata"] for p in self._pods() if app_of(p) in owned),
        )

    def pending(self, app: App) -> Json:
        """A pod of the app, for which a Volcano PodGroup is made at once."""
        main = objects.container(gpus=app.gpus, mib=app.mib, cores=app.cores)
        if self.host.dialect is not HAMI and app.mib:
            main = self.host.dialect.container("main", app.mib)
        spec: Json = {"containers": [main], **app.spec}
        pod = objects.pod(app.name, priority=app.priority, labels={"app": app.name}, spec=spec)
        if app.gang:
            koordinator.annotated_gang(app.name, len(app.places), [pod])
        if self.host.dialect is VOLCANO:
            pod["metadata"]["annotations"][volcano_objects.GROUP_NAME] = app.name
            self.host.submit(volcano_objects.pod_group(app.name, priority=app.priority))
        return pod

    def remember(self) -> dict[str, Json]:
        """The pods as they are now, by "namespace/name"."""
        self._before = {pod["metadata"]["uid"]: pod for pod in self._pods()}
        return {f"default/{pod['metadata']['name']}": pod for pod in self._before.values()}

    def seen(self) -> list[str]:
        """A line for each pod, such as "web stays on n1#0", "web moves to n2#1" or "web is pending"."""
        return sorted(f"{app_of(pod)} {self._state_of(pod)}" for pod in self._pods())

    def expect(self, lines: Sequence[str]) -> None:
        """That is what `seen` comes to, and the server has no plan left that would change it."""

        def difference() -> str:
            seen = self.seen()
            return f"{sorted({*seen} - {*lines})} for {sorted({*lines} - {*seen})}, in {seen}"

        wait_for("the prediction to come true", lambda: self.seen() == sorted(lines), describe=difference)
        pods = self._pods()
        left = {pod["metadata"]["uid"] for pod in pods}
        self.host.check(
            evicted=[name for name in self._created if self.host.uid_of(name) not in left],
            pending=[pod["metadata"]["name"] for pod in pods if not pod["spec"].get("nodeName")],
        )
        wait_for(
            "the server to have no plan",
            lambda: not any(d["node"] for d in self.host.ctl("plan", "-o", "json").json()["decisions"]),
        )
        assert self.seen() == sorted(lines)

    def wait_until_replaced(self) -> None:
        """Until as many pods run as did."""
        count: int = sum(pod["status"]["phase"] == "Running" for pod in self._before.values())

        def all_run() -> bool:
            return sum(" moves to " in line or " stays on " in line for line in self.seen()) >= count

        wait_for("the pods to run again", all_run, describe=self.seen)

    def wait_until_gone(self) -> None:
        """Until no pod terminates, and the scheduler has seen each new one."""

        def gone() -> bool:
            return not any(line.endswith((" terminates", " is new")) for line in self.seen())

        wait_for("the deleted pods to be gone", gone, describe=self.seen)

    def take_turn(self, app: str, starts: bool) -> None:
        """Lets one replacement of the app be scheduled, and waits until it runs or is refused."""

        def gated() -> str:
            pods = (pod for pod in self._pods() if app_of(pod) == app and "schedulingGates" in pod["spec"])
            return next((str(pod["metadata"]["name"]) for pod in pods), "")

        name = wait_for(f"a replacement of {app}", gated, describe=self.seen)
        self.api.patch(PODS, name, {"spec": {"schedulingGates": None}})
        if starts:
            self.api.wait_until_running(name)
        else:
            self.api.wait_for(PODS, name, "refused", lambda pod: self._state_of(pod) == PENDING)

    def _pods(self) -> list[Json]:
        return self.api.list(PODS)

    def _state_of(self, pod: Json) -> str:
        if is_terminating(pod):
            return "terminates"
        if pod["status"]["phase"] == "Running":
            was = self._before.get(pod["metadata"]["uid"], {}).get("spec", {}).get("nodeName")
            return f"{'stays on' if was else 'moves to'} {place_of(pod)}"
        scheduled = objects.condition(pod, "PodScheduled") or {}
        return PENDING if scheduled.get("reason") == "Unschedulable" and refusal_of(pod) else "is new"

    def _objects_of(self, app: App, gated: bool) -> list[Json]:
        template = self.pending(app)
        pods = [self._running(copy.deepcopy(template), app, index) for index in range(len(app.places))]
        self._created += [pod["metadata"]["name"] for pod in pods]
        if gated:
            template["spec"]["schedulingGates"] = [_GATE]
        if app.kind == "ReplicaSet":
            return [*pods, controllers.deployment(template, len(pods)) | {"kind": app.kind}]
        if app.kind == "StatefulSet":
            workload = controllers.stateful_set(template, len(pods))
            # Otherwise it replaces the pods that it adopts, which have no revision.
            workload["spec"]["updateStrategy"] = {"type": "OnDelete"}
            return [*pods, workload]
        return pods

    def _running(self, pod: Json, app: App, index: int) -> Json:
        node, _, listed = app.places[index].partition("#")
        cards = [int(card) for card in listed.split(",") if card]
        pod["metadata"]["name"] += f"-{index}"
        if self.host.dialect is HAMI:
            return objects.running(pod, node, cards, age_seconds=app.age_seconds)
        for card in cards:
            self.host.dialect.record(pod, node, card, app.mib)
        return objects.running(pod, node, age_seconds=app.age_seconds)
