"""Cardroom beside its peers, on one API server with 1,000 nodes of 8 cards.

filter      the extender's filter call and peak memory, with 18,000 pods, beside HAMi
eviction    from an urgent pod's creation to its first eviction, beside koord-scheduler
binding     pods bound each second by kube-scheduler
burst       the same for a small burst on nodes in use, whose device plugin is as slow as HAMi's
"""

import argparse
import contextlib
import json
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from figures import HttpCalls, cpu_seconds, memory_mib, scratch, spread, wait_until_idle
from harness import hami_scheduler, koord_scheduler, koordinator, objects
from harness.api import CRDS, NODES, PODS, Json
from harness.control_plane import ControlPlane
from harness.device_plugins import Admission, DevicePlugin
from harness.hami_plugin import HamiPlugin
from harness.kubelet import Kubelet
from harness.processes import MissingTool, Process, Processes
from harness.programs import Server, Shim
from harness.scheduler import extender, start_scheduler
from harness.waiting import wait_for

CARDS = 8
CARD_MIB = 16000
URGENT = 1000
# The eighteen pods of a node, as (card, MiB). Each card is left with 2,000 MiB or less.
TENANTS = [(card, mib) for card in range(6) for mib in (8000, 6000)] + [(6, 5000), (7, 5000)] * 3


@dataclass
class Track:
    processes: Processes
    cluster: ControlPlane
    names: list[str]

    def create(self, bodies: Iterable[Json]) -> None:
        """Bound pods count whatever their phase, so their status is not written."""
        plain = [{k: v for k, v in b.items() if k != "status" or b["kind"] == "Node"} for b in bodies]
        self.cluster.add(*plain[:200])  # With the priority classes that they imply.
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.cluster.add, plain[200:]))

    def settle(self) -> None:
        wait_until_idle(*(p for p in self.cluster.processes.all + self.processes.all if p.running))

    def cardroom(self) -> Shim:
        server = Server(self.processes, "--kubeconfig", self.cluster.kubeconfig)
        shim = Shim(self.processes, server.address)
        shim.wait_until_ready()
        return shim

    @contextlib.contextmanager
    def lap(self, who: str) -> Iterator[None]:
        """Ends the programs that are started within. A peer that is not at hand is skipped."""
        try:
            yield
        except MissingTool as missing:
            print(f"{who} is skipped: {missing}")
        finally:
            for process in self.running():
                process.kill()

    def running(self) -> list[Process]:
        return [process for process in self.processes.all if process.running]


def residents(names: list[str], make: Callable[[str, str, int, int, int], Json]) -> Iterator[Json]:
    dice = random.Random(1)
    for node in names:
        for index, (card, mib) in enumerate(TENANTS):
            yield make(f"{node}-{index}", node, card, mib, dice.choice([10, 50, 100]))


def hami_resident(name: str, node: str, card: int, mib: int, priority: int) -> Json:
    return objects.running(objects.pod(name, mib=mib, cpu="1", priority=priority), node, [card])


def koordinator_resident(name: str, node: str, card: int, mib: int, priority: int) -> Json:
    pod = koordinator.asking(name, {koordinator.MEMORY: f"{mib}Mi", "cpu": "1"}, priority)
    pod["metadata"]["annotations"][koordinator.RECORD] = koordinator.record(node, card, mib)
    return objects.running(pod, node)


def race_filter(track: Track, calls: int = 60) -> None:
    track.create(objects.hami_node(name, CARDS) for name in track.names)
    track.create(residents(track.names, hami_resident))
    pods = track.cluster.add(*(objects.pod(f"small-{n}", mib=500 + 20 * n, cpu="1") for n in range(calls)))
    bodies = [json.dumps({"Pod": pod, "NodeNames": track.names}).encode() for pod in pods]
    results = []

    def run(who: str, port: int, path: str) -> None:
        track.settle()
        with contextlib.closing(HttpCalls(port)) as client:
            for body in bodies:
                reply = client.post(path, body)
                assert len(reply["NodeNames"]) == 1, reply
        peak = sum(map(memory_mib, track.running()))
        print(f"filter, {who}: {spread(client.seconds)}; {peak:.0f} MiB at the peak")
        results.append((statistics.median(client.seconds), peak))

    # Cardroom goes first, since HAMi's filter writes to the pods.
    with track.lap("Cardroom"):
        run("Cardroom", track.cardroom().port, "/extender/filter")
    with track.lap("HAMi"):
        run("HAMi", hami_scheduler.start(track.processes, track.cluster), "/filter")
        (ours, our_peak), (theirs, their_peak) = results
        print(
            f"Cardroom is {theirs / ours:.0f} times as fast, in 1/{their_peak / our_peak:.1f} of the memory"
        )


def time_to_eviction(track: Track, name: str, scheduler: str) -> float:
    """From sending the pod until a watch shows a victim terminating. The cluster is then put back."""
    api = track.cluster.api
    pod = koordinator.asking(name, {objects.GPU: "4", "cpu": "4"}, URGENT)
    pod["spec"]["schedulerName"] = scheduler
    victims: dict[str, Json] = {}
    track.settle()
    version = api.call("GET", f"{PODS.path()}?limit=1")["metadata"]["resourceVersion"]
    with contextlib.closing(api.watch(PODS, version)) as watch:
        began = time.monotonic()
        api.create(pod)
        node = next(p["spec"]["nodeName"] for _, p in watch if "deletionTimestamp" in p["metadata"])
        seconds = time.monotonic() - began
    track.settle()
    api.delete(PODS, name, grace=0)
    for body in residents([node], koordinator_resident):
        if "deletionTimestamp" in api.get(PODS, body["metadata"]["name"])["metadata"]:
            api.delete(PODS, body["metadata"]["name"], grace=0)
            victims[body["metadata"]["name"]] = body
    track.create(victims.values())
    return seconds


def race_eviction(track: Track, rounds: int = 21) -> None:
    with contextlib.suppress(MissingTool):
        koord_scheduler.install(track.cluster)
    if not any("devices." in crd["metadata"]["name"] for crd in track.cluster.api.list(CRDS)):
        track.cluster.add(*koordinator.definitions())
    track.create(koordinator.node(name, CARDS) for name in track.names)
    track.create(koordinator.device(name, CARDS) for name in track.names)
    track.create(residents(track.names, koordinator_resident))
    track.cluster.add(objects.pod("makes-the-class", priority=URGENT, spec={"schedulerName": "nobody"}))
    medians = []

    def run(who: str, scheduler: str) -> None:
        seconds = [time_to_eviction(track, f"urgent-{scheduler}-{n}", scheduler) for n in range(rounds)]
        print(f"creation to first eviction, {who}: {spread(seconds)}")
        medians.append(statistics.median(seconds))

    with track.lap("Cardroom"):
        start_scheduler(
            track.processes, track.cluster, **koord_scheduler.example_config(track.cardroom().url)
        )
        run("Cardroom under kube-scheduler", "default-scheduler")
    with track.lap("koord-scheduler"):
        koord_scheduler.start(track.processes, track.cluster)
        run("koord-scheduler", koord_scheduler.NAME)
        print(f"Cardroom is {medians[1] / medians[0]:.1f} times as fast")


def api_calls(cluster: ControlPlane) -> Counter[str]:
    """By the API server's own count: every call on pods and nodes but lists and watches."""
    counts: Counter[str] = Counter()
    for labels, value in re.findall(
        r"apiserver_request_total{(.*)} (\S+)", cluster.api.call("GET", "/metrics")["message"]
    ):
        label = dict(re.findall(r'(\w+)="([^"]*)"', labels))
        if label["resource"] in ("pods", "nodes") and label["verb"] not in ("LIST", "WATCH"):
            counts[f"{label['verb']} {label['resource']}/{label['subresource']}".rstrip("/")] += int(
                float(value)
            )
    return counts


class SlowPlugin(HamiPlugin):
    """HAMi's own makes 5 requests a second, and so takes this long for a container."""

    def admit(self, admission: Admission) -> None:
        time.sleep(1.2)
        super().admit(admission)


def binding_rate(
    track: Track, who: str, pods: list[Json], extenders: list[Json], plugins: Sequence[DevicePlugin] = ()
) -> float:
    """The pods are pending before the scheduler starts, so that creating them is not timed."""
    cluster = track.cluster
    track.create(pods)
    track.settle()
    with contextlib.closing(Kubelet(cluster.api, plugins)) as kubelet:
        kubelet.bound_at.clear()
        calls, busy = api_calls(cluster), sum(map(cpu_seconds, cluster.processes.all))
        ours = [(process, cpu_seconds(process)) for process in track.running()]
        start_scheduler(track.processes, cluster, extenders)
        deadline = time.monotonic() + 60
        wait_for(
            "binds", lambda: len(kubelet.bound_at) == len(pods) or time.monotonic() > deadline, timeout=90
        )
        bound = sorted(kubelet.bound_at.values())
        busy = sum(map(cpu_seconds, cluster.processes.all)) - busy
        spent = sum(cpu_seconds(process) - before for process, before in ours)
        calls = api_calls(cluster) - calls
    # A lock that is contended can leave a few pods in the scheduler's back-off for seconds.
    counted = len(bound) * 9 // 10
    rate = (counted - 1) / (bound[counted - 1] - bound[0])
    print(f"binding, {who}: {rate:.1f} pods a second; {len(bound)} of {len(pods)} bound")
    cpu = {"API server and etcd": busy, "extender": spent}
    print("  CPU for a pod:", ", ".join(f"{what} {1000 * s / len(bound):.1f} ms" for what, s in cpu.items()))
    print("  calls for a pod:", ", ".join(f"{n / len(bound):.1f} {call}" for call, n in calls.most_common()))
    for process in track.running():
        process.kill()
    cluster.api.call("DELETE", PODS.path("default"), {"gracePeriodSeconds": 0})
    return rate


def race_binding(track: Track, count: int = 1000) -> None:
    def pods(prefix: str, gpus: int = 0, mib: int = 0) -> list[Json]:
        return [objects.pod(f"{prefix}-{n}", gpus=gpus, mib=mib, cpu="1") for n in range(count)]

    def cardroom() -> list[Json]:
        return [extender(f"{track.cardroom().url}/extender")]

    def compare(who: str, pending: list[Json], extenders: Callable[[], list[Json]]) -> None:
        with track.lap(who):
            print(f"  {100 * binding_rate(track, who, pending, extenders()) / plain:.0f}% of the plain rate")

    track.create(objects.plain_node(name, CARDS) for name in track.names)
    plain = binding_rate(track, "plain pods, no extender", pods("plain"), [])
    compare("Cardroom, plain device plugin", pods("whole", gpus=1), cardroom)
    track.cluster.api.call("DELETE", NODES.path())
    track.create(objects.hami_node(name, CARDS) for name in track.names)
    compare("Cardroom, HAMi's device plugin", pods("shared", mib=8000), cardroom)
    compare(
        "HAMi", pods("hami", mib=8000), lambda: [hami_scheduler.as_extender(track.processes, track.cluster)]
    )


def race_burst(track: Track, count: int = 24) -> None:
    def run(who: str, extender_of: Callable[[], Json]) -> None:
        with track.lap(who):
            for body in (hami_resident(f"on-{name}", name, 0, CARD_MIB, 0) for name in track.names):
                track.cluster.add(body)
            pods = [objects.pod(f"burst-{n}", mib=CARD_MIB, cpu="1") for n in range(count)]
            binding_rate(track, who, pods, [extender_of()], [SlowPlugin()])

    track.create(objects.hami_node(name, CARDS) for name in track.names)
    run("Cardroom", lambda: extender(f"{track.cardroom().url}/extender"))
    run("HAMi", lambda: hami_scheduler.as_extender(track.processes, track.cluster))


def main() -> None:
    races: dict[str, Callable[[Track], None]] = {
        "filter": race_filter,
        "eviction": race_eviction,
        "binding": race_binding,
        "burst": race_burst,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("race", choices=races)
    parser.add_argument("--nodes", type=int, default=1000)
    options = parser.parse_args()
    with scratch() as processes, contextlib.closing(ControlPlane(processes.folder / "plane")) as cluster:
        track = Track(processes, cluster, [f"gpu-node-{index:04}" for index in range(options.nodes)])
        races[options.race](track)


if __name__ == "__main__":
    main()
