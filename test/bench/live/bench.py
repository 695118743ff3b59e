"""Times Cardroom under a real kube-scheduler. Run it from the repository's root, after a build:

    PYTHONPATH=test/e2e /usr/bin/python3 test/bench/live/bench.py
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from harness.api import Json
from harness.koordinator import annotated_gang
from harness.live import Live, resident, running_live, urgent
from harness.objects import hami_node, plain_node, pod
from harness.waiting import wait_for

# Long enough for the scheduler to have refused the preemptor and gone to sleep, as with a real grace period.
EXIT_SECONDS = 0.25


def wait_until_bound(live: Live, names: list[str]) -> list[float]:
    """When a watch first showed each pod bound. Waiting makes no request."""
    keys = [f"default/{name}" for name in names]
    wait_for("the pods to be bound", lambda: all(key in live.kubelet.bound_at for key in keys), timeout=600)
    return [live.kubelet.bound_at[key] for key in keys]


def preempt(live: Live, pods: list[Json]) -> float:
    """Seconds from asking the API server to remove the last victim until the last of the pods is bound."""
    live.add(*pods)
    bound = wait_until_bound(live, [body["metadata"]["name"] for body in pods])
    return max(bound) - max(live.kubelet.ended_at.values())


def report_latency(what: str, seconds: list[float]) -> None:
    p90 = statistics.quantiles(seconds, n=10, method="inclusive")[-1]
    figures = {"median": statistics.median(seconds), "p90": p90, "max": max(seconds)}
    shown = ", ".join(f"{name} {1000 * value:.0f} ms" for name, value in figures.items())
    print(f"exit to bind, {what} ({len(seconds)} runs): {shown}", flush=True)


def measure_preemption(live: Live, nodes: int, rounds: int) -> None:
    live.kubelet.termination_delay = EXIT_SECONDS
    for index in range(nodes):
        live.add(hami_node(f"n{index}", 1, cpu="8"), resident(f"v{index}", 10, node=f"n{index}", cpu="4"))
    live.start()
    report_latency("cards are short", [preempt(live, [urgent(f"card{n}")]) for n in range(rounds)])
    report_latency("CPU is short too", [preempt(live, [urgent(f"cpu{n}", cpu="6")]) for n in range(rounds)])
    gangs = [[urgent(f"gang{n}-{member}") for member in range(4)] for n in range(rounds // 2)]
    for number, members in enumerate(gangs):
        annotated_gang(f"gang{number}", len(members), members)
    report_latency("a gang of 4", [preempt(live, members) for members in gangs])
    assert len(live.kubelet.ended_at) == 2 * rounds + 4 * len(gangs), "somebody was evicted needlessly"


def measure_throughput(live: Live, what: str, nodes: list[Json], pods: list[Json], config: Json = {}) -> None:
    """The pods are pending before the scheduler starts, so that creating them is not timed."""
    live.start(*nodes, *pods, config=config)
    bound = sorted(wait_until_bound(live, [body["metadata"]["name"] for body in pods]))
    live.check()
    print(
        f"pods bound per second, {what} ({len(pods)} pods): {(len(bound) - 1) / (bound[-1] - bound[0]):.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=20, help="preemptions of each kind")
    parser.add_argument("--pods", type=int, default=400, help="for each measurement of throughput")
    options = parser.parse_args()
    if options.rounds < 4 or options.nodes < 4 * options.rounds or not 2 <= options.pods <= 8 * options.nodes:
        parser.error("it takes at least 4 rounds, 4 nodes for each round, and from 2 pods to 8 for each node")
    print(
        f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} before the start, {options.nodes} nodes"
    )

    def pods(prefix: str, gpus: int = 0, mib: int = 0) -> list[Json]:
        return [pod(f"{prefix}{index}", gpus=gpus, mib=mib) for index in range(options.pods)]

    names = [f"n{index}" for index in range(options.nodes)]
    plain, shared = [plain_node(name, 8) for name in names], [hami_node(name, 8) for name in names]
    with tempfile.TemporaryDirectory() as folder, running_live(Path(folder)) as live:
        measure_preemption(live, options.nodes, options.rounds)
        for what, nodes, pending, config in [
            ("no GPU, so without Cardroom", plain, pods("none"), {}),
            ("plain nodes", plain, pods("plain", gpus=1), {}),
            ("HAMi nodes, spread", shared, pods("spread", mib=8000), {"placement": {"nodePolicy": "spread"}}),
            ("HAMi nodes, packed", shared, pods("packed", mib=8000), {}),
        ]:
            live.reset()
            measure_throughput(live, what, nodes, pending, config)


if __name__ == "__main__":
    main()
