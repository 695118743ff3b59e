"""One node of the kubelet stand-in: its pods, their line for admission, and what their containers hold."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from .api import Json
from .device_plugins import Admission, AllocationFailed, DevicePlugin, Share, Shares
from .device_plugins import card_use, excesses, is_finished

# What a kubelet gives containers between SIGTERM and SIGKILL when the grace period is 0.
SHORTEST_GRACE_SECONDS = 2


def key_of(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def version_of(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


@dataclass
class Given:
    """What a pod's containers were started with."""

    pod: str
    node: str
    containers: Shares
    admitted_at: float
    exited_at: float = math.inf  # It lies ahead while they are being killed.

    @property
    def shares(self) -> list[Share]:
        return [share for slot in self.containers.values() for share in slot]


@dataclass(eq=False)
class Tenant:
    """A pod on a node. It outlasts the pod's object while it is in line or its containers run."""

    pod: Json
    as_bound: Json
    # While it is in line: the pods that were unfinished when it was bound, with their objects of that time.
    neighbours: list[tuple["Tenant", Json]]
    in_line: bool
    rejected: bool = False
    given: Given | None = None  # None for one that ran already, and so has what its record says.
    terminating_since: float = math.inf
    exited_at: float = math.inf
    gone: bool = False

    def exit(self, when: float) -> None:
        self.exited_at = min(self.exited_at, when)
        if self.given:
            self.given.exited_at = self.exited_at


def _forced_at(pod: Json, was_terminating: bool) -> float:
    """Now, unless the pod's own time stamp, which is cut to seconds, shows that the news came late."""
    stamp = pod["metadata"].get("deletionTimestamp")
    age = time.time() - datetime.fromisoformat(stamp).timestamp() - 1 if stamp and not was_terminating else 0
    return time.monotonic() - max(age, 0)


class Node:
    """It makes no API call, and its user locks it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tenants: dict[str, Tenant] = {}  # By UID.
        self.line: deque[Tenant] = deque()
        self.terminating: list[Tenant] = []
        self.deleted_in = 0  # The resource version that last deleted a node of this name.

    def add(self, pod: Json) -> None:
        now = time.monotonic()
        self.tenants = {uid: t for uid, t in self.tenants.items() if not t.gone or t.exited_at > now}
        tenant = Tenant(pod, pod, [], in_line=pod["status"]["phase"] == "Pending")
        if tenant.in_line:
            tenant.neighbours = [
                (t, t.pod) for t in self.tenants.values() if not t.gone and not is_finished(t.pod)
            ]
            self.line.append(tenant)
        self.tenants[pod["metadata"]["uid"]] = tenant

    def update(self, pod: Json, gone: bool) -> None:
        tenant, now = self.tenants[pod["metadata"]["uid"]], time.monotonic()
        was_terminating = "deletionTimestamp" in tenant.pod["metadata"]
        tenant.pod, tenant.gone = pod, gone
        if is_finished(pod):
            tenant.exit(now)
        elif gone or pod["metadata"].get("deletionGracePeriodSeconds") == 0:
            tenant.exit(_forced_at(pod, was_terminating) + SHORTEST_GRACE_SECONDS)
        if gone:
            self.stop_ending(tenant)
        elif "deletionTimestamp" in pod["metadata"] and tenant.terminating_since == math.inf:
            tenant.terminating_since = now
            self.terminating.append(tenant)

    def stop_ending(self, tenant: Tenant) -> None:
        with contextlib.suppress(ValueError):
            self.terminating.remove(tenant)

    def due_to_end(self, delay: float | None) -> Tenant | None:
        """One whose containers have exited. With a grace period of 0, only a finalizer keeps its object."""

        def exits_at(tenant: Tenant, delay: float) -> float:
            graceful = tenant.pod["metadata"].get("deletionGracePeriodSeconds")
            return tenant.terminating_since + delay if graceful else tenant.exited_at

        if delay is None:
            return None
        now = time.monotonic()
        return next((t for t in self.terminating if not t.in_line and exits_at(t, delay) <= now), None)

    def leave_line(self) -> None:
        tenant = self.line.popleft()
        tenant.in_line, tenant.neighbours = False, []

    def start(self, tenant: Tenant, admission: Admission, plugin: DevicePlugin) -> list[str]:
        """Starts its containers with what the plugin gave them. Returns what is wrong with that."""
        now, problems = time.monotonic(), []
        tenant.given = Given(key_of(tenant.pod), self.name, admission.given, now, tenant.exited_at)
        if admission.given != (recorded := plugin.recorded(tenant.as_bound)):
            problems.append(
                f"was given {_describe(admission.given)}, but its record says {_describe(recorded)}"
            )
        if admission.given and tenant.exited_at > now:
            others = []
            for other in self._running(now):
                with contextlib.suppress(
                    AllocationFailed, ValueError
                ):  # A test put an unreadable record there.
                    shares = other.given.containers if other.given else plugin.recorded(other.pod)
                    others.append(card_use(other.pod, shares, initialized=True))
            own = card_use(tenant.pod, admission.given, initialized=False)
            problems += [f"among running containers, {p}" for p in excesses(own, others, admission.capacity)]
        return problems

    def _running(self, now: float) -> Iterable[Tenant]:
        """A node that is created anew is another machine, without the containers of earlier pods."""
        here = (t for t in self.tenants.values() if not t.gone or version_of(t.pod) > self.deleted_in)
        return (t for t in here if not t.in_line and not t.rejected and t.exited_at > now)


def _describe(shares: Shares) -> str:
    slots = (
        f"{name}: " + " and ".join(f"{s.card} ({s.mib} MiB, {s.cores} cores)" for s in slot)
        for name, slot in shares.items()
    )
    return "; ".join(slots) or "no card"
