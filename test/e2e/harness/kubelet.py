"""Plays the kubelets of all nodes: starts bound pods, and ends terminating ones."""

import contextlib
import queue
import threading
import time
import traceback
from collections.abc import Sequence

from .api import CONNECTION_ERRORS, NODES, PODS, Api, ApiError, Json, Watch, ignoring
from .device_plugins import Admission, AllocationFailed, DevicePlugin, PlainPlugin
from .hami_plugin import HamiPlugin
from .objects import condition, running_status

_RETRY_SECONDS = 0.1


def _key(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


class Kubelet:
    """Runs until `close`, also across restarts of the API server.

    A pod that a scheduler bound goes to the first of `plugins` that serves its node. One that was
    created with its node skips them. Pods are named "namespace/name", and times are time.monotonic().

    termination_delay  seconds from seeing a pod terminate to its exit; None leaves it to `end`
    violations         what the plugins found wrong, and the stand-in's own failures
    bound_at           when each pod was first seen bound
    ended_at           when each terminating pod was told to be gone
    """

    def __init__(self, api: Api, plugins: Sequence[DevicePlugin] = ()) -> None:
        self.plugins: list[DevicePlugin] = [*plugins, HamiPlugin(), PlainPlugin()]
        self.termination_delay: float | None = 0
        self.violations: list[str] = []
        self.bound_at: dict[str, float] = {}
        self.ended_at: dict[str, float] = {}
        self._api = api
        self._starting = True
        self._closed = threading.Event()
        self._watch: Watch | None = None
        self._events: queue.SimpleQueue[tuple[str, list[Json]]] = queue.SimpleQueue()
        # Only the working thread uses these. All are by UID.
        self._pods: dict[str, Json] = {}
        self._to_start: dict[str, list[Json]] = {}  # With the node's other pods at the time of binding.
        self._terminating_since: dict[str, float] = {}
        self._threads = [threading.Thread(target=run, daemon=True) for run in (self._follow, self._work)]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closed.set()
        self._events.put(("WAKE", []))
        if self._watch:
            self._watch.close()
        for thread in self._threads:
            thread.join()

    def hold_starts(self) -> None:
        """Bound pods stay Pending, and so node locks stay taken, until `resume_starts`."""
        self._starting = False

    def resume_starts(self) -> None:
        self._starting = True

    def end(self, name: str, namespace: str = "default", uid: str = "") -> None:
        """The pod's containers have exited, and it is gone."""
        self.ended_at[f"{namespace}/{name}"] = time.monotonic()
        with ignoring(404, 409):
            self._api.delete(PODS, name, namespace, grace=0, uid=uid)

    def finish(self, name: str, namespace: str = "default", phase: str = "Succeeded") -> None:
        """The pod has run to its end, and its object stays."""
        self._api.patch(PODS, name, {"status": {"phase": phase}}, namespace, "status")

    def _follow(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
                listed = self._api.call("GET", PODS.path())
                self._events.put(("LIST", listed["items"]))
                self._watch = self._api.watch(PODS, listed["metadata"]["resourceVersion"])
                if self._closed.is_set():
                    self._watch.close()
                for change, pod in self._watch:
                    self._events.put((change, [pod]))
            self._closed.wait(_RETRY_SECONDS)

    def _work(self) -> None:
        while not self._closed.is_set():
            waiting = self._to_start or self._terminating_since
            with contextlib.suppress(queue.Empty):
                self._record(*self._events.get(timeout=0.01 if waiting else None))
            try:
                self._end_due_pods()
                self._start_pods()
            except Exception as error:
                passing = isinstance(error, ApiError) and (error.code >= 500 or error.code in (404, 409, 429))
                if not passing and not isinstance(error, CONNECTION_ERRORS):
                    self.violations.append(f"the kubelet stand-in failed: {traceback.format_exc()}")
                    return
                if self._events.empty():
                    self._closed.wait(_RETRY_SECONDS)

    def _record(self, change: str, pods: list[Json]) -> None:
        named = {pod["metadata"]["uid"]: pod for pod in pods if pod["spec"].get("nodeName")}
        gone = self._pods.keys() - named.keys() if change == "LIST" else named if change == "DELETED" else ()
        for uid in gone:
            self._pods.pop(uid, None)
            self._to_start.pop(uid, None)
            self._terminating_since.pop(uid, None)
        if change == "DELETED":
            return
        new = named.keys() - self._pods.keys()
        self._pods.update(named)
        for uid, pod in named.items():
            terminating = "deletionTimestamp" in pod["metadata"]
            if uid in new:
                self.bound_at[_key(pod)] = time.monotonic()
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self._terminating_since.setdefault(uid, time.monotonic())
            if terminating or pod["status"]["phase"] != "Pending":
                self._to_start.pop(uid, None)
            elif uid in new:
                self._to_start[uid] = self._neighbours(pod)

    def _neighbours(self, pod: Json) -> list[Json]:
        return [
            other
            for other in self._pods.values()
            if other is not pod
            and other["spec"]["nodeName"] == pod["spec"]["nodeName"]
            and other["status"]["phase"] not in ("Succeeded", "Failed")
        ]

    def _end_due_pods(self) -> None:
        delay = self.termination_delay
        for uid, since in list(self._terminating_since.items()):
            if delay is not None and time.monotonic() >= since + delay:
                metadata = self._pods[uid]["metadata"]
                self.end(metadata["name"], metadata["namespace"], uid)
                del self._terminating_since[uid]

    def _start_pods(self) -> None:
        for uid in list(self._to_start) if self._starting else []:
            self._start(self._pods[uid], self._to_start[uid])
            del self._to_start[uid]

    def _start(self, pod: Json, neighbours: list[Json]) -> None:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        status, unchanged = running_status(pod), {"uid": pod["metadata"]["uid"]}
        if not condition(pod, "PodScheduled"):
            # Whoever created it may be writing its status too.
            unchanged["resourceVersion"] = pod["metadata"]["resourceVersion"]
        elif failure := self._allocate(pod, neighbours):
            status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": failure}
        # 422: another pod has taken its name.
        with ignoring(404, 422):
            patch = {"metadata": unchanged, "status": status}
            self._api.patch(PODS, name, patch, namespace, "status", strategic=True)

    def _allocate(self, pod: Json, neighbours: list[Json]) -> str:
        """Returns why the pod cannot start, if so."""
        node = self._api.find(NODES, pod["spec"]["nodeName"])
        plugin = next((plugin for plugin in self.plugins if node and plugin.serves(node)), None)
        if not node or not plugin:
            return ""

        def report(problem: str) -> None:
            if (line := f"{_key(pod)} on {pod['spec']['nodeName']}: {problem}") not in self.violations:
                self.violations.append(line)

        try:
            plugin.admit(Admission(self._api, node, pod, neighbours, report))
        except AllocationFailed as failure:
            report(str(failure))
            return str(failure)
        return ""
