"""How long the server holds its lock with 5,000 nodes, 100,000 running pods and 10,000 pending ones."""

import contextlib
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator

import stand_in
from cluster_text import node_name
from figures import HttpCalls, scratch
from harness import objects
from harness.api import Json
from harness.programs import Server, Shim, ctl
from harness.replicas import metrics

PENDING = 10_000
OFFERED = 100


def pending_pods() -> Iterator[Json]:
    """Most need a whole card, which no node has free, and have too low a priority to evict."""
    dice = random.Random(1)
    for index in range(PENDING):
        pod = objects.pod(f"pending-{index}", mib=dice.choice([4096] + [80_000] * 19))
        pod["metadata"] |= {"uid": f"uid-{index}", "namespace": f"team-{index % 50}"}
        pod["spec"]["priority"] = dice.choice([2000] + [0] * 49)
        yield pod


def holds_by_bound(server: Server) -> Counter[float]:
    """The histogram's buckets, each without those below it."""
    holds, below = Counter[float](), 0
    for name, count in metrics(server).items():
        if bucket := re.fullmatch(r'cardroom_lock_hold_seconds_bucket\{le="(.*)"\}', name):
            holds[float(bucket[1])], below = int(count) - below, int(count)
    return holds


def main() -> None:
    pods = list(pending_pods())
    with stand_in.serving(
        [json.dumps(pod, separators=(",", ":")) for pod in pods]
    ) as api, scratch() as processes:
        kubeconfig = api.write_kubeconfig(processes.folder / "kubeconfig")
        server = Server(processes, "--kubeconfig", kubeconfig, "--metrics-listen", "127.0.0.1:0")
        seen = Counter[float]()

        def report(phase: str) -> None:
            holds = holds_by_bound(server) - seen
            seen.update(holds)
            long = "".join(f"; {n} up to {1000 * bound:g} ms" for bound, n in holds.items() if bound > 0.001)
            print(f"{phase}: {holds.total()} holds{long or ', all within 1 ms'}")

        server.process.wait_for_output(r"(?<!not )ready\n", timeout=120)
        report("listing the cluster")

        shim = Shim(processes, server.address)
        shim.wait_until_ready()
        with contextlib.closing(HttpCalls(shim.port)) as calls:
            for index, pod in enumerate(pods):
                names = [node_name((index * OFFERED + i) % stand_in.NODES) for i in range(OFFERED)]
                reply = calls.post("/extender/filter", json.dumps({"Pod": pod, "NodeNames": names}).encode())
                assert not reply.get("Error"), reply["Error"]
        report(f"a filter call for each pending pod, which made {len(server.reservations())} holds of room")

        api.churning.set()
        time.sleep(15)
        api.churning.clear()
        report(f"{api.events_sent} changes of pods in 15 s")

        for text in api.objects["nodes"]:
            api.change("nodes", text.replace('"labels":{', '"labels":{"changed":"true",'))
        urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1}
        api.change(
            "priorityclasses", json.dumps(urgent | {"metadata": {"name": "a", "resourceVersion": "2"}})
        )
        time.sleep(8)
        report("a new label on every node, and a new PriorityClass")

        ctl("cards", "--server", server.address, "-o", "json").json()
        for method in ("ListReservations", "GetStatus"):
            server.call(f"Cluster/{method}", {})
        metrics(server, "hami=current")
        report("listing the cards and holds, and a whole scrape")


if __name__ == "__main__":
    main()
