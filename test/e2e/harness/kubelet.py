"""Plays the kubelets of all nodes: admits and starts bound pods, and ends terminating ones."""

import contextlib
import functools
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .api import CONNECTION_ERRORS, NODES, PODS, Api, ApiError, Json, Kind, Watch, ignoring
from .device_plugins import Admission, AllocationFailed, DevicePlugin, PlainPlugin
from .device_plugins import allocatable_of, count_devices, is_finished, is_from_a_plugin
from .hami_plugin import HamiPlugin
from .kubelet_node import Given, Node, Tenant, key_of, version_of
from .objects import condition, running_status, timestamp
from .waiting import TIMEOUT

_RETRY_SECONDS = 0.1
_TICK_SECONDS = 0.01
_WORKERS = 8


@dataclass(frozen=True)
class Rejection:
    pod: str
    node: str
    reason: str
    message: str
    at: float

    def __str__(self) -> str:
        return f"{self.pod} on {self.node}: {self.message}"


class _Closed(Exception):
    pass


class _PatientApi(Api):
    """Repeats a call for as long as the API server is away."""

    def __init__(self, api: Api, closed: threading.Event) -> None:
        self._api, self._closed = api, closed

    def call(self, method: str, path: str, body: Json | None = None, media: str = "json") -> Json:
        while True:
            with contextlib.suppress(*CONNECTION_ERRORS), ignoring(429, *range(500, 505)):
                return self._api.call(method, path, body, media)
            if self._closed.wait(_RETRY_SECONDS):
                raise _Closed


class _Outage:
    """A kubelet rejects pods as soon as a plugin is gone, but tells of it only in its next node status."""

    def __init__(self, api: Api, node: str, resource: str, delay: float | None) -> None:
        self._api, self._node, self.resource = api, node, resource
        self._withdrawn: dict[str, str] = {}
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._withdraw, args=[delay], daemon=True)
        self._thread.start()

    def affects(self, resource: str) -> bool:
        return resource == self.resource if self.resource else is_from_a_plugin(resource)

    def cancel(self) -> None:
        self._over.set()
        self._thread.join()

    def restore(self) -> None:
        if self._withdrawn:
            self._publish(self._withdrawn)

    def _withdraw(self, delay: float | None) -> None:
        with contextlib.suppress(_Closed), ignoring(404):
            if not self._over.wait(delay):
                allocatable = allocatable_of(self._api.get(NODES, self._node))
                self._withdrawn = {name: n for name, n in allocatable.items() if self.affects(name)}
                self._publish(dict.fromkeys(self._withdrawn, "0"))

    def _publish(self, amounts: dict[str, str]) -> None:
        self._api.patch(NODES, self._node, {"status": {"allocatable": amounts}}, subresource="status")


class Kubelet:
    """Runs until `close`, also across restarts of the API server.

    Each node admits one pod at a time, in the order of binding, even one that has been deleted since. A pod
    that a scheduler bound is counted against allocatable, and goes to the first of `plugins` that serves its
    node. One that was created with its node skips both. Pods are named "namespace/name", and times are
    time.monotonic().

    termination_delay  seconds from seeing a pod terminate to its exit; None leaves it to `end`
    allocatable_delay  seconds from `stop_plugin` until allocatable falls to 0; None for never
    violations         what the plugins found wrong; containers that got other than their pod's record, or
                       over-commit a card; `rejected` pods, unless the plugin was down; its own failures
    given              by UID, what each pod was started with on a node that has a plugin
    rejected           the pods that failed admission, except those that were deleted anyway
    bound_at           when each pod was first seen bound
    ended_at           when each terminating pod was told to be gone
    """

    def __init__(self, api: Api, plugins: Sequence[DevicePlugin] = ()) -> None:
        self.plugins: list[DevicePlugin] = [*plugins, HamiPlugin(), PlainPlugin()]
        self.termination_delay: float | None = 0
        self.allocatable_delay: float | None = 10
        self.violations: list[str] = []
        self.given: dict[str, Given] = {}
        self.rejected: list[Rejection] = []
        self.bound_at: dict[str, float] = {}
        self.ended_at: dict[str, float] = {}
        self._closed = threading.Event()
        self._api, self._patient = api, _PatientApi(api, self._closed)
        self._watches: dict[Kind, Watch] = {}
        self._listed = threading.Event()
        self._outages: dict[str, _Outage] = {}
        self._changed = threading.Condition()  # It guards the rest.
        self._nodes: dict[str, Node] = {}
        self._waiting: set[Node] = set()  # They may have work, now or later.
        self._working: set[Node] = set()
        self._all_lag = False
        self._lags: dict[str, bool] = {}  # The nodes that were named since `_all_lag` was set.
        runs = self._follow_pods, self._follow_nodes, self._dispatch
        self._threads = [threading.Thread(target=run, daemon=True) for run in runs]
        for thread in self._threads:
            thread.start()
        # A pod that came and went before the first list would never be admitted.
        self._listed.wait(TIMEOUT)

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify()
        for watch in list(self._watches.values()):
            watch.close()
        for thread in self._threads:
            thread.join()
        for outage in self._outages.values():
            outage.cancel()

    def hold_starts(self, node: str = "") -> None:
        """The node's kubelet lags, or all do: it finishes the admission that it has begun, and begins none.

        So bound pods stay Pending, also when they terminate, and node locks stay taken.
        """
        self._set_lag(node, True)

    def resume_starts(self, node: str = "") -> None:
        self._set_lag(node, False)

    def stop_plugin(self, node: str, resource: str = "") -> None:
        """From now on the node rejects pods that ask for its devices. Nothing releases their locks.

        With `resource`, only the plugin stops that advertises it.
        """
        if node not in self._outages:
            self._outages[node] = _Outage(self._patient, node, resource, self.allocatable_delay)

    def start_plugin(self, node: str) -> None:
        if outage := self._outages.get(node):
            outage.cancel()
            outage.restore()
            del self._outages[node]

    def accept_rejections(self) -> list[str]:
        """The pods rejected so far, which then are no violations."""
        for line in map(str, self.rejected):
            with contextlib.suppress(ValueError):
                self.violations.remove(line)
        return [rejection.pod for rejection in self.rejected]

    def end(self, name: str, namespace: str = "default", uid: str = "") -> None:
        """The pod's containers have exited. It gets a terminal phase, and then it is gone."""
        pod = self._api.find(PODS, name, namespace)
        if pod and uid in ("", pod["metadata"]["uid"]):
            self._remove(pod)

    def finish(self, name: str, namespace: str = "default", phase: str = "Succeeded") -> None:
        """The pod has run to its end, and its object stays."""
        self._api.patch(PODS, name, {"status": {"phase": phase}}, namespace, "status")

    def _set_lag(self, node: str, lags: bool) -> None:
        with self._changed:
            if node:
                self._lags[node] = lags
            else:
                self._all_lag, self._lags = lags, {}

    def _watch(self, kind: Kind, listed: Json) -> Watch:
        watch = self._watches[kind] = self._api.watch(kind, listed["metadata"]["resourceVersion"])
        if self._closed.is_set():
            watch.close()
        return watch

    def _follow_pods(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
                listed = self._api.call("GET", PODS.path())
                self._see_all(listed["items"])
                self._listed.set()
                for change, pod in self._watch(PODS, listed):
                    self._see(pod, gone=change == "DELETED")
            self._closed.wait(_RETRY_SECONDS)

    def _follow_nodes(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(ApiError, *CONNECTION_ERRORS):
                for change, body in self._watch(NODES, self._api.call("GET", f"{NODES.path()}?limit=1")):
                    if change == "DELETED":
                        with self._changed:
                            self._node(body["metadata"]["name"]).deleted_in = version_of(body)
            self._closed.wait(_RETRY_SECONDS)

    def _node(self, name: str) -> Node:
        return self._nodes.get(name) or self._nodes.setdefault(name, Node(name))

    def _see_all(self, pods: list[Json]) -> None:
        listed = {pod["metadata"]["uid"] for pod in pods}
        with self._changed:
            known = [tenant for node in self._nodes.values() for tenant in node.tenants.values()]
            for tenant in known:
                if not tenant.gone and tenant.pod["metadata"]["uid"] not in listed:
                    self._see(tenant.pod, gone=True)
            # A list does not tell the order of binding. Those that run come first, and then the last writes.
            for pod in sorted(pods, key=lambda p: (_is_pending(p), version_of(p))):
                self._see(pod, gone=False)

    def _see(self, pod: Json, gone: bool) -> None:
        if not (name := pod["spec"].get("nodeName")):
            return
        with self._changed:
            node = self._node(name)
            if pod["metadata"]["uid"] not in node.tenants:
                self.bound_at[key_of(pod)] = time.monotonic()
                node.add(pod)
            node.update(pod, gone)
            self._wake(node)

    def _wake(self, node: Node) -> None:
        if node.line or node.terminating:
            self._waiting.add(node)
            self._changed.notify()

    def _dispatch(self) -> None:
        with ThreadPoolExecutor(_WORKERS) as pool, self._changed:
            while not self._closed.is_set():
                for node in self._waiting - self._working:
                    if task := self._next_task(node):
                        self._working.add(node)
                        pool.submit(self._perform, node, task)
                    if task or not (node.line or node.terminating):
                        self._waiting.remove(node)
                self._changed.wait(_TICK_SECONDS if self._waiting else None)

    def _next_task(self, node: Node) -> Callable[[], None] | None:
        if tenant := node.due_to_end(self.termination_delay):
            node.stop_ending(tenant)
            return functools.partial(self._remove, tenant.pod)
        if node.line and not self._lags.get(node.name, self._all_lag):
            return functools.partial(self._take_next, node)
        return None

    def _perform(self, node: Node, task: Callable[[], None]) -> None:
        try:
            if not self._closed.is_set():
                task()
        except _Closed:
            return
        except Exception:
            self.violations.append(f"the kubelet stand-in failed: {traceback.format_exc()}")
            return
        with self._changed:
            self._working.remove(node)
            self._wake(node)

    def _remove(self, pod: Json) -> None:
        metadata = pod["metadata"]
        self.ended_at[key_of(pod)] = time.monotonic()
        if not is_finished(pod):
            self._write_status(pod, {"phase": "Failed"})
        with ignoring(404, 409):
            self._patient.delete(PODS, metadata["name"], metadata["namespace"], grace=0, uid=metadata["uid"])

    def _write_status(self, pod: Json, status: Json, **unchanged: str) -> None:
        metadata = pod["metadata"]
        patch = {"metadata": {"uid": metadata["uid"], **unchanged}, "status": status}
        # 422: another pod has taken its name.
        with ignoring(404, 422):
            self._patient.patch(
                PODS, metadata["name"], patch, metadata["namespace"], "status", strategic=True
            )

    def _take_next(self, node: Node) -> None:
        tenant = node.line[0]
        pod = tenant.pod
        if _is_pending(pod) and condition(tenant.as_bound, "PodScheduled"):
            self._admit(node, tenant)
        elif _is_pending(pod):
            try:
                # Whoever created it may be writing its status too.
                self._write_status(
                    pod, running_status(pod), resourceVersion=pod["metadata"]["resourceVersion"]
                )
            except ApiError as error:
                if error.code != 409:
                    raise
                return time.sleep(_TICK_SECONDS)
        with self._changed:
            node.leave_line()

    def _admit(self, node: Node, tenant: Tenant) -> None:
        def report(problem: str) -> None:
            self.violations.append(f"{key_of(tenant.pod)} on {node.name}: {problem}")

        # Asked before and after reading the node, whose allocatable may be 0 from an outage that just ends.
        outage = self._outages.get(node.name)
        pod, body = tenant.as_bound, self._patient.find(NODES, node.name)
        if not body:
            self._write_status(pod, running_status(pod))
            return
        neighbours = [then for neighbour, then in tenant.neighbours if not neighbour.rejected]
        started = {t.pod["metadata"]["uid"]: t.given.containers for t, _ in tenant.neighbours if t.given}
        admission = Admission(self._patient, body, pod, neighbours, report, started)
        plugin = next((plugin for plugin in self.plugins if plugin.serves(body)), None)
        outage = outage or self._outages.get(node.name)
        plugin_is_down = bool(outage and (not outage.resource or admission.calls(outage.resource)))
        try:
            if outage and outage.resource and plugin_is_down:
                raise AllocationFailed(f"no healthy devices of {outage.resource} are present")
            count_devices(admission, plugin_is_down)
            if plugin:
                plugin.admit(admission)
        except AllocationFailed as failure:
            return self._reject(node, tenant, failure, expected=plugin_is_down)
        if plugin:
            with self._changed:
                problems = node.start(tenant, admission, plugin)
            assert tenant.given
            self.given[pod["metadata"]["uid"]] = tenant.given
            if admission.faults_unless_deleted and self._lives(pod):
                problems += admission.faults_unless_deleted
            for problem in problems:
                report(problem)
        self._write_status(pod, running_status(pod))

    def _reject(self, node: Node, tenant: Tenant, failure: AllocationFailed, expected: bool) -> None:
        """It is on record before the pod's status shows it."""
        tenant.rejected = True
        if self._lives(tenant.pod):
            rejection = Rejection(
                key_of(tenant.pod), node.name, failure.reason, str(failure), time.monotonic()
            )
            self.rejected.append(rejection)
            if not expected:
                self.violations.append(str(rejection))
        status = {"phase": "Failed", "reason": failure.reason, "message": f"Pod was rejected: {failure}"}
        self._write_status(tenant.pod, {**status, "startTime": timestamp()})

    def _lives(self, pod: Json) -> bool:
        metadata = pod["metadata"]
        now = (self._patient.find(PODS, metadata["name"], metadata["namespace"]) or {}).get("metadata", {})
        return now.get("uid") == metadata["uid"] and "deletionTimestamp" not in now


def _is_pending(pod: Json) -> bool:
    return bool(pod["status"]["phase"] == "Pending")
