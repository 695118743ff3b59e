"""Bursts of pods for one HAMi node during a fault, under any scheduler. They measure and do not judge."""

import contextlib
import math
import time
from dataclasses import dataclass

from ..api import PODS, Json
from ..objects import pod
from ..waiting import wait_for
from .cluster import RealCluster
from .node import RealNode

BURST = 10


@dataclass(frozen=True)
class Outcome:
    """What became of the pods that nobody deleted."""

    own: list[str]  # They started with what was decided for them.
    wrong: list[str]  # They started with something else. Each entry says what.
    lost: list[str]  # The kubelet rejected them. Each entry says why.
    waiting: list[str]
    seconds_to_resume: float  # Until the first of them started.


def burst() -> list[Json]:
    """They fit on two cards. No two want the same, so a container's limit tells whose record it was given."""
    return [pod(f"p{index}", mib=2000 + 100 * index) for index in range(BURST)]


def vanished_holder(
    real: RealCluster, node: RealNode, lag_seconds: float, *, namesake: bool = False, patience: float = 120
) -> Outcome:
    """While the kubelet lags, the first pod to be bound is force-deleted. The lag, and the time to resume,
    count from then. With `namesake`, a pod of the same name takes its place at once, as in a StatefulSet."""
    pods = burst()
    names = [each["metadata"]["name"] for each in pods]
    with node.lagging():
        real.add(*pods)
        bound = wait_for("a bind", lambda: real.api.list(PODS, fieldSelector=f"spec.nodeName={node.name}"))
        holder = bound[0]["metadata"]["name"]
        real.delete(holder, grace=0)
        vanished = time.monotonic()
        if namesake:
            real.add(pod(holder, mib=1000))
        else:
            names.remove(holder)
        time.sleep(lag_seconds)
    return _outcome(real, names, vanished, patience)


def plugin_outage(real: RealCluster, node: RealNode, *, patience: float = 120) -> Outcome:
    """The plugin is away until the Node shows that. The time to resume counts from its return.

    It dies just after the kubelet has updated the Node, so the Node is wrong for a whole status period.
    """
    pods = burst()
    node.wait_for_status_update()
    node.plugin.kill()
    real.add(*pods)
    wait_for("allocatable to fall", lambda: node.allocatable() == 0)
    node.plugin.start()
    return _outcome(real, [each["metadata"]["name"] for each in pods], time.monotonic(), patience)


def _outcome(real: RealCluster, names: list[str], since: float, patience: float) -> Outcome:
    """Once every pod has started or was rejected, or after `patience` seconds."""
    uids = {real.uid_of(name): name for name in names}

    def so_far() -> Outcome:
        started = {c.uid: c for c in real.containers() if c.uid in uids}
        faults = {container.pod: real.misallocation(container) for container in started.values()}
        rejected = {uid: why for uid, why in real.rejections().items() if uid in uids}
        return Outcome(
            own=sorted(name for name, fault in faults.items() if not fault),
            wrong=sorted(filter(None, faults.values())),
            lost=sorted(f"{uids[uid]}: {why}" for uid, why in rejected.items()),
            waiting=sorted(name for uid, name in uids.items() if uid not in started and uid not in rejected),
            seconds_to_resume=min((c.started for c in started.values()), default=math.inf) - since,
        )

    with contextlib.suppress(TimeoutError):
        wait_for("the burst to end", lambda: not so_far().waiting, patience)
    return so_far()
