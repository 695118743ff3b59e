"""What Cardroom costs a Volcano scheduler. docs/performance.md says how to run it.

predicate         one call with a 110 KB body, through the shim and the server
sessions NODES    a real vc-scheduler's session time, with Cardroom and with its own deviceshare plugin
"""

import argparse
import contextlib
import json
import re
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import volcano_conversations as conversations
from figures import HttpCalls, cpu_seconds, scratch, spread
from harness import dialects
from harness.api import NODES, PODS, Json
from harness.control_plane import ControlPlane
from harness.processes import Process, Processes
from harness.programs import Server, Shim, as_list
from harness.volcano import example_config, install_crds, start_vc_scheduler
from harness.volcano_objects import POD_GROUPS, job, pod_group, running_on, vgpu_node, vgpu_pod
from harness.waiting import wait_for

BODY_BYTES = 110_000
CARDS = 4

DEVICESHARE = """
actions: "allocate, preempt, reclaim, backfill"
tiers:
- plugins:
  - name: priority
  - {name: gang, enablePreemptable: false, enableReclaimable: false}
  - name: conformance
  - name: predicates
  - name: proportion
  - {name: deviceshare, arguments: {deviceshare.VGPUEnable: true, deviceshare.SchedulePolicy: binpack}}
"""


def filled_node(name: str) -> list[Json]:
    """Each card has 4000 MiB free beside one pod. A node's pods are one job, of which any may go."""
    pods = [running_on(vgpu_pod(f"{name}-{c}", name, 12000, priority=10), name, [c]) for c in range(CARDS)]
    return [vgpu_node(name, CARDS), pod_group(name, priority=10), *pods]


def predicate_body() -> bytes:
    """A recorded call, with its node's pods repeated until it is large enough."""
    path = conversations.path_of("no-card-fits", "v1.15.1")
    calls = conversations.load(path, {"p": "uid-p"})[0]
    request = next(call["request"] for call in calls if call["verb"] == "predicate")
    tasks = request["node"]["Tasks"]
    while len(text := json.dumps(request, separators=(",", ":"))) < BODY_BYTES:
        tasks[f"default/copy-{len(tasks)}"] = tasks["default/a"]
    return text.encode()


def predicate(processes: Processes, nodes: int = 1000, rounds: int = 5) -> None:
    names = [f"n{index:04}" for index in range(nodes)]
    bodies = [*(body for name in names for body in filled_node(name)), *job("p", 8000, 100)]
    for pod in (body for body in bodies if body["kind"] == "Pod"):
        dialects.stored(pod, 10 if "nodeName" in pod["spec"] else 100)
    snapshot = processes.folder / "snapshot.json"
    snapshot.write_text(as_list(bodies))
    server = Server(processes, "--snapshot", snapshot)
    shim = Shim(processes, server.address)
    shim.wait_until_ready()
    before, after = predicate_body().split(b'"node":{"Name":"n1"')
    codes: list[int] = []
    cpu = [cpu_seconds(shim.process), cpu_seconds(server.process)]
    with contextlib.closing(HttpCalls(shim.port)) as calls:
        for _ in range(rounds):
            for name in names:
                body = b'%s"node":{"Name":"%s"%s' % (before, name.encode(), after)
                codes.append(calls.post("/volcano/predicate", body)["code"])
            shim.post("/volcano/close", {})
    assert (
        codes.count(2) == rounds and codes.count(5) == len(codes) - rounds
    ), "one node a round needs victims"
    in_shim, in_server = (
        1000 * (cpu_seconds(p) - was) / len(codes) for p, was in zip((shim.process, server.process), cpu)
    )
    print(f"{len(codes)} calls of {len(body)} bytes, {nodes} nodes")
    print("round trip:", spread(calls.seconds))
    print(f"CPU per call: {in_shim:.3f} ms in the shim, {in_server:.3f} ms in the server")


def session_times(scheduler: Process) -> list[float]:
    """In seconds, from the scheduler's own log."""
    stamps = re.findall(r"(\d\d):(\d\d):(\d\d\.\d+) .*\] (?:Start|End) scheduling", scheduler.output())
    times = [3600 * int(hour) + 60 * int(minute) + float(second) for hour, minute, second in stamps]
    return [(end - start) % 86400 for start, end in zip(times[::2], times[1::2])]


def measure(cluster: ControlPlane, scheduler: Process, tag: str, repeats: int = 3) -> dict[str, float]:
    def sessions_until(done: Callable[[], object], more: int) -> list[float]:
        first = len(session_times(scheduler))
        wait_for("the pod", done, timeout=300)
        last = len(session_times(scheduler)) + more
        wait_for("sessions", lambda: len(session_times(scheduler)) >= last, timeout=300)
        return session_times(scheduler)[first:]

    def with_pod(name: str, mib: int, priority: int, done: Callable[[], object], more: int) -> list[float]:
        cluster.add(*job(name, mib, priority))
        times = sessions_until(done, more)
        cluster.api.delete(PODS, name, grace=0)
        cluster.api.delete(POD_GROUPS, name)
        sessions_until(lambda: True, 1)
        return times

    sessions_until(lambda: True, 2)
    fits = []
    for name in (f"fits-{tag}-{index}" for index in range(repeats)):
        annotated = lambda: "volcano.sh/vgpu-ids-new" in str(cluster.api.get(PODS, name))  # noqa: E731
        fits.append(max(with_pod(name, 2000, 10, annotated, 1)))
    return {
        "nothing pending": statistics.median(sessions_until(lambda: True, repeats)),
        "a pod that fits": statistics.median(fits),
        "a pod that can never fit": statistics.median(
            with_pod(f"stuck-{tag}", 8000, 5, lambda: True, repeats + 2)[2:]
        ),
    }


def sessions(processes: Processes, nodes: int) -> None:
    with contextlib.closing(ControlPlane(processes.folder / "control-plane")) as cluster:
        install_crds(cluster)
        names = [f"n{index:04}" for index in range(nodes)]
        # Bound pods count whatever their phase, so their status is not written.
        bodies = [
            {k: v for k, v in b.items() if k != "status" or b["kind"] == "Node"}
            for n in names
            for b in filled_node(n)
        ]
        cluster.add(*bodies[:3])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(cluster.add, bodies[3:]))
        server = Server(processes, "--kubeconfig", cluster.kubeconfig)
        shim = Shim(processes, server.address)
        shim.wait_until_ready()
        for tag, config in (
            ("cardroom", example_config(f"127.0.0.1:{shim.port}")),
            ("deviceshare", DEVICESHARE),
        ):
            scheduler = start_vc_scheduler(processes, cluster, config, "--vmodule=scheduler=4", period="1s")
            scheduler.wait_for_output("End scheduling", timeout=300)
            # deviceshare reads a node's cards only from an update after its first session.
            for name in names if tag == "deviceshare" else ():
                cluster.api.patch(NODES, name, {"metadata": {"labels": {"touched": "yes"}}})
            for what, seconds in measure(cluster, scheduler, tag).items():
                print(f"{nodes} nodes, {tag}, {what}: {1000 * seconds:.0f} ms", flush=True)
            scheduler.kill()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=["predicate", "sessions"])
    parser.add_argument("nodes", type=int, nargs="?", default=1000)
    arguments = parser.parse_args()
    with scratch() as processes:
        if arguments.benchmark == "predicate":
            predicate(processes, arguments.nodes)
        else:
            sessions(processes, arguments.nodes)


if __name__ == "__main__":
    main()
